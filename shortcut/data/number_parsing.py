"""Recognize and parse the numbers in a column of text."""

import re
import unicodedata

import pandas as pd

from shortcut.data.columns import SAMPLE_ROW_COUNT
from shortcut.utils.identifiers import MISSING_VALUES

_NUMBER_WITH_UNIT = re.compile(
    r"([+-]?\.?\d(?:[\d.,]|[ '](?=\d{3}\b))*(?:[eE][+-]?\d+)?)( ?%| [^\W\d]\S*)?"
)
_DECIMAL_COMMA = re.compile(r",\d{1,2}$|,\d{4,}$|^[+-]?0,")
_SPREADSHEET_ERROR = re.compile(r"#.*[!?]|#n/a|-?inf")


def normalize_column(column: pd.Series) -> pd.Series:
    """Strip each cell; in a numeric column, also remove digit grouping and a shared unit."""
    cells = {cell: unicodedata.normalize("NFKC", cell).strip() for cell in column.unique().tolist()}
    normalized = _normalize_numbers(cells) or cells
    is_unchanged = list(normalized) == list(normalized.values())
    return column if is_unchanged else column.map(normalized).astype(str)


def parse_decimals(column: pd.Series) -> pd.Series:
    """Parse numbers with a decimal point or comma, and no digit grouping. Text is NaN."""
    return pd.to_numeric(column.str.replace(",", "."), errors="coerce")


def parse_numbers(column: pd.Series) -> pd.Series:
    """Parse localized numbers of one unit. A bound such as `>90` is its limit; text is NaN."""
    cells = {
        cell: unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip().lstrip("<>≤≥=~ ")
        for cell in column.unique().tolist()
    }
    numeric_cells = {
        cell: text for cell, text in cells.items() if _NUMBER_WITH_UNIT.fullmatch(text)
    }
    numbers = column.map(_normalize_numbers(numeric_cells) or {})
    return pd.to_numeric(numbers, errors="coerce").astype(float)


def is_row_number(column: pd.Series) -> bool:
    """Return whether `column` counts up by one, as an export's own `id` does."""
    sample = column.head(SAMPLE_ROW_COUNT)
    if len(sample) < 3 or not sample.str.fullmatch(r"[0-9]{1,9}").all():
        return False
    return bool(sample.astype(int).diff().iloc[1:].eq(1).all())


def _normalize_numbers(cells: dict[str, str]) -> dict[str, str] | None:
    """Map each cell to a number with a decimal point; None unless all are numbers of one unit."""
    digits, units = {}, set()
    for cell, text in cells.items():
        folded = text.casefold()
        if match := _NUMBER_WITH_UNIT.fullmatch(text):
            digits[cell] = match[1]
            units.add(match[2])
        elif folded not in MISSING_VALUES and not _SPREADSHEET_ERROR.fullmatch(folded):
            return None
    if not digits or len(units - {None}) > 1:
        return None
    separators = "[. ']" if any(map(_DECIMAL_COMMA.search, digits.values())) else "[, ']"
    grouping = re.compile(rf"{separators}(?=\d{{3}}\b)")
    numbers = {cell: grouping.sub("", digits.get(cell, "")).replace(",", ".") for cell in cells}
    has_dates = any(number.count(".") > 1 for number in numbers.values())
    return None if has_dates else numbers
