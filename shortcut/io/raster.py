"""Read ordinary raster formats, including animated GIF, with Pillow."""

__lazy_modules__ = ["imagecodecs", "pillow_heif"]

import re
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import cv2
import imagecodecs
import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base
from pillow_heif import HeifImageFile

from shortcut.io.headers import extract_image_header, extract_location_cell
from shortcut.io.image_file import Frame, ImageFile, validate_size
from shortcut.io.pixels import apply_orientation, select_bands

# Pillow's default list includes EPS, which runs a PostScript interpreter.
_ALLOWED_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "JPEG2000")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_BIT_DEPTH_OFFSET = 24
_PNG_COMPRESSED_CHUNKS = (b"iCCP", b"zTXt", b"iTXt")
_PNG_EXIF_KEYWORDS = (b"Raw profile type exif\0", b"exif\0", b"XML:com.adobe.xmp\0")
_PNG_EXIF_MARKER = re.compile(rb"e(?:XIf|xif)")
_JPEG2000_CODESTREAM = b"\xff\x4f\xff\x51"  # the SOC and SIZ markers
_JPEG2000_BIT_DEPTH_OFFSET = 42
_MIN_DRAFT_FRACTION = 0.75
"""JPEG decodes faster at 1/2, 1/4 or 1/8 scale. Accept a result of this fraction of `max_size`."""


class RasterFile(ImageFile):
    """JPEG, PNG, BMP, GIF, PNM, WebP, AVIF, HEIF or JPEG 2000."""

    def __init__(self, stream: BinaryIO) -> None:
        self._content = _remove_png_metadata(stream.read())
        self._image = image = _open_image(self._content)
        if image.format == "PNG" and not _PNG_EXIF_MARKER.search(self._content):
            image.info["exif"] = b""  # otherwise `getexif` decodes the pixels to look past them
        self._size = image.size
        validate_size(*image.size)
        self._bit_depth = _get_bit_depth(image, self._content)
        self.header = extract_image_header(image, self._bit_depth)
        self.location_cell = extract_location_cell(image)
        self._orientation = _get_orientation(image)
        if self._bit_depth > 8 and image.format not in ("AVIF", "HEIF"):  # these decode to 8 bits
            self.data_type = "integer"
        if image.format == "GIF":
            self.frame_count = getattr(image, "n_frames", 1)

    def read_frame(self, index: int, max_size: int | None = None) -> Frame:
        if self.data_type:
            pixels = select_bands(self._decode_high_bit_depth(), last_is_alpha=True)
            return Frame(pixels, orientation=self._orientation)
        image = self._seek_frame(index)
        if max_size and max(image.size) > max_size:
            scale = _MIN_DRAFT_FRACTION * max_size / max(image.size)
            image.draft(None, (max(int(image.width * scale), 1), max(int(image.height * scale), 1)))
        return Frame(convert_to_array(image), self._size, self._orientation)

    def read_stored_pixels(self, index: int) -> np.ndarray:
        pixels = (
            self._decode_high_bit_depth() if self.data_type else np.asarray(self._seek_frame(index))
        )
        return apply_orientation(pixels, self._orientation)

    def _seek_frame(self, index: int) -> Image.Image:
        if self.frame_count > 1:
            self._image.seek(index)
        return self._image

    def _decode_high_bit_depth(self) -> np.ndarray:
        """Pillow keeps only the high byte of color, so 12-bit data would be almost black."""
        if self._image.format == "JPEG2000":
            return imagecodecs.jpeg2k_decode(self._content)
        if self._image.mode.startswith(("I", "F")):
            return np.asarray(self._image)
        pixels = cv2.imdecode(np.frombuffer(self._content, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ValueError("the file is truncated or damaged")
        return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]] if pixels.ndim == 3 else pixels


def is_8_bit_png(path: Path) -> bool:
    """Return whether `path` is a PNG of at most 8 bits per sample, from its first bytes."""
    with suppress(OSError, IndexError), path.open("rb", buffering=0) as stream:
        prefix = stream.read(_PNG_BIT_DEPTH_OFFSET + 1)
        return prefix.startswith(_PNG_SIGNATURE) and prefix[_PNG_BIT_DEPTH_OFFSET] <= 8
    return False


def convert_to_array(image: Image.Image) -> np.ndarray:
    """Return an image of at most 8 bits per sample as grayscale, RGB or RGBA uint8."""
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _open_image(content: bytes) -> Image.Image:
    try:
        return Image.open(BytesIO(content), formats=_ALLOWED_FORMATS)
    except UnidentifiedImageError:
        if content[4:8] != b"ftyp":
            raise
    # Registering the HEIF plug-in instead would change Pillow's global state.
    return HeifImageFile(BytesIO(content))


def _remove_png_metadata(content: bytes) -> bytes:
    """Remove ICC profiles and text other than EXIF and XMP from a PNG. Other content is kept.

    Pillow rejects a file if one of these exceeds 1 MB, and that limit is a global setting.
    """
    if not content.startswith(_PNG_SIGNATURE):
        return content
    parts, part_start, position = [], 0, len(_PNG_SIGNATURE)
    while position < len(content):
        end = position + 12 + int.from_bytes(content[position : position + 4])
        is_compressed = content.startswith(_PNG_COMPRESSED_CHUNKS, position + 4)
        if is_compressed and not content.startswith(_PNG_EXIF_KEYWORDS, position + 8):
            parts.append(content[part_start:position])
            part_start = end
        position = end
    return b"".join([*parts, content[part_start:]])


def _get_bit_depth(image: Image.Image, content: bytes) -> int:
    """Return the file's bits per sample, which `image.mode` does not show for 16-bit color."""
    if image.format == "PNG":
        return content[_PNG_BIT_DEPTH_OFFSET]
    if image.format == "JPEG2000":
        offset = content.index(_JPEG2000_CODESTREAM) + _JPEG2000_BIT_DEPTH_OFFSET
        return (content[offset] & 0x7F) + 1  # the high bit is the sign
    default = 32 if image.mode == "F" else 16 if image.mode.startswith("I") else 8
    return image.info.get("bit_depth", default)


def _get_orientation(image: Image.Image) -> int:
    orientation = 1
    with suppress(Exception):  # malformed EXIF
        orientation = int(image.getexif().get(Base.Orientation, 1))
    return orientation if 1 <= orientation <= 8 else 1
