"""The subgroups that training balances. A cell is the images of one label in one subgroup."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shortcut.data.dataset import Dataset
from shortcut.exceptions import InputError
from shortcut.splits.constraints import MAX_CATEGORIES, get_column
from shortcut.utils.graphs import find_connected_components
from shortcut.utils.text import format_examples

UNKNOWN_SUBGROUP = "unknown"
MAX_SUBGROUPS = 100
QUANTILE_COUNT = 4

MIN_CELL_SIZE = 3
"""A cell with fewer training images may be label noise, and does not separate label from cue."""
MIN_VALIDATION_CELL_SIZE = 10
"""With fewer validation images, the 95% interval of a cell's accuracy is wider than 0.5."""
RARE_CELL_RATIO = 3
"""A cell is rare if independence of label and subgroup would give it this many times its size."""
MAX_UNVALIDATED_FRACTION = 0.2
"""Of balanced data. A cue that agrees with one of two labels in 95% of the images gives 0.5."""


def read_subgroup_names(data: Dataset, columns: Sequence[str]) -> pd.Series | None:
    """Return each image's subgroup: its values in `columns`, or else the one that `fix` wrote."""
    if list(columns) == ["none"] or not (columns or "subgroup" in data.images):
        return None
    if not columns:
        names = data.images["subgroup"].replace("", UNKNOWN_SUBGROUP)
    else:
        parts = [f"{column}=" + _read_levels(data, column) for column in columns]
        names = pd.concat(parts, axis=1).agg(", ".join, axis=1)
    if names.nunique() > MAX_SUBGROUPS:
        raise InputError(
            f"{format_examples(columns or ['subgroup'])} gives {names.nunique():,} subgroups, and "
            f"the limit is {MAX_SUBGROUPS}. Pass a coarser `subgroup=`, or `subgroup='none'`."
        )
    return names


def _read_levels(data: Dataset, column: str) -> pd.Series:
    """Return the values of `column`, or the quartile if it has many distinct numbers."""
    values = get_column(data, column, "`subgroup=`").str.strip()
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.nunique() > MAX_CATEGORIES and numbers[values != ""].notna().all():
        by_quantile = numbers.groupby(pd.qcut(numbers, QUANTILE_COUNT, False, duplicates="drop"))
        low, high = (by_quantile.transform(end).map("{:g}".format) for end in ("min", "max"))
        values = (low + " to " + high).where(values != "", "")
    return values.replace("", UNKNOWN_SUBGROUP)


@dataclass(frozen=True, eq=False)
class Subgroups:
    """Integer `codes` of each image's subgroup and `labels`, and the rows that are trained on.

    `may_be_estimated` is true for the subgroups that `fix` recorded, and false for a user's own.
    """

    codes: np.ndarray
    labels: np.ndarray
    train_rows: np.ndarray
    may_be_estimated: bool = False

    @cached_property
    def cells(self) -> np.ndarray:
        return self.codes * (self.labels.max() + 1) + self.labels

    @cached_property
    def component_masks(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of shape (subgroups, components) and (labels, components).

        Cells with MIN_CELL_SIZE training images connect their subgroup and label. Labels in
        different components can be told apart by the subgroup alone, whatever the method.
        """
        counts = self.count_cells(self.train_rows)
        edges = np.argwhere(counts >= MIN_CELL_SIZE) + np.array([0, len(counts)])
        components = find_connected_components(np.arange(sum(counts.shape)), pairs=edges)
        masks = components[:, None] == np.unique(components)
        return masks[: len(counts)], masks[len(counts) :]

    @property
    def is_separable(self) -> bool:
        """Whether any component has two subgroups and two labels."""
        subgroup_counts, label_counts = (mask.sum(axis=0) for mask in self.component_masks)
        return bool(((subgroup_counts > 1) & (label_counts > 1)).any())

    def count_cells(self, rows: np.ndarray) -> np.ndarray:
        """Return the cell sizes among `rows`, of shape (subgroups, labels)."""
        shape = (self.codes.max() + 1, self.labels.max() + 1)
        return np.bincount(self.cells[rows], minlength=np.prod(shape)).reshape(shape)

    def create_covariates(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return subgroup indicators that are centered within each component.

        Uncentered, they would explain the labels that only one subgroup has.
        """
        indicators = np.eye(self.codes.max() + 1)[self.codes[rows]]
        membership = indicators @ self.component_masks[0]
        totals = np.maximum(weights @ membership, 1e-12)[:, None]
        return indicators - membership @ ((membership.T * weights) @ indicators / totals)

    def can_validate(self, val_rows: np.ndarray) -> bool:
        """Return whether `val_rows` would reveal that fine-tuning has learned the subgroup."""
        counts = self.count_cells(self.train_rows)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        subgroup_mask, label_mask = self.component_masks
        unvalidated_mask = (
            (subgroup_mask @ label_mask.T)
            & (RARE_CELL_RATIO * counts <= expected)
            & (self.count_cells(val_rows) < MIN_VALIDATION_CELL_SIZE)
        )
        return bool(expected[unvalidated_mask].sum() <= MAX_UNVALIDATED_FRACTION * counts.sum())
