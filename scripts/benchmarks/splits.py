"""Measure the splitter's class balance, CPU time and memory on synthetic tables of realistic size.

    python -m scripts.benchmarks.splits [--scale 0.1]

A class's balance error is its largest deviation from a split's target fraction, in points.
"""

# A lazy import keeps scikit-learn out of the worker processes, whose memory is measured.
__lazy_modules__ = ["sklearn.model_selection"]

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

import shortcut
from scripts.command_line import create_parser
from shortcut.io.tables import write_table
from shortcut.splits.splitting import create_split

LESION_CLASS_PRIORS = np.array([67, 11, 11, 5, 3, 2, 1]) / 100
CHEST_LABEL_RATES = np.array([177, 119, 103, 56, 52, 47, 42, 30, 25, 22, 21, 15, 13, 2]) / 1000
SPLIT_FRACTIONS = {"train": 0.7, "val": 0.1, "test": 0.2}
FOLD_COUNT = 5


def sample_patient_ids(
    image_count: int, patient_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Give each patient one image, and distribute the others with log-normal weights."""
    weights = rng.lognormal(0, 1.3, patient_count)
    repeat_ids = rng.choice(patient_count, image_count - patient_count, p=weights / weights.sum())
    return np.r_[np.arange(patient_count), repeat_ids]


def create_lesion_table(image_count: int, patient_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    patient_ids = sample_patient_ids(image_count, patient_count, rng)
    labels = rng.choice(len(LESION_CLASS_PRIORS), patient_count, p=LESION_CLASS_PRIORS)[patient_ids]
    paths = [f"images/{index:08}.jpg" for index in range(image_count)]
    return pd.DataFrame({"path": paths, "label": labels, "patient_id": patient_ids})


def compute_balance_errors(
    targets: np.ndarray, split_rows: list[np.ndarray], target_fractions: list[float]
) -> np.ndarray:
    """Return the balance error of each column of `targets`, in percentage points."""
    fractions = np.array([targets[rows].sum(axis=0) for rows in split_rows]) / targets.sum(axis=0)
    return 100 * np.abs(fractions - np.array(target_fractions)[:, None]).max(axis=0)


def benchmark_balance() -> None:
    dataset = shortcut.load(create_lesion_table(10_000, 7_500))
    errors = []
    for seed in range(10):
        splits = shortcut.split(dataset, seed=seed).images["split"].to_numpy()
        masks = [splits == name for name in SPLIT_FRACTIONS]
        errors.append(compute_balance_errors(dataset.targets, masks, [*SPLIT_FRACTIONS.values()]))
    print(
        f"10,000 images, 7,500 groups, 7 classes, 10 seeds: max error {np.max(errors):.2f} points"
    )


def compare_with_scikit_learn(scale: float) -> None:
    rng, label_count = np.random.default_rng(0), len(CHEST_LABEL_RATES)
    image_count, patient_count = int(112_120 * scale), int(30_805 * scale)
    patient_ids = sample_patient_ids(image_count, patient_count, rng)
    relative_risks = rng.gamma(0.5, 2, (patient_count, label_count))[patient_ids]
    labels = rng.random((image_count, label_count)) < CHEST_LABEL_RATES * relative_risks
    rarest_label = (labels * np.arange(1, label_count + 1)).max(axis=1)
    one_hot = np.eye(label_count + 1, dtype=bool)[rarest_label]
    print(f"{image_count:,} images, {patient_count:,} patients, {FOLD_COUNT} folds:")
    for splitter_class, description, y, targets in (
        (StratifiedGroupKFold, "one label", rarest_label, one_hot),
        (shortcut.PatientKFold, "one label", rarest_label, one_hot),
        (shortcut.PatientKFold, f"{label_count} labels", labels, labels),
    ):
        splitter, start_time = splitter_class(FOLD_COUNT), time.process_time()
        test_rows = [rows for _, rows in splitter.split(patient_ids, y, patient_ids)]
        seconds = time.process_time() - start_time
        errors = compute_balance_errors(targets, test_rows, [1 / FOLD_COUNT] * FOLD_COUNT)
        print(
            f"  {splitter_class.__name__}, {description}: {seconds:.2f} s of CPU, "
            f"max error {errors.max():.3f} points, mean {errors.mean():.3f}"
        )


def write_lesion_table(directory: Path, row_count: int) -> None:
    create_lesion_table(row_count, row_count * 3 // 10).to_csv(directory / "table.csv", index=False)


def split_table(directory: Path) -> None:
    split = create_split(shortcut.load(directory / "table.csv"))
    write_table(directory / "splits.csv", split.table)


def verify_table(directory: Path) -> None:
    shortcut.verify(shortcut.load(directory / "splits.csv"))


def measure_step(run_step: Callable[[Path], None], directory: Path) -> tuple[float, float]:
    """Return the step's CPU seconds, and the peak memory of this process in megabytes."""
    start_time = time.process_time()
    run_step(directory)
    seconds = time.process_time() - start_time
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak_memory / (2**20 if sys.platform == "darwin" else 2**10)


def benchmark_scaling(scale: float) -> None:
    # Peak memory never decreases within a process, so each step gets a new one.
    with (
        tempfile.TemporaryDirectory() as work_directory,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as executor,
    ):
        directory = Path(work_directory)
        for row_count in (int(250_000 * scale), int(500_000 * scale), int(1_000_000 * scale)):
            executor.submit(write_lesion_table, directory, row_count).result()
            for name, run_step in (("split", split_table), ("verify", verify_table)):
                seconds, megabytes = executor.submit(measure_step, run_step, directory).result()
                print(f"{name} {row_count:,} rows: {seconds:.1f} s of CPU, {megabytes:.0f} MB")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the large table sizes")
    args = parser.parse_args()
    benchmark_balance()
    benchmark_scaling(args.scale)
    compare_with_scikit_learn(args.scale)


if __name__ == "__main__":
    main()
