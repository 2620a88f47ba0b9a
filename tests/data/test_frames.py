import numpy as np
import pytest

from shortcut import load
from shortcut.data.frames import get_declared_groups
from tests.data.replicas import get_column, get_load_messages, make_dicom, write_csv, write_files
from tests.io.builders import make_volume, write_frames

VOLUME = make_volume(0, 40)


def write_series(root, directory, series_uid, count=3, **elements):
    for number in range(count):
        fields = {"SeriesInstanceUID": series_uid, "InstanceNumber": number} | elements
        write_files(root, f"{directory}/IM{number}", content=make_dicom(VOLUME[number], **fields))


def test_class_directory_applies_to_sampled_frames(tmp_path):
    write_frames(tmp_path / "a/scan.nii.gz", VOLUME)
    write_frames(tmp_path / "b/short.tif", VOLUME[:2])
    write_frames(tmp_path / "b/single.tif", VOLUME[:1])
    data = load(tmp_path, frames_per_file=4)
    assert get_column(data, "label") == {
        **{f"a/scan.nii.gz#{index}": "a" for index in (5, 15, 25, 35)},
        **dict.fromkeys(["b/short.tif#0", "b/short.tif#1", "b/single.tif"], "b"),
    }
    assert data.images["group"].tolist() == ["a/scan.nii.gz"] * 4 + ["b/short.tif"] * 2 + [""]
    assert get_declared_groups(data).eq("").all()
    assert "Frames: 6 of the 42 in 2 files" in get_load_messages(data)


def test_table_row_applies_to_the_frames_of_its_file(tmp_path):
    for name in "xyz":
        write_frames(tmp_path / f"{name}.nii.gz", VOLUME)
    write_csv(tmp_path, "t.csv", "file,label,patient_id,site", "x,a,p1,N", "y,b,p1,S", "z,b,,S")
    data = load(tmp_path, frames_per_file=2)
    assert data.images["group"].tolist() == ["p1"] * 4 + ["z.nii.gz"] * 2
    assert get_declared_groups(data).tolist() == ["p1"] * 4 + [""] * 2
    assert data.columns["site"].tolist() == ["N"] * 2 + ["S"] * 4


def test_table_can_name_individual_frames(tmp_path):
    for name in "xy":
        write_frames(tmp_path / f"{name}.npy", VOLUME)
    rows = ["x.npy#3,a,p1", "x.npy#30,b,p2", "y.npy,b,p3"]
    write_csv(tmp_path, "t.csv", "path,label,patient_id", *rows)
    data = load(tmp_path, frames_per_file=1)
    assert get_column(data, "label") == {"x.npy#3": "a", "x.npy#30": "b", "y.npy#20": "b"}
    assert data.images["group"].tolist() == ["p1", "p1", "p3"]


def test_dicom_series_is_one_group_and_its_uid_is_not_exposed(tmp_path):
    write_series(tmp_path, "a", "1.2.840.77")
    write_series(tmp_path, "b", "1.2.840.78")
    data = load(tmp_path)
    assert data.images["group"].tolist() == ["a/IM0"] * 3 + ["b/IM0"] * 3
    assert "1.2.840" not in data.images.to_csv() + get_load_messages(data)


def test_dicom_series_are_merged_by_patient_id(tmp_path):
    for number, patient in enumerate(["4711", "4711", "4712", "4713"]):
        write_series(tmp_path, f"{'ab'[number % 2]}/s{number}", f"1.2.{number}", PatientID=patient)
    data = load(tmp_path, label="folder:1")
    assert data.images["sequence"].nunique() == 4
    assert get_declared_groups(data).nunique() == 3


def test_placeholder_series_uid_is_ignored(tmp_path):
    for directory in "ab":
        write_series(tmp_path, directory, "1.2.3", InstanceNumber=1)
    data = load(tmp_path)
    assert data.images["group"].eq("").all()
    assert "placeholder" in get_load_messages(data)


def test_every_file_that_is_not_a_sample_is_listed(tmp_path):
    write_files(tmp_path, "a/1.png", "b/2.png", "b/3.png", "a/photo.jxl", "a/no_suffix")
    write_files(
        tmp_path, "a/scout.dcm", content=make_dicom(VOLUME[0], ImageType=["A", "B", "LOCALIZER"])
    )
    write_files(tmp_path, "a/seg.dcm", content=make_dicom(VOLUME, Modality="SEG"))
    write_files(tmp_path, "a/plan.dcm", content=make_dicom(Modality="RTPLAN"))
    for name in ("features.npy", "b/2.npy"):
        np.save(tmp_path / name, VOLUME[0])
    data = load(tmp_path)
    assert len(data) == 3
    assert data.left_out == {
        "DICOM files without pixels": ("a/plan.dcm",),
        "DICOM localizers": ("a/scout.dcm",),
        "DICOM segmentations and dose maps": ("a/seg.dcm",),
        "NumPy arrays that accompany the images": ("b/2.npy", "features.npy"),
        "files in a format that is not read": ("a/no_suffix", "a/photo.jxl"),
    }


def test_dataset_of_only_localizers_is_read(tmp_path):
    content = make_dicom(VOLUME[0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    assert len(load(write_files(tmp_path, "a/1.dcm", "b/2.dcm", content=content))) == 2


@pytest.mark.parametrize(("group", "expected"), [("inferred-12", ""), ("p12", "p12")])
def test_inferred_group_is_not_a_patient_id(tmp_path, group, expected):
    write_files(tmp_path, "a/1.png", "b/2.png")
    write_csv(tmp_path, "t.csv", "path,group", f"a/1.png,{group}", f"b/2.png,{group}")
    assert get_declared_groups(load(tmp_path)).tolist() == [expected] * 2
