"""Cluster detections of one kind into variants, such as tags A and B, or red and blue stickers.

A variant is a well-separated cluster. A continuous range is not split, because the image behind an
artifact causes such variation. No label is used.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from shortcut.artifacts.detections import PATCH_SIZE

MIN_CLUSTER_SIZE, MIN_CLUSTER_FRACTION = 6, 0.02
MIN_SEPARATION = 4.0
"""In standard deviations. Bisecting a normal distribution gives 2.7, and a uniform one 3.5."""
MAX_SHAPE_SIMILARITY = 0.9
"""Two clusters differ in shape if the cosine similarity of their means is below this."""
MAX_DEPTH = 3
MAX_SAMPLE_SIZE = 1500
PATCH_MARGIN = 2
"""The patch pixels cropped from each edge, to tolerate inaccurate boxes."""
SHAPE_COMPONENTS, SPLIT_COMPONENTS = 32, 8

CentroidTest = Callable[[np.ndarray, np.ndarray], bool]
"""Whether two cluster centroids differ enough to be variants."""


def cluster_by_shape(
    patches: np.ndarray, surroundings: np.ndarray | None = None
) -> list[np.ndarray]:
    """Return the indices into `patches` of each variant, followed by those of its subclusters.

    A split that also separates the `surroundings`, one color per patch, is rejected.
    """
    if len(patches) < 2 * MIN_CLUSTER_SIZE:
        return []

    def are_distinct(a: np.ndarray, b: np.ndarray) -> bool:
        return bool(a @ b < MAX_SHAPE_SIMILARITY * np.linalg.norm(a) * np.linalg.norm(b))

    return list(_iterate_clusters(_embed_patches(patches), are_distinct, surroundings))


def cluster_by_value(
    values: np.ndarray, min_distance: float, surroundings: np.ndarray | None = None
) -> list[np.ndarray]:
    """Like `cluster_by_shape`, for colors, positions or sizes more than `min_distance` apart."""

    def are_distinct(a: np.ndarray, b: np.ndarray) -> bool:
        return bool(np.linalg.norm(a - b) > min_distance)

    return list(_iterate_clusters(values.astype(np.float32), are_distinct, surroundings))


def _embed_patches(patches: np.ndarray) -> np.ndarray:
    """Return one vector per patch. Their dot products approximate the patches' correlations."""
    chunk_count = len(patches) // MAX_SAMPLE_SIZE + 1
    sample = patches[::chunk_count]
    mean_crop = _normalize_crops(sample, PATCH_MARGIN, PATCH_MARGIN).mean(axis=0)

    def align_to_mean(chunk: np.ndarray) -> np.ndarray:
        offsets = product(range(PATCH_MARGIN - 1, PATCH_MARGIN + 2), repeat=2)
        crops = np.stack([_normalize_crops(chunk, top, left) for top, left in offsets])
        return crops[(crops @ mean_crop).argmax(axis=0), np.arange(len(chunk))]

    axes = _compute_principal_axes(align_to_mean(sample), SHAPE_COMPONENTS)
    chunks = np.array_split(patches, chunk_count)
    return np.concatenate([align_to_mean(chunk) @ axes for chunk in chunks])


def _normalize_crops(patches: np.ndarray, top: int, left: int) -> np.ndarray:
    """Flatten and normalize crops, with a Hann window to suppress the background at the edges."""
    size = PATCH_SIZE - 2 * PATCH_MARGIN
    window = np.hanning(size + 4)[2:-2].astype(np.float32)
    window = np.outer(window, window).ravel()
    crops = patches[:, top : top + size, left : left + size].reshape(len(patches), -1)
    crops = (crops - (crops @ window / window.sum())[:, None]) * window
    # The constant keeps the noise on a blank tag from being amplified.
    return crops / (np.linalg.norm(crops, axis=1, keepdims=True) + 3 * size)


def _compute_principal_axes(points: np.ndarray, axis_count: int) -> np.ndarray:
    return np.linalg.eigh(points.T @ points)[1][:, ::-1][:, :axis_count]


def _iterate_clusters(
    features: np.ndarray,
    are_distinct: CentroidTest,
    surroundings: np.ndarray | None,
    max_depth: int = MAX_DEPTH,
) -> Iterator[np.ndarray]:
    """Bisect recursively, and yield the indices of each cluster in depth-first order."""
    if max_depth == 0 or len(features) < 2 * MIN_CLUSTER_SIZE:
        return
    for mask in _find_bisections(features):
        if not are_distinct(features[mask].mean(axis=0), features[~mask].mean(axis=0)):
            continue
        # A translucent artifact takes on the color behind it, which may be the subject's.
        if (
            surroundings is not None
            and _compute_separation(surroundings.astype(float), mask) > MIN_SEPARATION / 2
        ):
            continue
        for members in map(np.flatnonzero, (mask, ~mask)):
            yield members
            colors = None if surroundings is None else surroundings[members]
            subclusters = _iterate_clusters(features[members], are_distinct, colors, max_depth - 1)
            yield from (members[indices] for indices in subclusters)
        return


def _find_bisections(features: np.ndarray) -> list[np.ndarray]:
    """Run 2-means from each leading principal axis. Return well-separated masks, best first."""
    centered = features - features.mean(axis=0)
    points = centered @ _compute_principal_axes(centered, SPLIT_COMPONENTS)
    min_size, bisections = max(MIN_CLUSTER_SIZE, MIN_CLUSTER_FRACTION * len(points)), []
    for projection in points.T[:4]:
        mask = projection > 0
        for _ in range(8):
            if min(mask.sum(), (~mask).sum()) < min_size:
                break
            a, b = points[mask].mean(axis=0), points[~mask].mean(axis=0)
            previous_mask, mask = mask, (points - (a + b) / 2) @ (a - b) > 0
            if (previous_mask == mask).all():
                break
        if min(mask.sum(), (~mask).sum()) < min_size:
            continue
        if (separation := _compute_separation(points, mask)) > MIN_SEPARATION:
            bisections.append((separation, mask))
    return [mask for _, mask in sorted(bisections, key=lambda scored: -scored[0])]


def _compute_separation(points: np.ndarray, mask: np.ndarray) -> float:
    """Return Cohen's d between `mask` and its complement, along the line through the centroids."""
    projection = points @ (points[mask].mean(axis=0) - points[~mask].mean(axis=0))
    pooled_std = np.sqrt((projection[mask].var() + projection[~mask].var()) / 2)
    return float((projection[mask].mean() - projection[~mask].mean()) / (pooled_std + 1e-9))
