import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

from shortcut.demo.lesion import draw_skin
from shortcut.demo.skin import generate_dataset

DATASET_OPTIONS = {"patients": 40, "side": 64}


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """One dataset with every fault enabled and one with none, read back from disk."""

    def generate_and_read(has_faults):
        directory = tmp_path_factory.mktemp("skin")
        generate_dataset(
            directory,
            **DATASET_OPTIONS,
            rulers=has_faults,
            time_confound=has_faults,
            leaky_split=has_faults,
        )
        table = pd.read_csv(directory / "metadata.csv")
        table[["split", "label", "name"]] = table["image"].str.split("/", expand=True)
        pixels, hours = [], []
        for path in table["image"]:
            with Image.open(directory / path) as image:
                exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
                hours.append(int(exif[ExifTags.Base.DateTimeOriginal][11:13]))
                pixels.append(image.tobytes())
        return table.assign(pixels=pixels, morning=np.array(hours) < 12)

    return generate_and_read(True), generate_and_read(False)


def test_only_images_with_rulers_differ_in_pixels(datasets):
    faulty, clean = datasets
    changed_fractions = (faulty["pixels"] != clean["pixels"]).groupby(faulty["label"]).mean()
    assert changed_fractions.to_dict() == pytest.approx(
        {"benign": 0.09, "malignant": 0.64}, abs=0.015
    )


def test_time_confound_correlates_hour_with_class(datasets):
    faulty, clean = (
        dataset.groupby("label")["morning"].mean().diff().iloc[1] for dataset in datasets
    )
    assert faulty > 0.6
    assert abs(clean) < 0.2


def test_leaky_split_puts_patients_in_both_splits(datasets):
    faulty, clean = (dataset.groupby("patient_id")["split"].nunique().max() for dataset in datasets)
    assert (faulty, clean) == (2, 1)
    assert all(dataset.groupby(["split", "label"]).ngroups == 4 for dataset in datasets)


def test_atypia_changes_pixels_but_not_mean_color():
    for seed in range(3):
        regular, irregular = (
            draw_skin(np.random.default_rng(seed), 200, atypia) for atypia in (0, 1)
        )
        assert np.abs(regular - irregular).max() > 50
        assert regular.mean(axis=(0, 1)) == pytest.approx(irregular.mean(axis=(0, 1)), abs=0.5)
