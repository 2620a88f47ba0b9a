import numpy as np
import pandas as pd
import pytest
from PIL import Image

from shortcut.data.loading import load
from shortcut.exceptions import InputError, LeakageError
from shortcut.io.tables import write_table
from shortcut.splits.splitting import create_split, verify


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    patient = np.sort(rng.integers(150, size=500))
    days = pd.to_timedelta(patient * 5 + rng.integers(60, size=500), "D")
    return pd.DataFrame(
        {
            "file": [f"{row}.png" for row in range(500)],
            "dx": np.where(patient % 4, "benign", "malignant"),
            "patient_id": patient,
            "site": np.array(list("ABCDE"))[patient % 5],
            "age": (20 + patient * 7 % 60),
            "date": pd.Timestamp("2020-01-01") + days,
        }
    )


def compute_splits(table, **options):
    result = create_split(load(table), **options)
    return result.data.images[result.column]


def test_the_table_keeps_its_rows_and_verifies(table, tmp_path):
    result = create_split(load(table))
    assert list(result.table) == [*table, "split"]
    assert result.table["split"].value_counts().to_dict() == {
        "train": 350,
        "test": 100,
        "val": 50,
    }
    assert "350  70.0%" in result.summary[2] and not result.warnings
    write_table(tmp_path / "splits.csv", result.table)
    assert "No patient and no file is in two splits" in verify(load(tmp_path / "splits.csv"))[0]


def test_the_split_depends_on_the_seed_and_not_on_the_row_order(table):
    table["patient_id"] = table["patient_id"].where(table.index % 9 > 0)
    shuffled = table.sample(frac=1, random_state=1)
    for options in ({}, {"folds": 4}, {"by_time": True}, {"hold_out": "site"}):
        assert (
            compute_splits(shuffled, **options).tolist()
            == compute_splits(table, **options)[shuffled.index].tolist()
        )
    assert (compute_splits(table, seed=1) != compute_splits(table)).mean() > 0.2


def test_together_columns_and_related_pairs_merge_groups(table, tmp_path):
    table["lesion"] = table.index // 7
    table.loc[table.index % 21 < 7, "lesion"] = None
    assert compute_splits(table, together="lesion").groupby(table["lesion"]).nunique().max() == 1
    rows = np.c_[np.arange(0, 200, 10), np.arange(300, 500, 10)]
    pairs = pd.DataFrame(table["file"].to_numpy()[rows], columns=["a", "b"])
    write_table(tmp_path / "pairs.csv", pairs)
    for related, expect_merged in ((None, False), (rows, True), (tmp_path, True)):
        pair_splits = compute_splits(table, related=related).to_numpy()[rows]
        assert (pair_splits[:, 0] == pair_splits[:, 1]).all() == expect_merged


def test_balance_columns_are_stratified(table):
    def compute_deviations(column, **options):
        return (
            pd.crosstab(column, compute_splits(table, **options), normalize="index")["test"] - 0.2
        ).abs()

    assert (
        compute_deviations(table["site"], balance="site").max()
        < 0.02
        < compute_deviations(table["site"]).max()
    )
    assert compute_deviations(pd.qcut(table["age"], 5), balance="age").max() < 0.03


def test_held_out_sites_are_the_whole_test_split(table):
    table.loc[0, "site"] = "C"  # the first patient is otherwise at site A
    result = create_split(load(table), hold_out="site=c")
    splits = result.data.images["split"]
    assert ((splits == "test") == (table["site"] == "C")).all()
    assert ((splits == "") == ((table["patient_id"] == 0) & (table["site"] == "A"))).all()
    assert "Excluded" in result.warnings[-1]
    for options in ({}, {"folds": 5}):
        splits = compute_splits(table, hold_out="site", **options).replace(
            {"val": "train", "": None}
        )
        assert splits.groupby(table["site"]).nunique().max() == 1 < splits.nunique()


@pytest.mark.parametrize("source_type", ["directory", "table"])
def test_a_directory_level_can_be_held_out(tmp_path, source_type):
    paths = [
        f"{site}/{label}/{index}.png" for site in "ABC" for label in "ab" for index in range(5)
    ]
    table = pd.DataFrame({"path": paths, "label": [path[2] for path in paths]})
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8)).save(tmp_path / path)
    data = load(tmp_path, table=table) if source_type == "directory" else load(table)
    sites = data.images["path"].str[0]

    splits = create_split(data, hold_out="folder:1=B").data.images["split"]
    assert ((splits == "test") == (sites == "B")).all()
    folds = create_split(data, hold_out="folder:1", folds=3).data.images["fold"]
    assert folds.groupby(sites).nunique().max() == 1 and folds.nunique() == 3
    with pytest.raises(InputError, match="No image has 'Z' in 'folder:1'"):
        create_split(data, hold_out="folder:1=Z")


def test_by_time_orders_the_splits_and_reports_excluded_rows(table):
    table.loc[3, "date"] = None
    result = create_split(load(table), by_time=True)
    splits = result.data.images["split"]
    date_ranges = table["date"].groupby(splits).agg(["min", "max"]).loc[["train", "val", "test"]]
    assert pd.Series(date_ranges.to_numpy().ravel()).is_monotonic_increasing
    assert f"Excluded {(splits == '').sum()} images, since 1 have no time" in result.warnings[-1]
    assert "Not checked" in verify(result.data)[1]


def test_by_time_falls_back_on_headers_and_file_names(tmp_path):
    for day in range(1, 11):
        exif = Image.Exif()
        name = f"IMG_202101{day:02}_120000.jpg" if day == 10 else f"{9 - day}.jpg"
        if day < 10:
            exif.get_ifd(0x8769)[0x9003] = f"2021:01:{day:02} 12:00:00"
        (directory := tmp_path / "ab"[day % 2]).mkdir(exist_ok=True)
        Image.new("L", (8, 8)).save(directory / name, exif=exif)
    table = create_split(load(tmp_path), by_time=True).table
    assert set(table["path"][table["split"] == "test"]) == {"a/IMG_20210110_120000.jpg", "b/0.jpg"}


@pytest.mark.parametrize("options", [{}, {"folds": 3}])
def test_new_images_join_an_earlier_split(table, tmp_path, options):
    old = table[(table.index % 2 == 0) & (table["patient_id"] < 90)].reset_index(drop=True)
    first = create_split(load(old), **options)
    write_table(tmp_path / "splits.csv", first.table)
    new = table[table.index > 20].reset_index(drop=True)
    second = create_split(load(new), earlier=tmp_path / "splits.csv", seed=5, **options)
    expected = new["patient_id"].map(first.table.groupby(old["patient_id"])[first.column].first())
    assert (second.table[second.column] == expected)[expected.notna()].all()
    assert not second.warnings


def test_training_rows_are_excluded_where_an_earlier_split_leaks(table):
    table["split"] = np.where(table.index % 10, "train", "test")
    data = load(table)
    splits = create_split(data, earlier=data).data.images["split"]
    assert ((splits == "test") == (table["split"] == "test")).all()
    shared_mask = table["patient_id"].isin(table["patient_id"][table["split"] == "test"])
    assert ((splits == "train") == ~shared_mask).all()


def test_imbalance_and_missing_ids_produce_warnings(table):
    table.loc[table["patient_id"] == 1, "dx"] = "rare"
    table.loc[100:, "patient_id"] = 500
    table.loc[50, "patient_id"] = None
    message = "\n".join(create_split(load(table)).warnings)
    assert "rare: none in val, test" in message
    assert "the largest with 80%" in message
    assert "No patient ID for 1 image: 50.png" in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": 20}, "fractions such as"),
        ({"folds": 1}, "from 2"),
        ({"folds": 400}, "too few for 400 splits"),
        ({"balance": "sit"}, "Did you mean 'site'"),
        ({"hold_out": "site=Z"}, "No image has 'Z'"),
        ({"by_time": True, "folds": 3}, "neither `folds=`"),
        ({"hold_out": "site", "test": 0}, "`test=` above 0"),
        ({"related": pd.DataFrame({"a": ["x.png"], "b": ["y.png"]})}, "other images"),
    ],
)
def test_invalid_options_are_rejected(table, options, message):
    with pytest.raises(InputError, match=message):
        create_split(load(table), **options)


def test_verify_checks_folds_files_and_the_presence_of_ids(table):
    table["fold"] = table["patient_id"] % 3
    verify(load(table))
    with pytest.raises(LeakageError, match="fold 0 and fold 1 share 1 patient"):
        verify(load(table.assign(fold=table["fold"].mask(table.index == 0, 1))))
    with pytest.raises(LeakageError, match="share 1 file"):
        verify(load(table.assign(file=table["file"].mask(table["patient_id"] == 1, "0.png"))))
    with pytest.raises(InputError, match="`group_pattern=`"):
        verify(load(table.drop(columns="patient_id")))
    with pytest.raises(InputError, match="no split"):
        verify(load(table.drop(columns="fold")))


def test_verify_counts_the_shared_patients_of_real_x_rays(real_data):
    with pytest.raises(LeakageError) as error:
        verify(load(real_data / "nih", group_pattern=r"^(\d{8})"))
    for shared in ("train and test share 8 ", "train and val share 15 ", "val and test share 9 "):
        assert shared in str(error.value)
