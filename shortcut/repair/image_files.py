"""Read an image's stored values for editing, and write them without loss."""

__lazy_modules__ = ["pydicom", "tifffile"]

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pydicom
import tifffile

from shortcut.data.annotations.geometry import Crop
from shortcut.io.images import decode_frame, decode_full_resolution
from shortcut.io.intensity import Scales
from shortcut.io.opening import open_image_file
from shortcut.io.pixels import scale_intensity
from shortcut.repair.encoding import CommonFormat
from shortcut.utils.hashing import hash_values

INDIRECT_MODES = {"1", "P", "PA", "LA", "CMYK", "YCbCr", "LAB", "PALETTE COLOR"}
"""Their stored values cannot be interpolated or have no PNG layout, so they become RGB."""
TIFF_FORMATS = {"TIFF", "JPEG2000", "NumPy", "NIfTI"}
"""These can hold signed or float values, or more bands than PNG."""
JPEG_QUALITY = 100


@dataclass(frozen=True, eq=False)
class EditableImage:
    """Upright `pixels` of any type and band count. With `is_inverted`, 0 is displayed as white."""

    pixels: np.ndarray
    is_inverted: bool = False


def select_suffix(format_name: str, mode: str, common_format: CommonFormat | None) -> str:
    """Return the suffix of a rewritten file, from the `format` and `mode` of its header."""
    if common_format or mode in INDIRECT_MODES - {"PALETTE COLOR"}:
        return ".png"
    if format_name == "DICOM":
        return ".dcm"
    return ".tif" if format_name in TIFF_FORMATS or mode == "F" else ".png"


def read_editable_image(
    path: Path, common_format: CommonFormat | None, scales: Scales
) -> EditableImage:
    """Return the stored values of a still image, or its displayed values in `common_format`."""
    with open_image_file(path) as file:
        if common_format is None and file.header.get("mode") not in INDIRECT_MODES:
            is_inverted = file.header["format"] == "TIFF" and file.read_frame(0).is_inverted
            stored = file.read_stored_pixels(0)
            return EditableImage(stored.astype(stored.dtype.newbyteorder("=")), is_inverted)
        if common_format is None or common_format.bit_depth == 8:
            pixels = decode_frame(file, 0, None, scales).image
        else:
            pixels = decode_full_resolution(path.read_bytes(), scales)
            pixels = scale_intensity(pixels, (0, np.iinfo(pixels.dtype).max), np.uint16)
    if common_format and common_format.is_gray != (pixels.ndim == 2):
        conversion = cv2.COLOR_RGB2GRAY if common_format.is_gray else cv2.COLOR_GRAY2RGB
        pixels = cv2.cvtColor(pixels, conversion)
    return EditableImage(pixels)


def encode_image(image: EditableImage, suffix: str) -> bytes:
    """Return a TIFF, PNG or JPEG file. JPEG is only for annotation formats that require it."""
    pixels = image.pixels
    if suffix == ".tif":
        is_color = pixels.ndim == 3 and pixels.shape[2] in (3, 4)
        photometric = "rgb" if is_color else "miniswhite" if image.is_inverted else "minisblack"
        planar_config = "contig" if pixels.ndim == 3 else None
        stream = BytesIO()
        tifffile.imwrite(
            stream, pixels, photometric=photometric, planarconfig=planar_config, compression="zlib"
        )
        return stream.getvalue()
    if pixels.dtype.itemsize > 1:  # Pillow reads some 16-bit formats as int32.
        pixels = pixels.astype(np.uint16)
    if pixels.ndim == 3:
        channel_orders = {1: [0], 2: [0, 0, 0, 1], 3: [2, 1, 0], 4: [2, 1, 0, 3]}
        pixels = pixels[..., channel_orders[pixels.shape[2]]]
    flags = [] if suffix == ".png" else [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
    return cv2.imencode(suffix, pixels, flags)[1].tobytes()


def encode_dicom(pixels: np.ndarray, source_path: Path, crop: Crop) -> bytes:
    """Return the DICOM file at `source_path` with new uncompressed `pixels` and their geometry."""
    dataset = pydicom.dcmread(source_path, force=True, stop_before_pixels=True)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    is_color = pixels.ndim == 3
    if pixels.dtype.kind == "f" or pixels.dtype.itemsize > 2:  # `set_pixel_data` rejects these
        keyword = {"f4": "FloatPixelData", "f8": "DoubleFloatPixelData"}.get(pixels.dtype.str[1:])
        dataset.Rows, dataset.Columns = pixels.shape[:2]
        dataset.add_new(
            keyword or "PixelData", "OW" if keyword is None else f"O{keyword[0]}", pixels.tobytes()
        )
    else:
        photometric = "RGB" if is_color else dataset.PhotometricInterpretation
        bit_count = min(dataset.BitsStored, 8 * pixels.itemsize)
        dataset.set_pixel_data(pixels, photometric, bit_count, generate_instance_uid=False)
    # The UID depends on the content, so that a repair is reproducible.
    sources = [str(dataset.get("SOPInstanceUID")), hash_values(pixels)]
    dataset.SOPInstanceUID = pydicom.uid.generate_uid(entropy_srcs=sources)
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    _update_geometry(dataset, crop)
    dataset.preamble, stream = bytes(128), BytesIO()
    pydicom.dcmwrite(stream, dataset, implicit_vr=False, little_endian=True, force_encoding=True)
    return stream.getvalue()


def _update_geometry(dataset: "pydicom.Dataset", crop: Crop) -> None:
    """Move the origin to the crop's corner, and scale the spacings, which are (row, column)."""
    if crop.is_identity:
        return
    origin, end = np.reshape(crop.window, (2, 2))
    position, axes = dataset.get("ImagePositionPatient"), dataset.get("ImageOrientationPatient")
    if position and axes and dataset.get("PixelSpacing"):
        offset = (origin * np.array(dataset.PixelSpacing)[::-1]) @ np.reshape(axes, (2, 3))
        dataset.ImagePositionPatient = np.round(np.add(position, offset), 6).tolist()
    scales = ((end - origin) / crop.output_size)[::-1]
    for keyword in ("PixelSpacing", "ImagerPixelSpacing"):
        if dataset.get(keyword):
            setattr(dataset, keyword, np.round(dataset[keyword].value * scales, 8).tolist())
