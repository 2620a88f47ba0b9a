"""Test whether a cue predicts the label on unseen units (patients), by prequential validation.

Units are assigned to ordered folds. Each fold is predicted by a rule fitted on the earlier folds
only, so under the null hypothesis the folds' 2x2 tables are conditionally independent. They
combine into one exact stratified test, with no permutations. A binary cue needs no fitting, so
it is evaluated on every unit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shortcut.schema import Estimate
from shortcut.stats.contingency import ContingencyCounter, ContingencyTables
from shortcut.stats.rules import (
    Cue,
    Rule,
    fit_category_rule,
    fit_linear_rule,
    fit_range_rule,
    format_category,
)

AUDIT_ALPHA = 0.02
"""Family-wise error rate: the fraction of clean datasets on which an audit may report any cue."""

FOLD_COUNT = 5
TARGET_POWER = 0.8

MIN_RATE_DIFFERENCE = 0.2
"""A large effect: the rule's rate in a class minus its rate in the other classes."""
# A cue that is nearly exclusive to a class identifies its images even if they are few.
MIN_EXCLUSIVE_ODDS_RATIO = 6.0
MIN_EXCLUSIVE_RATE_DIFFERENCE, MIN_RARE_RATE_DIFFERENCE = 0.1, 0.02

EffectSize = Literal["none", "weak", "rare", "large"]
"""Not significant; significant but small; exclusive to a class but rare in it; large."""
EFFECT_SIZES: tuple[EffectSize, ...] = get_args(EffectSize)

# Larger datasets are subsampled: more images add time but no power at the minimum effect size.
SUBSAMPLE_SIZE = 12_000
MIN_SUBSAMPLE_UNITS_PER_CLASS = 300

RuleFitter = Callable[[np.ndarray, np.ndarray, np.ndarray], Rule]
"""Fits a rule to (values, targets, weights)."""


@dataclass(frozen=True, eq=False)
class Power:
    """The units that have a value, and each class's smallest detectable rate difference."""

    unit_count: int
    detectable_differences: np.ndarray

    @property
    def is_sufficient(self) -> bool:
        """Whether a cue that coincides with some class would be detected."""
        return bool(self.detectable_differences.min(initial=1) < 1)


@dataclass(frozen=True, eq=False)
class Association:
    """The association between a cue and the class that it predicts best.

    Attributes
    ----------
    cue : Cue
        The tested cue.
    target : int
        Index of the class.
    effect_size : {"none", "weak", "rare", "large"}
        "none" unless `p_value` passes the corrected alpha.
    rate_difference : Estimate
        The rule's rate in class `target` minus its rate elsewhere, on held-out units. It can be
        significantly negative only for a binary cue.
    p_value : float
        One-sided mid-p value, before correction for multiple tests.
    rule : str
        Description of the rule, such as "at least 3.5"; empty if there is none.
    rule_mask : ndarray of bool, shape (n_images,)
        Images for which the rule is true.
    valid_mask : ndarray of bool, shape (n_images,)
        Images for which the cue was measured.
    power : Power
    split : str
        The split in which the association was found; "" for the whole dataset.
    """

    cue: Cue
    target: int
    effect_size: EffectSize
    rate_difference: Estimate
    p_value: float
    rule: str
    rule_mask: np.ndarray
    valid_mask: np.ndarray
    power: Power
    split: str = ""

    @property
    def is_significant(self) -> bool:
        return self.effect_size != "none"

    @property
    def strength(self) -> Estimate:
        """Magnitude of `rate_difference`, from 0 to 1; 0 if a fitted rule's is negative."""
        difference = self.rate_difference
        sign = -1 if difference.value < 0 and self.p_value < 1 else 1
        bounds = sorted([sign * difference.low, sign * difference.high])
        return Estimate(*np.clip([sign * difference.value, *bounds], 0, 1).tolist())


class AssociationTest:
    """Test cues against class labels.

    Parameters
    ----------
    targets : ndarray of bool, shape (n_images, n_classes)
        Class membership.
    units : ndarray of int, shape (n_images,)
        Non-negative code of each image's independent unit, usually its patient.
    row_mask : ndarray of bool, shape (n_images,), optional
        Images to include. By default, all.
    strata : ndarray of int, shape (n_images,), optional
        If given, images are compared only within their stratum.
    seed : int, default 0
        Seed of the fold assignment.

    Examples
    --------
    >>> labels = np.arange(100) % 2
    >>> test = AssociationTest(np.eye(2, dtype=bool)[labels], units=np.arange(100))
    >>> (association,) = test([Cue("ruler", labels == 1, "flag")])
    >>> association.is_significant, association.target
    (True, 1)
    """

    def __init__(
        self,
        targets: np.ndarray,
        units: np.ndarray,
        *,
        row_mask: np.ndarray | None = None,
        strata: np.ndarray | None = None,
        seed: int = 0,
    ) -> None:
        self.targets, self.units = targets, units
        self._strata = np.zeros_like(units) if strata is None else strata
        self._folds, subsample_mask = _assign_folds(targets, units, np.random.default_rng(seed))
        self._included_mask = subsample_mask if row_mask is None else subsample_mask & row_mask
        # A unit's total weight is the square root of its size, so that none dominates a rule.
        self._weights = np.bincount(units)[units] ** -0.5
        self._all_unit_counts = self._count_units(self._included_mask)

    def __call__(self, cues: Sequence[Cue], alpha: float = AUDIT_ALPHA) -> list[Association]:
        """Test each of `cues`, with a family-wise error rate of at most `alpha`."""
        return [self._test_cue(cue, alpha / len(cues)) for cue in cues]

    def estimate_power(self, alpha: float, valid_mask: np.ndarray | None = None) -> Power:
        """Approximate what is detected at `TARGET_POWER`, for a cue measured on `valid_mask`."""
        if valid_mask is None or valid_mask.all():
            unit_count, class_counts = self._all_unit_counts
        else:
            unit_count, class_counts = self._count_units(self._included_mask & valid_mask)
        # 0.25 is the maximum variance of a binary variable. The first fold is never evaluated.
        variance = (0.25 / class_counts.clip(0.1)).sum(axis=1) * FOLD_COUNT / (FOLD_COUNT - 1)
        z_score = ndtri(1 - alpha / max(len(class_counts), 1)) + ndtri(TARGET_POWER)
        return Power(unit_count, np.maximum(z_score * variance**0.5, MIN_RATE_DIFFERENCE))

    def _count_units(self, mask: np.ndarray) -> tuple[int, np.ndarray]:
        """Count the units in `mask`: in all, and inside and outside each class (n_classes, 2)."""
        masks = [mask, *(mask & m for members in self.targets.T for m in (members, ~members))]
        total, *counts = (np.count_nonzero(np.bincount(self.units[m])) for m in masks)
        return int(total), np.reshape(counts, (-1, 2))

    def _test_cue(self, cue: Cue, alpha: float) -> Association:
        rows, values, fitter, description = _encode_cue(cue, len(self.units))
        valid_mask, rule_mask = np.zeros((2, len(self.units)), dtype=bool)
        valid_mask[rows] = True
        power = self.estimate_power(alpha, valid_mask)
        included = self._included_mask[rows]
        folds = np.where(included, self._folds[rows], -1)
        if len(np.unique(folds[included])) < 2 or (values[included] == values[included][0]).all():
            result = _ClassResult(0, "none", Estimate(0, -1, 1), 1)
            return Association(cue, *result, description, rule_mask, valid_mask, power)

        targets, units, strata = self.targets[rows], self.units[rows], self._strata[rows]
        if fitter is None:
            counter = ContingencyCounter(targets[included], units[included], strata[included])
            result = _select_class(counter(values[included, None]), alpha, two_sided=True)
            rule_mask[rows] = values
            return Association(cue, *result, description, rule_mask, valid_mask, power)

        def fit_rule(train_mask: np.ndarray) -> Rule:
            return fitter(values[train_mask], targets[train_mask], self._weights[rows[train_mask]])

        first_fold, *later_folds = np.unique(folds[included])
        predictions = np.zeros_like(targets)
        for fold in later_folds:
            rule = fit_rule(included & (folds < fold))
            predictions[folds == fold] = rule.predict(values[folds == fold])
        evaluated = folds > first_fold
        fold_strata = strata * FOLD_COUNT + folds
        counter = ContingencyCounter(targets[evaluated], units[evaluated], fold_strata[evaluated])
        result = _select_class(counter(predictions[evaluated]), alpha, two_sided=False)
        if result.effect_size != "none" and cue.form == "block":
            # A linear probe can memorize its training labels, so keep predictions out of sample.
            predictions[~evaluated] = fit_rule(evaluated).predict(values[~evaluated])
        elif result.effect_size != "none":
            rule = fit_rule(included)
            predictions, description = rule.predict(values), rule.describe(result.target)
        rule_mask[rows] = predictions[:, result.target]
        return Association(cue, *result, description, rule_mask, valid_mask, power)


class _EncodedCue(NamedTuple):
    """A cue's values at the `rows` where it was measured. A binary cue has no `fitter`."""

    rows: np.ndarray
    values: np.ndarray
    fitter: RuleFitter | None = None
    description: str = ""


class _ClassResult(NamedTuple):
    """The fields of `Association` that follow from the contingency tables, in the same order."""

    target: int
    effect_size: EffectSize
    rate_difference: Estimate
    p_value: float


def _encode_cue(cue: Cue, image_count: int) -> _EncodedCue:
    """Drop missing numbers and select a fitter. A two-valued cue becomes a flag for the rarer."""
    rows = np.arange(image_count) if cue.rows is None else np.asarray(cue.rows)
    values = np.asarray(cue.values)
    if cue.form == "flag":
        return _EncodedCue(rows, values.astype(bool))
    if cue.form == "block":
        return _EncodedCue(rows, values, fit_linear_rule)
    if cue.form == "number":
        finite_mask = np.isfinite(values)
        rows, values = rows[finite_mask], values[finite_mask].astype(float)
    codes, categories = pd.factorize(values, use_na_sentinel=False)
    if len(categories) == 2:
        minority_code = np.bincount(codes).argmin()
        format_value = cue.format_value if cue.form == "number" else format_category
        description = format_value(categories[minority_code])
        return _EncodedCue(rows, codes == minority_code, description=description)
    if cue.form == "number":
        return _EncodedCue(rows, values, partial(fit_range_rule, cue=cue))
    return _EncodedCue(rows, codes, partial(fit_category_rule, categories=categories))


def _assign_folds(
    targets: np.ndarray, units: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's fold and the subsample mask, stratifying units by their rarest class."""
    class_count = targets.shape[1]
    class_ranks = targets.sum(axis=0).argsort().argsort()
    unit_strata = np.full(units.max() + 1, class_count)
    np.minimum.at(
        unit_strata,
        units,
        np.where(targets, class_ranks, class_count).min(axis=1, initial=class_count),
    )
    order = np.lexsort((rng.random(len(unit_strata)), unit_strata))
    positions = order.argsort()
    positions_in_stratum = positions - np.searchsorted(unit_strata[order], unit_strata)
    max_units_per_class = max(SUBSAMPLE_SIZE // max(class_count, 1), MIN_SUBSAMPLE_UNITS_PER_CLASS)
    subsample_mask = (positions_in_stratum < max_units_per_class) | (len(units) <= SUBSAMPLE_SIZE)
    return (positions % FOLD_COUNT)[units], subsample_mask[units]


def _select_class(tables: ContingencyTables, alpha: float, *, two_sided: bool) -> _ClassResult:
    """Return the best significant class, else the best class. `alpha` covers all the classes."""
    inside_rates, outside_rates = tables.compute_rates()
    differences = inside_rates - outside_rates
    class_count = len(differences)
    # With two complementary classes, testing both classes already covers both directions.
    is_binary = class_count == 2 and np.allclose(tables.inside[:, 0], tables.outside[:, 1])
    alpha /= class_count * (2 if two_sided and not is_binary else 1)

    sizes = np.abs(differences) if two_sided else differences
    high, low = np.maximum(inside_rates, outside_rates), np.minimum(inside_rates, outside_rates)
    is_exclusive = high * (1 - low) >= MIN_EXCLUSIVE_ODDS_RATIO * low * (1 - high)
    is_large = sizes >= np.where(is_exclusive, MIN_EXCLUSIVE_RATE_DIFFERENCE, MIN_RATE_DIFFERENCE)
    is_rare = is_exclusive & (sizes >= MIN_RARE_RATE_DIFFERENCE)
    grades = np.select([is_large, is_rare, sizes > 0], [3, 2, 1], 0)  # indices of EFFECT_SIZES

    # Among equivalent rules, prefer the one that is frequent in its class and rare elsewhere.
    ranking = np.lexsort((-sizes * (1 - outside_rates), differences <= 0))
    for target in sorted(ranking[grades[ranking] > 0].tolist(), key=lambda index: -grades[index]):
        if (p_value := tables.compute_p_value(target)) <= alpha:
            difference = tables.estimate_rate_difference(target)
            return _ClassResult(target, EFFECT_SIZES[grades[target]], difference, p_value)
    target = int(ranking[0])
    p_value = tables.compute_p_value(target) if sizes[target] > 0 else 1.0
    return _ClassResult(target, "none", tables.estimate_rate_difference(target), p_value)
