"""Compute the pixel mask of a finding's artifact in every image that has it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from shortcut.artifacts.segmentation import (
    SOLID,
    Segment,
    find_segments,
    merge_segments,
    segment_box,
)
from shortcut.features.cache import Cache
from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.repair.cropping import BORDER_CUE, GRID_SHAPE
from shortcut.schema import Box, RowFinding
from shortcut.transforms.inpainting import get_box_slices, rasterize_boxes, resize_mask
from shortcut.utils.boxes import rescale_box
from shortcut.utils.executors import WorkerPool
from shortcut.utils.hashing import hash_values
from shortcut.utils.progress import ProgressCallback
from shortcut.utils.resizing import resize_array

SAMPLE_SIZE = 48
"""The number of marked images from which an artifact's appearance is estimated."""
MIN_STYLE_FREQUENCY = 0.2
MAX_AREA_RATIO, MAX_COLOR_DISTANCE = 1.5, 30
MIN_STATIC_IMAGES, MIN_STATIC_OVERLAP = 8, 0.75
"""An artifact is static if its boxes have this median IoU with their consensus."""
MAX_VARIANTS = 3


@dataclass(frozen=True)
class PackedMask:
    """A boolean mask as a PNG, since a dataset's masks may not fit in memory as arrays."""

    content: bytes

    @classmethod
    def from_array(cls, mask: np.ndarray) -> "PackedMask":
        flags = [cv2.IMWRITE_PNG_BILEVEL, 1]
        return cls(cv2.imencode(".png", mask.view(np.uint8), flags)[1].tobytes())

    def to_array(self, shape: Sequence[int] | None = None) -> np.ndarray:
        levels = cv2.imdecode(np.frombuffer(self.content, np.uint8), cv2.IMREAD_GRAYSCALE)
        assert levels is not None
        return levels > 0 if shape is None else resize_mask(levels > 0, shape)


@dataclass(frozen=True, eq=False)
class _Appearance:
    """The usual styles of a finding's segments, and the log area and color of the solid ones."""

    styles: frozenset[int]
    log_areas: np.ndarray
    colors: np.ndarray

    def matches_segment(self, segment: Segment, shape: Sequence[int]) -> bool:
        if segment.style != SOLID:
            return segment.style in self.styles
        is_similar = np.abs(self.log_areas - _compute_log_area(segment, shape)) < np.log(
            MAX_AREA_RATIO
        )
        is_similar &= np.abs(self.colors - segment.color).max(axis=1) < MAX_COLOR_DISTANCE
        return SOLID in self.styles and bool(is_similar.any())


@dataclass(frozen=True, eq=False)
class MaskExtractor:
    """Segments artifacts on `workers`, and keeps the masks in `cache` for the next run."""

    audited: AuditedDataset
    cache: Cache
    workers: WorkerPool
    progress: ProgressCallback

    def extract_masks(self, finding: RowFinding, rows: np.ndarray) -> dict[int, PackedMask]:
        """Return the nonempty masks of the artifact among `rows`.

        They include detections below the audit's threshold that look like the finding's, since
        those would still predict the class. After a review, only the finding's boxes are used.
        """
        audited = self.audited
        kinds = () if audited.is_reviewed else (finding.cue,)
        boxes_by_digest = sorted((audited.digests[row], b) for row, b in finding.boxes.items())
        settings = audited.settings
        name = hash_values("masks", kinds, boxes_by_digest, settings.device, settings.legitimate)
        rows = np.array([row for row in rows.tolist() if kinds or row in finding.boxes], int)
        if missing := [
            row for row in rows.tolist() if (name, audited.digests[row]) not in self.cache
        ]:
            segment_row = self._create_segmenter(finding, kinds)
            results = zip(missing, self.workers.map(segment_row, missing), strict=True)
            for count, (row, content) in enumerate(results, 1):
                self.cache.put([(name, audited.digests[row], content)])
                self.progress(f"Segmenting the {finding.cue}", count, len(missing))
        contents = {row: self.cache[name, audited.digests[row]] for row in rows.tolist()}
        return {row: PackedMask(content) for row, content in contents.items() if content}

    def _create_segmenter(
        self, finding: RowFinding, kinds: Sequence[str]
    ) -> Callable[[int], bytes]:
        audited, templates = self.audited, dict[int, np.ndarray]()
        for variant_rows in list_variants(finding):
            if (template := self._create_template(finding, variant_rows)) is not None:
                templates |= dict.fromkeys(variant_rows, template)

        def segment_image(row: int) -> tuple[list[Segment], tuple[int, ...]]:
            image = audited.load_image(row)
            segments = find_segments(
                image,
                _scale_boxes(audited, finding, row, image.shape),
                kinds,
                device=audited.settings.device,
                segment_undetected=row not in templates,
            )
            return segments, image.shape[:2]

        sample = _sample_rows(audited, list(finding.boxes))
        sampled = dict(zip(sample, self.workers.map(segment_image, sample), strict=True))
        appearance = _estimate_appearance(list(sampled.values()))

        def segment_row(row: int) -> bytes:
            segments, shape = sampled.get(row) or segment_image(row)
            legitimate_mask = _rasterize_legitimate_boxes(audited, row, shape)
            selected = (
                segment
                for segment in segments
                if segment.is_boxed
                or (
                    appearance.matches_segment(segment, shape)
                    and not legitimate_mask[get_box_slices(segment.box)][segment.mask].any()
                )
            )
            mask = merge_segments(selected, shape)
            if row in templates:
                mask |= resize_mask(templates[row], shape)
            return PackedMask.from_array(mask).content if mask.any() else b""

        return segment_row

    def _create_template(self, finding: RowFinding, rows: Sequence[int]) -> np.ndarray | None:
        """Return the mask of a static overlay from the mean image, where even a faint one shows."""
        audited, sample = self.audited, _sample_rows(self.audited, rows)
        if len(sample) < MIN_STATIC_IMAGES:
            return None
        grids = np.array(
            [
                rasterize_boxes(_scale_boxes(audited, finding, row, GRID_SHAPE), GRID_SHAPE)
                for row in sample
            ]
        )
        consensus = grids.mean(axis=0) > 0.5
        overlaps = (grids & consensus).sum(axis=(1, 2)) / (grids | consensus).sum(axis=(1, 2))
        if np.median(overlaps) < MIN_STATIC_OVERLAP:
            return None
        typical_row = sample[overlaps.argmax()]
        shape = audited.load_image(typical_row).shape
        total = np.zeros(shape, np.float32)
        for image in self.workers.map(audited.load_image, sample):
            total += resize_array(image, shape)
        mean_image = (total / len(sample)).round().astype(np.uint8)
        boxes = _scale_boxes(audited, finding, typical_row, shape)
        return merge_segments((segment_box(mean_image, box) for box in boxes), shape)


def list_variants(finding: RowFinding) -> list[list[int]]:
    """Return the rows of each variant, or all boxed rows as one if there are too many variants."""
    rows = np.array(list(finding.boxes), int)
    states = finding.states[rows]
    if len(set(states)) > MAX_VARIANTS:
        return [rows.tolist()]
    return [rows[states == state].tolist() for state in np.unique(states)]


def _sample_rows(audited: AuditedDataset, rows: Sequence[int]) -> list[int]:
    return sorted(rows, key=audited.digests.__getitem__)[:SAMPLE_SIZE]


def _scale_boxes(
    audited: AuditedDataset, finding: RowFinding, row: int, shape: Sequence[int]
) -> list[Box]:
    return [rescale_box(box, audited.sizes[row][::-1], shape) for box in finding.boxes.get(row, ())]


def _rasterize_legitimate_boxes(
    audited: AuditedDataset, row: int, shape: Sequence[int]
) -> np.ndarray:
    findings = (finding for finding in audited.legitimate_findings if finding.cue != BORDER_CUE)
    boxes = [box for finding in findings for box in _scale_boxes(audited, finding, row, shape)]
    return rasterize_boxes(boxes, shape)


def _compute_log_area(segment: Segment, shape: Sequence[int]) -> float:
    return float(np.log(segment.mask.sum() / (shape[0] * shape[1])))


def _estimate_appearance(results: Sequence[tuple[list[Segment], tuple[int, ...]]]) -> _Appearance:
    boxed = [(item, shape) for segments, shape in results for item in segments if item.is_boxed]
    counts = Counter(segment.style for segment, _ in boxed)
    solids = [(segment, shape) for segment, shape in boxed if segment.style == SOLID]
    return _Appearance(
        frozenset(style for style in counts if counts[style] >= MIN_STYLE_FREQUENCY * len(boxed)),
        np.array([_compute_log_area(segment, shape) for segment, shape in solids]),
        np.reshape([segment.color for segment, _ in solids], (-1, 3)),
    )
