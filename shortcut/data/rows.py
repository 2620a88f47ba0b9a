"""Combine the files, tables and split lists of a dataset into one table of rows."""

import posixpath
from pathlib import Path

import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import FILE, HAS_ROW, TABLE_SPLIT, ColumnTable
from shortcut.data.directories import find_split_in_name
from shortcut.data.file_index import FileIndex, normalize_path
from shortcut.data.frames import include_named_frames
from shortcut.data.joining import join_on_keys, join_tables_to_files
from shortcut.data.listing import Listing
from shortcut.data.load_log import LoadLog
from shortcut.data.path_columns import infer_path_column
from shortcut.data.source_tables import SourceTable
from shortcut.data.split_lists import read_split_lists
from shortcut.exceptions import InputError


def build_file_rows(
    root: Path,
    files: list[str],
    listing: Listing,
    tables: list[SourceTable],
    options: DataOptions,
    log: LoadLog,
) -> tuple[pd.DataFrame, set[str]]:
    """Return `files` joined with the tables and split lists, and the columns that named them."""
    list_files = [file for file in listing.text if find_split_in_name(posixpath.basename(file))]
    index = FileIndex(root, files if tables or list_files or options.split_lists else [])
    rows, path_columns = join_tables_to_files(tables, index, options, log)
    unlisted_value = "no" if len(rows) else ""
    samples = pd.DataFrame({FILE: include_named_frames(files, rows[FILE])})
    rows = samples.merge(rows.assign(**{HAS_ROW: "yes"}), on=FILE, how="left")
    rows = rows.fillna({HAS_ROW: unlisted_value}).fillna("")
    if len(memberships := read_split_lists(root, list_files, index, options, log)):
        rows = rows.merge(memberships, on=FILE, how="left").fillna("")
    return rows, path_columns


def build_table_rows(
    main_table: SourceTable, tables: list[SourceTable], options: DataOptions, log: LoadLog
) -> tuple[ColumnTable, pd.DataFrame]:
    """Return the joined rows of a dataset that has no image directory, and the rows as typed."""
    if main_table.dataframe.empty:
        raise InputError(f"There are no rows in {main_table.name}.")
    rows = source = main_table.dataframe
    # Tables with equal columns, such as train.csv and test.csv, are parts named after their split.
    parts = [table for table in [main_table, *tables] if set(table.dataframe) == set(source)]
    for part in parts:
        part.log_notes(log)
    if len(parts) > 1:
        rows = pd.concat(
            [p.dataframe.assign(**{TABLE_SPLIT: find_split_in_name(p.name)}) for p in parts],
            ignore_index=True,
        )
        source = rows.drop(columns=TABLE_SPLIT)
    keyed_tables = [table for table in tables if table not in parts]
    table = ColumnTable(join_on_keys(rows, keyed_tables, options, log).copy(deep=False))
    spec = options.path or infer_path_column(table.dataframe)
    paths = table.read_column(spec, "`path=`") if spec else table.get_internal_column(FILE)
    needs_normalizing = paths.str.contains(r"\\|\./|//|^\s|\s$").any()
    table.dataframe[FILE] = paths.map(normalize_path).astype(str) if needs_normalizing else paths
    return table, source
