"""Hard negatives: natural structures that resemble artifacts. Each takes a square RGB image."""

import cv2
import numpy as np

from scripts.detector_training.canvas import alpha_blend, create_arc_points
from scripts.detector_training.rng import DrawingRng


def _rasterize_polylines(image_size: int, lines: list[np.ndarray], line_width: int) -> np.ndarray:
    """Return the coverage of `lines`, from 0 to 1. `line_width` is in half pixels."""
    mask = np.zeros((2 * image_size, 2 * image_size), np.uint8)
    # The factor 16 is 2 for supersampling times 2**3 for OpenCV's fixed-point `shift`.
    points = [np.int32(line * 16) for line in lines]
    cv2.polylines(mask, points, False, 255, line_width, cv2.LINE_AA, shift=3)
    mask = cv2.resize(mask, (image_size, image_size), interpolation=cv2.INTER_AREA)
    return mask / np.float32(255)


def add_hair(rng: DrawingRng, image: np.ndarray) -> np.ndarray:
    """Add long curves (hairs, vessels), radial streaks, or short irregularly spaced stubble."""
    image_size = len(image)
    centers = rng.spawn_numpy_rng().uniform(0, image_size, (rng.randint(1, 14), 2))
    if rng.sample_bool(0.55):
        lines = [
            rng.sample_curve(rng.sample_log_uniform(30, 260), rng.uniform(0.2, 2)) + center
            for center in centers
        ]
    elif rng.sample_bool(0.35):
        direction_indices = rng.spawn_numpy_rng().integers(0, 400, rng.randint(40, 160))
        directions = create_arc_points(1, 400)[direction_indices]
        radii = np.sort(rng.spawn_numpy_rng().uniform(0.5, 1.2, (len(directions), 2, 1)), 1)
        radii *= rng.sample_log_uniform(25, 90)
        origins = rng.spawn_numpy_rng().normal(centers[0], 1.5, (len(directions), 2, 2))
        lines = list(directions[:, None] * radii + origins)
    else:
        strand = rng.sample_curve(rng.sample_log_uniform(6, 60), 0.6)
        lines = [
            strand * rng.uniform(0.5, 1.3) + rng.sample_curve(6, 2) + center for center in centers
        ]
    brown = rng.sample_hsv_color(hue=(0, 0.1), saturation=(0.2, 0.8), value=(0.05, 0.55))
    line_width = rng.choice([1, 1, 2, 2, 3, 4, 6])
    alpha = _rasterize_polylines(image_size, lines, line_width) * rng.uniform(0.3, 1)
    alpha *= (0.85 + 0.2 * rng.sample_noise(alpha.shape, 14)).clip(0, 1)
    return alpha_blend(image, brown if rng.sample_bool(0.8) else rng.sample_gray(170, 225), alpha)


def add_bubbles(rng: DrawingRng, image: np.ndarray) -> np.ndarray:
    """Add bright elliptical rings with a shadow, like air bubbles in dermoscopy gel."""
    image_size = len(image)
    centers = rng.spawn_numpy_rng().uniform(0, image_size, (rng.randint(1, 10), 2))
    circles = [
        create_arc_points(rng.sample_log_uniform(1.5, 20), 20, rng.uniform(0, 7), 6.7)
        for _ in centers
    ]
    rings = [
        circle * [1, rng.uniform(0.6, 1)] + center
        for circle, center in zip(circles, centers, strict=True)
    ]
    alpha = _rasterize_polylines(image_size, rings, rng.choice([1, 2, 3])) * rng.uniform(0.3, 0.9)
    alpha *= (0.7 + 0.4 * rng.sample_noise(alpha.shape, 5)).clip(0, 1)
    image = alpha_blend(image, (60, 40, 40), np.roll(alpha, 1, 0) / 2)
    return alpha_blend(image, (255, 250, 250), alpha)


def add_spots(rng: DrawingRng, image: np.ndarray) -> np.ndarray:
    """Add irregular blobs: leaf spots, moles, cell nuclei or specular highlights."""
    image_size, radius = len(image), rng.sample_log_uniform(1.5, 12)
    density = np.zeros((image_size, image_size), np.float32)
    are_nuclei = radius < 7 and rng.sample_bool(0.2)
    spot_count = rng.randint(20, 70) if are_nuclei else rng.randint(1, 12)
    for center in rng.spawn_numpy_rng().integers(0, image_size, (spot_count, 2)).tolist():
        axes = [int(radius * rng.uniform(0.5, 1.4)) + 1 for _ in range(2)]
        cv2.ellipse(density, center, axes, rng.uniform(0, 180), 0, 360, 1, cv2.FILLED)
    density = cv2.blur(density, (int(radius) + 2,) * 2)
    density *= 1 + 0.3 * rng.sample_noise(density.shape, max(2, radius / 2))
    brown = rng.sample_hsv_color(hue=(0.02, 0.16), saturation=(0.4, 0.85), value=(0.2, 0.85))
    color = rng.choices([brown, rng.sample_gray(225, 255), rng.sample_gray(10, 60)], [4, 1, 1])[0]
    if are_nuclei:
        color = rng.sample_hsv_color(hue=(0.65, 0.85), saturation=(0.4, 0.8), value=(0.3, 0.7))
    elif rng.sample_bool(0.4):
        halo_color = rng.sample_hsv_color(hue=(0.02, 0.2))
        image = alpha_blend(image, halo_color, (density * 2).clip(0, 0.7))
    alpha = ((density - 0.35) * rng.sample_log_uniform(1.5, 4)).clip(0, rng.uniform(0.65, 0.9))
    alpha *= (0.9 + 0.1 * rng.sample_noise(density.shape, 2)).clip(0, 1)
    return alpha_blend(image, color, alpha)


def add_stripes(rng: DrawingRng, image: np.ndarray) -> np.ndarray:
    """Add a periodic texture (fence, fabric, skin lines) that, unlike a ruler, covers an area."""
    image_size = len(image)
    y, x = np.mgrid[:image_size, :image_size].astype(np.float32)
    displacement = rng.sample_noise(x.shape, 45) * rng.sample_log_uniform(0.1, 4)
    stripes = np.zeros_like(x)
    base_angle = rng.choice([rng.gauss(0, 0.05), rng.uniform(0, 7)])
    for angle in (base_angle, base_angle + np.pi / 2)[: rng.choice([1, 1, 2])]:
        distance = x * np.cos(angle) + y * np.sin(angle) + displacement
        wave = np.sin(distance / rng.sample_log_uniform(0.6, 3.5))
        stripes = np.maximum(stripes, (wave - rng.uniform(-0.2, 0.6)) * 2)
    opacity = (rng.sample_noise(x.shape, image_size) * 3 + 1).clip(0, 1) * rng.uniform(0.15, 0.7)
    color = rng.choice([rng.sample_gray(0, 60), rng.sample_gray(180, 255)])
    return alpha_blend(image, color, stripes.clip(0, 1) * opacity)


def add_occluders(rng: DrawingRng, image: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    """Add irregular regions of `foreground`, optionally with shadows and a plain background."""
    shape = image.shape[:2]
    # The occluders cover the pixels at which `level_set` is positive.
    level_set = rng.sample_noise(shape, rng.sample_log_uniform(25, 110)) * 25 + rng.uniform(-20, 10)
    level_set += rng.sample_noise(shape, rng.sample_log_uniform(3, 12)) * rng.uniform(0.5, 3)
    if rng.sample_bool(0.4):
        paper_color = rng.sample_hsv_color(saturation=(0, 0.25), value=(0.45, 0.9))
        image = alpha_blend(image, paper_color, np.full(shape, rng.uniform(0.75, 0.97)))
    if rng.sample_bool(0.7):
        translation = np.float32([[1, 0, rng.gauss(0, 9)], [0, 1, rng.gauss(0, 9)]])
        shadow = cv2.warpAffine(level_set, translation, shape, borderMode=cv2.BORDER_REPLICATE)
        shadow_color = rng.sample_hsv_color(hue=(0.55, 0.8), saturation=(0, 0.6), value=(0, 0.2))
        alpha = (shadow / rng.sample_log_uniform(1, 8)).clip(0, 1) * rng.uniform(0.4, 1)
        image = alpha_blend(image, shadow_color, alpha)
    return alpha_blend(image, foreground, level_set.clip(0, 1))


def add_field_boundary(rng: DrawingRng, image: np.ndarray) -> np.ndarray:
    """Fill the outside of an irregular, circular or straight boundary with a constant color.

    This simulates a specimen on a plain background, a lens or scan edge, or rotation padding.
    """
    image_size, shape = len(image), image.shape[:2]
    fill_color = rng.choice(
        [rng.sample_gray(0, 12), rng.sample_gray(0, 12), rng.sample_hsv_color(saturation=(0, 0.2))]
    )
    # The image is kept at the pixels at which `level_set` is positive.
    if rng.sample_bool(0.45):
        level_set = rng.sample_noise(shape, image_size / 1.5) * 30 + 10
        level_set += rng.sample_noise(shape, rng.sample_log_uniform(3, 14)) * rng.uniform(0.5, 3)
    else:
        y, x = np.mgrid[:image_size, :image_size].astype(np.float32) - image_size / 2
        angle = rng.choice([rng.randint(0, 3) * np.pi / 2, rng.uniform(0, 7)])
        radius = rng.choice([1e4, rng.sample_log_uniform(image_size / 2, 300)])  # 1e4: straight
        offset = radius - rng.uniform(0, image_size / 2)
        level_set = radius - np.hypot(x - offset * np.cos(angle), y - offset * np.sin(angle))
    edge_width = rng.choice([1, 1, rng.sample_log_uniform(1, 20)])
    return alpha_blend(image, fill_color, (-level_set / edge_width).clip(0, 1))
