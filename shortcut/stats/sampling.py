"""Samples and folds that keep rare classes, and change little when a few images are added."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class RowSampler:
    """Orders rows by a seeded hash of their content, so that cached results serve the next audit.

    `targets` is boolean of shape (images, classes). `units` and `keys` have each image's
    independent unit and content digest.
    """

    targets: np.ndarray
    units: np.ndarray
    keys: Sequence[str]
    seed: int

    def sample_rows(
        self, rows: np.ndarray, max_count: int, strata: np.ndarray | None = None
    ) -> np.ndarray:
        """Return at most `max_count` of `rows`, balanced by stratum, then class, then unit.

        `strata` has a code per image of the dataset. A smaller sample is a prefix of a larger one.
        """
        rows = rows[np.argsort(self._hash_rows(rows), kind="stable")]
        table = pd.DataFrame(
            {
                "row": rows,
                "stratum": 0 if strata is None else strata[rows],
                "class": self._rank_rarest_class(rows),
                "unit": self.units[rows],
            }
        )
        for keys in (["stratum", "class", "unit"], ["stratum", "class"], ["stratum"]):
            table = table.iloc[np.argsort(table.groupby(keys).cumcount().to_numpy(), kind="stable")]
        return table["row"].to_numpy()[:max_count]

    def assign_quantiles(self, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Return a value in (0, 1) per row, equal within a unit and uniform within each class.

        A threshold on the values gives a stratified split by unit, and equal bins give folds.
        """
        table = pd.DataFrame(
            {"class": self._rank_rarest_class(rows), "hash": self._hash_rows(rows)}
        )
        hashes = table.groupby(units[rows]).min().groupby("class")["hash"]
        quantiles = (hashes.rank(method="first") - 0.5) / hashes.transform("size")
        return quantiles.loc[units[rows]].to_numpy()

    def _hash_rows(self, rows: np.ndarray) -> np.ndarray:
        hashes = [zlib.crc32(f"{self.seed}{self.keys[row]}".encode()) for row in rows]
        return np.array(hashes, dtype=np.int64)

    def _rank_rarest_class(self, rows: np.ndarray) -> np.ndarray:
        ranks = self.targets.sum(axis=0).argsort(kind="stable").argsort()
        return np.where(self.targets[rows], ranks, len(ranks)).min(axis=1)
