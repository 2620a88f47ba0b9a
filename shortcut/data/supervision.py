"""Find the masks and annotations of a directory, and decide whether they are its labels."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.annotations.base import Annotation, AnnotationSet
from shortcut.data.annotations.discovery import (
    attach_annotations,
    label_by_annotations,
    read_annotations,
    report_unused_files,
)
from shortcut.data.annotations.label_maps import read_label_maps
from shortcut.data.annotations.legends import Legend, read_legend
from shortcut.data.annotations.sources import MISSING_IMAGES, AnnotationSources
from shortcut.data.annotations.voc import select_image_sets
from shortcut.data.columns import ANNOTATION_SPLIT, DIRECTORY_SPLIT, FILE, normalize_column_name
from shortcut.data.dataset import ROW_WITHOUT_FILE, Dataset
from shortcut.data.directories import DirectoryLayout
from shortcut.data.listing import Listing
from shortcut.data.load_log import LoadLog
from shortcut.data.masks import select_frame_masks, separate_masks
from shortcut.data.source_tables import SourceTable
from shortcut.data.task import TASKS
from shortcut.exceptions import InputError
from shortcut.io.tables import read_table
from shortcut.utils.text import format_count, format_examples

ANNOTATION_TASKS = ("detection", "segmentation")

_BOX_COLUMN = re.compile(r"(bbox|box)?(xmin|x1|xtl)|bbox|boxes")
_MIN_COVERAGE = 0.5  # of the images; fewer annotations only mark the subject of some
_MIN_DIRECTORY_AGREEMENT = 0.9


@dataclass
class Supervision:
    """The samples of a directory, with their masks and annotation files.

    Attributes
    ----------
    listing : Listing
        The directory's files, without those that were read as annotations.
    files : list of str
        The images that are samples.
    masks : dict of str to tuple of str
        The absolute paths of each sample's masks.
    annotation_set : AnnotationSet or None
    legend : Legend or None
        The class names of the mask values.
    """

    options: DataOptions
    log: LoadLog
    listing: Listing
    files: list[str]
    masks: dict[str, tuple[str, ...]]
    annotation_set: AnnotationSet | None
    legend: Legend | None

    @cached_property
    def objects(self) -> dict[str, Annotation]:
        """The annotations by image, if any has an object."""
        annotations = self.annotation_set.annotations if self.annotation_set else {}
        return annotations if any(each.instances for each in annotations.values()) else {}

    @property
    def is_annotated(self) -> bool:
        return bool(self.masks or self.objects)

    @property
    def expects_class_labels(self) -> bool:
        """Whether the options ask for something other than annotations as the labels."""
        return self.options.task not in ANNOTATION_TASKS and bool(
            self.options.task or self.options.label
        )

    def create_tag_tables(self) -> list[SourceTable]:
        """Return the annotation files' classes of whole images as a table, if they are needed."""
        found = self.annotation_set
        if not found or not any(found.tags.values()):
            return []
        if self.objects and not self.expects_class_labels:
            self.log.add_message(
                f"The image tags in {found.manifest} are not used. To use them as the labels, "
                "give `task='classification'`"
            )
            return []
        rows = pd.DataFrame({FILE: list(found.tags), "label": map("|".join, found.tags.values())})
        return [SourceTable(found.manifest, rows.astype(str))]

    def add_split_column(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the splits in the annotation files. An image in two splits gets a row in each."""
        splits = self.annotation_set.splits if self.annotation_set else []
        if not splits or self.options.split_lists:
            return rows
        memberships = pd.DataFrame(splits, columns=[FILE, ANNOTATION_SPLIT]).drop_duplicates()
        rows = rows.merge(memberships, on=FILE, how="left")
        return rows.fillna({ANNOTATION_SPLIT: rows[DIRECTORY_SPLIT]})

    def infer_task_name(self, layout: DirectoryLayout) -> str | None:
        """Return `task=`, or the annotations' task if they are the labels whatever else exists."""
        found, objects = self.annotation_set, self.objects
        if self.options.task in ANNOTATION_TASKS and not self.is_annotated:
            raise InputError(
                f"`task={self.options.task!r}` needs annotations (YOLO, COCO, Pascal VOC, CVAT, "
                "FiftyOne or LabelMe) or masks, and none were found. Name a directory of masks "
                "with `masks=`."
            )
        if not (found and objects) or self.options.task or self.options.label:
            return self.options.task
        if len(objects) < _MIN_COVERAGE * len(self.files):
            return None
        return found.task if found.manifest or not _follows_directories(objects, layout) else None

    def apply_annotations(self, data: Dataset, layout: DirectoryLayout) -> Dataset:
        """Add the masks and annotations to `data`: as its labels, or else as its subject."""
        if not self.is_annotated:
            return data
        paths, task_name = data.images["path"].tolist(), data.options.task
        masks = select_frame_masks(paths, self.masks, self.listing.summaries, self.log)
        data.images["masks"] = masks
        # `split` writes the classes present to its table, where they look like class labels.
        may_repeat_labels = data.roles["label"] == ("label",) and not layout.has_classes
        may_be_labels = task_name in ANNOTATION_TASKS or (
            not self.expects_class_labels and (not data.classes or may_repeat_labels)
        )
        annotations: list[Annotation | None] = []
        if found := self._select_annotation_set(task_name):
            annotations = [found.annotations.get(path) for path in paths]
            data = attach_annotations(_add_unmatched_rows(data, self.log), annotations)
            inferred_name, source = found.task, _describe_objects(found)
        else:
            annotations = read_label_maps(masks, self.legend, self.log) if may_be_labels else []
            inferred_name = "segmentation"
            source = "the masks" + (f", named by {self.legend.files[0]}" if self.legend else "")
        class_names = set().union(*(each.class_names for each in annotations if each))
        if may_be_labels and set(data.classes) <= class_names:
            self.log.add_message(f"Annotations: {source}")
            if found and self.masks:
                self.log.add_message("The masks are not used. For that, give `task='segmentation'`")
            if layout.has_classes:
                names = format_examples(sorted(set(layout.classes.values())))
                self.log.add_message(f"The directories {names} are not used as classes or patients")
            task = TASKS[task_name or inferred_name]
            return label_by_annotations(data, annotations, task, self.log)
        if not (self.expects_class_labels or self.options.masks):
            self.log.add_message(
                f"Subject: from {source}. If they are the labels, give `task={inferred_name!r}`"
            )
        return data

    def _select_annotation_set(self, task_name: str | None) -> AnnotationSet | None:
        """Return the objects, or None if the masks are the better choice."""
        found = self.annotation_set if self.objects else None
        if not (found and self.masks) or task_name == "detection":
            return found
        return found if task_name == "segmentation" and found.has_outlines else None


def discover_supervision(
    root: Path, listing: Listing, options: DataOptions, log: LoadLog
) -> Supervision:
    """Separate the masks from the samples, and read the annotation files."""
    files, masks = separate_masks(root, listing.images, options.masks, log)
    sources = AnnotationSources(root, files, listing, log)
    found = None if options.task == "unlabelled" else read_annotations(sources)
    legend = read_legend(root, listing) if masks and options.task != "unlabelled" else None
    used_files = {*(found.files if found else ()), *(legend.files if legend else ())}
    if options.task != "unlabelled":
        report_unused_files(sources, used_files)
    if found and not any(found.tags.values()) and not (options.label or options.table):
        box_tables = [file for file in listing.tables if _has_box_columns(root / file)]
        log.add_count("Tables of boxes that are not used, besides the annotations", box_tables)
        used_files.update(box_tables)
    is_segmentation = options.task == "segmentation" or (bool(masks) and not found)
    text_files = select_image_sets(listing.text, is_segmentation, log)
    remaining = replace(
        listing,
        tables=[file for file in listing.tables if file not in used_files],
        json=[file for file in listing.json if file not in used_files],
        text=[file for file in text_files if file not in used_files],
    )
    return Supervision(options, log, remaining, files, masks, found, legend)


def _has_box_columns(path: Path) -> bool:
    try:
        return any(_BOX_COLUMN.fullmatch(normalize_column_name(name)) for name in read_table(path))
    except InputError:  # raised again, with its remedy, when the tables are discovered
        return False


def _add_unmatched_rows(data: Dataset, log: LoadLog) -> Dataset:
    """Count the images that an annotation file names, but that are not on disk, as unmatched."""
    paths = list(log.exclusions.get(MISSING_IMAGES, ()))
    rows = pd.DataFrame({"path": paths, "split": "", "group": "", "reason": ROW_WITHOUT_FILE})
    return replace(data, unmatched=pd.concat([data.unmatched, rows.astype(str)], ignore_index=True))


def _describe_objects(found: AnnotationSet) -> str:
    object_count = sum(len(annotation.instances) for annotation in found.annotations.values())
    files = format_examples([found.manifest] if found.manifest else found.files, 1)
    return f"{format_count(object_count, f'{found.format.name} object')} ({files})"


def _follows_directories(objects: dict[str, Annotation], layout: DirectoryLayout) -> bool:
    """Return whether each class directory has one set of annotated classes, as in ImageNet."""
    counts_by_class: dict[str, Counter[frozenset[str]]] = defaultdict(Counter)
    for path, annotation in objects.items():
        if annotation.class_names:
            name = layout.classes.get(path.rpartition("/")[0], "")
            counts_by_class[name][annotation.class_names] += 1
    agreeing_count = sum(max(counts.values()) for counts in counts_by_class.values())
    total = sum(counts.total() for counts in counts_by_class.values())
    return layout.has_classes and agreeing_count >= _MIN_DIRECTORY_AGREEMENT * total
