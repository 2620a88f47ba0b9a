"""`shortcut.split`."""

__lazy_modules__ = ["shortcut.pipeline", "shortcut.review.stored"]

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from shortcut.config import Settings
from shortcut.data.arguments import resolve_arguments
from shortcut.data.dataset import Dataset
from shortcut.exceptions import InputError
from shortcut.io.tables import read_table
from shortcut.pipeline import find_related_paths
from shortcut.review.stored import review_stored_pairs
from shortcut.splits.splitting import RelatedPairs, create_split
from shortcut.utils.progress import ProgressCallback, ignore_progress

type Names = str | Sequence[str]


def split(
    data: Dataset | str | Path | pd.DataFrame,
    *,
    val: float = 0.1,
    test: float = 0.2,
    folds: int | None = None,
    seed: int | None = None,
    related: RelatedPairs | bool = True,
    quick: bool = False,
    by_time: bool = False,
    balance: str | Sequence[str] = (),
    together: str | Sequence[str] = (),
    hold_out: str | None = None,
    earlier: Dataset | str | Path | None = None,
    review: str | Path | None = None,
    weights: str | Path | None = None,
    device: str | None = None,
    workers: int | None = None,
    cache_dir: str | Path | None = None,
    config: str | Path | None = None,
    progress: ProgressCallback = ignore_progress,
    # Reading
    task: str | None = None,
    table: str | Path | Sequence[str | Path] | pd.DataFrame | None = None,
    join: Names | None = None,
    path: str | None = None,
    path_pattern: str | re.Pattern[str] | None = None,
    exclude: Names | None = None,
    label: Names | None = None,
    label_values: Mapping[Any, str] | None = None,
    multilabel: bool | None = None,
    uncertain: Literal["negative", "positive", "unlabelled"] | None = None,
    group: Names | None = None,
    group_pattern: str | re.Pattern[str] | None = None,
    split: str | None = None,
    split_values: Mapping[Any, str] | None = None,
    split_lists: Mapping[str, str | Path] | None = None,
    time: Names | None = None,
    outcome_time: Names | None = None,
    day_first: bool | None = None,
    masks: str | Path | None = None,
    frames_per_file: int | None = None,
    ignore_columns: Names | None = None,
) -> Dataset:
    """Split a dataset so that no patient, copy or repeated subject is in two splits.

    Parameters
    ----------
    data : Dataset, str, Path or DataFrame
        A directory of images, a table, or the result of `shortcut.load`.
    val, test : float, default 0.1 and 0.2
        Fractions of the images. Either may be 0.
    folds : int, optional
        Assign this many folds instead.
    seed : int, default 0
    related : bool, str, Path, DataFrame or ndarray of shape (pairs, 2), default True
        Pairs of images to keep together: an audit's directory, its pairs, or row indices. True
        searches the images for them.
    quick : bool, default False
        Search only for the copies that need no neural network.
    by_time : bool, default False
        Make val later than train, and test later than val.
    balance, together : str or sequence of str, optional
        Columns to stratify like the classes, and columns whose values stay in one split.
    hold_out : str, optional
        "site" makes whole sites the test set or the folds, and "site=B,C" names the test sites.
    earlier : Dataset, str or Path, optional
        A split to extend. Its patients keep their assignment.
    review : str or Path, optional
        A review.json exported from gallery.html. Rejected pairs may be in different splits.
    weights, device, workers, cache_dir : optional
        The resources of the search for related images, as in `shortcut.audit`.
    config : str or Path, optional
        A YAML file of settings. Keywords that are not None override it.
    progress : callable, optional
    task, table, label, group, time, ... : optional
        How to read `data`, as in `shortcut.load`.

    Returns
    -------
    Dataset
        `images["split"]` or `images["fold"]` is filled in, and is "" for excluded rows. Any
        request that could not be met gives a warning.

    Examples
    --------
    >>> data = split("images/", related=False, val=0, test=0.5)
    >>> int(data.images.groupby("group")["split"].nunique().max())
    1
    >>> rows = pd.DataFrame({"file": range(8), "mouse": list("aabbccdd")})
    >>> sorted(split(rows, group="mouse", folds=4).images["fold"].value_counts())
    [2, 2, 2, 2]
    """
    arguments = locals() | {"mode": "quick" if quick else None}
    data, settings = resolve_arguments(data, arguments, require_labels=False)
    result = create_split(
        data,
        val=val,
        test=test,
        folds=folds,
        seed=settings.seed,
        related=resolve_related_pairs(data, related, settings, progress),
        by_time=by_time,
        balance=balance,
        together=together,
        hold_out=hold_out,
        earlier=earlier,
    )
    if result.warnings:
        warnings.warn("\n".join(result.warnings), stacklevel=2)
    return result.data


def resolve_related_pairs(
    data: Dataset, related: RelatedPairs | bool, settings: Settings, progress: ProgressCallback
) -> RelatedPairs | None:
    """Return the pairs as given or, for True, as found in the images."""
    if related is True and data.root:
        return find_related_paths(data, settings, progress)
    if settings.review is None:
        return None if isinstance(related, bool) else related
    if not isinstance(related, str | Path) or not Path(related).is_dir():
        raise InputError(
            "`review=` applies to the related images that are found in a directory of images, or "
            "in the audit directory given as `related=`."
        )
    images, pairs = (read_table(Path(related, f"{name}.csv")) for name in ("images", "pairs"))
    return review_stored_pairs(settings.review, images, pairs)
