from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

from shortcut.checks.artifact import check_artifacts
from shortcut.config import Settings
from shortcut.data.loading import load
from shortcut.matching.search import create_empty_pairs

PER_CLASS = 50
WHITE, BLACK = (255, 255, 255), (0, 0, 0)


def create_background(rng, width, height):
    clouds = cv2.resize(rng.normal(0, 22, (5, 6, 1)), (width, height), interpolation=2)
    grain = rng.normal(0, 3, (height, width, 1))
    return (clouds[..., None] + grain + (90, 130, 110)).clip(0, 255).astype(np.uint8)


def draw_ruler(image, rng):
    x, y = rng.integers(10, 70), rng.integers(20, 120)
    cv2.line(image, (x, y), (x + 100, y), BLACK)
    for step in range(21):
        cv2.line(image, (x + 5 * step, y), (x + 5 * step, y + (6 if step % 5 else 11)), BLACK)
    return x, y, x + 101, y + 12


def make_tag_drawer(letter, fixed=False):
    def draw_tag(image, rng):
        x, y = (20, 20) if fixed else (rng.integers(5, 150), rng.integers(5, 120))
        cv2.rectangle(image, (x, y), (x + 35, y + 29), WHITE, -1)
        cv2.putText(image, letter, (x + 10, y + 23), cv2.FONT_HERSHEY_SIMPLEX, 0.8, BLACK, 2)
        return x, y, x + 36, y + 30

    return draw_tag


def draw_watermark(image, rng):
    """Faint, and anchored at the bottom right corner."""
    height, width = image.shape[:2]
    inked = image.copy()
    for radius in (8, 15, 22):
        cv2.circle(inked, (width - 35, height - 35), radius, WHITE, 2)
    cv2.addWeighted(inked, 0.18, image, 0.82, 0, image)
    return width - 58, height - 58, width - 11, height - 11


def draw_bars(image, rng):
    image[:18] = image[-18:] = 0
    return 0, 0, image.shape[1], 18


def draw_leaf_spots(image, rng):
    spots = np.zeros(image.shape[:2], np.float32)
    for x, y in rng.integers(10, 150, (25, 2)):
        cv2.circle(spots, (x, y), int(rng.integers(2, 6)), 1, -1)
    spots = cv2.GaussianBlur(spots, (0, 0), 1.5)[..., None]
    image[:] = image * (1 - spots) + spots * (30, 70, 120)


@pytest.fixture
def run_check(tmp_path, open_context):
    """Runs the check on two classes, each given as (draw, fraction). Returns the true boxes too."""

    def write_and_check(sick, well, mode="default", heights=(160,), zoom=1):
        rng, truth = np.random.default_rng(0), {}
        for label, (draw, fraction) in {"sick": sick, "well": well}.items():
            (tmp_path / "data" / label).mkdir(parents=True)
            for number in range(PER_CLASS):
                path, image = (
                    f"{label}/{number}.png",
                    create_background(rng, 192, rng.choice(heights)),
                )
                if number < fraction * PER_CLASS and (box := draw(image, rng)):
                    truth[path] = zoom * np.array(box)
                cv2.imwrite(tmp_path / "data" / path, cv2.resize(image, None, fx=zoom, fy=zoom))
        settings, data = Settings(mode=mode), load(tmp_path / "data")
        context = open_context(data, settings, create_empty_pairs())
        result = check_artifacts(context)
        findings = [finding.to_finding(context.paths) for finding in result.findings]
        return replace(result, findings=findings, columns=context.artifacts.scores), truth

    return write_and_check


def compute_box_recall(finding, truth, tolerance=6):
    """The fraction of marked images that have a box with every edge near the true one."""
    return np.mean(
        [
            any(np.abs(box - true).max() <= tolerance for box in finding.boxes.get(path, ()))
            for path, true in truth.items()
        ]
    )


def test_a_ruler_that_follows_the_label_is_a_leak(run_check):
    result, truth = run_check((draw_ruler, 0.7), (draw_ruler, 0.1))
    (finding,) = result.findings
    assert (finding.cue, finding.severity, finding.label) == ("ruler", "leak", "sick")
    assert finding.summary == "A ruler is in 70% of sick and 10% of well images."
    assert set(finding.images) == set(finding.boxes) == set(truth)
    assert compute_box_recall(finding, truth) > 0.9
    assert [exhibit.type for exhibit in finding.exhibits] == ["chart", "gallery", "gallery"]
    assert set(result.columns) == {"ruler", "text", "marker", "ink", "frame"}
    assert (result.columns["ruler"] > 0.5).sum() == len(truth)


def test_a_ruler_in_every_class_alike_is_a_note_with_its_count(run_check):
    (finding,) = run_check((draw_ruler, 0.5), (draw_ruler, 0.5))[0].findings
    assert (finding.cue, finding.severity, finding.label) == ("ruler", "note", None)
    assert "50 of 100" in finding.summary


def test_spots_on_one_class_are_no_artifact(run_check):
    assert not run_check((draw_leaf_spots, 1), (draw_leaf_spots, 0))[0].findings


@pytest.mark.parametrize(("mode", "fixed"), [("default", False), ("quick", True)])
def test_tags_on_every_image_are_told_apart_by_their_letter(run_check, mode, fixed):
    (finding,) = run_check(
        (make_tag_drawer("A", fixed), 1), (make_tag_drawer("B", fixed), 1), mode
    )[0].findings
    assert finding.severity == "leak"
    table = pd.crosstab(np.array(finding.levels), np.array([path[:4] for path in finding.images]))
    assert table.shape == (2, 2)
    assert table.max(axis=1).sum() >= 95


def test_one_tag_on_every_image_is_only_a_note(run_check):
    (finding,) = run_check((make_tag_drawer("A"), 1), (make_tag_drawer("A"), 1))[0].findings
    assert finding.severity == "note"


def test_a_mark_that_both_detectors_see_is_one_finding_with_one_box_each(run_check):
    result, truth = run_check(
        (make_tag_drawer("A", fixed=True), 0.7), (make_tag_drawer("A", fixed=True), 0.1)
    )
    (finding,) = result.findings
    assert finding.cue == "marker"
    assert {len(boxes) for boxes in finding.boxes.values()} == {1}
    assert compute_box_recall(finding, truth) == 1


def test_a_faint_overlay_is_boxed_in_original_pixels_whatever_the_shape(run_check):
    result, truth = run_check(
        (draw_watermark, 0.7), (draw_watermark, 0.1), "quick", (120, 144, 170), zoom=3
    )
    (finding,) = result.findings
    assert (finding.cue, finding.severity) == ("overlay", "leak")
    assert set(finding.images) == set(truth)
    assert compute_box_recall(finding, truth, tolerance=12) > 0.9


def test_quick_finds_frames_and_says_what_it_left_out(run_check):
    result, truth = run_check((draw_bars, 0.7), (draw_bars, 0.1), "quick")
    (finding,) = result.findings
    assert finding.summary == "A frame of bars is in 70% of sick and 10% of well images."
    assert compute_box_recall(finding, truth) == 1
    assert "ink were not searched for" in result.coverage
    assert set(result.columns) == {"frame"}
