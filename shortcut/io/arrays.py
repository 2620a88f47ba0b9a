"""Read NumPy arrays as images or stacks. Nothing is unpickled."""

import math
import shutil
from contextlib import ExitStack
from functools import cached_property
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO, BinaryIO
from zipfile import ZipFile, is_zipfile

import numpy as np
from numpy.lib import format as npy_format

from shortcut.io.headers import describe_array
from shortcut.io.image_file import (
    Frame,
    ImageFile,
    IntensityRange,
    NoPixelDataError,
    UnreadableImageError,
    sample_frame_indices,
    validate_size,
)
from shortcut.io.pixels import measure_range, select_bands

MAX_ARCHIVED_BYTES = 8 * 2**30
"""An array in a .npz file is extracted to a temporary file, which must not fill the disk."""

_MAX_CHANNELS = 4
_MIN_IMAGE_LENGTH = 8  # narrower arrays are tables, such as boxes or keypoints
_RANGE_SLICE_COUNT = 9
_OUTLIER_FRACTION = 0.005  # as in nnU-Net; otherwise a few bright vessels darken a whole scan


class VolumeFile(ImageFile):
    """A stack with its own intensity scale, because the units of MRI differ between scans."""

    def read_frame(self, index: int, max_size: int | None = None) -> Frame:
        return Frame(self._read_bands(index), intensity_range=self._intensity_range)

    @cached_property
    def _intensity_range(self) -> IntensityRange | None:
        """Measured on fixed slices, so that it does not depend on which frames are read."""
        if self.data_type or self._is_display_ready():
            return None
        indices = sample_frame_indices(self.frame_count, _RANGE_SLICE_COUNT)
        values = np.concatenate([self._read_bands(index).ravel() for index in indices])
        return measure_range(values, _OUTLIER_FRACTION) or (0, 1)

    def _is_display_ready(self) -> bool:
        """Return whether 8-bit values are already display intensities."""
        return self.header["mode"] != "L" and self.header["bit_depth"] == 8

    def _read_bands(self, index: int) -> np.ndarray:
        return select_bands(self.read_stored_pixels(index))


class ArrayFile(VolumeFile):
    """A .npy file, or the largest array in a .npz file."""

    def __init__(self, stream: BinaryIO) -> None:
        self._resources = ExitStack()
        self._is_archived = is_zipfile(stream)
        stream.seek(0)
        self._stream = self._open_largest_member(stream) if self._is_archived else stream
        is_version_1 = npy_format.read_magic(self._stream) == (1, 0)
        read_header = (
            npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
        )
        shape, self._is_fortran, self._dtype = read_header(self._stream)
        if self._dtype.kind not in "biuf":
            raise NoPixelDataError("NumPy arrays that are not numeric")
        self._offset, self._shape = self._stream.tell(), tuple(n for n in shape if n != 1)
        self._frame_axis, self._channel_axis = _infer_axes(self._shape)
        axes = (self._frame_axis, self._channel_axis)
        height, width = (n for axis, n in enumerate(self._shape) if axis not in axes)
        if min(height, width) < _MIN_IMAGE_LENGTH:
            raise NoPixelDataError("NumPy arrays that are not images")
        validate_size(width, height)
        self.frame_count, band_count = (1 if axis is None else self._shape[axis] for axis in axes)
        self.header = describe_array("NumPy", self._dtype, band_count)
        if self.frame_count > 1:
            self.header["slice_count"] = self.frame_count
        elif self._dtype not in (np.uint8, bool):
            self.data_type = self._dtype.name

    def read_stored_pixels(self, index: int) -> np.ndarray:
        order = "F" if self._is_fortran else "C"
        if isinstance(self._stream, BytesIO):
            content = self._stream.getvalue()
            array = np.ndarray(self._shape, self._dtype, content, self._offset, order=order)
        else:  # a new mapping for each frame keeps earlier frames out of resident memory
            file = self._mappable_file
            array = np.memmap(file, self._dtype, "r", self._offset, self._shape, order)
        if self._channel_axis is not None:
            array = np.moveaxis(array, self._channel_axis, -1)
        if self._frame_axis is not None:
            array = np.moveaxis(array, self._frame_axis, 0)[index]
        return np.array(array, self._dtype.newbyteorder("="), order="C")

    def close(self) -> None:
        self._resources.close()

    def _is_display_ready(self) -> bool:
        is_single_image = self.frame_count == 1
        return self._dtype == np.uint8 and (is_single_image or self._channel_axis is not None)

    def _open_largest_member(self, stream: BinaryIO) -> IO[bytes]:
        archive = self._resources.enter_context(ZipFile(stream))
        member = max(archive.infolist(), key=lambda member: member.file_size)
        if member.file_size > MAX_ARCHIVED_BYTES:
            raise UnreadableImageError(f"an array above the limit of {MAX_ARCHIVED_BYTES >> 30} GB")
        return self._resources.enter_context(archive.open(member))

    @cached_property
    def _mappable_file(self) -> IO[bytes]:
        if not self._is_archived:
            return self._stream
        extracted = self._resources.enter_context(TemporaryFile())  # noqa: SIM115
        self._stream.seek(0)
        shutil.copyfileobj(self._stream, extracted)
        extracted.flush()
        return extracted


def _infer_axes(shape: tuple[int, ...]) -> tuple[int | None, int | None]:
    """Return the frame axis and the channel axis of an array, each None if it has none."""
    if not 2 <= len(shape) <= 4 or not math.prod(shape):
        raise NoPixelDataError("NumPy arrays that are not images")
    if len(shape) == 2:
        return None, None
    if len(shape) == 4:
        return 0, 3 if shape[3] <= shape[1] else 1
    if shape[2] <= _MAX_CHANNELS or shape[0] <= _MAX_CHANNELS:
        return None, 2 if shape[2] <= _MAX_CHANNELS else 0
    return 2 if shape[0] == shape[1] != shape[2] else 0, None
