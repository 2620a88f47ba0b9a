"""Read NIfTI-1 and NIfTI-2 volumes slice by slice."""

import gzip
from typing import BinaryIO

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from numpy.lib.recfunctions import structured_to_unstructured

from shortcut.io.arrays import VolumeFile
from shortcut.io.headers import describe_array, drop_missing, parse_number
from shortcut.io.image_file import UnreadableImageError, validate_size

_GZIP_SIGNATURE = b"\x1f\x8b"
_HEADER_CLASSES = (nibabel.Nifti1Header, nibabel.Nifti2Header)


class NiftiFile(VolumeFile):
    """A frame is a slice along the third stored axis, of the first volume if there are several.

    The affine is not applied, so that a label volume stays aligned with its image even if a
    tool has reset the affine. The first axis points right and the second up, as in RAS data.
    """

    def __init__(self, stream: BinaryIO) -> None:
        is_compressed = stream.read(len(_GZIP_SIGNATURE)) == _GZIP_SIGNATURE
        stream.seek(0)
        content = gzip.GzipFile(fileobj=stream, mode="rb") if is_compressed else stream
        prefix = content.read(nibabel.Nifti2Header.sizeof_hdr)
        header_class = next((c for c in _HEADER_CLASSES if c.may_contain_header(prefix)), None)
        if header_class is None:
            raise UnreadableImageError("not a NIfTI file")
        header = header_class(prefix[: header_class.sizeof_hdr], check=False)
        width, height, *outer_shape = header.get_data_shape()
        validate_size(width, height)
        # A 2-D time series has a third axis of length 1.
        self.frame_count = next((length for length in outer_shape if length > 1), 1)
        self._slices = ArrayProxy(content, header, mmap=False).reshape((width, height, -1))
        dtype, spacings = header.get_data_dtype(), header["pixdim"][1:4].tolist()
        self.header = describe_array("NIfTI", dtype[0] if dtype.names else dtype, len(dtype) or 1)
        self.header |= drop_missing(
            {
                "pixel_spacing": parse_number(abs(spacings[0])),
                "slice_spacing": parse_number(abs(spacings[2])) if outer_shape else None,
                "slice_count": self.frame_count,
            }
        )

    def read_stored_pixels(self, index: int) -> np.ndarray:
        values = self._slices[:, :, index]
        if values.dtype.names:  # RGB
            values = structured_to_unstructured(values)
        values = np.abs(values) if values.dtype.kind == "c" else values
        return np.array(np.rot90(values), values.dtype.newbyteorder("="), order="C")
