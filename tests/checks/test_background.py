import cv2
import numpy as np
import pytest

from shortcut.assessment.workflow import assess_model
from shortcut.checks import CheckSkipped
from shortcut.checks.background import SPEC, check_background
from shortcut.checks.runner import run_check
from shortcut.config import Settings

CLASSES = np.arange(120) % 2
LABELS = np.where(CLASSES, "b", "a")


def create_scenes(*, tinted=False, shaped=False, marked=True):
    """Subjects on a table. The class may show in the table's tint, the outline or the subject."""
    rng, images, masks = np.random.default_rng(0), [], []
    for code in CLASSES:
        mask = np.zeros((64, 64), dtype=np.uint8)
        x, y, radius = *rng.integers(28, 36, 2).tolist(), int(rng.integers(11, 15))
        if shaped and code:
            cv2.rectangle(mask, (x - radius, y - 5), (x + radius, y + 5), 255, -1)
        else:
            cv2.circle(mask, (x, y), radius, 255, -1)
        image = rng.integers(170, 200, (64, 64, 3), dtype=np.uint8)
        image[..., 2] -= np.uint8(90 * (code if tinted else rng.random()))
        image[mask > 0] = (200, 30, 30) if marked and code else (30, 120, 30)
        images.append(image)
        masks.append(mask)
    return images, masks


def test_a_border_that_beats_the_interior_is_suspect(make_context):
    images = np.array(create_scenes(marked=False)[0])
    images[CLASSES == 1, :6] //= 2
    (finding,) = check_background(make_context(images, label=LABELS)).findings
    assert (finding.cue, finding.severity) == ("border", "suspect")
    assert "--masks" in finding.evidence[0]


def test_with_masks_a_telling_background_is_a_leak_that_costs_the_whole_score(make_context):
    images, masks = create_scenes(tinted=True, marked=False)
    context = make_context(images, masks=masks, label=LABELS)
    result = assess_model(context, run_check(SPEC, context)[1].findings)
    assessment, (finding,) = result.assessment, result.findings
    assert (finding.severity, finding.model_uses) == ("leak", True)
    assert assessment.reported.value == 1
    assert assessment.expected.value == pytest.approx(0.5, abs=0.1)


def test_an_outline_that_tells_the_class_is_no_leak(make_context):
    images, masks = create_scenes(shaped=True)
    (finding,) = check_background(make_context(images, masks=masks, label=LABELS)).findings
    assert finding.severity == "suspect"
    assert "may be only the subject's outline" in finding.evidence[0]


def test_a_background_that_was_already_blanked_is_silent(make_context):
    images, masks = create_scenes(shaped=True)
    cut_out = np.array(images) * (np.array(masks)[..., None] > 0)
    result = check_background(make_context(cut_out, masks=masks, label=LABELS))
    assert not result.findings
    assert "one flat colour" in result.coverage


@pytest.mark.parametrize("masked", [False, True])
def test_silent_when_only_the_subject_tells(make_context, masked):
    images, masks = create_scenes()
    result = check_background(make_context(images, masks=masks if masked else None, label=LABELS))
    assert not result.findings
    assert result.associations[0].power.is_sufficient


def test_says_when_the_subject_fills_the_frame(make_context):
    noise = np.random.default_rng(0).integers(0, 40, (120, 64, 64, 3))
    images = (noise + np.array([(40, 130, 40), (130, 90, 40)])[CLASSES, None, None]).astype("u1")
    (finding,) = check_background(make_context(images, label=LABELS)).findings
    assert "cannot separate" in finding.evidence[0]
    assert finding.severity == "note"


def test_quick_audits_skip_it(make_context):
    with pytest.raises(CheckSkipped, match="neural network"):
        check_background(
            make_context(create_scenes()[0][:4], Settings(mode="quick"), label=LABELS[:4])
        )


def test_samples_keep_rare_classes_spread_over_patients_and_survive_additions(make_context):
    images = np.random.default_rng(0).integers(0, 255, (200, 8, 8, 3), dtype=np.uint8)
    label, patients = np.where(np.arange(200) < 4, "rare", "common"), np.arange(200) // 2
    context = make_context(images, label=label, patient_id=patients)
    before, after = (context.sampler.sample_rows(np.arange(count), 40) for count in (196, 200))
    assert set(before) >= {0, 1, 2, 3}
    assert len(set(patients[before])) == 38
    assert len(set(after) - set(before)) <= 2

    quantiles = context.sampler.assign_quantiles(np.arange(200), context.units)
    assert (quantiles[::2] == quantiles[1::2]).all()
    assert sorted(quantiles[:4:2]) == [0.25, 0.75]
