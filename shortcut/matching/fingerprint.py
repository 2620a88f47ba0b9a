"""Grayscale thumbnails whose DCT spectra find whole-image copies without keypoints or a network."""

from functools import cache
from itertools import product

import cv2
import numpy as np

from shortcut.utils.resizing import resize_array

FINGERPRINT_SIZE = 32
FREQUENCY_COUNT = 14
MIN_SPECTRUM_SIMILARITY = 0.95
"""The cosine similarity of two spectra from which a pair is tested as a whole-image copy."""


def compute_fingerprint(image: np.ndarray) -> np.ndarray:
    """Convert an RGB image to a uint8 square of `FINGERPRINT_SIZE`, without cropping."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    # Area averaging is fast only at integer ratios, and fastest at a ratio of 2.
    gray = cv2.resize(gray, (8 * FINGERPRINT_SIZE,) * 2, interpolation=cv2.INTER_LINEAR)
    for factor in (4, 2, 1):
        gray = resize_array(gray, (factor * FINGERPRINT_SIZE,) * 2)
    return gray


def compute_spectra(fingerprints: np.ndarray) -> np.ndarray:
    """Return unit-norm DCT spectra of shape (images, FREQUENCY_COUNT, FREQUENCY_COUNT).

    Coefficients are weighted by frequency, so that detail counts as much as layout.
    """
    frequencies = np.arange(FREQUENCY_COUNT, dtype=np.float32)
    positions = np.arange(FINGERPRINT_SIZE, dtype=np.float32) + 0.5
    basis = np.cos(np.pi * np.outer(frequencies, positions) / FINGERPRINT_SIZE)
    spectra = basis @ fingerprints.astype(np.float32) @ basis.T
    spectra *= np.hypot(frequencies, frequencies[:, None])
    # Square-root compression keeps a few large coefficients, such as a border's, from dominating.
    spectra /= np.sqrt(np.abs(spectra) + 1)
    return spectra / (np.linalg.norm(spectra, axis=(1, 2), keepdims=True) + 1e-6)


def compute_invariant_vectors(spectra: np.ndarray) -> np.ndarray:
    """Return one vector per spectrum that is invariant to flips and quarter rotations."""
    magnitudes = np.abs(spectra)
    rows, columns = np.triu_indices(FREQUENCY_COUNT)
    vectors = (magnitudes[:, rows, columns] + magnitudes[:, columns, rows])[:, 1:]
    return vectors - vectors.mean(axis=1, keepdims=True)


def extract_texture(fingerprint: np.ndarray) -> np.ndarray:
    """High-pass filter `fingerprint` and normalize its local contrast."""
    gray = fingerprint.astype(np.float32)
    high_pass = gray - cv2.GaussianBlur(gray, (0, 0), 1.0)
    return high_pass / (cv2.blur(np.abs(high_pass), (5, 5)) + 1)


@cache
def _create_flips() -> tuple[np.ndarray, np.ndarray]:
    """Return the signs that the four axis flips apply to a spectrum, and their 2 x 2 matrices."""
    flips = list(product((1, -1), repeat=2))
    frequencies = np.arange(FREQUENCY_COUNT)
    signs = np.array([np.outer(y**frequencies, x**frequencies) for x, y in flips], np.float32)
    return signs.reshape(4, -1).T, np.array([np.diag(flip) for flip in flips])


def find_best_symmetries(sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare pairs of spectra under the 8 symmetries of a square.

    Return each pair's highest cosine similarity, and the 2 x 2 matrix of that symmetry.
    """
    signs, flips = _create_flips()
    products = (spectra * targets for spectra in (sources, sources.mT))
    similarities = np.hstack([terms.reshape(-1, FREQUENCY_COUNT**2) @ signs for terms in products])
    matrices = np.concatenate([flips, flips[:, :, ::-1]])
    return similarities.max(axis=1), matrices[similarities.argmax(axis=1)]
