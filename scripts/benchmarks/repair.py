"""Measure how much of the accuracy lost to a tag `shortcut.fix` recovers.

    python -m scripts.benchmarks.repair DATA CLASS_A CLASS_B [--fine-tune] [--random-position]

A tag is drawn on 95% of one class and 5% of the other in the training set, and on half of each
class in the test set. A model is trained on the untagged, the tagged and the repaired images, and
scored on the test images whose tag conflicts with their label. `fix` uses only the audit's boxes.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

import shortcut
from scripts.benchmarks.image_files import save_jpeg
from scripts.benchmarks.linear_probe import LinearProbe
from scripts.benchmarks.planted_cues import TEST_FRACTION
from scripts.command_line import create_parser
from shortcut.io.images import read_image
from shortcut.models.classifier import ModelRunner

IMAGE_SIZE = 224
JPEG_QUALITY = 92
VARIANTS = ("untagged", "tagged", "repaired")
# One image in this many has a tag, or lacks one, in conflict with its class.
CONFLICT_INTERVALS = {"train": 20, "test": 2}


def draw_numbered_tag(image: Image.Image, random_position: bool, rng: np.random.Generator) -> None:
    """Draw a tag near the top left corner, or anywhere with `random_position`."""
    width, height = (np.array([0.2, 0.12]) * min(image.size) * rng.uniform(0.9, 1.1)).round()
    max_offset = np.subtract(image.size, (width, height))
    x, y = (max_offset * (rng.random(2) if random_position else rng.uniform(0.02, 0.1, 2))).round()
    draw = ImageDraw.Draw(image)
    draw.rectangle((x, y, x + width, y + height), "white", "red", 2)
    text = f"B{rng.integers(10, 100)}"
    draw.text((x + width / 2, y + height / 2), text, "black", anchor="mm", font_size=height * 0.6)


def write_variants(
    dataset: shortcut.Dataset,
    classes: list[str],
    output_directory: Path,
    random_position: bool,
    seed: int,
) -> list[str]:
    """Write untagged/ and tagged/, and return the file stems of the conflicting test images."""
    rng, conflicting_stems = np.random.default_rng(seed), []
    for label in classes:
        paths = rng.permutation(dataset.images["path"][dataset.images["label"] == label])
        for index, path in enumerate(paths):
            split = "test" if index < TEST_FRACTION * len(paths) else "train"
            is_conflicting, stem = index % CONFLICT_INTERVALS[split] == 0, rng.bytes(6).hex()
            if is_conflicting and split == "test":
                conflicting_stems.append(stem)
            relative_path = Path(split, label, f"{stem}.jpg")
            image = Image.fromarray(read_image(dataset.root / path, IMAGE_SIZE))
            save_jpeg(image, output_directory / "untagged" / relative_path, JPEG_QUALITY)
            if is_conflicting != (label == classes[0]):
                draw_numbered_tag(image, random_position, rng)
            save_jpeg(image, output_directory / "tagged" / relative_path, JPEG_QUALITY)
    return conflicting_stems


def evaluate_variant(directory: Path, fine_tune: bool, seed: int) -> pd.Series:
    """Train a model. Return whether it classifies each test image correctly, by file stem."""
    dataset = shortcut.load(directory)
    paths, splits = dataset.images["path"], dataset.images["split"].to_numpy()
    is_train, is_test = splits == "train", splits == "test"
    test_images = [read_image(directory / path) for path in paths[is_test]]
    if fine_tune:
        model_directory = directory.with_name(f"{directory.name}-model")
        shortcut.train(dataset, model_directory, seed=seed)
        model = ModelRunner(shortcut.load_model(model_directory), dataset.classes)
        predictions = model(test_images).argmax(axis=1)
    else:
        train_images = [read_image(directory / path) for path in paths[is_train]]
        probe = LinearProbe(train_images, dataset.targets[is_train])
        predictions = probe.predict_classes(test_images)
    is_correct = predictions == dataset.targets[is_test].argmax(axis=1)
    return pd.Series(is_correct, [Path(path).stem for path in paths[is_test]])


def list_artifact_leaks(report: shortcut.Report) -> list[str]:
    return [
        finding.cue
        for finding in report.findings
        if finding.kind == "artifact" and finding.severity == "leak"
    ]


def run_seed(
    dataset: shortcut.Dataset, directory: Path, seed: int, args: argparse.Namespace
) -> pd.DataFrame:
    """Return 1 or 0 for a correct prediction, per conflicting test image (row) and variant."""
    conflicting_stems = write_variants(dataset, args.classes, directory, args.random_position, seed)
    audit_directory = directory / "tagged-audit"
    tagged_report = shortcut.audit(directory / "tagged", output=audit_directory, quick=args.quick)
    repaired_report = shortcut.fix(audit_directory, directory / "repaired")
    is_correct = pd.DataFrame(
        {name: evaluate_variant(directory / name, args.fine_tune, seed) for name in VARIANTS}
    )
    results = is_correct.loc[conflicting_stems].dropna().astype(float)  # `fix` can drop images
    print(
        f"seed {seed}: {results.mean().round(3).to_dict()}; artifact leaks "
        f"before {list_artifact_leaks(tagged_report)}, after {list_artifact_leaks(repaired_report)}"
    )
    return results


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("classes", nargs=2)
    parser.add_argument("--fine-tune", action="store_true", help="instead of a linear probe")
    parser.add_argument("--random-position", action="store_true", help="instead of a corner tag")
    parser.add_argument("--quick", action="store_true", help="audit with quick=True")
    parser.add_argument("--seeds", dest="seed_count", type=int, default=3)
    parser.add_argument("-o", "--output", type=Path, help="keep the datasets in this new directory")
    args = parser.parse_args()

    dataset = shortcut.load(args.data_directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        results = pd.concat(
            run_seed(dataset, Path(args.output or temporary_directory, str(seed)), seed, args)
            for seed in range(args.seed_count)
        )
    untagged, tagged, repaired = results.mean()
    lost_accuracy = untagged - tagged
    recovery = f"{(repaired - tagged) / lost_accuracy:.0%}" if lost_accuracy > 0 else "n/a"
    print(
        f"{len(results)} conflicting test images: untagged {untagged:.3f}, tagged {tagged:.3f}, "
        f"repaired {repaired:.3f}; recovered {recovery}"
    )


if __name__ == "__main__":
    main()
