"""Cues, and the binary one-vs-rest rules that are fitted to them."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from shortcut.stats.ridge import fit_ridge

# Complexity penalties, in units of log-likelihood.
SECOND_THRESHOLD_PENALTY = 3.0
CATEGORY_PENALTY = 1.0

MAX_THRESHOLD_CANDIDATES = 256
MAX_LISTED_CATEGORIES = 3


@dataclass(frozen=True, eq=False)
class Cue:
    """A property of an image that should not predict its label.

    Parameters
    ----------
    name : str
        Name of the cue.
    values : ndarray, shape (n_rows,) or (n_rows, n_features)
        One entry per image, or per entry of `rows`.
    form : {"flag", "category", "number", "block"}
        Type of an entry: a boolean, any hashable value, a float (NaN if missing), or a feature
        vector. A range of numbers may wrap around, so cyclic values such as hours are numbers.
    rows : ndarray of int, shape (n_rows,), optional
        Indices of the images on which the cue was measured. By default, all.
    format_value : callable, default four significant digits
        Formats one value of a numeric cue.
    bound_formats : tuple of str, default ("at most {}", "at least {}")
        Describe a numeric rule that has only an upper bound, and only a lower bound.
    bin_edges : ndarray, optional
        Lower edges of a numeric cue's histogram. By default, evenly spaced over its values.
    noun : str, default `name` with spaces
        What messages call the cue.
    statement : str, optional
        For a flag, the sentence that is true where it is set.
    family : str, default `name`
        The `cue` of its finding, which several cues may share.
    sources : tuple of str
        Further names by which the `legitimate` and `irrelevant` settings can refer to it.

    Examples
    --------
    >>> cue = Cue("hour", np.array([9.5, 14.0, np.nan]), "number", format_value="{:.0f} h".format)
    >>> cue.format_value(14.0)
    '14 h'
    """

    name: str
    values: np.ndarray
    form: Literal["flag", "category", "number", "block"]
    rows: np.ndarray | None = None
    _: KW_ONLY
    format_value: Callable[[float], str] = "{:.4g}".format
    bound_formats: tuple[str, str] = ("at most {}", "at least {}")
    bin_edges: np.ndarray | None = None
    noun: str = ""
    statement: str = ""
    family: str = ""
    sources: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "noun", self.noun or self.name.replace("_", " "))
        object.__setattr__(self, "family", self.family or self.name)


@dataclass(frozen=True)
class Rule:
    """One fitted binary rule per class.

    Attributes
    ----------
    predict : callable
        Maps cue values to booleans of shape (n_images, n_classes).
    describe : callable
        Maps a class index to a description of its rule.
    """

    predict: Callable[[np.ndarray], np.ndarray]
    describe: Callable[[int], str]


def fit_range_rule(
    values: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    cue: Cue,
) -> Rule:
    """Fit, per class, the interval of `values` or its complement where the class is enriched."""
    unique_values = np.unique(values)
    last_index = len(unique_values) - 1
    candidates = np.linspace(0, last_index, MAX_THRESHOLD_CANDIDATES, endpoint=False)
    indices = np.unique(candidates.astype(int))[:last_index]
    thresholds = (unique_values[indices] + unique_values[indices + 1]) / 2
    bins = np.searchsorted(thresholds, values)
    positives, totals = map(_accumulate_bins, _sum_bins(bins, len(indices) + 1, targets, weights))

    # Find the best single threshold, then optimize the two ends of an interval in turn.
    classes = np.arange(targets.shape[1])
    first_edge = np.zeros_like(classes)
    threshold_scores = _score_intervals(positives, totals, first_edge)
    best_edge = threshold_scores.argmax(axis=0)
    second_edge = _score_intervals(positives, totals, best_edge).argmax(axis=0)
    interval_scores = _score_intervals(positives, totals, second_edge)
    use_interval = (
        interval_scores.max(axis=0) > threshold_scores.max(axis=0) + SECOND_THRESHOLD_PENALTY
    )
    interval_edges = [second_edge, interval_scores.argmax(axis=0)]
    start, stop = np.sort(np.where(use_interval, interval_edges, [first_edge, best_edge]), axis=0)

    interval_positives = positives[stop, classes] - positives[start, classes]
    interval_totals = totals[stop, classes] - totals[start, classes]
    is_enriched = interval_positives * totals[-1] >= positives[-1] * interval_totals
    edges = np.concatenate([[-np.inf], thresholds, [np.inf]])
    lower, upper = edges[start], edges[stop]

    def predict_classes(new_values: np.ndarray) -> np.ndarray:
        return ((new_values[:, None] > lower) & (new_values[:, None] <= upper)) == is_enriched

    def describe_range(class_index: int) -> str:
        format_value = cue.format_value
        selected = unique_values[predict_classes(unique_values)[:, class_index]]
        if len(selected) < 2:
            return " ".join(map(format_value, selected))
        low, high = lower[class_index], upper[class_index]
        if np.isfinite([low, high]).all() and not is_enriched[class_index]:
            last_below, first_above = selected[selected <= low][-1], selected[selected > high][0]
            return (
                f"{cue.bound_formats[0].format(format_value(last_below))}, or "
                f"{cue.bound_formats[1].format(format_value(first_above))},"
            )
        if selected[0] == unique_values[0]:
            return cue.bound_formats[0].format(format_value(selected[-1]))
        if selected[-1] == unique_values[-1]:
            return cue.bound_formats[1].format(format_value(selected[0]))
        return f"between {format_value(selected[0])} and {format_value(selected[-1])}"

    return Rule(predict_classes, describe_range)


def fit_category_rule(
    codes: np.ndarray, targets: np.ndarray, weights: np.ndarray, categories: np.ndarray
) -> Rule:
    """Fit, per class, the set of `categories` where it is enriched. `codes` index `categories`."""
    positives, totals = _sum_bins(codes, len(categories), targets, weights)
    residuals = positives - totals * positives.sum(axis=0) / totals.sum(axis=0)
    # Two pseudo-counts shrink the enrichment of small categories toward 0.
    order = np.argsort(-residuals / (totals + 2), axis=0, kind="stable")
    positives, totals = (
        _accumulate_bins(np.take_along_axis(sums, order, axis=0)) for sums in (positives, totals)
    )
    scores = _score_intervals(positives, totals, np.zeros(targets.shape[1], dtype=int))
    penalized_scores = scores - CATEGORY_PENALTY * np.arange(len(scores))[:, None]
    selected_counts = penalized_scores[1:].argmax(axis=0) + 1
    selected_mask = (order.argsort(axis=0) < selected_counts) & (residuals > 0)

    def describe_categories(class_index: int) -> str:
        names = [
            format_category(categories[code])
            for code in order[:, class_index]
            if selected_mask[code, class_index]
        ]
        if len(names) > MAX_LISTED_CATEGORIES:
            return f"one of {len(names):,} values, such as {names[0]},"
        return " or ".join(names)

    return Rule(lambda new_codes: selected_mask[new_codes], describe_categories)


def fit_linear_rule(features: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Rule:
    """Fit, per class, the half-space of `features` where the class is enriched."""
    probe = fit_ridge(features, targets, weights)
    return Rule(lambda values: probe.predict(values) > 0, lambda _: "typical of the class")


def format_category(category: object) -> str:
    """Return `category` as text, or "blank" for the empty string."""
    return str(category) or "blank"


def _sum_bins(
    bins: np.ndarray, bin_count: int, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight of positives and of all images, both of shape (bin_count, n_classes)."""
    rows, classes = np.nonzero(targets)
    class_count = targets.shape[1]
    flat_indices = bins[rows] * class_count + classes
    positives = np.bincount(flat_indices, weights[rows], bin_count * class_count)
    totals = np.bincount(bins, weights, bin_count)
    return positives.reshape(bin_count, class_count), np.repeat(totals[:, None], class_count, 1)


def _accumulate_bins(bin_sums: np.ndarray) -> np.ndarray:
    """Return the cumulative sum at each bin edge, starting with 0."""
    return np.cumulative_sum(bin_sums, axis=0, include_initial=True)


def _score_intervals(positives: np.ndarray, totals: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the log-likelihood of splitting off the bins between edge `start` and each edge.

    `positives` and `totals` are cumulative, of shape (n_edges, n_classes). `start` has one edge
    index per class.
    """
    classes = np.arange(positives.shape[1])
    interval_positives = np.abs(positives - positives[start, classes])
    interval_totals = np.abs(totals - totals[start, classes])
    inside = _compute_log_likelihood(interval_positives, interval_totals)
    outside = _compute_log_likelihood(
        positives[-1] - interval_positives, totals[-1] - interval_totals
    )
    return inside + outside


def _compute_log_likelihood(positives: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the Bernoulli log-likelihood at the maximum-likelihood rate."""
    rate = np.clip(positives / np.maximum(totals, 1e-9), 1e-9, 1 - 1e-9)
    return positives * np.log(rate) + (totals - positives) * np.log1p(-rate)
