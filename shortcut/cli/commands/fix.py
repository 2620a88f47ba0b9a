"""Write a repaired copy of an audited dataset."""

__lazy_modules__ = [
    "shortcut.api.fix",
    "shortcut.cli.console",
    "shortcut.comparison.finding_changes",
    "shortcut.comparison.terminal",
    "shortcut.repair.planning",
    "shortcut.repair.preview",
    "shortcut.repair.output_directory",
]

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from shortcut.api.fix import run_repair
from shortcut.cli import options
from shortcut.cli.console import print_lines, print_renderable, show_progress
from shortcut.comparison.finding_changes import compare_findings
from shortcut.comparison.terminal import render_finding_changes
from shortcut.repair.output_directory import AUDIT_DIRECTORY, resolve_output_directory
from shortcut.repair.planning import create_plan
from shortcut.repair.preview import PREVIEW_NAME, write_preview

EXAMPLES = (
    "audit/ -o repaired/ --dry-run",
    "audit/ -o repaired/",
    "audit/ -o repaired/ --artifacts keep",
)
REPAIR_OPTIONS = (
    *("artifacts", "resplit", "val", "test", "crop", "subject_only", "suspects"),
    *("review", "device", "workers"),
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("audit", metavar="AUDIT_DIR", help="the directory that `shortcut audit` wrote")
    options.add_output_option(parser, "NEW_DATA", "a new or empty directory")
    add("--dry-run", action="store_true", help="print the plan, write a preview and stop")
    add(
        "--artifacts",
        choices=("inpaint", "crop", "drop", "keep"),
        default="inpaint",
        help="inpaint their pixels (default), crop them away, drop their images, or edit nothing",
    )
    add("--crop", action="store_true", help="crop artifacts away, and inpaint only the rest")
    add("--resplit", action="store_true", help="replace the test set by a new split")
    options.add_fraction_options(parser)
    add("--subject-only", action=BooleanOptionalAction, help="blank all outside the masks")
    add("--suspects", action="store_true", help="repair suspects as well as leaks")
    options.add_review_option(parser)
    options.add_resource_options(parser, "device", "workers")


def run_command(arguments: Namespace) -> int:
    resolve_output_directory(None, arguments.output)  # before the slow planning
    repair_options = options.select_arguments(arguments, *REPAIR_OPTIONS)
    with show_progress() as progress:
        plan = create_plan(arguments.audit, progress=progress, **repair_options)
    resolve_output_directory(plan, arguments.output)
    print_lines(plan.lines)
    if arguments.dry_run:
        if preview_path := write_preview(plan, plan.audited.work_directory):
            print_lines(["", f"Preview: {preview_path}"], "bold")
        return 0

    with show_progress() as progress:
        report = run_repair(plan, arguments.output, progress)
    print_lines([""])
    print_renderable(render_finding_changes(compare_findings(plan.audited.report, report)))
    if plan.remaining:
        print_lines([f"Still in the data: {', '.join(f.cue for f in plan.remaining)}."])
    audit_directory = arguments.output / AUDIT_DIRECTORY
    lines = [f"Repaired data: {arguments.output}", f"Its audit: {audit_directory / 'report.html'}"]
    if (audit_directory / PREVIEW_NAME).exists():
        lines.append(f"Preview: {audit_directory / PREVIEW_NAME}")
    print_lines(["", *lines], "bold")
    return report.exit_code("never")
