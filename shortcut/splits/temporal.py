"""Split by time: each split is later than the previous one, and no group is in two."""

import numpy as np

from shortcut.splits.assignment import MISSING_CLASS_COST

ITERATION_COUNT = 25
DAMPING_EXPONENT = 0.3
"""Each iteration scales a period's length by (requested / actual fraction) to this power."""
MAX_CORRECTION_RATIO = 4


def assign_periods(
    groups: np.ndarray, times: np.ndarray, fractions: np.ndarray, seed: int
) -> np.ndarray:
    """Return each row's split as an index into `fractions`, earliest first, or -1 if excluded.

    Each group gets one split, and its rows in other splits' periods are excluded. Exclusion shrinks
    the splits unequally, so the period lengths are adjusted until the kept rows match `fractions`.
    """
    requested = fractions / fractions.sum()
    _, time_ranks, rows_per_time = np.unique(times, return_inverse=True, return_counts=True)
    group_sizes = np.bincount(groups)
    tie_breakers = np.random.default_rng(seed).random(len(group_sizes))
    group_order = np.lexsort((tie_breakers, np.bincount(groups, time_ranks) / group_sizes))

    best_assignments, best_error, period_lengths = np.full(len(groups), -1), np.inf, requested
    for _ in range(ITERATION_COUNT):
        periods = _partition_sequence(rows_per_time, period_lengths)[time_ranks]
        sorted_splits = _partition_sequence(group_sizes[group_order], period_lengths)
        group_to_split = sorted_splits[np.argsort(group_order)]
        row_counts = np.zeros((len(group_sizes), len(requested)), dtype=np.int64)
        np.add.at(row_counts, (groups, periods), 1)
        # A group with no row in its split's period moves to the period with most of its rows.
        is_empty = row_counts[np.arange(len(group_sizes)), group_to_split] == 0
        group_to_split[is_empty] = row_counts[is_empty].argmax(axis=1)

        kept_mask = group_to_split[groups] == periods
        actual = np.bincount(periods[kept_mask], minlength=len(requested)) / kept_mask.sum()
        chi_square = ((actual - requested) ** 2 / requested).sum()
        error = chi_square + MISSING_CLASS_COST * (actual == 0).sum()
        if error < best_error:
            best_assignments, best_error = np.where(kept_mask, periods, -1), error
        correction = requested / np.maximum(actual, requested / MAX_CORRECTION_RATIO)
        period_lengths = period_lengths * correction**DAMPING_EXPONENT
        period_lengths /= period_lengths.sum()
    return best_assignments


def _partition_sequence(sizes: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Return each item's segment, for contiguous segments with about `fractions` of the size.

    No segment is empty unless there are fewer items than segments.
    """
    midpoints = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    boundaries = np.searchsorted(midpoints, np.cumsum(fractions)[:-1])
    min_boundaries = np.arange(1, len(fractions))
    max_slack = max(len(sizes) - len(fractions), 0)
    slack = np.maximum.accumulate(np.clip(boundaries - min_boundaries, 0, max_slack))
    return np.searchsorted(slack + min_boundaries, np.arange(len(sizes)), side="right")
