"""Verify a dataset's split before training, and create the splits that it lacks."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from shortcut.config import Settings
from shortcut.data.dataset import Dataset
from shortcut.exceptions import LeakageError
from shortcut.splits.splitting import create_split, verify
from shortcut.training.image_cache import ImageCache
from shortcut.training.inputs import TrainingData
from shortcut.training.subgroups import Subgroups
from shortcut.utils.identifiers import encode_ids
from shortcut.utils.text import format_count, format_examples, format_list

VAL_FRACTION, TEST_FRACTION = 0.1, 0.2


def verify_training_split(data: Dataset, digests: list[str]) -> list[str]:
    """Raise LeakageError if splits share a patient or a file digest, or return what was checked."""
    images = data.images
    splits = images["split" if (images["split"] != "").any() else "fold"]
    if len(set(splits) - {""}) < 2:
        return []
    if (encode_ids(images["group"]) >= 0).any():
        lines = verify(data)
    else:
        lines = ["There are no patient IDs, so one patient may be in two splits. Pass `group=`."]
    digest_array = np.array(digests)
    valid_mask = (splits != "") & (digest_array != "")
    is_duplicate = splits[valid_mask].groupby(digest_array[valid_mask]).transform("nunique") > 1
    if is_duplicate.any():
        raise LeakageError(
            f"{format_count(is_duplicate.sum(), 'file')} are identical to one in another split: "
            f"{format_examples(images['path'][valid_mask][is_duplicate])}.\n"
            "Repair it with `shortcut audit DATA -o audit`, then `shortcut fix audit -o NEW_DATA`."
        )
    return lines


def create_training_data(
    data: Dataset,
    cache: ImageCache,
    digests: list[str],
    readable_mask: np.ndarray,
    subgroup_names: pd.Series | None,
    settings: Settings,
) -> tuple[TrainingData, np.ndarray, list[str]]:
    """Return the training data, each row's split, and messages on the splits created."""
    valid_mask = readable_mask & (data.targets.any(axis=1) | data.multilabel)
    labels = data.images["label"]
    strata = None if subgroup_names is None else labels + " in " + subgroup_names
    create_splits = partial(_complete_splits, data, valid_mask, digests, settings.seed, strata)
    splits, messages = create_splits(needs_val=True)
    subgroups, freeze_backbone = None, False
    if subgroup_names is not None:
        # A frozen backbone has no epoch to select, so the rare images are not spent on validation.
        frozen_splits, frozen_messages = create_splits(needs_val=False)
        codes, label_codes = (pd.factorize(v, sort=True)[0] for v in (subgroup_names, labels))
        frozen_rows = np.flatnonzero(frozen_splits == "train")
        subgroups = Subgroups(codes, label_codes, frozen_rows, not settings.subgroup)
        if not subgroups.is_separable:
            subgroups = None
        elif not subgroups.can_validate(np.flatnonzero(splits == "val")):
            splits, messages, freeze_backbone = frozen_splits, frozen_messages, True
    train_rows, val_rows = (np.flatnonzero(splits == name) for name in ("train", "val"))
    training_data = TrainingData(
        cache, digests, data, train_rows, val_rows, subgroups, freeze_backbone
    )
    return training_data, splits, messages


def _complete_splits(
    data: Dataset,
    valid_mask: np.ndarray,
    digests: list[str],
    seed: int,
    strata: pd.Series | None,
    *,
    needs_val: bool,
) -> tuple[np.ndarray, list[str]]:
    """Return each row's split ("" outside `valid_mask`), and messages on the splits created.

    A created split is stratified by `strata`, in addition to the classes.
    """
    splits, folds = (np.where(valid_mask, data.images[name], "") for name in ("split", "fold"))
    splits, messages = splits.astype(object), []
    if (splits == "").all() and len(fold_names := sorted(set(folds) - {""})) > 1:
        test_fold = fold_names[0]
        splits = np.select([folds == test_fold, folds != ""], ["test", "train"], "").astype(object)
        messages.append(f"Fold {test_fold} is the test set.")
    if (splits == "").all():
        splits[valid_mask] = "train"
    val_fraction = VAL_FRACTION if needs_val and "val" not in splits else 0
    test_fraction = 0 if {"val", "test"} & set(splits) else TEST_FRACTION
    if (val_fraction or test_fraction) and len(rows := np.flatnonzero(splits == "train")):
        indices = pd.Series(range(len(rows)))
        first_copies = indices.groupby(np.array(digests)[rows]).transform("first")
        if strata is not None:
            data = replace(data, columns=strata.to_frame("stratum"))
        result = create_split(
            data.take(rows),
            val=val_fraction,
            test=test_fraction,
            seed=seed,
            balance=() if strata is None else "stratum",
            related=np.c_[indices, first_copies],
        )
        splits[rows] = result.data.images["split"]
        created = ["a validation set"] * bool(val_fraction) + ["a test set"] * bool(test_fraction)
        messages.append(
            f"Created {format_list(created)}, keeping patients and identical files together."
        )
        messages += result.warnings if test_fraction else ()
    return splits, messages
