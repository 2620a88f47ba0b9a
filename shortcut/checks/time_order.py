"""The test set is not later than the training set, or images were taken after the outcome."""

import numpy as np
import pandas as pd

from shortcut.checks.base import CheckResult, CheckSkipped, CheckSpec
from shortcut.context import AuditContext
from shortcut.cues.time_cues import collect_time_sources, merge_time_sources
from shortcut.data.time_columns import is_time_of_day
from shortcut.schema import RowFinding
from shortcut.visualization.charts import create_histogram, create_rates_chart
from shortcut.visualization.galleries import create_gallery

BIN_COUNT = 12
SKIP_REMEDY = "Give a column of capture dates with `--time`."


def check_time_order(context: AuditContext) -> CheckResult:
    sources = collect_time_sources(context.store)
    outcome_times = context.data.images["outcome_time"]
    # Unless one of these is declared, the check can raise only a note.
    is_applicable = context.settings.time_matters or bool(outcome_times.notna().any())
    if not sources:
        raise CheckSkipped("No capture times were found.", SKIP_REMEDY, is_applicable=is_applicable)
    times = merge_time_sources(sources)
    if is_time_of_day(times):
        raise CheckSkipped(
            "The capture times have an hour but no date.", SKIP_REMEDY, is_applicable=is_applicable
        )
    is_dated = times.notna().to_numpy()
    is_train, is_test = (is_dated & (context.splits == split) for split in ("train", "test"))

    findings, coverage = [], []
    if is_train.any() and is_test.any():
        findings += _check_test_period(context, times, is_train, is_test)
        coverage.append(f"Compared the times of {is_test.sum():,} test images with training.")
    if (is_comparable := is_dated & outcome_times.notna()).any():
        findings += _check_outcome_order(context, times, outcome_times)
        coverage.append(f"Compared {is_comparable.sum():,} capture times with the outcome's date.")
    if not coverage:
        raise CheckSkipped(
            "There is no dated train and test split, and no outcome time.",
            "Make a split with `shortcut split`, or give `--outcome-time`.",
            is_applicable=is_applicable,
        )
    return CheckResult(findings, " ".join(coverage))


def _check_test_period(
    context: AuditContext, times: pd.Series, is_train: np.ndarray, is_test: np.ndarray
) -> list[RowFinding]:
    training_end = times[is_train].max()
    mask = is_test & (times < training_end).to_numpy()
    if not mask.any():
        return []
    edges = pd.date_range(times.min(), times.max(), periods=BIN_COUNT + 1)[:-1]
    bins = np.searchsorted(edges, times.fillna(training_end), side="right") - 1
    bin_names, subsets = list(edges.strftime("%Y-%m-%d")), {"train": is_train, "test": is_test}
    is_required = context.settings.time_matters
    condition = "Split" if is_required else "If the model is for future cases, split"
    return [
        RowFinding(
            cue="test period",
            severity="leak" if is_required else "note",
            title="The test set is not later than the training set",
            summary=f"{mask.sum():,} of {is_test.sum():,} dated test images are older than the "
            f"last training image ({training_end:%Y-%m-%d}), so the score does not measure "
            "performance on later cases.",
            remedy=f"{condition} with `shortcut split --by-time`.",
            exhibits=(create_histogram("Date by split", bins, bin_names, subsets),),
            mask=mask,
        )
    ]


def _check_outcome_order(
    context: AuditContext, times: pd.Series, outcome_times: pd.Series
) -> list[RowFinding]:
    # An outcome that has only a date is not earlier than an image of the same day.
    is_date_only = outcome_times == outcome_times.dt.normalize()
    mask = (times.mask(is_date_only, times.dt.normalize()) > outcome_times).to_numpy()
    if not mask.any():
        return []
    title = "Taken after the outcome"
    return [
        RowFinding(
            cue="outcome date",
            severity="leak",
            title="Some images were taken after the outcome was known",
            summary=f"{mask.sum():,} of {len(mask):,} images are later than their outcome, and may "
            "show its treatment.",
            remedy="Leave these images out: a deployed model would never have them.",
            exhibits=(
                create_rates_chart(context, title, mask),
                create_gallery(context, title, mask),
            ),
            mask=mask,
        )
    ]


SPEC = CheckSpec(
    name="time_order",
    title="order in time",
    run=check_time_order,
    category="distribution",
    merge_priority=30,
    alpha_weight=0,
    repair="resplit",
    cue_names=("test period", "outcome date"),
)
