"""Overlays for scoring the artifact check. They share no code or font with the training data.

Each `draw_*` function adds RGBA layers to a `LayerStack`. Disjoint parts of an overlay go on
separate layers, so that each part has its own ground-truth box.
"""

import math
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from shortcut.schema import Box

ALPHA_THRESHOLD = 20


class GroundTruth(NamedTuple):
    """The pixels that an overlay covers, and the bounding box of each of its layers."""

    mask: np.ndarray
    boxes: list[Box]


class LayerStack:
    """Transparent layers of one image size. A `unit` is 1% of the shorter edge, in pixels."""

    def __init__(self, size: tuple[int, int], rng: Random, font_path: Path) -> None:
        self.size, self.rng, self.font_path = size, rng, font_path
        self.width, self.height = size
        self.unit = min(size) / 100
        self.layers: list[Image.Image] = []

    def add_layer(self) -> ImageDraw.ImageDraw:
        self.layers.append(Image.new("RGBA", self.size))
        return ImageDraw.Draw(self.layers[-1])

    def add_black_layer(self, alpha: np.ndarray) -> None:
        self.add_layer()
        self.layers[-1].putalpha(Image.fromarray(np.uint8(255 * alpha.clip(0, 1))))

    def rotate_top_layer(self, max_angle: float, center: tuple[float, float]) -> None:
        angle = self.rng.uniform(-max_angle, max_angle)
        self.layers[-1] = self.layers[-1].rotate(angle, Image.Resampling.BICUBIC, center=center)

    def load_font(self, size_units: float) -> ImageFont.FreeTypeFont:
        return ImageFont.truetype(self.font_path, round(size_units * self.unit))

    def sample_position(self, margin_units: float) -> tuple[int, int]:
        margin = margin_units * self.unit
        return tuple(round(self.rng.uniform(margin, length - margin)) for length in self.size)

    def composite_over(self, image: Image.Image) -> tuple[Image.Image, GroundTruth]:
        layer_masks = []
        for layer in self.layers:
            image = Image.alpha_composite(image.convert("RGBA"), layer)
            layer_masks.append(np.asarray(layer.getchannel("A")) > ALPHA_THRESHOLD)
        boxes = [Image.fromarray(mask).getbbox() for mask in layer_masks]
        return image.convert("RGB"), GroundTruth(np.any(layer_masks, axis=0), boxes)


def draw_paper_ruler(stack: LayerStack) -> None:
    (x, y), unit, draw = stack.sample_position(30), stack.unit, stack.add_layer()
    draw.rectangle([x - 27 * unit, y - 5 * unit, x + 27 * unit, y + 5 * unit], "#f2eedd")
    for tick_index in range(-12, 13):
        tick_x, bottom = x + 2 * tick_index * unit, y - (2 if tick_index % 4 else -1) * unit
        draw.line([tick_x, y - 5 * unit, tick_x, bottom], "black")
    stack.rotate_top_layer(90, (x, y))


def draw_bare_ticks(stack: LayerStack) -> None:
    (x, _), unit, draw = stack.sample_position(30), stack.unit, stack.add_layer()
    y = stack.height - stack.rng.uniform(3, 12) * unit
    for tick_index in range(-10, 11):
        tick_x, top = x + 2.6 * tick_index * unit, y - (4 if tick_index % 5 else 7) * unit
        draw.line([tick_x, y, tick_x, top], (15, 15, 15, 230))
    stack.rotate_top_layer(10, (x, y))


def draw_corner_text(stack: LayerStack) -> None:
    right_margin, top = (4 * stack.unit + stack.rng.uniform(0, 12) for _ in range(2))
    position = stack.width - right_margin, top
    stack.add_layer().text(position, "PORTABLE", "white", stack.load_font(6), "ra")


def draw_date_stamp(stack: LayerStack) -> None:
    year, month, day = (stack.rng.randint(*bounds) for bounds in [(2010, 2024), (1, 12), (1, 28)])
    position = stack.width - 4 * stack.unit, stack.height - 4 * stack.unit
    date = f"{year} {month:02} {day:02}"
    stack.add_layer().text(position, date, "#ff8c1a", stack.load_font(5), "rs")


def draw_single_letter(stack: LayerStack) -> None:
    stack.add_layer().text(stack.sample_position(12), "L", "white", stack.load_font(11), "mm")


def draw_tag(stack: LayerStack, text: str = "7") -> None:
    (x, y), unit, draw = stack.sample_position(14), stack.unit, stack.add_layer()
    draw.rectangle([x - 8 * unit, y - 6 * unit, x + 8 * unit, y + 6 * unit], "#fafaf0", "#333333")
    draw.text((x, y), text, "black", stack.load_font(10), "mm")
    stack.rotate_top_layer(8, (x, y))


def draw_sticker(stack: LayerStack, color: str = "#1e6be6") -> None:
    stack.add_layer().circle(stack.sample_position(10), stack.rng.uniform(4, 6) * stack.unit, color)


def draw_calipers(stack: LayerStack) -> None:
    (center_x, center_y), angle = stack.sample_position(30), stack.rng.uniform(0, math.pi)
    for offset in (-18 * stack.unit, 18 * stack.unit):
        x, y = (
            round(center_x + offset * math.cos(angle)),
            round(center_y + offset * math.sin(angle)),
        )
        draw = stack.add_layer()
        draw.line([x - 6, y, x + 5, y], "white")
        draw.line([x, y - 6, x, y + 5], "white")


def draw_arrow(stack: LayerStack) -> None:
    (x, y), unit = stack.sample_position(15), stack.unit
    vertices = [(-9, -1), (3, -1), (3, -4), (9, 0), (3, 4), (3, 1), (-9, 1)]
    stack.add_layer().polygon([(x + dx * unit, y + dy * unit) for dx, dy in vertices], "#e81010")
    stack.rotate_top_layer(180, (x, y))


def draw_logo(stack: LayerStack) -> None:
    unit, draw = stack.unit, stack.add_layer()
    x, y, radius = 12 * unit, stack.height - 12 * unit, 8 * unit
    draw.pieslice([x - radius, y - radius, x + radius, y + radius], 40, 320, "#0a7f8c", "white", 2)
    draw.text((x - 2 * unit, y), "H", "white", stack.load_font(8), "mm")


def draw_spiral(stack: LayerStack) -> None:
    center, angles = stack.sample_position(12), np.linspace(0, 16, 120)
    points = np.c_[np.cos(angles), np.sin(angles)] * angles[:, None] * stack.unit / 2 + center
    stack.add_layer().line(points.ravel().tolist(), "#20e0e0", 2)


def draw_pen_ink(stack: LayerStack) -> None:
    (x, y), start_angle = stack.sample_position(25), stack.rng.uniform(0, 360)
    radius = stack.rng.uniform(12, 22) * stack.unit
    end_angle = start_angle + stack.rng.uniform(100, 260)
    box = [x - radius, y - radius, x + radius, y + radius]
    stack.add_layer().arc(box, start_angle, end_angle, (70, 35, 140, 215), round(2.2 * stack.unit))
    stack.layers[-1] = stack.layers[-1].filter(ImageFilter.GaussianBlur(0.7))


def draw_watermark(stack: LayerStack) -> None:
    center = stack.width / 2, stack.height / 2
    stack.add_layer().text(center, "SAMPLE", (255, 255, 255, 46), stack.load_font(17), "mm")


def draw_faint_emblem(stack: LayerStack) -> None:
    x, y, draw = stack.width - 22 * stack.unit, 22 * stack.unit, stack.add_layer()
    for vertex_count, radius_units in (6, 15), (3, 11), (5, 4):
        bounding_circle = x, y, radius_units * stack.unit
        draw.regular_polygon(bounding_circle, vertex_count, outline=(255, 255, 255, 46), width=3)


def draw_dark_corners(stack: LayerStack) -> None:
    y, x = np.ogrid[: stack.height, : stack.width]
    radius = np.hypot(x - stack.width / 2, y - stack.height / 2) / np.hypot(*stack.size) * 2
    stack.add_black_layer((radius - stack.rng.uniform(0.68, 0.8)) / stack.rng.uniform(0.02, 0.15))


def draw_letterbox(stack: LayerStack) -> None:
    bar_height = stack.rng.uniform(6, 13) * stack.unit
    for top in (0, stack.height - bar_height):
        stack.add_layer().rectangle([0, top, stack.width, top + bar_height], "black")


def draw_rotation_padding(stack: LayerStack) -> None:
    angle = stack.rng.choice([-1, 1]) * stack.rng.uniform(6, 25)
    stack.add_black_layer(1 - np.asarray(Image.new("L", stack.size, 255).rotate(angle)) / 255)


DrawOverlay = Callable[[LayerStack], None]

# The keys are part of each benchmark case's seed: renaming one changes its images.
BORDER_FAMILIES: dict[str, DrawOverlay] = {
    "dark_corners": draw_dark_corners,
    "letterbox": draw_letterbox,
    "wedges": draw_rotation_padding,
}
OVERLAY_FAMILIES: dict[str, DrawOverlay] = {
    "paper_ruler": draw_paper_ruler,
    "bare_ticks": draw_bare_ticks,
    "corner_text": draw_corner_text,
    "date_stamp": draw_date_stamp,
    "lone_letter": draw_single_letter,
    "tag": draw_tag,
    "sticker": draw_sticker,
    "calipers": draw_calipers,
    "arrow": draw_arrow,
    "logo": draw_logo,
    "strange_symbol": draw_spiral,
    "pen_ink": draw_pen_ink,
    "watermark": draw_watermark,
    "faint_emblem": draw_faint_emblem,
    **BORDER_FAMILIES,
}
