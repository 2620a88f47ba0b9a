"""Read the table in an Excel or OpenDocument workbook."""

__lazy_modules__ = ["python_calamine"]

from pathlib import Path

import pandas as pd
from python_calamine import (
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from shortcut.io.cells import format_cell
from shortcut.io.table_structure import extract_table
from shortcut.utils.text import format_examples


def read_workbook(path: Path, notes: list[str]) -> pd.DataFrame:
    """Read the visible sheet with the most cells, assuming that the others are legends."""
    is_excel = path.suffix.lower() != ".ods"  # calamine reads no merged ranges from ODS
    with CalamineWorkbook.from_path(path) as workbook:
        sheets = [
            workbook.get_sheet_by_name(sheet.name, load_merged_cells=is_excel)
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise ValueError("it is empty")
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if skipped_names := [repr(other.name) for other in sheets if other is not sheet]:
        notes.append(f"read the sheet {sheet.name!r}, and not {format_examples(skipped_names, 6)}")
    rows = [list(map(format_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A merged range stores its value in the first row only, but applies to every row.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if is_excel else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return extract_table(pd.DataFrame(rows, dtype=str), notes)
