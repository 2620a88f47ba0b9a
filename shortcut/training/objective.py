"""The targets, sample weights and loss of each task."""

from functools import cached_property, partial

import numpy as np
import torch
from torch.nn import functional

from shortcut.data.task import REGRESSION
from shortcut.stats.ridge import RidgeProbe, fit_ridge, fit_ridge_regression
from shortcut.training.inputs import TrainingData
from shortcut.training.subgroup_head import fit_subgroup_head
from shortcut.training.subgroup_refinement import refine_subgroups
from shortcut.training.subgroups import MIN_CELL_SIZE, MIN_VALIDATION_CELL_SIZE

LABEL_SMOOTHING = 0.1
MAX_POSITIVE_WEIGHT = 100
MISSING_CLASS_BIAS = -5
"""The initial logit of a class with no sample among those that the head is fitted to."""


class Objective:
    """What training minimizes. A continuous label is `offset + scale * targets`."""

    def __init__(self, training_data: TrainingData) -> None:
        self.training_data, self.subgroups = training_data, training_data.subgroups
        data = training_data.data
        self.is_regression, self.is_multilabel = data.task == REGRESSION, data.multilabel
        self.targets, self.offset, self.scale = data.targets, 0.0, 1.0
        if self.is_regression:
            values = data.images["value"].to_numpy(dtype=float)
            train_values = values[training_data.train_rows]
            self.offset, self.scale = float(train_values.mean()), float(train_values.std())
            self.targets = (values[:, None] - self.offset) / self.scale

    def compute_weights(self, rows: np.ndarray) -> np.ndarray:
        """Give the subgroups of a label equal total weights, and then the classes.

        Multi-label data is balanced in the loss, and a continuous label keeps its distribution.
        """
        weights = self.training_data.sample_weights[rows]
        if self.subgroups:
            cells, labels = self.subgroups.cells[rows], self.subgroups.labels[rows]
            cell_totals = np.minimum(np.bincount(cells) / MIN_CELL_SIZE, 1)
            balanced = _normalize_weights(weights, cells) * cell_totals[cells]
            weights = _normalize_weights(balanced, labels) * np.bincount(labels, weights)[labels]
        if self.is_multilabel or self.is_regression:
            return weights
        return _normalize_weights(weights, self.targets[rows].argmax(axis=1))

    def fit_head(self, features: np.ndarray, rows: np.ndarray) -> RidgeProbe:
        """Return a linear probe on the `features` of `rows`, whose scores can serve as outputs."""
        targets = self.targets[rows]
        if self.subgroups:
            # A resumed fine-tuning run skips this method, so it could not use refined subgroups.
            if self.subgroups.may_be_estimated and self.training_data.freeze_backbone:
                self.subgroups = refine_subgroups(self.subgroups, features, rows)
            weights = self.compute_weights(rows)
            covariates = self.subgroups.create_covariates(rows, weights)
            probe = fit_subgroup_head(features, targets.astype(float), covariates, weights)
            if self.is_regression:
                target_mean = np.average(targets, axis=0, weights=weights)
                return RidgeProbe(probe.coefficients, probe.intercept + target_mean)
            spread = probe.predict(features).std() + 1e-6  # `fit_ridge` also scores about +-1.
            probe = RidgeProbe(probe.coefficients / spread, probe.intercept / spread)
        elif self.is_regression:
            return fit_ridge_regression(features, targets[:, 0])
        else:
            probe = fit_ridge(features, targets, self.training_data.sample_weights[rows])
        intercept = np.where(targets.any(axis=0), probe.intercept, MISSING_CLASS_BIAS)
        return RidgeProbe(probe.coefficients, intercept)

    def compute_losses(self, logits: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
        """Return the loss of each of `rows`."""
        to_tensor = partial(torch.as_tensor, dtype=torch.float32, device=logits.device)
        logits, targets = logits.float(), to_tensor(self.targets[rows])
        if self.is_regression:
            return functional.l1_loss(logits, targets, reduction="none")[:, 0]
        if self.is_multilabel:
            return functional.binary_cross_entropy_with_logits(
                logits, targets, pos_weight=to_tensor(self._positive_weights), reduction="none"
            ).mean(dim=1)
        return functional.cross_entropy(
            logits, targets, reduction="none", label_smoothing=LABEL_SMOOTHING
        )

    def compute_validation_loss(self, logits: torch.Tensor, rows: np.ndarray) -> float:
        """Return the weighted mean loss, or that of the worst cell that is large enough."""
        losses = self.compute_losses(logits, rows).cpu().numpy()
        mean_loss = np.average(losses, weights=self.compute_weights(rows))
        if not self.subgroups:
            return float(mean_loss)
        cells = self.subgroups.cells[rows]
        large_cells = np.flatnonzero(np.bincount(cells) >= MIN_VALIDATION_CELL_SIZE)
        return float(np.max([mean_loss, *(losses[cells == cell].mean() for cell in large_cells)]))

    @cached_property
    def _positive_weights(self) -> np.ndarray:
        """Each label's ratio of negative to positive training samples, with add-one smoothing."""
        targets = self.targets[self.training_data.train_rows]
        positive_counts = targets.sum(axis=0)
        ratios = (len(targets) - positive_counts + 1) / (positive_counts + 1)
        return ratios.clip(max=MAX_POSITIVE_WEIGHT)


def _normalize_weights(weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Scale `weights` to a total of 1 for each code."""
    return weights / np.maximum(np.bincount(codes, weights), 1e-12)[codes]
