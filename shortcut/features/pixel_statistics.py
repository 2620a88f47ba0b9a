"""The brightness, color, noise and sharpness of an image."""

import cv2
import numpy as np

COLOR_STATISTICS = ("redness", "yellowness", "saturation")
PIXEL_STATISTICS = ("brightness", "contrast", *COLOR_STATISTICS, "noise", "sharpness")

GRID_SIZE = 128
"""A regular grid of this many rows and columns gives the means to well under one gray level."""
STRIP_COUNT = 64

# Its response is zero on ramps and axis-aligned edges, which leaves mostly noise.
_NOISE_KERNEL = np.outer([1, -2, 1], [1, -2, 1]).astype(np.float32)


def compute_pixel_statistics(image: np.ndarray) -> dict[str, float]:
    """Return each of `PIXEL_STATISTICS` for an RGB image, in gray levels out of 255."""
    height, width = image.shape[:2]
    grid_size = min(width, GRID_SIZE), min(height, GRID_SIZE)
    grid = cv2.resize(image, grid_size, interpolation=cv2.INTER_NEAREST)
    brightness, contrast = (
        moment.item() for moment in cv2.meanStdDev(cv2.cvtColor(grid, cv2.COLOR_RGB2GRAY))
    )
    red, green, blue, _ = cv2.mean(grid)
    saturation = cv2.mean(cv2.cvtColor(grid, cv2.COLOR_RGB2HSV))[1]

    # Full-resolution strips of three rows. An odd step avoids aligning them with JPEG blocks.
    center_rows = np.arange(1, max(height - 1, 2), height // STRIP_COUNT | 1)
    strips = image.take((center_rows[:, None] + [-1, 0, 1]).ravel(), axis=0, mode="clip")
    gray = cv2.cvtColor(strips, cv2.COLOR_RGB2GRAY)
    sharpness = cv2.meanStdDev(cv2.Laplacian(gray, cv2.CV_16S)[1::3])[1].item()
    # Only the lower half of the residuals counts, so that texture and edges are not noise.
    residuals = np.abs(cv2.filter2D(gray, cv2.CV_16S, _NOISE_KERNEL)[1::3, ::3]).ravel()
    half = residuals.size // 2
    noise = np.partition(residuals, half)[: half + 1].mean() / 2

    color = (red - green, (red + green) / 2 - blue, saturation)
    values = (brightness, contrast, *color, noise, sharpness)
    return {
        name: round(float(value), 2) for name, value in zip(PIXEL_STATISTICS, values, strict=True)
    }
