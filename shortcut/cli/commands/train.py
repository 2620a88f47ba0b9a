"""Fine-tune a baseline on a split that does not leak."""

__lazy_modules__ = ["shortcut.cli.console", "shortcut.training.workflow"]

from argparse import ArgumentParser, Namespace

from shortcut.cli import options
from shortcut.cli.console import print_lines, show_progress
from shortcut.training.workflow import create_training_config, run_training

EXAMPLES = (
    "images/ -o model/ --table splits.csv --arch resnet18",
    "images/ -o model/ --subgroup site",
)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_output_option(parser, "DIR", "where to save the model; the same one resumes")
    options.add_data_options(parser)
    add = parser.add_argument
    add(
        "--subgroup",
        action="extend",
        nargs="+",
        metavar="COL",
        help="train for the worst value of COL (default: the subgroups from `fix`; or 'none')",
    )
    add("--overwrite", action="store_const", const=True, help="replace a finished model")
    add("--arch", metavar="TIMM_NAME", help="any timm architecture (default a small MobileNet)")
    add("--epochs", type=int, metavar="N", help="the maximum number of epochs")
    add("--side", type=int, metavar="PIXELS", help="the size that images are resized to")
    add("--batch-size", type=int, metavar="N", help="images per step (default 32)")
    add("--learning-rate", type=float, metavar="RATE", help="the peak learning rate")
    options.add_weights_option(parser)
    options.add_seed_option(parser)
    options.add_resource_options(parser, "device", "workers")


def run_command(arguments: Namespace) -> int:
    settings = options.read_settings(arguments)
    data = options.load_and_describe(arguments.data, settings)
    config = create_training_config(
        settings, arguments.epochs, arguments.side, arguments.learning_rate
    )
    with show_progress() as progress:
        result = run_training(data, settings, config, arguments.output, progress)
    print_lines(["", *result.lines])
    return 0
