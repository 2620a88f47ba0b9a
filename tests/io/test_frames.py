import pickle
import tracemalloc
from functools import partial

import av
import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import encaps, uid

from shortcut.io.formats import hash_sample, remove_image_suffix, split_frame_name
from shortcut.io.image_file import NoPixelDataError, UnreadableImageError
from shortcut.io.images import (
    count_frames,
    iterate_stored_pixels,
    read_header,
    read_image,
    read_stored_pixels,
)
from shortcut.utils.hashing import hash_content
from tests.data.replicas import make_dicom
from tests.io.builders import (
    compute_error,
    encode_tiff,
    make_volume,
    write_frames,
    write_nifti,
    write_video,
)

VOLUME = make_volume(0)
LOSSLESS_SUFFIXES = ["nii", "nii.gz", "npy", "npz", "tif", "dcm"]
SUFFIXES = [*LOSSLESS_SUFFIXES, "gif", "mp4", "mov", "mkv", "avi", "mpg", "webm"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_frame_name_selects_that_frame(tmp_path, suffix):
    path = write_frames(tmp_path / f"a.{suffix}", VOLUME)
    assert count_frames(path) == len(VOLUME)
    for index in (0, 4, 6, 11):
        errors = [compute_error(read_image(f"{path}#{index}"), frame) for frame in VOLUME]
        assert np.argmin(errors) == index and errors[index] < 4
    with pytest.raises(UnreadableImageError, match="no frame 12"):
        read_image(f"{path}#12")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "mpg", "avi"])
def test_video_frames_are_equal_in_any_read_order(tmp_path, suffix):
    path = write_frames(tmp_path / f"a.{suffix}", make_volume(0, 30))
    with av.open(path) as container:
        expected = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode()])
    indices = [29, 3, 4, 17, 17, 10, 0, 26]
    assert np.array_equal(list(iterate_stored_pixels(path, indices)), expected[indices])


@pytest.mark.parametrize("suffix", LOSSLESS_SUFFIXES)
def test_stored_pixels_are_unscaled(tmp_path, suffix):
    labels = (VOLUME // 100).astype(np.int16)
    frames = np.stack(list(iterate_stored_pixels(write_frames(tmp_path / f"a.{suffix}", labels))))
    assert frames.dtype == np.int16 and np.array_equal(frames, labels)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_truncated_multi_frame_file_is_unreadable(tmp_path, suffix):
    path = write_frames(tmp_path / f"a.{suffix}", VOLUME)
    path.write_bytes(path.read_bytes()[:400])
    with pytest.raises(UnreadableImageError):
        read_image(f"{path}#11")


@pytest.mark.parametrize("suffix", ["nii.gz", "npy"])
def test_volume_is_invariant_to_intensity_units(tmp_path, suffix):
    path = write_frames(tmp_path / f"a.{suffix}", VOLUME.astype(np.float32) * 4000 - 77)
    assert compute_error(read_image(f"{path}#5"), VOLUME[5]) < 1


def test_slices_of_a_volume_share_one_scale(tmp_path):
    frames = np.stack([VOLUME[0] / 4, VOLUME[0]]).astype(np.float32)
    path = write_frames(tmp_path / "a.nii", frames)
    assert compute_error(read_image(f"{path}#0"), frames[0]) < 1


def test_four_dimensional_nifti_uses_its_first_volume(tmp_path):
    voxels = np.random.default_rng(0).random((20, 16, 5, 3), np.float32)
    nibabel.Nifti2Image(voxels, np.eye(4)).to_filename(tmp_path / "a.nii.gz")
    assert count_frames(tmp_path / "a.nii.gz") == 5
    assert np.array_equal(read_stored_pixels(tmp_path / "a.nii.gz#4"), np.rot90(voxels[:, :, 4, 0]))


@pytest.mark.parametrize(
    ("shape", "frame_count", "frame_shape"),
    [
        ((20, 30), 1, (20, 30)),
        ((1, 20, 30), 1, (20, 30)),
        ((20, 30, 3), 1, (20, 30, 3)),
        ((3, 20, 30), 1, (20, 30, 3)),
        ((9, 20, 30), 9, (20, 30)),
        ((20, 20, 9), 9, (20, 20)),
        ((9, 20, 30, 3), 9, (20, 30, 3)),
        ((9, 3, 20, 30), 9, (20, 30, 3)),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_array_axes_are_inferred(tmp_path, shape, frame_count, frame_shape, order):
    array = np.asarray(np.random.default_rng(0).random(shape), order=order)
    np.save(tmp_path / "a.npy", array)
    frames = np.stack(list(iterate_stored_pixels(tmp_path / "a.npy")))
    assert frames.shape == (frame_count, *frame_shape)
    assert frames.sum() == pytest.approx(array.sum())
    assert read_image(tmp_path / "a.npy").shape == (*frame_shape[:2], 3)


def test_object_array_is_never_unpickled(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.full((20, 20), {}, object), allow_pickle=True)
    monkeypatch.setattr(pickle, "load", pytest.fail)
    with pytest.raises(NoPixelDataError, match="not numeric"):
        read_image(tmp_path / "a.npy")


def test_playlist_does_not_open_another_file(tmp_path):
    write_frames(tmp_path / "other.mp4", VOLUME)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(UnreadableImageError):
        read_image(tmp_path / "a.mp4")


def test_tiff_channel_pages_are_bands_of_one_frame(tmp_path):
    stack = np.stack([VOLUME, 255 - VOLUME, VOLUME // 2], axis=1)
    (tmp_path / "a.tif").write_bytes(encode_tiff(stack, imagej=True, metadata={"axes": "ZCYX"}))
    assert count_frames(tmp_path / "a.tif") == len(VOLUME)
    assert compute_error(read_image(tmp_path / "a.tif#7"), np.moveaxis(stack[7], 0, 2)) == 0


@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.RLELossless, "deflated"])
def test_compressed_multi_frame_dicom(tmp_path, syntax):
    dataset = pydicom.dcmread(write_frames(tmp_path / "a.dcm", VOLUME))
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax == "deflated":
        dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    else:
        encode = partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True)
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.PixelData = encaps.encapsulate(list(map(encode, VOLUME)), has_bot=False)
    dataset.save_as(tmp_path / "b.dcm", enforce_file_format=True)
    assert np.array_equal(list(iterate_stored_pixels(tmp_path / "b.dcm", [9, 2])), VOLUME[[9, 2]])


@pytest.mark.parametrize("suffix", LOSSLESS_SUFFIXES)
def test_reading_one_frame_does_not_load_the_file(tmp_path, suffix):
    frames = np.broadcast_to(np.tile(VOLUME[0], (2, 2)).astype(np.int16), (1000, 96, 128))
    path = write_frames(tmp_path / f"a.{suffix}", np.array(frames))
    read_image(write_frames(tmp_path / f"imports.{suffix}", VOLUME))
    tracemalloc.start()
    try:
        read_image(f"{path}#900")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < frames.nbytes / 4


def test_acquisition_header_fields(tmp_path):
    write_video(tmp_path / "a.mp4", VOLUME, rate=30)
    write_video(tmp_path / "a.mov", VOLUME, "mpeg4")
    write_nifti(tmp_path / "a.nii", VOLUME, spacing=(0.5, 0.5, 3))
    (tmp_path / "a.dcm").write_bytes(make_dicom(VOLUME, FrameTime=20))
    expected = {
        "a.mp4": {"container": "mp4", "codec": "h264", "frame_rate": 30},
        "a.mov": {"container": "mov", "codec": "mpeg4", "frame_rate": 25},
        "a.nii": {"pixel_spacing": 0.5, "slice_spacing": 3, "slice_count": 12},
        "a.dcm": {"frame_rate": 50},
    }
    for name, fields in expected.items():
        assert read_header(tmp_path / name).items() >= fields.items()


def test_frames_have_distinct_digests(tmp_path):
    path = write_frames(tmp_path / "a.npy", VOLUME)
    assert hash_sample(path) == hash_content(path.read_bytes())
    assert len({hash_sample(f"{path}{frame}") for frame in ("", "#0", "#1")}) == 3


def test_number_sign_inside_a_name_is_not_a_frame_index():
    assert split_frame_name("lot#4/a#2.png") == ("lot#4/a#2.png", None)
    assert remove_image_suffix("sample#2") == "sample#2"
