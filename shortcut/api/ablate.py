"""`shortcut.ablate`: scores with regions hidden, without the rest of the audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from shortcut.api.model_context import open_model_context, remove_audit_settings, separate_model
from shortcut.assessment.ablations import create_ablation_table, describe_ablations, run_ablations
from shortcut.assessment.evaluation import create_evaluation
from shortcut.assessment.user_model import prepare_model
from shortcut.assessment.workflow import list_assumptions
from shortcut.config import Settings
from shortcut.data.arguments import resolve_arguments
from shortcut.data.dataset import Dataset
from shortcut.report.outputs import save_model_outputs, validate_output_directory
from shortcut.schema.model_outputs import ModelOutputs
from shortcut.utils.progress import ProgressCallback, ignore_progress


@dataclass(frozen=True, eq=False)
class Ablations:
    """The result of `ablate`.

    Attributes
    ----------
    model : str
    table : DataFrame
        The rows of ablations.csv: `view`, `model_score`, `probe_score`, `images`, `control`, and
        the model's `difference` from that control. Each estimate has `_low` and `_high` columns.
    lines : tuple of str
        What was assumed about the model, how the scores were measured, and the conclusions.
    """

    model: str
    table: pd.DataFrame
    lines: tuple[str, ...]


def ablate(
    data: Dataset | str | Path,
    *,
    output: str | Path | None = None,
    region: str | Sequence[float] | Sequence[str | Sequence[float]] | None = None,
    boxes: str | Path | None = None,
    masks: str | Path | None = None,
    thorough: bool = False,
    model: Any = None,
    arch: str | None = None,
    classes: str | Sequence[str] | None = None,
    resize: int | None = None,
    center_crop: int | None = None,
    interpolation: Literal["bilinear", "bicubic", "nearest", "lanczos"] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    held_out: str | Sequence[str] | None = None,
    threshold: float | None = None,
    positive: str | None = None,
    backbone: str | None = None,
    weights: str | Path | None = None,
    seed: int | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    workers: int | None = None,
    cache_dir: str | Path | None = None,
    table: str | Path | Sequence[str | Path] | None = None,
    task: str | None = None,
    label: str | Sequence[str] | None = None,
    group: str | Sequence[str] | None = None,
    group_pattern: str | None = None,
    split: str | None = None,
    time: str | Sequence[str] | None = None,
    outcome_time: str | Sequence[str] | None = None,
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Ablations:
    """Score a model with a region hidden and with only that region, each against a random area.

    Parameters
    ----------
    data : Dataset, str or Path
        A directory of labelled images, or the result of `shortcut.load`.
    output : str or Path, optional
        Where to save ablations.csv.
    region : sequence of float, or a sequence of those, optional
        (x0, y0, x1, y1) in fractions of the image, from its top left corner.
    boxes : str or Path, optional
        Your annotations: a table of path, x0, y0, x1, y1, or COCO JSON.
    masks : str or Path, optional
        A directory of masks of the subject. With none of these three, the border is ablated.
    thorough : bool, default False
        Score 400 test images instead of 120, and add every built-in view.
    model, arch, classes, resize, center_crop, ... : optional
        The model, as in `shortcut.audit`. By default, the baseline.
    table, label, group, split, ... : optional
        How to read `data`, as in `shortcut.load`.
    config : str or Path, optional
        A YAML file of settings. Keywords that are not None override it.

    Returns
    -------
    Ablations

    Examples
    --------
    >>> ablate("images/", region=(0, 0.8, 1, 1)).table["view"][1]
    'Without region 1 (0,0.8,1,1)'
    """
    arguments, module = separate_model(locals() | {"mode": "thorough" if thorough else None})
    dataset, settings = resolve_arguments(data, arguments, require_labels=True)
    model = settings.model if module is None else module
    return run_ablate(dataset, settings, Path(output) if output else None, model, progress)


def run_ablate(
    data: Dataset, settings: Settings, output: Path | None, model: Any, progress: ProgressCallback
) -> Ablations:
    settings = remove_audit_settings(settings)
    if output:
        validate_output_directory(output, data.root)
    user_model = prepare_model(model, data, settings)
    if user_model is not None:
        data = data.take(data.images["path"].isin(user_model.test_paths).to_numpy())
    with open_model_context(data, settings, output, progress) as context:
        evaluation = create_evaluation(context, [], user_model)
        result = run_ablations(evaluation, is_audit=False)
        table, name = create_ablation_table(result), evaluation.predictor.name
        if output:
            save_model_outputs(output, context.store, ModelOutputs(ablations=table), name)
        lines = (
            *list_assumptions(evaluation, user_model),
            f"Scored on {evaluation.split.description}. {result.caption}",
            *describe_ablations(evaluation, result),
        )
    return Ablations(name, table, lines)
