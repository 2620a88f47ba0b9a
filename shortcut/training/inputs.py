"""The configuration and the data of a training run."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import timm

from shortcut.data.dataset import Dataset
from shortcut.data.task import REGRESSION, UNLABELED
from shortcut.exceptions import InputError
from shortcut.io.formats import hash_file
from shortcut.models.defaults import DEFAULT_ARCH
from shortcut.models.device import select_device
from shortcut.models.preprocessing import ResizePreprocessor
from shortcut.training.image_cache import ImageCache
from shortcut.training.subgroups import Subgroups
from shortcut.utils.hashing import hash_values

CPU_IMAGE_SIZE = 192
"""The input size of DEFAULT_ARCH on a CPU: 73% of the pixels of its native 224."""
MIN_VALUES = {"epochs": 1, "side": 32, "batch_size": 2, "learning_rate": 1e-9, "seed": 0}


def validate_task(data: Dataset) -> None:
    """Raise InputError unless the task of `data` is classification or regression."""
    if data.task == UNLABELED:
        raise InputError(
            "Training needs labels, and the data has none. Pass a directory per class, or a table "
            "with `table=` and `label=`."
        )
    if not data.task.is_trainable:
        raise InputError(
            f"Training supports classification and regression, not {data.task.name}. "
            "`shortcut split` and `shortcut fix` write this dataset's format for your own trainer."
        )


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of `train`. None selects a default for the model, data and device.

    `side` is the image size in pixels.
    """

    arch: str = DEFAULT_ARCH
    weights: Path | None = None
    epochs: int | None = None
    side: int | None = None
    batch_size: int = 32
    learning_rate: float | None = None
    seed: int = 0
    device: str | None = None

    def __post_init__(self) -> None:
        for name, minimum in MIN_VALUES.items():
            if (value := getattr(self, name)) is not None and not value >= minimum:
                raise InputError(f"`{name}=` must be at least {minimum}, not {value}.")

    @property
    def recipe(self) -> dict[str, Any]:
        """The hyperparameters, as stored in training.json. A run may resume on another device."""
        return {name: value for name, value in asdict(self).items() if name != "device"}

    def create_preprocessor(self, *, has_subgroups: bool = False) -> ResizePreprocessor:
        """Return the preprocessor for the input size and normalization of `arch`.

        With subgroups the backbone may stay frozen, and its features are best at the native size.
        """
        try:
            pretrained_config = timm.models.get_pretrained_cfg(self.arch)
        except RuntimeError:  # A known architecture with an unknown tag.
            pretrained_config = None
        if pretrained_config is None:
            raise InputError(
                f"timm has no pretrained model called {self.arch!r}. "
                "timm.list_pretrained() returns the names."
            )
        on_cpu = select_device(self.device).type == "cpu"
        use_cpu_size = self.arch == DEFAULT_ARCH and on_cpu and not has_subgroups
        size = self.side or (CPU_IMAGE_SIZE if use_cpu_size else pretrained_config.input_size[-1])
        return ResizePreprocessor(
            (size, size), tuple(pretrained_config.mean), tuple(pretrained_config.std)
        )


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The training and validation rows of `data`. `digests` has each image's content digest.

    Training balances the `subgroups`. With `freeze_backbone`, only the head is fitted.
    """

    image_cache: ImageCache
    digests: Sequence[str]
    data: Dataset
    train_rows: np.ndarray
    val_rows: np.ndarray
    subgroups: Subgroups | None = None
    freeze_backbone: bool = False

    @property
    def output_names(self) -> tuple[str, ...]:
        return ("value",) if self.data.task == REGRESSION else self.data.classes

    @cached_property
    def sample_weights(self) -> np.ndarray:
        """The balancing weights that `shortcut fix` wrote, or else ones."""
        column = pd.to_numeric(self.data.images.get("weight", 1.0), errors="coerce")
        weights = np.nan_to_num(np.broadcast_to(column, len(self.data)).astype(float), nan=1.0)
        if (weights < 0).any() or not weights[self.train_rows].any():
            raise InputError("The balancing weights must not be negative, nor all zero.")
        return weights

    def compute_run_id(self, config: TrainingConfig) -> str:
        """Return the ID of a run with these data and `config`. Only the same run is resumed."""
        columns = [self.data.targets, self.sample_weights]
        columns += [self.data.images["value"].to_numpy()] if self.data.task == REGRESSION else []
        columns += [self.subgroups.codes] if self.subgroups else []
        split_digests = [
            hash_values(" ".join(self.digests[row] for row in rows), *(c[rows] for c in columns))
            for rows in (self.train_rows, self.val_rows)
        ]
        weights = config.weights
        return hash_values(
            config.recipe,
            weights and weights.is_file() and hash_file(weights),
            self.image_cache.preprocessor,
            sorted(self.data.intensity_scales.items()),
            self.data.classes,
            self.subgroups and self.subgroups.may_be_estimated,
            *split_digests,
        )
