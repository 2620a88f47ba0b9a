"""`shortcut.saliency`: maps for chosen images, without the rest of the audit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from shortcut.api.model_context import open_model_context, remove_audit_settings, separate_model
from shortcut.assessment.attention import (
    AREA_PREFIX,
    OCCLUSION_MAP_COUNT,
    PHRASES,
    REGIONS,
    compute_attention,
    create_saliency_table,
    select_method,
)
from shortcut.assessment.decisions import create_prediction_table, find_class_index
from shortcut.assessment.evaluation import apply_threshold, create_evaluation
from shortcut.assessment.predictors import is_regression
from shortcut.assessment.user_model import (
    load_runner,
    match_globs,
    validate_options,
    wrap_runner,
)
from shortcut.config import Settings
from shortcut.cues.user_boxes import read_boxes, scale_boxes
from shortcut.data.arguments import resolve_arguments
from shortcut.data.dataset import Dataset
from shortcut.data.task import CLASSIFICATION, UNLABELED
from shortcut.exceptions import InputError
from shortcut.models.defaults import OCCLUSION, validate_saliency_method
from shortcut.report.outputs import save_model_outputs, validate_output_directory
from shortcut.schema.model_outputs import ATTENTION_PREFIX, ModelOutputs
from shortcut.utils.progress import ProgressCallback, ignore_progress
from shortcut.utils.text import format_count


@dataclass(frozen=True, eq=False)
class SaliencyMaps:
    """The result of `saliency`.

    Attributes
    ----------
    model : str
    table : DataFrame
        The rows of saliency.csv, in order of path.
    maps : ndarray of float16, shape (len(table), 56, 56)
        From 0 to 1. Each map covers its whole image, whatever the aspect ratio.
    lines : tuple of str
        What was assumed about the model, the method, and the result of its control.
    """

    model: str
    table: pd.DataFrame
    maps: np.ndarray
    lines: tuple[str, ...]

    def describe_attention(self) -> list[str]:
        """Return the mean fraction of attention in each region, beside the region's mean area."""
        means = self.table.mean(numeric_only=True).dropna()
        return [
            f"{means[ATTENTION_PREFIX + region]:.0%} of attention is {PHRASES[region]}, which is "
            f"{means[AREA_PREFIX + region]:.0%} of the image."
            for region in REGIONS
            if ATTENTION_PREFIX + region in means
        ]


def saliency(
    data: Dataset | str | Path,
    *,
    output: str | Path | None = None,
    images: str | Sequence[str] | None = None,
    method: str | None = None,
    target: str | None = None,
    boxes: str | Path | None = None,
    masks: str | Path | None = None,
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
) -> SaliencyMaps:
    """Compute saliency maps, and the fraction of each on the border, boxes and background.

    Parameters
    ----------
    data : Dataset, str or Path
        A directory of images, which needs no labels if `model` is given.
    output : str or Path, optional
        Where to save saliency.csv and gallery.html.
    images : str or sequence of str, optional
        Globs of relative paths. By default the test split, else val, else every image.
    method : str, default "gradcam"
        A method of the grad-cam package, or "occlusion", which is also used without gradients.
    target : str, optional
        The class to explain. By default, the predicted one.
    boxes, masks : str or Path, optional
        Your annotations of artifacts, and a directory of masks of the subject.
    model, arch, classes, resize, center_crop, ... : optional
        The model, as in `shortcut.audit`. By default, the baseline.
    table, label, group, split, ... : optional
        How to read `data`, as in `shortcut.load`.
    config : str or Path, optional
        A YAML file of settings. Keywords that are not None override it.

    Returns
    -------
    SaliencyMaps

    Examples
    --------
    >>> result = saliency("images/", images="*1.jpg", target="malignant")
    >>> result.maps.shape[1:]
    (56, 56)
    """
    arguments, module = separate_model(locals())
    dataset, settings = resolve_arguments(data, arguments, require_labels=False)
    model = settings.model if module is None else module
    return run_saliency(dataset, settings, Path(output) if output else None, model, progress)


def run_saliency(
    data: Dataset, settings: Settings, output: Path | None, model: Any, progress: ProgressCallback
) -> SaliencyMaps:
    settings = remove_audit_settings(settings)
    validate_saliency_method(method := settings.method or settings.saliency)
    if output:
        validate_output_directory(output, data.root)
    selected_mask, runner = _select_images(data, settings), None
    selected_paths = data.images["path"][selected_mask]
    has_classes = len(data.classes) > 1 and data.task != UNLABELED
    if model is None and not has_classes:
        raise InputError("The baseline needs images of two classes. Give `label=` or `model=`.")
    if model is not None:
        classes = () if is_regression(data) else data.classes if has_classes else None
        runner = load_runner(model, data.take(selected_mask), settings, classes)
        data = data if has_classes else replace(data, classes=runner.classes, task=CLASSIFICATION)
    validate_options(model, data, settings)
    boxes = read_boxes(settings.boxes, data) if settings.boxes else None
    class_index = None
    if settings.target is not None:
        class_index = find_class_index(
            () if is_regression(data) else data.classes, settings.target, "target"
        )

    # The baseline is fitted to the training images, and the user's model needs only those chosen.
    subset = data if runner is None else data.take(selected_mask)
    with open_model_context(subset, settings, output, progress) as context:
        if runner is None:
            predictor = create_evaluation(context, [], None).predictor
        else:
            predictor = apply_threshold(wrap_runner(context, runner))
        rows = np.flatnonzero(pd.Index(context.paths).isin(selected_paths))
        if not len(rows):
            raise InputError("None of the selected images can be read.")
        lines = list(runner.assumptions if runner else ())
        if unreadable_count := len(selected_paths) - len(rows):
            lines.append(f"{format_count(unreadable_count, 'image')} could not be read.")
        method = select_method(predictor, method)
        if method == OCCLUSION and not settings.images and len(rows) > OCCLUSION_MAP_COUNT:
            lines.append(
                f"Occlusion is slow, so {OCCLUSION_MAP_COUNT} of {len(rows):,} images were "
                "sampled. Select any number with `images=`."
            )
            rows = context.sampler.sample_rows(rows, OCCLUSION_MAP_COUNT)
        rows = rows[np.argsort(context.paths[rows])]
        by_row = [] if boxes is None else [scale_boxes(boxes, context.paths, context.store.sizes)]
        result = compute_attention(predictor, rows, method, by_row, class_index)
        outputs = ModelOutputs(
            predictions=create_prediction_table(predictor, rows),
            saliency=create_saliency_table(predictor, result.maps),
            saliency_maps=result.stack_values(),
        )
        if output:
            save_model_outputs(output, context.store, outputs, predictor.name)
    lines.append(result.description)
    return SaliencyMaps(predictor.name, outputs.saliency, outputs.saliency_maps, tuple(lines))


def _select_images(data: Dataset, settings: Settings) -> np.ndarray:
    paths = data.images["path"].tolist()
    if settings.images:
        return match_globs(paths, settings.images, "images")
    if settings.held_out and "all" not in settings.held_out:
        return match_globs(paths, settings.held_out, "held_out")
    masks = ((data.images["split"] == name).to_numpy() for name in ("test", "val"))
    return next((mask for mask in masks if mask.any()), np.ones(len(paths), bool))
