"""A model with its preprocessing and class names, and the runner that evaluates a PyTorch one."""

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from shortcut.config import Settings
from shortcut.exceptions import InputError
from shortcut.models.class_order import (
    MIN_PROBABILITY,
    Activation,
    describe_outputs,
    infer_activation,
    list_output_classes,
    match_outputs_to_classes,
    resolve_classes,
)
from shortcut.models.device import select_device
from shortcut.models.module_attributes import find_class_names, find_timm_config
from shortcut.models.preprocessing import describe_preprocessor, resolve_preprocessor
from shortcut.utils.hashing import hash_values
from shortcut.utils.text import format_examples

BATCH_SIZE = 16
TRIAL_REPEAT_COUNT = 8
"""The trial image is preprocessed this many times to detect random augmentation."""
_OUTPUT_KEYS = ("logits", "logit", "out", "output", "scores", "probs", "probabilities", "pred")
_RESHAPING_NODES = ("View", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice", "Clone", "ToCopy")


@dataclass(frozen=True, eq=False)
class Classifier:
    """A model with its preprocessing and class names, for `shortcut.audit(model=...)`.

    The audit runs a copy of a PyTorch module, so its weights, gradients, mode and device do not
    change.

    Parameters
    ----------
    module : torch.nn.Module or callable
        A module maps a batch of shape (n_images, channels, height, width) to logits or
        probabilities of shape (n_images, n_classes), or to one per image for two classes. Any
        other callable receives a list of RGB uint8 arrays, or with `preprocess` a NumPy batch.
    preprocess : callable, optional
        Converts a PIL image to the model's input, deterministically. By default the whole image
        is resized and normalized according to the module's timm or transformers config, or else
        to 224 x 224 pixels with ImageNet statistics.
    classes : sequence of str, optional
        The class of each output. By default, the names in the module's config or attributes, or
        else the dataset's classes in sorted order.
    layer : str, optional
        The submodule that saliency maps are computed from, as named by `named_modules()`.
        By default it is found by a trial forward pass.
    name : str, default=""
        The model's name in the report. By default, its architecture or class name.

    Examples
    --------
    >>> from torch import nn
    >>> module = nn.Sequential(nn.Conv2d(3, 2, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    >>> Classifier(module, classes=["benign", "malignant"], layer="0").classes
    ['benign', 'malignant']
    """

    module: Any
    preprocess: Callable[[Image.Image], Any] | None = None
    classes: Sequence[str] | None = None
    layer: str | None = None
    name: str = ""


class ModelRunner:
    """A private copy of a module that returns logits in the order of a dataset's `classes`.

    With empty `classes` it returns the single output of a regression model, and with None it keeps
    the model's own classes. `preprocess`, `forward` and `key` make it an `Extractor`.
    """

    def __init__(
        self,
        classifier: Classifier,
        classes: Sequence[str] | None,
        device: str | None = None,
        batch_size: int | None = None,
    ) -> None:
        module, config = classifier.module, find_timm_config(classifier.module)
        self.name = classifier.name or config.get("architecture") or type(module).__name__
        self.layer = classifier.layer
        if self.layer is not None and self.layer not in dict(module.named_modules()):
            raise InputError(
                f"The model has no layer {self.layer!r}. Use a name from named_modules()."
            )
        self.preprocessor = classifier.preprocess or resolve_preprocessor(module, Settings())
        self.device, self.batch_size = select_device(device), batch_size or BATCH_SIZE
        self._lock = threading.Lock()  # A user's model may be large or not thread-safe.
        self.network = (
            _LogitAdapter(clone_module(module)).eval().requires_grad_(False).float().to(self.device)
        )
        # Channels-last is faster, but only timm's models are known to support it, and not on MPS.
        if hasattr(module, "pretrained_cfg") and self.device.type != "mps":
            self.network.to(memory_format=torch.channels_last)

        outputs = self._run_trial()
        self._trial_outputs = outputs.detach().cpu().numpy()
        names = classifier.classes or find_class_names(module)
        self.classes = classes = resolve_classes(classes, names, outputs.shape[1])
        indices = match_outputs_to_classes(names, outputs.shape[1], classes)
        self.network.activation = _detect_activation(outputs) if classes else None
        self.network.output_indices = indices
        self.output_classes = list_output_classes(indices, classes)
        self.assumptions: tuple[str, ...] = (
            f"Input: {describe_preprocessor(self.preprocessor)}.",
            describe_outputs(self.output_classes, bool(names), self.network.activation),
        )

    def preprocess(self, image: np.ndarray) -> np.ndarray:
        """Return the model's input for an RGB uint8 `image`."""
        return torch.as_tensor(self.preprocessor(Image.fromarray(image))).float().cpu().numpy()

    def forward(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Return each input's logits, followed by the input of the last linear layer if any."""
        batches = map(self._stack_inputs, batched(inputs, self.batch_size))
        return torch.cat([self._run_batch(batch) for batch in batches]).cpu().numpy()

    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Return logits of shape (images, classes)."""
        return self.forward(list(map(self.preprocess, images)))[:, : len(self.classes) or 1]

    def create_batch(self, images: Sequence[np.ndarray]) -> torch.Tensor:
        """Preprocess `images` into one tensor on the model's device."""
        return self._stack_inputs(list(map(self.preprocess, images)))

    @cached_property
    def key(self) -> str:
        """The cache key. The trial outputs cover the module's code, preprocessing and device."""
        tensor_digests = [
            hash_values(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
            for tensor in self.network.state_dict().values()
            if isinstance(tensor, torch.Tensor)
        ]
        options = self.layer, self.network.output_indices, self.assumptions, torch.__version__
        return hash_values(self._trial_outputs, options, *tensor_digests)

    def _stack_inputs(self, inputs: Sequence[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(np.stack(inputs)).to(self.device)

    def _run_batch(self, batch: torch.Tensor) -> torch.Tensor:
        heads = [module for module in self.network.modules() if isinstance(module, nn.Linear)]
        inputs: list[torch.Tensor] = []
        with self._lock, torch.no_grad():
            hooks = [h.register_forward_pre_hook(lambda _, a: inputs.extend(a)) for h in heads[-1:]]
            try:
                logits = self.network(batch)
            finally:
                for hook in hooks:
                    hook.remove()
        features = [tensor for tensor in inputs[-1:] if tensor.shape[:-1] == (len(batch),)]
        return torch.cat([logits, *features], dim=1)

    def _run_trial(self) -> torch.Tensor:
        """Return the raw outputs of a fixed image, so that an unusable model fails at once."""
        image = np.random.default_rng(0).integers(0, 256, (240, 320, 3), dtype=np.uint8)
        try:
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                inputs = self.create_batch([image] * TRIAL_REPEAT_COUNT)
                outputs = self.network(inputs[:2].clone().requires_grad_() + 0)
        except Exception as error:
            raise InputError(
                f"The model failed on a trial image ({format_examples([error])}). Its input was "
                f"{describe_preprocessor(self.preprocessor)}. Give `resize=` and `center_crop=`, "
                "or in Python shortcut.Classifier(module, preprocess)."
            ) from error
        if (inputs != inputs[0]).any():
            raise InputError("The model's preprocess is random. Pass the one used for evaluation.")
        if not outputs.isfinite().all():
            raise InputError(
                "The model's outputs are not finite. Check its weights and preprocess."
            )
        return outputs


class _LogitAdapter(nn.Module):
    """The differentiable form of `convert_to_logits`, active once `output_indices` is set."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        self.activation: Activation | None = None
        self.output_indices: list[int] | None = None

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        logits = outputs = _select_output(self.module(batch)).reshape(len(batch), -1)
        if self.output_indices is None:
            return outputs
        if self.activation:
            logits = outputs.clamp(MIN_PROBABILITY).log()
        if self.activation == "sigmoid":
            logits = logits - (1 - outputs).clamp(MIN_PROBABILITY).log()
        if logits.shape[1] == 1 and len(self.output_indices) == 2:
            logits = torch.cat([-logits, logits], dim=1) / 2
        return logits[:, self.output_indices]


@torch.no_grad()
def clone_module(module: nn.Module) -> Any:
    """Return a deep copy. Non-leaf tensors (from weight_norm) cannot be copied, so are detached."""
    values = (value for submodule in module.modules() for value in vars(submodule).values())
    non_leaves = [
        value for value in values if isinstance(value, torch.Tensor) and not value.is_leaf
    ]
    return copy.deepcopy(module, {id(tensor): tensor.detach() for tensor in non_leaves})


def _select_output(output: Any) -> torch.Tensor:
    """Return the class scores in a tensor, tuple, dict or object with `logits`."""
    output = getattr(output, "logits", output)
    if isinstance(output, Mapping):
        keys = [key for key in _OUTPUT_KEYS if key in output] or list(output)
        if len(keys) > 1 and keys[0] not in _OUTPUT_KEYS:
            raise ValueError(f"its output has the keys {keys}, and none is 'logits'")
        return output[keys[0]]
    return output[0] if isinstance(output, tuple | list) else output


def _detect_activation(outputs: torch.Tensor) -> Activation | None:
    """Small logits can lie between 0 and 1, so a sigmoid is confirmed in the autograd graph."""
    activation, node = infer_activation(outputs.detach().cpu().numpy()), outputs.grad_fn
    if activation is None or node is None:
        return activation
    while node.name().startswith(_RESHAPING_NODES) and node.next_functions[0][0] is not None:
        node = node.next_functions[0][0]
    sums_to_one = torch.allclose(outputs.sum(dim=1), outputs.new_ones(1))
    return activation if sums_to_one or node.name().startswith("Sigmoid") else None
