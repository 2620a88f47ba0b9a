"""Estimate the score that a model would have without some leaks.

The headline and every finding's cost come from `estimate_without_leaks`, so with a single leak
the cost is exactly the reported score minus the expected one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shortcut.assessment.baselines import fit_tuned_baseline, refit_heads
from shortcut.assessment.cue_strata import MIN_CLASS_COVERAGE, create_cue_strata
from shortcut.assessment.cue_swaps import CueSwapper, is_editable
from shortcut.assessment.evaluation import Evaluation, apply_threshold
from shortcut.assessment.predictors import Predictor
from shortcut.groups.nouns import get_group_noun
from shortcut.schema import Estimate, RowFinding
from shortcut.stats.metrics import Statistic
from shortcut.utils.text import format_list

FOLD_COUNT = 4
MIN_UNIT_COUNT = 10
MIN_TRAINING_FRACTION = 1 / 4
"""A fold is not scored if less of the training split is unrelated to it."""

type _Term = tuple[int, np.ndarray, np.ndarray | float, Statistic]
"""A summand of an estimate: its sign, its rows, their weights, and the statistic of those."""


class NotEstimableError(Exception):
    """The data has too few images that are free of the leaks. The message says which."""


@dataclass(frozen=True)
class Counterfactual:
    """The `score` without the leaks, their `cost`, and the `steps` of the estimate as clauses."""

    score: Estimate
    cost: Estimate
    steps: tuple[str, ...]


def estimate_without_leaks(
    evaluation: Evaluation,
    cues: Sequence[RowFinding] = (),
    seen_rows: np.ndarray | None = None,
    edit_count: int = 0,
) -> Counterfactual:
    """Make `cues` independent of the label, and hide the units of `seen_rows` from the model.

    Editable cues are swapped in `edit_count` images, and the others are balanced by reweighting.
    """
    context, split, scorer = evaluation.context, evaluation.split, evaluation.scorer
    noun, steps = get_group_noun(context.data), []
    edited = [finding for finding in cues if is_editable(evaluation, finding)]
    weighted = [finding for finding in cues if finding not in edited]
    predictor, rows, terms = evaluation.predictor, split.test, list[_Term]()
    if seen_rows is not None and len(seen_rows):
        predictor, rows, terms = _exclude_seen_units(evaluation, seen_rows)
        action = "scored only on images of unseen" if predictor is evaluation.predictor else ""
        steps.append(f"{predictor.subject} was {action or 'refitted without the test'} {noun}s")
        if not _is_representative(evaluation, rows):
            raise NotEstimableError(
                f"Too few test images are of {noun}s that {predictor.subject} has not seen. "
                f"Split by {noun} with `shortcut split`, and train again."
            )

    weights = np.ones(len(rows))
    if weighted:
        strata = create_cue_strata(context, weighted)
        if predictor.is_refittable:
            extra_rows = np.setdiff1d(strata.add_training_rows(split), split.test)
            predictor, extra_rows = refit_without_units(evaluation, predictor, extra_rows)
            rows = np.concatenate([rows, extra_rows])
        rows, weights = strata.balance_rows(rows)
        if not _is_representative(evaluation, rows):
            raise NotEstimableError(
                f"Class and cue ({_list_cues(weighted)}) almost never disagree, and the cue "
                "cannot be edited, so this data cannot show the score without it."
            )
        steps.append(f"images were reweighted until every class is alike in {_list_cues(weighted)}")
        if extra_count := np.isin(rows, split.train).sum():
            steps.append(f"{extra_count:,} cross-validated training images filled the rarest cells")
    terms.append((1, rows, weights, scorer.make_statistic(rows, predictor.predict_scores(rows))))
    if edited:
        steps.append(f"each image was given the {_list_cues(edited)} of others, of any class")
        change = CueSwapper(evaluation, edited).make_score_change(predictor, rows, edit_count)
        terms.append((1, rows, weights, change))
    return Counterfactual(*_estimate_sum(evaluation, terms, rows, weights), tuple(steps))


def refit_without_units(
    evaluation: Evaluation, baseline: Predictor, rows: np.ndarray
) -> tuple[Predictor, np.ndarray]:
    """Return a baseline that has not seen the units of `rows`, and the rows for which it exists."""
    fits = _plan_fits(evaluation, rows)
    scored_rows = np.concatenate([rows[:0], *(fold for fold, _ in fits)])
    return refit_heads(baseline, fits), scored_rows


def _plan_fits(evaluation: Evaluation, rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Divide `rows` into folds by unit, each with the training rows of the other units."""
    split = evaluation.split
    if not len(rows):
        return []
    folds = (evaluation.context.sampler.assign_quantiles(rows, split.units) * FOLD_COUNT).astype(
        int
    )
    fits = [
        (fold_rows, split.train[~split.find_related(split.train, fold_rows)])
        for fold_rows in (rows[folds == fold] for fold in np.unique(folds))
    ]
    return [fit for fit in fits if len(fit[1]) >= MIN_TRAINING_FRACTION * len(split.train)]


def _exclude_seen_units(
    evaluation: Evaluation, seen_rows: np.ndarray
) -> tuple[Predictor, np.ndarray, list[_Term]]:
    """Return a predictor, the test rows whose units it has not seen, and a correction to add."""
    context, split, predictor = evaluation.context, evaluation.split, evaluation.predictor
    unseen_rows = np.setdiff1d(split.test, seen_rows)
    if predictor.is_refittable:
        refitted, refitted_rows = refit_without_units(evaluation, predictor, seen_rows)
        rows = np.union1d(unseen_rows, refitted_rows)
        # A smaller training set scores lower for that reason alone. That loss is measured by
        # dropping as many unrelated images, and is added back.
        control = refit_heads(predictor, _plan_control_fits(evaluation, seen_rows))
        correction: list[_Term] = [
            (sign, rows, 1.0, evaluation.scorer.make_statistic(rows, model.predict_scores(rows)))
            for sign, model in ((1, predictor), (-1, control))
            if len(rows)
        ]
        return refitted, rows, correction
    if not predictor.is_baseline or len(unseen_rows) >= len(seen_rows):
        return predictor, unseen_rows, []
    # Too few test images are left, so the baseline is fine-tuned again without half of the rest.
    is_moved = context.sampler.assign_quantiles(seen_rows, split.units) < 0.5
    rows = np.union1d(unseen_rows, seen_rows[is_moved])
    train, val = (subset[~split.find_related(subset, rows)] for subset in (split.train, split.val))
    if not evaluation.scorer.can_score(train):
        return predictor, unseen_rows, []
    retrained = fit_tuned_baseline(context, replace(split, train=train, val=val))
    return apply_threshold(retrained), rows, []


def _plan_control_fits(
    evaluation: Evaluation, seen_rows: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Keep each fold's related images, and drop as many others, matched by label if possible."""
    context, train_rows, fits = evaluation.context, evaluation.split.train, []
    labels, rng = context.data.images["label"], np.random.default_rng(context.settings.seed)
    for fold_rows, unrelated_rows in _plan_fits(evaluation, seen_rows):
        related_labels = labels.iloc[np.setdiff1d(train_rows, unrelated_rows)]
        shuffled = labels.iloc[rng.permutation(unrelated_rows)]
        quotas = shuffled.map(related_labels.value_counts()).fillna(0)
        is_surplus = (shuffled.groupby(shuffled).cumcount() >= quotas).to_numpy()
        dropped_rows = shuffled.index[np.argsort(is_surplus, kind="stable")][: len(related_labels)]
        fits.append((fold_rows, np.setdiff1d(train_rows, dropped_rows)))
    return fits


def _estimate_sum(
    evaluation: Evaluation, terms: Sequence[_Term], rows: np.ndarray, weights: np.ndarray
) -> tuple[Estimate, Estimate]:
    """Return the sum of `terms`, and its paired difference from the reported score."""
    scorer, test_rows = evaluation.scorer, evaluation.split.test
    all_rows = pd.Index(np.union1d(test_rows, rows))
    reported = scorer.make_statistic(test_rows, evaluation.predictor.predict_scores(test_rows))

    def compute_score(resampled: np.ndarray) -> np.ndarray:
        values = [
            sign * statistic(resampled[:, all_rows.get_indexer(term_rows)] * term_weights)
            for sign, term_rows, term_weights, statistic in terms
        ]
        return np.sum(values, axis=0).clip(0, 1 if scorer.higher_is_better else None)

    def compute_cost(resampled: np.ndarray) -> np.ndarray:
        test_weights = resampled[:, all_rows.get_indexer(test_rows)]
        return evaluation.sign * (reported(test_weights) - compute_score(resampled))

    score = scorer.bootstrap_interval(all_rows.to_numpy(), compute_score)
    cost = scorer.estimate_change(all_rows.to_numpy(), compute_cost)
    return scorer.widen_interval(score, rows, weights), cost


def _is_representative(evaluation: Evaluation, rows: np.ndarray) -> bool:
    """Return whether `rows` have enough units, and most of the test set's classes."""
    context, test_rows = evaluation.context, evaluation.split.test
    class_count, test_class_count = (
        context.data.targets[subset].any(axis=0).sum() for subset in (rows, test_rows)
    )
    return (
        context.count_units(rows) >= min(MIN_UNIT_COUNT, context.count_units(test_rows))
        and class_count >= MIN_CLASS_COVERAGE * test_class_count
        and evaluation.scorer.can_score(rows)
    )


def _list_cues(findings: Iterable[RowFinding]) -> str:
    return format_list(list(dict.fromkeys(finding.cue.replace("_", " ") for finding in findings)))
