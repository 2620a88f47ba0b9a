"""Pascal VOC: an XML file per image, and split lists under ImageSets."""

import posixpath
import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from shortcut.data.annotations.base import (
    Annotation,
    AnnotationFormat,
    AnnotationSet,
    OutputImage,
    group_by_split,
)
from shortcut.data.annotations.documents import (
    get_child_text,
    read_xml,
    set_child_text,
    translate_parse_errors,
    write_xml,
)
from shortcut.data.annotations.geometry import Instance, Size, normalize_box, scale_coordinates
from shortcut.data.annotations.sources import AnnotationSources
from shortcut.data.directories import parse_split_name
from shortcut.data.load_log import LoadLog
from shortcut.utils.files import write_atomically

IMAGE_DIRECTORY = "JPEGImages"
_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
_UNTRANSFORMED_TAGS = ("part", "point", "polygon")  # an object's other geometry
_IMAGE_SET = re.compile(r"(?:^|/)ImageSets/(?:([^/]+)/)?([^/]+)\.txt$", re.IGNORECASE)


class VocFormat(AnnotationFormat):
    name = "Pascal VOC"
    keeps_jpeg = True

    def get_image_directory(self, split_directory: str) -> str:
        return IMAGE_DIRECTORY

    def write_files(self, directory: Path, images: Sequence[OutputImage]) -> None:
        for image in images:
            document = Element("annotation")
            source = image.annotation.record
            document.extend(deepcopy(each) for each in source if each.tag not in ("object", "path"))
            set_child_text(document, "folder", IMAGE_DIRECTORY)
            set_child_text(document, "filename", image.path.name)
            if image.crop:
                _set_size(document, image.crop.output_size)
            for instance in image.crop_instances():
                document.append(element := deepcopy(instance.record))
                if image.crop:
                    _set_box(element, scale_coordinates(instance.box, image.crop.output_size))
            write_xml(directory / "Annotations" / f"{image.path.stem}.xml", document)
        write_image_sets(directory / "ImageSets/Main", images)


def write_image_sets(directory: Path, images: Sequence[OutputImage]) -> None:
    """Write a list of image names for each split, and trainval.txt."""
    image_sets = group_by_split(image for image in images if image.split)
    image_sets["trainval"] = [*image_sets.get("train", ()), *image_sets.get("val", ())]
    for name, members in image_sets.items():
        if members:
            lines = (f"{image.path.stem}\n" for image in members)
            write_atomically(directory / f"{name}.txt", "".join(lines))


def read_voc(sources: AnnotationSources) -> AnnotationSet | None:
    """Read the XML files that are named after images, or return None if none has a box."""
    voc, annotations, files = VocFormat(), {}, []
    for image, file in sources.match_sidecars(sources.listing.xml).items():
        with translate_parse_errors(file):
            content = (sources.root / file).read_bytes().replace(b"\0", b"")  # also UTF-16
            if b"<annotation" in content or not content.strip():
                document = read_xml(sources.root / file)
                # The LabelMe web tool has the same root and objects, but no boxes.
                if document.tag == "annotation" and document.find("imagesize") is None:
                    annotations[image] = _parse_document(sources, voc, image, document)
                    files.append(file)
    has_objects = any(annotation.instances for annotation in annotations.values())
    return AnnotationSet(voc, annotations, files) if has_objects else None


def select_image_sets(text_files: list[str], is_segmentation: bool, log: LoadLog) -> list[str]:
    """Drop the lists under ImageSets that are per class, or for another of VOC's challenges."""
    matches = {file: match for file in text_files if (match := _IMAGE_SET.search(file))}
    split_lists = {file: match for file, match in matches.items() if parse_split_name(match[2], {})}
    for challenge in ("segmentation", "main")[not is_segmentation :]:
        selected = {f for f, match in split_lists.items() if (match[1] or "").lower() == challenge}
        if selected:
            directory = posixpath.dirname(min(selected))
            unused = [file for file in matches if file not in selected]
            log.add_count(
                f"Image sets that are not used, besides the splits in {directory}", unused
            )
            return [file for file in text_files if file in selected or file not in matches]
    return text_files


def _parse_document(
    sources: AnnotationSources, voc: VocFormat, image: str, document: Element
) -> Annotation:
    width, height = (document.findtext(f"size/{tag}", "").strip() for tag in ("width", "height"))
    size = sources.resolve_image_size(image, width, height)
    instances = []
    for element in document.findall("object"):
        box = normalize_box(
            (get_child_text(element, f"bndbox/{tag}") for tag in _CORNER_TAGS), size
        )
        instances.append(Instance(get_child_text(element, "name"), box, element))
    return voc.create_annotation(instances, document)


def _set_size(document: Element, size: Size) -> None:
    element = document.find("size")
    element = SubElement(document, "size") if element is None else element
    set_child_text(element, "width", size[0])
    set_child_text(element, "height", size[1])


def _set_box(element: Element, box: Sequence[float]) -> None:
    """Set the box in whole pixels, at least one wide and high, and remove the other geometry."""
    element[:] = [child for child in element if child.tag not in _UNTRANSFORMED_TAGS]
    x1, y1 = (max(round(value), 1) for value in box[2:])
    corners = min(round(box[0]), x1 - 1), min(round(box[1]), y1 - 1), x1, y1
    for tag, value in zip(_CORNER_TAGS, corners, strict=True):
        set_child_text(element, f"bndbox/{tag}", value)
