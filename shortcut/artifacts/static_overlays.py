"""Discover overlays of any appearance that have a fixed position in many unrelated images.

In the mean of high-pass signs over images, subjects cancel out and even a faint overlay remains.
No label is used, so the result can be tested against the labels on all patients.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

import cv2
import numpy as np

from shortcut.artifacts.detections import PATCH_SIZE
from shortcut.artifacts.edge_signature import SIGNATURE_SIZE, EdgeSignature

Anchor = tuple[float, float]
ANCHORS: tuple[Anchor, ...] = ((0.5, 0.5), (0, 0), (1, 1), (0, 1), (1, 0))
"""Images of different shapes are aligned at their centers, and at each corner."""

MIN_IMAGES = 8
MAX_SEEDS = 8
MIN_SEED_SCORE = 30
MIN_STATIC_SCORE = 5.0
"""The threshold of `_compute_static_scores`, which varies by about 2 by chance."""
WINDOW_SIZES = (7, 21)
"""Averaging windows in pixels: the first for small overlays, the second for large, faint ones."""
MIN_PIXEL_Z_SCORE, MIN_PEAK_FRACTION, MIN_OVERLAY_PIXELS = 2.5, 0.4, 6
MIN_MATCH_SCORE, MIN_UNCERTAIN_SCORE, MIN_MEDIAN_SCORE = 4.0, 2.5, 6.0
"""Template match scores in standard deviations: of a match, a possible one, and the median one."""
MEDIAN_SCORE_FRACTION = 0.4
"""The threshold is well below the median match, because clutter lowers an image's score."""
IMAGES_PER_BATCH = 512

_SHIFTS = [(y, x) for y, x in product(range(3), range(-2, 3)) if y == 2 or abs(x) == 2]


@dataclass(frozen=True, eq=False)
class StaticOverlay:
    """`template` holds the overlay's mean signs within `window` of images aligned at `anchor`."""

    anchor: Anchor
    window: tuple[slice, slice]
    template: np.ndarray
    threshold: float

    def compute_box(self, shape: tuple[int, int]) -> np.ndarray:
        """Return the box in a signature of `shape`, as fractions of its width and height."""
        (rows, columns), (top, left) = self.window, _compute_offset(shape, self.anchor)
        pixels = [columns.start - left, rows.start - top, columns.stop - left, rows.stop - top]
        return np.clip(np.divide(pixels, shape[::-1] * 2), 0, 1)


@dataclass(frozen=True, eq=False)
class OverlayMatches:
    """The `rows` that have an overlay, with a box and a patch each, and the uncertain rows."""

    rows: np.ndarray
    boxes: np.ndarray
    patches: np.ndarray
    uncertain_rows: np.ndarray


def discover_overlays(signatures: Sequence[EdgeSignature]) -> list[StaticOverlay]:
    """Discover overlays in the `signatures` of mutually unrelated images, strongest first."""
    if len(signatures) < MIN_IMAGES:
        return []
    sign_maps = [signature.unpack_signs() for signature in signatures]
    shape_counts = Counter(signs.shape for signs in sign_maps)
    subsets = [(sign_maps, anchor) for anchor in ANCHORS[: 1 if len(shape_counts) == 1 else None]]
    # An overlay that is scaled with the image aligns only among images of one shape.
    subsets += [
        ([signs for signs in sign_maps if signs.shape == shape], ANCHORS[0])
        for shape, image_count in shape_counts.most_common(4)
        if 3 * MIN_IMAGES <= image_count < len(sign_maps)
    ]
    scored_overlays = [
        scored
        for subset, anchor in subsets
        for scored in _discover_in_stack(_stack_at_anchor(subset, anchor), anchor)
    ]
    return [overlay for _, overlay in sorted(scored_overlays, key=lambda scored: -scored[0])]


def match_overlays(
    overlays: Sequence[StaticOverlay], signatures: Iterable[EdgeSignature]
) -> list[OverlayMatches]:
    """Match each of `overlays` against every signature. Rows are indices into `signatures`."""
    results: list[list[tuple[np.ndarray, ...]]] = [[] for _ in overlays]
    anchors = {overlay.anchor for overlay in overlays}
    sign_maps, start = map(EdgeSignature.unpack_signs, signatures), 0
    while overlays and (batch := list(islice(sign_maps, IMAGES_PER_BATCH))):
        stacks = {anchor: _stack_at_anchor(batch, anchor) for anchor in anchors}
        for overlay, batch_results in zip(overlays, results, strict=True):
            crops = stacks[overlay.anchor][:, *overlay.window]
            scores = _match_template(crops, overlay.template)
            rows = np.flatnonzero(scores > overlay.threshold)
            boxes = np.reshape([overlay.compute_box(batch[row].shape) for row in rows], (-1, 4))
            patches = np.array([_create_patch(crops[row]) for row in rows], np.uint8)
            patches = patches.reshape(-1, PATCH_SIZE, PATCH_SIZE)
            is_uncertain = (scores > MIN_UNCERTAIN_SCORE) & (scores <= overlay.threshold)
            uncertain_rows = np.flatnonzero(is_uncertain)
            batch_results.append((start + rows, boxes, patches, start + uncertain_rows))
        start += len(batch)
    return [OverlayMatches(*map(np.concatenate, zip(*parts, strict=True))) for parts in results]


def _create_patch(signs: np.ndarray) -> np.ndarray:
    gray = (signs + 1).astype(np.uint8) * 127
    return cv2.resize(gray, (PATCH_SIZE, PATCH_SIZE), interpolation=cv2.INTER_AREA)


def _compute_offset(shape: tuple[int, ...], anchor: Anchor) -> tuple[int, int]:
    top, left = (int((SIGNATURE_SIZE - shape[axis]) * anchor[axis]) for axis in (0, 1))
    return top, left


def _stack_at_anchor(sign_maps: Sequence[np.ndarray], anchor: Anchor) -> np.ndarray:
    stack = np.zeros((len(sign_maps), SIGNATURE_SIZE, SIGNATURE_SIZE), np.int8)
    for padded, signs in zip(stack, sign_maps, strict=True):
        top, left = _compute_offset(signs.shape, anchor)
        padded[top : top + signs.shape[0], left : left + signs.shape[1]] = signs
    return stack


def _compute_z_scores(stack: np.ndarray) -> np.ndarray:
    """Return the sign test's z-score for each pixel over the images in `stack`."""
    sums, nonzero_counts = (values.sum(axis=0, dtype=np.int16) for values in (stack, stack & 1))
    return sums / np.sqrt(nonzero_counts + np.float32(1))


def _compute_static_scores(z_scores: np.ndarray, window_size: int) -> np.ndarray:
    """Score local structure that a 2-pixel shift decorrelates; 0 up to `MIN_STATIC_SCORE`.

    Anatomy such as a spine, and straight edges, have high z-scores too, but they stay correlated
    under a shift in some direction.
    """

    def average_locally(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (window_size, window_size), borderType=cv2.BORDER_CONSTANT)

    shifted = [average_locally(z_scores * np.roll(z_scores, shift, (0, 1))) for shift in _SHIFTS]
    scores = window_size * (average_locally(z_scores**2 - 1) - np.max(shifted, axis=0).clip(0))
    return scores * (scores > MIN_STATIC_SCORE)


def _label_regions(scores: np.ndarray, max_gap: int) -> np.ndarray:
    """Label the components of positive `scores`, connecting pixels up to `max_gap` apart."""
    dilated = cv2.dilate((scores > 0).view(np.uint8), np.ones((max_gap, max_gap), np.uint8))
    return cv2.connectedComponents(dilated)[1] * (scores > 0)


def _iterate_seed_masks(stack: np.ndarray) -> Iterator[np.ndarray]:
    """Yield masks of the regions most likely to contain an overlay."""
    z_scores = _compute_z_scores(stack)
    for window_size in WINDOW_SIZES:
        scores = _compute_static_scores(z_scores, window_size)
        regions = _label_regions(scores, max_gap=3)
        totals = np.bincount(regions.ravel(), scores.ravel())
        seed_count = min(np.count_nonzero(totals > MIN_SEED_SCORE), MAX_SEEDS)
        kernel = np.ones((window_size // 2,) * 2)
        for region in np.argsort(-totals)[:seed_count]:
            yield cv2.dilate((regions == region).view(np.uint8), kernel) > 0


def _find_bounding_slices(mask: np.ndarray) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return slice(top, top + height), slice(left, left + width)


def _match_template(
    crops: np.ndarray, template: np.ndarray, contributions: np.ndarray | None = None
) -> np.ndarray:
    """Return each crop's z-score. `contributions`, its weight in `template`, is left out."""
    mask = template != 0
    signs, weights = crops[:, mask].astype(np.float32), template[mask]
    scores, nonzero = signs @ weights, np.abs(signs)
    if contributions is not None:
        scores -= contributions * nonzero.sum(axis=1)
    return scores / np.sqrt(nonzero @ weights**2 + 0.1 * (weights @ weights) + 1e-6)


def _select_threshold(scores: np.ndarray) -> float:
    matches = scores[scores > MIN_MATCH_SCORE]
    median_score = float(np.median(matches)) if len(matches) else 0.0
    return max(MIN_MATCH_SCORE, MEDIAN_SCORE_FRACTION * median_score)


def _discover_in_stack(stack: np.ndarray, anchor: Anchor) -> Iterator[tuple[float, StaticOverlay]]:
    """Yield each overlay in `stack` with the sum of its match scores."""
    covered_mask = np.zeros(stack.shape[1:], bool)
    for seed_mask in _iterate_seed_masks(stack):
        if covered_mask[seed_mask].any():
            continue
        is_positive = _find_positive_images(stack, seed_mask)
        if is_positive.sum() < MIN_IMAGES:
            continue
        # Restricting to the positive images reveals the overlay's full extent.
        z_scores = _compute_z_scores(stack[is_positive])
        regions = _label_regions(_compute_static_scores(z_scores, WINDOW_SIZES[0]), max_gap=7)
        region_mask = np.isin(regions, regions[seed_mask]) & (regions > 0)
        min_z_score = max(MIN_PIXEL_Z_SCORE, MIN_PEAK_FRACTION * np.abs(z_scores[seed_mask]).max())
        stroke_mask = region_mask & (np.abs(z_scores) > min_z_score)
        if stroke_mask.sum() < MIN_OVERLAY_PIXELS:
            continue
        window = _find_bounding_slices(stroke_mask)
        crops = stack[:, *window]
        template = (crops[is_positive].mean(axis=0) * region_mask[window]).astype(np.float32)
        scores = _match_template(crops, template, is_positive / is_positive.sum())
        threshold = _select_threshold(scores)
        matches = scores[scores > threshold]
        if len(matches) >= MIN_IMAGES and np.median(matches) > MIN_MEDIAN_SCORE:
            covered_mask |= region_mask
            yield float(matches.sum()), StaticOverlay(anchor, window, template, threshold)


def _find_positive_images(stack: np.ndarray, seed_mask: np.ndarray) -> np.ndarray:
    """Mask the images that share the pattern in `seed_mask`, by iterative template reweighting."""
    crops = stack[:, seed_mask][:, None]
    weights = np.ones(len(stack), np.float32)
    for _ in range(6):
        weights /= weights.sum()
        scores = _match_template(crops, (weights @ crops[:, 0])[None], weights)
        weights = (scores - 1).clip(1e-3, MIN_MATCH_SCORE)
    return scores > MIN_MATCH_SCORE
