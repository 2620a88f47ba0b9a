"""The settings of a repaired dataset's audit, and the leaks that this audit cannot see."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from shortcut.data.annotations.subjects import has_annotations
from shortcut.data.columns import SUPERSEDED_PREFIX
from shortcut.data.task import REGRESSION
from shortcut.io.tables import read_table
from shortcut.repair.output_directory import TABLE_NAME
from shortcut.repair.planning import RepairPlan
from shortcut.repair.writing import read_new_paths
from shortcut.report.report import Report
from shortcut.schema import SEVERITIES, Finding

INHERITED_SETTINGS = {
    *("mode", "fail_on", "seed", "backbone", "weights", "saliency", "deploy", "cluster"),
    *("device", "batch_size", "workers", "time_matters", "frames_per_file"),
    *("legitimate", "irrelevant"),
}
UNVERIFIABLE_EVIDENCE = (
    "This was measured on the originals. `fix` changed their headers or names, but not what "
    "the device, the lighting or the compression left in the pixels."
)


def create_audit_settings(plan: RepairPlan, directory: Path) -> dict[str, Any]:
    """Return the keywords for an audit of the repaired dataset in `directory`."""
    settings, data = plan.audited.settings, plan.audited.data
    keywords = settings.model_dump(include=INHERITED_SETTINGS)
    ignored = {*settings.ignore_columns, *data.roles.get("group", ())} - {"group"}
    keywords["ignore_columns"] = [
        name
        for name in read_table(directory / TABLE_NAME)
        if name in ignored or name.startswith(SUPERSEDED_PREFIX)
    ]
    if settings.review and settings.review.is_file():
        keywords["review"] = settings.review
    if data.task == REGRESSION or has_annotations(data) or not data.classes:
        return keywords | {"group": "group", "task": data.task.name}
    return keywords | {"group": "group", "multilabel": data.multilabel}


def restore_remaining_leaks(plan: RepairPlan, directory: Path, report: Report) -> Report:
    """Return `report` with each metadata leak that stays in the data but that it did not find.

    Such a leak replaces the finding for the table column into which its cue was copied.
    """
    findings, new_paths = list(report.findings), read_new_paths(directory)
    for row_finding, finding in zip(
        plan.audited.findings, plan.audited.report.findings, strict=True
    ):
        is_leak = (finding.category, finding.severity) == ("metadata", "leak")
        is_reported = any(other.id == finding.id for other in findings)
        if is_leak and row_finding in plan.remaining and not is_reported:
            findings = [f for f in findings if (f.category, f.cue) != ("metadata", finding.cue)]
            findings.append(_map_finding(finding, new_paths))
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return replace(report, findings=tuple(findings))


def _map_finding(finding: Finding, new_paths: dict[str, str]) -> Finding:
    """Return `finding` for the repaired images, without results that concern the old model."""
    levels = zip(finding.images, finding.levels, strict=False)
    return replace(
        finding,
        images=tuple(new_paths[path] for path in finding.images if path in new_paths),
        levels=tuple(level for path, level in levels if path in new_paths),
        unmeasured=tuple(new_paths[path] for path in finding.unmeasured if path in new_paths),
        evidence=(UNVERIFIABLE_EVIDENCE,),
        exhibits=(),
        model_uses=None,
        cost=None,
        reliance="",
    )
