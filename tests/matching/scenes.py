"""Synthetic images, and the edits, viewpoint changes and overlays that tests apply to them."""

import cv2
import numpy as np


def create_noise(rng, grid_size, shape):
    coarse = rng.normal(size=(grid_size, grid_size)).astype(np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def convert_to_rgb(gray):
    return np.clip(gray[..., None] * [1.1, 0.95, 0.85], 0, 255).astype(np.uint8)


def create_scene(seed, contrast=6, shape=(150, 200)):
    """Create low-contrast multiscale noise that resembles skin."""
    rng = np.random.default_rng(seed)
    noise = sum(create_noise(rng, grid_size, shape) for grid_size in (5, 14, 40))
    return convert_to_rgb(150 + contrast * noise)


def recompress_image(image, quality=50):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


def rotate_image(image, degrees=20, scale=1.0):
    height, width = image.shape[:2]
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale)
    return cv2.warpAffine(image, rotation, (width, height))


def simulate_second_view(image, seed=0):
    """Simulate a second photograph: zoom, rotation, elastic warp, other lighting and new noise."""
    rng = np.random.default_rng(seed)
    shape = image.shape[:2]
    y, x = (axis + 3 * create_noise(rng, 4, shape) for axis in np.indices(shape, np.float32))
    warped = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return convert_to_rgb(
        0.8 * rotate_image(warped, 130, 1.7)[..., 1] + 2 * create_noise(rng, 70, shape)
    )


def add_text(image):
    return cv2.putText(image.copy(), "Clinic 7", (30, 85), 0, 1.0, (255, 255, 255), 2)


def add_ruler(image):
    result = image.copy()
    result[90:100, ::5] = result[90:110, ::25] = 0
    return cv2.putText(result, "0  5  10 mm", (10, 130), 0, 0.7, (0, 0, 0), 2)


def add_tag(image, left=75, top=50):
    result, bits = image.copy(), np.random.default_rng(0).integers(0, 2, (10, 10, 1))
    result[top : top + 50, left : left + 50] = 255 * bits.repeat(5, axis=0).repeat(5, axis=1)
    return result


def add_border_with_text(image):
    result = cv2.copyMakeBorder(image[30:-30, 30:-30], 30, 30, 30, 30, cv2.BORDER_CONSTANT)
    for y in (20, 142):
        cv2.putText(result, "12 MHz gain 40", (5, y), 0, 0.7, (255, 255, 255), 1)
    return result


def add_static_background(image):
    """Keep an ellipse of `image`, at a content-dependent angle, over one fixed background."""
    rng = np.random.default_rng(int(image.sum()))
    subject_mask = cv2.ellipse(
        np.zeros_like(image), (100, 75), (50, 30), rng.uniform(0, 180), 0, 360, (1, 1, 1), -1
    )
    return np.where(subject_mask, image // 2, create_scene(999, contrast=20))
