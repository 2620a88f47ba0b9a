"""Assign each column its role (label, group, split, time or cue) and build the Dataset."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import (
    FILE,
    HAS_ROW,
    SUPERSEDED_PREFIX,
    ColumnTable,
    list_user_columns,
)
from shortcut.data.cue_columns import build_cue_columns
from shortcut.data.dataset import FILE_WITHOUT_ROW, ROW_WITHOUT_FILE, Dataset
from shortcut.data.group_columns import read_groups, select_group_columns
from shortcut.data.load_log import LoadLog
from shortcut.data.number_parsing import parse_decimals
from shortcut.data.split_columns import read_splits, read_unmatched_splits, select_split_columns
from shortcut.data.targets import read_targets
from shortcut.data.task import MULTILABEL
from shortcut.data.time_columns import find_time_of_day_column, is_time_of_day, parse_time_column
from shortcut.data.time_parsing import AmbiguousDatesError, parse_times
from shortcut.exceptions import InputError
from shortcut.utils.text import format_examples

WEIGHT_COLUMN = "balancing_weight"  # a column named `weight` is usually body weight
SUBGROUP_COLUMN = "subgroup"

_REASON = " reason"  # internal column
_CAPTURE_TIME_COLUMN = (
    r"(capture|captured|acquisition|acquired|taken|photo|image|study|scan|exam)(at|on|date|time)+"
    r"|timestamp|datetime(original)?|date(taken)?|time|taken|captured"
)


def assign_roles(
    table: ColumnTable, root: Path | None, options: DataOptions, log: LoadLog, labelled: bool
) -> Dataset:
    """Build the Dataset for `table`, without masks. If `root` is None, every row is kept."""
    typed_columns = list_user_columns(table.dataframe)
    specs = {"path": [name for name in typed_columns if name in table.assigned]}
    _add_path_pattern_columns(table, options)
    specs |= _select_role_columns(table, options, log)
    all_rows = table.dataframe
    key_columns = table.reserve_columns(specs["split"] + specs["group"]) if root else None
    targets = read_targets(table, key_columns, options, log, labelled)
    specs["label"] = targets.specs
    unmatched_rows = _collect_unmatched_rows(all_rows.drop(table.dataframe.index), options, log)

    images = targets.columns.copy()
    images.insert(0, "path", table.dataframe[FILE])
    images["split"], images["fold"] = read_splits(table, specs["split"], options, log)
    groups = read_groups(table, unmatched_rows, specs["group"], images["label"], root, options, log)
    images["group"] = groups.ids
    for role in ("time", "outcome_time"):
        images[role] = _read_times(table, specs[role], f"`{role}=`", options)
    if specs["time"]:
        log.add_message(f"Time: {format_examples(map(repr, specs['time']))}")
    images["masks"] = [()] * len(images)
    if WEIGHT_COLUMN in table.dataframe:
        images["weight"] = _parse_weights(table.dataframe[WEIGHT_COLUMN])
    if SUBGROUP_COLUMN in table.dataframe:
        images["subgroup"] = table.dataframe[SUBGROUP_COLUMN].str.strip()
    cue_columns = build_cue_columns(table, options, log, normalize=root is not None)

    unmatched = {
        "path": unmatched_rows[FILE],
        "split": read_unmatched_splits(ColumnTable(unmatched_rows), specs["split"], options),
        "group": groups.unmatched_ids,
        "reason": unmatched_rows[_REASON],
    }
    repeated_rows = all_rows[all_rows[FILE].duplicated(keep=False) & bool(root)].set_index(FILE)
    metadata = ColumnTable(table.dataframe[typed_columns].reset_index(drop=True))
    return Dataset(
        root=root,
        images=images.reset_index(drop=True),
        columns=cue_columns.reset_index(drop=True),
        classes=targets.classes,
        multilabel=targets.task == MULTILABEL,
        options=DataOptions(**{name: getattr(options, name) for name in DataOptions.model_fields}),
        inferred=tuple(log.messages),
        left_out=log.exclusions,
        task=targets.task,
        unmatched=pd.DataFrame(unmatched, dtype=str),
        metadata=metadata.dataframe,
        repeated_rows=repeated_rows[typed_columns].rename_axis("path")
        if len(repeated_rows)
        else None,
        group_columns=groups.columns,
        roles={role: tuple(metadata.reserve_columns(specs[role])) for role in specs},
        pseudonyms=groups.pseudonyms,
    )


def _select_role_columns(
    table: ColumnTable, options: DataOptions, log: LoadLog
) -> dict[str, list[str]]:
    """Return the specs of the split, group and times. Reserve every column that is not a cue."""
    for name in options.ignore_columns:
        table.read_column(name, "`ignore_columns=`")
    if table.is_split_file():
        unassigned = table.list_unassigned()
        table.reserve_columns([name for name in unassigned if name.startswith(SUPERSEDED_PREFIX)])
    specs = {
        "split": select_split_columns(table, options, log),
        "group": select_group_columns(table, options, log),
        "time": table.expand_specs(options.time) or _infer_capture_time_column(table, options),
        "outcome_time": table.expand_specs(options.outcome_time)
        or table.match_unassigned("outcometime"),
    }
    table.reserve_columns([*chain(*specs.values()), WEIGHT_COLUMN])
    if table.is_split_file() and "group" in table.dataframe:  # elsewhere it is also a cue
        table.reserve_columns([SUBGROUP_COLUMN])
    return specs


def _collect_unmatched_rows(
    dropped_rows: pd.DataFrame, options: DataOptions, log: LoadLog
) -> pd.DataFrame:
    """Return the files without a row and the rows without a file, with the columns of both."""
    rows_without_file = ColumnTable(log.rows_without_file.drop_duplicates(FILE))
    if len(rows_without_file.dataframe):
        _add_path_pattern_columns(rows_without_file, options, required=False)
    has_no_row = ColumnTable(dropped_rows).get_internal_column(HAS_ROW) == "no"
    parts = [
        dropped_rows[has_no_row].assign(**{_REASON: FILE_WITHOUT_ROW}),
        rows_without_file.dataframe.assign(**{_REASON: ROW_WITHOUT_FILE}),
    ]
    return pd.concat(parts, ignore_index=True).fillna("").astype(str)


def _add_path_pattern_columns(
    table: ColumnTable, options: DataOptions, required: bool = True
) -> None:
    """Add a column for each named group of `options.path_pattern`."""
    if options.path_pattern is None:
        return
    pattern, paths = re.compile(options.path_pattern), table.dataframe[FILE]
    if not pattern.groupindex:
        raise InputError("`path_pattern=` needs named groups, as in (?P<label>cat|dog).")
    matches = [pattern.search(path) for path in paths]
    if required and not any(matches):
        raise InputError(f"`path_pattern=` matches no file, such as {paths.iloc[0]}.")
    for name in pattern.groupindex:
        table.dataframe[name] = [(match and match[name]) or "" for match in matches]


def _infer_capture_time_column(table: ColumnTable, options: DataOptions) -> list[str]:
    """Return the column that is named as a capture time and holds dates, if it is unique."""
    candidates = []
    for name in table.match_unassigned(_CAPTURE_TIME_COLUMN):
        try:
            times = parse_time_column(table.dataframe, name, options.day_first)
        except AmbiguousDatesError:
            continue  # logged by `build_cue_columns`
        value_count = table.dataframe[name].str.contains(r"\w").sum()
        if times is not None and not is_time_of_day(times) and times.count() == value_count:
            candidates.append(name)
    return candidates if len(candidates) == 1 else []


def _read_times(
    table: ColumnTable, specs: Sequence[str], option: str, options: DataOptions
) -> pd.Series:
    """Parse one datetime column, or a date column and a time-of-day column."""
    if len(specs) > 2:
        raise InputError(f"{option} takes one column, or a date and a time of day.")
    if not specs:
        return pd.Series(pd.NaT, table.dataframe.index, "datetime64[s]")
    dates = table.read_column(specs[0], option)
    time_of_day = None
    if len(specs) == 2:
        time_of_day = table.read_column(specs[1], option)
    elif name := find_time_of_day_column(str(dates.name), table.list_unassigned()):
        times = parse_time_column(table.dataframe, name, day_first=True)
        if times is not None and is_time_of_day(times):
            time_of_day = table.read_column(name, option)
    return parse_times(dates, time_of_day, day_first=options.day_first)


def _parse_weights(cells: pd.Series) -> pd.Series:
    weights = parse_decimals(cells.replace("", "1"))
    if (invalid := cells[~(np.isfinite(weights) & (weights >= 0))]).size:
        raise InputError(
            f"The column {WEIGHT_COLUMN} must hold non-negative numbers, not {invalid.iloc[0]!r}."
        )
    return weights.astype(float)
