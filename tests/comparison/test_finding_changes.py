from types import SimpleNamespace

import pytest

from shortcut.comparison.finding_changes import compare_findings
from shortcut.schema import CheckStatus, Finding


def create_finding(kind="artifact", cue="ruler", severity="leak", **fields):
    text = {"title": cue, "summary": "", "remedy": ""}
    return Finding(id=f"{kind}:{cue}", kind=kind, cue=cue, severity=severity, **text, **fields)


def create_report(*findings, status="ran", remedy="", mode="default"):
    checks = [CheckStatus("artifact", status, "", remedy), CheckStatus("column", "ran", "")]
    return SimpleNamespace(
        findings=findings, checks=checks if status else [], settings={"mode": mode}
    )


@pytest.mark.parametrize(
    ("after", "expected_state", "expected_change"),
    [
        (create_report(), "not found", "went"),
        (create_report(create_finding(severity="suspect")), "suspect", "stayed"),
        (create_report(status="skipped"), "not checked", "not checked"),
        (create_report(status="error"), "not checked", "not checked"),
        (create_report(status=None), "not checked", "not checked"),
        (create_report(remedy="Run the detector.", mode="quick"), "not checked", "not checked"),
        (create_report(remedy="Add subjects."), "not found", "went"),
        (create_report(create_finding("column", "site", also=("artifact",))), "merged", "merged"),
    ],
)
def test_a_finding_went_only_if_its_check_ran(after, expected_state, expected_change):
    change = compare_findings(create_report(create_finding()), after)[0]
    assert (change.before, change.after, change.change) == ("leak", expected_state, expected_change)


def test_a_finding_appeared_only_if_its_check_ran_before():
    after = create_report(create_finding())
    assert compare_findings(create_report(), after)[0].change == "appeared"
    assert compare_findings(create_report(status="skipped"), after)[0].change == "not checked"
