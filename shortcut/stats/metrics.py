"""Weighted classification metrics and 95% confidence intervals."""

from collections.abc import Callable

import numpy as np

from shortcut.schema import Estimate

Statistic = Callable[[np.ndarray], np.ndarray]
"""Maps image weights of shape (n_resamples, n_images) to one value per resample."""

Z_95 = 1.96
"""The standard normal quantile of a two-sided 95% interval."""
RESAMPLE_COUNT = 400
RESAMPLE_BATCH_SIZE = 50


def bootstrap_statistic(statistic: Statistic, units: np.ndarray, seed: int = 0) -> Estimate:
    """Return `statistic` with its 95% interval from a Bayesian bootstrap over `units`.

    The images of a unit share one weight. Weights are positive, so no resample loses a rare class.
    """
    unique_units, unit_codes = np.unique(units, return_inverse=True)
    rng = np.random.default_rng(seed)
    value = float(statistic(np.ones((1, len(units))))[0])
    batches = [
        statistic(rng.exponential(size=(RESAMPLE_BATCH_SIZE, len(unique_units)))[:, unit_codes])
        for _ in range(RESAMPLE_COUNT // RESAMPLE_BATCH_SIZE)
    ]
    low, high = np.quantile(np.concatenate(batches), [0.025, 0.975])
    return Estimate(value, min(float(low), value), max(float(high), value))


def make_weighted_mean(values: np.ndarray) -> Statistic:
    """Return the mean of `values`, of shape (n_images,), as a function of image weights."""
    return lambda weights: weights @ values / np.maximum(weights.sum(axis=1), 1e-12)


def make_balanced_accuracy(targets: np.ndarray, scores: np.ndarray) -> Statistic:
    """Return the mean recall of the classes present, as a function of image weights.

    `targets` (bool) and `scores` have shape (n_images, n_classes).
    """
    is_correct = targets[np.arange(len(targets)), scores.argmax(axis=1)]
    membership = targets[:, targets.any(axis=0)].astype(float)

    def compute_balanced_accuracy(weights: np.ndarray) -> np.ndarray:
        class_weights = weights @ membership
        recalls = (weights * is_correct) @ membership / np.maximum(class_weights, 1e-12)
        return recalls.sum(axis=1) / np.maximum((class_weights > 0).sum(axis=1), 1)

    return compute_balanced_accuracy


def make_mean_auc(targets: np.ndarray, scores: np.ndarray) -> Statistic:
    """Return the mean one-vs-rest ROC AUC, as a function of image weights.

    `targets` (bool) and `scores` have shape (n_images, n_classes). Classes without both positives
    and negatives are skipped; if none remains, the value is 0.5.
    """
    class_indices = np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0))
    statistics = [_make_auc(targets[:, index], scores[:, index]) for index in class_indices]

    def compute_mean_auc(weights: np.ndarray) -> np.ndarray:
        if not statistics:
            return np.full(len(weights), 0.5)
        return np.mean([compute_auc(weights) for compute_auc in statistics], axis=0)

    return compute_mean_auc


def estimate_proportion(rate: float, count: float) -> Estimate:
    """Return `rate` with its 95% Wilson score interval, from `count` independent observations.

    `count` may be an effective sample size, which `scipy.stats.binomtest` does not accept.
    """
    if count <= 0:
        return Estimate(float(rate), 0.0, 1.0)
    shrinkage = Z_95**2 / count
    center = (rate + shrinkage / 2) / (1 + shrinkage)
    margin = np.sqrt(max(shrinkage * rate * (1 - rate), 0) + shrinkage**2 / 4) / (1 + shrinkage)
    return Estimate(float(rate), float(max(center - margin, 0)), float(min(center + margin, 1)))


def _make_auc(positive_mask: np.ndarray, scores: np.ndarray) -> Statistic:
    """Return the weighted Mann-Whitney AUC of one class. Tied pairs count half."""
    order = np.argsort(scores)
    _, tie_starts = np.unique(scores[order], return_index=True)

    def compute_auc(weights: np.ndarray) -> np.ndarray:
        positives, negatives = (
            np.add.reduceat((weights * mask)[:, order], tie_starts, axis=1)
            for mask in (positive_mask, ~positive_mask)
        )
        concordant_weight = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
        return concordant_weight / np.maximum(positives.sum(axis=1) * negatives.sum(axis=1), 1e-12)

    return compute_auc
