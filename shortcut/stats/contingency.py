"""Stratified 2x2 tables of a binary rule against each class, corrected for clustered images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import gammaln, softmax

from shortcut.schema import Estimate
from shortcut.stats.metrics import estimate_proportion


@dataclass(frozen=True)
class ContingencyTables:
    """One 2x2 table per stratum and class, in effective sample sizes.

    Attributes
    ----------
    inside, outside : ndarray, shape (n_strata, n_classes)
        Observations inside and outside the class.
    positives_inside, positives_outside : ndarray, shape (n_strata, n_classes)
        Those of them for which the rule is true.
    """

    positives_inside: np.ndarray
    inside: np.ndarray
    positives_outside: np.ndarray
    outside: np.ndarray

    def compute_rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rule's rate inside and outside each class, with Mantel-Haenszel weights."""
        totals = np.maximum(self.inside + self.outside, 1e-9)
        weight_sums = np.maximum((self.inside * self.outside / totals).sum(axis=0), 1e-9)
        return (
            (self.positives_inside * self.outside / totals).sum(axis=0) / weight_sums,
            (self.positives_outside * self.inside / totals).sum(axis=0) / weight_sums,
        )

    def estimate_rate_difference(self, class_index: int) -> Estimate:
        """Return the Mantel-Haenszel rate difference, with Newcombe's 95% interval."""
        inside_rates, outside_rates = self.compute_rates()
        inside = estimate_proportion(inside_rates[class_index], self.inside[:, class_index].sum())
        outside = estimate_proportion(
            outside_rates[class_index], self.outside[:, class_index].sum()
        )
        difference = inside.value - outside.value
        lower_margin = float(np.hypot(inside.value - inside.low, outside.high - outside.value))
        upper_margin = float(np.hypot(inside.high - inside.value, outside.value - outside.low))
        return Estimate(difference, difference - lower_margin, difference + upper_margin)

    def compute_p_value(self, class_index: int) -> float:
        """Return the one-sided mid-p of the exact Mantel-Haenszel test, in the observed direction.

        With one stratum this is Fisher's exact test. The mid-p counts half the probability of the
        observed table, which makes the test less conservative on small counts.
        """
        cells = [
            self.positives_inside,
            self.inside - self.positives_inside,
            self.positives_outside,
            self.outside - self.positives_outside,
        ]
        tables = np.rint([cell[:, class_index] for cell in cells]).astype(int).T
        pmf = reduce(np.convolve, (_compute_hypergeometric_pmf(*table) for table in tables))
        observed_index = np.minimum(tables[:, 0], tables[:, 3]).sum()
        is_upper_tail = self.estimate_rate_difference(class_index).value > 0
        tail = pmf[observed_index + 1 :] if is_upper_tail else pmf[:observed_index]
        return float(tail.sum() + pmf[observed_index] / 2)


class ContingencyCounter:
    """Build `ContingencyTables` for any rule, given fixed classes, units and strata.

    A cluster is the images of one unit in one stratum, either inside or outside a class. Its
    counts are divided by the design effect, 1 + (size - 1) x intraclass correlation. It therefore
    counts as one observation if the rule is constant within units (a camera), and as nearly one
    per image if the rule varies (a ruler in some of the images).

    Parameters
    ----------
    targets : ndarray of bool, shape (n_images, n_classes)
        Class membership.
    units, strata : ndarray of int, shape (n_images,)
        Codes of each image's independent unit and of its stratum.
    """

    def __init__(self, targets: np.ndarray, units: np.ndarray, strata: np.ndarray) -> None:
        _, stratum_codes = np.unique(strata, return_inverse=True)
        stratum_count = stratum_codes.max() + 1
        cluster_keys, cluster_codes = np.unique(
            units * stratum_count + stratum_codes, return_inverse=True
        )
        self._cluster_strata = cluster_keys % stratum_count
        self._sum_by_cluster = _make_grouped_sum(cluster_codes)
        self._sum_by_stratum = _make_grouped_sum(self._cluster_strata)
        # Axis 1 of both arrays is (inside, outside), and axis 2 is the class.
        self._membership = np.stack([targets, ~targets], axis=1)
        self._cluster_sizes = self._sum_by_cluster(self._membership)

    def __call__(self, rule_mask: np.ndarray) -> ContingencyTables:
        """Count `rule_mask`: shape (n_images, n_classes), or (n_images, 1) for a shared rule."""
        cluster_positives = self._sum_by_cluster(self._membership & rule_mask[:, None, :])
        correlation = self._estimate_intraclass_correlation(cluster_positives)
        design_effects = 1 + (self._cluster_sizes - 1).clip(0) * correlation
        weights = 1 / design_effects
        positives = self._sum_by_stratum(cluster_positives * weights)
        sizes = self._sum_by_stratum(self._cluster_sizes * weights)
        return ContingencyTables(positives[:, 0], sizes[:, 0], positives[:, 1], sizes[:, 1])

    def _estimate_intraclass_correlation(self, positives: np.ndarray) -> np.ndarray:
        """Return one value per class, shrunk toward 1 when few clusters have several images."""
        sizes = self._cluster_sizes
        has_repeats = sizes > 1
        rates = self._sum_by_stratum((positives / sizes.clip(1)).sum(axis=1))
        rates /= self._sum_by_stratum((sizes > 0).sum(axis=1))
        stratum_variances = (rates * (1 - rates))[self._cluster_strata][:, None]
        cluster_variances = positives * (sizes - positives) / (sizes * (sizes - 1)).clip(1)
        within_variance = cluster_variances.sum(axis=(0, 1))
        total_variance = (stratum_variances * has_repeats).sum(axis=(0, 1))
        shrinkage = 1 / np.sqrt(has_repeats.sum(axis=(0, 1)).clip(1))
        return 1 - np.clip(within_variance / total_variance.clip(1e-9), 0, 1) * (1 - shrinkage)


def _make_grouped_sum(codes: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that sums the rows of an array by `codes`, in ascending code order."""
    order = np.argsort(codes, kind="stable")
    _, starts = np.unique(codes[order], return_index=True)
    return lambda values: np.add.reduceat(values[order], starts, axis=0, dtype=float)


def _compute_hypergeometric_pmf(a: int, b: int, c: int, d: int) -> np.ndarray:
    """Return the probability of each table with the margins of [[a, b], [c, d]], by rising `a`."""
    # scipy.stats.hypergeom is equivalent, but importing scipy.stats takes about 0.5 s more.
    shifts = np.arange(-min(a, d), min(b, c) + 1)
    cells = np.array([a + shifts, b - shifts, c - shifts, d + shifts])
    return softmax(-gammaln(cells + 1).sum(axis=0))
