import numpy as np
import pytest

from scripts.benchmarks.calibration import measure_false_alarms, measure_power
from shortcut.stats.association import AssociationTest
from shortcut.stats.rules import Cue


def compute_association(labels, values, form, units=None):
    units = np.arange(len(labels)) if units is None else units
    test = AssociationTest(labels[:, None] == np.unique(labels), units)
    return test([Cue("cue", values, form)])[0]


def test_false_alarms_are_rare_on_null_data():
    assert len(measure_false_alarms(24)) <= 1


@pytest.mark.parametrize("images_per_patient", [1, 4, 10])
def test_power_is_high_at_rates_of_60_and_10_percent(images_per_patient):
    assert measure_power(100, images_per_patient) >= 0.99


@pytest.mark.parametrize("form", ["number", "category"])
def test_power_is_high_for_fitted_rules(form):
    assert measure_power(30, 4, form=form) >= 0.95


def test_many_images_of_few_patients_are_not_significant():
    units = np.repeat(np.arange(6), 100)
    labels = units % 2
    assert compute_association(labels, labels == 1, "flag").is_significant
    assert not compute_association(labels, labels == 1, "flag", units).is_significant


def test_small_effect_is_significant_but_weak(rng):
    labels = np.arange(12_000) % 2
    result = compute_association(labels, rng.random(12_000) < 0.46 + 0.08 * labels, "flag")
    assert result.p_value < 1e-8
    assert result.effect_size == "weak"


@pytest.mark.parametrize(("rate", "effect_size"), [(0.07, "rare"), (0.15, "large")])
def test_cue_exclusive_to_a_class_is_graded_by_its_rate(rng, rate, effect_size):
    labels = np.arange(2000) % 2
    result = compute_association(labels, rng.random(2000) < rate * labels, "flag")
    assert result.effect_size == effect_size


def test_rare_cue_in_one_of_100_classes_is_detected(rng):
    labels = np.arange(5000) % 100
    result = compute_association(labels, (labels == 37) & (np.arange(5000) < 1000), "flag")
    assert (result.is_significant, result.target) == (True, 37)


def test_within_patient_association_is_detected(rng):
    units, labels = np.arange(600) // 10, np.arange(600) % 2
    assert compute_association(
        labels, rng.random(600) < 0.1 + 0.5 * labels, "flag", units
    ).is_significant


def test_range_rule_wraps_around_midnight(rng):
    labels = np.arange(400) % 4 == 0
    hours = np.where(labels, rng.uniform(22, 26, 400) % 24, rng.uniform(3, 21, 400))
    result = compute_association(labels, hours, "number")
    assert result.is_significant
    assert (result.rule_mask == (labels == result.target)).mean() > 0.98


def test_category_rule_names_the_enriched_category(rng):
    labels = np.arange(400) % 2
    cameras = rng.choice(list("abcdef"), 400)
    cameras[(labels == 1) & (rng.random(400) < 0.4)] = "z"
    result = compute_association(labels, cameras, "category")
    assert (result.is_significant, result.target, result.rule) == (True, 1, "z")


def test_block_is_evaluated_on_held_out_patients(rng):
    units = np.arange(400) // 10
    labels, patient_features = units % 2, rng.normal(size=(40, 200))[units]
    assert not compute_association(labels, patient_features, "block", units).is_significant
    assert compute_association(
        labels, patient_features + labels[:, None], "block", units
    ).is_significant
