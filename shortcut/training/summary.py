"""The scores of a trained model, per split and per subgroup, and their description."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut.data.dataset import Dataset
from shortcut.data.task import CLASSIFICATION
from shortcut.schema import Estimate, format_estimate
from shortcut.stats.scoring import RegressionScorer, Scorer
from shortcut.training.fine_tuning import FineTuningResult
from shortcut.training.inputs import TrainingData
from shortcut.training.subgroups import MIN_CELL_SIZE, MIN_VALIDATION_CELL_SIZE
from shortcut.utils.text import format_count, format_examples

type AnyScorer = Scorer | RegressionScorer


@dataclass(frozen=True)
class CellScore:
    """The `score` of `image_count` images of one split and subgroup.

    For classification it is the accuracy on the class `label`. Otherwise it is the task's metric,
    and `label` is "".
    """

    split: str
    subgroup: str
    label: str
    image_count: int
    score: Estimate


def score_subgroups(
    data: Dataset,
    names: pd.Series,
    scorer: AnyScorer,
    split: str,
    rows: np.ndarray,
    outputs: np.ndarray,
) -> Iterator[CellScore]:
    """Yield the score of each subgroup among `rows`. `outputs` has a row for each of them."""
    by_class = data.task == CLASSIFICATION and not data.multilabel
    cells = pd.DataFrame({"name": names, "label": data.images["label"] if by_class else ""})
    for (name, label), indices in sorted(cells.iloc[rows].groupby(list(cells)).indices.items()):
        if not data.multilabel or scorer.can_score(rows[indices]):
            score = scorer(rows[indices], outputs[indices])
            yield CellScore(split, name, label, len(indices), score)


def describe_subgroups(training_data: TrainingData, names: pd.Series) -> list[str]:
    """Return how the subgroups `names` affect training, and what the data cannot separate."""
    listed_names = format_examples(sorted(set(names)), 6)
    if not (subgroups := training_data.subgroups):
        return [
            f"Subgroups ({listed_names}) are not balanced: too few of them have {MIN_CELL_SIZE} "
            "training images of each of two labels. The model may learn the subgroup."
        ]
    lines = [f"Balanced the subgroups {listed_names}. `subgroup='none'` turns this off."]
    subgroup_mask, label_mask = subgroups.component_masks
    if (subgroup_mask.any(axis=0) & label_mask.any(axis=0)).sum() > 1:
        lines.append("Some labels share no subgroup with the others, and may be predicted from it.")
    if training_data.freeze_backbone:
        lines.append(
            f"Fine-tuning would learn the subgroup, and with fewer than {MIN_VALIDATION_CELL_SIZE} "
            "images in the rare subgroups, validation could not detect that."
        )
    return lines


def describe_training(result: FineTuningResult, arch: str, image_count: int) -> str:
    images = format_count(image_count, "image")
    if len(result.losses) == 1:
        return f"Fitted the head of {arch} to {images}, with the subgroup as a covariate."
    epochs = format_count(len(result.losses) - 1, "epoch")
    if result.resumed_epoch_count:
        epochs += f", {result.resumed_epoch_count} of them in an earlier run"
    min_loss = min(result.losses)
    best_epoch = max(epoch for epoch, loss in enumerate(result.losses) if loss == min_loss)
    selection = (
        f"Epoch {best_epoch} was best."
        if best_epoch
        else "No epoch improved on the initial linear head, which is kept."
    )
    return f"Trained {arch} on {images} for {epochs}. {selection}"


def describe_scores(
    scores: Mapping[str, Estimate],
    subgroup_scores: tuple[CellScore, ...],
    scorer: AnyScorer,
    rows_by_split: Mapping[str, np.ndarray],
    val_selected_epoch: bool,
) -> Iterator[str]:
    """Yield a line per split, followed by its subgroups from the worst to the best."""
    reference = "chance" if scorer.higher_is_better else "best constant prediction"
    for split, score in scores.items():
        rows, is_optimistic = rows_by_split[split], split == "val" and val_selected_epoch
        yield (
            f"{split}: {scorer.metric} {format_estimate(score)}; "
            f"{format_count(len(rows), 'image')}, {reference} {scorer.get_chance_level(rows):.2f}."
            + " This split selected the epoch, so it is optimistic."
            * is_optimistic
        )
        for item in sorted(
            (item for item in subgroup_scores if item.split == split),
            key=lambda item: item.score.value,
            reverse=not scorer.higher_is_better,
        ):
            name = f"{item.label} with {item.subgroup}" if item.label else item.subgroup
            images = format_count(item.image_count, "image")
            yield f"  {name}: {format_estimate(item.score)}; {images}"
