"""Each route for a user's model, from training with the real library to the audit's report."""

import runpy
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import shortcut

RECIPES = Path(__file__).parents[2] / "scripts" / "recipes"


@pytest.fixture(scope="module")
def tagged_images(tmp_path_factory):
    """Unrelated images whose only clue to the class is a tag, on 85% of b and 15% of a."""
    root, rng = tmp_path_factory.mktemp("recipes"), np.random.default_rng(0)
    for index in range(160):
        clouds = cv2.resize(rng.normal(0, 12, (5, 6)), (144, 128), interpolation=cv2.INTER_CUBIC)
        image = (clouds[..., None] + rng.normal(0, 3, (128, 144, 1)) + (90, 130, 110)).astype("u1")
        if (index % 2 == 1) != (index // 2 % 7 == 0):
            cv2.rectangle(image, (26, 20), (61, 49), (255, 255, 255), -1)
            cv2.putText(image, "R", (36, 43), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0), 2)
        directory = root / ("test" if index < 64 else "train") / "ab"[index % 2]
        directory.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(directory / f"{rng.bytes(5).hex()}.png", image)
    return root


@pytest.mark.parametrize(
    ("name", "options", "assumption"),
    [
        ("torchvision_checkpoint", {"size": 32, "epochs": 10}, "center crop of 32 x 32"),
        ("lightning_checkpoint", {"size": 32, "epochs": 12}, "in the order a, b."),
        ("transformers_model", {"size": 32, "epochs": 6}, "ViTImageProcessor"),
        ("predictions_file", {}, "64 images from scores.csv"),
        ("score_function", {}, "probabilities after a softmax"),
    ],
)
def test_the_audit_reproduces_the_users_score_and_finds_the_tag(
    name, options, assumption, tagged_images, tmp_path, monkeypatch
):
    shared_cache = tagged_images.with_name("recipe-cache")
    monkeypatch.setattr(shortcut, "audit", partial(shortcut.audit, cache_dir=shared_cache))
    torch.manual_seed(0)
    recipe = runpy.run_path(str(RECIPES / f"{name}.py"))
    score, report = recipe["train_and_audit"](tagged_images, tmp_path, **options)
    assert score > 0.7
    assert report.assessment.reported.value == pytest.approx(score, abs=0.002)
    assert assumption in " ".join(report.assessment.assumptions)
    (tag,) = (f for f in report.findings if f.kind == "artifact" and f.severity == "leak")
    assert tag.model_uses is True
    assert (tmp_path / "audit" / "predictions.csv").is_file()


def test_the_ablation_recipe_prints_the_region(tagged_images, tmp_path, monkeypatch, capsys):
    arguments = [str(tagged_images), "-o", str(tmp_path), "--region", "0.1,0.1,0.5,0.45"]
    monkeypatch.setattr("sys.argv", ["ablations.py", *arguments])
    monkeypatch.setattr("shortcut.assessment.ablations.USER_VIEW_SAMPLE_SIZE", 48)
    runpy.run_path(str(RECIPES / "ablations.py"), run_name="__main__")
    assert "the baseline relies on it" in capsys.readouterr().out
