from unittest.mock import patch

import imagecodecs
import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from pydicom import Dataset, uid

from shortcut.io.images import decode_image, read_header, read_stored_pixels
from tests.data.replicas import encode_image, make_dicom
from tests.io.builders import compute_error, encode_tiff, make_volume

GRAY = make_volume(0)[0]
COLOR = np.dstack(make_volume(1, 3))
GRAY_12_BIT = GRAY.astype(np.uint16) * 16


def assert_decodes_to(content, expected, tolerance=1):
    assert compute_error(decode_image(content).image, expected) < tolerance


def make_item(**elements):
    item = Dataset()
    item.update(elements)
    return item


def make_lut(descriptor, entries, vr="US"):
    lut = Dataset()
    lut.add_new("LUTDescriptor", "US", descriptor)
    lut.add_new("LUTData", vr, entries)
    return [lut]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_zero_alpha_is_ignored(dtype):
    pixels = np.dstack([COLOR, np.zeros_like(GRAY)]).astype(dtype) * (np.iinfo(dtype).max // 255)
    assert_decodes_to(imagecodecs.png_encode(pixels), COLOR)


@pytest.mark.parametrize("hidden_level", [0, 255])
def test_white_on_transparent_is_visible(hidden_level):
    shape = np.where(GRAY > 128, 255, 0).astype(np.uint8)
    gray = np.maximum(shape, hidden_level)
    assert_decodes_to(encode_image(np.dstack([gray, gray, gray, shape])), shape)
    assert_decodes_to(encode_image(np.dstack([gray, shape])), shape)


def test_large_png_metadata_leaves_pillow_limits_unchanged():
    text, limit = PngImagePlugin.PngInfo(), PngImagePlugin.MAX_TEXT_CHUNK
    text.add_text("comment", "a" * 3 * limit, zip=True)
    assert_decodes_to(encode_image(COLOR, icc_profile=bytes(3 * limit), pnginfo=text), COLOR)
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


def test_png_header_is_read_without_decoding(tmp_path):
    (tmp_path / "a.png").write_bytes(encode_image(GRAY_12_BIT))
    with patch.object(PngImagePlugin.PngImageFile, "load") as load:
        assert read_header(tmp_path / "a.png")["bit_depth"] == 16
    load.assert_not_called()


BANDS = np.dstack([COLOR, *make_volume(2, 7)]).astype(np.uint16) * 16
TIFF_VARIANTS = {
    "float16": (COLOR.astype(np.float16) / 255, {"photometric": "rgb"}),
    "float64": (COLOR / 255, {"photometric": "rgb", "compression": "lzw"}),
    "big-endian": (BANDS[..., :3], {"photometric": "rgb", "byteorder": ">", "tile": (16, 16)}),
    "planar 8-bit": (np.moveaxis(COLOR, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}),
    "planar bands": (np.moveaxis(BANDS, 2, 0), {"planarconfig": "separate"}),
    "interleaved bands": (BANDS, {"photometric": "minisblack", "planarconfig": "contig"}),
    "bands as default pages": (BANDS, {}),
    "near-infrared": (BANDS[..., :4], {"photometric": "rgb", "extrasamples": ["unspecified"]}),
    "BigTIFF": (COLOR, {"bigtiff": True}),
}


@pytest.mark.parametrize("variant", TIFF_VARIANTS)
def test_tiff_sample_layouts(variant):
    pixels, options = TIFF_VARIANTS[variant]
    assert_decodes_to(encode_tiff(pixels, **options), COLOR)


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK", "LA", "YCbCr"])
def test_tiff_photometric_interpretations(mode):
    image = Image.fromarray(COLOR).convert(mode)
    assert_decodes_to(
        encode_image(image, "TIFF", compression="tiff_lzw"), np.asarray(image.convert("RGB"))
    )


def test_jpeg_compressed_and_inverted_tiff():
    assert_decodes_to(encode_tiff(COLOR, compression="jpeg"), COLOR, tolerance=8)
    assert_decodes_to(encode_tiff(255 - GRAY, photometric="miniswhite"), GRAY)


def test_tiff_nodata_is_outside_the_range():
    pixels = np.where(GRAY == 0, -9999, GRAY.astype(np.float32))
    assert_decodes_to(encode_tiff(pixels, extratags=[(42113, "s", 0, "-9999")]), GRAY)


@pytest.mark.parametrize("image", [GRAY, COLOR], ids=["gray", "color"])
@pytest.mark.parametrize("bit_depth", [12, 16])
@pytest.mark.parametrize("container", ["jp2", "j2k"])
def test_12_bit_jpeg_2000(image, bit_depth, container):
    content = imagecodecs.jpeg2k_encode(
        image.astype(np.uint16) * 16, codecformat=container, bitspersample=bit_depth
    )
    assert_decodes_to(content, image)
    assert decode_image(content).header["bit_depth"] == bit_depth


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_palette_mask_is_read_by_index(tmp_path, suffix):
    indices = GRAY // 100
    mask = Image.fromarray(indices).convert("P")
    mask.putpalette([255, 255, 255, 0, 0, 0, 200, 0, 0])
    mask.save(path := tmp_path / f"mask.{suffix}")
    assert np.array_equal(read_stored_pixels(path), indices)


RAMP_8_BIT = np.arange(4096) // 16
VOI_LUTS = {
    "16-bit": make_lut([4096, 0, 16], (np.arange(4096, dtype="<u2") * 16).tobytes(), "OW"),
    "12 bits declared as 16": make_lut([4096, 0, 16], list(range(4096))),
    "8-bit packed": make_lut([4096, 0, 8], RAMP_8_BIT.astype("u1").tobytes(), "OW"),
    "8-bit in words": make_lut([4096, 0, 8], RAMP_8_BIT.astype("<u2").tobytes(), "OW"),
}


@pytest.mark.parametrize("variant", VOI_LUTS)
def test_voi_lut_encodings(variant):
    # Halved values show that the table, and not the range of the pixels, sets the brightness.
    assert_decodes_to(make_dicom(GRAY_12_BIT // 2, VOILUTSequence=VOI_LUTS[variant]), GRAY // 2)


def test_voi_lut_in_a_functional_group():
    window = make_item(VOILUTSequence=make_lut([4096, 0, 12], list(range(4095, -1, -1))))
    groups = [make_item(FrameVOILUTSequence=[window])]
    assert_decodes_to(make_dicom(GRAY_12_BIT, SharedFunctionalGroupsSequence=groups), 255 - GRAY, 2)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_pixel_padding_range_is_black(photometric):
    pixels, expected = GRAY_12_BIT.copy(), GRAY.copy() if photometric[-1] == "2" else 255 - GRAY
    pixels[:2], pixels[2:4], expected[:4] = 60000, 61000, 0
    padding = {"PixelPaddingValue": 61000, "PixelPaddingRangeLimit": 60000}
    assert_decodes_to(make_dicom(pixels, photometric, **padding), expected)


@pytest.mark.parametrize("slope", [None, "", 0])
def test_empty_rescale_is_the_identity(slope):
    window = {"WindowCenter": 2048, "WindowWidth": 4096}
    content = make_dicom(GRAY_12_BIT, RescaleSlope=slope, RescaleIntercept="", **window)
    assert_decodes_to(content, GRAY)


@pytest.mark.parametrize("syntax", [None, uid.JPEGLSLossless])
def test_unused_high_bits_are_ignored(syntax):
    pixels = GRAY_12_BIT | np.where(GRAY.T.reshape(GRAY.shape) > 200, 0x8000, 0).astype(np.uint16)
    stream = imagecodecs.jpegls_encode(pixels)
    assert_decodes_to(make_dicom(pixels, syntax=syntax, stream=stream, BitsStored=12), GRAY)


@pytest.mark.parametrize("marked_space", ["RGB", "YCbCr"])
def test_lossless_ycbcr_is_converted_once(marked_space):
    ycbcr = np.asarray(Image.fromarray(COLOR).convert("YCbCr"))
    stream = imagecodecs.jpeg8_encode(
        ycbcr, lossless=True, colorspace=marked_space, outcolorspace=marked_space
    )
    assert_decodes_to(make_dicom(ycbcr, "YBR_FULL", uid.JPEGLosslessSV1, stream), COLOR, 2)


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({"AcquisitionDateTime": "20210304221005.5-0500"}, "2021-03-04T22:10:05"),
        ({"AcquisitionDateTime": "20210304+0130"}, "2021-03-04"),
        ({"AcquisitionDateTime": "2021030422+0130"}, "2021-03-04T22:00:00"),
        ({"AcquisitionTime": "2210", "StudyDate": "20210304"}, "2021-03-04T22:10:00"),
        ({"StudyDate": "", "StudyTime": "201105.123456"}, None),
        ({"StudyDate": "20210304", "StudyTime": "000000"}, "2021-03-04"),
        ({"StudyDate": "", "StudyTime": "000000"}, None),
        ({}, None),
    ],
)
def test_dicom_capture_time(elements, expected):
    assert decode_image(make_dicom(GRAY, **elements)).header.get("capture_time") == expected


def test_dicom_time_without_any_date_gives_the_hour():
    assert (
        decode_image(make_dicom(GRAY, StudyDate="", StudyTime="2011")).header["capture_hour"] == 20
    )
