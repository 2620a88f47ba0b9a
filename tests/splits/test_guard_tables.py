import pandas as pd
import pyarrow as pa
import pytest
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset

from shortcut.exceptions import InputError, LeakageError
from shortcut.splits.guard import assert_disjoint

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PATIENTS = ["a", "a", "b", "c"]
RECORDS = [
    {"image": f"scans/{patient}_{index}.nii.gz", "patient": patient, "dataset": "x"}
    for index, patient in enumerate(PATIENTS)
]


class TableDataset(Dataset):
    """Keeps its source in an attribute, as MONAI's datasets and most custom ones do."""

    def __init__(self, source, **attributes):
        self.source = source
        vars(self).update(attributes)

    def __len__(self):
        return len(self.source)

    def __getitem__(self, index):
        raise AssertionError("The guard must not load samples.")


def select_records(rows):
    return [RECORDS[row] for row in rows]


def create_hugging_face_dataset(rows):
    dataset = pytest.importorskip("datasets").Dataset.from_list(RECORDS)
    return dataset.select(rows[::-1])


@pytest.mark.parametrize(
    "create_split",
    [
        select_records,
        lambda rows: pd.DataFrame(RECORDS).iloc[rows],
        lambda rows: pa.Table.from_pylist(select_records(rows)),
        create_hugging_face_dataset,
        lambda rows: DataLoader(create_hugging_face_dataset(rows).with_transform(lambda _: 1 / 0)),
        lambda rows: TableDataset(pd.DataFrame(RECORDS).iloc[rows], full=pd.DataFrame(RECORDS)),
        lambda rows: DataLoader(Subset(TableDataset(RECORDS), rows), shuffle=True),
        lambda rows: DataLoader(TableDataset(pd.DataFrame(RECORDS)), sampler=rows),
        lambda rows: TableDataset(Subset(TableDataset(RECORDS), rows)),
        lambda rows: ConcatDataset([TableDataset([RECORDS[row]]) for row in rows]),
    ],
)
@pytest.mark.parametrize("group", ["patient", r"^(\w)_"])
def test_patients_are_read_from_tables(create_split, group):
    assert_disjoint(train=create_split([0, 1]), test=create_split([2, 3]), group=group)
    with pytest.raises(LeakageError, match="share 1 patient: 'a"):
        assert_disjoint(train=create_split([0, 2]), test=create_split([1, 3]), group=group)


@pytest.mark.parametrize(
    "create_column",
    [
        pa.array,
        lambda ids: pa.chunked_array([ids]),
        lambda ids: pytest.importorskip("datasets").Dataset.from_dict({"id": ids})["id"],
    ],
)
def test_arrow_columns_are_read_as_ids(create_column):
    assert_disjoint(train=create_column([7, 8]), test=create_column([9]))
    with pytest.raises(LeakageError, match="share 1 patient"):
        assert_disjoint(train=create_column([7, 8]), test=create_column(["007"]))


def test_a_missing_or_ambiguous_column_raises_input_error():
    table = pd.DataFrame(RECORDS)
    for message, train, group in [
        ("no column 'subject'.*image, patient", TableDataset(table), "subject"),
        ("needs a column name", table, None),
        ("source and other differ", TableDataset(table, other=table[::-1]), "patient"),
    ]:
        with pytest.raises(InputError, match=message):
            assert_disjoint(train=train, test=table, group=group)


def test_row_numbers_and_file_names_as_ids_give_a_warning():
    table = pd.DataFrame(RECORDS).sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="row numbers 0 to 3"):
        assert_disjoint(train=table.index[:2], test=table.index[2:])
    with pytest.warns(UserWarning, match="file names"):
        assert_disjoint(train=table[:2], test=table[2:], group="image")
    assert_disjoint(train=[0, 0, 1], test=[2])


@pytest.mark.parametrize("template", ["p1/{}", "p1\\{}", "p1_{}.mha", "{}.mp4#3", "{}.nii.gz"])
def test_paths_are_not_taken_for_ids(template):
    splits = {"train": [template.format("a")], "test": [template.format("b")]}
    with pytest.raises(InputError, match="contains files"):
        assert_disjoint(**splits)


def test_ids_with_dots_or_declared_slashes_are_accepted():
    assert_disjoint(train=["1.2.840.1"], test=["1.2.840.2"])
    assert_disjoint(train=["2021/7"], test=["2021/8"], group=str)
