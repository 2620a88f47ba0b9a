"""The verdict in words and the next steps, shared by the terminal and the HTML report."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from shortcut.report.contents import ReportContents
from shortcut.report.formatting import get_model_noun, get_significant_cost
from shortcut.report.verdict import Verdict, find_poorly_covered_subsets
from shortcut.schema import SEVERITIES, CheckStatus, Finding, format_estimate
from shortcut.utils.text import capitalize_first, format_count, format_list

HEADLINES: dict[Verdict, str] = {
    "leak": "Do not trust the score yet.",
    "inconclusive": "The audit is inconclusive.",
    "suspect": "Treat the score with caution.",
    "partial": "No leak found, but not everything could be checked.",
    "clean": "No leak found.",
}


@dataclass(frozen=True)
class Summary:
    """`score` is empty if no model was scored. `gaps` are what the audit could not check."""

    verdict: Verdict
    headline: str
    reason: str
    score: str
    gaps: tuple[str, ...]


@dataclass(frozen=True)
class Step:
    text: str
    command: str = ""


@dataclass(frozen=True)
class CheckGroups:
    """Every check, under exactly one outcome."""

    raised: tuple[CheckStatus, ...]
    passed: tuple[CheckStatus, ...]
    skipped: tuple[CheckStatus, ...]
    crashed: tuple[CheckStatus, ...]
    inapplicable: tuple[CheckStatus, ...]


def summarize_report(report: ReportContents) -> Summary:
    verdict = report.verdict
    reason, score, gaps = _explain_verdict(report), _describe_score(report), _list_gaps(report)
    return Summary(verdict, HEADLINES[verdict], reason, score, tuple(gaps))


def rank_findings(report: ReportContents) -> list[Finding]:
    """Order by severity, then by what each finding was shown to add to the score."""
    return sorted(
        report.findings, key=lambda f: (SEVERITIES.index(f.severity), -get_significant_cost(f))
    )


def is_important(finding: Finding) -> bool:
    """Return whether it is a leak, a suspect, or an overlap that a random split would leak."""
    would_leak = finding.category == "overlap" and get_significant_cost(finding) > 0
    return finding.severity != "note" or would_leak


def group_checks(report: ReportContents) -> CheckGroups:
    """A check has passed only if it ran and no finding accounts for its kind."""
    found = {kind for finding in report.findings for kind in (finding.kind, *finding.also)}
    checks = [check for check in report.checks if check.is_applicable]
    ran = [check for check in checks if check.status == "ran"]
    return CheckGroups(
        raised=tuple(check for check in ran if check.name in found),
        passed=tuple(check for check in ran if check.name not in found),
        skipped=tuple(check for check in checks if check.status == "skipped"),
        crashed=tuple(check for check in checks if check.status == "error"),
        inapplicable=tuple(check for check in report.checks if not check.is_applicable),
    )


def list_next_steps(report: ReportContents, commands: Mapping[str, str]) -> list[Step]:
    """Return what to do, the most urgent first. An unsaved report has no `commands`."""
    severities, dataset, steps = _count_severities(report), report.dataset, []
    if severities["leak"]:
        text = "Write a repaired copy, then train and test on that. Your files are not changed."
        if not commands:
            text += " Call `report.save(DIR)`, then `shortcut.fix(DIR, NEW_DATA)`."
        steps.append(Step(text, commands.get("fix", "")))
    if any(f.severity == "leak" and f.category == "metadata" for f in report.findings):
        steps.append(
            Step(
                "A time, camera or table value stays after repair. `shortcut train` on the "
                "repaired copy uses the subgroups and weights that `fix` records."
            )
        )
    if group_checks(report).crashed:
        steps.append(Step("Audit again. If a check still crashes, report its error as a bug."))
    if find_poorly_covered_subsets(dataset):
        steps.append(
            Step("Restore or remove the unreadable and unmatched images, and audit again.")
        )
    if dataset.has_too_few_subjects:
        steps.append(Step("Check that the patient IDs are right, or add more subjects."))
    if severities["suspect"]:
        question = "is it part of the subject, or of how the images were collected?"
        steps.append(Step(f"Inspect each suspect in the gallery: {question}"))
    if _lacks_patient_ids(report):
        steps.append(Step("Audit again with patient IDs: `--group COLUMN` or `--group-pattern`."))
    if not dataset.splits and not severities["leak"]:
        text = "Split by subject with `shortcut split`, which keeps related images together."
        steps.append(Step(text, commands.get("split", "")))
    if report.is_quick:
        text = "Audit without `--quick` to score a model and run the other checks."
        steps.append(Step(text, commands.get("full audit", "")))
    steps.append(Step("Before relying on the model, test it on images from another site or time."))
    return steps


def _explain_verdict(report: ReportContents) -> str:
    severities, checks = _count_severities(report), group_checks(report)
    suspects = format_count(severities["suspect"], "suspect needs", "suspects need")
    also_suspects = f" {suspects} inspection too." if severities["suspect"] else ""
    match report.verdict:
        case "leak":
            leaks = format_count(severities["leak"], "leak")
            return f"{leaks} can raise a model's score without teaching it the task.{also_suspects}"
        case "inconclusive":
            return f"No leak was found, but too little was checked to rule one out.{also_suspects}"
        case "suspect":
            return f"No leak is proven, but {suspects} your judgement."
    total = format_count(len(report.checks) - len(checks.inapplicable), "check")
    return f"{len(checks.raised + checks.passed)} of {total} ran, and found no leak or suspect."


def _describe_score(report: ReportContents) -> str:
    assessment = report.assessment
    if assessment is None:
        return ""
    subject = f"{capitalize_first(assessment.metric)}: {get_model_noun(assessment)}"
    if report.verdict != "leak":
        return f"{subject} {format_estimate(assessment.reported)}"
    score = f"{subject} {assessment.reported.value:.2f}"
    if assessment.expected is None:
        return f"{score}; the score without these leaks cannot be estimated"
    return f"{score}; without these leaks expect {format_estimate(assessment.expected)}"


def _list_gaps(report: ReportContents) -> list[str]:
    dataset, gaps = report.dataset, []
    if crashed := [check.title or check.name for check in group_checks(report).crashed]:
        gaps.append(f"{format_count(len(crashed), 'check')} crashed: {format_list(crashed)}.")
    if dataset.unchecked:
        shown = {"all": dataset.unchecked["all"]} | find_poorly_covered_subsets(dataset)
        counts = [
            f"{count:,} of {total:,}" + ("" if subset == "all" else f" in {subset}")
            for subset, (count, total) in shown.items()
        ]
        gaps.append(f"Unreadable or unmatched images: {', '.join(counts)}.")
    if dataset.has_too_few_subjects:
        gaps.append("There are too few independent subjects to test a cue against the label.")
    if _lacks_patient_ids(report):
        cause = "Almost no ID repeats" if dataset.groups else "No patient IDs were given"
        gaps.append(f"{cause}, so one subject in two splits cannot be ruled out.")
    if report.is_quick:
        gaps.append("A quick audit does not search for rulers, text or repeat photos.")
    return gaps


def _count_severities(report: ReportContents) -> Counter[str]:
    return Counter(finding.severity for finding in report.findings)


def _lacks_patient_ids(report: ReportContents) -> bool:
    """Inferred IDs count once they prove a leak."""
    is_proven = any((f.kind, f.severity) == ("group_overlap", "leak") for f in report.findings)
    return not report.dataset.has_patient_ids and not is_proven
