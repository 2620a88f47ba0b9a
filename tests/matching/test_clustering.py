import numpy as np

from shortcut.matching.clustering import merge_groups

CHAIN = np.column_stack([np.arange(11), np.arange(1, 12)])


def test_chain_is_cut_at_its_weak_link():
    weights = np.where(np.arange(11) == 4, 1.0, 20.0)
    assert merge_groups(np.arange(12), CHAIN, weights, 0.4, 12).tolist() == [0] * 5 + [1] * 7


def test_size_limit_applies_to_merges_but_keeps_given_groups_whole():
    groups = np.array([0] * 6 + [1, 2, 3, 4, 5, 6])
    merged = merge_groups(groups, CHAIN, np.full(11, 20.0), 0.4, 4)
    assert sorted(np.bincount(merged)) == [2, 4, 6]
