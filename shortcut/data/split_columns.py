"""Read each image's split and fold from columns, or else from the layout."""

import re

import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import (
    ANNOTATION_SPLIT,
    DIRECTORY_SPLIT,
    FILE,
    LIST_SPLIT,
    SAMPLE_ROW_COUNT,
    TABLE_SPLIT,
    ColumnTable,
    find_column,
    normalize_column_name,
)
from shortcut.data.directories import find_split_in_name, get_parent_directories, parse_split_name
from shortcut.data.load_log import LoadLog
from shortcut.data.split_flags import convert_flags, find_split_flags, is_unambiguous_split
from shortcut.exceptions import InputError
from shortcut.utils.identifiers import normalize_id
from shortcut.utils.text import format_count, format_examples

_POSSIBLE_SPLIT_COLUMN = r"(data|dataset)?(split|subset|partition)|set|dataset|phase|usage|mode"
_FOLD_COLUMN = r"(k|cv)?fold(id)?"
_SPLIT_LIKE_COLUMN = r"\w*split(id|name|\d*)|(k|cv|strat|test|val)?fold(id|\d*)|train(val)?test"
_FOLD_VALUE = re.compile(r"((fold|split)[_ -]?)?-?\d+(\.0)?", re.IGNORECASE)
# Internal columns that give a split when no user column does, in order of precedence.
_SPLIT_SOURCES = {
    ANNOTATION_SPLIT: "annotation files",
    LIST_SPLIT: "split lists",
    DIRECTORY_SPLIT: "directories",
    TABLE_SPLIT: "table names",
}


def select_split_columns(table: ColumnTable, options: DataOptions, log: LoadLog) -> list[str]:
    """Return the declared or inferred columns that hold the split and the fold.

    A column is inferred from its name, or else from its values. Any other that looks like a split
    is named in `log`.
    """
    dataframe, unassigned = table.dataframe, table.list_unassigned()
    by_value = [name for name in unassigned if _holds_split_names(dataframe[name], options)]
    flags = find_split_flags(dataframe, unassigned)
    folds = table.match_unassigned(_FOLD_COLUMN)
    if options.split:
        uses_directories = options.split == "folder" and not table.has_columns("folder")
        specs = [] if uses_directories else [options.split]
    else:
        specs = table.match_unassigned("split") or [
            name
            for name in table.match_unassigned(_POSSIBLE_SPLIT_COLUMN)
            if any(
                parse_split_name(cell, options.split_values) for cell in dataframe[name].unique()
            )
        ]
        if len(specs) > 1:
            raise InputError(
                f"The split could be any of {format_examples(specs)}. Choose with `split=`."
            )
        has_layout = any(_count_splits(table.get_internal_column(n)) > 1 for n in _SPLIT_SOURCES)
        if not (specs or folds or has_layout) and len(by_value) == 1:
            specs = by_value
        if not specs and is_unambiguous_split(flags):
            specs = list(flags)
        specs = specs + folds[:1]
    candidates = (
        by_value + list(flags.columns[flags.any()]) + table.match_unassigned(_SPLIT_LIKE_COLUMN)
    )
    used = {find_column(spec, dataframe) for spec in specs}
    if unused := [name for name in dict.fromkeys(candidates) if name not in used]:
        log.add_message(
            f"Not used as the split: {format_examples(map(repr, unused), 6)}. To use one, give "
            f"`split={unused[0]!r}`"
        )
    return specs


def read_splits(
    table: ColumnTable, specs: list[str], options: DataOptions, log: LoadLog
) -> tuple[pd.Series, pd.Series]:
    """Return each image's split and fold, from `specs` or else from the dataset's layout."""
    splits, folds = _read_split_columns(table, specs, options, log)
    counts = {name: _count_splits(table.get_internal_column(name)) for name in _SPLIT_SOURCES}
    if splits.ne("").any():
        if not (options.split or options.table):
            _require_same_test_set(splits, table.get_internal_column(DIRECTORY_SPLIT))
        if counts[TABLE_SPLIT] > 1:
            splits = splits.where(splits != "", table.get_internal_column(TABLE_SPLIT))
    elif folds.eq("").any():  # complete folds replace the layout's split
        source = (
            DIRECTORY_SPLIT if options.split == "folder" else max(counts, key=counts.__getitem__)
        )
        min_count = 2 if source == TABLE_SPLIT else 1  # train.csv alone does not define a split
        if counts[source] >= min_count:
            splits = table.get_internal_column(source)
            log.add_message(f"Split: from the {_SPLIT_SOURCES[source]}")
    for source, description in _SPLIT_SOURCES.items():
        other_splits = table.get_internal_column(source)
        different_count = ((other_splits != "") & (other_splits != splits)).sum()
        if counts[source] > 1 and different_count:
            images = format_count(different_count, "image")
            log.add_message(f"Not used: the split in the {description}, which differs for {images}")
    splits = splits.replace("none", "")
    if _count_splits(splits):
        log.add_count("Images in no split", table.get_row_names((splits == "") & (folds == "")))
    elif not _count_splits(folds):
        _suggest_split_directories(table, log)
    return splits, folds


def read_unmatched_splits(table: ColumnTable, specs: list[str], options: DataOptions) -> pd.Series:
    """Return the split of rows that are not in the dataset; "" where no source names one."""
    flag_splits, specs = _read_flag_columns(table, specs, options)
    sources = [flag_splits, *(table.read_column(spec, "`split=`") for spec in specs)]
    splits = pd.Series("", index=table.dataframe.index)
    for cells in [*sources, _get_layout_splits(table)]:
        parsed = {cell: parse_split_name(cell, options.split_values) for cell in cells.unique()}
        splits = splits.mask(splits == "", cells.map(parsed))
    return splits.replace("none", "").astype(str)


def _get_layout_splits(table: ColumnTable) -> pd.Series:
    splits = pd.Series("", index=table.dataframe.index)
    for source in _SPLIT_SOURCES:
        splits = splits.mask(splits == "", table.get_internal_column(source))
    return splits


def _read_flag_columns(
    table: ColumnTable, specs: list[str], options: DataOptions
) -> tuple[pd.Series, list[str]]:
    """Return the splits that the boolean columns among `specs` give, and the other specs."""
    cells = pd.DataFrame({spec: table.read_column(spec, "`split=`") for spec in specs})
    flags = find_split_flags(cells, [] if options.split_values else specs)
    if flags.columns.empty:
        return pd.Series("", index=table.dataframe.index), specs
    return convert_flags(flags, _get_layout_splits(table)), [s for s in specs if s not in flags]


def _holds_split_names(column: pd.Series, options: DataOptions) -> bool:
    """Return whether `column` names several splits and nothing else."""
    if not any(
        parse_split_name(cell, options.split_values) for cell in column.head(SAMPLE_ROW_COUNT)
    ):
        return False
    splits = {parse_split_name(cell, {}) for cell in column.unique() if normalize_id(cell)}
    return len(splits) > 1 and "" not in splits


def _read_split_columns(
    table: ColumnTable, specs: list[str], options: DataOptions, log: LoadLog
) -> tuple[pd.Series, pd.Series]:
    folds = pd.Series("", index=table.dataframe.index)
    splits, other_specs = _read_flag_columns(table, specs, options)
    if flag_specs := [spec for spec in specs if spec not in other_specs]:
        log.add_message(f"Split: {format_examples(map(repr, flag_specs))}")
    for spec in other_specs:
        cells = table.read_column(spec, "`split=`")
        parsed = {cell: parse_split_name(cell, options.split_values) for cell in cells.unique()}
        if spec.startswith("folder:"):
            parsed = {cell: parsed[cell] or find_split_in_name(cell) for cell in parsed}
        unknown = sorted(cell.strip() for cell in parsed if normalize_id(cell) and not parsed[cell])
        is_numbered = not any(parsed.values()) and all(map(_FOLD_VALUE.fullmatch, unknown))
        if not unknown:
            splits = cells.map(parsed).astype(str)
            log.add_message(f"Split: {spec!r}")
        elif is_numbered or re.fullmatch(_FOLD_COLUMN, normalize_column_name(spec)):
            folds = cells.map({cell: normalize_id(cell) for cell in parsed}).astype(str)
            log.add_message(f"Folds: {spec!r}")
        else:
            raise InputError(
                f"The split column {spec!r} holds {format_examples(unknown)}, not train, val or "
                f"test. Map the values, as in `split_values={{{unknown[0]!r}: 'test'}}`."
            )
    return splits, folds


def _suggest_split_directories(table: ColumnTable, log: LoadLog) -> None:
    """Log a hint for directories such as `seg_train` and `seg_test`, which are not inferred."""
    directories = get_parent_directories(table.dataframe[FILE]).unique()[:1000]
    levels = zip(*(directory.split("/") for directory in directories), strict=False)
    for level, names in enumerate(map(set, levels), 1):
        if {"train"} < set(map(find_split_in_name, names)) - {""}:
            log.add_message(
                f"If {format_examples(sorted(names))} are splits, give `split='folder:{level}'`"
            )
            return


def _require_same_test_set(splits: pd.Series, directory_splits: pd.Series) -> None:
    """Allow a discovered table to move images between train and val, but not to or from test."""
    valid_mask = (splits != "") & (directory_splits != "")
    conflict_mask = ((splits == "test") != (directory_splits == "test")) & valid_mask
    if _count_splits(directory_splits) > 1 and conflict_mask.any():
        raise InputError(
            "The table's split column and the split directories disagree on "
            f"{conflict_mask.sum():,} images. Choose with `split='COLUMN'` or `split='folder'`."
        )


def _count_splits(splits: pd.Series) -> int:
    return splits[splits != ""].nunique()
