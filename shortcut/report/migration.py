"""Upgrade the contents of a report.json that an earlier release wrote."""

from dataclasses import replace

from shortcut.checks.registry import BUILT_IN_CHECKS
from shortcut.report.contents import FORMAT, ReportContents
from shortcut.schema import CheckStatus, DatasetSummary, create_finding_ids

_SPECS = {spec.name: spec for spec in BUILT_IN_CHECKS}
_UNMATCHED_REASONS = ("rows without a file", "files without a row")


def upgrade_contents(contents: ReportContents) -> ReportContents:
    """Fill in the fields that format 1 lacks. Only the built-in checks existed in it."""
    if contents.format == FORMAT:
        return contents
    ids = create_finding_ids(contents.findings)
    findings = tuple(
        replace(f, id=id_, category=_SPECS[f.kind].category, repair=_SPECS[f.kind].repair)
        for f, id_ in zip(contents.findings, ids, strict=True)
    )
    metric = contents.assessment.metric if contents.assessment else ""
    is_multilabel = contents.settings.get("multilabel") or metric == "mean AUC"
    assessment = contents.assessment
    if assessment:
        assessment = replace(assessment, is_baseline=assessment.model.startswith("a baseline"))
    return replace(
        contents,
        assessment=assessment,
        format=FORMAT,
        findings=findings,
        checks=tuple(map(_upgrade_check, contents.checks)),
        dataset=_upgrade_dataset(contents.dataset, bool(is_multilabel)),
    )


def _upgrade_check(check: CheckStatus) -> CheckStatus:
    return replace(check, title=_SPECS[check.name].title) if check.name in _SPECS else check


def _upgrade_dataset(dataset: DatasetSummary, is_multilabel: bool) -> DatasetSummary:
    count = len(dataset.unreadable)
    count += sum(len(dataset.left_out.get(reason, ())) for reason in _UNMATCHED_REASONS)
    is_multilabel |= sum(dataset.classes.values()) > dataset.images
    return replace(
        dataset,
        task="multilabel" if is_multilabel else "classification",
        has_patient_ids=0 < (dataset.groups or 0) < dataset.images,
        unchecked={"all": (count, count + dataset.images)} if count else {},
    )
