"""Phrases that the pages, the terminal and methods.md share."""

from collections.abc import Sequence

from shortcut.schema import Assessment, CheckStatus, DatasetSummary, Estimate, Finding
from shortcut.schema.review import ReviewSummary
from shortcut.utils.text import format_count, format_list

MIN_SHOWN_P_VALUE = 0.0001


def get_check_title(checks: Sequence[CheckStatus], name: str) -> str:
    return next((check.title for check in checks if check.name == name), "") or name


def get_model_noun(assessment: Assessment) -> str:
    return "baseline" if assessment.is_baseline else "your model"


def get_significant_cost(finding: Finding) -> float:
    """Return `finding.cost` to two decimals, or 0 if its interval includes 0."""
    if finding.cost is None or finding.cost.low <= 0 or finding.model_uses is False:
        return 0
    return round(finding.cost.value, 2)


def format_interval(estimate: Estimate) -> str:
    return f"{estimate.low:z.2f} to {estimate.high:z.2f}"


def format_p_value(value: float) -> str:
    return f"p < {MIN_SHOWN_P_VALUE}" if value < MIN_SHOWN_P_VALUE else f"p = {value:.2g}"


def describe_dataset(dataset: DatasetSummary) -> list[str]:
    """Return ["400 images", "2 classes", "132 patients"]."""
    has_classes = dataset.task not in ("regression", "unlabelled")
    return [
        format_count(dataset.images, "image"),
        format_count(len(dataset.classes), "class", "classes") if has_classes else dataset.task,
        format_count(dataset.groups, "patient") if dataset.groups else "no patient IDs",
    ]


def describe_model_effect(finding: Finding, assessment: Assessment | None) -> str:
    """Return the finding's effect on the assessed model as a phrase, or "" if it is untested."""
    if assessment is None:
        return ""
    model = "the baseline" if assessment.is_baseline else "your model"
    if cost := get_significant_cost(finding):
        verb, amount = ("add", f"{cost:.2f} to {model}'s score")
        if not assessment.higher_is_better:
            verb, amount = "hide", f"{cost:.2f} of {model}'s error"
        # An overlap is only a note if no split exists for it to cross.
        is_hypothetical = (finding.category, finding.severity) == ("overlap", "note")
        return f"a random split would {verb} {amount}" if is_hypothetical else f"{verb}s {amount}"
    if finding.is_inconclusive:
        return f"its effect on {model} is inconclusive"
    if finding.model_uses is None:
        return ""
    return f"{model} uses it" if finding.model_uses else f"no effect seen on {model}"


def describe_review(review: ReviewSummary | None) -> str:
    """Return sentences that count what a review overrode, or "" if there was none."""
    if review is None:
        return ""
    actions = [
        f"{verb} {format_list([_count_flags(*item) for item in sorted(counts.items())])}"
        for verb, counts in (("rejected", review.rejected), ("accepted", review.accepted))
        if counts
    ]
    sentences = [f"A manual review {', and '.join(actions) or 'changed nothing'}."]
    if review.still_linked:
        pairs = format_count(review.still_linked, "rejected pair is", "rejected pairs are")
        sentences.append(f"{pairs} still linked through other images.")
    if review.unmatched:
        decisions = format_count(review.unmatched, "decision matches", "decisions match")
        sentences.append(f"{decisions} no flag in this audit.")
    return " ".join(sentences)


def _count_flags(decision_type: str, count: int) -> str:
    return format_count(count, decision_type, "boxes" if decision_type == "box" else "")
