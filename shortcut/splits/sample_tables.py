"""Read columns of pandas, Polars, Arrow and Hugging Face tables, and of lists of dicts.

The libraries are recognized by their attributes, so that none of them is imported.
"""

from collections.abc import Mapping
from typing import Any


def list_columns(source: Any) -> list[Any] | None:
    """Return the column names of `source`, or None if it is not a table."""
    if _is_record_list(source):
        return list(dict.fromkeys(key for record in source for key in record))
    if isinstance(source, Mapping) or not hasattr(source, "__len__"):
        return None  # A DatasetDict has the `column_names` of several splits.
    for attribute in ("column_names", "columns"):
        if hasattr(type(source), attribute):
            return list(getattr(source, attribute))
    return None


def read_column(table: Any, name: Any) -> Any:
    """Return the column `name` of a source that `list_columns` accepts."""
    if _is_record_list(table):
        return [record.get(name) for record in table]
    if hasattr(type(table), "with_format"):  # Reset the transform, which would decode the images.
        return table.with_format("arrow")[name][:]
    return table[name]


def convert_to_list(values: Any) -> list[Any]:
    """Return a one-dimensional collection as a list of Python values."""
    for method in ("tolist", "to_pylist", "to_list"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def _is_record_list(source: Any) -> bool:
    return (
        isinstance(source, list | tuple)
        and len(source) > 0
        and all(isinstance(record, Mapping) for record in source)
    )
