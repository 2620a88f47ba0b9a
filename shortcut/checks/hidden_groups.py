"""Different images of one subject are in two splits, judging by their pixels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut.checks.base import CheckResult, CheckSkipped, CheckSpec
from shortcut.context import AuditContext
from shortcut.findings.from_pairs import (
    create_crossing_finding,
    create_pair_gallery,
    group_pairs,
    select_crossing_pairs,
)
from shortcut.matching.candidates import get_keypoint_limit
from shortcut.matching.keypoints import MAX_KEYPOINTS
from shortcut.schema import RowFinding
from shortcut.splits.relations import LIKELY_RELATION
from shortcut.utils.graphs import find_connected_components
from shortcut.utils.text import format_count

MIN_SUSPECT_SCORE, MIN_LEAK_SCORE = 0.16, 0.2
"""The score that a single pair needs. Unrelated photos of bean leaves have exceeded 0.13."""
CHANCE_GROUP_RATE = 0.001
"""The number of false groups per image that is attributed to chance, besides the first three."""
MIN_CROSSING_COUNT, MIN_CROSSING_RATIO = 4, 0.5
"""The reliable pairs that must cross the split: in number, and relative to a random split."""
LIKELY_CUE = "likely same subject"
REMEDY = (
    "Split again with `shortcut split`, or let `shortcut fix` do it: both keep related images "
    "together. Then train again."
)
UNKNOWN_OVERLAP = (
    "Subjects repeat in this data and matching misses some, so without patient IDs no split of "
    "it can be called patient-disjoint."
)


def check_hidden_groups(context: AuditContext) -> CheckResult:
    if context.is_quick:
        raise CheckSkipped("A quick audit finds only copies.", "Audit without `--quick`.")
    unexplained = _select_unexplained_pairs(context)
    pairs = unexplained[unexplained["relation"] != LIKELY_RELATION]
    if not _exceeds_chance(context, pairs, MIN_SUSPECT_SCORE):
        pairs = pairs[:0]
    coverage = (
        f"Searched {len(context.data):,} images for other views of one subject, and found "
        f"{len(pairs):,} pairs that no ID or copy explains. Matching misses some, "
        "so this does not replace patient IDs."
    )
    if (keypoint_count := get_keypoint_limit(len(context.data))) < MAX_KEYPOINTS:
        coverage += (
            f" To bound memory, only the strongest {keypoint_count} of {MAX_KEYPOINTS} keypoints "
            "of each image were indexed."
        )
    if len(likely_pairs := unexplained[unexplained["relation"] == LIKELY_RELATION]):
        coverage += f" Likely but unverified pairs: {len(likely_pairs):,}. {UNKNOWN_OVERLAP}"
        if (context.splits == "").all():
            note = _create_note(context, unexplained)
            summary = f"Counting likely matches, {note.summary}"
            note = replace(note, cue=LIKELY_CUE, summary=summary, evidence=(UNKNOWN_OVERLAP,))
            return CheckResult([note], coverage)
    findings = [_report_verified_pairs(context, pairs)] if len(pairs) else []
    return CheckResult([*findings, *_report_likely_pairs(context, unexplained)], coverage)


def _report_verified_pairs(context: AuditContext, pairs: pd.DataFrame) -> RowFinding:
    finding = create_crossing_finding(
        context,
        pairs,
        cue="same subject",
        title="The same subjects are in two splits",
        fault="another image of the same subject in another split",
        remedy=REMEDY,
    )
    crossing = select_crossing_pairs(pairs, context.splits)
    if finding is None or not _exceeds_chance(context, crossing, MIN_SUSPECT_SCORE):
        finding = _create_note(context, pairs)
    elif not _exceeds_chance(context, crossing, MIN_LEAK_SCORE):
        summary = f"{finding.summary} The similarity is weak, so inspect the pairs."
        finding = replace(finding, severity="suspect", summary=summary)
    return finding


def _report_likely_pairs(context: AuditContext, pairs: pd.DataFrame) -> list[RowFinding]:
    """Return a suspect for the likely matches among `pairs`, if the split ignored the subjects."""
    is_likely = pairs["relation"] == LIKELY_RELATION
    if select_crossing_pairs(pairs[is_likely], context.splits).empty:
        return []
    # Look-alikes cross even a split by patient, so the most reliable half of the pairs decides.
    ranked = pairs.assign(is_verified=~is_likely).sort_values(["is_verified", "score"])
    reliable = ranked[len(ranked) // 2 :]
    fractions = pd.Series(context.splits[context.splits != ""]).value_counts(normalize=True)
    chance_count = len(reliable) * (1 - np.square(fractions).sum())
    crossing_count = len(select_crossing_pairs(reliable, context.splits))
    if crossing_count < max(MIN_CROSSING_COUNT, MIN_CROSSING_RATIO * chance_count):
        return []
    is_affected = np.isin(groups := group_pairs(context, pairs), groups[pairs["a"][is_likely]])
    finding = create_crossing_finding(
        context,
        pairs[is_affected[pairs["a"]]],
        cue=LIKELY_CUE,
        title="Likely repeats of one subject are in two splits",
        fault="a likely match in another split",
        remedy=f"Give patient IDs with `--group` if you have them. Otherwise: {REMEDY}",
    )
    assert finding is not None
    gallery = create_pair_gallery(context, "Likely matches", pairs[is_likely], context.splits)
    return [
        replace(
            finding,
            severity="suspect",
            summary=f"{finding.summary} Some are only look-alikes, so inspect the pairs.",
            evidence=(*finding.evidence, UNKNOWN_OVERLAP),
            exhibits=(gallery,),
        )
    ]


def _exceeds_chance(context: AuditContext, pairs: pd.DataFrame, min_score: float) -> bool:
    """Return whether a pair reaches `min_score`, or the groups are too many to be chance."""
    group_count = len(np.unique(group_pairs(context, pairs)[pairs["a"]]))
    chance_count = 3 + CHANCE_GROUP_RATE * len(context.data)
    return pairs["score"].max() >= min_score or group_count >= chance_count


def _select_unexplained_pairs(context: AuditContext) -> pd.DataFrame:
    """Return the pairs that declared IDs and copies do not already connect."""
    pairs = context.pairs
    copies = pairs.loc[pairs["relation"] == "copy", ["a", "b"]].to_numpy()
    groups = find_connected_components(context.groups.patients, pairs=copies)
    return pairs[groups[pairs["a"]] != groups[pairs["b"]]]


def _create_note(context: AuditContext, pairs: pd.DataFrame) -> RowFinding:
    groups = group_pairs(context, pairs)
    mask = groups >= 0
    subjects = format_count(len(np.unique(groups[mask])), "subject")
    # Given the splits, the gallery would show only a crossing pair that was too weak to report.
    no_splits = np.full(len(groups), "")
    return RowFinding(
        cue="repeated subjects",
        severity="note",
        title="Some subjects appear in several images",
        summary=f"{mask.sum():,} of {len(groups):,} images show {subjects} more than once. A "
        "random split would put them in both training and test.",
        remedy="Make any split with `shortcut split`, which keeps related images together.",
        exhibits=(create_pair_gallery(context, "One subject, two images", pairs, no_splits),),
        mask=mask,
    )


SPEC = CheckSpec(
    name="hidden_groups",
    title="repeat images of one subject",
    run=check_hidden_groups,
    category="overlap",
    merge_priority=20,
    alpha_weight=0,
    repair="resplit",
    requires=("embeddings", "pairs"),
    cue_names=("same subject", LIKELY_CUE, "repeated subjects"),
)
