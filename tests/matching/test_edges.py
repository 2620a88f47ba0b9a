from itertools import combinations

import numpy as np
import pandas as pd

from shortcut.matching.edges import (
    MAX_CLOSURE_SIZE,
    add_transitive_pairs,
    estimate_chance_similarity,
    filter_edges,
)


def create_edge_table(edges, copies=()):
    rows = [(*edge, False, "view") for edge in edges] + [
        (*pair, 1.0, True, "edit") for pair in copies
    ]
    return pd.DataFrame(rows, columns=["a", "b", "score", "copy", "edit"])


def create_clique(members, score):
    return [(a, b, score) for a, b in combinations(members, 2)]


def get_kept_pairs(edges, image_count=200):
    return set(
        filter_edges(create_edge_table(edges), image_count)[["a", "b"]].itertuples(
            index=False, name=None
        )
    )


def test_weak_edge_is_kept_and_chance_level_edge_is_dropped():
    assert get_kept_pairs([(0, 1, 0.12), (2, 3, 0.06)]) == {(0, 1)}


def test_merging_two_groups_requires_several_weak_edges():
    groups = create_clique(range(5), 0.3) + create_clique(range(5, 10), 0.3)
    assert (0, 5) not in get_kept_pairs([*groups, (0, 5, 0.15)])
    assert (0, 5) in get_kept_pairs([*groups, (0, 5, 0.15), (1, 6, 0.15), (2, 7, 0.15)])


def test_giant_component_is_dropped_except_for_strong_edges():
    rng = np.random.default_rng(0)
    pairs = {tuple(sorted(rng.choice(150, 2, replace=False))) for _ in range(900)}
    giant_component = [(a, b, rng.uniform(0.15, 0.33)) for a, b in pairs]
    edges = [*giant_component, (0, 150, 0.6), (160, 161, 0.15)]
    assert get_kept_pairs(edges, image_count=600) == {(0, 150), (160, 161)}
    # Once most images are in the giant component, an isolated weak edge is dropped too.
    assert get_kept_pairs(edges, image_count=162) == {(0, 150)}


def test_edges_must_exceed_chance_similarity_without_giant_component():
    chance_similarity = estimate_chance_similarity(
        create_edge_table([(0, 1, score) for score in (0, 0.02, 0.05, 0.12, 0.14, 0.9)])
    )
    assert chance_similarity == 0.12
    assert filter_edges(create_edge_table([(0, 1, 0.21), (2, 3, 0.4)]), 200, chance_similarity)[
        "a"
    ].tolist() == [2]


def test_chain_of_strong_edges_is_kept():
    assert len(get_kept_pairs([(frame, frame + 1, 0.6) for frame in range(199)])) == 199


def test_transitive_pairs_are_copies_only_through_copy_edges():
    pairs = add_transitive_pairs(create_edge_table([(2, 3, 0.3)], copies=[(0, 1), (1, 2)]), 6)
    assert pairs[["a", "b"]].to_numpy().tolist() == [
        list(pair) for pair in combinations(range(4), 2)
    ]
    assert pairs["copy"].tolist() == (pairs["b"] < 3).tolist()
    assert (pairs["score"][~pairs["copy"]] == 0.3).all()


def test_oversized_component_gets_no_transitive_pairs():
    star = create_edge_table([], copies=[(0, leaf) for leaf in range(1, 5 * MAX_CLOSURE_SIZE)])
    assert len(add_transitive_pairs(star, 5 * MAX_CLOSURE_SIZE)) == len(star)


def test_weak_edges_that_chain_many_volumes_are_removed():
    sequences = np.repeat(np.arange(40), 8)
    edges = create_edge_table([(8 * volume, 8 * volume + 9, 0.25) for volume in range(39)])
    assert len(filter_edges(edges, len(sequences))) == 39
    assert filter_edges(edges, len(sequences), sequences=sequences).empty
