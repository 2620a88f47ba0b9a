from dataclasses import replace

import pytest

from shortcut.report.formatting import describe_model_effect, describe_review
from shortcut.report.summary import group_checks, list_next_steps, rank_findings, summarize_report
from shortcut.schema import CheckStatus, Estimate
from shortcut.schema.review import ReviewSummary


def test_a_leak_gives_the_expected_score_and_the_fix_command(make_report):
    report = make_report(("note", "leak"))
    expected = "Accuracy: baseline 0.96; without these leaks expect 0.71 (0.64 to 0.78)"
    assert (summarize_report(report).verdict, summarize_report(report).score) == ("leak", expected)
    assert list_next_steps(report, {"fix": "the command"})[0].command == "the command"
    assert "report.save" in list_next_steps(report, {})[0].text


def test_a_score_that_cannot_be_corrected_is_stated_as_such(make_report):
    report = make_report()
    report = replace(report, assessment=replace(report.assessment, expected=None))
    assert "cannot be estimated" in summarize_report(report).score


@pytest.mark.parametrize(
    ("severities", "fields", "verdict"),
    [
        ((), {}, "clean"),
        (("note",), {}, "clean"),
        (("suspect",), {}, "suspect"),
        ((), {"checks": (CheckStatus("column", "ran", "", "Add subjects."),)}, "partial"),
        ((), {"checks": (CheckStatus("shift", "skipped", "", is_applicable=False),)}, "clean"),
        ((), {"dataset": {"unchecked": {"all": (1, 400)}}}, "partial"),
        ((), {"dataset": {"unchecked": {"all": (6, 400), "test": (6, 100)}}}, "inconclusive"),
        (("suspect",), {"dataset": {"has_too_few_subjects": True}}, "inconclusive"),
        (("leak",), {"dataset": {"unchecked": {"all": (300, 400)}}}, "leak"),
        ((), {"settings": {"mode": "quick"}, "assessment": None}, "partial"),
        ((), {"checks": (CheckStatus("shift", "skipped", "no split"),)}, "partial"),
        (
            (),
            {"checks": (CheckStatus("shift", "ran", ""), CheckStatus("x", "error", ""))},
            "partial",
        ),
    ],
)
def test_only_a_complete_audit_is_clean(make_report, severities, fields, verdict):
    fields = {"checks": (CheckStatus("artifact", "ran", ""),)} | fields
    assert summarize_report(make_report(severities, **fields)).verdict == verdict


@pytest.mark.parametrize("severities", [(), ("suspect",), ("leak",)])
def test_missing_patient_ids_are_always_mentioned(make_report, severities):
    report = make_report(severities, dataset={"groups": None, "has_patient_ids": False})
    assert "cannot be ruled out" in summarize_report(report).gaps[0]
    assert any("--group" in step.text for step in list_next_steps(report, {}))
    assert not summarize_report(make_report(severities)).gaps


def test_a_check_passes_only_if_it_ran_and_explains_no_finding(make_report):
    statuses = {"artifact": "ran", "background": "ran", "shift": "ran"}
    statuses |= {"column": "skipped", "duplicates": "error"}
    report = make_report(checks=tuple(CheckStatus(*item, "") for item in statuses.items()))
    report = replace(report, findings=(replace(report.findings[0], also=("background",)),))
    results = {key: [c.name for c in group] for key, group in vars(group_checks(report)).items()}
    assert results == {
        "raised": ["artifact", "background"],
        "passed": ["shift"],
        "skipped": ["column"],
        "crashed": ["duplicates"],
        "inapplicable": [],
    }


def test_only_a_significant_cost_is_stated_and_ranked(make_report):
    report = make_report(("leak", "leak", "leak", "suspect"))
    costs = [(0.3, -0.1, 0.7), (0.002, 0.001, 0.003), (0.1, 0.05, 0.15), (0.4, 0.3, 0.5)]
    pairs = zip(report.findings, costs, strict=True)
    report = replace(report, findings=[replace(f, cost=Estimate(*cost)) for f, cost in pairs])
    assert [
        describe_model_effect(finding, report.assessment) for finding in rank_findings(report)
    ] == [
        "adds 0.10 to the baseline's score",
        "",
        "",
        "adds 0.40 to the baseline's score",
    ]


@pytest.mark.parametrize(("category", "has_step"), [("metadata", True), ("pixels", False)])
def test_a_metadata_leak_adds_a_step_about_weights(make_report, category, has_step):
    report = make_report()
    report = replace(report, findings=(replace(report.findings[0], category=category),))
    assert any("weights" in step.text for step in list_next_steps(report, {})) == has_step


def test_a_quick_audit_lists_what_it_does_not_search(make_report):
    report = make_report(settings={"mode": "quick"}, assessment=None)
    assert "does not search for rulers" in summarize_report(report).gaps[0]


@pytest.mark.parametrize(
    ("finding_fields", "assessment_fields", "expected"),
    [
        ({}, {"is_baseline": False}, "adds 0.10 to your model's score"),
        ({}, {"higher_is_better": False}, "hides 0.10 of the baseline's error"),
        ({"category": "overlap", "severity": "note"}, {}, "a random split would add 0.10 to"),
        ({"cost": None, "is_inconclusive": True}, {}, "is inconclusive"),
    ],
)
def test_an_effect_names_the_model_and_the_condition(
    make_report, finding_fields, assessment_fields, expected
):
    report = make_report()
    finding = replace(report.findings[0], **{"cost": Estimate(0.1, 0.05, 0.2)} | finding_fields)
    assert expected in describe_model_effect(
        finding, replace(report.assessment, **assessment_fields)
    )


def test_a_review_is_described_by_its_counts():
    counts = {"accepted": {"image": 1}, "rejected": {"pair": 1, "box": 2}}
    assert describe_review(ReviewSummary(decisions=(), unmatched=2, still_linked=1, **counts)) == (
        "A manual review rejected 2 boxes and 1 pair, and accepted 1 image. 1 rejected pair is "
        "still linked through other images. 2 decisions match no flag in this audit."
    )
