import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from shortcut.data.loading import load
from shortcut.data.task import DETECTION, SEGMENTATION, UNLABELED
from shortcut.exceptions import InputError, LeakageError
from shortcut.io.opening import open_image_file
from shortcut.training import samples
from shortcut.training.trainer import Trainer
from shortcut.training.workflow import train


def create_dataset(directory, red_mask, **columns):
    """Write noise images, two per patient, with a red tint where `red_mask` is set."""
    rng = np.random.default_rng(0)
    paths = [f"{index:03}.png" for index in range(len(red_mask))]
    (directory / "images").mkdir(exist_ok=True)
    for path, tint in zip(paths, red_mask, strict=True):
        pixels = rng.integers(0, 100, (32, 32, 3)) + np.array([120 * tint, 0, 0])
        Image.fromarray(pixels.astype(np.uint8)).save(directory / "images" / path)
    table = {"path": paths, "label": np.where(red_mask, "red", "gray")}
    table |= {"patient_id": np.arange(len(red_mask)) // 2} | columns
    pd.DataFrame(table).to_csv(directory / "table.csv", index=False)
    return load(directory / "images", table=directory / "table.csv")


RARE_CLASS_MASK = np.arange(100) // 2 % 7 == 0


def test_train_learns_a_rare_class_and_saves_a_timm_model(tmp_path, training_options, monkeypatch):
    data, read_paths = create_dataset(tmp_path, RARE_CLASS_MASK), []
    monkeypatch.setattr(samples, "read_image", None)  # It is called only on a cache miss.
    monkeypatch.setattr(
        samples, "open_image_file", lambda path: read_paths.append(path) or open_image_file(path)
    )
    (data.root / "099.png").write_bytes(b"broken")
    rng_state = torch.get_rng_state()
    result = train(data, tmp_path / "model", **training_options)

    assert result.scores["test"].value == 1
    assert result.scores["test"].low < 0.9
    assert len(read_paths) == len(data)
    assert any("099.png" in line for line in result.lines)
    assert torch.equal(rng_state, torch.get_rng_state())
    split_table = pd.read_csv(tmp_path / "model" / "splits.csv")
    assert set(split_table["split"].dropna()) == {"train", "val", "test"}
    assert split_table.groupby("group")["split"].nunique().max() == 1

    module = timm.create_model(f"local-dir:{tmp_path / 'model'}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    batch = torch.stack([transform(Image.open(data.root / f"00{n}.png")) for n in (0, 2)])
    names = module.pretrained_cfg["label_names"]
    assert [names[code] for code in module(batch).argmax(dim=1)] == ["red", "gray"]


def test_a_resumed_run_equals_an_uninterrupted_run(tmp_path, training_options):
    data, progress_calls = create_dataset(tmp_path, RARE_CLASS_MASK), []

    def interrupt_halfway(task, completed, total):
        if task == "Training" and completed > total / 2:
            raise KeyboardInterrupt

    train(data, tmp_path / "uninterrupted", **training_options)
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "resumed", **training_options, progress=interrupt_halfway)
    train(
        data,
        tmp_path / "resumed",
        **training_options,
        progress=lambda *call: progress_calls.append(call),
    )

    assert min(completed for task, completed, _ in progress_calls if task == "Training") > 1
    for name in ("model.safetensors", "training.json"):
        resumed, uninterrupted = (tmp_path / run / name for run in ("resumed", "uninterrupted"))
        assert resumed.read_bytes() == uninterrupted.read_bytes()


@pytest.mark.parametrize(("best_epoch", "expected_epochs"), [(1, 7), (5, 8), (9, 10)])
def test_training_stops_early_when_the_validation_loss_rises(
    tmp_path, training_options, monkeypatch, best_epoch, expected_epochs
):
    mock_losses = (abs(epoch - best_epoch) for epoch in range(11))
    monkeypatch.setattr(Trainer, "_compute_validation_loss", lambda _: next(mock_losses))
    train(
        create_dataset(tmp_path, RARE_CLASS_MASK),
        tmp_path / "model",
        **training_options | {"epochs": 10},
    )
    losses = json.loads((tmp_path / "model" / "training.json").read_text())["validation_loss"]
    assert len(losses) - 1 == expected_epochs


def test_multilabel_data_is_scored_by_mean_auc(tmp_path, training_options):
    data = create_dataset(
        tmp_path, RARE_CLASS_MASK, label=np.where(RARE_CLASS_MASK, "red|warm", "gray")
    )
    result = train(data, tmp_path / "model", **training_options)
    assert (result.metric, result.scores["test"].value) == ("mean AUC", 1)


def test_sample_weights_override_a_mislabeled_majority(tmp_path, training_options):
    red_mask, correct_label_mask = np.arange(120) % 2 == 0, np.arange(120) % 6 < 2
    split = np.select(
        [np.arange(120) < 96, correct_label_mask & (np.arange(120) < 108), correct_label_mask],
        ["train", "val", "test"],
        "train",
    )
    data = create_dataset(
        tmp_path,
        red_mask,
        label=np.where(red_mask == correct_label_mask, "red", "gray"),
        split=split,
    )
    weighted = replace(
        data, images=data.images.assign(weight=np.where(correct_label_mask, 1, 0.01))
    )
    assert train(weighted, tmp_path / "model", **training_options).scores["test"].value == 1


def test_a_shared_patient_is_rejected(tmp_path, training_options):
    data = create_dataset(tmp_path, RARE_CLASS_MASK[:20], split=["train", "test"] * 10)
    with pytest.raises(LeakageError, match="`shortcut split`"):
        train(data, tmp_path / "model", **training_options)
    assert not (tmp_path / "model").exists()


def test_an_identical_file_is_rejected_without_patient_ids(tmp_path, training_options):
    data = create_dataset(
        tmp_path, RARE_CLASS_MASK[:20], split=["train", "test"] * 10, patient_id=""
    )
    shutil.copy(data.root / "004.png", data.root / "005.png")
    with pytest.raises(LeakageError, match=r"(?s)004.png.*shortcut fix"):
        train(data, tmp_path / "model", **training_options)


def test_invalid_options_and_an_existing_foreign_model_are_rejected(tmp_path, training_options):
    data = create_dataset(tmp_path, RARE_CLASS_MASK[:20])
    for options in ({"arch": "nothing"}, {"arch": "resnet18.nothing"}, {"epochs": 0}):
        with pytest.raises(InputError):
            train(data, tmp_path / "model", **training_options | options)
    (tmp_path / "config.json").write_text("existing content")
    with pytest.raises(InputError, match="did not write"):
        train(data, tmp_path, **training_options)


def test_a_finished_model_is_replaced_only_with_overwrite(tmp_path, training_options):
    data, output = create_dataset(tmp_path, RARE_CLASS_MASK), tmp_path / "model"
    options, weights_path = training_options | {"epochs": 1}, output / "model.safetensors"

    def interrupt_training(task, *_):
        if task == "Training":
            raise KeyboardInterrupt

    train(data, output, **options)
    weights = weights_path.read_bytes()
    train(data, output, **options, progress=interrupt_training)  # The same run is reused.
    with pytest.raises(InputError, match="overwrite=True"):
        train(data, output, **options, seed=1)
    with pytest.raises(KeyboardInterrupt):
        train(data, output, **options, seed=1, overwrite=True, progress=interrupt_training)
    assert weights_path.read_bytes() == weights

    (tmp_path / "config.yaml").write_text("overwrite: true")
    train(data, output, **options, seed=1, config=tmp_path / "config.yaml")
    assert weights_path.read_bytes() != weights


@pytest.mark.parametrize("side", [None, 48])
def test_a_fixed_size_vit_trains_from_a_path(tmp_path, side):
    create_dataset(tmp_path, np.arange(40) // 2 % 2 == 0)
    save_file(timm.create_model("test_vit").state_dict(), tmp_path / "vit.safetensors")
    result = train(
        tmp_path / "images",
        tmp_path / "model",
        table=tmp_path / "table.csv",
        arch="test_vit",
        weights=tmp_path / "vit.safetensors",
        side=side,
        epochs=1,
    )
    assert result.scores["test"].value == 1


@pytest.mark.parametrize("task", [DETECTION, SEGMENTATION, UNLABELED], ids=lambda task: task.name)
def test_other_tasks_are_rejected(tmp_path, training_options, task):
    data = replace(create_dataset(tmp_path, RARE_CLASS_MASK[:20]), task=task)
    with pytest.raises(InputError, match=f"not {task.name}|needs labels"):
        train(data, tmp_path / "model", **training_options)


def test_regression_predicts_in_the_units_of_the_label(tmp_path, training_options):
    tints = np.random.default_rng(1).random(60).repeat(2)
    data = create_dataset(tmp_path, tints, label=(1000 + 200 * tints).round(1))
    result = train(data, tmp_path / "model", **training_options)
    assert result.metric == "mean absolute error"
    assert result.scores["test"].high < 20  # A constant prediction has an error of about 50.
    assert "best constant prediction" in "\n".join(result.lines)
    assert pd.read_csv(tmp_path / "model" / "splits.csv")["label"].min() >= 1000


def test_frames_of_a_file_are_trained_on_and_stay_in_one_split(tmp_path, training_options):
    rng = np.random.default_rng(0)
    for index in range(20):
        path = tmp_path / "images" / ("dark", "bright")[index % 2] / f"{index}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 100, (4, 32, 32), np.uint8) + np.uint8(150 * (index % 2))
        first, *others = map(Image.fromarray, pixels)
        first.save(path, save_all=True, append_images=others)
    result = train(tmp_path / "images", tmp_path / "model", **training_options)
    table = pd.read_csv(tmp_path / "model" / "splits.csv")
    assert result.scores["test"].value == 1
    assert (
        table.groupby(table["path"].str.partition("#")[0])["split"].nunique().tolist() == [1] * 20
    )
    assert len(table) == 80
