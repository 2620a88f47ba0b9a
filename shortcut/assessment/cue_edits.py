"""Erase and paste artifacts through their pixel masks, and replace backgrounds."""

from dataclasses import dataclass

import numpy as np

from shortcut.ablation.rendering import ViewRenderer
from shortcut.artifacts.segmentation import segment_artifacts
from shortcut.assessment.predictors import Predictor
from shortcut.context import AuditContext
from shortcut.schema import Box, RowFinding
from shortcut.transforms.inpainting import (
    inpaint_mask,
    paste_masked,
    rasterize_boxes,
    resize_mask,
    sample_sham_mask,
)
from shortcut.transforms.views import composite_images, create_background_mask, create_border_mask
from shortcut.utils.boxes import expand_box, rescale_box
from shortcut.utils.hashing import hash_values
from shortcut.utils.resizing import resize_array

BOX_MARGIN = 3
MAX_UNSEGMENTED_AREA = 0.05
"""A box with no segmented pixel is edited whole only up to this fraction of the image."""


@dataclass(frozen=True)
class CueEdit:
    """Replaces the artifacts of `row` with those of `donor`, and its background with another's.

    A row of -1 is absent. The sham edit erases the same shapes elsewhere, and inpaints the pixels
    that would be pasted over. Without `uses_masks`, the background is the border.
    """

    row: int
    donor: int
    findings: tuple[RowFinding, ...]
    background_row: int
    uses_masks: bool
    is_sham: bool


def get_scaled_boxes(
    context: AuditContext, finding: RowFinding, row: int, shape: tuple[int, ...]
) -> list[Box]:
    """Return the finding's boxes for `row`, in the pixels of an image of `shape`."""
    original_shape = context.store.sizes[row][::-1]
    return [rescale_box(box, original_shape, shape) for box in finding.boxes.get(row, ())]


def hash_edit(renderer: ViewRenderer, edit: CueEdit) -> str:
    rows = [row for row in (edit.row, edit.donor, edit.background_row) if row >= 0]
    keys = [renderer.get_cache_key(row, edit.uses_masks) for row in rows]
    boxes = [(f.repair, f.boxes.get(row)) for f in edit.findings for row in rows]
    return hash_values(keys, boxes, edit.donor < 0, edit.is_sham, renderer.context.settings.seed)


def render_edit(predictor: Predictor, renderer: ViewRenderer, edit: CueEdit) -> np.ndarray:
    context, image = predictor.context, predictor.load_image(edit.row)
    erased_mask = _create_cue_mask(context, edit, edit.row, image.shape)
    if edit.is_sham:
        rng = np.random.default_rng(int(hash_edit(renderer, edit), 16))
        erased_mask = sample_sham_mask(erased_mask, rng)
    image = inpaint_mask(image, erased_mask)
    if edit.background_row >= 0:
        image = _replace_background(predictor, renderer, edit, image)
    if any(edit.donor in finding.boxes for finding in edit.findings):
        donor = predictor.load_image(edit.donor)
        mask = _create_cue_mask(context, edit, edit.donor, donor.shape)
        if edit.is_sham:
            return inpaint_mask(image, resize_mask(mask, image.shape))
        return paste_masked(image, donor, mask)
    return image


def _create_cue_mask(
    context: AuditContext, edit: CueEdit, row: int, shape: tuple[int, ...]
) -> np.ndarray:
    mask = np.zeros(shape[:2], bool)
    for finding in (finding for finding in edit.findings if row in finding.boxes):
        boxes = get_scaled_boxes(context, finding, row, shape)
        box_mask = rasterize_boxes([expand_box(box, BOX_MARGIN, shape) for box in boxes], shape)
        # A frame fills its boxes, and so does whatever the user annotated.
        if finding.repair != "inpaint" or finding.cue == "frame":
            mask |= box_mask
        elif (pixel_mask := _segment_boxes(context, finding, row)).any():
            mask |= resize_mask(pixel_mask, shape)
        elif box_mask.mean() <= MAX_UNSEGMENTED_AREA:
            mask |= box_mask
    return mask


def _segment_boxes(context: AuditContext, finding: RowFinding, row: int) -> np.ndarray:
    def compute_packed_mask(_: list[int]) -> list[np.ndarray]:
        boxes = get_scaled_boxes(context, finding, row, image.shape)
        return [np.packbits(segment_artifacts(image, boxes, context.settings.device), axis=1)]

    image = context.store.load_image(row)
    key = hash_values(context.store.keys[row], finding.boxes[row])
    (packed,) = context.store.get_or_compute("artifact mask", [key], compute_packed_mask)
    return np.unpackbits(packed, axis=1, count=image.shape[1]).astype(bool)


def _replace_background(
    predictor: Predictor, renderer: ViewRenderer, edit: CueEdit, image: np.ndarray
) -> np.ndarray:
    shape = image.shape[0], image.shape[1]
    source = resize_array(predictor.load_image(edit.background_row), shape)
    if not edit.uses_masks:
        return composite_images(image, source, create_border_mask(shape))
    source_mask, target_mask = (
        resize_array(renderer.load_mask(row), shape) for row in (edit.background_row, edit.row)
    )
    background = inpaint_mask(source, ~create_background_mask(shape, source_mask))
    return composite_images(image, background, ~target_mask)
