"""Select the images that the repaired dataset keeps, and their splits."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shortcut.data.annotations.subjects import has_annotations
from shortcut.data.dataset import SPLITS
from shortcut.exceptions import InputError
from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.splits.splitting import create_split, resolve_pair_rows
from shortcut.utils.graphs import create_edges_from_codes, find_connected_components
from shortcut.utils.text import format_count, format_examples

# The values of `set_aside` in changes.log.
NO_LABEL = "no label"
NO_SPLIT = "in no split"
NO_MASK = "no mask"
HAS_ARTIFACT = "has an artifact"
CONFLICTING_LABELS = "copies under two labels"
AFTER_OUTCOME = "taken after the outcome"
DUPLICATE = "a copy of another image"
GROUP_HELD_OUT = "patient or subject is on a held-out side"
OUTSIDE_PERIOD = "outside the period of its patient's side"

MAX_UNREPORTED_LOSS = 0.25
"""The fraction of training that can be excluded without a suggestion to split again."""


@dataclass(frozen=True, eq=False)
class Selection:
    """For each audited image, its new split or else the reason for its exclusion."""

    splits: pd.Series
    reasons: pd.Series
    is_resplit: bool
    lines: tuple[str, ...]

    @property
    def rows(self) -> np.ndarray:
        """The indices of the images that are kept."""
        return np.flatnonzero(self.reasons == "")


def select_images(
    audited: AuditedDataset,
    exclusions: dict[str, np.ndarray],
    *,
    resplit: bool,
    val: float,
    test: float,
) -> Selection:
    """Exclude the row masks in `exclusions`, then copies, then groups that cross the split."""
    data, images, sequences = audited.data, audited.data.images, audited.sequences
    reasons = pd.Series("", index=images.index)

    def exclude_rows(mask: pd.Series | np.ndarray, reason: str, aggregate: str = "all") -> None:
        """Exclude each file or series for which `aggregate` ("all" or "any") of `mask` holds."""
        mask = pd.Series(mask).groupby(sequences).transform(aggregate)
        reasons[mask & (reasons == "")] = reason

    exclude_rows(images["label"].eq("") & bool(data.classes and not data.multilabel), NO_LABEL)
    if not has_annotations(data):  # A cropped copy may rightly show fewer objects.
        labels = images["label"].where(reasons == "")
        exclude_rows(labels.groupby(audited.copies).transform("nunique") > 1, CONFLICTING_LABELS)
    for reason, mask in exclusions.items():
        exclude_rows(mask, reason, "all" if reason == NO_MASK else "any")

    given_splits = images["split"].where(reasons == "", "")
    resplit = resplit or "train" not in set(given_splits) or len(set(given_splits) - {""}) < 2
    ranks = pd.Series(-1 if resplit else pd.Index(SPLITS).get_indexer(given_splits), images.index)
    exclude_rows((ranks < 0) & (not resplit), NO_SPLIT)
    exclude_rows(_find_redundant_copies(audited, ranks, reasons == ""), DUPLICATE)
    if (reasons != "").all():
        raise InputError(f"No image is left to repair: {reasons.mode()[0]}.")

    if resplit:
        splits, lines = _create_new_split(audited, np.flatnonzero(reasons == ""), val, test)
        exclude_rows(splits == "", OUTSIDE_PERIOD, "any")
    else:
        group_ranks = ranks.where(reasons == "").groupby(audited.groups).transform("max")
        exclude_rows(ranks < group_ranks, GROUP_HELD_OUT, "any")
        splits = given_splits
        lines = _describe_kept_split(audited, splits.where(reasons == "", ""), reasons)

    lines += [
        f"Exclude {format_count(len(paths), 'image')} ({reason}): {format_examples(paths)}"
        for reason, paths in images["path"][reasons != ""].groupby(reasons)
    ]
    return Selection(splits.where(reasons == "", ""), reasons, resplit, tuple(lines))


def _find_redundant_copies(
    audited: AuditedDataset, ranks: pd.Series, candidate_mask: pd.Series
) -> pd.Series:
    """Return all copies but the held-out one, or else the largest. The test set loses none."""
    table = pd.DataFrame(
        {"rank": ranks, "area": audited.sizes.prod(axis=1), "code": audited.copies}
    )
    ordered = table[candidate_mask].sort_values(["rank", "area"], ascending=False, kind="stable")
    is_redundant = ordered["code"].duplicated().reindex(ranks.index, fill_value=False)
    return is_redundant & (ranks != SPLITS.index("test"))


def _create_new_split(
    audited: AuditedDataset, rows: np.ndarray, val: float, test: float
) -> tuple[pd.Series, list[str]]:
    data, properties = audited.data, audited.report.images
    by_time = audited.settings.time_matters and "capture_time" in properties
    if by_time:
        times = pd.to_datetime(properties["capture_time"], format="ISO8601", errors="coerce")
        data = replace(data, images=data.images.assign(time=times))
    groups = audited.groups
    if not by_time:  # Only a temporal split excludes images to keep unverified links together.
        units = properties["unit"] if "unit" in properties and not audited.is_reviewed else groups
        pairs = resolve_pair_rows(data, audited.report.pairs)
        groups = find_connected_components(groups, pd.factorize(units)[0], pairs=pairs)
    # The most severe cue is stratified, so that val and test can measure its rare subgroups.
    cues = [f for f in audited.findings if f.label and f.severity != "note" and f.repair != "mask"]
    strata = {f"cue {f.cue}": np.where(f.mask, "yes", "no") for f in ([] if by_time else cues[:1])}
    data = replace(data, columns=data.columns.assign(**strata))
    result = create_split(
        data.take(rows),
        val=val,
        test=test,
        seed=audited.settings.seed,
        by_time=by_time,
        balance=list(strata),
        related=create_edges_from_codes(groups[rows]),
    )
    splits = result.data.images["split"].set_axis(rows).reindex(properties.index, fill_value="")
    heading = "Create a new split, by patient and related images:"
    return splits, [heading, *(f"  {line}" for line in result.lines)]


def _describe_kept_split(
    audited: AuditedDataset, splits: pd.Series, reasons: pd.Series
) -> list[str]:
    """Return the new size of each split. Raise InputError if training loses a class."""
    data, old_splits = audited.data, audited.data.images["split"]
    was_trained, is_trained = (
        data.targets[column == "train"].any(axis=0) for column in (old_splits, splits)
    )
    lost_classes = np.compress(was_trained & ~is_trained, data.classes)
    if len(lost_classes) or not (splits == "train").any():
        subject = f" of {format_examples(lost_classes)}" if len(lost_classes) else ""
        raise InputError(
            f"Keeping the test set would leave no training image{subject}. "
            "Pass `resplit=True` to create a new split."
        )
    present_splits = [split for split in SPLITS if (old_splits == split).any()]
    sizes = ", ".join(
        f"{split} {(splits == split).sum():,} of {(old_splits == split).sum():,}"
        for split in present_splits
    )
    lines = [f"Keep the split. A group in two splits stays in the held-out one: {sizes}."]
    if (loss := (reasons[old_splits == "train"] == GROUP_HELD_OUT).mean()) > MAX_UNREPORTED_LOSS:
        lines.append(
            f"  That excludes {loss:.0%} of training. `resplit=True` keeps it, with a new test set."
        )
    for split in present_splits if data.task.is_trainable and "value" not in data.images else ():
        if len(absent := np.compress(~data.targets[splits == split].any(axis=0), data.classes)):
            lines.append(
                f"  {split} has no {format_examples(absent)}, so ImageFolder would number its "
                "classes differently. Use shortcut.torch_datasets, or `resplit=True`."
            )
    return lines
