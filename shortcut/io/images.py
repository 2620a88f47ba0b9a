"""Read upright images from any supported file. All functions are thread-safe.

A `path` may name one frame of a file as `file#index`. A file name alone means its first frame.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np

from shortcut.io.formats import split_frame_name
from shortcut.io.headers import Header
from shortcut.io.image_file import Frame, ImageFile, UnreadableImageError
from shortcut.io.intensity import Scales, select_range
from shortcut.io.opening import open_image_file, open_image_stream
from shortcut.io.pixels import (
    apply_orientation,
    has_alpha,
    measure_range,
    remove_alpha,
    scale_intensity,
)
from shortcut.utils.resizing import limit_size

DEFAULT_MAX_SIZE = 512


@dataclass(frozen=True, eq=False)
class DecodedImage:
    """An image and its metadata.

    Attributes
    ----------
    image : ndarray of uint8, shape (height, width, 3)
        Upright RGB pixels, possibly downscaled.
    size : tuple of int
        Upright (width, height) before downscaling.
    header : dict
        The allowlisted header fields that the file has.
    """

    image: np.ndarray
    size: tuple[int, int]
    header: Header


def read_image(
    path: str | Path, max_size: int | None = DEFAULT_MAX_SIZE, scales: Scales | None = None
) -> np.ndarray:
    """Return a file or frame as upright RGB uint8. The parameters are as in `decode_image`."""
    with _open_sample(path) as (file, index):
        return decode_frame(file, index, max_size, scales).image


def decode_image(
    content: bytes, max_size: int | None = DEFAULT_MAX_SIZE, scales: Scales | None = None
) -> DecodedImage:
    """Decode the bytes of a raster, TIFF or DICOM file.

    Parameters
    ----------
    content : bytes
        The file's content, which also determines its format.
    max_size : int or None, default 512
        Maximum width and height. None keeps the full resolution.
    scales : mapping, optional
        `Dataset.intensity_scales`. By default, a 16-bit or float image is scaled by its own range.

    Raises
    ------
    UnreadableImageError
        If the file is corrupt, unsupported or larger than `MAX_PIXELS`.

    Examples
    --------
    >>> content = cv2.imencode(".png", np.zeros((100, 200), np.uint8))[1].tobytes()
    >>> decoded = decode_image(content, max_size=50)
    >>> decoded.image.shape, decoded.size, decoded.header["format"]
    ((25, 50, 3), (200, 100), 'PNG')
    """
    with open_image_stream(BytesIO(content)) as file:
        return decode_frame(file, 0, max_size, scales)


def decode_frame(
    file: ImageFile,
    index: int,
    max_size: int | None = DEFAULT_MAX_SIZE,
    scales: Scales | None = None,
) -> DecodedImage:
    """Decode frame `index` of an open file. The other parameters are as in `decode_image`."""
    frame = file.read_frame(_validate_index(file, index), max_size)
    image = limit_size(remove_alpha(_scale_frame(file, frame, scales)), max_size)
    image = apply_orientation(image, frame.orientation)
    if image.ndim == 2:
        image = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    width, height = frame.size or frame.pixels.shape[1::-1]
    size = (height, width) if frame.orientation > 4 else (width, height)
    return DecodedImage(image, size, file.header)


def decode_full_resolution(content: bytes, scales: Scales | None = None) -> np.ndarray:
    """Return upright uint8 or uint16 pixels, of shape (height, width) or (height, width, 3).

    Stored uint16 values are kept. Grayscale DICOM of more than 8 bits is windowed to uint16.
    """
    with open_image_stream(BytesIO(content)) as file:
        frame = file.read_frame(0)
        pixels = frame.pixels
        is_gray_dicom = file.header["format"] == "DICOM" and pixels.ndim == 2
        if is_gray_dicom and int(file.header.get("bit_depth", 16)) > 8:
            pixels = _scale_frame(file, frame, scales, np.uint16)
        elif pixels.dtype.newbyteorder("=") != np.uint16 or has_alpha(pixels) or frame.is_inverted:
            pixels = remove_alpha(_scale_frame(file, frame, scales))
        return apply_orientation(pixels, frame.orientation)


def read_header(path: str | Path) -> Header:
    """Return the allowlisted header fields of a file, without decoding its pixels."""
    with _open_sample(path) as (file, _):
        return file.header


def count_frames(path: str | Path) -> int:
    """Return the number of frames in a file, without decoding them."""
    with _open_sample(path) as (file, _):
        return file.frame_count


def read_stored_pixels(path: str | Path) -> np.ndarray:
    """Return the upright values of a file or frame in their own dtype, with no scale or palette.

    The shape is (height, width) or (height, width, bands).
    """
    with _open_sample(path) as (file, index):
        return file.read_stored_pixels(index)


def iterate_stored_pixels(
    path: str | Path, indices: Iterable[int] | None = None
) -> Iterator[np.ndarray]:
    """Yield `read_stored_pixels` of the frames `indices` (by default all), opening `path` once."""
    with open_image_file(path) as file:
        for index in range(file.frame_count) if indices is None else indices:
            yield file.read_stored_pixels(_validate_index(file, index))


@contextmanager
def _open_sample(path: str | Path) -> Iterator[tuple[ImageFile, int]]:
    file_path, index = split_frame_name(os.fspath(path))
    with open_image_file(file_path) as file:
        yield file, _validate_index(file, index or 0)


def _validate_index(file: ImageFile, index: int) -> int:
    if not 0 <= index < file.frame_count:
        raise UnreadableImageError(f"no frame {index}: the last is {file.frame_count - 1}")
    return index


def _scale_frame(
    file: ImageFile, frame: Frame, scales: Scales | None, dtype: type = np.uint8
) -> np.ndarray:
    bounds = frame.intensity_range
    if bounds is None and frame.pixels.dtype == np.uint8:
        bounds = (0, 255)
    if bounds is None and scales is not None:
        bounds = scales.get(file.intensity_source)
    bounds = bounds or select_range(str(file.header["format"]), [measure_range(frame.pixels)])
    return scale_intensity(frame.pixels, bounds, dtype, invert=frame.is_inverted)
