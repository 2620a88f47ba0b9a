"""Describe the patients and files that occur in more than one split."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from shortcut.utils.identifiers import normalize_id
from shortcut.utils.text import format_count, format_examples

MAX_REPORTED_PAIRS = 6


def describe_shared_patients(ids_by_split: Mapping[str, Sequence[Any]]) -> list[str]:
    """Return messages for shared patients and for blank IDs, each followed by its remedy."""
    keys_by_split = {name: list(map(normalize_id, ids)) for name, ids in ids_by_split.items()}
    violations = _describe_overlaps(ids_by_split, keys_by_split, "patient")
    if violations:
        violations.append(
            "Split by patient, not by image: use `shortcut split`, shortcut.split or "
            "shortcut.PatientKFold."
        )
    blank_counts = [
        f"{keys.count(''):,} in {name}" for name, keys in keys_by_split.items() if "" in keys
    ]
    if blank_counts:
        violations.append(
            f"Blank patient IDs ({', '.join(blank_counts)}) could belong to any patient. "
            "Fill them in or exclude those images."
        )
    return violations


def describe_shared_files(paths_by_split: Mapping[str, Sequence[str]]) -> list[str]:
    """Return messages for shared files, followed by the remedy."""
    violations = _describe_overlaps(paths_by_split, paths_by_split, "file")
    return [*violations, "Keep each file in one split only."] if violations else []


def _describe_overlaps(
    values_by_split: Mapping[str, Sequence[Any]],
    keys_by_split: Mapping[str, Sequence[str]],
    noun: str,
) -> list[str]:
    """Compare the splits by their normalized keys, and quote the original values."""
    seen_keys: set[str] = set()
    shared_keys: set[str] = set()
    for keys in keys_by_split.values():
        shared_keys |= seen_keys.intersection(keys)
        seen_keys.update(keys)
    shared_keys.discard("")
    shared_values = {
        name: {
            key: value
            for key, value in zip(keys_by_split[name], values, strict=True)
            if key in shared_keys
        }
        for name, values in values_by_split.items()
    }
    split_pairs = [
        (first, second)
        for first, second in combinations(keys_by_split, 2)
        if not shared_values[first].keys().isdisjoint(shared_values[second])
    ]
    lines = []
    for first, second in split_pairs[:MAX_REPORTED_PAIRS]:
        overlap = shared_values[first].keys() & shared_values[second].keys()
        examples = format_examples(
            _format_value_pair(shared_values[first][key], shared_values[second][key])
            for key in sorted(overlap)
        )
        affected_count = sum(key in overlap for key in keys_by_split[second])
        row_count = format_count(len(keys_by_split[second]), "row")
        lines.append(
            f"{first} and {second} share {format_count(len(overlap), noun)}: {examples} "
            f"({affected_count:,} of {row_count} in {second})."
        )
    if len(split_pairs) > MAX_REPORTED_PAIRS:
        lines.append(
            f"In all, {format_count(len(shared_keys), noun)} shared by "
            f"{len(split_pairs)} pairs of splits."
        )
    return lines


def _format_value_pair(first: Any, second: Any) -> str:
    return repr(first) if repr(first) == repr(second) else f"{first!r} = {second!r}"
