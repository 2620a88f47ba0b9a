"""Filter the graph of verified pairs, and add the pairs that follow from it by transitivity."""

__lazy_modules__ = ["scipy.cluster.hierarchy"]

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from shortcut.matching.verification import MIN_RELATED_AGREEMENT
from shortcut.utils.graphs import find_connected_components

MIN_STRONG_SCORE = 0.5
"""Similar images of different subjects do not reach this agreement."""
PERCOLATION_MARGIN = 2.2
"""A weak edge needs this multiple of the score at which its nodes join a giant component."""
MEDIAN_PERCOLATION_FRACTION = 0.7
CHANCE_MARGIN = 3
"""The most similar X-rays of different patients reach 2.5 times the chance similarity."""
CHANCE_QUANTILE = 0.9
MAX_REQUIRED_EDGES = 4
"""The number of weakest edges needed to merge two groups of at least this many subjects."""
MAX_CLOSURE_SIZE = 100
"""Every pair is listed in groups of up to this many images."""
TRANSITIVE_EDIT = "linked through other images"


def filter_edges(
    edges: pd.DataFrame,
    image_count: int,
    chance_similarity: float = 0.0,
    sequences: np.ndarray | None = None,
) -> pd.DataFrame:
    """Keep the `edges` (columns a, b, score, copy) that join images of the same subject.

    Below `MIN_STRONG_SCORE` no fixed threshold works: chest X-rays of two children score higher
    than two photographs of one leaf. Repeats form small components, however, while similar
    subjects percolate into a giant component. A weak edge must therefore exceed the percolation
    scores of its nodes by a margin. Merging two large groups takes several weak edges.

    If most candidates are copies, no giant component forms, so a weak edge must also exceed
    `chance_similarity`, from `estimate_chance_similarity`, by a margin.

    The frames with one code in `sequences` are one node, since it is their files that percolate.
    """
    edges = edges[edges["score"] >= MIN_RELATED_AGREEMENT / 2]
    edges = edges.sort_values("score", ascending=False, kind="stable")
    is_strong = (edges["copy"] | (edges["score"] >= MIN_STRONG_SCORE)).to_numpy()
    image_pairs, scores = edges[["a", "b"]].to_numpy(), edges["score"].to_numpy()
    keys = np.arange(image_count) if sequences is None else sequences
    subjects = find_connected_components(keys, pairs=image_pairs[is_strong])
    subject_pairs, subject_count = subjects[image_pairs].tolist(), subjects.max() + 1
    percolation_scores = _compute_percolation_scores(subject_pairs, scores, subject_count)
    thresholds = np.maximum(
        PERCOLATION_MARGIN * percolation_scores, CHANCE_MARGIN * chance_similarity
    )
    groups = _merge_supported_groups(subject_pairs, scores, thresholds)
    is_within_group = np.array([groups.connected(a, b) for a, b in subject_pairs], bool)
    return edges[is_strong | (is_within_group & (scores >= MIN_RELATED_AGREEMENT))]


def estimate_chance_similarity(random_pairs: pd.DataFrame) -> float:
    """Return the `CHANCE_QUANTILE` of the scores of `random_pairs`, excluding strong matches."""
    scores = random_pairs["score"][random_pairs["score"] < MIN_STRONG_SCORE]
    return float(np.quantile(scores, CHANCE_QUANTILE, method="lower")) if len(scores) else 0.0


def _compute_percolation_scores(
    pairs: list[list[int]], scores: np.ndarray, subject_count: int
) -> np.ndarray:
    """Return the score at which each subject joins a giant component. `scores` must descend."""
    max_size = min(np.clip(subject_count // 6, 8, 100), max(subject_count // 2, 3))
    percolation_scores, components = np.zeros(subject_count), DisjointSet(range(subject_count))
    for (a, b), score in zip(pairs, scores, strict=True):
        sizes = {components[subject]: components.subset_size(subject) for subject in (a, b)}
        if sum(sizes.values()) > max_size:
            for root, size in sizes.items():
                if size <= max_size:
                    percolation_scores[list(components.subset(root))] = score
        components.merge(a, b)
    # If most subjects are in a giant component, the others are images of the same type.
    floor = MEDIAN_PERCOLATION_FRACTION * np.median(percolation_scores)
    return np.maximum(percolation_scores, floor)


def _merge_supported_groups(
    pairs: list[list[int]], scores: np.ndarray, thresholds: np.ndarray
) -> "DisjointSet":
    """Merge two groups once the edges between them sum to a score that suffices for their sizes."""
    groups = DisjointSet(range(len(thresholds)))
    support: dict[frozenset[int], float] = defaultdict(float)
    # A merged group inherits the support of its larger part, and of b's part on a tie.
    root_to_key = list(range(len(thresholds)))
    for (a, b), score in zip(pairs, scores, strict=True):
        if score < max(MIN_RELATED_AGREEMENT, thresholds[a], thresholds[b]):
            continue
        key_a, key_b = root_to_key[groups[a]], root_to_key[groups[b]]
        size_a, size_b = groups.subset_size(a), groups.subset_size(b)
        pair_key = frozenset((key_a, key_b))
        support[pair_key] += score
        if support[pair_key] >= MIN_RELATED_AGREEMENT * min(size_a, size_b, MAX_REQUIRED_EDGES):
            groups.merge(a, b)
            root_to_key[groups[a]] = key_a if size_a > size_b else key_b
    return groups


def add_transitive_pairs(edges: pd.DataFrame, image_count: int) -> pd.DataFrame:
    """Return `edges` and their transitive closure, scored by each component's weakest edge."""
    image_pairs, scores = edges[["a", "b"]].to_numpy(), edges["score"].to_numpy()
    tables = [edges]
    for mask, is_copy in ((edges["copy"].to_numpy(), True), (np.ones(len(edges), bool), False)):
        components = find_connected_components(np.arange(image_count), pairs=image_pairs[mask])
        min_scores = np.ones(image_count)
        np.minimum.at(min_scores, components[image_pairs[mask, 0]], scores[mask])
        a, b = np.hstack([np.empty((2, 0), int), *_iterate_component_pairs(components)])
        columns = {"a": a, "b": b, "score": min_scores[components[a]], "copy": is_copy}
        tables.append(pd.DataFrame(columns).assign(edit=TRANSITIVE_EDIT))
    pairs = pd.concat(tables).sort_values("copy", ascending=False, kind="stable")
    return pairs.drop_duplicates(["a", "b"]).sort_values(["a", "b"], ignore_index=True)


def _iterate_component_pairs(components: np.ndarray) -> Iterator[np.ndarray]:
    """Yield all pairs within components of 3 to `MAX_CLOSURE_SIZE` images, as (2, pairs)."""
    order, sizes = np.argsort(components, kind="stable"), np.bincount(components)
    for size in np.unique(sizes[(sizes > 2) & (sizes <= MAX_CLOSURE_SIZE)]):
        members = order[sizes[components[order]] == size].reshape(-1, size)
        yield np.stack([members[:, columns].ravel() for columns in np.triu_indices(size, 1)])
