"""Decide, for each artifact and each image, whether to crop, inpaint or leave it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shortcut.repair import cropping
from shortcut.repair.artifact_masks import PackedMask, list_variants
from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.repair.cropping import BORDER_CUE, FULL_WINDOW, Window
from shortcut.repair.decoys import list_rows_beyond_equal_rate, select_decoy
from shortcut.schema import RowFinding
from shortcut.utils.text import format_count, format_examples

MAX_INPAINTED_FRACTION = 0.15
"""Of each image, for artifacts and decoys together. A paper ruler needs about half of this."""
MAX_SUBJECT_INPAINTED = 0.4
MAX_UNREPAIRED_FRACTION = 0.5
"""A method that fails on more of the marked images is not used for the finding."""

# The values of `artifact_left` in changes.log.
TOO_LARGE = f"the mask exceeds {MAX_INPAINTED_FRACTION:.0%} of the image"
COVERS_SUBJECT = f"the mask exceeds {MAX_SUBJECT_INPAINTED:.0%} of the subject"
NOT_SEGMENTED = "no stroke or solid object was found in its box"
MULTI_FRAME = "a file of several frames is never edited"
CROPS_SUBJECT = f"the crop would remove over {cropping.MAX_SUBJECT_CROPPED:.0%} of the subject"
INSIDE_CROP = "it lies inside the crop"

type MaskSource = Callable[[RowFinding], dict[int, PackedMask]]


@dataclass(frozen=True)
class Methods:
    """The edits that are allowed. A border is always cropped in preference to inpainting."""

    crop: bool = False
    inpaint: bool = False
    decoys: bool = False
    prefer_crop: bool = False


@dataclass(frozen=True, eq=False)
class DecoySource:
    """The masks of one variant, which every image outside `exempt_rows` samples from."""

    donors: Sequence[PackedMask]
    exempt_rows: frozenset[int]


@dataclass(eq=False)
class ArtifactRepair:
    """The pixel edits of a dataset.

    Attributes
    ----------
    window : Window
        The crop of every image but `uncropped_rows`.
    masks : dict of int to list of PackedMask
        What to inpaint, by row.
    unrepaired : dict of int to str
        The reason that a row keeps an artifact.
    removed : list of RowFinding
        The findings that the edits remove from most images.
    residuals : list of RowFinding
        For each of `removed` that still leaves a cue, the images in which it does.
    """

    window: Window = FULL_WINDOW
    uncropped_rows: set[int] = field(default_factory=set)
    masks: dict[int, list[PackedMask]] = field(default_factory=dict)
    decoy_sources: list[DecoySource] = field(default_factory=list)
    unrepaired: dict[int, str] = field(default_factory=dict)
    removed: list[RowFinding] = field(default_factory=list)
    residuals: list[RowFinding] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    @property
    def has_edits(self) -> bool:
        return bool(self.masks) or self.window != FULL_WINDOW

    def get_window(self, row: int) -> Window:
        return FULL_WINDOW if row in self.uncropped_rows else self.window

    def merge_masks(self, row: int, shape: Sequence[int]) -> np.ndarray:
        """Return the union of the artifact masks of `row`, for an image of `shape`."""
        masks = [mask.to_array(shape) for mask in self.masks.get(row, ())]
        return np.logical_or.reduce([np.zeros(shape[:2], bool), *masks])

    def create_decoy_mask(self, audited: AuditedDataset, row: int) -> np.ndarray | None:
        """Return a decoy for each variant that `row` lacks, at the size of `audited.load_image`."""
        sources = [source for source in self.decoy_sources if row not in source.exempt_rows]
        if not sources or audited.multi_frame_mask[row]:
            return None
        image = audited.load_image(row)
        rng = np.random.default_rng([audited.settings.seed, int(audited.digests[row], 16)])
        subject_mask = audited.load_subject(row, image.shape)
        mask = np.zeros(image.shape[:2], bool)
        max_area = MAX_INPAINTED_FRACTION * mask.size - self.merge_masks(row, mask.shape).sum()
        for source in sources:
            mask |= select_decoy(image, source.donors, subject_mask, max_area - mask.sum(), rng)
        return mask


def plan_artifact_repair(
    audited: AuditedDataset,
    findings: Sequence[RowFinding],
    rows: np.ndarray,
    methods: Methods,
    get_masks: MaskSource,
) -> ArtifactRepair:
    """Return the edits that remove `findings` from `rows`, as far as `methods` allow."""
    repair, kept_rows = ArtifactRepair(), set(rows.tolist())
    has_frames = audited.multi_frame_mask[rows].any()  # Cropping only still images would add a cue.
    # Borders come first, since their crop may remove other artifacts too.
    for finding in sorted(findings, key=lambda finding: finding.cue != BORDER_CUE):
        marked_rows = [row for row in finding.boxes if row in kept_rows]
        if not marked_rows or len(finding.boxes) < finding.mask.sum() / 2:
            continue
        is_border = finding.cue == BORDER_CUE
        can_crop = methods.crop and not has_frames and finding.severity != "note"
        can_inpaint = methods.inpaint and not is_border
        crops_first = is_border or methods.prefer_crop
        is_cropped = can_crop and crops_first and _add_crop(repair, audited, finding, rows)
        failures = None
        if can_inpaint and not is_cropped:
            failures = _add_masks(repair, audited, finding, marked_rows, methods, get_masks)
            if failures is None and can_crop and not crops_first:
                is_cropped = _add_crop(repair, audited, finding, rows)
        if is_cropped:
            # A border's boxes reach into the subject, so their overlap with the crop is no failure.
            visible = (
                [] if is_border else cropping.find_visible_rows(audited, finding, repair.window)
            )
            failures = {row: INSIDE_CROP for row in visible if row in kept_rows}
            failures |= {row: CROPS_SUBJECT for row in marked_rows if row in repair.uncropped_rows}
            if can_inpaint and failures:
                remaining = _add_masks(repair, audited, finding, [*failures], methods, get_masks)
                failures = failures if remaining is None else remaining
        if failures is not None:
            _record_failures(repair, audited, finding, failures)
    return repair


def _add_crop(
    repair: ArtifactRepair, audited: AuditedDataset, finding: RowFinding, rows: np.ndarray
) -> bool:
    """Narrow `repair.window` to exclude the artifact, and return whether that was possible."""
    window = cropping.find_crop_window(audited, finding, repair.window)
    if window is None:
        return False
    truncated_rows = cropping.find_truncated_subjects(audited, rows, window)
    if len(truncated_rows) > MAX_UNREPAIRED_FRACTION * len(rows):
        return False
    repair.window, repair.uncropped_rows = window, set(truncated_rows)
    area = cropping.compute_area(window)
    repair.lines.append(f"Crop the {finding.cue} away: every image keeps {area:.0%} of its area.")
    if truncated_rows:
        count = format_count(len(truncated_rows), "image")
        repair.lines.append(f"  Do not crop {count} in which {CROPS_SUBJECT}.")
    return True


def _add_masks(
    repair: ArtifactRepair,
    audited: AuditedDataset,
    finding: RowFinding,
    marked_rows: Sequence[int],
    methods: Methods,
    get_masks: MaskSource,
) -> dict[int, str] | None:
    """Add the masks that are within the limits, and return the reason for each other marked row.

    Returns None, and adds nothing, if more than `MAX_UNREPAIRED_FRACTION` of them would remain.
    """
    targets = set(marked_rows)
    masks, fractions, failures = {}, [], dict.fromkeys(marked_rows, NOT_SEGMENTED)
    failures |= {row: MULTI_FRAME for row in marked_rows if audited.multi_frame_mask[row]}
    for row, packed_mask in get_masks(finding).items():
        # Without decoys, an image outside the finding is not edited at all.
        if row not in targets and (row in finding.boxes or not methods.decoys):
            continue
        mask = packed_mask.to_array()
        if reason := _check_limits(audited, row, mask | repair.merge_masks(row, mask.shape)):
            failures |= {row: reason} if row in targets else {}
        else:
            masks[row] = packed_mask
            fractions.append(mask.mean())
            failures.pop(row, None)
    if len(failures) > MAX_UNREPAIRED_FRACTION * len(targets):
        return None

    for row, packed_mask in masks.items():
        repair.masks.setdefault(row, []).append(packed_mask)
    repair.lines.append(
        f"Inpaint the {finding.cue} in {format_count(len(masks), 'image')}: a median of "
        f"{np.median(fractions):.1%} of the pixels, and at most {max(fractions):.1%}."
    )
    if finding.severity == "note":
        repair.lines.append("  It is no leak by itself, but its frequency differs between classes.")
    if not methods.decoys:
        # The trace of inpainting is then a cue in the same images as the artifact.
        repair.residuals.append(finding)
        return failures
    for variant_rows in list_variants(finding):
        if donors := [masks[row] for row in variant_rows if row in masks]:
            # A row whose artifact is cropped away gives an empty decoy, to keep the rates equal.
            empty_mask = PackedMask.from_array(np.zeros((1, 1), bool))
            cropped_count = sum(row not in targets for row in variant_rows)
            donors += [empty_mask] * cropped_count * (repair.window != FULL_WINDOW)
            exempt_rows = frozenset(variant_rows)
            if finding.severity == "note":
                exempt_rows = list_rows_beyond_equal_rate(audited, variant_rows)
            repair.decoy_sources.append(DecoySource(donors, exempt_rows))
    repair.lines.append("  Inpaint the same masks in other images, as decoys.")
    return failures


def _check_limits(audited: AuditedDataset, row: int, mask: np.ndarray) -> str:
    """Return the limit that inpainting `mask` in `row` would exceed, or ""."""
    if mask.mean() > MAX_INPAINTED_FRACTION:
        return TOO_LARGE
    subject_mask = audited.load_subject(row, mask.shape)
    if (
        subject_mask is None
        or (mask & subject_mask).sum() <= MAX_SUBJECT_INPAINTED * subject_mask.sum()
    ):
        return ""
    return COVERS_SUBJECT


def _record_failures(
    repair: ArtifactRepair, audited: AuditedDataset, finding: RowFinding, failures: dict[int, str]
) -> None:
    repair.removed.append(finding)
    repair.unrepaired |= failures
    if failures and finding not in repair.residuals:
        mask = np.isin(np.arange(len(finding.mask)), list(failures))
        repair.residuals.append(replace(finding, mask=mask, levels=None))
    for reason in dict.fromkeys(failures.values()):
        paths = [audited.paths[row] for row in failures if failures[row] == reason]
        count = format_count(len(paths), "image")
        repair.lines.append(f"  Leave it in {count} ({reason}): {format_examples(paths)}")
