import pandas as pd
import pytest

import shortcut
from shortcut.exceptions import InputError
from shortcut.repair import selection
from shortcut.repair.planning import create_plan

PATIENT_PATTERN = r"^(\w\d+)"


def test_copies_and_training_images_of_test_patients_are_excluded(workspace):
    workspace.add_images()
    held_out, repeated, mislabeled = (workspace.create_image() for _ in range(3))
    for path, pixels in {
        "train/a/a9_again.png": None,
        "test/a/a20.png": held_out,
        "train/a/a21.png": held_out,
        "train/a/a21_other.png": None,
        "train/b/b22.png": repeated,
        "train/b/b23.png": repeated,
        "train/a/a24.png": mislabeled,
        "train/b/b25.png": mislabeled,
    }.items():
        workspace.add_image(path, pixels)
    workspace.run_audit(group_pattern=PATIENT_PATTERN)
    workspace.run_repair()
    log = workspace.read_log()
    assert log["set_aside"].dropna().to_dict() == {
        "train/a/a9_again.png": selection.GROUP_HELD_OUT,
        "train/a/a21_other.png": selection.GROUP_HELD_OUT,
        "train/a/a21.png": selection.DUPLICATE,
        "train/b/b23.png": selection.DUPLICATE,
        "train/a/a24.png": selection.CONFLICTING_LABELS,
        "train/b/b25.png": selection.CONFLICTING_LABELS,
    }
    assert (log["path"].dropna() == log["path"].dropna().index).all()
    shortcut.verify(shortcut.load(workspace.output_directory))


def test_test_set_that_empties_training_requires_resplit(workspace):
    for label in "ab":
        for index in range(10):
            workspace.add_image(f"train/{label}/{label}{index}_1.png")
            workspace.add_image(f"test/{label}/{label}{index}_2.png")
    workspace.run_audit(group_pattern=PATIENT_PATTERN)
    with pytest.raises(InputError, match="`resplit=True`"):
        create_plan(workspace.audit_directory)
    workspace.run_repair(resplit=True)
    split_sizes = workspace.read_table()["split"].value_counts().to_dict()
    assert split_sizes == {"train": 28, "test": 8, "val": 4}
    shortcut.verify(shortcut.load(workspace.output_directory))


def test_related_images_without_ids_are_written_as_one_group(workspace):
    workspace.add_images()
    pixels = workspace.create_image()
    copies = [workspace.add_image(f"test/a/{name}.png", pixels) for name in ("x", "y")]
    workspace.run_audit()
    report = shortcut.fix(workspace.audit_directory, workspace.output_directory)
    groups = workspace.read_table().set_index("path")["group"]
    assert groups[copies].nunique() == 1 and groups.nunique() == 21
    shortcut.verify(shortcut.load(workspace.output_directory))
    # These groups are not patient IDs, so the second audit cannot rule out shared patients.
    assert next(check.remedy for check in report.checks if check.name == "group_overlap")


def test_images_after_the_outcome_and_unreadable_files_are_logged(workspace):
    paths = workspace.add_images()
    (workspace.root / "train/a/broken.png").write_bytes(b"no image")
    workspace.run_audit(workspace.create_finding("time_order", "outcome date", paths[:1]))
    workspace.run_repair()
    assert set(workspace.read_log()["set_aside"].dropna().index) == {paths[0], "train/a/broken.png"}


def test_new_split_is_temporal_when_time_matters(workspace):
    paths = workspace.add_images()
    days = pd.date_range("2021-01-01", periods=20)[::-1]
    pd.DataFrame({"file": paths, "taken": days}).to_csv(workspace.root / "times.csv", index=False)
    assert "`resplit=True`" in create_plan(workspace.run_audit(time_matters=True)).lines[-1]
    workspace.run_repair(resplit=True)
    new_paths = workspace.read_log()["path"]
    assert set(new_paths[new_paths.str.startswith("test/")].index) == set(paths[:4])


def test_real_x_rays_keep_their_test_set_and_pass_verification(workspace, real_data):
    workspace.root = real_data / "nih"
    workspace.run_audit(group_pattern=r"^(\d{8})")
    workspace.run_repair()
    log = workspace.read_log()
    assert log["path"][log["original_split"] == "test"].str.startswith("test/").all()
    shortcut.verify(shortcut.load(workspace.output_directory))
