"""Test cues against the label on the whole dataset and within each split."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shortcut.stats.association import (
    AUDIT_ALPHA,
    EFFECT_SIZES,
    MIN_RATE_DIFFERENCE,
    Association,
    AssociationTest,
)
from shortcut.stats.rules import Cue

POOLED_ALPHA_FRACTION = 0.6
REFERENCE_ALPHA = AUDIT_ALPHA / 100
"""About the alpha of one cue in a typical audit. It decides whether there are enough units."""


class LabelAssociationTest:
    """Pooling alone would miss a cue that is reversed between splits, or present in only one.

    Parameters
    ----------
    targets, units, seed
        As in `AssociationTest`.
    labeled_mask : ndarray of bool, shape (n_images,)
    splits : ndarray of str, shape (n_images,), optional
        "train", "val" and "test" are also tested alone, if they have enough units.
    """

    def __init__(
        self,
        targets: np.ndarray,
        units: np.ndarray,
        labeled_mask: np.ndarray,
        splits: np.ndarray | None = None,
        seed: int = 0,
    ) -> None:
        self._pooled = AssociationTest(targets, units, row_mask=labeled_mask, seed=seed)
        masks = {name: labeled_mask & (splits == name) for name in ("train", "val", "test")}
        tests = {
            name: AssociationTest(targets, units, row_mask=mask, seed=seed)
            for name, mask in masks.items()
            if 0 < mask.sum() < labeled_mask.sum()
        }
        self._by_split = {name: test for name, test in tests.items() if _has_power(test)}
        self.has_power = _has_power(self._pooled)

    def __call__(self, cues: Sequence[Cue], alpha: float) -> list[Association]:
        """Return an association per cue, with a family-wise error rate of at most `alpha`."""
        pooled_alpha = alpha * POOLED_ALPHA_FRACTION if self._by_split else alpha
        results = self._pooled(cues, pooled_alpha)
        for name, test in self._by_split.items():
            within_split = test(cues, (alpha - pooled_alpha) / len(self._by_split))
            results = [
                replace(new, split=name, power=best.power) if _is_stronger(new, best) else best
                for best, new in zip(results, within_split, strict=True)
            ]
        return results


def _has_power(test: AssociationTest) -> bool:
    return test.estimate_power(REFERENCE_ALPHA).is_sufficient


def _is_stronger(candidate: Association, best: Association) -> bool:
    gain = EFFECT_SIZES.index(candidate.effect_size) - EFFECT_SIZES.index(best.effect_size)
    is_clearly_larger = candidate.strength.low > best.strength.high + MIN_RATE_DIFFERENCE / 2
    return gain > 0 or (gain == 0 and candidate.is_significant and is_clearly_larger)
