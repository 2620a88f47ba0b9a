"""Training samples: overlays composited on a background, then blurred, noised and compressed."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from scripts.detector_training import markers, overlays
from scripts.detector_training.backgrounds import ImagesBySource, sample_background
from scripts.detector_training.canvas import alpha_blend
from scripts.detector_training.overlays import Overlay
from scripts.detector_training.rng import DrawingRng
from shortcut.artifacts.detections import DETECTION_KINDS

OUTPUT_STRIDE = 4
MAX_PLACEMENT_ATTEMPTS = 3
TYPICAL_SOURCE_MULTIPLIER = 3


class OverlayFamily(NamedTuple):
    """A generator of one of `DETECTION_KINDS`. `weight` is multiplied on its `typical_source`."""

    draw_overlay: Callable[[DrawingRng, list[str]], Overlay]
    kind: str
    weight: float
    typical_source: str | None = None


OVERLAY_FAMILIES = [
    OverlayFamily(overlays.draw_reticle, "ruler", 10, "isic"),
    OverlayFamily(overlays.draw_ruler, "ruler", 9, "isic"),
    OverlayFamily(overlays.draw_text_block, "text", 22, "ultrasound"),
    OverlayFamily(overlays.draw_laterality_letter, "text", 9, "kermany"),
    OverlayFamily(markers.draw_tag, "marker", 8),
    OverlayFamily(markers.draw_logo, "marker", 14),
    OverlayFamily(markers.draw_grid_pattern, "marker", 2.5),
    OverlayFamily(markers.draw_calipers, "marker", 13, "ultrasound"),
    OverlayFamily(markers.draw_arrow, "marker", 8),
    OverlayFamily(markers.draw_region_outline, "marker", 3),
    OverlayFamily(overlays.draw_ink, "ink", 9, "isic"),
]


class Scene(NamedTuple):
    """An RGB image and its target, which has one cell per `OUTPUT_STRIDE` pixels on each axis.

    The target's channels are the artifact coverage, one per kind, and the loss weight minus 1.
    """

    image: np.ndarray
    target: np.ndarray


def _position_overlay(rng: DrawingRng, overlay: Overlay, image_size: int) -> np.ndarray:
    """Return an RGBA layer of `image_size` pixels with the overlay at a random position."""
    angle = overlay.angle
    center = np.array([rng.uniform(0.05, 0.95) * image_size for _ in range(2)])
    if rng.sample_bool(0.1):
        center[rng.randint(0, 1)] = rng.choice([0, image_size - 6]) + rng.uniform(0, 6)
    if overlay.is_at_border:  # along the top edge or across the top left corner, rotated below
        inset = rng.uniform(-4, 30)
        angle, center = rng.gauss(0, 10), np.array([center[0], inset / 2])
        if rng.sample_bool(0.6):
            angle, center = rng.gauss(45, 14), np.full(2, inset + 10)
        angle += rng.choice([0, 180])
    height, width = overlay.pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D((width // 2, height // 2), angle, 1)
    matrix[:, 2] += center.round() - (width // 2, height // 2)
    layer = cv2.warpAffine(overlay.pixels, matrix, (image_size, image_size))
    if overlay.is_at_border:
        layer = np.ascontiguousarray(np.rot90(layer, rng.randint(0, 3)))
    return layer


def _compute_target_mask(stroke_mask: np.ndarray, is_convex: bool) -> np.ndarray:
    mask = stroke_mask.copy()
    if is_convex:
        cv2.fillConvexPoly(mask, cv2.convexHull(cv2.findNonZero(mask)), 1)
    else:
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
    return cv2.dilate(mask, np.ones((3, 3) if is_convex else (5, 5), np.uint8)) > 0


def _composite_overlay(
    rng: DrawingRng, image: np.ndarray, overlay: Overlay
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the composite and the overlay's mask, or None if it is cropped out or too faint."""
    layer = _position_overlay(rng, overlay, len(image))
    layer_alpha, overlay_alpha = layer[..., 3], overlay.pixels[..., 3]
    stroke_mask = (layer_alpha > 0.2 * overlay_alpha.max()).astype(np.uint8)
    stroke_area = np.count_nonzero(stroke_mask)
    if stroke_area < max(9, 0.04 * np.count_nonzero(overlay_alpha)):
        return None
    foreground = cv2.cvtColor(cv2.cvtColor(layer, cv2.COLOR_mRGBA2RGBA), cv2.COLOR_RGBA2RGB)
    if rng.sample_bool(0.25):  # uneven illumination of a physical object
        shading = (0.15 + 0.1 * rng.sample_noise(foreground.shape, 50)).clip(0, 1)
        shadow_color = rng.sample_hsv_color(saturation=(0, 0.5), value=(0, 0.6))
        foreground = alpha_blend(foreground, shadow_color, shading)
    composite = alpha_blend(image, foreground, layer_alpha * np.float32(overlay.opacity / 255))

    contrast = max(cv2.mean(cv2.absdiff(composite, image), stroke_mask))
    texture_amplitude = max(cv2.mean(cv2.absdiff(image, cv2.blur(image, (7, 7))), stroke_mask))
    min_contrast = (4 + 2 * texture_amplitude) * (2 if stroke_area < 80 else 1)
    if contrast <= min_contrast:
        return None
    return composite, _compute_target_mask(stroke_mask, overlay.is_convex)


def _degrade_image(rng: DrawingRng, image: np.ndarray) -> np.ndarray:
    """Randomly apply resampling, sharpening, noise and JPEG compression."""
    if rng.sample_bool(0.35):
        scale = rng.uniform(0.65, 1.3)
        image = cv2.resize(cv2.resize(image, None, fx=scale, fy=scale), image.shape[:2])
    if rng.sample_bool(0.15):
        image = cv2.addWeighted(image, 1.7, cv2.GaussianBlur(image, (3, 3), 0), -0.7, 0)
    if rng.sample_bool(0.2):
        noise = rng.spawn_numpy_rng().integers(0, 256, image.shape, dtype=np.uint8)
        noise_weight = rng.sample_log_uniform(0.015, 0.1)
        image = cv2.addWeighted(image, 1, noise, noise_weight, -128 * noise_weight)
    if rng.sample_bool(0.6):
        _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, rng.randint(55, 96)])
        image = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    return image


def draw_scene(
    rng: DrawingRng, backgrounds: ImagesBySource, font_paths: list[str], image_size: int
) -> Scene:
    """Draw up to three disjoint overlays on a background of `image_size` by `image_size` pixels."""
    image, source = sample_background(rng, backgrounds, image_size)
    target = np.zeros((image_size, image_size, 2 + len(DETECTION_KINDS)), np.float32)
    weights = [
        family.weight * (TYPICAL_SOURCE_MULTIPLIER if family.typical_source == source else 1)
        for family in OVERLAY_FAMILIES
    ]
    for family in rng.choices(OVERLAY_FAMILIES, weights, k=rng.choice([0, 1, 1, 2, 2, 3])):
        overlay = family.draw_overlay(rng, font_paths)
        for _ in range(MAX_PLACEMENT_ATTEMPTS):
            placement = _composite_overlay(rng, image, overlay)
            if placement is None or target[placement[1], 0].any():
                continue
            image, mask = placement
            loss_weight = np.clip((1200 / mask.sum()) ** 0.5, 0.5, 6)  # upweights small overlays
            target[mask] = [1, *(kind == family.kind for kind in DETECTION_KINDS), loss_weight - 1]
            break
    if source in ("kermany", "ultrasound") and rng.sample_bool(0.5):
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    target_size = image_size // OUTPUT_STRIDE
    target = cv2.resize(target, (target_size, target_size), interpolation=cv2.INTER_AREA)
    return Scene(_degrade_image(rng, image), target)
