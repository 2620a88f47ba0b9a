import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils import data
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder

from shortcut.exceptions import InputError, LeakageError
from shortcut.splits.guard import assert_disjoint

PATIENT_PATTERN = r"^(\d+)_"


def create_image_folder(root, *names):
    """The files are empty, so the guard would fail if it decoded one."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return ImageFolder(root)


@pytest.fixture
def images(tmp_path):
    return create_image_folder(tmp_path / "all", "a/1_x.png", "a/1_y.png", "b/2_x.png", "b/3_x.png")


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=5), min_size=2, max_size=4),
    st.lists(st.sampled_from([int, float, str, "{:03}".format]), min_size=4, max_size=4),
    st.sampled_from([list, set, np.array, pd.Series]),
)
def test_leakage_is_raised_exactly_when_splits_share_an_id(splits, formatters, container):
    arguments = {
        f"s{index}": container(list(map(formatters[index], ids)))
        for index, ids in enumerate(splits)
    }
    if sum(len(set(ids)) for ids in splits) > len(set().union(*splits)):
        with pytest.raises(LeakageError):
            assert_disjoint(**arguments)
    else:
        assert_disjoint(**arguments)


def test_the_error_has_counts_original_values_and_the_remedy():
    with pytest.raises(LeakageError) as error:
        assert_disjoint(train=torch.tensor([7, 8]), test=["007", "007", "9"])
    assert "train and test share 1 patient: 7 = '007' (2 of 3 rows in test)" in str(error.value)
    assert "shortcut split" in str(error.value)


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, " "])
def test_a_blank_id_raises_leakage_error(blank):
    with pytest.raises(LeakageError, match=r"Blank patient IDs \(1 in test\)"):
        assert_disjoint(train=[1], test=[2, blank])


@pytest.mark.parametrize(
    "create_subset",
    [
        Subset,
        lambda images, indices: Subset(Subset(images, [3, 2, 1, 0]), 3 - torch.tensor(indices)),
        lambda images, indices: Subset(images, indices[:1]) + Subset(images, indices[1:]),
        lambda images, indices: DataLoader(Subset(images, indices), shuffle=True),
        lambda images, indices: DataLoader(images, sampler=data.SubsetRandomSampler(indices)),
        lambda images, indices: DataLoader(images, sampler=indices, batch_size=None),
        lambda images, indices: DataLoader(images, batch_sampler=[indices]),
        lambda images, indices: DataLoader(
            images, batch_sampler=data.BatchSampler(indices, 2, False)
        ),
        lambda images, indices: DataLoader(
            images, sampler=data.WeightedRandomSampler(np.isin(range(4), indices), 1)
        ),
        lambda images, indices: DataLoader(
            subset := Subset(images, indices), sampler=data.DistributedSampler(subset, 2, 0)
        ),
    ],
)
def test_subsets_and_samplers_are_resolved_to_their_samples(images, create_subset):
    assert_disjoint(
        train=create_subset(images, [0, 1]),
        val=create_subset(images, [2, 3]),
        group=PATIENT_PATTERN,
    )
    with pytest.raises(LeakageError, match="share 1 patient: '1'"):
        assert_disjoint(
            train=create_subset(images, [2, 0]),
            val=create_subset(images, [3, 1]),
            group=PATIENT_PATTERN,
        )


def test_group_may_be_a_mapping_or_a_function(images):
    names = {Path(path).name: Path(path).name[0] for path, _ in images.samples}
    ids_by_path = {Path(path): names[Path(path).name] for path, _ in images.samples}
    for group in (names, ids_by_path, pd.Series(names), lambda path: Path(path).name[0]):
        assert_disjoint(a=Subset(images, [0, 1]), b=Subset(images, [2]), group=group)
        with pytest.raises(LeakageError):
            assert_disjoint(a=Subset(images, [0]), b=Subset(images, [1]), group=group)


def test_a_symlink_to_a_file_in_another_split_is_detected(images, tmp_path):
    (tmp_path / "9_x.png").symlink_to(images.samples[0][0])
    with pytest.raises(LeakageError, match="share 1 file"):
        assert_disjoint(train=images, test=[tmp_path / "9_x.png"], group=PATIENT_PATTERN)


def test_different_class_maps_are_detected(images, tmp_path):
    test = create_image_folder(tmp_path / "test", "b/9_x.png")
    with pytest.raises(LeakageError, match="'b' is 1 in train and 0 in test"):
        assert_disjoint(train=images, test=DataLoader(test), group=PATIENT_PATTERN)


class CustomSampler(data.SubsetRandomSampler):
    def __iter__(self):
        return iter(range(4))


def test_unsupported_inputs_raise_input_error(images):
    first, last = Subset(images, [0]), Subset(images, [3])
    for message, arguments in [
        ("Pass `group=`", {"a": first, "b": last}),
        ("Pass `group=`", {"a": ["1_x.png"], "b": ["1_y.png"]}),
        ("no patient ID for 1 file in b", {"a": first, "b": last, "group": "^(1)_"}),
        ("no patient ID", {"a": first, "b": last, "group": {"1_x.png": 1}}),
        ("`group=` failed", {"a": first, "b": last, "group": lambda path: {}[path]}),
        ("not a path", {"a": first, "b": [3], "group": PATIENT_PATTERN}),
        ("CustomSampler", {"a": last, "b": DataLoader(images, sampler=CustomSampler([0]))}),
        ("TensorDataset", {"a": [1], "b": DataLoader(data.TensorDataset(torch.ones(2)))}),
        ("DataFrame", {"a": [1], "b": pd.DataFrame({"id": [1]})}),
        ("cannot inspect a str", {"a": "12", "b": "34"}),
        ("collection of tuple", {"a": [1], "b": [(torch.ones(2), 0)]}),
        ("collection of bool", {"a": [5], "b": np.array([True])}),
        ("is empty", {"a": [1], "b": []}),
        ("two splits", {"a": [1]}),
    ]:
        with pytest.raises(InputError, match=message):
            assert_disjoint(**arguments)


def test_the_guard_runs_in_optimized_mode_without_torch_sklearn_or_pandas():
    code = (
        "import sys, shortcut\n"
        "try: shortcut.assert_disjoint(train=[7], test=['007'])\n"
        "except shortcut.LeakageError: print({'torch', 'sklearn', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-O", "-c", code], text=True) == "set()\n"
