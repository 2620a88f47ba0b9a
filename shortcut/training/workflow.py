"""The stages of `train`: verify the split, fine-tune, and score by patient."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.config import Settings
from shortcut.data.arguments import resolve_arguments
from shortcut.data.dataset import SPLITS, Dataset
from shortcut.data.task import REGRESSION
from shortcut.exceptions import InputError
from shortcut.io.tables import write_table
from shortcut.models.defaults import DEFAULT_ARCH, SPLIT_FILE
from shortcut.models.device import select_device
from shortcut.schema import Estimate
from shortcut.splits.split_file import create_split_table
from shortcut.stats.scoring import RegressionScorer, Scorer
from shortcut.training import summary
from shortcut.training.fine_tuning import (
    fine_tune,
    read_record,
    validate_model_directory,
    write_record,
)
from shortcut.training.image_cache import open_image_cache
from shortcut.training.inputs import TrainingConfig, validate_task
from shortcut.training.samples import SampleReader
from shortcut.training.split_preparation import create_training_data, verify_training_split
from shortcut.training.subgroups import read_subgroup_names
from shortcut.utils.graphs import find_connected_components
from shortcut.utils.identifiers import encode_ids, encode_strings
from shortcut.utils.progress import ProgressCallback, ignore_progress
from shortcut.utils.text import format_count, format_examples

type Names = str | Sequence[str]


@dataclass(frozen=True)
class TrainingResult:
    """The model's `folder`, the `scores` of the held-out splits by `metric`, and a text summary."""

    folder: Path
    metric: str
    scores: dict[str, Estimate]
    lines: tuple[str, ...]
    subgroup_scores: tuple[summary.CellScore, ...] = ()


def train(
    data: Dataset | str | Path,
    output: str | Path,
    *,
    subgroup: Names | None = None,
    overwrite: bool | None = None,
    arch: str | None = None,
    weights: str | Path | None = None,
    epochs: int | None = None,
    side: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    workers: int | None = None,
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
    # Reading
    task: str | None = None,
    table: str | Path | Sequence[str | Path] | pd.DataFrame | None = None,
    label: Names | None = None,
    group: Names | None = None,
    group_pattern: str | re.Pattern[str] | None = None,
    split: str | None = None,
    time: Names | None = None,
    outcome_time: Names | None = None,
    masks: str | Path | None = None,
    frames_per_file: int | None = None,
) -> TrainingResult:
    """Fine-tune a pretrained timm model end to end, and save it in timm's format.

    If `data` has no validation split, one is created by patient, with a test split if that is
    missing too. After an interruption, the same call resumes from the last complete epoch.

    Parameters
    ----------
    data : Dataset, str or Path
        A directory of labeled images, or the result of `load` or `split`.
    output : str or Path
        The directory for model.safetensors, config.json, training.json and splits.csv.
    subgroup : str or sequence of str, optional
        Columns that the model must not rely on, such as the site. Training then targets the worst
        subgroup. By default, the `subgroup` column that `fix` writes; "none" ignores it.
    overwrite : bool, default=False
        Replace a finished model from other data or options.
    arch : str, default="mobilenetv3_small_100.lamb_in1k"
        The name of a pretrained timm model.
    weights : str or Path, optional
        A .safetensors file with the initial weights. By default they are downloaded.
    epochs : int, optional
        The maximum number of epochs. By default 20 on an accelerator, and 5 to 15 on a CPU.
    side : int, optional
        The input height and width in pixels. By default the native size of `arch`, or 192 for
        the default `arch` on a CPU without subgroups.
    batch_size : int, default=32
        The number of images per optimizer step.
    learning_rate : float, optional
        The base rate of the cosine schedule. By default 4e-4, or 5e-5 for a model without batch
        normalization.
    seed : int, default=0
        Seed of the created splits, the sampling and the initialization.
    device : str, optional
        "cpu", "cuda", "cuda:N" or "mps". By default, an accelerator if one works.
    workers : int, optional
        The number of threads that decode images. By default, one per core.
    config : str or Path, optional
        A YAML file of settings. Keywords that are not None override it.
    progress : callable, optional
        Called as `progress(task, completed, total)`.
    task, table, label, group, split, ... : optional
        How to read `data`, as in `shortcut.load`.

    Returns
    -------
    TrainingResult
        `scores` maps "val" and "test" to an estimate of `metric` with its confidence interval.
        `subgroup_scores` has the `split`, `subgroup`, `label`, `image_count` and `score` of each
        subgroup. `lines` is the summary that the command prints, and `folder` is `output`.

    Raises
    ------
    LeakageError
        If a patient or an identical file is in two splits.
    InputError
        If an argument is invalid, the task is neither classification nor regression, or `output`
        contains a model that may not be replaced.

    Examples
    --------
    >>> import shortcut
    >>> data = shortcut.split(shortcut.load("images/"), related=False)
    >>> result = shortcut.train(data, "model/", epochs=1, side=32)
    >>> result.metric
    'balanced accuracy'
    """
    data, settings = resolve_arguments(data, locals(), require_labels=True)
    training_config = create_training_config(settings, epochs, side, learning_rate)
    return run_training(data, settings, training_config, Path(output), progress)


def create_training_config(
    settings: Settings, epochs: int | None, side: int | None, learning_rate: float | None
) -> TrainingConfig:
    return TrainingConfig(
        arch=settings.arch or DEFAULT_ARCH,
        weights=settings.weights,
        epochs=epochs,
        side=side,
        batch_size=settings.batch_size or TrainingConfig.batch_size,
        learning_rate=learning_rate,
        seed=settings.seed,
        device=settings.device,
    )


def run_training(
    data: Dataset,
    settings: Settings,
    config: TrainingConfig,
    directory: Path,
    progress: ProgressCallback,
) -> TrainingResult:
    """Run `train` on loaded data, with resolved settings."""
    if data.root is None:
        raise InputError("Training needs images: pass their directory, and the table as `table=`.")
    validate_task(data)
    validate_model_directory(directory)
    subgroup_names = read_subgroup_names(data, settings.subgroup)
    preprocessor = config.create_preprocessor(has_subgroups=subgroup_names is not None)
    reader = SampleReader(data, settings.workers, progress)
    digests = reader.compute_digests()
    lines = verify_training_split(data, digests)

    with open_image_cache(preprocessor, directory, reader.read_image) as cache:
        readable_mask = reader.fill_cache(cache)
        if len(unreadable := data.images["path"][~readable_mask]):
            file_count = format_count(len(unreadable), "unreadable file")
            lines.append(f"Excluded {file_count}: {format_examples(unreadable)}.")
        training_data, splits, split_messages = create_training_data(
            data, cache, digests, readable_mask, subgroup_names, settings
        )
        scorer = _create_scorer(data, digests, config.seed)
        if not scorer.can_score(training_data.train_rows):
            raise InputError("The training split needs readable images of at least two labels.")
        result = fine_tune(training_data, config, directory, progress, overwrite=settings.overwrite)

        module = result.classifier.module.eval().to(select_device(config.device))
        rows_by_split = {name: np.flatnonzero(splits == name) for name in SPLITS[1:]}
        outputs = {
            name: cache.compute_logits(module, rows, partial(progress, "Scoring")).cpu().numpy()
            for name, rows in rows_by_split.items()
            if scorer.can_score(rows)
        }
    scores = {name: scorer(rows_by_split[name], outputs[name]) for name in outputs}
    subgroup_scores = tuple(
        score
        for name in outputs
        if subgroup_names is not None
        for score in summary.score_subgroups(
            data, subgroup_names, scorer, name, rows_by_split[name], outputs[name]
        )
    )
    split_data = replace(data, images=data.images.assign(split=splits))
    write_table(directory / SPLIT_FILE, create_split_table(split_data, "split"))
    stored_scores = {
        "metric": scorer.metric,
        "scores": {name: asdict(score) for name, score in scores.items()},
        "subgroup_scores": list(map(asdict, subgroup_scores)),
    }
    write_record(directory, read_record(directory) | stored_scores)

    lines += split_messages
    if subgroup_names is not None:
        lines += summary.describe_subgroups(training_data, subgroup_names)
    lines += [
        summary.describe_training(result, config.arch, len(training_data.train_rows)),
        *summary.describe_scores(
            scores, subgroup_scores, scorer, rows_by_split, not training_data.freeze_backbone
        ),
        f"Saved in {directory}. To see what it relies on, pass it to an audit as the model.",
    ]
    return TrainingResult(directory, scorer.metric, scores, tuple(lines), subgroup_scores)


def _create_scorer(data: Dataset, digests: list[str], seed: int) -> summary.AnyScorer:
    units = find_connected_components(encode_ids(data.images["group"]), encode_strings(digests))
    if data.task == REGRESSION:
        return RegressionScorer(data.images["value"].to_numpy(dtype=float), units, seed)
    return Scorer(data.targets, units, data.multilabel, seed)
