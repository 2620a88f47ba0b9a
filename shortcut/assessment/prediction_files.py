"""Read a table of the user's predictions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.assessment.decisions import PREDICTION_COLUMNS, get_positive_index
from shortcut.assessment.predictors import is_regression
from shortcut.config import Settings
from shortcut.data.columns import normalize_column_name
from shortcut.data.dataset import Dataset
from shortcut.data.image_tables import match_rows_to_images, parse_numbers, select_column
from shortcut.exceptions import InputError
from shortcut.io.tables import read_table
from shortcut.models.class_order import convert_to_logits, infer_activation
from shortcut.utils.text import format_count, format_examples

_PREDICTION_NAMES = ("prediction", "pred", "predicted", "ypred", "predictedlabel", "predictedclass")
_SCORE_NAMES = ("score", "probability", "prob", "proba", "yscore", "yprob", "logit")
_SCORE_AFFIX = "(?:score|probability|proba?|p|pred|logit|class)?"
_SPLIT_NAMES = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


@dataclass(frozen=True, eq=False)
class StoredPredictions:
    """Tables that are indexed by the paths of the images that have a prediction.

    Attributes
    ----------
    logits : DataFrame
        A column per class, or one for regression.
    decisions : DataFrame or None
        The one-hot `prediction` column, which takes precedence over the largest logit.
    splits : Series of str
        The file's own `split` column, or "".
    has_scores : bool
    output_classes : sequence of str
        The class of each index in the file.
    assumptions : tuple of str
    """

    logits: pd.DataFrame
    decisions: pd.DataFrame | None
    splits: pd.Series
    has_scores: bool
    output_classes: Sequence[str]
    assumptions: tuple[str, ...]


def read_predictions(path: Path, data: Dataset, settings: Settings) -> StoredPredictions:
    """Read `path`, which has a path column and a `prediction`, a score per class, or both."""
    table, unmatched_count = match_rows_to_images(read_table(path), data, path)
    if table.index.has_duplicates:
        repeated = format_examples(table.index[table.index.duplicated()].unique())
        raise InputError(f"{path} has several rows for {repeated}. Keep one row per image.")
    classes = _order_classes(data, settings)
    prediction_column = select_column(table, _PREDICTION_NAMES)
    score_columns = _find_score_columns(table, data, classes)
    decisions = None
    if prediction_column and is_regression(data):
        score_columns = [prediction_column]
    elif prediction_column and _has_probabilities(table[prediction_column], data):
        score_columns = score_columns or [prediction_column]
    elif prediction_column:
        decisions = _parse_decisions(table[prediction_column], data, classes, path)

    notes = [f"Predictions: {format_count(len(table), 'image')} from {path.name}"]
    if unmatched_count:
        notes.append(f"{format_count(unmatched_count, 'row names', 'rows name')} no image")
    if score_columns:
        logits = _parse_scores(table[score_columns], data, settings, path)
        notes.append(f"scores are in {format_examples(score_columns)}")
    elif decisions is not None:
        logits = np.where(decisions, 30.0, -30.0)
    else:
        raise InputError(
            f"{path} needs a `prediction` column, or a score column for each class "
            f"({format_examples(data.classes)}). It has {format_examples(table.columns, 12)}."
        )
    if decisions is not None and table[prediction_column].str.fullmatch(r"[\d.]+").all():
        notes.append(f"indices are of the classes {format_examples(classes, 12)}")
    splits = table.get("split", pd.Series("", table.index)).str.strip().str.lower()
    return StoredPredictions(
        pd.DataFrame(logits, table.index),
        None if decisions is None else pd.DataFrame(decisions, table.index),
        splits.map(_SPLIT_NAMES).fillna(""),
        has_scores=bool(score_columns) and len(np.unique(logits)) > 2,
        output_classes=classes,
        assumptions=("; ".join(notes) + ".",),
    )


def _order_classes(data: Dataset, settings: Settings) -> Sequence[str]:
    """Return the classes in the order of the model's output indices."""
    if settings.classes and sorted(settings.classes) != sorted(data.classes):
        raise InputError(f"`classes=` must list {format_examples(data.classes, 12)}, each once.")
    return settings.classes or data.classes


def _find_score_columns(table: pd.DataFrame, data: Dataset, classes: Sequence[str]) -> list[str]:
    """Return a column per class of `data`, or for two classes perhaps one column, or none."""
    if is_regression(data):
        return []
    candidates = [column for column in table if column not in PREDICTION_COLUMNS]

    def find_column(name: str) -> str | None:
        matches = (column for column in candidates if _is_score_of(column, name))
        return name if name in candidates else next(matches, None)

    for names in (data.classes, [str(classes.index(name)) for name in data.classes]):
        columns = [column for column in map(find_column, names) if column]
        if len(set(columns)) == len(names) or (_is_binary(data) and len(columns) == 1):
            return columns
    column = select_column(table, _SCORE_NAMES)
    # Beside a prediction, such a column is often the confidence in that prediction instead.
    if column and select_column(table, _PREDICTION_NAMES):
        is_confidence = pd.to_numeric(table[column], errors="coerce").between(0.5, 1).all()
        column = None if is_confidence else column
    return [column] if column and _is_binary(data) else []


def _is_score_of(column: str, class_name: str) -> bool:
    pattern = f"{_SCORE_AFFIX}{re.escape(normalize_column_name(class_name))}{_SCORE_AFFIX}"
    return bool(re.fullmatch(pattern, normalize_column_name(column)))


def _parse_scores(
    columns: pd.DataFrame, data: Dataset, settings: Settings, path: Path
) -> np.ndarray:
    scores = parse_numbers(columns, path)
    if is_regression(data):
        return scores
    logits = convert_to_logits(scores, infer_activation(scores), len(data.classes))
    if scores.shape[1] == logits.shape[1]:
        return logits
    # One column is the score of the class that it names, or else of the positive class.
    column, order = columns.columns[0], _order_classes(data, settings)
    is_named = [
        _is_score_of(column, name) or _is_score_of(column, str(order.index(name)))
        for name in data.classes
    ]
    index = is_named.index(True) if any(is_named) else get_positive_index(data, settings)
    return logits if index == 1 else logits[:, ::-1]


def _parse_decisions(
    cells: pd.Series, data: Dataset, classes: Sequence[str], path: Path
) -> np.ndarray:
    """Return the classes that `cells` name, or give the indices of, as a boolean matrix."""
    renames = {name: name for name in data.classes} | data.options.label_values
    spellings = {_normalize_label(cell): name for cell, name in renames.items()}
    lists = [
        [_normalize_label(name) for name in cell.split("|") if name] if data.multilabel else [cell]
        for cell in cells.map(_normalize_label)
    ]
    found = {name for names in lists for name in names}
    if not found <= spellings.keys():
        spellings = {str(index): name for index, name in enumerate(classes)}
    if unknown := sorted(found - spellings.keys() - set(map(_normalize_label, data.classes))):
        raise InputError(
            f"{path} predicts {format_examples(map(repr, unknown))}, and the data's classes are "
            f"{format_examples(data.classes, 12)}."
        )
    if not found <= spellings.keys():
        raise InputError(f"{path} mixes class names and indices in {cells.name}.")
    predicted = [{spellings[name] for name in names} for names in lists]
    return np.array([[name in names for name in data.classes] for names in predicted])


def _normalize_label(cell: str) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", cell.strip().casefold())


def _has_probabilities(cells: pd.Series, data: Dataset) -> bool:
    numbers = pd.to_numeric(cells, errors="coerce")
    is_fractional = numbers.notna().all() and (numbers % 1 != 0).any()
    return _is_binary(data) and bool(is_fractional) and not cells.isin(data.classes).all()


def _is_binary(data: Dataset) -> bool:
    return len(data.classes) == 2 and not data.multilabel
