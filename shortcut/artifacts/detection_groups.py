"""Sets of detections of one kind, across the images of a dataset."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from shortcut.utils.boxes import compute_box_areas

MAX_SAMPLE_IMAGES = 1500
MIN_SIZE_DISTANCE = 0.4
"""The distance in log width and height from which two boxes count as different sizes."""
TYPICAL_TRAIT = "typical"
"""The trait of the variant that holds a kind's detections without the outliers in size."""


@dataclass(frozen=True, eq=False)
class DetectionGroup:
    """All high-confidence detections of one kind, or a variant of them that differs in `trait`.

    Attributes
    ----------
    rows, scores : ndarray, shape (detections,)
        Each detection's image and confidence.
    boxes : ndarray, shape (detections, 4)
        In fractions of the image size.
    low_confidence_rows, low_confidence_boxes : ndarray
        The same for the kind's detections below the confidence threshold.
    """

    kind: str
    rows: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    low_confidence_rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    low_confidence_boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    trait: str = ""
    variants: tuple["DetectionGroup", ...] = ()

    def select_variant(self, trait: str, members: np.ndarray) -> "DetectionGroup":
        """Return the detections that `members` indexes."""
        rows, boxes, scores = self.rows[members], self.boxes[members], self.scores[members]
        return replace(self, rows=rows, boxes=boxes, scores=scores, trait=trait, variants=())

    def compute_size_distances(self, boxes: np.ndarray) -> np.ndarray:
        """Return each box's distance in log size from the group's median box."""
        median_size = np.median(compute_log_sizes(self.boxes), axis=0)
        return np.linalg.norm(compute_log_sizes(boxes) - median_size, axis=1)

    def has_similar_size(self, boxes: np.ndarray) -> np.ndarray:
        """Return whether each box has a size that occurs in the group."""
        spread = np.median(self.compute_size_distances(self.boxes))
        return self.compute_size_distances(boxes) < MIN_SIZE_DISTANCE + 2 * spread

    def sample_detections(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and boxes of the detections in at most `MAX_SAMPLE_IMAGES` images."""
        images = np.unique(self.rows)
        is_sampled = np.isin(self.rows, images[:: len(images) // MAX_SAMPLE_IMAGES + 1])
        return self.rows[is_sampled], self.boxes[is_sampled]

    def create_row_mask(self, row_count: int) -> np.ndarray:
        return np.bincount(self.rows, minlength=row_count) > 0


def find_overlapping_boxes(
    source_rows: np.ndarray,
    source_boxes: np.ndarray,
    target_rows: np.ndarray,
    target_boxes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the box pairs in one image that share a third of the smaller box."""
    left, right = (pd.DataFrame({"row": r}).reset_index() for r in (source_rows, target_rows))
    sources, targets = left.merge(right, on="row")[["index_x", "index_y"]].to_numpy().T
    first, second = source_boxes[sources], target_boxes[targets]
    intersections = np.hstack([np.maximum(first, second)[:, :2], np.minimum(first, second)[:, 2:]])
    smaller_areas = np.minimum(compute_box_areas(first), compute_box_areas(second))
    overlaps = compute_box_areas(intersections) > smaller_areas / 3
    return sources[overlaps], targets[overlaps]


def compute_log_sizes(boxes: np.ndarray) -> np.ndarray:
    return np.log(boxes[:, 2:] - boxes[:, :2] + 0.01)
