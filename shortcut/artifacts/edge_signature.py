"""A compact record per image for detecting borders and static overlays without a network."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from shortcut.artifacts.borders import BORDER_STYLES, Border, detect_border

SIGNATURE_SIZE = 160
MAX_BLACK_LEVEL = 20
MIN_EDGE_CONTRAST = 2
"""Gray levels by which a pixel must differ from its 3 x 3 mean to have a nonzero sign."""


def compute_edge_signature(image: np.ndarray) -> np.ndarray:
    """Pack an RGB image's border and high-pass signs into at most 6.5 KB for `EdgeSignature`."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    scale = min(SIGNATURE_SIZE / max(gray.shape), 1)
    height, width = (max(round(length * scale), 1) for length in gray.shape)
    # Area averaging is fast only at a ratio of 2.
    gray = cv2.resize(gray, (2 * width, 2 * height)) if scale < 1 else gray
    gray = cv2.resize(gray, (width, height), interpolation=cv2.INTER_AREA)
    high_pass = cv2.subtract(gray, cv2.blur(gray, (3, 3)), dtype=cv2.CV_16S)
    high_pass[_find_field_of_view_edge(gray)] = 0
    border = detect_border(gray)
    style_index = BORDER_STYLES.index(border.style)
    header = [height, width, style_index, round(255 * border.score), len(border.boxes)]
    signs = np.packbits([high_pass >= MIN_EDGE_CONTRAST, high_pass <= -MIN_EDGE_CONTRAST])
    return np.concatenate([header, np.ravel(border.boxes), signs], dtype=np.uint8, casting="unsafe")


def _find_field_of_view_edge(gray: np.ndarray) -> np.ndarray:
    """Mask the edge of a black surround. A lens or ultrasound sector is static, but no overlay."""
    kernel = np.ones((5, 5), np.uint8)
    dark_mask = cv2.morphologyEx((gray < MAX_BLACK_LEVEL).view(np.uint8), cv2.MORPH_CLOSE, kernel)
    height, width = gray.shape
    for x, y in product((0, width - 1), (0, height - 1)):
        if dark_mask[y, x] == 1:
            cv2.floodFill(dark_mask, None, (x, y), 2)
    return cv2.morphologyEx(dark_mask // 2, cv2.MORPH_GRADIENT, kernel) > 0


@dataclass(frozen=True)
class EdgeSignature:
    """The signature of an image downscaled to `shape`. The border's boxes are in those pixels."""

    shape: tuple[int, int]
    border: Border
    packed_signs: np.ndarray

    @classmethod
    def from_bytes(cls, packed: np.ndarray) -> "EdgeSignature":
        """Parse the bytes from `compute_edge_signature`."""
        height, width, style_index, score, box_count = packed[:5].tolist()
        coordinates, packed_signs = np.split(packed[5:], [4 * box_count])
        boxes = [tuple(box) for box in coordinates.reshape(-1, 4).tolist()]
        border = Border(BORDER_STYLES[style_index], score / 255, boxes)
        return cls((height, width), border, packed_signs)

    def unpack_signs(self) -> np.ndarray:
        """Return +1 where a pixel is brighter than its neighborhood, -1 where darker, else 0."""
        bits = np.unpackbits(self.packed_signs, count=2 * self.shape[0] * self.shape[1])
        brighter, darker = bits.view(np.int8).reshape(2, *self.shape)
        return brighter - darker
