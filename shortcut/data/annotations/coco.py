"""COCO: JSON files of images, categories and annotations, with boxes, polygons or RLE masks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from shortcut.data.annotations import rle
from shortcut.data.annotations.base import (
    Annotation,
    AnnotationFormat,
    AnnotationSet,
    OutputImage,
    group_by_split,
    is_mostly_outlined,
)
from shortcut.data.annotations.documents import translate_parse_errors, write_json
from shortcut.data.annotations.geometry import (
    Instance,
    Size,
    get_bitmap_box,
    get_bounding_box,
    normalize_box,
    normalize_points,
    scale_coordinates,
)
from shortcut.data.annotations.sources import MISSING_IMAGES, AnnotationSources
from shortcut.data.columns import ANNOTATION_SPLIT, FILE
from shortcut.data.directories import find_split_in_path
from shortcut.data.split_lists import concatenate_parts

type Record = dict[str, Any]

ROBOFLOW_FILE_NAME = "_annotations.coco.json"
# These would name the original file.
_SOURCE_KEYS = frozenset({"path", "coco_url", "flickr_url"})


@dataclass(eq=False)
class CocoFormat(AnnotationFormat):
    """`header` holds `info` and `licenses`. With `is_roboflow`, the JSON is beside its images."""

    header: Record
    is_roboflow: bool
    categories: dict[Any, Record] = field(default_factory=dict)
    name = "COCO"

    def merge_categories(self, categories: list[Record]) -> dict[Any, Record]:
        """Add one file's categories, and map its IDs to the merged ones. Files may number apart."""
        categories_by_name = {each["name"]: each for each in self.categories.values()}
        merged = {}
        for category in categories:
            match = self.categories.get(category["id"])
            if match is None or match["name"] != category["name"]:
                is_free = match is None
                match = categories_by_name.get(category["name"])
                if match is None:
                    match = category | {
                        "id": category["id"] if is_free else max(self.categories) + 1
                    }
                    self.categories[match["id"]] = match
            merged[str(category["id"])] = match
        return merged

    def get_image_directory(self, split_directory: str) -> str:
        return split_directory if self.is_roboflow else f"images/{split_directory}"

    def write_files(self, directory: Path, images: Sequence[OutputImage]) -> None:
        # The IDs are renumbered because those of different source files collide.
        image_ids, instance_ids = count(1), count(1)
        for members in group_by_split(images).values():
            image_records, instance_records = [], []
            for image, image_id in zip(members, image_ids, strict=False):
                record = {k: v for k, v in image.annotation.record.items() if k not in _SOURCE_KEYS}
                if image.crop:
                    record["width"], record["height"] = map(int, image.crop.output_size)
                image_records.append(record | {"id": image_id, "file_name": image.path.name})
                instance_records += [
                    instance.record
                    | (_format_geometry(instance, image.crop.output_size) if image.crop else {})
                    | {"id": next(instance_ids), "image_id": image_id}
                    for instance in image.crop_instances()
                ]
            image_directory = members[0].path.parent
            path = f"annotations/instances_{image_directory.name}.json"
            write_json(
                directory / (image_directory / ROBOFLOW_FILE_NAME if self.is_roboflow else path),
                self.header
                | {"categories": list(self.categories.values())}
                | {"images": image_records, "annotations": instance_records},
            )


def read_coco(sources: AnnotationSources) -> AnnotationSet | None:
    """Read every COCO file of objects, or return None if there is none."""
    documents = {file: value for file, value in sources.json_manifests.items() if _is_coco(value)}
    if not any(document.get("annotations") for document in documents.values()):
        return None
    # A later file may repeat an earlier one: all.json, or person_keypoints_val2017.json.
    files = sorted(documents, key=lambda f: (not find_split_in_path(f), "instances" not in f))
    first = documents[files[0]]
    header = {"info": first.get("info") or {}, "licenses": first.get("licenses") or []}
    coco = CocoFormat(header, is_roboflow=files[0].endswith(ROBOFLOW_FILE_NAME))
    annotations: dict[str, Annotation] = {}
    tags: dict[str, list[str]] = {}
    images_by_split: dict[str, set[str]] = defaultdict(set)
    parts = {}
    for file in files:
        split = find_split_in_path(file)
        with translate_parse_errors(file):
            found, found_tags = _read_document(sources, coco, file, documents[file], split)
        if found and found.keys() <= (images_by_split[split] if split else annotations.keys()):
            continue
        images_by_split[split].update(found)
        parts[file] = pd.DataFrame({FILE: list(found), ANNOTATION_SPLIT: split}, dtype=str)
        is_withheld = not documents[file].get("annotations") and split not in ("train", "val")
        if not is_withheld:
            annotations |= {image: found[image] for image in found if image not in annotations}
            tags |= {image: found_tags[image] for image in found if image not in tags}
    rows = concatenate_parts(list(parts.items()), ANNOTATION_SPLIT, "`exclude=` for the others")
    splits = [(image, split) for image, split in rows.to_numpy() if split]
    has_outlines = is_mostly_outlined(annotations.values())
    return AnnotationSet(coco, annotations, list(parts), files[0], splits, has_outlines, tags)


def _is_coco(document: Record) -> bool:
    """Captions and panoptic segments have the same top-level keys, but no `category_id`."""
    records = document.get("annotations") or []
    if not (isinstance(document.get("images"), list) and isinstance(records, list)):
        return False
    if not records:
        return "categories" in document
    return any(isinstance(record, dict) and "category_id" in record for record in records)


def _read_document(
    sources: AnnotationSources, coco: CocoFormat, file: str, document: Record, split: str
) -> tuple[dict[str, Annotation], dict[str, list[str]]]:
    """Return each image's objects, and its categories without geometry, as in iNaturalist."""
    categories = coco.merge_categories(document["categories"])
    records_by_image_id = defaultdict(list)
    for record in document.get("annotations") or []:
        records_by_image_id[str(record["image_id"])].append(record)
    image_records = {str(record["id"]): record for record in document["images"]}
    if len(image_records) < len(document["images"]):
        raise ValueError("several images have the same id")
    orphan_ids = sorted(records_by_image_id.keys() - image_records.keys())
    orphans = (f"image_id {image_id} in {file}" for image_id in orphan_ids)
    sources.log.add_exclusions(MISSING_IMAGES, orphans)
    names = {  # LVIS has only the URL
        image_id: record.get("file_name") or record.get("coco_url") or record["file_name"]
        for image_id, record in image_records.items()
    }
    matches = sources.match_names(names.values(), file, split)
    instances: dict[str, list[Instance]] = defaultdict(list)
    tags: dict[str, list[str]] = {}
    records = {}
    for image_id, record in image_records.items():
        if (image := matches.get(names[image_id])) is None:
            continue
        size = sources.resolve_image_size(image, record.get("width"), record.get("height"))
        records[image] = record | {"width": size[0], "height": size[1]}
        tags.setdefault(image, [])
        for each in records_by_image_id[image_id]:
            with translate_parse_errors(f"{file}, annotation {each.get('id', '')}".rstrip()):
                if (category := categories.get(str(each["category_id"]))) is None:
                    raise ValueError(
                        f"the category_id {each['category_id']} is not among the categories"
                    )
                each["category_id"] = category["id"]
                if each.get("bbox") or each.get("segmentation"):
                    instances[image].append(_parse_instance(each, str(category["name"]), size))
                else:
                    tags[image].append(str(category["name"]))
    return {name: coco.create_annotation(instances[name], records[name]) for name in records}, tags


def _parse_instance(record: Record, class_name: str, size: Size) -> Instance:
    segmentation, load_bitmap, keypoints = record.get("segmentation") or [], None, None
    if isinstance(segmentation, dict):
        counts, shape = segmentation["counts"], tuple(map(int, segmentation["size"]))
        runs = rle.parse_run_string(counts) if isinstance(counts, str) else np.array(counts, int)
        rle.validate_runs(runs, shape)
        load_bitmap, segmentation = partial(rle.decode_runs, runs, shape, "F"), []
    elif segmentation and not isinstance(segmentation[0], list):
        segmentation = [segmentation]
    polygons = tuple(normalize_points(part, size) for part in segmentation if len(part) >= 6)
    if record.get("keypoints"):
        keypoints = np.array(record["keypoints"], dtype=float).reshape(-1, 3) / (*size, 1)
    if record.get("bbox") or not (polygons or load_bitmap):
        if len(record["bbox"]) != 4:
            raise ValueError("bbox must be [x, y, width, height]")
        x, y, width, height = map(float, record["bbox"])
        box = normalize_box((x, y, x + width, y + height), size)
    else:
        box = get_bitmap_box(load_bitmap()) if load_bitmap else get_bounding_box(*polygons)
    return Instance(class_name, box, record, polygons, keypoints, load_bitmap)


def _format_geometry(instance: Instance, size: Size) -> Record:
    """Return the fields of a COCO annotation that depend on the image's geometry."""
    x0, y0, x1, y1 = scale_coordinates(instance.box, size)
    fields: Record = {"bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)]}
    area = (x1 - x0) * (y1 - y0)
    if instance.load_bitmap:
        bitmap = instance.load_bitmap()
        runs, area = rle.encode_runs(bitmap, "F"), int(bitmap.sum())
        is_compressed = isinstance(instance.record["segmentation"]["counts"], str)
        counts = rle.format_run_string(runs) if is_compressed else runs
        fields["segmentation"] = {"size": list(bitmap.shape), "counts": counts}
    elif "segmentation" in instance.record:
        fields["segmentation"] = [scale_coordinates(polygon, size) for polygon in instance.polygons]
        areas = [cv2.contourArea((each * size).astype(np.float32)) for each in instance.polygons]
        area = sum(areas) or area
    if instance.keypoints is not None:
        keypoints = (instance.keypoints * (*size, 1)).round(2).tolist()
        fields["keypoints"] = [value for x, y, flag in keypoints for value in (x, y, int(flag))]
        fields["num_keypoints"] = sum(flag > 0 for *_, flag in keypoints)
    return fields | {"area": round(area, 2)}
