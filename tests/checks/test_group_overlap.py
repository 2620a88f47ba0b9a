import shlex

import numpy as np
from PIL import Image

import shortcut


def get_status(report):
    return next(check for check in report.checks if check.name == "group_overlap")


def split_by_image(photo):
    photo.split = "test" if photo.index % 4 == 0 else "train"


def test_shared_patients_are_found_whatever_their_spelling(make_study):
    def add_fault(photo):
        photo.row = {"patient_id": f"{photo.patient:03}"}
        if photo.index == 9:
            photo.split, photo.row = "test", {"patient_id": "2.0"}

    report = shortcut.audit(make_study(add_fault, count=80, per_patient=4), quick=True)
    leak, note = report.findings
    assert (leak.kind, leak.severity, len(leak.images)) == ("group_overlap", "leak", 4)
    assert note.cue == "ID spellings"


def test_blank_ids_are_counted_and_are_not_one_patient(make_study):
    def add_fault(photo):
        photo.row = {"patient_id": photo.patient if photo.index % 10 else ""}

    report = shortcut.audit(make_study(add_fault, count=80, per_patient=4), quick=True)
    assert [(f.severity, len(f.images)) for f in report.findings] == [("note", 8)]
    assert "8 images have no ID" in get_status(report).reason


def test_no_ids_or_an_id_per_image_is_no_pass(make_study):
    unique = make_study(
        lambda photo: photo.row.update(patient_id=photo.index), count=40, name="unique"
    )
    for root in (make_study(count=40), unique):
        assert get_status(shortcut.audit(root, quick=True)).status == "skipped"


def test_a_guessed_id_is_a_leak_when_the_pixels_agree(make_study, find_alarms):
    def add_fault(photo):
        split_by_image(photo)
        own = np.random.default_rng(photo.patient).integers(60, 200, (8, 8, 3), dtype=np.uint8)
        look = Image.fromarray(own).resize((48, 48), Image.Resampling.BICUBIC)
        photo.image = Image.blend(photo.image, look, 0.55)
        photo.name = f"{photo.patient:05}_{photo.index % 4}.jpg"

    root = make_study(add_fault, count=160, per_patient=4)
    [finding] = find_alarms(root)
    assert (finding.kind, finding.severity) == ("group_overlap", "leak")
    _, pattern = shlex.split(finding.remedy.split("`")[1])
    assert shortcut.load(root, group_pattern=pattern).images["group"].nunique() == 40


def test_a_guessed_id_is_a_suspect_at_most_when_they_do_not(make_study, find_alarms):
    def add_fault(photo):
        split_by_image(photo)
        photo.name = f"person{photo.patient}_{photo.index}.jpg"

    [finding] = find_alarms(make_study(add_fault, count=160, per_patient=4))
    assert finding.severity == "suspect"
    assert r"--group-pattern '(person\d+)'" in finding.remedy


def test_an_unconfirmed_guess_beside_declared_ids_is_a_note(make_study):
    def add_fault(photo):
        photo.row = {"patient_id": photo.patient}
        photo.name = f"case{photo.patient % 10}_{photo.index}.jpg"

    report = shortcut.audit(make_study(add_fault, count=160, per_patient=4), quick=True)
    assert [f.severity for f in report.findings if f.kind == "group_overlap"] == ["note"]


def test_numbering_that_restarts_in_each_split_is_no_id(make_study, find_alarms):
    def add_fault(photo):
        photo.split = ("train", "test")[photo.index // 80]
        photo.name = f"{photo.label}_{photo.index % 80}.jpg"

    assert find_alarms(make_study(add_fault, count=160)) == []


def test_nih_overlap_is_found_and_kermanys_person_is_no_leak(real_data, find_alarms):
    def get_severities(name):
        return [f.severity for f in find_alarms(real_data / name) if f.kind == "group_overlap"]

    assert get_severities("nih") == ["leak"]
    assert "leak" not in get_severities("kermany")
