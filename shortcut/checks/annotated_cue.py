"""Something that the user has marked with boxes predicts the label."""

from dataclasses import replace

import numpy as np

from shortcut.checks.base import CheckResult, CheckSpec
from shortcut.context import AuditContext
from shortcut.cues.user_boxes import read_boxes, scale_boxes
from shortcut.findings.from_associations import create_association_finding
from shortcut.schema import RowFinding
from shortcut.stats.association import Cue
from shortcut.utils.text import format_list
from shortcut.visualization.charts import create_rates_chart

REMEDY = (
    "If it cannot be the subject, declare it under `irrelevant` in the config and run "
    "`shortcut fix`. If it is the subject, declare it under `legitimate`."
)


def check_annotated_cues(context: AuditContext) -> CheckResult:
    """Test the presence of each kind of box. An image that the file does not list has none."""
    assert context.settings.boxes is not None
    boxes_by_name = {
        str(name): scale_boxes(table, context.paths, context.store.sizes)
        for name, table in read_boxes(context.settings.boxes, context.data).groupby("name")
    }
    rows = np.arange(len(context.data))
    masks = {name: np.isin(rows, list(boxes)) for name, boxes in boxes_by_name.items()}
    associations = context.test_cues([Cue(name, mask, "flag") for name, mask in masks.items()])
    findings = []
    for (name, mask), association in zip(masks.items(), associations, strict=True):
        statement = f"Your annotation {name!r} is"
        if association.is_significant:
            title = f"Your annotation {name!r} predicts the class"
            finding = create_association_finding(
                context,
                association,
                severity="suspect",
                title=title,
                statement=statement,
                remedy=REMEDY,
            )
        else:
            # A note lets the assessment test whether the user's model relies on it anyway.
            finding = RowFinding(
                cue=name,
                severity="note",
                title=f"Your annotation {name!r} was not shown to predict the class",
                summary=f"{statement} in {mask.sum():,} of {len(mask):,} images.",
                remedy="To see what the boxes contribute to a score, run `shortcut ablate`.",
                exhibits=(create_rates_chart(context, statement, mask),),
                mask=mask,
            )
        findings.append(replace(finding, mask=mask, boxes=boxes_by_name[name], sources=(name,)))
    columns = {f"annotated {name}": mask for name, mask in masks.items()}
    coverage = f"Tested {format_list(list(masks))}."
    return CheckResult(findings, coverage, associations=associations, columns=columns)


SPEC = CheckSpec(
    name="boxes",
    title="your annotations",
    run=check_annotated_cues,
    merge_priority=45,
    can_be_merged=False,
)
"""Not in the registry, since it runs only with the `boxes` setting."""
