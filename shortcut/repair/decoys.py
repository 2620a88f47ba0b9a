"""Place decoy masks in unmarked images, so that the trace of inpainting predicts no class."""

from collections.abc import Sequence

import cv2
import numpy as np

from shortcut.artifacts.strokes import dilate_mask
from shortcut.repair.artifact_masks import PackedMask
from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.transforms.inpainting import inpaint_mask, sample_sham_mask
from shortcut.utils.resizing import limit_size

CANDIDATE_COUNT = 6
SUBJECT_MARGIN = 2
STRUCTURE_SIZE, STRUCTURE_BLUR = 128, 1.5
MAX_STRUCTURE_CHANGE = 25
"""In gray levels, after a blur of about 1% of the image, which hides thin strokes."""


def select_decoy(
    image: np.ndarray,
    donors: Sequence[PackedMask],
    subject_mask: np.ndarray | None,
    max_area: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the mask of a random donor for the 8-bit RGB `image`, or an empty one if none fits.

    The decoy has at most `max_area` pixels, and is moved off `subject_mask`. A donor whose mask
    would erase a structure such as a small lesion is used only if every candidate would.
    """
    avoid_mask = None if subject_mask is None else dilate_mask(subject_mask, SUBJECT_MARGIN)
    best_mask, least_change = np.zeros(image.shape[:2], bool), np.inf
    for index in rng.choice(len(donors), min(CANDIDATE_COUNT, len(donors)), replace=False):
        mask = donors[index].to_array(image.shape)
        if avoid_mask is not None and (mask & avoid_mask).any():
            mask = sample_sham_mask(mask, rng, avoid_mask) & ~avoid_mask
        if mask.sum() > max_area:
            continue
        change = _measure_structure_change(image, mask)
        if change < least_change:
            best_mask, least_change = mask, change
        if change <= MAX_STRUCTURE_CHANGE:
            break
    return best_mask


def list_rows_beyond_equal_rate(
    audited: AuditedDataset, marked_rows: Sequence[int]
) -> frozenset[int]:
    """Return the rows that need no decoy for every label to reach the highest rate of edits."""
    table = audited.data.images[["label"]].assign(digest=audited.digests, is_unmarked=True)
    table.loc[list(marked_rows), "is_unmarked"] = False
    by_label = table.sort_values(["is_unmarked", "digest"]).groupby("label")["is_unmarked"]
    quantiles = (by_label.cumcount() + 0.5) / by_label.transform("size")
    return frozenset([*marked_rows, *quantiles.index[quantiles > 1 - by_label.mean().min()]])


def _measure_structure_change(image: np.ndarray, mask: np.ndarray) -> float:
    difference = inpaint_mask(image, mask).astype(np.float32) - image
    reduced = limit_size(difference, STRUCTURE_SIZE)
    return float(np.abs(cv2.GaussianBlur(reduced, (0, 0), STRUCTURE_BLUR)).max())
