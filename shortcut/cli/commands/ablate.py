"""Score a model with a region, your boxes or your masks hidden."""

__lazy_modules__ = [
    "math",
    "rich.table",
    "shortcut.api.ablate",
    "shortcut.cli.console",
    "shortcut.report.terminal",
    "shortcut.schema",
]

import math
from argparse import ArgumentParser, Namespace
from typing import Any

from rich.table import Table

from shortcut.api.ablate import run_ablate
from shortcut.cli import options
from shortcut.cli.console import print_lines, print_renderable, show_progress
from shortcut.cli.model_options import add_baseline_options, add_boxes_option, add_model_options
from shortcut.report.terminal import escape_text
from shortcut.schema import Estimate, format_estimate

EXAMPLES = (
    "images/ -o ablations/ --region 0,0.8,1,1",
    "images/ -o ablations/ --model best.ckpt --arch torchvision:resnet18 --boxes rulers.csv",
)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_output_option(parser, "DIR", "where to write ablations.csv")
    add = parser.add_argument
    add("--region", action="extend", nargs="+", metavar="X0,Y0,X1,Y1", help="in fractions, 0 to 1")
    add_boxes_option(parser)
    add(
        "--thorough",
        dest="mode",
        action="store_const",
        const="thorough",
        help="score more images, and add every built-in view",
    )
    add_model_options(parser)
    add_baseline_options(parser)
    options.add_data_options(parser)
    options.add_seed_option(parser)
    options.add_resource_options(parser)


def run_command(arguments: Namespace) -> int:
    settings = options.read_settings(arguments)
    data = options.load_and_describe(arguments.data, settings)
    with show_progress() as progress:
        result = run_ablate(data, settings, arguments.output, settings.model, progress)
    subject = "Your model" if settings.model else "Baseline"
    table = Table("View", subject, "New probe", box=None, pad_edge=False)
    for row in result.table.to_dict("records"):
        scores = (_format_score(row, name) for name in ("model_score", "probe_score"))
        table.add_row(escape_text(row["view"]), *scores)
    print_lines(["", f"Ablations of {result.model}"], "bold")
    print_renderable(table)
    print_lines(["", *result.lines, "", f"The table is {arguments.output / 'ablations.csv'}."])
    return 0


def _format_score(row: dict[str, Any], name: str) -> str:
    estimate = Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])
    return "" if math.isnan(estimate.value) else format_estimate(estimate)
