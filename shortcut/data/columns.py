"""Resolve column specs: a column name, a directory level or a template."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from shortcut.config import suggest_name
from shortcut.exceptions import InputError
from shortcut.utils.text import format_examples

SUPERSEDED_PREFIX = "original_"
"""Marks a column whose role or name `fix` has given to a new column. Loading ignores it."""

# Internal columns start with a space. User columns never do: their names are stripped on reading.
FILE = " file"
MISSING_FILE = " missing file"  # "yes" if `FILE` is a cell that names no file
HAS_ROW = " has row"
DIRECTORY_CLASS = " directory class"
DIRECTORY_SPLIT = " directory split"
DIRECTORY_GROUP = " directory group"
ANNOTATION_SPLIT = " annotation split"
LIST_LABEL = " list label"
LIST_SPLIT = " list split"
TABLE_SPLIT = " table split"

SAMPLE_ROW_COUNT = 200  # leading rows inspected to infer what a column holds
MAX_LISTED_COLUMNS = 30  # column names in one message

UNNAMED_COLUMN = re.compile(r"column \d+|Unnamed: \d+")
_TEMPLATE_FIELD = re.compile(r"\{([^{}]+)\}")
_DIRECTORY_LEVEL = re.compile(r"folder:(-?[1-9]\d*)")


def split_words(name: str) -> str:
    """Return `name` as lowercase words: `PatientID` and `patient_id` give `patient id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.casefold()))


def normalize_column_name(name: str) -> str:
    """Return `name` in lowercase without separators: `Patient ID` gives `patientid`."""
    return split_words(name).replace(" ", "")


def list_user_columns(columns: Iterable[str]) -> list[str]:
    """Return the column names that are not internal."""
    return [column for column in columns if not column.startswith(" ")]


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """Return the column that equals `name`, exactly or else ignoring case and separators."""
    columns = list_user_columns(columns)
    if name in columns:
        return name
    key = normalize_column_name(name)
    matches = [column for column in columns if key and normalize_column_name(column) == key]
    if len(matches) > 1:
        raise InputError(
            f"{name!r} could be any of the columns {format_examples(matches)}. Spell it exactly."
        )
    return matches[0] if matches else None


def get_template_columns(spec: str) -> list[str]:
    """Return the columns of a template such as `{site}-{number}`, or else `[spec]`."""
    return [field.partition(":0")[0] for field in _TEMPLATE_FIELD.findall(spec)] or [spec]


@dataclass
class ColumnTable:
    """A table of strings with one row per image, and the columns that already have a role."""

    dataframe: pd.DataFrame
    assigned: set[str] = field(default_factory=set)
    directory_ambiguity: str = ""  # error message if two directory levels could hold the classes

    def has_columns(self, spec: str) -> bool:
        """Return whether every column that `spec` refers to exists."""
        return all(find_column(name, self.dataframe) for name in get_template_columns(spec))

    def expand_specs(self, specs: Sequence[str]) -> list[str]:
        """Split comma-separated specs, except templates and existing column names."""
        return [
            part.strip()
            for spec in specs
            for part in ([spec] if self.has_columns(spec) or "{" in spec else spec.split(","))
        ]

    def match_unassigned(self, pattern: str) -> list[str]:
        """Return the unassigned, non-empty columns whose normalized name matches `pattern`."""
        return [
            name
            for name in self.list_unassigned()
            if re.fullmatch(pattern, normalize_column_name(name))
            and self.dataframe[name].ne("").any()
        ]

    def read_column(self, spec: str, option: str) -> pd.Series:
        """Return the values of a column, directory level (`folder:2`) or template.

        The columns are marked as assigned. A template is blank where any field is. `option`
        names the setting in error messages.
        """
        if not _TEMPLATE_FIELD.search(spec) or spec in self.dataframe:
            return self._take_column(spec, option)
        values = pd.Series("", index=self.dataframe.index)
        blank_mask = pd.Series(False, index=self.dataframe.index)
        for position, token in enumerate(_TEMPLATE_FIELD.split(spec)):
            if position % 2:
                name, _, width = token.partition(":0")
                cells = self._take_column(name, option).str.strip()
                blank_mask |= cells == ""
                values += cells.str.zfill(int(width)) if width.isdigit() else cells
            else:
                values += token
        return values.mask(blank_mask, "")

    def reserve_columns(self, specs: Sequence[str]) -> list[str]:
        """Mark the existing columns that `specs` refer to as assigned, and return them."""
        columns = [
            column
            for spec in specs
            for name in get_template_columns(spec)
            if (column := find_column(name, self.dataframe))
        ]
        self.assigned.update(columns)
        return columns

    def is_split_file(self) -> bool:
        """Return whether the table has the columns that `split` and `fix` write."""
        names = set(self.dataframe)
        return {"path", "label"} <= names and bool(names & {"split", "fold"})

    def list_unassigned(self) -> list[str]:
        """Return the user columns that have no role yet."""
        return [name for name in list_user_columns(self.dataframe) if name not in self.assigned]

    def get_internal_column(self, name: str) -> pd.Series:
        """Return an internal column, or blanks if the table lacks it."""
        return self.dataframe.get(name, pd.Series("", index=self.dataframe.index))

    def get_row_names(self, row_mask: pd.Series) -> list[str]:
        """Return each selected row's path, or else its number, for use in a message."""
        return [path or f"row {row + 1}" for row, path in self.dataframe[FILE][row_mask].items()]

    def _take_column(self, name: str, option: str) -> pd.Series:
        if match := _DIRECTORY_LEVEL.fullmatch(name):
            level = int(match[1])
            index = level - 1 if level > 0 else level
            directories = (path.split("/")[:-1] for path in self.dataframe[FILE])
            values = ["".join(parts[index:][:1]) for parts in directories]
            return pd.Series(values, self.dataframe.index)
        if (column := find_column(name, self.dataframe)) is None:
            available = list_user_columns(self.dataframe)
            if not available:
                raise InputError(
                    f"{option} names the column {name!r}, but there is no table. "
                    "Give one with `table=`."
                )
            raise InputError(
                f"There is no column {name!r} for {option}.{suggest_name(name, available)} "
                f"The columns are: {format_examples(available, MAX_LISTED_COLUMNS)}."
            )
        self.assigned.add(column)
        return self.dataframe[column]
