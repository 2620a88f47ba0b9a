"""Check that no patient is in two splits or folds."""

__lazy_modules__ = ["shortcut.cli.console", "shortcut.splits.splitting"]

from argparse import ArgumentParser, Namespace

from shortcut.cli import options
from shortcut.cli.console import print_lines
from shortcut.splits.splitting import verify

EXAMPLES = ("splits.csv",)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data_options(parser, "a directory of images, or a table")


def run_command(arguments: Namespace) -> int:
    settings = options.read_settings(arguments)
    print_lines(verify(options.load_and_describe(arguments.data, settings, labeled=False)))
    return 0
