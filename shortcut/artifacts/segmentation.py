"""Pixel masks of artifacts: strokes, glyphs, ticks and solid tags, without what lies between them.

The detector's confidence map gives regions that follow an artifact to within a few pixels. A
region that is bounded by a step edge is solid. In any other, only thin strokes are selected.
"""

__lazy_modules__ = ["shortcut.artifacts.detector"]

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.special import expit, softmax

from shortcut.artifacts import strokes
from shortcut.artifacts.detections import DETECTION_KINDS, HIGH_CONFIDENCE
from shortcut.artifacts.detector import compute_logits
from shortcut.artifacts.strokes import dilate_mask
from shortcut.schema import Box
from shortcut.transforms.inpainting import (
    get_box_slices,
    inpaint_mask,
    rasterize_boxes,
    resize_mask,
)
from shortcut.utils.boxes import expand_box, rescale_box
from shortcut.utils.resizing import limit_size, resize_array

DETECTOR_SIZE = 512
SEGMENTATION_SIZE = 1024
"""Larger images are segmented at this size."""
REGION_CONFIDENCE, SEED_CONFIDENCE = 0.1, 0.5
CONTEXT_MARGIN = 20
BOX_KIND = "overlay"
"""The kind of a region that is a given box, not a response of the detector."""
SOLID = -1
"""The `Segment.style` of a solid object."""

MIN_STEP, MIN_HUE_SHIFT = 20, 30
MIN_SHARPNESS, MIN_BLURRED_SHARPNESS = 0.8, 0.5
"""Planted tags measured 0.8 to 0.93, and colored stickers 0.56 or more, since JPEG blurs hue.
Caliper regions in breast ultrasound measured 0.42 to 0.79."""


@dataclass(frozen=True, eq=False)
class Segment:
    """The pixels of one artifact.

    Attributes
    ----------
    box : Box
        The window of the image that `mask` covers.
    style : int
        `SOLID`, or the strokes' index in `strokes.COLOR_AXES`.
    color : ndarray, shape (3,)
        The median RGB color of its region.
    is_boxed : bool
        Whether it overlaps a given box, as opposed to being detected with lower confidence.
    """

    box: Box
    mask: np.ndarray
    style: int
    color: np.ndarray
    is_boxed: bool


@dataclass(frozen=True, eq=False)
class _Region:
    """A connected part of the confidence map. `confidence` covers `box`, and is 0 outside it."""

    box: Box
    confidence: np.ndarray
    kind: str
    is_boxed: bool

    @property
    def core_mask(self) -> np.ndarray:
        return self.confidence > self.confidence.max() / 2


def segment_artifacts(
    image: np.ndarray, boxes: Sequence[Box], device: str | None = None
) -> np.ndarray:
    """Return the boolean mask of the artifacts that `boxes` mark in an 8-bit RGB `image`."""
    reduced = limit_size(image, SEGMENTATION_SIZE)
    boxes = [rescale_box(box, image.shape, reduced.shape) for box in boxes]
    segments = find_segments(reduced, boxes, device=device)
    return resize_mask(merge_segments(segments, reduced.shape), image.shape)


def find_segments(
    image: np.ndarray,
    boxes: Sequence[Box],
    kinds: Collection[str] = (),
    *,
    device: str | None = None,
    segment_undetected: bool = True,
) -> list[Segment]:
    """Segment the artifacts that overlap `boxes`, and any other probable artifact of `kinds`.

    `image` is 8-bit RGB, of at most `SEGMENTATION_SIZE` pixels. A box that a solid object fills
    needs no detector. For others, it runs again on the inpainted image, to find second colors,
    outlines and blurred solid objects. With `segment_undetected`, a box in which it finds nothing
    is segmented from the pixels alone.
    """
    solids = {box: _segment_solid(image, _create_box_region(image, box)) for box in boxes}
    segments = [segment for segment in solids.values() if segment]
    boxes = [box for box in boxes if not solids[box]]
    if not (boxes or kinds):
        return segments
    image = inpaint_mask(image, merge_segments(segments, image.shape))
    box_mask = rasterize_boxes(boxes, image.shape)
    segments += [
        _segment_region(image, region)
        for region in _find_regions(image, box_mask, device)
        if region.is_boxed or (region.kind in kinds and region.confidence.max() > SEED_CONFIDENCE)
    ]
    if not boxes:
        return segments
    if segment_undetected:
        mask = merge_segments(segments, image.shape)
        segments += [segment_box(image, b) for b in boxes if not mask[get_box_slices(b)].any()]
    image = inpaint_mask(image, merge_segments(segments, image.shape))
    return segments + [
        _segment_region(image, region, may_be_blurred=region.confidence.max() > HIGH_CONFIDENCE)
        for region in _find_regions(image, box_mask, device)
        if region.is_boxed
        and region.confidence.max() > SEED_CONFIDENCE
        and not _may_be_lesion(image, region)
    ]


def segment_box(image: np.ndarray, box: Box) -> Segment:
    """Segment the overlay in `box` from the pixels alone."""
    return _segment_region(image, _create_box_region(image, box))


def merge_segments(segments: Iterable[Segment], shape: Sequence[int]) -> np.ndarray:
    mask = np.zeros(shape[:2], bool)
    for segment in segments:
        mask[get_box_slices(segment.box)] |= segment.mask
    return mask


def _find_regions(image: np.ndarray, box_mask: np.ndarray, device: str | None) -> Iterator[_Region]:
    logits = compute_logits(limit_size(image, DETECTOR_SIZE), device)
    confidence = resize_array(expit(logits[0]), image.shape)
    kind_maps = [resize_array(values, image.shape) for values in softmax(logits[1:], axis=0)]
    labels = cv2.connectedComponents((confidence > REGION_CONFIDENCE).view(np.uint8))[1]
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        extent = max(rows.stop - rows.start, columns.stop - columns.start)
        margin = round(CONTEXT_MARGIN * _get_scale(image) + extent / 8)
        box = expand_box((columns.start, rows.start, columns.stop, rows.stop), margin, image.shape)
        window = get_box_slices(box)
        weights = confidence[window] * (labels[window] == label)
        kind = DETECTION_KINDS[np.argmax([(weights * map_[window]).sum() for map_ in kind_maps])]
        is_boxed = (box_mask[window] & (weights > weights.max() / 2)).any()
        yield _Region(box, weights, kind, bool(is_boxed))


def _may_be_lesion(image: np.ndarray, region: _Region) -> bool:
    """Once its calipers are inpainted, a small cyst or mole can be detected as a dark sticker."""
    crop = image[get_box_slices(region.box)]
    edge = strokes.measure_edge(crop, region.core_mask, _get_scale(image))
    return region.kind in ("marker", "ink") and edge.is_dark


def _create_box_region(image: np.ndarray, box: Box) -> _Region:
    extent = max(box[2] - box[0], box[3] - box[1])
    window = expand_box(box, round(CONTEXT_MARGIN * _get_scale(image) + extent / 8), image.shape)
    confidence = rasterize_boxes([box], image.shape)[get_box_slices(window)].astype(np.float32)
    return _Region(window, confidence, BOX_KIND, True)


def _segment_region(image: np.ndarray, region: _Region, may_be_blurred: bool = False) -> Segment:
    return _segment_solid(image, region, may_be_blurred) or _segment_strokes(image, region)


def _segment_solid(
    image: np.ndarray, region: _Region, may_be_blurred: bool = False
) -> Segment | None:
    """Return the card or the sharply bounded object that `region` covers, if there is one."""
    scale, crop, core_mask = _get_scale(image), image[get_box_slices(region.box)], region.core_mask
    if not core_mask.any():
        return None
    mask = region.confidence > region.confidence.max() / 4
    if (card_mask := strokes.find_card(crop, core_mask, scale)) is not None:
        mask = dilate_mask(card_mask, scale) | core_mask
    else:
        edge = strokes.measure_edge(crop, core_mask, scale)
        # A box may be that of calipers around a colored lesion, so only a region's hue counts.
        may_be_blurred |= edge.hue_shift > MIN_HUE_SHIFT and region.kind != BOX_KIND
        min_sharpness = MIN_BLURRED_SHARPNESS if may_be_blurred else MIN_SHARPNESS
        if edge.step <= MIN_STEP or edge.sharpness < min_sharpness:
            return None
    color = np.median(crop[core_mask], axis=0)
    return Segment(region.box, dilate_mask(mask, 2 * scale), SOLID, color, region.is_boxed)


def _segment_strokes(image: np.ndarray, region: _Region) -> Segment:
    scale, crop, core_mask = _get_scale(image), image[get_box_slices(region.box)], region.core_mask
    region_mask = dilate_mask(region.confidence > 0, 2 * scale)
    axis_index = strokes.select_color_axis(crop, region_mask, core_mask, scale)
    radius = strokes.STROKE_RADIUS * scale
    if region.kind in ("text", "ink", BOX_KIND):  # Their strokes widen with their size.
        half_width = cv2.distanceTransform(
            np.pad(core_mask, 1).view(np.uint8), cv2.DIST_L2, 3
        ).max()
        radius = np.clip(half_width * (1 if region.kind == "ink" else 0.4), radius, 4 * radius)
    mask = strokes.select_strokes(
        crop, region_mask, core_mask, axis_index, scale, radius, is_opaque=region.kind == "marker"
    )
    # JPEG ringing extends about 2 pixels. Calipers and ticks may lie on the subject, so they get 1.
    mask = dilate_mask(mask, scale * (1 if region.kind in ("marker", "ruler") else 2))
    return Segment(
        region.box, mask, axis_index, np.median(crop[core_mask], axis=0), region.is_boxed
    )


def _get_scale(image: np.ndarray) -> float:
    return max(1, max(image.shape[:2]) / DETECTOR_SIZE)
