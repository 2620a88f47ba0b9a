"""Convert pixels to a network's input tensor."""

from collections.abc import Sequence

import torch


def normalize_pixels(
    pixels: torch.Tensor, mean: Sequence[float], std: Sequence[float]
) -> torch.Tensor:
    """Convert uint8 (..., height, width, channels) to float32 (..., channels, height, width).

    `mean` and `std` are per channel, on a scale of 0 to 1.
    """
    offset, scale = (
        255 * torch.tensor(values, device=pixels.device)[:, None, None] for values in (mean, std)
    )
    return pixels.movedim(-1, -3).float().sub_(offset).div_(scale)
