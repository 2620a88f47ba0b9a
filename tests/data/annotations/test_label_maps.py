"""Masks and label volumes as the labels of a segmentation task."""

import cv2
import nibabel
import numpy as np
import pytest
from PIL import Image

from shortcut.data.annotations.geometry import Crop
from shortcut.data.annotations.subjects import get_subject_rows, load_subject_mask
from shortcut.data.annotations.writing import (
    create_image_paths,
    export_dataset,
    write_annotations,
)
from shortcut.data.loading import load
from shortcut.exceptions import InputError
from shortcut.io.images import read_image
from tests.data.annotations.datasets import (
    IMAGE,
    draw_index_mask,
    encode_palette_mask,
    write_palette_masks,
)
from tests.data.replicas import encode_image, get_column, get_load_messages, write_csv, write_files

INDICES = draw_index_mask([("cat", (8, 8, 24, 24)), ("dog", (40, 8, 56, 24))])
SUBJECT = INDICES > 0
BINARY = SUBJECT * np.uint8(255)
COLORS = np.dstack([BINARY, 0 * BINARY, INDICES // 2])


def write_volume(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), path)


def add_void_edge(indices):
    return np.where(np.arange(80) == 24, np.uint8(255), indices)


@pytest.mark.parametrize(
    ("suffix", "content", "classes"),
    [
        ("png", encode_image(BINARY), ["foreground"]),
        ("png", encode_image(SUBJECT), ["foreground"]),
        ("png", encode_image(255 - BINARY), ["foreground"]),
        ("png", encode_image(np.dstack([0 * BINARY] * 3 + [BINARY])), ["foreground"]),
        ("jpg", encode_image(BINARY, "JPEG", quality=60), ["foreground"]),
        ("png", encode_image(add_void_edge(INDICES)), ["class 1", "class 2"]),
        ("png", encode_image(INDICES * np.uint16(300)), ["class 300", "class 600"]),
        ("tif", encode_image(INDICES.astype(np.float32), "TIFF"), ["class 1", "class 2"]),
        ("png", encode_palette_mask(INDICES), ["class 1", "class 2"]),
        ("png", encode_image(COLORS), ["class #ff0000", "class #ff0001"]),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)  # fmt: skip
def test_mask_encodings_give_the_same_subject(tmp_path, suffix, content, classes):
    write_files(tmp_path, "images/1.png", content=IMAGE)
    data = load(write_files(tmp_path, f"masks/1.{suffix}", content=content))
    assert (data.task.name, list(data.classes)) == ("segmentation", classes)
    assert (load_subject_mask(data, 0, SUBJECT.shape) == SUBJECT).all()


def test_anti_aliased_mask_is_one_class(tmp_path):
    mask = cv2.GaussianBlur(
        cv2.circle(np.zeros((200, 200), np.uint8), (99, 99), 30, 255, -1), (5, 5), 0
    )
    write_files(write_files(tmp_path, "1.png"), "1_mask.png", content=encode_image(mask))
    assert len(np.unique(mask)) > 32 and load(tmp_path).classes == ("foreground",)


@pytest.mark.parametrize(("mask_count", "class_count"), [(3, 3), (6, 1)])
def test_masks_that_number_their_objects_are_one_class(tmp_path, mask_count, class_count):
    for count in range(1, mask_count + 1):
        mask = np.zeros((40, 80), np.uint8)
        mask[10:20, 10 : 10 + count] = np.arange(1, count + 1)
        write_files(tmp_path, f"images/{count}.png")
        write_files(tmp_path, f"masks/{count}.png", content=encode_image(mask))
    assert len(load(tmp_path).classes) == class_count


def test_class_directories_with_palette_masks_stay_classification(tmp_path):
    write_files(tmp_path, "benign/1.png", "normal/2.png", content=IMAGE)
    write_files(
        tmp_path, "benign/1_mask.png", "normal/2_mask.png", content=encode_palette_mask(INDICES)
    )
    data = load(tmp_path)
    assert (data.task.name, data.classes) == ("classification", ("benign", "normal"))
    assert (load_subject_mask(data, 0, SUBJECT.shape) == SUBJECT).all()
    data = load(tmp_path, task="segmentation")
    assert data.classes == ("class 1", "class 2") and set(data.images["group"]) == {""}
    assert "The directories benign, normal are not used" in get_load_messages(data)


def test_label_column_with_masks_stays_classification(tmp_path):
    write_files(tmp_path, "images/1.png", "images/2.png")
    write_files(tmp_path, "masks/1.png", "masks/2.png", content=encode_image(BINARY))
    write_csv(tmp_path, "table.csv", "file,label", "1.png,nv", "2.png,mel")
    assert load(tmp_path).classes == ("mel", "nv")


@pytest.mark.parametrize(
    ("images", "mask"),
    [
        ("volume-{}.png", "segmentation-{}.png"),
        ("img/image_{}.png", "label/label_{}.png"),
        ("CXR_png/{}.png", "ManualMask/{}.png"),
        ("{}_sat.jpg", "{}_mask.png"),
        ("case_{}/imaging.png", "case_{}/segmentation.png"),
        ("case_{0}/x{0}_t1.png case_{0}/x{0}_t2.png", "case_{0}/x{0}_seg.png"),
        ("imagesTr/x_{}_0000.png", "labelsTr/x_{}.png"),
        ("leftImg8bit/train/u/u_{}_leftImg8bit.png", "gtFine/train/u/u_{}_gtFine_labelIds.png"),
        ("case_{0}/images/{0}.png", "case_{0}/masks/nucleus.png"),
        ("lung_segmentation/images/{}.png", "lung_segmentation/masks/{}.png"),
        ("Task1_Training_Input/{}.jpg", "Task1_Training_GroundTruth/{}_segmentation.png"),
    ],
)
def test_naming_conventions_pair_each_image_with_its_mask(tmp_path, images, mask):
    expected = {}
    for number in (1, 2, 3):
        write_files(tmp_path, *images.format(number).split())
        write_files(tmp_path, mask.format(number), content=encode_image(SUBJECT * np.uint8(number)))
        expected |= dict.fromkeys(images.format(number).split(), f"class {number}")
    assert get_column(load(tmp_path), "label") == expected


@pytest.mark.parametrize(("image", "mask"), [("1.png", "1_mask.png"), ("images/1.png", "gt/1.png")])
def test_dark_images_in_a_directory_named_like_masks_are_samples(tmp_path, image, mask):
    dark = encode_image(np.random.default_rng(0).integers(0, 15, (40, 80), dtype=np.uint8))
    write_files(tmp_path / "mri-segmentation", image, content=dark)
    write_files(tmp_path / "mri-segmentation", mask, content=encode_image(BINARY))
    assert get_column(load(tmp_path), "label") == {f"mri-segmentation/{image}": "foreground"}


def test_names_that_repeat_across_splits_are_paired_within_each(tmp_path):
    for value, split in enumerate(("train", "val"), 1):
        write_files(tmp_path, f"{split}_images/1.png")
        write_files(
            tmp_path, f"{split}_masks/1.png", content=encode_image(SUBJECT * np.uint8(value))
        )
    rows = load(tmp_path).images[["split", "label"]].to_numpy().tolist()
    assert rows == [["train", "class 1"], ["val", "class 2"]]


def test_several_masks_of_one_image_are_all_exported(tmp_path):
    root = write_files(tmp_path / "source", "1.png", "2.png")
    write_files(root, "1_mask.png", "2_mask.png", content=encode_image(INDICES % 2))
    data = load(write_files(root, "1_mask_1.png", content=encode_image(INDICES & 2)))
    data.images["split"] = ["train", "train"]
    exported = load(export_dataset(data, tmp_path / "output"))
    assert exported.images["label"].tolist() == ["class 1|class 2", "class 1"]


def test_directory_per_class_of_masks_names_the_classes(tmp_path):
    root = write_files(tmp_path / "source", "images/1.png", "images/2.png")
    masks = ("masks/liver/1.png", "masks/tumor/1.png", "masks/liver/2.png")
    data = load(write_files(root, *masks, content=encode_image(BINARY)))
    data.images["split"] = ["train", "train"]
    for each in (data, load(export_dataset(data, tmp_path / "output"))):
        assert each.images["label"].tolist() == ["liver|tumor", "liver"]


def test_missing_and_unreadable_masks_leave_the_classes_unknown(tmp_path):
    write_files(tmp_path, "images/1.png", "images/2.png", "images/3.png")
    write_files(tmp_path, "masks/1.png", content=encode_image(BINARY))
    data = load(write_files(tmp_path, "masks/2.png", content=b"damaged"))
    assert get_subject_rows(data).tolist() == [True, False, False]
    assert data.left_out["masks that cannot be read"] == ("2.png",)


def test_annotation_task_without_annotations_is_an_error(tmp_path):
    with pytest.raises(InputError, match="`task='segmentation'` needs annotations"):
        load(write_files(tmp_path, "a/1.png", "b/1.png"), task="segmentation")


def test_cropped_palette_mask_keeps_its_palette_and_indices(tmp_path):
    data = load(write_palette_masks(tmp_path / "source"))
    crops = [Crop((1, 1, 79, 39), (80, 40), (33, 17))] * len(data)
    write_annotations(data, tmp_path / "output", create_image_paths(data), crops)
    with Image.open(tmp_path / "output/SegmentationClass/a.png") as mask:
        assert (mask.mode, mask.size, mask.getpalette()[:3]) == ("P", (33, 17), [255] * 3)
        assert np.unique(mask).tolist() == [0, 1, 2]


def test_label_volume_labels_each_slice_and_is_exported_whole(tmp_path):
    labels = np.zeros((16, 12, 4), np.uint8)
    labels[2:6, 1:4, 1], labels[8:12, 1:4, 2] = 1, 2
    noise = np.random.default_rng(0).random(labels.shape, np.float32)
    for name, depth in (("a", 4), ("b", 3)):
        write_volume(tmp_path / f"source/imagesTr/{name}.nii.gz", noise + 100 * (labels > 0))
        write_volume(tmp_path / f"source/labelsTr/{name}.nii.gz", labels[..., :depth])
    data = load(tmp_path / "source")
    assert data.images["label"].tolist() == ["", "class 1", "class 2", ""] + [""] * 4
    assert data.left_out["masks whose frame count differs from their image's"] == ("b.nii.gz",)
    image = read_image(data.root / data.images["path"][1])
    assert (load_subject_mask(data, 1, image.shape) == (image[..., 0] > 127)).all()
    data.images["split"] = ["train"] * 4 + ["test"] * 4
    exported = load(export_dataset(data, tmp_path / "output")).images
    assert exported["label"][exported["split"] == "train"].tolist() == [
        "",
        "class 1",
        "class 2",
        "",
    ]


def test_real_label_volumes_are_paired(real_data):
    data = load(real_data / "hippocampus")
    assert data.task.name == "segmentation" and len(data.classes) == 2
    assert data.images["group"].nunique() == 40 and get_subject_rows(data).all()
