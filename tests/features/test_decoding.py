import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD

import shortcut
from shortcut.features import decoding
from shortcut.features.cache import Cache
from shortcut.features.store import build_feature_store
from shortcut.io.images import read_image
from shortcut.utils.executors import WorkerPool
from shortcut.utils.progress import ignore_progress
from tests.data.replicas import encode_image, make_dicom, write_files
from tests.io.builders import encode_tiff, make_volume, write_frames, write_video

IMAGES = [make_volume(seed, 4)[1] for seed in range(12)]


@pytest.fixture
def build_store(tmp_path):
    with closing(Cache(tmp_path / "cache")) as cache, ThreadPoolExecutor(1) as executor:

        def build_store(root, workers=None, **options):
            data, workers = shortcut.load(root), workers or WorkerPool(executor.submit, 1)
            return build_feature_store(data, [], cache, workers, ignore_progress, **options)

        yield build_store


def get_property(store, name):
    return dict(zip(store.data.images["path"], store.properties[name], strict=True))


def write_images(root, suffix, encode, images):
    for index, image in enumerate(images):
        write_files(root, f"{'ab'[index % 2]}/{index}.{suffix}", content=encode(image))
    return root


@pytest.mark.parametrize(
    ("suffix", "encode", "dtype"),
    [
        ("png", encode_image, np.uint16),
        ("tif", encode_tiff, np.float32),
        ("dcm", make_dicom, np.int16),
    ],
)
def test_classes_keep_their_intensity_difference(tmp_path, build_store, suffix, encode, dtype):
    images = [image.astype(dtype) * (4, 16)[index % 2] for index, image in enumerate(IMAGES)]
    images[3][0, 0] = 30000
    store = build_store(write_images(tmp_path / "data", suffix, encode, images))
    brightness = get_property(store, "brightness")
    subset = store.data.take(store.data.targets[:, 0])
    for index, image in enumerate(IMAGES):
        path = f"{'ab'[index % 2]}/{index}.{suffix}"
        expected = pytest.approx(image.mean() / (4, 1)[index % 2], abs=1)
        assert brightness[path] == expected
        assert read_image(subset.root / path, scales=subset.intensity_scales).mean() == expected


def test_each_source_has_its_own_scale(tmp_path, build_store):
    root = write_images(
        tmp_path / "data", "png", encode_image, [i * np.uint16(257) for i in IMAGES]
    )
    write_images(root, "tif", encode_tiff, [image * np.uint16(4) for image in IMAGES])
    brightness = get_property(build_store(root), "brightness")
    assert brightness["a/0.tif"] == pytest.approx(brightness["a/0.png"], abs=1)


def test_masks_do_not_affect_the_scale(tmp_path):
    for index, image in enumerate(IMAGES):
        name = f"{'ab'[index % 2]}/{index}"
        write_files(tmp_path, f"{name}.png", content=encode_image(image + np.uint16(30000)))
        write_files(tmp_path, f"{name}_mask.png", content=encode_image(image // np.uint16(128)))
    assert list(shortcut.load(tmp_path).intensity_scales.values()) == [(30000, 30255)]


def test_changed_scale_invalidates_cached_results(tmp_path, build_store):
    root = write_images(tmp_path / "data", "png", encode_image, [i * np.uint16(4) for i in IMAGES])
    before = get_property(build_store(root), "brightness")["a/0.png"]
    write_files(root, "b/new.png", content=encode_image(IMAGES[0] * np.uint16(16)))
    store = build_store(root)
    row = store.data.images["path"].tolist().index("a/0.png")
    assert store.properties["brightness"][row] == pytest.approx(before / 4, abs=1)
    assert store.load_image(row).mean() == pytest.approx(before / 4, abs=1)


def write_located_images(root, latitudes):
    for index, latitude in enumerate(latitudes):
        exif = Image.Exif()
        exif.get_ifd(IFD.GPSInfo).update(
            {GPS.GPSLatitude: (latitude, 1, 0), GPS.GPSLongitude: (2, 1, 0)}
        )
        content = encode_image(IMAGES[index], "JPEG", exif=exif)
        write_files(root, f"{'ab'[index % 2]}/{index}.jpg", content=content)
    return root


def read_cached_properties(directory):
    (path,) = directory.glob("cache/*.sqlite")
    with closing(sqlite3.connect(path)) as connection:
        return [
            v for (v,) in connection.execute("SELECT value FROM results WHERE name = 'properties'")
        ]


def test_cache_does_not_depend_on_position_or_patient_id(tmp_path, build_store):
    for name, latitudes in (("x", [10, 20]), ("y", [30, 40])):
        root = write_located_images(tmp_path / name, latitudes)
        write_files(root, "a/scan.dcm", content=make_dicom(IMAGES[5], PatientID=name))
        build_store(root)
    values = read_cached_properties(tmp_path)
    assert (len(values), len(set(values))) == (6, 3)


def test_locations_are_numbered_alike_in_a_cached_run_and_a_deployment_set(tmp_path, build_store):
    root = write_located_images(tmp_path / "data", [10, 20, 10])
    store = build_store(root)
    names = get_property(store, "location")
    assert names["a/0.jpg"] == names["a/2.jpg"] and set(names.values()) == {"area-1", "area-2"}
    assert get_property(build_store(root), "location") == names
    deployment = build_store(write_located_images(tmp_path / "new", [30, 20]), reference=store)
    assert get_property(deployment, "location") == {
        "a/0.jpg": "area-3",
        "b/1.jpg": names["b/1.jpg"],
    }


@pytest.mark.parametrize("is_buffered", [True, False])
def test_each_file_is_opened_once_for_all_its_frames(tmp_path, monkeypatch, is_buffered):
    monkeypatch.setattr(decoding, "_MAX_BUFFERED_BYTES", 2**30 * is_buffered)
    files = [write_frames(tmp_path / f"a.{s}", make_volume(0, 20)) for s in ("mp4", "npy", "dcm")]
    paths = [Path(f"{file}#{index}") for index in range(19, -1, -1) for file in files]
    opened, open_path = [], Path.open
    with closing(Cache(tmp_path / "cache")) as cache, ThreadPoolExecutor(1) as executor:
        monkeypatch.setattr(
            Path, "open", lambda path, mode: opened.append(path) or open_path(path, mode)
        )
        options = decoding.DecodeOptions([], {}, keep_images=True)
        digests = decoding.decode_files(
            paths, options, cache, WorkerPool(executor.submit, 1), ignore_progress
        )
    assert opened == files
    assert len({digest for digest in digests if isinstance(digest, str)}) == 60


def test_frames_are_decoded_on_demand_without_cached_images(tmp_path, build_store):
    for label in "ab":
        write_frames(tmp_path / f"data/{label}/scan.nii", make_volume(ord(label)))
    store = build_store(tmp_path / "data", keep_images=False)
    for row, path in enumerate(store.data.images["path"]):
        expected = read_image(store.data.root / path).astype(int)
        assert np.abs(store.load_image(row) - expected).mean() < 2


def test_file_that_a_cluster_worker_cannot_see_is_unreadable(tmp_path, build_store):
    root = write_images(tmp_path / "data", "png", encode_image, IMAGES * 2)

    class UnmountedExecutor(ThreadPoolExecutor):
        def submit(self, function, jobs):
            return super().submit(function, [(f"{file}.absent", digests) for file, digests in jobs])

    with UnmountedExecutor(1) as remote, ThreadPoolExecutor(1) as local:
        store = build_store(
            root, WorkerPool(remote.submit, 1, local_pool=WorkerPool(local.submit, 1))
        )
    assert len(store.unreadable) == 24 - decoding.BATCH_SIZE
    assert store.unreadable["reason"].str.contains("not visible to the cluster worker").all()


def list_leaks(root):
    report = shortcut.audit(root, quick=True, frames_per_file=3)
    return report, [finding for finding in report.findings if finding.severity == "leak"]


def test_identical_files_with_zero_alpha_match(tmp_path):
    images = [np.dstack([image] * 3 + [image * 0]) for image in IMAGES]
    write_images(tmp_path / "train", "png", encode_image, images)
    write_images(tmp_path / "test", "png", encode_image, images[:2])
    assert [finding.kind for finding in list_leaks(tmp_path)[1]] == ["duplicates"]


@pytest.mark.parametrize("has_copy", [False, True])
def test_rescaled_copy_of_a_volume_is_found(tmp_path, has_copy):
    for seed in range(8):
        split = "train" if seed < 6 else "test"
        write_frames(tmp_path / split / "ab"[seed % 2] / f"{seed}.nii.gz", make_volume(seed))
    if has_copy:
        copy = np.stack([cv2.resize(frame, (96, 72)) for frame in make_volume(0)])
        write_frames(tmp_path / "test/a/copy.nii", copy.astype(np.float32) * 900)
    report, leaks = list_leaks(tmp_path)
    assert [finding.kind for finding in leaks] == ["duplicates"] * has_copy
    assert not report.dataset.has_patient_ids


@pytest.mark.parametrize("follows_label", [False, True])
def test_frame_rate_is_an_acquisition_cue(tmp_path, follows_label):
    for seed in range(40):
        path = tmp_path / "ab"[seed % 2] / f"clip{seed}.mp4"
        path.parent.mkdir(exist_ok=True)
        rate = (25, 30)[seed % 2 if follows_label else seed // 2 % 2]
        write_video(path, make_volume(seed, 4), "mpeg4", rate)
    expected = [("acquisition", "frame_rate")] * follows_label
    assert [(finding.kind, finding.cue) for finding in list_leaks(tmp_path)[1]] == expected
