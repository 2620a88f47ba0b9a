"""The immutable input of every check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from shortcut.artifacts.collection import Artifacts
from shortcut.config import Settings
from shortcut.data.dataset import Dataset
from shortcut.features.store import FeatureStore
from shortcut.groups.resolution import Groups
from shortcut.models.backbone import Backbone
from shortcut.schema import RowFinding
from shortcut.stats.association import AUDIT_ALPHA, Association, Cue
from shortcut.stats.label_association import LabelAssociationTest
from shortcut.stats.sampling import RowSampler
from shortcut.stats.scoring import Scorer

Stage = Literal["embeddings", "pairs", "artifacts"]


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditContext:
    """The results of the stages that precede the checks. Reading an attribute computes nothing.

    Attributes
    ----------
    settings : Settings
    store : FeatureStore
        The readable images, their properties, and cached computation on them.
    paths, splits : ndarray of str, shape (images,)
        Each image's relative path, and its split or fold ("" if it has neither).
    unchecked : DataFrame
        The `path`, `split` and `group` of each image that is unreadable or unmatched. A file
        without a table row may also be among `paths`.
    labeled_mask : ndarray of bool, shape (images,)
    backbone : Backbone
    embeddings : ndarray of float16, shape (images, features), or None
        The backbone's pooled features. None in a quick audit.
    pairs : DataFrame
        Related images: the rows `a` and `b`, `relation`, `score` and `edit`.
    groups : Groups
        Patients, inferred IDs, and the independent units of every statistical test.
    artifacts : Artifacts
    association_test : LabelAssociationTest
    sampler : RowSampler
    scorer : Scorer
    failures : mapping of str to str
        The error of each stage that crashed. That stage's attribute is empty.
    deployment : AuditContext or None
        The same for the unlabeled images of the `deploy` setting.
    alpha : float
        The false-alarm probability that the running check may spend.
    earlier_findings : tuple of RowFinding
        The findings of the checks that ran before it.
    """

    settings: Settings
    store: FeatureStore
    paths: np.ndarray
    splits: np.ndarray
    unchecked: pd.DataFrame
    labeled_mask: np.ndarray
    backbone: Backbone
    embeddings: np.ndarray | None
    pairs: pd.DataFrame
    groups: Groups
    artifacts: Artifacts
    association_test: LabelAssociationTest
    sampler: RowSampler
    scorer: Scorer
    failures: Mapping[Stage, str] = field(default_factory=dict)
    deployment: "AuditContext | None" = None
    alpha: float = AUDIT_ALPHA
    earlier_findings: tuple[RowFinding, ...] = ()

    @property
    def data(self) -> Dataset:
        return self.store.data

    @property
    def units(self) -> np.ndarray:
        return self.groups.units

    @property
    def is_quick(self) -> bool:
        return self.settings.mode == "quick"

    @property
    def has_label_variation(self) -> bool:
        """Whether the task has a class that some images lack, even if those are unreadable."""
        return len(self.data.classes) > 1 or self.scorer.can_score(self.labeled_mask)

    def test_cues(self, cues: Sequence[Cue], alpha_fraction: float = 1) -> list[Association]:
        """Test each cue against the label. A check's `alpha_fraction`s must add up to 1."""
        return self.association_test(cues, self.alpha * alpha_fraction)

    def count_units(self, rows: np.ndarray) -> int:
        """Return the number of independent units among `rows`, given as indices or as a mask."""
        return len(np.unique(self.units[rows]))
