"""Compare models trained on repaired and on unedited images, on test images without marks.

    python -m scripts.benchmarks.repair_damage AUDIT_DIR REPAIRED_DIR TEST_DIR [--fine-tune]

REPAIRED_DIR is the output of `shortcut fix AUDIT_DIR`. TEST_DIR has a directory per class, of
unmarked images that were not audited. Each seed creates a split that both models share. Neither
uses weights or subgroups, so only the pixels differ.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import shortcut
from scripts.benchmarks.linear_probe import LinearProbe
from scripts.command_line import create_parser
from shortcut.io.images import read_image
from shortcut.models.classifier import ModelRunner
from shortcut.splits.splitting import create_split
from shortcut.stats.scoring import Scorer


def read_images(data: shortcut.Dataset) -> list[np.ndarray]:
    return [read_image(data.root / path) for path in data.images["path"]]


def predict_scores(
    data: shortcut.Dataset, test_images: list[np.ndarray], fine_tune: bool, seed: int
) -> np.ndarray:
    """Train on the training split of `data`, and return scores of shape (test images, classes)."""
    if fine_tune:
        with tempfile.TemporaryDirectory() as directory:
            shortcut.train(data, directory, seed=seed)
            return ModelRunner(shortcut.load_model(directory), data.classes)(test_images)
    training = data.take((data.images["split"] == "train").to_numpy())
    probe = LinearProbe(read_images(training), training.targets)
    return np.eye(len(data.classes))[probe.predict_classes(test_images)]


def main() -> None:
    parser = create_parser(__doc__)
    for name in ("audit_directory", "repaired_directory", "test_directory"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--fine-tune", action="store_true", help="instead of a linear probe")
    parser.add_argument("--seeds", dest="seed_count", type=int, default=3)
    args = parser.parse_args()

    log = pd.read_json(args.repaired_directory / "changes.log", lines=True).dropna(subset="path")
    quantiles = log["inpainted_fraction"].fillna(0).quantile([0.5, 0.9, 1])
    print("Inpainted pixels: median {:.1%}, 90th percentile {:.1%}, most {:.1%}".format(*quantiles))
    original_root = Path(shortcut.Report.open(args.audit_directory).dataset.root)
    original_paths = log.set_index("path")["original"]
    test_data, repaired = shortcut.load(args.test_directory), shortcut.load(args.repaired_directory)
    test_images, rows = read_images(test_data), np.arange(len(test_data))
    scorer, results = Scorer(test_data.targets, rows, multilabel=False), []
    for seed in range(args.seed_count):
        images = create_split(repaired, val=0.15, test=0, seed=seed).data.images
        images = images.drop(columns=["weight", "subgroup"], errors="ignore")
        original_images = images.assign(path=images["path"].map(original_paths))
        variants = {
            "unedited": replace(repaired, root=original_root, images=original_images),
            "repaired": replace(repaired, images=images),
        }
        results.append(
            {
                name: scorer(rows, predict_scores(data, test_images, args.fine_tune, seed)).value
                for name, data in variants.items()
            }
        )
        print(f"seed {seed}: {pd.Series(results[-1]).round(3).to_dict()}", flush=True)
    means = pd.DataFrame(results).mean().round(3).to_dict()
    print(f"Mean balanced accuracy on {len(test_data)} test images: {means}")


if __name__ == "__main__":
    main()
