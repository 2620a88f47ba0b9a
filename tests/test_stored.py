"""Audit directories, split files and model directories of earlier releases still work."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import shortcut

STORED = Path(__file__).parent / "stored"
REPORTS = sorted(STORED.glob("*/*/report.json"))


@pytest.fixture(params=sorted(STORED.glob("format-*")), ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def list_lost_values(old, new, path=""):
    """Return the paths of the values in `old` that `new` lacks or changes."""
    if isinstance(old, dict) and isinstance(new, dict):
        children = [(key, value, new.get(key, ...)) for key, value in old.items()]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        children = zip(range(len(old)), old, new, strict=True)
    else:
        return [] if old == new else [path]
    return [lost for key, a, b in children for lost in list_lost_values(a, b, f"{path}/{key}")]


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.parent.name)
def test_report_keeps_every_value(path, tmp_path):
    shortcut.Report.open(path.parent).save(tmp_path)
    saved = json.loads((tmp_path / "report.json").read_text())
    assert list_lost_values(json.loads(path.read_text()), saved) == ["/format"]
    for table in path.parent.glob("*.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / table.name), pd.read_csv(table))


def test_later_format_is_refused(tmp_path):
    later = json.loads(REPORTS[0].read_text()) | {"format": 99}
    (tmp_path / "report.json").write_text(json.dumps(later))
    with pytest.raises(shortcut.InputError, match="later release"):
        shortcut.Report.open(tmp_path)


def test_audit_can_be_repaired(release):
    path = Path("audit/report.json")
    path.write_text(path.read_text().replace('"mode": "default"', '"mode": "quick"'))
    reports = shortcut.Report.open("audit"), shortcut.fix("audit", output="repaired")
    ids = [{finding.id for finding in report.findings} for report in reports]
    assert "group_overlap:patient" in ids[0] - ids[1]


def test_split_file_keeps_its_assignments(release):
    stored = pd.read_csv("splits.csv").set_index("path")["split"].to_dict()
    extended = shortcut.split("images", earlier="splits.csv", seed=5, related=False)
    assert extended.images.set_index("path")["split"].to_dict() == stored


def test_model_can_be_assessed(release):
    assert "test_efficientnet" in shortcut.audit("images", model="model").assessment.model
