"""Describe what a check can rule out, given the images that had a value."""

from collections.abc import Sequence

from shortcut.context import AuditContext
from shortcut.stats.association import Association
from shortcut.utils.text import format_count, format_examples

MAX_ADEQUATE_DIFFERENCE = 0.5
"""Power is adequate if a cue in 60% of a class and 10% of the rest would be detected."""


def describe_power(context: AuditContext, associations: Sequence[Association]) -> str:
    """Return the effect size that a pass rules out, and the cues that too few images have."""
    power = max((association.power for association in associations), key=lambda p: p.unit_count)
    noun = "patient" if (context.groups.declared >= 0).any() else "subject"
    units = format_count(power.unit_count, f"independent {noun}")
    if not power.is_sufficient:
        return f"With values for {units}, the classes are too small to rule anything out."
    differences = power.detectable_differences
    small_class_count = (differences >= 1).sum()
    exception = f", except in the {small_class_count} smallest" if small_class_count else ""
    sparse_cues = [a.cue.noun for a in associations if not a.power.is_sufficient]
    return (
        f"With values for {units}, a cue {differences[differences < 1].max() * 100:.0f} points "
        f"more common in one class would be detected{exception}."
    ) + (f" Too few have a value for: {format_examples(sparse_cues)}." if sparse_cues else "")


def has_adequate_power(associations: Sequence[Association]) -> bool:
    """Return whether some cue had enough values to rule out a large effect in every class."""
    largest = (association.power.detectable_differences.max() for association in associations)
    return bool(min(largest) <= MAX_ADEQUATE_DIFFERENCE)
