"""gallery.html in headless Chromium."""

import json
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import shortcut
from shortcut.review.file import read_decisions
from shortcut.schema.review import Decision, ReviewSummary

MARKUP = "\"'><script>x()</script><!--<img src=y onerror=z> {{ 7 * 7 }} #?%"
LIST_TILES = (
    """tiles => tiles.map(tile => [...tile.querySelectorAll("img.image")].map(i => i.alt))"""
)


@pytest.fixture
def open_gallery(make_gallery_report, open_page, tmp_path):
    def save_and_open(fragment="", report=None, **options):
        (report or make_gallery_report()).save(tmp_path / "audit")
        return open_page(tmp_path / "audit/gallery.html", fragment, **options)

    return save_and_open


def list_reachable_paths(page, expected_count):
    """Scroll to the end of the grid, and return the paths in each tile."""
    scroll = "n => (scrollTo(0, 1e9), document.querySelectorAll('.tile').length >= n)"
    for _ in range(100):
        if page.evaluate(scroll, expected_count):
            break
        page.wait_for_timeout(50)
    return page.locator(".tile").evaluate_all(LIST_TILES)


def get_first_index(page):
    return int(page.locator(".tile .path").first.inner_text()[:3])


def export_decisions(page, path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export review.json").click()
    download.value.save_as(path)
    return read_decisions(path)


@pytest.mark.parametrize("width", [1280, 360])
def test_every_flag_pair_and_prediction_is_reachable(open_gallery, tmp_path, width):
    page = open_gallery(width=width)
    report = shortcut.Report.open(tmp_path / "audit")
    assert page.locator(".tile").count() < 200
    views = {
        "Flagged images": [[path] for finding in report.findings for path in finding.images],
        "Pairs": report.pairs[["a", "b"]].to_numpy().tolist(),
        "Saliency": [[path] for path in report.outputs.predictions["path"]],
    }
    for name, expected in views.items():
        page.get_by_role("link", name=name).click()
        expect(page.locator("[aria-current]")).to_contain_text(name)
        assert sorted(list_reachable_paths(page, len(expected))) == sorted(expected)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(page.locator(".tile .map")).to_have_count(20)
    expect(page.locator("#saliency-help")).to_contain_text("20 have a map")
    expect(page.locator("#saliency-help pre")).to_contain_text("shortcut saliency")


def test_filters_combine_and_survive_a_reload(open_gallery):
    page = open_gallery()
    count = page.locator("#count")
    expect(count).to_have_text("231 flags on 170 images")
    for label, value, expected in [
        ("Finding", "artifact:0", "150 images"),
        ("Class", "benign", "75 images"),
        ("Split", "test", "50 images"),
        ("Prediction", "wrong", "10 images"),
    ]:
        page.get_by_label(label, exact=True).select_option(value)
        expect(count).to_have_text(expected)
    page.get_by_label("Search").fill("090 X")
    page.reload()
    expect(count).to_have_text("1 image")
    expect(page.locator(".tile .box")).to_have_count(2)


def test_a_pair_matches_the_class_of_either_image(open_gallery):
    page = open_gallery("#view=pairs")
    for name in ("benign", "malignant", "Different labels"):
        page.get_by_label("Class").select_option(label=name)
        expect(page.locator("#count")).to_have_text("36 pairs")
    page.get_by_label("Split").select_option(label="Across splits")
    expect(page.locator("#count")).to_have_text("1 pair")


def test_sorting_and_opacity(open_gallery):
    page = open_gallery("#finding=artifact:0&sort=score")
    assert get_first_index(page) == 149
    page.get_by_role("link", name="Saliency").click()
    for label, expected in [("Attention on artifact", 19), ("Confidence, high first", 99)]:
        page.get_by_label("Sort by").select_option(label=label)
        assert get_first_index(page) == expected
    page.get_by_label("Sort by").select_option("")
    page.locator("#filters").get_by_label("Overlay opacity").fill("0.2")
    expect(page.locator(".map").first).to_have_css("opacity", "0.2")


def test_the_viewer_steps_past_the_created_tiles_and_has_buttons(open_gallery):
    page = open_gallery("#finding=artifact:0", width=360)
    page.locator(".tile .cell").first.click()
    viewer = page.locator(".viewer")
    viewer.locator(".path").dblclick()
    for _ in range(69):
        page.keyboard.press("ArrowRight")
    expect(viewer.locator(".position")).to_have_text("70 of 150")
    for button in viewer.get_by_role("button").all():
        expect(button).to_be_in_viewport(ratio=1)
    viewer.get_by_role("button", name="Reject").click()
    viewer.get_by_label("Previous").click()
    expect(viewer.locator(".panels")).to_have_attribute("data-action", "reject")
    viewer.get_by_text("Close").click()
    expect(page.locator(".tile:focus")).to_contain_text("069 x.jpg")


def test_decisions_survive_a_reload_and_export_by_digest(open_gallery, tmp_path):
    page = open_gallery("#finding=artifact:0")
    for key in ("ArrowRight", "Enter", "ArrowUp", "r", "a", "ArrowLeft", "u", "Escape"):
        page.keyboard.press(key)
    page.get_by_label("Finding").select_option("site")
    page.locator(".tile").first.press("r")
    page.get_by_role("link", name="Pairs").click()
    page.locator(".tile .columns:has(.column + .column)").first.wait_for()
    page.locator(".tile").first.press("a")
    page.reload()
    expect(page.locator("#review-status")).to_have_text("2 rejected · 1 accepted")

    digests = shortcut.Report.open(tmp_path / "audit").images["digest"]
    box = {"kind": "artifact", "cue": "ruler", "box": (8, 8, 15, 12)}
    assert export_decisions(page, tmp_path / "review.json") == (
        Decision(type="box", action="reject", digests=(digests[0],), **box),
        Decision(type="image", action="reject", digests=(digests[190],), kind="column", cue="x 0"),
        Decision(type="pair", action="accept", digests=tuple(digests[[0, 151]]), relation="copy"),
    )


def test_an_export_keeps_applied_and_imported_decisions(
    open_gallery, make_gallery_report, tmp_path
):
    applied = Decision(type="pair", action="reject", digests=("removed", "earlier"))
    review = ReviewSummary(
        decisions=(applied,), accepted={}, rejected={"pair": 1}, unmatched=0, still_linked=0
    )
    page = open_gallery(report=replace(make_gallery_report(), review=review))
    imported = {"type": "image", "action": "accept", "digests": ["other"]}
    for content in ("[", json.dumps({"format": 1, "decisions": [imported]})):
        file = {"name": "r.json", "mimeType": "application/json", "buffer": content.encode()}
        page.locator("#import-file").set_input_files(file)
        expect(page.locator("#error")).to_be_visible(visible=content == "[")
    decisions = export_decisions(page, tmp_path / "review.json")
    assert [decision.digests for decision in decisions] == [applied.digests, ("other",)]


def test_names_that_look_like_markup_stay_text(open_gallery, make_gallery_report):
    page = open_gallery(report=make_gallery_report(MARKUP, ("__proto__", MARKUP)))
    for view in ("Flagged images", "Pairs", "Saliency"):
        page.get_by_role("link", name=view).click()
        expect(page.locator("[aria-current]")).to_contain_text(view)
        page.get_by_label("Class").select_option(MARKUP)
        page.locator(".tile .cell").first.click()
        expect(page.locator(".viewer")).to_contain_text(MARKUP)
        page.keyboard.press("Escape")
    expect(page.locator("script")).to_have_count(2)
    expect(page.locator("img[onerror]")).to_have_count(0)


def test_each_card_opens_its_own_images_or_pairs(make_gallery_report, open_page, tmp_path):
    make_gallery_report().save(tmp_path / "audit")
    page = open_page(tmp_path / "audit/report.html")
    for count in ("150 images", "36 pairs", "10 images"):
        page.get_by_role("link", name=f"Inspect {count}").click()
        expect(page.locator("#count")).to_have_text(count)
        page.go_back()
    page.get_by_role("link", name="1 across splits").click()
    expect(page.locator("#count")).to_have_text("1 pair")


def test_a_missing_original_gives_a_placeholder(open_gallery, make_gallery_report, tmp_path):
    report = make_gallery_report()
    shutil.rmtree(tmp_path / "data")
    expect(open_gallery(report=report).locator(".tile").first).to_contain_text("No thumbnail")
