"""The model under assessment, with its outputs cached by image content."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shortcut.context import AuditContext
from shortcut.data.dataset import Dataset
from shortcut.data.task import REGRESSION
from shortcut.features.extractors import Extractor
from shortcut.io.images import read_image

if TYPE_CHECKING:
    from shortcut.models.classifier import ModelRunner

MAX_EDITED_SIZE = 1024
"""Originals are reduced to this length before edits and views, and so are their controls."""

type Head = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps rows and the network's outputs for them to logits of shape (rows, classes)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor:
    """A network and a head. Refitting the head of the frozen baseline reruns no network.

    Attributes
    ----------
    name : str
    network : Extractor or None
        None for stored predictions, whose `head` looks the rows up.
    head : callable
    key : str
        The cache key of network and head together.
    create_runner : callable or None
        Returns both as one differentiable module.
    is_baseline, is_refittable : bool
        The user's model is neither, and the fine-tuned baseline is not refittable.
    offsets : ndarray, shape (images, classes), or None
        Added to the logits to apply a decision threshold.
    has_scores : bool
        False if only the predicted classes are known.
    """

    context: AuditContext
    name: str
    network: Extractor | None
    head: Head
    key: str = ""
    create_runner: "Callable[[], ModelRunner] | None" = None
    is_baseline: bool = False
    is_refittable: bool = False
    offsets: np.ndarray | None = None
    has_scores: bool = True

    @property
    def subject(self) -> str:
        """What messages call the model."""
        return "the baseline" if self.is_baseline else "your model"

    def load_image(self, row: int, max_size: int | None = MAX_EDITED_SIZE) -> np.ndarray:
        """Return the lossless original for the user's model, and the cached copy for a baseline."""
        if self.is_baseline:
            return self.context.store.load_image(row)
        return read_original(self.context.data, row, max_size)

    def compute_outputs(self, rows: np.ndarray) -> np.ndarray:
        """Return the network's outputs for the unedited images."""
        if self.network is None:
            return np.empty((len(rows), 0))
        keys = [self.context.store.keys[row] for row in rows]
        return self.run_network(keys, lambda i: self.load_image(rows[i], None), "Scoring the model")

    def run_network(
        self, keys: Sequence[str], render: Callable[[int], np.ndarray], task: str
    ) -> np.ndarray:
        """Return the outputs for the images that `render` makes from the indices of `keys`."""
        network = self.network
        assert network is not None
        return self.context.store.run_network(
            network.key,
            lambda inputs: np.stack(list(network.forward(inputs))),
            keys,
            lambda index: network.preprocess(render(index)),
            task,
        )

    def predict_logits(self, rows: np.ndarray) -> np.ndarray:
        return self.head(rows, self.compute_outputs(rows))

    def predict_scores(self, rows: np.ndarray, outputs: np.ndarray | None = None) -> np.ndarray:
        """Return the logits plus `offsets`, from the `outputs` of edited images if given."""
        logits = self.predict_logits(rows) if outputs is None else self.head(rows, outputs)
        return logits if self.offsets is None else logits + self.offsets[rows]


def read_original(data: Dataset, row: int, max_size: int | None = None) -> np.ndarray:
    assert data.root is not None
    return read_image(data.root / data.images["path"].iat[row], max_size, data.intensity_scales)


def select_logits(data: Dataset) -> Head:
    """Return the head of a runner, whose outputs are its logits followed by its features."""
    output_count = 1 if is_regression(data) else len(data.classes)
    return lambda rows, outputs: outputs[:, :output_count].astype(np.float64)


def is_regression(data: Dataset) -> bool:
    return data.task == REGRESSION


def get_labels(data: Dataset) -> np.ndarray:
    """Return what a probe is fitted to: the numbers for regression, and else the class matrix."""
    return data.images["value"].to_numpy(float) if is_regression(data) else data.targets
