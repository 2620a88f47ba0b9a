import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from shortcut.exceptions import InputError, LeakageError
from shortcut.splits.guard import assert_disjoint
from shortcut.training.datasets import torch_datasets


@pytest.fixture
def write_dataset(tmp_path):
    """A factory for twelve images and a split file. The test images are much brighter."""
    table = pd.DataFrame(
        {"path": [f"{row + 1}_x.png" for row in range(12)], "label": ["a", "b"] * 6}
    )
    table = table.assign(group=range(1, 13), split=["train"] * 8 + ["val"] * 2 + ["test"] * 2)
    (tmp_path / "images").mkdir()
    for row in table.itertuples():
        pixels = np.random.default_rng(row.Index).integers(0, 80, (20, 30, 3), dtype=np.uint8)
        Image.fromarray(pixels + 150 * np.uint8(row.split == "test")).save(
            tmp_path / "images" / row.path
        )

    def write_dataset(**columns):
        table.assign(**columns).to_csv(tmp_path / "splits.csv", index=False)
        return tmp_path / "images", tmp_path / "splits.csv"

    return write_dataset


def stack_images(images):
    return torch.stack([images[index][0] for index in range(len(images))])


def test_normalization_uses_only_the_training_split(write_dataset):
    datasets = torch_datasets(*write_dataset(), side=16)
    assert stack_images(datasets["train"]).mean(dim=(0, 2, 3)).abs().max() < 1e-3
    assert stack_images(datasets["train"]).std().item() == pytest.approx(1, abs=0.01)
    assert stack_images(datasets["test"]).mean() > 5
    assert sorted(datasets["test"].targets) == [0, 1]
    assert_disjoint(**datasets, group=r"^(\d+)_")


def test_only_training_images_are_augmented(write_dataset):
    datasets = torch_datasets(
        *write_dataset(), side=16, augment=lambda image: image.point(lambda value: 0)
    )
    assert (
        stack_images(datasets["train"])[:, 0].std()
        < 1e-6
        < stack_images(datasets["val"])[:, 0].std()
    )


def test_the_sampler_draws_by_the_balancing_weights(write_dataset):
    unweighted = torch_datasets(*write_dataset(), side=16)["train"]
    assert sorted(unweighted.sampler()) == list(range(8))
    train = torch_datasets(*write_dataset(balancing_weight=[7] + [1] * 11), side=16)["train"]
    sampler = train.sampler(torch.Generator().manual_seed(0))
    sampled_paths = [train.samples[index][0] for _ in range(100) for index in sampler]
    assert np.mean([Path(path).name == "1_x.png" for path in sampled_paths]) == pytest.approx(
        0.5, abs=0.06
    )


def test_a_fold_becomes_the_validation_split_of_multilabel_data(write_dataset):
    files = write_dataset(split="", fold=[0, 1, 2] * 4, label=["a", "b", "a|b"] * 4)
    datasets = torch_datasets(*files, fold=2, side=16)
    assert (len(datasets["train"]), datasets["val"][0][1].tolist()) == (8, [1, 1])
    with pytest.raises(InputError, match="fold="):
        torch_datasets(*files)


def test_a_leaky_split_file_is_rejected(write_dataset):
    with pytest.raises(LeakageError):
        torch_datasets(*write_dataset(group=[*range(1, 12), 1]))


def test_the_example_loop_trains(write_dataset, monkeypatch, capsys):
    options = ["--arch", "test_resnet", "--from-scratch", "--epochs", "1", "--side", "32"]
    monkeypatch.setattr(sys, "argv", ["train_loop.py", *map(str, write_dataset()), *options])
    with torch.random.fork_rng():
        runpy.run_path(
            str(Path(__file__).parents[2] / "scripts/recipes/train_loop.py"), run_name="__main__"
        )
    assert "test balanced accuracy" in capsys.readouterr().out
