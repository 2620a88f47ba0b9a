"""Blank the patient IDs that are placeholders, by their text or by how many samples share them."""

import re

import pandas as pd

from shortcut.data.load_log import LoadLog
from shortcut.utils.identifiers import normalize_id
from shortcut.utils.text import format_count

# A default value has more samples than most patients have, and at least this fraction of all.
_MAX_PATIENT_SAMPLES = 20
_MIN_DEFAULT_FRACTION = 0.2
# Patient 0 and patient 999 may exist, so they must also be this many times the median patient.
_MIN_SENTINEL_RATIO = 10
_SENTINEL = re.compile(r"0|9{2,}")


def clear_placeholders(ids: pd.Series, log: LoadLog) -> pd.Series:
    missing_mask = ids.isin([text for text in ids.unique() if not normalize_id(text)])
    if count := ids[missing_mask].str.strip().ne("").sum():
        log.add_message(f"Placeholder IDs, such as NA or Anonymous, read as blank: {count:,}")
    return ids.mask(missing_mask, "")


def clear_default_values(
    ids: pd.Series, default_values: list[str], spec: str, log: LoadLog
) -> pd.Series:
    default_mask = ids.isin(default_values)
    if default_values:
        log.add_message(
            f"Placeholder IDs, read as blank: {format_count(default_mask.sum(), 'image')} share "
            f"{format_count(len(default_values), 'value')} of {spec!r}. If these are patients, "
            f"give `group={spec!r}`"
        )
    return ids.mask(default_mask, "")


def find_default_header_ids(ids: pd.Series, studies: pd.Series) -> list[str]:
    """Return the only ID of many images, or else the IDs that cover many `studies`.

    Studies are counted instead of images because one patient's scan has hundreds of slices.
    """
    valid_mask = ids != ""
    study_counts = studies[valid_mask].groupby(ids[valid_mask]).nunique()
    return _find_frequent_ids(
        ids[valid_mask].value_counts() if len(study_counts) == 1 else study_counts
    )


def find_default_cells(ids: pd.Series) -> list[str]:
    """Return the only ID of many rows, or else a frequent sentinel such as 0 or 9999."""
    counts = ids[ids != ""].value_counts()
    return [
        value
        for value in _find_frequent_ids(counts)
        if len(counts) == 1
        or (
            _SENTINEL.fullmatch(normalize_id(value))
            and counts[value] >= _MIN_SENTINEL_RATIO * counts.drop(value).median()
        )
    ]


def _find_frequent_ids(counts: pd.Series) -> list[str]:
    is_frequent = (counts > _MAX_PATIENT_SAMPLES) & (counts >= _MIN_DEFAULT_FRACTION * counts.sum())
    return counts.index[is_frequent].tolist()
