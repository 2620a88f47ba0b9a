"""Let the pixels choose among the candidates for the patient ID."""

import numpy as np
import pandas as pd

from shortcut.groups.inferred_ids import InferredIds
from shortcut.groups.similarity import SimilarityTest

GROUPING_ALPHA = 0.01
"""The probability of keeping unrelated images together. A finding needs a test of its own."""
MIN_NESTED_FRACTION = 0.95
MIN_COARSER_RANK = 0.64
"""Tiles of one photograph ranked 0.71 across magnifications, and a shared name prefix 0.57."""


def confirm_ids(candidates: list[InferredIds], test: SimilarityTest) -> list[InferredIds]:
    """Return the nested candidates that the images confirm, from the finest to the coarsest.

    A coarser level, such as a patient above a series, counts only if its images also resemble each
    other across the finer level. That excludes a year or a diagnosis in the same name.
    """
    alpha = GROUPING_ALPHA / max(len(candidates), 1)
    evidence = {ids: test.measure_evidence(ids.codes, alpha, by_name=True) for ids in candidates}
    confirmed = [ids for ids in candidates if evidence[ids].is_confirmed]
    if not confirmed:
        return []
    # The highest rank among a few images must not displace a candidate that covers most.
    best = max(confirmed, key=lambda ids: (evidence[ids].mean_rank - 0.5) * (ids.codes >= 0).sum())
    family = [ids for ids in confirmed if _is_nested(ids, best) or _is_nested(best, ids)]
    finest, *others = sorted(family, key=lambda ids: (ids.codes >= 0).sum() / ids.id_count)
    levels = [finest]
    for ids in others:
        if not _is_nested(levels[-1], ids):
            continue
        # Images without a finer ID are distinct, so that a wider pattern can replace a partial one.
        finer = levels[-1].codes
        across = np.where(finer >= 0, finer, len(finer) + np.arange(len(finer)))
        remainder = test.measure_evidence(ids.codes, alpha, across, by_name=False)
        if remainder.is_significant and remainder.mean_rank >= MIN_COARSER_RANK:
            levels.append(ids)
    return levels


def _is_nested(fine: InferredIds, coarse: InferredIds) -> bool:
    """Return whether nearly every image of `fine` has an ID that lies within one of `coarse`."""
    mask = fine.codes >= 0
    parent_counts = pd.Series(coarse.codes[mask]).groupby(fine.codes[mask]).transform("nunique")
    return bool(((parent_counts == 1) & (coarse.codes[mask] >= 0)).mean() >= MIN_NESTED_FRACTION)
