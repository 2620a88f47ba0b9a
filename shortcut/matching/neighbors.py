"""Approximate nearest neighbors in linear time: an inverted file over sampled pivots.

Pivots are selected by a hash of their content. Adding images therefore changes few inverted lists,
and the pairs that an earlier audit verified and cached are proposed again.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

QUANTIZED_NORM = 127
MEAN_LIST_SIZE = 500
PROBE_COUNT = 4
"""The number of inverted lists searched per query."""
MAX_EXHAUSTIVE_SIZE = 3000
"""A database or inverted list of up to this many vectors is searched exhaustively."""
QUERIES_PER_BLOCK = 256
QUERIES_PER_JOB = 8192

MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""The built-in `map`, or an executor's."""


def quantize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to the norm `QUANTIZED_NORM` and round it to int8."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.rint(QUANTIZED_NORM * vectors / (norms + 1e-9)).astype(np.int8)


def find_nearest_neighbors(
    queries: np.ndarray, database: np.ndarray, neighbor_count: int, map_function: MapFunction = map
) -> tuple[np.ndarray, np.ndarray]:
    """Return indices into `database` and their cosine similarities, most similar first.

    Inputs come from `quantize_vectors`. Both results have the shape (queries, neighbor_count).
    A missing neighbor has the similarity -inf.
    """
    partitions = [
        (query_indices[start : start + QUERIES_PER_JOB], members)
        for query_indices, members in _assign_inverted_lists(queries, database, map_function)
        for start in range(0, len(query_indices), QUERIES_PER_JOB)
        if len(members)
    ]
    jobs = ((queries[batch], database[members], neighbor_count) for batch, members in partitions)
    indices, similarities = _create_empty_result(len(queries), neighbor_count)
    results = map_function(_search_exhaustively, jobs)
    for (batch, members), (new_indices, new_similarities) in zip(partitions, results, strict=True):
        merged_indices = np.hstack([indices[batch], members[new_indices]])
        merged_similarities = np.hstack([similarities[batch], new_similarities])
        best = np.argsort(-merged_similarities, axis=1, kind="stable")[:, :neighbor_count]
        indices[batch] = np.take_along_axis(merged_indices, best, axis=1)
        similarities[batch] = np.take_along_axis(merged_similarities, best, axis=1)
    return indices, similarities


def _assign_inverted_lists(
    queries: np.ndarray, database: np.ndarray, map_function: MapFunction
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, per inverted list, the indices of the queries that probe it and of its members."""
    if len(database) <= MAX_EXHAUSTIVE_SIZE:
        return [(np.arange(len(queries)), np.arange(len(database)))]
    order = _argsort_by_hash(database)
    pivots = database[order[: len(database) // MEAN_LIST_SIZE]]
    probes = nearest_pivots = find_nearest_neighbors(queries, pivots, PROBE_COUNT, map_function)[0]
    if queries is not database:
        nearest_pivots = find_nearest_neighbors(database, pivots, 1, map_function)[0]
    probe_lists = _group_indices(probes.ravel(), len(pivots))
    member_lists = _group_indices(nearest_pivots[order, 0], len(pivots))
    # An oversized list holds one repeated pattern, so a sample of it is sufficient.
    return [
        (probe_indices // PROBE_COUNT, order[members[:MAX_EXHAUSTIVE_SIZE]])
        for probe_indices, members in zip(probe_lists, member_lists, strict=True)
    ]


def _create_empty_result(query_count: int, neighbor_count: int) -> tuple[np.ndarray, np.ndarray]:
    shape = (query_count, neighbor_count)
    return np.zeros(shape, np.int32), np.full(shape, -np.inf, np.float32)


def _search_exhaustively(job: tuple[np.ndarray, np.ndarray, int]) -> tuple[np.ndarray, np.ndarray]:
    queries, database, neighbor_count = job
    indices, similarities = _create_empty_result(len(queries), neighbor_count)
    columns = database.T.astype(np.float32)
    for start in range(0, len(queries), QUERIES_PER_BLOCK):
        block = slice(start, start + QUERIES_PER_BLOCK)
        dot_products = queries[block].astype(np.float32) @ columns
        rows = np.arange(len(dot_products))
        # For a small neighbor_count, repeated argmax is much faster than a partial sort.
        for rank in range(min(neighbor_count, len(database))):
            indices[block, rank] = best = dot_products.argmax(axis=1)
            similarities[block, rank] = dot_products[rows, best]
            dot_products[rows, best] = -np.inf
    similarities /= QUANTIZED_NORM**2
    return indices, similarities


def _argsort_by_hash(vectors: np.ndarray) -> np.ndarray:
    """Order `vectors` by the Fibonacci hash of their first 8 bytes."""
    prefixes = np.ascontiguousarray(vectors[:, :8]).view(np.uint64).ravel()
    return np.argsort((prefixes + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15), kind="stable")


def _group_indices(codes: np.ndarray, code_count: int) -> list[np.ndarray]:
    """Return, for each code below `code_count`, its ascending indices in `codes`."""
    ends = np.cumsum(np.bincount(codes, minlength=code_count))
    return np.split(np.argsort(codes, kind="stable").astype(np.int32), ends[:-1])
