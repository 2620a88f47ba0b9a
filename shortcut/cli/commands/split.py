"""Split a dataset so that no patient is in two splits."""

__lazy_modules__ = [
    "shortcut.api.split",
    "shortcut.cli.console",
    "shortcut.data.annotations.subjects",
    "shortcut.data.annotations.writing",
    "shortcut.io.tables",
    "shortcut.splits.split_file",
    "shortcut.splits.splitting",
    "shortcut.utils.staging",
]

from argparse import ArgumentParser, Namespace

from shortcut.api.split import resolve_related_pairs
from shortcut.cli import options
from shortcut.cli.console import print_lines, show_progress
from shortcut.data.annotations.subjects import has_annotations
from shortcut.data.annotations.writing import export_dataset
from shortcut.exceptions import InputError
from shortcut.io.tables import write_table
from shortcut.splits.split_file import validate_split_output
from shortcut.splits.splitting import create_split
from shortcut.utils.staging import require_empty_directory

EXAMPLES = (
    "labels.csv -o splits.csv --group patient_id",
    "images/ -o folds.csv --folds 5",
    "yolo/ -o yolo-split/",
)
SPLIT_OPTIONS = ("val", "test", "folds", "by_time", "balance", "hold_out", "earlier")


def add_arguments(parser: ArgumentParser) -> None:
    options.add_output_option(
        parser, "PATH", "the CSV to write or, for annotated data, a new directory"
    )
    options.add_data_options(parser, "a directory of images, or a table")
    options.add_fraction_options(parser)
    add = parser.add_argument
    add("--folds", type=int, metavar="K", help="write K folds instead")
    add("--by-time", action="store_true", help="make the test set later than the training set")
    add("--balance", action="append", default=[], metavar="COL", help="stratify by this column too")
    add("--hold-out", metavar="COL[=A,B]", help="test on whole sites")
    add("--earlier", metavar="FILE", help="extend this split file; no patient changes split")
    add("--related", default=True, metavar="AUDIT_DIR", help="take related images from an audit")
    add("--no-related", dest="related", action="store_false", help="do not look at the pixels")
    options.add_quick_option(parser, "look only for the copies that need no neural network")
    options.add_review_option(parser)
    options.add_weights_option(parser)
    options.add_seed_option(parser)
    options.add_resource_options(parser, "device", "workers", "cache-dir")


def run_command(arguments: Namespace) -> int:
    settings, output = options.read_settings(arguments), arguments.output
    data = options.load_and_describe(arguments.data, settings, labeled=False)
    writes_dataset = has_annotations(data) and output.suffix.lower() != ".csv"
    if writes_dataset and arguments.folds:
        raise InputError("Annotation formats cannot hold `folds=`. Give `output=` a .csv name.")
    if writes_dataset:
        require_empty_directory(output)
    else:
        inputs = (arguments.data, arguments.earlier, arguments.related)
        validate_split_output(output, data, [path for path in inputs if isinstance(path, str)])
    with show_progress() as progress:
        pairs = resolve_related_pairs(data, arguments.related, settings, progress)
    split_options = options.select_arguments(arguments, *SPLIT_OPTIONS)
    result = create_split(data, seed=settings.seed, related=pairs, **split_options)
    if writes_dataset:
        export_dataset(result.data, output)
    else:
        write_table(output, result.table)
    print_lines(["", *result.summary])
    print_lines(result.warnings, "yellow")
    print_lines([f"Wrote {output}"], "bold")
    return 0
