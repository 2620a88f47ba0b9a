"""The verdict of an audit, and its exit code."""

from collections.abc import Sequence
from typing import Literal

from shortcut.exceptions import InputError
from shortcut.schema import CheckStatus, DatasetSummary, Finding

Verdict = Literal["leak", "inconclusive", "suspect", "partial", "clean"]

MAX_UNCHECKED_FRACTION = 0.05

_EXIT_CODES: dict[str, dict[Verdict, int]] = {
    "never": {},
    "leak": {"leak": 1, "inconclusive": 4},
    "suspect": {"leak": 1, "inconclusive": 4, "suspect": 1},
}


def compute_verdict(
    findings: Sequence[Finding],
    checks: Sequence[CheckStatus],
    dataset: DatasetSummary,
    is_quick: bool,
) -> Verdict:
    severities = {finding.severity for finding in findings}
    if "leak" in severities:
        return "leak"
    if dataset.has_too_few_subjects or find_poorly_covered_subsets(dataset):
        return "inconclusive"
    if "suspect" in severities:
        return "suspect"
    if is_quick or dataset.unchecked or not all(check.is_complete for check in checks):
        return "partial"
    return "clean"


def find_poorly_covered_subsets(dataset: DatasetSummary) -> dict[str, tuple[int, int]]:
    """Return the entries of `dataset.unchecked` that exceed `MAX_UNCHECKED_FRACTION`."""
    return {
        subset: (count, total)
        for subset, (count, total) in dataset.unchecked.items()
        if count > MAX_UNCHECKED_FRACTION * total
    }


def compute_exit_code(verdict: Verdict, checks: Sequence[CheckStatus], fail_on: str) -> int:
    if fail_on not in _EXIT_CODES:
        raise InputError(f"`fail_on=` must be 'leak', 'suspect' or 'never', not {fail_on!r}.")
    if any(check.status == "error" for check in checks):
        return 3
    return _EXIT_CODES[fail_on].get(verdict, 0)
