"""Options that several commands share, and their conversion to settings and a dataset."""

__lazy_modules__ = [
    "dataclasses",
    "shortcut.cli.console",
    "shortcut.config",
    "shortcut.data.dataset",
    "shortcut.data.loading",
    "shortcut.utils.text",
]

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from shortcut.cli.console import print_lines
from shortcut.cli.keywords import replace_keywords
from shortcut.config import Settings, resolve_settings
from shortcut.data.dataset import Dataset
from shortcut.data.loading import load_dataset
from shortcut.utils.text import format_count


def add_output_option(
    parser: ArgumentParser, metavar: str, help: str, default: str | None = None
) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar=metavar,
        help=help,
        default=default,
        required=not default,
    )


def add_quick_option(
    parser: Any, help: str = "only the checks that need no neural network"
) -> None:
    parser.add_argument("--quick", dest="mode", action="store_const", const="quick", help=help)


def add_weights_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--weights", metavar="FILE", help="pretrained .safetensors, for offline use"
    )


def add_review_option(parser: ArgumentParser) -> None:
    parser.add_argument("--review", metavar="FILE", help="apply a review.json from the gallery")


def add_resource_options(parser: ArgumentParser, *names: str) -> None:
    """Add the named ones of --device, --batch-size, --workers and --cache-dir, or else all."""
    definitions: dict[str, dict[str, Any]] = {
        "device": {"metavar": "NAME", "help": "cpu, cuda, cuda:N or mps (default: the best)"},
        "batch-size": {"type": int, "metavar": "N", "help": "images per forward pass (default 16)"},
        "workers": {"type": int, "metavar": "N", "help": "threads (default: one per core)"},
        "cache-dir": {"metavar": "DIR", "help": "keep the cache here, such as on a local disk"},
    }
    group = parser.add_argument_group("resource options")
    for name in names or definitions:
        group.add_argument(f"--{name}", **definitions[name])


def add_seed_option(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, metavar="N", help="the same seed gives the same result")


def add_fraction_options(parser: ArgumentParser) -> None:
    parser.add_argument("--val", type=float, default=0.1, help="fraction for val (default 0.1)")
    parser.add_argument("--test", type=float, default=0.2, help="fraction for test (default 0.2)")


def add_data_options(parser: ArgumentParser, help: str = "a directory of images") -> None:
    parser.add_argument("data", metavar="DATA", help=help)
    add = parser.add_argument_group("dataset options (inferred when left out)").add_argument
    add("--table", action="append", metavar="FILE", help="a table to join; repeatable, or 'none'")
    add(
        "--task",
        metavar="NAME",
        help="classification, multilabel, regression, detection, segmentation or unlabelled",
    )
    add("--label", action="append", metavar="COL", help="the class column, 'folder' or 'folder:2'")
    add("--group", action="append", metavar="COL", help="the patient ID column; repeatable")
    add("--group-pattern", metavar="REGEX", help="finds the patient ID in each file's name")
    add("--split", metavar="COL", help="the column that says train, val or test, or 'folder'")
    add("--time", action="append", metavar="COL", help="the column of capture times")
    add("--outcome-time", action="append", metavar="COL", help="when the label became known")
    add("--masks", metavar="DIR", help="a directory of masks of the subject")
    add("--frames-per-file", type=int, metavar="N", help="frames of a video or volume (default 8)")
    add("--config", metavar="YAML", help="a file of settings; options override it")


def select_arguments(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the named arguments that were given."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def read_settings(arguments: Namespace) -> Settings:
    return resolve_settings(**select_arguments(arguments, "config", *Settings.model_fields))


def load_and_describe(source: str | Path, settings: Settings, labeled: bool = True) -> Dataset:
    """Load a dataset, and print how it was read."""
    data = load_dataset(source, settings, require_labels=labeled)
    data = replace(data, inferred=tuple(map(replace_keywords, data.inferred)))
    classes = f" in {format_count(len(data.classes), 'class', 'classes')}" if data.classes else ""
    size = format_count(len(data), "image" if data.root else "row")
    print_lines([f"{source}: {size}{classes}"], "bold")
    print_lines((f"  {line}" for line in data.inferred), "dim")
    return data
