"""Measure the recall and precision of the search for copies and repeated subjects.

    python -m scripts.benchmarks.copies copies IMAGES [--side 200] [--quick]
    python -m scripts.benchmarks.copies subjects IMAGES ANSWERS.csv
    python -m scripts.benchmarks.copies scaling [--sizes 5000 50000]

`copies` adds edited copies to the images of a directory. `subjects` scores against a table whose
first column is a path and whose last column is a subject ID. Both also run imagededup (the `bench`
extra) on the same files. `scaling` scores and times audits of synthetic images.
"""

__lazy_modules__ = ["imagededup.methods"]

import argparse
import math
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from imagededup.methods import CNN, PHash
from PIL import Image

import shortcut
from scripts.benchmarks.image_files import load_thumbnail, save_jpeg
from scripts.benchmarks.planted_copies import EDITS, create_synthetic_image, is_synthetic_copy
from scripts.command_line import create_parser

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
SHEET_COLUMN_COUNT, SHEET_CELL_SIZE = 8, 160

Pair = frozenset[int]
"""The indices of two images. Each file is named after its index."""


def get_image_path(directory: Path, index: int) -> Path:
    """Alternate between two arbitrary class directories, because an audit needs labels."""
    return directory / "ab"[index % 2] / f"{index}.jpg"


def save_image(image: Image.Image, directory: Path, index: int) -> None:
    save_jpeg(image, get_image_path(directory, index), quality=92)


def create_pair(paths: Iterable[str]) -> Pair:
    return frozenset(int(Path(path).stem) for path in paths)


def find_shortcut_pairs(directory: Path, quick: bool) -> dict[Pair, str]:
    """Return each pair that the audit reports, with its relation."""
    pairs = shortcut.audit(directory, quick=quick).pairs
    return {create_pair((row.a, row.b)): row.relation for row in pairs.itertuples()}


def find_imagededup_pairs(directory: Path) -> dict[str, set[Pair]]:
    """Return the pairs of imagededup's perceptual hash and CNN, at their default thresholds."""
    pairs_by_method = {}
    for method in (PHash, CNN):
        name = f"imagededup {method.__name__}"
        try:
            finder = method(verbose=False)
        except OSError as error:  # the CNN downloads its weights
            print(f"{name} did not run: {error}")
            continue
        duplicates = finder.find_duplicates(image_dir=directory, recursive=True)
        pairs_by_method[name] = {
            create_pair((path, match)) for path, matches in duplicates.items() for match in matches
        }
    return pairs_by_method


def score_pairs(predicted_pairs: set[Pair], true_pairs: dict[Pair, str]) -> dict[str, float]:
    """Return the recall of each category in `true_pairs`, then overall recall and precision."""
    is_recalled = pd.Series([pair in predicted_pairs for pair in true_pairs])
    recalls = is_recalled.groupby(list(true_pairs.values())).mean().to_dict()
    precision = is_recalled.sum() / max(len(predicted_pairs), 1)
    return recalls | {"recall": is_recalled.mean(), "precision": precision}


def save_contact_sheet(directory: Path, indices: np.ndarray, output_path: Path) -> None:
    row_count = math.ceil(len(indices) / SHEET_COLUMN_COUNT)
    sheet = Image.new("RGB", (SHEET_COLUMN_COUNT * SHEET_CELL_SIZE, row_count * SHEET_CELL_SIZE))
    for cell_index, image_index in enumerate(indices):
        row, column = divmod(cell_index, SHEET_COLUMN_COUNT)
        thumbnail = load_thumbnail(get_image_path(directory, image_index), SHEET_CELL_SIZE - 4)
        sheet.paste(thumbnail, (column * SHEET_CELL_SIZE, row * SHEET_CELL_SIZE))
    sheet.save(output_path)


def compare_methods(
    directory: Path, true_pairs: dict[Pair, str], image_names: list[str], args: argparse.Namespace
) -> None:
    """Print each method's scores, and the audit's pairs that are not in `true_pairs`."""
    relations = find_shortcut_pairs(directory, args.quick)
    pairs_by_method = {"shortcut": set(relations)}
    if args.command == "copies":
        copy_pairs = {pair for pair, relation in relations.items() if relation == "copy"}
        pairs_by_method["shortcut, copy only"] = copy_pairs
    if not args.skip_imagededup:
        pairs_by_method |= find_imagededup_pairs(directory)
    scores = {method: score_pairs(pairs, true_pairs) for method, pairs in pairs_by_method.items()}
    print(f"{len(image_names):,} images, {len(true_pairs):,} true pairs")
    print(pd.DataFrame(scores).round(3).to_string())

    other_pairs = sorted(sorted(pair) for pair in relations.keys() - true_pairs.keys())
    print(f"{len(other_pairs)} other pairs. Inspect them (--sheet) before counting them as false:")
    for pair in other_pairs:
        print(relations[frozenset(pair)], *(image_names[index] for index in pair), sep=" | ")
    if args.sheet and other_pairs:
        save_contact_sheet(directory, np.ravel(other_pairs), args.sheet)


def benchmark_copies(directory: Path, args: argparse.Namespace) -> None:
    rng = np.random.default_rng(args.seed)
    paths = sorted(path for path in args.images.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    for index, path in enumerate(paths):
        save_image(load_thumbnail(path, args.max_size), directory, index)
    image_names, true_pairs = [path.name for path in paths], {}
    source_indices = rng.permutation(len(paths))[: args.copies_per_edit * len(EDITS)]
    for offset, source_index in enumerate(source_indices):
        apply_edit, copy_index = EDITS[offset % len(EDITS)], len(paths) + offset
        edited_image = apply_edit(load_thumbnail(paths[source_index], args.max_size), rng)
        save_image(edited_image, directory, copy_index)
        true_pairs[frozenset((source_index, copy_index))] = apply_edit.__name__
        image_names.append(f"{image_names[source_index]} ({apply_edit.__name__})")
    compare_methods(directory, true_pairs, image_names, args)


def benchmark_subjects(directory: Path, args: argparse.Namespace) -> None:
    answers = pd.read_csv(args.answers)
    paths, subject_ids = answers.iloc[:, 0], answers.iloc[:, -1]
    for index, path in enumerate(paths):
        save_image(load_thumbnail(args.images / path, args.max_size), directory, index)
    true_pairs = {
        frozenset(pair): "recall"  # a single category, which shares the row of overall recall
        for indices in subject_ids.groupby(subject_ids).indices.values()
        for pair in combinations(indices, 2)
    }
    compare_methods(directory, true_pairs, subject_ids.tolist(), args)


def benchmark_scaling(directory: Path, args: argparse.Namespace) -> None:
    def write_image(index: int) -> None:
        save_image(create_synthetic_image(index), directory, index)

    durations, written_count = [], 0
    for image_count in sorted(args.sizes):
        with ThreadPoolExecutor() as executor:
            list(executor.map(write_image, range(written_count, image_count)))
        written_count = image_count
        start_time = time.perf_counter()
        predicted_pairs = set(find_shortcut_pairs(directory, args.quick))
        durations.append(time.perf_counter() - start_time)
        copy_indices = filter(is_synthetic_copy, range(image_count))
        true_pairs = {frozenset((index - 1, index)): "copy" for index in copy_indices}
        scores = score_pairs(predicted_pairs, true_pairs)
        print(
            f"{image_count:,} images: audit in {durations[-1]:.1f} s, "
            f"{durations[-1] / durations[0]:.1f} times the smallest size; "
            f"recall {scores['recall']:.3f}, precision {scores['precision']:.3f}"
        )


def parse_arguments() -> argparse.Namespace:
    audit_options = argparse.ArgumentParser(add_help=False)
    audit_options.add_argument("--quick", action="store_true", help="audit with quick=True")
    comparison_options = argparse.ArgumentParser(add_help=False, parents=[audit_options])
    comparison_options.add_argument("images", type=Path, help="a directory of images")
    comparison_options.add_argument(
        "--side", dest="max_size", type=int, default=1024, help="maximum edge length in pixels"
    )
    comparison_options.add_argument("--skip-imagededup", action="store_true")
    comparison_options.add_argument(
        "--sheet", type=Path, help="write a contact sheet of the pairs outside the ground truth"
    )

    parser = create_parser(__doc__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    copies = subparsers.add_parser("copies", parents=[comparison_options])
    copies.add_argument("--copies-per-edit", type=int, default=30)
    copies.add_argument("--seed", type=int, default=1)
    copies.set_defaults(run_benchmark=benchmark_copies)
    subjects = subparsers.add_parser("subjects", parents=[comparison_options])
    subjects.add_argument("answers", type=Path)
    subjects.set_defaults(run_benchmark=benchmark_subjects)
    scaling = subparsers.add_parser("scaling", parents=[audit_options])
    scaling.add_argument("--sizes", type=int, nargs="+", default=[5_000, 50_000])
    scaling.set_defaults(run_benchmark=benchmark_scaling)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    with tempfile.TemporaryDirectory() as work_directory:
        args.run_benchmark(Path(work_directory, "images"), args)


if __name__ == "__main__":
    main()
