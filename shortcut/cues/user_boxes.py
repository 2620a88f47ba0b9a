"""Read the user's bounding boxes, from a table or from COCO JSON."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.data.dataset import Dataset
from shortcut.data.image_tables import match_rows_to_images, parse_numbers, select_column
from shortcut.exceptions import InputError
from shortcut.io.tables import convert_to_text, read_table, read_text
from shortcut.schema import Box
from shortcut.utils.boxes import expand_box, rescale_box
from shortcut.utils.text import format_examples

COORDINATES = ["x0", "y0", "x1", "y1"]
DEFAULT_NAME = "box"
MAX_NAMES = 20
_CORNER_NAMES = (
    COORDINATES,
    ["xmin", "ymin", "xmax", "ymax"],
    ["x1", "y1", "x2", "y2"],
    ["left", "top", "right", "bottom"],
)
_EXTENT_NAMES = (
    ["x", "y", "w", "h"],
    ["x", "y", "width", "height"],
    ["left", "top", "width", "height"],
)
_NAME_COLUMNS = ("cue", "name", "category", "kind", "type", "label", "class")


def read_boxes(path: Path, data: Dataset) -> pd.DataFrame:
    """Return a row per box, indexed by image path, with `name` and `COORDINATES`.

    Coordinates are pixels of the upright original, or fractions if none exceeds 1.
    """
    table, _ = match_rows_to_images(_read_records(path), data, path)
    for names in (*_CORNER_NAMES, *_EXTENT_NAMES):
        if all(columns := [select_column(table, [name]) for name in names]):
            break
    else:
        raise InputError(
            f"{path} needs the columns x0, y0, x1, y1, or x, y, width, height. "
            f"It has {format_examples(table.columns, 12)}."
        )
    table = table[(table[columns] != "").any(axis=1)]  # A blank row is an image with no box.
    if table.empty:
        raise InputError(f"{path} has no box for any image.")
    coordinates = parse_numbers(table[columns], path)
    if names in _EXTENT_NAMES:
        coordinates[:, 2:] += coordinates[:, :2]
    if (is_empty := (coordinates[:, 2:] <= coordinates[:, :2]).any(axis=1)).any():
        raise InputError(f"{path} has an empty box for {format_examples(table.index[is_empty])}.")
    box_names = _read_names(table, data)
    return pd.DataFrame(coordinates, table.index, COORDINATES).assign(name=box_names)


def scale_boxes(
    boxes: pd.DataFrame, paths: np.ndarray, sizes: np.ndarray, new_sizes: np.ndarray | None = None
) -> dict[int, tuple[Box, ...]]:
    """Return the boxes by row of `paths`, in pixels of `sizes` or `new_sizes` (width, height)."""
    new_sizes, coordinates = (
        sizes if new_sizes is None else new_sizes,
        boxes[COORDINATES].to_numpy(),
    )
    is_fractional, boxes_by_row = coordinates.max() <= 1, dict[int, tuple[Box, ...]]()
    for row, box in zip(
        pd.Index(paths).get_indexer(boxes.index).tolist(), coordinates, strict=True
    ):
        if row >= 0:
            shape = new_sizes[row][::-1].tolist()
            scaled = rescale_box(box, (1, 1) if is_fractional else sizes[row][::-1], shape)
            boxes_by_row[row] = (*boxes_by_row.get(row, ()), expand_box(scaled, 0, shape))
    return boxes_by_row


def _read_names(table: pd.DataFrame, data: Dataset) -> np.ndarray | str:
    """Return the kind of each box. A column of the image's own class or of IDs names no kind."""
    if (column := select_column(table, _NAME_COLUMNS)) is None:
        return DEFAULT_NAME
    names = table[column].str.strip().replace("", DEFAULT_NAME)
    is_kind = names.nunique() <= MAX_NAMES and not names.isin(data.classes).all()
    return names.to_numpy() if is_kind else DEFAULT_NAME


def _read_records(path: Path) -> pd.DataFrame:
    try:
        document = json.loads(read_text(path)) if path.suffix.lower() == ".json" else None
    except (OSError, ValueError):
        document = None  # `read_table` reports the cause
    if not isinstance(document, dict) or "annotations" not in document:
        return read_table(path)
    try:
        files = {image["id"]: image["file_name"] for image in document["images"]}
        names = {category["id"]: category["name"] for category in document.get("categories", ())}
        records = [
            (files[item["image_id"]], names.get(item.get("category_id"), ""), *item["bbox"])
            for item in document["annotations"]
        ]
        return convert_to_text(pd.DataFrame(records, columns=["path", "cue", "x", "y", "w", "h"]))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not valid COCO JSON ({error!r}).") from error
