"""Convert the detector's logits to detection records, which are cached and read without torch."""

from pathlib import Path

import cv2
import numpy as np

from shortcut.utils.boxes import crop_box

DETECTION_KINDS = ("ruler", "text", "marker", "ink")
DETECTOR_WEIGHTS = Path(__file__).with_name("detector.safetensors")

HIGH_CONFIDENCE = 0.85
"""The score from which a detection counts as an artifact."""
MIN_CONFIDENCE = 0.3
"""Scores between this and `HIGH_CONFIDENCE` are stored as low-confidence detections."""
MAX_DETECTIONS = 24
PATCH_SIZE = 20
MIN_IMAGE_SIZE = 16
"""A narrower image is upscaled so much for the network that its noise resembles ruler ticks."""
SURROUNDINGS_MARGIN = 0.2

DETECTION_DTYPE = np.dtype(
    [
        ("box", np.float16, 4),  # x0, y0, x1, y1 as fractions of the image's width and height
        ("score", np.float32),
        ("kind_probabilities", np.float16, len(DETECTION_KINDS)),
        ("color", np.uint8, 3),
        ("surroundings", np.uint8, 3),
        ("patch", np.uint8, (PATCH_SIZE, PATCH_SIZE)),
    ]
)


def unpack_detections(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an image's score for each of `DETECTION_KINDS`, and its `DETECTION_DTYPE` records."""
    scores, detections = np.split(packed, [4 * len(DETECTION_KINDS)])
    return scores.view(np.float32), detections.view(DETECTION_DTYPE)


def extract_detections(logits: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Convert `logits`, (1 + kinds, rows, columns), to the bytes that `unpack_detections` reads."""
    odds = np.exp(logits.clip(-30, 30))
    confidence, kind_probabilities = odds[0] / (1 + odds[0]), odds[1:] / odds[1:].sum(axis=0)
    if min(image.shape[:2]) < MIN_IMAGE_SIZE:
        confidence[:] = 0
    kind_scores = (confidence * kind_probabilities).max(axis=(1, 2))

    # Closing connects ticks and dots. Text is excluded, since its lines are already connected.
    mask = (confidence > MIN_CONFIDENCE).view(np.uint8)
    is_not_text = kind_probabilities[DETECTION_KINDS.index("text")] < 0.5
    mask = mask | cv2.morphologyEx(mask * is_not_text, cv2.MORPH_CLOSE, np.ones((3, 3)))
    _, components, statistics, _ = cv2.connectedComponentsWithStats(mask)
    peaks = np.zeros(len(statistics), np.float32)
    np.maximum.at(peaks, components[mask > 0], confidence[mask > 0])
    strongest = np.argsort(-peaks)[: min(np.count_nonzero(peaks > MIN_CONFIDENCE), MAX_DETECTIONS)]
    detections = np.zeros(len(strongest), DETECTION_DTYPE)
    for record, component in zip(detections, strongest, strict=True):
        weights = confidence * (components == component)
        record["score"] = peaks[component]
        record["kind_probabilities"] = np.tensordot(kind_probabilities, weights) / weights.sum()
        record["box"] = box = _refine_box(weights, statistics[component])
        record["color"], record["surroundings"], record["patch"] = _extract_appearance(image, box)
    return np.concatenate([kind_scores.view(np.uint8), detections.view(np.uint8)])


def _refine_box(confidence: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Locate each box edge within its cell, from the lower confidence of a partly covered cell."""
    left, top, width, height, _ = statistics
    cells = confidence[top : top + height, left : left + width] / confidence.max()
    columns, rows = cells.max(axis=0), cells.max(axis=1)
    edges = [left - columns[0], top - rows[0], left + width + columns[-1], top + height + rows[-1]]
    return (np.array(edges) + np.array([1, 1, -1, -1])) / np.tile(confidence.shape[::-1], 2)


def _extract_appearance(
    image: np.ndarray, box: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the foreground color, the surrounding color and a grayscale patch of `box`."""
    patch = cv2.resize(crop_box(image, box), (PATCH_SIZE, PATCH_SIZE), interpolation=cv2.INTER_AREA)
    padded = crop_box(image, box, SURROUNDINGS_MARGIN)
    perimeter = np.concatenate([*padded[[0, -1]], padded[:, 0], padded[:, -1]])
    surrounding_color, pixels = np.median(perimeter, axis=0), patch.reshape(-1, 3)
    foreground = np.abs(pixels - surrounding_color).sum(axis=1).argsort()[-len(pixels) // 5 :]
    foreground_color = np.median(pixels[foreground], axis=0)
    return foreground_color, surrounding_color, cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)
