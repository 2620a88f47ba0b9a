"""Brightness, color, noise or sharpness predicts the label."""

from shortcut.checks.base import CheckResult, CheckSpec
from shortcut.context import AuditContext
from shortcut.cues.header_cues import create_pixel_cues
from shortcut.findings.from_associations import (
    create_association_finding,
    rank_significant,
)


def check_image_statistics(context: AuditContext) -> CheckResult:
    associations = context.test_cues(create_pixel_cues(context.store.properties))
    findings = [
        create_association_finding(
            context,
            association,
            severity="suspect",
            title=f"Overall {association.cue.family} differs between classes",
            remedy=f"If the subject itself differs in {association.cue.family}, declare it under "
            "`legitimate` in the config. If lighting or processing does, make that equal between "
            "classes, and vary it in training.",
        )
        for association in rank_significant(associations)
    ]
    coverage = "Tested brightness, contrast, colour, noise and sharpness."
    return CheckResult(findings, coverage, associations=associations)


SPEC = CheckSpec(
    name="image_statistics",
    title="brightness, colour and sharpness",
    run=check_image_statistics,
    merge_priority=90,
)
