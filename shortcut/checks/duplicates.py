"""Copies of one image are in two splits, or have different labels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut.checks.base import CheckResult, CheckSpec
from shortcut.context import AuditContext
from shortcut.data.annotations.subjects import has_annotations
from shortcut.findings.from_pairs import (
    create_crossing_finding,
    create_pair_gallery,
    group_pairs,
    select_crossing_pairs,
)
from shortcut.groups.resolution import find_mixed_groups
from shortcut.matching.edges import TRANSITIVE_EDIT
from shortcut.matching.stacks import RESAMPLED_EDIT
from shortcut.schema import RowFinding
from shortcut.utils.text import format_count

MAX_LISTED_EDITS = 6
RANDOM_SPLIT_WARNING = "A random split would put copies in both training and test."


def check_duplicates(context: AuditContext) -> CheckResult:
    copies = context.pairs[context.pairs["relation"] == "copy"]
    groups = group_pairs(context, copies)
    is_crossing = find_mixed_groups(groups, context.splits)
    # A resampled volume pairs nearby slices, whose labels may rightly differ.
    same_images = copies[~copies["edit"].isin([RESAMPLED_EDIT, TRANSITIVE_EDIT])]
    if has_annotations(context.data):  # a crop may rightly show other objects
        same_images = same_images[~same_images["edit"].str.contains("cropped|tilted")]
    labels = context.data.images["label"].to_numpy()
    is_conflicting = find_mixed_groups(group_pairs(context, same_images), labels)

    findings = []
    if leak := create_crossing_finding(
        context,
        copies,
        cue="copies",
        title="Copies of one image are in two splits",
        fault="a copy in another split",
        remedy="Split before augmenting. `shortcut split` and `shortcut fix` keep copies together.",
    ):
        edits = _describe_edits(
            select_crossing_pairs(copies, context.splits), "Pairs across splits"
        )
        findings.append(replace(leak, evidence=(*leak.evidence, *edits)))
    if is_conflicting.any():
        findings.append(_create_conflict_finding(context, copies, groups, is_conflicting))
    is_harmless = (groups >= 0) & ~np.isin(groups, groups[is_crossing | is_conflicting])
    if is_harmless.any():
        findings.append(
            _create_note(context, copies[is_harmless[copies["a"]]], groups, is_harmless)
        )

    searched = (
        "identical, resized, recompressed, mirrored and quarter-turned copies; cropped, tilted "
        "and marked ones need the default audit"
        if context.is_quick
        else "copies, also mirrored, turned, cropped, recoloured or marked"
    )
    return CheckResult(findings, f"Searched {len(context.data):,} images for {searched}.")


def _describe_edits(copies: pd.DataFrame, subject: str = "Pairs") -> tuple[str, ...]:
    counts = copies["edit"].value_counts()
    lines = [f"{edit}: {count:,}" for edit, count in counts.head(MAX_LISTED_EDITS).items()]
    if other_count := counts.iloc[MAX_LISTED_EDITS:].sum():
        lines.append(f"other: {other_count:,}")
    return (f"{subject}, by edit: {'; '.join(lines)}.",) if lines else ()


def _count_originals(groups: np.ndarray) -> str:
    return format_count(len(np.unique(groups)), "image is", "images are")


def _create_conflict_finding(
    context: AuditContext, copies: pd.DataFrame, groups: np.ndarray, mask: np.ndarray
) -> RowFinding:
    labels = context.data.images["label"].to_numpy()
    copies = copies[np.isin(groups[copies["a"]], groups[mask])]
    return RowFinding(
        cue="conflicting labels",
        severity="leak",
        title="Copies of one image have different labels",
        summary=f"{_count_originals(groups[mask])} filed under more than one label, in "
        f"{mask.sum():,} files.",
        remedy="Decide which label is right, and remove the other copies.",
        evidence=_describe_edits(select_crossing_pairs(copies, labels), "Conflicting pairs"),
        exhibits=(create_pair_gallery(context, "One image, two labels", copies, labels),),
        mask=mask,
    )


def _create_note(
    context: AuditContext, copies: pd.DataFrame, groups: np.ndarray, mask: np.ndarray
) -> RowFinding:
    return RowFinding(
        cue="repeated pictures",
        severity="note",
        title="Some images are in the data more than once",
        summary=f"{_count_originals(groups[mask])} repeated, in {mask.sum():,} files. "
        + (
            "These copies cross no split." if (context.splits != "").any() else RANDOM_SPLIT_WARNING
        ),
        remedy="Keep copies in one split, as `shortcut split` does.",
        evidence=_describe_edits(copies),
        exhibits=(create_pair_gallery(context, "Copies", copies, context.splits),),
        mask=mask,
    )


SPEC = CheckSpec(
    name="duplicates",
    title="copied images",
    run=check_duplicates,
    category="overlap",
    merge_priority=10,
    alpha_weight=0,
    repair="resplit",
    requires=("pairs",),
    cue_names=("copies", "conflicting labels", "repeated pictures"),
)
