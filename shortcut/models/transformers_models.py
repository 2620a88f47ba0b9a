"""Load models and image processors of the optional transformers package, from local files only."""

__lazy_modules__ = ["transformers"]

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from shortcut.exceptions import InputError
from shortcut.utils.text import format_examples


@dataclass(frozen=True)
class ProcessorAdapter:
    """An image processor as a function from a PIL image to a tensor."""

    processor: Any

    @property
    def description(self) -> str:
        return f"the model's own {type(self.processor).__name__}"

    def __call__(self, image: Image.Image) -> torch.Tensor:
        return self.processor(images=image, return_tensors="pt")["pixel_values"][0]


def load_transformers_model(directory: Path) -> Any:
    """Load an image classifier that `save_pretrained` wrote. Code in `directory` is never run."""
    if find_spec("transformers") is None:
        raise InputError(
            f"{directory} holds a transformers model. Install that package with "
            "pip install 'shortcut-detector[transformers]'."
        )
    try:
        with _suppress_output(), torch.random.fork_rng(devices=[]):
            model, loading_info = transformers.AutoModelForImageClassification.from_pretrained(
                directory,
                local_files_only=True,
                trust_remote_code=False,
                weights_only=True,
                output_loading_info=True,
            )
    except Exception as error:  # Its loaders share no base class.
        reason = format_examples([error])
        raise InputError(f"Cannot load the transformers model in {directory}: {reason}") from error
    if missing := sorted(loading_info["missing_keys"]):
        raise InputError(
            f"{directory} has no weights for {format_examples(missing)}. "
            "Pass a model that was fine-tuned for image classification."
        )
    return model


def load_processor(model: Any) -> Any:
    """Return the image processor that was saved with `model`, or None."""
    try:
        with _suppress_output():
            return transformers.AutoImageProcessor.from_pretrained(
                model.config.name_or_path, local_files_only=True, trust_remote_code=False
            )
    except (OSError, ValueError):
        return None


@contextmanager
def _suppress_output() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, has_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_progress_bar:
            logging.enable_progress_bar()
