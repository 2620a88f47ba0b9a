"""Find resampled copies of whole volumes and videos.

Resampling moves every slice, so no single pair of frames may be similar enough to be a copy.
Several frames at the same relative positions together are.
"""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
import pandas as pd

from shortcut.io.formats import split_frame_name
from shortcut.io.image_file import sample_frame_indices
from shortcut.matching.neighbors import find_nearest_neighbors, quantize_vectors

RESAMPLED_EDIT = "resampled file"
POSITION_COUNT = 8
MIN_STACK_SIMILARITY = 0.9
"""Among 40 hippocampus MRI volumes the maximum was 0.63; copies at 0.5x to 2x reached 0.94."""
BACKGROUND_RANK, MAX_DISTANCE_RATIO = 5, 1 / 3
"""A copy must be this much closer than the fifth neighbor, since registered scans are all alike."""
_MIN_VARIATION = 0.5  # in gray levels; less is the compression noise of a still video


def find_resampled_stacks(paths: Sequence[str], fingerprints: np.ndarray) -> pd.DataFrame:
    """Return an edge (`a` < `b`, `score`, `copy`, `edit`) per corresponding frame of two files.

    `paths` and `fingerprints` have an element per row.
    """
    stacks = _select_stack_rows(paths)
    vectors = np.array([_describe_stack(fingerprints[rows]) for rows in stacks], np.float32)
    edges = []
    if len(stacks) > 1:
        quantized = quantize_vectors(vectors)
        neighbors, coarse = find_nearest_neighbors(quantized, quantized, BACKGROUND_RANK + 1)
        for first, candidates in enumerate(neighbors):
            candidates = candidates[np.isfinite(coarse[first]) & (candidates != first)]
            similarities = vectors[candidates] @ vectors[first]
            background = similarities.min() if len(candidates) >= BACKGROUND_RANK else 0
            threshold = max(MIN_STACK_SIMILARITY, 1 - MAX_DISTANCE_RATIO * (1 - background))
            edges += [
                (min(a, b), max(a, b), min(float(score), 1))
                for second, score in zip(candidates, similarities, strict=True)
                if score >= threshold
                for a, b in zip(stacks[first], stacks[second], strict=True)
            ]
    table = pd.DataFrame(edges, columns=["a", "b", "score"]).drop_duplicates(["a", "b"])
    return table.astype({"a": int, "b": int, "score": float}).assign(copy=True, edit=RESAMPLED_EDIT)


def _select_stack_rows(paths: Sequence[str]) -> list[list[int]]:
    """Return `POSITION_COUNT` evenly spaced rows of each file that has as many frames."""
    rows_by_file: dict[str, dict[int, int]] = defaultdict(dict)
    for row, (file, index) in enumerate(map(split_frame_name, paths)):
        if index is not None:
            rows_by_file[file][index] = row
    ordered = ([rows[index] for index in sorted(rows)] for rows in rows_by_file.values())
    return [
        [rows[position] for position in sample_frame_indices(len(rows), POSITION_COUNT)]
        for rows in ordered
        if len(rows) >= POSITION_COUNT
    ]


def _describe_stack(fingerprints: np.ndarray) -> np.ndarray:
    """Return a unit vector of the band-passed frames, or zeros if they do not vary.

    The mean frame is subtracted, so that a shared scene or overlay does not count.
    """
    residuals = fingerprints - fingerprints.mean(axis=0, dtype=np.float32)
    bands = [
        (cv2.GaussianBlur(frame, (0, 0), 1) - cv2.GaussianBlur(frame, (0, 0), 3))[::2, ::2]
        for frame in residuals
    ]
    vector = np.ravel(bands)
    return vector / np.linalg.norm(vector) if vector.std() >= _MIN_VARIATION else 0 * vector
