"""Convert the results of an audit, which are indexed by row, into a Report."""

import platform
from importlib.metadata import version

import numpy as np
import pandas as pd

from shortcut.checks.runner import CheckOutcomes
from shortcut.context import AuditContext
from shortcut.data.dataset import SPLITS
from shortcut.groups.inferred_ids import has_patient_ids
from shortcut.report.report import Report
from shortcut.schema import SEVERITIES, Assessment, DatasetSummary, create_finding_ids

PACKAGES = ("shortcut-detector", "numpy", "pandas", "pillow", "torch", "timm", "grad-cam")


def assemble_report(
    context: AuditContext, outcomes: CheckOutcomes, assessment: Assessment | None
) -> Report:
    findings = sorted(outcomes.findings, key=lambda finding: SEVERITIES.index(finding.severity))
    settings = context.settings.model_copy(update=dict(context.data.options))
    return Report(
        dataset=_summarize_dataset(context),
        checks=tuple(outcomes.statuses),
        findings=tuple(
            finding.to_finding(context.paths, finding_id)
            for finding, finding_id in zip(findings, create_finding_ids(findings), strict=True)
        ),
        assessment=assessment,
        settings=settings.model_dump(mode="json"),
        versions={"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        images=_create_image_table(context, outcomes),
        pairs=_create_pair_table(context),
    )


def _summarize_dataset(context: AuditContext) -> DatasetSummary:
    data = context.data
    assert data.root is not None
    unreadable = dict(context.store.unreadable[["path", "reason"]].to_numpy())
    sizes = pd.Series(context.splits).value_counts().drop("", errors="ignore")
    split_sizes = {split: int(sizes[split]) for split in SPLITS if split in sizes}
    return DatasetSummary(
        name=data.root.name,
        root=str(data.root),
        images=len(data),
        classes=dict(zip(data.classes, data.targets.sum(axis=0).tolist(), strict=True)),
        splits=split_sizes or {fold: int(size) for fold, size in sorted(sizes.items())},
        groups=data.images["group"][context.groups.declared >= 0].nunique() or None,
        unreadable=tuple(unreadable),
        unreadable_reasons=unreadable,
        inferred=data.inferred,
        left_out=data.left_out,
        task=data.task.name,
        unchecked=_count_unchecked(context),
        has_too_few_subjects=context.has_label_variation and not context.association_test.has_power,
        has_patient_ids=has_patient_ids(context.groups.declared),
    )


def _count_unchecked(context: AuditContext) -> dict[str, tuple[int, int]]:
    """Return the unreadable or unmatched images and the total, overall and by split."""
    unchecked = context.unchecked.drop_duplicates(["path", "split"])
    checked_splits = context.splits[~pd.Index(context.paths).isin(unchecked["path"])]
    counts = {"all": (len(unchecked), len(unchecked) + len(checked_splits))}
    for split, count in sorted(unchecked["split"].value_counts().drop("", errors="ignore").items()):
        counts[split] = int(count), int(count + (checked_splits == split).sum())
    return counts if len(unchecked) else {}


def _create_image_table(context: AuditContext, outcomes: CheckOutcomes) -> pd.DataFrame:
    """Return each image's roles, then its measured cues, in the order of the paths."""
    data = context.data
    roles = ["path", "label", "split", "group"] + ["fold"] * bool(data.images["fold"].ne("").any())
    table = data.images[roles].assign(label=data.export_labels(), group=data.export_groups())
    table = pd.concat([table, context.store.properties], axis=1)
    table = table.assign(**context.artifacts.scores | outcomes.columns)
    table = table.assign(unit=context.groups.split_groups, digest=context.store.keys)
    return table.sort_values("path", kind="stable", ignore_index=True)


def _create_pair_table(context: AuditContext) -> pd.DataFrame:
    """Return the related pairs by path, with `a` before `b`, and the split of each."""
    rows = context.pairs[["a", "b"]].to_numpy(dtype=int)
    is_reversed = context.paths[rows[:, 0]] > context.paths[rows[:, 1]]
    a, b = np.where(is_reversed[:, None], rows[:, ::-1], rows).T
    table = context.pairs.assign(
        a=context.paths[a], b=context.paths[b], split_a=context.splits[a], split_b=context.splits[b]
    )
    return table.sort_values(["a", "b"], ignore_index=True)
