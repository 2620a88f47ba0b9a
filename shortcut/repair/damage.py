"""Measure how much class information the edits remove from images that had no artifact."""

from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np

from shortcut.models.backbone import Backbone
from shortcut.repair.artifact_repair import ArtifactRepair
from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.repair.image_edits import render_edits
from shortcut.schema import Estimate
from shortcut.stats.ridge import fit_ridge
from shortcut.stats.sampling import RowSampler
from shortcut.stats.scoring import Scorer
from shortcut.utils.executors import WorkerPool
from shortcut.utils.progress import ProgressCallback
from shortcut.utils.resizing import resize_to_square

MAX_IMAGES = 600
FOLD_COUNT = 5
BATCH_SIZE = 16
THUMBNAIL_SIZE = 24
MAX_SCORE_LOSS = 0.03


@dataclass(frozen=True)
class Damage:
    """A probe's cross-validated score on the same images, before and after their edits."""

    metric: str
    image_count: int
    before: float
    change: Estimate

    @property
    def is_significant(self) -> bool:
        return self.change.value < -MAX_SCORE_LOSS and self.change.high < 0

    @property
    def description(self) -> str:
        change = self.change
        return (
            f"On {self.image_count:,} images without the artifact, a probe's {self.metric} is "
            f"{self.before:.2f} before the edits and {self.before + change.value:.2f} after "
            f"(a change of {change.low:+z.2f} to {change.high:+z.2f})."
        )


@dataclass(frozen=True, eq=False)
class DamageProbe:
    """A linear probe on `unmarked_rows`. After a quick audit it sees thumbnails, not features."""

    audited: AuditedDataset
    unmarked_rows: np.ndarray
    workers: WorkerPool
    progress: ProgressCallback

    def measure_damage(self, repair: ArtifactRepair) -> Damage | None:
        """Return the effect of `repair`, or None unless two classes have `FOLD_COUNT` images."""
        if not self._scorer.can_score(self.unmarked_rows):
            return None
        scorer, rows = self._scorer, self._rows
        if not scorer.can_score(rows) or len(set(self._folds)) < 2:
            return None
        before, after = self._original_scores, self._cross_validate(repair)
        change = scorer.estimate_difference(rows, after, before)
        return Damage(scorer.metric, len(rows), scorer(rows, before).value, change)

    @cached_property
    def _scorer(self) -> Scorer:
        data = self.audited.data
        return Scorer(
            data.targets, self.audited.groups, data.multilabel, self.audited.settings.seed
        )

    @cached_property
    def _sampler(self) -> RowSampler:
        audited = self.audited
        return RowSampler(
            audited.data.targets, audited.groups, audited.digests, audited.settings.seed
        )

    @cached_property
    def _rows(self) -> np.ndarray:
        targets = self.audited.data.targets[self.unmarked_rows]
        is_rare = targets[:, targets.sum(axis=0) < FOLD_COUNT].any(axis=1)
        return self._sampler.sample_rows(self.unmarked_rows[~is_rare], MAX_IMAGES)

    @cached_property
    def _folds(self) -> np.ndarray:
        quantiles = self._sampler.assign_quantiles(self._rows, self.audited.groups)
        return (quantiles * FOLD_COUNT).astype(int)

    @cached_property
    def _original_scores(self) -> np.ndarray:
        return self._cross_validate(ArtifactRepair())

    def _cross_validate(self, repair: ArtifactRepair) -> np.ndarray:
        features, targets = self._extract_features(repair), self.audited.data.targets[self._rows]
        scores = np.zeros(targets.shape)
        for fold in set(self._folds):
            is_held_out = self._folds == fold
            probe = fit_ridge(features[~is_held_out], targets[~is_held_out])
            scores[is_held_out] = probe.predict(features[is_held_out])
        return scores

    def _extract_features(self, repair: ArtifactRepair) -> np.ndarray:
        settings = self.audited.settings
        backbone = Backbone(settings.backbone, settings.weights)

        def extract_batch(rows: tuple[int, ...]) -> np.ndarray:
            images = [render_edits(self.audited, repair, row).edited for row in rows]
            if settings.mode != "quick":
                return backbone(images)
            return np.array([resize_to_square(image, THUMBNAIL_SIZE).ravel() for image in images])

        batches, features = list(batched(self._rows.tolist(), BATCH_SIZE)), []
        for batch_features in self.workers.map(extract_batch, batches):
            features.append(batch_features)
            self.progress("Measuring the damage", len(features), len(batches))
        return np.concatenate(features)
