"""Capture times from every source, and the cues made from them."""

import calendar
from datetime import date, timedelta
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from shortcut.data.time_columns import parse_filename_times
from shortcut.features.store import FeatureStore
from shortcut.stats.association import Cue

TimeUnit = Literal["hour", "date", "weekday", "day"]
"""`date` is tested as a range, and `day` as a set of days."""

_BOUND_FORMATS = ("{} or earlier", "{} or later")


def collect_time_sources(store: FeatureStore) -> dict[str, pd.Series]:
    """Return capture times by source, most reliable first. Modification times are never used."""
    images = store.data.images
    sources = {"table": images["time"]}
    if "capture_time" in store.properties:
        timestamps = store.properties["capture_time"]
        sources["headers"] = pd.to_datetime(timestamps, format="ISO8601", errors="coerce")
    sources["file names"] = parse_filename_times(images["path"])
    return {name: times for name, times in sources.items() if times.notna().any()}


def merge_time_sources(sources: dict[str, pd.Series]) -> pd.Series:
    """Return each image's time from the first source that has one."""
    return pd.concat(sources, axis=1).bfill(axis=1).iloc[:, 0]


def create_time_cues(
    times: pd.Series, suffix: str = "", *, redact: bool = False
) -> dict[TimeUnit, Cue]:
    """Return a cue for each unit in which `times` vary. `suffix` is appended to their names.

    With `redact`, outputs show months and numbered days. Other dates may be dates of birth.
    """
    rows = np.flatnonzero(times.notna())
    days = times.dt.normalize()
    hours = ((times - days) / pd.Timedelta(hours=1)).to_numpy(dtype=float)
    create_range_cue = partial(Cue, form="number", bound_formats=_BOUND_FORMATS)
    cues: dict[TimeUnit, Cue] = {}
    if np.nanmax(hours) > 0:
        cues["hour"] = create_range_cue(
            f"hour{suffix}", hours, format_value=_format_hour, bin_edges=np.arange(24.0)
        )
    if days.nunique() > 1:
        day_numbers = ((days - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(dtype=float)
        weekdays = np.array(calendar.day_name[:], dtype=object)[days.iloc[rows].dt.day_of_week]
        day_names = days.iloc[rows].astype(str).to_numpy(object)
        if redact:
            day_names = np.array(
                [f"number {code + 1}" for code in pd.factorize(day_names)[0]], object
            )
        format_date = partial(_format_date, pattern="%Y-%m" if redact else "%Y-%m-%d")
        cues["date"] = create_range_cue(f"date{suffix}", day_numbers, format_value=format_date)
        cues["weekday"] = Cue(f"weekday{suffix}", weekdays, "category", rows)
        cues["day"] = Cue(f"day{suffix}", day_names, "category", rows)
    return cues


def _format_hour(hour: float) -> str:
    return "{:02}:{:02}".format(*divmod(int(hour * 60 + 1e-6), 60))


def _format_date(day_number: float, pattern: str) -> str:
    return (date(1970, 1, 1) + timedelta(days=int(day_number))).strftime(pattern)
