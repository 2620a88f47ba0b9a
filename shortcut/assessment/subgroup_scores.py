"""Scores for the user's subgroups, and for each class with and without each cue."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from shortcut.assessment.cue_strata import encode_classes, make_decision_rule
from shortcut.assessment.diagnostics import compute_metrics
from shortcut.assessment.evaluation import Evaluation
from shortcut.assessment.predictors import is_regression
from shortcut.assessment.subgroup_columns import encode_subgroups
from shortcut.schema import Bar, Chart, RowFinding
from shortcut.schema.assessment import SubgroupScore

MIN_SUBGROUP_SIZE = 3
MAX_BARS = 6


def score_subgroups(evaluation: Evaluation) -> list[SubgroupScore]:
    """Return the metrics for each value of each column in the `subgroup` setting."""
    context, test_rows, scores = evaluation.context, evaluation.split.test, []
    for column in context.settings.subgroup:
        values = encode_subgroups(context.data, column)[test_rows]
        for value in sorted(set(values), key=_get_natural_order):
            rows = test_rows[values == value]
            metrics = compute_metrics(evaluation, rows)
            if evaluation.scorer.can_score(rows):
                metrics = {evaluation.scorer.metric: evaluation.estimate_score(rows)} | metrics
            scores.append(
                SubgroupScore(column, value, len(rows), context.count_units(rows), metrics)
            )
    return scores


def create_worst_subgroup_charts(
    evaluation: Evaluation, findings: Sequence[RowFinding]
) -> list[Chart]:
    """Return the accuracy of the worst classes, and of classes with and without each cue."""
    context, rows = evaluation.context, evaluation.split.test
    if is_regression(context.data):
        return []
    subgroups = [
        (name, names == name, is_correct)
        for names, is_correct in _list_partitions(evaluation, findings)
        for name, count in zip(*np.unique(names, return_counts=True), strict=True)
        if name and count >= MIN_SUBGROUP_SIZE
    ]
    subgroups.sort(key=lambda subgroup: subgroup[2][subgroup[1]].mean())
    bars = tuple(
        Bar(
            f"{name} ({mask.sum():,} images)",
            (context.scorer.estimate_rate(rows[mask], is_correct[mask]),),
        )
        for name, mask, is_correct in subgroups[:MAX_BARS]
    )
    caption = f"Accuracy on the test set, in the lowest of {len(subgroups)} subgroups."
    return [Chart("Worst subgroups", ("accuracy",), bars, caption=caption)] if bars else []


def _list_partitions(
    evaluation: Evaluation, findings: Sequence[RowFinding]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a subgroup name per test image ("" for none), and whether its prediction is correct."""
    context, rows = evaluation.context, evaluation.split.test
    data, scores = context.data, evaluation.predictor.predict_scores(rows)
    labels = data.images["label"].to_numpy(object)[rows]
    if not data.multilabel:
        yield labels, scores.argmax(axis=1) == data.targets[rows].argmax(axis=1)
    for finding in findings:
        classes, cue = encode_classes(context, [finding])[rows], finding.cue.replace("_", " ")
        if data.multilabel:
            labels = np.array([f"no {finding.label}", finding.label], object)[classes]
        states = np.full(len(rows), f"with the {cue} cue", object)
        if finding.levels is not None:
            states = f"{cue} " + finding.levels[rows].astype(str).astype(object)
        states = np.where(finding.mask[rows], states, f"without the {cue} cue")
        names = np.where(finding.valid_mask[rows], labels + ", " + states, "")
        yield names, make_decision_rule(evaluation, finding)(scores) == classes


def _get_natural_order(value: str) -> tuple[float, str]:
    number = re.match(r"-?\d+(\.\d+)?", value)
    return float(number[0]) if number else np.inf, value
