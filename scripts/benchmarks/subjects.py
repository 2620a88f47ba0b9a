"""Measure how well repeated subjects are flagged and kept together when there are no IDs.

    python -m scripts.benchmarks.subjects IMAGES ANSWERS.csv [--thresholds 0.11 0.13 0.15]

The first column of ANSWERS.csv is a path relative to IMAGES, and the last is the subject. File
names are replaced by digests, so only the pixels count. Every second subject is in the tuning half:
choose `MIN_LIKELY_SCORE` there, and report the held-out half.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import shortcut
from scripts.command_line import create_parser
from shortcut import pipeline
from shortcut.config import Settings
from shortcut.matching import likely
from shortcut.splits.assignment import assign_groups
from shortcut.splits.relations import LIKELY_RELATION
from shortcut.utils.graphs import find_connected_components

TEST_FRACTION, SPLIT_COUNT = 0.2, 50


def match_images(args: argparse.Namespace) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
    """Return each image's true subject, the pairs, and the groups that a split keeps together."""
    settings, answers = Settings(cache_dir=args.cache_dir), pd.read_csv(args.answers, dtype=str)
    subject_by_path = dict(answers.iloc[:, [0, -1]].to_numpy())
    data = shortcut.load(args.images, task="unlabelled")
    with (
        pipeline.open_feature_store(data, settings) as store,
        patch.object(likely, "MIN_LIKELY_SCORE", min(args.thresholds)),
    ):
        subjects = [subject_by_path.get(path, path) for path in store.data.images["path"]]
        images = store.data.images.assign(path=store.keys, group="")
        anonymous_store = replace(store, data=replace(store.data, images=images))
        context = pipeline.create_context(anonymous_store, settings, stages=("embeddings", "pairs"))
    return pd.factorize(np.array(subjects))[0], context.pairs, context.groups.split_groups


def find_overlap(groups: np.ndarray, test_masks: np.ndarray) -> np.ndarray:
    """Return, per split, the test images whose group is also in training."""
    return np.array([mask & np.isin(groups, groups[~mask]) for mask in test_masks])


def count_pairs(*keys: np.ndarray) -> int:
    sizes = np.unique(np.stack(keys), axis=1, return_counts=True)[1]
    return int((sizes * (sizes - 1)).sum() // 2)


def score_flags(
    subjects: np.ndarray, pairs: pd.DataFrame, row_mask: np.ndarray
) -> dict[str, float]:
    """Score the test images that `pairs` flag, in random splits by image."""
    test_masks = np.random.default_rng(0).random((SPLIT_COUNT, len(subjects))) < TEST_FRACTION
    groups = find_connected_components(np.arange(len(subjects)), pairs=pairs[["a", "b"]].to_numpy())
    is_leaking, is_flagged = (
        find_overlap(key, test_masks) & row_mask for key in (subjects, groups)
    )
    hit_count = (is_leaking & is_flagged).sum()
    return {
        "recall": hit_count / max(is_leaking.sum(), 1),
        "precision": hit_count / max(is_flagged.sum(), 1),
    }


def score_groups(
    subjects: np.ndarray, groups: np.ndarray, row_mask: np.ndarray
) -> dict[str, float]:
    """Score the splits that keep `groups` together."""
    strata, fractions = (
        [np.ones((len(groups), 1), bool)],
        np.array([1 - TEST_FRACTION, TEST_FRACTION]),
    )
    test_masks = np.array(
        [assign_groups(groups, strata, fractions, seed) == 1 for seed in range(SPLIT_COUNT)]
    )
    leaking_count = (find_overlap(subjects, test_masks) & row_mask).sum()
    kept_count = count_pairs(subjects[row_mask], groups[row_mask])
    return {
        "test images leaking": leaking_count / (test_masks & row_mask).sum(),
        "pairs kept together": kept_count / max(count_pairs(subjects[row_mask]), 1),
        "largest group": np.bincount(groups).max() / len(groups),
    }


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("answers", type=Path)
    parser.add_argument("--thresholds", type=float, nargs="+", default=[likely.MIN_LIKELY_SCORE])
    parser.add_argument("--cache-dir", type=Path)
    args = parser.parse_args()

    subjects, pairs, split_groups = match_images(args)
    rows, is_verified = np.arange(len(subjects)), pairs["relation"] != LIKELY_RELATION
    selections = {"verified": pairs[is_verified]} | {
        f"likely from {threshold}": pairs[is_verified | (pairs["score"] >= threshold)]
        for threshold in args.thresholds
    }
    groupings = {
        "by image": rows,
        "verified": find_connected_components(
            rows, pairs=pairs[is_verified][["a", "b"]].to_numpy()
        ),
        "shortcut split": split_groups,
    }
    halves = {"tuning": subjects % 2 == 0, "held out": subjects % 2 == 1}
    for score, variants in ((score_flags, selections), (score_groups, groupings)):
        results = {
            (half, name): score(subjects, variant, row_mask)
            for half, row_mask in halves.items()
            for name, variant in variants.items()
        }
        print(pd.DataFrame(results).T.round(2).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
