"""Reading and writing of the images that the benchmarks generate."""

from io import BytesIO
from pathlib import Path

from PIL import Image


def load_thumbnail(path: str | Path, max_size: int) -> Image.Image:
    """Load an RGB image, reduced so that its longer edge is at most `max_size` pixels."""
    image = Image.open(path).convert("RGB")
    image.thumbnail((max_size, max_size))
    return image


def encode_jpeg(image: Image.Image, quality: int) -> bytes:
    buffer = BytesIO()
    image.convert("RGB").save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def save_jpeg(image: Image.Image, path: Path, quality: int, exif: bytes = b"") -> None:
    """Write `image` to `path`, and create the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, "JPEG", quality=quality, exif=exif)
