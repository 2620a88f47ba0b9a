"""figures/: each chart and histogram as SVG, with its numbers as CSV."""

import re
from collections import Counter
from dataclasses import asdict

import pandas as pd

from shortcut.io.tables import format_csv
from shortcut.report.chart_layout import convert_categorical_histogram, create_score_chart
from shortcut.report.contents import ReportContents
from shortcut.report.templating import render_template
from shortcut.schema import Chart, Estimate, Exhibit, Histogram

FIGURE_DIRECTORY = "figures"
MAX_STEM_LENGTH = 80
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

type Figure = Chart | Histogram


def name_figures(report: ReportContents) -> dict[str, Figure]:
    """Return every chart and histogram by a unique path without a suffix."""
    sources: list[tuple[str, Exhibit]] = [
        (finding.id, exhibit) for finding in report.findings for exhibit in finding.exhibits
    ]
    if report.assessment:
        exhibits = (create_score_chart(report), *report.assessment.exhibits)
        sources += [("model", exhibit) for exhibit in exhibits]
    figures, counts = {}, Counter[str]()
    for prefix, exhibit in sources:
        if isinstance(exhibit, Chart | Histogram):
            words = re.findall(r"[a-z0-9]+", f"{prefix} {exhibit.title}".lower())
            stem = "-".join(words)[:MAX_STEM_LENGTH].rstrip("-") or "figure"
            counts[stem] += 1
            number = f"_{counts[stem]}" if counts[stem] > 1 else ""
            figures[f"{FIGURE_DIRECTORY}/{stem}{number}"] = exhibit
    return figures


def render_figures(figures: dict[str, Figure]) -> dict[str, str]:
    """Return the content of each SVG and CSV file by its path."""
    files = {}
    for stem, figure in figures.items():
        drawn = convert_categorical_histogram(figure)
        svg = render_template(f"figures/{drawn.type}.svg", figure=drawn)
        files[f"{stem}.svg"] = _INVALID_XML_CHARACTERS.sub("\ufffd", svg)
        files[f"{stem}.csv"] = format_csv(_tabulate_figure(figure))
    return files


def _tabulate_figure(figure: Figure) -> pd.DataFrame:
    """Return a row per bar, in long format."""
    if isinstance(figure, Histogram):
        fractions = [
            (name, subset, fraction)
            for subset, values in figure.shares.items()
            for name, fraction in zip(figure.bins, values, strict=True)
        ]
        return pd.DataFrame(fractions, columns=["bin", "subset", "fraction"])
    rows = [
        {"name": bar.name, "series": series, **asdict(estimate)}
        for bar in figure.bars
        for series, estimate in zip(figure.series, bar.values, strict=False)
        if estimate
    ]
    table = pd.DataFrame(rows, columns=["name", "series", *Estimate.__dataclass_fields__])
    return table if figure.chance is None else table.assign(chance=figure.chance)
