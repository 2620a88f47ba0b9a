"""Format the details of an assessment as lines of text and as tables."""

from collections.abc import Mapping

from shortcut.schema import Assessment, Estimate, Table, format_estimate
from shortcut.utils.text import capitalize_first, format_count


def describe_assessment(assessment: Assessment) -> list[str]:
    """Return the lines that follow the headline: further metrics, subgroups and assumptions."""
    lines = []
    if assessment.metrics:
        positive = f" (positive: {assessment.positive})" if assessment.positive else ""
        lines.append(capitalize_first(_format_metrics(assessment.metrics)) + positive)
    if assessment.unseen:
        lines.append(f"On unseen {assessment.group_noun}s: {format_estimate(assessment.unseen)}")
    for subgroup in assessment.subgroups:
        metric = dict(list(subgroup.metrics.items())[:1])
        size = format_count(subgroup.image_count, "image")
        lines.append(f"{subgroup.column} {subgroup.value}, {size}: {_format_metrics(metric)}")
    return [*lines, *assessment.assumptions]


def create_summary_tables(assessment: Assessment) -> list[Table]:
    """Return the same details for report.html."""
    noun = assessment.group_noun
    scores = {assessment.metric: assessment.reported} | assessment.metrics
    if assessment.unseen:
        scores[f"{assessment.metric} on unseen {noun}s"] = assessment.unseen
    rows = tuple((capitalize_first(name), format_estimate(score)) for name, score in scores.items())
    caption = f"95% intervals, with the {noun} as the unit."
    if assessment.positive:
        caption += f" The positive class is {assessment.positive}."
    tables = [Table("Scores on the test set", ("Metric", "Score"), rows, caption)]
    if subgroups := assessment.subgroups:
        names = [name for name in scores if any(name in group.metrics for group in subgroups)]
        names += sorted({name for group in subgroups for name in group.metrics} - set(names))
        header = ("Subgroup", "Images", f"{capitalize_first(noun)}s", *map(capitalize_first, names))
        subgroup_rows = tuple(
            (
                f"{group.column} {group.value}",
                f"{group.image_count:,}",
                f"{group.unit_count:,}",
                *(format_estimate(group.metrics[n]) if n in group.metrics else "" for n in names),
            )
            for group in subgroups
        )
        tables.append(Table("Scores by subgroup", header, subgroup_rows))
    if assessment.assumptions:
        lines = tuple((line,) for line in assessment.assumptions)
        tables.append(Table("How your model was read", ("Assumption",), lines))
    return tables


def _format_metrics(metrics: Mapping[str, Estimate]) -> str:
    return ", ".join(f"{name} {format_estimate(score)}" for name, score in metrics.items())
