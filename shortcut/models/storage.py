"""Save and load models in timm's format: config.json and safetensors weights."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from safetensors import SafetensorError
from torch import nn

from shortcut.exceptions import InputError
from shortcut.models.classifier import Classifier
from shortcut.models.preprocessing import ResizePreprocessor
from shortcut.utils.files import write_atomically

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"


def save_model(
    directory: Path,
    module: nn.Module,
    preprocessor: ResizePreprocessor,
    classes: Sequence[str],
    model_args: dict,
) -> None:
    """Write a timm model so that `timm.create_model("local-dir:...")` restores it."""
    pretrained_config = dict(getattr(module, "pretrained_cfg", {}))
    copied_keys = ("tag", "first_conv", "classifier", "fixed_input_size", "license")
    config = {
        "architecture": pretrained_config["architecture"],
        "num_classes": len(classes),
        "label_names": list(classes),
        "model_args": model_args,
        "pretrained_cfg": {
            key: pretrained_config[key] for key in copied_keys if key in pretrained_config
        }
        | {
            "input_size": [len(preprocessor.mean), *preprocessor.size],
            "mean": preprocessor.mean,
            "std": preprocessor.std,
            "interpolation": preprocessor.interpolation,
            "crop_pct": 1.0,
            "crop_mode": "squash",
            "num_classes": len(classes),
        },
    }
    write_atomically(directory / WEIGHTS_FILE, serialize_tensors(module.state_dict()))
    write_atomically(directory / CONFIG_FILE, json.dumps(config, indent=2))


def serialize_tensors(
    tensors: dict[str, torch.Tensor], metadata: dict[str, str] | None = None
) -> bytes:
    cpu_tensors = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    return safetensors.torch.save(cpu_tensors, metadata)


def load_model(folder: str | Path) -> Classifier:
    """Load a model that `train` or timm saved. Pickled weights are never opened.

    Parameters
    ----------
    folder : str or Path
        A directory with config.json and model.safetensors.

    Returns
    -------
    Classifier
        Its `module` is the timm model, on the CPU. The input size, normalization and class names
        are in `module.pretrained_cfg`.

    Raises
    ------
    InputError
        If the directory does not contain a timm model with safetensors weights.

    Examples
    --------
    >>> import timm
    >>> module = timm.create_model("test_resnet", num_classes=2)
    >>> save_model(Path("saved"), module, ResizePreprocessor(), ["benign", "malignant"], {})
    >>> load_model("saved").module.pretrained_cfg["label_names"]
    ['benign', 'malignant']
    """
    directory = Path(folder)
    weight_paths = sorted(
        directory.glob("*.safetensors"), key=lambda path: path.name != WEIGHTS_FILE
    )
    if not (directory / CONFIG_FILE).is_file() or not weight_paths:
        raise InputError(
            f"{directory} is not a model directory: it needs {CONFIG_FILE} and {WEIGHTS_FILE}, "
            "as `shortcut train` writes them. Pickled weights in a directory are not read; "
            "pass a checkpoint's own path as `model=`, with `arch=`."
        )
    try:
        with torch.random.fork_rng(devices=[]):
            module = timm.create_model(f"local-dir:{directory}", pretrained=False)
        module.load_state_dict(safetensors.torch.load_file(weight_paths[0]))
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        reason = " ".join(repr(error).split())[:200]
        raise InputError(
            f"Cannot load the timm model in {directory}: {reason}. "
            "For other models, pass `model='file.py:function'`."
        ) from error
    config: Any = module.pretrained_cfg
    return Classifier(module, name=f"{config['architecture']} from {directory.name}")
