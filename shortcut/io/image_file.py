"""The interface that the reader of each file format implements."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from shortcut.io.headers import Header, LocationCell

MAX_PIXELS = 120_000_000
PIXEL_LIMIT_MESSAGE = f"more than the limit of {MAX_PIXELS // 10**6} megapixels"

IntensityRange = tuple[float, float]
"""The stored values that are displayed as black and as white."""

_SOURCE_FIELDS = ("format", "mode", "bit_depth", "modality", "scanner", "camera")


class UnreadableImageError(ValueError):
    """A file cannot be decoded as an image. The message gives the reason."""


class NoPixelDataError(UnreadableImageError):
    """A valid file has no image, as in a DICOM RT plan or a one-dimensional NumPy array."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One image of a file, before intensity scaling and orientation.

    Attributes
    ----------
    pixels : ndarray, shape (height, width), (height, width, 3) or (height, width, 4)
        Grayscale, RGB or RGBA, of any numeric dtype. NaN means no data, and is displayed as black.
    size : tuple of int, optional
        The stored (width, height), if `pixels` was decoded at a reduced scale.
    orientation : int
        The EXIF orientation that remains to be applied.
    intensity_range : tuple of float, optional
        The range that the file specifies. By default, that of its `intensity_source`.
    is_inverted : bool
        Whether the minimum value is white.
    """

    pixels: np.ndarray
    size: tuple[int, int] | None = None
    orientation: int = 1
    intensity_range: IntensityRange | None = None
    is_inverted: bool = False


class ImageFile(ABC):
    """An open file with one or more frames. Constructing one decodes no pixels.

    An instance is not thread-safe, and reads frames fastest in ascending order.

    Attributes
    ----------
    header : dict
        The allowlisted header fields.
    frame_count : int
    data_type : str
        The type of the stored values if they need the dataset's intensity scale, or else "".
    location_cell : tuple of int or None
        The grid cell of the GPS position. It must not be written to any file.
    series : tuple of str
        The identifiers of a DICOM series, or empty. They must not be written to any file.
    instance : str
        The position within `series`.
    auxiliary_kind : str
        What the file is, if not an ordinary image of the subject, or else "".
    """

    header: Header
    frame_count: int = 1
    data_type: str = ""
    location_cell: LocationCell | None = None
    series: tuple[str, ...] = ()
    instance: str = ""
    auxiliary_kind: str = ""

    @property
    def intensity_source(self) -> str:
        """The key of the files that share an intensity scale; "" if this file needs none."""
        fields = (str(self.header.get(name, "")) for name in _SOURCE_FIELDS)
        return self.data_type and "|".join([self.data_type, *fields])

    @abstractmethod
    def read_frame(self, index: int, max_size: int | None = None) -> Frame:
        """Decode a frame for display. A larger frame than `max_size` may be reduced."""

    @abstractmethod
    def read_stored_pixels(self, index: int) -> np.ndarray:
        """Return the upright stored values of a frame, with all bands and no palette applied."""

    def close(self) -> None:  # noqa: B027
        """Release any resources other than the stream that the file was opened on."""


def validate_size(width: int, height: int) -> None:
    """Raise UnreadableImageError if a frame has more than `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(f"{width} x {height} pixels is {PIXEL_LIMIT_MESSAGE}")


def sample_frame_indices(frame_count: int, sample_count: int) -> list[int]:
    """Return the center of each of `sample_count` equal intervals, or all indices if fewer.

    Centers avoid title frames and empty outer slices, and are at the same relative positions in
    a resampled copy.

    >>> sample_frame_indices(100, 4), sample_frame_indices(3, 4)
    ([12, 37, 62, 87], [0, 1, 2])
    """
    count = min(frame_count, sample_count)
    return [(2 * interval + 1) * frame_count // (2 * count) for interval in range(count)]
