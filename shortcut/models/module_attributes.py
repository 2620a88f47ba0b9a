"""Read a model's input size, channels and class names, also from inside a wrapper module."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

CLASS_NAME_KEYS = ("classes", "class_names", "label_names", "class_to_idx", "id2label", "names")
_PLACEHOLDER_NAME = re.compile(r"LABEL_\d+")


def find_timm_config(module: nn.Module) -> dict[str, Any]:
    configs = (getattr(submodule, "pretrained_cfg", None) for submodule in module.modules())
    return next(filter(None, configs), {})


def find_transformers_model(module: nn.Module) -> Any:
    """Return the outermost transformers model in `module`, or None, without importing those."""
    models = (m for m in module.modules() if hasattr(getattr(m, "config", None), "model_type"))
    return next(models, None)


def find_image_size(module: nn.Module) -> tuple[int, int] | None:
    """Return the (height, width) that a transformer's position embedding was built for."""
    for submodule in module.modules():
        for name in ("img_size", "image_size"):
            match getattr(submodule, name, None):
                case int(size):
                    return size, size
                case [int(height), int(width)]:
                    return height, width
    return None


def count_input_channels(module: nn.Module) -> int | None:
    """Return 1 or 3 if the first convolution has that many input channels, and otherwise None."""
    first = next((m for m in module.modules() if isinstance(m, nn.Conv2d)), None)
    count = None if first is None else first.weight.shape[1] * first.groups
    return count if count in (1, 3) else None


def find_class_names(module: nn.Module) -> list[str] | None:
    """Return the class names in attributes, Lightning hyperparameters, or a library's config."""
    for submodule in module.modules():
        sources = (
            vars(submodule),
            getattr(submodule, "hparams", None),
            getattr(submodule, "pretrained_cfg", None),
            {"id2label": getattr(getattr(submodule, "config", None), "id2label", None)},
        )
        if names := next(filter(None, map(read_class_names, sources)), None):
            return names
    return None


def read_class_names(source: Any) -> list[str] | None:
    """Return the names under any of `CLASS_NAME_KEYS` in the mapping `source`, in output order."""
    for key in CLASS_NAME_KEYS if isinstance(source, Mapping) else ():
        names = source.get(key)
        if key == "class_to_idx" and isinstance(names, Mapping):
            names = {index: name for name, index in names.items()}
        if isinstance(names, Mapping) and all(str(index).isdigit() for index in names):
            names = [names[index] for index in sorted(names, key=int)]
        is_list = isinstance(names, Sequence) and not isinstance(names, str)
        if is_list and all(isinstance(n, str) and not _PLACEHOLDER_NAME.match(n) for n in names):
            return list(names) or None
    return None
