"""Cross-validation by patient, for scikit-learn."""

__lazy_modules__ = ["sklearn.model_selection"]

import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold

from shortcut.exceptions import InputError
from shortcut.splits.assignment import assign_groups, encode_quantiles
from shortcut.utils.identifiers import encode_ids, encode_strings, to_list

MAX_REPORTED_CLASSES = 10


@dataclass(frozen=True)
class PatientKFold:
    """Stratified k-fold cross-validator whose folds share no patient.

    Pass it to scikit-learn as `cv=`, with the patient IDs as `groups=`. The folds have similar
    sizes and class fractions, and do not depend on the order of the rows.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds, at least 2.
    seed : int, default=0
        Seed of the assignment of patients to folds.

    Examples
    --------
    IDs are normalized, so 7 and "007" are one patient.

    >>> folds = PatientKFold(2).split(range(4), [0, 0, 0, 0], groups=[7, "007", 8, 8])
    >>> sorted(test.tolist() for _, test in folds)
    [[0, 1], [2, 3]]
    """

    n_splits: int = 5
    _: KW_ONLY
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.n_splits, Integral) or self.n_splits < 2:
            raise InputError(
                f"`n_splits=` must be an integer of at least 2, not {self.n_splits!r}."
            )

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `n_splits`. The arguments exist for compatibility with scikit-learn."""
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Return the training and test indices of each fold.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Only its length is used.
        y : array-like of shape (n_samples,) or (n_samples, n_labels), optional
            Classes, a 0/1 label matrix, or a continuous target, which is balanced by quantile.
        groups : array-like of shape (n_samples,)
            The patient ID of each sample. Required.

        Returns
        -------
        iterator of (ndarray, ndarray)
            The indices of the training samples and of the test samples.

        Warns
        -----
        UserWarning
            If a class is missing from a fold.
        """
        patients = self._encode_groups(groups)
        for name, values in (("X", X), ("y", y)):
            if values is not None and (row_count := _count_rows(values)) != len(patients):
                raise InputError(f"{name} has {row_count} rows but `groups=` has {len(patients)}.")
        strata, classes = _encode_target(y)
        folds = assign_groups(patients, strata, [1] * self.n_splits, self.seed)
        test_masks = [folds == fold for fold in range(self.n_splits)]
        if classes and (missing := _find_missing_classes(strata[0], classes, test_masks)):
            warnings.warn(
                f"Too few patients to put every class in all {self.n_splits} folds. "
                f"Missing from some: {', '.join(missing[:MAX_REPORTED_CLASSES])}. "
                "Use fewer folds or merge classes.",
                stacklevel=2,
            )
        return ((np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in test_masks)

    def get_metadata_routing(self) -> Any:
        """Request `groups` from scikit-learn's metadata routing."""
        return GroupKFold().get_metadata_routing()

    def _encode_groups(self, groups: Any) -> np.ndarray:
        if groups is None:
            raise InputError(
                "PatientKFold needs a patient ID for each row. Pass `groups=ids`, as in "
                "cross_val_score(model, X, y, groups=ids, cv=cv) or search.fit(X, y, groups=ids)."
            )
        patients = encode_ids(np.asarray(groups) if hasattr(groups, "columns") else groups)
        if blank_count := int((patients < 0).sum()):
            raise InputError(
                f"`groups=` is blank in {blank_count} of {len(patients)} rows, which could "
                "belong to any patient. Fill in the IDs or exclude those rows."
            )
        if (patient_count := patients.max(initial=-1) + 1) < self.n_splits:
            raise InputError(f"`n_splits={self.n_splits}` exceeds the {patient_count} patients.")
        return patients


def _count_rows(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def _encode_target(y: Any) -> tuple[list[np.ndarray], list[str]]:
    """Return the variables to balance, and the class names unless `y` is continuous."""
    if y is None:
        return [], []
    values = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if values.ndim == 2 and values.shape[1] > 1:
        return [values == 1], [f"column {column}" for column in range(values.shape[1])]
    values = values.ravel()
    if values.dtype.kind == "f" and (values % 1 > 0).any():
        return [encode_quantiles(values)], []
    labels = [repr(label) for label in to_list(values)]
    return [encode_strings(labels)], sorted(set(labels))


def _find_missing_classes(
    target: np.ndarray, classes: list[str], test_masks: list[np.ndarray]
) -> list[str]:
    """Return the classes that occur, but not in every fold."""
    counts = np.array(
        [
            target[mask].sum(axis=0)
            if target.ndim == 2
            else np.bincount(target[mask], minlength=len(classes))
            for mask in test_masks
        ]
    )
    return [classes[index] for index in np.flatnonzero(counts.any(axis=0) & ~counts.all(axis=0))]
