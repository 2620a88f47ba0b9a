"""Convert table cells to text, name columns, and escape spreadsheet formulas."""

from collections import Counter
from typing import Any

import pandas as pd

from shortcut.utils.identifiers import remove_invisible_characters

# Spreadsheets evaluate a cell that starts with one of these characters. Leading apostrophes are
# matched too, so that escaping is reversible.
_FORMULA_PATTERN = r"'*[=+\-@\t\r]"
# Numbers, signs and signed words such as `+ve` stay as they are: a function call needs a
# parenthesis, and an external reference an exclamation mark.
_INERT_PATTERN = (
    r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[+-][+\-/|]*(?:[\w .+\-/|]*[a-zA-Z][\w .+\-/|]*)?"
)


def format_cell(value: Any) -> str:
    """Return `value` as text: "" if missing, "7" for 7.0, and "a|b" for a list."""
    if isinstance(value, dict | bytes):  # an embedded image or bounding boxes
        return ""
    if pd.api.types.is_list_like(value):
        return "|".join(filter(None, map(format_cell, value)))
    if pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def format_column(column: pd.Series) -> pd.Series:
    """Apply `format_cell` to `column`, vectorized where its dtype allows."""
    if column.dtype == object or column.dtype.kind == "f":
        return column.map(format_cell).astype(str)
    return column.astype(str).fillna("")


def build_table(cells: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Give the text `cells` unique column names from `header`.

    Blank rows, repeated header rows and blank unnamed columns are dropped.
    """
    blank_row_mask = pd.Series(True, index=cells.index)
    header_row_mask = pd.Series(len(header) > 1, index=cells.index)
    name_counts: Counter[str] = Counter()
    columns = {}
    for number, (heading, (_, column)) in enumerate(zip(header, cells.items(), strict=True), 1):
        blank_mask = column.str.strip() == ""
        blank_row_mask &= blank_mask
        header_row_mask &= column == heading
        if heading.strip() or not blank_mask.all():
            name = " ".join(remove_invisible_characters(heading).split()) or f"column {number}"
            name_counts[name] += 1
            columns[name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"] = column
    table = pd.DataFrame(columns, index=cells.index)
    drop_mask = blank_row_mask | header_row_mask
    return (table[~drop_mask] if drop_mask.any() else table).reset_index(drop=True)


def escape_formulas(column: pd.Series) -> pd.Series:
    """Prefix an apostrophe to each cell that a spreadsheet could run as a formula."""
    text = column.astype(str).fillna("")
    formula_mask = text.str.match(_FORMULA_PATTERN)
    if formula_mask.any():
        text = text.mask(formula_mask & ~text.str.fullmatch(_INERT_PATTERN), "'" + text)
    return text


def unescape_formulas(column: pd.Series) -> pd.Series:
    """Invert `escape_formulas`."""
    escaped_mask = column.str.match("'" + _FORMULA_PATTERN)
    return column.mask(escaped_mask, column.str[1:]) if escaped_mask.any() else column
