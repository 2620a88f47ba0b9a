"""Vectors whose similarity is evidence of one subject, even without shared fine detail.

Each is whitened on the dataset, which suppresses what all its images have in common.
"""

from dataclasses import dataclass
from itertools import batched

import numpy as np
import pandas as pd

from shortcut.features.pixel_statistics import COLOR_STATISTICS, PIXEL_STATISTICS
from shortcut.features.store import FeatureStore
from shortcut.matching.neighbors import QUANTIZED_NORM, quantize_vectors
from shortcut.matching.search import FINGERPRINT

MAX_COMPONENTS, MAX_FIT_ROWS = 128, 800
ROWS_PER_BLOCK = 1024
GRID_SIZE = 8
CONTRAST_FLOOR = 1.0
"""Gradients weaker than this, in gray levels per pixel, are not amplified."""


@dataclass(frozen=True, eq=False)
class Descriptors:
    """Arrays of int8 with a row per image. `content` is None in a quick audit.

    `alignment` is the fraction of the layouts' energy that their mean holds: about 0.5 for chest
    X-rays, and under 0.1 for photographs. `order` has the rows sorted by digest, so that sampling
    from it does not depend on file names.
    """

    layout: np.ndarray
    color: np.ndarray
    texture: np.ndarray
    content: np.ndarray | None
    alignment: float
    order: np.ndarray

    @property
    def aspects(self) -> dict[str, np.ndarray]:
        """The available descriptors, by their names in messages."""
        aspects = {"layout": self.layout, "color": self.color, "color and texture": self.texture}
        return aspects if self.content is None else aspects | {"content": self.content}


def compute_descriptors(store: FeatureStore, embeddings: np.ndarray | None) -> Descriptors:
    """Derive the descriptors from cached features. No image is decoded."""
    blocks = batched(store.load_features(FINGERPRINT), ROWS_PER_BLOCK)
    layouts = np.vstack([_pool_gradients(np.array(block, np.float32)) for block in blocks])
    fit_rows = np.unique(store.keys, return_index=True)[1][:MAX_FIT_ROWS]
    sample = layouts[fit_rows].astype(np.float32)
    statistics = store.properties[list(PIXEL_STATISTICS)].astype(float)
    # The hue of a stain depends neither on the magnification nor on how much of a tile it covers.
    chroma = np.hypot(statistics["redness"], statistics["yellowness"]) + 1
    statistics["red_hue"] = statistics["redness"] / chroma
    statistics["yellow_hue"] = statistics["yellowness"] / chroma
    return Descriptors(
        layout=_whiten_features(layouts, fit_rows),
        color=_whiten_statistics(statistics[[*COLOR_STATISTICS, "red_hue", "yellow_hue"]]),
        texture=_whiten_statistics(statistics),
        content=None if embeddings is None else _whiten_features(embeddings, fit_rows),
        alignment=float(np.square(sample.mean(axis=0)).mean() / (np.square(sample).mean() + 1e-9)),
        order=np.argsort(store.keys, kind="stable"),
    )


def _pool_gradients(grays: np.ndarray) -> np.ndarray:
    """Return contrast-normalized gradient harmonics on a grid, as a float16 row per image."""
    size = grays.shape[1]
    smoothing, window = _create_pooling(size, size, 0.8), _create_pooling(size, size, size / 32)
    y, x = np.gradient(smoothing @ grays @ smoothing.T, axis=(1, 2))
    magnitude = np.sqrt(x * x + y * y) + 1e-3
    weight = 1 / (window @ magnitude @ window.T + CONTRAST_FLOOR)
    harmonics = (x, y, (x * x - y * y) / magnitude, 2 * x * y / magnitude)
    pooling = _create_pooling(size, GRID_SIZE, 0.45 * size / GRID_SIZE)
    pooled = np.stack([pooling @ (weight * term) @ pooling.T for term in harmonics], axis=1)
    return pooled.reshape(len(grays), -1).astype(np.float16)


def _create_pooling(size: int, output_size: int, sigma: float) -> np.ndarray:
    """Return the matrix, (output_size, size), of a Gaussian blur followed by subsampling."""
    centers = (np.arange(output_size) + 0.5) * size / output_size - 0.5
    weights = np.exp(-0.5 * ((centers[:, None] - np.arange(size)) / sigma) ** 2).round(6)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _whiten_features(features: np.ndarray, fit_rows: np.ndarray) -> np.ndarray:
    """Return unit vectors of principal components. Shrinkage keeps noise from being amplified."""
    sample = features[fit_rows].astype(np.float32)
    mean = sample.mean(axis=0)
    sample -= mean
    sample /= np.linalg.norm(sample, axis=1, keepdims=True) + 1e-9
    variances, weights = np.linalg.eigh(sample @ sample.T)
    variances, weights = variances[-MAX_COMPONENTS:].clip(1e-4), weights[:, -MAX_COMPONENTS:]
    projection = sample.T @ weights / np.sqrt(variances * (variances + variances.mean()))
    blocks = np.array_split(features, len(features) // ROWS_PER_BLOCK + 1)
    return np.vstack([quantize_vectors((block - mean) @ projection) for block in blocks])


def _whiten_statistics(values: pd.DataFrame) -> np.ndarray:
    """Return vectors whose Euclidean distance is the Mahalanobis distance of the ranked columns."""
    ranks = values.rank(pct=True).to_numpy(np.float32)
    ranks = ranks - ranks.mean(axis=0)
    variances, components = np.linalg.eigh(ranks.T @ ranks)
    whitened = ranks @ (components / np.sqrt(variances.clip(0) + 0.05 * variances.mean() + 1e-9))
    return np.rint(QUANTIZED_NORM * whitened / (np.abs(whitened).max() + 1e-9)).astype(np.int8)
