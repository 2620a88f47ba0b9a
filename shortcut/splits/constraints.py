"""Split assignments that are constrained by time or by site."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcut.data.columns import FILE, ColumnTable
from shortcut.data.dataset import SPLITS, Dataset
from shortcut.data.time_columns import parse_filename_times
from shortcut.exceptions import InputError
from shortcut.io.images import UnreadableImageError, read_header
from shortcut.splits.assignment import assign_groups, encode_quantiles
from shortcut.splits.temporal import assign_periods
from shortcut.utils.identifiers import encode_ids, normalize_id
from shortcut.utils.text import format_count, format_examples

TRAIN_INDEX, TEST_INDEX = SPLITS.index("train"), SPLITS.index("test")
MAX_CATEGORIES = 20
"""A numeric column with more distinct values than this is balanced by quantile."""


@dataclass(frozen=True)
class SplitAssignment:
    """Each row's split index, or -1 if the row is excluded for `exclusion_reason`."""

    indices: np.ndarray
    description: str = ""
    exclusion_reason: str = ""
    warnings: tuple[str, ...] = ()


def get_column(data: Dataset, name: str, option: str = "the split") -> pd.Series:
    """Return a column of the dataset's tables, or a directory level such as `folder:1`."""
    tables = (table for table in (data.source, data.columns, data.metadata) if table is not None)
    table = next(
        (table for table in tables if ColumnTable(table).has_columns(name)),
        data.columns if data.metadata is None else data.metadata,
    )
    return ColumnTable(table.assign(**{FILE: data.images["path"]})).read_column(name, option)


def encode_strata(data: Dataset, name: str) -> np.ndarray:
    """Return a stratum code per row for the column `name`, or -1 where it is blank."""
    column = get_column(data, name)
    codes = encode_ids(column)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float)
    if codes.max() >= MAX_CATEGORIES and np.isfinite(numbers[codes >= 0]).all():
        return encode_quantiles(numbers)
    return codes


def assign_by_time(
    data: Dataset, groups: np.ndarray, fractions: np.ndarray, seed: int
) -> SplitAssignment:
    """Assign the earliest images to train, later ones to val, and the latest to test."""
    times = _resolve_times(data)
    has_time = times.notna().to_numpy()
    if not has_time.any():
        raise InputError("`by_time=True` needs each image's time. Name its column with `time=`.")
    active_splits = np.flatnonzero(fractions)
    group_codes = np.unique(groups[has_time], return_inverse=True)[1]
    periods = assign_periods(
        group_codes, times[has_time].to_numpy(), fractions[active_splits], seed
    )
    indices = np.full(len(data), -1)
    indices[has_time] = np.append(active_splits, -1)[periods]
    if not np.isin(active_splits, indices).all():
        raise InputError(
            f"Cannot split by time: with {format_count(times.nunique(), 'distinct time')}, the "
            f"patients do not fill {len(active_splits)} periods. Use `val=0`, or split without "
            "`by_time=True`."
        )
    date_ranges = [
        f"{SPLITS[index]} {split_times.min():%Y-%m-%d} to {split_times.max():%Y-%m-%d}"
        for index, split_times in times.groupby(indices)
        if index >= 0
    ]
    reason = "they lie outside the period of their patient's split"
    if not has_time.all():
        reason = f"{(~has_time).sum():,} have no time, and any others because {reason}"
    return SplitAssignment(indices, f"Periods: {'; '.join(date_ranges)}.", reason)


def _resolve_times(data: Dataset) -> pd.Series:
    """Return the table's times or, if it has none, those in the headers and then the file names."""
    times, paths, root = data.images["time"], data.images["path"], data.root
    if times.notna().any():
        return times
    filename_times = parse_filename_times(paths)
    if root is None:
        return filename_times
    timestamps = paths.map(lambda path: _read_capture_time(root / path))
    header_times = pd.to_datetime(timestamps, format="ISO8601", errors="coerce")
    return header_times.combine_first(filename_times)


def _read_capture_time(path: Path) -> Any:
    try:
        return read_header(path).get("capture_time")
    except UnreadableImageError:
        return None


def assign_by_site(
    data: Dataset,
    hold_out: str,
    groups: np.ndarray,
    strata: Sequence[np.ndarray],
    fractions: np.ndarray,
    seed: int,
    *,
    use_folds: bool,
) -> SplitAssignment:
    """Assign whole sites to the test split or to folds. `hold_out` is "column" or "column=a,b"."""
    name, _, site_list = hold_out.partition("=")
    column = get_column(data, name)
    sites = encode_ids(column)
    site_count, min_site_count = sites.max() + 1, len(fractions) if use_folds else 2
    if site_count < min_site_count:
        raise InputError(
            f"`hold_out=` needs {min_site_count} values in {name!r}; it has {site_count}."
        )
    if (site_list and use_folds) or not fractions[-1]:
        raise InputError(
            "`hold_out=` needs `test=` above 0, and with `folds=` takes no site names."
        )

    fixed_assignments = np.full(len(data), -1)
    if site_list:
        fixed_assignments[_select_sites(column, name, site_list.split(","))] = TEST_INDEX
    else:
        has_site = sites >= 0
        site_strata = [variable[has_site] for variable in strata]
        site_fractions = (
            fractions if use_folds else (1 - fractions[TEST_INDEX], 0, fractions[TEST_INDEX])
        )
        fixed_assignments[has_site] = assign_groups(
            sites[has_site], site_strata, site_fractions, seed
        )
    reason = "their patient was also seen at a site in another split"
    if use_folds:
        indices = assign_groups(groups, strata, fractions, seed, fixed_assignments)
        return SplitAssignment(indices, f"Each value of {name!r} is in one fold.", reason)

    test_mask = fixed_assignments == TEST_INDEX
    indices = assign_groups(
        groups, strata, fractions * (1, 1, 0), seed, np.where(test_mask, TEST_INDEX, -1)
    )
    indices[(indices == TEST_INDEX) & ~test_mask] = -1
    if not (indices == TRAIN_INDEX).any():
        raise InputError(f"Holding out these values of {name!r} leaves nothing to train on.")
    test_sites = ", ".join(sorted(set(column[test_mask])))
    return SplitAssignment(indices, f"Held out as test: {test_sites}.", reason)


def _select_sites(column: pd.Series, column_name: str, site_names: list[str]) -> np.ndarray:
    """Return the mask of the rows whose value in `column` is one of `site_names`."""
    sites = column.map(normalize_id)
    for site_name in site_names:
        if not (sites == normalize_id(site_name)).any():
            values = format_examples(sorted(set(column) - {""}))
            raise InputError(
                f"No image has {site_name!r} in {column_name!r}. Its values: {values}."
            )
    return sites.isin(list(map(normalize_id, site_names))).to_numpy()
