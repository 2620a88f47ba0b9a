"""Open a file with the reader of its format, and give every decoding error one type."""

__lazy_modules__ = [
    "shortcut.io.arrays",
    "shortcut.io.dicom",
    "shortcut.io.nifti",
    "shortcut.io.tiff",
    "shortcut.io.video",
]

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from PIL import Image, UnidentifiedImageError

from shortcut.io.arrays import ArrayFile
from shortcut.io.dicom import DicomFile
from shortcut.io.formats import (
    ARRAY_SUFFIXES,
    DICOM_PREFIX_BYTES,
    NIFTI_SUFFIXES,
    VIDEO_SUFFIXES,
    get_image_suffix,
    is_dicom,
)
from shortcut.io.image_file import PIXEL_LIMIT_MESSAGE, ImageFile, UnreadableImageError
from shortcut.io.nifti import NiftiFile
from shortcut.io.raster import RasterFile
from shortcut.io.tiff import TiffFile
from shortcut.io.video import VideoFile

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MAX_MESSAGE_LENGTH = 160


@contextmanager
def open_image_file(path: str | Path) -> Iterator[ImageFile]:
    """Open the file at `path`. Any error in the `with` block becomes an UnreadableImageError."""
    with (
        translate_decoder_errors(),
        Path(path).open("rb") as stream,
        open_image_stream(stream, str(path)) as file,
    ):
        yield file


@contextmanager
def open_image_stream(stream: BinaryIO, name: str = "") -> Iterator[ImageFile]:
    """Like `open_image_file`. The suffix of `name` identifies volumes, arrays and video."""
    with translate_decoder_errors(), closing(_create_reader(stream, name)) as file:
        yield file


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Convert any exception to an `UnreadableImageError` with a one-line message."""
    try:
        yield
    except UnreadableImageError:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(PIXEL_LIMIT_MESSAGE) from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError("not an image in a supported format") from error
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UnreadableImageError(" ".join(reason.split())[:_MAX_MESSAGE_LENGTH]) from error


def _create_reader(stream: BinaryIO, name: str) -> ImageFile:
    stream.seek(0)
    prefix, suffix = stream.read(DICOM_PREFIX_BYTES), get_image_suffix(name)
    stream.seek(0)
    if not prefix:
        raise UnreadableImageError("the file is empty")
    if suffix in NIFTI_SUFFIXES:
        return NiftiFile(stream)
    if suffix in ARRAY_SUFFIXES:
        return ArrayFile(stream)
    if suffix in VIDEO_SUFFIXES:
        return VideoFile(stream)
    if is_dicom(prefix):
        return DicomFile(stream)
    return TiffFile(stream) if prefix.startswith(_TIFF_SIGNATURES) else RasterFile(stream)
