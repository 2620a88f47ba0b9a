"""Join source tables into one table, by image file or by ID columns."""

import re
from itertools import product

import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import (
    FILE,
    MISSING_FILE,
    TABLE_SPLIT,
    UNNAMED_COLUMN,
    ColumnTable,
    find_column,
    list_user_columns,
    split_words,
)
from shortcut.data.file_index import FileIndex
from shortcut.data.group_columns import extract_pattern_id
from shortcut.data.load_log import LoadLog
from shortcut.data.number_parsing import is_row_number
from shortcut.data.path_columns import attach_files, is_subject_column, select_path_spec
from shortcut.data.source_tables import SourceTable
from shortcut.data.split_lists import concatenate_parts
from shortcut.exceptions import InputError
from shortcut.utils.identifiers import normalize_id
from shortcut.utils.text import format_count, format_examples

_JOIN_KEY = " key"  # internal column
_KEY_COLUMN = re.compile(
    r"(id|uid|key|code|number|no|patient|subject|study|case|lesion|image|file)$"
)
_FOLD_IN_NAME = re.compile(r"fold[_ -]?(\d+)", re.IGNORECASE)


def join_tables_to_files(
    tables: list[SourceTable], index: FileIndex, options: DataOptions, log: LoadLog
) -> tuple[pd.DataFrame, set[str]]:
    """Return the joined rows with their file in `FILE`, and the columns that named the files.

    Tables that name files are concatenated if their columns are equal, and otherwise joined by
    file. The remaining tables are joined on shared ID columns.
    """
    file_tables, keyed_tables = [], []
    path_columns: set[str] = set()
    for table in tables:
        if FILE in table.dataframe:
            log.add_message(f"Table: {table.name}")
            file_tables.append(table)
        elif spec := select_path_spec(table, index, options):
            # An unnamed row number would be a cue for the label of any sorted table.
            unnamed = filter(UNNAMED_COLUMN.fullmatch, table.dataframe)
            path_columns |= {name for name in unnamed if is_row_number(table.dataframe[name])}
            path_columns |= attach_files(table, spec, index, options, log)
            file_tables.append(table)
        elif not table.is_optional:
            keyed_tables.append(table)
    if not file_tables and not options.path:
        file_tables = [
            table for table in keyed_tables if _expand_subject_rows(table, index, options, log)
        ]
        keyed_tables = [table for table in keyed_tables if table not in file_tables]
    if not file_tables:
        _reject_required_table(keyed_tables, index, options)
    rows = join_on_keys(_join_on_files(file_tables, path_columns), keyed_tables, options, log)
    missing_mask = ColumnTable(rows).get_internal_column(MISSING_FILE) == "yes"
    log.rows_without_file = rows[missing_mask]
    return rows[~missing_mask], path_columns


def join_on_keys(
    rows: pd.DataFrame, tables: list[SourceTable], options: DataOptions, log: LoadLog
) -> pd.DataFrame:
    """Left-join each table to `rows`, many-to-one, on `options.join` or shared ID columns."""
    for table in tables:
        shared_names = {find_column(name, rows): name for name in table.dataframe}
        right = table.dataframe.rename(
            columns={source: target for target, source in shared_names.items() if target}
        )
        declared_keys = [find_column(name, right) for name in options.join]
        keys = [name for name in shared_names if name and name in declared_keys] or [
            name for name in shared_names if name and _KEY_COLUMN.search(split_words(name))
        ]
        if not keys:
            reason = "it names no image and shares no ID column with a table that does"
            _skip_table(table, reason, log)
            continue
        right = _add_join_key(right.drop_duplicates(), keys).drop(columns=keys)
        right = right[right[_JOIN_KEY] != ""]
        left = _add_join_key(rows, keys)
        match_count = left[_JOIN_KEY].isin(right[_JOIN_KEY]).sum()
        key_names = format_examples(keys)
        if not right[_JOIN_KEY].is_unique:
            _skip_table(table, f"several of its rows have the same {key_names}", log)
        elif not match_count:
            _skip_table(table, f"none of its rows has a known {key_names}", log)
        else:
            rows = _merge_rows(left, right, _JOIN_KEY, "left", table.name).drop(columns=_JOIN_KEY)
            table.log_notes(log)
            log.add_message(
                f"Table: {table.name}, joined on {key_names} ({format_count(match_count, 'row')})"
            )
    return rows


def _join_on_files(tables: list[SourceTable], path_columns: set[str]) -> pd.DataFrame:
    tables_by_schema: dict[frozenset[str], list[SourceTable]] = {}
    for table in tables:
        tables_by_schema.setdefault(frozenset(table.dataframe), []).append(table)
    rows = pd.DataFrame({FILE: pd.Series(dtype=str)})
    for position, parts in enumerate(tables_by_schema.values()):
        right = _concatenate_tables(parts)
        # Two tables may spell the same path differently, which is not a conflict.
        right = right.drop(columns=[name for name in path_columns & set(right) if name in rows])
        rows = _merge_rows(rows, right, FILE, "outer", parts[0].name) if position else right
    return rows


def _concatenate_tables(tables: list[SourceTable]) -> pd.DataFrame:
    """Concatenate tables with equal columns. Those named `fold1`, `fold2` gain a `fold` column."""
    parts = [(table.name, table.dataframe) for table in tables]
    folds = [match[1] for table in tables if (match := _FOLD_IN_NAME.search(table.name))]
    is_declared = all(table.is_declared for table in tables)
    rows = concatenate_parts(parts, TABLE_SPLIT, "" if is_declared else "`table=`")
    split_column = find_column("split", rows)
    repeats_files = len(parts) > 1 and rows[FILE].nunique() < 1.5 * parts[0][1][FILE].nunique()
    if split_column and repeats_files and not is_declared:
        split_counts = rows.groupby(FILE)[split_column].nunique()
        if split_counts.gt(1).any() and all(p[split_column].nunique() > 1 for _, p in parts):
            raise InputError(
                f"{format_examples(name for name, _ in parts)} are different splits of the same "
                "images. Name one with `table=`."
            )
    has_no_split = ColumnTable(rows).get_internal_column(TABLE_SPLIT).eq("").all()
    if len(folds) == len(parts) > 1 and has_no_split and not find_column("fold", rows):
        numbered = (part.assign(fold=fold) for (_, part), fold in zip(parts, folds, strict=True))
        return pd.concat(numbered, ignore_index=True)
    return rows


def _skip_table(table: SourceTable, reason: str, log: LoadLog) -> None:
    """Log a discovered table that cannot be joined; raise InputError for a declared one."""
    if table.is_declared:
        raise InputError(f"Cannot join {table.name}: {reason}. Name the key columns with `join=`.")
    log.add_skipped_table(table.name, reason)


def _reject_required_table(
    tables: list[SourceTable], index: FileIndex, options: DataOptions
) -> None:
    """Raise InputError if `options` depend on one of `tables`, none of which names a file."""
    needs_table = options.path or (options.label and not options.label[0].startswith("folder"))
    table = next((table for table in tables if table.is_declared or needs_table), None)
    if table is None:
        return
    if table.dataframe.empty:
        raise InputError(f"There are no rows in {table.name}.")
    if options.path:
        ColumnTable(table.dataframe).read_column(
            options.path, "`path=`"
        )  # reports a missing column
    raise InputError(
        f"No column of {table.name} names the image files (such as {index.paths[0]}). Its columns "
        f"are {format_examples(table.dataframe, 12)}. Set `path=` to a column or template."
    )


def _expand_subject_rows(
    table: SourceTable, index: FileIndex, options: DataOptions, log: LoadLog
) -> bool:
    """Expand one row per subject to one row per file, in place; return whether that succeeded.

    The subject IDs must occur in most paths, as a directory level or through `group_pattern`.
    """
    declared = {find_column(name, table.dataframe) for name in (*options.join, *options.group)}
    id_columns = [name for name in table.dataframe if name in declared or is_subject_column(name)]
    if not id_columns:
        return False
    directories = [path.split("/")[:-1] for path in index.paths]
    path_id_candidates = [
        ["".join(parts[depth : depth + 1]) for parts in directories]
        for depth in range(max(map(len, directories)))
    ]
    if options.group_pattern:
        pattern = re.compile(options.group_pattern)
        path_id_candidates.append([extract_pattern_id(pattern, path) for path in index.paths])
    for name, path_ids in product(id_columns, path_id_candidates):
        subjects = _add_join_key(table.dataframe, [name]).drop_duplicates()
        subjects = subjects[subjects[_JOIN_KEY] != ""]
        if not subjects[_JOIN_KEY].is_unique:
            continue
        files = pd.DataFrame({FILE: index.paths, _JOIN_KEY: list(map(normalize_id, path_ids))})
        rows = files.merge(subjects, on=_JOIN_KEY).drop(columns=_JOIN_KEY)
        if len(rows) > len(files) / 2:
            image_count = format_count(len(rows), "image")
            log.add_message(f"Table: {table.name}, with {name!r} in the paths ({image_count})")
            table.log_notes(log)
            table.dataframe = rows
            return True
    return False


def _add_join_key(dataframe: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    key_tuples = zip(*(dataframe[key] for key in keys), strict=True)
    return dataframe.assign(**{_JOIN_KEY: list(map(normalize_id, key_tuples))})


def _merge_rows(
    left: pd.DataFrame, right: pd.DataFrame, key: str, how: str, right_name: str
) -> pd.DataFrame:
    """Merge on `key` and coalesce shared columns. Conflicting values raise InputError."""
    right = right.rename(
        columns={name: find_column(name, left) or name for name in list_user_columns(right)}
    )
    rows = left.merge(right, on=[key], how=how, suffixes=("", "\0")).fillna("")
    for column in [column for column in right if column in left and column != key]:
        left_values, right_values = rows[column], rows.pop(f"{column}\0")
        differs = (left_values != "") & (right_values != "") & (left_values != right_values)
        if not UNNAMED_COLUMN.fullmatch(column) and any(
            normalize_id(first) != normalize_id(second)
            for first, second in zip(left_values[differs], right_values[differs], strict=True)
        ):
            raise InputError(
                f"{right_name} and an earlier table disagree on {column.strip()!r} for the same "
                "image. Select tables with `table=`, or rename the column in one of them."
            )
        rows[column] = left_values.where(left_values != "", right_values)
    return rows
