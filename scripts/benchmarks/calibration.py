"""Measure the audit's false alarm rate on clean data, and its power on a planted cue.

    python -m scripts.benchmarks.calibration tables
    python -m scripts.benchmarks.calibration power
    python -m scripts.benchmarks.calibration images IMAGES [IMAGES ...] [--withhold-ids]

Each IMAGES is a directory of at least 50 unrelated JPEG images.
"""

import itertools
import tempfile
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import ExifTags, Image, ImageEnhance

import shortcut
from scripts.benchmarks.image_files import load_thumbnail, save_jpeg
from scripts.command_line import create_parser
from shortcut.data.regression import assign_quantile_bins
from shortcut.stats.association import AUDIT_ALPHA
from shortcut.stats.label_association import LabelAssociationTest
from shortcut.stats.rules import Cue

CUES_PER_TABLE = 45
POWER_IMAGE_COUNT = 400
PATIENTS_PER_IMAGE_SET = 50
MULTILABEL_THRESHOLDS = (-1.0, 0.0, 1.0, 1.8)


class TableDesign(NamedTuple):
    """`label_resample_rate` is the fraction of images labelled independently of their patient."""

    patient_count: int
    class_count: int
    class_balance: str
    label_resample_rate: float


TABLE_DESIGNS = [
    TableDesign(*values)
    for values in itertools.product(
        (20, 60, 200, 600, 2000), (2, 20), ("balanced", "95/5"), (0.0, 0.3)
    )
]


def create_clean_table(
    design: TableDesign, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, list[Cue]]:
    """Return one-hot targets, patient indices, and cues that are independent of the targets."""
    patient_count, class_count = design.patient_count, design.class_count
    patients = np.repeat(np.arange(patient_count), rng.geometric(1 / 4, patient_count))
    image_count = len(patients)
    priors = np.ones(class_count)
    if design.class_balance == "95/5":
        priors[0] = 19 * (class_count - 1)
    priors /= priors.sum()
    patient_labels = rng.choice(class_count, patient_count, p=priors)[patients]
    is_resampled = rng.random(image_count) < design.label_resample_rate
    labels = np.where(is_resampled, rng.choice(class_count, image_count, p=priors), patient_labels)

    def sample_latent(icc: float, shape: tuple[int, ...] = ()) -> np.ndarray:
        """Return standard normal values with intraclass correlation `icc` within a patient."""
        patient_effect = rng.normal(size=(patient_count, *shape))
        image_effect = rng.normal(size=(image_count, *shape))
        return icc**0.5 * patient_effect[patients] + (1 - icc) ** 0.5 * image_effect

    cues = []
    for icc in (0.0, 0.3, 0.6, 0.9, 1.0):
        cues += [
            Cue("common flag", sample_latent(icc) > 0, "flag"),
            Cue("uncommon flag", sample_latent(icc) > 1.2, "flag"),
            Cue("rare flag", sample_latent(icc) > 2, "flag"),
            Cue("camera", sample_latent(icc).round(), "category"),
            Cue("day", (sample_latent(icc) * 10).round(), "category"),
            Cue("skewed", np.exp(2 * sample_latent(icc)), "number"),
            Cue("hour", sample_latent(icc) * 6 % 24, "number"),
            Cue("sparse", np.where(sample_latent(icc) > 0.5, np.nan, sample_latent(icc)), "number"),
            Cue("features", sample_latent(icc, (32,)), "block"),
        ]
    return labels[:, None] == np.arange(class_count), patients, cues


def create_task_targets(task: str, patients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return targets that cluster by patient. Detection and segmentation have multi-label ones."""
    shape = (patients.max() + 1, len(MULTILABEL_THRESHOLDS))
    latent = rng.normal(size=shape)[patients] + 0.5 * rng.normal(size=(len(patients), shape[1]))
    if task == "multilabel":
        return latent > MULTILABEL_THRESHOLDS
    bins, names = assign_quantile_bins(pd.Series(np.exp(latent[:, 0])))
    return bins.to_numpy()[:, None] == np.array(names, object)


def create_test(targets: np.ndarray, patients: np.ndarray, seed: int) -> LabelAssociationTest:
    """Return the audit's test, with the patients split 70/10/20 at random."""
    names = ["train", "val", "test"]
    splits = np.random.default_rng([seed, 1]).choice(names, patients.max() + 1, p=[0.7, 0.1, 0.2])
    return LabelAssociationTest(targets, patients, targets.any(axis=1), splits[patients], seed)


def plant_cue(form: str, has_cue: np.ndarray, rng: np.random.Generator) -> Cue:
    """Return a flag, an hour before noon, or two of eight cameras, where `has_cue` is set."""
    if form == "number":
        return Cue("hour", rng.uniform(8, 12, len(has_cue)) + 4 * ~has_cue, form)
    if form == "category":
        cameras = np.where(
            has_cue, rng.integers(2, size=len(has_cue)), rng.integers(2, 8, len(has_cue))
        )
        return Cue("camera", cameras, form)
    return Cue("ruler", has_cue, "flag")


def measure_false_alarms(run_count: int, task: str = "classification") -> list[TableDesign]:
    """Return the design of each clean table that has a significant cue at `AUDIT_ALPHA`."""
    false_alarms = []
    for seed, design in zip(range(run_count), itertools.cycle(TABLE_DESIGNS)):
        rng = np.random.default_rng(seed)
        targets, patients, cues = create_clean_table(design, rng)
        if task != "classification":
            targets = create_task_targets(task, patients, rng)
        associations = create_test(targets, patients, seed)(cues, AUDIT_ALPHA)
        if any(association.is_significant for association in associations):
            false_alarms.append(design)
    return false_alarms


def measure_power(
    run_count: int, images_per_patient: int, cue_per_patient: bool = False, form: str = "flag"
) -> float:
    """Return the detection rate of a cue in 60% of one class and 10% of the other.

    The cue is tested as one of `CUES_PER_TABLE`. With `cue_per_patient`, it is sampled once per
    patient instead of once per image.
    """
    patients = np.arange(POWER_IMAGE_COUNT) // images_per_patient
    is_positive = patients % 2 == 1
    targets = np.column_stack([~is_positive, is_positive])
    detection_count = 0
    for seed in range(run_count):
        rng = np.random.default_rng(seed)
        samples = rng.random(POWER_IMAGE_COUNT)
        if cue_per_patient:
            samples = samples[patients]
        cue = plant_cue(form, samples < np.where(is_positive, 0.6, 0.1), rng)
        (result,) = create_test(targets, patients, seed)([cue], AUDIT_ALPHA / CUES_PER_TABLE)
        detection_count += result.effect_size == "large"
    return detection_count / run_count


def simulate_repeat_image(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Apply a small random rotation, crop and brightness change."""
    margins = rng.uniform(0.05, 0.12, 4) * np.tile(image.size, 2)
    crop_box = np.array([0, 0, *image.size]) + margins * [1, 1, -1, -1]
    image = image.rotate(rng.uniform(-5, 5), Image.Resampling.BICUBIC).crop(tuple(crop_box))
    return ImageEnhance.Brightness(image).enhance(rng.uniform(0.9, 1.1))


def write_clean_dataset(
    source_paths: list[str], output_directory: Path, rng: np.random.Generator
) -> pd.DataFrame:
    """Write one to five images per patient, and return the metadata table.

    A patient is one source image with an independent random label, split, camera and capture time.
    """
    rows = []
    patient_paths = rng.choice(source_paths, PATIENTS_PER_IMAGE_SET, replace=False)
    for patient_index, source_path in enumerate(patient_paths):
        label, split = rng.choice(["a", "b"]), rng.choice(["train", "test"], p=[0.75, 0.25])
        camera, age, site = int(rng.integers(3)), rng.integers(20, 80), rng.choice(list("XYZ"))
        capture_time = datetime(2024, 1, 1) + timedelta(hours=rng.uniform(0, 24 * 365))
        image_size, quality = 224 + 32 * camera, 80 + 5 * camera
        exif = Image.Exif()
        exif[ExifTags.Base.Model] = f"Model {camera}"
        exif_ifd = exif.get_ifd(ExifTags.IFD.Exif)
        exif_ifd[ExifTags.Base.DateTimeOriginal] = f"{capture_time:%Y:%m:%d %H:%M:%S}"
        source_image = load_thumbnail(source_path, 400)
        for _ in range(rng.integers(1, 6)):
            image = simulate_repeat_image(source_image, rng).resize((image_size, image_size))
            path = f"{split}/{label}/{rng.bytes(6).hex()}.jpg"
            save_jpeg(image, output_directory / path, quality, exif.tobytes())
            rows.append((path, f"P{patient_index}", age, site))
    return pd.DataFrame(rows, columns=["path", "patient_id", "age", "site"])


def audit_clean_datasets(sources: list[Path], run_count: int, withhold_ids: bool) -> None:
    """Print each false alarm. A check that fails with an error counts as one."""
    false_alarm_count = 0
    for seed, source in zip(range(run_count), itertools.cycle(sources)):
        source_paths = sorted(
            str(path) for path in source.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg")
        )
        with tempfile.TemporaryDirectory() as directory:
            table = write_clean_dataset(source_paths, Path(directory), np.random.default_rng(seed))
            if withhold_ids:
                table = table.drop(columns="patient_id")
            table.to_csv(Path(directory, "metadata.csv"), index=False)
            report = shortcut.audit(directory, seed=seed)
        alarms = [finding.summary for finding in report.findings if finding.severity != "note"]
        alarms += [str(check) for check in report.checks if check.status == "error"]
        false_alarm_count += bool(alarms)
        header = f"dataset {seed} from {source.name}: {len(table)} images, {len(alarms)} alarms"
        print(header, *alarms, sep="\n    ", flush=True)
    print(f"{false_alarm_count} of {run_count} clean datasets had a leak or a suspect")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("benchmark", choices=["tables", "power", "images"])
    parser.add_argument("image_directories", nargs="*", type=Path)
    parser.add_argument("--runs", dest="run_count", type=int)
    tasks = ["classification", "multilabel", "regression"]
    parser.add_argument("--task", choices=tasks, default=tasks[0], help="of the tables")
    parser.add_argument("--withhold-ids", action="store_true", help="omit the patient_id column")
    args = parser.parse_args()

    if args.benchmark == "tables":
        run_count = args.run_count or 10 * len(TABLE_DESIGNS)
        false_alarms = measure_false_alarms(run_count, args.task)
        print(f"{len(false_alarms)} of {run_count} clean tables had a significant cue")
        for design, count in Counter(false_alarms).items():
            print(f"    {count} with {design}")
    elif args.benchmark == "power":
        run_count = args.run_count or 1000
        for images_per_patient, cue_per_patient in ((1, False), (4, False), (10, False), (4, True)):
            powers = [
                f"{form} {measure_power(run_count, images_per_patient, cue_per_patient, form):.1%}"
                for form in ("flag", "number", "category")
            ]
            patient_count = POWER_IMAGE_COUNT // images_per_patient
            unit = "patient" if cue_per_patient else "image"
            print(f"{patient_count} patients, cue sampled per {unit}: {', '.join(powers)}")
    elif args.image_directories:
        audit_clean_datasets(args.image_directories, args.run_count or 20, args.withhold_ids)
    else:
        parser.error("the images benchmark needs at least one image directory")


if __name__ == "__main__":
    main()
