"""Two-class datasets of real images with a planted cue, for the reliance and score benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scripts.benchmarks.image_files import encode_jpeg
from shortcut.utils.files import write_atomically

IMAGE_SIZE = 256
TEST_FRACTION = 0.35

# Each value is a subdirectory of the data directory and two of its classes.
TASKS = {
    "lesions": ("isic", ("benign", "malignant")),
    "beans": ("beans/train", ("angular_leaf_spot", "bean_rust")),
    "roses": ("flowers", ("roses", "tulips")),
    "daisies": ("flowers", ("daisy", "dandelion")),
}


def draw_tag(image: Image.Image, rng: np.random.Generator, random_position: bool = False) -> None:
    x, y = rng.integers(4, IMAGE_SIZE - 60, 2).tolist() if random_position else (12, 12)
    draw = ImageDraw.Draw(image)
    draw.rectangle((x, y, x + 51, y + 33), fill=(250, 220, 30), outline="black", width=2)
    draw.text((x + 7, y + 6), "A17", fill="black", font=ImageFont.load_default(20))


def draw_ruler(image: Image.Image, rng: np.random.Generator) -> None:
    x, y = int(rng.integers(8, 70)), IMAGE_SIZE - int(rng.integers(30, 44))
    draw = ImageDraw.Draw(image)
    draw.rectangle((x, y, x + 170, y + 23), fill=(240, 240, 235))
    for tick_index in range(28):
        tick_x = x + 4 + 6 * tick_index
        draw.line((tick_x, y, tick_x, y + (9 if tick_index % 5 else 17)), "black", 2)


def draw_stamp(image: Image.Image, rng: np.random.Generator) -> None:
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(20)
    draw.text((110, 8), "WARD 4 PORT", "white", font, stroke_width=1, stroke_fill="black")


@dataclass(frozen=True)
class PlantedCue:
    """An overlay, or a different output size or JPEG quality."""

    draw_overlay: Callable[[Image.Image, np.random.Generator], None] | None = None
    image_size: int = IMAGE_SIZE
    jpeg_quality: int = 92


NO_CUE = PlantedCue()
CUES = {
    "tag": PlantedCue(draw_tag),
    "loose tag": PlantedCue(partial(draw_tag, random_position=True)),
    "ruler": PlantedCue(draw_ruler),
    "stamp": PlantedCue(draw_stamp),
    "compression": PlantedCue(jpeg_quality=12),
    "small size": PlantedCue(image_size=80),
}


@dataclass(frozen=True)
class Sample:
    source_path: Path
    output_path: Path
    split: str
    label: int


def render_jpeg(source_path: Path, cue: PlantedCue, rng: np.random.Generator) -> bytes:
    with Image.open(source_path) as source_image:
        image = source_image.convert("RGB").resize((IMAGE_SIZE, IMAGE_SIZE))
    if cue.draw_overlay:
        cue.draw_overlay(image, rng)
    return encode_jpeg(image.resize((cue.image_size, cue.image_size)), cue.jpeg_quality)


def write_planted_dataset(
    data_directory: Path,
    task: str,
    cue: PlantedCue,
    cue_rates: tuple[float, float],
    output_directory: Path,
    seed: int = 0,
) -> list[Sample]:
    """Write train/ and test/. In both, `cue_rates` is the fraction of each class with the cue."""
    subdirectory, classes = TASKS[task]
    # Separate generators keep the split and the file names independent of `cue` and `cue_rates`.
    layout_rng, cue_rng = np.random.default_rng(seed), np.random.default_rng(seed + 1)
    samples = []
    for label, (class_name, cue_rate) in enumerate(zip(classes, cue_rates, strict=True)):
        class_directory = data_directory / subdirectory / class_name
        paths = layout_rng.permutation(sorted(class_directory.iterdir()))
        test_count = round(TEST_FRACTION * len(paths))
        for split, split_paths in (("test", paths[:test_count]), ("train", paths[test_count:])):
            cue_count = round(cue_rate * len(split_paths))
            for index, source_path in enumerate(split_paths):
                content = render_jpeg(source_path, cue if index < cue_count else NO_CUE, cue_rng)
                file_name = f"{layout_rng.integers(16**12):012x}.jpg"
                output_path = output_directory / split / class_name / file_name
                write_atomically(output_path, content)
                samples.append(Sample(source_path, output_path, split, label))
    return samples
