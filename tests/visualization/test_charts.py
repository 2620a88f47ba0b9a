import numpy as np
import pytest

from shortcut.stats.association import Cue
from shortcut.visualization.charts import MAX_BIN_COUNT, create_distributions

ALL_ROWS = {"all": np.ones(200, bool)}


@pytest.mark.parametrize(
    ("low", "high", "first_bins"),
    [(-29.07, 38.7, ("-30", "-25")), (0.013, 0.42, ("0", "0.02")), (7, 7, ("7",))],
)
def test_numeric_bins_have_round_edges_and_hold_every_value(low, high, first_bins):
    cue = Cue("noise", np.linspace(low, high, 200), "number")
    (histogram,) = create_distributions(cue, ALL_ROWS)
    assert histogram.bins[:2] == first_bins
    assert len(histogram.bins) <= MAX_BIN_COUNT
    assert sum(histogram.shares["all"]) == pytest.approx(1)
    assert not histogram.is_categorical


def test_categories_are_marked_as_categorical():
    cue = Cue("size", np.array(["236x236", "350x350"] * 100, object), "category")
    assert create_distributions(cue, ALL_ROWS)[0].is_categorical
