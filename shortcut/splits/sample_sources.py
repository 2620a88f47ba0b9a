"""Extract the IDs or paths of a collection, table or PyTorch dataset, without importing torch.

An unsupported source raises InputError, because a wrong guess would pass a leaky split.
"""

import os
import re
from collections.abc import Sequence, Set, ValuesView
from dataclasses import dataclass, field, replace
from numbers import Number
from typing import Any, Literal
from uuid import UUID

import numpy as np

from shortcut.exceptions import InputError
from shortcut.splits.sample_tables import convert_to_list, list_columns, read_column
from shortcut.utils.identifiers import normalize_id, to_list
from shortcut.utils.text import format_examples

SCALAR_TYPES = (str, bytes, Number, UUID, os.PathLike)
FILE_SUFFIX = re.compile(r"\.\d?[A-Za-z][A-Za-z\d]{0,5}(#\d+)?$")
"""Any suffix with a letter, and an optional frame index. A DICOM UID ends in digits only."""
MAX_LISTED_COLUMNS = 30


@dataclass(frozen=True)
class SplitContents:
    """IDs or file paths, with the class map of each dataset that they come from.

    `kind` is "column" for the IDs in the column that `group=` names.
    """

    values: list[Any]
    kind: Literal["ids", "paths", "column"]
    class_maps: list[dict[str, int]] = field(default_factory=list)

    def select_samples(self, indices: Sequence[int]) -> "SplitContents":
        return replace(self, values=[self.values[index] for index in indices])


def extract_contents(source: Any, group: Any = None) -> SplitContents:
    """Return the contents of a collection, table, PyTorch dataset or DataLoader."""
    if (columns := list_columns(source)) is not None:
        return _extract_table_contents(source, columns, group)
    if _is_collection(source):
        values = convert_to_list(source)
        if invalid_values := [value for value in values if not _is_id(value)]:
            raise _create_unsupported_error(f"a collection of {type(invalid_values[0]).__name__}")
        return SplitContents(values, "paths" if any(map(is_path, values)) else "ids")
    if hasattr(source, "dataset") and hasattr(source, "batch_sampler"):
        sampler = source.sampler if source.batch_sampler is None else source.batch_sampler
        return extract_contents(source.dataset, group).select_samples(_get_sampler_indices(sampler))
    contents = _extract_dataset_contents(source, group)
    if not hasattr(source, "__len__") or len(source) != len(contents.values):
        raise _create_unsupported_error(
            f"a {type(source).__name__} whose length is not that of its samples"
        )
    return contents


def is_path(value: Any) -> bool:
    """Return whether `value` is a path object, or text with a separator or a file suffix."""
    if isinstance(value, str | bytes):
        text = os.fsdecode(value)
        is_path_like = "/" in text or "\\" in text or FILE_SUFFIX.search(text)
        return bool(is_path_like and normalize_id(text))
    return any(map(is_path, value)) if isinstance(value, tuple) else isinstance(value, os.PathLike)


def _extract_table_contents(table: Any, columns: list[Any], group: Any) -> SplitContents:
    """Return the column `group` or, if `group` maps paths to IDs, the only column of paths."""
    if isinstance(group, str) and group in columns:
        return replace(extract_contents(read_column(table, group)), kind="column")
    if group is not None and not (isinstance(group, str) and re.fullmatch(r"[\w -]+", group)):
        candidates = (convert_to_list(read_column(table, name)) for name in columns)
        path_columns = [values for values in candidates if values and all(map(is_path, values))]
        if len(path_columns) == 1:
            return SplitContents(path_columns[0], "paths")
    problem = f"has no column {group!r}" if isinstance(group, str) else "needs a column name"
    raise InputError(
        f"the {type(table).__name__} {problem}. Pass the name of the patient ID column as "
        f"`group=`. The columns are: {format_examples(columns, MAX_LISTED_COLUMNS)}."
    )


def _extract_dataset_contents(dataset: Any, group: Any) -> SplitContents:
    if hasattr(dataset, "dataset") and hasattr(dataset, "indices"):
        return extract_contents(dataset.dataset, group).select_samples(to_list(dataset.indices))
    if hasattr(dataset, "datasets") and hasattr(dataset, "cumulative_sizes"):
        parts = [extract_contents(part, group) for part in dataset.datasets]
        if len({part.kind for part in parts}) > 1:
            raise _create_unsupported_error("a ConcatDataset of both paths and IDs")
        return SplitContents(
            [value for part in parts for value in part.values],
            parts[0].kind,
            [class_map for part in parts for class_map in part.class_maps],
        )
    class_map = getattr(dataset, "class_to_idx", None)
    class_maps = [dict(class_map)] if class_map else []
    samples = getattr(dataset, "samples", None)
    if isinstance(samples, list | tuple) and list_columns(samples) is None:
        paths = [sample[0] if isinstance(sample, tuple | list) else sample for sample in samples]
        if all(isinstance(path, str | os.PathLike) for path in paths):
            return SplitContents(paths, "paths", class_maps)
    contents = _extract_attribute_contents(dataset, group)
    return replace(contents, class_maps=class_maps or contents.class_maps)


def _extract_attribute_contents(dataset: Any, group: Any) -> SplitContents:
    """Return the contents of the table or dataset that `dataset` holds with a row per sample."""
    name = type(dataset).__name__
    attributes = getattr(dataset, "__dict__", {}) if hasattr(dataset, "__len__") else {}
    candidates, errors = {}, []
    for attribute, value in attributes.items():
        is_source = list_columns(value) is not None or _is_torch_dataset(value)
        if is_source and value is not dataset and len(value) == len(dataset):
            try:
                candidates[attribute] = extract_contents(value, group)
            except InputError as error:
                errors.append(error)
    if not candidates:
        raise errors[0] if errors else _create_unsupported_error(f"a {name}")
    first, *others = candidates.values()
    if any(
        list(map(normalize_id, c.values)) != list(map(normalize_id, first.values)) for c in others
    ):
        raise _create_unsupported_error(f"a {name} whose {' and '.join(candidates)} differ")
    return first


def _is_torch_dataset(value: Any) -> bool:
    modules = (base.__module__ for base in type(value).__mro__)
    return hasattr(value, "__len__") and "torch.utils.data.dataset" in modules


def _get_sampler_indices(sampler: Any) -> Sequence[int]:
    """Return every index that `sampler` can draw. Iterating it would give only one epoch's."""
    if _is_collection(sampler):
        return [int(index) for batch in to_list(sampler) for index in np.ravel(batch)]
    # The class that defines __iter__ is matched, so a subclass that overrides it is rejected.
    iter_method = getattr(type(sampler), "__iter__", None)
    if getattr(iter_method, "__module__", "").startswith("torch."):
        match getattr(iter_method, "__qualname__", "").partition(".")[0]:
            case "BatchSampler":
                return _get_sampler_indices(sampler.sampler)
            case "SequentialSampler" | "RandomSampler":
                return range(len(sampler.data_source))
            case "DistributedSampler":
                return range(len(sampler.dataset))
            case "SubsetRandomSampler":
                return to_list(sampler.indices)
            case "WeightedRandomSampler":
                return [
                    index for index, weight in enumerate(to_list(sampler.weights)) if weight > 0
                ]
    raise InputError(
        f"cannot determine which samples a {type(sampler).__name__} draws. "
        "Pass Subset(loader.dataset, indices) with every index that it can draw, or loader.dataset."
    )


def _is_collection(source: Any) -> bool:
    if hasattr(source, "tolist"):
        return getattr(source, "ndim", 1) == 1
    if isinstance(source, str | bytes):
        return False
    is_column = hasattr(source, "to_pylist") or hasattr(source, "to_list")
    return is_column or isinstance(source, Sequence | Set | ValuesView)


def _is_id(value: Any) -> bool:
    if isinstance(value, SCALAR_TYPES):
        return not isinstance(value, bool)
    if isinstance(value, tuple):
        return all(map(_is_id, value))
    if hasattr(value, "ndim"):
        return value.ndim == 0 and _is_id(value.item())
    return not isinstance(value, list) and not normalize_id(value)


def _create_unsupported_error(description: str) -> InputError:
    return InputError(
        f"cannot inspect {description}. Pass its patient IDs as a flat list, array or Series, "
        "or else its table or a list of its file paths with `group=`."
    )
