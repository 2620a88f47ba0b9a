"""Find the pairs of images that are copies or show one subject: propose, then verify each."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from shortcut.features.decoding import decode_cached_image
from shortcut.features.extractors import FunctionExtractor
from shortcut.features.store import FeatureStore
from shortcut.matching import candidates
from shortcut.matching.backdrops import remove_backdrop_edges
from shortcut.matching.edges import add_transitive_pairs, estimate_chance_similarity, filter_edges
from shortcut.matching.fingerprint import compute_fingerprint
from shortcut.matching.keypoints import extract_keypoints, unpack_keypoints
from shortcut.matching.stacks import find_resampled_stacks
from shortcut.matching.verification import MatchInput, MatchResult, compare_views, verify_pair
from shortcut.utils.hashing import hash_values
from shortcut.utils.identifiers import encode_strings

PAIR_COLUMNS = ["a", "b", "relation", "score", "edit"]
IDENTICAL_EDIT = "identical file"
MAX_BLANK_RANGE = 4
"""An image is blank if its darkest and lightest pixels differ by at most this many gray levels."""
PAIRS_PER_CHUNK, PAIRS_PER_JOB = 2048, 24
RANDOM_PAIR_COUNT = 100

FINGERPRINT = FunctionExtractor("fingerprint", compute_fingerprint)
KEYPOINTS = FunctionExtractor("keypoints", np.asarray, extract_keypoints)  # type: ignore[arg-type]

type Comparison = Callable[[MatchInput, MatchInput], MatchResult]


@dataclass(frozen=True, eq=False)
class Embeddings:
    """A network's features of shape (images, features). `key` names the network in the cache."""

    key: str
    values: np.ndarray


def create_empty_pairs() -> pd.DataFrame:
    return pd.DataFrame(columns=PAIR_COLUMNS).astype({"a": int, "b": int, "score": float})


def find_related_pairs(store: FeatureStore, embeddings: Embeddings | None) -> pd.DataFrame:
    """Return the rows `a` < `b`, `relation` (copy or same_subject), `score` and `edit` per pair.

    Without `embeddings` no keypoints are used either, and only uncropped copies are found.
    """
    # Each distinct content is searched once, in digest order, so file names have no effect.
    _, rows, content_codes = np.unique(store.keys, return_index=True, return_inverse=True)
    fingerprints = np.stack(list(store.load_features(FINGERPRINT, rows)))
    has_content = ~_find_blank_images(store, rows, fingerprints)
    searched_rows, use_keypoints = rows[has_content], embeddings is not None

    def verify(pairs: np.ndarray, comparison: Comparison = verify_pair) -> pd.DataFrame:
        return compare_pairs(store, pairs, comparison, use_keypoints)

    # The frames of one file or series are alike by nature, and are one group already.
    images = store.data.images
    sequences = encode_strings(images.get("sequence", pd.Series("", images.index)).tolist())

    def are_separate(pairs: np.ndarray) -> np.ndarray:
        first, second = sequences[pairs.T]
        return (first != second) | (first < 0)

    proposed = _propose_pairs(store, searched_rows, fingerprints[has_content], embeddings)
    # Neighbors in digest order are random pairs, and the same ones in the next audit.
    sample = searched_rows[: RANDOM_PAIR_COUNT + 1 if use_keypoints else 0]
    chance = estimate_chance_similarity(verify(np.column_stack([sample[:-1], sample[1:]])))

    def compare_neighbors(queries: np.ndarray, database: np.ndarray) -> pd.DataFrame:
        codes = content_codes[queries], np.unique(content_codes[database])
        return verify(rows[candidates.propose_by_pixels(fingerprints, *codes)], compare_views)

    edges = remove_backdrop_edges(
        verify(proposed[are_separate(proposed)]), len(store.keys), compare_neighbors
    )
    edges = filter_edges(edges, len(store.keys), chance, sequences)

    first_rows = rows[content_codes]
    repeats = np.flatnonzero(has_content[content_codes] & (first_rows != range(len(first_rows))))
    identical = pd.DataFrame({"a": first_rows[repeats], "b": repeats, "score": 1.0, "copy": True})
    resampled = find_resampled_stacks(
        store.data.images["path"].tolist(), fingerprints[content_codes]
    )
    resampled = resampled[has_content[content_codes[resampled[["a", "b"]]]].all(axis=1)]
    edges = pd.concat([edges, identical.assign(edit=IDENTICAL_EDIT), resampled])

    pairs = add_transitive_pairs(edges, len(content_codes))
    pairs = pairs[are_separate(pairs[["a", "b"]].to_numpy())].reset_index(drop=True)
    is_identical = content_codes[pairs["a"]] == content_codes[pairs["b"]]
    return pairs.assign(
        relation=np.where(pairs["copy"], "copy", "same_subject"),
        edit=pairs["edit"].mask(is_identical, IDENTICAL_EDIT),
    )[PAIR_COLUMNS]


def _find_blank_images(
    store: FeatureStore, rows: np.ndarray, fingerprints: np.ndarray
) -> np.ndarray:
    is_blank = np.ptp(fingerprints, axis=(1, 2)) <= MAX_BLANK_RANGE
    is_blank[is_blank] = [
        np.ptp(store.load_image(row), axis=(0, 1)).max() <= MAX_BLANK_RANGE
        for row in rows[is_blank]
    ]
    return is_blank


def _propose_pairs(
    store: FeatureStore, rows: np.ndarray, fingerprints: np.ndarray, embeddings: Embeddings | None
) -> np.ndarray:
    """Return the pairs of `rows` to verify, with shape (pairs, 2)."""
    if len(rows) < 2:
        return np.empty((0, 2), int)
    if embeddings is None:
        return rows[candidates.propose_by_fingerprints(fingerprints)]
    store.extract_features([KEYPOINTS], "Finding keypoints", rows, holds_gil=True)

    def search_neighbors(_: list[int]) -> Iterator[np.ndarray]:
        keypoints = (unpack_keypoints(packed)[1] for packed in store.load_features(KEYPOINTS, rows))
        proposals = (
            candidates.propose_by_fingerprints(fingerprints),
            candidates.propose_by_features(embeddings.values[rows]),
            candidates.propose_by_keypoints(keypoints, len(rows), store.workers.map),
        )
        yield candidates.deduplicate_pairs(np.vstack(proposals))

    key = hash_values([store.keys[row] for row in rows])
    return rows[store.get_or_compute(f"proposals:{embeddings.key}", [key], search_neighbors)[0]]


def compare_pairs(
    store: FeatureStore, pairs: np.ndarray, comparison: Comparison, use_keypoints: bool
) -> pd.DataFrame:
    """Return a row per pair, with `a` < `b` and the fields of its MatchResult."""
    task = "Comparing similar images"

    def load_input(row: int) -> MatchInput:
        (fingerprint,) = store.load_features(FINGERPRINT, [row])
        keypoints = next(store.load_features(KEYPOINTS, [row])) if use_keypoints else None
        load_image = partial(decode_cached_image, store.load_encoded_image(row))
        return MatchInput(load_image, tuple(store.sizes[row]), fingerprint, keypoints)

    def create_job(job_pairs: np.ndarray) -> list[tuple[MatchInput, MatchInput]]:
        inputs = {row: load_input(row) for row in np.unique(job_pairs)}
        return [(inputs[a], inputs[b]) for a, b in job_pairs]

    def verify_missing(start: int, missing: list[int]) -> Iterator[np.ndarray]:
        parts = np.array_split(start + np.array(missing), len(missing) // PAIRS_PER_JOB + 1)
        jobs = (create_job(pairs[part]) for part in parts)
        workers = store.workers.select_processes(len(pairs))
        job_results = workers.map(partial(_run_job, comparison), jobs)
        for part, serialized in zip(parts, job_results, strict=True):
            yield from serialized
            store.progress(task, part[-1] + 1, len(pairs))

    results = []
    for start in range(0, len(pairs), PAIRS_PER_CHUNK):
        keys = [store.keys[a] + store.keys[b] for a, b in pairs[start : start + PAIRS_PER_CHUNK]]
        cached = store.get_or_compute(
            f"{comparison.__name__}:{use_keypoints}", keys, partial(verify_missing, start)
        )
        results += [json.loads(result.item()) for result in cached]
    store.progress(task, len(pairs), len(pairs))
    table = pd.DataFrame(results, columns=MatchResult._fields)
    return table.astype({"score": float, "copy": bool, "fixed_view": bool, "change": float}).assign(
        a=pairs.min(axis=1), b=pairs.max(axis=1)
    )


def _run_job(
    comparison: Comparison, pairs: list[tuple[MatchInput, MatchInput]]
) -> list[np.ndarray]:
    return [np.array(json.dumps(comparison(a, b)).encode()) for a, b in pairs]
