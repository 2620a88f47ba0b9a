"""Separate segmentation masks from samples, and pair each mask with its image."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from shortcut.data.annotations.label_maps import MAX_CLASSES_PER_MASK
from shortcut.data.directories import find_split_in_path
from shortcut.data.file_index import FileIndex
from shortcut.data.listing import list_directory
from shortcut.data.load_log import LoadLog
from shortcut.exceptions import InputError
from shortcut.io.formats import (
    SINGLE_FRAME_SUFFIXES,
    format_frame_name,
    get_image_suffix,
    remove_image_suffix,
    split_frame_name,
)
from shortcut.io.header_summary import FileSummary
from shortcut.io.images import UnreadableImageError, count_frames, read_stored_pixels
from shortcut.utils.text import format_examples

REPAIRED_MASK_DIRECTORY = ".masks"  # written by `fix`

_MASK_TERMS = (
    r"(?:masks?|segs?|segmentations?|gts?|ground[_ -]?truths?|labels?|annotations?|trimaps?"
    r"|gt(?:fine|coarse)(?:_[a-z]+)?)"
)
_MASK_SUFFIX = re.compile(rf"[_ .-]{_MASK_TERMS}(?:[_ -]?\d+)?$", re.IGNORECASE)
_MASK_PREFIX = re.compile(rf"(?:^|/){_MASK_TERMS}(?:[_ .-]?\d[^/]*|[_ .-][^/]+)?$", re.IGNORECASE)
_MASK_DIRECTORY = re.compile(
    rf"(?:^|(?<=/))(?:(?:[^/]*[_ -])?{_MASK_TERMS}(?:tr|ts|val|[_ -][^/]*)?"
    r"|[^/]*masks?|segmentation(?:class|object)[^/]*|ann_dir|(?:train|val|test)?annots?)/",
    re.IGNORECASE,
)
_IMAGE_DIRECTORY = re.compile(r"(^|/)(?:(?:jpeg|png)?images?(?:tr|ts|val)?|imgs?|img_dir)/", re.I)
_ROLE_WORD = re.compile(
    rf"(?<![a-z])(?:{_MASK_TERMS}|images?|imaging|imgs?|volumes?|sat|leftimg8bit)(?![a-z])"
)
# Other renderings of the same masks, in Pascal VOC, labelme and Cityscapes.
_AUXILIARY_MASK = re.compile(
    r"(^|/)Segmentation(Object[^/]*|Class(Visualization|Npy))/|_gt(Fine|Coarse)_(color|instance|labelTrain)"
)
_BINARY_TOLERANCE = 16  # gray levels from black or white, to allow for lossy compression
_MIN_BINARY_FRACTION = 0.9
_MIN_FLAT_FRACTION = 0.85  # of adjacent pixels that are equal, in a mask with a value per instance
_MAX_MODALITY_COUNT = 8  # images that share a mask


def separate_masks(
    root: Path, files: list[str], mask_directory: Path | None, log: LoadLog
) -> tuple[list[str], dict[str, tuple[str, ...]]]:
    """Return the files that are samples, and the absolute paths of each sample's masks.

    Masks are the files in `mask_directory`, or else are inferred from names and pixel values.
    """
    if mask_directory is None and (root / REPAIRED_MASK_DIRECTORY).is_dir():
        mask_directory = root / REPAIRED_MASK_DIRECTORY
    if mask_directory is None or mask_directory == root:
        mask_root, masks = root, _infer_mask_files(root, files)
    else:
        mask_root, masks = mask_directory, list_directory(mask_directory, log).images
    prefix = mask_root.relative_to(root) if mask_root.is_relative_to(root) else None
    mask_files = set() if prefix is None else {(prefix / mask).as_posix() for mask in masks}
    samples = [file for file in files if file not in mask_files]
    if not masks and mask_directory is None:
        return samples, {}
    auxiliary_masks = set(filter(_AUXILIARY_MASK.search, masks))
    if len(auxiliary_masks) < len(masks):
        masks = [mask for mask in masks if mask not in auxiliary_masks]
        log.add_exclusions("other renderings of the masks", sorted(auxiliary_masks))
    samples_by_mask = _match_masks_to_samples(root, samples, masks)
    if not samples_by_mask:
        if mask_directory is None:
            return files, {}
        raise InputError(
            f"No mask in {mask_directory} is named after an image "
            f"({format_examples(masks) or 'it holds none'}). "
            "Give each mask its image's name, with or without the suffix _mask."
        )
    masks_by_sample = defaultdict(list)
    for mask, matches in sorted(samples_by_mask.items()):
        for sample in matches:
            masks_by_sample[sample].append(str(mask_root / mask))
    log.add_message(
        f"Masks: {len(samples_by_mask):,} files for {len(masks_by_sample):,} of "
        f"{len(samples):,} images"
    )
    unmatched = (mask for mask in masks if mask not in samples_by_mask)
    log.add_exclusions("masks without an image", unmatched)
    return samples, {sample: tuple(paths) for sample, paths in masks_by_sample.items()}


def select_frame_masks(
    paths: list[str],
    masks: Mapping[str, tuple[str, ...]],
    summaries: Mapping[str, FileSummary],
    log: LoadLog,
) -> list[tuple[str, ...]]:
    """Return the masks of each of `paths`. A frame gets the same frame of a label volume.

    `masks` and `summaries` are keyed by file. A single mask applies to every frame.
    """
    frame_counts: dict[str, int] = {}
    frame_masks, mismatched = [], {}
    for file, index in map(split_frame_name, paths):
        selected = []
        for mask in masks.get(file, ()):
            if mask not in frame_counts:
                frame_counts[mask] = _count_mask_frames(mask)
            if frame_counts[mask] == 1:
                selected.append(mask)
            elif file in summaries and frame_counts[mask] == summaries[file].frame_count:
                selected.append(format_frame_name(mask, index))
            else:
                mismatched[mask] = Path(mask).name
        frame_masks.append(tuple(selected))
    log.add_exclusions("masks whose frame count differs from their image's", mismatched.values())
    return frame_masks


def _count_mask_frames(mask: str) -> int:
    """Return 1 for an unreadable mask, which is reported when it is decoded."""
    try:
        return 1 if get_image_suffix(mask) in SINGLE_FRAME_SUFFIXES else count_frames(mask)
    except UnreadableImageError:
        return 1


def _infer_mask_files(root: Path, files: list[str]) -> list[str]:
    """Select files by name and confirm by pixels, since `with_mask/` may be a class of faces."""
    stems = {file: remove_image_suffix(file) for file in files}
    masked_stems = {
        stem[: match.start()] for stem in stems.values() if (match := _MASK_SUFFIX.search(stem))
    }
    candidates = defaultdict(list)
    for file, stem in stems.items():
        # A wrapper such as `lung_segmentation/` holds the images too, which may be mostly black.
        innermost = _IMAGE_DIRECTORY.split(file)[-1]
        directory = ["", *_MASK_DIRECTORY.findall(innermost)][-1]
        is_named = bool(_MASK_SUFFIX.search(stem) or _MASK_PREFIX.search(stem))
        if is_named or (directory and stem not in masked_stems):
            candidates[directory, is_named].append(file)
    masks = [
        file
        for group in candidates.values()
        if all(map(_AUXILIARY_MASK.search, group)) or _has_mask_pixels(root, group)
        for file in group
    ]
    return sorted(masks) if len(masks) < len(files) else []


def _has_mask_pixels(root: Path, files: list[str]) -> bool:
    """Return whether most of a few evenly spaced files are binary images or label maps."""
    votes = []
    for file in files[:: max(len(files) // 3, 1)]:
        frame_count = _count_mask_frames(str(root / file))
        try:  # the first slice of an image volume may be blank
            pixels = read_stored_pixels(format_frame_name(str(root / file), frame_count // 2))
        except UnreadableImageError:
            continue
        levels = np.atleast_3d(pixels)[::2, ::2, :3].max(axis=2)
        binary_mask = (levels < _BINARY_TOLERANCE) | (levels > 255 - _BINARY_TOLERANCE)
        votes.append(
            (levels.dtype == np.uint8 and binary_mask.mean() > _MIN_BINARY_FRACTION)
            or len(np.unique(levels)) < min(MAX_CLASSES_PER_MASK, levels.size / 4)
            or (levels[:, 1:] == levels[:, :-1]).mean() > _MIN_FLAT_FRACTION
        )
    return sum(votes) > len(votes) / 2


def _match_masks_to_samples(
    root: Path, samples: list[str], masks: list[str]
) -> dict[str, list[str]]:
    """Pair by equal names or, if that fails for most masks, by another naming convention."""
    try:
        matches, ambiguity = _match_equal_names(root, samples, masks), None
    except InputError as error:
        matches, ambiguity = {}, error
    for get_sample_name, get_mask_name in (
        (_remove_role_words, _remove_role_words),  # volume-1 and segmentation-1
        (_remove_last_word, _remove_role_words),  # case1_t1 and case1_t2, and case1_seg
        (_remove_role_words, _remove_last_word),  # 0001 and 0001_L
        (lambda _: "", lambda _: ""),  # a directory per sample
    ):
        if len(matches) > len(masks) / 2:
            break
        shares_masks = get_sample_name is _remove_last_word
        other_matches = _match_keys(samples, masks, get_sample_name, get_mask_name, shares_masks)
        matches = other_matches if len(other_matches) > len(masks) / 2 else matches
    if ambiguity and not matches:
        raise ambiguity
    return matches


def _match_equal_names(root: Path, samples: list[str], masks: list[str]) -> dict[str, list[str]]:
    """Map each mask to the sample with the same name and the longest common path suffix."""
    sample_by_key = {_IMAGE_DIRECTORY.sub(r"\1", sample): sample for sample in samples}
    index = FileIndex(root, list(sample_by_key))
    sample_by_stem = {remove_image_suffix(sample): sample for sample in samples}
    stems = {mask: _MASK_SUFFIX.subn("", remove_image_suffix(mask)) for mask in masks}
    samples_by_mask = {  # the masks beside their images
        mask: [sample_by_stem[stem]]
        for mask, (stem, suffix_count) in stems.items()
        if suffix_count
        and stem in sample_by_stem
        and remove_image_suffix(mask) not in sample_by_stem
    }
    # Try the full name first, because an image's own name may end in a mask suffix.
    for suffix in (None, _MASK_SUFFIX):
        keys = {
            mask: _MASK_DIRECTORY.sub(
                "", suffix.sub("", remove_image_suffix(mask)) if suffix else mask
            )
            for mask in masks
            if mask not in samples_by_mask
        }
        matches = index.match_files(keys.values(), "the masks")
        samples_by_mask |= {
            mask: [sample_by_key[matches[key]]] for mask, key in keys.items() if key in matches
        }
    return samples_by_mask


def _match_keys(
    samples: list[str],
    masks: list[str],
    get_sample_name: Callable[[str], str],
    get_mask_name: Callable[[str], str],
    shares_masks: bool,
) -> dict[str, list[str]]:
    """Match derived names in parallel directories, or else within a split."""
    samples_by_key = defaultdict(list)
    for sample in samples:
        for key in _list_keys(sample, get_sample_name):
            samples_by_key[key].append(sample)
    samples_by_mask = {}
    for mask in masks:
        matches = next(filter(None, map(samples_by_key.get, _list_keys(mask, get_mask_name))), [])
        is_one_case = shares_masks and 0 < len(matches) <= _MAX_MODALITY_COUNT
        if len(matches) == 1 or (is_one_case and len(set(map(posixpath.dirname, matches))) == 1):
            samples_by_mask[mask] = matches
    return samples_by_mask


def _list_keys(file: str, get_name: Callable[[str], str]) -> list[tuple[str, str]]:
    directory, stem = posixpath.split(remove_image_suffix(file))
    name = get_name(stem.casefold())
    parallel_directory = _IMAGE_DIRECTORY.sub(r"\1", _MASK_DIRECTORY.sub("", f"{directory}/"))
    # The leading slash keeps a split's key apart from a directory's.
    split_keys = [(f"/{find_split_in_path(directory)}", name)] if name else []
    return [(parallel_directory.strip("/"), name), *split_keys]


def _remove_role_words(stem: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", _ROLE_WORD.sub("", stem)))


def _remove_last_word(stem: str) -> str:
    return _remove_role_words(stem).rpartition("_")[0]
