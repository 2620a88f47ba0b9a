"""Convert logits to probabilities and predictions, at the user's threshold."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

from shortcut.assessment.predictors import Predictor, is_regression
from shortcut.config import Settings, suggest_name
from shortcut.data.dataset import Dataset
from shortcut.exceptions import InputError
from shortcut.utils.text import format_examples

PREDICTION_COLUMNS = ("path", "label", "split", "prediction")
_NEGATIVE_NAME = re.compile(
    r"(?i)(normal|benign|healthy|negative|neg|controls?|false|absent|none|other|0|no)$|no[nt]?[ _-]"
)
_TIE_MARGIN = 1e-9
"""A probability that equals the threshold is positive."""


def find_class_index(classes: Sequence[str], name: str, keyword: str) -> int:
    if name not in classes:
        hint = suggest_name(name, classes) or f" The classes are {format_examples(classes, 12)}."
        raise InputError(f"`{keyword}=` names no class: {name!r}.{hint}")
    return list(classes).index(name)


def get_positive_index(data: Dataset, settings: Settings) -> int | None:
    """Of two classes, return `positive`, else the one not named as negative, else the second."""
    if len(data.classes) != 2 or data.multilabel or is_regression(data):
        return None
    if settings.positive is not None:
        return find_class_index(data.classes, settings.positive, "positive")
    first, second = (bool(_NEGATIVE_NAME.match(name)) for name in data.classes)
    return 0 if second and not first else 1


def create_threshold_offsets(data: Dataset, settings: Settings) -> np.ndarray | None:
    """Return `Predictor.offsets` for the `threshold` setting, or None if it is not set."""
    positive_index = get_positive_index(data, settings)
    if positive_index is None and settings.positive is not None:
        raise InputError("`positive=` applies only to data with two classes.")
    if settings.threshold is None:
        return None
    if positive_index is None and not data.multilabel:
        raise InputError("`threshold=` applies only to two classes, or to multi-label data.")
    offsets = np.zeros(len(data.classes))
    offsets[slice(None) if data.multilabel else positive_index] = _TIE_MARGIN - logit(
        settings.threshold
    )
    return np.broadcast_to(offsets, data.targets.shape)


def compute_probabilities(data: Dataset, logits: np.ndarray) -> np.ndarray:
    return expit(logits) if data.multilabel else softmax(logits, axis=1)


def decide_classes(data: Dataset, scores: np.ndarray) -> np.ndarray:
    """Return the predicted classes as a boolean matrix. For regression, the classes are bins."""
    if data.multilabel:
        return scores > 0
    if not is_regression(data):
        return scores.argmax(axis=1)[:, None] == np.arange(len(data.classes))
    values = data.images["value"].to_numpy(float)[:, None]
    minimums = np.where(data.targets, values, np.inf).min(axis=0)
    order = np.argsort(minimums)
    bins = order[np.searchsorted(minimums[order][1:], scores[:, 0], side="right")]
    return bins[:, None] == np.arange(len(data.classes))


def format_predictions(data: Dataset, scores: np.ndarray) -> list[str]:
    """Return each prediction as a label: a class, several joined by "|", or a number."""
    if is_regression(data):
        return [f"{value:.6g}" for value in scores[:, 0]]
    classes = np.array(data.classes, object)
    return ["|".join(classes[mask]) for mask in decide_classes(data, scores)]


def create_prediction_table(
    predictor: Predictor, rows: np.ndarray, default_split: str = ""
) -> pd.DataFrame:
    """Return the rows of predictions.csv, in the order of `rows`."""
    context, data = predictor.context, predictor.context.data
    columns = {
        "path": context.paths[rows],
        "label": data.export_labels().to_numpy()[rows],
        "split": np.where(context.splits[rows] == "", default_split, context.splits[rows]),
        "prediction": format_predictions(data, predictor.predict_scores(rows)),
    }
    if not is_regression(data):
        names = (f"score_{name}" if name in columns else name for name in data.classes)
        probabilities = compute_probabilities(data, predictor.predict_logits(rows))
        columns |= dict(zip(names, probabilities.T, strict=True))
    return pd.DataFrame(columns)
