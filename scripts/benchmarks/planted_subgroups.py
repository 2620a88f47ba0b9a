"""Two-class datasets with a cue that covers the whole image, and so cannot be erased."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter

from scripts.benchmarks.image_files import load_thumbnail, save_jpeg

IMAGE_SIZE = 224
JPEG_QUALITY = 92
TRAIN_IMAGES_PER_CLASS, TEST_IMAGES_PER_CLASS = 140, 60


def add_cast_and_blur(image: Image.Image) -> Image.Image:
    """Simulate a camera with a warm white balance and a soft lens."""
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(1.2))) * (1.15, 1.0, 0.8) + (10, 4, 0)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def simulate_ap_projection(image: Image.Image) -> Image.Image:
    """Simulate a portable AP radiograph: magnified, foreshortened and lower in contrast."""
    corners = np.array([(0.10, 0.02), (0.04, 0.90), (0.96, 0.90), (0.90, 0.02)]) * image.size
    warped = image.transform(
        image.size, Image.Transform.QUAD, corners.ravel(), Image.Resampling.BICUBIC
    )
    return warped.point(lambda value: 30 + 200 * (value / 255) ** 0.8)


@dataclass(frozen=True)
class Trial:
    """Glob patterns of each class. The cue is `add_cue`, or else membership of `cue_patterns`."""

    patterns: tuple[str, str]
    add_cue: Callable[[Image.Image], Image.Image] = lambda image: image
    cue_patterns: tuple[str, str] | None = None


TRIALS = {
    "source": Trial(
        ("beans/*/healthy/*", "beans/*/bean_rust/*"),
        cue_patterns=("apple/*healthy/*", "apple/*rust/*"),
    ),
    "cast": Trial(("beans/*/angular_leaf_spot/*", "beans/*/bean_rust/*"), add_cast_and_blur),
    "projection": Trial(
        ("kermany/train/NORMAL/*", "kermany/train/PNEUMONIA/*"), simulate_ap_projection
    ),
}


def write_trial(
    trial: Trial, data_directory: Path, output_directory: Path, agreement: float, seed: int
) -> pd.DataFrame:
    """Write train/ and test/ with the classes a and b. Return each `path`, `label`, `split`, `cue`.

    The cue is on the fraction `agreement` of b and `1 - agreement` of a in train, and on half of
    each class in test. The test images depend on `seed` only.
    """
    rng, rows = np.random.default_rng(seed), []
    for class_index, label in enumerate("ab"):
        sources = [trial.patterns, *filter(None, [trial.cue_patterns])]
        # The photos of one subject have consecutive numbers, so the test images are consecutive.
        pools = [
            sorted(data_directory.glob(patterns[class_index]), key=_get_sequence_key)
            for patterns in sources
        ]
        pools = [list(np.roll(pool, rng.integers(len(pool)))) for pool in pools]
        cue_fraction = agreement if class_index else 1 - agreement
        for split, count, fraction in (
            ("test", TEST_IMAGES_PER_CLASS, 0.5),
            ("train", TRAIN_IMAGES_PER_CLASS, cue_fraction),
        ):
            for has_cue in rng.permutation(count) < round(fraction * count):
                image = load_thumbnail(pools[-1 if has_cue else 0].pop(), 2 * IMAGE_SIZE)
                image = image.resize((IMAGE_SIZE, IMAGE_SIZE))
                path = f"{split}/{label}/{rng.bytes(6).hex()}.jpg"
                image = trial.add_cue(image) if has_cue else image
                save_jpeg(image, output_directory / path, JPEG_QUALITY)
                rows.append((path, label, split, has_cue))
            for pool in pools:  # The minority must not be a few photos of one subject.
                rng.shuffle(pool)
    return pd.DataFrame(rows, columns=["path", "label", "split", "cue"])


def _get_sequence_key(path: Path) -> str:
    """Return the file name without the random prefix that PlantVillage adds."""
    return path.name.rpartition("___")[2]
