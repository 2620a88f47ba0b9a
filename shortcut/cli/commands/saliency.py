"""Show where a model looks, for any images and class."""

__lazy_modules__ = ["shortcut.api.saliency", "shortcut.cli.console", "shortcut.utils.text"]

from argparse import ArgumentParser, Namespace

from shortcut.api.saliency import run_saliency
from shortcut.cli import options
from shortcut.cli.console import print_lines, show_progress
from shortcut.cli.model_options import add_baseline_options, add_boxes_option, add_model_options
from shortcut.utils.text import format_count

EXAMPLES = (
    "images/ -o maps/ --model best.ckpt --arch torchvision:resnet18",
    "images/ -o maps/ --model model/ --images 'test/malignant/*' --target malignant",
)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_output_option(parser, "DIR", "where to write gallery.html and saliency.csv")
    add = parser.add_argument
    add("--images", action="extend", nargs="+", metavar="GLOB", help="default: the test split")
    add("--method", metavar="NAME", help="gradcam (default), hirescam, occlusion and others")
    add("--target", metavar="CLASS", help="the class to explain (default: the predicted one)")
    add_boxes_option(parser)
    add_model_options(parser)
    add_baseline_options(parser)
    options.add_data_options(parser)
    options.add_seed_option(parser)
    options.add_resource_options(parser)


def run_command(arguments: Namespace) -> int:
    settings, output = options.read_settings(arguments), arguments.output
    data = options.load_and_describe(arguments.data, settings, labeled=False)
    with show_progress() as progress:
        result = run_saliency(data, settings, output, settings.model, progress)
    print_lines(["", f"{format_count(len(result.table), 'map')} of {result.model}"], "bold")
    print_lines(f"  {line}" for line in (*result.lines, *result.describe_attention()))
    print_lines(["", f"Open {output / 'gallery.html'}. The table is {output / 'saliency.csv'}."])
    return 0
