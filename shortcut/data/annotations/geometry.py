"""Annotated objects, and how they are cropped and rasterized."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from shortcut.utils.resizing import resize_array

type Size = tuple[int, int]  # (width, height)

_SUBPIXEL_BITS = 4
_ELLIPSE_VERTEX_COUNT = 32
_MAX_COORDINATE = 100  # in image sizes; keeps the fixed-point vertices within int32


@dataclass(frozen=True, eq=False, slots=True)
class Instance:
    """One annotated object. Coordinates are fractions of the image's width and height.

    Attributes
    ----------
    class_name : str
    box : sequence of float
        (x0, y0, x1, y1).
    record : object
        The object as its file gives it, so that a writer can keep the other fields.
    polygons : tuple of ndarray of shape (n_vertices, 2)
    keypoints : ndarray of shape (n_keypoints, 3), optional
        x, y and visibility. Visibility 0 means unlabelled.
    load_bitmap : callable, optional
        Returns the object's boolean mask over the whole image.
    """

    class_name: str
    box: Sequence[float]
    record: Any
    polygons: tuple[np.ndarray, ...] = ()
    keypoints: np.ndarray | None = None
    load_bitmap: Callable[[], np.ndarray] | None = None

    @property
    def has_outline(self) -> bool:
        return bool(self.polygons or self.load_bitmap)

    def get_vertices(self) -> np.ndarray:
        """Return the first polygon, or else the visible keypoints, with shape (n, 2)."""
        if self.polygons:
            return self.polygons[0]
        keypoints = np.zeros((0, 3)) if self.keypoints is None else self.keypoints
        return keypoints[keypoints[:, 2] > 0, :2]


@dataclass(frozen=True)
class Crop:
    """The pixels `window` (x0, y0, x1, y1) of an upright image, resized to `output_size`."""

    window: tuple[int, int, int, int]
    source_size: Size
    output_size: Size

    @property
    def is_identity(self) -> bool:
        source_size = tuple(self.source_size)
        return tuple(self.window) == (0, 0, *source_size) and tuple(self.output_size) == source_size

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Map (n, 2) fractions of the source image to fractions of the output image."""
        start, end = np.reshape(self.window, (2, 2))
        return (points * self.source_size - start) / (end - start)

    def transform_map(self, values: np.ndarray) -> np.ndarray:
        """Crop and resize a mask of any resolution, by nearest-neighbor sampling."""
        columns, rows = (
            (start + (np.arange(count) + 0.5) * (end - start) / count) * length / source_length
            for start, end, count, length, source_length in zip(
                self.window[:2],
                self.window[2:],
                self.output_size,
                values.shape[1::-1],
                self.source_size,
                strict=True,
            )
        )
        return values[np.ix_(rows.astype(int), columns.astype(int))]


def normalize_box(corners: Iterable[Any], size: Size) -> tuple[float, ...]:
    """Convert two opposite corners (x, y, x, y), in pixels, to a fractional box."""
    x0, y0, x1, y1 = map(float, corners)
    if not math.isfinite(x0 + y0 + x1 + y1):
        raise ValueError("a coordinate is not finite")
    width, height = size
    return min(x0, x1) / width, min(y0, y1) / height, max(x0, x1) / width, max(y0, y1) / height


def normalize_points(coordinates: Any, size: Size) -> np.ndarray:
    """Convert flat or paired pixel coordinates to fractions of shape (n, 2)."""
    values = np.asarray(coordinates, dtype=float)
    if values.size % 2 or not values.size or not np.isfinite(values).all():
        raise ValueError("the points are not pairs of finite numbers")
    return values.reshape(-1, 2) / size


def get_bounding_box(*point_arrays: np.ndarray) -> tuple[float, ...]:
    points = np.concatenate(point_arrays)
    return (*points.min(axis=0).tolist(), *points.max(axis=0).tolist())


def get_bitmap_box(bitmap: np.ndarray) -> tuple[float, ...]:
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(bitmap, dtype=np.uint8))
    return normalize_box((x, y, x + width, y + height), (bitmap.shape[1], bitmap.shape[0]))


def create_ellipse(center: Sequence[float], radii: Sequence[float]) -> np.ndarray:
    """Return the vertices of a polygon that approximates an axis-aligned ellipse."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii + center


def scale_coordinates(fractions: Any, size: Size) -> list[float]:
    """Convert a fractional box or points to a flat list of pixel coordinates."""
    return (np.reshape(fractions, (-1, 2)) * size).round(2).ravel().tolist()


def crop_instance(instance: Instance, crop: Crop) -> Instance | None:
    """Return the part of `instance` inside `crop`, or None if nothing of it remains."""
    corners = crop.transform_points(np.reshape(instance.box, (2, 2)))
    box = tuple(corners.clip(0, 1).ravel().tolist())
    is_clipped = box != tuple(corners.ravel())
    clipped = (_clip_polygon(crop.transform_points(polygon)) for polygon in instance.polygons)
    polygons = tuple(polygon for polygon in clipped if len(polygon) >= 3)
    load_bitmap = instance.load_bitmap and partial(_load_cropped_bitmap, instance.load_bitmap, crop)
    if is_clipped and load_bitmap:
        box = get_bitmap_box(load_bitmap())
    elif is_clipped and instance.polygons:
        box = get_bounding_box(*polygons) if polygons else (0, 0, 0, 0)
    is_sliver = (np.subtract(box[2:], box[:2]) * crop.output_size).min() < 1
    if is_clipped and is_sliver:
        return None
    keypoints = instance.keypoints
    if keypoints is not None:
        points = crop.transform_points(keypoints[:, :2])
        visible_mask = ((points >= 0) & (points <= 1)).all(axis=1) & (keypoints[:, 2] > 0)
        keypoints = np.where(visible_mask[:, None], np.column_stack([points, keypoints[:, 2]]), 0)
    return replace(
        instance, box=box, polygons=polygons, keypoints=keypoints, load_bitmap=load_bitmap
    )


def rasterize_instances(instances: Iterable[Instance], shape: Sequence[int]) -> np.ndarray:
    """Return the union of the outlines, or else the boxes, for `shape` (height, width, ...)."""
    height, width = shape[:2]
    mask = np.zeros((height, width), dtype=np.uint8)
    for instance in instances:
        if instance.load_bitmap:
            mask |= resize_array(instance.load_bitmap(), shape)
        # One call for all polygons would leave their intersections empty.
        for polygon in instance.polygons:
            pixels = polygon.clip(-_MAX_COORDINATE, _MAX_COORDINATE) * (width, height) - 0.5
            vertices = np.rint(pixels * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.fillPoly(mask, [vertices], 1, shift=_SUBPIXEL_BITS)
        if not instance.has_outline:
            x0, y0, x1, y1 = (min(max(value, 0), 1) for value in instance.box)
            top, left = round(y0 * height), round(x0 * width)
            bottom, right = round(y1 * height), round(x1 * width)
            mask[top : max(bottom, top + 1), left : max(right, left + 1)] = 1
    return mask > 0


def _load_cropped_bitmap(load_bitmap: Callable[[], np.ndarray], crop: Crop) -> np.ndarray:
    return crop.transform_map(load_bitmap())


def _clip_polygon(polygon: np.ndarray) -> np.ndarray:
    """Clip to the unit square with the Sutherland-Hodgman algorithm."""
    for axis, limit, sign in ((0, 0, 1), (0, 1, -1), (1, 0, 1), (1, 1, -1)):
        distances = sign * (polygon[:, axis] - limit)
        next_distances, next_vertices = np.roll(distances, -1), np.roll(polygon, -1, axis=0)
        crossing_mask = distances * next_distances < 0
        steps = distances / np.where(crossing_mask, distances - next_distances, 1)
        crossings = polygon + steps[:, None] * (next_vertices - polygon)
        kept_mask = np.column_stack([distances >= 0, crossing_mask])
        polygon = np.stack([polygon, crossings], axis=1)[kept_mask]
    return polygon.clip(0, 1)
