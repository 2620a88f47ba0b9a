from dataclasses import replace

import cv2
import numpy as np
import pytest

from shortcut.assessment.cue_swaps import CueSwapper
from shortcut.assessment.evaluation import create_evaluation
from shortcut.assessment.workflow import assess_model
from shortcut.config import Settings
from tests.assessment.builders import create_finding, create_image, create_model, find_exhibit


def test_a_model_that_reads_the_tag_uses_it(plant_cues):
    result = assess_model(*plant_cues(), create_model("red"))
    assessment, (tag,) = result.assessment, result.findings
    assert assessment.reported.value == pytest.approx(0.9)
    assert assessment.expected.value == pytest.approx(0.5, abs=0.02)
    assert tag.model_uses is True
    assert tag.cost.value == pytest.approx(assessment.reported.value - assessment.expected.value)
    assert "Your model is right on 0% of the 8 test images where cue and label" in tag.reliance
    caption = tag.exhibits[-2].tiles[0].caption
    assert "for the original (left)" in caption
    assert len(find_exhibit(result, "The map peaks on an artifact").tiles) == 6
    assert "The map is empty" in find_exhibit(result, "Empty maps").tiles[0].caption
    assert len(find_exhibit(result, "Confident mistakes").tiles) == 6
    assert find_exhibit(result, "Worst subgroups").bars[0].values[0].value == 0


def test_a_model_that_reads_the_subject_does_not_use_the_tag(plant_cues):
    result = assess_model(*plant_cues(), create_model("blue"))
    assert (result.findings[0].model_uses, result.findings[0].is_inconclusive) == (False, False)
    assert result.assessment.expected.value == pytest.approx(1)
    assert result.assessment.expected.low < 0.97
    assert find_exhibit(result, "The map peaks on an artifact") is None


def test_an_inconclusive_test_samples_more_images_until_it_decides(plant_cues, monkeypatch):
    for name in ("EDIT_COUNT", "MIN_EDIT_COUNT"):
        monkeypatch.setattr(f"shortcut.assessment.reliance.{name}", 10)
    context, findings = plant_cues()
    (tag,) = assess_model(context, findings, create_model("blue")).findings
    assert tag.model_uses is False
    assert "of 10 predictions" in tag.reliance  # 20 edits, half of them erasing

    monkeypatch.setattr("shortcut.assessment.reliance.MAX_EDIT_COUNT", 10)
    (tag,) = assess_model(context, findings, create_model("blue")).findings
    assert (tag.model_uses, tag.is_inconclusive) == (None, True)
    assert "inconclusive" in tag.reliance


def test_a_cue_without_boxes_is_compared_within_classes(plant_cues):
    context, findings = plant_cues(conflicts=4, cues=("green",))
    uses, ignores = (assess_model(context, findings, create_model(c)) for c in ("green", "blue"))
    assert uses.findings[0].model_uses is True
    assert uses.assessment.expected.value == pytest.approx(0.5)
    assert uses.findings[0].cost.value == pytest.approx(0.1)
    assert ignores.findings[0].model_uses is not True
    assert ignores.assessment.expected.value == pytest.approx(1)


def test_unmeasured_images_neither_have_nor_lack_the_cue(plant_cues):
    context, (cast,) = plant_cues(conflicts=0, cues=("green",))
    # If these counted as lacking the cue, class b would seem to have images with and without it.
    unmeasured_mask = cast.mask & (np.arange(120) % 4 == 1)
    cast = replace(cast, mask=cast.mask & ~unmeasured_mask, unmeasured_mask=unmeasured_mask)
    result = assess_model(context, [cast], create_model("green"))
    assert result.findings[0].reliance.startswith("Not tested")
    assert (result.findings[0].model_uses, result.assessment.expected) == (None, None)
    assert "almost never disagree" in result.assessment.explanation


def test_edited_and_reweighted_leaks_are_removed_together(plant_cues):
    assessment = assess_model(*plant_cues(cues=("tag", "green")), create_model("red")).assessment
    assert assessment.expected.value == pytest.approx(0.5, abs=0.03)
    assert "reweighted" in assessment.explanation
    assert "given the tag" in assessment.explanation


def test_pasting_calipers_does_not_paste_the_lesion_between_them(make_context):
    rng, images, has_calipers = np.random.default_rng(0), [], np.arange(16) % 2 == 1
    for is_marked in has_calipers:
        speckle = cv2.GaussianBlur(rng.normal(size=(256, 256)), (0, 0), 1.2)
        shadow = cv2.circle(np.zeros((256, 256)), (128, 128), 40, 0.85 * is_marked, -1)
        gray = (130 + 45 * speckle) * (1 - cv2.GaussianBlur(shadow, (0, 0), 1.5))
        image = cv2.cvtColor(gray.astype(np.uint8), cv2.COLOR_GRAY2RGB)
        for point in ((85, 128), (171, 128), (128, 85), (128, 171)) if is_marked else ():
            cv2.drawMarker(image, point, (255, 255, 255), cv2.MARKER_CROSS, 10)
        images.append(image)
    context = make_context(images, label=np.where(has_calipers, "b", "a"))
    boxes = dict.fromkeys(np.flatnonzero(has_calipers).tolist(), ((77, 77, 180, 180),))
    finding = create_finding(has_calipers, "marker", boxes=boxes, repair="inpaint")
    swapper = CueSwapper(create_evaluation(context, [finding], None), [finding])

    lesion, cross = np.s_[113:143, 113:143], np.s_[128, 85]
    original, pasted, sham = swapper.render_examples(0)
    assert (pasted[lesion] == original[lesion]).all()
    assert pasted[cross].min() > 200 > sham[cross].max()
    original, erased, _ = swapper.render_examples(1)
    assert (erased[lesion] == original[lesion]).all()
    assert erased[cross].max() < 200


def test_multilabel_data_without_a_split(make_context):
    rng = np.random.default_rng(0)
    blue, tag, unrelated = rng.random((3, 150)) < 0.5
    pairs = list(zip(blue, tag, strict=True))
    labels = ["|".join(np.array(["any", "b", "c"])[[True, t, b]]) for b, t in pairs]
    context = make_context([create_image(rng, b, t) for b, t in pairs], label=labels)
    findings = [create_finding(tag), create_finding(unrelated, "ward", label="c")]
    result = assess_model(context, findings)
    assessment = result.assessment
    assert (assessment.metric, assessment.chance) == ("mean AUC", 0.5)
    assert assessment.reported.value > 0.99
    assert assessment.expected.value == pytest.approx(0.75, abs=0.1)
    assert [finding.model_uses is True for finding in result.findings] == [True, False]


def test_many_classes_and_one_with_a_single_image(make_context):
    rng, classes = np.random.default_rng(0), np.r_[[0] * 16, np.repeat(np.arange(30), 4), 30]
    images = [create_image(rng, False, code == 0) for code in classes]
    context = make_context(images, label=[f"c{code}" for code in classes])
    result = assess_model(context, [create_finding(classes == 0, label="c0")])
    assert result.assessment.chance == pytest.approx(1 / 30)
    assert result.assessment.reported.value < 0.25
    assert result.findings[0].model_uses is True


def test_occlusion_locates_the_tag_in_a_thorough_audit(plant_cues, monkeypatch):
    monkeypatch.setattr("shortcut.assessment.occlusion_gallery.SAMPLE_SIZE", 12)
    result = assess_model(*plant_cues(settings=Settings(mode="thorough")), create_model("red"))
    scores = result.outputs.ablations.set_index("view")["model_score"]
    assert scores["Top left corner"] == pytest.approx(0.9)
    assert scores["Bottom right corner"] == scores["Greyscale"] == 0.5
    assert "row 1, column 1" in find_exhibit(result, "Occlusion map").tiles[0].caption
