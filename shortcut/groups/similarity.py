"""Test whether the images that an inferred ID puts together resemble each other."""

__lazy_modules__ = ["scipy.special"]

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaincc, ndtr

from shortcut.groups.name_fields import get_stem
from shortcut.matching.descriptors import Descriptors

MAX_IDS, PAIRS_PER_ID = 200, 3
REFERENCE_COUNT, MIN_REFERENCE_COUNT = 150, 3
PAIRS_PER_BLOCK = 4096
MIN_MEAN_RANK = 0.7
"""The effect size that confirms an ID. Chance gives a mean rank of 0.5."""


@dataclass(frozen=True)
class PixelEvidence:
    """The `mean_rank` of `id_count` IDs in the descriptor `aspect` that ranks them highest."""

    is_significant: bool = False
    mean_rank: float = 0.5
    id_count: int = 0
    aspect: str = ""

    @property
    def is_confirmed(self) -> bool:
        return self.is_significant and self.mean_rank >= MIN_MEAN_RANK

    @property
    def description(self) -> str:
        if not self.id_count:
            return "There are too few images of other IDs to compare these with."
        return (
            f"The images {'confirm' if self.is_confirmed else 'do not confirm'} it: across the "
            f"split, images with one ID are more similar in {self.aspect} than "
            f"{self.mean_rank:.0%} of pairs with different IDs and the same classes, where chance "
            f"gives 50% (IDs compared: {self.id_count:,})."
        )


@dataclass(frozen=True, eq=False)
class SimilarityTest:
    """Ranks pairs of images among comparable pairs.

    Attributes
    ----------
    descriptors : Descriptors
    paths : ndarray of str, shape (images,)
    strata : ndarray of int, shape (images,)
        An image is compared only with others of its stratum, such as its class.
    """

    descriptors: Descriptors
    paths: np.ndarray
    strata: np.ndarray

    def measure_evidence(
        self, codes: np.ndarray, alpha: float, across: np.ndarray | None = None, *, by_name: bool
    ) -> PixelEvidence:
        """Test the IDs in `codes` (-1 is unknown) at the significance level `alpha`.

        Only images with different codes in `across`, if given, are paired. `by_name` pairs those
        that are nearest in name order, since distant slices of one volume have little in common.
        """
        parts = np.arange(len(codes)) if across is None else across
        codes = np.where(parts >= 0, codes, -1)
        pairs = self._sample_pairs(codes, parts, by_name)
        ranks = self.rank_pairs(pairs, np.where(codes >= 0, 0, -1), codes).dropna()
        if ranks.empty:
            return PixelEvidence()
        id_ranks = ranks.groupby(codes[pairs[ranks.index, 0]]).mean()
        best_ranks = id_ranks[aspect := id_ranks.mean().idxmax()]
        count, mean_rank = len(best_ranks), float(best_ranks.mean())
        # Fisher's method suits a few extreme ranks, and the z-test many moderate ones.
        fisher_p = gammaincc(count, -np.log1p(-best_ranks).sum())
        normal_p = ndtr((0.5 - mean_rank) * np.sqrt(12 * count))
        is_significant = 2 * ranks.shape[1] * min(fisher_p, normal_p) < alpha
        return PixelEvidence(bool(is_significant), mean_rank, count, str(aspect))

    def rank_pairs(self, pairs: np.ndarray, pools: np.ndarray, codes: np.ndarray) -> pd.DataFrame:
        """Return, per pair and descriptor, the fraction of references less similar than the target.

        `pairs` has source and target rows. References have the target's stratum and code in
        `pools`, and the code in `codes` of neither image. With too few, the rank is NaN.
        """
        aspects, order = self.descriptors.aspects, self.descriptors.order
        ranks = np.full((len(pairs), len(aspects)), np.nan)
        keys = pools * (self.strata.max() + 1) + self.strata
        members = pd.Series(order).groupby(keys[order]).indices
        for key, indices in pd.Series(pairs[:, 1]).groupby(keys[pairs[:, 1]]).indices.items():
            references = order[members[key][:REFERENCE_COUNT]]
            for block in np.array_split(indices, len(indices) // PAIRS_PER_BLOCK + 1):
                is_valid = (codes[pairs[block], None] != codes[references]).all(axis=1)
                counts = np.where(is_valid.sum(1) < MIN_REFERENCE_COUNT, np.nan, is_valid.sum(1))
                for column, vectors in enumerate(aspects.values()):
                    sources, targets = vectors[pairs[block].T]
                    signs = _compare_distances(sources, targets, vectors[references])
                    ranks[block, column] = 0.5 + (signs * is_valid).sum(axis=1) / (2 * counts + 2)
        return pd.DataFrame(ranks, columns=list(aspects))

    def _sample_pairs(self, codes: np.ndarray, parts: np.ndarray, by_name: bool) -> np.ndarray:
        rows = self.descriptors.order[codes[self.descriptors.order] >= 0]
        rows = rows[pd.Series(parts[rows]).groupby(codes[rows]).transform("nunique") > 1]
        rows = rows[np.isin(codes[rows], pd.unique(codes[rows])[:MAX_IDS])]
        pairs = [np.empty((0, 2), int)]
        for indices in pd.Series(rows).groupby(codes[rows]).indices.values():
            members = rows[indices]
            if by_name:
                members = np.array(sorted(members, key=lambda row: _pad_numbers(self.paths[row])))
            starts = np.flatnonzero(parts[members[:-1]] != parts[members[1:]])
            starts = starts[:: -(len(starts) // -PAIRS_PER_ID)]
            pairs.append(members[np.column_stack([starts, starts + 1])])
        return np.vstack(pairs)


def _compare_distances(
    sources: np.ndarray, targets: np.ndarray, references: np.ndarray
) -> np.ndarray:
    """Return 1, 0 or -1 where a reference is farther from a source than its target, or nearer."""
    sources, targets, references = (v.astype(np.float32) for v in (sources, targets, references))
    # Both omit the squared norm of the source. The arithmetic is exact for int8 vectors.
    reference_distances = (references**2).sum(axis=1) - 2 * sources @ references.T
    target_distances = (targets * (targets - 2 * sources)).sum(axis=1, keepdims=True)
    return np.sign(reference_distances - target_distances)


def _pad_numbers(path: str) -> str:
    return re.sub(r"\d+", lambda match: match[0].zfill(12), get_stem(path))
