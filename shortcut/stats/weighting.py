"""Sample weights under which a cue is independent of the label."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from shortcut.schema import RowFinding


def encode_cue_strata(findings: Iterable[RowFinding], row_count: int) -> np.ndarray:
    """Return a code per image, equal where two images have the same state in every finding."""
    strata = np.zeros(row_count, dtype=int)
    for finding in findings:
        codes, states = pd.factorize(finding.states)
        strata = pd.factorize(strata * len(states) + codes)[0]
    return strata


def compute_balancing_weights(labels: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return weights that give every class the same distribution of strata and keep its total.

    No weight can supply a class that is absent from a stratum: see `find_mixed_strata`.
    """
    counts, stratum_codes, class_codes = _count_cells(labels, strata)
    target_counts = counts.sum(axis=1, keepdims=True) * (counts > 0)
    target_counts *= counts.sum(axis=0) / target_counts.sum(axis=0)
    return target_counts[stratum_codes, class_codes] / counts[stratum_codes, class_codes]


def find_mixed_strata(labels: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return whether each image's stratum contains more than one class."""
    counts, stratum_codes, _ = _count_cells(labels, strata)
    return ((counts > 0).sum(axis=1) > 1)[stratum_codes]


def _count_cells(
    labels: np.ndarray, strata: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    stratum_codes, class_codes = pd.factorize(strata)[0], pd.factorize(labels)[0]
    counts = np.zeros((stratum_codes.max() + 1, class_codes.max() + 1))
    np.add.at(counts, (stratum_codes, class_codes), 1)
    return counts, stratum_codes, class_codes
