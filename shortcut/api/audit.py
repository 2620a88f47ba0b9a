"""`shortcut.audit`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from shortcut.api.model_context import separate_model
from shortcut.checks.base import CheckSpec
from shortcut.checks.custom_cue import CueFunction, create_cue_check
from shortcut.checks.registry import BUILT_IN_CHECKS
from shortcut.data.arguments import resolve_arguments
from shortcut.data.dataset import Dataset
from shortcut.exceptions import InputError
from shortcut.pipeline import run_audit
from shortcut.report.report import Report
from shortcut.utils.progress import ProgressCallback, ignore_progress

type Names = str | Sequence[str]


def audit(
    data: Dataset | str | Path,
    *,
    output: str | Path | None = None,
    quick: bool = False,
    thorough: bool = False,
    model: Any = None,
    cues: Mapping[str, CueFunction] | None = None,
    checks: Sequence[CheckSpec] = (),
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
    # Auditing
    mode: Literal["quick", "default", "thorough"] | None = None,
    fail_on: Literal["leak", "suspect", "never"] | None = None,
    seed: int | None = None,
    backbone: str | None = None,
    weights: str | Path | None = None,
    saliency: str | None = None,
    deploy: str | Path | None = None,
    review: str | Path | None = None,
    cluster: str | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    workers: int | None = None,
    cache_dir: str | Path | None = None,
    time_matters: bool | None = None,
    legitimate: Mapping[str, str] | None = None,
    irrelevant: Names | None = None,
    # Assessing a model
    arch: str | None = None,
    classes: Names | None = None,
    resize: int | None = None,
    center_crop: int | None = None,
    interpolation: Literal["bilinear", "bicubic", "nearest", "lanczos"] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    held_out: Names | None = None,
    threshold: float | None = None,
    positive: str | None = None,
    predictions: str | Path | None = None,
    subgroup: Names | None = None,
    boxes: str | Path | None = None,
    # Reading
    table: str | Path | Sequence[str | Path] | pd.DataFrame | None = None,
    join: Names | None = None,
    path: str | None = None,
    path_pattern: str | re.Pattern[str] | None = None,
    exclude: Names | None = None,
    task: str | None = None,
    label: Names | None = None,
    label_values: Mapping[Any, str] | None = None,
    multilabel: bool | None = None,
    uncertain: Literal["negative", "positive", "unlabelled"] | None = None,
    group: Names | None = None,
    group_pattern: str | re.Pattern[str] | None = None,
    split: str | None = None,
    split_values: Mapping[Any, str] | None = None,
    split_lists: Mapping[str, str | Path] | None = None,
    time: Names | None = None,
    outcome_time: Names | None = None,
    day_first: bool | None = None,
    masks: str | Path | None = None,
    frames_per_file: int | None = None,
    ignore_columns: Names | None = None,
) -> Report:
    """Find the shortcuts and leaks in an image dataset, and measure what they add to a score.

    Parameters
    ----------
    data : Dataset, str or Path
        A directory of images, or the result of `shortcut.load`.
    output : str or Path, optional
        Where to save the report, and a cache from which a later call resumes.
    quick, thorough : bool, default False
        Run no neural network, or add every ablation and a fine-tuned baseline. They set `mode`.
    model : str, Path, torch.nn.Module, Classifier or callable, optional
        The model to assess: a timm or transformers directory, a checkpoint, "file.py:function",
        or a function from a list of RGB uint8 arrays to scores of shape (images, classes).
        By default, a linear probe on `backbone`.
    cues : mapping of str to callable, optional
        Your own cues by name. Each function takes an RGB uint8 array of shape (height, width, 3),
        at most 512 pixels long, and returns a bool, number, string or feature vector, or None.
    checks : sequence of shortcut.checks.CheckSpec, optional
        Your own checks, which run after the built-in ones.
    config : str or Path, optional
        A YAML file of settings. Keywords that are not None override it.
    progress : callable, optional
        Called with a task's name, its completed steps and its total steps.
    fail_on : {"leak", "suspect", "never"}, default "leak"
        The severity from which `Report.exit_code` returns 1.
    seed : int, default 0
    backbone : str, default "mobilenetv3_small_100.lamb_in1k"
        The timm model of the baseline. `weights` is a local safetensors file for it.
    saliency : str, default "gradcam"
    deploy : str or Path, optional
        A directory of unlabeled images from where the model will be used.
    review : str or Path, optional
        A review.json exported from gallery.html. Its rejected pairs, boxes and images are removed.
    cluster : str, optional
        The address of a Dask scheduler.
    device : {"cpu", "cuda", "cuda:N", "mps"}, optional
        Where networks run. By default, an accelerator that works, or else the CPU.
    batch_size : int, default 16
        Images per forward pass.
    workers : int, optional
        The number of threads. By default, one per core, up to 16.
    cache_dir : str or Path, optional
        Where to keep the cache. By default, `cache` in `output`.
    time_matters : bool, default False
        Whether the test set must be later than the training set.
    legitimate : mapping of str to str, optional
        Cues that may predict the label, each with the reason. Their findings become notes.
    irrelevant : str or sequence of str, optional
        Cues that cannot be the subject. Their suspects become leaks.
    arch : str, optional
        The architecture of a checkpoint: a timm name, or "torchvision:NAME".
    classes : sequence of str, optional
        The class of each output. By default, from the model, or else in sorted order.
    resize, center_crop, interpolation, mean, std : optional
        The model's preprocessing, as in torchvision. By default, from the model.
    held_out : str or sequence of str, optional
        For data with no split, globs of the images that the model never saw, or "all".
    threshold : float, optional
        The probability from which the model predicts `positive`, or any label of multi-label data.
    positive : str, optional
        Which of two classes sensitivity refers to.
    predictions : str or Path, optional
        A table of paths with a `prediction` or a score per class, to assess instead of a model.
    subgroup : str or sequence of str, optional
        Columns for whose values the score is reported separately.
    boxes : str or Path, optional
        Your annotations, tested as a cue: a table of path, x0, y0, x1, y1, or COCO JSON.
    table, label, group, split, ... : optional
        How to read `data`, as in `shortcut.load`.

    Returns
    -------
    Report

    Examples
    --------
    >>> report = audit("images/", quick=True, group="patient_id")
    >>> report.findings[0].id
    'group_overlap:patient'
    """
    arguments, module = separate_model(locals())
    if quick and thorough:
        raise InputError("Choose one of `quick=True` and `thorough=True`.")
    if quick or thorough:
        arguments = {**arguments, "mode": "quick" if quick else "thorough"}
    specs = _collect_checks(cues or {}, checks)
    data, settings = resolve_arguments(data, arguments, require_labels=True)
    output = Path(output) if output else None
    return run_audit(data, settings, output, model=module, checks=specs, progress=progress)


def _collect_checks(
    cues: Mapping[str, CueFunction], checks: Sequence[CheckSpec]
) -> list[CheckSpec]:
    specs = [*BUILT_IN_CHECKS, *(create_cue_check(*item) for item in cues.items()), *checks]
    names = [spec.name for spec in specs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two checks or cues are named {repeated[0]!r}. Rename yours.")
    return specs
