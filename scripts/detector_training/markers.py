"""Synthetic artifacts of the kind "marker": tags, logos, patterns, calipers, arrows, outlines."""

import math
import string

import cv2
import numpy as np

from scripts.detector_training.canvas import Canvas, create_arc_points
from scripts.detector_training.overlays import (
    Overlay,
    downscale_randomly,
    sample_angle,
    sample_opacity,
    sample_supersampling,
    sample_text,
)
from scripts.detector_training.rng import WHITE, DrawingRng

LOGO_SYMBOLS = "©®™§¤#@&%*+±¶†‡★☆☎☢☣☯☺♀♂♠♣♥♦♪⚑⚓⚕⚙⚠⚡✈✓✔✗✚✦✪❄❖➔➤⊕⊗⌘▲▼◆◉◐"
YELLOW = (255, 255, 0)


def _sample_polygon(rng: DrawingRng, radius: float) -> np.ndarray:
    vertex_count = rng.randint(3, 8)
    star_radii = np.tile([radius, radius * rng.uniform(0.3, 0.6)], vertex_count)
    circle, square = create_arc_points(radius, 32), create_arc_points(radius, 4, math.pi / 4)
    polygons = [
        circle,
        circle * [1, rng.uniform(0.5, 1)],
        create_arc_points(radius, vertex_count, -math.pi / 2),
        square * [1, rng.choice([1, rng.uniform(0.3, 1)])],
        create_arc_points(star_radii, 2 * vertex_count, -math.pi / 2),
        rng.spawn_numpy_rng().uniform(-radius, radius, (vertex_count, 2)),
    ]
    return rng.choices(polygons, [3, 1, 2, 3, 1.5, 1])[0]


def draw_tag(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw a rectangular or rounded label with up to three characters."""
    half_width = rng.sample_log_uniform(6, 45)
    half_height = max(5, half_width * rng.uniform(0.4, 1.2))
    canvas = Canvas(3 * half_width, 3 * half_height, sample_supersampling(rng))
    color = rng.sample_annotation_color()
    corner_radius = min(half_width, half_height) * rng.choice([0, 0, 0.3, 0.95])
    border_width = rng.choice([0, 0, 1, 2])
    outer_corner = np.array([half_width, half_height])
    inner_corner = outer_corner - border_width
    border_color = rng.sample_contrasting_color(color)
    canvas.fill_rectangle([-outer_corner, outer_corner], border_color, corner_radius)
    canvas.fill_rectangle([-inner_corner, inner_corner], color, corner_radius)
    if rng.sample_bool(0.1):
        canvas.draw_line([(0, half_height), (0, 2 * half_height)], color, half_width / 5)
    if rng.sample_bool(0.7):
        text = sample_text(rng)[: rng.choice([1, 1, 2, 3])]
        font_size = min(1.7 * half_height, 2.6 * half_width / len(text)) * rng.uniform(0.6, 1)
        font_path = rng.choice(font_paths)
        canvas.draw_text((0, 0), text, font_path, font_size, rng.sample_contrasting_color(color))
    return Overlay(canvas.render_pixels(), sample_angle(rng, 0.6), sample_opacity(rng, 0.85))


def draw_logo(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw up to three layers of polygons, strokes or glyphs. Glyphs use `font_paths[0]`."""
    radius = rng.sample_log_uniform(4.5, 50)
    canvas = Canvas(2.4 * radius, 2.4 * radius, sample_supersampling(rng))
    color, opacity = rng.sample_annotation_color(), sample_opacity(rng, 0.7)
    line_width = max(1, radius * rng.sample_log_uniform(0.06, 0.3))
    for layer_index in range(rng.choice([1, 1, 2, 3])):
        layer_radius = radius * (rng.uniform(0.4, 0.9) if layer_index else 1)
        style = rng.choices(["fill", "outline", "glyph", "strokes"], [4, 3, 2, 1])[0]
        if style == "fill":
            canvas.fill_polygon(_sample_polygon(rng, layer_radius), color)
        elif style == "outline":
            canvas.draw_outline(_sample_polygon(rng, layer_radius), color, line_width)
        elif style == "glyph":
            glyph = rng.choice(LOGO_SYMBOLS + (string.ascii_uppercase if layer_index else ""))
            canvas.draw_text((0, 0), glyph, font_paths[0], 1.8 * layer_radius, color)
        else:
            points = rng.spawn_numpy_rng().integers(-2, 3, (5, 2)) * layer_radius / 2
            canvas.draw_line(points, color, line_width)
        if style == "fill" or rng.sample_bool(0.3):
            color = rng.sample_contrasting_color(color)
    return Overlay(canvas.render_pixels(), sample_angle(rng, 0.7), opacity)


def draw_grid_pattern(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw a color chart, a checkerboard, a barcode or a QR code."""
    style = rng.choice(["color_chart", "checkerboard", "barcode", "qr_code"])
    row_count = column_count = rng.randint(6, 16)
    if style in ("color_chart", "checkerboard"):
        row_count, column_count = rng.randint(1, 4), rng.randint(3, 6)
    grid_shape = 1 if style == "barcode" else row_count, 2 * column_count, 1
    cells = rng.spawn_numpy_rng().integers(0, 2, grid_shape)
    if style == "checkerboard":
        cells = np.indices((row_count, column_count)).sum(0)[..., None] % 2
    foreground = rng.choice([WHITE, rng.sample_annotation_color()])
    colors = np.where(cells, foreground, rng.sample_gray(0, 30))
    if style == "color_chart":
        patches = [rng.sample_annotation_color() for _ in range(row_count * column_count)]
        colors = np.reshape(patches, (row_count, column_count, 3))
    width = int(rng.sample_log_uniform(14, 80))
    height = max(5, int(width * row_count / column_count * rng.uniform(0.5, 1)))
    pixels = cv2.resize(colors.astype(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
    return Overlay(cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA), sample_angle(rng, 0.7))


def draw_calipers(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw the cross pairs of ultrasound measurements, with optional numbers and dashed lines."""
    arm_length, radius = rng.sample_log_uniform(2.8, 11), rng.sample_log_uniform(10, 70)
    canvas = Canvas(2 * radius + 50, 2 * radius + 50, rng.choice([1, 1, 2]))
    colors = [WHITE, rng.sample_gray(180, 255), YELLOW, rng.sample_annotation_color()]
    color = rng.choices(colors, [4, 2, 2, 2])[0]
    line_width = rng.choice([1, 1, 1.5, 2, max(1, arm_length / 3)])
    gap_fraction, has_dashes = rng.choice([0, 0, 0, 0.35]), rng.sample_bool(0.5)
    for pair_index in range(rng.choice([1, 1, 2])):
        centers = create_arc_points(radius, 2, rng.uniform(0, 7)).round()
        for center in centers:
            cross_angle = rng.choice([0, 0, 1]) * math.pi / 4
            for arm in create_arc_points(arm_length, 4, cross_angle).round():
                canvas.draw_line([center + gap_fraction * arm, center + arm], color, line_width)
            if rng.sample_bool(0.15):
                number, font_path = str(pair_index + 1), rng.choice(font_paths)
                canvas.draw_text(center + arm_length + 3, number, font_path, 10, color)
        if has_dashes:
            dash_count = int(2 * radius / rng.uniform(4, 10)) + 2
            dash = rng.choice([0.1, 0.2, 0.5]) * ((centers[1] - centers[0]) / dash_count)
            for start in np.linspace(*centers, dash_count, endpoint=False):
                canvas.draw_line([start, start + dash], color, min(line_width, 2))
    pixels = canvas.render_pixels()
    if arm_length > 4 and rng.sample_bool(0.4):
        pixels = downscale_randomly(rng, pixels)
    return Overlay(pixels, is_convex=False)


def draw_arrow(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw an arrow with a filled or an open head."""
    half_length = rng.sample_log_uniform(7, 45)
    head_length, color = half_length * rng.uniform(0.3, 0.8), rng.sample_annotation_color()
    canvas = Canvas(2 * half_length + 4, 2 * head_length, sample_supersampling(rng))
    line_width = max(1, head_length * rng.sample_log_uniform(0.12, 0.8))
    head_start = half_length - head_length
    head = [(head_start, -head_length * 0.6), (half_length, 0), (head_start, head_length * 0.6)]
    if rng.sample_bool(0.65):
        canvas.draw_line([(-half_length, 0), (head_start, 0)], color, line_width)
        canvas.fill_polygon(head, color)
    else:
        canvas.draw_line([(-half_length, 0), (half_length, 0)], color, line_width)
        canvas.draw_line(head, color, line_width)
    angle = rng.choice([0, rng.uniform(0, 360), rng.uniform(0, 360)])
    return Overlay(canvas.render_pixels(), angle)


def draw_region_outline(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw the rectangle or ellipse around a region of interest."""
    half_width, half_height = rng.sample_log_uniform(15, 70), rng.sample_log_uniform(15, 70)
    canvas = Canvas(2 * half_width + 4, 2 * half_height + 4, rng.choice([1, 2]))
    unit_shapes = [create_arc_points(2**0.5, 4, math.pi / 4), create_arc_points(1, 48)]
    points = rng.choice(unit_shapes) * [half_width, half_height]
    color = rng.choice([WHITE, rng.sample_hsv_color(saturation=(0.9, 1), value=(0.9, 1))])
    canvas.draw_outline(points.round(), color, rng.choice([1, 1, 2, 3]))
    return Overlay(canvas.render_pixels(), is_convex=False)
