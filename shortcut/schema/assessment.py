"""The result of assessing a model."""

from dataclasses import dataclass, field

from shortcut.schema.estimates import Estimate
from shortcut.schema.exhibits import Exhibit


@dataclass(frozen=True)
class SubgroupScore:
    """The scores, by metric, of the test images that have one `value` in `column`."""

    column: str
    value: str
    image_count: int
    unit_count: int
    metrics: dict[str, Estimate]


@dataclass(frozen=True)
class Assessment:
    """A model's score on the test set, and what to expect without the leaks.

    Attributes
    ----------
    model : str
    metric : str
        What `reported`, `expected`, `unseen`, `chance` and each finding's `cost` measure.
    chance : float
    reported : Estimate
        The score on the test set as given.
    expected : Estimate or None
        The score without the leaks.
    explanation : str
        Which images were scored, and how `expected` was estimated or why it could not be.
    exhibits : tuple of Chart, Histogram, Gallery or Table
    is_baseline : bool
        False for the user's model or predictions.
    higher_is_better : bool
        False if `metric` is an error.
    metrics : dict of str to Estimate
        Further metrics of the test set, such as "AUC", "sensitivity" and "specificity".
    positive : str or None
        Of two classes, the one that sensitivity refers to.
    unseen : Estimate or None
        The score on the test images whose group is in no other split, if only some are.
    group_noun : str
        What a group is, such as "patient" or "lesion".
    subgroups : tuple of SubgroupScore
    assumptions : tuple of str
        The preprocessing, class order and test set that were resolved for the user's model.
    """

    model: str
    metric: str
    chance: float
    reported: Estimate
    expected: Estimate | None
    explanation: str
    exhibits: tuple[Exhibit, ...] = ()
    is_baseline: bool = True
    higher_is_better: bool = True
    metrics: dict[str, Estimate] = field(default_factory=dict)
    positive: str | None = None
    unseen: Estimate | None = None
    group_noun: str = "group"
    subgroups: tuple[SubgroupScore, ...] = ()
    assumptions: tuple[str, ...] = ()
