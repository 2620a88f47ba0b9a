import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch import nn

from shortcut.assessment.attention import AT_BORDER, OUTSIDE_MASK, Attention
from shortcut.assessment.attention_exhibits import locate_peak
from shortcut.assessment.summary import describe_assessment
from shortcut.assessment.workflow import assess_model
from shortcut.checks import CheckSkipped
from shortcut.config import Settings
from shortcut.data.task import DETECTION
from shortcut.exceptions import InputError
from shortcut.models.backbone import Backbone
from shortcut.models.classifier import Classifier
from shortcut.transforms.views import create_border_mask
from tests.assessment.builders import (
    UNNORMALIZED,
    ColorDetector,
    create_finding,
    create_image,
    create_model,
    find_exhibit,
)


def predict_from_noise(images):
    """Return probabilities that depend on the subject and on one pixel, which JPEG would alter."""
    return [0.2 * (image[30, 30, 2] > 200) + (image[50, 50, 0] - 90) % 20 / 27 for image in images]


@pytest.mark.parametrize(("threshold", "positive"), [(None, None), (0.3, None), (0.7, "a")])
def test_metrics_equal_those_of_the_users_loop_on_the_originals(threshold, positive, make_context):
    rng, is_b = np.random.default_rng(0), np.arange(60) % 3 == 0
    images = [create_image(rng, flag) for flag in is_b]
    settings = Settings(held_out="all", threshold=threshold, positive=positive)
    context = make_context(images, settings, label=np.where(is_b, "b", "a"))
    result = assess_model(context, [], predict_from_noise)

    probabilities = np.array(predict_from_noise(images))
    assert result.outputs.predictions["b"].to_numpy() == pytest.approx(probabilities)
    truth, scores = (~is_b, 1 - probabilities) if positive == "a" else (is_b, probabilities)
    predicted = scores >= (threshold or 0.5)
    assert result.assessment.reported.value == pytest.approx(
        metrics.balanced_accuracy_score(truth, predicted)
    )
    assert {
        name: score.value for name, score in result.assessment.metrics.items()
    } == pytest.approx(
        {
            "AUC": metrics.roc_auc_score(truth, scores),
            "sensitivity": metrics.recall_score(truth, predicted),
            "specificity": metrics.recall_score(~truth, ~predicted),
            "accuracy": metrics.accuracy_score(truth, predicted),
        },
        abs=0.002,
    )


def test_the_whole_image_view_has_the_headline_score(plant_cues):
    result = assess_model(*plant_cues(), create_model("red"))
    ablations = result.outputs.ablations.set_index("view")
    assert ablations.loc["Whole image", "model_score"] == result.assessment.reported.value
    assert ablations.loc["Border only", "images"] == 16
    assert find_exhibit(result, "Ablations").series[1] == "your model on this view"


def test_a_function_gets_occlusion_maps(plant_cues):
    def predict_from_tag(images):
        return [float((image[..., 0] > 200).mean() * 20) for image in images]

    result = assess_model(*plant_cues(), predict_from_tag)
    assert result.findings[0].model_uses is True
    assert "by occlusion" in find_exhibit(result, "Where the maps lie").caption
    assert result.outputs.saliency["attention_on_artifact"].mean() > 0.7


def test_a_map_that_peaks_outside_the_mask_is_not_on_the_subject():
    values, outside = np.zeros((56, 56)), np.ones((56, 56), bool)
    values[20:36, 20:36], outside[20:36, 20:36], values[12, 12] = 0.8, False, 1
    regions = {OUTSIDE_MASK: outside, AT_BORDER: create_border_mask((56, 56))}
    assert locate_peak(Attention(0, 0, values, regions)) == OUTSIDE_MASK
    assert locate_peak(Attention(0, 0, values * ~outside, regions)) == "on_subject"


def test_a_score_below_chance_suggests_the_class_order(plant_cues):
    context, _ = plant_cues()
    swapped = replace(create_model("blue"), classes=["b", "a"])
    assert (
        "`classes='a,b'` the score would be 1.00"
        in (assess_model(context, [], swapped).assessment.assumptions[-1])
    )
    correct = assess_model(context, [], create_model("red")).assessment
    assert not any("may be wrong" in line for line in correct.assumptions)


def test_subgroups_are_scored_although_they_do_not_predict_the_label(plant_cues):
    rows = np.arange(120)
    sex = np.where(rows // 2 % 10 < 2, "F", np.where(rows // 2 % 10 < 8, "M", ""))
    context, _ = plant_cues(settings=Settings(subgroup=["Sex", "age"]), sex=sex, age=20 + rows // 2)
    assessment = assess_model(context, [], create_model("red")).assessment
    scores = {s.value: s.metrics["balanced accuracy"].value for s in assessment.subgroups}
    assert scores == pytest.approx(
        {"F": 0.5, "M": 1, "unknown": 1, "20 to 34": 13 / 15, "35 to 49": 14 / 15, "50 to 64": 0.9}
    )
    assert any(line.startswith("Sex F, 16 images") for line in describe_assessment(assessment))


def test_a_perfect_score_gets_a_note_unless_a_leak_explains_it(plant_cues):
    context, findings = plant_cues(conflicts=0)
    (note,) = assess_model(context, [], create_model("red")).findings
    assert (note.severity, note.cue) == ("note", "near-perfect score")
    assert [f.cue for f in assess_model(context, findings, create_model("red")).findings] == ["tag"]


def test_the_users_module_is_not_modified(plant_cues):
    module = nn.Sequential(nn.BatchNorm2d(3), ColorDetector(0, 2)).train()
    module[0].weight.grad = torch.ones(3)
    state, rng_state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    assess_model(*plant_cues(), Classifier(module, UNNORMALIZED))
    assert all(part.training and not part._forward_hooks for part in module.modules())
    assert all(torch.equal(state[name], value) for name, value in module.state_dict().items())
    assert all(parameter.requires_grad for parameter in module.parameters())
    assert module[0].weight.grad.tolist() == [1, 1, 1]
    assert module[1].convolution.weight.grad is None
    assert torch.equal(rng_state, torch.get_rng_state())


def test_a_second_run_uses_only_the_cache(plant_cues, monkeypatch):
    first = assess_model(*plant_cues())
    monkeypatch.setattr(Backbone, "module", property(lambda _: pytest.fail("ran the network")))
    second = assess_model(*plant_cues())
    assert second.assessment == first.assessment
    assert second.findings[0].reliance == first.findings[0].reliance


def test_regression_reports_the_mean_absolute_error(make_context):
    rng = np.random.default_rng(0)
    values = rng.uniform(20, 200, 100).round(2)
    has_tag = (values > 110) != (np.arange(100) % 10 == 0)
    images = [create_image(rng, False, flag) for flag in has_tag]
    for image, value in zip(images, values, strict=True):
        image[24:56, 24:56] = value
    split = np.where(np.arange(100) < 40, "test", "train")
    context = make_context(images, label=values, split=split)
    top_bin = context.data.images["label"][values.argmax()]

    baseline = assess_model(context, []).assessment
    assert (baseline.metric, baseline.higher_is_better) == ("mean absolute error", False)
    assert baseline.reported.high < baseline.chance

    def predict_from_tag(batch):
        return [155 if image[8, 8, 0] > 200 else 65 for image in batch]

    result = assess_model(context, [create_finding(has_tag, label=top_bin)], predict_from_tag)
    assessment, (tag,) = result.assessment, result.findings
    expected_error = np.abs(predict_from_tag(images) - values)[:40].mean()
    assert assessment.reported.value == pytest.approx(expected_error)
    assert tag.model_uses is True
    assert 0 < tag.cost.low < tag.cost.value
    assert tag.cost.value == pytest.approx(assessment.expected.value - expected_error)
    assert list(result.outputs.predictions) == ["path", "label", "split", "prediction"]


def test_the_assessment_is_skipped_for_two_images_and_for_detection(make_context):
    rng = np.random.default_rng(0)
    context = make_context([create_image(rng, True), create_image(rng, False)], label=["a", "b"])
    with pytest.raises(CheckSkipped, match="too few"):
        assess_model(context, [])
    store = replace(context.store, data=replace(context.data, task=DETECTION))
    with pytest.raises(CheckSkipped, match="the task is detection"):
        assess_model(replace(context, store=store), [], create_model("red"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"saliency": "cam"}, "hirescam"),
        ({"subgroup": "gender"}, "no metadata column: 'gender'"),
        ({"positive": "c"}, "names no class"),
        ({"arch": "resnet18"}, "`model=` is not given"),
    ],
)
def test_an_invalid_option_is_rejected(options, message, plant_cues):
    with pytest.raises(InputError, match=message):
        assess_model(*plant_cues(settings=Settings(**options)))
