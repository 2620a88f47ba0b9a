"""Convert an image to a model's input, as the model's config and the user's options describe."""

__lazy_modules__ = ["shortcut.models.transformers_models"]

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import nn

from shortcut.config import Settings
from shortcut.exceptions import InputError
from shortcut.models.module_attributes import (
    count_input_channels,
    find_image_size,
    find_timm_config,
    find_transformers_model,
)
from shortcut.models.normalization import normalize_pixels
from shortcut.models.transformers_models import ProcessorAdapter, load_processor

Preprocessor = Callable[[Image.Image], torch.Tensor]

PREPROCESSING_OPTIONS = ("resize", "center_crop", "interpolation", "mean", "std")
DEFAULT_CROP_FRACTION = 224 / 256
"""The ratio of crop to resized edge in torchvision's and timm's ImageNet recipes."""


@dataclass(frozen=True)
class ResizePreprocessor:
    """Resize to `size`, (height, width), then normalize. One value of `mean` means grayscale.

    With `shorter_edge`, that edge is resized to it instead, and the central `size` is cropped, as
    by torchvision's `Resize` and `CenterCrop`.
    """

    size: tuple[int, int] = (224, 224)
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    interpolation: str = "bilinear"
    shorter_edge: int | None = None

    @classmethod
    def from_timm(cls, config: dict[str, Any]) -> Self:
        _, height, width = config["input_size"]
        mean, std = tuple(config["mean"]), tuple(config["std"])
        return cls((height, width), mean, std, config.get("interpolation", "bicubic"))

    @property
    def description(self) -> str:
        size = "{} x {}".format(*self.size)
        geometry = f"the whole image resized to {size}"
        if self.shorter_edge:
            geometry = f"the shorter edge resized to {self.shorter_edge}, center crop of {size}"
        mean, std = (",".join(f"{value:.4g}" for value in row) for row in (self.mean, self.std))
        mode = "grayscale" if len(self.mean) == 1 else "RGB"
        return f"{mode}, {geometry}, {self.interpolation}, mean {mean}, std {std}"

    def __call__(self, image: Image.Image) -> torch.Tensor:
        return self.normalize(torch.from_numpy(self.resize(image)))

    def resize(self, image: Image.Image) -> np.ndarray:
        """Return uint8 pixels of shape (height, width, channels)."""
        method = Image.Resampling[self.interpolation.upper()]
        image, (height, width) = image.convert("L" if len(self.mean) == 1 else "RGB"), self.size
        if self.shorter_edge is None:
            return np.atleast_3d(np.array(image.resize((width, height), method)))
        scaled_width, scaled_height = (self.shorter_edge * n // min(image.size) for n in image.size)
        left, top = round((scaled_width - width) / 2), round((scaled_height - height) / 2)
        image = image.resize((scaled_width, scaled_height), method)
        return np.atleast_3d(np.array(image.crop((left, top, left + width, top + height))))

    def normalize(self, pixels: torch.Tensor) -> torch.Tensor:
        """Convert channels-last uint8 pixels to normalized channels-first floats."""
        return normalize_pixels(pixels, self.mean, self.std)


def list_preprocessing_options(settings: Settings) -> list[str]:
    """Return the names of the preprocessing options that were given."""
    return [name for name in PREPROCESSING_OPTIONS if getattr(settings, name)]


def resolve_preprocessor(module: nn.Module, settings: Settings) -> Preprocessor:
    """Return the preprocessing that `module` or a submodule declares, overridden by `settings`."""
    preprocessor = ResizePreprocessor()
    if "input_size" in (config := find_timm_config(module)):
        preprocessor = ResizePreprocessor.from_timm(config)
    elif (model := find_transformers_model(module)) is not None:
        processor = load_processor(model)
        if processor and not list_preprocessing_options(settings):
            return ProcessorAdapter(processor)
        # Without a processor, use the statistics that most of transformers' processors default to.
        mean, std = (getattr(processor, key, None) or [0.5] for key in ("image_mean", "image_std"))
        preprocessor = replace(preprocessor, mean=tuple(mean), std=tuple(std))
    preprocessor = replace(preprocessor, size=find_image_size(module) or preprocessor.size)

    if settings.center_crop:
        edge = settings.resize or round(settings.center_crop / DEFAULT_CROP_FRACTION)
        preprocessor = replace(preprocessor, size=(settings.center_crop,) * 2, shorter_edge=edge)
    elif settings.resize:
        preprocessor = replace(preprocessor, size=(settings.resize,) * 2)
    # A user who names the sizes has most likely resized with torchvision's default.
    is_resized = settings.resize or settings.center_crop
    interpolation = "bilinear" if is_resized else preprocessor.interpolation
    channel_count = count_input_channels(module) or (1 if len(preprocessor.mean) == 1 else 3)
    return replace(
        preprocessor,
        interpolation=settings.interpolation or interpolation,
        mean=_match_channels("mean", settings.mean or preprocessor.mean, channel_count),
        std=_match_channels("std", settings.std or preprocessor.std, channel_count),
    )


def describe_preprocessor(preprocessor: Preprocessor) -> str:
    return getattr(preprocessor, "description", "your `preprocess` function")


def _match_channels(name: str, values: tuple[float, ...], channel_count: int) -> tuple[float, ...]:
    if len(values) not in (1, 3):
        raise InputError(f"`{name}=` takes one value or three, not {len(values)}.")
    if len(values) == channel_count:
        return values
    return (float(np.mean(values)),) * channel_count
