"""Verify one candidate pair. The result depends on the two images alone, so it can be cached."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from shortcut.matching.aligned_pair import AlignedPair
from shortcut.matching.alignment import align_whole_images, estimate_alignments
from shortcut.matching.backdrops import has_static_texture, is_camera_fixed, measure_local_change
from shortcut.matching.fingerprint import (
    MIN_SPECTRUM_SIMILARITY,
    compute_spectra,
    find_best_symmetries,
)
from shortcut.matching.keypoints import create_gray_thumbnail, unpack_keypoints
from shortcut.matching.shared_content import shares_only_overlay

MIN_COPY_CORRELATION = 0.8
"""The most similar chest X-rays of two different children reach 0.7."""
MIN_RELATED_AGREEMENT = 0.09
"""Unrelated skin, leaves and ultrasound speckle stay below this."""
MIN_IDENTICAL_SPECTRUM_SIMILARITY, COMPRESSION_ALLOWANCE = 0.985, 0.15
"""Strong compression removes detail but not the spectrum, so such pairs need less correlation."""
SIZE_BIAS_FACTOR, MAX_REQUIRED_CORRELATION = 4, 0.97
"""Small images correlate more by chance, so they need a higher correlation."""
MIN_COPY_INLIERS = 8
VIEW_EDIT = "another view"

# The smallest changes that are reported as edits.
MIN_TILT_DEGREES = 1.5
MAX_CROP_FRACTION = 0.95
MIN_LOG_SCALE = 0.02
MIN_COLOR_DIFFERENCE = 3


@dataclass(frozen=True, eq=False)
class MatchInput:
    """One image of a pair. `packed_keypoints` is from `extract_keypoints`."""

    load_image: Callable[[], np.ndarray]
    original_size: tuple[int, int]
    fingerprint: np.ndarray
    packed_keypoints: np.ndarray | None = None

    @cached_property
    def image(self) -> np.ndarray:
        return self.load_image()

    @cached_property
    def gray_thumbnail(self) -> np.ndarray:
        if self.packed_keypoints is None:
            return create_gray_thumbnail(self.image)
        return unpack_keypoints(self.packed_keypoints)[0]

    @cached_property
    def color_thumbnail(self) -> np.ndarray:
        return cv2.resize(self.image, self.gray_thumbnail.shape[::-1])

    @cached_property
    def spectrum(self) -> np.ndarray:
        return compute_spectra(self.fingerprint[None])


class MatchResult(NamedTuple):
    """`score` is the correlation for a copy, and otherwise the agreement in excess of chance.

    `fixed_view` and `change` are the evidence that `backdrops` uses.
    """

    score: float = 0.0
    copy: bool = False
    edit: str = ""
    fixed_view: bool = False
    change: float = 0.0


def verify_pair(source: MatchInput, target: MatchInput) -> MatchResult:
    """Score a pair as a copy or another view. Without keypoints, only whole-image copies match."""
    thumbnails = source.gray_thumbnail, target.gray_thumbnail
    (similarity,), (symmetry,) = find_best_symmetries(source.spectrum, target.spectrum)
    if similarity >= MIN_SPECTRUM_SIMILARITY:
        affine = align_whole_images(thumbnails[0].shape, thumbnails[1].shape, symmetry)
        pair = AlignedPair.from_affine(*thumbnails, affine)
        allowance = COMPRESSION_ALLOWANCE * (similarity >= MIN_IDENTICAL_SPECTRUM_SIMILARITY)
        if pair and _is_copy(pair, MIN_COPY_CORRELATION - allowance):
            return _create_copy_result(source, target, affine, pair)
    if source.packed_keypoints is None or target.packed_keypoints is None:
        return MatchResult()

    best_result = MatchResult()
    for affine, inlier_count in estimate_alignments(
        unpack_keypoints(source.packed_keypoints)[1], unpack_keypoints(target.packed_keypoints)[1]
    ):
        if not (pair := AlignedPair.from_affine(*thumbnails, affine)):
            continue
        if inlier_count >= MIN_COPY_INLIERS and _is_copy(pair, MIN_COPY_CORRELATION):
            return _create_copy_result(source, target, affine, pair)
        refined = pair.warp_by_flow()
        score = refined.compute_agreement() - refined.estimate_chance_agreement()
        if score >= MIN_RELATED_AGREEMENT:
            if shares_only_overlay(refined):
                return MatchResult()
            return _measure_view(*thumbnails, affine, pair)._replace(score=score, edit=VIEW_EDIT)
        best_result = max(best_result, MatchResult(score))
    return best_result


def compare_views(source: MatchInput, target: MatchInput) -> MatchResult:
    """Like `verify_pair`, but detect a fixed view however different the subjects are."""
    thumbnails = source.gray_thumbnail, target.gray_thumbnail
    affine = align_whole_images(thumbnails[0].shape, thumbnails[1].shape, np.eye(2))
    pair = AlignedPair.from_affine(*thumbnails, affine)
    if pair and (result := _measure_view(*thumbnails, affine, pair)).fixed_view:
        return result
    return verify_pair(source, target)


def _measure_view(
    source: np.ndarray, target: np.ndarray, affine: np.ndarray, pair: AlignedPair
) -> MatchResult:
    if is_camera_fixed(source, target, affine) and has_static_texture(pair):
        return MatchResult(fixed_view=True, change=measure_local_change(source, target, affine))
    return MatchResult()


def _create_copy_result(
    source: MatchInput, target: MatchInput, affine: np.ndarray, pair: AlignedPair
) -> MatchResult:
    thumbnails = source.gray_thumbnail, target.gray_thumbnail
    return MatchResult(
        score=pair.compute_correlation(),
        copy=True,
        edit=_describe_edits(source, target, affine, pair),
        fixed_view=is_camera_fixed(*thumbnails, affine),
        change=measure_local_change(*thumbnails, affine),
    )


def _is_copy(pair: AlignedPair, min_correlation: float) -> bool:
    threshold = min(min_correlation + SIZE_BIAS_FACTOR * pair.size_bias, MAX_REQUIRED_CORRELATION)
    return pair.compute_correlation() >= threshold and not shares_only_overlay(pair)


def _describe_edits(
    source: MatchInput, target: MatchInput, affine: np.ndarray, pair: AlignedPair
) -> str:
    """Return the `edit` value of a copy. It is symmetric in `source` and `target`."""
    (xx, xy), (yx, yy) = affine[:, :2]
    determinant = xx * yy - xy * yx
    mirrored = determinant < 0
    angle = np.degrees(np.arctan2(yx + xy, xx - yy) if mirrored else np.arctan2(yx - xy, xx + yy))
    quarter_turns = round(angle / 90)
    tilt = abs(angle - 90 * quarter_turns)
    area_ratio = abs(determinant) * source.gray_thumbnail.size / target.gray_thumbnail.size
    shared_fraction = min(area_ratio, 1 / area_ratio, pair.coverage.mean())
    source_area = np.prod(source.original_size, dtype=float)
    scale = np.sqrt(area_ratio * np.prod(target.original_size, dtype=float) / source_area)
    edits = {
        "mirrored": mirrored,
        "turned": quarter_turns % (2 if mirrored else 4) != 0,
        f"tilted {tilt:.0f}°": tilt >= MIN_TILT_DEGREES,
        "cropped": tilt < MIN_TILT_DEGREES and shared_fraction < MAX_CROP_FRACTION,
        "resized": abs(np.log(scale)) > MIN_LOG_SCALE,
        "recoloured": _measure_color_difference(source, target, affine) > MIN_COLOR_DIFFERENCE,
        "marked": pair.has_added_artifact(),
    }
    return ", ".join(name for name, is_present in edits.items() if is_present) or "recompressed"


def _measure_color_difference(source: MatchInput, target: MatchInput, affine: np.ndarray) -> float:
    """Return the largest per-channel median of the smoothed absolute difference, out of 255."""
    pair = AlignedPair.from_affine(source.color_thumbnail, target.color_thumbnail, affine)
    if not pair:
        return 0.0
    difference = np.abs(cv2.blur(pair.reference - pair.warped, (9, 9)))[::4, ::4]
    return float(np.median(difference[pair.coverage[::4, ::4] > 0], axis=0).max())
