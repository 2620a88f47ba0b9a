"""Cross the classes with the states of cues, to compare and reweight images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut.assessment.decisions import decide_classes
from shortcut.assessment.evaluation import Evaluation
from shortcut.assessment.evaluation_split import EvaluationSplit
from shortcut.context import AuditContext
from shortcut.schema import RowFinding
from shortcut.stats.weighting import compute_balancing_weights, encode_cue_strata

TARGET_CELL_SIZE = 30
MIN_CELL_UNITS = 2
MIN_CLASS_COVERAGE = 0.8
"""The fraction of the classes that a stratum, or a subset of the test set, must contain."""


@dataclass(frozen=True, eq=False)
class CueStrata:
    """Each image's class, and its stratum: the combination of its states in some findings."""

    context: AuditContext
    classes: np.ndarray
    strata: np.ndarray

    def add_training_rows(self, split: EvaluationSplit) -> np.ndarray:
        """Return the test rows, and training rows for the cells that have few of those.

        Images whose cue and class disagree are rare, and dominate the estimate. A refittable
        model can be scored on those of the training split too, by cross-validation.
        """
        cells = self.classes * (self.strata.max() + 1) + self.strata
        cell_sizes = np.bincount(cells[split.test], minlength=cells.max() + 1)
        class_sizes = np.bincount(self.classes[split.test], minlength=self.classes.max() + 1)
        rows = self.context.sampler.sample_rows(split.train, len(split.train))
        ranks = pd.Series(rows).groupby(cells[rows]).cumcount().to_numpy()
        target_sizes = np.minimum(TARGET_CELL_SIZE, class_sizes[self.classes[rows]] / 3)
        return np.concatenate([split.test, rows[cell_sizes[cells[rows]] + ranks < target_sizes]])

    def balance_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return rows, and weights that give every class the same distribution of strata.

        Only strata that most classes share are kept, since no weight can supply a missing cell.
        """
        strata, classes = self.strata[rows], self.classes[rows]
        units = pd.Series(self.context.units[rows]).groupby([strata, classes])
        unit_counts = units.nunique().unstack(fill_value=0)
        is_filled = unit_counts >= np.minimum(unit_counts.sum(), MIN_CELL_UNITS)
        shared_strata = unit_counts.index[is_filled.mean(axis=1) >= MIN_CLASS_COVERAGE]
        if not (mask := np.isin(strata, shared_strata)).any():
            return rows[:0], np.zeros(0)
        return rows[mask], compute_balancing_weights(classes[mask], strata[mask])


def create_cue_strata(context: AuditContext, findings: Sequence[RowFinding]) -> CueStrata:
    strata = encode_cue_strata(findings, len(context.data))
    return CueStrata(context, encode_classes(context, findings), strata)


def encode_classes(context: AuditContext, findings: Sequence[RowFinding]) -> np.ndarray:
    """Return a code per image for its class, or in multi-label data for the findings' labels."""
    data = context.data
    if not data.multilabel:
        return data.targets.argmax(axis=1)
    columns = sorted({data.classes.index(f.label) for f in findings if f.label is not None})
    return np.unique(data.targets[:, columns or [0]], axis=0, return_inverse=True)[1].ravel()


def compute_state_rates(
    context: AuditContext, classes: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """Return the fraction of each class in each state, (classes, states). State -1 is excluded."""
    mask = context.labeled_mask & (states >= 0)
    counts = np.zeros((max(classes.max() + 1, len(context.data.classes), 2), states.max() + 1))
    np.add.at(counts, (classes[mask], states[mask]), 1)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def make_decision_rule(
    evaluation: Evaluation, finding: RowFinding
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from scores to predictions, coded as by `encode_classes`."""
    data, rows = evaluation.context.data, evaluation.split.test
    if not data.multilabel:
        return lambda scores: decide_classes(data, scores).argmax(axis=1)
    column, threshold = data.classes.index(finding.label) if finding.label else 0, 0.0
    if evaluation.context.settings.threshold is None and evaluation.predictor.has_scores:
        # A rare label may never reach 0.5, so it is predicted as often as it is true.
        prevalence = data.targets[rows, column].mean()
        test_scores = evaluation.predictor.predict_scores(rows)[:, column]
        threshold = np.quantile(test_scores, 1 - prevalence)
    return lambda scores: (scores[:, column] > threshold).astype(int)
