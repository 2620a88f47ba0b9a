"""The audit's baseline model, for the benchmarks that score it on images of their own."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from shortcut.config import Settings
from shortcut.models.backbone import Backbone
from shortcut.stats.ridge import fit_ridge

BATCH_SIZE = 32


class LinearProbe:
    """A ridge classifier on the frozen default backbone, fitted to one-hot `targets`."""

    def __init__(self, images: Sequence[np.ndarray], targets: np.ndarray) -> None:
        self._backbone = Backbone(Settings().backbone)
        self._ridge = fit_ridge(self._extract_features(images), targets)

    def _extract_features(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([self._backbone(batch) for batch in batched(images, BATCH_SIZE)])

    def predict_classes(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return self._ridge.predict(self._extract_features(images)).argmax(axis=1)
