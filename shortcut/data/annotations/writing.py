"""Write a dataset's annotations in their own format, for new paths, splits and crops."""

import posixpath
import shutil
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path, PurePosixPath

import pandas as pd

from shortcut.data.annotations.base import AnnotationFormat, OutputImage
from shortcut.data.annotations.geometry import Crop
from shortcut.data.annotations.subjects import get_annotations
from shortcut.data.dataset import Dataset
from shortcut.data.frames import get_declared_groups
from shortcut.exceptions import InputError
from shortcut.io.formats import (
    JPEG_SUFFIXES,
    get_image_suffix,
    remove_image_suffix,
    split_frame_name,
)
from shortcut.io.tables import write_table
from shortcut.utils.staging import stage_directory

TABLE_NAME = "images.csv"
_UNASSIGNED_DIRECTORY = "unassigned"


def create_image_paths(data: Dataset, suffix: str | None = None) -> list[str]:
    """Return a new path for each image, in the format's layout for `data.images["split"]`.

    Parameters
    ----------
    data : Dataset
        The images to write, with their new splits. It must satisfy `has_annotations`.
    suffix : str, optional
        The suffix of re-encoded images, such as ".png". It does not apply to files of several
        frames, or to a JPEG in a format whose loaders assume JPEG.

    Returns
    -------
    list of str
        Relative paths; `file#index` for a frame. No two files have the same stem.
    """
    annotation_format, images = _get_format(data), data.images
    split_directories = {"": _UNASSIGNED_DIRECTORY}
    if images["path"].str.contains(r"(?:^|/)valid/").any():  # trainers of Roboflow exports need it
        split_directories["val"] = "valid"
    used_stems: set[str] = set()
    new_files: dict[tuple[str, str], str] = {}
    paths = []
    for path, split in zip(images["path"], images["split"], strict=True):
        file, index = split_frame_name(path)
        if (file, split) not in new_files:
            new_suffix = file.removeprefix(remove_image_suffix(file))
            keeps_jpeg = annotation_format.keeps_jpeg and get_image_suffix(file) in JPEG_SUFFIXES
            if suffix and index is None and not keeps_jpeg:
                new_suffix = suffix
            directory = annotation_format.get_image_directory(split_directories.get(split, split))
            new_files[file, split] = f"{directory}/{_reserve_stem(file, used_stems)}{new_suffix}"
        paths.append(new_files[file, split] + ("" if index is None else f"#{index}"))
    return paths


def write_annotations(
    data: Dataset, directory: Path, paths: Sequence[str], crops: Sequence[Crop | None] | None = None
) -> None:
    """Write the annotation files, and any config and split lists, under `directory`.

    Parameters
    ----------
    data : Dataset
        As given to `create_image_paths`.
    directory : Path
        The root of the new dataset. The caller writes the images.
    paths : sequence of str
        The result of `create_image_paths`.
    crops : sequence of Crop or None, optional
        How each image was cropped and resized. Objects are clipped, and dropped if outside.
        Without a crop, the coordinates and masks are copied exactly.
    """
    images: dict[str, OutputImage] = {}
    crops = crops or [None] * len(data)
    rows = zip(paths, data.images["split"], get_annotations(data), crops, strict=True)
    for path, split, annotation, crop in rows:
        file, index = split_frame_name(path)
        crop = None if crop is None or crop.is_identity else crop
        if crop and index is not None:
            raise ValueError(f"crops must be None for the frame {path}: its file is kept whole")
        if annotation:
            images[file] = OutputImage(PurePosixPath(file), split, annotation, crop)
    _get_format(data).write_files(directory, list(images.values()))


def export_dataset(data: Dataset, output_directory: str | Path) -> Path:
    """Copy the images that are in a split to a new or empty directory, with their annotations.

    images.csv keeps the patient IDs and the tables' columns. Returns the absolute directory.
    """
    root = data.root
    assert root is not None
    output_directory = Path(output_directory).expanduser().resolve()
    if output_directory.is_relative_to(root):
        raise InputError(f"{output_directory} is inside the dataset. Choose another directory.")
    data = data.take((data.images["split"] != "").to_numpy())
    paths = create_image_paths(data)
    files = [split_frame_name(path)[0] for path in paths]
    sources = dict(zip(files, data.images["path"], strict=True))
    with stage_directory(output_directory) as directory:
        for file, source in sources.items():
            (directory / file).parent.mkdir(parents=True, exist_ok=True)
            # A hard link would let a trainer that rewrites corrupt JPEGs change the originals.
            shutil.copyfile(root / split_frame_name(source)[0], directory / file)
        write_annotations(data, directory, paths)
        write_table(directory / TABLE_NAME, _create_table(data, files))
    return output_directory


def _create_table(data: Dataset, files: list[str]) -> pd.DataFrame:
    """Return a row per file. Its labels are in the annotations."""
    groups = data.export_groups(get_declared_groups(data))
    table = pd.DataFrame({"path": files, "split": data.images["split"], "group": groups})
    table = table.join(data.images[["time", "outcome_time"]].dropna(axis=1, how="all"))
    table = table.join(data.columns.drop(columns=list(table), errors="ignore"))
    return table.drop_duplicates("path")


def _get_format(data: Dataset) -> AnnotationFormat:
    annotation = next(filter(None, get_annotations(data)), None)
    if annotation is None:
        raise InputError("No annotated image is left to write.")
    return annotation.format


def _reserve_stem(file: str, used_stems: set[str]) -> str:
    """Return the file's stem or, if that is in `used_stems`, one with its directory or a number."""
    directory, stem = posixpath.split(remove_image_suffix(file))
    prefixed = [f"{posixpath.basename(directory)}_{stem}"] if directory else []
    numbers = count(len(used_stems))  # starting at 2 would be quadratic in a name's repeats
    candidates = chain([stem], prefixed, (f"{stem}_{number}" for number in numbers))
    # Some file systems ignore case.
    stem = next(candidate for candidate in candidates if candidate.casefold() not in used_stems)
    used_stems.add(stem.casefold())
    return stem
