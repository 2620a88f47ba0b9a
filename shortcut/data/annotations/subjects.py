"""The subject of an image, from its masks or annotations."""

from collections.abc import Sequence

import numpy as np

from shortcut.data.annotations.base import ANNOTATION_COLUMN, Annotation
from shortcut.data.annotations.label_maps import read_mask_union
from shortcut.data.dataset import Dataset
from shortcut.data.task import DETECTION, SEGMENTATION


def has_annotations(data: Dataset) -> bool:
    """Return whether the labels of `data` are objects or masks, as opposed to whole images."""
    return data.task in (DETECTION, SEGMENTATION)


def get_annotations(data: Dataset) -> list[Annotation | None]:
    """Return each image's annotation, or None for an image without one."""
    if ANNOTATION_COLUMN not in data.images:
        return [None] * len(data)
    return data.images[ANNOTATION_COLUMN].tolist()


def get_subject_rows(data: Dataset) -> np.ndarray:
    """Return which images have masks or an annotation, as booleans of shape (n_images,).

    With `has_annotations`, these are the labelled images: one with no objects is a negative for
    every class, whereas the classes of one that nobody annotated are unknown.
    """
    annotated_mask = np.array(list(map(bool, get_annotations(data))), dtype=bool)
    if has_annotations(data):
        return annotated_mask
    return annotated_mask | data.images["masks"].map(bool).to_numpy(dtype=bool)


def load_subject_mask(data: Dataset, row: int, shape: Sequence[int]) -> np.ndarray | None:
    """Return the boolean mask of an image's subject for `shape` (height, width, ...), or None.

    Raises
    ------
    UnreadableImageError
        If a mask file cannot be decoded.
    """
    images = data.images
    annotation = images[ANNOTATION_COLUMN].iat[row] if ANNOTATION_COLUMN in images else None
    if annotation:
        return annotation.format.load_mask(annotation, shape)
    return read_mask_union(masks, shape) if (masks := images["masks"].iat[row]) else None
