import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from shortcut.stats.metrics import bootstrap_statistic, make_balanced_accuracy, make_mean_auc


def test_weighted_metrics_match_scikit_learn(rng):
    labels, scores = rng.integers(3, size=200), rng.random((200, 3)).round(1)
    targets, weights = labels[:, None] == np.arange(3), rng.random((1, 200))
    assert make_balanced_accuracy(targets, scores)(weights)[0] == pytest.approx(
        balanced_accuracy_score(labels, scores.argmax(axis=1), sample_weight=weights[0])
    )
    assert make_mean_auc(targets, scores)(weights)[0] == pytest.approx(
        roc_auc_score(targets, scores, sample_weight=weights[0])
    )


def test_duplicating_images_within_patients_keeps_interval_width(rng):
    targets, scores = np.eye(2, dtype=bool)[np.arange(40) % 2], rng.random((40, 2))
    original = bootstrap_statistic(make_balanced_accuracy(targets, scores), np.arange(40))
    rows = np.repeat(np.arange(40), 10)
    repeated = bootstrap_statistic(make_balanced_accuracy(targets[rows], scores[rows]), rows)
    assert repeated.high - repeated.low == pytest.approx(original.high - original.low)
