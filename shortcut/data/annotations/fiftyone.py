"""FiftyOne's image classification and detection exports: `labels.json` beside `data/`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shortcut.data.annotations.base import (
    AnnotationFormat,
    AnnotationSet,
    OutputImage,
    group_by_split,
)
from shortcut.data.annotations.documents import translate_parse_errors, write_json
from shortcut.data.annotations.geometry import Instance, normalize_box
from shortcut.data.annotations.sources import AnnotationSources


@dataclass(eq=False)
class FiftyOneFormat(AnnotationFormat):
    """`class_names` lists the classes of every file that was read."""

    class_names: list[str]
    name = "FiftyOne"

    def get_image_directory(self, split_directory: str) -> str:
        return f"{split_directory}/data"

    def write_files(self, directory: Path, images: Sequence[OutputImage]) -> None:
        indices = {name: index for index, name in enumerate(self.class_names)}
        for members in group_by_split(images).values():
            labels = {
                image.path.stem: [
                    each.record
                    | {"label": indices.get(each.class_name, each.class_name)}
                    | ({"bounding_box": _format_box(each.box)} if image.crop else {})
                    for each in image.crop_instances()
                ]
                for image in members
            }
            path = directory / members[0].path.parent.with_name("labels.json")
            write_json(path, {"classes": self.class_names or None, "labels": labels})


def read_fiftyone(sources: AnnotationSources) -> AnnotationSet | None:
    """Read every FiftyOne file of labels, or return None if there is none."""
    fiftyone, files, annotations = FiftyOneFormat([]), [], {}
    tags: dict[str, list[str]] = {}
    for file, document in sources.json_manifests.items():
        if "classes" not in document or not isinstance(document.get("labels"), dict):
            continue
        files.append(file)
        with translate_parse_errors(file):
            class_names = list(map(str, document["classes"] or ()))
            fiftyone.class_names = list(dict.fromkeys(fiftyone.class_names + class_names))
        for name, image in sources.match_names(document["labels"], file).items():
            instances, tags[image] = [], []
            if (target := document["labels"][name]) is None:
                continue
            with translate_parse_errors(f"{file}, image {name}"):
                for label in target if isinstance(target, list) else [target]:
                    record = label if isinstance(label, dict) else {"label": label}
                    class_name = _get_class_name(record["label"], class_names)
                    if "bounding_box" in record:
                        x, y, width, height = map(float, record["bounding_box"])
                        box = normalize_box((x, y, x + width, y + height), (1, 1))
                        instances.append(Instance(class_name, box, record))
                    else:
                        tags[image].append(class_name)
            annotations[image] = fiftyone.create_annotation(instances)
    return AnnotationSet(fiftyone, annotations, files, files[0], tags=tags) if annotations else None


def _get_class_name(label: Any, class_names: list[str]) -> str:
    if not (class_names and isinstance(label, int)):
        return str(label)
    if not 0 <= label < len(class_names):
        raise ValueError(f"the class index {label} is not among the listed classes")
    return class_names[label]


def _format_box(box: Sequence[float]) -> list[float]:
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]
