import csv
import json

import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortcut.exceptions import InputError
from shortcut.io.tables import read_table, write_table
from tests.data.replicas import write_csv, write_files

ROWS = [
    ["file", "patient", "label", "note"],
    ["a.jpg", "007", "None", "Größe, café"],
    ["b.jpg", "7", "NA", ""],
    ["c.jpg", "P1", "x|y", "fine"],
]
EXPECTED_TABLE = pd.DataFrame(ROWS[1:], columns=ROWS[0])


def format_csv(delimiter=",", line_terminator="\n"):
    return EXPECTED_TABLE.to_csv(sep=delimiter, lineterminator="\n", index=False).replace(
        "\n", line_terminator
    )


@pytest.mark.parametrize(
    "content",
    [
        format_csv(";"),
        format_csv("\t"),
        format_csv(line_terminator="\r\n").encode("utf-8-sig"),
        format_csv(line_terminator="\r"),
        format_csv("\t").encode("utf-16"),
        format_csv(";").encode("cp1252"),
        format_csv(line_terminator="\n\n,,,\n"),
        format_csv(line_terminator=",\n"),
        format_csv().replace("\n", ",\n").replace("note,", "note"),
        "Skin study, spring\n\n" + format_csv(),
        "Skin study;;;\n" + format_csv(";"),
        "sep=;\n" + format_csv(";"),
        format_csv().replace("patient,label", " patient , label"),
        format_csv() + "file,patient,label,note\n",
    ],
)
def test_csv_dialects_give_the_same_table(tmp_path, content):
    assert read_table(write_files(tmp_path, "t.csv", content=content) / "t.csv").equals(
        EXPECTED_TABLE
    )


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("t.csv.gz", lambda path: EXPECTED_TABLE.to_csv(path, index=False)),
        ("t.xlsx", lambda path: EXPECTED_TABLE.to_excel(path, index=False, startrow=2, startcol=1)),
        ("t.parquet", lambda path: EXPECTED_TABLE.set_index("file").to_parquet(path)),
        ("t.jsonl", lambda path: EXPECTED_TABLE.to_json(path, orient="records", lines=True)),
        ("t.json", lambda path: EXPECTED_TABLE.to_json(path, orient="records")),
    ],
)
def test_file_formats_give_the_same_table(tmp_path, name, writer):
    writer(tmp_path / name)
    assert read_table(tmp_path / name).equals(EXPECTED_TABLE)


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("utf-16", "Größe"),
        ("cp1252", "Größe, café"),
        ("cp1252", "niño"),
        ("cp1252", "Tromsø"),
        ("cp1252", "5 µm"),
        ("gbk", "良性肿瘤,边界清楚,建议复查"),
        ("gbk", "肺炎"),
    ],
)
def test_encoding_is_detected(tmp_path, encoding, label):
    expected = pd.DataFrame({"file": ["a.jpg", "b.jpg"], "label": label})
    expected.to_csv(tmp_path / "t.csv", index=False, encoding=encoding)
    notes = []
    assert read_table(tmp_path / "t.csv", notes).equals(expected)
    assert ("assumed the encoding" in "".join(notes)) == (encoding != "utf-16")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_only_non_ascii_character_is_decoded_in_last_row_of_large_table(tmp_path, encoding):
    content = "file,scale\n" + "a.jpg,1 mm\n" * 30_000 + "b.jpg,5 µm\n"
    (tmp_path / "t.csv").write_bytes(content.encode(encoding))
    assert read_table(tmp_path / "t.csv")["scale"].iloc[-1] == "5 µm"


def test_typed_cells_become_plain_text(tmp_path):
    typed_table = pd.DataFrame({"id": [7.0, None], "labels": [["a", "b"], []], "n": [2**60 + 1, 2]})
    typed_table.to_parquet(tmp_path / "t.parquet")
    cells = read_table(tmp_path / "t.parquet").values.tolist()
    assert cells == [["7", "a|b", str(2**60 + 1)], ["", "", "2"]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([""], "it is empty"),
        (["a,b", "1,2", "1,2,3", "4,5"], "row 3 has more cells than the header"),
        (["a,b", *["1,2"] * 99, "1,2,3,4,5"], "line 101"),
        (["a,b", '1,"2', "3,4"], "EOF inside string"),
    ],
)
def test_malformed_csv_error_names_the_cause(tmp_path, lines, message):
    with pytest.raises(InputError, match=f"t.csv: .*{message}"):
        read_table(write_csv(tmp_path, "t.csv", *lines))


def test_formulas_are_escaped_on_write(tmp_path):
    cells = ["=1+1", "@a", "-2+3", "+f(x)", "+a|b!c", "-1.5", "+ve", "-/-", "'quoted'"]
    write_table(tmp_path / "t.csv", pd.DataFrame({"=h": cells}))
    written = [row[0] for row in csv.reader((tmp_path / "t.csv").read_text().splitlines())]
    assert written == ["'=h", "'=1+1", "'@a", "'-2+3", "'+f(x)", "'+a|b!c", *cells[5:8], "'quoted'"]


CELL_TEXT = st.text(st.sampled_from("ab1 ,;|\t\n\r\"'=+-@\\.éß漢"), max_size=6)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(CELL_TEXT, CELL_TEXT), min_size=1, max_size=5))
def test_write_and_read_round_trip(tmp_path_factory, rows):
    table = pd.DataFrame([("x.jpg", *row) for row in rows], columns=["path", "label", "group"])
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    write_table(path, table)
    assert read_table(path).values.tolist() == table.values.tolist()


HEADER = "image,label,patient,age"
LINES = [f"im{n}.png,{'ab'[n % 2]},P{n // 2},{40 + n}" for n in range(8)]
CELLS = [line.split(",") for line in LINES]


@pytest.mark.parametrize(
    "lines",
    [
        ["# exported on 1 May, by the clinic, version 2, final", HEADER, *LINES],
        ["# first comment", f"# {HEADER}", *LINES],
        [HEADER, *LINES[:4], "# second batch, reviewed", *LINES[4:], "#end"],
        ["Exported,2021-03-04", "Site,North,Ward,7", "", HEADER, *LINES],
        [",,Subject,", HEADER, *LINES],
        [HEADER, ",,,years", *LINES],
        [HEADER, "File name,Diagnosis (2 classes),Hospital number,Age at visit", *LINES],
        [HEADER, *LINES, "Total,8,,348"],
        [HEADER, *LINES[:4], "Subtotal,,,166", *LINES[4:], "", "Grand Total:,,,348", "Mean,,,43.5"],
        [HEADER, *LINES, ",,,348"],
        [HEADER, *LINES, "Total: 8 images,2 classes,4 patients,"],
        [HEADER, *LINES, "", "(8 rows affected)"],
        [line.replace(",", " ") for line in [HEADER, *LINES]],
        [line.replace(",", "    ") + " " for line in [HEADER, *LINES]],
        ["\ufeff\u200b" + HEADER, *LINES],
    ],
)
def test_titles_comments_units_and_totals_are_not_rows(tmp_path, lines):
    table = read_table(write_csv(tmp_path, "t.csv", *lines))
    assert ",".join(table) == HEADER and table.values.tolist() == CELLS


@pytest.mark.parametrize(
    "line",
    ["#1.png,a,P9,50", "total.png,total,P9,50", "scan,a,,unknown", "im9.png,,,", ",a,P9,50"],
)
@pytest.mark.parametrize("position", [0, 4, 8])
def test_unusual_data_rows_are_kept(tmp_path, line, position):
    lines = [*LINES[:position], line, *LINES[position:]]
    table = read_table(write_csv(tmp_path, "t.csv", HEADER, *lines))
    assert table.values.tolist() == [line.split(",") for line in lines]


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
@pytest.mark.parametrize("title", [[], ["Labels"]])
def test_table_without_header_keeps_its_first_row(tmp_path, delimiter, title):
    notes, lines = [], [line.replace(",", delimiter) for line in LINES]
    table = read_table(write_csv(tmp_path, "t.csv", *title, *lines), notes)
    assert table.values.tolist() == CELLS and table.columns[0] == "column 1"
    assert "no header" in notes[0]


@pytest.mark.parametrize(
    "lines",
    [
        ["patient,label", "Abel,rare", "P1,a", "P2,a", "P3,b"],
        ["x0.png,skin type", "x1.png,a", "x2.png,a", "x3.png,b"],
        ["qZx,cat", "Lmw,dog", "Abb,cat", "kKo,dog"],
    ],
)
def test_atypical_first_row_is_kept(tmp_path, lines):
    table = read_table(write_csv(tmp_path, "t.csv", *lines))
    assert table.values.tolist() == [line.split(",") for line in lines[-4:]]


@pytest.mark.parametrize("header", ["image,0,1,2", "id,2019,2020,2021", "image.path,x1,x2,x3"])
def test_numeric_and_dotted_names_are_a_header(tmp_path, header):
    table = read_table(write_csv(tmp_path, "t.csv", header, "a.png,0,1,0", "b.png,1,0,0"))
    assert ",".join(table) == header and len(table) == 2


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_header_without_row_name_is_aligned(tmp_path, delimiter):
    rows = [HEADER.split(","), *([str(n), *row] for n, row in enumerate(CELLS, 1))]
    lines = [delimiter.join(f'"{cell}"' for cell in row) for row in rows]
    table = read_table(write_csv(tmp_path, "t.txt", *lines))
    assert table[HEADER.split(",")].values.tolist() == CELLS


@pytest.mark.parametrize(
    "lines", [["file name", "cat (1).png", "dog (2).png"], ["patient", "Jo Doe", "Al Roe"]]
)
def test_single_column_is_not_split_at_spaces(tmp_path, lines):
    assert read_table(write_csv(tmp_path, "t.csv", *lines))[lines[0]].tolist() == lines[1:]


@pytest.mark.parametrize("cell", ["x" * 200_000, '"1,2" ' * 40_000], ids=["plain", "quoted"])
def test_long_cell_is_read_exactly(tmp_path, cell):
    expected = EXPECTED_TABLE.assign(note=[cell, "", "x"])
    expected.to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv").equals(expected)


def test_workbook_gives_the_visible_values(tmp_path):
    workbook = openpyxl.Workbook()
    rows = [["Skin study"], ["patient", "file"], ["P1", "a.png"], [None, "b.png"], [7, "c.png"]]
    for row in rows:
        workbook.active.append(row)
    workbook.active.merge_cells("A1:B1")
    workbook.active.merge_cells("A3:A4")
    workbook.create_sheet("legend").append(["a note"])
    draft = workbook.create_sheet("draft")
    draft["F20"], draft["A1"], draft.sheet_state = "x", "x", "hidden"
    workbook.save(tmp_path / "t.xlsx")
    notes = []
    table = read_table(tmp_path / "t.xlsx", notes)
    assert table.values.tolist() == [["P1", "a.png"], ["P1", "b.png"], ["7", "c.png"]]
    assert notes == ["read the sheet 'Sheet', and not 'legend'"]


def test_parquet_integers_with_nulls_are_exact(tmp_path):
    table = pyarrow.table({"id": [2**60 + 1, None], "label": ["a", "b"]})
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["id"].tolist() == [str(2**60 + 1), ""]


def create_label_studio_task(file, *choices):
    result = {"from_name": "choice", "value": {"choices": choices}}
    return {"id": 1, "data": {"image": file}, "annotations": [{"result": [result]}]}


@pytest.mark.parametrize(
    "document",
    [
        {"a.png": "cat", "b.png": "dog"},
        {"a.png": {"label": "cat"}, "b.png": {"label": "dog"}},
        {"cat": ["a.png"], "dog": ["b.png"]},
        {"images": [{"file": "a.png", "label": "cat"}, {"file": "b.png", "label": "dog"}]},
        {"classes": ["dog", "cat"], "labels": {"a.png": 1, "b.png": {"label": 0}}},
        [create_label_studio_task("a.png", "cat"), create_label_studio_task("b.png", "dog")],
    ],
)
def test_json_forms_give_the_same_rows(tmp_path, document):
    (tmp_path / "t.json").write_text(json.dumps(document, indent=1))
    assert read_table(tmp_path / "t.json").values.tolist() == [["a.png", "cat"], ["b.png", "dog"]]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    row_count=st.integers(5, 70),
    delimiter=st.sampled_from(",;\t| "),
    order=st.permutations(range(4)),
    additions=st.sets(st.sampled_from(["title", "header", "units", "total"])),
)
def test_additions_neither_lose_nor_invent_rows(
    tmp_path_factory, row_count, delimiter, order, additions
):
    def format_row(row):
        return delimiter.join(row[index] for index in order)

    rows = [[f"im{n}.png", "ab"[n % 2], f"P{n // 2}", str(40 + n)] for n in range(row_count)]
    lines = ["Study"] * ("title" in additions)
    if "header" in additions:
        lines.append(format_row(HEADER.split(",")))
        lines += [format_row(["(file)", "(text)", "(code)", "(years)"])] * ("units" in additions)
    lines += [*map(format_row, rows), *[f"Total{delimiter}{row_count}"] * ("total" in additions)]
    table = read_table(write_csv(tmp_path_factory.getbasetemp(), "additions.csv", *lines))
    assert table.values.tolist() == [[row[index] for index in order] for row in rows]
