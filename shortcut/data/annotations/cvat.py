"""CVAT for images 1.1: one XML file of images, with their shapes and tags."""

import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import cv2
import numpy as np

from shortcut.data.annotations import rle
from shortcut.data.annotations.base import (
    AnnotationFormat,
    AnnotationSet,
    OutputImage,
    is_mostly_outlined,
)
from shortcut.data.annotations.documents import (
    read_xml,
    set_child_text,
    translate_parse_errors,
    write_xml,
)
from shortcut.data.annotations.geometry import (
    Instance,
    Size,
    create_ellipse,
    get_bounding_box,
    normalize_box,
    normalize_points,
    scale_coordinates,
)
from shortcut.data.annotations.sources import AnnotationSources
from shortcut.data.directories import find_split_in_path

_SHAPE_TAGS = ("box", "polygon", "polyline", "points", "ellipse", "mask")
_BOX_KEYS = ("xtl", "ytl", "xbr", "ybr")
_ELLIPSE_KEYS = ("cx", "cy", "rx", "ry")
_MASK_KEYS = ("left", "top", "width", "height")
_ROOT_TAG = re.compile(rb"<annotations[\s>]")


@dataclass(eq=False)
class CvatFormat(AnnotationFormat):
    """`labels` is the element that declares the classes and their attributes."""

    labels: Element | None
    name = "CVAT"

    def get_image_directory(self, split_directory: str) -> str:
        return f"images/{split_directory}"

    def write_files(self, directory: Path, images: Sequence[OutputImage]) -> None:
        document = Element("annotations")
        set_child_text(document, "version", "1.1")
        project = SubElement(SubElement(document, "meta"), "project")
        subsets = sorted({image.path.parent.name for image in images})
        set_child_text(project, "subsets", "\n".join(subsets))
        project.extend([] if self.labels is None else [deepcopy(self.labels)])
        for index, image in enumerate(images):
            source = image.annotation.record
            width, height = image.crop.output_size if image.crop else _get_declared_size(source)
            attributes = {"id": index, "name": image.path.name, "subset": image.path.parent.name}
            attributes |= {"width": width, "height": height}
            element = SubElement(document, "image", {k: str(v) for k, v in attributes.items()})
            if image.crop:
                element.extend(deepcopy(source.findall("tag")))
                element.extend(_format_shape(i, (width, height)) for i in image.crop_instances())
            else:
                element.extend(deepcopy(list(source)))
        write_xml(directory / "annotations.xml", document)


def read_cvat(sources: AnnotationSources) -> AnnotationSet | None:
    """Read every CVAT file of images, or return None if there is none."""
    sidecars = set(sources.match_sidecars(sources.listing.xml).values())
    cvat, files, splits, tags, annotations = CvatFormat(None), [], [], {}, {}
    for file in (file for file in sources.listing.xml if file not in sidecars):
        with translate_parse_errors(file):
            if not _ROOT_TAG.search((sources.root / file).read_bytes().replace(b"\0", b"")):
                continue
            document = read_xml(sources.root / file)
            elements_by_subset: dict[str, list[Element]] = {}
            for element in document.findall("image"):
                elements_by_subset.setdefault(element.get("subset", ""), []).append(element)
            for subset, elements in elements_by_subset.items():
                split = find_split_in_path(subset) or find_split_in_path(file)
                matches = sources.match_names((e.attrib["name"] for e in elements), file, split)
                for element in elements:
                    if image := matches.get(element.attrib["name"]):
                        instances = _parse_image(sources, file, image, element)
                        annotations[image] = cvat.create_annotation(instances, element)
                        tags[image] = [tag.attrib["label"] for tag in element.findall("tag")]
                        splits += [(image, split)] if split else []
            if elements_by_subset:
                files.append(file)
                cvat.labels = document.find("meta/*/labels") if cvat.labels is None else cvat.labels
    if not annotations:
        return None
    other_shapes = [
        shape.tag
        for annotation in annotations.values()
        for shape in annotation.record
        if shape.tag not in (*_SHAPE_TAGS, "tag")
    ]
    sources.log.add_count("CVAT shapes of a type that is not read", other_shapes)
    has_outlines = is_mostly_outlined(annotations.values())
    return AnnotationSet(cvat, annotations, files, files[0], splits, has_outlines, tags)


def _get_declared_size(element: Element) -> Size:
    return int(element.attrib["width"]), int(element.attrib["height"])


def _parse_image(
    sources: AnnotationSources, file: str, image: str, element: Element
) -> list[Instance]:
    with translate_parse_errors(f"{file}, image {element.attrib['name']}"):
        shapes = [shape for shape in element if shape.tag in _SHAPE_TAGS]
        size = sources.resolve_image_size(image, element.get("width"), element.get("height"))
        element.attrib |= {"width": str(size[0]), "height": str(size[1])}
        return [_parse_shape(shape, size) for shape in shapes]


def _parse_shape(shape: Element, size: Size) -> Instance:
    name, angle = shape.attrib["label"], float(shape.get("rotation", 0))
    if shape.tag == "mask":
        left, top, width, height = (int(shape.attrib[key]) for key in _MASK_KEYS)
        runs = np.array(shape.attrib["rle"].split(","), dtype=int)
        rle.validate_runs(runs, (height, width))
        if min(left, top) < 0 or size[0] * size[1] > rle.MAX_PIXELS:
            raise ValueError("a mask is outside the image, or the image is too large")
        box = normalize_box((left, top, left + width, top + height), size)
        load_bitmap = partial(_decode_mask, runs, (left, top, width, height), size)
        return Instance(name, box, shape, load_bitmap=load_bitmap)
    if shape.tag == "box":
        x0, y0, x1, y1 = corners = [float(shape.attrib[key]) for key in _BOX_KEYS]
        if not angle:
            return Instance(name, normalize_box(corners, size), shape)
        points = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])
    elif shape.tag == "ellipse":
        x, y, *radii = (float(shape.attrib[key]) for key in _ELLIPSE_KEYS)
        points = create_ellipse((x, y), radii)
    else:
        points = np.array(re.split("[,;]", shape.attrib["points"].strip(";")), dtype=float)
    if angle and shape.tag in ("box", "ellipse"):  # clockwise about the center
        matrix = cv2.getRotationMatrix2D(points.mean(axis=0).tolist(), -angle, 1)
        points = cv2.transform(points[None], matrix)[0]
    points = normalize_points(points, size)
    if shape.tag in ("polyline", "points"):
        keypoints = np.column_stack([points, np.ones(len(points))])
        return Instance(name, get_bounding_box(points), shape, keypoints=keypoints)
    return Instance(name, get_bounding_box(points), shape, (points,))


def _decode_mask(runs: np.ndarray, region: Sequence[int], size: Size) -> np.ndarray:
    left, top, width, height = region
    bitmap = np.zeros(size[::-1], dtype=bool)
    target = bitmap[top : top + height, left : left + width]
    target[:] = rle.decode_runs(runs, (height, width), "C")[: target.shape[0], : target.shape[1]]
    return bitmap


def _format_shape(instance: Instance, size: Size) -> Element:
    """Return the shape with its new geometry. Ellipses and rotated boxes become polygons."""
    shape = deepcopy(instance.record)
    for key in (*_BOX_KEYS, *_ELLIPSE_KEYS, "rotation"):
        shape.attrib.pop(key, None)
    values: dict[str, object]
    if instance.load_bitmap:
        bitmap = instance.load_bitmap()
        left, top, width, height = region = cv2.boundingRect(bitmap.astype(np.uint8))
        runs = rle.encode_runs(bitmap[top : top + height, left : left + width], "C")
        values = dict(zip(_MASK_KEYS, region, strict=True)) | {"rle": ", ".join(map(str, runs))}
    elif len(points := instance.get_vertices()):
        shape.tag = "polygon" if instance.polygons else shape.tag
        pairs = np.reshape(scale_coordinates(points, size), (-1, 2)).tolist()
        values = {"points": ";".join(f"{x},{y}" for x, y in pairs)}
    else:
        values = dict(zip(_BOX_KEYS, scale_coordinates(instance.box, size), strict=True))
    shape.attrib |= {key: str(value) for key, value in values.items()}
    return shape
