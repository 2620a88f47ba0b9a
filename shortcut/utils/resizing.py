"""Resize images, maps and masks."""

from collections.abc import Sequence

import cv2
import numpy as np

MAX_AREA_SCALE = 0.8
"""Above this scale, bilinear sampling aliases no more than area averaging and is much faster."""


def resize_array(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resize an image, map or boolean mask to `shape`, (height, width, ...)."""
    if array.dtype == bool:
        return resize_array(array.astype(np.uint8) * 255, shape) > 127
    method = cv2.INTER_AREA if shape[0] < array.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(array, (shape[1], shape[0]), interpolation=method)


def resize_by_scale(array: np.ndarray, scale: float) -> np.ndarray:
    """Multiply height and width by `scale`, keeping at least one pixel of each."""
    size = [max(round(length * scale), 1) for length in array.shape[1::-1]]
    method = cv2.INTER_AREA if scale < MAX_AREA_SCALE else cv2.INTER_LINEAR
    return cv2.resize(array, size, interpolation=method)


def limit_size(array: np.ndarray, max_size: int | None) -> np.ndarray:
    """Downscale so that neither height nor width exceeds `max_size`. None means no limit."""
    size = max(array.shape[:2])
    return (
        array if max_size is None or size <= max_size else resize_by_scale(array, max_size / size)
    )


def resize_to_square(image: np.ndarray, size: int) -> np.ndarray:
    """Resize to `size` x `size` without cropping, which would hide the border under test."""
    height, width = image.shape[:2]
    # Area averaging is slow at fractional ratios. After halving, bilinear sampling is as smooth.
    while min(height, width) >= 2 * size:
        height, width = height // 2, width // 2
        image = cv2.resize(
            image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
        )
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_LINEAR)
