"""Decide whether files are copied, rewritten in their own format, or converted to a common one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.repair.cropping import Window
from shortcut.schema import RowFinding
from shortcut.stats.association import AssociationTest, Cue
from shortcut.utils.text import format_count

SIZE_CUES = {"size", "width", "height", "aspect_ratio"}
PIXEL_FORMAT_CUES = {"format", "mode", "bit_depth"}
STORAGE_CUES = {"orientation", "compression"}
"""These are removed by writing each file again in its own format."""
COMPRESSION_CUE = "jpeg_tables"
GRAY_MODES = r"1|L|I.*|F|MONOCHROME\d"
SMALL_SIZE_QUANTILE = 0.1


@dataclass(frozen=True)
class CommonFormat:
    """The channels and depth of the PNG files to which every still image is converted."""

    is_gray: bool
    bit_depth: int


@dataclass(frozen=True, eq=False)
class Encoding:
    """How the still images are written. Files of several frames are always copied.

    Attributes
    ----------
    size : tuple of int or None
        The width and height of every image, if the size predicts the class.
    common_format : CommonFormat or None
        None if each image keeps its channels and stored values.
    rewrite_mask : ndarray of bool, shape (images,)
        The images that are encoded again even if they have no edit.
    removed_cues : frozenset of str
        The header cues that this removes.
    has_compression_cue : bool
        Whether JPEG quality predicts the class. No encoding removes that from the pixels.
    """

    size: tuple[int, int] | None
    common_format: CommonFormat | None
    rewrite_mask: np.ndarray
    removed_cues: frozenset[str] = frozenset()
    has_compression_cue: bool = False
    lines: tuple[str, ...] = ()


def select_encoding(
    audited: AuditedDataset,
    findings: Sequence[RowFinding],
    rows: np.ndarray,
    window: Window,
    has_edits: bool,
) -> Encoding:
    """Keep each file's size and format, unless `findings` show that it predicts the class."""
    cues, lines = _find_predictive_cues(audited, findings, rows), []
    if audited.multi_frame_mask[rows].any():
        cues &= {COMPRESSION_CUE}  # Converting only the still images would add a cue.
        file_count = len({audited.files[row] for row in rows if audited.multi_frame_mask[row]})
        lines.append(
            f"Copy {format_count(file_count, 'file')} of several frames, with every frame."
        )

    size = common_format = None
    if cues & SIZE_CUES:
        sizes = audited.sizes[rows] * np.subtract(window[2:], window[:2])
        size = _compute_common_size(sizes, audited.data.targets[rows])
        lines.append(
            f"Crop and scale every image to {size[0]} x {size[1]}: size predicts the class."
        )
    rewrite_mask = ~audited.multi_frame_mask
    if cues & PIXEL_FORMAT_CUES:
        common_format, format_lines = _select_common_format(audited, rows, "bit_depth" in cues)
        lines += format_lines
    elif has_edits or cues & (SIZE_CUES | STORAGE_CUES):
        if not cues & (SIZE_CUES | STORAGE_CUES):
            # An edited JPEG becomes a PNG, so copying the other JPEGs would add a cue.
            rewrite_mask &= audited.get_property("format").ne("PNG").to_numpy()
        lines.append(
            "Write lossless files with the stored values: DICOM as DICOM with its header, TIFF and "
            "float data as TIFF, and others as PNG without metadata."
        )
    else:
        rewrite_mask = np.zeros_like(rewrite_mask)
        lines.append("Copy every file unchanged, with its metadata.")
    removed_cues = (SIZE_CUES if size else set()) | (cues & (PIXEL_FORMAT_CUES | STORAGE_CUES))
    return Encoding(
        size,
        common_format,
        rewrite_mask,
        frozenset(removed_cues),
        COMPRESSION_CUE in cues,
        (*lines,),
    )


def _find_predictive_cues(
    audited: AuditedDataset, findings: Sequence[RowFinding], rows: np.ndarray
) -> set[str]:
    """Return the file properties that predict the class. One finding may stand for several."""
    header_findings = [item for item in findings if "acquisition" in (item.kind, *item.also)]
    if not header_findings:
        return set()
    widths, heights = audited.sizes[rows].T.astype(float)
    cues = [Cue("size", values, "number") for values in (widths, heights, widths / heights)]
    for name in sorted({*PIXEL_FORMAT_CUES, COMPRESSION_CUE}):
        if (values := audited.get_property(name).iloc[rows]).nunique() > 1:
            cues.append(Cue(name, values.replace("", "missing").to_numpy(object), "category"))
    test = AssociationTest(
        audited.data.targets[rows], audited.groups[rows], seed=audited.settings.seed
    )
    predictive = {association.cue.name for association in test(cues) if association.is_significant}
    return predictive | {finding.cue for finding in header_findings}


def _select_common_format(
    audited: AuditedDataset, rows: np.ndarray, is_depth_predictive: bool
) -> tuple[CommonFormat, list[str]]:
    depths = pd.to_numeric(audited.get_property("bit_depth").iloc[rows], errors="coerce")
    is_gray = bool(audited.get_property("mode").iloc[rows].str.fullmatch(GRAY_MODES).all())
    bit_depth = 16 if (depths > 8).mean() > 0.5 and not is_depth_predictive else 8
    lines = [
        f"Convert every image to {bit_depth}-bit {'gray' if is_gray else 'RGB'} PNG without "
        "metadata: the file format predicts the class."
    ]
    if deep_count := (depths > 8).sum():
        lines.append(
            f"  This replaces the stored values of {format_count(deep_count, 'image')} of more "
            "than 8 bits by their displayed values. `artifacts='keep'` keeps the files."
        )
    return CommonFormat(is_gray, bit_depth), lines


def _compute_common_size(sizes: np.ndarray, targets: np.ndarray) -> tuple[int, int]:
    """Return a size that few images of any class are enlarged to, since blur would be a new cue."""
    class_masks = [mask for mask in targets.T if mask.any()]
    log_ratios = np.log(sizes[:, 0] / sizes[:, 1])
    aspect_ratio = np.exp(np.median([np.median(log_ratios[mask]) for mask in class_masks]))
    widths = np.minimum(sizes[:, 0], sizes[:, 1] * aspect_ratio)
    width = min(
        np.quantile(widths[mask], SMALL_SIZE_QUANTILE, method="lower") for mask in class_masks
    )
    return max(round(width), 1), max(round(width / aspect_ratio), 1)
