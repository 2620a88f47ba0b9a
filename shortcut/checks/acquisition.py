"""The camera, scanner, site, image size or encoding predicts the label."""

from shortcut.checks.base import CheckResult, CheckSpec
from shortcut.context import AuditContext
from shortcut.cues.disclosure import is_source_column
from shortcut.cues.header_cues import SOURCE_FIELDS, create_header_cues
from shortcut.findings.from_associations import create_association_finding
from shortcut.schema import RowFinding
from shortcut.stats.association import Association

FILE_CUES = {"size", "width", "height", "aspect_ratio", "format", "mode", "jpeg_tables"}
SCENE_DEPENDENT_CUES = ("exposure_time", "f_number", "iso", "flash", "focal_length", "kvp")
"""A camera or X-ray unit chooses these from the scene, so the subject may be their cause."""
SCENE_REMEDY = (
    "If the device chose this setting for the subject, declare it under `legitimate` in the "
    "config. If the lighting or the protocol differed between classes, make those equal."
)
FILE_REMEDY = "Save every image at one size and in one encoding; `shortcut fix` does this."
DEVICE_REMEDY = (
    "Collect every class with every device, setting and site. Until then, train with the "
    "balancing weights from `shortcut fix` and report the score for each."
)


def check_acquisition(context: AuditContext) -> CheckResult:
    properties, remedy = context.store.properties, ""
    if not any(map(is_source_column, [*properties, *context.data.columns])):
        remedy = "Audit files that have their headers, or give a table with the device or site."
    cues = create_header_cues(properties)
    if not cues:
        coverage = "Every image has the same size, encoding and header fields."
        return CheckResult([], coverage, remedy=remedy)
    associations = context.test_cues(cues)
    findings = [_create_finding(context, a) for a in associations if a.is_significant]
    names = ", ".join(cue.noun for cue in cues if cue.form != "flag")
    return CheckResult(findings, f"Tested {names}.", associations=associations, remedy=remedy)


def _create_finding(context: AuditContext, association: Association) -> RowFinding:
    cue = association.cue
    subject = "A missing header field" if cue.form == "flag" else f"The {cue.noun}"
    remedy = FILE_REMEDY if cue.name in FILE_CUES else DEVICE_REMEDY
    return create_association_finding(
        context,
        association,
        severity="suspect" if cue.name in SCENE_DEPENDENT_CUES else "leak",
        title=f"{subject} predicts the class",
        remedy=SCENE_REMEDY if cue.name in SCENE_DEPENDENT_CUES else remedy,
    )


SPEC = CheckSpec(
    name="acquisition",
    title="camera and file format",
    run=check_acquisition,
    category="metadata",
    merge_priority=50,
    cue_names=(*SOURCE_FIELDS, *FILE_CUES, *SCENE_DEPENDENT_CUES, "lens", "orientation"),
)
