"""Find the shortcuts and leaks in a directory of images."""

__lazy_modules__ = [
    "shortcut.cli.console",
    "shortcut.config",
    "shortcut.pipeline",
    "shortcut.report.terminal",
]

from argparse import ArgumentParser, Namespace
from pathlib import Path

from shortcut.cli import options
from shortcut.cli.console import print_renderable, show_progress
from shortcut.cli.model_options import add_assessment_options
from shortcut.config import Settings
from shortcut.pipeline import run_audit
from shortcut.report.terminal import render_summary

EXAMPLES = (
    "images/ -o audit/",
    "images/ -o audit/ --table labels.csv --label dx --group patient_id",
    r"images/ -o audit/ --quick --group-pattern '^(\d+)_'",
)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_output_option(parser, "DIR", "where to write the report; the same one resumes")
    options.add_data_options(parser)
    modes, add = parser.add_mutually_exclusive_group(), parser.add_argument
    options.add_quick_option(modes)
    modes.add_argument(
        "--thorough",
        dest="mode",
        action="store_const",
        const="thorough",
        help="add every ablation and a fine-tuned baseline",
    )
    add_assessment_options(parser)
    add("--deploy", metavar="DIR", help="unlabelled images from where the model will be used")
    add("--fail-on", choices=("leak", "suspect", "never"), help="when to exit 1 (default leak)")
    add("--time-matters", action="store_const", const=True, help="test must be later than train")
    add("--backbone", metavar="TIMM_NAME", help="the baseline's pretrained network")
    options.add_weights_option(parser)
    add("--saliency", metavar="METHOD", help="gradcam (default), hirescam, layercam and others")
    add("--cluster", metavar="ADDRESS", help="extract features on the Dask cluster at this address")
    options.add_review_option(parser)
    options.add_seed_option(parser)
    options.add_resource_options(parser)


def run_command(arguments: Namespace) -> int:
    return audit_and_print(arguments.data, options.read_settings(arguments), arguments.output)


def audit_and_print(source: str | Path, settings: Settings, output: Path) -> int:
    """Run an audit, print its summary, and return its exit code."""
    data = options.load_and_describe(source, settings)
    with show_progress() as progress:
        report = run_audit(data, settings, output, progress=progress)
    print_renderable(render_summary(report, output))
    return report.exit_code()
