import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortcut.splits.assignment import assign_groups
from shortcut.splits.temporal import assign_periods
from shortcut.utils.graphs import find_connected_components

FRACTIONS = np.array([0.7, 0.1, 0.2])
property_settings = settings(max_examples=60, derandomize=True, deadline=None)


def compute_fractions(targets, splits):
    counts = np.array([targets[splits == split].sum(axis=0) for split in range(3)])
    return counts / targets.sum(axis=0)


def create_groups(row_count, group_count, rng):
    return np.r_[np.arange(group_count), rng.integers(group_count, size=row_count - group_count)]


@property_settings
@given(
    st.lists(st.tuples(st.integers(0, 14), st.integers(-1, 3)), min_size=1, max_size=50),
    st.lists(st.integers(1, 9), min_size=2, max_size=5),
    st.integers(0, 99),
)
def test_each_group_has_one_split_and_no_split_is_avoidably_empty(rows, fractions, seed):
    ids, labels = np.array(rows).T
    groups = find_connected_components(ids)
    splits = assign_groups(groups, [labels], fractions, seed)
    assert set(splits) <= set(range(len(fractions)))
    assert len(set(zip(groups, splits, strict=True))) == groups.max() + 1
    assert len(set(splits)) == min(len(fractions), groups.max() + 1)


@property_settings
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(-1, 2)), min_size=1, max_size=30))
def test_conflicting_fixed_assignments_resolve_to_the_highest_split(rows):
    ids, fixed_assignments = np.array(rows).T
    groups = find_connected_components(ids)
    splits = assign_groups(groups, [], [0.8, 0, 0.2], 0, fixed_assignments)
    for group in range(groups.max() + 1):
        actual, fixed = splits[groups == group], fixed_assignments[groups == group]
        assert len(set(actual) - {-1}) == 1
        assert ((actual < 0) == ((fixed >= 0) & (fixed < fixed.max()))).all()
        assert actual.max() == fixed.max() if fixed.max() >= 0 else actual.max() in (0, 2)


@pytest.mark.parametrize("seed", range(3))
def test_seven_imbalanced_classes_are_within_one_percentage_point(seed):
    rng = np.random.default_rng(seed)
    groups = create_groups(10_000, 7_500, rng)
    labels = rng.choice(7, 7_500, p=[0.67, 0.11, 0.11, 0.05, 0.03, 0.02, 0.01])[groups]
    splits = assign_groups(groups, [labels], FRACTIONS, seed)
    assert np.abs(compute_fractions(np.eye(7)[labels], splits) - FRACTIONS[:, None]).max() < 0.01


def test_multi_label_classes_are_within_one_percentage_point():
    rng = np.random.default_rng(0)
    groups = create_groups(6_000, 900, rng)
    labels = rng.random((6_000, 10)) < np.geomspace(0.3, 0.02, 10)
    splits = assign_groups(groups, [labels], FRACTIONS, 0)
    assert np.abs(compute_fractions(labels, splits) - FRACTIONS[:, None]).max() < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_a_dominant_group_is_in_train_and_rare_classes_cover_the_largest_splits(seed):
    groups = np.r_[np.zeros(600, dtype=int), np.arange(1, 401)]
    labels = np.r_[np.zeros(995, dtype=int), 1, 1, 1, 2, 2]
    splits = assign_groups(groups, [labels], FRACTIONS, seed)
    assert splits[0] == 0
    assert np.bincount(splits) == pytest.approx([700, 100, 200], abs=2)
    assert sorted(splits[labels == 1]) == [0, 1, 2]
    assert sorted(splits[labels == 2]) == [0, 2]


def test_large_groups_are_distributed_in_proportion():
    groups = np.repeat(np.arange(1_100), [20] * 100 + [1] * 1_000)
    large_group_splits = assign_groups(groups, [], FRACTIONS, 0)[:2_000:20]
    assert np.bincount(large_group_splits) == pytest.approx([70, 10, 20], abs=3)


@property_settings
@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 9)), min_size=1, max_size=50))
def test_periods_are_in_order_and_share_no_group(rows):
    ids, times = np.array(rows).T
    groups = find_connected_components(ids)
    splits = assign_periods(groups, times, FRACTIONS, 0)
    kept_mask = splits >= 0
    assert len(set(zip(groups[kept_mask], splits[kept_mask], strict=True))) == groups.max() + 1
    is_earlier = splits[kept_mask, None] < splits[kept_mask]
    assert (times[kept_mask, None] < times[kept_mask])[is_earlier].all()


def test_periods_match_the_fractions_when_every_patient_spans_the_study():
    groups, times = np.repeat(np.arange(200), 6), np.tile(np.arange(6), 200)
    splits = assign_periods(groups, times, FRACTIONS, 0)
    assert np.bincount(splits[splits >= 0]) / (splits >= 0).sum() == pytest.approx(
        FRACTIONS, abs=0.03
    )


def test_periods_exclude_no_row_when_no_group_spans_a_boundary():
    splits = assign_periods(np.arange(100), np.arange(100) // 7, FRACTIONS, 0)
    assert (splits >= 0).all()
