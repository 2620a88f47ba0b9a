"""Extract an allowlist of header fields. No other field of a file reaches the audit."""

import math
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin
from PIL.ExifTags import GPS, IFD, Base

Header = dict[str, str | int | float]
LocationCell = tuple[int, int]

LOCATION_CELL_DEGREES = 0.1  # about 11 km of latitude

_MAX_TEXT_LENGTH = 80
_CHROMA_SUBSAMPLING = {0: "4:4:4", 1: "4:2:2", 2: "4:2:0"}
_STANDARD_LUMINANCE_SUM = 3688  # of the quantization table in JPEG Annex K (quality 50)


def extract_image_header(image: Image.Image, bit_depth: int) -> Header:
    """Return the fields of `image`. Call before `draft` or `load`, which modify them."""
    fields: dict[str, Any] = {
        "format": "JPEG" if image.format == "MPO" else image.format,
        "mode": image.mode,
        "bit_depth": bit_depth,
    }
    if isinstance(image, JpegImagePlugin.JpegImageFile) and image.quantization:
        fields["jpeg_tables"] = _compute_jpeg_signature(image)
    with suppress(Exception):  # malformed EXIF is common and must not fail the image
        fields |= _extract_exif_fields(image)
    return drop_missing(fields)


def extract_location_cell(image: Image.Image) -> LocationCell | None:
    """Return the grid cell of the GPS position of `image`, or None if it has none."""

    def get_cell_index(tag: int, hemisphere_tag: int) -> int:
        angle = sum(float(part) / 60**index for index, part in enumerate(gps[tag]))
        is_negative = parse_text(gps.get(hemisphere_tag)) in ("S", "W")
        return math.floor((-angle if is_negative else angle) / LOCATION_CELL_DEGREES)

    with suppress(Exception):  # missing tags, or NaN from a zero denominator
        gps = image.getexif().get_ifd(IFD.GPSInfo)
        return (
            get_cell_index(GPS.GPSLatitude, GPS.GPSLatitudeRef),
            get_cell_index(GPS.GPSLongitude, GPS.GPSLongitudeRef),
        )
    return None


def describe_array(format_name: str, dtype: np.dtype, band_count: int) -> Header:
    """Return the fields of an array of samples, with Pillow's name for the mode if it has one."""
    gray_mode = "F" if dtype.kind == "f" else "L" if dtype.itemsize == 1 else "I"
    return {
        "format": format_name,
        "mode": {1: gray_mode, 3: "RGB"}.get(band_count, f"{band_count} bands"),
        "bit_depth": 1 if dtype.kind == "b" else 8 * dtype.itemsize,
    }


def extract_dicom_header(dataset: Any, frame_count: int) -> Header:
    """Return the fields of a pydicom `dataset`."""

    def get_text(keyword: str) -> str:
        return parse_text(get_dicom_element(dataset, keyword))

    def get_number(source: Any, *keywords: str, scale: float = 1) -> int | float | None:
        return parse_number(get_dicom_element(source, *keywords), scale)

    measures = get_functional_group(dataset, "PixelMeasuresSequence", 0)
    frame_rate = None
    if frame_count > 1:
        frame_time = get_number(dataset, "FrameTime", scale=0.001)
        frame_rate = round(1 / frame_time, 2) if frame_time else get_number(dataset, "CineRate")
    return drop_missing(
        {
            "format": "DICOM",
            "mode": get_text("PhotometricInterpretation"),
            "compression": dataset.file_meta.TransferSyntaxUID.name,
            "bit_depth": get_number(dataset, "BitsStored"),
            "scanner": _format_device(get_text("Manufacturer"), get_text("ManufacturerModelName")),
            "software": get_text("SoftwareVersions"),
            "station": get_text("StationName"),
            "institution": get_text("InstitutionName"),
            "modality": get_text("Modality"),
            "view": get_text("ViewPosition"),
            "pixel_spacing": get_number(measures, "PixelSpacing", "ImagerPixelSpacing"),
            "slice_spacing": get_number(measures, "SpacingBetweenSlices", "SliceThickness"),
            "slice_count": frame_count if frame_count > 1 and not frame_rate else None,
            "frame_rate": frame_rate,
            "kvp": get_number(dataset, "KVP"),
            "exposure_time": get_number(dataset, "ExposureTime", scale=0.001),
            **_extract_dicom_time(get_text),
        }
    )


def get_dicom_element(dataset: Any, *keywords: str) -> Any:
    """Return the value of the first of `keywords` that is valid and not empty, or None."""
    for keyword in keywords:
        with suppress(Exception):  # pydicom parses lazily, so access can raise
            if dataset.get(keyword) not in (None, ""):
                return dataset.get(keyword)
    return None


def get_functional_group(dataset: Any, keyword: str, index: int) -> Any:
    """Return frame `index`'s functional group `keyword` in an enhanced file, else `dataset`."""
    per_frame = get_dicom_element(dataset, "PerFrameFunctionalGroupsSequence") or []
    shared = get_dicom_element(dataset, "SharedFunctionalGroupsSequence") or []
    for groups, position in ((per_frame, index), (shared, 0)):
        if position < len(groups) and (items := get_dicom_element(groups[position], keyword)):
            return items[0]
    return dataset


def _extract_dicom_time(get_text: Callable[[str], str]) -> dict[str, Any]:
    """Return the most specific local `capture_time`, or `capture_hour` if every date is blank."""
    combined = re.sub(r"[+-]\d{4}$", "", get_text("AcquisitionDateTime"))  # the UTC offset
    events = ("Acquisition", "Content", "Series", "Study")
    dates = [combined[:8], *(get_text(f"{event}Date") for event in events)]
    times = [combined[8:], *(get_text(f"{event}Time").replace(":", "") for event in events)]
    # Anonymizers clear only some elements. A time whose own date is blank takes another's.
    default_date = next(filter(_parse_timestamp, dates), None)
    if default_date is None:
        hours = (parse_number(time[:2]) for time in times if time.strip("0."))
        return {"capture_hour": next(hours, None)}
    timestamps = (
        _parse_timestamp((day if _parse_timestamp(day) else default_date) + time.ljust(6, "0"))
        for day, time in zip(dates, times, strict=True)
    )
    return {"capture_time": max(filter(None, timestamps), key=len, default=None)}


def _extract_exif_fields(image: Image.Image) -> dict[str, Any]:
    exif = image.getexif()
    tags = dict(exif) | exif.get_ifd(IFD.Exif)
    flash = parse_number(tags.get(Base.Flash))
    # `DateTime` is the modification time. It is the capture time only if a camera wrote the file.
    modification_time = tags.get(Base.DateTime) if tags.get(Base.Model) else None
    capture_time = tags.get(Base.DateTimeOriginal) or tags.get(Base.DateTimeDigitized)
    return {
        "orientation": parse_number(
            image.info.get("original_orientation") or tags.get(Base.Orientation)
        ),
        "camera": _format_device(tags.get(Base.Make), tags.get(Base.Model)),
        "lens": parse_text(tags.get(Base.LensModel)),
        "software": parse_text(tags.get(Base.Software)),
        "exposure_time": parse_number(tags.get(Base.ExposureTime)),
        "f_number": parse_number(tags.get(Base.FNumber)),
        "iso": parse_number(tags.get(Base.ISOSpeedRatings)),
        "focal_length": parse_number(tags.get(Base.FocalLength)),
        "flash": None if flash is None else "fired" if int(flash) & 1 else "off",
        "capture_time": _parse_timestamp(capture_time) or _parse_timestamp(modification_time),
    }


def _compute_jpeg_signature(image: JpegImagePlugin.JpegImageFile) -> str:
    """Return the nearest libjpeg quality, chroma subsampling and quantization table checksum."""
    tables = list(image.quantization.values())
    scale_percent = 100 * sum(tables[0]) / _STANDARD_LUMINANCE_SUM
    quality = 100 - scale_percent / 2 if scale_percent <= 100 else 5000 / scale_percent
    quality = 100 if max(tables[0]) == 1 else round(quality)
    subsampling = _CHROMA_SUBSAMPLING.get(JpegImagePlugin.get_sampling(image), image.mode)
    checksum = zlib.crc32(repr([list(table) for table in tables]).encode()) & 0xFFFF
    return f"q{quality} {subsampling} {checksum:04x}"


def _parse_timestamp(timestamp: Any) -> str | None:
    """Convert EXIF `2021:03:04 10:20:30` or DICOM `20210304102030.5` to local ISO 8601."""
    match = re.match(
        r"(\d{4})\D?(\d\d)\D?(\d\d)(?:\D?(\d\d)\D?(\d\d)(?:\D?(\d\d))?)?", parse_text(timestamp)
    )
    if match is None:
        return None
    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups())
    with suppress(ValueError):
        if hour or minute or second:  # anonymizers replace the time with 00:00:00
            return datetime(year, month, day, hour, minute, second).isoformat()
        return date(year, month, day).isoformat()
    return None


def _format_device(make: Any, model: Any) -> str:
    make, model = parse_text(make), parse_text(model)
    return model if model.casefold().startswith(make.casefold()) else f"{make} {model}".strip()


def parse_text(value: Any) -> str:
    """Return a header value as one short line; "" for None."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    elif not isinstance(value, str) and hasattr(value, "__iter__"):
        value = " ".join(map(str, value))
    text = "" if value is None else str(value).partition("\0")[0]
    return " ".join(text.split())[:_MAX_TEXT_LENGTH]


def parse_number(value: Any, scale: float = 1) -> int | float | None:
    """Return the first number in a header value times `scale`, or None."""
    with suppress(TypeError, ValueError, IndexError, ZeroDivisionError):
        is_sequence = hasattr(value, "__getitem__") and not isinstance(value, str)
        number = scale * float(value[0] if is_sequence else value)
        if math.isfinite(number):
            return int(number) if number.is_integer() else float(f"{number:.6g}")
    return None


def drop_missing(fields: dict[str, Any]) -> Header:
    """Return `fields` without None and empty text."""
    return {name: value for name, value in fields.items() if value not in (None, "")}
