"""Load the user's model or predictions, and decide which images are held out from it."""

__lazy_modules__ = ["shortcut.models.classifier", "shortcut.models.loading"]

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcut.assessment.decisions import create_threshold_offsets
from shortcut.assessment.evaluation_split import list_folds
from shortcut.assessment.prediction_files import StoredPredictions, read_predictions
from shortcut.assessment.predictors import Predictor, is_regression, read_original, select_logits
from shortcut.assessment.subgroup_columns import encode_subgroups
from shortcut.config import Settings
from shortcut.context import AuditContext
from shortcut.cues.user_boxes import read_boxes
from shortcut.data.dataset import Dataset
from shortcut.exceptions import InputError
from shortcut.io.images import UnreadableImageError
from shortcut.io.tables import read_table
from shortcut.models.classifier import ModelRunner
from shortcut.models.defaults import SPLIT_FILE, validate_saliency_method
from shortcut.models.loading import Runner, create_runner
from shortcut.utils.text import format_examples

TRIAL_IMAGE_COUNT = 8
_MODEL_OPTIONS = ("arch", "resize", "center_crop", "interpolation", "mean", "std")


@dataclass(frozen=True, eq=False)
class UserModel:
    """A model that is known to run, or its predictions.

    Attributes
    ----------
    source : ModelRunner, FunctionRunner or StoredPredictions
    splits : Series of str
        By path, the split that the model was trained with.
    test_paths : frozenset of str
    assumptions : tuple of str
    """

    source: "StoredPredictions | Runner"  # dataclasses resolves the first name, which is not lazy
    splits: pd.Series
    test_paths: frozenset[str]
    assumptions: tuple[str, ...]

    def get_splits(self, paths: np.ndarray) -> np.ndarray:
        return self.splits.reindex(paths, fill_value="").to_numpy(object)


def prepare_model(model: Any, data: Dataset, settings: Settings) -> UserModel | None:
    """Validate the assessment's options and try the model, so that a fault stops the audit early.

    Returns None if neither `model` nor `settings.predictions` is given, or the task has no metric.
    """
    if isinstance(model, UserModel):
        return model
    validate_options(model, data, settings)
    if (model is None and settings.predictions is None) or not data.task.is_trainable:
        return None
    predictions, model_splits = None, _read_model_splits(model)
    if settings.predictions is not None:
        predictions = read_predictions(settings.predictions, data, settings)
        model_splits = _infer_prediction_splits(predictions, data)
    splits, test_paths, notes = _select_test_images(data, settings, model_splits, predictions)
    classes = () if is_regression(data) else data.classes
    source = predictions or load_runner(model, data, settings, classes)
    return UserModel(source, splits, test_paths, (*source.assumptions, *notes))


def validate_options(model: Any, data: Dataset, settings: Settings) -> None:
    validate_saliency_method(settings.saliency)
    if model is not None and settings.predictions is not None:
        raise InputError("Give either `model=` or `predictions=`.")
    options = _MODEL_OPTIONS + (() if settings.predictions else ("classes", "held_out"))
    if model is None and (given := [name for name in options if getattr(settings, name)]):
        raise InputError(f"`{given[0]}=` describes your model, and `model=` is not given.")
    if data.classes:
        create_threshold_offsets(data, settings)
    for column in settings.subgroup:
        encode_subgroups(data, column)
    if settings.boxes:
        read_boxes(settings.boxes, data)


def load_runner(
    model: Any, data: Dataset, settings: Settings, classes: Sequence[str] | None
) -> "Runner":
    trial_images = []
    for row in np.unique(np.linspace(0, len(data) - 1, TRIAL_IMAGE_COUNT).astype(int)):
        with suppress(UnreadableImageError):
            trial_images.append(read_original(data, row))
    return create_runner(model, settings, classes, trial_images or [np.zeros((64, 64, 3), "uint8")])


def apply_model_splits(context: AuditContext, model: UserModel | None) -> AuditContext:
    """Give data with no split that of the model, so that the checks look for overlap in it."""
    if model is None or (context.splits != "").any():
        return context
    return replace(context, splits=model.get_splits(context.paths))


def wrap_runner(context: AuditContext, runner: "Runner") -> Predictor:
    return Predictor(
        context=context,
        name=runner.name,
        network=runner,
        head=select_logits(context.data),
        key=runner.key,
        create_runner=(lambda: runner) if isinstance(runner, ModelRunner) else None,
    )


def wrap_predictions(context: AuditContext, predictions: StoredPredictions) -> Predictor:
    logits, offsets = predictions.logits.reindex(context.paths).to_numpy(), None
    if predictions.decisions is not None and not context.data.multilabel:
        # The offsets put the stored prediction first, whatever threshold it was made with.
        offsets = predictions.decisions.reindex(context.paths).to_numpy(float) - logits
    assert context.settings.predictions is not None
    return Predictor(
        context=context,
        name=f"the predictions in {context.settings.predictions.name}",
        network=None,
        head=lambda rows, _: logits[rows],
        offsets=offsets,
        has_scores=predictions.has_scores,
    )


def match_globs(paths: Sequence[str], patterns: Sequence[str], keyword: str) -> np.ndarray:
    """Return a mask of the `paths` that a pattern matches in full, by name, or as a directory."""
    mask = np.zeros(len(paths), bool)
    for pattern in patterns:
        stem = pattern.removeprefix("./").rstrip("/")
        forms = (stem, f"{stem}/*", stem.replace("**/", ""), stem if "/" in stem else f"*/{stem}")
        matches = [path == stem or any(fnmatch(path, form) for form in forms) for path in paths]
        if not any(matches):
            raise InputError(
                f"`{keyword}={pattern!r}` matches no image. Paths are relative to the dataset, "
                f"such as {format_examples(paths, 2)}."
            )
        mask |= matches
    return mask


def _read_model_splits(model: Any) -> pd.Series:
    """Return the split that `train` saved with a model directory, by path."""
    file = Path(model).expanduser() / SPLIT_FILE if isinstance(model, str | os.PathLike) else None
    table = read_table(file) if file and file.is_file() else pd.DataFrame()
    splits = zip(table.get("path", ()), table.get("split", ()), strict=False)
    return pd.Series(dict(splits), dtype=object)


def _infer_prediction_splits(predictions: StoredPredictions, data: Dataset) -> pd.Series:
    """Predictions for only some of the images are taken to be those of the test set."""
    splits = predictions.splits.reindex(data.images["path"], fill_value="train")
    # A few missing rows are more likely to be unreadable files than a training set.
    is_subset = len(predictions.splits) < 0.9 * len(data)
    return splits.replace("", "test") if is_subset else splits


def _select_test_images(
    data: Dataset,
    settings: Settings,
    model_splits: pd.Series,
    predictions: StoredPredictions | None,
) -> tuple[pd.Series, frozenset[str], list[str]]:
    """Return the model's split by path, the paths to score, and what was assumed."""
    images, notes = data.images.set_index("path"), []
    folds = ("fold " + images["fold"]).where(images["fold"] != "", "")
    splits = images["split"] if (images["split"] != "").any() else folds
    if settings.held_out:
        patterns = ["*" if pattern == "all" else pattern for pattern in settings.held_out]
        test_mask = match_globs(images.index.tolist(), patterns, "held_out")
        splits = pd.Series(np.where(test_mask, "test", "train"), images.index)
    elif (splits == "").all() or (predictions is None and list_folds(splits.to_numpy())):
        # Of k folds, only the user knows which one a model was not trained on.
        splits = model_splits.reindex(images.index, fill_value="")
        source = (
            f"the model's {SPLIT_FILE}" if predictions is None else "the rows of the predictions"
        )
        notes.append(f"Held out: as in {source}, since the data has no test split.")

    has_prediction = images.index.isin(
        images.index if predictions is None else predictions.logits.index
    )
    for names in (["test"], ["val"], list_folds(splits.to_numpy()) if predictions else []):
        mask = splits.isin(names).to_numpy()
        if (mask & has_prediction).any():
            if missing_count := (mask & ~has_prediction).sum():
                notes.append(f"{missing_count:,} of {mask.sum():,} test images have no prediction.")
            return splits, frozenset(images.index[mask & has_prediction]), notes
    cause = "No test or val image has a prediction" if splits.isin(["test", "val"]).any() else ""
    raise InputError(
        f"Which images were held out from your model? {cause or 'The data has no test split'}, "
        "and a score on its training images would be too high. Name the split's column with "
        "`split=`, the held-out images with `held_out='val/*'`, or pass `held_out='all'` if it "
        "saw none of them."
    )
