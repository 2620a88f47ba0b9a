"""Estimate what groups and copies in two splits add to the score, counting each image once."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shortcut.assessment.baselines import fit_frozen_baseline
from shortcut.assessment.counterfactual import (
    Counterfactual,
    NotEstimableError,
    estimate_without_leaks,
)
from shortcut.assessment.evaluation import Evaluation, apply_threshold
from shortcut.assessment.evaluation_split import (
    TEST_FRACTION,
    EvaluationSplit,
    create_random_split,
    is_crossing_finding,
)
from shortcut.groups.nouns import get_group_noun
from shortcut.schema import Bar, Chart, Estimate, RowFinding, format_estimate
from shortcut.utils.text import capitalize_first, format_count


def add_overlap_costs(evaluation: Evaluation, findings: Sequence[RowFinding]) -> list[RowFinding]:
    """Return `findings` with a cost for each that joins the test set to another split."""
    crossing = [finding for finding in findings if is_crossing_finding(finding)]
    updates = {}
    for finding, rows, owner in _assign_rows(crossing, evaluation.split.seen):
        if len(rows):
            updates[finding] = _add_cost(evaluation, finding, rows)
        elif owner:
            updates[finding] = replace(finding, reliance=_describe_owner(owner))
        else:
            reliance = "No cost: it does not join the test set to another split."
            updates[finding] = replace(finding, reliance=reliance)
    return [updates.get(finding, finding) for finding in findings]


def add_random_split_costs(
    evaluation: Evaluation, findings: Sequence[RowFinding]
) -> tuple[list[RowFinding], str]:
    """With no split, add to the notes what a random split would leak, and describe the total."""
    context = evaluation.context
    split = create_random_split(context, evaluation.split.units)
    if (context.splits != "").any() or not len(split.seen):
        return list(findings), ""
    baseline = _create_baseline_evaluation(evaluation, split)
    if baseline is None:
        return list(findings), ""

    def describe_leak(rows: np.ndarray, relative: str) -> tuple[Estimate | None, str]:
        text = (
            f"A random split by image, with {TEST_FRACTION:.0%} for testing, would give "
            f"{len(rows) / len(split.test):.0%} of the test images {relative} in training"
        )
        if (result := _try_estimate(baseline, rows)) is None:
            return None, f"{text}."
        gain = f"change the baseline's {evaluation.scorer.metric} by {format_estimate(result.cost)}"
        return result.cost, f"{text}, and {gain}."

    notes = [f for f in findings if f.category == "overlap" and f.severity == "note"]
    updates = {}
    for note, rows, owner in _assign_rows(notes, split.seen, assign_rest=False):
        if len(rows):
            cost, reliance = describe_leak(rows, "one of these related images")
            updates[note] = replace(note, cost=cost, reliance=reliance)
        elif owner:
            updates[note] = replace(note, reliance=_describe_owner(owner))
    relative = f"an image of the same {get_group_noun(context.data)}"
    return [updates.get(f, f) for f in findings], describe_leak(split.seen, relative)[1]


def _assign_rows(
    findings: Sequence[RowFinding], seen_rows: np.ndarray, assign_rest: bool = True
) -> Iterator[tuple[RowFinding, np.ndarray, RowFinding | None]]:
    """Yield each finding, the `seen_rows` that no larger one has, and the owner of its others.

    With `assign_rest`, rows that are in no finding go to the largest.
    """
    findings = sorted(findings, key=lambda finding: -finding.mask[seen_rows].sum())
    if not findings:
        return
    masks = np.array([finding.mask[seen_rows] for finding in findings])
    owners = np.where(masks.any(axis=0) | (assign_rest and masks.any()), masks.argmax(axis=0), -1)
    for index, (finding, mask) in enumerate(zip(findings, masks, strict=True)):
        yield finding, seen_rows[owners == index], findings[owners[mask][0]] if mask.any() else None


def _describe_owner(owner: RowFinding) -> str:
    return f'Its cost is included in that of "{owner.title}".'


def _add_cost(evaluation: Evaluation, finding: RowFinding, rows: np.ndarray) -> RowFinding:
    predictor, scorer, test_rows = evaluation.predictor, evaluation.scorer, evaluation.split.test
    result, reported = _try_estimate(evaluation, rows), evaluation.estimate_score(test_rows)
    if result is None:
        text = f"The cost to {predictor.subject} is unknown: too few test images are unaffected."
    else:
        condition = f"on the test images that this does not affect ({len(test_rows) - len(rows):,})"
        if predictor.is_baseline:
            affected = format_count(len(rows), "test image")
            condition = f"without the training images that are related to {affected}"
        text = (
            f"{capitalize_first(predictor.subject)} scores {format_estimate(reported)}, and "
            f"{format_estimate(result.score)} {condition}."
        )
        finding = _add_result(evaluation, finding, reported, result)

    baseline = None if predictor.is_baseline else _create_baseline_evaluation(evaluation)
    if baseline and (baseline_result := _try_estimate(baseline, rows)):
        text += (
            " Your model cannot be refitted. For comparison, the overlap changes the baseline's "
            f"{scorer.metric} by {format_estimate(baseline_result.cost)}."
        )
    return replace(finding, reliance=text)


def _add_result(
    evaluation: Evaluation, finding: RowFinding, reported: Estimate, result: Counterfactual
) -> RowFinding:
    scorer, cost = evaluation.scorer, result.cost
    chance = scorer.get_chance_level(evaluation.split.test)
    is_inconclusive = evaluation.is_inconclusive(cost)
    # The user's model is scored on two different test sets, which does not show reliance.
    is_known = evaluation.predictor.is_baseline and not is_inconclusive
    bars = (Bar("With the overlap", (reported,)), Bar("Without it", (result.score,)))
    chart = Chart(f"Score of {evaluation.predictor.subject}", (scorer.metric,), bars, chance)
    return replace(
        finding,
        model_uses=cost.low > 0 if is_known else None,
        is_inconclusive=is_inconclusive,
        cost=cost,
        exhibits=(*finding.exhibits, *[chart] * scorer.higher_is_better),
    )


def _create_baseline_evaluation(
    evaluation: Evaluation, split: EvaluationSplit | None = None
) -> Evaluation | None:
    context, split = evaluation.context, split or evaluation.split
    if context.embeddings is None or not all(
        map(context.scorer.can_score, (split.train, split.test))
    ):
        return None
    baseline = apply_threshold(fit_frozen_baseline(context, split.train))
    return replace(evaluation, split=split, predictor=baseline)


def _try_estimate(evaluation: Evaluation, seen_rows: np.ndarray) -> Counterfactual | None:
    with suppress(NotEstimableError):
        return estimate_without_leaks(evaluation, seen_rows=seen_rows)
    return None
