"""Cues and checks that users pass to `shortcut.audit`."""

import numpy as np
import pytest
from PIL import ImageDraw

import shortcut
from shortcut.checks import CheckResult, CheckSpec, RowFinding


def add_glare(photo):
    if photo.has_cue:
        x, y = photo.rng.integers(4, 40, 2).tolist()
        ImageDraw.Draw(photo.image).rectangle((x, y, x + 3, y + 3), "white")


@pytest.mark.parametrize(
    "measure_glare",
    [
        lambda image: image.min(axis=2).max() > 230,
        lambda image: image.min(axis=2).max(),
        lambda image: "glossy" if image.min(axis=2).max() > 230 else "matte",
        lambda image: np.sort(image.min(axis=2), axis=None)[-4:],
    ],
    ids=["bool", "number", "string", "vector"],
)
def test_custom_cue_fires_on_its_fault_only(make_study, find_alarms, measure_glare):
    cues = {"glare": measure_glare}
    finding, *_ = find_alarms(make_study(add_glare, count=200), cues=cues)
    assert (finding.kind, finding.cue, finding.severity) == ("glare", "glare", "suspect")
    assert find_alarms(make_study(count=200, name="clean"), cues=cues) == []


def test_unmeasured_images_neither_have_nor_lack_the_cue(make_study, find_alarms):
    def measure_glare(image):
        return None if image[0, 0, 0] % 2 else image.min(axis=2).max() > 230

    finding, *_ = find_alarms(make_study(add_glare), cues={"glare": measure_glare})
    assert 150 < len(finding.unmeasured) < 250
    assert set(finding.unmeasured).isdisjoint(finding.images)


def test_custom_check_is_reported_and_stored(make_study, tmp_path):
    def flag_first_image(context):
        texts = {"title": "First", "summary": "The first image.", "remedy": "None."}
        mask = context.paths == min(context.paths)
        return CheckResult([RowFinding(cue="first", severity="leak", mask=mask, **texts)], "All.")

    spec = CheckSpec(name="mine", title="my check", run=flag_first_image, category="distribution")
    shortcut.audit(make_study(count=40), output=tmp_path / "out", quick=True, checks=[spec])
    report = shortcut.Report.open(tmp_path / "out")
    assert [(f.id, f.images) for f in report.findings] == [
        ("mine:first", (min(report.images.path),))
    ]
    assert "my check" in (tmp_path / "out/report.html").read_text().lower()


def test_name_of_a_built_in_check_is_refused(make_study):
    with pytest.raises(shortcut.InputError, match="Two checks or cues are named 'shift'"):
        shortcut.audit(make_study(count=4), cues={"shift": len})
