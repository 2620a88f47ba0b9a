"""Find one crop for every image that removes an artifact.

A `Window` is x0, y0, x1, y1 in fractions of an image's width and height.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.schema import RowFinding
from shortcut.transforms.inpainting import rasterize_boxes
from shortcut.utils.boxes import expand_box, rescale_box

type Window = tuple[float, float, float, float]

FULL_WINDOW: Window = (0.0, 0.0, 1.0, 1.0)
GRID_SIZE = 100
GRID_SHAPE = (GRID_SIZE, GRID_SIZE)
BORDER_CUE = "frame"
BOX_MARGIN = 2
"""In grid cells, for the ringing that compression leaves outside a box."""
MIN_CELL_FREQUENCY = 0.05
"""A crop avoids the cells on which this fraction of the marked images has the artifact."""
MIN_WINDOW_AREA = 1 / 3
MAX_SUBJECT_CROPPED = 0.25


def find_crop_window(audited: AuditedDataset, finding: RowFinding, bounds: Window) -> Window | None:
    """Return the largest central window in `bounds` that avoids the artifact's usual positions.

    Returns None if the artifact has no usual position, or the window is below `MIN_WINDOW_AREA`.
    """
    is_border = finding.cue == BORDER_CUE
    counts = np.zeros(GRID_SHAPE, int)
    for row in finding.boxes:
        counts += _rasterize_on_grid(audited, finding, row, 0 if is_border else BOX_MARGIN)
    image_count = len(finding.boxes)
    blocked_mask = counts >= max(MIN_CELL_FREQUENCY * image_count, min(image_count, 2))
    if not blocked_mask.any():
        return None
    if is_border:
        blocked_mask = _shrink_to_convex_opening(blocked_mask)
    window = _find_largest_window(~blocked_mask & _rasterize_window(bounds))
    return window if compute_area(window) >= MIN_WINDOW_AREA else None


def find_visible_rows(audited: AuditedDataset, finding: RowFinding, window: Window) -> list[int]:
    """Return the rows in which a box of `finding` reaches into `window`."""
    window_mask = _rasterize_window(window)
    return [
        row
        for row in finding.boxes
        if (_rasterize_on_grid(audited, finding, row, 0) & window_mask).any()
    ]


def find_truncated_subjects(audited: AuditedDataset, rows: np.ndarray, window: Window) -> list[int]:
    """Return the rows that would lose more than `MAX_SUBJECT_CROPPED` of their subject."""
    outside_mask = ~_rasterize_window(window)
    return [
        row
        for row in rows.tolist()
        if (subject_mask := audited.load_subject(row, GRID_SHAPE)) is not None
        and (subject_mask & outside_mask).sum() > MAX_SUBJECT_CROPPED * subject_mask.sum()
    ]


def compute_area(box: Sequence[float]) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def _rasterize_on_grid(
    audited: AuditedDataset, finding: RowFinding, row: int, margin: int
) -> np.ndarray:
    boxes = (rescale_box(box, audited.sizes[row][::-1], GRID_SHAPE) for box in finding.boxes[row])
    return rasterize_boxes([expand_box(box, margin, GRID_SHAPE) for box in boxes], GRID_SHAPE)


def _rasterize_window(window: Window) -> np.ndarray:
    return rasterize_boxes([rescale_box(window, (1, 1), GRID_SHAPE)], GRID_SHAPE)


def _shrink_to_convex_opening(blocked_mask: np.ndarray) -> np.ndarray:
    """The opening of a border is convex, whereas the boxes in its corners reach into it."""
    outside = np.ones(GRID_SHAPE, np.uint8)
    if not blocked_mask.all():
        hull = cv2.convexHull(cv2.findNonZero((~blocked_mask).view(np.uint8)))
        cv2.fillConvexPoly(outside, hull, 0)
    return outside > 0


def _find_largest_window(free_mask: np.ndarray) -> Window:
    """Return the largest rectangle of `free_mask` that contains the grid's center."""
    center = GRID_SIZE // 2
    left_runs, right_runs = (
        half.cumprod(axis=1).sum(axis=1)
        for half in (free_mask[:, center - 1 :: -1], free_mask[:, center:])
    )
    candidates = [
        (center - left_runs[top:bottom].min(), top, center + right_runs[top:bottom].min(), bottom)
        for top in range(center)
        for bottom in range(center + 1, GRID_SIZE + 1)
    ]
    x0, y0, x1, y1 = (int(edge) / GRID_SIZE for edge in max(candidates, key=compute_area))
    return x0, y0, x1, y1
