"""Parse file names into fields, and write a readable pattern for each run that may be an ID."""

import re
import string
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import pandas as pd

from shortcut.io.formats import remove_image_suffix

MAX_FIELD_COUNT = 8
MIN_REPEATED_IDS = 4
MAX_SCHEME_COUNT, MIN_SCHEME_FRACTION = 3, 0.05
"""Names with the same separators are one naming scheme. Only the most frequent are parsed."""

_FIELD = re.compile(r"([^\W_]+)")
_ROBOFLOW_SUFFIX = re.compile(r"(_(?i:jpe?g|png|bmp|tiff?|webp))*\.rf\.\w+$")
_PREFIXED_NUMBER = re.compile(r"([A-Za-z]*)\d+")
_CHARACTER_RANGES = {"A-Z": string.ascii_uppercase, "a-z": string.ascii_lowercase}


class NamePattern(NamedTuple):
    """`has_counter` is true if the capture includes the last number that varies between names."""

    regex: str
    has_counter: bool = False


def get_stem(path: str) -> str:
    """Return the file name without its suffix, or the hash that a Roboflow export appends.

    >>> get_stem("train/clip3_17_png.rf.0d7c0a60.jpg")
    'clip3_17'
    """
    return _ROBOFLOW_SUFFIX.sub("", remove_image_suffix(path.rpartition("/")[2]))


def list_name_patterns(names: Sequence[str]) -> Iterator[NamePattern]:
    """Yield a pattern with one capture group for each plausible ID, the most readable first."""
    stems = [get_stem(name) for name in names]
    tokens = pd.Series([_FIELD.split(stem) for stem in stems])
    schemes = pd.Series(
        (*parts[:-1:2], parts[-1] + name[len(stem) : len(stem) + 1])
        for parts, name, stem in zip(tokens, names, stems, strict=True)
    )
    frequencies = schemes.value_counts(normalize=True)[:MAX_SCHEME_COUNT]
    for separators in frequencies.index[frequencies >= MIN_SCHEME_FRACTION]:
        rows = tokens[[scheme == separators for scheme in schemes]]
        yield from _list_run_patterns(pd.DataFrame([parts[1::2] for parts in rows]), separators)

    # These are anchored at the end, for IDs with a varying number of fields or no separator.
    is_roboflow = any(".rf." in name for name in names)
    suffix = r"(?:_[A-Za-z]+)*\.rf\." if is_roboflow else r"\.\w+$"
    yield NamePattern(rf"^(.+)[-_ ]\d+{suffix}")
    yield NamePattern(rf"^(.+)[-_ ][A-Za-z]*\d+{suffix}")
    yield NamePattern(rf"^(.+)[-_ ]\d+[-_ ]\d+{suffix}")
    yield NamePattern(rf"^([A-Za-z]+\d+)[A-Za-z]+\d*{suffix}")
    if is_roboflow:
        yield NamePattern(r"^(.+)\.rf\.")


def _list_run_patterns(fields: pd.DataFrame, separators: Sequence[str]) -> Iterator[NamePattern]:
    """`fields` has a row per name. `separators` precede each column, and follow the last."""
    values = [fields[column].unique().tolist() for column in fields]
    has_digits = [len(texts) > 1 and not all(map(str.isalpha, texts)) for texts in values]
    counter = max((index for index, is_true in enumerate(has_digits) if is_true), default=-1)
    regexes = [_describe_field(texts) for texts in values[:MAX_FIELD_COUNT]]
    literals = [re.escape(text).replace(r"\-", "-").replace(r"\ ", " ") for text in separators]
    runs = [
        (first, last)
        for first, last in combinations_with_replacement(range(len(regexes)), 2)
        if len(values[first]) > 1 and has_digits[last]
    ]
    for first, last in sorted(runs, key=lambda run: (not has_digits[run[0]], run[1], run[0])):
        if not fields.duplicated(list(range(first, last + 1))).any():
            continue
        has_counter = last == counter and all(map(_PREFIXED_NUMBER.fullmatch, values[last]))
        if has_counter and first and _has_repeated_values(fields.iloc[:, :first]):
            continue
        parts = [
            f"{literals[index]}{'(' * (index == first)}{regexes[index]}"
            for index in range(last + 1)
        ]
        yield NamePattern(f"^{''.join(parts)}){literals[last + 1]}", has_counter)


def _has_repeated_values(fields: pd.DataFrame) -> bool:
    return bool((fields.value_counts() > 1).sum() >= MIN_REPEATED_IDS)


def _describe_field(values: list[str]) -> str:
    r"""Return the simplest regular expression that matches all `values`.

    >>> [_describe_field(values) for values in (["scan"], ["v1", "v22"], ["14", "9AB"])]
    ['scan', 'v\\d+', '[A-Z0-9]+']
    """
    if len(values) == 1 and values[0].isalpha():
        return values[0]
    prefixes = {match and match[1] for match in map(_PREFIXED_NUMBER.fullmatch, values)}
    if len(prefixes) == 1 and None not in prefixes:
        return rf"{prefixes.pop()}\d+"
    characters = set("".join(values))
    if not "".join(characters).isascii():
        return r"[^\W_]+"
    ranges = _CHARACTER_RANGES | {"0-9": string.digits}
    return f"[{''.join(name for name, members in ranges.items() if characters & set(members))}]+"
