"""Swap a cue between images, and make sham edits to compare with."""

from collections.abc import Sequence

import numpy as np

from shortcut.ablation.rendering import ViewRenderer
from shortcut.assessment.cue_edits import CueEdit, hash_edit, render_edit
from shortcut.assessment.cue_strata import compute_state_rates, encode_classes
from shortcut.assessment.evaluation import Evaluation
from shortcut.assessment.predictors import Predictor
from shortcut.schema import RowFinding
from shortcut.stats.metrics import Statistic
from shortcut.utils.boxes import compute_box_areas
from shortcut.utils.hashing import hash_values

MIN_DONOR_COUNT = 64
MIN_BOXED_FRACTION = 0.8
MAX_BOX_AREA = 0.4
"""The median fraction of an image beyond which erasing its boxes would erase the subject."""


def is_editable(evaluation: Evaluation, finding: RowFinding) -> bool:
    """Return whether the cue can be edited, and the model can be run on the result."""
    if evaluation.predictor.network is None:
        return False
    if finding.repair == "mask":
        return finding.label is not None and finding.severity != "note"
    if not finding.mask.any() or len(finding.boxes) < MIN_BOXED_FRACTION * finding.mask.sum():
        return False
    areas = [
        compute_box_areas(np.reshape(boxes, (-1, 4))).sum() for boxes in finding.boxes.values()
    ]
    image_areas = evaluation.context.store.sizes[list(finding.boxes)].prod(axis=1)
    return bool(np.median(areas / image_areas) <= MAX_BOX_AREA)


class CueSwapper:
    """Gives an image the cues of a donor that differs from it in at least one of `findings`.

    Erasing and pasting are one operation, since a donor may have no cue.

    Attributes
    ----------
    classes : ndarray of int, shape (images,)
    states : ndarray of int, shape (images,)
        A code for each image's combination of cues, or -1 if any is unmeasured. The state of a
        background is the image's class.
    rates : ndarray, shape (classes, states)
    state_fractions : ndarray, shape (states,)
        The frequency that each state would have in every class, if it were independent of it.
    """

    def __init__(self, evaluation: Evaluation, findings: Sequence[RowFinding]) -> None:
        self.evaluation, self.findings = evaluation, findings
        self.context = context = evaluation.context
        self.classes = encode_classes(context, findings)
        self._levels = np.column_stack(
            [self.classes if finding.repair == "mask" else finding.states for finding in findings]
        )
        valid_mask = (self._levels >= 0).all(axis=1)
        self.states = np.full(len(valid_mask), -1)
        self.states[valid_mask] = np.unique(self._levels[valid_mask], axis=0, return_inverse=True)[
            1
        ].ravel()
        self.rates = compute_state_rates(context, self.classes, self.states)
        self.state_fractions = self.rates.sum(axis=0) / self.rates.sum()
        self._is_rare = self.states != self.state_fractions.argmax()
        self._renderer = ViewRenderer(context)

        donor_mask = context.labeled_mask & valid_mask
        for finding in (finding for finding in findings if finding.repair != "mask"):
            donor_mask &= ~finding.mask | np.isin(np.arange(len(donor_mask)), list(finding.boxes))
        donor_count = max(MIN_DONOR_COUNT, 2 * len(self.state_fractions))
        self._donors = context.sampler.sample_rows(
            np.flatnonzero(donor_mask), donor_count, self.states
        )

    def sample_rows(self, rows: np.ndarray, max_count: int) -> np.ndarray:
        """Return rows to edit, with as many in the rarer states as in the most common."""
        rows = rows[self.states[rows] >= 0]
        return self.context.sampler.sample_rows(rows, max_count, self._is_rare)

    def select_donor(self, row: int) -> int:
        """Return an image in another state, drawn by `state_fractions`, or -1 if there is none."""
        states = self.states[self._donors]
        weights = self.state_fractions[states] / np.bincount(states)[states]
        weights = weights * (states != self.states[row])
        # Weighted rendezvous hashing: adding a few images changes few donors.
        ranks = weights / -np.log([self._hash_pair(row, donor) for donor in self._donors])
        return int(self._donors[ranks.argmax()]) if weights.any() else -1

    def predict_scores(
        self, predictor: Predictor, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores of `rows` after the swap, and after the sham edit."""
        edits = [self._plan_edit(row, is_sham) for is_sham in (False, True) for row in rows]
        outputs = predictor.run_network(
            [hash_edit(self._renderer, edit) for edit in edits],
            lambda index: render_edit(predictor, self._renderer, edits[index]),
            "Editing cues in and out",
        )
        scores = predictor.predict_scores(np.tile(rows, 2), outputs)
        return scores[: len(rows)], scores[len(rows) :]

    def render_examples(self, row: int) -> list[np.ndarray]:
        """Return the original, the swapped image, and the sham edit."""
        predictor = self.evaluation.predictor
        edits = [self._plan_edit(row, is_sham) for is_sham in (False, True)]
        edited = [render_edit(predictor, self._renderer, edit) for edit in edits]
        return [predictor.load_image(row), *edited]

    def make_score_change(
        self, predictor: Predictor, rows: np.ndarray, max_count: int
    ) -> Statistic:
        """Return the change in the metric on `rows` when the states are independent of the class.

        It is measured on a sample, against sham edits, so that the effect of editing cancels.
        """
        sample = self.sample_rows(rows, max_count)
        if not len(sample):
            return lambda weights: np.zeros(len(weights))
        sorter = np.argsort(rows)
        positions = sorter[np.searchsorted(rows, sample, sorter=sorter)]
        cells, valid_rows = self.classes * 2 + self._is_rare, rows[self.states[rows] >= 0]
        population_sizes, sample_sizes = (
            np.bincount(cells[subset])[cells[sample]] for subset in (valid_rows, sample)
        )
        keep_rates = self.state_fractions[self.states[sample]]
        mixture = np.r_[keep_rates, 1 - keep_rates] * np.tile(population_sizes / sample_sizes, 2)
        original = predictor.predict_scores(sample)
        swapped, sham = (
            self.evaluation.scorer.make_statistic(np.tile(sample, 2), np.vstack([original, edited]))
            for edited in self.predict_scores(predictor, sample)
        )

        def compute_change(weights: np.ndarray) -> np.ndarray:
            weights = np.tile(weights[:, positions], 2) * mixture
            return swapped(weights) - sham(weights)

        return compute_change

    def _hash_pair(self, row: int, other_row: int) -> float:
        """Return a uniform value in (0, 1) that depends on the seed and the images' content."""
        keys = self.context.store.keys
        digest = hash_values(self.context.settings.seed, keys[row], keys[other_row])
        return (int(digest[:8], 16) + 0.5) / 2**32

    def _plan_edit(self, row: int, is_sham: bool) -> CueEdit:
        donor = self.select_donor(row)
        differs = (self._levels[row] != self._levels[donor]) | (donor < 0)
        findings = [finding for finding, flag in zip(self.findings, differs, strict=True) if flag]
        background_row, uses_masks = -1, False
        if background := next((f for f in findings if f.repair == "mask"), None):
            background_row = donor
            if is_sham or donor < 0:
                peers = self._donors[self.classes[self._donors] == self.classes[row]]
                background_row = max(
                    peers[peers != row], key=lambda peer: self._hash_pair(row, peer), default=row
                )
            masked_rows = self._renderer.select_masked_rows(np.array([row, background_row]))
            uses_masks = background.cue == "background" and len(masked_rows) == 2
        boxed = tuple(finding for finding in findings if finding.boxes)
        return CueEdit(row, donor, boxed, background_row, uses_masks, is_sham)
