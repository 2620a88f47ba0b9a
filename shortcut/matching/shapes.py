"""Compare the coarse shapes of two images of one type, such as chest X-rays, by optical flow."""

import cv2
import numpy as np

from shortcut.matching.verification import MatchInput, MatchResult

SHAPE_SIZE = 112
SHAPE_SIGMA, FLOW_WINDOW = 1.6, (31, 31)
"""Ribs, clavicles and the heart's outline at this scale identified patients best."""
GRADIENT_NOISE = 0.3

_PIXEL_GRID = np.dstack(np.indices((SHAPE_SIZE, SHAPE_SIZE), np.float32)[::-1])
_WINDOW = np.sqrt(np.outer(*[cv2.getGaussianKernel(SHAPE_SIZE, 0.28 * SHAPE_SIZE, cv2.CV_32F)] * 2))


def compare_shapes(source: MatchInput, target: MatchInput) -> MatchResult:
    """Return as `score` the correlation of gradient directions after a smooth alignment."""
    reference, moving = (
        cv2.GaussianBlur(_resize_thumbnail(image), (0, 0), SHAPE_SIGMA)
        for image in (source, target)
    )
    estimator = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(1)
    estimator.setGradientDescentIterations(8)
    flow = estimator.calc(_normalize_contrast(reference), _normalize_contrast(moving), None)
    positions = cv2.blur(flow, FLOW_WINDOW) + _PIXEL_GRID
    warped = cv2.remap(moving, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return MatchResult(float(np.vdot(_compute_directions(reference), _compute_directions(warped))))


def _resize_thumbnail(image: MatchInput) -> np.ndarray:
    size = SHAPE_SIZE, SHAPE_SIZE
    return cv2.resize(image.gray_thumbnail, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def _filter_band(blurred: np.ndarray) -> np.ndarray:
    return blurred - cv2.blur(blurred, (15, 15))


def _normalize_contrast(blurred: np.ndarray) -> np.ndarray:
    band = _filter_band(blurred)
    return cv2.convertScaleAbs(band / (cv2.blur(np.abs(band), (23, 23)) + 1), None, 35, 128)


def _compute_directions(blurred: np.ndarray) -> np.ndarray:
    band = _filter_band(blurred)
    x, y = cv2.Sobel(band, -1, 1, 0, scale=1 / 8), cv2.Sobel(band, -1, 0, 1, scale=1 / 8)
    directions = np.stack([x, y]) * (_WINDOW / (cv2.magnitude(x, y) + GRADIENT_NOISE))
    return directions / (np.linalg.norm(directions) + 1e-9)
