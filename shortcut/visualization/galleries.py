"""Galleries of audited images, embedded as data URIs."""

import base64
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from shortcut.context import AuditContext
from shortcut.schema import Gallery, RowFinding, Tile
from shortcut.utils.resizing import limit_size

THUMBNAIL_SIZE = 320
EXAMPLE_COUNT = 6


def encode_data_uri(image: np.ndarray, max_size: int = THUMBNAIL_SIZE) -> str:
    """Return an RGB image as a JPEG data URI, at most `max_size` pixels long."""
    thumbnail = cv2.cvtColor(limit_size(image, max_size), cv2.COLOR_RGB2BGR)
    _, content = cv2.imencode(".jpg", thumbnail, [cv2.IMWRITE_JPEG_QUALITY, 80])
    return "data:image/jpeg;base64," + base64.b64encode(content).decode()


def create_tile(
    context: AuditContext, row: int, caption: str = "", images: Sequence[np.ndarray] | None = None
) -> Tile:
    """Return a tile with a row's path, label and split. `images` replace the row's own image."""
    images = [context.store.load_image(row)] if images is None else images
    label, data_uris = context.data.images["label"].iat[row], tuple(map(encode_data_uri, images))
    return Tile(data_uris, caption, context.paths[row], label, context.splits[row])


def select_evenly(count: int) -> np.ndarray:
    """Return at most `EXAMPLE_COUNT` evenly spaced indices below `count`."""
    return np.linspace(0, count - 1, min(EXAMPLE_COUNT, count)).astype(int)


def create_gallery(context: AuditContext, title: str, mask: np.ndarray) -> Gallery:
    """Return examples from different units of the images in `mask`.

    `render_galleries` adds the pixels later, because most findings are merged into another.
    """
    rows = np.flatnonzero(mask)
    rows = rows[np.sort(np.unique(context.units[rows], return_index=True)[1])]
    examples = rows[select_evenly(len(rows))]
    return Gallery(title, tuple(create_tile(context, row, images=()) for row in examples))


def render_galleries(context: AuditContext, finding: RowFinding) -> RowFinding:
    """Return the finding with an image in each tile that has none."""

    def render_tile(tile: Tile) -> Tile:
        return (
            tile if tile.pictures else create_tile(context, (context.paths == tile.path).argmax())
        )

    exhibits = [
        replace(exhibit, tiles=tuple(map(render_tile, exhibit.tiles)))
        if isinstance(exhibit, Gallery)
        else exhibit
        for exhibit in finding.exhibits
    ]
    return replace(finding, exhibits=tuple(exhibits))
