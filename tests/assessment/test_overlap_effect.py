from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from shortcut.assessment.workflow import assess_model
from shortcut.config import Settings
from shortcut.training.inputs import TrainingConfig
from tests.assessment.builders import create_image, create_model, create_overlap_finding

PATIENTS = np.repeat(np.arange(40), 4)
LABELS = np.where(PATIENTS % 2, "b", "a")
SPLIT_BY_IMAGE = np.where(np.arange(160) % 4, "train", "test")
ALL_ROWS = np.ones(160, bool)


@pytest.fixture
def patient_images():
    """Four similar images of each patient, which say nothing else about the label."""
    rng = np.random.default_rng(0)
    patterns = np.kron(rng.integers(20, 230, (40, 4, 4, 3)), np.ones((1, 16, 16, 1)))
    return (patterns[PATIENTS] + rng.integers(0, 9, (160, 64, 64, 3))).astype(np.uint8)


@pytest.fixture
def shared_patients(make_context, patient_images):
    context = make_context(patient_images, label=LABELS, split=SPLIT_BY_IMAGE)
    return context, [create_overlap_finding(ALL_ROWS, levels=PATIENTS)]


def test_copies_within_shared_patients_are_counted_once(shared_patients):
    context, findings = shared_patients
    copies = create_overlap_finding(PATIENTS < 10, "copies")
    result = assess_model(context, [copies, *findings])
    assessment, (copies, patients) = result.assessment, result.findings
    assert assessment.reported.value > 0.95
    assert assessment.expected.low < 0.5 < assessment.expected.high
    assert (patients.model_uses, copies.cost) == (True, None)
    assert patients.cost.value == pytest.approx(
        assessment.reported.value - assessment.expected.value
    )
    assert copies.reliance == 'Its cost is included in that of "patient".'


def test_the_baselines_cost_is_not_given_as_the_users(shared_patients):
    result = assess_model(*shared_patients, create_model("red"))
    (overlap,) = result.findings
    assert (overlap.model_uses, overlap.cost, result.assessment.expected) == (None, None, None)
    assert "the overlap changes the baseline's balanced accuracy by 0." in overlap.reliance
    assert "shortcut split" in result.assessment.explanation


def test_the_thorough_baseline_is_fine_tuned_again(shared_patients, monkeypatch):
    config = partial(TrainingConfig, epochs=1, side=64)
    monkeypatch.setattr("shortcut.assessment.baselines.TrainingConfig", config)
    monkeypatch.setattr("shortcut.assessment.ablations.THOROUGH_VIEWS", ())
    monkeypatch.setattr("shortcut.assessment.occlusion_gallery.GRID_SIZE", 2)
    context, findings = shared_patients
    context = replace(context, settings=Settings(mode="thorough"))
    assessment = assess_model(context, findings).assessment
    assert "fine-tuned" in assessment.model
    assert assessment.expected.low < 0.5 < assessment.expected.high
    assert len(list(context.store.cache.directory.glob("baseline-*/model.safetensors"))) == 2


def test_overlap_that_inflates_nothing_has_no_cost(make_context):
    rng = np.random.default_rng(0)
    images = [create_image(rng, patient % 2) for patient in PATIENTS]
    context = make_context(images, label=LABELS, split=SPLIT_BY_IMAGE, lesion_id=PATIENTS)
    result = assess_model(context, [create_overlap_finding(ALL_ROWS)])
    assert (result.findings[0].cost.value, result.assessment.expected.value) == (0, 1)
    assert result.findings[0].model_uses is not True
    assert "without the test lesions" in result.assessment.explanation


def test_data_without_a_split_gets_the_cost_of_a_random_one(make_context, patient_images):
    context = make_context(patient_images, label=LABELS, patient_id=PATIENTS)
    note = create_overlap_finding(ALL_ROWS, "repeated subjects", severity="note")
    result = assess_model(context, [note])
    assert result.assessment.reported.low < 0.5
    assert result.findings[0].cost.low > 0.2
    assert result.findings[0].reliance.startswith("A random split by image")
    assert "of the test images an image of the same patient" in result.assessment.explanation
