"""Propose image pairs for verification. Public functions return indices of shape (pairs, 2)."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shortcut.matching.alignment import are_matches_consistent
from shortcut.matching.fingerprint import (
    MIN_SPECTRUM_SIMILARITY,
    compute_invariant_vectors,
    compute_spectra,
    find_best_symmetries,
)
from shortcut.matching.keypoints import MAX_KEYPOINTS, MIRROR_SIGNS, Keypoints
from shortcut.matching.neighbors import MapFunction, find_nearest_neighbors, quantize_vectors

MAX_INDEXED_KEYPOINTS = 6_000_000
"""Bounds memory. A dataset with more keypoints indexes only the strongest of each image."""
FINGERPRINT_NEIGHBORS = 4
FEATURE_NEIGHBORS = 2
PIXEL_NEIGHBORS, MIN_PIXEL_CORRELATION = 5, 0.3
KEYPOINT_NEIGHBORS = 5
KEYPOINT_PAIRS_PER_IMAGE = 3
MIN_MATCH_WEIGHT = 0.005
CONSISTENCY_WINDOW = 6
"""Each match is tested against this many of the next strongest matches of its image pair."""
UNSUPPORTED_MATCH_VOTE = 0.1
IMAGES_PER_BATCH = 64
ROWS_PER_BLOCK = 4096


class _KeypointIndex(NamedTuple):
    """The keypoints of all images. `mirrored` flags descriptors mirrored to the canonical sign."""

    keypoints: Keypoints
    image_indices: np.ndarray
    mirrored: np.ndarray


def deduplicate_pairs(pairs: np.ndarray) -> np.ndarray:
    """Drop self-pairs and repeated pairs, and put the lower index of each pair first."""
    return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)


def propose_by_fingerprints(fingerprints: np.ndarray) -> np.ndarray:
    """Pair images whose fingerprints are nearly equal up to a flip or a quarter rotation."""
    spectra = np.vstack([compute_spectra(block) for block in _split_blocks(fingerprints)])
    vectors = map(compute_invariant_vectors, _split_blocks(spectra))
    pairs = _find_nearest_pairs(vectors, FINGERPRINT_NEIGHBORS)
    similarities = [find_best_symmetries(*spectra[block.T])[0] for block in _split_blocks(pairs)]
    return pairs[np.concatenate(similarities) >= MIN_SPECTRUM_SIMILARITY]


def propose_by_features(features: np.ndarray) -> np.ndarray:
    """Pair each image with its nearest neighbors by centered backbone `features`."""
    mean = features.mean(axis=0, dtype=np.float32)
    centered = (block - mean for block in _split_blocks(features))
    return _find_nearest_pairs(centered, FEATURE_NEIGHBORS)


def propose_by_pixels(
    fingerprints: np.ndarray, queries: np.ndarray, database: np.ndarray
) -> np.ndarray:
    """Pair the indices `queries` with those of `database` whose fingerprints correlate most."""
    pixels = (block.reshape(len(block), -1).astype("f4") for block in _split_blocks(fingerprints))
    vectors = np.vstack([quantize_vectors(p - p.mean(axis=1, keepdims=True)) for p in pixels])
    neighbors, similarities = find_nearest_neighbors(
        vectors[queries], vectors[database], PIXEL_NEIGHBORS + 1
    )
    indices, ranks = np.nonzero(similarities > MIN_PIXEL_CORRELATION)
    return deduplicate_pairs(np.stack([queries[indices], database[neighbors[indices, ranks]]], 1))


def _split_blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // ROWS_PER_BLOCK + 1)


def _find_nearest_pairs(blocks: Iterable[np.ndarray], neighbor_count: int) -> np.ndarray:
    vectors = np.vstack([quantize_vectors(block) for block in blocks])
    neighbors, similarities = find_nearest_neighbors(vectors, vectors, neighbor_count + 1)
    queries, ranks = np.nonzero(similarities > 0)
    return deduplicate_pairs(np.stack([queries, neighbors[queries, ranks]], axis=1))


def propose_by_keypoints(
    keypoint_sets: Iterable[Keypoints], image_count: int, map_function: MapFunction = map
) -> np.ndarray:
    """Pair images that share distinctive keypoints in a geometrically consistent layout."""
    keypoints, image_indices, mirrored = _build_index(keypoint_sets, image_count)
    all_neighbors, all_similarities = find_nearest_neighbors(
        keypoints.descriptors, keypoints.descriptors, KEYPOINT_NEIGHBORS, map_function
    )
    proposals = [np.empty((0, 2), int)]
    first_images = np.arange(0, image_count + IMAGES_PER_BATCH, IMAGES_PER_BATCH)
    for start, stop in pairwise(np.searchsorted(image_indices, first_images)):
        neighbors, similarities = all_neighbors[start:stop], all_similarities[start:stop].clip(0)
        # Burned-in text matches many images equally well, so its margins are small.
        margins = similarities - similarities[:, -1:] + MIN_MATCH_WEIGHT
        in_other_image = image_indices[neighbors] != image_indices[start:stop, None]
        sources, ranks = np.nonzero((similarities > 0) & in_other_image)
        targets, weights = neighbors[sources, ranks], margins[sources, ranks]
        sources += start
        pair_codes = image_indices[sources].astype(np.int64) * image_count + image_indices[targets]
        keys = pair_codes * 2 + (mirrored[sources] != mirrored[targets])
        keys, votes = _count_votes(keypoints, sources, targets, keys, weights)
        pairs = np.stack(np.divmod(keys // 2, image_count), axis=1)
        proposals.append(_select_top_pairs(pairs, votes))
    return deduplicate_pairs(np.vstack(proposals))


def get_keypoint_limit(image_count: int) -> int:
    """Return how many keypoints of each image are indexed."""
    return min(MAX_KEYPOINTS, MAX_INDEXED_KEYPOINTS // image_count)


def _build_index(keypoint_sets: Iterable[Keypoints], image_count: int) -> _KeypointIndex:
    max_per_image = get_keypoint_limit(image_count)
    capacity = max_per_image * image_count
    positions, axes = np.empty((2, capacity), np.complex64)
    descriptors = np.empty((capacity, len(MIRROR_SIGNS)), np.int8)
    image_indices, mirrored = np.empty(capacity, np.int32), np.empty(capacity, bool)
    stop = 0
    for image_index, keypoints in enumerate(keypoint_sets):
        strongest = Keypoints(*(values[:max_per_image] for values in keypoints))
        start, stop = stop, stop + len(strongest.positions)
        needs_mirror = strongest.descriptors[:, MIRROR_SIGNS < 0].sum(axis=1) < 0
        positions[start:stop], axes[start:stop] = strongest.positions, strongest.axes
        descriptors[start:stop] = np.where(
            needs_mirror[:, None], strongest.descriptors * MIRROR_SIGNS, strongest.descriptors
        )
        image_indices[start:stop], mirrored[start:stop] = image_index, needs_mirror
    keypoints = Keypoints(positions[:stop], axes[:stop], descriptors[:stop])
    return _KeypointIndex(keypoints, image_indices[:stop], mirrored[:stop])


def _count_votes(
    keypoints: Keypoints,
    sources: np.ndarray,
    targets: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique `keys`, and for each its matches' `weights` times their geometric support.

    A key encodes an image pair. Its lowest bit is set for a mirrored match.
    """
    order = np.lexsort((-weights, keys))
    sources, targets, keys, weights = sources[order], targets[order], keys[order], weights[order]
    source_points, source_axes = (
        np.where(keys % 2, values.conj(), values)
        for values in (keypoints.positions[sources], keypoints.axes[sources])
    )
    target_points, transforms = keypoints.positions[targets], keypoints.axes[targets] / source_axes
    support = np.zeros(len(keys))
    for lag in range(1, CONSISTENCY_WINDOW + 1):
        first = np.flatnonzero(keys[lag:] == keys[:-lag])
        second = first + lag
        source_offsets = source_points[first] - source_points[second]
        target_offsets = target_points[first] - target_points[second]
        consistent = are_matches_consistent(
            source_offsets, target_offsets, transforms[first], transforms[second]
        )
        consistent &= np.abs(source_offsets) > 2 * np.abs(source_axes[first])
        support[first] += consistent
        support[second] += consistent
    unique_keys, codes = np.unique(keys, return_inverse=True)
    votes = weights * (support + UNSUPPORTED_MATCH_VOTE)
    return unique_keys, np.bincount(codes, votes, len(unique_keys))


def _select_top_pairs(pairs: np.ndarray, votes: np.ndarray) -> np.ndarray:
    pairs = pairs[np.lexsort((-votes, pairs[:, 0]))]
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    return pairs[ranks < KEYPOINT_PAIRS_PER_IMAGE]
