"""Detect blobs as extrema of a difference-of-Gaussians (DoG) pyramid, as SIFT does.

Responses are normalized by local contrast, so low-contrast skin has keypoints next to a ruler.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

BASE_SIGMA = 1.3
SCALE_STEP = 2 ** (1 / 3)
MIN_OCTAVE_SIZE = 24
MIN_RESPONSE = 0.06
"""In gray levels. Weaker extrema are quantization noise."""
MAX_EDGE_RATIO = 12
"""SIFT's edge test: the limit on trace ** 2 / determinant of the Hessian."""
CONTRAST_FLOOR = 0.15
SCALE_EXPONENT = 0.75
"""Favors large blobs, which are more robust to blur, compression and rescaling."""


class PyramidLevel(NamedTuple):
    """The blobs of one scale, in pixels of `blurred`. One of those spans `stride` input pixels."""

    blurred: np.ndarray
    stride: int
    positions: np.ndarray
    scales: np.ndarray
    responses: np.ndarray


def iterate_pyramid_levels(gray: np.ndarray) -> Iterator[PyramidLevel]:
    """Yield three levels per octave of the float32 image `gray`, finest first."""
    base = cv2.GaussianBlur(gray, (0, 0), np.sqrt((BASE_SIGMA / SCALE_STEP) ** 2 - 0.25))
    stride = 1
    while min(base.shape) >= MIN_OCTAVE_SIZE:
        gaussians = [base]
        for level in range(5):
            added_sigma = BASE_SIGMA * SCALE_STEP ** (level - 1) * np.sqrt(SCALE_STEP**2 - 1)
            gaussians.append(cv2.GaussianBlur(gaussians[-1], (0, 0), added_sigma))
        dogs = [finer - coarser for finer, coarser in pairwise(gaussians)]
        magnitudes = [np.abs(dog) for dog in dogs]
        dilated = [cv2.dilate(magnitude, None) for magnitude in magnitudes]
        contrast = cv2.blur(magnitudes[2], (21, 21)).ravel() + CONTRAST_FLOOR
        for level in (1, 2, 3):
            maxima = cv2.max(cv2.max(dilated[level - 1], dilated[level + 1]), dilated[level])
            peak_mask = (magnitudes[level] >= maxima) & (maxima > MIN_RESPONSE)
            peak_mask[:4] = peak_mask[-4:] = peak_mask[:, :4] = peak_mask[:, -4:] = False
            indices, positions, level_offsets = _refine_extrema(
                np.flatnonzero(peak_mask), *dogs[level - 1 : level + 2]
            )
            scales = BASE_SIGMA * SCALE_STEP ** (level - 1 + level_offsets)
            responses = maxima.ravel()[indices] / np.sqrt(contrast[indices])
            responses = responses * (scales * stride) ** SCALE_EXPONENT
            yield PyramidLevel(gaussians[level - 1], stride, positions, scales, responses)
        base, stride = gaussians[3][::2, ::2].copy(), stride * 2


def _refine_extrema(
    indices: np.ndarray, finer: np.ndarray, dog: np.ndarray, coarser: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Reject edge responses. Return the other flat `indices`, subpixel positions, level offsets."""
    width = dog.shape[1]
    neighborhood = np.add.outer([-width, 0, width], [-1, 0, 1]).reshape(9, 1)
    nw, north, ne, west, peak, east, sw, south, se = dog.ravel()[indices + neighborhood]
    dxx, dyy, dxy = west + east - 2 * peak, north + south - 2 * peak, (nw + se - ne - sw) / 4
    dx, dy, determinant = (east - west) / 2, (south - north) / 2, dxx * dyy - dxy * dxy
    finer_value, coarser_value = finer.ravel()[indices], coarser.ravel()[indices]
    curvature = 2 * (finer_value + coarser_value - 2 * peak)
    is_blob = (MAX_EDGE_RATIO * determinant > (dxx + dyy) ** 2) & (curvature != 0)
    steps = np.stack([dyy * dx - dxy * dy, dxx * dy - dxy * dx])[:, is_blob] / determinant[is_blob]
    step_x, step_y = steps.clip(-1, 1)
    row, column = np.divmod(indices[is_blob], width)
    level_offsets = (finer_value - coarser_value)[is_blob] / curvature[is_blob]
    return indices[is_blob], column - step_x + 1j * (row - step_y), level_offsets
