from dataclasses import replace

import numpy as np
import pytest

from shortcut.checks.merging import merge_findings
from shortcut.checks.registry import BUILT_IN_CHECKS
from shortcut.schema import Effect, Estimate, RowFinding


def create_overlap_finding(kind, groups, severity="leak"):
    """The first rows of six are in the groups that the characters of `groups` name."""
    levels = np.array([*groups, *[""] * (6 - len(groups))], object)
    texts = dict.fromkeys(("cue", "title", "summary", "remedy"), kind)
    return RowFinding(kind=kind, severity=severity, mask=levels != "", levels=levels, **texts)


@pytest.mark.parametrize(
    ("subjects", "severity", "is_merged"),
    [
        ("77", "leak", True),
        ("777", "leak", False),
        ("778899", "leak", False),
        ("77", "suspect", False),
    ],
    ids=["one patient", "two patients", "no patient", "unconfirmed IDs"],
)
def test_subjects_merge_only_into_the_patients_that_contain_them(subjects, severity, is_merged):
    findings = [
        create_overlap_finding("group_overlap", "1122", severity),
        create_overlap_finding("hidden_groups", subjects),
    ]
    also = [finding.also for finding in merge_findings(None, findings, BUILT_IN_CHECKS)]
    assert also == ([("hidden_groups",)] if is_merged else [(), ()])


@pytest.mark.parametrize(("site_difference", "finding_count"), [(0.9, 2), (0.7, 1)])
def test_a_leak_is_not_merged_into_a_weaker_cue(monkeypatch, site_difference, finding_count):
    monkeypatch.setattr("shortcut.checks.merging._explains_association", lambda *_: True)
    findings = [
        replace(
            create_overlap_finding(kind, "111"),
            label="sick",
            effect=Effect("rate difference", Estimate(difference, difference, difference)),
        )
        for kind, difference in (("artifact", 0.7), ("column", site_difference))
    ]
    assert len(merge_findings(None, findings, BUILT_IN_CHECKS)) == finding_count
