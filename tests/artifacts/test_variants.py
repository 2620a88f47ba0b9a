import numpy as np

from shortcut.artifacts.variants import cluster_by_value

RNG = np.random.default_rng(0)
COLOR_INDICES = np.arange(150) % 3
COLORS = np.array([[220, 30, 30], [30, 30, 220], [30, 200, 30]])[COLOR_INDICES] + RNG.normal(
    0, 9, (150, 3)
)


def test_each_distinct_color_is_a_variant():
    variants = [variant.tolist() for variant in cluster_by_value(COLORS, 60)]
    assert all(list(range(color_index, 150, 3)) in variants for color_index in range(3))


def test_continuous_range_has_no_variants():
    assert cluster_by_value(np.random.default_rng(1).uniform(0, 255, (300, 3)), 60) == []


def test_color_explained_by_surroundings_is_not_a_variant():
    assert cluster_by_value(COLORS, 60, surroundings=0.8 * COLORS) == []
