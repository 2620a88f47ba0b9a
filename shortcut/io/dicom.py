"""Read DICOM headers, and decode single frames without loading the others.

pydicom is slow to import, so list this module in the importer's `__lazy_modules__`.
"""

import struct
from collections.abc import Callable
from functools import cached_property
from io import BytesIO
from typing import BinaryIO

import imagecodecs
import numpy as np
import pydicom
from pydicom import encaps, pixels, uid

from shortcut.io.dicom_display import create_frame, needs_intensity_scale
from shortcut.io.headers import (
    Header,
    extract_dicom_header,
    get_dicom_element,
    parse_number,
    parse_text,
)
from shortcut.io.image_file import (
    Frame,
    ImageFile,
    NoPixelDataError,
    UnreadableImageError,
    validate_size,
)

_PIXEL_KEYWORDS = {0x0010: "PixelData", 0x0008: "FloatPixelData", 0x0009: "DoubleFloatPixelData"}
"""By element number, in the group 0x7FE0."""
_OVERLAY_MODALITIES = ("SEG", "RTDOSE")


def _decode_jpeg(codestream: bytes, out: bytearray, component_count: int) -> np.ndarray:
    """Decode without color conversion: the DICOM header, not the codestream, names the space."""
    space = "RGB" if component_count == 3 else None
    return imagecodecs.jpeg8_decode(codestream, colorspace=space, outcolorspace=space, out=out)


# pydicom's plug-ins for lossless JPEG are GPL-licensed or abort the process on a corrupt file.
_DECODERS: dict[str, Callable[..., np.ndarray]] = {
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}


class DicomFile(ImageFile):
    """A single-frame or multi-frame DICOM image."""

    def __init__(self, stream: BinaryIO) -> None:
        self._dataset = dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=True)
        if "TransferSyntaxUID" not in dataset.file_meta:  # legacy files have no meta information
            is_implicit_vr = dataset.original_encoding[0]
            dataset.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if is_implicit_vr else uid.ExplicitVRLittleEndian
            )
        self._syntax = dataset.file_meta.TransferSyntaxUID
        self._stream: BinaryIO = stream
        if self._syntax.is_deflated:  # pydicom has inflated the whole file into `buffer`
            self._stream = BytesIO(dataset.buffer.read())  # type: ignore[union-attr]
        self._locate_pixel_data()
        validate_size(dataset.Columns, dataset.Rows)
        self.frame_count = max(int(parse_number(self._get_text("NumberOfFrames")) or 1), 1)
        if needs_intensity_scale(dataset):
            self.data_type = "rescaled"
        series_keywords = ("SeriesInstanceUID", "StudyInstanceUID", "PatientID")
        series = tuple(map(self._get_text, series_keywords))
        self.series = series if series[0] else ()
        self.instance = self._get_text("InstanceNumber") + self._get_text("ImagePositionPatient")
        is_segmentation = self._get_text("SOPClassUID") == uid.SegmentationStorage
        if is_segmentation or self._get_text("Modality") in _OVERLAY_MODALITIES:
            self.auxiliary_kind = "DICOM segmentations and dose maps"
        elif "LOCALIZER" in self._get_text("ImageType").upper():
            self.auxiliary_kind = "DICOM localizers"

    @cached_property
    def header(self) -> Header:  # type: ignore[override]
        """Parsed on first use, because listing a dataset does not need it."""
        return extract_dicom_header(self._dataset, self.frame_count)

    def read_frame(self, index: int, max_size: int | None = None) -> Frame:
        return create_frame(self.read_stored_pixels(index), self._dataset, index)

    def read_stored_pixels(self, index: int) -> np.ndarray:
        """Return the stored values of a frame, with YCbCr converted to RGB."""
        dataset, syntax = self._dataset, self._syntax
        self._stream.seek(self._pixel_offset)
        is_12_bit_jpeg = syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8
        is_jpeg = is_12_bit_jpeg or syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1)
        if not is_jpeg and syntax not in _DECODERS:
            options = pixels.as_pixel_options(dataset, **self._pixel_options)
            options["number_of_frames"] = self.frame_count
            return pixels.get_decoder(syntax).as_array(self._stream, index=index, **options)[0]
        codestream = encaps.get_frame(self._stream, index, number_of_frames=self.frame_count)
        # A buffer of the declared size keeps a corrupt codestream within the pixel limit.
        sample_count = dataset.Rows * dataset.Columns * dataset.SamplesPerPixel
        buffer = bytearray(sample_count * dataset.BitsAllocated // 8)
        if is_jpeg:
            frame = _decode_jpeg(codestream, buffer, dataset.SamplesPerPixel)
        else:
            frame = _DECODERS[syntax](codestream, out=buffer)
        if frame.shape == (3, dataset.Rows, dataset.Columns):  # planar
            frame = np.moveaxis(frame, 0, -1)
        # The shifts discard unused high bits and extend the sign.
        unused_bits = max(8 * frame.itemsize - dataset.BitsStored, 0)
        kind = "i" if dataset.PixelRepresentation else "u"
        frame = (frame << unused_bits).view(f"{kind}{frame.itemsize}") >> unused_bits
        if dataset.PhotometricInterpretation.startswith("YBR_FULL"):
            frame = pixels.convert_color_space(frame, "YBR_FULL", "RGB")
        return frame

    def _get_text(self, keyword: str) -> str:
        return parse_text(get_dicom_element(self._dataset, keyword))

    def _locate_pixel_data(self) -> None:
        """Parse the header of the pixel data element, at which `dcmread` left the stream."""
        element = self._stream.read(8)
        if len(element) < 8:
            if "Rows" in self._dataset or not len(self._dataset):
                raise UnreadableImageError("the DICOM file is truncated")
            raise NoPixelDataError("DICOM files without pixels")
        is_little_endian = self._dataset.original_encoding[1]
        (number,) = struct.unpack_from("<H" if is_little_endian else ">H", element, 2)
        self._pixel_options = {"pixel_keyword": _PIXEL_KEYWORDS[number]}
        self._pixel_offset = self._stream.tell()
        # Some files use explicit VR although their transfer syntax is implicit, or the reverse.
        if element[4:8] in (b"OB\0\0", b"OW\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0"):
            self._pixel_options["pixel_vr"] = element[4:6].decode()
            self._pixel_offset += 4
