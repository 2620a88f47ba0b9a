"""The built-in checks, in the order in which they run."""

from shortcut.checks import (
    acquisition,
    artifact,
    background,
    capture_time,
    column,
    duplicates,
    group_overlap,
    hidden_groups,
    image_statistics,
    shift,
    time_order,
)

BUILT_IN_CHECKS = (
    group_overlap.SPEC,
    duplicates.SPEC,
    hidden_groups.SPEC,
    time_order.SPEC,
    artifact.SPEC,
    acquisition.SPEC,
    capture_time.SPEC,
    column.SPEC,
    background.SPEC,
    image_statistics.SPEC,
    shift.SPEC,  # last, because it reads which cues the others found
)
