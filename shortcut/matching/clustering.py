"""Agglomerate a sparse similarity graph into clusters of bounded size."""

import heapq
from collections import defaultdict

import numpy as np

from shortcut.utils.graphs import find_connected_components


def merge_groups(
    groups: np.ndarray, pairs: np.ndarray, weights: np.ndarray, min_linkage: float, max_size: int
) -> np.ndarray:
    """Merge `groups` (a code per row, from 0) along the weighted `pairs` of rows.

    The linkage of two clusters is the sum of the weights between them over the geometric mean of
    their sizes. Unlike average linkage, it lets a chain of slices grow from its ends.
    """
    sizes = np.bincount(groups).tolist()
    links: list[dict[int, float]] = [defaultdict(float) for _ in sizes]
    for (a, b), weight in zip(groups[pairs].tolist(), weights.tolist(), strict=True):
        if a != b:
            links[a][b] = links[b][a] = links[a][b] + weight

    def compute_linkage(a: int, b: int) -> float:
        return links[a].get(b, 0) / (sizes[a] * sizes[b]) ** 0.5

    heap = [(-compute_linkage(a, b), a, b) for a, row in enumerate(links) for b in row if a < b]
    heapq.heapify(heap)
    merges = []
    while heap and -heap[0][0] >= min_linkage:
        priority, a, b = heapq.heappop(heap)
        if -priority != compute_linkage(a, b) or sizes[a] + sizes[b] > max_size:
            continue
        merges.append((a, b))
        sizes[a] += sizes[b]
        for other, weight in links[b].items():
            del links[other][b]
            if other != a:
                links[a][other] = links[other][a] = links[a][other] + weight
        links[b].clear()
        for other in links[a]:
            heapq.heappush(heap, (-compute_linkage(a, other), a, other))
    return find_connected_components(np.arange(len(sizes)), pairs=np.array(merges, int))[groups]
