"""Tell a table's data rows from its header and annotations by the types of their cells."""

import re
from collections import Counter
from collections.abc import Sequence

from shortcut.utils.identifiers import MISSING_VALUES

SAMPLE_ROW_COUNT = 60  # leading rows from which the delimiter, header and types are detected

_MAX_TYPED_LENGTH = 200  # bounds the time that the patterns take on a long cell

FILE_NAME = re.compile(r".*\S\.[a-zA-Z][a-zA-Z0-9]{1,4}(#\d+)?")
NUMBER = "0"
_FILE, _HEXADECIMAL = "file", "hexadecimal"
_NUMERIC = re.compile(r"[+-]?[\d.,:/ -]*\d([eE][+-]?\d+)?%?")  # dates and times too
_HEXADECIMAL_DIGITS = re.compile(r"(?=.*\d)[0-9a-f-]{8,}", re.IGNORECASE)
# R writes column names such as `image.path`, which are not file names.
_COLUMN_NAME = re.compile(
    r"(.*[\W_])?(id|name|path|file|file_?name|image|img|label|class|patient|split|date|type)",
    re.IGNORECASE,
)
TOTAL_PATTERN = (
    r"\s*((grand |sub ?-?)?tota+l(s|e|t)?|sum(me|ma)?|count|mean|average|gesamt|合计|总计|合計)"
    r"([ :(].*)?"
)


def get_cell_type(cell: str) -> str:
    """Return a signature that the cells of one column share; "" for plain words.

    >>> [get_cell_type(cell) for cell in ("1.5", "a/b.png", "ISIC_0042", "benign")]
    ['0', 'file', 'ISIC_0', '']
    """
    cell = cell.strip()[-_MAX_TYPED_LENGTH:]
    if _NUMERIC.fullmatch(cell):
        return NUMBER
    if FILE_NAME.fullmatch(cell) and not _COLUMN_NAME.fullmatch(cell):
        return _FILE
    if _HEXADECIMAL_DIGITS.fullmatch(cell):
        return _HEXADECIMAL
    signature, number_count = re.subn(r"\d+", NUMBER, cell)
    return signature if number_count else ""


class RowTypes:
    """The type of each column whose cells mostly share one, learned from a sample of rows."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self._types: dict[int, str] = {}
        self._value_counts = [Counter(column) for column in zip(*rows, strict=True)]
        for index, column in enumerate(zip(*rows[1:], strict=True)):
            type_counts = Counter(get_cell_type(cell) for cell in column if _has_value(cell))
            for cell_type, count in type_counts.most_common(1):
                if cell_type and count > type_counts.total() / 2:
                    self._types[index] = cell_type

    def is_data(self, row: Sequence[str]) -> bool:
        """Return whether `row` has the columns' types. A header such as `image,0,1` does not."""
        matches, mismatches = self._compare_types(row)
        if self._types:
            is_typical = len(matches) > len(mismatches) and _FILE not in mismatches
        else:  # a unique name beside a class that other rows have too
            is_typical = 0 < self._count_common_values(row) < sum(map(_has_value, row))
        return is_typical and (_FILE in matches or not self.has_column_name(row))

    def has_column_name(self, row: Sequence[str]) -> bool:
        """Return whether `row` has a common column name, such as `label`, that no other row has."""
        return any(
            _COLUMN_NAME.fullmatch(cell.strip()[-_MAX_TYPED_LENGTH:]) and counts[cell] == 1
            for cell, counts in zip(row, self._value_counts, strict=True)
        )

    def is_description(self, row: Sequence[str]) -> bool:
        """Return whether `row` gives units or explanations: no cell resembles its column."""
        matches, mismatches = self._compare_types(row)
        if matches or not mismatches or self._count_common_values(row):
            return False
        # One mismatch may be an unusual ID, unless the row has nothing else or is in brackets.
        plain_count = sum(_has_value(cell) and cell.strip()[0] not in "([" for cell in row)
        return len(mismatches) > 1 or _FILE in mismatches or plain_count < 2

    def is_comment(self, row: Sequence[str]) -> bool:
        """Return whether `row` starts with `#` and is not an image or ID that is named so."""
        if not re.match(r"#(?!N/A)(?!.*[!?]$).", row[0]) or self._compare_types(row)[0]:
            return False
        return 0 in self._types or (row[0].startswith("# ") and not any(row[1:]))

    def is_summary(self, row: Sequence[str], is_last: bool) -> bool:
        """Return whether `row` is a total or, if `is_last`, a footer such as `(24 rows)`."""
        matches, mismatches = self._compare_types(row)
        index, first = next((index, cell) for index, cell in enumerate(row) if cell.strip())
        others = [cell for cell in row[index + 1 :] if cell.strip()]
        if set(matches) - {NUMBER} or self._value_counts[index][first] > 2:
            return False
        if re.fullmatch(TOTAL_PATTERN, first.lower()):
            return index in self._types or (is_last and set(map(get_cell_type, others)) <= {NUMBER})
        if not is_last or len(self._value_counts) < 2:
            return False
        if mismatches:
            return not others and " " in first.strip()
        has_only_numbers = len(matches) == len(others) + 1 and _FILE in self._types.values()
        return has_only_numbers and index > 0

    def _count_common_values(self, row: Sequence[str]) -> int:
        return sum(
            _has_value(cell) and counts[cell] > 1
            for cell, counts in zip(row, self._value_counts, strict=True)
        )

    def _compare_types(self, row: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the types of the columns in which `row` matches, and in which it does not."""
        matches: list[str] = []
        mismatches: list[str] = []
        for index, expected in self._types.items():
            if _has_value(row[index]):
                (matches if get_cell_type(row[index]) == expected else mismatches).append(expected)
        return matches, mismatches


def _has_value(cell: str) -> bool:
    return cell.strip().casefold() not in MISSING_VALUES
