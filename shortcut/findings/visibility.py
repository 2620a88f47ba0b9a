"""Test whether a cue from headers or tables is also visible in the pixels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut.context import AuditContext
from shortcut.cues.header_cues import create_pixel_cues
from shortcut.schema import RowFinding
from shortcut.stats.association import AssociationTest, Cue

MAX_EMBEDDED_IMAGES = 1500
MIN_DISCORDANT_IMAGES = 10
VISIBILITY_ALPHA = 0.01
"""This test adds evidence and raises no finding, so it is outside the false-alarm budget."""


def add_visibility_evidence(context: AuditContext, finding: RowFinding) -> RowFinding:
    """Return the finding with a line on whether the pixels predict its cue within classes."""
    if finding.category != "metadata" or finding.label is None:
        return finding
    return replace(finding, evidence=(*finding.evidence, _describe_visibility(context, finding)))


def _describe_visibility(context: AuditContext, finding: RowFinding) -> str:
    mask, valid_mask = finding.mask, finding.valid_mask
    classes = pd.factorize(context.data.images["label"])[0]
    if pd.crosstab(classes[valid_mask], mask[valid_mask]).min(axis=1).sum() < MIN_DISCORDANT_IMAGES:
        return "It follows the class too closely to test whether it is visible in the images."

    cues = create_pixel_cues(context.store.properties)
    if context.embeddings is not None:
        rows = np.arange(0, len(mask), len(mask) // MAX_EMBEDDED_IMAGES + 1)
        cues.append(Cue("network features", context.embeddings[rows], "block", rows))
    test = AssociationTest(
        np.column_stack([mask, ~mask]),
        context.units,
        row_mask=valid_mask,
        strata=classes,
        seed=context.settings.seed,
    )
    if visible := [a.cue.name for a in test(cues, VISIBILITY_ALPHA) if a.is_significant]:
        return (
            "It is visible in the pixels, so a network can learn it: within one class, these "
            f"images differ in {', '.join(visible)}."
        )
    tested = "the pixels" if context.embeddings is not None else "brightness, colour or texture"
    return f"It was not detected in {tested}, though a trained model may still learn it."
