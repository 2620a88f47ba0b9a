"""Saliency maps that need no gradients: the change in a score when each grid cell is hidden."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from shortcut.models.defaults import MAP_SIZE

GRID_SIZE = 6


def compute_occlusion_map(
    predict: Callable[[Sequence[np.ndarray]], np.ndarray], image: np.ndarray, class_index: int
) -> np.ndarray:
    """Return a map of shape (MAP_SIZE, MAP_SIZE), from 0 to 1, or zeros if no cell matters.

    `predict` maps images to logits. Cells are filled with the image's median color.
    """
    fill = np.median(image[::4, ::4], axis=(0, 1))
    y_edges, x_edges = (
        np.linspace(0, n, GRID_SIZE + 1).round().astype(int) for n in image.shape[:2]
    )
    images = [image]
    for y, x in np.ndindex(GRID_SIZE, GRID_SIZE):
        images.append(image.copy())
        images[-1][y_edges[y] : y_edges[y + 1], x_edges[x] : x_edges[x + 1]] = fill
    logits = predict(images)
    margins = logits[:, class_index] - (logits.mean(axis=1) if logits.shape[1] > 1 else 0)
    drops = (margins[0] - margins[1:]).clip(0).reshape(GRID_SIZE, GRID_SIZE).astype(np.float32)
    return cv2.resize(drops / max(drops.max(), 1e-6), (MAP_SIZE, MAP_SIZE))
