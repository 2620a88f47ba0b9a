"""The table that `split` writes, and the files that it may replace."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from shortcut.data.dataset import SPLITS, Dataset
from shortcut.data.listing import list_directory
from shortcut.data.load_log import LoadLog
from shortcut.exceptions import InputError
from shortcut.io.tables import read_table
from shortcut.utils.files import is_same_file

SPLIT_COLUMNS = ("split", "fold")


def create_split_table(data: Dataset, column: str) -> pd.DataFrame:
    """Return the rows of the source table, or else the images, with the "split" or "fold"."""
    images = data.images
    if data.source is None:
        roles = {"label": data.export_labels(), "group": data.export_groups()}
        return images[["path"]].assign(**roles, **{column: images[column]})
    # A column that was inferred to be the split would contradict the new one.
    inferred = () if data.options.split else data.roles.get("split", ())
    superseded = [n for n in data.source if n.casefold() in SPLIT_COLUMNS or n in inferred]
    return data.source.drop(columns=superseded).assign(**{column: images[column]})


def validate_split_output(output: Path, data: Dataset, inputs: Iterable[str | Path]) -> None:
    """Raise InputError if `output` is an input, or exists and is not a split file for `data`."""
    if not output.exists():
        return
    paths = [*map(Path, inputs), *data.options.table]
    if data.root and not data.options.table:
        listing = list_directory(data.root, LoadLog(), data.options.exclude)
        paths += [data.root / table for table in listing.tables]
    if any(is_same_file(output, path.expanduser()) for path in paths):
        raise InputError(
            f"{output} is an input, and those are never changed. Choose another `output=`."
        )
    if not _is_split_file(output, create_split_table(data, "split").columns[:-1]):
        raise InputError(
            f"{output} exists, and is not a split file that `shortcut split` wrote for this data. "
            "Choose another `output=`."
        )


def _is_split_file(path: Path, expected_columns: Iterable[str]) -> bool:
    """Return whether the table at `path` has `expected_columns`, followed by a split or a fold."""
    try:
        table = read_table(path)
    except InputError:
        return False
    if list(table) not in ([*expected_columns, name] for name in SPLIT_COLUMNS):
        return False
    return all(value in ("", *SPLITS) or value.isdigit() for value in table.iloc[:, -1].unique())
