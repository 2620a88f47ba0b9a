"""Parse table cells as naive local datetimes. Time zone suffixes are ignored.

A time of day without a date falls on `NO_DATE`; a date without a time of day falls at midnight.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import pandas as pd

from shortcut.data.columns import split_words
from shortcut.exceptions import InputError
from shortcut.utils.identifiers import MISSING_VALUES

NO_DATE = pd.Timestamp("1900-01-01")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR = r"(?P<year>(?:1[89]|2[0-2])\d\d)"  # de-identification shifts dates by centuries
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)\b"
_AMBIGUOUS_DATE = rf"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?{_ANY_YEAR}"
_DATE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}[-/.:_](?P<month>\d\d?)[-/.:_](?P<day>\d\d?)",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\.0\b)?",
        _AMBIGUOUS_DATE,
        rf"(?:[a-z]+,? )?(?P<day>\d\d?)(?:[a-z]{{2}}|\.)?[- ]?{_MONTH}[-, ]*{_ANY_YEAR}",
        rf"(?:[a-z]+,? )?{_MONTH} (?P<day>\d\d?)(?:[a-z]{{2}})?,? (?P<year>\d{{4}})",
    )
]
ISO_DATETIME = r"(\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d[\d.:+Z-]*)?)?)?"
_TIME_ZONE = r"(?: ?(?:z|utc|gmt|[a-z]{1,3}t|[+-]\d\d(?::?\d\d)?))*"
_TIME_OF_DAY = re.compile(
    rf"(\d\d?)(?:[:h.-](\d\d)(?:[:.-](\d\d)(?:[.,]\d+)?)?|(?= ?[ap]\.?m))"
    rf" ?(?:([ap])\.?m\.?)?{_TIME_ZONE}"
)
_COMPACT_TIME_OF_DAY = re.compile(rf"(\d\d)(\d\d)(?:(\d\d)(?:\.\d+)?)?(){_TIME_ZONE}")


class AmbiguousDatesError(InputError):
    """A column's values do not determine whether the day or the month comes first."""


def parse_times(
    text: pd.Series, time_of_day: pd.Series | None = None, *, day_first: bool | None = None
) -> pd.Series:
    """Parse a column of strings, and add `time_of_day` if that is a separate column.

    Missing values become NaT. Any other invalid cell raises InputError.
    """
    description = f"the column {text.name!r}" if text.name else "the time column"
    if text.str.fullmatch(ISO_DATETIME).all():  # vectorized path for the common format
        times = pd.to_datetime(text.str[:19], format="ISO8601", errors="coerce")
        if time_of_day is None and times.count() == text.ne("").sum():
            return times.astype("datetime64[s]")
    cells = {cell: " ".join(cell.lower().split()) for cell in text.unique()}
    values = {
        cell: normalized for cell, normalized in cells.items() if normalized not in MISSING_VALUES
    }
    if values and all(re.fullmatch(r"\d+(\.\d+)?", normalized) for normalized in values.values()):
        values = _expand_numeric_times(values, split_words(str(text.name)))
    if day_first is None:
        day_first = _infer_day_first(values.values(), description)
    datetimes = {}
    for cell, normalized in values.items():
        try:
            datetimes[cell] = _parse_datetime(normalized, day_first)
        except ValueError as error:
            raise InputError(
                f"{cell!r} in {description} is not a date or time. Write it as 2021-03-04 15:30."
            ) from error
    times = text.map(datetimes).astype("datetime64[s]")
    if time_of_day is not None:
        hours = parse_times(time_of_day)
        times += (hours - hours.dt.normalize()).fillna(pd.Timedelta(0))
    return times.astype("datetime64[s]")


def _expand_numeric_times(numbers: dict[str, str], column_words: str) -> dict[str, str]:
    """Rewrite Unix times, spreadsheet serial dates, years and DICOM times as parsable strings."""
    values = {cell: float(text) for cell, text in numbers.items()}
    low, high = min(values.values()), max(values.values())
    is_time_of_day = high < 240_000 and (high >= 24 or len(min(numbers.values())) > 3)
    # Unix times from 1973 to 2128.
    if 10**8 <= low <= high < 5 * 10**9 or 10**11 <= low <= high < 5 * 10**12:
        unit, origin = "s" if high < 10**10 else "ms", "unix"
    # Serial dates up to 2050: from 1927 in a date column, and otherwise from 1998.
    elif (10_000 if "date" in column_words else 36_000) <= low <= high < 55_000:
        unit, origin = "D", "1899-12-30"
    elif 1800 <= low <= high < 2300 and "year" in column_words:
        return {cell: f"{value:.0f}-01-01" for cell, value in values.items()}
    elif is_time_of_day and "time" in column_words:  # HHMM or HHMMSS without leading zeros
        width = 4 if high < 2400 and max(map(len, numbers.values())) <= 4 else 6
        return {cell: f"{int(value):0{width}}" for cell, value in values.items()}
    else:
        return numbers
    times = pd.to_datetime(list(values.values()), unit=unit, origin=origin).round("s")
    return dict(zip(values, times.astype(str), strict=True))


def _infer_day_first(cells: Iterable[str], description: str) -> bool:
    matches = [match for cell in cells if (match := re.match(_AMBIGUOUS_DATE, cell))]
    day_first_dates = [match[0] for match in matches if int(match["first"]) > 12]
    month_first_dates = [match[0] for match in matches if int(match["second"]) > 12]
    if day_first_dates and month_first_dates:
        raise AmbiguousDatesError(
            f"Dates in {description} put the day first ({day_first_dates[0]}) and the month "
            f"first ({month_first_dates[0]}). Write them all as 2021-03-04."
        )
    ambiguous = [match[0] for match in matches if int(match["first"]) != int(match["second"])]
    if ambiguous and not day_first_dates and not month_first_dates:
        raise AmbiguousDatesError(
            f"{ambiguous[0]} in {description} is ambiguous: either the day or the month could "
            "come first. Set `day_first=` to true or false, or write 2021-03-04."
        )
    return bool(day_first_dates)


def is_formatted_time(cell: str) -> bool:
    """Return whether `cell` is a date or time other than a bare number."""
    text = " ".join(cell.lower().split())
    for day_first in (True, False):
        with suppress(ValueError):
            return bool(re.search(r"[^\d.]|\..*\.", text) and _parse_datetime(text, day_first))
    return False


def _parse_datetime(cell: str, day_first: bool) -> datetime:
    """Parse a date, a time of day or both; raise ValueError for anything else.

    `pd.to_datetime(format="mixed")` is not equivalent: it applies `dayfirst` to year-first dates,
    drops the date of an EXIF timestamp, and gives a time of day the current date.
    """
    date = NO_DATE.year, NO_DATE.month, NO_DATE.day
    match = next(filter(None, (pattern.match(cell) for pattern in _DATE_PATTERNS)), None)
    if match:
        parts = match.groupdict()
        if "first" in parts:
            order = ("day", "month") if day_first else ("month", "day")
            parts |= dict(zip(order, (parts["first"], parts["second"]), strict=True))
        month = _MONTHS.index(parts["name"]) + 1 if "name" in parts else int(parts["month"])
        year = int(parts["year"])
        date = year + (0 if year > 99 else 2000 if year < 69 else 1900), month, int(parts["day"])
        cell = cell[match.end() :].lstrip(" ,t_").removeprefix("at ")
        if re.fullmatch(_TIME_ZONE, cell):
            return datetime(*date)
    time_match = _TIME_OF_DAY.fullmatch(cell) or _COMPACT_TIME_OF_DAY.fullmatch(cell)
    if time_match is None or (not match and re.fullmatch(r"\d\d?[.-]\d\d", cell)):
        raise ValueError(cell)
    hour, minute, second = (int(part or 0) for part in time_match.groups()[:3])
    if time_match[4]:
        hour = hour % 12 + 12 * (time_match[4] == "p")
    return datetime(*date, hour, minute, second)
