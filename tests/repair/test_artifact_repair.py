from dataclasses import replace

import cv2
import numpy as np
import pytest

import shortcut
from shortcut.cli.main import main
from shortcut.repair import artifact_repair
from shortcut.repair.artifact_masks import PackedMask
from shortcut.repair.decoys import select_decoy
from shortcut.repair.planning import create_plan
from shortcut.repair.preview import PREVIEW_NAME
from shortcut.transforms.inpainting import rasterize_boxes
from shortcut.transforms.views import FILL_VALUE

POSITIONS = np.random.default_rng(0).integers(6, (106, 76), (20, 2)).tolist()


def get_corner_box(index):
    return 6 + index % 2, 6, 26 + index % 2, 18


def get_moving_box(index):
    x, y = POSITIONS[index]
    return x, y, x + 14, y + 14


def get_brightest_level(workspace):
    return max(pixels.max() for pixels in workspace.read_outputs().values())


def test_static_tag_is_inpainted_in_every_image_including_undetected_ones(workspace):
    finding = workspace.add_marked_images(get_corner_box)
    detected = finding.images[1:]
    boxes = {path: finding.boxes[path] for path in detected}
    workspace.run_audit(replace(finding, images=detected, boxes=boxes))
    plan = workspace.run_repair()
    assert not plan.remaining and plan.balancing.weights is None
    assert get_brightest_level(workspace) < 220
    for changed in workspace.find_changed_pixels().values():
        assert changed[6:18, 7:26].mean() > 0.9 and not changed[30:].any()


def test_moving_tag_is_inpainted_and_unmarked_images_get_decoys_of_equal_area(workspace):
    workspace.run_audit(workspace.add_marked_images(get_moving_box, count=20))
    workspace.run_repair()
    assert get_brightest_level(workspace) < 220
    fractions = workspace.read_log()["inpainted_fraction"]
    is_marked = fractions.index.str.contains("/a/")
    assert fractions.between(0.015, 0.06).all()
    assert fractions[~is_marked].mean() == pytest.approx(fractions[is_marked].mean(), rel=0.15)


def test_faint_watermark_is_segmented_from_the_mean_image(workspace):
    glyphs = np.zeros((96, 128), np.uint8)
    cv2.putText(glyphs, "LA", (40, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.9, 255, 2)

    def draw_image(label, index):
        noisy = workspace.create_image(128, 96) + workspace.rng.normal(0, 12, (96, 128, 1))
        return (noisy + (label == "a") * glyphs[..., None] / 12).clip(0, 255).astype(np.uint8)

    paths = workspace.add_images(draw_image, 24)[:24]
    x, y, width, height = cv2.boundingRect(glyphs)
    boxes = dict.fromkeys(paths, ((x, y, x + width, y + height),))
    workspace.run_audit(workspace.create_finding("artifact", "overlay", paths, boxes=boxes))
    workspace.run_repair()
    for changed in workspace.find_changed_pixels().values():
        assert changed[glyphs > 127].mean() > 0.9


@pytest.mark.parametrize("is_legitimate", [False, True])
def test_note_that_accompanies_a_leak_is_inpainted_unless_legitimate(workspace, is_legitimate):
    leak = workspace.add_marked_images(get_corner_box)
    paths = leak.images[:4]
    for path in paths:
        pixels = cv2.imread(str(workspace.root / path))
        workspace.add_image(path, cv2.rectangle(pixels, (90, 70), (109, 81), (255, 255, 255), -1))
    boxes = dict.fromkeys(paths, ((90, 70, 110, 82),))
    note = workspace.create_finding("artifact", "text", paths, "note", boxes=boxes)
    workspace.run_audit(leak, note, legitimate={"text": "a dose"} if is_legitimate else None)
    workspace.run_repair()
    edited = [path for path, mask in workspace.find_changed_pixels().items() if mask[60:].any()]
    counts = [sum(f"/{label}/" in path for path in edited) for label in "ab"]
    assert counts == ([0, 0] if is_legitimate else [4, 4])


def test_decoys_do_not_touch_the_subject(workspace):
    finding = workspace.add_marked_images(get_moving_box, count=20)
    subject_mask = rasterize_boxes([(30, 20, 100, 76)], (96, 128))
    masks = workspace.add_masks(workspace.list_paths(20), subject_mask)
    workspace.run_audit(finding, masks=masks)
    workspace.run_repair()
    for path, changed in workspace.find_changed_pixels().items():
        assert changed.mean() > 0.01 and ("/a/" in path or not changed[subject_mask].any())


@pytest.mark.parametrize("seed", range(4))
def test_decoy_that_would_erase_a_lesion_is_not_selected(seed):
    image = cv2.circle(np.full((96, 96, 3), 150, np.uint8), (30, 30), 5, (20, 20, 20), -1)
    masks = [rasterize_boxes([(x, 20, x + 20, 40)], image.shape) for x in (20, 21, 22, 60)]
    donors = list(map(PackedMask.from_array, masks))
    assert (select_decoy(image, donors, None, 1e4, np.random.default_rng(seed)) == masks[3]).all()
    assert not select_decoy(image, donors, None, 100, np.random.default_rng(seed)).any()


def test_image_over_the_limit_is_unedited_weighted_and_logged(workspace):
    finding = workspace.add_marked_images(lambda i: get_moving_box(i) if i else (30, 20, 100, 70))
    workspace.run_audit(finding)
    plan, path = workspace.run_repair(), finding.images[0]
    left = workspace.read_log()["artifact_left"].dropna()
    assert left.to_dict() == {path: artifact_repair.TOO_LARGE}
    assert (workspace.output_directory / path).read_bytes() == (workspace.root / path).read_bytes()
    assert any(path in line for line in plan.lines)
    row = workspace.read_table().set_index("path").loc[path]
    assert float(row["balancing_weight"]) < 1 and row["subgroup"] == "marker=yes"


def test_artifact_over_the_whole_subject_stays_and_is_reported(workspace):
    workspace.run_audit(workspace.add_marked_images(lambda index: (20, 10, 110, 90)))
    assert len(workspace.run_repair().remaining) == 1
    assert not any(changed.any() for changed in workspace.find_changed_pixels().values())


def test_decoys_that_remove_class_information_are_not_written(workspace):
    def draw_image(label, index):
        pixels = workspace.create_image(128, 96) // 8 + 100
        pixels[40:54, 50:70] = 255 if label == "a" and index < 10 else 40 if label == "a" else 180
        return pixels

    paths = workspace.add_images(draw_image, 40)
    boxes = dict.fromkeys(paths[:10], ((50, 40, 70, 54),))
    workspace.run_audit(workspace.create_finding("artifact", "marker", paths[:10], boxes=boxes))
    plan = workspace.run_repair()
    assert any(line.startswith("Do not inpaint decoys") for line in plan.lines)
    changed = workspace.find_changed_pixels()
    assert {path for path in changed if changed[path].any()} == set(paths[:10])


@pytest.mark.parametrize(
    ("cue", "options"), [("frame", {}), ("ruler", {"crop": True}), ("ruler", {"artifacts": "crop"})]
)
def test_band_is_cropped_from_every_image(workspace, cue, options):
    workspace.run_audit(workspace.add_marked_images(lambda index: (0, 80, 128, 96), cue))
    workspace.run_repair(**options)
    [shape] = {pixels.shape for pixels in workspace.read_outputs().values()}
    assert 76 <= shape[0] <= 80 and shape[1:] == (128, 3)
    assert get_brightest_level(workspace) < 220


def test_dark_corners_are_cropped_although_their_boxes_reach_the_subject(workspace):
    y, x = np.mgrid[:96, :96]
    aperture = np.hypot(x - 47.5, y - 47.5)[..., None] < 51
    paths = workspace.add_images(
        lambda label, index: workspace.create_image(96, 96) * (aperture | (label == "b"))
    )[:10]
    corners = tuple((x0, y0, x0 + 32, y0 + 32) for x0 in (0, 64) for y0 in (0, 64))
    boxes = dict.fromkeys(paths, corners)
    workspace.run_audit(workspace.create_finding("artifact", "frame", paths, boxes=boxes))
    workspace.run_repair()
    for pixels in workspace.read_outputs().values():
        assert pixels.any(axis=2).all() and min(pixels.shape[:2]) > 55


@pytest.mark.parametrize("strategy", ["crop", "drop", "keep"])
def test_strategies_without_inpainting_leave_the_files_unchanged(workspace, strategy):
    finding = workspace.add_marked_images(lambda index: (56, 40, 72, 56), suffix=".jpg")
    marked = finding.images[:4]
    workspace.run_audit(
        replace(finding, images=marked, boxes={p: finding.boxes[p] for p in marked})
    )
    plan = workspace.run_repair(artifacts=strategy)
    paths = workspace.read_table()["path"]
    assert set(workspace.list_paths(suffix=".jpg")) - set(paths) == (
        set(marked) if strategy == "drop" else set()
    )
    assert bool(plan.remaining) == (strategy != "drop")
    for path in paths:
        assert (workspace.output_directory / path).read_bytes() == (
            workspace.root / path
        ).read_bytes()


def test_dry_run_writes_only_a_preview(workspace, capsys):
    workspace.run_audit(workspace.add_marked_images(get_corner_box))
    arguments = ["fix", workspace.audit_directory, "-o", workspace.output_directory, "--dry-run"]
    assert main(list(map(str, arguments))) == 0
    assert PREVIEW_NAME in capsys.readouterr().out and not workspace.output_directory.exists()
    assert cv2.imread(str(workspace.audit_directory / PREVIEW_NAME)).std() > 10


def test_background_leak_keeps_only_the_subject_and_its_mask(workspace):
    subject_mask = rasterize_boxes([(20, 10, 50, 30)], (48, 64))
    paths = workspace.add_images()
    masks = workspace.add_masks(paths[1:], subject_mask)
    workspace.run_audit(workspace.create_finding("background", "background"), masks=masks)
    assert create_plan(workspace.audit_directory, subject_only=False).remaining
    workspace.run_repair()
    outputs = workspace.read_outputs()
    assert set(outputs) == set(paths[1:])
    for path, pixels in outputs.items():
        original = cv2.imread(str(workspace.root / path))
        assert (pixels == np.where(subject_mask[..., None], original, FILL_VALUE)).all()
    assert shortcut.load(workspace.output_directory).images["masks"].map(len).eq(1).all()
