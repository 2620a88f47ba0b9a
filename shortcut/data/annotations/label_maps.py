"""Segmentation labels as images or volumes: binary, index, palette and color masks."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from shortcut.data.annotations import voc
from shortcut.data.annotations.base import Annotation, AnnotationFormat, OutputImage
from shortcut.data.annotations.geometry import Crop
from shortcut.data.annotations.legends import Legend, encode_color, format_value
from shortcut.data.load_log import LoadLog
from shortcut.exceptions import InputError
from shortcut.io.formats import (
    JPEG_SUFFIXES,
    get_image_suffix,
    remove_image_suffix,
    split_frame_name,
)
from shortcut.io.images import UnreadableImageError, iterate_stored_pixels, read_stored_pixels
from shortcut.utils.executors import start_worker_pool
from shortcut.utils.files import write_atomically
from shortcut.utils.resizing import resize_array

FOREGROUND = "foreground"  # the class of binary masks
MAX_CLASSES_PER_MASK = 32
"""A mask with more values is taken to have anti-aliased edges or a value per instance."""

_VOID = 255  # "ignore" in Pascal VOC, Cityscapes and mmsegmentation
_INDICES = frozenset(range(1, 32))  # as opposed to gray levels such as 128 and 255
_MIN_BORDER_FRACTION = 0.75  # of all masks' border pixels, for a value to be the background
_MAX_SOFT_FRACTION = 0.1  # of the masks, with over `MAX_CLASSES_PER_MASK` values
_MIN_INSTANCE_COUNTS = 5  # nested classes, such as an organ and its tumor, give fewer
_PALETTE_SUFFIXES = ("png", "gif", "bmp")


@dataclass(frozen=True)
class _MaskSummary:
    values: frozenset[int]
    border_counts: dict[int, int]


@dataclass(eq=False)
class LabelMapFormat(AnnotationFormat):
    """An annotation's `record` is the tuple of its masks' absolute paths.

    Pixels with one of `background_values` belong to no class. With `has_class_directories`, a
    mask's class is the name of its directory. `is_voc` selects the layout of Pascal VOC.
    """

    background_values: frozenset[int]
    legend: Legend | None
    has_class_directories: bool
    is_voc: bool
    name = "masks"

    def __post_init__(self) -> None:
        self.keeps_jpeg = self.is_voc

    def load_mask(self, annotation: Annotation, shape: Sequence[int]) -> np.ndarray:
        return read_mask_union(annotation.record, shape, self.background_values)

    def get_image_directory(self, split_directory: str) -> str:
        return voc.IMAGE_DIRECTORY if self.is_voc else f"{split_directory}/images"

    def write_files(self, directory: Path, images: Sequence[OutputImage]) -> None:
        mask_directory = "SegmentationClass" if self.is_voc else "masks"
        for image in images:
            sources = [Path(split_frame_name(mask)[0]) for mask in image.annotation.record]
            names = [each.parent.name if self.has_class_directories else "" for each in sources]
            parent = directory / image.path.parent.with_name(mask_directory)
            for number, (source, name) in enumerate(zip(sources, names, strict=True), 1):
                suffix = f"_mask_{number}" if len(set(names)) < len(names) else ""
                stem = remove_image_suffix(image.path.name) + suffix
                _write_mask(source, parent / name / stem, image.crop)
        if self.is_voc:
            voc.write_image_sets(directory / "ImageSets/Segmentation", images)
        if self.legend:
            write_atomically(directory / self.legend.file_name, self.legend.content)


def read_label_map(path: str | Path) -> np.ndarray:
    """Return a mask's integer value per pixel: its index, gray level or `encode_color`."""
    return _convert_to_label_map(read_stored_pixels(path), str(path))


def read_mask_union(
    paths: Sequence[str], shape: Sequence[int], background_values: frozenset[int] = frozenset({0})
) -> np.ndarray:
    """Return where any mask is not background, resized to `shape` (height, width, ...)."""
    union = np.zeros(shape[:2], dtype=bool)
    for path in paths:
        union |= resize_array(~np.isin(read_label_map(path), list(background_values)), shape)
    return union


def read_label_maps(
    masks: Sequence[tuple[str, ...]], legend: Legend | None, log: LoadLog
) -> list[Annotation | None]:
    """Return the annotation of each image in `masks`, or None if it has no readable mask."""
    summaries = _summarize_masks({mask for paths in masks for mask in paths}, log)
    names = legend.names if legend else {}
    values = frozenset().union(*(summary.values for summary in summaries.values()))
    soft_count = sum(len(each.values) > MAX_CLASSES_PER_MASK for each in summaries.values())
    is_soft = soft_count > _MAX_SOFT_FRACTION * len(summaries)
    background_values = _infer_background_values(list(summaries.values()), values, legend, is_soft)
    class_values = values - background_values
    if class_values & names.keys():
        unnamed_values = sorted(class_values - names.keys())
        log.add_count("Mask values without a class name", map(format_value, unnamed_values))
    elif is_soft or len(class_values) == 1 or _are_instance_maps(summaries.values(), log):
        # A legend lists indices, whereas a binary mask is usually saved as 0 and 255.
        class_names = {name for value, name in names.items() if value not in background_values}
        names = dict.fromkeys(
            class_values, min(class_names) if len(class_names) == 1 else FOREGROUND
        )
    else:
        names = {value: f"class {format_value(value)}" for value in class_values}
    if is_soft and not legend:
        log.add_message(f"Masks have over {MAX_CLASSES_PER_MASK} values each, read as one class")
    if background_values != {0}:
        listed = ", ".join(map(format_value, sorted(background_values)))
        log.add_message(f"Mask values that are no class: {listed}")

    has_class_directories = any(len({Path(m).parent.name for m in paths}) > 1 for paths in masks)
    is_voc = any(Path(paths[0]).parent.name == "SegmentationClass" for paths in masks if paths)
    label_maps = LabelMapFormat(background_values, legend, has_class_directories, is_voc)

    def create_annotation(paths: tuple[str, ...]) -> Annotation | None:
        if not paths or not all(path in summaries for path in paths):
            return None
        class_names = frozenset(
            Path(path).parent.name if has_class_directories else names[value]
            for path in paths
            for value in summaries[path].values - background_values
            if value in names
        )
        return Annotation(label_maps, class_names, record=paths)

    return list(map(create_annotation, masks))


def _convert_to_label_map(pixels: np.ndarray, path: str) -> np.ndarray:
    if get_image_suffix(path) in JPEG_SUFFIXES:  # ringing makes values near an edge arbitrary
        intensity = pixels.max(axis=2) if pixels.ndim == 3 else pixels
        return np.where(intensity > intensity.max() / 2, 255, 0)
    if pixels.dtype == bool:
        pixels = np.where(pixels, 255, 0)
    elif pixels.dtype.kind == "f":
        pixels = np.rint(np.nan_to_num(pixels, posinf=0, neginf=0)).astype(np.int32)
    if pixels.ndim == 2:
        return pixels
    band_count = pixels.shape[2]
    if band_count > 4:  # a band per class
        return np.where(pixels.any(axis=2), pixels.argmax(axis=2) + 1, 0)
    values = pixels[..., 0] if band_count < 3 else encode_color(pixels[..., :3])
    alpha = pixels[..., -1]
    if band_count in (2, 4) and alpha.min() < alpha.max():  # the objects are opaque, even black
        return np.where(alpha > 0, np.where(values > 0, values, 255), 0)
    return values


def _summarize_masks(masks: set[str], log: LoadLog) -> dict[str, _MaskSummary]:
    """Summarize the readable masks. A label volume is opened once for all its slices."""
    masks_by_file: dict[str, dict[int | None, str]] = defaultdict(dict)
    for mask in sorted(masks):
        file, index = split_frame_name(mask)
        masks_by_file[file][index] = mask

    def summarize_file(file: str) -> dict[str, _MaskSummary]:
        names = masks_by_file[file]
        indices = sorted(index or 0 for index in names)
        try:
            frames = zip(indices, iterate_stored_pixels(file, indices), strict=True)
            return {
                names.get(index, file): _summarize_mask(_convert_to_label_map(pixels, file))
                for index, pixels in frames
            }
        except UnreadableImageError:
            return {}

    with start_worker_pool() as workers:
        results = dict(zip(masks_by_file, workers.map(summarize_file, masks_by_file), strict=True))
    unreadable = (Path(file).name for file, summaries in results.items() if not summaries)
    log.add_exclusions("masks that cannot be read", unreadable)
    return {mask: summary for each in results.values() for mask, summary in each.items()}


def _summarize_mask(label_map: np.ndarray) -> _MaskSummary:
    flat = label_map.ravel()
    # Every value starts a run, and there are far fewer runs than pixels.
    values = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))
    border = np.concatenate([label_map[[0, -1]].ravel(), label_map[:, [0, -1]].ravel()])
    border_values, counts = np.unique(border, return_counts=True)
    border_counts = dict(zip(border_values.tolist(), counts.tolist(), strict=True))
    return _MaskSummary(frozenset(values.tolist()), border_counts)


def _infer_background_values(
    summaries: list[_MaskSummary], values: frozenset[int], legend: Legend | None, is_soft: bool
) -> frozenset[int]:
    """Return the values that the legend calls background, or else the one on most borders."""
    border_counts: Counter[int] = Counter()
    for summary in summaries:
        border_counts.update(summary.border_counts)
    names = legend.names if legend else {}
    background = set(legend.background_values & values) if legend else set()
    if not background and border_counts:
        value, count = border_counts.most_common(1)[0]
        # Where 0 occurs, only white competes with it: a class may well surround the others.
        is_candidate = (value == 255 or 0 not in values) and value not in names
        is_dominant = count > _MIN_BORDER_FRACTION * border_counts.total()
        background = {value} if is_candidate and is_dominant else {0} - names.keys()
    has_void = any(_VOID in each.values and each.values & _INDICES for each in summaries)
    if has_void and not is_soft and _VOID not in names:
        background.add(_VOID)
    return frozenset(background)


def _are_instance_maps(summaries: Iterable[_MaskSummary], log: LoadLog) -> bool:
    """Return whether every mask numbers its objects from 1, and their count varies."""
    value_sets = {summary.values - {0} for summary in summaries}
    is_numbered = all(values == set(range(1, len(values) + 1)) for values in value_sets)
    if is_numbered and len(value_sets) >= _MIN_INSTANCE_COUNTS:
        log.add_message("The masks number their objects from 1, so they are read as one class")
        return True
    return False


def _write_mask(source: Path, stem: Path, crop: Crop | None) -> None:
    """Copy the mask to `stem` plus a suffix, or crop it with its values and palette unchanged."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    if crop is None:
        shutil.copyfile(
            source, f"{stem}{source.name.removeprefix(remove_image_suffix(source.name))}"
        )
        return
    source_suffix = get_image_suffix(source.name)
    try:
        is_jpeg = source_suffix in JPEG_SUFFIXES
        pixels = read_label_map(source).astype(np.uint8) if is_jpeg else read_stored_pixels(source)
        pixels = crop.transform_map(pixels)
        image = Image.fromarray(pixels.astype(np.int32) if pixels.dtype == np.int64 else pixels)
        if source_suffix in _PALETTE_SUFFIXES and image.mode == "L":
            with Image.open(source, formats=_PALETTE_SUFFIXES) as original:
                if original.mode == "P":
                    image.putpalette(original.getpalette() or [])
    except (OSError, TypeError, UnreadableImageError) as error:
        raise InputError(f"Cannot crop the mask {source}: {error}.") from error
    suffix, buffer = "tiff" if image.mode in ("I", "F") else "png", BytesIO()
    image.save(buffer, suffix)
    write_atomically(Path(f"{stem}.{suffix}"), buffer.getvalue())
