"""The interface of anything that computes an array from each image."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np


class Extractor(Protocol):
    """CPU work on one image, then a forward pass over a batch. `key` names results in the cache."""

    @property
    def key(self) -> str: ...

    def preprocess(self, image: np.ndarray, /) -> np.ndarray: ...

    def forward(self, inputs: Sequence[np.ndarray], /) -> Iterable[np.ndarray]: ...


@dataclass(frozen=True)
class FunctionExtractor:
    """An Extractor made of functions. Without `forward`, the result is that of `preprocess`."""

    key: str
    preprocess: Callable[[np.ndarray], np.ndarray]
    forward: Callable[[Sequence[np.ndarray]], Iterable[np.ndarray]] = list


def run_extractors(
    extractors: Sequence[Extractor], images: Sequence[np.ndarray]
) -> dict[str, list[np.ndarray]]:
    """Return each extractor's array for each RGB image, by the extractor's key."""
    return {
        extractor.key: list(extractor.forward([extractor.preprocess(image) for image in images]))
        for extractor in extractors
    }
