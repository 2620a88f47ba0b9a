"""A leakage check to call at the start of a training script."""

import os
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

from shortcut.exceptions import InputError, LeakageError
from shortcut.io.formats import split_frame_name
from shortcut.splits.sample_sources import FILE_SUFFIX, SplitContents, extract_contents
from shortcut.splits.violations import describe_shared_files, describe_shared_patients
from shortcut.utils.identifiers import is_rounded_id, normalize_id
from shortcut.utils.text import format_count, format_examples

type GroupSpec = str | re.Pattern[str] | Mapping[Any, Any] | Callable[[str], Any]
GROUP_SPEC_DESCRIPTION = (
    "a regular expression that finds the ID in a file's name, such as r'^(\\d+)_', "
    "a mapping from path to ID, or a function of the path"
)


def assert_disjoint(*, group: GroupSpec | None = None, **splits: Any) -> None:
    r"""Check that splits share no patient and no file, and have the same class indices.

    No image is opened, and torch is not imported.

    Parameters
    ----------
    group : str, re.Pattern, mapping or callable, optional
        For tables, the name of the patient ID column. For files, how to get the ID: a regular
        expression searched in the file name, a mapping from path to ID, or a function of the path.
        Text with a slash or a file suffix is a path; pass `group=str` if it is an ID.
    **splits : array-like of shape (n_samples,), table, torch Dataset or DataLoader
        Two or more splits, under any names. Each is a list, array or column of patient IDs or of
        file paths; a DataFrame, Arrow table, Hugging Face dataset or list of dicts; an
        ImageFolder or a dataset that holds such a table; or a Subset, ConcatDataset or DataLoader.

    Warns
    -----
    UserWarning
        If the IDs are exactly the row numbers, or the column `group` holds file names.

    Raises
    ------
    LeakageError
        If a patient or file is in two splits, an ID is blank, or `class_to_idx` differs.
    InputError
        If a split cannot be inspected. Both errors are subclasses of ValueError.

    Examples
    --------
    >>> assert_disjoint(train=[1, 2], test=[3])
    >>> assert_disjoint(train=["1_a.png"], test=["2_a.png"], group=r"^(\d+)_")
    >>> assert_disjoint(train=[{"patient": "a"}], test=[{"patient": "b"}], group="patient")
    """
    if len(splits) < 2:
        raise InputError("Name at least two splits, as in assert_disjoint(train=..., test=...).")
    contents_by_split = {
        name: _inspect_split(name, source, group) for name, source in splits.items()
    }
    paths_by_split = {
        name: _convert_to_paths(name, contents.values)
        for name, contents in contents_by_split.items()
        if contents.kind == "paths" or (contents.kind == "ids" and group is not None)
    }
    violations = describe_shared_files(
        {name: list(map(_resolve_file, paths)) for name, paths in paths_by_split.items()}
    )
    violations += _describe_class_map_conflicts(contents_by_split)
    ids_by_split = {name: contents.values for name, contents in contents_by_split.items()}
    if paths_by_split and group is None:
        if violations:
            raise LeakageError("\n".join(violations))
        raise InputError(
            f"{next(iter(paths_by_split))} contains files, and their patients are unknown. "
            f"Pass `group=`: {GROUP_SPEC_DESCRIPTION}. If the values are IDs, pass `group=str`."
        )
    for name, paths in paths_by_split.items():
        ids_by_split[name] = _extract_ids(name, paths, _create_id_getter(group))
    if violations := describe_shared_patients(ids_by_split) + violations:
        raise LeakageError("\n".join(violations))
    if description := _describe_sample_ids([id_ for ids in ids_by_split.values() for id_ in ids]):
        warnings.warn(
            f"The patient IDs are {description}. If they identify samples, not patients, "
            "assert_disjoint cannot detect a shared patient.",
            stacklevel=2,
        )


def _inspect_split(split_name: str, source: Any, group: GroupSpec | None = None) -> SplitContents:
    try:
        contents = extract_contents(source, group)
    except InputError as error:
        raise InputError(f"{split_name}: {error}") from None
    if not contents.values:
        raise InputError(f"{split_name} is empty, so there is nothing to check.")
    if rounded_ids := [v for v in contents.values if isinstance(v, str) and is_rounded_id(v)]:
        raise InputError(
            f"{split_name} has IDs that a spreadsheet rounded, such as {rounded_ids[0]!r}, and "
            "they cannot be compared. Export the column as text."
        )
    return contents


def _describe_sample_ids(ids: list[Any]) -> str:
    """Return what `ids` are if they appear to identify samples, or else ""."""
    keys = set(map(normalize_id, ids))
    if keys == set(map(str, range(len(ids)))):
        return f"exactly the row numbers 0 to {len(ids) - 1:,}"
    if len(keys) == len(ids) and all(map(FILE_SUFFIX.search, keys)):
        return "distinct file names"
    return ""


def _convert_to_paths(split_name: str, values: list[Any]) -> list[str]:
    for value in values:
        if not isinstance(value, str | bytes | os.PathLike):
            raise InputError(
                f"{split_name} contains {value!r}, which is not a path. "
                "Pass file paths with `group=`, or patient IDs for every split without it."
            )
    return list(map(os.fsdecode, values))


def _resolve_file(path: str) -> str:
    """Follow links, and remove a frame index: two frames of one video are the same file."""
    return os.path.realpath(split_frame_name(path)[0])


def _extract_ids(split_name: str, paths: list[str], get_id: Callable[[str], Any]) -> list[Any]:
    ids = []
    for path in paths:
        try:
            ids.append(get_id(path))
        except (LookupError, AttributeError, TypeError) as error:
            raise InputError(f"`group=` failed on {path!r} in {split_name}: {error!r}.") from error
    unmatched = [repr(path) for path, id_ in zip(paths, ids, strict=True) if not normalize_id(id_)]
    if unmatched:
        raise InputError(
            f"`group=` gives no patient ID for {format_count(len(unmatched), 'file')} in "
            f"{split_name}: {format_examples(unmatched)}. Make it cover every file."
        )
    return _inspect_split(f"The result of `group=` for {split_name}", ids).values


def _create_id_getter(group: Any) -> Callable[[str], Any]:
    if isinstance(group, str | re.Pattern):
        try:
            pattern = re.compile(group)
        except re.error as error:
            raise InputError(f"`group={group!r}` is not a regular expression: {error}.") from None
        return lambda path: _search_id(pattern, PurePath(path).name)
    if hasattr(group, "items"):
        path_to_id = {PurePath(str(key)).as_posix(): id_ for key, id_ in group.items()}
        return lambda path: _look_up_id(path_to_id, PurePath(path))
    if callable(group):
        return group
    raise InputError(f"`group=` must be {GROUP_SPEC_DESCRIPTION}, not a {type(group).__name__}.")


def _search_id(pattern: re.Pattern[str], filename: str) -> Any:
    if not (match := pattern.search(filename)):
        return None
    captures = tuple(capture for capture in match.groups() if capture is not None) or (match[0],)
    return captures if len(captures) > 1 else captures[0]


def _look_up_id(path_to_id: dict[str, Any], path: PurePath) -> Any:
    """Return the ID of the longest matching suffix of `path`: keys are often relative paths."""
    parts = PurePath(os.path.abspath(path)).parts  # noqa: PTH100 (resolve() follows symlinks)
    suffixes = (PurePath(*parts[start:]).as_posix() for start in range(len(parts)))
    keys = [path.as_posix(), *suffixes, path.stem]
    return next((path_to_id[key] for key in keys if key in path_to_id), None)


def _describe_class_map_conflicts(contents_by_split: dict[str, SplitContents]) -> list[str]:
    class_maps = [
        (name, class_map)
        for name, contents in contents_by_split.items()
        for class_map in contents.class_maps
    ]
    for name, class_map in class_maps[1:]:
        reference_name, reference = class_maps[0]
        if conflicts := [
            f"{label!r} is {reference.get(label, 'missing')} in {reference_name} "
            f"and {class_map.get(label, 'missing')} in {name}"
            for label in reference | class_map
            if reference.get(label) != class_map.get(label)
        ]:
            return [
                f"The class maps (class_to_idx) differ: {format_examples(conflicts)}.",
                "Give every split the same class directories (ImageFolder accepts empty ones with "
                "allow_empty=True), or use shortcut.torch_datasets.",
            ]
    return []
