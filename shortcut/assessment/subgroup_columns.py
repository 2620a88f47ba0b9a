"""Divide the images by the values of a column that the user names."""

import numpy as np
import pandas as pd

from shortcut.config import suggest_name
from shortcut.data.columns import find_column
from shortcut.data.dataset import Dataset
from shortcut.exceptions import InputError
from shortcut.utils.identifiers import MISSING_VALUES
from shortcut.utils.text import format_examples

MAX_SUBGROUPS = 20
MAX_NUMERIC_LEVELS = 8
"""A numeric column with more distinct values is divided into quartiles."""
UNKNOWN = "unknown"


def encode_subgroups(data: Dataset, name: str) -> np.ndarray:
    """Return the subgroup of each image, as text, by the column `name`."""
    # Identifying columns are not in `data.columns`, so they cannot reach the report this way.
    table = pd.concat([data.columns, data.images.filter(["subgroup"])], axis=1)
    if (column := find_column(name, table.columns)) is None:
        known = f" The columns are {format_examples(table.columns, 30) or 'none'}."
        raise InputError(
            f"`subgroup=` names no metadata column: {name!r}.{suggest_name(name, table) or known}"
        )
    cells = table[[column]].iloc[:, 0].astype(str).str.strip()
    is_blank = cells.str.casefold().isin(MISSING_VALUES)
    numbers = pd.to_numeric(cells[~is_blank], errors="coerce")
    if numbers.notna().all() and numbers.nunique() > MAX_NUMERIC_LEVELS:
        quartiles = numbers.groupby(pd.qcut(numbers, 4, labels=False, duplicates="drop"))
        low, high = (quartiles.transform(bound).map("{:g}".format) for bound in ("min", "max"))
        cells = (low + " to " + high).reindex(cells.index)
    elif (level_count := cells[~is_blank].nunique()) > MAX_SUBGROUPS:
        raise InputError(
            f"`subgroup=` {name!r} has {level_count:,} values, and at most {MAX_SUBGROUPS} are "
            "scored. Add a column with fewer categories."
        )
    return cells.where(~is_blank, UNKNOWN).to_numpy(object)
