"""A cue that the user's own function measures predicts the label."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shortcut.checks.base import CheckResult, CheckSkipped, CheckSpec
from shortcut.context import AuditContext
from shortcut.exceptions import InputError
from shortcut.findings.from_associations import create_association_finding
from shortcut.stats.association import Cue

CueFunction = Callable[[np.ndarray], Any]
"""Maps an RGB image to a bool, a number, a string or a feature vector, or to None if unknown."""


def create_cue_check(name: str, function: CueFunction) -> CheckSpec:
    """Return a check that tests `function` of each image against the label."""
    if not callable(function):
        raise InputError(f"The cue {name!r} must be a function of an image, not {function!r}.")
    return CheckSpec(name=name, title=name, run=partial(check_custom_cue, name, function))


def check_custom_cue(name: str, function: CueFunction, context: AuditContext) -> CheckResult:
    values = context.store.map_images(function, f"Measuring {name}")
    rows = np.flatnonzero([value is not None for value in values])
    if not len(rows):
        raise CheckSkipped(f"The function of {name} returned None for every image.")
    measured = np.array([values[row] for row in rows])
    columns = {}
    if measured.ndim > 1:
        cue = Cue(name, measured.reshape(len(rows), -1), "block", rows)
    else:
        columns[name] = pd.Series(values).to_numpy()
        if measured.dtype == bool:
            cue = Cue(name, measured, "flag", rows)
        elif measured.dtype.kind in "iuf":
            cue = Cue(name, measured.astype(float), "number", rows)
        else:
            cue = Cue(name, measured.astype(str).astype(object), "category", rows)
    associations = context.test_cues([cue])
    findings = [
        create_association_finding(
            context,
            association,
            severity="suspect",
            title=f"The {cue.noun} predicts the class",
            remedy="If it cannot be the subject, declare it under `irrelevant` in the config and "
            "run `shortcut fix`. If it is the subject, declare it under `legitimate`.",
        )
        for association in associations
        if association.is_significant
    ]
    return CheckResult(findings, f"Tested {name}.", associations=associations, columns=columns)
