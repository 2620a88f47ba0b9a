"""What a check declares, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from shortcut.context import AuditContext, Stage
from shortcut.schema import Category, CheckStatus, RepairStrategy, RowFinding
from shortcut.stats.association import Association


class CheckSkipped(Exception):
    """A check cannot run. `reason` says why, and `remedy` what would let it.

    Unless `is_applicable` is false, this keeps the verdict from being "clean".
    """

    def __init__(self, reason: str, remedy: str = "", *, is_applicable: bool = True) -> None:
        super().__init__(reason)
        self.reason, self.remedy, self.is_applicable = reason, remedy, is_applicable

    def create_status(self, name: str, title: str) -> CheckStatus:
        return CheckStatus(name, "skipped", self.reason, self.remedy, title, self.is_applicable)


@dataclass(frozen=True)
class CheckResult:
    """What a check found.

    Attributes
    ----------
    findings : sequence of RowFinding
        In order of precedence: of two that have one cause, the later is merged into the earlier.
    coverage : str
        What was tested.
    associations : sequence of Association
        The results of `context.test_cues`, from which the report says what a pass rules out.
    columns : mapping of str to ndarray
        Values per image, for images.csv.
    remedy : str
        If the check could cover only part of its subject, what would let it cover the rest.
    is_conclusive : bool
        If false, a result with no findings is reported as skipped, not as a pass.
    """

    findings: Sequence[RowFinding]
    coverage: str
    _: KW_ONLY
    associations: Sequence[Association] = ()
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    remedy: str = ""
    is_conclusive: bool = True


@dataclass(frozen=True, kw_only=True)
class CheckSpec:
    """Everything that the rest of the package needs to know about a check.

    Attributes
    ----------
    name : str
        The `kind` of its findings.
    title : str
        What it looks for, as a noun phrase.
    run : callable
        Maps an AuditContext to a CheckResult, or raises CheckSkipped.
    category : {"pixels", "metadata", "overlap", "distribution"}
        The first two test cues against the label.
    merge_priority : int
        Of two findings with one cause, that of the lower value is kept.
    can_be_merged : bool
        Whether its findings may be merged into another.
    alpha_weight : float
        Its part of the audit's false-alarm probability, relative to the other checks'.
    repair : {"reweight", "resplit", "inpaint", "mask", "none"}
        How `fix` treats its findings.
    requires : tuple of str
        The stages whose results it reads. If one crashed, the check reports that error.
    cue_names : tuple of str
        Cues that the `legitimate` and `irrelevant` settings may name even if no image has them.
    """

    name: str
    title: str
    run: Callable[[AuditContext], CheckResult]
    category: Category = "pixels"
    merge_priority: int = 85
    can_be_merged: bool = True
    alpha_weight: float = 1
    repair: RepairStrategy = "reweight"
    requires: tuple[Stage, ...] = ()
    cue_names: tuple[str, ...] = ()

    @property
    def tests_label(self) -> bool:
        return self.category in ("pixels", "metadata")
