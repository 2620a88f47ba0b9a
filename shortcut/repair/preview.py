"""A contact sheet of edited images beside their originals."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from shortcut.repair.image_edits import RenderedEdit, render_edits
from shortcut.repair.image_files import EditableImage, encode_image
from shortcut.repair.planning import RepairPlan
from shortcut.transforms.inpainting import get_box_slices, rasterize_boxes
from shortcut.transforms.views import FILL_VALUE
from shortcut.utils.files import write_atomically
from shortcut.utils.resizing import resize_by_scale

PREVIEW_NAME = "repair_preview.png"
MARKED_COUNT, UNMARKED_COUNT, LARGEST_COUNT = 16, 8, 4
TILE_SIZE, CAPTION_HEIGHT, GAP, EXAMPLES_PER_LINE = 256, 20, 4, 2
MAX_CAPTION_LENGTH = 70
OVERLAY_COLOR = np.array([255, 0, 64])


def write_preview(plan: RepairPlan, directory: Path) -> Path | None:
    """Write the sheet into `directory` and return its path, or None if no pixel is edited.

    Each example is the original, the edited pixels in red, and the result.
    """
    audited, repair = plan.audited, plan.artifact_repair
    if not (repair.has_edits or plan.subject_only):
        return None
    examples = []
    for row in _select_examples(plan):
        edit = render_edits(audited, repair, row)
        if (
            plan.subject_only
            and (subject := audited.load_subject(row, edit.mask.shape)) is not None
        ):
            edit.edited[~subject[get_box_slices(edit.window)]] = FILL_VALUE
        kind = (
            "artifact" if row in repair.masks else "decoy" if edit.mask.any() else "no inpainting"
        )
        path = audited.paths[row][-MAX_CAPTION_LENGTH:]
        examples.append(_draw_example(edit, f"{kind}, {edit.mask.mean():.1%}: {path}"))
    examples += [np.full_like(examples[0], 255)] * (-len(examples) % EXAMPLES_PER_LINE)
    starts = range(0, len(examples), EXAMPLES_PER_LINE)
    sheet = np.vstack([np.hstack(examples[start : start + EXAMPLES_PER_LINE]) for start in starts])
    write_atomically(directory / PREVIEW_NAME, encode_image(EditableImage(sheet), ".png"))
    return directory / PREVIEW_NAME


def _select_examples(plan: RepairPlan) -> list[int]:
    """Return the images with the largest masks, then a sample of the marked and the unmarked."""
    masks = plan.artifact_repair.masks
    rows = sorted(plan.selection.rows.tolist(), key=plan.audited.digests.__getitem__)
    marked: Sequence[int] = [row for row in rows if row in masks]
    largest = sorted(marked, key=lambda row: -sum(mask.to_array().mean() for mask in masks[row]))
    marked = list(dict.fromkeys([*largest[:LARGEST_COUNT], *marked]))[:MARKED_COUNT]
    return [*marked, *[row for row in rows if row not in masks][:UNMARKED_COUNT]]


def _draw_example(edit: RenderedEdit, caption: str) -> np.ndarray:
    changed_mask = edit.mask | ~rasterize_boxes([edit.window], edit.mask.shape)
    overlay = edit.original.copy()
    overlay[changed_mask] = (overlay[changed_mask] + OVERLAY_COLOR) // 2
    step, scale = TILE_SIZE + GAP, TILE_SIZE / max(edit.mask.shape)
    canvas = np.full((step + CAPTION_HEIGHT, 3 * step + 2 * GAP, 3), 255, np.uint8)
    for index, image in enumerate((edit.original, overlay, edit.edited)):
        tile = resize_by_scale(image, scale)
        canvas[CAPTION_HEIGHT:, index * step :][: len(tile), : tile.shape[1]] = tile
    cv2.putText(canvas, caption, (2, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0), 1, cv2.LINE_AA)
    return canvas
