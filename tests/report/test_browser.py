"""report.html in headless Chromium."""

from dataclasses import replace
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from shortcut.report.html import render_notebook_view, render_report
from shortcut.schema import Histogram

LONG_NAME = "a_name_without_a_line_break_opportunity_" * 3
WIDTHS = [1280, 360]


@pytest.fixture
def open_html(open_page, tmp_path):
    def write_and_open(html, **options):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        return open_page(tmp_path / "page.html", **options)

    return write_and_open


@pytest.mark.parametrize("width", WIDTHS)
def test_the_verdict_is_on_the_first_screen_and_nothing_overflows(
    open_page, make_report, tmp_path, width
):
    report = make_report(("leak", "suspect", "note"), text=LONG_NAME, classes=("a", LONG_NAME))
    report.save(tmp_path)
    page = open_page(tmp_path / "report.html", width=width)
    expect(page.locator("h1")).to_be_in_viewport()
    if width == max(WIDTHS):
        expect(page.locator(".steps pre")).to_be_in_viewport()
    page.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_viewer_steps_by_key_and_button_and_ignores_a_double_click(open_html, make_report):
    page = open_html(render_report(make_report()), width=360)
    page.locator("#findings .tile").first.click()
    viewer = page.locator(".viewer")
    viewer.locator(".path").dblclick()
    expect(viewer.locator(".path")).to_have_text("train/benign/x.jpg")
    page.keyboard.press("ArrowRight")
    expect(viewer.locator(".path")).to_have_text("test/benign/x.jpg")
    viewer.get_by_label("Next").click()
    expect(viewer.locator(".position")).to_have_text("3 of 4")
    viewer.get_by_text("Close").click()
    expect(viewer).to_be_hidden()


def test_an_in_page_link_moves_the_focus_and_adds_a_history_entry(open_html, make_report):
    page = open_html(render_report(make_report()))
    page.get_by_role("link", name="Checks", exact=True).click()
    expect(page.locator("#checks")).to_be_focused()
    page.locator("#raised").get_by_role("link", name="Cause 0").click()
    expect(page.locator("#finding-1")).to_be_focused()
    page.go_back()
    assert page.url.endswith("#checks")


@pytest.mark.parametrize("width", WIDTHS)
def test_histogram_labels_do_not_overlap(open_html, make_report, width):
    report, dates = make_report(assessment=None), tuple(f"2024-01-{day:02}" for day in range(1, 25))
    histogram = Histogram("Dates", dates, {"train": (1 / 24,) * 24})
    report = replace(report, findings=(replace(report.findings[0], exhibits=(histogram,)),))
    labels = open_html(render_report(report), width=width).locator(".bin-labels span span:visible")
    boxes = [label.bounding_box() for label in labels.all()]
    assert boxes
    assert all(left["x"] + left["width"] <= right["x"] + 1 for left, right in pairwise(boxes))
    assert labels.evaluate_all("all => all.every(item => item.scrollWidth <= item.clientWidth)")


def test_the_page_displays_and_prints_without_javascript(open_html, make_report):
    page = open_html(render_report(make_report()), java_script_enabled=False)
    expect(page.locator("#findings .tile:visible")).to_have_count(4)
    expect(page.get_by_text("Evidence x")).to_be_hidden()
    page.emulate_media(media="print")
    expect(page.get_by_text("Evidence x")).to_be_visible()


def test_in_page_links_work_inside_a_notebook(open_html, make_report):
    iframe = open_html(render_notebook_view(make_report())).frame_locator("iframe")
    iframe.get_by_role("link", name="Dataset").click()
    expect(iframe.locator("#dataset")).to_be_in_viewport()
