"""Load a checkpoint of torchvision, timm or Lightning into a named architecture."""

import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
import torchvision
from torch import nn

from shortcut.config import suggest_name
from shortcut.exceptions import InputError
from shortcut.models.classifier import Classifier
from shortcut.models.module_attributes import read_class_names
from shortcut.utils.text import format_examples

CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".tar")
TORCHVISION_PREFIX = "torchvision:"
MAX_NESTING_DEPTH = 16
_ARCH_KEYS = ("arch", "architecture", "model_name", "backbone")
_HYPERPARAMETER_KEYS = ("hyper_parameters", "hparams", "args", "config")
_TUPLE_STATE_PACKAGES = ("numpy.", "pandas.", "functools.")
_FACTORY_HINT = "For any other model, pass `model='file.py:function'`, a function that builds it."

type Tensors = dict[str, torch.Tensor]


class _InertMapping:
    """Replaces a class that `weights_only` rejects with a mapping of its items and attributes."""

    def __new__(cls, *_: Any) -> Any:
        return OrderedDict()  # The restricted unpickler fills only built-in types.


class _InertObject:
    """Replaces a class whose pickled state is a tuple, and discards that state."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def load_checkpoint(path: Path, arch: str | None, image_size: int | None = None) -> Classifier:
    """Build `arch`, by default the one that the checkpoint names, with the weights in `path`.

    `image_size` is used by architectures whose input size is fixed.
    """
    checkpoint = read_checkpoint(path)
    metadata = _collect_metadata(checkpoint)
    names = (metadata.get(key) for key in _ARCH_KEYS)
    arch = arch or next((n for n in names if isinstance(n, str) and timm.is_model(n)), None)
    if arch is None:
        raise InputError(
            f"{path} does not name its architecture. Give `arch=`: a timm name, or "
            f"{TORCHVISION_PREFIX}NAME. {_FACTORY_HINT}"
        )
    module = _create_architecture(arch, image_size)
    try:
        _load_matching_tensors(module, _flatten_tensors(checkpoint))
    except ValueError as error:
        raise InputError(f"{path} does not fit {arch}: {error}. {_FACTORY_HINT}") from error
    return Classifier(module, classes=read_class_names(metadata), name=f"{arch} from {path.name}")


def read_checkpoint(path: Path) -> Any:
    """Read `path` with `weights_only=True`. No class or function that it names is imported.

    Hyperparameters often hold paths, namespaces or NumPy scalars, which become inert objects.
    """
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        is_zip = zipfile.is_zipfile(path)
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else []
        replacements: list[Any] = [
            (_InertObject if name.startswith(_TUPLE_STATE_PACKAGES) else _InertMapping, name)
            for name in names
        ]
        with torch.serialization.safe_globals(replacements):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged file can raise any type.
        raise InputError(
            f"Cannot read {path} as weights without running code from it "
            f"({type(error).__name__}). Save `model.state_dict()` instead. {_FACTORY_HINT}"
        ) from error


def _get_fields(value: Any) -> Mapping[Any, Any]:
    """Return the items of a mapping, the attributes of an object, or the children of a module."""
    if not isinstance(value, Mapping):
        return {}
    fields = {**getattr(value, "__dict__", {}), **value}
    if "_modules" not in fields:
        return fields
    parts = (_get_fields(fields.get(part)) for part in ("_parameters", "_buffers", "_modules"))
    return {key: child for part in parts for key, child in part.items()}


def _collect_metadata(checkpoint: Any) -> dict[str, Any]:
    fields = _get_fields(checkpoint)
    sources = [*(_get_fields(fields.get(key)) for key in _HYPERPARAMETER_KEYS), fields]
    return {key: value for source in sources for key, value in source.items()}


def _flatten_tensors(value: Any, prefix: str = "", depth: int = 0) -> Tensors:
    """Return every tensor under its dotted path, such as "state_dict.model.conv1.weight"."""
    tensors = {}
    for key, child in _get_fields(value).items() if depth < MAX_NESTING_DEPTH else ():
        if isinstance(child, torch.Tensor):
            tensors[f"{prefix}{key}"] = child
        else:
            tensors |= _flatten_tensors(child, f"{prefix}{key}.", depth + 1)
    return tensors


def _create_architecture(arch: str, image_size: int | None) -> nn.Module:
    name = arch.removeprefix(TORCHVISION_PREFIX)
    torchvision_names = torchvision.models.list_models(torchvision.models)
    arguments: dict[str, Any] = {}
    with torch.random.fork_rng(devices=[]):
        if name == arch and timm.is_model(name):
            config = timm.get_pretrained_cfg(name)
            if image_size and config and config.fixed_input_size:
                arguments["img_size"] = image_size
            return timm.create_model(name, **arguments)
        if name != arch and name in torchvision_names:
            if image_size and name.startswith("vit_"):
                arguments["image_size"] = image_size
            return torchvision.models.get_model(name, **arguments)
    known = [*timm.list_models(), *(TORCHVISION_PREFIX + name for name in torchvision_names)]
    raise InputError(f"`arch=` names no known architecture: {arch!r}.{suggest_name(arch, known)}")


def _load_matching_tensors(module: nn.Module, tensors: Tensors) -> None:
    """Load the tensors under the best prefix. The head and the input channels may differ."""
    expected = module.state_dict()
    prefix = _find_prefix(list(expected), tensors)
    state = {key: tensors[prefix + key] for key in expected if prefix + key in tensors}
    layers = [(n, m) for n, m in module.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    (stem_name, stem), (head_name, head) = layers[0], layers[-1]

    # A replaced head has another name, such as "fc.1", or lies beside the backbone in a wrapper.
    root = prefix.rpartition(".")[0].rpartition(".")[0]
    used_keys = {prefix + key for key in state}
    extra_keys = [
        key
        for key, tensor in tensors.items()
        if key.startswith(root) and key.endswith(".weight") and key not in used_keys
        if key.startswith(prefix) or (f"{head_name}.weight" not in state and tensor.ndim == 2)
    ]
    if f"{head_name}.weight" not in state and len(extra_keys) == 1:
        source = extra_keys.pop().removesuffix("weight")
        state[f"{head_name}.weight"] = weight = tensors[f"{source}weight"]
        state[f"{head_name}.bias"] = tensors.get(f"{source}bias", torch.zeros(len(weight)))
    if extra_keys:
        raise ValueError(f"it has further layers ({format_examples(extra_keys)})")

    for name, layer, free_axis in ((stem_name, stem, 1), (head_name, head, 0)):
        weight = state.get(f"{name}.weight", layer.weight)
        shape = list(layer.weight.shape)
        shape[free_axis] = weight.shape[free_axis] if weight.ndim == len(shape) else 1
        layer.weight.data = torch.empty(shape)
        if layer.bias is not None:
            layer.bias.data = torch.empty(shape[0])
    expected = module.state_dict()
    if missing := [key for key in expected if key not in state and "num_batches" not in key]:
        raise ValueError(f"it has no weights for {format_examples(missing)}")
    if mismatched := [key for key in state if state[key].shape != expected[key].shape]:
        raise ValueError(f"the shapes of {format_examples(mismatched)} differ")
    module.load_state_dict(state, strict=False)


def _find_prefix(keys: list[str], tensors: Tensors) -> str:
    """Return the prefix under which most of `keys` occur. Ties go to the non-averaged weights."""
    prefixes = [
        name.removesuffix(keys[0]) for name in tensors if f".{name}".endswith(f".{keys[0]}")
    ]
    if not prefixes:
        raise ValueError(f"it has no tensor named {keys[0]}")
    return max(prefixes, key=lambda p: (sum(p + key in tensors for key in keys), "ema" not in p))
