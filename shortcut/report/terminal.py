"""An audit on one screen. These functions return rich renderables and print nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Column, Table
from rich.text import Text

from shortcut.assessment.summary import describe_assessment
from shortcut.report.commands import create_commands
from shortcut.report.contents import ReportContents
from shortcut.report.directory import GALLERY_FILE
from shortcut.report.formatting import (
    describe_model_effect,
    describe_review,
)
from shortcut.report.summary import (
    group_checks,
    is_important,
    list_next_steps,
    rank_findings,
    summarize_report,
)
from shortcut.schema import Finding
from shortcut.utils.text import capitalize_first, format_count

STYLES = {
    "leak": "red",
    "inconclusive": "magenta",
    "suspect": "yellow",
    "note": "dim",
    "partial": "yellow",
    "clean": "cyan",
}
MAX_LISTED_FINDINGS = 6


def escape_text(text: object, style: str = "") -> Text:
    """Return `text` with no markup interpreted, and with control characters as escapes."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text)), style)


def render_summary(report: ReportContents, output_directory: str | Path) -> RenderableType:
    """Return the verdict, the most severe findings, what was not checked, and the next step."""
    directory, findings = Path(output_directory), rank_findings(report)
    # On a short screen, the plain notes are omitted first, and then the summaries.
    important = [finding for finding in findings if is_important(finding)][:MAX_LISTED_FINDINGS]
    selections = [(findings[:MAX_LISTED_FINDINGS], MAX_LISTED_FINDINGS)]
    selections += [(important, count) for count in range(len(important), -1, -1)]
    commands = create_commands(report, directory)
    return _FirstThatFits(
        [_render_layout(report, directory, commands, *item) for item in selections]
    )


@dataclass(frozen=True)
class _FirstThatFits:
    """Renders the first layout that leaves a line for the prompt, or else the last."""

    layouts: list[RenderableType]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        fitting = (
            item for item in self.layouts if len(console.render_lines(item)) < console.height
        )
        yield next(fitting, self.layouts[-1])


def _render_layout(
    report: ReportContents,
    directory: Path,
    commands: dict[str, str],
    findings: list[Finding],
    detail_count: int,
) -> RenderableType:
    """The first `detail_count` findings have their summary, and the others only a title."""
    rows = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for cells in _render_findings(report, findings, detail_count):
        rows.add_row(*cells)
    if report.findings:
        rows.add_row()
    for gap in summarize_report(report).gaps:
        rows.add_row(escape_text("Unknown", "yellow"), escape_text(gap))
    if report.review:
        rows.add_row("Review", describe_review(report.review))
    step = list_next_steps(report, commands)[0]
    rows.add_row("Checks", _render_check_counts(report))
    rows.add_row("Next", escape_text(step.command or step.text, "bold" if step.command else ""))
    rows.add_row("Report", escape_text(directory / "report.html", "bold"))
    rows.add_row("Gallery", escape_text(directory / GALLERY_FILE))
    details = describe_assessment(report.assessment) if report.assessment else []
    return Group("", _render_verdict(report), *map(escape_text, details), "", rows)


def _render_verdict(report: ReportContents) -> RenderableType:
    summary = summarize_report(report)
    headline = f"{summary.headline} (verdict: {summary.verdict})"
    lines = [escape_text(headline, f"bold {STYLES[summary.verdict]}"), escape_text(summary.reason)]
    return Group(*lines, *([escape_text(summary.score, "bold")] if summary.score else []))


def _render_findings(
    report: ReportContents, findings: list[Finding], detail_count: int
) -> Iterator[tuple[Text, Text]]:
    for index, finding in enumerate(findings):
        is_note = finding.severity == "note"
        yield _render_severity(finding), escape_text(finding.title, "" if is_note else "bold")
        effect = capitalize_first(describe_model_effect(finding, report.assessment))
        if index < detail_count and is_important(finding):
            effect_text = escape_text(f" {effect}." if effect else "", "dim")
            yield Text(), Text.assemble(escape_text(finding.summary), effect_text)
    if omitted_count := len(report.findings) - len(findings):
        omitted = format_count(omitted_count, "more finding")
        yield Text(), escape_text(f"and {omitted} in the report", "dim")


def _render_check_counts(report: ReportContents) -> Text:
    checks = group_checks(report)
    outcomes = {
        "found something": checks.raised,
        "passed": checks.passed,
        "crashed": checks.crashed,
        "could not run": checks.skipped,
    }
    counts = ", ".join(f"{len(group)} {outcome}" for outcome, group in outcomes.items() if group)
    skipped = ", ".join(check.name for check in checks.skipped)
    return Text.assemble(counts, escape_text(f" ({skipped})" if skipped else "", "dim"))


def _render_severity(finding: Finding) -> Text:
    return escape_text(finding.severity.upper(), f"bold {STYLES[finding.severity]}")
