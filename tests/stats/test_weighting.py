import numpy as np
import pytest

from shortcut.stats.weighting import compute_balancing_weights, find_mixed_strata


def test_balancing_weights_make_cue_independent_of_label(rng):
    labels = np.arange(400) % 2
    cue = (rng.random(400) < 0.1 + 0.7 * labels).astype(int)
    weights = compute_balancing_weights(labels, cue)
    rates = [np.average(cue[labels == label], weights=weights[labels == label]) for label in (0, 1)]
    assert rates[0] == pytest.approx(rates[1])
    assert find_mixed_strata(labels, cue).all()
    assert not find_mixed_strata(labels, labels).any()
