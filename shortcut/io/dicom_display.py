"""Apply the DICOM display pipeline (PS3.3 C.11) to the stored values of a frame."""

import numpy as np
import pydicom
from pydicom import pixels

from shortcut.io.headers import get_dicom_element, get_functional_group, parse_number
from shortcut.io.image_file import Frame, IntensityRange

_LUT_BIT_DEPTHS = (8, 10, 12, 14, 16)


def create_frame(stored: np.ndarray, dataset: pydicom.Dataset, index: int) -> Frame:
    """Return frame `index` of `dataset` after its palette, or its modality and VOI transforms."""
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colors = pixels.apply_color_lut(stored, dataset)[..., :3]
        return Frame((colors >> 8 if colors.max() > 255 else colors).astype(np.uint8))
    if stored.ndim == 3:
        return Frame((stored >> max(dataset.BitsStored - 8, 0)).astype(np.uint8))
    rescale = get_functional_group(dataset, "PixelValueTransformationSequence", index)
    window = get_functional_group(dataset, "FrameVOILUTSequence", index)
    values, intensity_range = _apply_voi(_apply_modality_transform(stored, rescale), window)
    if intensity_range is None and not _has_high_bit_depth(dataset):
        values, intensity_range = stored.astype(np.float32), (0, 2**dataset.BitsStored - 1)
    values[_find_padding(stored, dataset)] = np.nan
    is_inverted = dataset.PhotometricInterpretation == "MONOCHROME1" or (
        get_dicom_element(dataset, "PresentationLUTShape") == "INVERSE"
    )
    return Frame(values, intensity_range=intensity_range, is_inverted=is_inverted)


def needs_intensity_scale(dataset: pydicom.Dataset) -> bool:
    """Return whether `dataset` is grayscale of more than 8 bits, with no window or VOI LUT."""
    window = get_functional_group(dataset, "FrameVOILUTSequence", 0)
    is_gray = str(dataset.get("PhotometricInterpretation")).startswith("MONOCHROME")
    has_voi = _get_lut(window, "VOILUTSequence") is not None or _get_window(window) is not None
    return is_gray and _has_high_bit_depth(dataset) and not has_voi


def _has_high_bit_depth(dataset: pydicom.Dataset) -> bool:
    return dataset.BitsAllocated > 8 or bool(dataset.get("PixelRepresentation"))


def _apply_modality_transform(stored: np.ndarray, rescale: pydicom.Dataset) -> np.ndarray:
    values = stored.astype(np.float32)
    if (lut := _get_lut(rescale, "ModalityLUTSequence")) is not None:
        return _apply_lut(values, lut)[0]
    values *= parse_number(get_dicom_element(rescale, "RescaleSlope")) or 1
    values += parse_number(get_dicom_element(rescale, "RescaleIntercept")) or 0
    return values


def _apply_voi(
    values: np.ndarray, window: pydicom.Dataset
) -> tuple[np.ndarray, IntensityRange | None]:
    if (lut := _get_lut(window, "VOILUTSequence")) is not None:
        return _apply_lut(values, lut)
    if (center_and_width := _get_window(window)) is None:
        return values, None
    center, width = center_and_width
    function = window.get("VOILUTFunction")
    if function == "SIGMOID":
        return np.tanh(2 * (values - center) / width), (-1, 1)
    is_inclusive = width > 1 and function != "LINEAR_EXACT"
    return values, (center - width / 2, center + width / 2 - is_inclusive)


def _get_window(window: pydicom.Dataset) -> tuple[float, float] | None:
    center = parse_number(get_dicom_element(window, "WindowCenter"))
    width = parse_number(get_dicom_element(window, "WindowWidth"))
    return (center, width) if center is not None and width and width > 0 else None


def _get_lut(dataset: pydicom.Dataset, keyword: str) -> pydicom.Dataset | None:
    items = get_dicom_element(dataset, keyword)
    return items[0] if items and get_dicom_element(items[0], "LUTData") is not None else None


def _apply_lut(values: np.ndarray, lut: pydicom.Dataset) -> tuple[np.ndarray, IntensityRange]:
    """Return the mapped values, and the range of the bit depth that the entries really have."""
    entry_count, first_value, declared_bits = lut.LUTDescriptor
    entries = lut.LUTData
    if isinstance(entries, bytes):
        is_packed = len(entries) < 2 * (entry_count or 2**16)
        word_type = ">u2" if lut.original_encoding[1] is False else "<u2"
        entries = np.frombuffer(entries, np.uint8 if is_packed else word_type)
    entries = np.atleast_1d(np.asarray(entries, np.float32))
    if first_value >= 2**15 > values.max():  # a signed value that was encoded as unsigned
        first_value -= 2**16
    indices = np.clip(np.nan_to_num(np.rint(values)) - first_value, 0, len(entries) - 1)
    used_bits = int(entries.max()).bit_length()
    bits = min(depth for depth in (*_LUT_BIT_DEPTHS, declared_bits) if depth >= used_bits)
    return entries[indices.astype(np.intp)], (0, 2**bits - 1)


def _find_padding(stored: np.ndarray, dataset: pydicom.Dataset) -> np.ndarray:
    """Return a mask of the pixels between PixelPaddingValue and PixelPaddingRangeLimit."""
    keywords = ("PixelPaddingValue", "PixelPaddingRangeLimit")
    numbers = (parse_number(get_dicom_element(dataset, keyword)) for keyword in keywords)
    limits = [number for number in numbers if number is not None]
    if stored.dtype.kind == "i":  # a signed value may be encoded as unsigned
        limits = [limit - 2**16 * (limit >= 2**15) for limit in limits]
    if not limits:
        return np.zeros(stored.shape, bool)
    return (stored >= min(limits)) & (stored <= max(limits))
