"""What every annotation format reads and writes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np

from shortcut.data.annotations.geometry import Crop, Instance, crop_instance, rasterize_instances

type AnnotationTask = Literal["detection", "segmentation"]

ANNOTATION_COLUMN = "annotation"  # of `Dataset.images`, if the dataset has annotations


@dataclass(frozen=True, eq=False, slots=True)
class Annotation:
    """One image's annotation. An image that nobody annotated has None instead.

    `record` is what `format` needs, besides `instances`, to draw or write the annotation.
    """

    format: "AnnotationFormat" = field(repr=False)
    class_names: frozenset[str]
    instances: Sequence[Instance] = field(default=(), repr=False)
    record: Any = field(default=None, repr=False)


@dataclass(frozen=True)
class OutputImage:
    """An image of a dataset that is being written. `crop` is None if its geometry is unchanged."""

    path: PurePosixPath
    split: str
    annotation: Annotation
    crop: Crop | None

    def crop_instances(self) -> Sequence[Instance]:
        """Return the objects in the coordinates of the output image."""
        if self.crop is None:
            return self.annotation.instances
        cropped = (crop_instance(instance, self.crop) for instance in self.annotation.instances)
        return [instance for instance in cropped if instance]


class AnnotationFormat(ABC):
    """A file format, with the dataset-wide data that writing it needs, such as class indices."""

    name: str
    keeps_jpeg = False
    """Whether the format's loaders assume the suffix .jpg."""

    def create_annotation(self, instances: Sequence[Instance], record: Any = None) -> Annotation:
        class_names = frozenset(instance.class_name for instance in instances)
        return Annotation(self, class_names, instances, record)

    def load_mask(self, annotation: Annotation, shape: Sequence[int]) -> np.ndarray:
        """Return the union of the annotated objects, for `shape` (height, width, ...)."""
        return rasterize_instances(annotation.instances, shape)

    @abstractmethod
    def get_image_directory(self, split_directory: str) -> str:
        """Return the directory for a split's images. `split_directory` is its name: "valid"."""

    @abstractmethod
    def write_files(self, directory: Path, images: Sequence[OutputImage]) -> None:
        """Write the annotation files of `images` under `directory`."""


@dataclass(frozen=True)
class AnnotationSet:
    """What a reader found in a directory.

    Attributes
    ----------
    format : AnnotationFormat
    annotations : dict of str to Annotation
        By image path.
    files : list of str
        The files that were read, or reported as unused.
    manifest : str
        The file that describes the whole dataset; "" if there is only a file per image.
    splits : list of (str, str)
        Each image path with a split that the annotation files put it in.
    has_outlines : bool
        Whether the objects are outlined, as opposed to boxed.
    tags : dict of str to list of str
        Classes of whole images, by image path.
    """

    format: AnnotationFormat
    annotations: dict[str, Annotation]
    files: list[str]
    manifest: str = ""
    splits: list[tuple[str, str]] = field(default_factory=list)
    has_outlines: bool = False
    tags: dict[str, list[str]] = field(default_factory=dict)

    @property
    def task(self) -> AnnotationTask:
        return "segmentation" if self.has_outlines else "detection"


def is_mostly_outlined(annotations: Iterable[Annotation]) -> bool:
    """Return whether most objects have a bitmap, or a polygon that is more than a quadrilateral.

    Exporters write boxes, both upright and rotated, as polygons of four vertices.
    """
    votes = [
        bool(instance.load_bitmap) or any(map(_is_outline, instance.polygons))
        for annotation in annotations
        for instance in annotation.instances
    ]
    return sum(votes) > len(votes) / 2


def group_by_split(images: Iterable[OutputImage]) -> dict[str, list[OutputImage]]:
    groups: dict[str, list[OutputImage]] = {}
    for image in images:
        groups.setdefault(image.split, []).append(image)
    return groups


def _is_outline(polygon: np.ndarray) -> bool:
    is_closed = len(polygon) == 5 and (polygon[0] == polygon[-1]).all()
    return len(polygon) != 4 and not is_closed
