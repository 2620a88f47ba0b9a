"""Apply a review to the results of an earlier audit, without running it again."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.review.file import read_decisions
from shortcut.review.reviewer import Reviewer
from shortcut.schema import Finding, RowFinding
from shortcut.schema.review import PAIR_CHECKS
from shortcut.utils.graphs import find_connected_components


def review_stored_pairs(
    review: str | Path | None, images: pd.DataFrame, pairs: pd.DataFrame
) -> pd.DataFrame:
    """Return an audit's pairs.csv, with `a` and `b` as paths, after the decisions in `review`."""
    reviewer, paths = Reviewer(read_decisions(review), images["digest"]), pd.Index(images["path"])
    a, b = _locate_pairs(images, pairs).T
    pairs = reviewer.filter_pairs(pairs.assign(a=a, b=b))
    return pairs.assign(**{end: paths[pairs[end].to_numpy(dtype=int)] for end in "ab"})


def review_stored_findings(
    review: str | Path | None,
    images: pd.DataFrame,
    findings: Sequence[Finding],
    pairs: pd.DataFrame,
) -> tuple[Finding, ...]:
    """Return an audit's findings without the images, boxes and `pairs` that `review` rejects."""
    reviewer, paths = Reviewer(read_decisions(review), images["digest"]), images["path"].to_numpy()
    by_row = reviewer.filter_findings((RowFinding.from_finding(f, paths) for f in findings), paths)
    old_groups, new_groups = (
        find_connected_components(np.arange(len(paths)), pairs=_locate_pairs(images, table))
        for table in (pairs, review_stored_pairs(review, images, pairs))
    )
    by_row = [
        _regroup_finding(finding, old_groups, new_groups)
        if finding.kind in PAIR_CHECKS
        else finding
        for finding in by_row
    ]
    return tuple(
        reviewed.to_finding(paths, finding.id)
        for reviewed, finding in zip(by_row, findings, strict=True)
    )


def _locate_pairs(images: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """Return the rows of `images` for each pair, with shape (pairs, 2)."""
    return np.column_stack([pd.Index(images["path"]).get_indexer(pairs[end]) for end in "ab"])


def _regroup_finding(
    finding: RowFinding, old_groups: np.ndarray, new_groups: np.ndarray
) -> RowFinding:
    """Divide the levels whose pairs no longer connect them, and drop the images left alone."""
    is_divided = pd.Series(new_groups).groupby(old_groups).transform("nunique").to_numpy() > 1
    mask = finding.mask & ~(is_divided & (np.bincount(new_groups)[new_groups] == 1))
    levels = finding.levels
    if levels is not None:
        levels = np.where(is_divided, levels + "." + new_groups.astype(str).astype(object), levels)
    severity = finding.severity if mask.any() or not finding.mask.any() else "note"
    return replace(finding, mask=mask, levels=levels, severity=severity)
