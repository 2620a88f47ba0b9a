"""Datasets that hold a leak, or that cannot be judged, must not pass."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

import shortcut
from shortcut.cli.main import main
from shortcut.schema.model_outputs import ModelOutputs


def set_time(photo, hour=None):
    day, hour = photo.rng.integers(1, 29), photo.rng.integers(24) if hour is None else hour
    photo.exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"2024:03:{day:02} {hour:02}:30:00"


def add_metadata(photo):
    """Everything that the checks need, unrelated to the label."""
    set_time(photo)
    photo.exif[Base.Model] = f"Model {photo.rng.integers(2)}"
    photo.row = {"patient_id": photo.patient, "age": photo.rng.integers(20, 80)}


def get_status(report, name):
    return next(check for check in report.checks if check.name == name)


@pytest.fixture
def audit_without_networks(monkeypatch):
    """A default audit whose slow stages find nothing, so that "clean" is within reach."""
    from shortcut import pipeline
    from shortcut.checks.registry import BUILT_IN_CHECKS

    checks = [spec for spec in BUILT_IN_CHECKS if spec.name != "background"]
    monkeypatch.setattr("shortcut.api.audit.BUILT_IN_CHECKS", checks)
    monkeypatch.setattr(pipeline, "create_detector", lambda _: pipeline.FINGERPRINT)
    monkeypatch.setattr(pipeline, "Backbone", lambda *_, **__: pipeline.FINGERPRINT)
    monkeypatch.setattr(pipeline, "compute_embeddings", lambda *_: None)
    monkeypatch.setattr(pipeline, "collect_artifacts", lambda *_, **__: pipeline.Artifacts())
    monkeypatch.setattr(
        pipeline, "_run_assessment", lambda _, outcomes, *__: (outcomes, None, ModelOutputs())
    )
    return shortcut.audit


def share_patients(photo):
    add_metadata(photo)
    if photo.index < 8:
        photo.split = "test" if photo.index % 2 else "train"


def confound_hour(photo):
    add_metadata(photo)
    set_time(photo, 9 if photo.has_cue else 15)


def confound_camera(photo):
    add_metadata(photo)
    photo.exif[Base.Model] = f"Model {int(photo.has_cue)}"


def remove_information(root, rng):
    """Remove files, IDs or metadata, from all images or from a random part of them."""
    table = pd.read_csv(root / "table.csv", dtype=str)
    is_selected = [
        np.ones(len(table), bool),
        rng.random(len(table)) < rng.random(),
        table["path"].str.startswith("test").to_numpy(),
    ][rng.integers(3)]
    paths = [root / path for path in table["path"][is_selected]]
    match rng.choice(["files", "content", "rows", "ids", "headers", "table"]):
        case "files":
            for path in paths[5:]:
                path.unlink(missing_ok=True)
        case "content":
            for path in paths[5:]:
                path.write_bytes(b"")
        case "rows":
            table = table[~is_selected | (table.index < 5)]
        case "ids":
            table.loc[is_selected, "patient_id"] = ""
        case "headers":
            for path in filter(lambda path: path.exists() and path.stat().st_size, paths):
                Image.fromarray(np.array(Image.open(path))).save(path, quality=90)
        case "table":
            table = table[["path"]].assign(patient_id="")
    table.to_csv(root / "table.csv", index=False)


def test_complete_and_unconfounded_dataset_is_clean(make_study, audit_without_networks):
    report = audit_without_networks(make_study(add_metadata, count=400, per_patient=2))
    assert [check for check in report.checks if not check.is_complete] == []
    assert (report.verdict, report.exit_code()) == ("clean", 0)


@pytest.mark.parametrize("add_fault", [share_patients, confound_hour, confound_camera])
def test_no_removal_makes_a_leaky_dataset_clean(
    make_study, audit_without_networks, tmp_path, add_fault
):
    original = make_study(add_fault, count=400, per_patient=2)
    assert audit_without_networks(original).verdict == "leak"
    verdicts = []
    for seed in range(8):
        rng = np.random.default_rng([seed, len(add_fault.__name__)])
        root = shutil.copytree(original, tmp_path / str(seed))
        for _ in range(rng.integers(1, 3)):
            remove_information(root, rng)
        try:
            verdicts.append(audit_without_networks(root).verdict)
        except shortcut.InputError:
            verdicts.append("refused")
    assert "clean" not in verdicts
    assert set(verdicts) - {"leak", "refused"}


def test_unreadable_split_is_inconclusive_in_every_output(make_study, tmp_path, capsys):
    root, output = make_study(count=400), tmp_path / "out"
    for path in sorted(root.glob("test/*/*"))[:8]:
        path.write_bytes(b"<html>")
    arguments = ["audit", str(root), "-o", str(output), "--quick"]
    assert main(arguments) == 4
    assert "inconclusive" in capsys.readouterr().out
    assert "The audit is inconclusive." in (output / "report.html").read_text()
    stored = json.loads((output / "report.json").read_text())
    assert stored["verdict"] == "inconclusive"
    assert stored["dataset"]["unchecked"] == {"all": [8, 400], "test": [8, 100]}
    assert main([*arguments, "--fail-on", "never"]) == 0


def test_ids_of_unreadable_files_are_compared(make_study):
    root = make_study(share_patients, count=80, per_patient=2)
    for path in root.glob("test/*/*"):
        path.write_bytes(b"")
    (finding,) = shortcut.audit(root, quick=True).findings
    assert (finding.id, finding.severity) == ("group_overlap:patient", "leak")
    assert finding.summary.startswith("4 patients are")


def test_twelve_patients_are_too_few(make_study):
    report = shortcut.audit(make_study(add_metadata, count=120, per_patient=10), quick=True)
    assert (report.verdict, report.exit_code()) == ("inconclusive", 4)


@pytest.mark.parametrize("column", ["study", "case", "specimen_no"])
def test_cohort_column_does_not_become_the_unit(make_study, find_alarms, column):
    def add_cohort(photo):
        photo.row = {"hospital": "AB"[int(photo.has_cue)], column: f"c{photo.index // 100}"}

    findings = find_alarms(make_study(add_cohort), group_pattern=r"\w+")
    assert [finding.cue for finding in findings] == ["hospital"]


def test_legitimate_cue_does_not_absorb_a_leak(make_study, find_alarms):
    def add_columns(photo):
        photo.row = {"psa": photo.is_sick * 9 + photo.rng.random(), "clinic": "AB"[photo.is_sick]}

    root = make_study(add_columns, count=120)
    assert [f.cue for f in find_alarms(root, legitimate={"psa": "an input"})] == ["clinic"]


@pytest.mark.parametrize("options", [{"legitimate": {"colr": "ripeness"}}, {"irrelevant": "colr"}])
def test_declared_key_must_name_a_cue(make_study, options):
    with pytest.raises(shortcut.InputError, match=r"'colr' under .* Did you mean 'colour'"):
        shortcut.audit(make_study(count=20), quick=True, **options)


@pytest.mark.parametrize("training_rule", [lambda p: not p.is_sick, lambda p: p.rng.random() < 0.5])
def test_cue_reversed_or_confined_to_one_split_is_found(make_study, find_alarms, training_rule):
    def set_camera(photo):
        photo.split = "test" if photo.index // 2 % 2 else "train"
        is_second = photo.is_sick if photo.split == "test" else training_rule(photo)
        photo.exif[Base.Model] = f"Model {int(is_second)}"

    (finding,) = find_alarms(make_study(set_camera))
    assert (finding.cue, finding.severity) == ("camera", "leak")
    assert " split" in finding.summary
    assert finding.evidence[0].startswith("By comparison")


def test_rare_exclusive_cue_is_a_suspect(make_study, find_alarms):
    def set_camera(photo):
        photo.exif[Base.Model] = "Rare" if photo.is_sick and photo.index < 70 else "Usual"

    (finding,) = find_alarms(make_study(set_camera, count=1000))
    assert (finding.cue, finding.severity, len(finding.images)) == ("camera", "suspect", 35)


def test_exposure_is_a_suspect_at_most(make_study, find_alarms):
    def set_exposure(photo):
        photo.exif.get_ifd(IFD.Exif)[Base.ExposureTime] = 0.02 if photo.is_sick else 0.005

    (finding,) = find_alarms(make_study(set_exposure, count=100))
    assert (finding.cue, finding.severity) == ("exposure_time", "suspect")


def test_five_capture_times_rule_nothing_out(make_study):
    report = shortcut.audit(
        make_study(lambda photo: photo.index < 5 and set_time(photo)), quick=True
    )
    status = get_status(report, "capture_time")
    assert status.status == "skipped"
    assert "5 independent subjects" in status.reason


def test_unique_ids_with_one_blank_are_no_patient_ids(make_study):
    root = make_study(lambda photo: photo.row.update(patient_id=photo.index or ""), count=200)
    report = shortcut.audit(root, quick=True)
    assert not report.dataset.has_patient_ids
    assert get_status(report, "group_overlap").status == "skipped"


def test_renaming_the_files_changes_no_statistic(make_study):
    def darken_photo(photo):
        photo.image = photo.image.point(lambda level: level - 4 * photo.is_sick)

    root = make_study(darken_photo)
    before = shortcut.audit(root, quick=True)
    for path in list(root.rglob("*.jpg")):
        path.rename(path.with_stem(path.stem[::-1]))
    after = shortcut.audit(root, quick=True)
    assert [f.effect for f in after.findings] == [f.effect for f in before.findings] != []
