"""Fit a linear head that predicts the label within each subgroup, and ignores the subgroup.

scripts/benchmarks/subgroups.py measures it, and docs/training.md compares the alternatives.
"""

import numpy as np
import scipy.linalg

from shortcut.stats.metrics import Z_95
from shortcut.stats.ridge import RidgeProbe, standardize_features

COVARIATE_PENALTY = 1e-3
"""Negligible beside the weight of one image, but makes collinear covariates solvable."""
MIN_CUE_EFFECT = 0.05
"""Damps the correction for a subgroup that the features hardly reveal. A perfect probe has 1."""


def fit_subgroup_head(
    features: np.ndarray, targets: np.ndarray, covariates: np.ndarray, weights: np.ndarray
) -> RidgeProbe:
    """Fit ridge regression with the subgroups as unpenalized covariates, and then omit them.

    The covariates explain the part of the label that the subgroup predicts, so the coefficients
    of the features need not. The returned probe does not need the subgroup.

    Parameters
    ----------
    features : ndarray, shape (n_images, n_features)
    targets : ndarray, shape (n_images, n_outputs)
        Class indicators, or a standardized continuous label.
    covariates : ndarray, shape (n_images, n_subgroups)
        Subgroup indicators.
    weights : ndarray, shape (n_images,)
        Sample weights under which the label is independent of the subgroup.

    Returns
    -------
    RidgeProbe
        Its scores estimate `targets` minus their weighted mean.
    """
    fractions = weights / weights.sum()
    x, mean, std = standardize_features(features, fractions.astype(np.float32))
    targets, covariates = (values - fractions @ values for values in (targets, covariates))
    coefficients, scores = _fit_with_covariates(x, targets, covariates, weights)
    cue_coefficients, cue_scores = _fit_with_covariates(x, covariates, targets, weights)

    # The fit memorizes the few minority images, so held-out scores still depend on the subgroup.
    # A multiple of the subgroup's own probe cancels the significant part of that dependence.
    projection, squared_residuals = _regress_scores(scores, np.c_[covariates, targets], fractions)
    projection = projection[: covariates.shape[1]]
    effects, variances = projection @ scores, projection**2 @ squared_residuals
    effects *= effects**2 / (effects**2 + Z_95**2 * variances + 1e-12)
    cue_effects = projection @ cue_scores
    gram = cue_effects.T @ cue_effects + MIN_CUE_EFFECT**2 * np.eye(len(cue_effects))
    coefficients -= cue_coefficients @ np.linalg.solve(gram, cue_effects.T @ effects)

    coefficients /= std[:, None]
    return RidgeProbe(coefficients, -mean @ coefficients)


def _regress_scores(
    scores: np.ndarray, design: np.ndarray, fractions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted least-squares operator of a centered `design`, and squared residuals."""
    sqrt_fractions = np.sqrt(fractions)
    projection = np.linalg.pinv(design * sqrt_fractions[:, None], 1e-6) * sqrt_fractions
    return projection, (scores - fractions @ scores - design @ (projection @ scores)) ** 2


def _fit_with_covariates(
    x: np.ndarray, targets: np.ndarray, covariates: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of `x`, and each row's leave-one-out score from `x` alone."""
    feature_count = x.shape[1]
    design = np.c_[x, covariates, np.ones(len(x))]
    weighted_design = design * (weights / weights.mean())[:, None]
    penalties = np.where(
        np.arange(design.shape[1]) < feature_count, feature_count, COVARIATE_PENALTY
    )
    gram = design.T @ weighted_design + np.diag(penalties)
    influence = scipy.linalg.solve(gram, weighted_design.T, assume_a="pos").T
    coefficients = influence.T @ targets
    leverage = np.einsum("ij,ij->i", influence, design)[:, None]
    feature_leverage = np.einsum("ij,ij->i", influence[:, :feature_count], x)[:, None]
    held_out_residuals = (targets - design @ coefficients) / (1 - leverage)
    coefficients = coefficients[:feature_count]
    return coefficients, x @ coefficients - feature_leverage * held_out_residuals
