"""Bounding boxes as (x0, y0, x1, y1), in pixels or in fractions of the image size."""

from collections.abc import Sequence

import numpy as np

from shortcut.schema import Box


def expand_box(box: Box, margin: int, shape: Sequence[int]) -> Box:
    """Pad `box` by `margin` pixels and clip it to an image of `shape`, (height, width, ...)."""
    x0, x1 = (min(max(x, 0), shape[1]) for x in (box[0] - margin, box[2] + margin))
    y0, y1 = (min(max(y, 0), shape[0]) for y in (box[1] - margin, box[3] + margin))
    return x0, y0, x1, y1


def rescale_box(box: Sequence[float], shape: Sequence[int], new_shape: Sequence[int]) -> Box:
    """Map `box` from an image of `shape` to one of `new_shape`, rounding outward."""
    scaled = np.multiply(box, [new_shape[1] / shape[1], new_shape[0] / shape[0]] * 2).round(6)
    x0, y0, x1, y1 = map(int, (*np.floor(scaled[:2]), *np.ceil(scaled[2:])))
    return x0, y0, x1, y1


def crop_box(image: np.ndarray, box: np.ndarray, margin: float = 0) -> np.ndarray:
    """Return a view of the fractional `box`, padded on each edge by `margin` times its size."""
    size = np.array(image.shape[1::-1])
    padding = margin * (box[2:] - box[:2])
    x0, y0 = np.rint((box[:2] - padding) * size).clip(0, size - 1).astype(int)
    x1, y1 = np.rint((box[2:] + padding) * size).astype(int)
    return image[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]


def compute_box_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the areas of `boxes`, of shape (n, 4). An inverted box has area 0."""
    return (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(axis=1)
