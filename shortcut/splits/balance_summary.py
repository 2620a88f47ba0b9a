"""Summarize the class balance of a split, and its deviations from the requested fractions."""

import numpy as np
import pandas as pd

from shortcut.data.dataset import Dataset
from shortcut.utils.text import format_count, format_examples

MAX_DEVIATION = 0.05
"""A larger difference between a class's actual and requested fraction produces a warning."""
MAX_TABLE_CLASSES = 15
MAX_CLASS_NAME_LENGTH = 30
MAX_WARNINGS = 4


class BalanceSummary:
    """Image counts per split, overall (row 0) and per class. Excluded images are not counted."""

    def __init__(
        self,
        data: Dataset,
        groups: np.ndarray,
        assignments: np.ndarray,
        split_names: list[str],
        fractions: np.ndarray,
    ) -> None:
        kept_mask = assignments >= 0
        self.groups, self.assignments = groups[kept_mask], assignments[kept_mask]
        self.row_masks = [np.ones(kept_mask.sum(), dtype=bool), *data.targets[kept_mask].T]
        self.row_names = ["all images", *data.classes]
        self.split_indices = np.union1d(np.flatnonzero(fractions), self.assignments)
        self.split_names = [
            f"fold {name}" if name.isdigit() else str(name)
            for name in np.take(split_names, self.split_indices)
        ]
        self.requested = fractions[self.split_indices]
        self.counts = np.array([self._count_per_split(mask) for mask in self.row_masks])
        self.totals = self.counts.sum(axis=1, keepdims=True)
        errors = np.abs(self.counts - self.totals * self.requested)
        # An error of less than one image is rounding, and is not a deviation.
        self.deviations = (errors * (errors >= 1) / np.maximum(self.totals, 1)).max(axis=1)

    def format_table(self) -> list[str]:
        """Return a table with a column per split and a row for each of the least even classes."""
        by_deviation = np.argsort(-self.deviations[1:], kind="stable")
        class_rows = 1 + np.sort(by_deviation[:MAX_TABLE_CLASSES])
        group_counts = self._count_per_split(np.unique(self.groups, return_index=True)[1])
        class_names = [f"  {self.row_names[row][:MAX_CLASS_NAME_LENGTH]}" for row in class_rows]
        counts = [self.counts[0], group_counts, *self.counts[class_rows]]
        table = pd.DataFrame(
            [[f"{fraction:.1%}" for fraction in self.requested], *map(_format_counts, counts)],
            index=["requested", "all images", "groups", *class_names],
            columns=self.split_names,
        )
        lines = table.to_string(justify="right").splitlines()
        if omitted_count := len(by_deviation) - len(class_rows):
            lines.append(f"  and {omitted_count} more classes, none less balanced than these")
        return lines

    def describe_deviations(self) -> list[str]:
        """Return a warning for each class that a split lacks, or that exceeds MAX_DEVIATION."""
        missing_mask = (self.counts == 0) & (self.totals > 0) & (self.requested > 0)
        rows = np.flatnonzero(missing_mask.any(axis=1) | (self.deviations > MAX_DEVIATION))
        lines = [self._describe_deviation(row, missing_mask[row]) for row in rows[:MAX_WARNINGS]]
        if omitted := [self.row_names[row] for row in rows[MAX_WARNINGS:]]:
            lines.append(f"The same for {len(omitted)} more: {format_examples(omitted)}.")
        return lines

    def _describe_deviation(self, row: int, missing_mask: np.ndarray) -> str:
        if missing_mask.any():
            deviation = f"none in {format_examples(np.compress(missing_mask, self.split_names))}"
        else:
            actual = self.counts[row] / self.totals[row]
            worst = np.abs(actual - self.requested).argmax()
            deviation = (
                f"{actual[worst]:.0%} in {self.split_names[worst]}, not {self.requested[worst]:.0%}"
            )
        group_sizes = np.unique(self.groups[self.row_masks[row]], return_counts=True)[1]
        return (
            f"Not as requested for {self.row_names[row]}: {deviation}. "
            f"There are {format_count(group_sizes.sum(), 'image')} "
            f"in {format_count(len(group_sizes), 'group')}, "
            f"the largest with {group_sizes.max() / group_sizes.sum():.0%}."
        )

    def _count_per_split(self, rows: np.ndarray) -> np.ndarray:
        counts = np.bincount(self.assignments[rows], minlength=self.split_indices.max() + 1)
        return counts[self.split_indices]


def _format_counts(counts: np.ndarray) -> list[str]:
    return [f"{count:,} {count / max(counts.sum(), 1):6.1%}" for count in counts]
