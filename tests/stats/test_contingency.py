import numpy as np
import pytest
from scipy.stats import hypergeom

from shortcut.stats.contingency import ContingencyCounter


def test_unclustered_p_value_equals_fisher_mid_p():
    labels = np.repeat([True, False], [20, 30])
    flag = np.repeat([True, False, True, False], [12, 8, 5, 25])
    tables = ContingencyCounter(labels[:, None], np.arange(50), np.zeros(50, int))(flag[:, None])
    null_distribution = hypergeom(50, 17, 20)
    assert tables.compute_p_value(0) == pytest.approx(
        null_distribution.sf(12) + null_distribution.pmf(12) / 2
    )
    assert tables.estimate_rate_difference(0).value == pytest.approx(12 / 20 - 5 / 30)


def test_stratified_p_value_equals_convolved_hypergeometric_mid_p():
    labels = np.tile(np.repeat([True, False], [20, 30]), 2)
    flag = np.repeat([True, False] * 4, [12, 8, 5, 25, 9, 11, 10, 20])
    strata = np.repeat([0, 1], 50)
    tables = ContingencyCounter(labels[:, None], np.arange(100), strata)(flag[:, None])
    pmf = np.convolve(*(hypergeom(50, count, 20).pmf(np.arange(21)) for count in (17, 19)))
    assert tables.compute_p_value(0) == pytest.approx(pmf[22:].sum() + pmf[21] / 2)
