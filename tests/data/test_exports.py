"""Exports of annotation tools, and the forms that splits and labels take."""

import json

import numpy as np
import pandas as pd
import pytest

from shortcut.config import resolve_settings
from shortcut.data.loading import load, load_dataset
from shortcut.exceptions import InputError
from tests.data.replicas import get_column, get_load_messages, write_csv, write_files

FILES = [f"{'ab'[n % 2]}/im {n}.png" for n in range(6)]
SPLITS = dict(zip(FILES, ["train"] * 4 + ["test"] * 2, strict=True))


def load_table(columns, **options):
    rows = pd.DataFrame(columns).assign(site="north")  # blank rows would be dropped
    return load_dataset(rows, resolve_settings(**options), require_labels=False)


@pytest.mark.parametrize(
    "template",
    [
        "/data/upload/3/1234567{n}-scan_{n}.png",
        "a1b2c3d{n}-scan_{n}.png",
        "/data/local-files/?d=set/scan%20({n}).png",
        "https://example.org/scan%20%28{n}%29.png?X-Amz-Expires=60",
        "scan ({n}).png\u200b",
    ],
)
def test_uploaded_and_encoded_names_resolve_to_files(tmp_path, template):
    write_files(tmp_path, "scan (1).png", "scan (2).png")
    rows = f"1,{template.format(n=2)},b", f"2,{template.format(n=1)},a"
    write_csv(tmp_path, "export.csv", "id,image,choice", *rows)
    assert get_column(load(tmp_path), "label") == {"scan (1).png": "a", "scan (2).png": "b"}


def test_row_number_loses_to_any_other_file_column(tmp_path):
    write_files(tmp_path, "1.png", "2.png", "3.png")
    write_csv(tmp_path, "t.csv", "id,scan,label", "1,3,c", "2,1,a", "3,2,b")
    assert list(load(tmp_path).images["label"]) == ["a", "b", "c"]
    write_csv(tmp_path, "t.csv", "id,image,label", "1,x3.png,c", "2,x1.png,a", "3,x2.png,b")
    with pytest.raises(InputError, match="names no image"):
        load(tmp_path)
    write_csv(tmp_path, "t.csv", "id,label", "1,c", "2,a", "3,b")
    assert list(load(tmp_path).images["label"]) == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.json", json.dumps({"classes": ["a", "b"], "labels": {"x": 1, "y": 0, "z": None}})),
        ("labels.txt", "x.png b\ny.png a\nz.png\n"),
    ],
)
def test_json_and_text_tables_are_discovered(tmp_path, name, content):
    write_files(tmp_path, "data/x.png", "data/y.png", "data/z.png")
    write_files(tmp_path, name, content=content)
    write_files(tmp_path, "README.txt", "config.json", content='{"size": 224, "name": "x"}')
    data = load(tmp_path)
    assert list(data.images["label"]) == ["b", "a", ""] and "skipped" not in get_load_messages(data)


@pytest.mark.parametrize("directory", ["no_label", "_unlabeled"])
def test_directory_of_unlabeled_images_is_not_a_class(tmp_path, directory):
    assert load(write_files(tmp_path, *FILES, f"{directory}/1.png")).classes == ("a", "b")


def test_subject_rows_fill_the_repeating_rows_of_their_event(tmp_path):
    write_files(tmp_path, "x.png", "y.png", "z.png")
    rows = ["1,first,f,a,", "1,second,,b,", "1,first,,,x.png", "1,second,,,y.png"]
    rows += ["2,first,m,b,", "2,first,,,z.png"]
    write_csv(tmp_path, "t.csv", "record_id,redcap_event_name,sex,label,photo", *rows)
    data = load(tmp_path)
    assert list(data.images["group"] + data.images["label"] + data.columns["sex"]) == [
        "1af",
        "1bf",
        "2bm",
    ]
    assert not data.left_out and data.unmatched.empty


@pytest.mark.parametrize(
    "template",
    ["{path}", "{path} {label}", "{path},{label}", "{path}\t{label} 0.5", "{label} {path}",
     '"{path}";"{label}"', "{path} masks/{path}"],
)  # fmt: skip
def test_split_lists_may_hold_labels(tmp_path, template):
    write_files(tmp_path, *FILES)
    for split in ("train", "test"):
        lines = [template.format(path=f, label=f[0]) for f in FILES if SPLITS[f] == split]
        write_csv(tmp_path, f"{split}.txt", *lines)
    assert get_column(load(tmp_path), "split") == SPLITS


def test_split_lists_give_the_labels_if_nothing_else_does(tmp_path):
    write_files(tmp_path, "x.png", "y.png", "z.png")
    write_csv(tmp_path, "train.txt", "x 0", "y 1")
    write_csv(tmp_path, "test.txt", "z 1")
    assert list(load(tmp_path).images["label"]) == ["0", "1", "1"]


def test_split_list_lines_without_a_file_are_unmatched(tmp_path):
    write_files(tmp_path, *FILES)
    write_csv(tmp_path, "train.txt", "filename", *FILES[:4])
    write_csv(tmp_path, "test.txt", *FILES[4:], "gone.png")
    assert load(tmp_path).unmatched[["path", "split"]].values.tolist() == [["gone.png", "test"]]


def test_single_split_list_is_logged(tmp_path):
    write_csv(write_files(tmp_path, *FILES), "test_list.txt", FILES[0])
    assert "Not used: test_list.txt" in get_load_messages(load(tmp_path))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"is_valid": [False, False, True]}, ["train", "train", "val"]),
        ({"IsTest": ["", "", "yes"]}, ["train", "train", "test"]),
        ({"is_training_image": [1, 1, 0]}, ["train", "train", "test"]),
        ({"train": [1, 0, 0], "val": [0, 1, 0], "test": [0, 0, 1]}, ["train", "val", "test"]),
        ({"cohort": ["Train", "Train", "Test"]}, ["train", "train", "test"]),
    ],
)
def test_flags_and_values_define_a_split(columns, expected):
    assert list(load_table(columns).images["split"]) == expected


@pytest.mark.parametrize(
    "columns",
    [
        {"is_valid": [1, 1, 0]},
        {"test": [0, 0, 1]},
        {"fold0": ["train", "test"], "fold1": ["test", "train"]},
        {"old_split": ["train", "test"], "split": ["test", "train"]},
    ],
)
def test_unused_split_column_is_logged_and_can_be_declared(columns):
    name = next(iter(columns))
    assert f"Not used as the split: {name!r}" in get_load_messages(load_table(columns))
    assert load_table(columns, split=name).images["split"].nunique() == 2


@pytest.mark.parametrize(
    ("template", "option"),
    [("{split}_{fold}.csv", "table"), ("fold{fold}/{split}.csv", "table"),
     ("{split}_fold{fold}.txt", "split_lists")],
)  # fmt: skip
def test_file_per_fold_and_split_raises(tmp_path, template, option):
    write_files(tmp_path, *FILES)
    for fold in range(2):
        for split, files in (("train", FILES[fold::2]), ("test", FILES[1 - fold :: 2])):
            write_csv(tmp_path, template.format(split=split, fold=fold), "file", *files)
    with pytest.raises(InputError, match=f"folds of a cross-validation.*`{option}=`"):
        load(tmp_path)


def test_table_per_fold_gives_folds(tmp_path):
    write_files(tmp_path, *FILES)
    for fold in range(3):
        write_csv(tmp_path, f"fold_{fold}.csv", "file", *FILES[2 * fold : 2 * fold + 2])
    assert get_column(load(tmp_path), "fold") == {f: str(n // 2) for n, f in enumerate(FILES)}


def test_tables_with_different_split_columns_raise(tmp_path):
    write_files(tmp_path, *FILES)
    for seed, splits in enumerate([list(SPLITS.values()), list(SPLITS.values())[::-1]]):
        write_csv(
            tmp_path,
            f"seed{seed}.csv",
            "file,split",
            *map(",".join, zip(FILES, splits, strict=True)),
        )
    with pytest.raises(InputError, match="different splits of the same images"):
        load(tmp_path)


def test_combined_tables_do_not_repeat_images(tmp_path):
    write_files(tmp_path, *FILES)
    parts = {"all": FILES, "trainval": FILES[:4], "train": FILES[:2], "val": FILES[2:4]}
    for name, files in (parts | {"test": FILES[4:]}).items():
        write_csv(tmp_path, f"{name}.csv", "file", *files)
    assert load(tmp_path).images["split"].value_counts().tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("cells", "multilabel"),
    [
        (["+ve", "+ve;wet", "wet"], True),
        (["+ve", "wet, +ve", "wet"], True),
        (["+ve", "+ve wet", "wet"], True),
        (["{+ve}", "{+ve,wet}", "{wet}"], True),
        (["['+ve']", "['+ve', 'wet']", "['wet']"], None),
        (["+ve", '{"choices": ["+ve", "wet"]}', "wet"], None),
    ],
)
def test_label_lists_are_split(cells, multilabel):
    data = load_table({"label": cells}, multilabel=multilabel)
    assert (
        list(data.images["label"]) == ["+ve", "+ve|wet", "wet"] and data.task.name == "multilabel"
    )


def test_separator_is_part_of_a_class_name_unless_multilabel():
    data = load_table({"label": ["dry", "dry;wet", "wet"]})
    assert len(data.classes) == 3 and "`multilabel=True`" in get_load_messages(data)
    rows = {"path": ["1.png", "1.png", "2.png"], "label": ["lung mass", "lung edema", "lung mass"]}
    assert load_table(rows, task="multilabel").classes == ("lung edema", "lung mass")


RNG = np.random.default_rng(0)
DECIMALS = RNG.normal(20, 5, 400).round(2)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("label", DECIMALS, "regression"),
        ("label", [f"{value} kg".replace(".", ",") for value in DECIMALS], "regression"),
        ("label", [*DECIMALS, ">90", "NA", "refused"], "regression"),
        ("age", RNG.integers(0, 90, 2000), "regression"),
        ("label", RNG.integers(18, 90, 400), "regression"),
        ("label", RNG.integers(0, 100, 2000), "classification"),
        ("label", np.repeat(np.arange(0, 900, 9), 3), "classification"),
        ("class_id", RNG.integers(0, 900, 400), "classification"),
        ("label", RNG.integers(0, 9, 400) / 2, "classification"),
    ],
)
def test_continuous_label_is_inferred(name, cells, expected):
    assert load_table({name: cells}, label=name).task.name == expected


def test_regression_has_quantile_bins_and_exports_its_values():
    data = load_table({"label": [*DECIMALS, None]})
    assert (
        data.targets.sum(axis=0) == pytest.approx([100] * 4, abs=2) and not data.targets[-1].any()
    )
    assert np.all(np.diff([data.images["value"][mask].mean() for mask in data.targets.T]) > 0)
    assert data.export_labels()[:-1].astype(float).tolist() == DECIMALS.tolist()


@pytest.mark.parametrize("values", [[0] * 300 + [1.5, 2], [9] * 300 + [1, 2], [1.00001, 1.00002]])
def test_regression_with_ties_has_two_bins(values):
    data = load_table({"label": values}, task="regression")
    assert len(set(data.classes)) == 2 and (data.targets.sum(axis=1) == 1).all()


def test_declared_task_overrides_inference():
    assert len(load_table({"label": DECIMALS[:30]}, task="classification").classes) > 20
    with pytest.raises(InputError, match="needs a label with several numbers"):
        load_table({"label": ["a", "b"]}, task="regression")


def test_unused_label_column_is_logged():
    data = load_table({"label": ["a", "b"], "diagnosis": ["x", "y"]})
    assert "Not used as the label: 'diagnosis'" in get_load_messages(data)
