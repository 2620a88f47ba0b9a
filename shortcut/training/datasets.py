"""PyTorch datasets for a split, normalized with the statistics of the training images only."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset as TorchDataset
from torch.utils.data import WeightedRandomSampler

from shortcut.data.dataset import SPLITS, Dataset
from shortcut.data.loading import load
from shortcut.data.task import REGRESSION
from shortcut.exceptions import InputError
from shortcut.io.images import UnreadableImageError, read_image
from shortcut.models.preprocessing import ResizePreprocessor
from shortcut.splits.splitting import verify
from shortcut.training.inputs import validate_task

MAX_STATISTICS_SAMPLES = 1000
"""The channel statistics are estimated from at most this many training images."""

type Augmentation = Callable[[Image.Image], Image.Image]


@dataclass(eq=False)
class SplitImages(TorchDataset):
    """One split. Like an ImageFolder, it yields (image, target) and lists its `samples`.

    A target is a class index, a continuous label, or a float vector with 1 for each of several
    classes.
    `preprocess` has the size, `mean` and `std`; use the same one at inference.
    """

    data: Dataset
    preprocess: ResizePreprocessor
    augment: Augmentation | None = None

    @property
    def classes(self) -> list[str]:
        return list(self.data.classes)

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    @cached_property
    def targets(self) -> list[Any]:
        if self.data.task == REGRESSION:
            return list(self.data.images["value"].to_numpy(np.float32))
        if self.data.multilabel:
            return list(self.data.targets.astype(np.float32))
        return self.data.targets.argmax(axis=1).tolist()

    @cached_property
    def samples(self) -> list[tuple[str, Any]]:
        paths = (str(Path(self.data.root or "", path)) for path in self.data.images["path"])
        return list(zip(paths, self.targets, strict=True))

    @property
    def patients(self) -> list[str]:
        return self.data.export_groups().tolist()

    @property
    def weights(self) -> torch.Tensor:
        """The balancing weights that `shortcut fix` wrote, or ones."""
        return torch.tensor(list(self.data.images.get("weight", [1.0] * len(self))))

    def sampler(self, generator: torch.Generator | None = None) -> WeightedRandomSampler:
        """Return a DataLoader sampler that draws by `weights`, or shuffles if all are equal."""
        weights = self.weights
        replacement = bool((weights != weights[0]).any())
        return WeightedRandomSampler(weights.tolist(), len(self), replacement, generator)

    def read_image(self, index: int) -> Image.Image:
        """Return the upright image, before augmentation and preprocessing."""
        path = self.samples[index][0]
        try:
            return Image.fromarray(
                read_image(path, 2 * max(self.preprocess.size), self.data.intensity_scales)
            )
        except UnreadableImageError as error:
            raise InputError(f"Cannot read {path}: {error}. Remove it from the split.") from error

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, Any]:
        image = self.read_image(index)
        return self.preprocess(self.augment(image) if self.augment else image), self.targets[index]


def torch_datasets(
    images: Dataset | str | Path,
    splits: str | Path | None = None,
    *,
    fold: int | str | None = None,
    side: int = 224,
    augment: Augmentation | None = None,
    **options: Any,
) -> dict[str, SplitImages]:
    """Create a PyTorch dataset for each split, after verifying that they share no patient.

    Images are resized without cropping, and normalized with the mean and standard deviation of
    the training images.

    Parameters
    ----------
    images : Dataset, str or Path
        A loaded dataset, or a directory of images.
    splits : str or Path, optional
        A split file from `shortcut split`. Only with a directory.
    fold : int or str, optional
        For k-fold data, the fold to use as "val". The other folds are "train".
    side : int, default=224
        The height and width of the tensors, in pixels.
    augment : callable, optional
        Maps a PIL image to a PIL image. Applied to training images only.
    **options
        Keywords of `load`, such as `label` and `group`. Only with a directory.

    Returns
    -------
    dict of str to SplitImages
        A dataset for each of "train", "val" and "test" that has images. An item is a float tensor
        of shape (3, side, side) with a class index, a float for regression or, for multi-label
        data, a 0/1 vector of shape (n_classes,).

    Raises
    ------
    LeakageError
        If a patient is in two splits.
    InputError
        If there is no training split, or `fold` does not exist.

    Examples
    --------
    >>> import shortcut
    >>> data = shortcut.split(shortcut.load("images/"), related=False)
    >>> datasets = shortcut.torch_datasets(data, side=32)
    >>> image, target = datasets["train"][0]
    >>> image.shape
    torch.Size([3, 32, 32])
    """
    if isinstance(images, Dataset) and (splits or options):
        raise InputError("With a split file or dataset options, pass a directory, not a Dataset.")
    data = images if isinstance(images, Dataset) else load(images, table=splits, **options)
    if data.root is None:
        raise InputError("Pass the image directory, as in torch_datasets('images/', 'splits.csv').")
    validate_task(data)
    # Lazy scales would be computed again in each DataLoader worker.
    data = replace(data, intensity_scales=dict(data.intensity_scales))
    if fold is not None:
        data = _convert_fold_to_split(data, str(fold))
    data = data.take(np.flatnonzero(data.targets.any(axis=1) | data.multilabel))
    masks = {name: (data.images["split"] == name).to_numpy() for name in SPLITS}
    if not masks["train"].any():
        raise InputError(
            "No training split. Pass a file from `shortcut split`, and `fold=` if it has folds."
        )
    data_with_ids = data.take(
        (data.images["group"].ne("") & data.images["split"].ne("")).to_numpy()
    )
    if data_with_ids.images["split"].nunique() > 1:
        verify(data_with_ids)

    train = SplitImages(data.take(masks["train"]), ResizePreprocessor((side, side)))
    preprocess = _fit_preprocessor(train)
    return {
        name: SplitImages(data.take(mask), preprocess, augment if name == "train" else None)
        for name, mask in masks.items()
        if mask.any()
    }


def _convert_fold_to_split(data: Dataset, fold: str) -> Dataset:
    folds = data.images["fold"]
    if not (folds == fold).any():
        fold_names = (
            ", ".join(sorted(set(folds) - {""})) or "none; create some with `shortcut split`"
        )
        raise InputError(f"There is no fold {fold!r}. The folds are: {fold_names}.")
    splits = np.select([folds == fold, folds != ""], ["val", "train"], data.images["split"])
    return replace(data, images=data.images.assign(split=splits))


def _fit_preprocessor(train: SplitImages) -> ResizePreprocessor:
    """Return `train.preprocess` with the mean and standard deviation of each channel."""
    indices = np.random.default_rng(0).permutation(len(train))[:MAX_STATISTICS_SAMPLES]
    moments = np.zeros((2, 3))
    for index in indices:
        pixels = train.preprocess.resize(train.read_image(index)).reshape(-1, 3) / 255
        moments += pixels.mean(axis=0), (pixels**2).mean(axis=0)
    mean, mean_square = moments / len(indices)
    std = np.sqrt(np.maximum(mean_square - mean**2, 255.0**-2))
    return replace(train.preprocess, mean=tuple(mean.tolist()), std=tuple(std.tolist()))
