"""A small network that segments artifacts. scripts/detector_training/train.py trains it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import cast

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import interpolate

from shortcut.artifacts.detections import DETECTION_KINDS, DETECTOR_WEIGHTS, extract_detections
from shortcut.models.device import enter_inference_mode, select_device

MAX_STRIDE = 32
_HIGH_PASS_LUT = (128 + 29 * np.arcsinh((np.arange(256) - 128) / 3)).clip(0, 255).astype(np.uint8)


def _create_block(
    in_channels: int, out_channels: int, stride: int = 1, kernel_size: int = 3
) -> nn.Sequential:
    padding = (kernel_size - 1) // 2
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class ArtifactNet(nn.Module):
    """A U-Net of dense convolutions, which CPUs run much more efficiently than depthwise ones.

    For each cell of 4 x 4 pixels it outputs an artifact logit, then one logit per kind. The
    attribute names are the keys in `DETECTOR_WEIGHTS`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                nn.Sequential(
                    _create_block(4, 16, 2, 4), _create_block(16, 32, 2), _create_block(32, 32)
                ),
                nn.Sequential(_create_block(32, 48, 2), _create_block(48, 48)),
                nn.Sequential(
                    _create_block(48, 64, 2), _create_block(64, 64), _create_block(64, 64)
                ),
                nn.Sequential(_create_block(64, 96, 2), _create_block(96, 96)),
            ]
        )
        self.narrow = nn.ModuleList(
            _create_block(*channels, kernel_size=1) for channels in [(96, 64), (64, 48), (48, 32)]
        )
        self.up = nn.ModuleList(
            _create_block(*channels) for channels in [(64, 64), (48, 48), (32, 16)]
        )
        self.head = nn.Conv2d(16, 1 + len(DETECTION_KINDS), 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        skips = []
        for stage in self.down:
            features = stage(features)
            skips.append(features)
        for projection, stage, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            features = stage(skip + interpolate(projection(features), scale_factor=2.0))
        return self.head(features)


def prepare_detector_input(
    images: Sequence[np.ndarray], device: torch.device | str = "cpu"
) -> torch.Tensor:
    """Batch RGB images of one size, adding an amplified high-pass channel for thin ruler ticks."""
    inputs = []
    for image in images:
        gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        high_pass = cv2.addWeighted(gray, 1, cv2.blur(gray, (5, 5)), -1, 128)
        inputs.append(cv2.merge([image, cv2.LUT(high_pass, _HIGH_PASS_LUT)]))
    return (
        torch.from_numpy(np.stack(inputs)).to(device).permute(0, 3, 1, 2).float().sub_(128).div_(64)
    )


@cache
def _load_network(device: torch.device) -> ArtifactNet:
    with torch.device("meta"):  # Weight initialization would advance the global RNG.
        network = ArtifactNet()
    weights = {name: values.float() for name, values in load_file(DETECTOR_WEIGHTS).items()}
    network.load_state_dict(weights, assign=True)
    network.eval()
    for block in list(network.modules()):
        if isinstance(block, nn.Sequential) and isinstance(block[0], nn.Conv2d):
            block[0] = nn.utils.fuse_conv_bn_eval(block[0], cast(nn.BatchNorm2d, block.pop(1)))
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def compute_logits(image: np.ndarray, device_name: str | None = None) -> np.ndarray:
    """Return the network's output for an RGB image, of shape (1 + kinds, rows, columns)."""
    return _compute_batch_logits([image], select_device(device_name))[0]


def run_detector(images: Sequence[np.ndarray], device_name: str | None = None) -> list[np.ndarray]:
    """Return each RGB image's detections, as the bytes that `unpack_detections` reads."""
    device = select_device(device_name)
    # A CPU is fastest on one image, whose activations fit its cache.
    batches = defaultdict(list)
    for index, image in enumerate(images):
        batches[index if device.type == "cpu" else _get_input_size(image)].append(index)
    logits: dict[int, np.ndarray] = {}
    for batch in batches.values():
        outputs = _compute_batch_logits([images[index] for index in batch], device)
        logits.update(zip(batch, outputs, strict=True))
    return [extract_detections(logits[index], image) for index, image in enumerate(images)]


def _get_input_size(image: np.ndarray) -> tuple[int, ...]:
    return tuple(MAX_STRIDE * max(1, round(length / MAX_STRIDE)) for length in image.shape[1::-1])


def _compute_batch_logits(images: Sequence[np.ndarray], device: torch.device) -> np.ndarray:
    # Resizing, unlike padding, keeps the image edge at the input edge, where the network was
    # trained to expect truncated artifacts.
    size = _get_input_size(images[0])
    resized = [cv2.resize(image, size, interpolation=cv2.INTER_CUBIC) for image in images]
    network, batch = _load_network(device), prepare_detector_input(resized, device)
    with enter_inference_mode(device):
        return network(batch).float().contiguous().cpu().numpy()
