import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from shortcut.utils.graphs import find_connected_components
from shortcut.utils.identifiers import encode_ids, normalize_id


@pytest.mark.parametrize(
    "variants",
    [
        [7, "007", 7.0, "7.0", " 7 ", np.int16(7), np.float32(7), b"7"],
        ["P1", "p1 ", "\N{FULLWIDTH LATIN CAPITAL LETTER P}1"],
        [0, "000", 0.0],
        [10**17, 1e17],
        [("a", 7), ["A", "007"]],
    ],
)
def test_variants_of_one_id_share_a_code(variants):
    assert encode_ids(variants).tolist() == [0] * len(variants)


def test_distinct_ids_get_distinct_codes():
    ids = [7, 70, "7.1", "7.10", -7, "p7", "1e3", 1000, 2**60, 2**60 + 1]
    assert len(set(encode_ids(ids))) == len(ids)


@pytest.mark.parametrize(
    "missing_value", [None, np.nan, pd.NA, pd.NaT, "", "  ", "nan", "N/A", ("a", "")]
)
def test_missing_ids_are_encoded_as_minus_one(missing_value):
    assert normalize_id(missing_value) == ""
    assert encode_ids(["a", missing_value]).tolist() == [0, -1]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.data(), st.integers(1, 25))
def test_connected_components_match_a_dense_adjacency_matrix(data, size):
    codes = st.lists(st.integers(-1, size), min_size=size, max_size=size).map(np.array)
    keys = data.draw(st.lists(codes, min_size=1, max_size=3))
    pairs = data.draw(st.lists(st.tuples(*[st.integers(0, size - 1)] * 2), max_size=8))
    adjacency = np.any([(key[:, None] == key) & (key >= 0) for key in keys], axis=0)
    for a, b in pairs:
        adjacency[a, b] = True
    expected = connected_components(adjacency, directed=False)[1]
    assert find_connected_components(*keys, pairs=np.array(pairs)).tolist() == expected.tolist()


def test_long_path_graph_is_one_component():
    order = np.random.default_rng(0).permutation(20_000)
    assert not find_connected_components(
        np.full(20_000, -1), pairs=np.column_stack([order[1:], order[:-1]])
    ).any()
