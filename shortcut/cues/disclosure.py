"""Decide which table cells an audit's outputs may show. By default, none."""

import re

import numpy as np
import pandas as pd

MAX_LEVELS = 30
MIN_UNITS_PER_LEVEL = 5
MAX_WORDS, MAX_LENGTH = 3, 32

# Where and how an image was acquired cannot be its subject. The anatomical site can.
_SOURCE_NAME = re.compile(
    r"(?i)hospital|clinic(?!al|ian)|cent(er|re)|institution|scanner|camera|device|machine"
    r"|manufacturer|station|operator|photographer|technician|batch|source|dataset|farm"
    r"|view.?position|^(?!.*(anatom|body|lesion|tumou?r|skin|biopsy)).*(?<![a-z])site"
)
_PERSON_OR_TEXT_NAME = re.compile(
    r"(?i)operator|photographer|technician|clinician|physician|doctor|surgeon|radiologist|reader"
    r"|annotator|rater|author|user|owner|(?<![a-z])by$|note|comment|remark|descr|text|report|memo"
)
_NAME_COLUMN = re.compile(r"(?i)nam|nom")
_PERSONAL_NAME = re.compile(r"[\^,@]|\b[^\W\da-z]\w*\.?\W+[^\W\da-z]\w")
_DATE_OR_NUMBER = re.compile(r"\d{5}|\d[-/.:]\d+[-/.:]\d")


def is_source_column(name: str) -> bool:
    """Return whether a column is named for where, how or by whom an image was acquired."""
    return bool(_SOURCE_NAME.search(name))


def redact_levels(name: str, cells: pd.Series, units: np.ndarray) -> np.ndarray:
    """Return the cells, with "value N" for each level that may identify someone.

    A level is shown only if it looks like a code of a categorical variable: its column has few
    levels and is not named for people or free text, and it is short, shared by several units, and
    not shaped like a personal name, a date or a serial number. Equal cells stay equal.
    """
    codes, levels = pd.factorize(cells)
    unit_counts = pd.Series(units).groupby(codes).nunique().to_numpy()
    is_source = is_source_column(name)
    is_categorical = len(levels) <= MAX_LEVELS and not _PERSON_OR_TEXT_NAME.search(name)
    is_categorical &= is_source or not _NAME_COLUMN.search(name)

    def can_show(level: str, unit_count: int) -> bool:
        is_short = len(level) <= MAX_LENGTH and len(level.split()) <= MAX_WORDS
        is_personal = not is_source and _PERSONAL_NAME.search(level)
        is_common = is_source or unit_count >= MIN_UNITS_PER_LEVEL
        return is_short and is_common and not is_personal and not _DATE_OR_NUMBER.search(level)

    shown = [
        level if not level or (is_categorical and can_show(level, count)) else f"value {number}"
        for number, (level, count) in enumerate(zip(levels, unit_counts, strict=True), 1)
    ]
    return np.array(shown, object)[codes]


def round_numbers(values: np.ndarray) -> np.ndarray:
    """Return numbers as text with four significant digits, too few for a serial number."""
    return np.array(["" if np.isnan(value) else f"{value:.4g}" for value in values], object)
