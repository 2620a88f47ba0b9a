"""IDs and sequences in file names, from parsing to the finding and the split."""

import shlex

import numpy as np
import pytest
from PIL import Image

import shortcut
from shortcut.checks import CheckSkipped, group_overlap
from shortcut.config import Settings
from shortcut.utils.hashing import hash_values
from tests.matching.scenes import create_noise, create_scene

SUBJECT_COUNT, IMAGES_PER_SUBJECT = 24, 6


def create_tile(subject, index):
    """Create tiles that share their subject's stain, and no geometry."""
    stain = np.random.default_rng(subject).uniform(0.6, 1, 3)
    tissue = create_noise(np.random.default_rng([subject, index]), 10, (24, 24))
    return ((170 + 25 * tissue)[..., None] * stain).clip(0, 255).astype(np.uint8)


def create_slice(subject, index):
    """Create slices that resemble their neighbors, and the same index of every other subject."""
    seeds = [100 * subject + index + step for step in range(3)] + [9000 + index]
    return np.mean([create_scene(seed, 12, (24, 24)) for seed in seeds], axis=0).astype(np.uint8)


def create_unrelated(subject, index):
    return create_scene(100 * subject + index, 12, (24, 24))


def name_tile(subject, index):
    patient = f"{13 + subject % 2}-{9001 + subject // 2}{'AB' * (subject // 2 % 2)}"
    return f"SOB_M_{('DC', 'LC', 'MC')[subject % 3]}-{patient}-{(40, 400)[index % 2]}-{index:03}"


def name_scan(subject, index):
    return f"scan-{4114 + subject}-{index}"


def name_export(subject, index):
    match, digest = f"a{hash_values(subject)[:5]}1", hash_values(subject, index)[:32]
    return f"{match}_{index // 3}_{index % 3}_png.rf.{digest}"


def name_frame(subject, index):
    return f"frame{subject * IMAGES_PER_SUBJECT + index}"


@pytest.fixture
def write_images(tmp_path):
    def write(create_image, create_name, by_subject=False):
        subject_by_path = {}
        for subject, index in np.ndindex(SUBJECT_COUNT, IMAGES_PER_SUBJECT):
            is_test = subject >= 16 if by_subject else (subject + index) % 3 == 0
            directory = f"{('train', 'test')[is_test]}/{'ab'[subject // 4 % 2]}"
            path = f"{directory}/{create_name(subject, index)}.png"
            (tmp_path / "data" / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(create_image(subject, index)).save(tmp_path / "data" / path)
            subject_by_path[path] = subject
        return tmp_path / "data", subject_by_path

    return write


@pytest.fixture
def find_overlap(open_context):
    def run_check(root):
        context = open_context(shortcut.load(root), Settings(mode="quick"))
        try:
            return list(group_overlap.SPEC.run(context).findings)
        except CheckSkipped:
            return []

    return run_check


@pytest.mark.parametrize(
    ("create_image", "create_name", "expected_pattern"),
    [
        (create_tile, name_tile, r"^SOB_M_[A-Z]+-(\d+-[A-Z0-9]+)-"),
        (create_slice, name_scan, r"^scan-(\d+)-"),
        (create_tile, name_export, r"^([a-z0-9]+)_"),
        (
            create_slice,
            lambda subject, index: f"vid{subject}frame{index}",
            r"^([A-Za-z]+\d+)[A-Za-z]+\d*\.\w+$",
        ),
    ],
)
def test_pixels_select_the_id_field(
    write_images, find_overlap, create_image, create_name, expected_pattern
):
    root, _ = write_images(create_image, create_name)
    (finding,) = find_overlap(root)
    assert finding.severity == "leak"
    assert shlex.split(finding.remedy.split("`")[1]) == ["--group-pattern", expected_pattern]
    groups = shortcut.load(root, group_pattern=expected_pattern).images["group"]
    assert groups.nunique() == SUBJECT_COUNT


@pytest.mark.parametrize("create_name", [name_tile, name_scan, name_export, name_frame])
def test_split_by_subject_raises_nothing(write_images, find_overlap, create_name):
    assert not find_overlap(write_images(create_slice, create_name, by_subject=True)[0])


@pytest.mark.parametrize("create_name", [name_tile, name_scan, name_export, name_frame])
def test_names_alone_raise_nothing(write_images, find_overlap, create_name):
    assert not find_overlap(write_images(create_unrelated, create_name)[0])


@pytest.mark.parametrize(("prefix", "expected_severity"), [("frame", "leak"), ("IMG_", "suspect")])
def test_running_numbers_are_reported(write_images, find_overlap, prefix, expected_severity):
    root, _ = write_images(create_slice, lambda *args: name_frame(*args).replace("frame", prefix))
    (finding,) = find_overlap(root)
    assert (finding.cue, finding.severity) == ("consecutive frames", expected_severity)


@pytest.mark.parametrize(
    ("create_name", "expected_warning"),
    [(name_scan, "confirm the IDs of `--group-pattern"), (name_frame, "cannot be called patient")],
)
def test_split_keeps_inferred_groups_together(write_images, create_name, expected_warning):
    root, subject_by_path = write_images(create_slice, create_name)
    with pytest.warns(UserWarning, match=expected_warning):
        images = shortcut.split(root, quick=True).images
    assert images.groupby(images["path"].map(subject_by_path))["split"].nunique().max() == 1
