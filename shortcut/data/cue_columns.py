"""Prepare the columns that have no role, so that they can be tested as cues."""

import numpy as np
import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import (
    MAX_LISTED_COLUMNS,
    ColumnTable,
    split_words,
)
from shortcut.data.load_log import LoadLog
from shortcut.data.number_parsing import normalize_column, parse_decimals
from shortcut.data.privacy import LATITUDE, LONGITUDE, is_identifying_column
from shortcut.data.time_columns import parse_time_column
from shortcut.data.time_parsing import AmbiguousDatesError
from shortcut.io.headers import LOCATION_CELL_DEGREES
from shortcut.utils.text import format_examples


def build_cue_columns(
    table: ColumnTable, options: DataOptions, log: LoadLog, normalize: bool
) -> pd.DataFrame:
    """Return the unassigned columns that are neither empty nor identifying.

    If `normalize`, also normalize their cells and replace coordinates with a coarse grid cell.
    """
    names = [name for name in table.list_unassigned() if table.dataframe[name].ne("").any()]
    identifying = [name for name in names if is_identifying_column(split_words(name))]
    cues = table.dataframe[[name for name in names if name not in identifying]]
    if not normalize:
        return cues
    cues = pd.DataFrame({name: normalize_column(cues[name]) for name in cues}, cues.index)
    if identifying:
        dropped = format_examples(identifying, MAX_LISTED_COLUMNS)
        log.add_message(f"Columns dropped as private: {dropped}")
    coordinate_columns = [
        next((name for name in identifying if pattern.search(split_words(name))), None)
        for pattern in (LATITUDE, LONGITUDE)
    ]
    if all(coordinate_columns):
        degrees = table.dataframe[coordinate_columns].apply(parse_decimals)
        cues = cues.assign(**{"location cell": _number_locations(degrees)})
    for name in cues:
        try:
            parse_time_column(cues.drop_duplicates(name), name, options.day_first)
        except AmbiguousDatesError:  # its message quotes a cell, which may be a personal date
            log.add_message(
                f"Not read as dates: {name!r} could have the day or the month first. "
                "Set `day_first=True` or `day_first=False`"
            )
    return cues


def _number_locations(degrees: pd.DataFrame) -> pd.Series:
    """Name each row's grid cell by its order of appearance, which cannot be mapped back."""
    cells = np.floor(degrees / LOCATION_CELL_DEGREES).dropna()
    numbers = cells.groupby(list(cells), sort=False).ngroup() + 1
    return ("area-" + numbers.astype(str)).reindex(degrees.index, fill_value="")
