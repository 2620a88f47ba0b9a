"""Inpaint and paste through masks, and sample sham masks as a control for the edit itself."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

from shortcut.schema import Box
from shortcut.utils.boxes import expand_box
from shortcut.utils.resizing import resize_array

CONTEXT_MARGIN = 4
"""The width in pixels of the ring around a mask from which it is filled."""
SHAM_CANDIDATES = 64
DIFFUSION_STEPS = 12


def inpaint_mask(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a copy of `image`, of any type and channel count, with `mask` smoothly filled.

    The fill is independent of the pixels in `mask`, so it does not reveal what was removed.
    Pixels that are not finite are never a source of the fill.
    """
    result = image.copy()
    # Distant parts are filled separately, so that the cost follows the mask and not the image.
    context = cv2.dilate(mask.astype(np.uint8), np.ones((2 * CONTEXT_MARGIN + 1,) * 2, np.uint8))
    labels = cv2.connectedComponents(context)[1]
    for label, region in enumerate(ndimage.find_objects(labels), 1):
        pixels, hole_mask = np.atleast_3d(image[region]), mask[region] & (labels[region] == label)
        filled = _interpolate_pixels(pixels, ~mask[region] & np.isfinite(pixels).all(axis=2))[
            hole_mask
        ]
        np.atleast_3d(result[region])[hole_mask] = (
            filled if image.dtype.kind == "f" else filled.round()
        )
    return result


def _interpolate_pixels(pixels: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    values = np.where(valid_mask[..., None], pixels, 0).astype(np.float32)
    filled = fill_push_pull(values, valid_mask)
    # Diffusion makes the fill continuous with its boundary, so a stroke across an edge keeps it.
    for _ in range(DIFFUSION_STEPS):
        np.copyto(filled, values, where=valid_mask[..., None])
        filled = np.atleast_3d(cv2.blur(filled, (3, 3)))
    return filled


def paste_masked(target: np.ndarray, source: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a copy of `target` with the pixels of `source` in `mask`, both resized to it."""
    result, mask = target.copy(), resize_mask(mask, target.shape)
    result[mask] = resize_array(source, target.shape)[mask]
    return result


def resize_mask(mask: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resize `mask`, keeping partly covered pixels so that thin strokes survive downscaling."""
    return resize_array(mask.astype(np.uint8) * 255, shape) > 63


def rasterize_boxes(boxes: Sequence[Box], shape: Sequence[int]) -> np.ndarray:
    """Return the union of `boxes` as a boolean mask of `shape`, (height, width, ...)."""
    mask = np.zeros(shape[:2], bool)
    for box in boxes:
        mask[get_box_slices(expand_box(box, 0, shape))] = True
    return mask


def sample_sham_mask(
    mask: np.ndarray, rng: np.random.Generator, avoid_mask: np.ndarray | None = None
) -> np.ndarray:
    """Return `mask` translated inside the image, with the least overlap with `avoid_mask`.

    `avoid_mask` defaults to `mask`. Ties go to the most similar distance from the center, to
    occlude as much of the subject.
    """
    avoid_mask = mask if avoid_mask is None else avoid_mask
    points, sham_mask = np.argwhere(mask), np.zeros_like(mask)
    if not len(points):
        return sham_mask
    low, high = -points.min(axis=0), mask.shape - points.max(axis=0)
    offsets = rng.integers(low, high, (SHAM_CANDIDATES, 2))
    overlaps = [avoid_mask[*(points + offset).T].sum() for offset in offsets]
    centers = points.mean(axis=0) + np.vstack([offsets, (0, 0)])
    radii = np.hypot(*(centers / mask.shape - 0.5).T)
    best = np.lexsort((np.abs(radii[:-1] - radii[-1]), overlaps))[0]
    sham_mask[*(points + offsets[best]).T] = True
    return sham_mask


def get_box_slices(box: Box) -> tuple[slice, slice]:
    """Return the index of `box` in an image."""
    return np.s_[box[1] : box[3], box[0] : box[2]]


def fill_push_pull(values: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Interpolate `values`, (height, width, channels), outside `valid_mask` on an image pyramid.

    `cv2.inpaint` takes time proportional to area times radius, and rejects 16-bit color.
    """
    weight = valid_mask.astype(np.float32)[..., None]
    levels = [(values * weight, weight)]
    while max(levels[-1][1].shape) > 1:
        weighted_sum, weight = (np.atleast_3d(cv2.pyrDown(array)) for array in levels[-1])
        levels.append((weighted_sum, weight))
    weighted_sum, weight = levels.pop()
    filled = weighted_sum / np.maximum(weight, 1e-12)
    for weighted_sum, weight in reversed(levels):
        upsampled = np.atleast_3d(cv2.pyrUp(filled, dstsize=weight.shape[1::-1]))
        alpha = np.minimum(4 * weight, 1)
        filled = alpha * weighted_sum / np.maximum(weight, 1e-12) + (1 - alpha) * upsampled
    return filled
