"""Combine declared IDs, inferred IDs and related images into independent units."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shortcut.data.dataset import Dataset
from shortcut.data.frames import get_declared_groups
from shortcut.groups.inferred_ids import InferredIds, has_patient_ids, infer_ids
from shortcut.groups.sequences import Sequences
from shortcut.groups.similarity import SimilarityTest
from shortcut.io.formats import split_frame_name
from shortcut.utils.graphs import find_connected_components
from shortcut.utils.identifiers import encode_ids


@dataclass(frozen=True, eq=False)
class SimilarityGroups:
    """What the similarity of images adds to declared IDs and verified pairs.

    Attributes
    ----------
    test : SimilarityTest
    confirmed : list of InferredIds
        The nested candidates that the images confirm, from the finest to the coarsest.
    sequences : Sequences
    likely_pairs : DataFrame
        Unverified pairs that are worth inspecting, with the columns of the verified ones.
    split_groups : ndarray of int, shape (images,)
        The units, merged by all of the above and by weaker matches.
    """

    test: SimilarityTest
    confirmed: list[InferredIds]
    sequences: Sequences
    likely_pairs: pd.DataFrame
    split_groups: np.ndarray


@dataclass(frozen=True, eq=False)
class Groups:
    """Which images belong together.

    Attributes
    ----------
    patients : ndarray of int, shape (images,)
        A code for each image's declared ID, or else for its multi-frame file or series, or -1.
    declared : ndarray of int, shape (images,)
        The same, with -1 wherever no ID is declared.
    inferred : list of InferredIds
        Undeclared candidates for the ID, the most likely first.
    units : ndarray of int, shape (images,)
        Patients merged with related images. Images of different units are independent.
    similar : SimilarityGroups or None
        Set by `refine_groups`, unless the declared IDs leave nothing to infer.
    """

    patients: np.ndarray
    declared: np.ndarray
    inferred: list[InferredIds]
    units: np.ndarray
    similar: SimilarityGroups | None = None

    @property
    def split_groups(self) -> np.ndarray:
        """The groups that a new split keeps together. They are not statistical units."""
        return self.similar.split_groups if self.similar else self.units


def resolve_groups(data: Dataset, pairs: pd.DataFrame) -> Groups:
    """Return the groups of `data`. `pairs` has the rows `a` and `b` of related images."""
    patients = encode_ids(data.images["group"].to_numpy())
    declared = np.where(get_declared_groups(data) != "", patients, -1)
    inferred = _infer_file_ids(data)
    keys = [patients]
    if not has_patient_ids(declared):
        keys += [candidate.codes for candidate in inferred if candidate.defines_units][:1]
    units = find_connected_components(*keys, pairs=pairs[["a", "b"]].to_numpy(dtype=int))
    return Groups(patients, declared, inferred, units)


def _infer_file_ids(data: Dataset) -> list[InferredIds]:
    """Infer IDs from one row per file, since the frames of a file would make any name repeat."""
    names = [split_frame_name(path) for path in data.images["path"]]
    if all(index is None for _, index in names):
        return infer_ids(data)
    files = pd.factorize(np.array([file for file, _ in names], object))[0]
    candidates = infer_ids(data.take(np.unique(files, return_index=True)[1]))
    return [replace(ids, ids=ids.ids[files], codes=ids.codes[files]) for ids in candidates]


def find_mixed_groups(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose group has several values. Group -1 and "" are ignored."""
    valid_mask = (groups >= 0) & (values != "")
    value_counts = pd.Series(values[valid_mask]).groupby(groups[valid_mask]).nunique()
    return valid_mask & np.isin(groups, value_counts.index[value_counts > 1])
