"""Read auxiliary tables, such as predictions and boxes, whose rows name a dataset's images."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.data.columns import normalize_column_name
from shortcut.data.dataset import Dataset
from shortcut.data.file_index import FileIndex
from shortcut.exceptions import InputError
from shortcut.utils.text import format_examples

_PATH_COLUMN_NAME = re.compile(r"(?i)path|file|image|img|name|^id$")


def match_rows_to_images(
    table: pd.DataFrame, data: Dataset, file: Path
) -> tuple[pd.DataFrame, int]:
    """Return the rows that name an image of `data`, indexed by path, and the count of others."""
    index = FileIndex(data.root or Path(), data.images["path"].tolist())
    candidates = [name for name in table if _PATH_COLUMN_NAME.search(name)] or list(table)
    column = max(candidates, key=lambda name: index.count_matching_names(table[name]), default=None)
    matches = index.match_files(table[column].unique(), file.name) if column else {}
    if not matches:
        raise InputError(
            f"No column of {file} names the images. It needs a `path` column with values such as "
            f"{format_examples(data.images['path'], 2)}."
        )
    paths = table[column].map(matches)
    matched = table[paths.notna()].drop(columns=column).set_axis(paths.dropna().to_numpy())
    return matched, len(table) - len(matched)


def select_column(table: pd.DataFrame, names: Sequence[str]) -> str | None:
    """Return the column for the first of `names`, which are in lowercase without separators."""
    columns = {normalize_column_name(column): column for column in reversed(table.columns)}
    return next((columns[name] for name in names if name in columns), None)


def parse_numbers(table: pd.DataFrame, file: Path) -> np.ndarray:
    """Return the cells as finite floats, which may have decimal commas. The index has the paths."""
    cells = table.apply(lambda column: column.str.strip().str.replace(",", "."))
    numbers = cells.apply(pd.to_numeric, errors="coerce").to_numpy(float, copy=True)
    if len(faults := np.argwhere(~np.isfinite(numbers))):
        row, column = faults[0]
        raise InputError(
            f"{file} needs a number in {table.columns[column]} for {table.index[row]}, "
            f"not {format_examples([repr(table.iat[row, column])])}."
        )
    return numbers
