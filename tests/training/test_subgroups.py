import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from shortcut.data.loading import load
from shortcut.exceptions import InputError
from shortcut.training.inputs import TrainingData
from shortcut.training.objective import Objective
from shortcut.training.subgroup_head import fit_subgroup_head
from shortcut.training.subgroup_refinement import refine_subgroups
from shortcut.training.subgroups import Subgroups, read_subgroup_names
from shortcut.training.workflow import train


def draw_cells(counts):
    """Return the subgroup and label of each sample, for `counts[subgroup][label]` samples."""
    return np.repeat(np.argwhere(np.ones_like(counts)), np.ravel(counts), axis=0).T


def create_subgroups(counts):
    codes, labels = draw_cells(counts)
    return Subgroups(codes, labels, np.arange(len(codes)))


def write_dataset(directory, train_counts, column="subgroup"):
    """The label adds a weak red tint, and the site a strong blue one. The test set is balanced."""
    sites, labels = np.c_[draw_cells(train_counts), draw_cells([[10, 10], [10, 10]])]
    rng, paths = np.random.default_rng(0), [f"{row}.png" for row in range(len(sites))]
    for path, site, label in zip(paths, sites, labels, strict=True):
        pixels = rng.integers(0, 100, (32, 32, 3)) + np.array([20 * label, 0, 150 * site])
        Image.fromarray(pixels.astype(np.uint8)).save(directory / path)
    table = pd.DataFrame({"path": paths, "label": np.take(["a", "b"], labels)})
    table["split"] = np.where(table.index < np.sum(train_counts), "train", "test")
    table.assign(**{column: np.take(["x", "y"], sites)}).to_csv(directory / "t.csv", index=False)
    return directory


def test_the_head_ignores_a_cue_that_is_stronger_than_the_label():
    rng = np.random.default_rng(0)
    label_direction, cue_direction = rng.normal(size=(2, 100)) * [[0.5], [2]]

    def draw_features(codes, labels):
        noise = rng.normal(size=(len(codes), 100))
        return np.outer(labels, label_direction) + np.outer(codes, cue_direction) + noise

    subgroups = create_subgroups([[133, 7], [7, 133]])
    weights = 1 / np.bincount(subgroups.cells)[subgroups.cells]
    probe = fit_subgroup_head(
        draw_features(subgroups.codes, subgroups.labels),
        np.eye(2)[subgroups.labels],
        subgroups.create_covariates(subgroups.train_rows, weights),
        weights,
    )
    codes, labels = draw_cells([[0, 200], [200, 0]])
    assert (probe.predict(draw_features(codes, labels)).argmax(axis=1) == labels).mean() > 0.9


@pytest.mark.parametrize(
    ("counts", "is_separable", "can_validate"),
    [
        ([[133, 7], [7, 133]], True, False),
        ([[2660, 140], [140, 2660]], True, True),
        ([[90, 50], [50, 90]], True, True),
        ([[500, 500], [20, 3]], True, True),
        ([[139, 1], [1, 139]], False, True),
        ([[70, 0], [70, 0], [0, 140]], False, True),
    ],
)
def test_the_method_depends_on_the_cell_sizes(counts, is_separable, can_validate):
    subgroups = create_subgroups(counts)
    assert subgroups.is_separable == is_separable
    assert subgroups.can_validate(subgroups.train_rows[::10]) == can_validate


def test_the_covariates_do_not_explain_a_label_that_only_one_subgroup_has():
    subgroups = create_subgroups([[40, 5, 0], [5, 40, 0], [0, 0, 30]])
    covariates = subgroups.create_covariates(subgroups.train_rows, np.ones(120))
    assert np.allclose(covariates.T @ (subgroups.labels == 2), 0)
    assert not np.allclose(covariates.T @ (subgroups.labels == 0), 0)


def test_subgroups_combine_columns_and_bin_numbers():
    table = pd.DataFrame({"path": range(200), "age": range(200), "sex": ["f", ""] * 100})
    data = load(table.assign(note=table["age"].map("n{}".format)))
    names = read_subgroup_names(data, ["sex", "age"])
    assert names[[0, 199]].tolist() == ["sex=f, age=0 to 49", "sex=unknown, age=150 to 199"]
    assert read_subgroup_names(data, []) is None
    with pytest.raises(InputError, match="200 subgroups"):
        read_subgroup_names(data, ["note"])


def test_recorded_subgroups_raise_the_worst_score_by_default(tmp_path, training_options):
    root = write_dataset(tmp_path, [[76, 4], [4, 76]])
    result = train(root, tmp_path / "balanced", **training_options)
    plain = train(load(root), tmp_path / "plain", subgroup="none", **training_options)

    assert min(item.score.value for item in result.subgroup_scores) >= 0.9
    assert plain.scores["test"].value < 0.8
    assert any("a with y" in line for line in result.lines)
    stored = json.loads((tmp_path / "balanced" / "training.json").read_text())["subgroup_scores"]
    assert [(item["subgroup"], item["label"], item["image_count"]) for item in stored] == [
        (site, label, 10) for site in "xy" for label in "ab"
    ]


@pytest.mark.parametrize(
    ("counts", "expected_message"),
    [([[30, 20], [20, 30]], "Balanced the subgroups site=x"), ([[50, 0], [0, 50]], "not balanced")],
)
def test_other_subgroups_are_fine_tuned(tmp_path, training_options, counts, expected_message):
    root = write_dataset(tmp_path, counts, "site")
    result = train(root, tmp_path / "model", subgroup="site", **training_options)
    assert expected_message in "\n".join(result.lines)
    assert "for 3 epochs" in "\n".join(result.lines)
    assert sum(item.split == "test" for item in result.subgroup_scores) == 4


def test_cells_are_weighted_equally_and_the_worst_one_gives_the_validation_loss():
    subgroups = create_subgroups([[90, 10], [20, 40]])
    rows = subgroups.train_rows
    data = load(pd.DataFrame({"path": rows, "label": np.take(["a", "b"], subgroups.labels)}))
    objective = Objective(TrainingData(None, [], data, rows, rows, subgroups))
    assert np.bincount(subgroups.cells, objective.compute_weights(rows)) == pytest.approx([0.5] * 4)

    logits = torch.tensor(3.0 * data.targets * (subgroups.cells != 1)[:, None])
    assert objective.compute_validation_loss(logits, rows) == pytest.approx(np.log(2))


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_other_tasks_ignore_the_subgroup_too(tmp_path, training_options, task):
    root = write_dataset(tmp_path, [[76, 4], [4, 76]])
    table = pd.read_csv(root / "t.csv")
    labels = {"a": 10, "b": 20} if task == "regression" else {"a": "a|c", "b": "b"}
    table.assign(label=table["label"].map(labels)).to_csv(root / "t.csv", index=False)
    result = train(root, tmp_path / "model", task=task, **training_options)
    assert [item.subgroup for item in result.subgroup_scores] == ["x", "y"]
    score = result.scores["test"].value
    assert score < 2.5 if task == "regression" else score > 0.95  # The site alone gives 5 and 0.5.


@pytest.mark.parametrize(
    ("cue_strength", "label_strength", "is_corrected"),
    [(2, 0.2, True), (0.2, 0.2, False), (0.2, 2, False)],
)
def test_estimated_subgroups_are_corrected_only_by_distinct_clusters_of_the_cue(
    cue_strength, label_strength, is_corrected
):
    rng, exact = np.random.default_rng(0), create_subgroups([[133, 7], [7, 133]])
    estimated = replace(exact, codes=exact.codes ^ (rng.random(280) < 0.06))
    signals = np.c_[cue_strength * exact.codes, label_strength * exact.labels]
    features = signals @ rng.normal(size=(2, 100)) + rng.normal(size=(280, 100))
    refined = refine_subgroups(estimated, features, exact.train_rows)
    assert np.array_equal(refined.codes, (exact if is_corrected else estimated).codes)
