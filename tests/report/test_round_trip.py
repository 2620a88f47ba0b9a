"""From an audit to the gallery, and through the commands on the pages to the next audit."""

import shlex
import shutil
from contextlib import chdir

import pandas as pd
import pytest
from PIL import ImageOps

import shortcut
from shortcut.cli.main import main


def run_shown_command(locator):
    program, *arguments = shlex.split(locator.inner_text())
    assert program == "shortcut"
    return main(arguments)


def export_review(page, path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export review.json").click()
    download.value.save_as(path)


@pytest.fixture
def reviewed_audit(make_study, open_page, tmp_path, monkeypatch):
    """An audit of data with one copy across the split, and its gallery after rejecting that."""
    monkeypatch.chdir(tmp_path)
    root = make_study(count=60, name="my data")
    original = next(root.glob("train/sick/*"))
    (root / "test/sick/copy.jpg").write_bytes(original.read_bytes() + b"\0")
    report = shortcut.audit(root, output="my audit", quick=True, seed=3)
    assert (report.verdict, len(report.pairs)) == ("leak", 1)
    page = open_page(tmp_path / "my audit/gallery.html", "#view=pairs")
    page.locator(".tile").press("r")
    export_review(page, tmp_path / "review.json")
    return root, page


def test_a_rejected_pair_is_absent_from_the_next_audit_after_renaming(reviewed_audit):
    root, page = reviewed_audit
    (root / "test/sick/copy.jpg").rename(root / "test/sick/renamed.jpg")
    assert run_shown_command(page.locator("#review-help pre")) == 0
    report = shortcut.Report.open("my audit")
    assert (len(report.pairs), report.review.rejected) == (0, {"pair": 1})
    assert (report.settings["seed"], report.is_quick) == (3, True)
    page.get_by_role("link", name="Report").click()
    assert "rejected 1 pair" in page.locator(".verdict").inner_text()


@pytest.mark.parametrize(("options", "image_count"), [("", 60), ("--review review.json", 61)])
def test_the_fix_command_runs_as_shown_and_keeps_a_rejected_copy(
    reviewed_audit, options, image_count
):
    _, page = reviewed_audit
    page.get_by_role("link", name="Report").click()
    command = page.locator(".steps pre").first.inner_text()
    assert main(shlex.split(f"{command} {options}")[1:]) == 0
    assert len(pd.read_csv("repaired/images.csv")) == image_count


def test_the_split_command_runs_as_shown_with_the_audits_groups(make_study, open_page, tmp_path):
    def add_patient(photo):
        photo.split, photo.name = ".", f"{photo.patient}x{photo.name}"

    root = make_study(add_patient, count=80, per_patient=4)
    shortcut.audit(root, output=tmp_path / "audit", quick=True, group_pattern=r"^(\d+)x")
    command = open_page(tmp_path / "audit/report.html").locator(".steps pre").first
    with chdir(tmp_path):
        assert run_shown_command(command) == 0
    table = pd.read_csv(tmp_path / "splits.csv")
    patients = table["path"].str.extract(r"(\d+)x")[0]
    assert (table["split"].nunique(), table.groupby(patients)["split"].nunique().max()) == (3, 1)


def test_rejected_boxes_are_removed_before_the_checks(make_study, open_page, tmp_path):
    def add_border(photo):
        if photo.has_cue:
            photo.image = ImageOps.expand(photo.image.resize((36, 36)), 6)

    root = make_study(add_border, count=200)
    before = shortcut.audit(root, output=tmp_path / "audit", quick=True)
    (finding,) = (finding for finding in before.findings if finding.kind == "artifact")
    page = open_page(tmp_path / "audit/gallery.html", f"#finding={finding.id}")
    for key in ("ArrowRight", "r", "r"):
        page.keyboard.press(key)
    rejected = page.locator('.tile[data-action="reject"] .image').evaluate_all(
        "a => a.map(i => i.alt)"
    )
    export_review(page, tmp_path / "review.json")

    after = shortcut.audit(root, quick=True, review=tmp_path / "review.json")
    (reviewed,) = (finding for finding in after.findings if finding.kind == "artifact")
    assert (len(rejected), set(reviewed.images)) == (2, set(finding.images) - set(rejected))
    assert reviewed.effect != finding.effect
    assert after.review.unmatched == 0


def test_an_audit_inside_the_dataset_is_not_read_as_data(make_study):
    root = make_study(count=40)
    shutil.copy(next(root.glob("train/sick/*")), root / "test/sick/copy.jpg")
    first, second = (shortcut.audit(root, output=root / "audit", quick=True) for _ in range(2))
    assert list((root / "audit/gallery_files").iterdir())
    assert first.dataset == second.dataset
