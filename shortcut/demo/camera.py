"""Simulate dermatoscope images of a skin patch, with an optional ruler overlay."""

import cv2
import numpy as np

from shortcut.demo.lesion import generate_noise

SKIN_PATCH_SCALE = 1.6
"""Size of a skin patch relative to the image width, with a margin for rotation and translation."""

SUBPIXEL_BITS = 4


def capture_image(
    rng: np.random.Generator, skin: np.ndarray, width: int, hair_count: int
) -> np.ndarray:
    """Return a 4:3 RGB float image of `skin`, with random rotation, zoom and illumination."""
    height = width * 3 // 4
    y, x = np.mgrid[:height, :width].astype(np.float32)
    x, y = x / width - 0.5, (y - height / 2) / width

    # Elastic deformation distinguishes repeated images of a lesion from copies of one image.
    warped_x, warped_y = (
        coordinate + rng.normal(0, 0.016) + 0.008 * generate_noise(rng, width, 7)[:height]
        for coordinate in (x, y)
    )
    angle, scale = rng.uniform(-0.9, 0.9), len(skin) / SKIN_PATCH_SCALE / rng.uniform(0.9, 1.15)
    cos, sin = float(scale * np.cos(angle)), float(scale * np.sin(angle))
    image = cv2.remap(
        skin,
        len(skin) / 2 + cos * warped_x - sin * warped_y,
        len(skin) / 2 + sin * warped_x + cos * warped_y,
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REFLECT,
    )
    image = _blend_color(image, _draw_hairs(rng, x.shape, hair_count), (58, 40, 32), opacity=0.6)
    image = _blend_color(image, _draw_bubbles(rng, x.shape), (255, 252, 248), opacity=0.4)

    vignette = rng.uniform(0.15, 0.5) * (x**2 + y**2)
    illumination = (
        rng.uniform(0.96, 1.08) + rng.normal(0, 0.07) * x + rng.normal(0, 0.07) * y - vignette
    )
    illumination += 0.012 * generate_noise(rng, width, 110)[:height]  # specular texture
    image *= cv2.merge(
        [illumination * channel_gain for channel_gain in rng.normal(1, 0.014, 3).tolist()]
    )
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.7))
    return image + rng.uniform(0.8, 2) * rng.standard_normal((height, width, 1), dtype=np.float32)


def add_ruler(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Return `image` with a slightly rotated millimeter scale near a random edge."""
    height, width = image.shape[:2]
    tick_spacing = width * rng.uniform(0.022, 0.032)
    tick_indices = np.arange(rng.choice([16, 21]))
    tick_positions = (tick_indices - tick_indices.mean()) * tick_spacing
    tick_lengths = tick_spacing * np.where(tick_indices % 5 == 0, 2.2, 1.25)
    # Points are complex numbers. Build the ruler for the bottom edge, then rotate it to `edge`.
    segments = np.c_[tick_positions, tick_positions - 1j * tick_lengths]
    if rng.random() < 0.6:
        segments = np.r_[segments, [tick_positions[[0, -1]]]]

    edge = rng.choice(4, p=[0.55, 0.15, 0.15, 0.15])
    edge_distance = (width if edge % 2 else height) / 2
    offset = rng.normal(0, 0.04) * width + 1j * (edge_distance - width * rng.uniform(0.035, 0.07))
    segments = (segments * np.exp(1j * rng.normal(0, 0.06)) + offset) * 1j**edge
    coverage = _draw_polylines((height, width), segments + complex(width, height) / 2, width // 200)
    return _blend_color(image, coverage, (24, 22, 26), opacity=rng.uniform(0.7, 0.92))


def _draw_hairs(rng: np.random.Generator, shape: tuple[int, ...], count: int) -> np.ndarray:
    """Return the coverage of `count` hairs, each a random walk with a smooth heading."""
    height, width = shape
    origins = rng.uniform(0, width, (count, 1)) + 1j * rng.uniform(0, height, (count, 1))
    curvature = rng.normal(0, 0.035, (count, 1)) + rng.normal(0, 0.03, (count, 24))
    heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.5, (count, 1)) + curvature.cumsum(axis=1)
    step_length = width * rng.uniform(0.008, 0.028, (count, 1))
    return _draw_polylines(shape, origins + (step_length * np.exp(1j * heading)).cumsum(axis=1), 1)


def _draw_bubbles(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return the coverage of air bubbles in the immersion gel."""
    height, width = shape
    count = rng.poisson(2)
    centers = rng.uniform(0, width, (count, 1)) + 1j * rng.uniform(0, height, (count, 1))
    unit_circle = np.exp(1j * np.linspace(0, 2 * np.pi, 16))
    return _draw_polylines(
        shape, centers + width * rng.uniform(0.003, 0.011, (count, 1)) * unit_circle, 1
    )


def _draw_polylines(shape: tuple[int, ...], paths: np.ndarray, thickness: int) -> np.ndarray:
    """Return the coverage, 0 to 1, of one polyline per row of complex points in `paths`."""
    canvas = np.zeros(shape, dtype=np.uint8)
    points = (np.stack([paths.real, paths.imag], axis=-1) * 2**SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(canvas, list(points), False, 255, max(thickness, 1), cv2.LINE_AA, SUBPIXEL_BITS)
    return canvas / np.float32(255)


def _blend_color(
    image: np.ndarray, coverage: np.ndarray, color: tuple[int, int, int], opacity: float
) -> np.ndarray:
    """Alpha-blend `color` into a copy of `image`, with an alpha of `opacity * coverage`."""
    blended, indices = image.copy(), coverage.nonzero()
    blended[indices] += opacity * coverage[indices][:, None] * (color - image[indices])
    return blended
