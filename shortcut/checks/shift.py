"""A cue differs between the splits, or between the dataset and the deployment images."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut.checks.base import CheckResult, CheckSkipped, CheckSpec
from shortcut.context import AuditContext
from shortcut.cues.header_cues import create_header_cues, create_pixel_cues
from shortcut.cues.time_cues import collect_time_sources, create_time_cues, merge_time_sources
from shortcut.findings.from_associations import create_effect, describe_rule, rank_significant
from shortcut.schema import SEVERITIES, Bar, Chart, Gallery, RowFinding
from shortcut.stats.association import Association, AssociationTest, Cue
from shortcut.visualization.charts import create_distributions
from shortcut.visualization.galleries import create_gallery, create_tile, select_evenly

MAX_BARS = 12
MIN_PIXEL_DIFFERENCE = 0.35
"""Two samples from one source differ a little in lighting and color, so less is not a fault."""


def check_shift(context: AuditContext) -> CheckResult:
    present = set(context.splits)
    held_out = [split for split in ("test", "val") if present >= {"train", split}]
    if not held_out and context.deployment is None:
        raise CheckSkipped(
            "There is no train and test split, and there are no deployment images, to compare.",
            "Make a split with `shortcut split`, or give `--deploy`.",
            is_applicable=len(present - {""}) < 2,  # folds are interchangeable by design
        )
    findings, comparisons = [], []
    alpha = context.alpha / (len(held_out) + (context.deployment is not None))
    for split in held_out:
        findings += _compare_with_training(context, split, alpha)
        comparisons.append(f"{split} with train")
    if context.deployment is not None:
        findings += _compare_with_deployment(context, context.deployment, alpha)
        comparisons.append(f"{len(context.deployment.data):,} deployment images with the dataset")
    coverage = f"Compared headers, size and pixel statistics of {' and '.join(comparisons)}."
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    distinct = findings[:1] + [
        finding for finding in findings[1:] if finding.cue != findings[0].cue
    ]
    return CheckResult(distinct, coverage)


def _describe_rates(association: Association, subsets: dict[str, np.ndarray]) -> str:
    rates = " and ".join(
        f"{association.rule_mask[association.valid_mask & mask].mean():.0%} of {name}"
        for name, mask in subsets.items()
    )
    return f"{describe_rule(association)} in {rates} images."


def _compare_with_training(context: AuditContext, split: str, alpha: float) -> list[RowFinding]:
    """Compare within classes, because a test set may have other class proportions by design."""
    subsets = {split: context.splits == split, "train": context.splits == "train"}
    has_labels = context.labeled_mask[subsets[split]].any()
    test = AssociationTest(
        subsets[split][:, None],
        context.units,
        row_mask=subsets[split] | subsets["train"],
        strata=pd.factorize(context.data.images["label"])[0] * has_labels,
        seed=context.settings.seed,
    )
    header_cues = create_header_cues(context.store.properties)
    associations = test([*header_cues, *create_pixel_cues(context.store.properties)], alpha)
    large = [a for a in associations[: len(header_cues)] if a.effect_size == "large"] + [
        association
        for association in rank_significant(associations[len(header_cues) :])
        if association.rate_difference.value >= MIN_PIXEL_DIFFERENCE
    ]
    shifted = large + [a for a in rank_significant(associations) if a not in large]
    if not shifted:
        return []
    first, *others = shifted
    relation = "were acquired or processed unlike" if large else "differ slightly from"
    return [
        RowFinding(
            cue=first.cue.family,
            sources=first.cue.sources,
            severity="suspect" if large else "note",
            title=f"The {split} images {relation} the training images",
            summary=_describe_rates(first, subsets),
            remedy=f"Put every split through the same processing. If the {split} set is meant to "
            "come from another source, declare `shift` under `legitimate` in the config.",
            effect=create_effect(first, split),
            evidence=tuple(_describe_rates(association, subsets) for association in others),
            exhibits=(
                *create_distributions(first.cue, subsets),
                *(create_gallery(context, f"From {name}", mask) for name, mask in subsets.items()),
            ),
            mask=first.rule_mask,
            unmeasured_mask=~first.valid_mask,
        )
    ]


def _compare_with_deployment(
    context: AuditContext, deployment: AuditContext, alpha: float
) -> list[RowFinding]:
    """Return a note on the cues that change, with a cue's severity if it predicts the label."""
    is_deployed = np.repeat([False, True], [len(context.data), len(deployment.data)])
    subsets = {"dataset": ~is_deployed, "deployment": is_deployed}
    units = np.concatenate([context.units, deployment.units + context.units.max() + 1])
    test = AssociationTest(is_deployed[:, None], units, seed=context.settings.seed)
    associations = test(_create_shared_cues(context, deployment), alpha)
    shifted: dict[str, Association] = {}
    for association in rank_significant(associations):
        shifted.setdefault(association.cue.family, association)
    if not shifted:
        return []

    large_shifts = {name for name, a in shifted.items() if a.effect_size == "large"}
    cause = min(
        (
            finding
            for finding in context.earlier_findings
            if finding.label and finding.severity != "note" and finding.cue in large_shifts
        ),
        key=lambda finding: (SEVERITIES.index(finding.severity), finding.repair != "inpaint"),
        default=None,
    )
    association = shifted.pop(cause.cue if cause else next(iter(shifted)))
    examples = tuple(create_tile(deployment, row) for row in select_evenly(len(deployment.data)))
    note = RowFinding(
        cue=association.cue.family,
        sources=association.cue.sources,
        severity="note",
        title="The deployment images differ from the dataset",
        summary=_describe_rates(association, subsets),
        remedy="Label some deployment images and score the model on them before relying on it.",
        effect=create_effect(association, "deployment"),
        evidence=tuple(_describe_rates(other, subsets) for other in shifted.values()),
        exhibits=(
            _create_divergence_chart(associations),
            *create_distributions(association.cue, subsets),
            Gallery("From deployment", examples),
        ),
        mask=np.zeros(len(context.data), bool),
    )
    if cause is None:
        return [note]
    return [
        replace(
            note,
            severity=cause.severity,
            title=f"The {cause.cue.replace('_', ' ')} predicts the class and changes in deployment",
            summary=f"{note.summary} A model that relies on it will fail there.",
            evidence=(cause.summary, *note.evidence),
            mask=cause.mask,
        )
    ]


def _create_shared_cues(context: AuditContext, deployment: AuditContext) -> list[Cue]:
    """Return the cues that need no table, over the dataset's rows and then the deployment's."""
    stores = (context.store, deployment.store)
    properties = pd.concat([store.properties for store in stores], ignore_index=True)
    cues = [*create_header_cues(properties), *create_pixel_cues(properties)]
    if all(time_sources := list(map(collect_time_sources, stores))):
        times = pd.concat(map(merge_time_sources, time_sources), ignore_index=True)
        cues += filter(None, [create_time_cues(times).get("hour")])  # dates always differ
    row_count = len(deployment.data)
    masks = {group.kind: group.create_row_mask(row_count) for group in deployment.artifacts.groups}
    for finding in context.earlier_findings:
        if finding.boxes:
            deployed_mask = masks.get(finding.cue, np.zeros(row_count, dtype=bool))
            cues.append(Cue(finding.cue, np.concatenate([finding.mask, deployed_mask]), "flag"))
    return cues


def _create_divergence_chart(associations: list[Association]) -> Chart:
    strongest = sorted(associations, key=lambda association: -association.strength.value)
    bars = tuple(Bar(a.cue.noun, (a.strength,)) for a in strongest[:MAX_BARS])
    series = ("rate difference between dataset and deployment",)
    return Chart("How far each cue diverges", series, bars)


SPEC = CheckSpec(
    name="shift",
    title="differences between splits",
    run=check_shift,
    category="distribution",
    merge_priority=100,
    can_be_merged=False,
    repair="none",
)
