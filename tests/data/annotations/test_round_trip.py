"""Every format is read, and is written so that it reads back with new splits and crops."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image

from shortcut.data.annotations.geometry import Crop
from shortcut.data.annotations.subjects import load_subject_mask
from shortcut.data.annotations.writing import (
    create_image_paths,
    export_dataset,
    write_annotations,
)
from shortcut.data.loading import load
from shortcut.exceptions import InputError
from tests.data.annotations import datasets
from tests.data.annotations.datasets import CLASSES, LABELS, SCENES, draw_index_mask, get_by_stem
from tests.data.replicas import get_load_messages, write_csv, write_files

FORMATS = {
    "yolo": (datasets.write_yolo, "detection"),
    "yolo polygons": (partial(datasets.write_yolo, outlined=True), "segmentation"),
    "coco": (datasets.write_coco, "detection"),
    "coco polygons": (partial(datasets.write_coco, outlined=True), "segmentation"),
    "coco rle": (partial(datasets.write_coco, use_rle=True), "segmentation"),
    "voc": (datasets.write_voc, "detection"),
    "cvat": (datasets.write_cvat, "detection"),
    "cvat polygons": (partial(datasets.write_cvat, shape="polygon"), "segmentation"),
    "cvat masks": (partial(datasets.write_cvat, shape="mask"), "segmentation"),
    "fiftyone": (datasets.write_fiftyone, "detection"),
    "labelme": (datasets.write_labelme, "detection"),
    "labelme polygons": (partial(datasets.write_labelme, outlined=True), "segmentation"),
    "index masks": (datasets.write_index_masks, "segmentation"),
    "color masks": (datasets.write_color_masks, "segmentation"),
    "palette masks": (datasets.write_palette_masks, "segmentation"),
}
NEW_SPLITS = {"a": "test", "b": "val", "c": "train", "d": "train"}


@pytest.fixture(params=FORMATS)
def data(request, tmp_path):
    write_dataset, task_name = FORMATS[request.param]
    data = load(write_dataset(tmp_path / "source"))
    assert data.task.name == task_name
    return data


def assign_new_splits(data):
    splits = [NEW_SPLITS[stem] for stem in get_by_stem(data, "split")]
    return replace(data, images=data.images.assign(split=splits))


def assert_subjects_equal(data, expected_by_stem):
    """A polygon also covers the pixels that its edges touch, so allow one pixel around it."""
    for row, stem in enumerate(get_by_stem(data, "path")):
        expected = expected_by_stem[stem]
        mask = load_subject_mask(data, row, expected.shape)
        padded = np.pad(expected, 1)
        dilated = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).any(axis=(2, 3))
        assert mask[expected].all() and not mask[~dilated].any(), stem


def draw_subjects():
    return {stem: draw_index_mask(objects) > 0 for stem, (_, objects) in SCENES.items()}


def test_labels_splits_and_subjects_are_read(data):
    assert data.classes == CLASSES and data.multilabel
    assert get_by_stem(data, "label") == LABELS
    assert get_by_stem(data, "split") == {stem: split for stem, (split, _) in SCENES.items()}
    assert_subjects_equal(data, draw_subjects())
    assert data.inferred[0] == f"Task: {data.task.name}"
    assert "not used" not in get_load_messages(data) and data.columns.empty


def test_export_reads_back_with_new_splits(data, tmp_path):
    exported = load(export_dataset(assign_new_splits(data), tmp_path / "output"))
    assert exported.task == data.task
    assert type(exported.images["annotation"][0].format) is type(
        data.images["annotation"][0].format
    )
    assert (
        get_by_stem(exported, "split")
        == NEW_SPLITS
        == get_by_stem(load(exported.root, table="none"), "split")
    )
    assert get_by_stem(exported, "label") == LABELS
    assert_subjects_equal(exported, draw_subjects())
    assert "not used" not in get_load_messages(exported) and not exported.left_out


def test_crop_and_resize_move_clip_and_drop_objects(data, tmp_path):
    data, directory = assign_new_splits(data), tmp_path / "output"
    crop = Crop(window=(16, 4, 56, 36), source_size=(80, 40), output_size=(80, 64))
    paths = create_image_paths(data, ".png")
    write_files(directory, *paths, content=datasets.encode_image(Image.new("RGB", (80, 64), "red")))
    write_annotations(data, directory, paths, [crop] * len(data))
    cropped = load(directory, task=data.task.name)
    assert get_by_stem(cropped, "label") == LABELS | {"c": ""}
    expected = {k: m[4:36, 16:56].repeat(2, 0).repeat(2, 1) for k, m in draw_subjects().items()}
    assert_subjects_equal(cropped, expected)


def test_split_table_does_not_turn_the_task_into_classification(data):
    rows = data.images[["path", "label", "group", "split"]]
    rows.to_csv(data.root / "splits.csv", index=False)
    reloaded = load(data.root)
    assert reloaded.task == data.task and reloaded.columns.empty
    assert get_by_stem(reloaded, "label") == LABELS


def test_export_renames_colliding_files_and_keeps_groups(tmp_path):
    root = datasets.write_yolo(tmp_path / "source")
    write_files(root, "images/test/A.jpg", content=datasets.IMAGE)
    write_files(root, "labels/test/A.txt", content="1 0.5 0.5 0.25 0.25")
    write_csv(root, "people.csv", "file,patient_id", "test/A.jpg,p1", "train/a.png,p2")
    data = load(root)
    data.images["split"] = "train"
    exported = load(export_dataset(data, tmp_path / "output"))
    rows = exported.images[exported.images["group"] != ""]
    assert dict(zip(rows["group"], rows["label"], strict=True)) == {"p1": "dog", "p2": "cat|dog"}
    assert len(exported) == 5


def test_export_refuses_to_overwrite_or_to_write_inside_the_dataset(tmp_path):
    data = load(datasets.write_yolo(tmp_path / "source"))
    with pytest.raises(InputError, match="inside the dataset"):
        export_dataset(data, data.root / "output")
    with pytest.raises(InputError, match="is not empty"):
        export_dataset(data, write_files(tmp_path / "output", "keep.png"))
