"""Split a Dataset by patient, and verify an existing split."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.data.dataset import SPLITS, Dataset
from shortcut.data.frames import get_declared_groups
from shortcut.exceptions import InputError, LeakageError
from shortcut.io.formats import split_frame_name
from shortcut.io.tables import read_table
from shortcut.splits.assignment import assign_groups
from shortcut.splits.balance_summary import BalanceSummary
from shortcut.splits.constraints import (
    SplitAssignment,
    assign_by_site,
    assign_by_time,
    encode_strata,
    get_column,
)
from shortcut.splits.earlier import EarlierSplit, assign_by_earlier_split
from shortcut.splits.relations import RelatedPairs, describe_unidentified_split, resolve_relations
from shortcut.splits.split_file import SPLIT_COLUMNS, create_split_table
from shortcut.splits.violations import describe_shared_files, describe_shared_patients
from shortcut.utils.graphs import find_connected_components
from shortcut.utils.identifiers import encode_ids, encode_strings
from shortcut.utils.text import format_count, format_examples

MAX_FOLDS = 1000


@dataclass(frozen=True)
class SplitResult:
    """`data` with its new `column` ("split" or "fold"), a balance summary and any warnings."""

    data: Dataset
    column: str
    summary: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def lines(self) -> tuple[str, ...]:
        return self.summary + self.warnings

    @property
    def table(self) -> pd.DataFrame:
        """The split file: the rows of the source table, or else the images, with `column`."""
        return create_split_table(self.data, self.column)


def create_split(
    data: Dataset,
    *,
    val: float = 0.1,
    test: float = 0.2,
    folds: int | None = None,
    seed: int = 0,
    by_time: bool = False,
    balance: str | Sequence[str] = (),
    together: str | Sequence[str] = (),
    hold_out: str | None = None,
    related: RelatedPairs | None = None,
    earlier: EarlierSplit | None = None,
) -> SplitResult:
    """Split by patient into train, val and test, or into `folds`. Excluded rows get "".

    - `by_time`: val is later than train, and test is later than val.
    - `balance`: columns to stratify by, in addition to the classes.
    - `together`: columns each of whose values, like a patient, stays in one split.
    - `hold_out`: "site" makes whole sites the test split or the folds; "site=B,C" names them.
    - `related`: pairs to keep in one split: indices of shape (m, 2), an audit or its pairs.csv.
    - `earlier`: a split file or Dataset whose patients keep their split, also for new images.
    """
    column, split_names, fractions = _define_splits(val, test, folds)
    if seed < 0:
        raise InputError(f"`seed=` must be 0 or more, not {seed}.")
    constraint_count = by_time + (hold_out is not None) + (earlier is not None)
    if constraint_count > 1 or (by_time and (folds or balance)):
        raise InputError(
            "Choose one of `by_time=True`, `hold_out=` and `earlier=`, since each determines the "
            "splits; `by_time=True` also takes neither `folds=` nor `balance=`."
        )
    # Under a constraint, a wrongly merged group would exclude images.
    related = resolve_relations(related, keep_likely=not constraint_count)
    groups = _compute_groups(data, _to_sequence(together), related)
    group_count, split_count = groups.max() + 1, np.count_nonzero(fractions)
    if earlier is None and group_count < split_count:
        raise InputError(
            f"The images form {format_count(group_count, 'independent group')}, too few for "
            f"{split_count} splits. Check the patient IDs, or request fewer splits."
        )
    strata = [data.targets, *(encode_strata(data, name) for name in _to_sequence(balance))]
    if by_time:
        assignment = assign_by_time(data, groups, fractions, seed)
    elif hold_out is not None:
        assignment = assign_by_site(
            data, hold_out, groups, strata, fractions, seed, use_folds=bool(folds)
        )
    elif earlier is not None:
        assignment = assign_by_earlier_split(
            data, earlier, groups, strata, fractions, seed, column=column, split_names=split_names
        )
    else:
        assignment = SplitAssignment(assign_groups(groups, strata, fractions, seed))

    images = data.images.assign(split="", fold="")
    images[column] = pd.Series([*split_names, ""]).iloc[assignment.indices].array
    balance_summary = BalanceSummary(data, groups, assignment.indices, split_names, fractions)
    summary = [*balance_summary.format_table(), *_describe_merged_groups(data, groups)]
    if assignment.description:
        summary.append(assignment.description)
    if data.images[list(SPLIT_COLUMNS)].ne("").any(axis=None):
        summary.append("This split replaces the one that the data had.")
    messages = [
        *_describe_missing_ids(data, related),
        *assignment.warnings,
        *balance_summary.describe_deviations(),
    ]
    if len(excluded_paths := images["path"][assignment.indices < 0]):
        messages.append(
            f"Excluded {format_count(len(excluded_paths), 'image')}, since "
            f"{assignment.exclusion_reason}: {format_examples(excluded_paths)}."
        )
    return SplitResult(replace(data, images=images), column, tuple(summary), tuple(messages))


def verify(data: Dataset) -> list[str]:
    """Check that no patient and no file is in two splits or two folds.

    Only IDs and paths are compared. `audit` also compares the pixels.

    Parameters
    ----------
    data : Dataset
        A dataset from `load` or `split`, with patient IDs and at least two splits or folds.

    Returns
    -------
    list of str
        What was verified, and what was not checked.

    Raises
    ------
    LeakageError
        If a patient or a file is in two splits or folds, or some of their IDs are blank.
    InputError
        If `data` has no split or no patient IDs.

    Examples
    --------
    >>> import pandas as pd
    >>> import shortcut
    >>> table = pd.DataFrame({"patient_id": [1, 1, 2], "split": ["train", "train", "test"]})
    >>> shortcut.verify(shortcut.load(table))
    ['No patient and no file is in two splits. Patients: train 1, test 1.']
    """
    # A row without a file still shows that its patient is in its split.
    unmatched = data.unmatched[data.unmatched["group"] != ""]
    images = pd.concat([data.images, unmatched.assign(fold="")], join="inner", ignore_index=True)
    images["group"] = data.export_groups(images["group"])
    images["path"] = _get_files(images["path"])
    columns = [name for name in SPLIT_COLUMNS if len(set(images[name].unique()) - {""}) > 1]
    if not columns:
        raise InputError(
            "The data has no split to verify. Name its column with `split=`, "
            "or create one with `shortcut split`."
        )
    patients = encode_ids(images["group"])
    if (patients < 0).all():
        raise InputError(
            "There are no patient IDs to verify. Name their column with `group=`, or find them in "
            "the file names with `group_pattern=`, a regular expression such as '^(\\d+)_'."
        )
    violations, lines = [], []
    for column in columns:
        rows_by_value = images.groupby(column).indices
        names = {s: s for s in SPLITS} if column == "split" else _get_fold_names(rows_by_value)
        splits = {name: rows_by_value[key] for key, name in names.items() if key in rows_by_value}
        violations += describe_shared_patients(
            {name: images["group"].iloc[rows].tolist() for name, rows in splits.items()}
        )
        violations += describe_shared_files(
            {name: images["path"].iloc[rows].tolist() for name, rows in splits.items()}
        )
        patient_counts = ", ".join(
            f"{name} {len(np.unique(patients[rows])):,}" for name, rows in splits.items()
        )
        lines.append(f"No patient and no file is in two {column}s. Patients: {patient_counts}.")
    if violations:
        raise LeakageError("\n".join(violations))
    if unassigned_count := (images[columns] == "").all(axis=1).sum():
        lines.append(f"Not checked: {format_count(unassigned_count, 'image')} in no split.")
    if unknown_count := len(data.unmatched) - len(unmatched):
        lines.append(f"Not checked: {format_count(unknown_count, 'unmatched row')} with no ID.")
    if (get_declared_groups(data) != data.images["group"]).any():
        lines.append(
            "Groups of frames or of related images have no patient ID and were counted as "
            "patients, so one may still be in two splits. Pass `group=` or `group_pattern=`."
        )
    if data.one_image_per_group:
        lines.append(
            "Each ID has one image. If the IDs name images, not patients, this proves nothing."
        )
    return lines


def resolve_pair_rows(data: Dataset, related: RelatedPairs | None) -> np.ndarray | None:
    """Return `related` as row indices of shape (m, 2), omitting pairs that `data` lacks."""
    if isinstance(related, str | Path):
        related = read_table(Path(related, "pairs.csv") if Path(related).is_dir() else related)
    if not isinstance(related, pd.DataFrame):
        return None if related is None else np.asarray(related)
    if not {"a", "b"} <= set(related):
        raise InputError("The related pairs need the columns a and b, as in an audit's pairs.csv.")
    path_to_row = pd.Series(range(len(data)), data.images["path"]).groupby(level=0).first()
    rows = pd.DataFrame({column: related[column].map(path_to_row) for column in ("a", "b")})
    if len(rows) and rows.isna().all(axis=None):
        raise InputError(
            f"The related pairs name other images, such as {related['a'].iloc[0]}. "
            "Use the pairs.csv of an audit of the same directory."
        )
    return rows.dropna().to_numpy(dtype=int)


def _get_files(paths: pd.Series) -> list[str]:
    return [split_frame_name(path)[0] for path in paths]


def _get_fold_names(folds: Iterable[str]) -> dict[str, str]:
    """Map each fold to its display name, in numeric order."""
    return {fold: f"fold {fold}" for fold in sorted(folds, key=lambda f: (len(f), f)) if fold}


def _define_splits(val: float, test: float, folds: int | None) -> tuple[str, list[str], np.ndarray]:
    """Return the output column, the split names and their fractions."""
    if folds is not None:
        if not 2 <= folds <= MAX_FOLDS:
            raise InputError(f"`folds=` must be from 2 to {MAX_FOLDS}, not {folds}.")
        return "fold", [str(fold) for fold in range(folds)], np.full(folds, 1 / folds)
    if not (val >= 0 and test >= 0 and 0 < val + test < 1):
        raise InputError(
            f"`val={val:g}` and `test={test:g}` must be fractions such as 0.1 and 0.2, "
            "whose sum is above 0 and below 1."
        )
    return "split", list(SPLITS), np.array([1 - val - test, val, test])


def _to_sequence(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _compute_groups(
    data: Dataset, together: Sequence[str], related: RelatedPairs | None
) -> np.ndarray:
    """Return connected components, numbered by ID and path to be independent of the row order."""
    patients, files = (
        encode_ids(data.images["group"]),
        encode_strings(_get_files(data.images["path"])),
    )
    keys = [encode_ids(get_column(data, name)) for name in together]
    pairs = resolve_pair_rows(data, related)
    groups = find_connected_components(patients, files, *keys, pairs=pairs)
    order = np.lexsort((*keys, files, patients))
    groups[order] = find_connected_components(groups[order])
    return groups


def _describe_merged_groups(data: Dataset, groups: np.ndarray) -> list[str]:
    patient_count = find_connected_components(encode_ids(data.images["group"])).max() + 1
    if patient_count == (group_count := groups.max() + 1):
        return []
    return [f"Related images and shared keys joined {patient_count:,} groups into {group_count:,}."]


def _describe_missing_ids(data: Dataset, related: pd.DataFrame | np.ndarray | None) -> list[str]:
    paths = data.images["path"][encode_ids(get_declared_groups(data)) < 0]
    if len(paths) == len(data):
        return [describe_unidentified_split(related)]
    if paths.empty:
        return []
    return [
        f"No patient ID for {format_count(len(paths), 'image')}: {format_examples(paths)}. Each "
        "counts as a separate patient, which leaks if it is not one. Fill in the IDs."
    ]
