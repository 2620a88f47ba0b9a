"""Apply the edits of one image: inpainting, masking, cropping and resizing."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from shortcut.data.annotations.geometry import Crop
from shortcut.repair.artifact_repair import ArtifactRepair
from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.repair.cropping import Window
from shortcut.schema import Box
from shortcut.transforms.inpainting import get_box_slices, inpaint_mask, resize_mask
from shortcut.transforms.views import FILL_VALUE
from shortcut.utils.boxes import rescale_box
from shortcut.utils.resizing import resize_array


class RenderedEdit(NamedTuple):
    """An image in reduced 8-bit RGB before and after its edits, and what was inpainted."""

    original: np.ndarray
    edited: np.ndarray
    mask: np.ndarray
    window: Box


def render_edits(audited: AuditedDataset, repair: ArtifactRepair, row: int) -> RenderedEdit:
    image = audited.load_image(row)
    mask = np.logical_or(*create_masks(audited, repair, row, image.shape))
    window = rescale_box(repair.get_window(row), (1, 1), image.shape)
    return RenderedEdit(image, inpaint_mask(image, mask)[get_box_slices(window)], mask, window)


def create_masks(
    audited: AuditedDataset, repair: ArtifactRepair, row: int, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the artifact mask and the decoy mask of `row`, for an image of `shape`."""
    artifact_mask, decoy_mask = (
        repair.merge_masks(row, shape),
        repair.create_decoy_mask(audited, row),
    )
    return artifact_mask, (
        np.zeros_like(artifact_mask) if decoy_mask is None else resize_mask(decoy_mask, shape)
    )


def inpaint_artifacts(
    audited: AuditedDataset, repair: ArtifactRepair, row: int, pixels: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the inpainted `pixels` of `row`, and the fields of changes.log that describe it."""
    artifact_mask, decoy_mask = create_masks(audited, repair, row, pixels.shape)
    changes: dict[str, Any] = {
        name: _list_component_boxes(mask)
        for name, mask in (("inpainted_artifact", artifact_mask), ("inpainted_alike", decoy_mask))
        if mask.any()
    }
    mask = artifact_mask | decoy_mask
    if changes:
        changes["inpainted_fraction"] = round(float(mask.mean()), 5)
    return inpaint_mask(pixels, mask), changes


def fill_background(pixels: np.ndarray, subject_mask: np.ndarray) -> np.ndarray:
    """Return `pixels` with one value outside `subject_mask`: gray for 8 bits, and otherwise 0."""
    result = pixels.copy()
    result[~subject_mask] = FILL_VALUE if pixels.dtype == np.uint8 else 0
    return result


def create_crop(window: Window, source_size: tuple[int, int], size: tuple[int, int] | None) -> Crop:
    """Return `window` in pixels, trimmed to the aspect ratio of `size` if that is given.

    Stretching or padding instead would be a new cue.
    """
    x0, y0, x1, y1 = rescale_box(window, (1, 1), source_size[::-1])
    if size is None:
        return Crop((x0, y0, x1, y1), source_size, (x1 - x0, y1 - y0))
    scale = min((x1 - x0) / size[0], (y1 - y0) / size[1])
    width, height = (max(round(length * scale), 1) for length in size)
    left, top = (x0 + x1 - width) // 2, (y0 + y1 - height) // 2
    return Crop((left, top, left + width, top + height), source_size, size)


def apply_crop(array: np.ndarray, crop: Crop) -> np.ndarray:
    cropped, shape = array[get_box_slices(crop.window)], crop.output_size[::-1]
    if cropped.shape[:2] == shape:
        return cropped
    if array.dtype == bool:
        return resize_array(cropped, shape)
    # OpenCV resizes neither every integer type nor every band count.
    bands = [
        resize_array(band, shape)
        for band in np.atleast_3d(cropped).astype(float).transpose(2, 0, 1)
    ]
    resized = np.dstack(bands).reshape(*shape, *array.shape[2:])
    return (resized if array.dtype.kind == "f" else resized.round()).astype(array.dtype)


def describe_crop(crop: Crop) -> dict[str, Any]:
    """Return the fields of changes.log for `crop`."""
    x0, y0, x1, y1 = crop.window
    changes: dict[str, Any] = {}
    if (x1 - x0, y1 - y0) != crop.source_size:
        changes["cropped_to"] = crop.window
    if (x1 - x0, y1 - y0) != crop.output_size:
        changes["resized_to"] = crop.output_size
    return changes


def _list_component_boxes(mask: np.ndarray) -> list[Box]:
    """Return the boxes of the parts of `mask`, merging those within 3% of the image size."""
    neighborhood = ndimage.maximum_filter(mask, max(mask.shape) // 32 + 1)
    parts = ndimage.find_objects(ndimage.label(neighborhood)[0] * mask)
    return [(columns.start, rows.start, columns.stop, rows.stop) for rows, columns in parts]
