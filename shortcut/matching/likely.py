"""Score pairs that may show one subject without sharing fine detail, such as repeat X-rays.

No single score proves anything, because look-alikes reach the same values. Scores are therefore
returned only if the dataset as a whole shows that subjects repeat.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from shortcut.matching.descriptors import Descriptors
from shortcut.matching.neighbors import QUANTIZED_NORM, find_nearest_neighbors, quantize_vectors
from shortcut.splits.relations import LIKELY_RELATION
from shortcut.utils.graphs import find_connected_components

LIKELY_EDIT = "similar shape and content"
NEIGHBOR_COUNT = 10
MIN_IMAGE_COUNT = 50
"""With fewer, the neighbors that a margin is relative to are much of the dataset."""
MIN_MARGIN = -0.06
FULL_LAYOUT_ALIGNMENT, MIN_LAYOUT_WEIGHT = 0.25, 0.4
"""The layout counts as much as the content from this alignment, and less in photographs."""
MIN_RERANK_ALIGNMENT = 0.35
"""Comparing shapes helped on X-rays (0.46 and more), but not on slices, clips and leaves."""
MIN_VERIFIED_FRACTION = 0.08
"""Datasets of distinct subjects had verified views of up to 3% of their images."""
MIN_DISTINCT_MARGIN, MIN_DISTINCT_FRACTION = 0.15, 0.2
"""Those datasets had such a margin for up to 12% of their images, and MRI slices for 29% to 98%."""
MIN_LAYOUT_SIMILARITY = 0.3
MIN_LIKELY_SCORE = 0.13
"""The lowest at which 90% of the flagged X-rays were leaking, in the benchmark's tuning half."""


def score_candidates(
    descriptors: Descriptors,
    pairs: pd.DataFrame,
    row_mask: np.ndarray,
    compare_shapes: Callable[[np.ndarray], np.ndarray],
) -> pd.DataFrame:
    """Return the rows `a`, `b` and `score` of neighbors in `row_mask` that `pairs` do not connect.

    The score is a margin over the images' other neighbors. `compare_shapes` maps row pairs to
    their correlation after alignment. The result is empty unless subjects repeat.
    """
    all_rows, ends = np.arange(len(row_mask)), pairs[["a", "b"]].to_numpy(dtype=int)
    copies = find_connected_components(all_rows, pairs=ends[pairs["relation"] == "copy"])
    subjects = find_connected_components(all_rows, pairs=ends)
    rows = descriptors.order[row_mask[descriptors.order]]
    rows = rows[~pd.Index(copies[rows]).duplicated()]
    if descriptors.content is None or len(rows) < MIN_IMAGE_COUNT:
        return pd.DataFrame({"a": all_rows[:0], "b": all_rows[:0], "score": np.empty(0)})

    weight = np.clip(descriptors.alignment / FULL_LAYOUT_ALIGNMENT, MIN_LAYOUT_WEIGHT, 1)
    vectors = np.hstack([descriptors.content[rows], np.float32(weight) * descriptors.layout[rows]])
    candidates = _find_neighbor_margins(quantize_vectors(vectors), rows)
    if not _has_repeated_subjects(descriptors, candidates, rows, subjects):
        return candidates[:0]
    candidates = candidates[subjects[candidates["a"]] != subjects[candidates["b"]]]
    if descriptors.alignment < MIN_RERANK_ALIGNMENT or candidates.empty:
        return candidates
    ends = candidates[["a", "b"]].to_numpy()
    correlations = compare_shapes(ends)
    # Sharp or typical images correlate with every neighbor.
    baselines = pd.Series(correlations.repeat(2)).groupby(ends.ravel()).transform("median")
    margins = correlations - baselines.to_numpy().reshape(-1, 2).mean(axis=1)
    return candidates.assign(score=margins + candidates["score"] / 2)


def _find_neighbor_margins(vectors: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
    """Score neighbors by cross-domain similarity local scaling (CSLS), which discounts hubs."""
    neighbors, similarities = find_nearest_neighbors(vectors, vectors, NEIGHBOR_COUNT + 1)
    neighbors, similarities = neighbors[:, 1:], similarities[:, 1:]
    baselines = similarities.clip(0).mean(axis=1)
    margins = similarities - (baselines[:, None] + baselines[neighbors]) / 2
    queries, ranks = np.nonzero(margins > MIN_MARGIN)
    a, b = rows[np.sort([queries, neighbors[queries, ranks]], axis=0)]
    candidates = pd.DataFrame({"a": a, "b": b, "score": margins[queries, ranks].astype(float)})
    return candidates[a != b].drop_duplicates(["a", "b"])


def _has_repeated_subjects(
    descriptors: Descriptors, candidates: pd.DataFrame, rows: np.ndarray, subjects: np.ndarray
) -> bool:
    """Return whether many of `rows` have a verified view, or one distinctly nearest neighbor."""
    verified_fraction = pd.Index(subjects[rows]).duplicated(keep=False).mean()
    ends = candidates.loc[candidates["score"] >= MIN_DISTINCT_MARGIN, ["a", "b"]].to_numpy()
    # Two photographs of one rare kind of object agree in content alone.
    first, second = descriptors.layout[ends.T].astype(np.float32)
    is_aligned = (first * second).sum(axis=1) >= MIN_LAYOUT_SIMILARITY * QUANTIZED_NORM**2
    distinct_fraction = len(np.unique(ends[is_aligned])) / len(rows)
    min_distinct = max(MIN_DISTINCT_FRACTION, 0.15 + 1.2 / np.sqrt(len(rows)))  # sampling error
    return verified_fraction >= MIN_VERIFIED_FRACTION or distinct_fraction >= min_distinct


def select_likely_pairs(candidates: pd.DataFrame) -> pd.DataFrame:
    """Return the `candidates` that are worth inspecting, with the columns of verified pairs."""
    selected = candidates[candidates["score"] >= MIN_LIKELY_SCORE]
    a, b = np.sort(selected[["a", "b"]].to_numpy(), axis=1).T
    return selected.assign(a=a, b=b, relation=LIKELY_RELATION, edit=LIKELY_EDIT)
