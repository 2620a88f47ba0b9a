"""Keypoints with descriptors that are invariant to rotation, scale and illumination.

The descriptor pools gradient harmonics (Mukundan et al., "Understanding and Improving Kernel Local
Descriptors"). Mirroring only changes its signs, so one pass describes an image and its mirror
image, in less time than OpenCV's SIFT takes for one of the two.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from shortcut.matching.dog_pyramid import PyramidLevel, iterate_pyramid_levels
from shortcut.matching.neighbors import quantize_vectors

MAX_KEYPOINTS = 256
DETECTION_SIZE = 224
"""Keypoints are detected at the area of a square of this size."""
PATCH_SIZE = 12
ORIENTATION_RADIUS, DESCRIPTOR_RADIUS = 4, 7
"""The half-widths of the sampled patches, in multiples of the keypoint's scale."""
ORIENTATION_BINS, INTERPOLATED_BINS = 36, 144
WHITENING_SHRINKAGE = 0.05

_FREQUENCIES = [(y, x) for y in range(4) for x in range(4) if y + x <= 4]
MIRROR_SIGNS = (
    np.outer([1, 1, -1, 1, -1], [(-1) ** y for y, _ in _FREQUENCIES]).astype("i1").ravel()
)
"""What mirroring multiplies a descriptor by: each harmonic's parity times each basis function's."""


class Keypoints(NamedTuple):
    """The keypoints of an image, strongest first.

    `positions` are x + iy in pixels. `axes` are complex too: the modulus is the keypoint's scale
    and the argument its orientation. `descriptors` are int8 rows from `quantize_vectors`.
    """

    positions: np.ndarray
    axes: np.ndarray
    descriptors: np.ndarray


def create_gray_thumbnail(image: np.ndarray) -> np.ndarray:
    """Convert an RGB image to grayscale, downscaled to at most `DETECTION_SIZE` ** 2 pixels."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    scale = min(DETECTION_SIZE / np.sqrt(gray.size), 1)
    size = [max(round(length * scale), 1) for length in gray.shape[::-1]]
    return cv2.resize(gray, size, interpolation=cv2.INTER_AREA)


def extract_keypoints(images: list[np.ndarray]) -> list[np.ndarray]:
    """Pack each image's thumbnail and keypoints as bytes, so verification needs no decoding."""
    records = (
        (np.array(thumbnail.shape, "<i2"), thumbnail, *detect_keypoints(thumbnail))
        for thumbnail in map(create_gray_thumbnail, images)
    )
    return [np.hstack([array.ravel().view(np.uint8) for array in arrays]) for arrays in records]


def unpack_keypoints(packed: np.ndarray) -> tuple[np.ndarray, Keypoints]:
    """Return the gray thumbnail and the keypoints that `extract_keypoints` packed."""
    height, width = packed[:4].view("<i2").tolist()
    thumbnail, payload = np.split(packed[4:], [height * width])
    keypoint_count = len(payload) // (16 + len(MIRROR_SIGNS))
    geometry, descriptors = np.split(payload, [16 * keypoint_count])
    positions, axes = geometry.copy().view(np.complex64).reshape(2, keypoint_count)
    descriptors = descriptors.view(np.int8).reshape(keypoint_count, len(MIRROR_SIGNS))
    return thumbnail.reshape(height, width), Keypoints(positions, axes, descriptors)


def detect_keypoints(thumbnail: np.ndarray) -> Keypoints:
    """Detect and describe keypoints. A small `thumbnail` is upscaled to expose its finest blobs."""
    scale = DETECTION_SIZE / np.sqrt(thumbnail.size)
    gray = thumbnail.astype(np.float32)
    positions, axes, descriptors = _compute_raw_keypoints(
        cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    )
    mean, whitening = _fit_whitening()
    return Keypoints(
        ((positions + (0.5 + 0.5j)) / scale - (0.5 + 0.5j)).astype(np.complex64),
        (axes / scale).astype(np.complex64),
        quantize_vectors((descriptors - mean) @ whitening),
    )


def _compute_raw_keypoints(gray: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return positions, axes and unit-norm descriptors before whitening."""
    pyramid = list(iterate_pyramid_levels(gray))
    counts = [len(level.positions) for level in pyramid]
    if not any(counts):
        return np.empty(0), np.empty(0), np.empty((0, len(MIRROR_SIGNS)))
    responses = np.concatenate([level.responses for level in pyramid])
    strongest = np.argsort(-responses, kind="stable")[:MAX_KEYPOINTS]
    levels = np.repeat(np.arange(len(pyramid)), counts)[strongest]
    positions = np.concatenate([level.positions for level in pyramid])[strongest]
    scales = np.concatenate([level.scales for level in pyramid])[strongest]

    upright_gradients = _sample_gradients(pyramid, levels, positions, ORIENTATION_RADIUS * scales)
    axes = scales * _estimate_orientations(*upright_gradients)
    dx, dy = _sample_gradients(pyramid, levels, positions, DESCRIPTOR_RADIUS * axes)
    magnitude = cv2.magnitude(dx, dy) + 1e-6
    cos, sin, weight = dx / magnitude, dy / magnitude, np.sqrt(magnitude)
    harmonics = (1, cos, sin, cos * cos - sin * sin, 2 * cos * sin)
    descriptors = np.hstack([(weight * term) @ _create_spatial_basis() for term in harmonics])
    descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True)
    strides = np.array([level.stride for level in pyramid])[levels]
    return positions * strides, axes * strides, descriptors


def _sample_gradients(
    pyramid: list[PyramidLevel], levels: np.ndarray, positions: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return gradients parallel and perpendicular to `axes`, each (keypoints, PATCH_SIZE ** 2)."""
    coordinates = np.linspace(-1, 1, PATCH_SIZE + 2, dtype=np.float32)
    grid = (coordinates + 1j * coordinates[:, None]).ravel()
    points = positions.astype(np.complex64)[:, None] + axes.astype(np.complex64)[:, None] * grid
    maps = points.view(np.float32).reshape(len(points), -1, 2)
    samples = np.empty(points.shape, np.float32)
    for level in np.unique(levels):
        mask, source = levels == level, pyramid[level].blurred
        samples[mask] = cv2.remap(
            source, maps[mask], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
    patches = samples.reshape(-1, PATCH_SIZE + 2, PATCH_SIZE + 2)
    dx = patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]
    dy = patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]
    return dx.reshape(len(patches), -1), dy.reshape(len(patches), -1)


def _estimate_orientations(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """Return the peak of each patch's smoothed orientation histogram, as a unit complex number."""
    magnitudes, angles = cv2.cartToPolar(dx, dy)
    patch_count, window = len(angles), _create_gaussian_window(0.45)
    bins = (angles * (ORIENTATION_BINS / 2 / np.pi)).astype(int) % ORIENTATION_BINS
    bins += ORIENTATION_BINS * np.arange(patch_count)[:, None]
    weights = magnitudes * np.outer(window, window).ravel()
    counts = np.bincount(bins.ravel(), weights.ravel(), ORIENTATION_BINS * patch_count)
    spectra = np.fft.rfft(counts.reshape(patch_count, ORIENTATION_BINS))
    low_pass = np.exp(-0.5 * (0.3 * np.arange(ORIENTATION_BINS // 2 + 1)) ** 2)
    peaks = np.fft.irfft(spectra * low_pass, INTERPOLATED_BINS).argmax(axis=1)
    return np.exp(2j * np.pi * (peaks / INTERPOLATED_BINS + 0.5 / ORIENTATION_BINS))


def _create_gaussian_window(sigma: float) -> np.ndarray:
    return np.exp(-0.5 * (np.linspace(-1, 1, PATCH_SIZE + 2)[1:-1] / sigma) ** 2)


@cache
def _create_spatial_basis() -> np.ndarray:
    """Return windowed low-frequency DCT basis functions, (PATCH_SIZE ** 2, frequencies)."""
    cosines = np.cos(np.pi * np.outer(range(4), np.arange(PATCH_SIZE) + 0.5) / PATCH_SIZE)
    cosines *= _create_gaussian_window(0.8)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    basis = [np.outer(cosines[y], cosines[x]).ravel() for y, x in _FREQUENCIES]
    return np.stack(basis, axis=1).astype(np.float32)


@cache
def _fit_whitening() -> tuple[np.ndarray, np.ndarray]:
    """Fit a mean and a ZCA matrix on seeded noise, so descriptors do not depend on the dataset."""
    rng, size = np.random.default_rng(0), (DETECTION_SIZE, DETECTION_SIZE)
    samples = []
    for _ in range(8):
        octaves = (rng.normal(size=(n, n)).astype(np.float32) * n**-0.3 for n in (9, 20, 45, 100))
        noise = sum(cv2.resize(octave, size, interpolation=cv2.INTER_CUBIC) for octave in octaves)
        descriptors = _compute_raw_keypoints(60 * np.asarray(noise))[2]
        samples += [descriptors, descriptors * MIRROR_SIGNS]
    descriptors = np.vstack(samples)
    variances, components = np.linalg.eigh(np.cov(descriptors.T))
    deviations = np.sqrt(variances + WHITENING_SHRINKAGE * variances.mean())
    return descriptors.mean(axis=0), (components / deviations @ components.T).astype(np.float32)
