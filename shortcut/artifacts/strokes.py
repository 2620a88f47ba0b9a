"""Select the pixels of thin strokes, and recognize solid objects, inside a detected region.

Images are 8-bit RGB crops. `scale` is the image's size relative to the detector's input, and
multiplies every length. `core_mask` is the part of the region with high detector confidence.
"""

from typing import NamedTuple

import cv2
import numpy as np

_AXES = np.array(
    [[1, 1, 1], [1, -1, 0], [1, 0, -1], [0, 1, -1], [1, 1, -2], [1, -2, 1], [-2, 1, 1]]
)
_AXES = _AXES / np.linalg.norm(_AXES, axis=1, keepdims=True) / np.sqrt(3)
COLOR_AXES = np.stack([_AXES, -_AXES], axis=1).reshape(-1, 3).astype(np.float32)
"""Directions in RGB in which a stroke can differ from its background: lighter, darker, 12 hues."""
GRAY_AXIS_COUNT = 2

DOT_RADIUS, STROKE_RADIUS = 1.0, 3.4
BACKGROUND_RADIUS = 10
NOISE_QUANTILE, PEAK_QUANTILE = 0.97, 0.98
MIN_PEAK_FRACTION, MAX_PEAK_FRACTION = 0.2, 0.55
"""The top-hat threshold follows the texture around the region, within these fractions of the
strongest response in it."""
MIN_CONTRAST = 3
NOISE_FLOOR = 6
MIN_OPACITY = 0.7

MAX_SATURATION_RATIO = 2.5
FLAT_TOLERANCE = 12
MIN_RECTANGLE_FILL = 0.88
"""An ellipse fills 0.79 of its bounding rectangle."""
MAX_CARD_AREA_RATIO = 5


class EdgeProfile(NamedTuple):
    """The edge along a region's contour, once its thin strokes are filtered out.

    `step` is the change in levels within 3 pixels that two thirds of the contour reach.
    `sharpness` is the median ratio of the change within 3 pixels to that within 13: near 1 for a
    printed tag, and lower for tissue. `hue_shift` and `is_dark` compare inside with outside.
    """

    step: float
    hue_shift: float
    sharpness: float
    is_dark: bool


def dilate_mask(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), _create_disk(radius)) > 0


def measure_edge(image: np.ndarray, core_mask: np.ndarray, scale: float) -> EdgeProfile:
    contour_mask = core_mask & dilate_mask(~core_mask, 1)
    if not contour_mask.any():
        return EdgeProfile(0, 0, 0, False)
    smooth = _filter_median(image, 3 * scale).astype(np.float32)

    def compute_steps(values: np.ndarray, radius: float, search_radius: float) -> np.ndarray:
        gradient = cv2.morphologyEx(values, cv2.MORPH_GRADIENT, _create_disk(radius)).max(axis=2)
        return cv2.dilate(gradient, _create_disk(search_radius))[contour_mask]

    steps = compute_steps(smooth, scale, 4 * scale)
    ring_mask = dilate_mask(core_mask, 4 * scale) & ~core_mask
    return EdgeProfile(
        step=float(np.quantile(steps, 1 / 3)),
        hue_shift=_measure_hue_shift(image[core_mask], image[ring_mask]),
        sharpness=float(np.median(steps / (compute_steps(smooth, 6 * scale, 0) + 1))),
        is_dark=bool(smooth[core_mask].mean() < smooth[ring_mask].mean()),
    )


def find_card(image: np.ndarray, core_mask: np.ndarray, scale: float) -> np.ndarray | None:
    """Return the flat rectangle on which the strokes in `core_mask` are printed, or None."""
    smooth = _filter_median(image, 3 * scale).astype(np.int16)
    flat_mask = np.abs(smooth - np.median(smooth[core_mask], axis=0)).max(axis=2) <= FLAT_TOLERANCE
    labels = cv2.connectedComponents(flat_mask.view(np.uint8))[1]
    counts = np.bincount(labels[core_mask], minlength=2)[1:]
    card_mask = labels == counts.argmax() + 1
    if counts.max() < core_mask.sum() / 2:
        return None
    rectangle = cv2.minAreaRect(cv2.findNonZero(card_mask.view(np.uint8)))
    area = np.prod(np.add(rectangle[1], 1))
    is_unbounded = card_mask[[0, -1]].any() or card_mask[:, [0, -1]].any()
    if is_unbounded or area > MAX_CARD_AREA_RATIO * core_mask.sum():
        return None
    if card_mask.sum() < MIN_RECTANGLE_FILL * area:
        return None
    corners = cv2.boxPoints(rectangle).round().astype(np.int32)
    return cv2.fillConvexPoly(np.zeros(card_mask.shape, np.uint8), corners, 1) > 0


def select_color_axis(
    image: np.ndarray, region_mask: np.ndarray, core_mask: np.ndarray, scale: float
) -> int:
    """Return the index in `COLOR_AXES` along which strokes most exceed the surrounding texture."""
    values = image.astype(np.float32)
    residual = values - _filter_median(image, BACKGROUND_RADIUS * scale)
    scores = []
    for axis in COLOR_AXES[: GRAY_AXIS_COUNT if (image == image[..., :1]).all() else None]:
        response = _compute_top_hat(values @ axis, STROKE_RADIUS * scale)
        # The gaps between light glyphs are dark strokes too, but have no residual.
        strength = np.quantile(np.minimum(response, residual @ axis)[core_mask], NOISE_QUANTILE)
        scores.append(strength / (_measure_noise(response, region_mask) + NOISE_FLOOR))
    return int(np.argmax(scores))


def select_strokes(
    image: np.ndarray,
    region_mask: np.ndarray,
    core_mask: np.ndarray,
    axis_index: int,
    scale: float,
    stroke_radius: float,
    *,
    is_opaque: bool,
) -> np.ndarray:
    """Return the dots and strokes of `region_mask` that stand out along one of `COLOR_AXES`.

    With `is_opaque`, a stroke wider than a dot must have nearly the color of the strongest one,
    which spares the bright lines of tissue next to a caliper.
    """
    values = image.astype(np.float32) @ COLOR_AXES[axis_index]

    def apply_threshold(response: np.ndarray) -> np.ndarray:
        peak = np.quantile(response[core_mask], PEAK_QUANTILE)
        noise = 1.2 * _measure_noise(response, region_mask)
        threshold = np.clip(noise, MIN_PEAK_FRACTION * peak, MAX_PEAK_FRACTION * peak)
        return region_mask & (response > max(threshold, MIN_CONTRAST))

    dot_mask = apply_threshold(_compute_top_hat(values, DOT_RADIUS * scale))
    response = _compute_top_hat(values, stroke_radius)
    stroke_mask = apply_threshold(response)
    if axis_index >= GRAY_AXIS_COUNT:  # Chroma subsampling spreads a faint hue around the stroke.
        is_tinted = response > _measure_noise(response, region_mask) + NOISE_FLOOR
        stroke_mask |= dilate_mask(stroke_mask, 3 * scale) & is_tinted
    elif is_opaque and stroke_mask.any():
        color = np.quantile(values[stroke_mask], 0.9)
        stroke_mask &= response > MIN_OPACITY * (color - (values - response))
    return dot_mask | stroke_mask


def _measure_hue_shift(inner_pixels: np.ndarray, outer_pixels: np.ndarray) -> float:
    """Return the difference in chroma that is not a change of saturation, as from skin to mole."""
    inner, outer = (
        np.median(pixels - pixels.mean(axis=1, keepdims=True), axis=0)
        for pixels in (inner_pixels, outer_pixels)
    )
    ratio = np.clip(inner @ outer / (outer @ outer + 1), 0, MAX_SATURATION_RATIO)
    return float(np.abs(inner - ratio * outer).max())


def _create_disk(radius: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)


def _filter_median(image: np.ndarray, radius: float) -> np.ndarray:
    return cv2.medianBlur(image, 2 * round(radius) + 1)


def _compute_top_hat(values: np.ndarray, radius: float) -> np.ndarray:
    kernel = _create_disk(radius) if round(radius) > 1 else np.ones((3, 3), np.uint8)
    return cv2.morphologyEx(values, cv2.MORPH_TOPHAT, kernel)


def _measure_noise(response: np.ndarray, region_mask: np.ndarray) -> float:
    outside = response if region_mask.all() else response[~region_mask]
    return float(np.quantile(outside, NOISE_QUANTILE))
