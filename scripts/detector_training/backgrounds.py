"""Artifact-free training backgrounds: augmented crops of public images."""

import zlib
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from scripts.detector_training import distractors
from scripts.detector_training.rng import DrawingRng

ImagesBySource = dict[str, list[np.ndarray]]

# Training images with an artifact that the published labels miss or do not cover. Model-labelled.
EXCLUDED_IMAGES = set(Path(__file__).with_name("excluded_images.txt").read_text().split())
# Sampling weights. "ultrasound" has no dataset: it is simulated from the other sources.
SOURCE_WEIGHTS = {"isic": 21, "kermany": 13, "beans": 18, "flowers": 35, "ultrasound": 13}
TRAINING_PERCENTAGE = 30
MAX_IMAGE_SIZE = 640


def is_training_image(path: Path) -> bool:
    """Return whether the detector may train on `path`. Other images are held out for scoring."""
    if "isic" in path.parts:
        return int(path.stem[-1]) % 2 == 0
    is_training_source = bool({"beans", "flowers", "kermany"} & set(path.parts))
    return is_training_source and zlib.crc32(path.name.encode()) % 100 < TRAINING_PERCENTAGE


def _inpaint_margin_text(radiograph: np.ndarray) -> np.ndarray:
    """Inpaint thin bright structures in the margins, which hold laterality letters and text."""
    kernel = np.ones((5, 5), np.uint8)
    text_mask = cv2.morphologyEx(radiograph[..., 0], cv2.MORPH_TOPHAT, kernel) > 32
    height, width = text_mask.shape
    text_mask[height // 4 :, width // 6 : -width // 6] = False
    text_mask[:, 2 * width // 5 : -2 * width // 5] = False
    dilated_mask = cv2.dilate(text_mask.astype(np.uint8), kernel)
    return cv2.inpaint(radiograph, dilated_mask, 2, cv2.INPAINT_TELEA)


def load_backgrounds(data_directory: Path) -> ImagesBySource:
    """Load the artifact-free training images of each dataset in `data_directory`."""
    annotations = pd.read_csv(data_directory / "answers" / "isic_artifacts.csv")
    clean_isic_names = set(annotations.query("ruler == 0 and ink == 0")["image"])
    backgrounds: ImagesBySource = {name: [] for name in ("isic", "kermany", "beans", "flowers")}
    for source, images in backgrounds.items():
        for path in sorted((data_directory / source).rglob("*.*")):
            if not is_training_image(path) or path.name in EXCLUDED_IMAGES:
                continue
            if source == "isic" and path.name not in clean_isic_names:
                continue
            image = Image.open(path).convert("RGB")
            image.thumbnail((MAX_IMAGE_SIZE, MAX_IMAGE_SIZE))
            pixels = np.asarray(image)
            images.append(_inpaint_margin_text(pixels) if source == "kermany" else pixels)
    return backgrounds


def _sample_crop(rng: DrawingRng, images: list[np.ndarray], image_size: int) -> np.ndarray:
    """Return a square crop of one of `images`, with random scale, flips and color jitter."""
    image = rng.choice(images)
    height, width = image.shape[:2]
    crop_size = min(int(image_size * rng.sample_log_uniform(0.55, 2.4)), height, width)
    top = min(max(rng.randint(-30, height - crop_size + 30), 0), height - crop_size)
    left = min(max(rng.randint(-30, width - crop_size + 30), 0), width - crop_size)
    crop = image[top : top + crop_size, left : left + crop_size]
    crop = cv2.resize(crop, (image_size, image_size), interpolation=cv2.INTER_CUBIC)
    crop = cv2.flip(cv2.transpose(crop) if rng.sample_bool(0.5) else crop, rng.randint(-1, 1))

    permutation = np.eye(3)[rng.sample(range(3), 3)] if rng.sample_bool(0.3) else np.eye(3)
    saturation = rng.choices([0, rng.uniform(0.5, 1.15)], [1, 9])[0]
    gain = rng.sample_log_uniform(0.65, 1.25)
    color_matrix = (saturation * permutation + (1 - saturation) / 3) * gain
    color_cast = [rng.gauss(0, 6) * bool(saturation) for _ in range(3)]
    offset = 128 * (1 - color_matrix.sum(1)) * rng.random() + color_cast
    return cv2.transform(crop, np.c_[color_matrix, offset])


def _simulate_ultrasound(rng: DrawingRng, image: np.ndarray) -> np.ndarray:
    """Use the green channel of `image` as echogenicity, and add tissue layers and speckle."""
    image_size, shape = len(image), image.shape[:2]
    echo = (image[..., 1].astype(np.float32) / 255) ** rng.uniform(1, 3)
    layers = cv2.resize(rng.sample_noise((image_size, image_size // rng.randint(3, 9)), 5), shape)
    echo *= np.exp(layers * rng.uniform(0.1, 0.5) + rng.sample_noise(shape, 40) * 0.4)
    speckle_size = rng.sample_log_uniform(1.2, 3.5)
    components = [
        rng.sample_noise((image_size, int(image_size / rng.uniform(1.5, 3.5))), speckle_size)
        for _ in range(2)
    ]
    speckle = cv2.magnitude(*(cv2.resize(component, shape) for component in components))
    gray = echo * (speckle + 0.1) ** rng.uniform(0.2, 0.7)
    gray = cv2.convertScaleAbs(gray, alpha=rng.uniform(35, 120) / (gray.mean() + 0.01))
    return cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)


def sample_background(
    rng: DrawingRng, backgrounds: ImagesBySource, image_size: int
) -> tuple[np.ndarray, str]:
    """Return a square artifact-free image and its source, a key of `SOURCE_WEIGHTS`."""
    source = rng.choices(list(SOURCE_WEIGHTS), list(SOURCE_WEIGHTS.values()))[0]
    images = backgrounds.get(source) or rng.choice(list(backgrounds.values()))
    image = _sample_crop(rng, images, image_size)
    if source == "ultrasound":
        image = _simulate_ultrasound(rng, image)
    else:
        is_skin = source == "isic"
        if not is_skin and rng.sample_bool(0.15):
            foreground = _sample_crop(rng, backgrounds["beans"], image_size)
            image = distractors.add_occluders(rng, image, foreground)
        probabilities = {
            distractors.add_hair: 0.4 if is_skin else 0.1,
            distractors.add_bubbles: 0.25 if is_skin else 0,
            distractors.add_spots: 0.15,
            distractors.add_stripes: 0.06,
        }
        for add_distractor, probability in probabilities.items():
            if rng.sample_bool(probability):
                image = add_distractor(rng, image)
    if rng.sample_bool(0.17):
        image = distractors.add_field_boundary(rng, image)
    return image, source
