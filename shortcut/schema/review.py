"""A reviewer's decisions, as review.json and report.json store them."""

from dataclasses import dataclass, field
from typing import Literal

from shortcut.schema.findings import Box

REVIEW_FORMAT = 1
PAIR_CHECKS = ("duplicates", "hidden_groups")
"""The checks whose findings rest on rows of pairs.csv, and are reviewed by pair."""

DecisionType = Literal["pair", "box", "image"]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """One accepted or rejected flag. It is keyed by content, so that it survives renaming.

    Attributes
    ----------
    type : {"pair", "box", "image"}
    action : {"accept", "reject"}
    digests : tuple of str
        The `digest` in images.csv of the image, or of both images of a pair.
    kind, cue : str
        The finding that flagged the box or the image.
    box : Box, optional
    relation : str
        The pair's `relation` in pairs.csv.
    paths : tuple of str
        For readers of the file. They are never matched.
    """

    type: DecisionType
    action: Literal["accept", "reject"]
    digests: tuple[str, ...]
    kind: str = ""
    cue: str = ""
    box: Box | None = None
    relation: str = ""
    paths: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if len(self.digests) != (digest_count := 2 if self.type == "pair" else 1):
            raise ValueError(f"a decision of type {self.type!r} needs {digest_count} in `digests`")
        if (self.type == "box") != (self.box is not None):
            raise ValueError("`box` belongs to decisions of type 'box', and they need it")


@dataclass(frozen=True, kw_only=True)
class ReviewSummary:
    """What a review changed in an audit.

    Attributes
    ----------
    decisions : tuple of Decision
        All of them. The next gallery starts from these, so that its export keeps them.
    accepted, rejected : dict of str to int
        The number of decisions that matched a flag, by type.
    unmatched : int
        The number of decisions whose image or flag is not in this audit.
    still_linked : int
        The number of rejected pairs that other pairs keep in one group.
    """

    decisions: tuple[Decision, ...]
    accepted: dict[str, int]
    rejected: dict[str, int]
    unmatched: int
    still_linked: int
