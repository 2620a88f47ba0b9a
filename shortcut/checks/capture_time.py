"""The hour, weekday or date of an image predicts its label."""

from shortcut.checks.base import CheckResult, CheckSkipped, CheckSpec
from shortcut.context import AuditContext
from shortcut.cues.time_cues import (
    TimeUnit,
    collect_time_sources,
    create_time_cues,
    merge_time_sources,
)
from shortcut.data.time_columns import find_time_columns
from shortcut.findings.from_associations import create_association_finding
from shortcut.stats.association import Association

REMEDY = (
    "Photograph every class in the same sessions. Until then, train with the balancing weights "
    "from `shortcut fix`, and test on images from other times."
)
SKIP_REMEDY = (
    "Give a column of capture times with `--time`, or audit files that have their headers."
)
MAX_UNDATED_FRACTION = 0.05
TITLES: dict[TimeUnit, str] = {
    "date": "The classes were photographed in different periods",
    "hour": "The hour of the photo predicts the class",
    "weekday": "The day of the week predicts the class",
    "day": "The classes were photographed on different days",
}
PRECEDENCE_PENALTIES: dict[TimeUnit, float] = {"day": 0.15, "weekday": 0.05}
"""A set of days can restate any period or weekday, so it must exceed their rate difference."""


def check_capture_time(context: AuditContext) -> CheckResult:
    sources = collect_time_sources(context.store)
    times_by_suffix = {f" of {n}": times for n, times in find_time_columns(context.data).items()}
    if not sources and not times_by_suffix:
        raise CheckSkipped("No image header, file name or table column holds a time.", SKIP_REMEDY)
    other_suffixes, columns, remedy = set(times_by_suffix), {}, SKIP_REMEDY
    if sources:
        merged = merge_time_sources(sources)
        columns["capture_time"] = merged.astype(str).where(merged.notna(), "").to_numpy()
        remedy = SKIP_REMEDY if merged.isna().mean() > MAX_UNDATED_FRACTION else ""
        # A table may hold only the day of a visit where the headers hold the hour.
        differing = {
            f" in the {name}": times
            for name, times in sources.items()
            if (times != merged)[times.notna()].any()
        }
        times_by_suffix = {"": merged} | times_by_suffix | differing
    unit_by_cue = {
        cue: unit
        for suffix, times in times_by_suffix.items()
        for unit, cue in create_time_cues(times, suffix, redact=suffix in other_suffixes).items()
    }
    if not unit_by_cue:
        raise CheckSkipped("All the times found are one day, with no hour.", SKIP_REMEDY)

    def get_precedence(association: Association) -> float:
        penalty = PRECEDENCE_PENALTIES.get(unit_by_cue[association.cue], 0)
        return penalty - abs(association.rate_difference.value)

    associations = context.test_cues(list(unit_by_cue))
    findings = [
        create_association_finding(
            context,
            association,
            severity="leak",
            title=TITLES[unit_by_cue[association.cue]],
            remedy=REMEDY,
        )
        for association in sorted(associations, key=get_precedence)
        if association.is_significant
    ]
    names = ", ".join(cue.name for cue in unit_by_cue)
    return CheckResult(
        findings, f"Tested {names}.", associations=associations, columns=columns, remedy=remedy
    )


SPEC = CheckSpec(
    name="capture_time",
    title="time of capture",
    run=check_capture_time,
    category="metadata",
    merge_priority=60,
    cue_names=tuple(TITLES),
)
