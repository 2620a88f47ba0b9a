"""Subgroups and balancing weights for the cues that stay in the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.schema import SEVERITIES, RowFinding
from shortcut.stats.weighting import compute_balancing_weights, encode_cue_strata, find_mixed_strata
from shortcut.utils.text import format_examples

MIN_CELL_SIZE = 4
"""A further cue divides the subgroups only if each keeps this many training images per class."""
MAX_LEVELS = 6
MIN_MEASURED_FRACTION = 0.8
MIN_SUSPECT_DIFFERENCE = 0.6
"""A cue in 95% of one class and 5% of another has 0.9. The color and sharpness of flowers and bean
leaves, which training should not ignore, measured 0.3 to 0.45."""
MAX_LISTED_CELLS = 4


@dataclass(frozen=True, eq=False)
class Balancing:
    """A weight and a subgroup per audited image. Either is None if no cue needs it."""

    weights: np.ndarray | None
    subgroups: pd.Series | None
    lines: tuple[str, ...]


def plan_balancing(
    audited: AuditedDataset,
    weighted_findings: Sequence[RowFinding],
    other_findings: Sequence[RowFinding],
    splits: pd.Series,
) -> Balancing:
    """Return weights for `weighted_findings`, and subgroups for those and `other_findings`."""
    weights, lines = _compute_weights(audited, weighted_findings, splits)
    is_train = (splits == "train").to_numpy()
    findings = _select_subgroup_cues(audited, weighted_findings, other_findings, is_train)
    if not findings:
        return Balancing(weights, None, tuple(lines))
    names = [_name_states(finding) for finding in findings]
    subgroups = pd.Series(
        ["|".join(parts) if all(parts) else "" for parts in zip(*names, strict=True)]
    )
    lines.append(f"Record each image's subgroup by {format_examples(f.cue for f in findings)}.")
    if audited.data.task.is_trainable:
        lines.append("  `shortcut train` then trains for the worst subgroup.")
    if any(finding.severity != "leak" for finding in findings):
        lines.append(
            "  If a suspect is the subject itself, declare it `legitimate` and audit again."
        )
    return Balancing(weights, subgroups, tuple(lines))


def _compute_weights(
    audited: AuditedDataset, findings: Sequence[RowFinding], splits: pd.Series
) -> tuple[np.ndarray | None, list[str]]:
    """Return weights that are balanced within each split, or None if none would help."""
    is_train, lines, balanced = (splits == "train").to_numpy(), [], []
    for finding in findings:
        classes = _get_classes(audited, [finding])
        missing_cells = _describe_missing_cells(finding, classes, is_train)
        if find_mixed_strata(classes[is_train], finding.states[is_train]).any():
            balanced.append(finding)
            lines.append(f"Balance {finding.cue} with weights, since it stays in the data.")
            if missing_cells:
                lines.append(f"  Weights cannot supply what training lacks: {missing_cells}.")
        else:
            lines.append(
                f"Only new data can help with {finding.cue}: in training it coincides with the "
                f"class. Collect {missing_cells or 'more classes'}."
            )
    if not balanced:
        return None, lines

    classes, strata = _get_classes(audited, balanced), encode_cue_strata(balanced, len(splits))
    weights = np.ones(len(splits))
    for rows in splits.groupby(splits).indices.values():
        weights[rows] = compute_balancing_weights(classes[rows], strata[rows])
    effective_size = weights[is_train].sum() ** 2 / (weights[is_train] ** 2).sum()
    lines.append(
        f"  The {is_train.sum():,} weighted training images have an effective sample size of "
        f"{effective_size:,.0f}."
    )
    return weights, lines


def _select_subgroup_cues(
    audited: AuditedDataset,
    weighted_findings: Sequence[RowFinding],
    other_findings: Sequence[RowFinding],
    is_train: np.ndarray,
) -> list[RowFinding]:
    """Return the strongest cues that can be crossed without leaving too few images in a cell."""
    differences = {
        finding: _compute_rate_difference(audited, finding, is_train)
        for finding in (*weighted_findings, *other_findings)
        if finding.valid_mask[is_train].mean() >= MIN_MEASURED_FRACTION
    }
    findings = sorted(differences, key=lambda f: (SEVERITIES.index(f.severity), -differences[f]))
    # A pixel statistic only estimates a cause, whereas metadata and detections record one.
    estimates = [f for f in findings if f.category == "pixels" and not f.boxes]
    strong_findings = [
        finding
        for finding in findings
        if finding in weighted_findings
        or finding.category == "metadata"
        or differences[finding] >= MIN_SUSPECT_DIFFERENCE
    ]
    candidates = [f for f in strong_findings if f not in estimates] or strong_findings[:1]

    selected: list[RowFinding] = []
    for finding in candidates:
        crossed = [*selected, _use_exact_levels(audited, finding, is_train)]
        rows = np.logical_and.reduce([is_train, *(item.valid_mask for item in crossed)])
        strata = encode_cue_strata(crossed, len(rows))[rows]
        counts = pd.crosstab(strata, _get_classes(audited, crossed)[rows]).to_numpy()
        is_finer = len(counts) > len(set(encode_cue_strata(selected, len(rows))[rows]))
        if is_finer and (not selected or counts.min() >= MIN_CELL_SIZE):
            selected = crossed
    return selected


def _compute_rate_difference(
    audited: AuditedDataset, finding: RowFinding, row_mask: np.ndarray
) -> float:
    """Return the largest difference between two classes in the frequency of a state of the cue."""
    rows = row_mask & finding.valid_mask
    classes = _get_classes(audited, [finding])[rows]
    rates = pd.crosstab(finding.states[rows], classes, normalize="columns").to_numpy()
    return float(np.ptp(rates, axis=1).max()) if rates.size else 0.0


def _use_exact_levels(
    audited: AuditedDataset, finding: RowFinding, is_train: np.ndarray
) -> RowFinding:
    """Return `finding` with the values of its column or header field, if they are few."""
    values = audited.data.columns.get(finding.cue, audited.get_property(finding.cue))
    counts = values[is_train].value_counts()
    has_few_levels = 1 < len(counts) <= MAX_LEVELS and counts.min() >= MIN_CELL_SIZE
    if finding.category != "metadata" or not has_few_levels:
        return finding
    levels = values.replace("", "missing").to_numpy(object)
    return replace(finding, mask=np.ones(len(levels), bool), levels=levels)


def _name_states(finding: RowFinding) -> list[str]:
    """Return "cue=level" for each image, or "" if the cue was not measured in it."""
    levels = np.where(finding.mask, "yes", "no")
    if finding.levels is not None:
        levels = np.where(finding.mask, finding.levels, "other")
    return [
        f"{finding.cue}={level}" if is_valid else ""
        for level, is_valid in zip(levels, finding.valid_mask, strict=True)
    ]


def _get_classes(audited: AuditedDataset, findings: Sequence[RowFinding]) -> np.ndarray:
    """Return each image's class. With several labels each, only those of `findings` count."""
    labels = audited.data.images["label"]
    if not audited.data.multilabel:
        return labels.to_numpy()
    names = sorted({str(finding.label) for finding in findings})
    return labels.map(
        lambda label: ", ".join(
            name if name in label.split("|") else f"non-{name}" for name in names
        )
    ).to_numpy()


def _describe_missing_cells(finding: RowFinding, classes: np.ndarray, row_mask: np.ndarray) -> str:
    """Return the combinations of class and cue that no image of `row_mask` has."""
    if finding.levels is not None:
        phrases = np.where(
            finding.mask, f"with {finding.cue} " + finding.levels, f"with another {finding.cue}"
        )
    elif finding.boxes:
        phrases = np.where(finding.mask, f"with the {finding.cue}", f"without the {finding.cue}")
    else:
        condition = f'for which "{finding.statement or finding.cue}"'
        phrases = np.where(finding.mask, f"{condition} holds", f"{condition} does not hold")
    rows = row_mask & finding.valid_mask
    descriptions = [
        f"{format_examples(counts.index[counts == 0])} images {phrase}"
        for phrase, counts in pd.crosstab(phrases[rows], classes[rows]).iterrows()
        if not counts.all()
    ]
    return "; ".join(descriptions[:MAX_LISTED_CELLS])
