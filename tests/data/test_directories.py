"""Directory layouts without a table."""

import os

import numpy as np
import pytest

from shortcut.config import resolve_settings
from shortcut.data.loading import load, load_dataset
from shortcut.exceptions import InputError
from tests.data.replicas import (
    MASK,
    get_column,
    get_load_messages,
    make_dicom,
    write_csv,
    write_files,
)


@pytest.mark.parametrize("wrapper", ["", "archive/", "archive/chest_xray/"])
@pytest.mark.parametrize(
    "names",
    [("train", "val", "test"), ("Training", "valid", "Testing"), ("TRAIN", "validation", "Test")],
)
def test_split_and_class_directories_are_inferred(tmp_path, wrapper, names):
    train, val, test = (wrapper + name for name in names)
    expected = {
        f"{train}/cat/1.jpg": ("train", "cat"),
        f"{train}/dog/deeper/1.JPG": ("train", "dog"),
        f"{val}/dog/1.png": ("val", "dog"),
        f"{test}/ant/1.png": ("test", "ant"),
    }
    data = load(write_files(tmp_path, *expected))
    assert {row.path: (row.split, row.label) for row in data.images.itertuples()} == expected
    assert data.classes == ("ant", "cat", "dog")
    assert data.targets[data.images["label"] == "dog"].tolist() == [[False, False, True]] * 2


@pytest.mark.parametrize(
    ("paths", "labels", "splits"),
    [
        ("contest/1.png training_shoes/1.png", "contest training_shoes", ""),
        ("bus/1.png train/1.png", "bus train", ""),
        ("test/bus/1.png train/train/1.png", "bus train", "test train"),
        ("cat/train/1.png dog/test/1.png", "cat dog", "train test"),
        ("cat/images/1.png dog/images/1.png", "cat dog", ""),
        ("0/1.png 1/1.png", "0 1", ""),
        ("0/p1/1.png 0/p2/1.png 1/p3/1.png", "0 0 1", ""),
        ("patient1/a/1.png patient2/b/1.png", "a b", ""),
        ("1/a/1.png 2/a/1.png 3/a/1.png 4/b/1.png 5/b/1.png", "a a a b b", ""),
        ("test/1.png train/a/1.png train/b/1.png", "a b", "test train train"),
        ("test/test/1.png train/train/a/1.png train/train/b/1.png", "a b", "test train train"),
        ("test/a/1.png train/a/1.png train/b/1.png z/b/1.png", "a a b b", "test train train"),
        ("a/1.png b/1.png val/a/1.png", "a b a", "val"),
        ("a/1.png b/1.png preview.png", "a b", ""),
        ("ct_images/1.png mri_images/1.png", "ct_images mri_images", ""),
        ("ok/x/1.png OK/w/1.png ok/v/1.png ill/z/1.png", "ok ill ok ok", ""),
    ],
)  # fmt: skip
def test_labels_and_splits_follow_directory_names(tmp_path, paths, labels, splits):
    images = load(write_files(tmp_path, *paths.split())).images
    assert " ".join(images["label"]).strip() == labels
    assert " ".join(images["split"]).strip() == splits


def test_ambiguous_class_level_raises(tmp_path):
    write_files(
        tmp_path, *(f"{site}/{label}/1.png" for site in ("north", "south") for label in "ab")
    )
    with pytest.raises(InputError, match="`label='folder:1'` or `label='folder:2'`"):
        load(tmp_path)
    data = load(tmp_path, label="folder:2", group="folder:1")
    assert data.classes == ("a", "b") and set(data.images["group"]) == {"north", "south"}
    assert load(tmp_path, label="folder:-1").classes == ("a", "b")
    renamed = load(tmp_path, split_values={"north": "train", "south": "test"})
    assert list(renamed.images["split"]) == ["train", "train", "test", "test"]


def test_split_like_directories_are_suggested(tmp_path):
    write_files(
        tmp_path, *(f"seg_{split}/{label}/1.png" for split in ("train", "test") for label in "ab")
    )
    messages = get_load_messages(load(tmp_path, label="folder:2"))
    assert "are splits, give `split='folder:1'`" in messages
    data = load(tmp_path, label="folder:2", split="folder:1")
    assert list(data.images["split"]) == ["test", "test", "train", "train"]


PATIENT_DIRECTORIES = [
    f"TCGA_{site}_49{n}_199609{n}" for site in ("CS", "DU") for n in (10, 11, 12)
]


@pytest.mark.parametrize(
    "names",
    [
        PATIENT_DIRECTORIES,
        ["patient01", "patient02"],
        ["sub-01", "sub-02", "sub-03"],
        ["video_1", "video_2"],
        ["A002304", "A027284"],
        ["1.2.840.11361.7", "1.2.840.11361.9"],
    ],
)
def test_directories_named_like_ids_are_groups(tmp_path, names):
    data = load(write_files(tmp_path, *(f"all/{name}/{n}.png" for name in names for n in "12")))
    assert data.task.name == "unlabelled" and list(data.images["group"].unique()) == names
    assert "If they are, give `label='folder:2'`" in get_load_messages(data)
    assert load(tmp_path, label="folder:2").classes == tuple(names)


@pytest.mark.parametrize(
    "template",
    [
        "{n}",
        "{n:05}",
        "c{n}",
        "class_{n}1",
        "n0144076{n}",
        "{n:03}.Bird{letter}",
        "bird {letter}ird",
    ],
)
def test_numbered_classes_stay_classes(tmp_path, template):
    paths = [f"{template.format(n=n, letter=chr(97 + n))}/1.png" for n in range(12)]
    assert len(load(write_files(tmp_path, *paths)).classes) == 12


@pytest.mark.parametrize("template", ["s{}", "{:03}", "LIDC-IDRI-{:04}"])
def test_short_numbers_need_splits_or_an_option(tmp_path, template):
    names = [template.format(number) for number in range(1, 13)]
    root = write_files(tmp_path / "flat", *(f"{name}/1.png" for name in names))
    with pytest.raises(InputError, match="`label='folder:1'` or `group='folder:1'`"):
        load_dataset(root, resolve_settings(), require_labels=False)
    assert len(load(root, label="folder:1").classes) == 12
    grouped = load(root, group="folder:1")
    assert grouped.classes == () and grouped.images["group"].nunique() == 12
    shared = [f"{split}/{name}/1.png" for name in names for split in ("train", "test")]
    assert len(load(write_files(tmp_path / "shared", *shared)).classes) == 12
    disjoint = [f"{'train' if i < 9 else 'test'}/{name}/1.png" for i, name in enumerate(names)]
    assert load(write_files(tmp_path / "disjoint", *disjoint)).images["group"].nunique() == 12


@pytest.mark.parametrize("names", [PATIENT_DIRECTORIES, list("123456")])
def test_patient_directories_with_masks_are_segmentation(tmp_path, names):
    stems = [f"kaggle_3m/{name}/{name}_{n}" for name in names for n in (1, 2)]
    write_files(tmp_path, *(f"{stem}.tif" for stem in stems))
    data = load(write_files(tmp_path, *(f"{stem}_mask.tif" for stem in stems), content=MASK))
    assert (data.task.name, data.classes, len(data)) == ("segmentation", ("foreground",), 12)
    assert list(data.images["group"].unique()) == names


def test_numbered_directories_in_every_split_with_masks_need_an_option(tmp_path):
    stems = [f"{split}/{name}/{split[1]}{name}" for split in ("train", "test") for name in "123456"]
    root = write_files(tmp_path / "data", *(f"{stem}.png" for stem in stems))
    write_files(tmp_path / "outlines", *(f"{stem}.png" for stem in stems), content=MASK)
    assert len(load(root, masks=tmp_path / "outlines").classes) == 6
    write_files(root, *(f"{stem}_mask.png" for stem in stems), content=MASK)
    with pytest.raises(InputError, match="could be classes or patients"):
        load(root)


def test_second_copy_of_the_patient_directories_is_not_a_class(tmp_path):
    stems = [f"{w}/{name}/1" for w in ("mri", "segmentation/mri") for name in PATIENT_DIRECTORIES]
    write_files(tmp_path, *(f"{stem}.png" for stem in stems))
    data = load(write_files(tmp_path, *(f"{stem}_mask.png" for stem in stems), content=MASK))
    assert data.classes == ("foreground",) and data.images["group"].nunique() == 6
    assert "The directories mri, segmentation/mri hold the same IDs" in get_load_messages(data)


def test_many_named_directories_with_masks_need_an_option(tmp_path):
    names = [f"name{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    write_files(tmp_path, *(f"{name}/1.png" for name in names))
    write_files(tmp_path, *(f"{name}/1_mask.png" for name in names), content=MASK)
    with pytest.raises(InputError, match="could be classes or patients"):
        load(tmp_path)
    assert load(tmp_path, task="segmentation").images["group"].nunique() == 26
    assert len(load(tmp_path, task="classification").classes) == 26


def test_directories_of_one_patient_share_a_group(tmp_path):
    write_files(tmp_path, *(f"patient_00{p}_node_{n}/1.png" for p in "12" for n in "01"))
    assert load(tmp_path).images["group"].tolist() == ["patient_001"] * 2 + ["patient_002"] * 2


@pytest.mark.parametrize(("test_numbers", "group_count"), [("12", 8), ("25", 6)])
def test_numbering_that_restarts_per_split_is_not_an_overlap(tmp_path, test_numbers, group_count):
    write_files(tmp_path, *(f"train/video{number}/1.png" for number in "123456"))
    write_files(tmp_path, *(f"test/video{number}/1.png" for number in test_numbers))
    assert load(tmp_path).images["group"].nunique() == group_count


@pytest.mark.parametrize(
    ("paths", "splits"),
    [
        ("1.jpg 2.jpg", ""),
        ("scans/1.jpg scans/2.jpg", ""),
        ("test/1.jpg train/1.jpg", "test train"),
        ("test/images/1.jpg train/images/1.jpg", "test train"),
        ("test_images/1.jpg train_images/1.jpg", "test train"),
    ],
)
def test_directory_without_labels_is_unlabelled(tmp_path, paths, splits):
    data = load(write_files(tmp_path, *paths.split()))
    assert data.inferred[0] == "Task: unlabelled" and data.targets.shape == (2, 0)
    assert " ".join(data.images["split"]).strip() == splits


@pytest.mark.parametrize("name", ["no_label", "_unlabeled"])
def test_export_directory_of_unlabelled_images_is_not_a_class(tmp_path, name):
    data = load(write_files(tmp_path, "cat/1.jpg", "dog/2.jpg", f"{name}/3.jpg"))
    assert data.classes == ("cat", "dog") and get_column(data, "label")[f"{name}/3.jpg"] == ""


def test_system_files_are_skipped_and_symlinks_are_followed_once(tmp_path):
    root = write_files(tmp_path / "data", "a/1.jpg", "a/._1.jpg", "a/Thumbs.db", "__MACOSX/a/1.jpg")
    write_files(root, "a/.ipynb_checkpoints/1-checkpoint.jpg")
    write_files(tmp_path, "elsewhere/2.jpg", "unrelated/3.jpg")
    (root / "b").symlink_to(tmp_path / "elsewhere")
    (root / "Alias").symlink_to(root / "a")
    (root / "a/loop").symlink_to(root)
    (root / "a/up").symlink_to(tmp_path)
    (root / "a/self").symlink_to(root / "a/self")
    os.mkfifo(root / "a/pipe.jpg")
    assert get_column(load(root), "label") == {"a/1.jpg": "a", "b/2.jpg": "b"}


@pytest.mark.parametrize("output", ["audit", "."])
def test_audit_output_is_skipped(tmp_path, output):
    write_files(tmp_path, "a/1.jpg", "b/1.jpg", f"{output}/cache/9.jpg", f"{output}/report.json")
    write_csv(tmp_path, f"{output}/images.csv", "path,label,ruler", "a/1.jpg,x,1", "b/1.jpg,y,0")
    write_csv(tmp_path, f"{output}/pairs.csv", "a,b", "a/1.jpg,b/1.jpg")
    data = load(tmp_path)
    assert data.classes == ("a", "b") and len(data) == 2 and data.columns.empty


def test_dicom_needs_no_extension_and_gives_its_patient_id(tmp_path):
    for path, patient in (("a/IM0001", "Doe^Jane"), ("b/1.2.840.7", "doe^jane"), ("b/3.dcm", "7")):
        write_files(
            tmp_path, path, content=make_dicom(np.eye(4, dtype=np.uint8), PatientID=patient)
        )
    write_csv(tmp_path, "a/README", "Not an image.")
    groups = load(tmp_path, group="PatientID").images["group"]
    assert len(groups) == 3 and groups[0] == groups[1] != groups[2]
    assert "doe" not in groups[0].lower()


@pytest.mark.parametrize("directory", ["masks", "../outside"])
@pytest.mark.parametrize("name", ["{label}/{n}.png", "{n}_segmentation.png"])
def test_masks_in_a_separate_directory_are_paired(tmp_path, directory, name):
    root = write_files(tmp_path / "data", "a/1.jpg", "b/2.jpg", "b/3.jpg")
    masks = [f"{directory}/{name.format(label=label, n=n)}" for label, n in ("a1", "b2", "b9")]
    write_files(root, *masks, content=MASK)
    data = load(root, masks=root / directory if ".." in directory else None)
    expected = [(str((root / mask).resolve()),) for mask in masks[:2]]
    assert list(data.images["masks"]) == [*expected, ()]
    assert len(data.left_out["masks without an image"]) == 1


def test_per_class_mask_directories_are_paired(tmp_path):
    write_files(tmp_path, "a/images/1.png", "b/images/1.png")
    write_files(tmp_path, "a/masks/1.png", "b/masks/1.png", content=MASK)
    masks = get_column(load(tmp_path), "masks")
    assert masks == {f"{c}/images/1.png": (str(tmp_path / c / "masks/1.png"),) for c in "ab"}


def test_images_of_face_masks_are_samples(tmp_path):
    write_files(tmp_path, "mask/1.jpg", "without_mask/1.jpg", "other/1.jpg", "other/1_mask.jpg")
    assert len(load(tmp_path)) == 4


def test_group_pattern_searches_the_name_and_then_the_path(tmp_path):
    write_files(tmp_path, "a/p1/p2_x.png", "b/p3/x.png", "b/y.png")
    data = load(tmp_path, group_pattern=r"p(\d)")
    assert list(data.images["group"]) == ["2", "3", ""]
    assert "no patient ID, which cannot be checked for overlap: 1 (b/y.png)" in get_load_messages(
        data
    )


def test_deploy_directory_inside_the_root_is_excluded(tmp_path):
    write_files(tmp_path, "a/1.jpg", "b/1.jpg", "field/1.jpg")
    assert load(tmp_path, deploy=tmp_path / "field").classes == ("a", "b")


def test_exclude_globs_skip_files_and_directories(tmp_path):
    write_files(tmp_path, "a/1.jpg", "a/1_thumb.jpg", "b/1.jpg", "old/c/1.jpg")
    assert list(load(tmp_path, exclude=["old", "*_thumb.*"]).images["path"]) == [
        "a/1.jpg",
        "b/1.jpg",
    ]


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        ([], {}, "No images were found"),
        (["a/1.svs"], {}, "unsupported format"),
        (["a/1.jpg"], {"task": "classification"}, r"Only one class was found \(a\)"),
        (["1.jpg"], {"task": "classification"}, "No labels were found"),
        (["a/1.jpg", "b/1.jpg"], {"group": "patient"}, "there is no table"),
        (["a/1.jpg", "b/1.jpg"], {"group_pattern": "^x"}, "matches no file, such as a/1.jpg"),
        (["a/1.jpg", "b/1.jpg"], {"table": "gone.csv"}, "gone.csv does not exist"),
        (["a/1.jpg", "b/1.jpg", "m/2.png"], {"masks": "m"}, "is named after an image"),
    ],
)
def test_invalid_input_raises_a_single_line_error(tmp_path, paths, options, message):
    with pytest.raises(InputError, match=message) as error_info:
        load(write_files(tmp_path, *paths), **options)
    assert "\n" not in str(error_info.value)


def test_real_datasets_load_with_masks_and_groups(real_data):
    apple = load(real_data / "apple", masks=real_data / "apple_masks")
    assert len(apple) == 815 and all(apple.images["masks"].map(len) == 1)
    assert load(real_data / "nih", group_pattern=r"^\d{8}").images["group"].nunique() == 264
    scans = load(real_data / "formats/ct", label="folder", group="PatientID").images
    assert scans.groupby("label")["group"].nunique().eq(1).all() and scans["group"].nunique() == 4
