"""Merge each finding into a more specific one that has the same cause."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut.checks.base import CheckSpec
from shortcut.context import AuditContext
from shortcut.schema import SEVERITIES, Estimate, RowFinding
from shortcut.stats.contingency import ContingencyCounter

DEPENDENCE_ALPHA = 1e-3
MIN_DISCORDANT_FRACTION, MIN_DISCORDANT_COUNT = 0.03, 3
"""With fewer images whose class differs from the cause's prediction, nothing can be separated."""
MIN_COINCIDING_DIFFERENCE = 0.8
MAX_EXCESS_DIFFERENCE = 0.1
"""A consequence predicts the label no better than its cause, but for this sampling error."""


def merge_findings(
    context: AuditContext, findings: Sequence[RowFinding], specs: Sequence[CheckSpec]
) -> list[RowFinding]:
    """Return a finding per cause. None is merged into one of a lower severity."""
    spec_by_kind = {spec.name: spec for spec in specs}
    causes: list[RowFinding] = []
    for finding in sorted(
        findings, key=lambda f: (spec_by_kind[f.kind].merge_priority, SEVERITIES.index(f.severity))
    ):
        candidates = enumerate(causes if spec_by_kind[finding.kind].can_be_merged else [])
        index = next(
            (i for i, cause in candidates if _explains_finding(context, cause, finding)), -1
        )
        if index < 0:
            causes.append(finding)
            continue
        cause = causes[index]
        kinds = dict.fromkeys((*cause.also, finding.kind, *finding.also))
        causes[index] = replace(
            cause,
            also=tuple(kind for kind in kinds if kind != cause.kind),
            evidence=(*cause.evidence, finding.summary, *finding.evidence),
        )
    return causes


def _explains_finding(context: AuditContext, cause: RowFinding, effect: RowFinding) -> bool:
    if (cause.kind, cause.severity, effect.kind) == ("group_overlap", "leak", "hidden_groups"):
        return _contains_groups(cause, effect)
    if cause.label is None or effect.label is None:
        return False
    if SEVERITIES.index(cause.severity) > SEVERITIES.index(effect.severity):
        return False
    if cause.kind == effect.kind == "image_statistics":
        return effect.severity in (cause.severity, "note")
    if cause.kind == "background" and cause.severity != "leak":
        return False  # a color cast changes the border, and a border changes the mean color
    if effect.severity == "leak" and cause.effect and effect.effect:
        excess = abs(effect.effect.estimate.value) - abs(cause.effect.estimate.value)
        if excess > MAX_EXCESS_DIFFERENCE:
            return False
    return _explains_association(context, cause, effect)


def _explains_association(context: AuditContext, cause: RowFinding, effect: RowFinding) -> bool:
    """Return whether the cues are dependent within classes, and `effect` adds little to `cause`."""
    rows = effect.valid_mask
    data, units, has_effect = context.data, context.units[rows], effect.mask[rows, None]
    class_mask = data.targets[rows][:, [data.classes.index(str(effect.label))]]
    strata = pd.factorize(cause.states[rows])[0]

    def estimate_difference(within: np.ndarray) -> tuple[Estimate, float]:
        """Return the effect's rate difference in these strata, and the images that inform it."""
        tables = ContingencyCounter(class_mask, units, within)(has_effect)
        return tables.estimate_rate_difference(0), np.minimum(tables.inside, tables.outside).sum()

    marginal, marginal_count = estimate_difference(np.zeros_like(strata))
    conditional, discordant_count = estimate_difference(strata)
    if discordant_count < max(MIN_DISCORDANT_FRACTION * marginal_count, MIN_DISCORDANT_COUNT):
        # The cause coincides with the class, so the data cannot separate it from any other cue.
        return cause.kind == effect.kind or (
            effect.severity != "leak" and abs(marginal.value) > MIN_COINCIDING_DIFFERENCE
        )

    classes = pd.factorize(data.images["label"])[0][rows]
    cause_levels = strata[:, None] == np.unique(strata)
    dependence = ContingencyCounter(cause_levels, units, classes)(has_effect)
    p_value = min(map(dependence.compute_p_value, range(cause_levels.shape[1])))
    lower_bound = conditional.low if marginal.value > 0 else -conditional.high
    return p_value < DEPENDENCE_ALPHA and lower_bound < abs(marginal.value) / 2


def _contains_groups(outer: RowFinding, inner: RowFinding) -> bool:
    """Return whether each group of `inner` lies within one group of `outer`."""
    if inner.levels is None or (inner.mask & ~outer.mask).any():
        return False
    outer_groups = pd.Series(outer.states[inner.mask])
    return bool(outer_groups.groupby(inner.states[inner.mask]).nunique().max() == 1)
