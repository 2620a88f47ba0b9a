"""Drawing primitives: a supersampled transparent canvas, and alpha blending."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from scripts.detector_training.rng import Color

DEFAULT_FONT = ""
"""The font path that selects Pillow's built-in font."""


def create_arc_points(
    radii: ArrayLike, point_count: int, start_angle: float = 0, sweep_angle: float = math.tau
) -> np.ndarray:
    """Return (x, y) points around the origin. `radii` is a scalar or one radius per point."""
    angles = start_angle + np.arange(point_count) * sweep_angle / point_count
    return np.c_[np.cos(angles), np.sin(angles)] * np.reshape(radii, (-1, 1))


def alpha_blend(image: np.ndarray, foreground: np.ndarray | Color, alpha: np.ndarray) -> np.ndarray:
    """Composite `foreground`, an image or a color, over `image` with a per-pixel `alpha`."""
    if not isinstance(foreground, np.ndarray):
        foreground = cv2.add(np.zeros_like(image), (*foreground, 0))
    alpha = alpha.astype(np.float32)
    return cv2.blendLinear(foreground, image, alpha, 1 - alpha)


@cache
def load_font(font_path: str, font_size: int) -> ImageFont.FreeTypeFont:
    if font_path == DEFAULT_FONT:
        return ImageFont.load_default(font_size)
    return ImageFont.truetype(font_path, font_size, layout_engine=ImageFont.Layout.BASIC)


class Canvas:
    """A transparent image with the origin at its center. `supersampling` > 1 antialiases it."""

    def __init__(self, width: float, height: float, supersampling: int) -> None:
        self._supersampling = supersampling
        self._center = np.array([int(width / 2) + 3, int(height / 2) + 3])
        self._image = Image.new("RGBa", tuple(2 * supersampling * self._center))
        self._draw = ImageDraw.Draw(self._image)

    def _transform_points(self, points: ArrayLike) -> list[float]:
        return ((np.asarray(points) + self._center) * self._supersampling).ravel().tolist()

    def disable_font_antialiasing(self) -> None:
        self._draw.fontmode = "1"

    def draw_line(self, points: ArrayLike, color: Color, line_width: float) -> None:
        scaled_width = max(1, round(line_width * self._supersampling))
        self._draw.line(self._transform_points(points), (*color, 255), scaled_width)

    def draw_outline(self, points: np.ndarray, color: Color, line_width: float) -> None:
        self.draw_line([*points, *points[:2]], color, line_width)

    def fill_polygon(self, points: ArrayLike, color: Color) -> None:
        self._draw.polygon(self._transform_points(points), (*color, 255))

    def fill_rectangle(self, corners: ArrayLike, color: Color, corner_radius: float = 0) -> None:
        scaled_radius = int(corner_radius * self._supersampling)
        self._draw.rounded_rectangle(self._transform_points(corners), scaled_radius, (*color, 255))

    def fill_circle(self, center: ArrayLike, radius: float, color: Color) -> None:
        scaled_radius = radius * self._supersampling
        self._draw.circle(self._transform_points(center), scaled_radius, (*color, 255))

    def draw_text(
        self,
        center: ArrayLike,
        text: str,
        font_path: str,
        font_size: float,
        color: Color,
        stroke_color: Color | None = None,
    ) -> None:
        self._draw.text(
            self._transform_points(center),
            text,
            (*color, 255),
            load_font(font_path, max(4, round(font_size * self._supersampling))),
            anchor="mm",
            stroke_width=self._supersampling if stroke_color else 0,
            stroke_fill=(*stroke_color, 255) if stroke_color else None,
        )

    def render_pixels(self) -> np.ndarray:
        """Return the downsampled canvas as RGBA with premultiplied alpha."""
        size = tuple(2 * self._center)
        return cv2.resize(np.asarray(self._image), size, interpolation=cv2.INTER_AREA)
