"""Close-ups of an artifact, and a map of its positions."""

import cv2
import numpy as np

from shortcut.artifacts.detection_groups import DetectionGroup
from shortcut.context import AuditContext
from shortcut.schema import Gallery, Tile
from shortcut.utils.boxes import crop_box
from shortcut.utils.resizing import resize_by_scale
from shortcut.visualization.galleries import (
    EXAMPLE_COUNT,
    THUMBNAIL_SIZE,
    create_tile,
    encode_data_uri,
)

BOX_COLOR = (0, 255, 170)
MAP_COLOR, MAP_BACKGROUND = (214, 57, 36), 235
MAX_MAP_BOXES = 2000


def create_close_ups(context: AuditContext, title: str, group: DetectionGroup) -> Gallery:
    """Return detections from different units, spread over the most confident two thirds."""
    ranked = np.argsort(-group.scores, kind="stable")
    ranked = ranked[np.sort(np.unique(context.units[group.rows[ranked]], return_index=True)[1])]
    last_rank = max(len(ranked) * 2 // 3, EXAMPLE_COUNT) - 1
    ranks = np.unique(np.linspace(0, last_rank, EXAMPLE_COUNT).astype(int))
    tiles = []
    for index in ranked[ranks[ranks < len(ranked)]]:
        row = group.rows[index]
        image = context.store.load_image(row)
        panels = [_draw_boxes(image, group.boxes[group.rows == row])]
        if group.kind != "frame":
            panels.append(_crop_close_up(image, group.boxes[index]))
        tiles.append(create_tile(context, row, images=panels))
    return Gallery(title or "Examples", tuple(tiles))


def create_position_map(context: AuditContext, groups: dict[str, DetectionGroup]) -> Gallery:
    """Return, for each group by its caption, how often each position lies inside a box."""
    tiles = []
    for caption, group in groups.items():
        width, height = np.median(context.store.sizes[group.rows], axis=0).astype(int)
        scale = THUMBNAIL_SIZE / max(width, height)
        counts = np.zeros((max(round(height * scale), 1), max(round(width * scale), 1), 1))
        for box in group.boxes[:: len(group.boxes) // MAX_MAP_BOXES + 1]:
            crop_box(counts, box)[:] += 1
        opacity = np.sqrt(counts / counts.max())
        image = (1 - opacity) * MAP_BACKGROUND + opacity * MAP_COLOR
        tiles.append(Tile((encode_data_uri(image.astype(np.uint8)),), caption))
    return Gallery("Positions", tuple(tiles), "Stronger colour means more frequent.")


def _resize_to_thumbnail(image: np.ndarray) -> np.ndarray:
    return resize_by_scale(image, THUMBNAIL_SIZE / max(image.shape[:2]))


def _draw_boxes(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    thumbnail = _resize_to_thumbnail(image)
    for x0, y0, x1, y1 in np.rint(boxes * (thumbnail.shape[1::-1] * 2)).astype(int).tolist():
        cv2.rectangle(thumbnail, (x0 - 2, y0 - 2), (x1 + 1, y1 + 1), BOX_COLOR, 2)
    return thumbnail


def _crop_close_up(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return the region around `box`, with the aspect ratio of the image."""
    radius = np.clip(0.65 * (box[2:] - box[:2]).max(), 0.06, 0.5)
    center = np.clip((box[:2] + box[2:]) / 2, radius, 1 - radius)
    return _resize_to_thumbnail(crop_box(image, np.concatenate([center - radius, center + radius])))
