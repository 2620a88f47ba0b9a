"""The in-memory dataset, independent of its layout on disk."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.task import CLASSIFICATION, Task
from shortcut.io.cells import format_column
from shortcut.utils.identifiers import encode_ids

SPLITS = ("train", "val", "test")
UNMATCHED_COLUMNS = ("path", "split", "group", "reason")
ROW_WITHOUT_FILE, FILE_WITHOUT_ROW = "row without a file", "file without a row"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images with their labels, patients and splits. Create one with `load`.

    Attributes
    ----------
    root : Path or None
        Absolute path of the image directory. None if only a table was loaded.
    images : DataFrame with n_images rows
        Indexed from 0. Missing text is "". The columns are:

        - `path`: relative to `root`, with forward slashes.
        - `label`: a class, or several joined by "|" if `multilabel`. For regression, the
          quantile bin of `value`.
        - `value`: the continuous label, or NaN; present only for regression.
        - `split`: "train", "val" or "test".
        - `fold`: the fold's name, for k-fold data.
        - `group`: the patient ID as given, or its digest if it is a name, a medical record number
          or from a DICOM header. Digests can be enumerated: write `export_groups()` instead.
        - `time`, `outcome_time`: datetimes from the table, or NaT.
        - `masks`: a tuple of absolute paths of the subject's masks.
        - `weight`: a sampling weight; present only if the table has a `balancing_weight`.
        - `subgroup`: present only if the table has a `subgroup`, as `fix` writes it.
        - `sequence`: the row's multi-frame file or DICOM series, or ""; absent without images.
        - `annotation`: the objects in the image; present only for annotated datasets.
    columns : DataFrame with n_images rows
        The tables' remaining columns as strings, without names, birth dates or exact coordinates.
    classes : tuple of str
        Class names in sorted order. For regression, the quantile bins in ascending order.
    multilabel : bool
        Whether an image can have several classes.
    options : DataOptions
        The options that were used, with absolute paths.
    inferred : tuple of str
        Messages that describe how the data was read.
    left_out : dict of str to tuple of str
        The excluded files and rows, by reason.
    source : DataFrame with n_images rows, or None
        The input rows as strings, if only a table was loaded.
    task : Task
        The learning task, declared or inferred.
    unmatched : DataFrame
        The `path`, `split`, `group` and `reason` of each row without a file, and of each file
        that was excluded for having no row.
    metadata : DataFrame with n_images rows, or None
        Every column of the tables as it was typed, including identifying ones.
    repeated_rows : DataFrame or None
        All rows of the files that have several, with the columns of `metadata`, indexed by path.
    group_columns : tuple of str
        The declared or inferred columns and DICOM keywords that gave `group`.
    roles : dict of str to tuple of str
        The columns of `metadata` that gave the "path", "label", "split", "group", "time" and
        "outcome_time".
    pseudonyms : dict of str to str
        The replacement that `export_groups` uses for each protected `group`.
    intensity_scales : mapping of str to (float, float)
        The black and white level of each source of 16-bit or float images, for `read_image`.

    Examples
    --------
    >>> import pandas as pd
    >>> from shortcut import load
    >>> data = load(pd.DataFrame({"path": ["1.png", "2.png"], "label": ["dog", "cat"]}))
    >>> data.classes, data.targets.tolist()
    (('cat', 'dog'), [[False, True], [True, False]])
    """

    root: Path | None
    images: pd.DataFrame
    columns: pd.DataFrame
    classes: tuple[str, ...]
    multilabel: bool
    options: DataOptions
    inferred: tuple[str, ...] = ()
    left_out: dict[str, tuple[str, ...]] = field(default_factory=dict)
    source: pd.DataFrame | None = None
    task: Task = CLASSIFICATION
    unmatched: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=UNMATCHED_COLUMNS, dtype=str)
    )
    metadata: pd.DataFrame | None = field(default=None, repr=False)
    repeated_rows: pd.DataFrame | None = field(default=None, repr=False)
    group_columns: tuple[str, ...] = ()
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)
    pseudonyms: dict[str, str] = field(default_factory=dict, repr=False)
    intensity_scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def targets(self) -> np.ndarray:
        """Boolean array of shape (n_images, n_classes). An unlabelled image's row is all False."""
        codes, labels = pd.factorize(self.images["label"])
        class_lists = [label.split("|") if self.multilabel else [label] for label in labels]
        indicators = [[name in names for name in self.classes] for names in class_lists]
        return np.array(indicators, dtype=bool).reshape(len(labels), len(self.classes))[codes]

    @cached_property
    def one_image_per_group(self) -> bool:
        """Whether group IDs exist and none repeats, in which case they may be image IDs."""
        codes = encode_ids(self.images["group"])
        valid_codes = codes[codes >= 0]
        return len(valid_codes) > 1 and len(valid_codes) == valid_codes.max() + 1

    def export_groups(self, groups: pd.Series | None = None) -> pd.Series:
        """Return the patient IDs as they may appear in a file or a message.

        Names, medical record numbers and IDs from DICOM headers are replaced by pseudonyms that
        cannot be computed from the ID. They are equal for two loads of the same files only.

        Parameters
        ----------
        groups : Series of str, optional
            IDs of this dataset, such as `unmatched["group"]`. By default, `images["group"]`.
        """
        groups = self.images["group"] if groups is None else groups
        return groups.map(self.pseudonyms).astype(str).fillna(groups) if self.pseudonyms else groups

    def export_labels(self) -> pd.Series:
        """Return the labels to write to a table: for regression, the numbers and not their bins."""
        if "value" not in self.images:
            return self.images["label"]
        return format_column(self.images["value"]).rename("label")

    def take(self, rows: np.ndarray) -> Self:
        """Return a subset of the images, indexed from 0.

        Parameters
        ----------
        rows : ndarray
            Integer positions, or a boolean mask of shape (n_images,).
        """
        tables = {name: getattr(self, name) for name in ("images", "columns", "source", "metadata")}
        subsets = {
            name: table.iloc[rows].reset_index(drop=True)
            for name, table in tables.items()
            if table is not None
        }
        return replace(self, **subsets)
