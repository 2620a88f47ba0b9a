"""Correct two estimated subgroups, if the images form two distinct clusters.

`fix` may estimate a source by a threshold on sharpness or color. If 5% of the images are in the
rare cells, an error rate of 5% already mislabels half of those cells.
"""

from dataclasses import replace

import numpy as np

from shortcut.stats.ridge import standardize_features
from shortcut.training.subgroups import Subgroups

ITERATION_COUNT = 10
MIN_SEPARATION = 7
"""The distance of the clusters, in standard deviations. Two sources of leaf photos measured 8.9.
Clusters that mixed a weaker cue with the class averaged 3.3 to 5.5."""
MIN_RETAINED_FRACTION = 0.3
"""Of the new rare cells, the part that was rare before. Unrelated clusters retain about 0.05."""


def refine_subgroups(subgroups: Subgroups, features: np.ndarray, rows: np.ndarray) -> Subgroups:
    """Reassign `rows` by 2-means on their `features`, or else return `subgroups` unchanged."""
    levels, assignments = np.unique(subgroups.codes[rows], return_inverse=True)
    if len(levels) != 2:
        return subgroups
    x = standardize_features(features, np.full(len(rows), 1 / len(rows), np.float32))[0]
    for _ in range(ITERATION_COUNT):
        first, second = (x[assignments == index].mean(axis=0) for index in (0, 1))
        positions = (x - (first + second) / 2) @ (second - first)
        assignments = (positions > 0).astype(int)
        if assignments.min() == assignments.max():
            return subgroups
    lower, upper = (positions[assignments == index] for index in (0, 1))
    if upper.mean() - lower.mean() < MIN_SEPARATION * np.sqrt((lower.var() + upper.var()) / 2):
        return subgroups

    codes = subgroups.codes.copy()
    codes[rows] = levels[assignments]
    refined = replace(subgroups, codes=codes)
    was_rare, is_rare = (_find_minority(item, rows) for item in (subgroups, refined))
    is_same_cue = (was_rare & is_rare).sum() >= MIN_RETAINED_FRACTION * is_rare.sum()
    return refined if is_same_cue and refined.is_separable else subgroups


def _find_minority(subgroups: Subgroups, rows: np.ndarray) -> np.ndarray:
    """Return which of `rows` are not in the largest subgroup of their label."""
    return (
        subgroups.codes[rows] != subgroups.count_cells(rows).argmax(axis=0)[subgroups.labels[rows]]
    )
