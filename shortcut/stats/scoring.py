"""The scores shared by training, ablations and the model assessment."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from shortcut.schema import Estimate
from shortcut.stats.metrics import (
    Z_95,
    Statistic,
    bootstrap_statistic,
    estimate_proportion,
    make_balanced_accuracy,
    make_mean_auc,
    make_weighted_mean,
)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Score predictions on subsets of a dataset, with 95% intervals clustered by unit.

    In every method, `rows` holds image indices and scores have shape (len(rows), n_classes).

    Parameters
    ----------
    targets : ndarray of bool, shape (n_images, n_classes)
        Class membership.
    units : ndarray of int, shape (n_images,)
        Code of each image's independent unit, usually its patient.
    multilabel : bool
        Whether the metric is mean AUC instead of balanced accuracy.
    seed : int, default 0
        Seed of the bootstrap.
    """

    targets: np.ndarray
    units: np.ndarray
    multilabel: bool
    seed: int = 0
    higher_is_better: ClassVar[bool] = True

    @property
    def metric(self) -> str:
        """Display name of the metric."""
        return "mean AUC" if self.multilabel else "balanced accuracy"

    def __call__(self, rows: np.ndarray, scores: np.ndarray) -> Estimate:
        """Return the metric of `scores` on `rows`."""
        return self.estimate_score(rows, self.make_statistic(rows, scores))

    def get_chance_level(self, rows: np.ndarray) -> float:
        """Return the expected metric of a random classifier on `rows`."""
        return 0.5 if self.multilabel else 1 / int(self.targets[rows].any(axis=0).sum())

    def can_score(self, rows: np.ndarray) -> bool:
        """Return whether any class has both positives and negatives in `rows`."""
        targets = self.targets[rows]
        return bool((targets.any(axis=0) & ~targets.all(axis=0)).any())

    def make_statistic(self, rows: np.ndarray, scores: np.ndarray) -> Statistic:
        """Return the metric of `scores` as a function of image weights."""
        make_metric = make_mean_auc if self.multilabel else make_balanced_accuracy
        return make_metric(self.targets[rows], scores)

    def bootstrap_interval(self, rows: np.ndarray, statistic: Statistic) -> Estimate:
        """Return `statistic` on `rows` with its bootstrap interval."""
        return bootstrap_statistic(statistic, self.units[rows], self.seed)

    def estimate_score(
        self, rows: np.ndarray, statistic: Statistic, weights: np.ndarray | None = None
    ) -> Estimate:
        """Return a `statistic` in [0, 1] on `rows`, with optional sample `weights`."""
        weights = np.ones(len(rows)) if weights is None else weights
        bootstrap = self.bootstrap_interval(
            rows, lambda resample_weights: statistic(resample_weights * weights).clip(0, 1)
        )
        return self.widen_interval(bootstrap, rows, weights)

    def estimate_rate(self, rows: np.ndarray, flags: np.ndarray) -> Estimate:
        """Return the fraction of `rows` for which `flags` is true."""
        # As for multi-label data, the effective size is not balanced by class.
        return replace(self, multilabel=True).estimate_score(rows, make_weighted_mean(flags))

    def widen_interval(
        self, bootstrap: Estimate, rows: np.ndarray, weights: np.ndarray
    ) -> Estimate:
        """Include the Wilson interval, since a bootstrap's has zero width at a perfect score."""
        wilson = estimate_proportion(bootstrap.value, self._compute_effective_size(rows, weights))
        return Estimate(
            bootstrap.value, min(bootstrap.low, wilson.low), max(bootstrap.high, wilson.high)
        )

    def estimate_change(self, rows: np.ndarray, statistic: Statistic) -> Estimate:
        """Return a paired difference, `statistic`, on `rows`.

        The bootstrap interval excludes 0 after a single changed prediction, so the variance of
        one more discordant pair in each direction is added.
        """
        bootstrap = self.bootstrap_interval(rows, statistic)
        value = bootstrap.value
        extra_margin = Z_95 * 2**0.5 / self._compute_effective_size(rows, np.ones(len(rows)))
        margins = np.hypot([value - bootstrap.low, bootstrap.high - value], extra_margin)
        low, high = np.clip([value - margins[0], value + margins[1]], -1, 1).tolist()
        return Estimate(value, min(low, value), max(high, value))

    def estimate_difference(
        self, rows: np.ndarray, scores: np.ndarray, baseline_scores: np.ndarray
    ) -> Estimate:
        """Return the metric of `scores` minus that of `baseline_scores`, on the same `rows`."""
        statistic = self.make_statistic(rows, scores)
        baseline = self.make_statistic(rows, baseline_scores)
        return self.estimate_change(rows, lambda weights: statistic(weights) - baseline(weights))

    def _compute_effective_size(self, rows: np.ndarray, weights: np.ndarray) -> float:
        """Return Kish's effective sample size, from each unit's total weight in the metric."""
        if not self.multilabel:
            classes = self.targets[rows].argmax(axis=1)
            weights = weights / np.bincount(classes, weights)[classes]
        unit_fractions = np.bincount(self.units[rows], weights) / weights.sum()
        return float(1 / (unit_fractions**2).sum())


@dataclass(frozen=True, eq=False)
class RegressionScorer:
    """The methods of `Scorer` for a continuous label. Scores have shape (len(rows), 1).

    `values` has each image's label, and the metric is in its units.
    """

    values: np.ndarray
    units: np.ndarray
    seed: int = 0
    metric: ClassVar[str] = "mean absolute error"
    higher_is_better: ClassVar[bool] = False

    def __call__(self, rows: np.ndarray, scores: np.ndarray) -> Estimate:
        return self.estimate_score(rows, self.make_statistic(rows, scores))

    def get_chance_level(self, rows: np.ndarray) -> float:
        """Return the error of the best constant prediction, the median."""
        return float(np.abs(self.values[rows] - np.median(self.values[rows])).mean())

    def can_score(self, rows: np.ndarray) -> bool:
        return len(np.unique(self.values[rows])) > 1

    def make_statistic(self, rows: np.ndarray, scores: np.ndarray) -> Statistic:
        return make_weighted_mean(np.abs(scores[:, 0] - self.values[rows]))

    def bootstrap_interval(self, rows: np.ndarray, statistic: Statistic) -> Estimate:
        return bootstrap_statistic(statistic, self.units[rows], self.seed)

    def estimate_score(
        self, rows: np.ndarray, statistic: Statistic, weights: np.ndarray | None = None
    ) -> Estimate:
        factors = 1 if weights is None else weights
        return self.bootstrap_interval(rows, lambda resampled: statistic(resampled * factors))

    def widen_interval(
        self, bootstrap: Estimate, rows: np.ndarray, weights: np.ndarray
    ) -> Estimate:
        return bootstrap

    def estimate_change(self, rows: np.ndarray, statistic: Statistic) -> Estimate:
        return self.bootstrap_interval(rows, statistic)

    def estimate_difference(
        self, rows: np.ndarray, scores: np.ndarray, baseline_scores: np.ndarray
    ) -> Estimate:
        statistic = self.make_statistic(rows, scores)
        baseline = self.make_statistic(rows, baseline_scores)
        return self.estimate_change(rows, lambda weights: statistic(weights) - baseline(weights))
