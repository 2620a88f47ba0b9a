"""Extend the groups with what only similarity shows: confirmed IDs, sequences, likely matches."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from shortcut.features.store import FeatureStore
from shortcut.groups.confirmation import confirm_ids
from shortcut.groups.inferred_ids import MIN_UNIT_COUNT, has_patient_ids
from shortcut.groups.resolution import Groups, SimilarityGroups, find_mixed_groups
from shortcut.groups.sequences import find_sequences
from shortcut.groups.similarity import SimilarityTest
from shortcut.matching.clustering import merge_groups
from shortcut.matching.descriptors import compute_descriptors
from shortcut.matching.likely import score_candidates, select_likely_pairs
from shortcut.matching.search import KEYPOINTS, Embeddings, compare_pairs
from shortcut.matching.shapes import compare_shapes
from shortcut.splits.relations import INFERRED_ID_RELATION, LIKELY_RELATION, create_group_pairs
from shortcut.utils.graphs import find_connected_components

MAX_GROUP_FRACTION, MAX_GROUP_SIZE = 0.1, 300
"""Unverified links do not grow a group beyond either, so that a split can still be balanced."""
SCORE_SCALE, MAX_WEIGHTED_SCORE = 0.05, 0.25
"""A link's weight is exp(score / SCORE_SCALE), which is about its odds of being true."""
MIN_LINKAGE = 0.4


def refine_groups(
    groups: Groups, store: FeatureStore, pairs: pd.DataFrame, embeddings: Embeddings | None
) -> Groups:
    """Return `groups` with `similar` set. Only a confirmed ID with many values changes `units`."""
    data, is_declared = store.data, has_patient_ids(groups.declared)
    if is_declared and not any(ids.is_named for ids in groups.inferred):
        return groups
    descriptors = compute_descriptors(store, embeddings.values if embeddings else None)
    strata = np.zeros(len(data), int)
    if data.targets.shape[1] and not data.multilabel:
        strata = data.targets.argmax(axis=1)
    test = SimilarityTest(descriptors, data.images["path"].to_numpy(), strata)

    confirmed = [] if is_declared else confirm_ids(groups.inferred, test)
    ends, units = pairs[["a", "b"]].to_numpy(dtype=int), groups.units
    if levels := [ids.codes for ids in confirmed if ids.id_count >= MIN_UNIT_COUNT]:
        named = [ids.codes for ids in groups.inferred if ids.is_named and ids.defines_units]
        units = find_connected_components(groups.patients, levels[-1], *named[:1], pairs=ends)
    id_codes = [ids.codes for ids in confirmed]
    # A group that is not a declared ID is a video, a volume, or was inferred by an earlier run.
    is_ungrouped = ~((groups.patients > groups.declared) | is_declared)
    max_size = int(min(MAX_GROUP_FRACTION * len(data), MAX_GROUP_SIZE))
    sequences = find_sequences(test, is_ungrouped, max(max_size, 2))
    row_mask = is_ungrouped & np.all([codes < 0 for codes in id_codes], axis=0)
    candidates = score_candidates(descriptors, pairs, row_mask, partial(_compare_rows, store))
    split_groups = merge_groups(
        find_connected_components(units, sequences.codes, *id_codes),
        candidates[["a", "b"]].to_numpy(),
        np.exp(candidates["score"].to_numpy().clip(max=MAX_WEIGHTED_SCORE) / SCORE_SCALE),
        MIN_LINKAGE,
        max_size,
    )
    likely_pairs = select_likely_pairs(candidates)
    similar = SimilarityGroups(test, confirmed, sequences, likely_pairs, split_groups)
    return replace(groups, units=units, similar=similar)


def _compare_rows(store: FeatureStore, pairs: np.ndarray) -> np.ndarray:
    store.extract_features([KEYPOINTS], "Finding keypoints", np.unique(pairs).tolist())
    return compare_pairs(store, pairs, compare_shapes, use_keypoints=True)["score"].to_numpy()


def add_likely_pairs(pairs: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    if groups.similar is None or groups.similar.likely_pairs.empty:
        return pairs
    return pd.concat([pairs, groups.similar.likely_pairs], ignore_index=True)


def list_split_pairs(groups: Groups, pairs: pd.DataFrame, paths: np.ndarray) -> pd.DataFrame:
    """Return the paths `a` and `b`, `relation` and `edit` of the pairs that a split keeps whole."""
    tables = [pairs.assign(**{end: paths[pairs[end].to_numpy(dtype=int)] for end in "ab"})]
    if similar := groups.similar:
        tables += [
            create_group_pairs(paths, ids.codes, INFERRED_ID_RELATION).assign(
                edit=f"`{ids.option}`"
            )
            for ids in reversed(similar.confirmed)
        ]
        known = find_connected_components(groups.patients, pairs=pairs[["a", "b"]].to_numpy(int))
        is_extended = find_mixed_groups(similar.split_groups, known.astype(str))
        codes = np.where(is_extended, similar.split_groups, -1)
        tables.append(create_group_pairs(paths, codes, LIKELY_RELATION))
    return pd.concat(tables, ignore_index=True)[["a", "b", "relation", "edit"]]
