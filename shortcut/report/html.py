"""report.html: one self-contained page, which links to the files that are saved beside it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from shortcut.report.chart_layout import convert_categorical_histogram
from shortcut.report.contents import ReportContents
from shortcut.report.gallery import create_gallery_link
from shortcut.report.summary import (
    group_checks,
    is_important,
    list_next_steps,
    rank_findings,
    summarize_report,
)
from shortcut.report.templating import render_page
from shortcut.schema import Chart, Exhibit, Finding, Gallery

# These limits keep the page under 10 MB. It says what it omits, and report.json has everything.
MAX_IMAGE_BYTES = 6_000_000
MAX_NOTEBOOK_IMAGE_BYTES = 1_500_000
LIMITS = {"cards": 30, "tiles": 36, "bars": 20, "histograms": 8, "rows": 30, "paths": 60}

PRIMARY_EXHIBIT_COUNTS = {"chart": 1, "histogram": 1, "gallery": 3}
"""How many exhibits of each type a card shows. The others are in its collapsed section."""
MAX_NARROW_NAME_LENGTH = 24


@dataclass(frozen=True, kw_only=True)
class PageLinks:
    """What the page can refer to. By default nothing, as for a report that is not saved.

    Attributes
    ----------
    files : sequence of str
        The names of the files beside the page.
    commands : mapping of str to str
        The result of `create_commands`.
    figures : mapping of int to str
        The path without a suffix of each saved figure, by the `id` of its exhibit.
    pair_counts : mapping of str to tuple of int
        The result of `GalleryContent.count_pairs`, by finding ID.
    map_count : int
    """

    files: Sequence[str] = ()
    commands: Mapping[str, str] = field(default_factory=dict)
    figures: Mapping[int, str] = field(default_factory=dict)
    pair_counts: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    map_count: int = 0

    def get_figure_stem(self, exhibit: Exhibit) -> str:
        return self.figures.get(id(exhibit), "")


def render_report(
    report: ReportContents, links: PageLinks | None = None, max_image_bytes: int = MAX_IMAGE_BYTES
) -> str:
    """Return the page, with as many of the report's images as fit in `max_image_bytes`."""
    links = links or PageLinks()
    findings = rank_findings(report)[: LIMITS["cards"]]
    model_exhibits = report.assessment.exhibits if report.assessment else ()
    exhibits = [exhibit for finding in findings for exhibit in finding.exhibits]
    image_limit = _count_affordable_images([*exhibits, *model_exhibits], max_image_bytes)
    saliency_exhibits = [e for e in model_exhibits if getattr(e, "section", "") == "saliency"]
    return render_page(
        "report/page.html",
        styles=("base.css", "report/page.css", "report/exhibits.css"),
        scripts=("report/page.js",),
        report=report,
        dataset=report.dataset,
        assessment=report.assessment,
        findings=findings,
        model_exhibits=[exhibit for exhibit in model_exhibits if exhibit not in saliency_exhibits],
        saliency_exhibits=saliency_exhibits,
        summary=summarize_report(report),
        steps=list_next_steps(report, links.commands),
        checks=group_checks(report),
        links=links,
        limits=LIMITS | {"images": image_limit},
        create_gallery_link=create_gallery_link,
        is_important=is_important,
        is_wide=_is_wide,
        select_primary_exhibits=_select_primary_exhibits,
    )


def render_notebook_view(report: ReportContents) -> str:
    """Return the page in an iframe, under a verdict that remains if iframes are stripped."""
    summary = summarize_report(report)
    return Markup(
        "<p><strong>{headline}</strong> {reason}</p>"
        '<iframe title="shortcut report" sandbox="allow-scripts" srcdoc="{page}" '
        'style="width: 100%; height: 760px; border: 1px solid #ddd; border-radius: 8px"></iframe>'
    ).format(
        headline=summary.headline,
        reason=" ".join([summary.reason, *summary.gaps]),
        page=render_report(report, max_image_bytes=MAX_NOTEBOOK_IMAGE_BYTES),
    )


def _count_affordable_images(exhibits: Sequence[Exhibit], max_bytes: int) -> int:
    """Return how many tiles, or bars with an image, every exhibit can show within `max_bytes`."""
    bytes_by_index = Counter[int]()
    for exhibit in exhibits:
        if isinstance(exhibit, Gallery):
            sizes = [sum(map(len, tile.pictures)) for tile in exhibit.tiles]
        else:
            sizes = [len(bar.picture or "") for bar in getattr(exhibit, "bars", ())]
        bytes_by_index.update(dict(enumerate(sizes)))
    for index in range(LIMITS["tiles"]):
        max_bytes -= bytes_by_index[index]
        if max_bytes < 0:
            return index
    return LIMITS["tiles"]


def _select_primary_exhibits(finding: Finding) -> list[Exhibit]:
    primary = []
    for exhibit_type, count in PRIMARY_EXHIBIT_COUNTS.items():
        primary += [exhibit for exhibit in finding.exhibits if exhibit.type == exhibit_type][:count]
    return sorted(primary, key=_is_wide) or list(finding.exhibits[:1])


def _is_wide(exhibit: Exhibit) -> bool:
    """Return whether the exhibit needs a full row. Two of the others share one."""
    exhibit = convert_categorical_histogram(exhibit)
    if isinstance(exhibit, Gallery):
        return sum(len(tile.pictures) for tile in exhibit.tiles) > 2
    if isinstance(exhibit, Chart):
        return any(bar.picture or len(bar.name) > MAX_NARROW_NAME_LENGTH for bar in exhibit.bars)
    return exhibit.type == "table"
