from dataclasses import replace
from io import StringIO

from rich.console import Console

from shortcut.report.html import render_report
from shortcut.report.summary import summarize_report
from shortcut.report.terminal import render_summary


def render_text(renderable, height=24):
    console = Console(file=StringIO(), width=80, height=height, color_system=None)
    console.print(renderable)
    return console.file.getvalue()


def test_the_summary_fits_one_screen_in_order_of_severity(make_report):
    severities = ["note"] * 20 + ["suspect", "leak"] * 2
    report = make_report(severities, dataset={"groups": None, "has_patient_ids": False})
    findings = tuple(replace(finding, summary="Many words. " * 15) for finding in report.findings)
    summary = render_summary(replace(report, findings=findings), "audit")
    text, long_text = render_text(summary), render_text(summary, height=100)
    assert "Many words." in text
    assert len(text.splitlines()) < 24
    assert long_text.index("LEAK") < long_text.index("SUSPECT") < long_text.index("NOTE")
    assert text.count("LEAK") == text.count("SUSPECT") == 2
    for expected in ("more findings", "patient IDs", "could not run", "shortcut fix audit -o"):
        assert expected in text


def test_the_terminal_and_the_page_state_the_same_verdict(make_report):
    report = make_report(("note",), dataset={"has_too_few_subjects": True})
    report = replace(report, assessment=replace(report.assessment, assumptions=("224 px",)))
    summary, text = summarize_report(report), render_text(render_summary(report, "audit"))
    for expected in ("inconclusive", summary.headline, summary.reason, summary.score):
        assert expected in text
        assert expected in render_report(report)
    assert "224 px" in text


def test_markup_and_escape_codes_stay_text(make_report):
    report = make_report(text="[red]:smile:\x1b[2J\n[/x]")
    text = render_text(render_summary(report, "[/out]"))
    assert r"[red]:smile:\x1b[2J\n[/x]" in text
    assert "\x1b" not in text
