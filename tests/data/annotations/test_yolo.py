"""Variants of YOLO datasets."""

import numpy as np
import pytest
import yaml

from shortcut.data.annotations.geometry import Crop
from shortcut.data.annotations.subjects import get_subject_rows
from shortcut.data.annotations.writing import create_image_paths, write_annotations
from shortcut.data.loading import load
from shortcut.exceptions import InputError
from tests.data.annotations.datasets import get_by_stem, write_yolo
from tests.data.replicas import get_load_messages, write_files

BOX = "0 0.5 0.5 0.2 0.2"


@pytest.mark.parametrize(
    "config",
    [
        "train: ../first/images\nval: ../second/images\nnames: [cat, no]",
        "path: /content/pets\ntrain: first/images/\nval: [second]\nnames:\n  0: cat\n  1: no",
        "path: ../datasets/pets\ntrain: first\nvalid: second\ntest:\nnames: {0: cat, 1: 'no'}",
        "\ufeffnames: [cat, no]\r\ntrain: C:\\pets\\first\\images\r\nval: second/*/*.jpg\r\n",
        "train: one.txt\nval: [./two.txt]\nnames: data/pets.names",
    ],
)
@pytest.mark.parametrize("wrapper", ["", "archive/"])
def test_config_variants_give_the_same_dataset(tmp_path, config, wrapper):
    root = write_files(tmp_path / wrapper, "first/images/1.jpg", "second/images/1.jpg")
    write_files(root, "first/labels/1.txt", content=f"{BOX}\r\n\r\n")
    write_files(root, "second/labels/1.txt", content="1.0\t0.5 0.5 0.2 0.2 0.93")
    write_files(root, "one.txt", content="./first/images/1.jpg\n")
    write_files(root, "two.txt", content="/home/x/pets/second/images/1.jpg\n")
    write_files(root, "pets.names", content="cat\nno\n")
    write_files(root, "pets.yaml", content=config)
    images = load(tmp_path).images
    assert images[["label", "split"]].to_numpy().tolist() == [["cat", "train"], ["no", "val"]]


def test_missing_label_file_is_a_negative_unless_the_directory_has_none(tmp_path):
    write_yolo(tmp_path)
    for file in ("labels/train/b.txt", "labels/test/d.txt"):
        (tmp_path / file).unlink()
    data = load(tmp_path)
    assert data.images["path"][~get_subject_rows(data)].tolist() == ["images/test/d.png"]
    assert "read as having no objects: 1 (images/train/b.png)" in get_load_messages(data)


def test_directory_in_two_splits_is_listed_in_both(tmp_path):
    config = "train: images/train\nval: images/train\nnames: [cat, dog]"
    images = load(write_files(write_yolo(tmp_path), "data.yaml", content=config)).images
    assert set(images["split"][images["path"] == "images/train/a.png"]) == {"train", "val"}


def test_unused_entries_configs_and_labels_are_reported(tmp_path):
    config = "train: images/train\nval: images/val\ntest: ../holdout/images\nnames: [cat, dog]"
    write_files(write_yolo(tmp_path), "data.yaml", "fold2.yaml", content=config)
    write_files(tmp_path, "labels/val/gone.txt", content=BOX)
    write_files(tmp_path, "xml/a.xml", content="<annotation/>")
    messages = get_load_messages(load(tmp_path))
    assert "The test entry of data.yaml (../holdout/images) names no image" in messages
    assert "not used, besides data.yaml: 1 (fold2.yaml)" in messages
    assert "are not used: 2 (labels/val/gone.txt, xml/a.xml)" in messages


@pytest.mark.parametrize(("names_file", "label"), [("obj.names", "cat"), ("notes.txt", "0")])
def test_darknet_labels_beside_the_images_need_no_config(tmp_path, names_file, label):
    write_files(tmp_path, "obj_train_data/1.jpg", "obj_Test_data/2.jpg")
    write_files(tmp_path, "obj_train_data/1.txt", "obj_Test_data/2.txt", content=BOX)
    data = load(write_files(tmp_path, names_file, content="cat\n"))
    assert data.task.name == "detection" and data.classes == (label,)
    assert get_by_stem(data, "split") == {"1": "train", "2": "test"}
    assert f"Classes on every image, which no cue can predict: 1 ({label})" in data.inferred


def test_captions_beside_the_images_are_not_labels(tmp_path):
    write_files(tmp_path, "a/1.jpg", "b/2.jpg")
    data = load(write_files(tmp_path, "a/1.txt", "b/2.txt", content="2 cats on a sofa"))
    assert data.task.name == "classification" and "are not used: 2" in get_load_messages(data)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("7 0.5 0.5 0.1 0.1", "the class index 7 is not among"),
        ("-1 0.5 0.5 0.1 0.1", "-1 is not a class index"),
        ("0 0.5 0.5 0.1", "it has 4 values, not 5"),
        ("0 0,5 0,5 0,1 0,1", "could not convert"),
        ("0 50 50 10 10", "the coordinates must be fractions"),
        ("0 nan 0.5 0.1 0.1", "the coordinates must be fractions"),
        ("0 0.1 0.1 0.2 0.2 0.3 0.3 0.4", "a polygon has an odd number"),
    ],
)
def test_malformed_line_is_named(tmp_path, line, reason):
    write_files(write_yolo(tmp_path), "labels/val/c.txt", content=f"{BOX}\n{line}")
    with pytest.raises(InputError, match=f"labels/val/c.txt, line 2: {reason}"):
        load(tmp_path)
    assert load(tmp_path, task="unlabelled").classes == ()


@pytest.mark.parametrize("config", ["names: [cat", "names: [[cat]]", "names: {a: cat}", "nc: x"])
def test_malformed_config_is_named(tmp_path, config):
    with pytest.raises(InputError, match=r"Cannot read the annotations in data\.yaml"):
        load(write_files(write_yolo(tmp_path), "data.yaml", content=config))


def test_datasets_with_different_class_indices_are_not_merged(tmp_path):
    write_yolo(tmp_path / "one")
    write_files(write_yolo(tmp_path / "two"), "data.yaml", content="names: [dog, cat]")
    with pytest.raises(InputError, match="list different classes"):
        load(tmp_path)


def crop_left_half(root, config, line):
    """Write a label file for the left half of an image; return its values and the config."""
    write_files(root / "source", "train/images/1.jpg")
    write_files(root / "source", "train/labels/1.txt", content=line)
    data = load(write_files(root / "source", "data.yaml", content=config))
    crop = Crop((0, 0, 50, 100), (100, 100), (50, 100))
    write_annotations(data, root / "output", create_image_paths(data), [crop])
    values = np.loadtxt(root / "output/train/labels/1.txt")
    return values, yaml.safe_load((root / "output/data.yaml").read_text())


def test_keypoints_outside_a_crop_become_invisible(tmp_path):
    config = "names: [a, b, c]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]"
    values, output = crop_left_half(tmp_path, config, "2 .5 .5 .4 .4  .4 .5 2  .6 .5 2")
    assert values.tolist() == pytest.approx([2, 0.8, 0.5, 0.4, 0.4, 0.8, 0.5, 2, 0, 0, 0])
    assert output == {
        **{"train": "train/images", "val": None, "nc": 3, "names": ["a", "b", "c"]},
        **{"kpt_shape": [2, 3], "flip_idx": [1, 0]},
    }


def test_clipped_oriented_box_keeps_four_vertices(tmp_path):
    values, _ = crop_left_half(tmp_path, "names: [a]", "0 .4 .3 .6 .5 .4 .7 .2 .5")
    assert len(values) == 9 and values.min() >= 0 and values.max() <= 1


def test_real_yolo_dataset_is_detection(real_data):
    data = load(real_data / "elephants")
    assert (data.task.name, data.classes, len(data)) == ("detection", ("elephant",), 576)
