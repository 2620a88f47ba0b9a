"""Cues from table columns: each alone, its blanks, pairs of columns, and all together."""

import re
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd

from shortcut.cues.disclosure import redact_levels, round_numbers
from shortcut.data.dataset import Dataset
from shortcut.data.time_columns import find_time_columns
from shortcut.stats.association import Cue
from shortcut.utils.identifiers import MISSING_VALUES

MAX_PAIRED_COLUMNS = 12
MAX_ONE_HOT_LEVELS = 20
MAX_CROSSED_LEVELS = 6

_BLANKS = MISSING_VALUES - {"none", "unknown"}
"""In a column that is no ID, those two words are recorded answers."""
_LABEL_NAME = re.compile(
    r"(?i)label|target|class|categor|diagnos|(?<![a-z])dx|finding|truth|outcome|disease|^y$"
)
_PROCESS_NAME = re.compile(r"(?i)type|method|confirm|site|source|by$")
_ROW_ID_NAME = re.compile(r"(?i)id$|index|^unnamed|^row|^no$")
_UNITS_PER_YEAR = {"day": 365.25, "week": 52.18, "month": 12}


@dataclass(frozen=True)
class TypedColumns:
    """A table's columns by type. `excluded` gives the reason that each other one is not tested."""

    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    categories: dict[str, np.ndarray] = field(default_factory=dict)
    years: dict[str, np.ndarray] = field(default_factory=dict)
    blanks: dict[str, np.ndarray] = field(default_factory=dict)
    excluded: dict[str, str] = field(default_factory=dict)

    def create_single_cues(self) -> list[Cue]:
        return [
            *(Cue(name, values, "number") for name, values in self.numbers.items()),
            *(Cue(name, values, "category") for name, values in self.categories.items()),
            *(
                Cue(f"{name} is blank", is_blank, "flag", sources=(name,))
                for name, is_blank in self.blanks.items()
            ),
        ]

    def create_pair_cues(self) -> dict[Cue, tuple[str, str]]:
        """Return sums and differences of numbers and crossed categories, with their two columns."""
        pairs = {}
        for a, b in combinations(list(self.years | self.numbers)[:MAX_PAIRED_COLUMNS], 2):
            first, second = self._convert_units(a, b), self._convert_units(b, a)
            pairs[Cue(f"{a} + {b}", first + second, "number")] = a, b
            pairs[Cue(f"{a} - {b}", first - second, "number")] = a, b
        columns = self.categories | self.numbers
        discrete = [n for n in columns if 1 < len(pd.unique(columns[n])) <= MAX_CROSSED_LEVELS]
        for a, b in combinations(discrete[:MAX_PAIRED_COLUMNS], 2):
            crossed = self.format_cells(a) + " with " + self.format_cells(b)
            pairs[Cue(f"{a} and {b}", crossed, "category")] = a, b
        return pairs

    def create_joint_cue(self) -> Cue:
        """Return all columns as one block. A blank is 0 beside an indicator: nothing is imputed."""
        features = [np.arcsinh(np.nan_to_num(values)) for values in self.numbers.values()]
        for values in self.categories.values():
            levels = pd.Series(values).value_counts().index[:MAX_ONE_HOT_LEVELS]
            features += [values == level for level in levels]
        block = np.column_stack([*features, *self.blanks.values()])
        return Cue("all columns", block.astype(np.float32), "block")

    def format_cells(self, name: str) -> np.ndarray:
        """Return a numeric or categorical column as the text that outputs may show."""
        return round_numbers(self.numbers[name]) if name in self.numbers else self.categories[name]

    def _convert_units(self, name: str, partner: str) -> np.ndarray:
        """Return a column's numbers, in years if it is a duration and `partner` holds years."""
        numbers = self.years | self.numbers
        is_partner_year = partner in self.years or 1900 < np.nanmedian(numbers[partner]) < 2200
        unit = re.search("|".join(_UNITS_PER_YEAR), name, re.IGNORECASE)
        if unit and name not in self.years and is_partner_year:
            return numbers[name] / _UNITS_PER_YEAR[unit[0].lower()]
        return numbers[name]


def classify_columns(data: Dataset, units: np.ndarray) -> TypedColumns:
    """Sort the table's columns by type. Levels that may identify someone are redacted."""
    columns, time_columns = TypedColumns(), find_time_columns(data)
    for name, cells in data.columns.items():
        cells = cells.str.strip()
        is_blank = cells.str.lower().isin(_BLANKS).to_numpy()
        cells = cells.mask(is_blank, "")
        if len(pd.unique(cells)) == 1:
            continue
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float)
        is_numeric = np.isfinite(numbers[~is_blank]).mean() > 0.9
        if name not in time_columns and _restates_label(name, cells, data):
            columns.excluded[name] = "restates the label"
            continue
        if name not in time_columns and _is_row_id(name, cells, is_numeric):
            columns.excluded[name] = "names rows"
            continue
        if is_blank.any():
            columns.blanks[name] = is_blank
        if name in time_columns:
            times = time_columns[name].dt
            columns.years[name] = (times.year + times.day_of_year / 366).to_numpy()
        elif is_numeric:
            columns.numbers[name] = numbers
        else:
            columns.categories[name] = redact_levels(name, cells, units)
    return columns


def _is_row_id(name: str, cells: pd.Series, is_numeric: bool) -> bool:
    if not cells.is_unique or not is_numeric:
        return cells.is_unique
    if not cells.str.fullmatch(r"\d+").all():
        return False
    return np.ptp(cells.astype(float)) < 2 * len(cells) or bool(_ROW_ID_NAME.search(name))


def _restates_label(name: str, cells: pd.Series, data: Dataset) -> bool:
    """Return whether the name or the values show a column to be the label in another form.

    Perfect association is not enough, since a site that coincides with the class is a leak.
    """
    labels, classes = data.images["label"], [label.casefold() for label in data.classes]
    values = cells.str.casefold()
    if name.casefold() in classes:
        return True
    sample = list(zip(values, labels.str.casefold(), strict=True))[:: max(len(cells) // 500, 1)]
    if min(map(len, classes)) > 2:
        matches = [label in value for value, label in sample]
    else:  # short names such as 0 and 1 are substrings by chance
        matches = [label in re.split(r"[/\\]", value) for value, label in sample]
    contains_label = bool(np.mean(matches) > 0.95)
    if values.nunique() > 1000 or values.is_unique:
        return contains_label
    counts = pd.crosstab(values, labels)
    determines_label = counts.max(axis=1).sum() > 0.99 * len(cells)
    is_determined_by_label = counts.max(axis=0).sum() > 0.99 * len(cells)
    is_named_as_label = _LABEL_NAME.search(name) or any(
        len(label) > 2 and label in name.casefold() for label in classes
    )
    if is_named_as_label and not _PROCESS_NAME.search(name):
        return bool(determines_label or is_determined_by_label)
    return bool(contains_label and determines_label)
