"""Metrics besides the main score, and notes on scores that are implausibly high or low."""

__lazy_modules__ = ["scipy.optimize"]

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from shortcut.assessment.decisions import (
    compute_probabilities,
    decide_classes,
    get_positive_index,
)
from shortcut.assessment.evaluation import Evaluation
from shortcut.assessment.predictors import get_labels, is_regression
from shortcut.schema import Estimate, RowFinding, format_estimate
from shortcut.stats.metrics import make_mean_auc, make_weighted_mean
from shortcut.stats.scoring import Scorer

NEAR_PERFECT_SCORE = 0.98
MIN_REORDERING_GAIN = 0.15
"""The lower bound of the gain from which another class order is suggested."""


def compute_metrics(evaluation: Evaluation, rows: np.ndarray) -> dict[str, Estimate]:
    """Return those of AUC, sensitivity, specificity and accuracy that are defined on `rows`.

    With more than two classes, the first three are means over the classes.
    """
    context, predictor = evaluation.context, evaluation.predictor
    data, scorer, scores = context.data, context.scorer, predictor.predict_scores(rows)
    if is_regression(data):
        mean_squared_error = make_weighted_mean((scores[:, 0] - get_labels(data)[rows]) ** 2)
        error = scorer.bootstrap_interval(rows, lambda weights: mean_squared_error(weights) ** 0.5)
        return {"root mean squared error": error}

    metrics, targets = {}, data.targets[rows]
    positive_index = get_positive_index(data, context.settings)
    if predictor.has_scores and not data.multilabel and scorer.can_score(rows):
        logits = predictor.predict_logits(rows)
        # Probabilities saturate, so two classes are ranked by the difference of their logits.
        is_binary = positive_index is not None
        ranks = logits - logits[:, ::-1] if is_binary else compute_probabilities(data, logits)
        metrics["AUC"] = scorer.estimate_score(rows, make_mean_auc(targets, ranks))
    is_correct = decide_classes(data, scores) == targets
    columns = np.flatnonzero(targets.any(axis=0)) if positive_index is None else [positive_index]
    for name, membership in (("sensitivity", targets), ("specificity", ~targets)):
        if membership[:, columns].any():
            metrics[name] = _estimate_mean_rate(
                scorer, rows, membership[:, columns], is_correct[:, columns]
            )
    if not data.multilabel:
        metrics["accuracy"] = scorer.estimate_rate(rows, is_correct.all(axis=1))
    return metrics


def suggest_class_order(evaluation: Evaluation, output_classes: Sequence[str]) -> str:
    """Return a sentence if another assignment of outputs to classes scores far higher, else ""."""
    context, rows = evaluation.context, evaluation.split.test
    data = context.data
    if evaluation.predictor.is_baseline or data.multilabel or is_regression(data):
        return ""
    scores, targets = evaluation.predictor.predict_scores(rows), data.targets[rows]
    recalls = (targets / np.maximum(targets.sum(axis=0), 1)).T @ decide_classes(data, scores)
    columns = linear_sum_assignment(recalls, maximize=True)[1]
    # Among many classes, the best assignment of even random outputs gains a little.
    if (
        context.scorer.estimate_difference(rows, scores[:, columns], scores).low
        < MIN_REORDERING_GAIN
    ):
        return ""
    true_class = {data.classes[column]: data.classes[row] for row, column in enumerate(columns)}
    order = ",".join(true_class[name] for name in output_classes)
    return (
        f"The class order may be wrong: with `classes={order!r}` the score would be "
        f"{context.scorer(rows, scores[:, columns]).value:.2f}."
    )


def create_near_perfect_notes(
    evaluation: Evaluation, score: Estimate, findings: Sequence[RowFinding]
) -> list[RowFinding]:
    """Return a note if the score is nearly perfect and no finding explains it."""
    is_explained = any(finding.severity == "leak" or finding.model_uses for finding in findings)
    if is_explained or score.value < NEAR_PERFECT_SCORE or not evaluation.scorer.higher_is_better:
        return []
    note = RowFinding(
        kind="background",
        cue="near-perfect score",
        severity="note",
        title="The score is nearly perfect, and no finding explains it",
        summary=f"The {evaluation.scorer.metric} of {evaluation.predictor.subject} is "
        f"{format_estimate(score)}. The task may be easy, or a cue that no check tests may "
        "predict the class.",
        remedy="Look at the ablations and saliency maps, and test on images from another source.",
        mask=np.zeros(len(evaluation.context.data), bool),
    )
    return [note]


def _estimate_mean_rate(
    scorer: Scorer, rows: np.ndarray, membership: np.ndarray, is_correct: np.ndarray
) -> Estimate:
    """Return the mean over the columns of the fraction of `membership` that `is_correct`."""
    row_mask, column_mask = membership.any(axis=1), membership.any(axis=0)
    members = membership[row_mask][:, column_mask].astype(float)
    hits = members * is_correct[row_mask][:, column_mask]
    return scorer.estimate_score(
        rows[row_mask], lambda weights: (weights @ hits / (weights @ members)).mean(axis=1)
    )
