import re
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser

import pytest

from shortcut.report.html import render_notebook_view, render_report
from shortcut.schema import Bar, Chart, CheckStatus, Estimate, Gallery, Histogram, Table, Tile

MARKUP = "\"'></option><script>x()</script><img src=y onerror=z> {{ 7 * 7 }}"


def list_elements(page):
    """Return each element's tag and the names of its attributes."""
    elements, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, *dict(attributes)))
    parser.feed(page)
    return elements


def replace_exhibits(report, *exhibits):
    return replace(report, findings=(replace(report.findings[0], exhibits=exhibits),))


@pytest.mark.parametrize("render", [render_report, render_notebook_view])
def test_names_that_look_like_markup_change_no_element(make_report, render):
    def render_page(text):
        unreadable = {"unreadable": (text,), "unreadable_reasons": {text: text}}
        return render(make_report(text=text, classes=("a", text), dataset=unreadable))

    assert list_elements(render_page(MARKUP)) == list_elements(render_page("x" * len(MARKUP)))
    assert MARKUP in unescape(unescape(render_page(MARKUP)))


def test_an_image_source_must_be_a_data_uri(make_report):
    report = replace_exhibits(make_report(), Gallery("Linked", (Tile(("elsewhere.png",)),)))
    assert "elsewhere.png" not in render_report(report)


def test_a_large_audit_stays_under_10_mb_and_counts_what_it_omits(make_report):
    classes = tuple(f"class number {number}" for number in range(100))
    report = make_report(["leak"] * 100, classes=classes, image_size=240)
    paths = tuple(f"train/{number}.jpg" for number in range(100_000))
    findings = [replace(finding, images=paths) for finding in report.findings]
    page = render_report(replace(report, findings=findings))
    assert len(page.encode()) < 10_000_000
    assert page.count('class="tile"') >= 30
    assert "70 more findings in report.json" in page
    assert "99,940 more images in report.json" in page


def test_checks_are_listed_by_outcome_with_their_remedies(make_report):
    checks = (
        CheckStatus("duplicates", "ran", "Every pair", "Add subjects."),
        CheckStatus("group_overlap", "skipped", "No IDs given", "Pass the IDs."),
        CheckStatus("custom", "error", "Out of memory", title="a new check"),
        CheckStatus("shift", "skipped", "No split", is_applicable=False),
    )
    page = render_report(make_report((), checks=checks))
    _, not_run, passed, inapplicable = re.split('id="(?:not-run|passed|inapplicable)"', page)
    assert all(text in not_run for text in ("No IDs given", "Pass the IDs.", "A new check"))
    assert all(text in passed for text in ("Every pair", "Add subjects."))
    assert "No split" in inapplicable


def test_empty_exhibits_and_a_quick_audit_are_rendered(make_report):
    report = make_report(assessment=None, settings={"mode": "quick"}, dataset={"splits": {}})
    empty = (Chart("E1", (), ()), Histogram("E2", (), {}), Gallery("E3", ()), Table("E4", (), ()))
    page = render_report(replace_exhibits(report, *empty))
    assert all(f"<h4>{exhibit.title}</h4>" in page for exhibit in empty)
    assert 'id="model"' not in page


@pytest.mark.parametrize("types", [(), ("chart",), ("histogram",), ("gallery",), ("table",)])
def test_a_card_shows_its_only_exhibit_whatever_the_type(make_report, types):
    report = make_report(assessment=None)
    exhibits = [exhibit for exhibit in report.findings[0].exhibits if exhibit.type in types]
    page = render_report(replace_exhibits(report, *exhibits))
    assert page.split("Statistics and evidence")[0].count('class="exhibit ') == len(types)


def test_the_cost_of_a_random_split_is_outside_the_collapsed_section(make_report):
    report = make_report(("note",))
    fields = {"category": "overlap", "cost": Estimate(0.01, -0.02, 0.05), "reliance": "17% leak."}
    page = render_report(replace(report, findings=(replace(report.findings[0], **fields),)))
    assert "17% leak." in page.split("Statistics and evidence")[0]


def test_saliency_exhibits_have_their_own_section_and_menu_entry(make_report):
    report = make_report()
    assessment = replace(report.assessment, exhibits=(Gallery("Maps", (), section="saliency"),))
    page = render_report(replace(report, assessment=assessment))
    assert '<a href="#saliency">Saliency</a>' in page
    assert "<h4>Maps</h4>" in page.split('id="saliency"')[1]


def test_a_chart_of_errors_is_scaled_to_its_largest_value(make_report):
    chart = Chart("Error", ("years",), (Bar("all", (Estimate(5, 4, 6),)),), chance=20)
    page = render_report(replace_exhibits(make_report(assessment=None), chart))
    assert 'class="fill" style="width:25.0%"' in page


def test_every_link_of_a_saved_report_resolves(make_gallery_report, tmp_path):
    make_gallery_report().save(directory := tmp_path / "audit")
    page = (directory / "report.html").read_text()
    files = set(re.findall(r'<a [^>]*href="([^"#]+)', page))
    assert files > {"gallery.html", "images.csv", "pairs.csv", "saliency.csv", "methods.md"}
    assert [name for name in files if not (directory / name).exists()] == []
    assert set(re.findall(r'href="#([^"]+)', page)) <= set(re.findall(r'id="([^"]+)', page))
    assert f"shortcut fix {directory} -o repaired" in page
