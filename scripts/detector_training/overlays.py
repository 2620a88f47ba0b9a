"""Synthetic text, rulers and ink, and the sampling that all artifact families share."""

import string
from dataclasses import dataclass

import cv2
import numpy as np

from scripts.detector_training.canvas import Canvas, create_arc_points
from scripts.detector_training.rng import BLACK, WHITE, DrawingRng


@dataclass
class Overlay:
    """One rendered artifact and its placement parameters.

    `pixels` is premultiplied RGBA and `angle` is in degrees. With `is_convex`, the target mask is
    the convex hull of the pixels. With `is_at_border`, the overlay is positioned on an image edge.
    """

    pixels: np.ndarray
    angle: float = 0
    opacity: float = 1
    is_convex: bool = True
    is_at_border: bool = False


def sample_angle(rng: DrawingRng, upright_probability: float) -> float:
    if rng.sample_bool(upright_probability):
        return 0
    return rng.choice([rng.gauss(0, 12), rng.uniform(0, 360), rng.choice([90, 180, 270])])


def sample_supersampling(rng: DrawingRng) -> int:
    return rng.choice([1, 2, 3])


def sample_opacity(rng: DrawingRng, opaque_probability: float) -> float:
    return 1 if rng.sample_bool(opaque_probability) else rng.sample_log_uniform(0.15, 0.9)


def sample_text(rng: DrawingRng) -> str:
    """Return a random letter, word, identifier, date, credit line or measurement."""

    def sample_string(alphabet: str, min_length: int, max_length: int) -> str:
        return "".join(rng.choices(alphabet, k=rng.randint(min_length, max_length)))

    upper, lower, digits = string.ascii_uppercase, string.ascii_lowercase, string.digits
    character = rng.choice("RRRLL" + upper + digits)
    letter = rng.choice("RL" + upper)
    word = sample_string(upper, 2, 9)
    identifier = sample_string(upper, 1, 5) + rng.choice(" -_")
    identifier += sample_string(upper + digits, 1, 6)
    separator = rng.choice(" /-.:")
    date = separator.join(sample_string(digits, 2, rng.choice([2, 2, 4])) for _ in range(3))
    credit = rng.choice(["", "© "]) + sample_string(upper, 1, 1)
    credit += f"{sample_string(lower, 2, 8)} {sample_string(lower, 0, 6)}"
    number = f"{sample_string(digits, 1, 2)}.{sample_string(digits, 1, 2)}"
    measurement = f"{number} {rng.choice(['cm', 'mm', 'MHz', 'kV'])}"
    return rng.choice([character, letter, word, identifier, date, credit, measurement])


def downscale_randomly(rng: DrawingRng, pixels: np.ndarray) -> np.ndarray:
    """Simulate an image that was resized after the overlay was added."""
    y_scale = rng.uniform(0.45, 0.9)
    x_scale = y_scale * rng.uniform(0.75, 1.1)
    return cv2.resize(pixels, None, fx=x_scale, fy=y_scale, interpolation=cv2.INTER_AREA)


def draw_text_block(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw one to four lines of burned-in text."""
    lines = [sample_text(rng) for _ in range(rng.choices([1, 2, 4], [10, 2, 1])[0])]
    is_small = len(lines) > 1 or rng.sample_bool(0.75)
    font_size = rng.sample_log_uniform(6, 26) if is_small else rng.sample_log_uniform(20, 70)
    if len(lines[0]) == 1:
        font_size = max(font_size, 9)
    lines = [line[: int(260 / font_size)] for line in lines]
    width, height = font_size * (0.8 * max(map(len, lines)) + 0.5), font_size * 1.3 * len(lines)
    canvas = Canvas(width, height, 1 if font_size > 14 else rng.choice([1, 2]))
    color = rng.sample_annotation_color()
    if font_size > 9 and rng.sample_bool(0.15):
        canvas.disable_font_antialiasing()
    if font_size < 26 and len(lines[0]) > 3 and rng.sample_bool(0.15):
        corners = [(-width / 2.2, -height / 2), (width / 2.2, height / 2)]
        canvas.fill_rectangle(corners, rng.sample_contrasting_color(color))
    font_path = rng.choice(font_paths)
    stroke_color = rng.sample_contrasting_color(color) if rng.sample_bool(0.12) else None
    for line_index, line in enumerate(lines):
        y = (line_index - (len(lines) - 1) / 2) * font_size * 1.2
        canvas.draw_text((0, y), line, font_path, font_size, color, stroke_color)
    pixels = canvas.render_pixels()
    if rng.sample_bool(0.3):
        pixels = cv2.resize(pixels, None, fx=rng.uniform(0.6, 1), fy=1)
    angle = sample_angle(rng, 0.75)
    return Overlay(pixels, angle, sample_opacity(rng, 0.75 if font_size < 20 else 0.4))


def draw_laterality_letter(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw the single letter, usually R or L, of a radiograph."""
    font_size = rng.sample_log_uniform(11, 60)
    canvas = Canvas(font_size, font_size, 1)
    color = rng.sample_gray(200, 255) if rng.sample_bool(0.8) else rng.sample_annotation_color()
    canvas.draw_text((0, 0), rng.choice("RRRRLLLABDEGPS"), rng.choice(font_paths), font_size, color)
    return Overlay(downscale_randomly(rng, canvas.render_pixels()), sample_angle(rng, 0.85))


def draw_reticle(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw a dermatoscope scale without a baseline: thin dense ticks, or bold sparse ones."""
    is_bold = rng.sample_bool(0.35)
    spacing = rng.sample_log_uniform(14, 48) if is_bold else rng.sample_log_uniform(5, 17)
    tick_length = spacing * (rng.uniform(0.5, 1.1) if is_bold else rng.uniform(0.9, 2.4))
    line_width = rng.uniform(1.2, 3) if is_bold else rng.uniform(0.4, 1.2)
    is_straight = rng.sample_bool(0.7 if is_bold else 0.25)
    curvature = 0 if is_straight else rng.choice([-1, 1]) / rng.sample_log_uniform(160, 500)
    major_interval, major_scale = rng.choice([2, 2, 5, 5, 10]), rng.uniform(1.1, 1.8)
    tick_anchor, color = rng.choice([0, 0.5, 0.5, 1]), rng.sample_gray(0, 60)
    if rng.sample_bool(0.08):
        color = rng.sample_gray(200, 255)
    max_index = int(rng.uniform(50, 110) / spacing) + 1
    height = 4 * tick_length + abs(curvature) * (max_index * spacing) ** 2
    canvas = Canvas(2 * max_index * spacing + tick_length, height, 3)
    for tick_index in range(-max_index, max_index + 1):
        x = tick_index * spacing
        position, normal = np.array([x, curvature * x * x / 2]), np.array([-curvature * x, 1])
        tick = normal * tick_length * (major_scale if tick_index % major_interval == 0 else 1)
        endpoints = [position - tick_anchor * tick, position + (1 - tick_anchor) * tick]
        canvas.draw_line(endpoints, color, line_width)
    opacity = rng.uniform(0.55, 1) if is_bold else rng.sample_log_uniform(0.2, 0.9)
    angle = rng.uniform(0, 360)
    return Overlay(canvas.render_pixels(), angle, opacity, is_at_border=rng.sample_bool(0.65))


def draw_ruler(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw ticks on a baseline or on a paper strip, with optional numbers and a unit."""
    spacing, half_length = rng.sample_log_uniform(2, 14), rng.uniform(30, 120)
    tick_length, has_paper = rng.sample_log_uniform(3, 14), rng.sample_bool(0.45)
    supersampling = sample_supersampling(rng) if has_paper else rng.choice([1, 3, 3])
    canvas = Canvas(2 * half_length + 20, 6 * tick_length + 24, supersampling)
    color = rng.sample_gray(0, 70) if rng.sample_bool(0.7) else rng.sample_annotation_color()
    if has_paper:
        paper_color = rng.choice(
            [WHITE, rng.sample_gray(190, 250), rng.sample_hsv_color(saturation=(0, 0.7)), BLACK]
        )
        bottom = tick_length * rng.uniform(2, 3) + 3
        canvas.fill_rectangle([(-half_length - 3, -1), (half_length + 3, bottom)], paper_color)
        color = rng.sample_contrasting_color(paper_color)
    line_width = min(spacing / 2.5, rng.sample_log_uniform(0.5, 2.5))
    if rng.sample_bool(0.15 if has_paper else 0.8):
        baseline = [(-half_length, 0), (half_length, 0)]
        canvas.draw_line(baseline, color, line_width * rng.uniform(0.7, 1.5))
    major_interval, font_path = rng.choice([2, 4, 5, 5, 10]), rng.choice(font_paths)
    has_numbers = rng.sample_bool(0.3) and major_interval * spacing > 12
    crosses_baseline = rng.choice([False, False, False, True]) and not has_paper
    for tick_index, x in enumerate(np.arange(-half_length, half_length, spacing)):
        is_major = tick_index % major_interval == 0
        length = tick_length * (1.7 if is_major else 1)
        canvas.draw_line([(x, -length if crosses_baseline else 0), (x, length)], color, line_width)
        if has_numbers and is_major:
            number, font_size = str(tick_index // major_interval), max(7, tick_length)
            canvas.draw_text((x, 2 * tick_length + 3), number, font_path, font_size, color)
    if not has_paper and rng.sample_bool(0.4):
        unit = rng.choice(["mm", "mm", "MM", "cm", "1 cm", "10 mm"])
        center = rng.choice([-half_length + 10, 0]), -10
        canvas.draw_text(center, unit, font_path, rng.uniform(9, 16), color)
    is_opaque = has_paper or rng.sample_bool(0.4)
    opacity = rng.uniform(0.8, 1) if is_opaque else rng.sample_log_uniform(0.25, 1)
    angle = sample_angle(rng, 0.4)
    return Overlay(canvas.render_pixels(), angle, opacity, is_at_border=rng.sample_bool(0.25))


def draw_ink(rng: DrawingRng, font_paths: list[str]) -> Overlay:
    """Draw pen strokes, loops or dots, either sharp or diffused into skin."""
    violet = rng.sample_hsv_color(hue=(0.6, 0.8), saturation=(0.45, 0.95), value=(0.3, 0.75))
    saturated = rng.sample_hsv_color(saturation=(0.8, 1), value=(0.4, 0.9))
    color = rng.choices([violet, rng.sample_gray(0, 30), saturated], [7, 1, 1.5])[0]
    is_diffused = color is violet and rng.sample_bool(0.55)
    line_width = rng.sample_log_uniform(4, 22) if is_diffused else rng.sample_log_uniform(2, 9)
    radius = rng.sample_log_uniform(15, 80)
    canvas_size = 2.6 * radius + 2 * line_width
    canvas = Canvas(canvas_size, canvas_size, rng.choice([1, 2]))

    radius_jitter = 1 + rng.sample_noise((1, 40), 10)[0] * rng.uniform(0, 0.08)
    loop = create_arc_points(radius * radius_jitter, 40, rng.uniform(0, 7), rng.uniform(2, 7))
    zigzag = np.c_[np.linspace(-1, 1, 8), rng.spawn_numpy_rng().uniform(-0.6, 0.6, 8)] * radius
    cross = [rng.sample_curve(radius, 0.2) for _ in range(2)]
    dots = [[point, point + line_width / 3] for point in loop[:: rng.randint(7, 20)]]
    styles = [[loop], [zigzag], [rng.sample_curve(2.4 * radius, 2)], cross, dots]
    strokes = rng.choices(styles, [3, 1.5, 3, 1, 2 if color is violet else 0])[0]
    joint_radius = max(line_width / 2, 4 if strokes is dots else 0) - 0.5
    for stroke in strokes:
        canvas.draw_line(stroke, color, line_width)
        if line_width > 3:
            for point in stroke:
                canvas.fill_circle(point, joint_radius, color)

    pixels = canvas.render_pixels()
    if is_diffused:
        noise = rng.sample_noise(pixels.shape, rng.sample_log_uniform(2, 9))
        density = 0.85 + noise * rng.uniform(0.05, 0.3)
        pixels = cv2.GaussianBlur(pixels, (0, 0), line_width * rng.uniform(0.05, 0.2))
        pixels = (pixels * density.clip(0, 1)[..., None]).astype(np.uint8)
    return Overlay(pixels, opacity=min(1, rng.uniform(0.5, 1.2)), is_convex=False)
