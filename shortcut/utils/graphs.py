"""Connected components of rows that share a key or an edge."""

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph"]

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def find_connected_components(*keys: np.ndarray, pairs: np.ndarray | None = None) -> np.ndarray:
    """Return each row's component, numbered from 0 in order of first appearance.

    Two rows are connected if they have the same code in any of `keys` (at least one integer array
    with a code per row; -1 connects nothing), or appear in `pairs`, row indices of shape (m, 2).

    >>> find_connected_components(np.array([5, 5, -1, -1, 8]), pairs=np.array([[1, 4]])).tolist()
    [0, 0, 1, 2, 0]
    """
    edge_lists = [create_edges_from_codes(np.asarray(key)) for key in keys]
    if pairs is not None:
        edge_lists.append(np.asarray(pairs, dtype=np.int64).reshape(-1, 2))
    edges, row_count = np.concatenate(edge_lists), len(keys[0])
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(row_count, row_count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def create_edges_from_codes(codes: np.ndarray) -> np.ndarray:
    """Pair each row whose code is not -1 with the first row that has the same code."""
    rows = np.flatnonzero(codes >= 0)
    _, first_rows, inverse = np.unique(codes[rows], return_index=True, return_inverse=True)
    return np.column_stack([rows, rows[first_rows][inverse]])
