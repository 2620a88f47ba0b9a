"""YOLO: a text file per image, with a data.yaml (Ultralytics) or a list of names (Darknet)."""

import fnmatch
import math
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from shortcut.data.annotations.base import (
    AnnotationFormat,
    AnnotationSet,
    OutputImage,
    is_mostly_outlined,
)
from shortcut.data.annotations.documents import (
    PARSE_ERRORS,
    read_lines,
    read_yaml,
    translate_parse_errors,
)
from shortcut.data.annotations.geometry import Instance, Size, get_bounding_box
from shortcut.data.annotations.sources import AnnotationSources
from shortcut.data.directories import find_split_in_path, parse_split_name
from shortcut.data.file_index import normalize_path
from shortcut.data.labels import MAX_CLASSES
from shortcut.exceptions import InputError
from shortcut.io.tables import read_text
from shortcut.utils.files import write_atomically
from shortcut.utils.text import format_examples

_CONFIG_NAMES = ("data", "dataset")
_CONFIG_KEY = re.compile(rb"^(names|nc)\s*:", re.MULTILINE)
_NAME_LIST = re.compile(r"(^|/)((classes|labels)\.txt|[^/]*\.names|_darknet\.labels)$")
_SNIFFED_FILE_COUNT = 5
_MAX_FRACTION = 2  # exporters overshoot 1 slightly; a larger coordinate is in pixels


@dataclass(eq=False)
class YoloFormat(AnnotationFormat):
    """`class_names` is empty if no file lists them; then a class is named by its index."""

    class_names: dict[int, str]
    keypoint_shape: tuple[int, ...] = ()
    extra_config: dict[str, Any] = field(default_factory=dict)
    is_oriented: bool = False  # every object is a rotated box of four vertices
    name = "YOLO"

    def parse_line(self, line: str) -> Instance:
        """Parse `class x y w h`, optionally with keypoints or a score, or `class x y x y ...`."""
        class_index, *values = map(float, line.split())
        if not (class_index.is_integer() and 0 <= class_index < MAX_CLASSES):
            raise ValueError(f"{class_index:g} is not a class index")
        if self.class_names and class_index not in self.class_names:
            raise ValueError(f"the class index {class_index:g} is not among the listed names")
        name = self.class_names.get(int(class_index), str(int(class_index)))
        keypoint_value_count = math.prod(self.keypoint_shape) if self.keypoint_shape else 0
        if len(values) < 4 + keypoint_value_count:
            raise ValueError(f"it has {len(values) + 1} values, not {5 + keypoint_value_count}")
        is_polygon = len(values) > 5 and not self.keypoint_shape
        if is_polygon and len(values) % 2:
            raise ValueError("a polygon has an odd number of coordinates; keypoints need kpt_shape")
        if not all(abs(value) <= _MAX_FRACTION for value in (values if is_polygon else values[:4])):
            raise ValueError("the coordinates must be fractions of the image size, from 0 to 1")
        if is_polygon:
            polygon = np.reshape(values, (-1, 2))
            return Instance(name, get_bounding_box(polygon), line, (polygon,))
        x, y, width, height = values[:4]
        keypoints = None
        if self.keypoint_shape:
            keypoints = np.reshape(values[4 : 4 + keypoint_value_count], self.keypoint_shape)
            if keypoints.shape[1] == 2:
                keypoints = np.column_stack([keypoints, keypoints.any(axis=1)])
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return Instance(name, box, line, keypoints=keypoints)

    def get_image_directory(self, split_directory: str) -> str:
        return f"{split_directory}/images"

    def write_files(self, directory: Path, images: Sequence[OutputImage]) -> None:
        for image in images:
            lines = (
                self._format_line(each, image.crop.output_size) if image.crop else each.record
                for each in image.crop_instances()
            )
            label_path = image.path.parent.with_name("labels") / f"{image.path.stem}.txt"
            write_atomically(directory / label_path, "".join(f"{line}\n" for line in lines))
        # Ultralytics requires train and val. Without `path`, they are relative to the config.
        config: dict[str, Any] = {"train": None, "val": None}
        config |= {image.split: str(image.path.parent) for image in images if image.split}
        names = [self.class_names.get(i, str(i)) for i in range(max(self.class_names) + 1)]
        config |= {"nc": len(names), "names": names, **self.extra_config}
        write_atomically(directory / "data.yaml", yaml.safe_dump(config, sort_keys=False))

    def _format_line(self, instance: Instance, size: Size) -> str:
        x0, y0, x1, y1 = instance.box
        values = [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]
        if instance.polygons:
            (polygon,) = instance.polygons
            if self.is_oriented and len(polygon) != 4:
                rectangle = cv2.minAreaRect((polygon * size).astype(np.float32))
                polygon = (cv2.boxPoints(rectangle) / size).clip(0, 1)
            values = polygon.ravel().tolist()
        if instance.keypoints is not None:
            values += instance.keypoints[:, : self.keypoint_shape[1]].ravel().tolist()
        return " ".join([instance.record.split()[0], *(f"{value:.6f}" for value in values)])


def read_yolo(sources: AnnotationSources, require_config: bool) -> AnnotationSet | None:
    """Read the label files that are named after images, or return None if there are none."""
    configs = _read_configs(sources)
    if require_config and not configs:
        return None
    name_lists = list(filter(_NAME_LIST.search, sources.listing.text))
    label_files = sources.match_sidecars(f for f in sources.listing.text if f.endswith(".txt"))
    if not label_files or not (configs or _has_yolo_lines(sources.root, label_files)):
        return None
    manifest = next(iter(configs or name_lists), "")
    with translate_parse_errors(manifest):
        config = configs[manifest] if configs else {}
        if manifest and not configs:
            config = {"names": read_lines(sources.root / manifest)}
        yolo = _create_format(config, (sources.root / manifest).parent)
        splits, split_lists = _read_splits(sources, manifest, config)
    annotations = {
        image: yolo.create_annotation(_read_label_file(yolo, sources.root, file))
        for image, file in label_files.items()
    }
    instances = [each for annotation in annotations.values() for each in annotation.instances]
    yolo.is_oriented = all(each.polygons and len(each.polygons[0]) == 4 for each in instances)
    if not yolo.class_names:
        yolo.class_names = {int(each.class_name): each.class_name for each in instances} or {0: "0"}
        sources.log.add_message("No data.yaml or classes.txt names the YOLO classes")

    # As in Ultralytics, no label file means no objects, unless the whole directory lacks them.
    annotated_directories = set(map(posixpath.dirname, label_files))
    background_images = [
        image
        for image in sources.images
        if image not in annotations and posixpath.dirname(image) in annotated_directories
    ]
    sources.log.add_count(
        "Images without a label file, read as having no objects", background_images
    )
    annotations |= dict.fromkeys(background_images, yolo.create_annotation(()))
    files = [*label_files.values(), *configs, *name_lists, *split_lists]
    return AnnotationSet(
        yolo, annotations, files, manifest, splits, is_mostly_outlined(annotations.values())
    )


def _read_configs(sources: AnnotationSources) -> dict[str, dict[str, Any]]:
    """Return the dataset configs by path, starting with the one to use."""
    configs = {}
    for file in sorted(
        sources.listing.yaml, key=lambda file: (Path(file).stem not in _CONFIG_NAMES, len(file))
    ):
        with translate_parse_errors(file):
            if _CONFIG_KEY.search((sources.root / file).read_bytes().removeprefix(b"\xef\xbb\xbf")):
                config = read_yaml(sources.root / file)
                if "backbone" not in config:  # a model's config has `nc` too
                    configs[file] = config
    first, *others = configs or [""]
    for file in others:
        is_other_dataset = Path(file).name == Path(first).name
        if is_other_dataset and configs[file].get("names") != configs[first].get("names"):
            raise InputError(
                f"{first} and {file} list different classes. Give the directory of one dataset, "
                "or skip the other with `exclude=`."
            )
    sources.log.add_count(f"YOLO configs that are not used, besides {first}", others)
    return configs


def _create_format(config: dict[str, Any], directory: Path) -> YoloFormat:
    names = config.get("names") or list(map(str, range(min(int(config.get("nc", 0)), MAX_CLASSES))))
    if isinstance(names, str):  # YOLOv3 gives the path of a list
        names = read_lines(directory / posixpath.basename(normalize_path(names)))
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    class_names = {int(index): name.strip() for index, name in pairs}
    if not all(0 <= index < MAX_CLASSES for index in class_names):
        raise ValueError(f"a class index is not between 0 and {MAX_CLASSES:,}")
    extra_config = {
        key: list(map(int, config[key])) for key in ("kpt_shape", "flip_idx") if config.get(key)
    }
    return YoloFormat(class_names, tuple(extra_config.get("kpt_shape", ())), extra_config)


def _has_yolo_lines(root: Path, label_files: dict[str, str]) -> bool:
    """Return whether most of the first non-empty files start with a YOLO line."""
    votes = []
    files = (file for file in label_files.values() if (root / file).is_file())
    for file in islice((f for f in files if (root / f).stat().st_size > 2), _SNIFFED_FILE_COUNT):
        try:
            YoloFormat({}).parse_line(read_lines(root / file)[0])
            votes.append(True)
        except PARSE_ERRORS:
            votes.append(False)
    return sum(votes) > len(votes) / 2


def _read_label_file(yolo: YoloFormat, root: Path, file: str) -> list[Instance]:
    with translate_parse_errors(file):
        lines = read_text(root / file).splitlines()
    instances = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            with translate_parse_errors(f"{file}, line {number}"):
                instances.append(yolo.parse_line(line.strip()))
    return instances


def _read_splits(
    sources: AnnotationSources, manifest: str, config: dict[str, Any]
) -> tuple[list[tuple[str, str]], list[str]]:
    """Return (image, split) for each split entry of `config`, and the lists that were read."""
    splits, split_lists = [], []
    for key, entries in config.items():
        if not (split := parse_split_name(key, {})) or entries in ("", "null", "~"):
            continue
        for entry in [entries] if isinstance(entries, str) else entries:
            images: list[str] = []
            for path in _list_entry_paths(manifest, config.get("path", ""), entry):
                if path.endswith(".txt") and path in sources.listing.text:
                    names = read_lines(sources.root / path)
                    images = list(sources.match_names(names, path, split).values())
                    split_lists.append(path)
                else:
                    is_glob = "*" in path
                    images = sources.images_by_directory.get(path, [])
                    images = fnmatch.filter(sources.images, path) if is_glob else images
                if images:
                    break
            else:
                sources.log.add_message(
                    f"The {key} entry of {manifest} ({format_examples([entry])}) names no image"
                )
            splits += [(image, split) for image in images]
    return splits, split_lists


def _list_entry_paths(manifest: str, dataset_path: str, entry: str) -> list[str]:
    """Return what a split entry may mean, relative to the root and most specific first.

    Configs are often written for another machine or working directory, so leading directories
    are dropped one by one, except a directory that names the split.
    """
    parts = normalize_path(posixpath.join(dataset_path, entry)).strip("/").split("/")
    split_indices = [index for index, part in enumerate(parts) if find_split_in_path(part)]
    paths = (
        posixpath.normpath(posixpath.join(directory, *parts[start:]))
        for start in range(max(split_indices, default=len(parts) - 1) + 1)
        for directory in (posixpath.dirname(manifest), "")
    )
    return ["" if path == "." else path for path in paths]
