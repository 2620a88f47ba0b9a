"""Generate a flawed skin-lesion study and audit it."""

__lazy_modules__ = ["shortcut.cli.console", "shortcut.demo.skin", "shortcut.utils.files"]

from argparse import ArgumentParser, Namespace

from shortcut.cli import options
from shortcut.cli.commands.audit import audit_and_print
from shortcut.cli.console import show_progress
from shortcut.demo.skin import generate_dataset
from shortcut.exceptions import InputError
from shortcut.utils.files import write_atomically

EXAMPLES = ("-o demo/",)
MARKER_FILE = ".drawn-by-shortcut"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_output_option(parser, "DIR", "for the images and the report", "shortcut-demo")
    options.add_quick_option(parser)
    options.add_weights_option(parser)


def run_command(arguments: Namespace) -> int:
    directory = arguments.output / "skin-lesions"
    if directory.exists() and not (directory / MARKER_FILE).exists():
        raise InputError(f"{directory} exists and is not the demo's. Choose another `output=`.")
    write_atomically(directory / MARKER_FILE, "")
    with show_progress() as progress:
        generate_dataset(directory, progress=progress)
    settings = options.read_settings(arguments).model_copy(update={"fail_on": "never"})
    return audit_and_print(directory, settings, arguments.output)
