import json
import subprocess
import sys

import pandas as pd
import pytest
from PIL.TiffImagePlugin import IFDRational

import shortcut
from shortcut.cli.main import main


@pytest.fixture
def run_cli(capsys, monkeypatch):
    monkeypatch.setenv("LINES", "60")
    monkeypatch.setenv("COLUMNS", "200")

    def call_main(*words):
        code = main([str(word) for word in words])
        return code, *capsys.readouterr()

    return call_main


def split_by_image(photo):
    photo.split = "test" if photo.index % 4 == 0 else "train"
    photo.row = {"patient_id": photo.patient}


def test_audit_writes_four_files_and_exits_by_severity(make_study, tmp_path, run_cli):
    root, out = make_study(split_by_image, count=40, per_patient=4), tmp_path / "out"
    code, text, _ = run_cli("audit", root, "-o", out, "--quick", "--seed", 3)
    assert code == 1
    assert "patient_id" in text
    assert "LEAK" in text
    stored = json.loads((out / "report.json").read_text())
    assert stored["format"] == 2
    assert stored["settings"]["seed"] == 3
    assert stored["dataset"]["splits"] == {"train": 30, "test": 10}
    assert stored["dataset"]["groups"] == 10
    assert list(pd.read_csv(out / "images.csv"))[:4] == ["path", "label", "split", "group"]
    assert list(pd.read_csv(out / "pairs.csv"))[:4] == ["a", "b", "relation", "score"]
    assert stored["findings"][0]["title"] in (out / "report.html").read_text()
    assert shortcut.Report.open(out).findings[0].kind == "group_overlap"
    assert run_cli("audit", root, "-o", out, "--quick", "--fail-on", "never")[0] == 0


def test_split_mends_what_verify_refuses(make_study, tmp_path, run_cli):
    root, splits = make_study(split_by_image, count=80, per_patient=4), tmp_path / "splits.csv"
    assert run_cli("verify", root)[0] == 1
    assert run_cli("split", root, "-o", splits, "--quick")[0] == 0
    assert list(pd.read_csv(splits)) == ["path", "label", "group", "split"]
    assert run_cli("verify", splits)[0] == 0


def test_split_keeps_copies_together_without_ids(make_study):
    root = make_study(count=60)
    for path in list(root.rglob("*.jpg")):
        path.with_name(f"copy of {path.name}").write_bytes(path.read_bytes())
    with pytest.warns(UserWarning, match="no patient IDs"):
        images = shortcut.split(root, quick=True).images
    assert images.groupby(images["path"].str.replace("copy of ", ""))["split"].nunique().max() == 1


def test_bad_input_is_one_line_and_exit_2(make_study, tmp_path, run_cli):
    root, out = make_study(split_by_image, count=20), tmp_path / "out"
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").write_text("")
    (tmp_path / "bad.yaml").write_text("sed: 1")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/images.csv").write_text("precious")
    cases = {
        "No images": ["audit", tmp_path / "empty", "-o", out],
        "class": ["train", make_study(count=8, classes=("sick",), name="one"), "-o", out],
        "nope": ["audit", root, "-o", out, "--group", "nope"],
        "Cannot write": ["audit", root, "-o", tmp_path / "file/out"],
        "dataset itself": ["audit", root, "-o", root],
        "not from an audit": ["audit", root, "-o", tmp_path / "mine"],
        "'seed'": ["audit", root, "-o", out, "--config", tmp_path / "bad.yaml"],
        "--help": ["audit", root],
        "never changed": ["split", root / "table.csv", "-o", root / "table.csv"],
        "--group": ["verify", root, "--table", "none"],
        "report.json": ["fix", tmp_path / "empty", "-o", out],
    }
    for cause, words in cases.items():
        code, _, error = run_cli(*words)
        assert (code, error.count("\n")) == (2, 1), error
        assert cause in error


def test_a_crashed_check_is_no_pass(make_study, tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr("shortcut.checks.column.classify_columns", lambda *_: 1 / 0)
    assert run_cli("audit", make_study(count=20), "-o", tmp_path / "out", "--quick")[0] == 3
    checks = {check.name: check for check in shortcut.Report.open(tmp_path / "out").checks}
    assert checks["column"].status == "error"
    assert checks["acquisition"].status == "ran"


def test_without_weights_it_stops_and_names_the_ways_out(make_study, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no models"))
    command = [
        sys.executable,
        "-m",
        "shortcut",
        "audit",
        make_study(count=20),
        "-o",
        tmp_path / "out",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert "--quick" in line
    assert "--weights" in line


def test_users_text_stays_text_and_private_fields_stay_out(make_study, tmp_path, run_cli):
    def add_fault(photo):
        photo.label = "[red]" if photo.is_sick else "=1+1"
        photo.name = f"<script>alert({photo.index}).jpg"
        photo.exif[0x0110] = "<script>x" if photo.is_sick else "\x1b[2J"
        photo.exif[0x013B] = "Grace Hopper"
        position = tuple(map(IFDRational, (48, 51, 29)))
        photo.exif.get_ifd(0x8825).update({1: "N", 2: position, 3: "E", 4: position})
        photo.row = {"patient_name": f"Ada Lovelace {photo.index}", "birth_date": "1815-12-10"}

    out = tmp_path / "out"
    code, text, _ = run_cli("audit", make_study(add_fault, count=80), "-o", out, "--quick")
    assert code == 1
    assert "[red]" in text
    assert "\x1b" not in text
    assert "<script>x" not in (out / "report.html").read_text()
    assert "<script>alert" not in (out / "report.html").read_text()
    assert not pd.read_csv(out / "images.csv")["label"].str.startswith("=").any()
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    for private in ("Hopper", "Lovelace", "1815-12", "48.858"):
        assert private.encode() not in written + text.encode()


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from shortcut.cli.main import main; main([]);"
        "sys.exit(bool({'numpy', 'pandas', 'rich', 'pydantic'} & set(sys.modules)))"
    )
    assert "audit" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_the_demo_shows_its_faults_and_fix_removes_those_it_can(tmp_path, run_cli):
    code, text, _ = run_cli("demo", "-o", tmp_path)
    assert code == 0
    assert "report.html" in text
    report = shortcut.Report.open(tmp_path)
    leaks = {(f.kind, f.cue) for f in report.findings if f.severity == "leak"}
    assert leaks == {("group_overlap", "patient"), ("artifact", "ruler"), ("capture_time", "hour")}
    assert report.assessment.expected.value < report.assessment.reported.value

    assert run_cli("fix", tmp_path, "-o", tmp_path / "repaired")[0] == 0
    after = shortcut.Report.open(tmp_path / "repaired/.audit")
    assert {f.kind for f in after.findings if f.severity == "leak"} <= {"capture_time"}
