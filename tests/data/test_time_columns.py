import numpy as np
import pandas as pd
import pytest

from shortcut.data.time_columns import has_time_of_day, is_time_of_day, parse_filename_times
from shortcut.data.time_parsing import parse_times
from shortcut.exceptions import InputError


def parse_to_strings(*cells, name="when", **options):
    return [str(time) for time in parse_times(pd.Series(cells, name=name), **options)]


@pytest.mark.parametrize(
    "cell",
    [
        "2021-03-24 15:30",
        "2021-03-24T15:30:00.25Z",
        "2021-03-24T15:30:00-05:00",
        "2021:03:24 15:30:00",
        "20210324153000",
        "20210324_153000",
        "24/03/2021 15:30",
        "24.3.21 15.30",
        "3/24/2021 3:30 PM",
        "24 March 2021, 15:30",
        "24-Mar-21 15:30",
        "Wed, Mar 24th, 2021 at 3:30pm",
        "1616599800",
        "1616599800000",
    ],
)
def test_datetime_formats_parse_to_the_same_value(cell):
    assert parse_to_strings(cell, "", "NA") == ["2021-03-24 15:30:00", "NaT", "NaT"]


def test_day_first_is_inferred_from_the_column():
    assert parse_to_strings("03/04/2021", "25/04/2021")[0] == "2021-04-03 00:00:00"
    assert parse_to_strings("03/04/2021", "04/25/2021")[0] == "2021-03-04 00:00:00"
    assert parse_to_strings("03/04/2021", day_first=False) == ["2021-03-04 00:00:00"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/04/2021", "05/05/2021"], "03/04/2021 in the column 'when' is ambiguous.*day_first"),
        (["13/04/2021", "04/13/2021"], "day first.*month first"),
        (["2021-02-30"], "'2021-02-30' in the column 'when' is not a date"),
        (["12", "15"], "not a date"),
    ],
)
def test_invalid_or_ambiguous_dates_raise(cells, message):
    with pytest.raises(InputError, match=message):
        parse_to_strings(*cells)


def test_numeric_dates_and_times_are_parsed():
    times_of_day = pd.Series(["93015.5", "15.2", ""], name="StudyTime")
    assert parse_to_strings("21500102", "21500102.0", "21500102", time_of_day=times_of_day) == [
        "2150-01-02 09:30:15",
        "2150-01-02 00:00:15",
        "2150-01-02 00:00:00",
    ]
    assert parse_to_strings("44279.5", name="date") == ["2021-03-24 12:00:00"]
    assert parse_to_strings("2019", name="year") == ["2019-01-01 00:00:00"]


def test_time_of_day_is_distinguished_from_date():
    times_of_day = parse_times(pd.Series(["9:05", "12:10 am"]))
    dates = parse_times(pd.Series(["20210304"]))
    assert list(times_of_day.dt.hour) == [9, 0]
    assert is_time_of_day(times_of_day) and has_time_of_day(times_of_day)
    assert not is_time_of_day(dates) and not has_time_of_day(dates)


@pytest.mark.parametrize(
    "name",
    [
        "a/IMG_20210324_153005.jpg",
        "PXL_20210324_153005123.jpg",
        "cam2_2021-03-24T15-30-05.png",
        "WhatsApp Image 2021-03-24 at 15.30.05.jpeg",
        "20210324153005_7.tif",
        "1616599805123.jpg",
    ],
)
def test_timestamps_in_file_names_are_parsed(name):
    times = parse_filename_times([name] * 3 + ["leaf.jpg"])
    assert [str(time) for time in times] == ["2021-03-24 15:30:05"] * 3 + ["NaT"]


def test_dates_in_file_names_are_parsed():
    assert list(parse_filename_times(["IMG-20210324-WA0001.jpg"])) == [pd.Timestamp("2021-03-24")]


def test_serial_numbers_and_hashes_are_not_timestamps():
    rng = np.random.default_rng(0)
    serials = [f"img_{n}.jpg" for n in range(20_200_000, 20_203_000)]
    hashes = [f"{rng.bytes(4).hex()}a20210324b{rng.bytes(4).hex()}.jpg" for _ in range(200)]
    long_numbers = [f"{n}_{rng.bytes(5).hex()}.jpg" for n in rng.integers(10**12, 10**13, 2000)]
    for names in (serials, hashes, long_numbers):
        assert parse_filename_times(names).isna().all()
