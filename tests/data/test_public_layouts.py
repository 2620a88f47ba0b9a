"""Public datasets, each on a replica of its layout."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from shortcut.data.annotations.subjects import load_subject_mask
from shortcut.data.loading import load
from shortcut.data.time_columns import parse_filename_times
from tests.data.replicas import (
    MASK,
    encode_image,
    get_column,
    get_load_messages,
    make_dicom,
    write_csv,
    write_files,
)

CONFIG_DIRECTORY = Path(__file__).parents[2] / "configs"
FINDINGS = yaml.safe_load((CONFIG_DIRECTORY / "chexpert.yaml").read_text())["label"]


def format_findings(**values):
    return ",".join(values.get(name, "") for name in FINDINGS)


def get_config_path(name, enabled=True):
    return CONFIG_DIRECTORY / f"{name}.yaml" if enabled else None


parametrize_config = pytest.mark.parametrize("configured", [True, False])


@parametrize_config
def test_chestxray14_loads_multilabel_rows_and_split_lists(tmp_path, configured):
    names = ["00099001_000.png", "00099001_002.png", "00099002_000.png"]
    write_files(tmp_path, *(f"images_00{n + 1}/images/{name}" for n, name in enumerate(names)))
    write_csv(
        tmp_path,
        "Data_Entry_2017_v2020.csv",
        "Image Index,Finding Labels,Follow-up #,Patient ID,View Position,Image[Width,Height],",
        f"{names[0]},Edema|Mass,0,99001,PA,2500,2048,",
        f"{names[1]},Mass,2,99001,AP,2500,2048,",
        f"{names[2]},No Finding,0,99002,PA,2500,2048,",
    )
    write_csv(
        tmp_path,
        "BBox_List_2017.csv",
        "Image Index,Finding Label,Bbox [x,y,w,h],,,",
        f"{names[0]},Mass,1,2,3,4,,,",
    )
    write_csv(tmp_path, "train_val_list.txt", *names[:2])
    write_csv(tmp_path, "test_list.txt", names[2])
    label = None if configured else "Finding Labels"
    data = load(tmp_path, config=get_config_path("chestxray14", configured), label=label)
    assert data.multilabel and data.classes == ("Edema", "Mass", "No Finding")
    assert data.targets.tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 1]]
    assert list(data.images["group"]) == ["99001", "99001", "99002"]
    assert list(data.images["split"]) == ["train", "train", "test"]
    assert list(data.columns["View Position"]) == ["PA", "AP", "PA"]


@pytest.fixture
def chexpert(tmp_path):
    rows = {
        "train/patient99001/study1": format_findings(Edema="1.0", Fracture="1.0"),
        "train/patient99001/study2": format_findings(Edema="-1.0", Fracture="0.0"),
        "valid/patient99002/study1": format_findings(Edema="0.0", Fracture="1.0"),
        "valid/patient99003/study1": format_findings(Edema="1.0"),
    }
    write_files(tmp_path, *(f"{study}/view1_frontal.jpg" for study in list(rows)[:3]))
    for split in ("train", "valid"):
        lines = [
            f"CheXpert-v1.0/{study}/view1_frontal.jpg,Female,{labels}"
            for study, labels in rows.items()
            if study.startswith(split)
        ]
        write_csv(tmp_path, f"{split}.csv", ",".join(["Path", "Sex", *FINDINGS]), *lines)
    return tmp_path


@parametrize_config
def test_chexpert_loads_indicator_columns(chexpert, configured):
    data = load(chexpert, config=get_config_path("chexpert", configured))
    assert list(data.images["label"]) == ["Edema|Fracture", "none", "Fracture"]
    assert list(data.images["split"]) == ["train", "train", "val"]
    assert list(data.columns) == ["Sex"]
    assert len(data.left_out["rows without a file"]) == 1
    assert "Uncertain labels (-1) in 1 row are read as negative" in get_load_messages(data)
    if configured:
        assert list(data.images["group"]) == ["patient99001", "patient99001", "patient99002"]


@pytest.mark.parametrize(("uncertain", "label"), [("positive", "Edema"), ("unlabelled", "")])
def test_uncertain_option_controls_minus_one_labels(chexpert, uncertain, label):
    data = load(chexpert, config=get_config_path("chexpert"), uncertain=uncertain)
    assert data.images["label"][1] == label


def test_mimic_cxr_joins_three_tables(tmp_path):
    images = [("aa-01", 59999001, 19999001), ("bb-02", 59999001, 19999001)]
    images.append(("cc-03", 59999002, 19999002))
    write_files(
        tmp_path, *(f"files/p19/p{subject}/s{study}/{name}.jpg" for name, study, subject in images)
    )
    write_csv(
        tmp_path,
        "mimic-cxr-2.0.0-metadata.csv.gz",
        "dicom_id,subject_id,study_id,ViewPosition,StudyDate,StudyTime",
        *(f"{name},{subject},{study},PA,21500102,93015.5" for name, study, subject in images),
    )
    write_csv(
        tmp_path,
        "mimic-cxr-2.0.0-split.csv.gz",
        "dicom_id,study_id,subject_id,split",
        *(
            f"{n},{study},{subject},{'train' if subject % 2 else 'validate'}"
            for n, study, subject in images
        ),
    )
    write_csv(
        tmp_path,
        "mimic-cxr-2.0.0-chexpert.csv.gz",
        ",".join(["subject_id", "study_id", *FINDINGS]),
        "19999002,59999002," + format_findings(Edema="0.0", Fracture="1.0"),
        "19999001,59999001," + format_findings(Edema="1.0"),
    )
    for data in (load(tmp_path, config=get_config_path("mimic-cxr-jpg")), load(tmp_path)):
        assert list(data.images["label"]) == ["Edema", "Edema", "Fracture"]
        assert list(data.images["split"]) == ["train", "train", "val"]
        assert list(data.images["group"]) == ["19999001", "19999001", "19999002"]
        assert set(data.images["time"]) == {pd.Timestamp("2150-01-02 09:30:15")}
        assert set(data.columns) == {"study_id", "ViewPosition"}


def test_rsna_has_a_row_per_box_and_an_id_per_image(tmp_path):
    for name in ("a1", "b2"):
        content = make_dicom(np.eye(4, dtype=np.uint8))
        write_files(tmp_path, f"stage_2_train_images/{name}.dcm", content=content)
    write_csv(tmp_path, "labels.csv", "patientId,x,y,Target", "a1,,,0", "b2,1,2,1", "b2,5,6,1")
    data = load(tmp_path)
    assert list(data.images["label"]) == ["0", "1"]
    assert set(data.images["group"]) == {""} and "proves nothing" in get_load_messages(data)
    declared = load(tmp_path, group="patientId")
    assert declared.one_image_per_group and "proves nothing" in get_load_messages(declared)


@parametrize_config
def test_ham10000_groups_by_lesion(tmp_path, configured):
    write_files(
        tmp_path, "HAM10000_images_part_1/ISIC_01.jpg", "HAM10000_images_part_1/ISIC_02.jpg"
    )
    write_files(tmp_path, "HAM10000_images_part_2/ISIC_03.jpg")
    write_csv(
        tmp_path,
        "HAM10000_metadata.csv",
        "lesion_id,image_id,dx,dx_type,age",
        "HAM_1,ISIC_01,nv,follow_up,40.0",
        "HAM_2,ISIC_02,mel,histo,",
        "HAM_1,ISIC_03,nv,follow_up,40.0",
    )
    data = load(tmp_path, config=get_config_path("ham10000", configured))
    assert list(data.images["label"]) == ["nv", "mel", "nv"]
    assert list(data.images["group"]) == ["HAM_1", "HAM_2", "HAM_1"]
    assert list(data.columns) == ["dx_type", "age"]


def test_isic_2019_is_one_hot_with_ids_in_a_second_table(tmp_path):
    write_files(tmp_path, *(f"ISIC_2019_Training_Input/ISIC_0{n}.jpg" for n in (1, 2, 3)))
    label_rows = "ISIC_01,1.0,0.0,0.0", "ISIC_02,0.0,1.0,0.0", "ISIC_03,0.0,1.0,0.0"
    write_csv(tmp_path, "ISIC_2019_Training_GroundTruth.csv", "image,MEL,NV,UNK", *label_rows)
    metadata_rows = "ISIC_03,55,L2", "ISIC_02,55,L2", "ISIC_01,30,"
    write_csv(
        tmp_path, "ISIC_2019_Training_Metadata.csv", "image,age_approx,lesion_id", *metadata_rows
    )
    data = load(tmp_path)
    assert data.classes == ("MEL", "NV") and not data.multilabel
    assert list(data.images["label"]) == ["MEL", "NV", "NV"]
    assert list(data.images["group"]) == ["", "L2", "L2"]
    assert data.columns.to_dict("list") == {"age_approx": ["30", "55", "55"]}


@parametrize_config
def test_isic_2020_groups_by_patient(tmp_path, configured):
    write_files(tmp_path, "train/ISIC_01.jpg", "train/ISIC_02.jpg")
    write_csv(
        tmp_path,
        "ISIC_2020_Training_GroundTruth_v2.csv",
        "image_name,patient_id,lesion_id,sex,diagnosis,benign_malignant,target",
        "ISIC_01,IP_1,IL_1,male,unknown,benign,0",
        "ISIC_02,IP_1,IL_2,male,melanoma,malignant,1",
    )
    data = load(tmp_path, config=get_config_path("isic", configured))
    assert list(data.images["label"]) == (["benign", "malignant"] if configured else ["0", "1"])
    assert list(data.images["group"]) == ["IP_1", "IP_1"]
    assert ("diagnosis" in data.columns) != configured


def test_isic_2024_keeps_its_one_positive_in_a_thousand(tmp_path):
    names = [f"ISIC_{n:07}" for n in range(1000)]
    write_files(tmp_path, *(f"ISIC_2024_Training_Input/{name}.jpg" for name in names), content=b"")
    label_rows = (f"{name},{float(n == 777)}" for n, name in enumerate(names))
    write_csv(tmp_path, "ISIC_2024_Training_GroundTruth.csv", "isic_id,malignant", *label_rows)
    metadata_rows = (f"{name},IP_{n // 50},3.1" for n, name in enumerate(names))
    write_csv(
        tmp_path, "ISIC_2024_Training_Input/metadata.csv", "isic_id,patient_id,size", *metadata_rows
    )
    data = load(tmp_path)
    assert data.targets.sum(axis=0).tolist() == [999, 1] and data.targets[777, 1]
    assert data.images["group"].nunique() == 20


def test_isic_archive_has_json_beside_each_image(tmp_path):
    for name, label in (("ISIC_01", "benign"), ("ISIC_02", "malignant")):
        clinical = {"benign_malignant": label, "patient_id": "IP_1", "age_approx": 55}
        write_files(tmp_path, f"{name}.jpg")
        write_csv(tmp_path, f"{name}.json", json.dumps({"metadata": {"clinical": clinical}}))
    data = load(tmp_path)
    assert get_column(data, "label") == {"ISIC_01.jpg": "benign", "ISIC_02.jpg": "malignant"}
    assert set(data.images["group"]) == {"IP_1"} and list(data.columns) == ["age_approx"]


def test_pad_ufes_lesion_numbers_repeat_between_patients(tmp_path):
    rows = [("PAT_1", 7, "True", "BCC"), ("PAT_1", 8, "True", "BCC"), ("PAT_2", 7, "", "NEV")]
    write_files(tmp_path, *(f"imgs_part_1/{row[0]}_{row[1]}_1.png" for row in rows))
    lines = (f"{a},{b},{smoke},{label},{a}_{b}_1.png" for a, b, smoke, label in rows)
    write_csv(tmp_path, "metadata.csv", "patient_id,lesion_id,smoke,diagnostic,img_id", *lines)
    data = load(tmp_path)
    assert list(data.images["group"]) == ["PAT_1", "PAT_1", "PAT_2"]
    assert list(data.columns["smoke"]) == ["True", "True", ""]
    lesions = load(tmp_path, group="{patient_id}/{lesion_id}")
    assert list(lesions.images["group"]) == ["PAT_1/7", "PAT_1/8", "PAT_2/7"]


def test_kermany_names_are_ids_only_when_declared(tmp_path):
    write_files(
        tmp_path, "train/PNEUMONIA/person99_bacteria_7.jpeg", "test/PNEUMONIA/person99_virus_8.jpeg"
    )
    write_files(tmp_path, "train/NORMAL/NORMAL2-IM-0099-0001.jpeg")
    assert set(load(tmp_path).images["group"]) == {""}
    data = load(tmp_path, group_pattern=r"(person\d+)_([a-z]+)|(.*IM-\d+)")
    assert list(data.images["group"]) == ["person99_virus", "NORMAL2-IM-0099", "person99_bacteria"]


def test_eyepacs_has_a_grade_per_eye(tmp_path):
    write_files(tmp_path, "99001_left.jpeg", "99001_right.jpeg")
    write_csv(tmp_path, "trainLabels.csv", "image,level", "99001_left,0", "99001_right,2")
    data = load(tmp_path, group_pattern=r"^(\d+)_")
    assert data.images[["label", "group", "split"]].values.tolist() == [
        ["0", "99001", ""],
        ["2", "99001", ""],
    ]


def test_kermany_oct_groups_by_pattern(tmp_path):
    write_files(
        tmp_path, "OCT2017 /train/DME/DME-9900001-3.jpeg", "OCT2017 /test/CNV/CNV-9900001-1.jpeg"
    )
    assert list(load(tmp_path, group_pattern=r"-(\d+)-").images["group"]) == ["9900001"] * 2


def test_busi_masks_are_paired_and_merged(tmp_path):
    write_files(tmp_path, "benign/benign (9).png", "normal/normal (9).png")
    write_files(tmp_path, "benign/benign (9)_mask.png", content=MASK)
    write_files(
        tmp_path, "benign/benign (9)_mask_1.png", content=encode_image(np.tri(8, dtype=bool).T)
    )
    write_files(
        tmp_path, "normal/normal (9)_mask.png", content=encode_image(np.zeros((8, 8), bool))
    )
    data = load(tmp_path)
    assert list(data.images["path"]) == ["benign/benign (9).png", "normal/normal (9).png"]
    assert [load_subject_mask(data, row, (8, 8)).mean() for row in (0, 1)] == [1, 0]


@parametrize_config
def test_breakhis_reads_labels_from_nested_directories(tmp_path, configured):
    for label, subtype, code, slide in (
        ("benign", "adenosis", "B_A", "14-99999AB"),
        ("benign", "fibroadenoma", "B_F", "14-99999CD"),
        ("malignant", "ductal_carcinoma", "M_DC", "14-8888"),
    ):
        for magnification in (40, 100):
            directory = (
                f"histology_slides/breast/{label}/SOB/{subtype}/SOB_{code}_{slide}/{magnification}X"
            )
            write_files(tmp_path, f"{directory}/SOB_{code}-{slide}-{magnification}-001.png")
    data = load(tmp_path, config=get_config_path("breakhis", configured))
    assert list(data.images["label"]) == ["benign"] * 4 + ["malignant"] * 2
    if configured:
        assert list(data.images["group"]) == ["14-99999"] * 4 + ["14-8888"] * 2
        assert list(data.columns["magnification"]) == ["100X", "40X"] * 3


def test_malaria_cells_have_patient_and_time_in_the_name(tmp_path):
    name = "C999P99ThinF_IMG_20150101_101010_cell_7.png"
    write_files(tmp_path, f"cell_images/Parasitized/{name}", f"cell_images/Uninfected/{name}")
    data = load(tmp_path, group_pattern=r"^C\d+P\d+")
    assert data.classes == ("Parasitized", "Uninfected")
    assert list(data.images["group"]) == ["C999P99"] * 2
    assert (
        list(parse_filename_times(data.images["path"])) == [pd.Timestamp("2015-01-01 10:10:10")] * 2
    )


@pytest.mark.parametrize("patient_id", ["007", "7"])
def test_camelyon17_builds_the_path_from_columns(tmp_path, patient_id):
    write_files(tmp_path, "patches/patient_007_node_2/patch_patient_007_node_2_x_1120_y_2240.png")
    write_files(tmp_path, "patches/patient_041_node_0/patch_patient_041_node_0_x_32_y_64.png")
    write_csv(
        tmp_path,
        "metadata.csv",
        ",patient,node,x_coord,y_coord,tumor,slide,center,split",
        f"0,{patient_id},2,1120,2240,1,0,0,0",
        "1,041,0,32,64,0,20,2,0",
    )
    data = load(tmp_path, config=get_config_path("camelyon17"))
    assert data.images[["label", "group", "split"]].values.tolist() == [
        ["tumor", patient_id, "train"],
        ["normal", "041", "test"],
    ]


def test_roboflow_copies_share_a_group(tmp_path):
    a, b, c = (f"leaf{n}_jpg.rf.{digit * 32}.jpg" for n, digit in ((9, "a"), (9, "b"), (3, "c")))
    write_files(tmp_path, f"train/{a}", f"valid/{b}", f"train/{c}")
    write_csv(tmp_path, "train/_classes.csv", "filename, healthy, rust", f"{a}, 0, 1", f"{c}, 1, 0")
    write_csv(tmp_path, "valid/_classes.csv", "filename, healthy, rust", f"{b}, 0, 1")
    assert load(tmp_path).images[["label", "group", "split"]].values.tolist() == [
        ["healthy", "leaf3_jpg", "train"],
        ["rust", "leaf9_jpg", "train"],
        ["rust", "leaf9_jpg", "val"],
    ]


def test_hugging_face_paths_are_relative_to_the_table(tmp_path):
    write_files(tmp_path, "data/train/1.png", "data/test/1.png")
    write_csv(tmp_path, "data/train/metadata.csv", "file_name,label", "1.png,cat")
    write_csv(tmp_path, "data/test/metadata.jsonl", '{"file_name": "1.png", "label": "dog"}')
    data = load(tmp_path)
    assert get_column(data, "label") == {"data/train/1.png": "cat", "data/test/1.png": "dog"}
    assert list(data.images["split"]) == ["test", "train"]
