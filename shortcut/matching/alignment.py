"""Estimate affine transforms between two images from geometrically consistent keypoint matches."""

from collections.abc import Iterator

import numpy as np

from shortcut.matching.keypoints import MIRROR_SIGNS, Keypoints

MAX_MATCHES = 72
MIN_INLIERS_PER_ATTEMPT = (3, 5)
"""There are two attempts: the first may align a shared overlay, and the second the subject."""
MAX_RELATIVE_ERROR = 0.3
"""The error allowed in the offset between two matches, as a fraction of its length."""
MIN_RELATIVE_SUPPORT = 0.4
"""An inlier shares at least this fraction of the best count of consistent triples with the seed."""
SHEAR_PENALTY = 0.05


def are_matches_consistent(
    source_offset: np.ndarray,
    target_offset: np.ndarray,
    first_transform: np.ndarray,
    second_transform: np.ndarray,
) -> np.ndarray:
    """Return whether the transforms of two matches both map `source_offset` to `target_offset`.

    All arguments are complex. An offset is the vector between the two keypoints in one image. A
    match's transform is the rotation and scale from its source keypoint to its target keypoint.
    """
    tolerance = MAX_RELATIVE_ERROR * np.abs(target_offset)
    first_error = np.abs(target_offset - first_transform * source_offset)
    second_error = np.abs(target_offset - second_transform * source_offset)
    return (first_error < tolerance) & (second_error < tolerance)


def estimate_alignments(source: Keypoints, target: Keypoints) -> Iterator[tuple[np.ndarray, int]]:
    """Yield affine maps, (2, 3), from `source` to `target` pixels, each with its inlier count."""
    if min(len(source.positions), len(target.positions)) < 3:
        return
    source_indices, target_indices, mirrored = _match_descriptors(source, target)
    source_points = source.positions[source_indices]
    target_points = target.positions[target_indices]
    source_axes = source.axes[source_indices]
    transforms = target.axes[target_indices] / np.where(mirrored, source_axes.conj(), source_axes)
    reflected_points = np.where(mirrored, source_points.conj(), source_points)
    offsets = reflected_points[:, None] - reflected_points
    consistent = are_matches_consistent(
        offsets, target_points[:, None] - target_points, transforms[:, None], transforms
    )
    consistent &= mirrored[:, None] == mirrored
    consistent &= np.abs(offsets) > 2 * np.abs(source_axes).min()

    adjacency = consistent.astype(np.float32)
    for min_inliers in MIN_INLIERS_PER_ATTEMPT:
        triangle_counts = (adjacency @ adjacency) * adjacency
        seed = (triangle_counts.sum(axis=1) + adjacency.sum(axis=1) / 8).argmax()
        support = triangle_counts[seed]
        inliers = (support >= MIN_RELATIVE_SUPPORT * support.max()) & (adjacency[seed] > 0)
        inliers[seed] = True
        if inliers.sum() < min_inliers:
            return
        affine = _fit_affine(source_points[inliers], target_points[inliers], mirrored[seed])
        yield affine, int(inliers.sum())
        adjacency[inliers] = adjacency[:, inliers] = 0


def _match_descriptors(
    source: Keypoints, target: Keypoints
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the best mutual nearest neighbors: source indices, target indices, mirror flags."""
    candidates = np.vstack([target.descriptors, target.descriptors * MIRROR_SIGNS])
    similarities = source.descriptors.astype(np.float32) @ candidates.astype(np.float32).T
    nearest = similarities.argmax(axis=1)
    best_similarities = similarities[np.arange(len(similarities)), nearest]
    mutual = np.flatnonzero(best_similarities >= similarities.max(axis=0)[nearest])
    source_indices = mutual[np.argsort(-best_similarities[mutual], kind="stable")[:MAX_MATCHES]]
    mirrored, target_indices = np.divmod(nearest[source_indices], len(target.positions))
    return source_indices, target_indices, mirrored


def _fit_affine(source: np.ndarray, target: np.ndarray, mirrored: bool) -> np.ndarray:
    """Fit complex points by iteratively reweighted least squares, with a ridge penalty on shear."""
    centered = source - source.mean()
    conformal, shear = (centered.conj(), centered) if mirrored else (centered, centered.conj())
    spread = np.abs(centered).mean()
    design = np.stack([conformal, shear, np.full(len(source), spread)], axis=1) / spread
    weights, penalty = np.ones(len(source)), np.diag([0, SHEAR_PENALTY, 0])
    for _ in range(3):
        weighted = design.conj().T * weights
        solution = np.linalg.solve(weighted @ design + penalty, weighted @ target)
        residuals = np.abs(design @ solution - target)
        weights = 1 / (1 + (residuals / (2 * residuals.mean() + 1e-6)) ** 4)
    direct, conjugate = (solution[1::-1] if mirrored else solution[:2]) / spread
    translation = solution[2] - direct * source.mean() - conjugate * source.mean().conj()
    columns = np.array([direct + conjugate, 1j * (direct - conjugate), translation])
    return np.stack([columns.real, columns.imag])


def align_whole_images(
    source_shape: tuple[int, ...], target_shape: tuple[int, ...], symmetry: np.ndarray
) -> np.ndarray:
    """Return the affine map of one whole image onto another under `symmetry`, a 2 x 2 matrix."""
    source_size, target_size = np.array(source_shape[1::-1]), np.array(target_shape[1::-1])
    linear = target_size[:, None] * symmetry / source_size
    return np.column_stack([linear, (target_size - 1) / 2 - linear @ (source_size - 1) / 2])
