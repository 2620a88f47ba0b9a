"""Create findings from cues that are associated with the label."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shortcut.context import AuditContext
from shortcut.data.dataset import SPLITS
from shortcut.schema import SEVERITIES, Effect, Exhibit, RowFinding, Severity
from shortcut.stats.association import Association, EffectSize
from shortcut.visualization.charts import (
    create_distributions,
    create_rates_chart,
    encode_frequent_levels,
)
from shortcut.visualization.galleries import create_gallery

MAX_HISTOGRAM_CLASSES = 4

_LIMITS_BY_EFFECT_SIZE: dict[EffectSize, tuple[Severity, str]] = {
    "weak": ("note", ", weakly"),
    "rare": ("suspect", ", for a few images"),
}


def create_association_finding(
    context: AuditContext,
    association: Association,
    *,
    severity: Severity,
    title: str,
    remedy: str,
    statement: str | None = None,
    exhibits: Sequence[Exhibit] | None = None,
) -> RowFinding:
    """Return a finding with the rates, effect size, images and exhibits of an association.

    Parameters
    ----------
    context : AuditContext
    association : Association
        A significant result of `context.test_cues`.
    severity : {"leak", "suspect", "note"}
        That of a large effect. A rare cue is a suspect at most, and a weak one a note.
    title, remedy : str
    statement : str, optional
        The start of the summary, which continues "in 64% of malignant and 9% of benign images".
        By default, the cue's name and the learned rule.
    exhibits : sequence of Exhibit, optional
        Shown after the chart of rates. By default, the cue's distribution and example images.
    """
    cue, mask, valid_mask = association.cue, association.rule_mask, association.valid_mask
    label = context.data.classes[association.target]
    statement = statement or describe_rule(association)
    if exhibits is None:
        exhibits = _create_default_exhibits(context, association)

    max_severity, qualifier = _LIMITS_BY_EFFECT_SIZE.get(association.effect_size, ("leak", ""))
    if association.split:
        qualifier += f" in the {association.split} split"

    levels = None
    if cue.form == "category" and cue.rows is None and len(context.data.classes) > 2:
        # The rule of one class would hide how the other classes differ from each other.
        codes, names = encode_frequent_levels(cue.values)
        mask = mask | (codes > 0) if len(names) > 2 else mask
        levels = np.array(names, object)[codes]
    return RowFinding(
        cue=cue.family,
        sources=cue.sources,
        severity=max(severity, max_severity, key=SEVERITIES.index),
        title=title + qualifier,
        statement=statement,
        summary=f"{statement} in {describe_rates(context, association)}.",
        remedy=remedy,
        label=label,
        effect=create_effect(association, label),
        evidence=_compare_splits(context, association),
        exhibits=(
            create_rates_chart(
                context, statement, association.rule_mask, select_tested_rows(context, association)
            ),
            *exhibits,
        ),
        mask=mask,
        unmeasured_mask=~valid_mask,
        levels=levels,
    )


def rank_significant(associations: Sequence[Association]) -> list[Association]:
    """Return the significant associations, the largest rate difference first."""
    significant = (association for association in associations if association.is_significant)
    return sorted(significant, key=lambda association: -abs(association.rate_difference.value))


def describe_rule(association: Association) -> str:
    """Return "The camera is Nikon D90", "The lens is missing" or "The ruler is"."""
    cue = association.cue
    return cue.statement or f"The {cue.noun} is {association.rule}".rstrip()


def describe_rates(context: AuditContext, association: Association) -> str:
    """Return "64% of malignant and 9% of benign images"."""
    classes, target = context.data.classes, association.target
    class_mask, rows = context.data.targets[:, target], select_tested_rows(context, association)
    is_binary = len(classes) == 2 and not context.data.multilabel
    others = classes[1 - target] if is_binary else "other"
    inside, outside = (association.rule_mask[rows & m].mean() for m in (class_mask, ~class_mask))
    scope = f" of the {association.split} split" if association.split else ""
    return f"{inside:.0%} of {classes[target]} and {outside:.0%} of {others} images{scope}"


def create_effect(association: Association, subset_name: str) -> Effect:
    measure = (
        f"how much more often the cue is in {subset_name} images than in others, on unseen subjects"
    )
    return Effect(measure, association.rate_difference, association.p_value)


def select_tested_rows(context: AuditContext, association: Association) -> np.ndarray:
    """Return a mask of the images on which the association was found."""
    mask = association.valid_mask & context.labeled_mask
    return mask & (context.splits == association.split) if association.split else mask


def _compare_splits(context: AuditContext, association: Association) -> tuple[str, ...]:
    """Return the rates in each split, if they are not all those of the association."""
    if not association.split:
        return ()
    class_mask, lines = context.data.targets[:, association.target], []
    for split in SPLITS:
        other = replace(association, split=split)
        if (
            split != association.split
            and len(set(class_mask[select_tested_rows(context, other)])) > 1
        ):
            lines.append(f"By comparison, it holds in {describe_rates(context, other)}.")
    return tuple(lines)


def _create_default_exhibits(context: AuditContext, association: Association) -> list[Exhibit]:
    classes, targets = context.data.classes, context.data.targets
    label, class_mask = classes[association.target], targets[:, association.target]
    subsets = dict(zip(classes, targets.T, strict=True))
    if len(subsets) > MAX_HISTOGRAM_CLASSES:
        subsets = {label: class_mask, "other classes": ~class_mask & context.labeled_mask}
    predicts_class = association.rule_mask == (association.rate_difference.value > 0)
    rows = select_tested_rows(context, association)
    subsets = {name: mask & rows for name, mask in subsets.items()}
    is_typical = rows & (predicts_class == class_mask)
    return [
        *create_distributions(association.cue, subsets),
        create_gallery(context, f"Typical of {label}", is_typical & class_mask),
        create_gallery(context, "Typical of the rest", is_typical & ~class_mask),
    ]
