"""Turn whatever the user passes as `model` into a runner."""

# Only one of these is needed for any model, and each is slow to import.
__lazy_modules__ = [
    "shortcut.models.checkpoints",
    "shortcut.models.storage",
    "shortcut.models.transformers_models",
]

import json
import os
import re
import runpy
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from shortcut.config import Settings
from shortcut.exceptions import InputError
from shortcut.models.checkpoints import CHECKPOINT_SUFFIXES, load_checkpoint
from shortcut.models.classifier import Classifier, ModelRunner
from shortcut.models.function_runner import FunctionRunner
from shortcut.models.preprocessing import list_preprocessing_options, resolve_preprocessor
from shortcut.models.storage import CONFIG_FILE, load_model
from shortcut.models.transformers_models import load_transformers_model
from shortcut.utils.text import format_examples

type Runner = ModelRunner | FunctionRunner

_FACTORY = re.compile(r"(.+\.py):(\w+)")


def create_runner(
    model: Any,
    settings: Settings,
    classes: Sequence[str] | None,
    trial_images: Sequence[np.ndarray],
) -> Runner:
    """Load `model`, apply the model options in `settings`, and check that it runs.

    `classes` are the dataset's: empty for regression, or None to keep the model's own.
    """
    if isinstance(model, str | os.PathLike):
        model = _load_from_path(Path(model).expanduser(), settings)
    classifier = model if isinstance(model, Classifier) else Classifier(model)
    module, preprocess = classifier.module, classifier.preprocess
    if not callable(module):
        raise InputError(
            "`model=` takes a path, an nn.Module, a Classifier or a function, "
            f"not {type(module).__name__}."
        )
    options = list_preprocessing_options(settings)
    if options and (preprocess or not isinstance(module, nn.Module)):
        raise InputError(f"This model does its own preprocessing. Leave out `{options[0]}=`.")
    names = settings.classes or classifier.classes
    if isinstance(module, nn.Module):
        preprocess = preprocess or resolve_preprocessor(module, settings)
        classifier = replace(classifier, preprocess=preprocess, classes=names)
        return ModelRunner(classifier, classes, settings.device, settings.batch_size)
    return FunctionRunner(
        module,
        classes,
        trial_images,
        preprocess=preprocess,
        output_names=names,
        name=classifier.name,
    )


def _load_from_path(path: Path, settings: Settings) -> Any:
    if match := _FACTORY.fullmatch(str(path)):
        return _call_factory(Path(match[1]), match[2])
    if not path.exists():
        raise InputError(f"The model {path} does not exist.")
    if path.is_dir() and _is_transformers_directory(path):
        model = load_transformers_model(path)
        return Classifier(model, name=f"{model.config.model_type} from {path.name}")
    if path.is_dir():
        return load_model(path)
    if path.suffix in CHECKPOINT_SUFFIXES:
        return load_checkpoint(path, settings.arch, settings.center_crop or settings.resize)
    raise InputError(
        f"{path} is neither a model directory nor a PyTorch checkpoint. Pass "
        "`model='file.py:function'`, a function that returns the model or a function of images."
    )


def _is_transformers_directory(directory: Path) -> bool:
    try:
        return "model_type" in json.loads((directory / CONFIG_FILE).read_bytes())
    except (OSError, ValueError, TypeError):
        return False  # `load_model` reports the cause


def _call_factory(file: Path, function_name: str) -> Any:
    """Run `file` with its directory on `sys.path`, as Python does for a script, and call it."""
    if not file.is_file():
        raise InputError(f"The model's file {file} does not exist.")
    directory = str(file.absolute().parent)
    sys.path.insert(0, directory)
    try:
        factory = runpy.run_path(str(file), run_name=file.stem).get(function_name)
        model = factory() if callable(factory) else None
    except (Exception, SystemExit) as error:
        reason = format_examples([f"{type(error).__name__}: {error}"])
        raise InputError(f"{file}:{function_name} failed with {reason}.") from error
    finally:
        sys.path.remove(directory)
    if model is None:
        raise InputError(f"{file} has no function {function_name!r} that returns a model.")
    return model
