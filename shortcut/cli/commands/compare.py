"""Compare the findings and the models of two audits."""

__lazy_modules__ = ["shortcut.api.compare", "shortcut.cli.console", "shortcut.comparison.terminal"]

from argparse import ArgumentParser, Namespace

from shortcut.api.compare import compare
from shortcut.cli.console import print_lines, print_renderable
from shortcut.comparison.terminal import render_finding_changes

EXAMPLES = ("audit/ repaired/.audit/", "audit-model-a/ audit-model-b/ -o comparison/")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help="a directory that `shortcut audit` wrote")
    parser.add_argument("after", metavar="AFTER", help="another one")
    parser.add_argument("-o", "--output", metavar="DIR", help="where to write comparison.json")


def run_command(arguments: Namespace) -> int:
    comparison = compare(arguments.before, arguments.after)
    print_lines([f"Verdict: {comparison.before_verdict} -> {comparison.after_verdict}", ""], "bold")
    print_renderable(render_finding_changes(comparison.findings))
    print_lines(["", *comparison.describe_models()])
    if arguments.output:
        print_lines([f"Wrote {comparison.save(arguments.output)}"], "bold")
    return 0
