"""Test whether the model uses a cue, by editing the cue or by comparing images within classes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from shortcut.assessment.counterfactual import (
    NotEstimableError,
    estimate_without_leaks,
    refit_without_units,
)
from shortcut.assessment.cue_strata import (
    compute_state_rates,
    create_cue_strata,
    encode_classes,
    make_decision_rule,
)
from shortcut.assessment.cue_swaps import CueSwapper, is_editable
from shortcut.assessment.evaluation import Evaluation
from shortcut.assessment.predictors import is_regression
from shortcut.schema import Bar, Chart, Estimate, Gallery, RowFinding
from shortcut.stats.contingency import ContingencyCounter
from shortcut.stats.metrics import make_weighted_mean
from shortcut.utils.text import capitalize_first
from shortcut.visualization.galleries import create_tile

EDIT_COUNT, THOROUGH_EDIT_COUNT, MIN_EDIT_COUNT, MAX_EDIT_COUNT = 160, 400, 40, 640
"""The first two are divided among the cues. An inconclusive test doubles its own up to the last."""
MIN_FOLLOWING_RATE, MIN_ONE_WAY_RATE = 0.1, 0.25
"""The fraction of predictions that must follow a cue overall, or under erasing or pasting alone."""
LARGE_FOLLOWING_RATE = 0.15
"""An interval that reaches this, and does not show reliance, is inconclusive."""
MIN_IMAGE_COUNT = 5
COMPARISON_ALPHA = 0.005
MIN_STATE_PREFERENCE = 0.05
"""The difference in rates from which a state counts as evidence for one class over another."""
EXAMPLE_COUNT = 2


@dataclass(frozen=True, eq=False)
class _EditTrial:
    """The predicted classes of `rows`. `excess` is how each follows the cue beyond the sham."""

    rows: np.ndarray
    original: np.ndarray
    swapped: np.ndarray
    sham: np.ndarray
    excess: np.ndarray
    masks_by_edit: dict[str, np.ndarray]
    following_rate: Estimate
    model_uses: bool | None


def predicts_label(finding: RowFinding) -> bool:
    """A background that is only a note may hold the subject, so editing it shows nothing."""
    is_subject = finding.repair == "mask" and finding.severity == "note"
    return (
        finding.label is not None and finding.category in ("pixels", "metadata") and not is_subject
    )


def add_reliance(
    evaluation: Evaluation, findings: Sequence[RowFinding]
) -> tuple[list[RowFinding], int]:
    """Return `findings` with `model_uses` and `cost`, and the most images edited for any leak."""
    context, predictor = evaluation.context, evaluation.predictor
    # A trained model may have learned elsewhere an artifact that predicts nothing in this data.
    tests_all = not (predictor.is_refittable or context.data.multilabel)
    edited = [
        f for f in findings if (predicts_label(f) or tests_all) and is_editable(evaluation, f)
    ]
    budget = THOROUGH_EDIT_COUNT if context.settings.mode == "thorough" else EDIT_COUNT
    alarms = [finding for finding in edited if finding.severity != "note"]
    alarm_edit_count = max(budget // max(len(alarms), 1), MIN_EDIT_COUNT)

    results, leak_edit_count = [], MIN_EDIT_COUNT
    for finding in findings:
        edit_count = alarm_edit_count if finding in alarms else MIN_EDIT_COUNT
        if finding in edited:
            finding, edit_count = _test_by_editing(evaluation, finding, edit_count)
        elif predicts_label(finding):
            finding = _test_by_comparison(evaluation, finding)
        if predicts_label(finding):
            finding = _add_disagreement_accuracy(evaluation, finding)
            with suppress(NotEstimableError):
                cost = estimate_without_leaks(evaluation, [finding], edit_count=edit_count).cost
                is_tested = finding.model_uses is not None or finding.is_inconclusive
                finding = replace(finding, cost=cost if is_tested else None)
            if finding.severity == "leak":
                leak_edit_count = max(leak_edit_count, edit_count)
        results.append(finding)
    return results, leak_edit_count


def _test_by_editing(
    evaluation: Evaluation, finding: RowFinding, edit_count: int
) -> tuple[RowFinding, int]:
    """Swap the cue in `edit_count` test images, or more until the result is conclusive."""
    swapper = CueSwapper(evaluation, [finding])
    is_minor = finding.severity == "note" and evaluation.predictor.is_baseline
    rows = swapper.sample_rows(evaluation.split.test, edit_count if is_minor else MAX_EDIT_COUNT)
    if len(rows) < 2 * MIN_IMAGE_COUNT:
        reason = "Not tested: the test set has too few images to edit."
        return replace(finding, reliance=reason), edit_count
    trial = _run_edit_trial(swapper, finding, rows[:edit_count])
    while trial.model_uses is None and edit_count < len(rows):
        edit_count *= 2
        trial = _run_edit_trial(swapper, finding, rows[:edit_count])

    sentences, bars = [], []
    for name, mask in trial.masks_by_edit.items():
        real, sham = (
            evaluation.context.scorer.estimate_rate(
                trial.rows[mask], (after != trial.original)[mask]
            )
            for after in (trial.swapped, trial.sham)
        )
        bars.append(Bar(name, (real, sham)))
        sentences.append(
            f"{name} changes {real.value:.0%} of {mask.sum()} predictions of "
            f"{evaluation.predictor.subject}, and a sham edit {sham.value:.0%}."
        )
    rate = trial.following_rate
    sentences.append(
        f"Beyond the sham edits, {rate.value:z.0%} ({rate.low:z.0%} to {rate.high:z.0%}) follow "
        "the cue."
    )
    exhibits = (
        Chart("Predictions that change", ("real edit", "sham edit"), tuple(bars)),
        _create_edit_gallery(swapper, finding, trial),
    )
    finding = replace(finding, exhibits=(*finding.exhibits, *exhibits))
    return _record_result(finding, trial.model_uses, sentences), edit_count


def _run_edit_trial(swapper: CueSwapper, finding: RowFinding, rows: np.ndarray) -> _EditTrial:
    evaluation, predictor = swapper.evaluation, swapper.evaluation.predictor
    scores = (predictor.predict_scores(rows), *swapper.predict_scores(predictor, rows))
    original, swapped, sham = map(make_decision_rule(evaluation, finding), scores)
    donors, indices = np.array([swapper.select_donor(row) for row in rows]), np.arange(len(rows))
    rate_changes = swapper.rates[:, swapper.states[donors]] - swapper.rates[:, swapper.states[rows]]

    def score_changes(after: np.ndarray) -> np.ndarray:
        """Return 1 for a change toward the class that the new cue indicates, and -1 against it."""
        if finding.label is None or (donors < 0).any():
            return (after != original).astype(float)
        gains = rate_changes[after, indices] - rate_changes[original, indices]
        return np.sign(gains) * (np.abs(gains) > MIN_STATE_PREFERENCE)

    def estimate_following_rate(mask: np.ndarray) -> Estimate:
        statistic = make_weighted_mean(excess[mask])
        return evaluation.context.scorer.estimate_change(rows[mask], statistic)

    excess, all_mask = score_changes(swapped) - score_changes(sham), np.ones(len(rows), bool)
    masks = {"Erasing it": finding.mask[rows], "Pasting it in": ~finding.mask[rows]}
    if finding.repair == "mask" or finding.levels is not None:
        masks = {"Swapping it for another": all_mask}
    masks = {name: mask for name, mask in masks.items() if mask.any()}
    # Among many classes, a pasted cue seldom outweighs the subject, although erasing it matters.
    one_way_rates = [
        estimate_following_rate(m) for m in masks.values() if m.sum() >= MIN_IMAGE_COUNT
    ]
    rate = estimate_following_rate(all_mask)
    is_shown = _exceeds_minimum(rate, MIN_FOLLOWING_RATE) or any(
        _exceeds_minimum(one_way_rate, MIN_ONE_WAY_RATE) for one_way_rate in one_way_rates
    )
    return _EditTrial(
        rows, original, swapped, sham, excess, masks, rate, _decide_reliance(is_shown, rate)
    )


def _create_edit_gallery(swapper: CueSwapper, finding: RowFinding, trial: _EditTrial) -> Gallery:
    data = swapper.context.data
    names = (f"no {finding.label}", finding.label) if data.multilabel else data.classes
    tiles = tuple(
        create_tile(
            swapper.context,
            trial.rows[index],
            f"The prediction is {names[trial.original[index]]} for the original (left), "
            f"{names[trial.swapped[index]]} with the cue swapped (middle), and "
            f"{names[trial.sham[index]]} after the sham edit (right).",
            swapper.render_examples(trial.rows[index]),
        )
        for index in np.argsort(-trial.excess, kind="stable")[:EXAMPLE_COUNT]
    )
    return Gallery("Original, cue swapped, and sham edit", tiles)


def _test_by_comparison(evaluation: Evaluation, finding: RowFinding) -> RowFinding:
    """Compare the predictions for images of one class with and without the cue."""
    context, split, predictor = evaluation.context, evaluation.split, evaluation.predictor
    strata, rows = create_cue_strata(context, [finding]), split.test
    if predictor.is_refittable:
        extra_rows = np.setdiff1d(strata.add_training_rows(split), rows)
        predictor, extra_rows = refit_without_units(evaluation, predictor, extra_rows)
        rows = np.concatenate([rows, extra_rows])
    rows = rows[finding.valid_mask[rows]]
    has_cue, classes = _find_indicative_rows(evaluation, finding)[rows], strata.classes[rows]
    counts = [
        np.bincount(classes[m], minlength=strata.classes.max() + 1) for m in (has_cue, ~has_cue)
    ]
    if np.minimum(*counts).sum() < MIN_IMAGE_COUNT:
        reason = "Not tested: too few held-out images of one class differ in this cue."
        return replace(finding, reliance=reason)

    code = 1 if context.data.multilabel else context.data.classes.index(str(finding.label))
    is_predicted = make_decision_rule(evaluation, finding)(predictor.predict_scores(rows)) == code
    counter = ContingencyCounter(has_cue[:, None], context.units[rows], classes)
    tables = counter(is_predicted[:, None])
    change = tables.estimate_rate_difference(0)
    is_shown = (
        _exceeds_minimum(change, MIN_FOLLOWING_RATE)
        and tables.compute_p_value(0) < COMPARISON_ALPHA
    )
    sentence = (
        f"Among images of one class, this cue changes how often {predictor.subject} predicts "
        f"{finding.label} by {100 * change.value:+z.0f} points ({100 * change.low:+z.0f} to "
        f"{100 * change.high:+z.0f}). The cue was not edited, so the cause may be something that "
        "is correlated with it."
    )
    return _record_result(finding, _decide_reliance(is_shown, change), [sentence])


def _add_disagreement_accuracy(evaluation: Evaluation, finding: RowFinding) -> RowFinding:
    """Add the accuracy on the test images whose cue indicates their class, and on the others."""
    context, rows = evaluation.context, evaluation.split.test
    rows = rows[finding.valid_mask[rows]]
    is_member = context.data.targets[rows, context.data.classes.index(str(finding.label))]
    agrees = _find_indicative_rows(evaluation, finding)[rows] == is_member
    if finding.repair == "mask" or is_regression(context.data) or agrees.all() or not agrees.any():
        return finding
    predictions = make_decision_rule(evaluation, finding)(evaluation.predictor.predict_scores(rows))
    is_correct = predictions == encode_classes(context, [finding])[rows]
    agreeing, disagreeing = (
        context.scorer.estimate_rate(rows[mask], is_correct[mask]) for mask in (agrees, ~agrees)
    )
    bars = (Bar("Cue and label agree", (agreeing,)), Bar("They disagree", (disagreeing,)))
    return replace(
        finding,
        reliance=f"{finding.reliance} {capitalize_first(evaluation.predictor.subject)} is right on "
        f"{disagreeing.value:.0%} of the {(~agrees).sum():,} test images where cue and label "
        f"disagree, and on {agreeing.value:.0%} of the others.",
        exhibits=(*finding.exhibits, Chart("Accuracy on the test set", ("accuracy",), bars)),
    )


def _find_indicative_rows(evaluation: Evaluation, finding: RowFinding) -> np.ndarray:
    """Return whether each image's state is more common in the finding's class than outside it."""
    data, states = evaluation.context.data, finding.states
    is_member = data.targets[:, data.classes.index(str(finding.label))]
    outside, inside = compute_state_rates(evaluation.context, is_member.astype(int), states)[:2]
    return (inside > outside)[states] & finding.valid_mask


def _exceeds_minimum(rate: Estimate, minimum: float) -> bool:
    return rate.low > 0 and rate.value >= minimum


def _decide_reliance(is_shown: bool, rate: Estimate) -> bool | None:
    """Return None if reliance is neither shown nor ruled out."""
    return is_shown if is_shown or rate.high < LARGE_FOLLOWING_RATE else None


def _record_result(
    finding: RowFinding, model_uses: bool | None, sentences: list[str]
) -> RowFinding:
    if model_uses is None:
        sentences = [*sentences, "This is inconclusive: the interval includes a large effect."]
    return replace(
        finding,
        model_uses=model_uses,
        is_inconclusive=model_uses is None,
        reliance=" ".join(sentences),
    )
