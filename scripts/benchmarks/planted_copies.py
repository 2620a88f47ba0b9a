"""Random edits that turn an image into a near-duplicate, and synthetic images to apply them to."""

from io import BytesIO

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from scripts.benchmarks.image_files import encode_jpeg

COPY_INTERVAL = 10


def recompress_image(image: Image.Image, rng: Generator) -> Image.Image:
    return Image.open(BytesIO(encode_jpeg(image, int(rng.integers(30, 70)))))


def resize_image(image: Image.Image, rng: Generator) -> Image.Image:
    scale = rng.uniform(0.45, 0.8)
    size = (224, 224) if rng.random() < 0.3 else [round(length * scale) for length in image.size]
    return image.resize(size, Image.Resampling.BILINEAR)


def jitter_colors(image: Image.Image, rng: Generator) -> Image.Image:
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(rng.uniform(0.7, 1.3))
    return image


def flip_image(image: Image.Image, rng: Generator) -> Image.Image:
    return ImageOps.mirror(image) if rng.random() < 0.5 else ImageOps.flip(image)


def rotate_right_angle(image: Image.Image, rng: Generator) -> Image.Image:
    return image.rotate(90 * int(rng.integers(1, 4)), expand=True)


def rotate_small_angle(image: Image.Image, rng: Generator) -> Image.Image:
    angle = rng.uniform(5, 35) * rng.choice([-1, 1])
    return image.rotate(angle, Image.Resampling.BILINEAR, expand=rng.random() < 0.3)


def crop_image(image: Image.Image, rng: Generator) -> Image.Image:
    crop_size = np.array(image.size) * rng.uniform(0.6, 0.9)
    top_left = rng.uniform(0, image.size - crop_size)
    return image.crop((*top_left, *(top_left + crop_size)))


def add_text(image: Image.Image, rng: Generator) -> Image.Image:
    image = image.copy()
    draw, position = ImageDraw.Draw(image), tuple(rng.uniform(0.02, [0.6, 0.85]) * image.size)
    text, font_size = f"No. {rng.integers(1000)}", image.width / 11
    draw.rectangle(draw.textbbox(position, text, font_size=font_size), fill="white")
    draw.text(position, text, "black", font_size=font_size)
    return image


SINGLE_EDITS = (
    recompress_image,
    resize_image,
    jitter_colors,
    flip_image,
    rotate_right_angle,
    rotate_small_angle,
    crop_image,
    add_text,
)


def apply_three_edits(image: Image.Image, rng: Generator) -> Image.Image:
    for edit_index in rng.choice(len(SINGLE_EDITS), 3, replace=False):
        image = SINGLE_EDITS[edit_index](image, rng)
    return image


EDITS = (*SINGLE_EDITS, apply_three_edits)


def is_synthetic_copy(index: int) -> bool:
    return (index + 1) % COPY_INTERVAL == 0


def create_synthetic_image(index: int) -> Image.Image:
    """Return 64 x 64 multiscale noise or, if `is_synthetic_copy`, an edit of image `index - 1`."""
    rng = np.random.default_rng(index)
    if is_synthetic_copy(index):
        return apply_three_edits(create_synthetic_image(index - 1), rng)
    grids = (rng.normal(size=(size, size, 3)).astype(np.float32) for size in (4, 9, 24))
    noise = sum(cv2.resize(grid, (64, 64), interpolation=cv2.INTER_CUBIC) for grid in grids)
    return Image.fromarray((128 + 28 * noise).clip(0, 255).astype(np.uint8))
