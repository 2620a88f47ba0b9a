"""Loading tables, with and without an image directory."""

import inspect

import pandas as pd
import pytest

from shortcut.config import DataOptions
from shortcut.data.loading import load
from shortcut.data.time_columns import find_time_columns
from shortcut.exceptions import InputError
from tests.data.replicas import MASK, get_column, get_load_messages, write_csv, write_files


@pytest.fixture
def load_with_table(tmp_path):
    """A function that loads four images in one directory, with a table of `columns`."""

    def write_and_load(columns, **options):
        names = [f"im{n}.jpg" for n in range(4)]
        dataframe = pd.DataFrame({"file": names, "label": list("abab")} | columns)
        dataframe.dropna(axis=1).to_csv(write_files(tmp_path, *names) / "table.csv", index=False)
        return load(tmp_path, **options)

    return write_and_load


def test_load_has_a_keyword_for_every_data_option():
    expected = {"source", "config", "deploy", *DataOptions.model_fields}
    assert set(inspect.signature(load).parameters) == expected


def test_ids_are_read_as_strings(load_with_table):
    ids = ["007", "7.0", "P1", "p1 "]
    data = load_with_table({"Patient ID": ids})
    assert list(data.images["group"]) == ids and not data.one_image_per_group


def test_missing_ids_are_counted_and_form_no_group(load_with_table):
    data = load_with_table({"patient_id": ["1", "", " ", "NA"]})
    assert list(data.images["group"]) == ["1", "", "", ""]
    assert "cannot be checked for overlap: 3 (im1.jpg, im2.jpg, im3.jpg)" in get_load_messages(data)


def test_several_group_columns_are_connected(load_with_table):
    ids = {"patient": ["1", "2", "", ""], "lesion": ["x", "x", "1", ""]}
    data = load_with_table(ids, group=["patient", "lesion"])
    assert list(data.images["group"]) == ["1", "1", "lesion 1", ""]


def test_a_study_arm_is_not_a_patient():
    data = load(pd.DataFrame({"group": ["control", "treated"] * 10}))
    assert set(data.images["group"]) == {""} and list(data.columns) == ["group"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["None", "NA", "null", "nan"], ["None", "NA", "null", "nan"]),
        (["1.0", "1", " 0", "0.0"], ["1", "1", "0", "0"]),
        (["Rust ", "rust", "rust", "ok"], ["rust", "rust", "rust", "ok"]),
        (["a", "A", "", "b"], ["a", "A", "", "b"]),
        (["b | a", "a|b", "a", "a|a"], ["a|b", "a|b", "a", "a"]),
        (["<script>", "=1+1", "[red]", "../x"], ["<script>", "=1+1", "[red]", "../x"]),
    ],
)
def test_labels_are_normalized(load_with_table, labels, expected):
    assert list(load_with_table({"label": labels}).images["label"]) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1.200,25", "n/a", " 3"], ["1.5", "1200.25", "", "3"]),
        (["1.5 mm", "1,200.25 mm", "#DIV/0!", "3"], ["1.5", "1200.25", "", "3"]),
        (["1 mm", "2 cm", "NA", "3"], ["1 mm", "2 cm", "NA", "3"]),
        (["24.03.2021"] * 4, ["24.03.2021"] * 4),
    ],
)
def test_numeric_columns_are_normalized(load_with_table, cells, expected):
    assert list(load_with_table({"size": cells}).columns["size"]) == expected


def test_private_columns_are_dropped_and_others_kept(load_with_table):
    private = ["PatientName", "first_name", "Surname", "name", "DOB", "date_of_birth", "email"]
    kept = ["site_name", "scanner name", "birth_weight", "laterality", "phone_model", "long_axis"]
    coordinates = {"GPSLatitude": [48.81, 48.82, 3.5, 3.5], "lon": [2.31, 2.32, 9.1, 9.1]}
    data = load_with_table(dict.fromkeys(private + kept, "Jane Doe") | coordinates)
    assert list(data.columns) == [*kept, "location cell"]
    assert all(name in get_load_messages(data) for name in private)
    assert list(pd.factorize(data.columns["location cell"])[0]) == [0, 0, 1, 1]


@pytest.mark.parametrize("name", ["patient_name", "patient"])
def test_personal_names_in_the_group_column_are_pseudonymized(load_with_table, name):
    data = load_with_table({name: ["Jane Doe", "jane doe", "John Roe", "John Roe"]}, group=name)
    assert list(pd.factorize(data.images["group"])[0]) == [0, 0, 1, 1]
    assert "doe" not in (data.images.to_csv() + get_load_messages(data)).lower()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"patient": "1"}, {"group": "patent"}, "no column 'patent'.*Did you mean 'patient'"),
        ({"class": list("xxyy")}, {}, "could be any of label, class. Choose with `label=`"),
        ({"label": None, "age": 1, "sex": "f"}, {}, "`label=`; the columns are age, sex"),
        ({"split": ["train", "train", "test", "external"]}, {}, "holds external.*split_values"),
        ({"day": "03/04/2021"}, {"time": "day"}, "03/04/2021 in the column 'day' is ambiguous"),
        ({"day": "soon"}, {"time": "day"}, "'soon' in the column 'day' is not a date"),
        ({"file": list("wxyz")}, {"table": "table.csv"}, "No column of table.csv names the image"),
        ({"file": list("wxyz")}, {"label": "label"}, "No column of table.csv names the image"),
        ({"file": list("wxyz")}, {}, "No labels.*table.csv was skipped because it names no image"),
        ({"x": 1, "y": 2}, {"label": "x,y"}, "'y' holds '2'"),
        ({"balancing_weight": -1}, {}, "non-negative numbers"),
    ],
)  # fmt: skip
def test_error_messages_name_the_cause(load_with_table, columns, options, message):
    with pytest.raises(InputError, match=message):
        load_with_table(columns, **options)


def test_ambiguous_dates_in_a_cue_column_are_logged(load_with_table):
    data = load_with_table({"visit": "03/04/2021"})
    assert "'visit' could have the day or the month first" in get_load_messages(data)
    assert "2021" not in get_load_messages(data)
    assert not find_time_columns(data)
    day_first_data = load_with_table({"visit": "03/04/2021"}, day_first=True)
    assert find_time_columns(day_first_data)["visit"][0] == pd.Timestamp("2021-04-03")


def test_time_columns_are_detected_and_merged(load_with_table):
    data = load_with_table(
        {"VisitDate": 20210304, "VisitTime": 93015, "seen": "14:05", "serial": 20210304}
        | {"exposure_time": 12000, "age": 40, "size": "10.25", "range": "10-20"}
    )
    assert {name: str(times[0]) for name, times in find_time_columns(data).items()} == {
        "VisitDate": "2021-03-04 09:30:15",
        "seen": "1900-01-01 14:05:00",
    }


def test_unmatched_rows_and_files_are_excluded(load_with_table):
    data = load_with_table({"file": ["im0.jpg", "im1.jpg", "im2.jpg", "gone.jpg"]})
    assert len(data) == 3
    assert data.left_out == {
        "rows without a file": ("gone.jpg",),
        "files without a row": ("im3.jpg",),
    }
    assert "gone.jpg" in get_load_messages(data) and "im3.jpg" in get_load_messages(data)


@pytest.mark.parametrize("prefix", ["", "x/", "x\\", "./X/", "C:\\old\\x\\", "/renamed/"])
@pytest.mark.parametrize("suffix", ["", ".JPG", ".png"])
def test_path_variants_resolve_to_files(tmp_path, prefix, suffix):
    write_files(tmp_path, "x/é1.jpg", "x/002.jpg")
    write_csv(tmp_path, "t.csv", "id,label", f"{prefix}e\u03011{suffix},a", f"{prefix}2{suffix},b")
    assert get_column(load(tmp_path), "label") == {"x/é1.jpg": "a", "x/002.jpg": "b"}


def test_ambiguous_file_name_raises(tmp_path):
    write_files(tmp_path, "x/1.jpg", "y/1.jpg")
    write_csv(tmp_path, "t.csv", "file,label", "1.jpg,x", "1.jpg,y")
    with pytest.raises(InputError, match=r"'1.jpg' in t.csv matches 2 files \(x/1.jpg, y/1.jpg\)"):
        load(tmp_path)
    assert list(load(tmp_path, path="{label}/{file}").images["label"]) == ["x", "y"]


def test_row_does_not_match_a_file_in_another_directory(tmp_path):
    write_files(tmp_path, "train/1.jpg", "train/2.jpg", "train/3.jpg")
    rows = "train/1.jpg,a", "train/2.jpg,b", "test/1.jpg,c", "test/3.jpg,c"
    labels = write_csv(tmp_path, "t.csv", "path,label", *rows)
    assert list(load(tmp_path).images["label"]) == ["a", "b"]
    assert list(load(tmp_path / "train", table=labels).images["label"]) == ["a", "b"]


def test_split_named_tables_resolve_paths_in_their_split_directory(tmp_path):
    write_files(tmp_path, "train/1.jpg", "train/2.jpg", "test/1.jpg")
    write_csv(tmp_path, "train.csv", "id,age,label", "1,2,a", "2,1,b")
    write_csv(tmp_path, "test.csv", "id,age,label", "1,2,b")
    write_csv(tmp_path, "sample_submission.csv", "id,label", "1,0")
    labels = get_column(load(tmp_path), "label")
    assert labels == {"train/1.jpg": "a", "train/2.jpg": "b", "test/1.jpg": "b"}


def test_a_file_in_two_splits_stays_in_both(load_with_table):
    data = load_with_table(
        {"file": ["im0.jpg", "im1.jpg", "im0.jpg", "im1.jpg"], "split": ["train"] * 3 + ["test"]}
    )
    assert data.images[["path", "split"]].values.tolist() == [
        ["im0.jpg", "train"],
        ["im1.jpg", "train"],
        ["im1.jpg", "test"],
    ]


def test_a_row_per_finding_is_multilabel(load_with_table):
    repeated_files = {"file": ["im0.jpg", "im0.jpg", "im1.jpg", "im2.jpg"]}
    assert list(load_with_table(repeated_files).images["label"]) == ["a|b", "a", "b"]
    with pytest.raises(InputError, match=r"different labels to the same image \(im0.jpg\)"):
        load_with_table(repeated_files, multilabel=False)


def test_conflicting_tables_raise(load_with_table, tmp_path):
    write_csv(tmp_path, "old.csv", "file,label,note", "im0.jpg,b,x")
    with pytest.raises(InputError, match="disagree on 'label'"):
        load_with_table({})
    assert len(load_with_table({}, table="table.csv")) == 4


def test_a_table_of_patients_is_joined(load_with_table, tmp_path):
    write_csv(tmp_path, "people.csv", "Patient ID,sex", "07,f", ",m", "8,m")
    write_csv(tmp_path, "legend.csv", "code,meaning", "a,apple")
    data = load_with_table({"patient_id": ["7", "7", "8", ""]})
    assert list(data.columns["sex"]) == ["f", "f", "m", ""]
    assert "skipped: legend.csv" in get_load_messages(data)


@pytest.mark.parametrize(("path", "pattern"), [("00{}/{}.jpg", None), ("{}_{}.jpg", r"^\d+")])
@pytest.mark.parametrize("id_column", ["patient_id", "donor_code"])
def test_patient_rows_are_joined_on_ids_in_paths(tmp_path, path, pattern, id_column):
    write_files(tmp_path, path.format(1, 1), path.format(1, 2), path.format(2, 3))
    write_csv(tmp_path, "people.csv", f"{id_column},diagnosis,sex", "2,b,f", "1,a,m")
    data = load(tmp_path, group_pattern=pattern)
    assert list(data.images["label"] + data.images["group"]) == ["a1", "a1", "b2"]
    assert list(data.columns["sex"]) == ["m", "m", "f"]


def test_class_index_table_is_not_matched_to_files(tmp_path):
    write_files(tmp_path, *(f"{label}/{n}.jpg" for label in "ab" for n in range(9)))
    write_csv(tmp_path, "classes.csv", "id,meaning", "0,apple", "1,bean")
    assert load(tmp_path).columns.empty


def test_table_without_header_gives_files_labels_and_splits(tmp_path):
    write_files(tmp_path, "1.jpg", "2.jpg", "3.jpg")
    write_csv(tmp_path, "t.csv", "1.jpg,a,train", "2.jpg,b,train", "3.jpg,b,test")
    data = load(tmp_path)
    assert list(data.images["label"] + data.images["split"]) == ["atrain", "btrain", "btest"]
    assert "t.csv: it has no header" in get_load_messages(data)


def test_split_values_map_custom_names(load_with_table):
    split_column = {"split": ["A", "Test ", "spare", "A"]}
    data = load_with_table(split_column, split_values={"A": "train", "spare": "none"})
    assert list(data.images["split"]) == ["train", "test", "", "train"]


def test_column_that_crosses_class_directories_raises(tmp_path):
    write_files(tmp_path, "ill/1.jpg", "ill/2.jpg", "well/3.jpg")
    write_csv(tmp_path, "t.csv", "file,diagnosis", "1.jpg,flu", "2.jpg,cold", "3.jpg,fine")
    assert load(tmp_path).classes == ("ill", "well")
    write_csv(tmp_path, "t.csv", "file,diagnosis", "1.jpg,flu", "2.jpg,cold", "3.jpg,flu")
    with pytest.raises(InputError, match="`label='folder'` or `label='diagnosis'`"):
        load(tmp_path)
    assert load(tmp_path, label="folder").classes == ("ill", "well")
    assert load(tmp_path, label="Diagnosis").classes == ("cold", "flu")


@pytest.mark.parametrize(("name", "values"), [("split", ["train", "test"]), ("fold", ["0", "1"])])
def test_split_file_overrides_split_directories(tmp_path, name, values):
    root = write_files(tmp_path / "data", "test/a/1.jpg", "train/b/2.jpg")
    rows = f"test/a/1.jpg,a,p1,{values[0]}", f"train/b/2.jpg,b,p2,{values[1]}"
    data = load(root, table=write_csv(tmp_path, "s.csv", f"path,label,group,{name}", *rows))
    assert list(data.images["split"] + data.images["fold"]) == list(data.images[name]) == values
    assert list(data.images["group"]) == ["p1", "p2"] and data.columns.empty


def test_discovered_split_that_conflicts_with_directories_raises(tmp_path):
    write_files(tmp_path, "test/a/1.jpg", "train/b/2.jpg")
    write_csv(tmp_path, "s.csv", "path,split", "1.jpg,train", "2.jpg,test")
    with pytest.raises(InputError, match="disagree on 2 images"):
        load(tmp_path)
    for option in ({"split": "folder"}, {"table": "none"}):
        assert list(load(tmp_path, **option).images["split"]) == ["test", "train"]


def test_repaired_directory_loads_weights_and_masks(tmp_path):
    write_files(tmp_path, "test/a/1.png", "train/_b/1.png")
    write_files(tmp_path, ".masks/test/a/1.png", content=MASK)
    rows = "test/a/1.png,a,,test,2020-01-01,1,70", "train/_b/1.png,../b,,train,2020-01-02,0.5,80"
    write_csv(tmp_path, "images.csv", "path,label,group,split,time,balancing_weight,weight", *rows)
    data = load(tmp_path)
    assert data.classes == ("../b", "a") and list(data.images["weight"]) == [1, 0.5]
    assert list(data.columns) == ["weight"] and data.images["time"].notna().all()
    assert list(data.images["masks"].map(len)) == [1, 0]


def test_table_without_images_keeps_all_rows(tmp_path):
    path = write_csv(
        tmp_path, "t.csv", "subject_id,first_name,set", "1,Jo,train", "1,Jo,train", "2,Al,"
    )
    data = load(path)
    assert data.root is None and list(data.images["split"]) == ["train", "train", ""]
    assert data.columns.empty
    assert data.take([2]).source.values.tolist() == [["2", "Al", ""]]


def test_tables_without_images_are_concatenated_by_split(tmp_path):
    train = write_csv(tmp_path, "train.csv", "path,patient", "x\\1.jpg,1")
    data = load(train, table=write_csv(tmp_path, "test.csv", "path,patient", "x\\2.jpg,1"))
    assert get_column(data, "split") == {"x/1.jpg": "train", "x/2.jpg": "test"}


def test_dataframes_load_without_mutation(tmp_path):
    dataframe = pd.DataFrame(
        {"file": ["1.jpg", "2.jpg"], "patient": [7.0, None], "label": [0, 1]}, [5, 3]
    )
    before = dataframe.copy()
    for data in (load(dataframe), load(write_files(tmp_path, "1.jpg", "2.jpg"), table=dataframe)):
        assert data.images[["path", "label", "group"]].values.tolist() == [
            ["1.jpg", "0", "7"],
            ["2.jpg", "1", ""],
        ]
    assert dataframe.equals(before)
