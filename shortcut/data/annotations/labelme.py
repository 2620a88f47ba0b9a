"""LabelMe: a JSON file of shapes per image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shortcut.data.annotations.base import (
    AnnotationFormat,
    AnnotationSet,
    OutputImage,
    is_mostly_outlined,
)
from shortcut.data.annotations.documents import read_json, translate_parse_errors, write_json
from shortcut.data.annotations.geometry import (
    Instance,
    Size,
    create_ellipse,
    get_bounding_box,
    normalize_points,
    scale_coordinates,
)
from shortcut.data.annotations.sources import AnnotationSources

_BOX_TYPES = ("rectangle", "mask")  # a mask's points are its box
_OPEN_TYPES = ("line", "linestrip", "point", "points")


class LabelMeFormat(AnnotationFormat):
    name = "LabelMe"

    def get_image_directory(self, split_directory: str) -> str:
        return split_directory

    def write_files(self, directory: Path, images: Sequence[OutputImage]) -> None:
        for image in images:
            document = image.annotation.record | {"imagePath": image.path.name}
            if image.crop:
                width, height = size = image.crop.output_size
                document |= {"imageWidth": int(width), "imageHeight": int(height)}
                document["shapes"] = [_format_shape(each, size) for each in image.crop_instances()]
            write_json(directory / image.path.with_suffix(".json"), document)


def read_labelme(sources: AnnotationSources) -> AnnotationSet | None:
    """Read the JSON files that are named after images, or return None if none has a shape."""
    labelme, annotations, files = LabelMeFormat(), {}, []
    for image, file in sources.match_sidecars(sources.listing.json).items():
        with translate_parse_errors(file):
            if b'"shapes"' not in (sources.root / file).read_bytes():
                continue
            # The embedded copy of the image is large, and would undo any repair.
            document = read_json(sources.root / file) | {"imageData": None}
            declared_size = document.get("imageWidth"), document.get("imageHeight")
            size = sources.resolve_image_size(image, *declared_size)
            instances = [_parse_shape(shape, size) for shape in document["shapes"]]
        annotations[image] = labelme.create_annotation(instances, document)
        files.append(file)
    if not any(annotation.instances for annotation in annotations.values()):
        return None
    has_outlines = is_mostly_outlined(annotations.values())
    return AnnotationSet(labelme, annotations, files, has_outlines=has_outlines)


def _parse_shape(shape: dict[str, Any], size: Size) -> Instance:
    name, kind, points = str(shape["label"]), shape.get("shape_type"), shape["points"]
    if kind == "circle":
        center, edge = np.array(points, dtype=float)
        points = create_ellipse(center, [np.linalg.norm(edge - center)] * 2)
    points = normalize_points(points, size)
    box = get_bounding_box(points)
    if kind in _OPEN_TYPES:
        return Instance(name, box, shape, keypoints=np.column_stack([points, np.ones(len(points))]))
    return Instance(name, box, shape, () if kind in _BOX_TYPES else (points,))


def _format_shape(instance: Instance, size: Size) -> dict[str, Any]:
    """Return the shape with its new geometry. Circles become polygons, and masks rectangles."""
    vertices = instance.get_vertices()
    points = scale_coordinates(vertices if len(vertices) else instance.box, size)
    shape = instance.record | {"points": np.reshape(points, (-1, 2)).tolist()}
    if instance.polygons:
        return shape | {"shape_type": "polygon"}
    return shape if len(vertices) else shape | {"shape_type": "rectangle", "mask": None}
