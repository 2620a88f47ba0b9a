"""Reject pairs that match only in an overlay or a static background.

One test covers tags, watermarks and backdrops: mask the nearly identical regions, and score the
remainder.
"""

import cv2
import numpy as np

from shortcut.matching.aligned_pair import AlignedPair

MIN_IDENTICAL_CORRELATION = 0.88
"""The local gradient correlation above which a region counts as identical in both images."""
MIN_TEXTURE_GRADIENT = 0.02
MIN_OVERLAY_GRADIENT, MIN_OVERLAY_CONTRAST = 1.5, 4
"""An overlay's gradient magnitude: absolute, and relative to the median of the other pixels."""
MIN_OVERLAY_FRACTION = 0.01
MIN_REMAINDER_FRACTION = 0.2
AGREEMENT_PER_CONTRAST, MAX_REQUIRED_AGREEMENT = 0.012, 0.15
"""A region of higher contrast is more likely an overlay, so the remainder must agree more."""
MIN_SUBJECT_CORRELATION = 0.5
"""The low-frequency correlation from which two subjects on one background are the same."""
MIN_REMAINDER_CORRELATION = 0.9
"""The low-frequency correlation above which the remainder matches without an agreement test."""
MIN_SHAPE_DIFFERENCE = 0.3
MAX_CHANGED_CELL_CORRELATION, MIN_STATIC_CELL_CORRELATION = 0.3, 0.85
MIN_CELL_ENERGY = 0.03
MIN_STATIC_BORDER_FRACTION, MIN_CHANGED_WEIGHT = 0.7, 0.12


def shares_only_overlay(pair: AlignedPair) -> bool:
    """Return whether the images are unrelated apart from an overlay or a static background."""
    a, b = pair.gradients
    products = (a.x * b.x + a.y * b.y, a.magnitude**2, b.magnitude**2)
    dot_product, energy_a, energy_b = (cv2.blur(term, (7, 7)) for term in products)
    identical_mask = dot_product > MIN_IDENTICAL_CORRELATION * np.sqrt(np.abs(energy_a * energy_b))
    if _has_static_background(pair):
        # Frames of a moving subject, such as an echocardiogram, share only low frequencies.
        remainder = _exclude_region(pair, identical_mask)
        return _correlate_low_frequencies(remainder) < MIN_SUBJECT_CORRELATION

    # On a low-contrast image, a tag or a watermark holds most of the gradient energy.
    magnitudes = cv2.min(a.magnitude, b.magnitude)
    other_magnitudes = magnitudes[~identical_mask & (magnitudes > MIN_TEXTURE_GRADIENT)][::5]
    baseline = np.median(other_magnitudes) if len(other_magnitudes) else np.inf
    min_magnitude = max(MIN_OVERLAY_CONTRAST * baseline, MIN_OVERLAY_GRADIENT)
    overlay_mask = identical_mask & (magnitudes > min_magnitude)
    if overlay_mask.mean() < MIN_OVERLAY_FRACTION:
        return False
    required_agreement = min(
        AGREEMENT_PER_CONTRAST * np.median(magnitudes[overlay_mask]) / baseline,
        MAX_REQUIRED_AGREEMENT,
    )
    remainder = _exclude_region(pair, overlay_mask)
    remainder_weight = np.vdot(remainder.coverage, pair.center_weights)
    if remainder_weight < MIN_REMAINDER_FRACTION * np.vdot(pair.coverage, pair.center_weights):
        return False
    if _correlate_low_frequencies(remainder) > MIN_REMAINDER_CORRELATION:
        return False
    agreement = remainder.warp_by_flow().compute_agreement()
    return bool(agreement < required_agreement * remainder_weight)


def _has_static_background(pair: AlignedPair) -> bool:
    """Return whether most border cells are identical while part of the interior differs."""
    cells = pair.cells
    correlations = cells.dot_product / np.sqrt(cells.reference_energy * cells.warped_energy + 1e-6)
    is_textured = np.minimum(cells.reference_energy, cells.warped_energy) > MIN_CELL_ENERGY
    is_changed = (correlations < MAX_CHANGED_CELL_CORRELATION) & is_textured & ~cells.artifact_mask
    border_mask = cells.weights > 0
    border_mask[2:-2, 2:-2] = False
    static_count = (correlations[border_mask] > MIN_STATIC_CELL_CORRELATION).sum()
    return bool(
        static_count > MIN_STATIC_BORDER_FRACTION * border_mask.sum()
        and cells.weights[is_changed].sum() > MIN_CHANGED_WEIGHT
    )


def _exclude_region(pair: AlignedPair, mask: np.ndarray) -> AlignedPair:
    """Remove `mask` from the coverage, and inpaint it so that its edges add no gradient."""
    valid = pair.coverage * (1 - cv2.dilate(mask.astype(np.float32), None, iterations=2))
    weight = cv2.GaussianBlur(valid, (0, 0), 3) + 1e-6
    reference, warped = (
        np.where(valid > 0, gray, cv2.GaussianBlur(gray * valid, (0, 0), 3) / weight)
        for gray in (pair.reference, pair.warped)
    )
    return AlignedPair(reference, warped, cv2.erode(valid, None, iterations=2))


def _correlate_low_frequencies(pair: AlignedPair) -> float:
    """Correlate coarse shapes. Return 1 if they barely differ, as on a uniform background."""
    a, b = (
        (cv2.blur(gray, (3, 3)) - cv2.blur(gray, (25, 25)))[pair.coverage > 0]
        for gray in (pair.reference, pair.warped)
    )
    if not len(a) or np.median(np.abs(a - b)) < MIN_SHAPE_DIFFERENCE:
        return 1.0
    return float(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-6))
