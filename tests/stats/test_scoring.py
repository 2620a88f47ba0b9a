import numpy as np
import pytest

from shortcut.stats.scoring import Scorer


@pytest.mark.parametrize(
    ("error_count", "is_significant"), [(0, False), (1, False), (3, False), (8, True)]
)
def test_difference_is_significant_only_with_enough_discordant_pairs(error_count, is_significant):
    rows = np.arange(400)
    targets = np.eye(2, dtype=bool)[rows % 2]
    baseline = np.where((rows < error_count)[:, None], ~targets, targets)
    difference = Scorer(targets, rows, multilabel=False).estimate_difference(
        rows, targets * 1.0, baseline * 1.0
    )
    assert difference.value == pytest.approx(error_count / 400)
    assert (difference.low > 0) == is_significant
