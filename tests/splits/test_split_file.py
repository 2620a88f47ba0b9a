import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pydicom import Dataset as DicomDataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

import shortcut
from shortcut.cli.main import main
from shortcut.io.pseudonyms import pseudonymize_id
from shortcut.io.tables import read_table


def run_split(data, output, *options):
    return main(["split", str(data), "-o", str(output), "--no-related", *map(str, options)])


def write_images(root, labels):
    """Write an image per label, two per patient, with labels.csv. Return that table."""
    root.mkdir(exist_ok=True)
    table = pd.DataFrame({"path": [f"{row}.png" for row in range(len(labels))], "label": labels})
    for row, path in enumerate(table["path"]):
        Image.new("L", (8, 8), row).save(root / path)
    table = table.assign(group=table.index // 2)
    table.to_csv(root / "labels.csv", index=False)
    return table


def write_dicom_files(root, patients, visit=0):
    for patient in patients:
        dicom = DicomDataset()
        dicom.set_pixel_data(np.full((8, 8), patient + visit, np.uint8), "MONOCHROME2", 8)
        dicom.PatientID, dicom.SOPClassUID = str(7700100 + patient), SecondaryCaptureImageStorage
        dicom.StudyInstanceUID = generate_uid()
        path = root / "ab"[patient % 2] / f"{patient}-{visit}.dcm"
        path.parent.mkdir(parents=True, exist_ok=True)
        dicom.save_as(path, enforce_file_format=True)


def count_splits_per_patient(table):
    return table.groupby(table["path"].str.extract(r"(\d+)-")[0])["split"].nunique().max()


def test_only_a_split_file_that_is_not_an_input_is_replaced(tmp_path):
    root, output = tmp_path / "data", tmp_path / "splits.csv"
    table = write_images(root, ["a", "a", "b", "b"] * 6)
    table.assign(split="train").to_csv(root / "labels.csv", index=False)
    table.assign(age=1, split="train").to_csv(tmp_path / "other.csv", index=False)
    (tmp_path / "link.csv").symlink_to(root / "labels.csv")
    (tmp_path / "notes.txt").write_text("notes")
    assert run_split(root, output) == run_split(root, output, "--seed", 1) == 0

    for path, options in [
        (root / ".." / "data" / "labels.csv", []),
        (tmp_path / "link.csv", []),
        (tmp_path / "other.csv", []),
        (tmp_path / "notes.txt", []),
        (root / "0.png", []),
        (output, ["--earlier", output]),
    ]:
        content = path.read_bytes()
        assert run_split(root, path, *options) == 2
        assert path.read_bytes() == content


def test_dicom_patients_stay_in_one_split_and_their_ids_are_not_written(tmp_path, capsys):
    root, first, second = tmp_path / "data", tmp_path / "first.csv", tmp_path / "second.csv"
    for visit in (1, 2):
        write_dicom_files(root, range(12), visit)
    assert run_split(root, first) == 0
    assert count_splits_per_patient(read_table(first)) == 1
    assert "7700100" not in first.read_text()
    assert pseudonymize_id("7700100") not in first.read_text()

    write_dicom_files(root, range(16), visit=0)
    assert run_split(root, second, "--earlier", first, "--seed", 5) == 0
    assert count_splits_per_patient(pd.concat(map(read_table, (first, second)))) == 1

    for path in root.glob("a/0-[12].dcm"):
        path.unlink()
    assert run_split(root, second, "--earlier", first) == 0
    assert "no file of 1 patient" in capsys.readouterr().out


def test_an_earlier_file_with_id_digests_applies_to_new_files(tmp_path):
    write_dicom_files(tmp_path / "data", range(12))
    earlier = pd.DataFrame({"path": [f"old/{patient}-9.dcm" for patient in range(12)]}).assign(
        group=[pseudonymize_id(str(7700100 + patient)) for patient in range(12)],
        split=["train", "val", "test"] * 4,
    )
    earlier.to_csv(tmp_path / "earlier.csv", index=False)
    output = tmp_path / "splits.csv"
    assert run_split(tmp_path / "data", output, "--earlier", tmp_path / "earlier.csv") == 0
    assert count_splits_per_patient(pd.concat([earlier, read_table(output)])) == 1


@pytest.mark.parametrize("labels", [["+ve", "-ve"], ["road|water", "haze"]])
def test_labels_are_read_back_unchanged(tmp_path, labels):
    table = write_images(tmp_path / "data", np.repeat(labels, 12))
    assert run_split(tmp_path / "data", tmp_path / "splits.csv") == 0
    data = shortcut.load(tmp_path / "data", table=tmp_path / "splits.csv")
    assert dict(data.images[["path", "label"]].values) == dict(table[["path", "label"]].values)


def test_frames_of_a_file_stay_in_one_split():
    table = pd.DataFrame({"path": [f"{row // 5}.mp4#{row % 5}" for row in range(50)]})
    with pytest.warns(UserWarning, match="no patient IDs"):
        splits = shortcut.split(table).images["split"]
    assert splits.groupby(table.index // 5).nunique().max() == 1


def test_split_takes_the_reading_keywords():
    table = pd.DataFrame({"file": [f"{'xy'[row // 20]}/{row}.png" for row in range(40)]})
    table = table.assign(mouse=table.index // 4)
    images = shortcut.split(table, group="mouse", hold_out="folder:1=y", val=0).images
    assert images["split"].tolist() == ["train"] * 20 + ["test"] * 20
    with pytest.raises(shortcut.InputError, match="already loaded: pass group"):
        shortcut.split(shortcut.load(table), group="mouse")


def test_verify_checks_the_ids_of_rows_without_a_file(tmp_path):
    table = write_images(tmp_path, ["a", "a", "b", "b"] * 6)
    table["split"] = np.where(table.index < 13, "train", "test")
    table.to_csv(tmp_path / "labels.csv", index=False)
    (tmp_path / "13.png").unlink()
    with pytest.raises(shortcut.LeakageError, match="share 1 patient"):
        shortcut.verify(shortcut.load(tmp_path))


def test_an_inferred_split_column_is_replaced(tmp_path, capsys):
    table = pd.DataFrame(
        {"path": range(40), "patient_id": range(40), "is_valid": [True, False] * 20}
    )
    table.to_csv(tmp_path / "labels.csv", index=False)
    assert run_split(tmp_path / "labels.csv", tmp_path / "splits.csv") == 0
    assert list(read_table(tmp_path / "splits.csv")) == ["path", "patient_id", "split"]
    assert "replaces the one that the data had" in capsys.readouterr().out


def test_a_continuous_label_is_stratified_and_written_as_numbers(tmp_path):
    values = np.random.default_rng(0).lognormal(size=100).repeat(2).round(3)
    write_images(tmp_path / "data", values)
    assert run_split(tmp_path / "data", tmp_path / "splits.csv") == 0
    data = shortcut.load(tmp_path / "data", table=tmp_path / "splits.csv")
    assert sorted(data.images["value"]) == sorted(values)
    test_fractions = data.images["split"].eq("test").groupby(data.images["label"]).mean()
    assert np.allclose(test_fractions, 0.2, atol=0.03)


def test_detection_data_is_written_in_its_own_format(tmp_path):
    root, output = tmp_path / "yolo", tmp_path / "output"
    for directory in ("images/train", "labels/train"):
        (root / directory).mkdir(parents=True)
    (root / "data.yaml").write_text("train: images/train\nnames: [cat, dog]")
    for row in range(20):
        Image.new("L", (8, 8), row).save(root / f"images/train/{row}.png")
        (root / f"labels/train/{row}.txt").write_text(f"{row % 2} 0.5 0.5 0.25 0.25\n")
    assert run_split(root, output, "--folds", 2) == 2
    assert run_split(root, output) == 0
    data = shortcut.load(output)
    assert (data.task.name, data.classes) == ("detection", ("cat", "dog"))
    assert data.images["split"].value_counts().to_dict() == {"train": 14, "test": 4, "val": 2}
    assert run_split(root, output) == 2
