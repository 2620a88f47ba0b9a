import subprocess
import sys
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shortcut
from shortcut.exceptions import InputError
from shortcut.repair.output_paths import create_output_stems
from shortcut.repair.planning import create_plan
from shortcut.repair.writing import apply_plan

UNSAFE_NAMES = st.sampled_from(
    ["..", "../x", "/etc", "a\\b", "A", "a", "a.", ".a", "CON", "é" * 200]
)


def read_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in files}


def create_interrupter(interrupted_task, step):
    def raise_interrupt(task, completed, total):
        if task.startswith(interrupted_task) and completed >= step:
            raise KeyboardInterrupt

    return raise_interrupt


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.dictionaries(*[UNSAFE_NAMES | st.text(max_size=3)] * 2, min_size=1, max_size=8))
def test_output_paths_are_distinct_and_inside_the_split(labels_by_stem):
    files, labels = [f"{stem}.jpg" for stem in labels_by_stem], list(labels_by_stem.values())
    stems = create_output_stems(files, ["train"] * len(files), labels)
    assert len({stem.casefold() for stem in stems}) == len(files)
    assert len({PurePosixPath(stem).parent for stem in stems}) == len(set(labels))
    for stem in stems:
        split, *parts = stem.split("/")
        assert (split, len(parts)) == ("train", 2) and "\\" not in stem
        assert all(0 < len(part.encode()) < 250 and part[0] != "." for part in parts)


def test_every_table_column_is_kept_and_the_old_label_is_no_cue(workspace):
    files = [workspace.add_image(f"{index}.jpg") for index in range(60)]
    table = pd.DataFrame({"file": files, "dx": ["../../x", "b"] * 30, "label": list("uuvv") * 15})
    table = table.assign(patient_name=[f"Name {index}" for index in range(60)], dose="0.50")
    table.to_csv(workspace.root / "table.csv", index=False)
    workspace.run_audit(label="dx")
    report = shortcut.fix(workspace.audit_directory, workspace.output_directory)
    assert not [finding for finding in report.findings if finding.severity == "leak"]
    written = workspace.read_table().set_index("original_file").loc[files]
    names = {
        "dx": "label",
        "label": "original_label",
        "patient_name": "patient_name",
        "dose": "dose",
    }
    assert all(written[new].tolist() == table[old].tolist() for old, new in names.items())
    data = shortcut.load(workspace.output_directory)
    assert data.classes == ("../../x", "b") and "original_dx" not in data.columns


def test_repeated_rows_are_kept(workspace):
    paths = workspace.add_images()
    table = pd.DataFrame({"file": paths + paths[:3], "box_x": range(23)})
    table.to_csv(workspace.root / "boxes.csv", index=False)
    workspace.run_audit()
    workspace.run_repair()
    written = workspace.read_table()
    assert {*zip(written["path"], written["box_x"].astype(int), strict=True)} == {
        *table.itertuples(index=False, name=None)
    }
    assert len(shortcut.load(workspace.output_directory)) == 20


@pytest.mark.parametrize("task", ["regression", "unlabelled"])
def test_data_without_classes_has_no_class_directories(workspace, task):
    files = [workspace.add_image(f"{index}.png") for index in range(40)]
    ages = np.linspace(20.5, 80, 40).round(2)
    if task == "regression":
        pd.DataFrame({"file": files, "label": ages}).to_csv(workspace.root / "t.csv", index=False)
    workspace.run_audit(task=task)
    report = shortcut.fix(workspace.audit_directory, workspace.output_directory)
    table = workspace.read_table()
    assert report.dataset.task == task and report.dataset.images == 40
    assert table["path"].str.fullmatch(r"(train|val|test)/\d+\.png").all()
    assert task == "unlabelled" or sorted(table["label"].astype(float)) == ages.tolist()


def test_yolo_boxes_follow_the_crop(workspace):
    paths = [f"images/{'val' if row % 5 == 0 else 'train'}/{row}.png" for row in range(20)]
    for row, path in enumerate(paths):
        workspace.add_image(path, workspace.create_image(100, 100))
        label_path = (workspace.root / path.replace("images", "labels")).with_suffix(".txt")
        label_path.parent.mkdir(parents=True, exist_ok=True)
        label_path.write_text(f"{row % 2} 0.5 0.4 0.2 0.2\n")
    (workspace.root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [a, b]")
    boxes = dict.fromkeys(paths[::2], ((0, 80, 100, 100),))
    workspace.run_audit(workspace.create_finding("artifact", "frame", paths[::2], boxes=boxes))
    report = shortcut.fix(workspace.audit_directory, workspace.output_directory)
    assert report.dataset.task == "detection" and report.dataset.splits == {"train": 16, "val": 4}
    [label_path] = workspace.output_directory.rglob("2.txt")
    assert np.loadtxt(label_path).tolist() == pytest.approx([0, 0.5, 0.5, 0.2, 0.25])


def test_output_that_is_not_empty_or_is_inside_the_originals_is_refused(workspace):
    workspace.add_images()
    plan = create_plan(workspace.run_audit())
    with pytest.raises(InputError, match="inside the originals"):
        apply_plan(plan, workspace.root / "new")
    with pytest.raises(InputError, match="not empty"):
        apply_plan(plan, workspace.audit_directory)


def test_original_that_changed_since_the_audit_is_refused(workspace):
    paths = workspace.add_images()
    plan = create_plan(workspace.run_audit())
    workspace.add_image(paths[3])
    with pytest.raises(InputError, match=r"a3\.png has changed since the audit"):
        create_plan(workspace.audit_directory)
    with pytest.raises(InputError, match=r"a3\.png has changed since the audit"):
        apply_plan(plan, workspace.output_directory)
    assert not workspace.output_directory.exists()


@pytest.mark.parametrize("output_exists", [False, True])
def test_interrupted_run_resumes_and_gives_the_same_files(workspace, tmp_path, output_exists):
    workspace.add_images()
    plan, output = create_plan(workspace.run_audit()), workspace.output_directory
    if output_exists:
        output.mkdir()
    with pytest.raises(KeyboardInterrupt):
        apply_plan(plan, output, create_interrupter("Writing", 5))
    assert not list(output.glob("[!.]*"))
    steps = []
    apply_plan(plan, output, lambda task, completed, total: steps.append(completed))
    assert steps == list(range(6, 21))
    assert read_files(output) == read_files(apply_plan(plan, tmp_path / "uninterrupted"))


def test_run_that_is_interrupted_in_its_audit_resumes_once(workspace):
    workspace.add_images()
    directories = workspace.run_audit(), workspace.output_directory
    with pytest.raises(KeyboardInterrupt):
        shortcut.fix(*directories, progress=create_interrupter("Reading", 1))
    with pytest.raises(InputError, match="not empty"):
        shortcut.fix(*directories, resplit=True)
    assert shortcut.fix(*directories).dataset.images == 20
    with pytest.raises(InputError, match="not empty"):
        shortcut.fix(*directories)


def test_killed_run_changes_no_original_and_another_plan_deletes_its_files(workspace, tmp_path):
    workspace.add_images()
    originals = read_files(workspace.root)
    code = (
        "import os, sys\n"
        "from shortcut.repair.planning import create_plan\n"
        "from shortcut.repair.writing import apply_plan\n"
        "apply_plan(create_plan(sys.argv[1]), sys.argv[2], lambda _, n, m: n < 5 or os._exit(9))"
    )
    command = [sys.executable, "-c", code, workspace.run_audit(), workspace.output_directory]
    assert subprocess.run(command).returncode == 9 and not workspace.output_directory.exists()
    assert list(tmp_path.glob(".repaired.*.partial/train/a/*.png"))
    workspace.run_repair(resplit=True)
    assert not list(tmp_path.glob(".repaired.*")) and read_files(workspace.root) == originals
    assert len(list(workspace.output_directory.glob("*/*/*.png"))) == 20


def test_a_superseded_path_column_is_not_the_file_column(make_study, tmp_path):
    root = make_study(count=20)
    paths = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.[jp][pn]g"))
    table = pd.DataFrame({"original_image": paths[::-1], "path": paths, "age": range(20)})
    table.to_csv(tmp_path / "images.csv", index=False)
    data = shortcut.load(root, table=tmp_path / "images.csv")
    assert "with the file in 'path'" in " ".join(data.inferred)
