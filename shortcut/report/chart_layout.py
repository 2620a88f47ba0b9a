"""The content and axes of charts and histograms, shared by report.html and the SVG figures."""

from math import ceil

from shortcut.report.contents import ReportContents
from shortcut.report.formatting import get_model_noun
from shortcut.schema import Bar, Chart, Estimate, Exhibit, Histogram
from shortcut.utils.text import capitalize_first

LABEL_GAP = 2
"""The characters of space between two axis labels."""


def create_score_chart(report: ReportContents) -> Chart:
    """Return the model's score and, if a leak was found, its expected score without the leaks."""
    assessment = report.assessment
    assert assessment is not None
    bars = [Bar(capitalize_first(get_model_noun(assessment)), (assessment.reported,))]
    if report.verdict == "leak" and assessment.expected:
        bars.append(Bar("Without these leaks", (assessment.expected,)))
    title = capitalize_first(assessment.metric)
    return Chart(title, (assessment.metric,), tuple(bars), assessment.chance)


def get_axis_limit(chart: Chart) -> float:
    """Return 1, unless the chart holds larger values, such as errors in the label's units."""
    highs = (max(value.value, value.high) for bar in chart.bars for value in bar.values if value)
    return max(1, chart.chance or 0, *highs)


def format_bar_value(chart: Chart, value: float) -> str:
    """Return a rate as a percentage, and a score, which has a chance level, as a decimal."""
    is_rate = chart.chance is None and get_axis_limit(chart) == 1
    return f"{value:z.0%}" if is_rate else f"{value:z.2f}"


def convert_categorical_histogram(exhibit: Exhibit) -> Exhibit:
    """Return a histogram of categories as horizontal bars, which have room for every name."""
    if not isinstance(exhibit, Histogram) or not exhibit.is_categorical:
        return exhibit
    bars = tuple(
        Bar(name, tuple(Estimate(fraction, fraction, fraction) for fraction in fractions))
        for name, *fractions in zip(exhibit.bins, *exhibit.shares.values(), strict=True)
    )
    return Chart(exhibit.title, tuple(exhibit.shares), bars, caption=exhibit.caption)


def get_label_step(histogram: Histogram, axis_characters: int) -> int:
    """Return n such that labels on every nth bin do not overlap on an axis of that length."""
    label_length = max(map(len, histogram.bins), default=0) + LABEL_GAP
    return max(ceil(label_length * len(histogram.bins) / axis_characters), 1)


def get_peak_fraction(histogram: Histogram) -> float:
    return max((value for values in histogram.shares.values() for value in values), default=0) or 1


def order_subsets(histogram: Histogram, first: str | None) -> list[str]:
    return sorted(histogram.shares, key=lambda name: name != first)
