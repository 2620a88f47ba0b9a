"""Run checks on a context, and merge their findings by cause."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shortcut.checks.base import CheckResult, CheckSkipped, CheckSpec
from shortcut.checks.merging import merge_findings
from shortcut.context import AuditContext
from shortcut.findings.declarations import apply_declarations, validate_declarations
from shortcut.findings.power import describe_power, has_adequate_power
from shortcut.findings.visibility import add_visibility_evidence
from shortcut.schema import CheckStatus, RowFinding
from shortcut.stats.association import AUDIT_ALPHA
from shortcut.utils.crashes import capture_crash
from shortcut.visualization.galleries import render_galleries


@dataclass(frozen=True)
class CheckOutcomes:
    """A status per check, a finding per cause, and the columns that checks add to images.csv."""

    statuses: list[CheckStatus]
    findings: list[RowFinding]
    columns: dict[str, np.ndarray]


def run_checks(context: AuditContext, specs: Sequence[CheckSpec]) -> CheckOutcomes:
    """Run each check with its part of the false-alarm probability (Bonferroni)."""
    total_weight = sum(spec.alpha_weight for spec in specs) or 1
    statuses, findings, columns = [], list[RowFinding](), dict[str, np.ndarray]()
    cue_names = [
        *(context.data.columns if context.data.metadata is None else context.data.metadata),
        *context.store.properties,
    ]
    for completed, spec in enumerate(specs, 1):
        alpha = AUDIT_ALPHA * spec.alpha_weight / total_weight
        status, result = run_check(
            spec, replace(context, alpha=alpha, earlier_findings=tuple(findings))
        )
        statuses.append(status)
        findings += [apply_declarations(finding, context.settings) for finding in result.findings]
        cue_names += _list_cue_names(spec, result)
        columns |= result.columns
        context.store.progress("Running checks", completed, len(specs))
    validate_declarations(context.settings, cue_names)
    causes = [
        render_galleries(context, add_visibility_evidence(context, finding))
        for finding in merge_findings(context, findings, specs)
    ]
    return CheckOutcomes(statuses, causes, columns)


def run_check(spec: CheckSpec, context: AuditContext) -> tuple[CheckStatus, CheckResult]:
    """Run one check. A crash gives the status "error", never a pass."""
    errors = [context.failures[stage] for stage in spec.requires if stage in context.failures]
    if not errors:
        with capture_crash(f"The {spec.name} check") as crash:
            try:
                return _run_and_describe(spec, context)
            except CheckSkipped as skip:
                return skip.create_status(spec.name, spec.title), CheckResult([], "")
        errors.append(crash.message)
    return CheckStatus(spec.name, "error", errors[0], title=spec.title), CheckResult([], "")


def _run_and_describe(spec: CheckSpec, context: AuditContext) -> tuple[CheckStatus, CheckResult]:
    if spec.tests_label and not context.has_label_variation:
        raise CheckSkipped("No label differs between the images.", is_applicable=False)
    result = spec.run(context)
    reason, remedy, is_conclusive = result.coverage, result.remedy, result.is_conclusive
    if result.associations:
        reason += f" {describe_power(context, result.associations)}"
        is_conclusive &= any(association.power.is_sufficient for association in result.associations)
        if not has_adequate_power(result.associations):
            remedy = f"{remedy} Add subjects of every class that have these values.".lstrip()
    findings = [
        replace(finding, kind=spec.name, category=spec.category, repair=spec.repair)
        for finding in result.findings
    ]
    status = CheckStatus(
        spec.name, "ran" if is_conclusive or findings else "skipped", reason, remedy, spec.title
    )
    return status, replace(result, findings=findings)


def _list_cue_names(spec: CheckSpec, result: CheckResult) -> list[str]:
    cues = [association.cue for association in result.associations]
    return [
        spec.name,
        *spec.cue_names,
        *(name for cue in cues for name in (cue.family, *cue.sources)),
        *(finding.cue for finding in result.findings),
    ]
