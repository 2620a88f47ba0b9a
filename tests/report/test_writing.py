import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shortcut
from shortcut.config import Settings, resolve_settings
from shortcut.pipeline import open_feature_store
from shortcut.report.commands import create_commands
from shortcut.report.outputs import save_model_outputs
from shortcut.schema.model_outputs import ModelOutputs

RELEASED_AUDIT = Path(__file__).parents[1] / "stored/format-1/audit"


def list_thumbnails(directory):
    return {path.name: path.stat().st_mtime_ns for path in (directory / "gallery_files").iterdir()}


def test_only_shown_thumbnails_are_written_once_and_stale_ones_removed(
    make_gallery_report, tmp_path
):
    report, directory = make_gallery_report(), tmp_path / "audit"
    report.save(directory)
    first = list_thumbnails(directory)
    assert len(first) == 170 + 20

    (directory / "gallery_files/notes.jpg").write_text("the user's")
    replace(report, findings=report.findings[2:], outputs=ModelOutputs()).save(directory)
    second = list_thumbnails(directory)
    assert second.pop("notes.jpg")
    assert len(second) == 71 + 10
    assert second.items() <= first.items()
    assert not (directory / "predictions.csv").exists()


def test_a_changed_original_gets_no_thumbnail(make_gallery_report, tmp_path):
    report = make_gallery_report()
    first, second = (tmp_path / "data" / path for path in report.images["path"][:2])
    shutil.copy(second, first)
    report.save(tmp_path / "audit")
    assert f"{report.images['digest'][0]}.jpg" not in list_thumbnails(tmp_path / "audit")


def test_model_outputs_survive_opening_and_saving(make_gallery_report, tmp_path):
    report = make_gallery_report()
    report.save(tmp_path / "first")
    shortcut.Report.open(tmp_path / "first").save(tmp_path / "second")
    outputs = shortcut.Report.open(tmp_path / "second").outputs
    assert np.array_equal(outputs.saliency_maps, report.outputs.saliency_maps)
    assert outputs.predictions["path"].tolist() == report.outputs.predictions["path"].tolist()
    assert list_thumbnails(tmp_path / "second").keys() == list_thumbnails(tmp_path / "first").keys()


def test_files_that_the_user_wrote_or_edited_are_kept(make_report, tmp_path, caplog):
    make_report(("leak", "leak")).save(tmp_path)
    names = ("methods.md", "review.json", "figures/mine.svg", "figures/artifact-1-x.svg")
    for name in names:
        (tmp_path / name).write_text("the user's")
    make_report().save(tmp_path)
    assert [(tmp_path / name).read_text() for name in names] == ["the user's"] * len(names)
    assert not (tmp_path / "figures/artifact-1-x.csv").exists()
    assert 'href="methods.md"' not in (tmp_path / "report.html").read_text()
    assert "methods.md" in caplog.text


@pytest.mark.parametrize("name", ["predictions.csv", "gallery.html", "report.json"])
def test_a_users_file_with_the_name_of_a_result_is_refused(make_report, tmp_path, name):
    shutil.copy(RELEASED_AUDIT / "report.json", tmp_path)
    (tmp_path / name).write_text("{}")
    with pytest.raises(shortcut.InputError, match=name):
        make_report().save(tmp_path)
    assert (tmp_path / name).read_text() == "{}"


def test_a_released_audit_is_saved_over_itself(tmp_path):
    shutil.copy(RELEASED_AUDIT / "report.json", tmp_path)
    report = shortcut.Report.open(tmp_path)
    report.save(tmp_path)
    assert report.findings[0].title in (tmp_path / "report.html").read_text()


def test_commands_pass_a_config_that_restores_the_settings(make_report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.csv").touch()
    options = {"group_pattern": r"^(\d+)_", "label": "No", "multilabel": False, "seed": 7}
    settings = Settings(table="labels.csv", mode="quick", **options).model_dump(mode="json")
    report = make_report(settings=settings, dataset={"root": "my data"})
    report.save("audit")
    expected = Settings(table=tmp_path / "labels.csv", **options)
    assert resolve_settings("audit/settings.yaml") == expected
    command = "shortcut audit 'my data' --config audit/settings.yaml -o audit --quick"
    assert create_commands(report, Path("audit"))["audit"] == command


@pytest.mark.parametrize("has_audit", [False, True])
def test_saliency_writes_a_gallery_and_keeps_an_audits_results(
    make_gallery_report, tmp_path, has_audit
):
    report, directory = make_gallery_report(), tmp_path / "audit"
    if has_audit:
        report.save(directory)
    report.images[["path", "label"]].to_csv(tmp_path / "labels.csv", index=False)
    data = shortcut.load(tmp_path / "data", table=tmp_path / "labels.csv")
    source = report.outputs
    outputs = ModelOutputs(
        predictions=source.predictions[:3],
        saliency=source.saliency[:3],
        saliency_maps=source.saliency_maps[:3],
    )
    with open_feature_store(data, Settings(mode="quick"), directory) as store:
        save_model_outputs(directory, store, outputs, "my model")
    assert "Predictions of my model" in (directory / "gallery.html").read_text()
    assert len(list_thumbnails(directory)) == (170 if has_audit else 3) + 3
    assert len(pd.read_csv(directory / "predictions.csv")) == (100 if has_audit else 3)
