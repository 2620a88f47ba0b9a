"""Select the images that a model learns from, and those that it is scored on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shortcut.checks.base import CheckSkipped
from shortcut.context import AuditContext
from shortcut.groups.nouns import get_group_noun
from shortcut.groups.resolution import find_mixed_groups
from shortcut.schema import RowFinding
from shortcut.utils.graphs import find_connected_components

TEST_FRACTION = 0.3


@dataclass(frozen=True, eq=False)
class EvaluationSplit:
    """The rows of each split.

    Attributes
    ----------
    train, val, test : ndarray of int
    seen : ndarray of int
        The test rows whose unit is also in another split or fold.
    units : ndarray of int, shape (images,)
        The audit's units, merged with the groups that overlap findings name.
    description : str
        A noun phrase for the test set.
    """

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    seen: np.ndarray
    units: np.ndarray
    description: str

    def find_related(self, rows: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
        """Return a mask of those `rows` whose unit occurs in `other_rows`."""
        return np.isin(self.units[rows], self.units[other_rows])


def is_crossing_finding(finding: RowFinding) -> bool:
    return finding.category == "overlap" and finding.severity != "note"


def list_folds(splits: np.ndarray) -> list[str]:
    return sorted(set(splits) - {"", "train", "val", "test"})


def select_baseline_split(context: AuditContext, findings: Sequence[RowFinding]) -> EvaluationSplit:
    """Use the test split, else val, else the first fold, else a new split by unit."""
    units, scorer = _merge_units(context, findings), context.scorer
    splits = np.where(context.labeled_mask, context.splits, "")
    folds = list_folds(splits)
    for name in ("test", "val", *folds[:1]):
        train_mask = np.isin(splits, ["train", *folds[1:]])
        split = _create_split(units, splits, train_mask, splits == name, _describe_split(name))
        if scorer.can_score(split.train) and scorer.can_score(split.test):
            return split

    rows = np.flatnonzero(context.labeled_mask)
    test_mask = np.zeros(len(splits), bool)
    test_mask[rows] = context.sampler.assign_quantiles(rows, units) < TEST_FRACTION
    cause = "no split that can be scored" if (splits != "").any() else "no split"
    source = f"held out by {get_group_noun(context.data)}, as the data has {cause}"
    splits = np.where(test_mask, "test", "train")
    split = _create_split(units, splits, context.labeled_mask & ~test_mask, test_mask, source)
    if not (scorer.can_score(split.train) and scorer.can_score(split.test)):
        raise CheckSkipped(
            "There are too few independent images to hold out two classes and fit to the rest.",
            "Add labelled images of more subjects.",
        )
    return split


def select_user_split(
    context: AuditContext, findings: Sequence[RowFinding], splits: np.ndarray, test_mask: np.ndarray
) -> EvaluationSplit:
    """Use the images in `test_mask`, which the user's model has not been trained on."""
    splits, test_mask = np.where(context.labeled_mask, splits, ""), test_mask & context.labeled_mask
    names = sorted(set(splits[test_mask]))
    source = _describe_split(names[0]) if len(names) == 1 else "of all folds"
    train_mask = np.isin(splits, ["train", *list_folds(splits)]) & ~np.isin(splits, names)
    split = _create_split(_merge_units(context, findings), splits, train_mask, test_mask, source)
    if not context.scorer.can_score(split.test):
        raise CheckSkipped("The readable test images do not have two different labels.")
    return split


def create_random_split(context: AuditContext, units: np.ndarray) -> EvaluationSplit:
    """Return the split that a user would get by shuffling the images, ignoring `units`."""
    rows = np.flatnonzero(context.labeled_mask)
    test_mask = np.zeros(len(units), bool)
    # The sampler orders rows by content, which would keep identical files adjacent.
    rng = np.random.default_rng(context.settings.seed)
    test_mask[rng.permutation(rows)[: round(TEST_FRACTION * len(rows))]] = True
    splits = np.where(test_mask, "test", "train")
    return _create_split(units, splits, context.labeled_mask & ~test_mask, test_mask, "at random")


def _create_split(
    units: np.ndarray,
    splits: np.ndarray,
    train_mask: np.ndarray,
    test_mask: np.ndarray,
    source: str,
) -> EvaluationSplit:
    val_mask = (splits == "val") & ~test_mask & (splits[test_mask] == "test").all()
    used_splits = np.where(train_mask | val_mask | test_mask, splits, "")
    seen_mask = test_mask & find_mixed_groups(units, used_splits)
    train, val, test, seen = map(np.flatnonzero, (train_mask, val_mask, test_mask, seen_mask))
    return EvaluationSplit(train, val, test, seen, units, f"{len(test):,} images {source}")


def _describe_split(name: str) -> str:
    return f"of the {name} split" if name in ("test", "val") else f"of {name}"


def _merge_units(context: AuditContext, findings: Sequence[RowFinding]) -> np.ndarray:
    """An overlap finding may name inferred IDs that are not among the audit's units."""
    codes = [
        np.where(finding.mask, finding.states, -1)
        for finding in findings
        if is_crossing_finding(finding) and finding.levels is not None
    ]
    return find_connected_components(context.units, *codes)
