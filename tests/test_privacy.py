"""Table cells reach an audit's outputs only if a finding needs them and they identify nobody."""

import pytest

import shortcut


def read_outputs(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("column", "create_cell"),
    [
        ("who", lambda p: f"Qwertz Zyx{'abcdefgh'[p.index % 8]}"),
        ("Nachn", lambda p: f"Qwertz{p.index % 2}{chr(97 + p.index // 8)}"),
        ("seen_by", lambda p: f"qwertz{'ab'[p.is_sick]}"),
        ("x1", lambda p: f"lesion was excised by qwertz {p.is_sick}"),
        ("geb", lambda p: f"{1931 + 40 * p.is_sick + p.index % 3}-03-17"),
        ("contact2", lambda p: 5550123400 + 1000000 * p.is_sick + p.index % 6),
    ],
    ids=["full name", "surname", "staff", "free text", "birth date", "phone number"],
)
def test_identifying_cells_predict_the_label_but_are_not_shown(
    make_study, tmp_path, column, create_cell
):
    cells = set()

    def add_column(photo):
        photo.row = {column: create_cell(photo)}
        cells.add(str(photo.row[column]))

    root = make_study(add_column, count=160)
    report = shortcut.audit(root, output=tmp_path / "out", quick=True, label="folder")
    outputs = read_outputs(tmp_path / "out")
    assert [cell for cell in cells if cell.encode() in outputs] == []
    assert column == "Nachn" or any(column in finding.cue for finding in report.findings)


def test_only_the_columns_of_findings_are_exported(make_study):
    def add_columns(photo):
        hospital = "St Mary" if photo.has_cue else "Royal Free"
        photo.row = {"hospital": hospital, "sex": photo.rng.choice(["female", "male"])}

    report = shortcut.audit(make_study(add_columns), quick=True)
    assert "St Mary" in report.findings[0].summary
    assert set(report.images["hospital"]) == {"St Mary", "Royal Free"}
    assert "sex" not in report.images
