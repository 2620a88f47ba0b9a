"""Variants of COCO, Pascal VOC, CVAT and FiftyOne datasets."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from shortcut.config import resolve_settings
from shortcut.data.annotations import rle
from shortcut.data.annotations.subjects import get_subject_rows, load_subject_mask
from shortcut.data.annotations.writing import create_image_paths, export_dataset
from shortcut.data.loading import load, load_dataset
from shortcut.exceptions import InputError
from tests.data.annotations import datasets
from tests.data.annotations.datasets import (
    IMAGE,
    LABELS,
    create_coco_document,
    create_voc_document,
    get_by_stem,
    write_coco,
    write_json,
    write_voc,
)
from tests.data.replicas import get_column, get_load_messages, write_csv, write_files

VAL_FILE = "annotations/instances_val2017.json"


def test_coco_files_may_repeat_names_and_number_categories_differently(tmp_path):
    train, val = create_coco_document("test"), create_coco_document("test")
    val["categories"] = [{"id": 5, "name": "dog"}, {"id": 6, "name": "owl"}]
    root = write_files(tmp_path / "source", "images/train/d.png", "images/val/d.png")
    write_json(write_json(root, "train.json", train), "val.json", val)
    data = load(root)
    assert get_column(data, "label") == {"images/train/d.png": "cat", "images/val/d.png": "dog"}
    data.images["split"] = "train"
    output = export_dataset(data, tmp_path / "output")
    document = json.loads((output / "annotations/instances_train.json").read_text())
    categories = {each["id"]: each["name"] for each in document["categories"]}
    assert categories == {5: "cat", 6: "dog", 7: "owl"}
    assert [(a["id"], a["image_id"], a["category_id"]) for a in document["annotations"]] == [
        (1, 1, 5),
        (2, 2, 6),
    ]


def test_roboflow_coco_layout_is_kept(tmp_path):
    for split, name, stem in (("val", "valid", "c"), ("test", "test", "d")):
        write_files(tmp_path / "source", f"{name}/{stem}.png")
        write_json(
            tmp_path / "source", f"{name}/_annotations.coco.json", create_coco_document(split)
        )
    output = export_dataset(load(tmp_path / "source"), tmp_path / "output")
    assert {path.name for path in (output / "valid").iterdir()} == {
        "c.png",
        "_annotations.coco.json",
    }


def test_other_coco_files_are_reported_and_withheld_annotations_are_unknown(tmp_path):
    write_coco(tmp_path)
    write_json(tmp_path, "annotations/captions_val2017.json", {"images": [], "annotations": [{}]})
    write_json(tmp_path, "annotations/instances_all.json", create_coco_document("train"))
    withheld = create_coco_document("test") | {"annotations": []}
    data = load(write_json(tmp_path, "annotations/instances_test2017.json", withheld))
    assert data.images["path"][~get_subject_rows(data)].tolist() == ["test2017/d.png"]
    assert get_by_stem(data, "label") == LABELS | {"d": ""}
    assert "are not used: 2 (annotations/captions_val2017.json, annotations/instances_all" in (
        get_load_messages(data)
    )


def test_coco_trainval_and_keypoint_files_do_not_repeat_images(tmp_path):
    train, val = create_coco_document("train"), create_coco_document("val")
    val["images"][0]["id"] = val["annotations"][0]["image_id"] = 9
    both = train | {key: train[key] + val[key] for key in ("images", "annotations")}
    write_json(write_coco(tmp_path), "annotations/instances_trainval.json", both)
    write_json(
        tmp_path,
        "annotations/a_keypoints_train.json",
        train | {"annotations": train["annotations"][:1]},
    )
    data = load(tmp_path)
    assert len(data) == 4 and get_by_stem(data, "label") == LABELS
    assert get_by_stem(data, "split")["c"] == "val"


def test_coco_files_of_several_folds_are_not_merged(tmp_path):
    write_files(tmp_path, "c.png", "d.png")
    for fold, sources in enumerate((("val", "test"), ("test", "val"))):
        for split, source in zip(("train", "val"), sources, strict=True):
            write_json(tmp_path, f"fold{fold}_{split}.json", create_coco_document(source))
    with pytest.raises(InputError, match="folds of a cross-validation"):
        load(tmp_path)
    assert load(tmp_path, exclude="fold1*").images["split"].tolist() == ["train", "val"]


def test_coco_file_given_as_boxes_is_not_the_label(tmp_path):
    write_files(tmp_path, "x/a.png", "y/b.png")
    write_json(tmp_path, "rulers.json", create_coco_document("train"))
    data = load_dataset(tmp_path, resolve_settings(boxes=tmp_path / "rulers.json"))
    assert data.classes == ("x", "y") and not get_subject_rows(data).any()


def test_coco_image_without_a_file_is_unmatched(tmp_path):
    (write_coco(tmp_path) / "train2017/a.png").unlink()
    data = load(tmp_path)
    assert data.unmatched["path"].tolist() == ["a.png"]
    assert data.left_out["annotations without an image"] == ("a.png",)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"category_id": 99}, "category_id 99 is not among"),
        ({"bbox": [1, 2, 3]}, "bbox must be"),
        ({"bbox": [1, 2, None, 4]}, "wrong type"),
        ({"bbox": [1, 2, float("inf"), 4]}, "not finite"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "not pairs"),
        ({"segmentation": {"size": [40, 80], "counts": [1, 2]}}, "do not add up"),
        ({"segmentation": {"size": [10**6, 10**6], "counts": [10**12]}}, "is not within"),
        ({"segmentation": {"size": [40, 80]}}, "the field 'counts' is missing"),
    ],
)
def test_malformed_coco_annotation_is_named(tmp_path, change, reason):
    document = create_coco_document("val")
    document["annotations"][0] |= change
    with pytest.raises(InputError, match=f"{VAL_FILE}, annotation 0: .*{reason}"):
        load(write_json(write_coco(tmp_path), VAL_FILE, document))


def test_truncated_coco_file_is_named(tmp_path):
    write_files(write_coco(tmp_path), VAL_FILE, content='{"images": [')
    with pytest.raises(InputError, match=f"{VAL_FILE}: Expecting value"):
        load(tmp_path)


def test_run_strings_match_the_coco_encoding():
    runs = [5, 40, 700, 3, 2, 250]
    assert rle.format_run_string(runs) == "5X1le0kNVZOg7"
    assert rle.parse_run_string("5X1le0kNVZOg7").tolist() == runs
    bitmap = np.random.default_rng(0).random((9, 7)) > 0.5
    for mask in (bitmap, ~bitmap):
        text = rle.format_run_string(rle.encode_runs(mask, "F"))
        assert (rle.decode_runs(rle.parse_run_string(text), (9, 7), "F") == mask).all()


def test_voc_lists_of_classes_and_other_challenges_are_not_splits(tmp_path):
    write_files(write_voc(tmp_path), "ImageSets/Main/cat_val.txt", content="a  1\nd -1\n")
    data = load(write_files(tmp_path, "ImageSets/Layout/test.txt", content="a\n"))
    assert get_by_stem(data, "split") == {"a": "train", "b": "train", "c": "val", "d": "test"}
    assert "not used, besides the splits in ImageSets/Main: 2" in get_load_messages(data)


def test_voc_size_of_zero_is_read_from_the_image(tmp_path):
    document = create_voc_document([("cat", (0, 0, 40.0, 40))], size=(0, 0))
    data = load(write_files(write_voc(tmp_path), "Annotations/a.xml", content=document))
    assert load_subject_mask(data, 0, (10, 10)).mean() == 0.5


def test_voc_output_keeps_jpeg_and_other_fields(tmp_path):
    data = load(write_voc(tmp_path / "source"))
    assert create_image_paths(data, ".png")[0] == "JPEGImages/a.jpg"
    output = export_dataset(data, tmp_path / "output")
    document = ElementTree.parse(output / "Annotations/a.xml")
    assert document.findtext("filename") == "a.jpg" and document.find("path") is None
    assert document.findtext("object/difficult") == "1"
    assert (output / "ImageSets/Main/trainval.txt").read_text().split() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ("<annotation><object>", "no element found"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "it has a DOCTYPE"),
        (create_voc_document([("cat", (1, 2, "", 4))]), "the field 'bndbox/xmax' is missing"),
        (create_voc_document([("", (1, 2, 3, 4))]), "the field 'name' is missing"),
        ("", "no element found"),
    ],
)
def test_malformed_or_unsafe_xml_is_named(tmp_path, document, reason):
    write_files(write_voc(tmp_path), "Annotations/a.xml", content=document)
    with pytest.raises(InputError, match=f"Annotations/a.xml: {reason}"):
        load(tmp_path)


def test_voc_masks_are_the_labels_on_request(tmp_path):
    datasets.write_palette_masks(write_voc(tmp_path))
    data = load(tmp_path)
    assert data.task.name == "detection" and len(data) == 4
    assert "The masks are not used" in get_load_messages(data)
    data = load(tmp_path, task="segmentation")
    assert "Annotations: the masks, named by labelmap.txt" in data.inferred


def test_table_of_boxes_beside_the_annotations_gives_no_cues(tmp_path):
    write_csv(write_voc(tmp_path), "boxes.csv", "filename,cell,xmin", "a.jpg,cat,8", "a.jpg,dog,48")
    data = load(tmp_path)
    assert data.columns.empty and "Tables of boxes that are not used" in get_load_messages(data)


@pytest.mark.parametrize(("names", "task"), [("cd", "classification"), ("ccd", "detection")])
def test_directories_are_classes_only_if_the_boxes_follow_them(tmp_path, names, task):
    for number, (directory, name) in enumerate(zip("xyy", names, strict=False)):
        write_files(tmp_path, f"{directory}/{number}.jpg", content=IMAGE)
        document = create_voc_document([(name, (0, 0, 40, 40))])
        write_files(tmp_path, f"{directory}/{number}.xml", content=document)
    data = load(tmp_path)
    assert data.task.name == task and load_subject_mask(data, 0, (10, 10)).mean() == 0.5
    assert load(tmp_path, task="detection").classes == ("c", "d")
    assert load(tmp_path, label="folder").classes == ("x", "y")


def test_class_names_can_be_replaced(tmp_path):
    data = load(write_voc(tmp_path), label_values={"cat": "pet", "dog": "pet"})
    assert get_by_stem(data, "label") == {"a": "pet", "b": "", "c": "pet", "d": "pet"}


@pytest.mark.parametrize(
    "document",
    [
        {"classes": ["cat", "dog"], "labels": {"1": 0, "2": 1, "3": None}},
        {"classes": None, "labels": {"1": "cat", "2": {"label": "dog"}, "3": None}},
    ],
)
def test_fiftyone_classification_export_is_classification(tmp_path, document):
    write_files(tmp_path, "data/1.jpg", "data/2.jpg", "data/3.jpg")
    write_csv(tmp_path, "people.csv", "file,patient_id", "1.jpg,p1", "2.jpg,p1", "3.jpg,p2")
    data = load(write_json(tmp_path, "labels.json", document))
    assert data.task.name == "classification"
    assert get_by_stem(data, "label") == {"1": "cat", "2": "dog", "3": ""}
    assert data.images["group"].tolist() == ["p1", "p1", "p2"]


def test_coco_categories_without_geometry_are_class_labels(tmp_path):
    write_files(tmp_path, "c.png", "d.png")
    for split in ("val", "test"):
        document = create_coco_document(split)
        del document["annotations"][0]["bbox"]
        write_json(tmp_path, f"{split}.json", document)
    data = load(tmp_path)
    assert data.task.name == "classification"
    assert data.images[["label", "split"]].to_numpy().tolist() == [["dog", "val"], ["cat", "test"]]


def test_cvat_tags_are_class_labels(tmp_path):
    images = "".join(
        f'<image name="{stem}.jpg" width="8" height="8"><tag label="{label}"/></image>'
        for stem, label in (("1", "cat"), ("2", "dog"))
    )
    write_files(tmp_path, "images/1.jpg", "images/2.jpg")
    data = load(
        write_files(tmp_path, "annotations.xml", content=f"<annotations>{images}</annotations>")
    )
    assert data.task.name == "classification"
    assert get_by_stem(data, "label") == {"1": "cat", "2": "dog"}


def test_cvat_rotation_is_applied(tmp_path):
    box = '<box label="a" xtl="0" ytl="45" xbr="100" ybr="55" rotation="45"/><cuboid label="b"/>'
    document = (
        f'<annotations><image name="1.jpg" width="100" height="100">{box}</image></annotations>'
    )
    data = load(write_files(write_files(tmp_path, "1.jpg"), "annotations.xml", content=document))
    mask = load_subject_mask(data, 0, (100, 100))
    assert mask[75, 75] and not mask[25, 75] and not mask[50, 90]
    assert "CVAT shapes of a type that is not read: 1 (cuboid)" in data.inferred


def test_real_coco_and_voc_datasets_keep_their_splits(real_data):
    for name, expected in (("bccd", [205, 87, 72]), ("chess", [202, 58, 29])):
        data = load(real_data / name)
        assert data.task.name == "detection"
        assert data.images["split"].value_counts()[["train", "val", "test"]].tolist() == expected
