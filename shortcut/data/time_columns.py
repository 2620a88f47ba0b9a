"""Detect the timestamps of a dataset, in table columns and in file names."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from shortcut.data.columns import SAMPLE_ROW_COUNT, split_words
from shortcut.data.dataset import Dataset
from shortcut.data.time_parsing import (
    ISO_DATETIME,
    NO_DATE,
    AmbiguousDatesError,
    is_formatted_time,
    parse_times,
)
from shortcut.exceptions import InputError
from shortcut.utils.identifiers import MISSING_VALUES

_DURATION_COLUMN = re.compile(r"exposure|duration|elapsed|since|age")
_TIME_COLUMN = re.compile(r"date|time|\b(day|when|at|on|taken|captured|acquired|created|dt|ts)\b")
_FILENAME_TIME = re.compile(
    r"(?<![0-9])(?P<year>(?:19[89]|20[0-4])\d)(?P<separator>[-_.]?)"
    r"(?P<month>\d\d)(?P=separator)(?P<day>\d\d)"
    r"(?:(?:[-_ T]|[ _]at[ _])?(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)(?:\d{3})?)?(?![0-9])"
)
_HASH = re.compile(r"(?=[0-9-]*[a-f])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,})")
_UNIX_MILLISECONDS = re.compile(r"(?<![0-9a-zA-Z])1[3-8]\d{11}(?![0-9a-zA-Z])")
_MAX_INVALID_FRACTION = 0.1  # of the cells in a time column
_MIN_NUMERIC_TIME_LENGTH = 5  # shorter numbers are more likely counts of days or minutes
# Unpunctuated digits in file names are timestamps only if this fraction of the runs of equal
# length are valid dates, and this fraction of all names have a timestamp.
_MIN_VALID_RUN_FRACTION = 0.9
_MIN_TIMESTAMPED_FRACTION = 0.02


def find_time_of_day_column(name: str, names: Iterable[str]) -> str | None:
    """Return the time-of-day column for the date column `name`: `StudyTime` for `StudyDate`."""
    expected = re.sub(r"date\b", "time", split_words(name))
    return next(
        (other for other in names if other != name and split_words(other) == expected), None
    )


def find_time_columns(data: Dataset) -> dict[str, pd.Series]:
    """Parse the cue columns that hold times. A date column is merged with its time column."""
    time_columns = {}
    for name in data.columns:
        with suppress(InputError):  # ambiguous dates were logged by `load`
            if (times := parse_time_column(data.columns, name, data.options.day_first)) is not None:
                time_columns[name] = times
    for name in list(time_columns):
        time_name = find_time_of_day_column(name, time_columns)
        if (
            name in time_columns
            and time_name
            and is_time_of_day(time_columns[time_name])
            and not has_time_of_day(time_columns[name])
        ):
            hours = time_columns[time_name] - NO_DATE
            time_columns[name] = time_columns[name] + hours.fillna(pd.Timedelta(0))
            del time_columns[time_name]
    return time_columns


def parse_time_column(
    dataframe: pd.DataFrame, name: str, day_first: bool | None
) -> pd.Series | None:
    """Parse a column if nearly all cells are times. A numeric one also needs a time-like name."""
    cells = dataframe[name]
    values = cells[~cells.str.strip().str.lower().isin(MISSING_VALUES)]
    sample = values.head(SAMPLE_ROW_COUNT)
    if sample.empty or not sample.str.contains(r"\d").mean() > 1 - _MAX_INVALID_FRACTION:
        return None
    if sample.str.fullmatch(r"\s*-?[\d]*[.,]?\d*\s*").all():
        words = split_words(name)
        if not _TIME_COLUMN.search(words) or _DURATION_COLUMN.search(words):
            return None
        if sample.str.len().max() < _MIN_NUMERIC_TIME_LENGTH:
            return None
    else:
        invalid = [cell for cell in sample.unique() if not is_formatted_time(cell)]
        if sample.isin(invalid).mean() > _MAX_INVALID_FRACTION:
            return None
        non_iso = values[~values.str.fullmatch(ISO_DATETIME)].unique()
        cells = cells.mask(
            cells.isin([cell for cell in non_iso if not is_formatted_time(cell)]), ""
        )
    try:
        return parse_times(cells, day_first=day_first)
    except AmbiguousDatesError:
        raise
    except InputError:
        return None


def is_time_of_day(times: pd.Series) -> bool:
    """Return whether `times` are all times of day without a date."""
    return bool(times.dropna().dt.normalize().eq(NO_DATE).all())


def has_time_of_day(times: pd.Series) -> bool:
    """Return whether any of `times` is not at midnight."""
    valid_times = times.dropna()
    return bool(valid_times.ne(valid_times.dt.normalize()).any())


def parse_filename_times(paths: Iterable[str]) -> pd.Series:
    """Return the timestamp in each file name, or NaT.

    Some serial numbers are valid dates, so an unpunctuated run of digits is accepted only if
    nearly all runs of that length in the names are valid dates.
    """
    index = paths.index if isinstance(paths, pd.Series) else None
    names = [_HASH.sub("x", str(path).rpartition("/")[2]) for path in paths]
    parsed = [_parse_filename_time(name) for name in names]
    times = pd.Series([time for time, _ in parsed], index, "datetime64[s]")
    punctuated_mask = np.array([is_punctuated for _, is_punctuated in parsed], bool)
    run_lengths = [max(map(len, re.findall(r"\d+", name)), default=0) for name in names]
    valid_fractions = times.notna().groupby(np.array(run_lengths)).transform("mean")
    is_common = times.notna().sum() >= _MIN_TIMESTAMPED_FRACTION * len(times)
    return times.where(punctuated_mask | ((valid_fractions >= _MIN_VALID_RUN_FRACTION) & is_common))


def _parse_filename_time(name: str) -> tuple[datetime | None, bool]:
    """Return the first valid timestamp in `name`, and whether it contains punctuation."""
    for match in _FILENAME_TIME.finditer(name):
        year, separator, month, day, *time_parts = match.groups()
        with suppress(ValueError, TypeError):
            timestamp = datetime(int(year), int(month), int(day), *map(int, time_parts))  # type: ignore[arg-type]
            return timestamp, not match[0].isdigit()
        if len(match[0]) == 8 or not match[0].isdigit():
            with suppress(ValueError):
                return datetime(int(year), int(month), int(day)), bool(separator)
    if unix_match := _UNIX_MILLISECONDS.search(name):
        return datetime(1970, 1, 1) + timedelta(seconds=int(unix_match[0]) // 1000), False
    return None, False
