"""Detect borders: lens vignettes, letterbox bars, and the corner wedges left by a rotation.

Dark pixels are not sufficient, since night scenes and the air in a chest X-ray are dark too. A
border must have an exact geometric outline: a centered circle, or straight lines.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from shortcut.schema import Box

BORDER_STYLES = ("", "dark corners", "wedges", "bars")
MIN_IMAGE_SIZE = 16
FILL_TOLERANCE = 6
"""Gray levels by which compression may change a uniform fill."""
MAX_CORNER_BOX_FRACTION = 0.1
"""A larger corner is covered by three boxes, since one box would include part of the subject."""

MIN_WEDGE_COUNT = 3
"""The shoulders in a chest X-ray produce two wedges."""
MIN_WEDGE_BOX_AREA = 40
MIN_FILL_INSIDE_WEDGE, MAX_FILL_OUTSIDE_WEDGE = 0.9, 0.3

MAX_CORNER_BRIGHTNESS = 0.5
VIGNETTE_THRESHOLDS = (0.35, 0.07)
"""Fractions of the brightness range: the first suits a soft edge, the second a dark subject."""
MAX_CENTER_OFFSET, MIN_RADIUS, MAX_INSCRIBED_RADIUS = 0.4, 0.75, 0.98
"""As fractions of half the shorter image dimension."""
STRICT_RADIUS_TOLERANCE, RADIUS_TOLERANCE = 0.025, 0.06
STRICT_EDGE_FRACTION, MIN_EDGE_FRACTION = 0.95, 0.8
MIN_ARC_POINTS, MIN_LONG_ARC_POINTS = 8, 50

MAX_BAR_TEXT_FRACTION = 0.1
MIN_BAR_EDGE_FRACTION = 0.7

_UNIT_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 240, endpoint=False))
_EDGE_SAMPLES = np.linspace(0.15, 0.85, 16)


@dataclass(frozen=True)
class Border:
    """`score` is at least 0.5 if and only if `style` is set, and rises with corner darkness."""

    style: str
    score: float
    boxes: list[Box]


def detect_border(gray: np.ndarray) -> Border:
    """Detect the border of a uint8 grayscale image whose longer dimension is about 160 pixels."""
    if min(gray.shape) < MIN_IMAGE_SIZE:
        return Border("", 0, [])
    sample = np.sort(gray[::6, ::6], axis=None)
    bright_level = max(int(sample[len(sample) * 4 // 5]), 1)
    corner_levels = sorted(int(view[1, 1]) for view in _get_corner_views(gray))
    darkness = max(1 - (corner_levels[0] + corner_levels[1]) / 2 / bright_level, 0)
    detectors = [
        ("bars", lambda: _detect_bars(gray)),
        ("dark corners", lambda: _detect_vignette(gray, corner_levels[1], bright_level)),
        ("wedges", lambda: _detect_wedges(gray)),
    ]
    for style, detect_boxes in detectors:
        if boxes := detect_boxes():
            return Border(style, 0.5 + darkness / 2, boxes)
    return Border("", 0.49 * darkness, [])


def _get_corner_views(array: np.ndarray) -> list[np.ndarray]:
    """Flip the top left, top right, bottom left and bottom right corner to the origin."""
    return [array, array[:, ::-1], array[::-1], array[::-1, ::-1]]


def _count_leading_true(mask: np.ndarray) -> int:
    first_false = int(mask.argmin())
    return len(mask) if mask[first_false] else first_false


def _create_corner_boxes(corner: int, row_widths: np.ndarray, shape: tuple[int, ...]) -> list[Box]:
    """Cover a corner region with boxes. `corner` is an index into `_get_corner_views`."""
    height, width = shape
    row_count = np.count_nonzero(row_widths)
    if not row_count:
        return []
    is_large = row_count * row_widths[0] > MAX_CORNER_BOX_FRACTION * height * width
    fractions = np.array([0, 0.2, 0.5, 1] if is_large else [0, 1])
    boxes = []
    for top, bottom in pairwise(np.unique(np.rint(row_count * fractions).astype(int)).tolist()):
        box_width = int(row_widths[top:bottom].max())
        x0, x1 = (width - box_width, width) if corner % 2 else (0, box_width)
        y0, y1 = (height - bottom, height - top) if corner // 2 else (top, bottom)
        boxes.append((x0, y0, x1, y1))
    return boxes


def _detect_wedges(gray: np.ndarray) -> list[Box]:
    """Detect triangles of one uniform fill in at least `MIN_WEDGE_COUNT` corners."""
    levels = sorted(int(view[0, 0]) for view in _get_corner_views(gray))
    if min(levels[2] - levels[0], levels[3] - levels[1]) > FILL_TOLERANCE:
        return []
    fill_mask = cv2.inRange(gray, levels[1] - FILL_TOLERANCE, levels[1] + FILL_TOLERANCE) > 0
    max_index = np.array(gray.shape)[:, None] - 1
    boxes, wedge_count = [], 0
    for corner, view in enumerate(_get_corner_views(fill_mask)):
        width, height = _count_leading_true(view[0]), _count_leading_true(view[:, 0])
        if min(width, height) < 2 or width * height < MIN_WEDGE_BOX_AREA:
            continue
        hypotenuse = np.stack([height * _EDGE_SAMPLES, width * (1 - _EDGE_SAMPLES)])
        normal = np.array([[width], [height]]) / np.hypot(width, height)
        inside_fill, outside_fill = (
            view[*(hypotenuse + offset * normal).astype(int).clip(0, max_index)].mean()
            for offset in (-1.5, 2)
        )
        if inside_fill > MIN_FILL_INSIDE_WEDGE and outside_fill < MAX_FILL_OUTSIDE_WEDGE:
            wedge_count += 1
            row_widths = np.ceil(width * (1 - np.arange(height) / height)).astype(int)
            boxes += _create_corner_boxes(corner, row_widths, gray.shape)
    return boxes if wedge_count >= MIN_WEDGE_COUNT else []


def _detect_vignette(gray: np.ndarray, corner_level: int, bright_level: int) -> list[Box]:
    """Detect darkness outside a centered circle, or an ellipse with the image's aspect ratio."""
    if corner_level > MAX_CORNER_BRIGHTNESS * bright_level:
        return []
    smoothed = cv2.blur(gray, (3, 3))
    for fraction in VIGNETTE_THRESHOLDS:
        threshold = corner_level + 2 + fraction * (bright_level - corner_level)
        bright_mask = (smoothed > threshold).view(np.uint8)
        for circle in _fit_circles(bright_mask):
            if circle.is_boundary_of(bright_mask):
                return circle.create_corner_boxes(gray.shape)
    return []


@dataclass(frozen=True)
class _Circle:
    """A circle in an image whose height is multiplied by `y_scale`. Points are x + iy."""

    center: complex
    radius: float
    y_scale: float

    def is_boundary_of(self, bright_mask: np.ndarray) -> bool:
        """Return whether `bright_mask` is set just inside the circle and unset just outside."""
        height, width = bright_mask.shape
        half_size = min(width, height * self.y_scale) / 2
        center_offset = abs(self.center - complex(width, height * self.y_scale) / 2)
        if center_offset > MAX_CENTER_OFFSET * half_size or self.radius < MIN_RADIUS * half_size:
            return False
        # An inscribed circle could be a round subject, so the strict limits apply.
        is_inscribed = self.radius < MAX_INSCRIBED_RADIUS * half_size
        tolerance = STRICT_RADIUS_TOLERANCE if is_inscribed else RADIUS_TOLERANCE
        unit_rings = np.outer([1 - tolerance, 1 + tolerance / 2], _UNIT_CIRCLE)
        rings = self.center + self.radius * unit_rings
        x, y = np.rint([rings.real, rings.imag / self.y_scale]).astype(int)
        in_bounds = ((x >= 0) & (x < width) & (y >= 0) & (y < height)).all(axis=0)
        inner, outer = bright_mask[y[:, in_bounds], x[:, in_bounds]]
        # Any dark corner may match a short arc by chance.
        is_strict = is_inscribed or in_bounds.sum() < MIN_LONG_ARC_POINTS
        min_fraction = STRICT_EDGE_FRACTION if is_strict else MIN_EDGE_FRACTION
        return bool(in_bounds.sum() >= MIN_ARC_POINTS and (inner > outer).mean() >= min_fraction)

    def create_corner_boxes(self, shape: tuple[int, ...]) -> list[Box]:
        height, width = shape
        y_offsets = np.arange(height) * self.y_scale - self.center.imag
        half_chords = np.sqrt(((0.97 * self.radius) ** 2 - y_offsets**2).clip(0))
        left, right = (
            np.ceil(x - half_chords).clip(0) for x in (self.center.real, width - self.center.real)
        )
        return [
            box
            for corner, row_widths in enumerate([left, right, left[::-1], right[::-1]])
            for box in _create_corner_boxes(corner, row_widths[: (height + 1) // 2], shape)
        ]


def _fit_circles(bright_mask: np.ndarray) -> Iterator[_Circle]:
    """Yield candidate circles for the outline of `bright_mask`."""
    height, width = bright_mask.shape
    contours, _ = cv2.findContours(bright_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return
    # The convex hull ignores dark parts of the subject that touch the outline.
    x, y = cv2.convexHull(np.concatenate(contours))[:, 0].T
    is_corner = (x % (width - 1) == 0) & (y % (height - 1) == 0)
    if np.count_nonzero(~is_corner) < 6:
        return
    for y_scale in dict.fromkeys([1, width / height]):
        points = (x + 1j * y_scale * y)[~is_corner]
        design = np.stack([points.real, points.imag, np.ones(len(points))], axis=1)
        a, b, _ = np.linalg.lstsq(design, np.abs(points) ** 2)[0]
        for center in complex(a, b) / 2, complex(width - 1, (height - 1) * y_scale) / 2:
            median_radius = float(np.sort(np.abs(points - center))[len(points) // 2])
            yield _Circle(center, median_radius, y_scale)


def _detect_bars(gray: np.ndarray) -> list[Box]:
    """Detect uniform bands of any gray level with a straight inner edge, on each image edge."""
    height, width = gray.shape
    top, bottom, left, right = map(_measure_top_bar, (gray, gray[::-1], gray.T, gray.T[::-1]))
    bars = [
        (top, (0, 0, width, top)),
        (bottom, (0, height - bottom, width, height)),
        (left, (0, 0, left, height)),
        (right, (width - right, 0, width, height)),
    ]
    return [box for thickness, box in bars if thickness]


def _measure_top_bar(gray: np.ndarray) -> int:
    """Return the thickness in pixels of a bar along the top edge, or 0 if there is none."""
    height, width = gray.shape
    fill_level = np.int16(gray[0, width // 7])
    first_row_outliers = np.count_nonzero(np.abs(gray[0] - fill_level) > FILL_TOLERANCE)
    if first_row_outliers > MAX_BAR_TEXT_FRACTION * width:
        return 0
    content_mask = np.abs(gray[: height * 2 // 5] - fill_level) > FILL_TOLERANCE
    row_fractions = content_mask.mean(axis=1)
    edge_row = int((row_fractions > 0.5).argmax())
    if edge_row < 2 or row_fractions[edge_row - 2] > MAX_BAR_TEXT_FRACTION:
        return 0
    if np.median(row_fractions[:edge_row]) > MAX_BAR_TEXT_FRACTION:
        return 0
    # A sky also departs from fill_level, but gradually.
    is_step = np.abs(gray[edge_row + 1] - gray[edge_row - 2].astype(np.int16)) > 2 * FILL_TOLERANCE
    # The outline of a torso is nearly straight, but not to within one pixel.
    is_straight = np.abs(content_mask.argmax(axis=0) - edge_row + 0.5) < 1
    return edge_row + 1 if (is_step & is_straight).mean() > MIN_BAR_EDGE_FRACTION else 0
