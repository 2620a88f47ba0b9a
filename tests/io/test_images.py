import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from PIL.ExifTags import GPS, IFD, Base
from pydicom import uid

from shortcut.io.image_file import NoPixelDataError, UnreadableImageError
from shortcut.io.images import (
    decode_full_resolution,
    decode_image,
    read_stored_pixels,
)
from tests.data.replicas import encode_image, make_dicom, write_files

GRAY = np.linspace(0, 255, 32 * 48).reshape(32, 48).astype(np.uint8)
COLOR = np.dstack([GRAY, GRAY[::-1], np.full_like(GRAY, 90)])


def compute_decoding_error(content, expected):
    image = decode_image(content).image
    assert image.dtype == np.uint8 and image.shape == (*expected.shape[:2], 3)
    return np.abs(image - np.atleast_3d(expected).astype(float)).mean()


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "P"), ("PNG", "RGBA"), ("GIF", "P")]
    + [
        (image_format, "RGB") for image_format in ("WEBP", "AVIF", "BMP", "TIFF", "JPEG2000", "PPM")
    ],
)
def test_supported_formats_are_decoded(image_format, mode):
    image = Image.fromarray(COLOR).convert(mode, palette=Image.Palette.ADAPTIVE)
    content = encode_image(image, image_format)
    assert compute_decoding_error(content, COLOR) < 3
    assert decode_image(content).header["format"] == image_format


def test_alpha_is_composited_on_white():
    translucent = np.dstack([np.zeros_like(COLOR), GRAY])
    assert compute_decoding_error(encode_image(translucent), 255 - GRAY) < 1


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("factor", [4, 16, 257])
@pytest.mark.parametrize("image", [GRAY, COLOR, GRAY // 2])
def test_16_bit_pixels_are_scaled_by_effective_bit_depth(suffix, factor, image):
    pixels_16_bit = image.astype(np.uint16) * factor
    content = cv2.imencode(suffix, np.atleast_3d(pixels_16_bit)[..., ::-1])[1].tobytes()
    assert compute_decoding_error(content, image) < 1
    assert decode_image(content).header["bit_depth"] == 16
    assert np.array_equal(decode_full_resolution(content), pixels_16_bit)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1 / 255, 0), (1, 0), (8, -1000), (1e-5, 0), (2, 32768)]
)
def test_float_tiff_is_scaled_to_uint8(scale, offset):
    assert (
        compute_decoding_error(encode_image(GRAY.astype(np.float32) * scale + offset, "TIFF"), GRAY)
        < 1
    )


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(image_format, orientation):
    image = Image.fromarray(
        np.dstack([GRAY, GRAY, np.tile(np.arange(48, dtype=np.uint8) * 5, (32, 1))])
    )
    image.getexif()[Base.Orientation] = orientation
    content = encode_image(image, image_format, exif=image.getexif().tobytes())
    upright = ImageOps.exif_transpose(image)
    assert compute_decoding_error(content, np.asarray(upright)) < 4
    decoded = decode_image(content, max_size=24)
    assert decoded.size == upright.size and decoded.header.get("orientation", 1) == orientation
    assert decode_full_resolution(content).shape == np.asarray(upright).shape


def test_max_size_downscales_and_never_upscales():
    content = encode_image(Image.fromarray(COLOR).resize((1800, 1200)), "JPEG")
    assert decode_image(content).image.shape == (300, 450, 3)
    assert decode_image(content, 3000).image.shape == (1200, 1800, 3)
    assert decode_image(encode_image(np.zeros((1, 2000), np.uint8))).image.shape == (1, 512, 3)


def test_exif_header_contains_only_allowlisted_fields():
    exif = Image.Exif()
    exif.update({Base.Make: "Acme", Base.Model: "Acme One", Base.Artist: "Jane Doe"})
    exif.get_ifd(IFD.Exif).update(
        {Base.DateTimeOriginal: "2021:03:04 22:10:05", Base.Flash: 1, Base.FNumber: 2.8}
        | {Base.CameraOwnerName: "Jane Doe"}
    )
    exif.get_ifd(IFD.GPSInfo).update({GPS.GPSLatitude: (48, 51, 30), GPS.GPSLongitude: (2, 17, 40)})
    header = decode_image(
        encode_image(COLOR, "JPEG", exif=exif, quality=60, comment="Jane Doe")
    ).header
    assert header.pop("jpeg_tables").startswith("q60 4:2:0 ")
    assert header == {"format": "JPEG", "mode": "RGB", "bit_depth": 8, "camera": "Acme One"} | {
        "f_number": 2.8,
        "flash": "fired",
        "capture_time": "2021-03-04T22:10:05",
    }


def test_dicom_header_excludes_patient_identifiers():
    fields = {"PatientName": "Doe^Jane", "PatientID": "Doe", "PatientBirthDate": "19500101"}
    header = decode_image(
        make_dicom(GRAY, **fields, StudyDate="20210304", PixelSpacing=[0.5, 0.5])
    ).header
    assert header["capture_time"] == "2021-03-04" and header["pixel_spacing"] == 0.5
    assert "doe" not in str(header).lower() and "1950" not in str(header)


ENCODERS = {
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True),
}


@pytest.mark.parametrize("syntax", ENCODERS)
def test_lossless_dicom_transfer_syntaxes_are_decoded(tmp_path, syntax):
    encoder = ENCODERS[syntax]
    signed = GRAY.astype(np.int16) * 9 - 1000
    stream = encoder(signed.view(np.uint16) & 0xFFF)
    write_files(
        tmp_path, "a", content=make_dicom(signed, syntax=syntax, stream=stream, BitsStored=12)
    )
    assert np.array_equal(read_stored_pixels(tmp_path / "a"), signed)
    assert compute_decoding_error(make_dicom(COLOR, "RGB", syntax, encoder(COLOR)), COLOR) == 0
    with pytest.raises(UnreadableImageError):
        decode_image(make_dicom(GRAY[:4], syntax=syntax, stream=encoder(GRAY)))


def test_dicom_with_12_bit_jpeg_is_decoded():
    pixels_16_bit = GRAY.astype(np.uint16) * 16
    stream = imagecodecs.jpeg8_encode(pixels_16_bit, level=95, bitspersample=12)
    assert (
        compute_decoding_error(
            make_dicom(pixels_16_bit, syntax=uid.JPEGExtended12Bit, stream=stream, BitsStored=12),
            GRAY,
        )
        < 1
    )


def test_dicom_display_transforms_are_applied():
    assert compute_decoding_error(make_dicom(GRAY, "MONOCHROME1"), 255 - GRAY) == 0
    assert compute_decoding_error(make_dicom(np.stack([GRAY, GRAY[::-1]])), GRAY) == 0
    window = {"WindowCenter": [-872, 0], "WindowWidth": [256, 9]}
    content = make_dicom(GRAY.astype(np.uint16), RescaleSlope=2, RescaleIntercept=-1000, **window)
    assert compute_decoding_error(content, np.minimum(GRAY * 2.0, 255)) < 1
    assert (
        compute_decoding_error(
            make_dicom(cv2.cvtColor(COLOR, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]], "YBR_FULL"),
            COLOR,
        )
        < 1
    )
    with pytest.raises(NoPixelDataError):
        decode_image(make_dicom(Modality="RTPLAN"))


VALID_FILES = [
    encode_image(COLOR, image_format) for image_format in ("JPEG", "PNG", "TIFF", "WEBP")
] + [make_dicom(GRAY)]


@pytest.mark.parametrize(
    "content", [b"", b"<html>", *(file[: len(file) * 2 // 3] for file in VALID_FILES)]
)
def test_truncated_files_raise_with_a_reason(content):
    with pytest.raises(UnreadableImageError, match=r"\w+ \w+") as exception_info:
        decode_image(content)
    assert not isinstance(exception_info.value, NoPixelDataError)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(VALID_FILES), st.integers(0, 400), st.binary(min_size=1, max_size=2))
def test_corrupt_files_decode_or_raise_unreadable_image_error(content, offset, replacement):
    try:
        image = decode_image(
            content[:offset] + replacement + content[offset + len(replacement) :]
        ).image
    except UnreadableImageError:
        return
    assert image.dtype == np.uint8 and image.shape[2] == 3


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [12_000, 60_000])
def test_pixel_limit_is_enforced_before_decoding(size):
    valid_png = encode_image(GRAY)
    chunk = b"IHDR" + struct.pack(">II", size, size) + valid_png[24:29]
    png = valid_png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + valid_png[33:]
    for content in (png, make_dicom(GRAY, Rows=size, Columns=size)):
        with pytest.raises(UnreadableImageError, match="limit of 120 megapixels"):
            decode_image(content)


def test_real_files_decode_consistently_across_encodings(real_data):
    files = [path for path in (real_data / "formats").rglob("*.*") if path.name != "rtplan.dcm"]
    with ThreadPoolExecutor(2) as executor:
        decoded = executor.map(lambda path: decode_image(path.read_bytes(), 128).image, files)
    images = {path.name: image for path, image in zip(files, decoded, strict=True)}
    assert all(np.ptp(image) > 60 for image in images.values())

    def measure_variants(prefix):
        variants = np.array(
            [image for name, image in images.items() if name.startswith(prefix)], float
        )
        return len(variants), np.abs(variants - variants[0]).mean()

    assert measure_variants("MR_small") == (6, 0)
    assert measure_variants("Portrait") == (4, pytest.approx(0, abs=2))
    assert measure_variants("SC_rgb") == (2, pytest.approx(0, abs=3))
    assert images["sample.heif"].shape == (85, 128, 3)
