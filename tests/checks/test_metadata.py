from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

import shortcut

START = datetime(2024, 1, 1)


def set_capture_time(photo, time):
    photo.exif.get_ifd(0x8769)[0x9003] = f"{time:%Y:%m:%d %H:%M:%S}"


def draw_time(photo):
    return START + timedelta(hours=photo.rng.uniform(0, 24 * 364))


def add_unrelated_metadata(photo):
    """Plenty of metadata, clustered by patient and unrelated to the label."""
    patient_rng = np.random.default_rng(photo.patient)
    set_capture_time(photo, START + timedelta(hours=patient_rng.uniform(0, 9000)))
    photo.exif[0x0110] = f"Model {patient_rng.integers(3)}"
    photo.quality = int(patient_rng.choice([80, 90]))
    photo.row = {
        "patient_id": photo.patient,
        "age": patient_rng.integers(20, 80),
        "sex": patient_rng.integers(2),
    }


def add_second_camera(photo):
    photo.exif[0x0110] = "Field cam" if photo.has_cue else "Lab cam"
    if photo.has_cue:
        photo.image, photo.quality = photo.image.resize((64, 56)), 70


def test_clean_data_is_silent(make_study, find_alarms):
    assert find_alarms(make_study(add_unrelated_metadata, per_patient=5)) == []


def test_a_second_camera_is_one_finding_with_all_its_traces(make_study, find_alarms):
    [finding] = find_alarms(make_study(add_second_camera))
    assert (finding.kind, finding.cue, finding.severity) == ("acquisition", "camera", "leak")
    assert "Field cam" in finding.summary
    assert "size" in " ".join(finding.evidence)
    assert "JPEG" in " ".join(finding.evidence)


def test_independent_causes_stay_apart(make_study, find_alarms):
    def add_fault(photo):
        add_second_camera(photo)
        night = photo.rng.random() < (0.7 if photo.is_sick else 0.1)
        set_capture_time(photo, draw_time(photo).replace(hour=23 if night else 11))

    assert sorted(finding.cue for finding in find_alarms(make_study(add_fault))) == [
        "camera",
        "hour",
    ]


@pytest.mark.parametrize(
    ("cue", "change"),
    [
        ("jpeg_tables", lambda photo: setattr(photo, "quality", 88)),
        ("format", lambda photo: setattr(photo, "name", photo.name.replace(".jpg", ".png"))),
        ("mode", lambda photo: setattr(photo, "image", photo.image.convert("L"))),
        ("software", lambda photo: photo.exif.update({0x0131: "Editor 2"})),
        ("exposure_time is missing", lambda p: p.exif.get_ifd(0x8769).update({0x829A: 0.01})),
    ],
)
def test_header_fields(make_study, find_alarms, cue, change):
    [finding] = find_alarms(make_study(lambda photo: photo.has_cue and change(photo)))
    assert (finding.kind, finding.cue) == ("acquisition", cue)


def add_noise(photo):
    noise = photo.rng.normal(0, 12, (48, 48, 1))
    return Image.fromarray((np.asarray(photo.image) + noise).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("cues", "change"),
    [
        ({"brightness"}, lambda photo: photo.image.point(lambda level: level + 30)),
        ({"colour"}, lambda photo: ImageEnhance.Color(photo.image).enhance(0.4)),
        ({"noise", "sharpness"}, add_noise),
        ({"sharpness", "contrast"}, lambda photo: photo.image.filter(ImageFilter.GaussianBlur(2))),
    ],
)
def test_pixel_statistics_are_one_suspect(make_study, find_alarms, cues, change):
    [finding] = find_alarms(
        make_study(lambda photo: photo.has_cue and setattr(photo, "image", change(photo)))
    )
    assert (finding.kind, finding.severity) == ("image_statistics", "suspect")
    assert finding.cue in cues


def test_night_photos_are_one_finding_that_the_pixels_give_away(make_study, find_alarms):
    def add_fault(photo):
        hour = photo.rng.integers(22, 27) % 24 if photo.has_cue else photo.rng.integers(7, 19)
        set_capture_time(photo, draw_time(photo).replace(hour=int(hour)))
        photo.image = photo.image.point(lambda level: level - 40 * photo.has_cue)

    [finding] = find_alarms(make_study(add_fault))
    assert (finding.cue, finding.also) == ("hour", ("image_statistics",))
    assert "visible in the pixels" in finding.evidence[-1]


def test_another_period_in_file_names(make_study, find_alarms):
    def add_fault(photo):
        time = draw_time(photo) + timedelta(days=400 * photo.has_cue)
        photo.name = f"IMG_{time:%Y%m%d_%H%M%S}.jpg"

    [finding] = find_alarms(make_study(add_fault))
    assert (finding.kind, finding.cue) == ("capture_time", "date")
    assert "was not detected in" in finding.evidence[-1]


def test_a_weekday_in_a_table(make_study, find_alarms):
    def add_fault(photo):
        day = 5 if photo.has_cue else photo.rng.integers(5)
        days = 7 * photo.rng.integers(50) + day
        photo.row = {"visit_date": f"{START + timedelta(days=int(days)):%Y-%m-%d}"}

    [finding] = find_alarms(make_study(add_fault))
    assert finding.cue.startswith("weekday")
    assert "Saturday" in finding.summary


def test_columns_blanks_and_what_is_set_exclusion(make_study):
    def add_fault(photo):
        photo.row = {
            "row": photo.index,
            "hospital": "North" if photo.has_cue else photo.rng.choice(["East", "West"]),
            "biopsy_mm": photo.rng.integers(9)
            if photo.rng.random() < 0.1 + 0.7 * photo.is_sick
            else "",
            "age": photo.rng.normal(50 + 15 * photo.is_sick, 10),
            "anatom_site": photo.rng.choice(["arm", "back"]),
            "source_file": f"old/{photo.label}/{photo.index}.tif",
            "is_sick": int(photo.is_sick),
        }

    report = shortcut.audit(make_study(add_fault), quick=True, label="folder")
    severities = {finding.cue: finding.severity for finding in report.findings}
    assert severities == {"hospital": "leak", "biopsy_mm is blank": "leak", "age": "suspect"}
    [coverage] = [check.reason for check in report.checks if check.name == "column"]
    for exclusion in ("row (names rows)", "source_file (restates", "is_sick (restates"):
        assert exclusion in coverage


def test_two_columns_that_leak_only_together(make_study, find_alarms):
    def add_fault(photo):
        start = photo.rng.integers(1990, 2020)
        months = 12 * (2024 - start) - photo.is_sick * photo.rng.integers(12, 40)
        photo.row = {"start_year": start, "duration_months": months}

    [finding] = find_alarms(make_study(add_fault))
    assert finding.cue == "start_year + duration_months"


def test_a_column_that_coincides_with_the_class_is_no_restatement(make_study, find_alarms):
    [finding] = find_alarms(
        make_study(lambda photo: photo.row.update(site="AB"[photo.is_sick]), count=80)
    )
    assert (finding.cue, finding.severity) == ("site", "leak")


def test_declarations(make_study, find_alarms):
    def add_fault(photo):
        add_second_camera(photo)
        photo.row = {"age": photo.rng.normal(50 + 15 * photo.is_sick, 10)}

    root = make_study(add_fault)
    assert [f.cue for f in find_alarms(root, legitimate={"acquisition": "by design"})] == ["age"]
    assert {f.severity for f in find_alarms(root, irrelevant=["age"])} == {"leak"}
    report = shortcut.audit(root, quick=True, legitimate={"age": "a known risk"})
    assert [f.severity for f in report.findings if "a known risk" in f.summary] == ["note"]


def test_a_test_set_resized_apart(make_study, find_alarms):
    def add_fault(photo):
        if photo.split == "test":
            photo.image = photo.image.resize((40, 40))

    [finding] = find_alarms(make_study(add_fault))
    assert (finding.kind, finding.cue) == ("shift", "size")


def test_another_class_mix_in_the_test_set_is_no_shift(make_study, find_alarms):
    def add_fault(photo):
        photo.split = "test" if photo.rng.random() < 0.1 + 0.5 * photo.is_sick else "train"
        photo.image = photo.image.point(lambda level: level + 30 * photo.is_sick)

    assert [finding.kind for finding in find_alarms(make_study(add_fault))] == ["image_statistics"]


def test_a_telling_cue_that_deployment_lacks(make_study, find_alarms):
    def make_lab_photo(photo):
        photo.split, photo.label, photo.has_cue = "", "", False
        add_second_camera(photo)

    root = make_study(add_second_camera)
    findings = find_alarms(root, deploy=make_study(make_lab_photo, count=150, name="field"))
    [shift] = [finding for finding in findings if finding.kind == "shift"]
    assert (shift.cue, shift.severity) == ("camera", "leak")
    assert "0% of deployment" in shift.summary
    alike = make_study(add_second_camera, count=150, name="alike")
    assert [finding.kind for finding in find_alarms(root, deploy=alike)] == ["acquisition"]


def test_time_order(make_study, find_alarms):
    def order_in_time(photo):
        set_capture_time(photo, draw_time(photo) + timedelta(days=400 * (photo.split == "test")))

    assert find_alarms(make_study(order_in_time, count=60, name="ordered"), time_matters=True) == []
    mixed = make_study(lambda photo: set_capture_time(photo, draw_time(photo)), count=60)
    assert find_alarms(mixed) == []
    assert [finding.kind for finding in find_alarms(mixed, time_matters=True)] == ["time_order"]


def test_pictures_after_the_outcome(make_study, find_alarms):
    def add_fault(photo):
        set_capture_time(photo, datetime(2024, 3, 20 if photo.index < 5 else 15, 14))
        photo.row = {"diagnosed": "2024-03-15"}

    [finding] = find_alarms(make_study(add_fault, count=60), outcome_time="diagnosed")
    assert (finding.kind, len(finding.images)) == ("time_order", 5)


def test_too_few_patients_is_no_pass(make_study):
    root = make_study(
        lambda photo: photo.row.update(patient_id=photo.patient), count=60, per_patient=10
    )
    checks = {check.name: check for check in shortcut.audit(root, quick=True).checks}
    assert checks["image_statistics"].status == "skipped"
    assert "too small" in checks["image_statistics"].reason
