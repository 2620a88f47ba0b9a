"""Bar charts and histograms of cues."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut.context import AuditContext
from shortcut.schema import Bar, Chart, Histogram
from shortcut.stats.association import Cue
from shortcut.stats.metrics import estimate_proportion

MAX_CHART_CLASSES = 8
MAX_LEVELS = 12
MAX_BIN_COUNT = 24


def create_rates_chart(
    context: AuditContext, title: str, mask: np.ndarray, valid_mask: np.ndarray | None = None
) -> Chart:
    """Return the fraction of each class that is in `mask`. Of many classes, only the extremes."""
    rates = {}
    for name, class_mask in zip(context.data.classes, context.data.targets.T, strict=True):
        rows = class_mask if valid_mask is None else class_mask & valid_mask
        if rows.any():
            rates[name] = estimate_proportion(mask[rows].mean(), context.count_units(rows))
    bars = [Bar(name, (rates[name],)) for name in sorted(rates, key=lambda n: -rates[n].value)]
    caption = ""
    if len(bars) > MAX_CHART_CLASSES:
        caption = f"The highest and lowest of {len(bars)} classes."
        bars = bars[: MAX_CHART_CLASSES - 2] + bars[-2:]
    return Chart(title, ("fraction of images",), tuple(bars), caption=caption)


def create_histogram(
    title: str, bins: np.ndarray, bin_names: Sequence[str], subsets: dict[str, np.ndarray]
) -> Histogram:
    """Return the fraction of each subset (a row mask) in each bin. Bin -1 is excluded."""
    fractions = {}
    for name, mask in subsets.items():
        counts = np.bincount(bins[mask & (bins >= 0)], minlength=len(bin_names))
        if counts.any():
            fractions[name] = tuple(np.round(counts / counts.sum(), 4).tolist())
    return Histogram(title, tuple(bin_names), fractions)


def create_distributions(cue: Cue, subsets: dict[str, np.ndarray]) -> list[Histogram]:
    """Return the histogram of a number or a category in each subset. Other forms have none."""
    if cue.form == "category":
        bins, bin_names = encode_frequent_levels(cue.values)
    elif cue.form == "number":
        edges = cue.bin_edges
        if edges is None:
            edges = _compute_round_edges(*np.nanquantile(cue.values, [0.005, 0.995]))
        bins = np.where(np.isnan(cue.values), -1, np.searchsorted(edges[1:], cue.values, "right"))
        bin_names = list(map(cue.format_value, edges))
    else:
        return []
    if cue.rows is not None:
        subsets = {name: mask[cue.rows] for name, mask in subsets.items()}
    histogram = create_histogram(f"Distribution of {cue.noun}", bins, bin_names, subsets)
    return [replace(histogram, is_categorical=cue.form == "category")]


def encode_frequent_levels(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return a code per value and a name per code, by frequency, with the rarest as "other"."""
    levels = pd.Series(values).value_counts().index
    names = [str(level) or "blank" for level in levels[:MAX_LEVELS]]
    return levels.get_indexer(values).clip(max=MAX_LEVELS), [*names, "other"][: len(levels)]


def _compute_round_edges(low: float, high: float) -> np.ndarray:
    """Return the lower edges of bins whose width is 1, 2 or 5 times a power of ten."""
    if not high > low:
        return np.array([low])
    min_width = (high - low) / (MAX_BIN_COUNT - 2)
    widths = 10.0 ** np.floor(np.log10(min_width)) * np.array([1, 2, 5, 10])
    width = widths[np.searchsorted(widths, min_width)]
    return np.arange(low // width, high // width + 1) * width
