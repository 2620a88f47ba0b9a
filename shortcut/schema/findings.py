"""Findings: indexed by row while an audit runs, and by path in its report."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

import numpy as np

from shortcut.schema.estimates import Effect, Estimate
from shortcut.schema.exhibits import Exhibit

Severity = Literal["leak", "suspect", "note"]
SEVERITIES: tuple[Severity, ...] = ("leak", "suspect", "note")

Category = Literal["overlap", "distribution", "metadata", "pixels"]
"""What a check compares. `overlap`: the members of the splits. `distribution`: the properties of
the splits. `metadata`: header fields or table columns with the label. `pixels`: image content with
the label."""

RepairStrategy = Literal["resplit", "inpaint", "mask", "reweight", "none"]

Box = tuple[int, int, int, int]
"""x0, y0, x1, y1 in the pixels of the upright original."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FindingDescription:
    """The fields of a finding that do not refer to individual images.

    Attributes
    ----------
    kind : str
        The name of the check that raised it. `category` and `repair` are that check's.
    cue : str
        What was found, such as "ruler", "camera" or a column's name.
    severity : {"leak", "suspect", "note"}
    title, summary, remedy : str
        A headline, the measured rates, and what to do.
    statement : str
        For a cue that is associated with the label, the condition that the flagged images meet.
    also : tuple of str
        The kinds of the findings that were merged into this one.
    label : str or None
        The class that the cue predicts best. None if the finding is not about the label.
    effect : Effect or None
    model_uses : bool or None
        Whether the assessed model relies on the cue. None if that is unknown.
    is_inconclusive : bool
        Whether reliance was tested, and its interval holds both zero and a large effect.
    cost : Estimate or None
        How much of the model's score is due to the cue.
    reliance : str
        How `model_uses` and `cost` were measured.
    evidence : tuple of str
    exhibits : tuple of Chart, Histogram, Gallery or Table
    """

    kind: str = ""
    cue: str
    severity: Severity
    title: str
    summary: str
    remedy: str
    statement: str = ""
    category: Category = "pixels"
    repair: RepairStrategy = "none"
    also: tuple[str, ...] = ()
    label: str | None = None
    effect: Effect | None = None
    model_uses: bool | None = None
    is_inconclusive: bool = False
    cost: Estimate | None = None
    reliance: str = ""
    evidence: tuple[str, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()

    def _get_description(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(FindingDescription)}


@dataclass(frozen=True, kw_only=True)
class Finding(FindingDescription):
    """One cause that may inflate a score, with the fields of `FindingDescription`.

    Attributes
    ----------
    id : str
        Equal for the same cause in every audit, such as "artifact:ruler".
    images : tuple of str
        The paths of the images that have the cue, or whose group is in two splits.
    levels : tuple of str
        For a cue with several values, or for groups, the value for each of `images`.
    boxes : dict of str to tuple of Box
        The artifact's bounding boxes, by path.
    unmeasured : tuple of str
        The paths of the images for which the cue is unknown.
    """

    id: str = ""
    images: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()
    boxes: dict[str, tuple[Box, ...]] = field(default_factory=dict)
    unmeasured: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class RowFinding(FindingDescription):
    """A finding as checks return it, with arrays that have an entry per row of the dataset.

    Attributes
    ----------
    mask : ndarray of bool, shape (images,)
        The images that have the cue, or whose group is in two splits.
    unmeasured_mask : ndarray of bool, shape (images,), optional
        The images for which the cue is unknown. They neither have it nor lack it.
    levels : ndarray of str, shape (images,), optional
        The value of the cue, or the group. Entries outside `mask` are ignored.
    boxes : dict of int to tuple of Box
        The artifact's bounding boxes, by row.
    sources : tuple of str
        Further names by which the `legitimate` and `irrelevant` settings can refer to the cue.
    """

    mask: np.ndarray
    unmeasured_mask: np.ndarray | None = None
    levels: np.ndarray | None = None
    boxes: dict[int, tuple[Box, ...]] = field(default_factory=dict)
    sources: tuple[str, ...] = ()

    @property
    def valid_mask(self) -> np.ndarray:
        """The images for which the cue was measured."""
        return np.ones_like(self.mask) if self.unmeasured_mask is None else ~self.unmeasured_mask

    @property
    def states(self) -> np.ndarray:
        """A code per image: -1 if unmeasured, 0 without the cue, and from 1 for each level."""
        states = self.mask.astype(int)
        if self.levels is not None:
            states[self.mask] += np.unique(self.levels[self.mask], return_inverse=True)[1]
        return np.where(self.valid_mask, states, -1)

    def to_finding(self, paths: np.ndarray, finding_id: str = "") -> Finding:
        """Replace rows by `paths`, in sorted order."""
        rows = sorted(np.flatnonzero(self.mask), key=paths.__getitem__)
        return Finding(
            **self._get_description(),
            id=finding_id,
            images=tuple(paths[rows]),
            levels=() if self.levels is None else tuple(map(str, self.levels[rows])),
            boxes=dict(sorted((paths[row], boxes) for row, boxes in self.boxes.items())),
            unmeasured=tuple(sorted(paths[~self.valid_mask])),
        )

    @classmethod
    def from_finding(cls, finding: Finding, paths: Sequence[str]) -> Self:
        """Replace a stored finding's paths by their rows in `paths`."""
        levels = dict(zip(finding.images, finding.levels, strict=False))
        flagged, unmeasured = set(finding.images), set(finding.unmeasured)
        return cls(
            **finding._get_description(),
            mask=np.array([path in flagged for path in paths], bool),
            unmeasured_mask=np.array([path in unmeasured for path in paths], bool),
            levels=np.array([levels.get(path, "") for path in paths], object) if levels else None,
            boxes={
                row: finding.boxes[path] for row, path in enumerate(paths) if path in finding.boxes
            },
        )


def create_finding_ids(findings: Iterable[FindingDescription]) -> list[str]:
    """Return "kind:cue" for each finding, numbered from the second that has the same."""
    ids, counts = [], Counter[str]()
    for finding in findings:
        name = f"{finding.kind}:" + re.sub(r"\s+", "_", finding.cue)
        counts[name] += 1
        ids.append(name if counts[name] == 1 else f"{name}:{counts[name]}")
    return ids


@dataclass(frozen=True)
class CheckStatus:
    """The outcome of one check.

    `reason` is what the check covered and rules out if it ran, and otherwise why it did not run.
    `remedy` says what would let it run, or cover more. It is empty if nothing is missing.
    A skipped check that `is_applicable` lacked something. Any other had nothing to test.
    """

    name: str
    status: Literal["ran", "skipped", "error"]
    reason: str
    remedy: str = ""
    title: str = ""
    is_applicable: bool = True

    @property
    def is_complete(self) -> bool:
        """Whether nothing that the check should cover went unchecked."""
        return not self.is_applicable or (self.status == "ran" and not self.remedy)
