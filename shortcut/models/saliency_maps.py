"""Compute saliency maps with the grad-cam package."""

# Slow to import, and not needed when the maps are cached.
__lazy_modules__ = ["pytorch_grad_cam"]

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import pytorch_grad_cam
import torch
from torch import nn

from shortcut.models.classifier import ModelRunner, clone_module
from shortcut.models.defaults import MAP_SIZE, SALIENCY_METHODS
from shortcut.models.preprocessing import ResizePreprocessor

FULL_MAP_BOX = (0, 0, MAP_SIZE, MAP_SIZE)
ATTENTION_MODULE_PATTERN = re.compile(r"\.\w*(attn|attention)\w*(\.|$)")
MIN_RELATIVE_RANGE = 1e-4
"""A map is empty if the range of its positive part is below this fraction of its peak magnitude."""


class NoSaliencyLayerError(Exception):
    """The model has no layer that a saliency map can be computed from."""


def compute_saliency_maps(
    runner: ModelRunner,
    images: Sequence[np.ndarray],
    classes: Sequence[int],
    method: str = "gradcam",
    *,
    randomized: bool = False,
) -> list[np.ndarray]:
    """Return each image's saliency for its index in `classes`: shape (56, 56), from 0 to 1.

    A map covers the whole image, and is all zeros if empty. With `randomized`, the network's
    weights are shuffled first.
    """
    network = _clone_with_shuffled_weights(runner.network) if randomized else runner.network
    layer, reshape_to_grid = _find_target_layer(runner, network, runner.create_batch(images[:1]))
    # Detaching the output of `layer` stops the backward pass there.
    hook = layer.register_forward_hook(lambda _, __, output: output.detach().requires_grad_() + 0)
    cam = getattr(pytorch_grad_cam, SALIENCY_METHODS[method])(
        network, [layer], reshape_transform=reshape_to_grid
    )
    recorder, raw_maps = cam.activations_and_grads, []
    try:
        for start in range(0, len(images), runner.batch_size):
            batch = slice(start, start + runner.batch_size)
            with torch.enable_grad():
                logits = recorder(runner.create_batch(images[batch]))
                _compute_margins(logits, classes[batch]).sum().backward()
            (activations,), (gradients,) = recorder.activations, recorder.gradients
            # cam(...) would rescale each map to [0, 1], even one that contains only noise.
            raw_maps += list(
                cam.get_cam_image(None, layer, None, activations.numpy(), gradients.numpy(), False)
            )
    finally:
        hook.remove()
        recorder.release()
    crop_boxes = {shape: _find_crop_box(runner, shape) for shape in {i.shape for i in images}}
    return [
        _resize_into_box(_normalize_map(raw_map), crop_boxes[image.shape])
        for raw_map, image in zip(raw_maps, images, strict=True)
    ]


def has_saliency_layer(runner: ModelRunner) -> bool:
    try:
        batch = runner.create_batch([np.zeros((240, 320, 3), np.uint8)])
        _find_target_layer(runner, runner.network, batch)
    except NoSaliencyLayerError:
        return False
    return True


def _find_target_layer(
    runner: ModelRunner, network: nn.Module, batch: torch.Tensor
) -> tuple[nn.Module, Callable[[torch.Tensor], torch.Tensor]]:
    """Find the last layer whose output is a spatial grid that affects the logits.

    That is the last stage of a convolutional network or a Swin, and the input to the last
    attention block of a ViT, whose later patch tokens are discarded. Returns the layer and a
    function that reshapes its output to (batch, channels, height, width).
    """
    modules = dict(network.named_modules())
    if any(isinstance(module, torch.jit.ScriptModule) for module in modules.values()):
        raise NoSaliencyLayerError  # TorchScript does not support hooks.
    # Tensors inside attention blocks have a head axis, and would be mistaken for grids.
    candidates = [modules[name] for name in modules if not ATTENTION_MODULE_PATTERN.search(name)]
    if runner.layer is not None:
        candidates = [modules[f"module.{runner.layer}"]]
    calls: list[tuple[nn.Module, torch.Tensor]] = []

    def record_output(module: nn.Module, _: Any, output: Any) -> Any:
        if isinstance(output, torch.Tensor) and output.requires_grad and output.ndim in (3, 4):
            calls.append((module, output))
            return output.clone()  # The next layer may operate in place.
        return None

    hooks = [module.register_forward_hook(record_output) for module in candidates]
    try:
        with torch.enable_grad():
            logits = network(batch.clone().requires_grad_())
    finally:
        for hook in hooks:
            hook.remove()

    called_modules = [module for module, _ in calls]
    reshape_to_grid = partial(_reshape_to_grid, aspect_ratio=batch.shape[-2] / batch.shape[-1])
    # Unequal weights keep the gradients of opposite logits from canceling.
    objective = (logits * torch.linspace(1, 2, logits.shape[1], device=logits.device)).sum()
    for module, output in reversed(calls if objective.requires_grad else []):
        if called_modules.count(module) == 1 and min(reshape_to_grid(output).shape[2:]) > 1:
            (gradient,) = torch.autograd.grad(
                objective, output, retain_graph=True, allow_unused=True
            )
            if gradient is not None and (reshape_to_grid(gradient).any() or not gradient.any()):
                return module, reshape_to_grid
    raise NoSaliencyLayerError


def _reshape_to_grid(output: torch.Tensor, aspect_ratio: float) -> torch.Tensor:
    if output.ndim == 3:
        # Class and register tokens come first, and are fewer than one row of patches.
        token_count = output.shape[1]
        height = math.isqrt(int(token_count * aspect_ratio)) or 1
        width = min(round(height / aspect_ratio), token_count // height)
        patches = output[:, token_count - height * width :]
        return patches.unflatten(1, (height, width)).movedim(-1, 1)
    _, first, second, third = output.shape
    is_channels_last = abs(first / second - aspect_ratio) < abs(second / third - aspect_ratio)
    return output.movedim(-1, 1) if is_channels_last else output


def _compute_margins(logits: torch.Tensor, classes: Sequence[int]) -> torch.Tensor:
    """Return each class's logit minus the mean: a shift of all logits changes no prediction."""
    offsets = logits.mean(dim=1) if logits.shape[1] > 1 else 0
    return logits[range(len(logits)), list(classes)] - offsets


def _normalize_map(raw_map: np.ndarray) -> np.ndarray:
    positive = np.maximum(np.nan_to_num(raw_map), 0)
    if np.ptp(positive) <= MIN_RELATIVE_RANGE * np.abs(raw_map).max():
        return np.zeros(raw_map.shape, dtype=np.float32)
    return ((positive - positive.min()) / np.ptp(positive)).astype(np.float32)


def _resize_into_box(saliency_map: np.ndarray, box: tuple[int, int, int, int]) -> np.ndarray:
    left, top, right, bottom = box
    full_map = np.zeros((MAP_SIZE, MAP_SIZE), dtype=np.float32)
    full_map[top:bottom, left:right] = cv2.resize(saliency_map, (right - left, bottom - top))
    return full_map


def _find_crop_box(runner: ModelRunner, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    """Return the region that preprocessing keeps, in map pixels, by preprocessing linear ramps."""
    if isinstance(runner.preprocessor, ResizePreprocessor) and not runner.preprocessor.shorter_edge:
        return FULL_MAP_BOX
    height, width = shape[:2]
    patterns: list[Any] = [
        0,
        255,
        np.linspace(0, 255, width)[:, None],
        np.linspace(0, 255, height)[:, None, None],
    ]
    inputs = [np.broadcast_to(values, shape).round().astype(np.uint8) for values in patterns]
    black, white, horizontal, vertical = runner.create_batch(inputs).mean(dim=1)
    x, y = (MAP_SIZE * (ramp - black) / (white - black) for ramp in (horizontal, vertical))
    edges = torch.stack([x.min(), y.min(), x.max(), y.max()]).round().clamp(0, MAP_SIZE)
    left, top, right, bottom = edges.nan_to_num().int().tolist()
    return (left, top, right, bottom) if right > left and bottom > top else FULL_MAP_BOX


def _clone_with_shuffled_weights(network: nn.Module) -> nn.Module:
    """Permute each weight tensor of a copy, which keeps its scale and removes what was learned."""
    clone = clone_module(network)
    generator = torch.Generator().manual_seed(0)
    for weights in clone.parameters():
        if weights.ndim > 1:
            order = torch.randperm(weights.numel(), generator=generator).to(weights.device)
            weights.data = weights.flatten()[order].view(weights.shape)
    return clone
