"""A table column, its blanks, or a pair of columns predicts the label."""

from dataclasses import replace

import numpy as np

from shortcut.checks.base import CheckResult, CheckSkipped, CheckSpec
from shortcut.context import AuditContext
from shortcut.cues.column_cues import TypedColumns, classify_columns
from shortcut.cues.disclosure import is_source_column
from shortcut.findings.from_associations import (
    create_association_finding,
    rank_significant,
)
from shortcut.schema import Bar, Chart, RowFinding
from shortcut.stats.association import EFFECT_SIZES, MIN_RATE_DIFFERENCE, Association

MAX_BARS = 10
MIN_EXPLAINED_FRACTION = 0.9
REMEDY = (
    "Keep it out of the model's inputs unless it is known before the label is. If it may be "
    "visible in the images, train with the weights from `shortcut fix`. If it is a true risk "
    "factor, declare it under `legitimate` in the config."
)


def check_columns(context: AuditContext) -> CheckResult:
    columns = classify_columns(context.data, context.units)
    exclusions = ", ".join(f"{name} ({reason})" for name, reason in columns.excluded.items())
    exclusions = f" Not tested: {exclusions}." if exclusions else ""
    single_cues, pair_cues = columns.create_single_cues(), columns.create_pair_cues()
    if not single_cues:
        raise CheckSkipped(
            f"There is no table column besides paths, labels, IDs and times.{exclusions}",
            "Give a table of metadata, such as site and device, with `--table`.",
        )

    *singles, joint = context.test_cues([*single_cues, columns.create_joint_cue()], 1 / 2)
    strengths = {association.cue.name: association.strength.value for association in singles}
    pairs = context.test_cues(list(pair_cues), 1 / 2)
    interactions = [
        association
        for association in rank_significant(pairs)
        if abs(association.rate_difference.value)
        >= MIN_RATE_DIFFERENCE + max(strengths.get(name, 0) for name in pair_cues[association.cue])
    ]
    significant = rank_significant([*singles, *interactions])
    grades = [EFFECT_SIZES.index(association.effect_size) for association in significant]
    if EFFECT_SIZES.index(joint.effect_size) > max(grades, default=0):
        significant.insert(0, joint)
    findings = [_create_finding(context, a, is_pair=a.cue in pair_cues) for a in significant]

    if findings:
        first, strongest = findings[0], significant[0]
        evidence = first.evidence
        explained = abs(strongest.rate_difference.value) >= MIN_EXPLAINED_FRACTION * abs(
            joint.rate_difference.value
        )
        if strongest in singles and len(singles) > 1 and explained:
            evidence += (f"{first.cue} alone predicts the class about as well as all columns do.",)
        ranked = sorted([*singles, *interactions], key=lambda a: -a.strength.value)
        chart = _create_strength_chart([joint, *ranked])
        findings[0] = replace(first, evidence=evidence, exhibits=(*first.exhibits, chart))

    count = len(columns.numbers) + len(columns.categories) + len(columns.years)
    return CheckResult(
        findings,
        f"Tested {count} of the table's columns, their blanks and {len(pair_cues)} pairs."
        f"{exclusions}",
        associations=[*singles, joint, *pairs],
        columns=_select_reported_columns(context, columns, findings),
    )


def _select_reported_columns(
    context: AuditContext, columns: TypedColumns, findings: list[RowFinding]
) -> dict[str, np.ndarray]:
    """Return the only table cells that reach images.csv: those of the columns in findings."""
    reserved = {*context.store.properties, *context.data.images, *context.artifacts.scores}
    reserved |= {"unit", "digest", "capture_time"}
    return {
        f"table {name}" if name in reserved else name: columns.format_cells(name)
        for name in (finding.cue for finding in findings)
        if name in columns.numbers or name in columns.categories
    }


def _create_finding(context: AuditContext, association: Association, is_pair: bool) -> RowFinding:
    cue = association.cue
    title = f"The column {cue.name} predicts the class"
    statement = f"{cue.name} is {association.rule}"
    if cue.form == "flag":
        title, statement = "Blanks in the table predict the class", cue.name
    elif cue.form == "block":
        title, statement = "Together, the columns predict the class", "The table predicts the class"
    elif is_pair:
        title = f"Two columns predict the class only together: {cue.name}"
    is_source = cue.form != "block" and not is_pair and is_source_column(cue.name)
    finding = create_association_finding(
        context,
        association,
        severity="leak" if is_source or cue.form == "flag" else "suspect",
        title=title,
        statement=statement,
        remedy=REMEDY,
    )
    return replace(finding, also=("acquisition",) if is_source else ())


def _create_strength_chart(associations: list[Association]) -> Chart:
    return Chart(
        "How well each column predicts the class",
        ("rate difference between a class and the rest",),
        tuple(Bar(a.cue.name, (a.strength,)) for a in associations[:MAX_BARS]),
        caption="From 0 (unrelated) to 1 (determines the class), on held-out patients.",
    )


SPEC = CheckSpec(
    name="column", title="table columns", run=check_columns, category="metadata", merge_priority=70
)
