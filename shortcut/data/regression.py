"""Recognize a continuous label, and divide it into quantile bins."""

import re

import numpy as np
import pandas as pd

from shortcut.data.columns import split_words
from shortcut.data.number_parsing import parse_numbers
from shortcut.utils.identifiers import MISSING_VALUES

# Grading scales such as BI-RADS or Gleason have fewer values than these.
_MAX_DECIMAL_CLASSES = 10
_MAX_INTEGER_CLASSES = 20
_MIN_NUMERIC_FRACTION = 0.9
_CATEGORICAL_NAME = re.compile(
    r"class|categor|species|breed|diagnos|\b(dx|icd ?\d*|id|idx|index|code|identity|type)$"
)
_GENERIC_NAME = re.compile(r"((image|true|fine|coarse) )?(labels?|targets?|y)|column \d+")
# Class indices leave few gaps, and each has several images.
_MIN_INDEX_DENSITY = 0.9
_MIN_IMAGES_PER_INDEX = 5
# Each bin is tested against the rest, so more bins have less power. Four are the quartiles.
_MIN_BIN_SIZE, _MAX_BIN_COUNT = 50, 4


def is_continuous(labels: pd.Series, name: str) -> bool:
    """Return whether the cells of the column `name` are measurements rather than classes."""
    labels = labels[~labels.str.casefold().isin(MISSING_VALUES)]
    words = split_words(name)
    values = parse_numbers(labels).dropna()
    counts = values.value_counts()
    if len(counts) <= _MAX_DECIMAL_CLASSES or len(values) < _MIN_NUMERIC_FRACTION * len(labels):
        return False
    has_repeats = counts.mean() >= 2
    if _CATEGORICAL_NAME.search(words) and (has_repeats or (values % 1 == 0).all()):
        return False
    if (values % 1 != 0).any():
        return True
    if len(counts) <= _MAX_INTEGER_CLASSES or labels.str.match(r"0\d").any():
        return False
    if not _GENERIC_NAME.fullmatch(words):
        return True
    is_dense = values.min() in (0, 1) and len(counts) >= _MIN_INDEX_DENSITY * values.max()
    is_balanced = has_repeats and counts.nunique() == 1
    return not (is_balanced or (is_dense and counts.mean() >= _MIN_IMAGES_PER_INDEX))


def assign_quantile_bins(values: pd.Series) -> tuple[pd.Series, tuple[str, ...]]:
    """Return the name of each value's bin ("" for NaN), and the names in ascending order.

    Equal values share a bin, so a value that most images have is a bin of its own.

    >>> assign_quantile_bins(pd.Series([0, 0, 0, 2.5, 9]))[1]
    ('0', '2.5 to 9')
    """
    valid_values = values.dropna()
    if valid_values.nunique() < 2:
        return pd.Series("", values.index), ()
    bin_count = int(np.clip(len(valid_values) // _MIN_BIN_SIZE, 2, _MAX_BIN_COUNT))
    edges = np.quantile(valid_values, np.arange(1, bin_count) / bin_count, method="lower")
    edges = np.minimum(edges, valid_values[valid_values < valid_values.max()].max())
    bins = pd.Series(np.searchsorted(edges, valid_values), valid_values.index)
    ranges = valid_values.groupby(bins).agg(["min", "max"])
    for precision in range(4, 18):  # as few digits as tell the limits apart
        limits = ranges.map(
            np.format_float_positional, precision=precision, fractional=False, trim="-"
        )
        if limits.stack().nunique() == ranges.stack().nunique():
            break
    names = limits["min"].mask(
        limits["min"] != limits["max"], limits["min"] + " to " + limits["max"]
    )
    return bins.map(names).reindex(values.index, fill_value="").astype(str), tuple(names)
