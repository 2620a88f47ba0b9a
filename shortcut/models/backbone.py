"""The frozen pretrained network. torch is imported lazily, so a cached audit does not load it."""

__lazy_modules__ = ["shortcut.models.device", "shortcut.models.normalization", "timm", "torch"]

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from shortcut.exceptions import InputError
from shortcut.models.device import enter_inference_mode, select_device
from shortcut.models.normalization import normalize_pixels
from shortcut.models.weights import resolve_weights, validate_architecture
from shortcut.utils.hashing import hash_content
from shortcut.utils.resizing import resize_to_square


def create_pretrained_model(name: str, weights: Path | None = None, **model_args: Any) -> Any:
    """Create a timm model with its published weights, or with those in the file `weights`."""
    validate_architecture(name)
    overlay = {"file": str(resolve_weights(name, weights))}
    try:
        # Weight initialization must not advance the caller's random generator.
        with torch.random.fork_rng(devices=[]):
            return timm.create_model(
                name, pretrained=True, pretrained_cfg_overlay=overlay, **model_args
            )
    except Exception as error:  # timm and safetensors share no base class.
        raise InputError(f"{overlay['file']} does not contain weights for {name}.") from error


@lru_cache(maxsize=2)
def _load_frozen_module(
    name: str, weights: Path | None, weights_key: str, device_name: str | None
) -> Any:
    """`weights_key` is part of the cache key, so that a modified weights file is reloaded."""
    module = create_pretrained_model(name, weights, num_classes=0).eval().requires_grad_(False)
    device = select_device(device_name)
    return module.to(device, memory_format=None if device.type == "mps" else torch.channels_last)


@cache
def _get_versions() -> str:
    return " ".join(map(version, ("torch", "timm")))


@dataclass(frozen=True)
class Backbone:
    """A feature extractor: `preprocess` runs per image on the CPU, and `forward` per batch."""

    name: str
    weights: Path | None = None
    image_size: int = 224
    device: str | None = None

    @cached_property
    def _weights_key(self) -> str:
        if self.weights is None or not self.weights.is_file():
            return self.name
        return f"{self.name}:{hash_content(self.weights.read_bytes())[:16]}"

    @property
    def key(self) -> str:
        """The cache key of these features. The device determines their precision."""
        return f"{self._weights_key}@{self.image_size} {self.device or 'auto'} {_get_versions()}"

    @property
    def module(self) -> Any:
        """The timm module, in eval mode on the selected device. It is shared: do not modify it."""
        return _load_frozen_module(self.name, self.weights, self._weights_key, self.device)

    def preprocess(self, image: np.ndarray) -> np.ndarray:
        """Resize a uint8 RGB image to (image_size, image_size, 3), without importing torch."""
        return resize_to_square(image, self.image_size)

    def forward(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Return the pooled features of preprocessed images: float16 of shape (images, d)."""
        module = self.module
        with enter_inference_mode(select_device(self.device)):
            return module(self.create_batch(inputs)).half().cpu().numpy()

    def create_batch(self, inputs: Sequence[np.ndarray]) -> Any:
        """Return the normalized tensor of `inputs`, at a size that the module accepts."""
        config = self.module.pretrained_cfg
        pixels = torch.from_numpy(np.stack(inputs)).to(select_device(self.device))
        batch = normalize_pixels(pixels, config["mean"], config["std"])
        size = tuple(config["input_size"][1:])
        if config.get("fixed_input_size") and batch.shape[2:] != size:
            return torch.nn.functional.interpolate(batch, size, mode="bilinear")
        return batch

    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return self.forward([self.preprocess(image) for image in images])
