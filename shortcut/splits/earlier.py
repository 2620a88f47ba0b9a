"""Extend an earlier split, so that no patient changes split."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.data.dataset import Dataset
from shortcut.data.loading import load_dataset
from shortcut.exceptions import InputError
from shortcut.io.formats import split_frame_name
from shortcut.io.tables import read_table
from shortcut.splits.assignment import assign_groups
from shortcut.splits.constraints import SplitAssignment
from shortcut.utils.identifiers import encode_ids, encode_strings
from shortcut.utils.text import format_count, format_examples

type EarlierSplit = Dataset | str | Path


def assign_by_earlier_split(
    data: Dataset,
    earlier: EarlierSplit,
    groups: np.ndarray,
    strata: Sequence[np.ndarray],
    fractions: np.ndarray,
    seed: int,
    *,
    column: str,
    split_names: list[str],
) -> SplitAssignment:
    """Keep the split in `earlier` of each file, or else of its patient, and assign the others."""
    table = earlier.images if isinstance(earlier, Dataset) else _read_split_file(earlier, data)
    earlier_names = set(table.get(column, ())) - {""}
    if not earlier_names or not earlier_names <= set(split_names):
        raise InputError(
            f"The earlier split needs a column {column!r} with the values "
            f"{format_examples(split_names)}. Pass the file that `shortcut split` wrote, with the "
            "same `folds=`."
        )
    earlier_indices = pd.Index(split_names).get_indexer(table[column])

    def match_by_code(codes: np.ndarray) -> np.ndarray:
        """`codes` has a code for each row of `table`, followed by one for each row of `data`."""
        code_to_split = np.full(codes.max() + 2, -1)
        np.maximum.at(code_to_split, codes[: len(table)], earlier_indices)
        code_to_split[-1] = -1  # Blank keys have code -1, and must not match.
        return code_to_split[codes[len(table) :]]

    paths, ids = (pd.concat([table[key], data.images[key]]) for key in ("path", "group"))
    files = encode_strings([split_frame_name(path)[0] for path in paths])
    by_file, by_id = match_by_code(files), match_by_code(encode_ids(ids))
    fixed_assignments = np.where(by_file >= 0, by_file, by_id)
    if (fixed_assignments < 0).all() and not isinstance(earlier, Dataset):
        raise InputError(f"{earlier} has no image or patient in common with this data.")

    messages = []
    is_present = pd.Series(np.isin(files[: len(table)], files[len(table) :]), table.index)
    absent_count = (~is_present.groupby(table["group"]).any()).sum()
    if data.pseudonyms and absent_count and (by_id < 0).all():
        messages.append(
            f"This data has no file of {format_count(absent_count, 'patient')} in the earlier "
            "split. Pseudonyms cannot be matched to IDs, so new images of these patients may be in "
            "another split. Add their earlier files to the data."
        )
    indices = assign_groups(groups, strata, fractions, seed, fixed_assignments)
    fixed_count = np.isin(groups, groups[fixed_assignments >= 0]).sum()
    return SplitAssignment(
        indices,
        f"The earlier split determined the assignment of {format_count(fixed_count, 'image')}.",
        "their patient, or a related image, was earlier also assigned to another split",
        tuple(messages),
    )


def _read_split_file(path: str | Path, data: Dataset) -> pd.DataFrame:
    """A directory's split file has fixed columns. A table's is read with `data.options`."""
    table = read_table(path)
    if {"path", "group"} <= set(table):
        return table
    options = data.options.model_copy(update={"table": (), "split": None, "split_lists": {}})
    return load_dataset(table, options, require_labels=False).images
