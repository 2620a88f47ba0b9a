"""Render a patch of skin with one pigmented lesion.

Atypia changes only the spatial distribution of pigment. Intensity is assigned by rank, so lesion
area, brightness and color are independent of the class.
"""

import cv2
import numpy as np

# Optical density per unit of pigment, in red, green and blue.
MELANIN_DENSITY = np.array([0.6, 0.98, 1.34], dtype=np.float32)
BLOOD_DENSITY = np.array([0.02, 0.4, 0.32], dtype=np.float32)
VEIL_DENSITY = np.array([0.16, -0.5, -1.05], dtype=np.float32)


def draw_skin(rng: np.random.Generator, size: int, atypia: float) -> np.ndarray:
    """Return RGB floats of shape (size, size, 3). `atypia` is 0 (regular) to 1 (irregular)."""
    ranks = _generate_pigment_ranks(rng, size, atypia)
    edge_ramp = np.clip(ranks / rng.uniform(0.18, 0.45), 0, 1) ** 0.85
    lesion = edge_ramp * rng.uniform(0.35, 0.65) + ranks**2 * rng.uniform(0.6, 1.5)
    network = _generate_pigment_network(rng, size)
    network *= np.clip(0.9 + 0.45 * generate_noise(rng, size, 14), 0, 1.3)
    texture = 0.11 * generate_noise(rng, size, 70)
    lesion *= 1 + texture + network * (1 - 0.85 * ranks) * rng.uniform(0.08, 0.24)
    lesion += _generate_spots(rng, size, 500, radius=0.0035) * edge_ramp * rng.uniform(0.15, 0.6)

    skin_tone = (
        rng.uniform(0.04, 0.3)
        + 0.012 * generate_noise(rng, size, 9)
        + 0.014 * generate_noise(rng, size, 120)
    )
    freckles = _generate_spots(rng, size, round(rng.uniform(30, 90)), radius=0.005)
    freckles *= rng.uniform(0.1, 0.3)
    melanin = skin_tone + 0.008 * network + freckles + lesion
    blood = (
        rng.uniform(0.15, 0.4)
        + 0.045 * generate_noise(rng, size, 12)
        + 0.035 * generate_noise(rng, size, 55)
    )
    blood += cv2.blur(edge_ramp, (size // 12, size // 12)) * rng.uniform(0, 0.3)
    veil = np.clip(ranks - 0.72, 0, 1) * rng.uniform(0, 2.6)

    density = cv2.transform(
        cv2.merge([melanin, blood, veil]), np.c_[MELANIN_DENSITY, BLOOD_DENSITY, VEIL_DENSITY]
    )
    return 246 * cv2.exp(-density)


def generate_noise(rng: np.random.Generator, size: int, grid_size: int) -> np.ndarray:
    """Return a `grid_size` square of standard normal noise, upsampled to `size` x `size`."""
    grid = rng.standard_normal((grid_size, grid_size), dtype=np.float32)
    return cv2.resize(grid, (size, size), interpolation=cv2.INTER_CUBIC)


def _generate_pigment_ranks(rng: np.random.Generator, size: int, atypia: float) -> np.ndarray:
    """Return a map that is 0 outside the lesion and uniform on 0 (lightest) to 1 inside it."""
    coordinates = np.linspace(-1, 1, size, dtype=np.float32)
    radius = np.hypot(coordinates[:, None] * rng.uniform(1, 1.3), coordinates) / 0.3
    lobes = (
        0.2 * generate_noise(rng, size, 11)
        + 0.1 * generate_noise(rng, size, 24)
        + 0.04 * generate_noise(rng, size, 52)
    )
    depth = 1 - radius + (0.1 + 0.9 * atypia) * lobes + 0.022 * generate_noise(rng, size, 90)
    depth -= np.quantile(depth[::3, ::3], 1 - rng.uniform(0.04, 0.07))
    lesion_mask = depth > 0

    blotches = generate_noise(rng, size, 15) + 0.5 * generate_noise(rng, size, 34)
    darkness = depth[lesion_mask] ** 0.6 * np.exp(0.5 * atypia * blotches[lesion_mask])
    ranks = np.zeros((size, size), dtype=np.float32)
    ranks[lesion_mask] = darkness.argsort().argsort() / lesion_mask.sum()
    return ranks


def _generate_pigment_network(rng: np.random.Generator, size: int) -> np.ndarray:
    """Return a standardized distance map of a jittered grid, which is high on the Voronoi edges."""
    spacing = max(size / rng.uniform(70, 100), 3)
    centers = np.mgrid[0:size:spacing, 0:size:spacing].reshape(2, -1)
    rows, columns = (centers + rng.normal(0, spacing / 4, centers.shape)).astype(int) % size
    background_mask = np.ones((size, size), dtype=np.uint8)
    background_mask[rows, columns] = 0
    distance = np.minimum(cv2.distanceTransform(background_mask, cv2.DIST_L2, 3), 0.65 * spacing)
    return (distance - distance.mean()) / distance.std()


def _generate_spots(rng: np.random.Generator, size: int, count: int, radius: float) -> np.ndarray:
    """Return `count` Gaussian blobs of peak up to 1. `radius` is a fraction of `size`."""
    sigma = radius * size * 0.7
    impulses = np.zeros((size, size), dtype=np.float32)
    impulses[*rng.integers(size, size=(2, count))] = (
        rng.uniform(0.3, 1, count) * 2 * np.pi * sigma**2
    )
    return cv2.GaussianBlur(impulses, (0, 0), sigma)
