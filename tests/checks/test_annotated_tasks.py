"""Audits of detection datasets."""

import cv2
import numpy as np
import pytest

import shortcut
from shortcut.checks.background import check_background
from shortcut.matching.search import create_empty_pairs
from tests.data.replicas import encode_image, write_files

COLORS = ((200, 30, 30), (30, 120, 30))


def write_scenes(root, class_indices, *, tinted=False, sized=False):
    """Write a YOLO dataset with one square per image, or none for the class index -1."""
    rng = np.random.default_rng(0)
    for number, index in enumerate(class_indices):
        image = rng.integers(170, 200, (64, 64, 3), dtype=np.uint8)
        image[..., 2] -= np.uint8(90 * (index > 0 if tinted else rng.random()))
        x, y, radius = *rng.integers(24, 40, 2), 16 if sized and index else 8
        line = ""
        if index >= 0:
            image[y - radius : y + radius, x - radius : x + radius] = COLORS[index]
            line = f"{index} {x / 64} {y / 64} {radius / 32} {radius / 32}"
        write_files(root, f"images/{number:03}.png", content=encode_image(image))
        write_files(root, f"labels/{number:03}.txt", content=line)
    return write_files(root, "data.yaml", content="names: [red, green]")


@pytest.mark.parametrize(
    ("class_indices", "options", "expected"),
    [
        ((0, 1), {"tinted": True}, ["suspect"]),
        ((1, -1), {"tinted": True}, ["suspect"]),
        ((0, 1), {"sized": True}, ["note"]),
        ((0, 1), {}, []),
        ((1, -1), {}, []),
    ],
)
def test_background_check_hides_the_objects(
    tmp_path, open_context, class_indices, options, expected
):
    data = shortcut.load(write_scenes(tmp_path / "data", class_indices * 60, **options))
    result = check_background(open_context(data, pairs=create_empty_pairs()))
    assert [finding.severity for finding in result.findings] == expected
    assert "outside the masks" in result.coverage


@pytest.mark.parametrize(("is_occluded", "severity"), [(True, "suspect"), (False, "leak")])
def test_overlay_that_objects_cover_is_no_leak(tmp_path, is_occluded, severity):
    rng = np.random.default_rng(0)
    for number in range(120):
        index = number % 2
        image = rng.normal(120, 8, (128, 128, 1)).repeat(3, 2).astype(np.uint8)
        if index:
            cv2.putText(image, "lab 4", (8, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (160,) * 3)
        center = 0.2 if is_occluded and not index else 0.7
        write_files(tmp_path, f"images/{number:03}.png", content=encode_image(image))
        write_files(tmp_path, f"labels/{number:03}.txt", content=f"{index} {center} {center} .3 .3")
    report = shortcut.audit(tmp_path, quick=True)
    assert [each.severity for each in report.findings if each.kind == "artifact"] == [severity]


def test_class_on_every_annotated_image_is_not_tested(tmp_path):
    root = write_scenes(tmp_path, [0] * 40)
    for number in range(40):  # these differ in format and brightness, and nobody annotated them
        pixels = np.random.default_rng(number).integers(0, 60, (64, 64, 3), dtype=np.uint8)
        write_files(root, f"extra/{number}x.jpg", content=encode_image(pixels, "JPEG"))
    report = shortcut.audit(root, quick=True)
    assert report.dataset.task == "detection" and not report.findings
    (status,) = (check for check in report.checks if check.name == "acquisition")
    assert status.reason == "No label differs between the images."
