"""Read TIFF files: any sample type and layout, multi-band images, and stacks."""

from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import Base
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from shortcut.io.headers import describe_array, extract_image_header, extract_location_cell
from shortcut.io.image_file import Frame, ImageFile, validate_size
from shortcut.io.pixels import apply_orientation, select_bands
from shortcut.io.raster import convert_to_array

_MAX_PILLOW_BANDS = 4  # it logs an error for more
_MAX_TRAILING_BANDS = 16
"""tifffile writes an array of shape (height, width, bands) as `height` pages this narrow."""


class TiffFile(ImageFile):
    """Each full-resolution page is a frame. Pages along a channel axis are the bands of one."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._file = tifffile.TiffFile(stream, name="image.tif", _multifile=False)
        series = self._file.series[0]
        page: Any = series.keyframe
        self._keyframe = page
        validate_size(page.imagewidth, page.imagelength)
        is_narrow = series.axes == "QYX" and page.imagewidth <= _MAX_TRAILING_BANDS
        self._has_row_pages = is_narrow and min(series.shape[:2]) > _MAX_TRAILING_BANDS
        self._frame_pages = self._group_pages()
        self.frame_count = len(self._frame_pages)
        orientation = int(page.tags.valueof(Base.Orientation, 1))
        self._orientation = orientation if 1 <= orientation <= 8 else 1
        band_count = page.samplesperpixel * len(self._frame_pages[0])
        band_count = page.imagewidth if self._has_row_pages else band_count
        self.header = describe_array("TIFF", page.dtype, band_count)
        if band_count == page.samplesperpixel <= _MAX_PILLOW_BANDS:
            with suppress(Exception):  # Pillow does not support every sample type
                image = self._open_with_pillow()
                self.header |= extract_image_header(image, int(np.max(page.bitspersample)))
                self.location_cell = extract_location_cell(image)
        if self.frame_count > 1:
            self.header["slice_count"] = self.frame_count
        if page.dtype not in (np.uint8, bool) and page.photometric != PHOTOMETRIC.PALETTE:
            self.data_type = page.dtype.name

    def read_frame(self, index: int, max_size: int | None = None) -> Frame:
        page = self._keyframe
        is_gray = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
        is_direct = (is_gray or page.photometric == PHOTOMETRIC.RGB) and page.bitspersample == 8
        is_palette = page.photometric == PHOTOMETRIC.PALETTE
        if len(self._frame_pages[index]) == 1 and not (self.data_type or is_direct or is_palette):
            # Pillow converts CMYK, YCbCr, Lab and packed samples, and applies the orientation.
            image = self._open_with_pillow()
            image.seek(self._frame_pages[index][0].index)
            return Frame(convert_to_array(image))
        pixels = self._decode_page(index)
        if is_palette:
            colors = page.colormap.T
            pixels = (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8)[
                pixels.astype(int)
            ]
        if self.data_type and "GDAL_NODATA" in page.tags:
            pixels = np.where(pixels == page.nodata, np.float32("nan"), pixels)
        alpha_types = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
        has_alpha = any(sample in alpha_types for sample in page.extrasamples[-1:])
        return Frame(
            select_bands(pixels, last_is_alpha=has_alpha),
            orientation=self._orientation,
            is_inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        )

    def read_stored_pixels(self, index: int) -> np.ndarray:
        return apply_orientation(self._decode_page(index), self._orientation)

    def close(self) -> None:
        self._file.close()

    def _group_pages(self) -> list[list[Any]]:
        """Return the pages of each frame. Thumbnails and pyramid levels are omitted."""
        frames = []
        for series in self._file.series:
            page = series.keyframe
            if (page.shape, page.dtype) != (self._keyframe.shape, self._keyframe.dtype):
                continue
            pages, page_axes = list(series.pages), series.axes[: series.ndim - page.ndim]
            indices = np.arange(len(pages)).reshape(-1, 1)
            if self._has_row_pages:
                indices = indices.T
            elif "C" in page_axes and np.prod(series.shape[: len(page_axes)]) == len(pages):
                grid, axis = indices.reshape(series.shape[: len(page_axes)]), page_axes.index("C")
                indices = np.moveaxis(grid, axis, -1).reshape(-1, grid.shape[axis])
            frames += [[pages[index] for index in row] for row in indices]
        return frames

    def _decode_page(self, index: int) -> np.ndarray:
        """Return a frame with shape (height, width) or (height, width, bands)."""
        arrays = [page.asarray(maxworkers=1) for page in self._frame_pages[index]]
        if self._has_row_pages:
            return np.stack(arrays)
        if self._keyframe.axes.startswith("S"):  # planar
            arrays = [np.moveaxis(array, 0, -1) for array in arrays]
        return arrays[0] if len(arrays) == 1 else np.dstack(arrays)

    def _open_with_pillow(self) -> Image.Image:
        return Image.open(self._stream, formats=["TIFF"])
