import numpy as np

from shortcut.matching import neighbors
from shortcut.matching.neighbors import quantize_vectors


def create_near_duplicates(vector_count):
    """Create vectors in which row i + vector_count is a noisy copy of row i."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(vector_count, 32))
    return quantize_vectors(np.vstack([vectors, vectors + 0.25 * rng.normal(size=vectors.shape)]))


def test_small_database_returns_exact_neighbors_in_order():
    vectors = create_near_duplicates(100)
    expected = vectors.astype(float) @ vectors.T / 127**2
    indices, similarities = neighbors.find_nearest_neighbors(vectors, vectors, 3)
    assert np.allclose(similarities, -np.sort(-expected)[:, :3])
    assert np.allclose(similarities, np.take_along_axis(expected, indices, axis=1))


def test_missing_neighbors_have_negative_infinite_similarity():
    assert np.isneginf(
        neighbors.find_nearest_neighbors(create_near_duplicates(1), create_near_duplicates(1), 3)[
            1
        ][:, 2]
    ).all()


def test_multilevel_index_finds_near_duplicates(monkeypatch):
    monkeypatch.setattr(neighbors, "MEAN_LIST_SIZE", 20)
    monkeypatch.setattr(neighbors, "MAX_EXHAUSTIVE_SIZE", 100)
    vectors = create_near_duplicates(2000)
    indices, _ = neighbors.find_nearest_neighbors(vectors, vectors, 2)
    assert (indices[:2000, 1] == np.arange(2000, 4000)).mean() > 0.85


def test_comparison_count_is_linear_for_identical_vectors(monkeypatch):
    search, comparison_counts = neighbors._search_exhaustively, []

    def count_comparisons(job):
        comparison_counts[-1] += len(job[0]) * len(job[1])
        return search(job)

    monkeypatch.setattr(neighbors, "_search_exhaustively", count_comparisons)
    for vector_count in (4000, 16000):
        comparison_counts.append(0)
        vectors = create_near_duplicates(1)[:1].repeat(vector_count, axis=0)
        assert (neighbors.find_nearest_neighbors(vectors, vectors, 2)[1] > 0.95).all()
    assert comparison_counts[1] < 4.2 * comparison_counts[0]
