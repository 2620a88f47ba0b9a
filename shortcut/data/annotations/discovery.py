"""Find a directory's annotations, and make their classes the labels of a Dataset."""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from shortcut.data.annotations.base import ANNOTATION_COLUMN, Annotation, AnnotationSet
from shortcut.data.annotations.coco import read_coco
from shortcut.data.annotations.cvat import read_cvat
from shortcut.data.annotations.fiftyone import read_fiftyone
from shortcut.data.annotations.labelme import read_labelme
from shortcut.data.annotations.sources import AnnotationSources
from shortcut.data.annotations.voc import read_voc
from shortcut.data.annotations.yolo import read_yolo
from shortcut.data.dataset import Dataset
from shortcut.data.load_log import LoadLog
from shortcut.data.task import Task
from shortcut.utils.text import format_count, format_examples

# Converted datasets often keep the source format. Those that declare splits and names go first.
_READERS: tuple[Callable[[AnnotationSources], AnnotationSet | None], ...] = (
    partial(read_yolo, require_config=True),
    read_coco,
    read_cvat,
    read_fiftyone,
    read_voc,
    read_labelme,
    partial(read_yolo, require_config=False),
)
_ANNOTATION_PATH = re.compile(r"annot|label|boxes|(^|/)data\.ya?ml$", re.IGNORECASE)


def read_annotations(sources: AnnotationSources) -> AnnotationSet | None:
    """Return the annotations of the first format that the directory has, or None."""
    return next(filter(None, (read(sources) for read in _READERS)), None)


def report_unused_files(sources: AnnotationSources, used_files: set[str]) -> None:
    """Log the files that look like annotations, by their name or their image's, but are unused."""
    listing = sources.listing
    # Other JSON and text files may be tables or split lists.
    manifests = sources.json_manifests
    unused = [file for file in manifests if "annotations" in manifests[file]]
    unused += filter(_ANNOTATION_PATH.search, [*listing.xml, *listing.yaml])
    for files in (listing.xml, listing.text):
        sidecars = set(sources.match_sidecars(files).values())
        directories = set(map(posixpath.dirname, sidecars)) - set(sources.images_by_directory)
        unused += (f for f in files if f in sidecars or posixpath.dirname(f) in directories)
    # JSON beside its image is read as a table row.
    json_sidecars = sources.match_sidecars(listing.json).values()
    unused += (f for f in json_sidecars if posixpath.dirname(f) not in sources.images_by_directory)
    unused = sorted(set(unused) - used_files)
    sources.log.add_count("Files that look like annotations but are not used", unused)


def attach_annotations(data: Dataset, annotations: Sequence[Annotation | None]) -> Dataset:
    """Return `data` with an annotation per image, as its subject."""
    column = pd.Series(annotations, index=data.images.index, dtype=object)
    return replace(data, images=data.images.assign(**{ANNOTATION_COLUMN: column}))


def label_by_annotations(
    data: Dataset, annotations: Sequence[Annotation | None], task: Task, log: LoadLog
) -> Dataset:
    """Return `data` for `task`, with the classes present in each annotation as its label."""
    labels_by_names: dict[frozenset[str], str] = {}
    for names in {annotation.class_names for annotation in annotations if annotation}:
        renamed = (data.options.label_values.get(name, name) for name in names)
        # "|" separates the classes of a label.
        labels_by_names[names] = "|".join(sorted({n.replace("|", "/") for n in renamed} - {""}))
    labels = [labels_by_names[each.class_names] if each else "" for each in annotations]
    classes = {name for label in labels_by_names.values() for name in label.split("|")} - {""}
    data = attach_annotations(data, annotations)
    data.images["label"] = pd.Series(labels, dtype=str)
    data = replace(data, classes=tuple(sorted(classes)), multilabel=True, task=task)

    paths, annotated_mask = data.images["path"], data.images[ANNOTATION_COLUMN].notna().to_numpy()
    class_count = format_count(len(classes), "class", "classes")
    log.add_message(
        f"Label: the classes present, of {class_count} ({format_examples(data.classes)})"
    )
    log.add_count("Images with no objects", paths[annotated_mask & (data.images["label"] == "")])
    log.add_count("Images with no annotation, whose classes are unknown", paths[~annotated_mask])
    constant_mask = data.targets[annotated_mask].all(axis=0)
    log.add_count(
        "Classes on every image, which no cue can predict",
        (
            name
            for name, is_constant in zip(data.classes, constant_mask, strict=True)
            if is_constant
        ),
    )
    return data
