"""Match the findings of two audits by ID."""

from dataclasses import dataclass
from typing import Literal

from shortcut.report.report import Report
from shortcut.schema import Finding, Severity

type FindingState = Severity | Literal["not found", "not checked", "merged"]
type Change = Literal["went", "stayed", "appeared", "not checked", "merged"]


@dataclass(frozen=True)
class FindingChange:
    """The state of one finding in two audits.

    Attributes
    ----------
    id, title : str
    before, after : {"leak", "suspect", "note", "not found", "not checked", "merged"}
        "merged" means that a finding of its check was merged into one of another check, so that
        the cause may still be present.
    change : {"went", "stayed", "appeared", "not checked", "merged"}
        "went" and "appeared" require "not found" in one audit.
    """

    id: str
    title: str
    before: FindingState
    after: FindingState
    change: Change


def compare_findings(before: Report, after: Report) -> tuple[FindingChange, ...]:
    """Return a change for each finding of either audit, those of `before` first."""
    changes = []
    for finding in {item.id: item for item in (*before.findings, *after.findings)}.values():
        states = _get_state(finding, before, after), _get_state(finding, after, before)
        change: Change
        match states:
            case (_, "not found"):
                change = "went"
            case ("not found", _):
                change = "appeared"
            case ("not checked", _) | (_, "not checked"):
                change = "not checked"
            case ("merged", _) | (_, "merged"):
                change = "merged"
            case _:
                change = "stayed"
        changes.append(FindingChange(finding.id, finding.title, states[0], states[1], change))
    return tuple(changes)


def _get_state(finding: Finding, report: Report, other_report: Report) -> FindingState:
    """Return the state in `report` of a finding of `report` or of `other_report`."""
    for candidate in report.findings:
        if candidate.id == finding.id:
            return candidate.severity
    if any(finding.kind in candidate.also for candidate in report.findings):
        return "merged"
    check = next((check for check in report.checks if check.name == finding.kind), None)
    if check is None or check.status != "ran":
        return "not checked"
    # A quick audit runs only part of some checks, and their `remedy` then asks for the rest.
    is_reduced = report.settings["mode"] == "quick" != other_report.settings["mode"]
    return "not checked" if is_reduced and check.remedy else "not found"
