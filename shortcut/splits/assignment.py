"""Assign whole groups to splits so that each split gets its fraction of the rows and of each class.

A stratified random assignment keeps large groups from collecting in one split. A local search of
single moves and swaps, evaluated on small samples of groups, then reduces the remaining imbalance.
"""

from collections.abc import Sequence

import numpy as np

GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2
SAMPLE_SIZE = 64
"""A search step compares all pairs among at most three times this many groups."""
MAX_PASSES = 12
MAX_SWAPS_PER_COLUMN = 200
MISSING_CLASS_COST = 1e4
"""A split that lacks a class cannot score it, so this cost must dominate the chi-square term."""
MIN_IMPROVEMENT = 1e-13
"""Smaller cost reductions are treated as floating-point error."""


def assign_groups(
    groups: np.ndarray,
    strata: Sequence[np.ndarray],
    fractions: Sequence[float] | np.ndarray,
    seed: int,
    fixed_assignments: np.ndarray | None = None,
) -> np.ndarray:
    """Return each row's split as an index into `fractions`. No group is in two splits.

    `groups` holds each row's group code, from 0. Each element of `strata` is a variable to balance:
    a code per row (-1 if missing) or booleans of shape (rows, classes). `fixed_assignments` holds
    each row's required split, or -1. If these conflict within a group, the highest split index
    (test over train) takes precedence, and the rows fixed to other splits get -1.
    """
    row_fixed = np.full(len(groups), -1) if fixed_assignments is None else fixed_assignments
    group_fixed = np.full(groups.max() + 1, -1)
    np.maximum.at(group_fixed, groups, row_fixed)
    is_consistent = (row_fixed < 0) | (row_fixed == group_fixed[groups])
    assignments = np.where(is_consistent, group_fixed[groups], -1)

    active_splits = np.flatnonzero(fractions)
    active_mask = (group_fixed[groups] < 0) | np.isin(assignments, active_splits)
    if active_mask.any():
        active_groups, group_codes = np.unique(groups[active_mask], return_inverse=True)
        active_fixed = group_fixed[active_groups]
        group_to_split = _optimize_assignments(
            GroupCountMatrix(group_codes, [variable[active_mask] for variable in strata]),
            np.asarray(fractions, dtype=float)[active_splits] / np.sum(fractions),
            np.where(active_fixed < 0, -1, np.searchsorted(active_splits, active_fixed)),
            np.random.default_rng(seed),
        )
        assignments[active_mask] = active_splits[group_to_split[group_codes]]
    return assignments


def encode_quantiles(values: np.ndarray, bin_count: int = 5) -> np.ndarray:
    """Return the quantile bin of each value, or -1 where it is not finite."""
    valid_mask = np.isfinite(values)
    edges = np.quantile(values[valid_mask], np.linspace(0, 1, bin_count + 1)[1:-1])
    return np.where(valid_mask, np.searchsorted(edges, values), -1)


class GroupCountMatrix:
    """A sparse (groups, columns) matrix of the fraction of each column's rows in each group.

    Column 0 counts all rows. Each other column counts one value of one variable in `strata`.
    The nonzero entries are sorted by group, and `offsets` holds each group's first entry.
    """

    def __init__(self, groups: np.ndarray, strata: Sequence[np.ndarray]) -> None:
        entry_groups, entry_columns, self.column_count = [], [], 0
        for variable in (np.zeros_like(groups), *strata):
            if variable.ndim == 2:
                rows, values = variable.nonzero()
            else:
                rows, values = variable >= 0, variable[variable >= 0]
            unique_values, value_codes = np.unique(values, return_inverse=True)
            entry_groups.append(groups[rows])
            entry_columns.append(value_codes + self.column_count)
            self.column_count += len(unique_values)
        entries = np.concatenate(entry_groups) * self.column_count + np.concatenate(entry_columns)
        entries, counts = np.unique(entries, return_counts=True)
        self.groups, self.columns = np.divmod(entries, self.column_count)
        self.fractions = counts / np.bincount(self.columns, counts)[self.columns]
        self.offsets = np.searchsorted(self.groups, np.arange(groups.max() + 2))

    def list_groups_by_column(self) -> list[np.ndarray]:
        """Return, for each column, the groups with a nonzero entry."""
        sorted_groups = self.groups[np.argsort(self.columns, kind="stable")]
        return np.split(sorted_groups, np.cumsum(np.bincount(self.columns))[:-1])

    def extract_dense_block(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nonzero columns of `groups`, and their entries as (groups, columns)."""
        lengths = self.offsets[groups + 1] - self.offsets[groups]
        rows = np.repeat(np.arange(len(groups)), lengths)
        entries = np.arange(len(rows)) + (self.offsets[groups] - np.cumsum(lengths) + lengths)[rows]
        columns, column_codes = np.unique(self.columns[entries], return_inverse=True)
        block = np.zeros((len(groups), len(columns)))
        block[rows, column_codes] = self.fractions[entries]
        return columns, block


class _SwapSearch:
    """Local search that minimizes the chi-square distance from `fractions`, over all columns."""

    def __init__(
        self, matrix: GroupCountMatrix, fractions: np.ndarray, group_to_split: np.ndarray
    ) -> None:
        self.matrix, self.fractions, self.group_to_split = matrix, fractions, group_to_split
        entries = (group_to_split[matrix.groups], matrix.columns)
        self.residuals = np.repeat(-fractions[:, None], matrix.column_count, axis=1)
        np.add.at(self.residuals, entries, matrix.fractions)
        self.group_counts = np.zeros(self.residuals.shape, dtype=np.int64)
        np.add.at(self.group_counts, entries, 1)
        # Column 0 (all rows) has the same weight as the other columns combined.
        self.weights = np.ones(matrix.column_count)
        self.weights[0] = max(matrix.column_count - 1, 1)

    def apply_best_swap(self, candidates: np.ndarray) -> bool:
        """Apply the best move or swap among `candidates`. Return False if none lowers the cost."""
        columns, block = self.matrix.extract_dense_block(candidates)
        # A move is a swap with an empty group, so one is appended for each split.
        block = np.vstack([block, np.zeros((len(self.fractions), len(columns)))])
        splits = np.concatenate([self.group_to_split[candidates], np.arange(len(self.fractions))])
        costs = self._compute_replacement_costs(block, splits, columns)
        costs = np.where(splits[:, None] == splits, 0, costs + costs.T)
        first, second = np.unravel_index(costs.argmin(), costs.shape)
        if costs[first, second] > -MIN_IMPROVEMENT:
            return False
        for removed, added in ((first, second), (second, first)):
            entries = (splits[removed], columns)
            self.residuals[entries] += block[added] - block[removed]
            self.group_counts[entries] += (block[added] > 0).astype(int) - (block[removed] > 0)
            if removed < len(candidates):
                self.group_to_split[candidates[removed]] = splits[added]
        return True

    def _compute_replacement_costs(
        self, block: np.ndarray, splits: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """Return at [a, b] the change in the cost of a's split if group b replaces group a."""
        weights, fractions = self.weights[columns], self.fractions[splits, None]
        residuals = self.residuals[:, columns][splits]
        after_removal = residuals - block
        costs = (2 * after_removal * weights) @ block.T + block**2 @ weights
        costs += ((after_removal**2 - residuals**2) @ weights)[:, None]
        costs /= fractions

        group_counts = self.group_counts[:, columns][splits]
        if (rare_mask := (group_counts <= 1).any(axis=0)).any():
            is_present, group_counts = block[:, rare_mask] > 0, group_counts[:, rare_mask]
            missing_after_removal = (group_counts == is_present) * weights[rare_mask]
            missing_before = (group_counts == 0) @ weights[rare_mask]
            missing_change = missing_after_removal @ ~is_present.T - missing_before[:, None]
            # If a class has fewer groups than there are splits, larger splits take precedence.
            costs += MISSING_CLASS_COST * (1 + fractions) * missing_change
        return costs


def _optimize_assignments(
    matrix: GroupCountMatrix,
    fractions: np.ndarray,
    fixed_assignments: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return each group's split. Only groups whose `fixed_assignments` entry is -1 can move."""
    is_movable = fixed_assignments < 0
    initial = _create_initial_assignments(matrix, fractions, rng)
    search = _SwapSearch(matrix, fractions, np.where(is_movable, initial, fixed_assignments))
    groups_by_column = [groups[is_movable[groups]] for groups in matrix.list_groups_by_column()]
    for _ in range(MAX_PASSES):
        swap_count = 0
        for column_groups in groups_by_column:
            for _ in range(MAX_SWAPS_PER_COLUMN):
                candidates = np.union1d(
                    _sample_groups(column_groups, 2 * SAMPLE_SIZE, rng),
                    _sample_groups(groups_by_column[0], SAMPLE_SIZE, rng),
                )
                if not search.apply_best_swap(rng.permutation(candidates)):
                    break
                swap_count += 1
        if not swap_count:
            break
    return search.group_to_split


def _create_initial_assignments(
    matrix: GroupCountMatrix, fractions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Sort the groups by rarest column and size, then assign them by systematic sampling."""
    first_entries = matrix.offsets[:-1]
    rarity_ranks = np.argsort(np.argsort(-np.bincount(matrix.columns), kind="stable"))
    max_rarity = np.maximum.reduceat(rarity_ranks[matrix.columns], first_entries)
    log_sizes = np.log2(matrix.fractions[first_entries]).round()
    order = np.lexsort((rng.random(len(first_entries)), log_sizes, max_rarity))
    # A low-discrepancy sequence: any consecutive run of it covers the unit interval evenly.
    positions = (rng.random() + np.argsort(order) * GOLDEN_RATIO_CONJUGATE) % 1
    return np.searchsorted(np.cumsum(fractions)[:-1], positions)


def _sample_groups(groups: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    return groups if len(groups) <= size else groups[rng.integers(len(groups), size=size)]
