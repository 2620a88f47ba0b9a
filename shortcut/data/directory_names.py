"""Decide whether the directories of one level are named after classes or after patients."""

import re
from collections.abc import Collection, Mapping
from typing import Literal

from shortcut.utils.identifiers import CASE_TERMS, PATIENT_TERMS, SUBJECT_TERMS

type NameKind = Literal["class", "id", "ambiguous"]

_OWNER_ID = re.compile(
    rf".*(?<![a-z])({PATIENT_TERMS}|{SUBJECT_TERMS}|{CASE_TERMS}|sub)(id|no)?[_ #-]?\d+",
    re.IGNORECASE,
)
_RECORDING_ID = re.compile(
    r"(?<![a-z])(id|study|series|scan|exam|slide|video|vid|clip|seq|sequence)[_ #-]?\d",
    re.IGNORECASE,
)
# `n01440764` is a WordNet synset, as in ImageNet.
_NUMBERED_CLASS = re.compile(
    r"(?<![a-z])(class|cls|label|category|grade|level|stage|type|score|digit|age)s?[_ -]?\d"
    r"|^n\d{8}",
    re.IGNORECASE,
)
_LONG_NUMBER = re.compile(r"[1-9]\d{4}|[0-9a-f]{12}|[a-z]0\d{5}", re.IGNORECASE)
_WORD = re.compile(r"(?<![^\W_])[^\W\d_]{3,}|[^\W\d_]{7,}")

_MIN_MAJORITY = 0.9
_MIN_NUMBERED_ID_COUNT = 5  # fewer short numbers are grades, magnifications or years
_MAX_PLAIN_CLASS_COUNT = 10  # the directories 1 to 10
_MAX_WORD_SET_FRACTION = 0.2  # IDs share their words; `001.Albatross` and `002.Auklet` do not
_MAX_RESTART_FRACTION = 0.75


def classify_names(splits_by_name: Mapping[str, set[str]], is_annotated: bool) -> NameKind:
    """Return what sibling directories are named after.

    Parameters
    ----------
    splits_by_name : mapping of str to set of str
        The splits in which each name occurs; empty if the directories are in no split.
    is_annotated : bool
        Whether masks or objects could be the labels instead.
    """
    names = list(splits_by_name)

    def is_common(pattern: re.Pattern[str]) -> bool:
        return sum(bool(pattern.search(name)) for name in names) >= _MIN_MAJORITY * len(names)

    if is_common(_NUMBERED_CLASS):
        return "class"
    if is_common(_OWNER_ID) or is_common(_RECORDING_ID):
        return "id"
    has_splits = len(set().union(*splits_by_name.values())) > 1
    shared_count = sum(len(splits) > 1 for splits in splits_by_name.values())
    is_many = len(names) >= _MIN_NUMBERED_ID_COUNT
    word_sets = {frozenset(_WORD.findall(name.casefold())) for name in names}
    is_numbered = is_common(re.compile(r"\d")) and (
        len(word_sets) <= max(_MAX_WORD_SET_FRACTION * len(names), 1)
    )
    # A class is in the training set if it is in the test set.
    if has_splits and not shared_count and is_many and (is_numbered or is_annotated):
        return "id"
    if not is_numbered:
        return "class"
    if is_common(_LONG_NUMBER) and is_annotated:
        return "id"
    if is_common(_LONG_NUMBER) or (is_annotated and is_many):
        return "ambiguous" if shared_count > len(names) / 2 else "id"
    numbers = _parse_numbers(names)
    is_class_index = numbers == list(range(len(names))) or (
        len(names) <= _MAX_PLAIN_CLASS_COUNT and set(names) == set(map(str, numbers))
    )
    return "ambiguous" if is_many and not has_splits and not is_class_index else "class"


def are_long_ids(names: Collection[str]) -> bool:
    """Return whether there are many `names`, and all have a long number."""
    return len(names) >= _MIN_NUMBERED_ID_COUNT and all(map(_LONG_NUMBER.search, names))


def extract_owner_id(name: str) -> str:
    """Return `patient_007` for `patient_007_node_2`, and any other name unchanged."""
    return match[0] if (match := _OWNER_ID.match(name)) else name


def has_restarted_numbering(splits_by_name: Mapping[str, set[str]]) -> bool:
    """Return whether each split counts from the start, as with train/1 to 80 and test/1 to 20."""
    splits = set().union(*splits_by_name.values())
    sequences = [
        _parse_numbers([name for name in splits_by_name if split in splits_by_name[name]])
        for split in splits
    ]
    return (
        len(splits) > 1
        and all(s in (list(range(len(s))), list(range(1, len(s) + 1))) for s in sequences)
        and 1 < min(map(len, sequences)) < _MAX_RESTART_FRACTION * max(map(len, sequences))
    )


def _parse_numbers(names: list[str]) -> list[int]:
    """Return the last number in each name, sorted; -1 for a name without one."""
    return sorted(int((re.findall(r"\d+", name) or [-1])[-1]) for name in names)
