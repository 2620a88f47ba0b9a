"""A linear probe fitted by ridge regression in closed form."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

STD_FLOOR_FRACTION = 0.05
"""Fraction of the median added to each standard deviation, so sparse features are not amplified."""
ABSENT_CLASS_INTERCEPT = -1e3
"""Intercept that keeps a class with no training images from being predicted."""


@dataclass(frozen=True)
class RidgeProbe:
    """One-vs-rest linear classifier with threshold 0. Typical scores are about +1 and -1.

    Attributes
    ----------
    coefficients : ndarray, shape (n_features, n_classes)
    intercept : ndarray, shape (n_classes,)
    """

    coefficients: np.ndarray
    intercept: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return scores of shape (n_images, n_classes)."""
        return features.astype(np.float32) @ self.coefficients + self.intercept


def fit_ridge(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> RidgeProbe:
    """Fit all classes at once, on standardized features with a penalty of `n_features`.

    Parameters
    ----------
    features : ndarray, shape (n_images, n_features)
    targets : ndarray of bool, shape (n_images, n_classes)
    weights : ndarray, shape (n_images,), optional
        Sample weights. By default, uniform.

    Returns
    -------
    RidgeProbe
        A probe for unstandardized features.
    """
    weights = np.ones(len(features)) if weights is None else weights / weights.mean()
    weight_fractions = (weights / weights.sum()).astype(np.float32)
    sqrt_weights = np.sqrt(weights, dtype=np.float32)[:, None]

    x, mean, std = standardize_features(features, weight_fractions)
    x *= sqrt_weights
    y = (targets - weight_fractions @ targets) * sqrt_weights
    coefficients, leverage = _solve_ridge(x, y, penalty=x.shape[1])

    # In-sample scores are optimistic for rare classes, so calibrate on leave-one-out scores.
    loo_scores = (x @ coefficients - leverage * y) / (1 - leverage) / np.maximum(sqrt_weights, 1e-6)
    positive_mean, negative_mean = (
        (weight_fractions @ (loo_scores * mask)) / np.maximum(weight_fractions @ mask, 1e-9)
        for mask in (targets, ~targets)
    )
    scale = np.maximum((positive_mean - negative_mean) / 2, loo_scores.std(axis=0) / 2 + 1e-6)
    coefficients = coefficients / std[:, None] / scale
    intercept = -(positive_mean + negative_mean) / 2 / scale - mean @ coefficients
    intercept = np.where(targets.any(axis=0), intercept, ABSENT_CLASS_INTERCEPT)
    return RidgeProbe(coefficients, intercept)


def fit_ridge_regression(features: np.ndarray, values: np.ndarray) -> RidgeProbe:
    """Fit `values`, of shape (n_images,). The probe has one output, in the units of `values`."""
    x, mean, std = standardize_features(features, np.full(len(values), 1 / len(values), "float32"))
    centered = (values - values.mean()).astype(np.float32)[:, None]
    coefficients = _solve_ridge(x, centered, penalty=x.shape[1])[0] / std[:, None]
    return RidgeProbe(coefficients, float(values.mean()) - mean @ coefficients)


def standardize_features(
    features: np.ndarray, weight_fractions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a standardized float32 copy of `features`, and their weighted mean and deviation."""
    x = features.astype(np.float32)
    mean = weight_fractions @ x
    x -= mean
    std = np.sqrt(np.einsum("i,ij,ij->j", weight_fractions, x, x))
    std += STD_FLOOR_FRACTION * np.median(std) + 1e-6
    x /= std
    return x, mean, std


def _solve_ridge(x: np.ndarray, y: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and each row's leverage, using the smaller Gram matrix of `x`."""
    if len(x) < x.shape[1]:
        inverse = _invert_regularized(x @ x.T, penalty)
        return x.T @ (inverse @ y), 1 - penalty * np.diag(inverse)[:, None]
    inverse = _invert_regularized(x.T @ x, penalty)
    return inverse @ (x.T @ y), np.einsum("ij,ij->i", x @ inverse, x)[:, None]


def _invert_regularized(gram: np.ndarray, penalty: float) -> np.ndarray:
    """Invert `gram + penalty * I` by Cholesky factorization."""
    return scipy.linalg.inv(gram + penalty * np.eye(len(gram), dtype=gram.dtype), assume_a="pos")
