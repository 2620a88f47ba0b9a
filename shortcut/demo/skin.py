"""Generate a dermoscopy dataset with three planted faults: rulers, capture time and leakage."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from io import BytesIO
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from shortcut.demo.camera import SKIN_PATCH_SCALE, add_ruler, capture_image
from shortcut.demo.lesion import draw_skin
from shortcut.utils.files import write_atomically
from shortcut.utils.progress import ProgressCallback, ignore_progress

MALIGNANT_FRACTION = 0.45
TEST_FRACTION = 0.25
RULER_FRACTIONS = {"benign": 0.09, "malignant": 0.64}
MORNING_FRACTIONS = {"benign": 0.12, "malignant": 0.85}
# The ranges overlap, so the lesion alone cannot give a perfect score.
ATYPIA_RANGES = {"benign": (0.0, 0.5), "malignant": (0.35, 1.0)}
BODY_SITES = ("back", "chest", "arm", "leg", "abdomen", "head and neck")
START_DATE = datetime(2023, 1, 2)
THREAD_COUNT = 4


def generate_dataset(
    output_directory: str | Path,
    *,
    patients: int = 132,
    seed: int = 0,
    side: int = 320,
    rulers: bool = True,
    time_confound: bool = True,
    leaky_split: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> pd.DataFrame:
    """Write `<split>/<class>/*.jpg` and `metadata.csv`, with 2 to 4 images per patient.

    Parameters
    ----------
    output_directory : str or Path
        Root directory of the dataset.
    patients : int, default 132
        Number of patients.
    seed : int, default 0
        One seed gives the same lesions whichever faults are enabled.
    side : int, default 320
        Image width in pixels. The aspect ratio is 4:3.
    rulers : bool, default True
        Draw a ruler in 64% of malignant and 9% of benign images.
    time_confound : bool, default True
        Give most malignant images a morning capture time in EXIF. Pixels are not affected.
    leaky_split : bool, default True
        Split by image instead of by patient, so most test patients are also in the training set.
    progress : callable, optional
        Called with (description, completed count, total count).

    Returns
    -------
    DataFrame
        Ground truth, one row per image: the metadata columns plus label, split, time and ruler.
    """
    metadata_rng, *patient_rngs = np.random.default_rng(seed).spawn(patients + 1)
    images = _generate_metadata(
        metadata_rng, patients, time_confound=time_confound, leaky_split=leaky_split
    )
    images["ruler"] &= rulers

    patient_tables = [patient_table for _, patient_table in images.groupby("patient_id")]
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        image_counts = executor.map(
            partial(_write_patient_images, Path(output_directory), side),
            patient_rngs,
            patient_tables,
        )
        for completed_count in accumulate(image_counts):
            progress("Drawing the demo's images", completed_count, len(images))

    metadata = images[["image", "patient_id", "age", "sex", "body_site"]]
    write_atomically(Path(output_directory, "metadata.csv"), metadata.to_csv(index=False))
    return images


def _write_patient_images(
    output_directory: Path, width: int, rng: np.random.Generator, patient_table: pd.DataFrame
) -> int:
    """Write the images of one patient, and return their count."""
    atypia = rng.uniform(*ATYPIA_RANGES[patient_table["label"].iloc[0]])
    skin = draw_skin(rng, round(width * SKIN_PATCH_SCALE), atypia)
    hair_count = rng.choice([0, 0, 2, 4, 9])
    # Rulers use separate generators, so disabling them leaves all other pixels unchanged.
    ruler_rngs = rng.spawn(len(patient_table))
    for row, ruler_rng in zip(patient_table.itertuples(), ruler_rngs, strict=True):
        image = capture_image(rng, skin, width, hair_count)
        image = add_ruler(ruler_rng, image) if row.ruler else image
        write_atomically(output_directory / row.image, _encode_jpeg(image, row.time))
    return len(patient_table)


def _generate_metadata(
    rng: np.random.Generator, patient_count: int, *, time_confound: bool, leaky_split: bool
) -> pd.DataFrame:
    """Return one row per image: patient, label, capture time, ruler flag, split and path."""
    malignant_mask = rng.permutation(patient_count) < round(MALIGNANT_FRACTION * patient_count)
    labels = pd.Series(np.where(malignant_mask, "malignant", "benign"))
    morning_mask = _sample_by_class(rng, labels, MORNING_FRACTIONS if time_confound else 0.5)
    hours = np.where(morning_mask, 8, 13) + rng.uniform(0, 4, patient_count)
    days = 7 * rng.integers(50, size=patient_count) + rng.integers(5, size=patient_count)
    patient_table = pd.DataFrame(
        {
            "patient_id": [f"P{number + 1:04}" for number in range(patient_count)],
            "age": rng.normal(56, 14, patient_count).clip(18, 92).astype(int),
            "sex": rng.choice(["female", "male"], patient_count),
            "body_site": rng.choice(BODY_SITES, patient_count),
            "label": labels,
            "time": START_DATE + pd.to_timedelta(24 * days + hours, unit="h").round("s"),
            "is_test_patient": _sample_by_class(rng, labels, TEST_FRACTION),
        }
    )

    image_counts = rng.integers(2, 5, patient_count)
    images = patient_table.loc[patient_table.index.repeat(image_counts)].reset_index(drop=True)
    images["time"] += images.groupby("patient_id").cumcount() * timedelta(seconds=37)
    images["ruler"] = _sample_by_class(rng, images["label"], RULER_FRACTIONS)
    image_test_mask = _sample_by_class(rng, images["label"], TEST_FRACTION)
    patient_test_mask = images.pop("is_test_patient")
    test_mask = image_test_mask if leaky_split else patient_test_mask
    images["split"] = np.where(test_mask, "test", "train")
    filenames = [f"IMG_{number + 1:04}.jpg" for number in rng.permutation(len(images))]
    images["image"] = images["split"] + "/" + images["label"] + "/" + filenames
    return images


def _sample_by_class(
    rng: np.random.Generator, labels: pd.Series, fraction: float | dict[str, float]
) -> pd.Series:
    """Select exactly `fraction` of each class, so that small datasets have the planted rates."""
    random_keys = pd.Series(rng.random(len(labels))).groupby(labels)
    fractions = labels.map(fraction) if isinstance(fraction, dict) else fraction
    return random_keys.rank() <= (fractions * random_keys.transform("size")).round()


def _encode_jpeg(image: np.ndarray, capture_time: datetime) -> bytes:
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
        f"{capture_time:%Y:%m:%d %H:%M:%S}"
    )
    buffer = BytesIO()
    Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=90, exif=exif)
    return buffer.getvalue()
