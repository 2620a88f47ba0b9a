"""Run a model that is only a function from images to scores, such as a Keras or ONNX model."""

import threading
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from shortcut.exceptions import InputError
from shortcut.models.class_order import (
    convert_to_logits,
    describe_outputs,
    infer_activation,
    list_output_classes,
    match_outputs_to_classes,
    resolve_classes,
)
from shortcut.utils.text import format_examples


class FunctionRunner:
    """Returns logits in the order of a dataset's `classes`, like `ModelRunner`.

    `function` takes a list of RGB uint8 arrays, or with `preprocess` the stacked results of that.
    Its outputs on `trial_images` decide whether it returns probabilities.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        classes: Sequence[str] | None,
        trial_images: Sequence[np.ndarray],
        *,
        preprocess: Callable[[Image.Image], Any] | None = None,
        output_names: Sequence[str] | None = None,
        name: str = "",
    ) -> None:
        self.function, self.preprocessor = function, preprocess
        self.name = name or getattr(function, "__name__", type(function).__name__)
        # The weights of a function cannot be hashed, so no later audit reuses its outputs.
        self.key = uuid.uuid4().hex
        self._lock = threading.Lock()
        try:
            outputs = self._call_function(list(map(self.preprocess, trial_images)))
        except Exception as error:
            raise InputError(
                f"The model failed on trial images ({format_examples([error])}). A function must "
                "take a list of RGB uint8 arrays and return scores of shape (images, classes)."
            ) from error
        if not np.isfinite(outputs).all():
            raise InputError("The model's outputs are not finite.")
        self.classes = classes = resolve_classes(classes, output_names, outputs.shape[1])
        self._activation = infer_activation(outputs) if classes else None
        self._indices = match_outputs_to_classes(output_names, outputs.shape[1], classes)
        self.output_classes = list_output_classes(self._indices, classes)
        self.assumptions: tuple[str, ...] = (
            "Input: the original images, preprocessed by your function.",
            describe_outputs(self.output_classes, bool(output_names), self._activation),
        )

    def preprocess(self, image: np.ndarray) -> np.ndarray:
        if self.preprocessor is None:
            return image.copy()  # The function may write to its input.
        return np.asarray(self.preprocessor(Image.fromarray(image)))

    def forward(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Return logits of shape (inputs, classes)."""
        outputs = self._call_function(inputs)
        if self._activation and infer_activation(outputs) is None:
            raise InputError(
                "The model's first outputs were between 0 and 1, and later ones are not. "
                "Return probabilities from the function."
            )
        return convert_to_logits(outputs, self._activation, len(self._indices))[:, self._indices]

    def _call_function(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        with self._lock:
            outputs = self.function(np.stack(inputs) if self.preprocessor else list(inputs))
        if hasattr(outputs, "detach"):
            outputs = outputs.detach().float().cpu().numpy()
        outputs = np.asarray(outputs, dtype=np.float64)
        if len(outputs) != len(inputs):
            raise InputError(f"The model returned {len(outputs)} rows for {len(inputs)} images.")
        return outputs.reshape(len(inputs), -1)
