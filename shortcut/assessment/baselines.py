"""The models that are assessed when the user has none."""

__lazy_modules__ = [
    "shortcut.models.classifier",
    "shortcut.models.linear_head",
    "shortcut.training.fine_tuning",
    "shortcut.training.image_cache",
    "shortcut.training.inputs",
]

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from shortcut.ablation.probes import fit_probe
from shortcut.assessment.evaluation_split import EvaluationSplit
from shortcut.assessment.predictors import Predictor, get_labels, is_regression, select_logits
from shortcut.context import AuditContext
from shortcut.models.classifier import ModelRunner
from shortcut.models.linear_head import attach_linear_head
from shortcut.stats.ridge import RidgeProbe
from shortcut.training.fine_tuning import fine_tune
from shortcut.training.image_cache import open_image_cache
from shortcut.training.inputs import TrainingConfig, TrainingData
from shortcut.utils.hashing import hash_values

VALIDATION_FRACTION = 0.15


def fit_frozen_baseline(context: AuditContext, train_rows: np.ndarray) -> Predictor:
    """Return the pretrained backbone with a linear head that is fitted to `train_rows`."""
    backbone, probe = context.backbone, _fit_head(context, train_rows)
    classes = () if is_regression(context.data) else context.data.classes

    @cache
    def create_runner() -> "ModelRunner":
        return ModelRunner(
            attach_linear_head(backbone, probe, classes),
            classes,
            backbone.device,
            context.settings.batch_size,
        )

    return Predictor(
        context=context,
        name=f"a baseline (frozen {backbone.name.partition('.')[0]}, linear head)",
        network=backbone,
        head=lambda rows, features: probe.predict(features),
        key=_hash_training_set(context, train_rows),
        create_runner=create_runner,
        is_baseline=True,
        is_refittable=True,
    )


def fit_tuned_baseline(context: AuditContext, split: EvaluationSplit) -> Predictor:
    """Return the backbone fine-tuned on the split as given. The result is kept in the cache."""
    data, store, settings = context.data, context.store, context.settings
    train_rows, val_rows = split.train, split.val
    if not len(val_rows):
        val_mask = context.sampler.assign_quantiles(train_rows, split.units) < VALIDATION_FRACTION
        train_rows, val_rows = train_rows[~val_mask], train_rows[val_mask]
    config = TrainingConfig(
        settings.backbone, settings.weights, seed=settings.seed, device=settings.device
    )
    preprocessor = config.create_preprocessor()
    with open_image_cache(preprocessor, store.cache.directory, store.load_image) as image_cache:
        training_data = TrainingData(image_cache, store.keys, data, train_rows, val_rows)
        directory = store.cache.directory / f"baseline-{training_data.compute_run_id(config)}"
        result = fine_tune(training_data, config, directory, store.progress)
    runner = ModelRunner(
        result.classifier,
        () if is_regression(data) else data.classes,
        settings.device,
        settings.batch_size,
    )
    return Predictor(
        context=context,
        name=f"a baseline (fine-tuned {settings.backbone.partition('.')[0]})",
        network=runner,
        head=select_logits(data),
        key=runner.key,
        create_runner=lambda: runner,
        is_baseline=True,
    )


def refit_heads(baseline: Predictor, fits: Sequence[tuple[np.ndarray, np.ndarray]]) -> Predictor:
    """Return `baseline` with a head for each pair in `fits`: rows to score, and rows to fit to."""
    heads = [(scored, _fit_head(baseline.context, train_rows)) for scored, train_rows in fits]

    def predict_by_fold(rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        logits = baseline.head(rows, features)
        for scored_rows, probe in heads:
            mask = np.isin(rows, scored_rows)
            logits[mask] = probe.predict(features[mask])
        return logits

    return replace(baseline, head=predict_by_fold)


def _fit_head(context: AuditContext, rows: np.ndarray) -> RidgeProbe:
    def fit_weights(_: list[int]) -> list[np.ndarray]:
        probe = fit_probe(_load_embeddings(context, rows), get_labels(context.data)[rows])
        return [np.vstack([probe.coefficients, probe.intercept]).astype(np.float32)]

    key = _hash_training_set(context, rows)
    (weights,) = context.store.get_or_compute("probe", [key], fit_weights)
    return RidgeProbe(weights[:-1], weights[-1])


def _load_embeddings(context: AuditContext, rows: np.ndarray) -> np.ndarray:
    if context.embeddings is not None:
        return context.embeddings[rows]
    context.store.extract_features([context.backbone], "Running the backbone", rows.tolist())
    return np.stack(list(context.store.load_features(context.backbone, rows)))


def _hash_training_set(context: AuditContext, rows: np.ndarray) -> str:
    keys = [context.store.keys[row] for row in rows]
    return hash_values(context.backbone.key, keys, get_labels(context.data)[rows])
