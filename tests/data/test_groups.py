"""Patient IDs: their sources, placeholders and pseudonyms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortcut.data.columns import split_words
from shortcut.data.loading import load
from shortcut.data.privacy import is_identifying_column
from shortcut.exceptions import InputError
from shortcut.utils.identifiers import normalize_id
from tests.data.replicas import get_load_messages, make_dicom, write_csv, write_files


def write_dicoms(root, headers, seed=0):
    """Write a file per dict of `headers`, in the order of their paths."""
    rng = np.random.default_rng(seed)
    for index, header in enumerate(headers):
        content = make_dicom(rng.integers(256, size=(8, 8), dtype=np.uint8), **header)
        write_files(root, f"{'ab'[2 * index // len(headers)]}/{index:03}.dcm", content=content)
    return root


def get_group_codes(data):
    return pd.factorize(data.images["group"].replace("", None))[0].tolist()


def test_dicom_patient_id_is_the_default_group(tmp_path):
    headers = [{"PatientID": value} for value in ("4400100", "04400100", "4400101", "")]
    data = load(write_dicoms(tmp_path, headers))
    assert get_group_codes(data) == [0, 0, 1, -1] and data.group_columns == ("PatientID",)
    assert data.images["group"].equals(load(tmp_path, group="PatientID").images["group"])
    assert "44001" not in get_load_messages(data) + data.images.to_csv()


def test_equal_ids_of_two_issuers_are_two_patients(tmp_path):
    ids = [("1", "north"), ("1", "south"), ("2", "north"), ("2", "")]
    headers = [{"PatientID": value, "IssuerOfPatientID": issuer} for value, issuer in ids]
    assert get_group_codes(load(write_dicoms(tmp_path, headers))) == [0, 1, 2, 2]


def test_id_column_takes_precedence_over_headers(tmp_path):
    write_dicoms(tmp_path, [{"PatientID": "1"}, {"PatientID": "2"}])
    write_csv(tmp_path, "t.csv", "file,subject_id", "000.dcm,S1", "001.dcm,S1")
    assert load(tmp_path).export_groups().tolist() == ["S1", "S1"]


@pytest.mark.parametrize(
    ("patient_count", "study_count", "is_placeholder"),
    [(1, 1, True), (3, 72, True), (3, 3, False), (12, 72, False)],
)
def test_few_header_ids_over_many_studies_are_blank(
    tmp_path, patient_count, study_count, is_placeholder
):
    headers = [
        {"PatientID": f"H{n % patient_count}", "StudyInstanceUID": f"1.{n % study_count}"}
        for n in range(72)
    ]
    data = load(write_dicoms(tmp_path, headers))
    assert max(get_group_codes(data)) + 1 == (0 if is_placeholder else patient_count)
    assert ("Placeholder IDs" in get_load_messages(data)) == is_placeholder


@pytest.mark.parametrize(
    "placeholder",
    [
        *("-1", "-999.0", "#N/A", "#REF!", "\\N", "--", "XXXX", "n.a.", "Not available", "NO_ID"),
        *("Anonymous", "ANON", "anonymised", "Anonymous^Patient", "De-identified", "[REDACTED]"),
    ],
)
def test_placeholder_is_blank_and_logged(placeholder):
    data = load(pd.DataFrame({"patient_id": ["7", placeholder, placeholder]}))
    assert get_group_codes(data) == [0, -1, -1]
    assert "read as blank: 2" in get_load_messages(data)


@pytest.mark.parametrize(
    "text", ["anon17", "ANON-ab", "X", "0", "999", "NAB", "12E4", "Noid1", "Nina"]
)
def test_id_that_resembles_a_placeholder_is_kept(text):
    assert normalize_id(text) == text.lower()


@pytest.mark.parametrize(("other_id_count", "expected"), [(30, -1), (2, 0)])
def test_sentinel_is_blank_only_if_far_more_frequent_than_other_ids(other_id_count, expected):
    ids = [0] * 40 + [1 + n % other_id_count for n in range(60)]
    assert get_group_codes(load(pd.DataFrame({"patient_id": ids})))[0] == expected


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    identifier=st.from_regex(r"[A-D]{0,2}[1-9][0-9]{0,12}", fullmatch=True),
    template=st.sampled_from(["'{}", '="{}"', "\u200b{}", "{}\u200e", "\ufeff'{} ", "\xa0{}\x00"]),
)
def test_decorations_do_not_change_an_id(identifier, template):
    assert normalize_id(template.format(identifier)) == normalize_id(identifier) != ""


def test_ids_rounded_by_a_spreadsheet_raise():
    with pytest.raises(InputError, match=r"rounded the IDs in 'patient_id'.* in 1 row"):
        load(pd.DataFrame({"patient_id": ["202103041001", "2.02103E+11"]}))
    assert normalize_id("1e+05") == "100000"


def test_unique_ids_with_a_blank_are_one_image_per_group():
    data = load(pd.DataFrame({"patient_id": [*map(str, range(999)), ""]}))
    assert data.one_image_per_group and "proves nothing" in get_load_messages(data)


def test_pseudonyms_depend_on_the_files_and_not_on_the_ids(tmp_path):
    headers = [{"PatientID": value} for value in "1122"]
    first, second = (load(write_dicoms(tmp_path / str(n), headers, seed=n)) for n in range(2))
    assert first.images["group"].equals(second.images["group"])
    assert first.export_groups().nunique() == 2
    assert not set(first.export_groups()) & {*second.export_groups(), *first.images["group"]}
    assert first.take([1]).export_groups()[0] == first.export_groups()[0]


@pytest.mark.parametrize("column", ["MRN", "PatName"])
def test_protected_column_is_exported_independently_of_its_values(column):
    exports = [
        load(pd.DataFrame({"path": list("xyzw"), column: ids}), group=column).export_groups()
        for ids in (["17", "17", "18", ""], ["31", "31", "20", ""])
    ]
    assert exports[0].equals(exports[1]) and exports[0].nunique() == 3 and exports[0][3] == ""


@pytest.mark.parametrize(
    ("names", "has_groups"),
    [
        (["a/1", "a/1", "a/2", "a/2", "b/3", "b/3", "b/4"], True),
        (["a/1", "b/1", "a/2", "b/2"], False),
        (["a/1", "a/1", "a/2", "a/3", "b/4", "b/5"], False),
        (["a/oak1", "a/oak1", "a/oak2", "a/oak3", "b/elm1", "b/elm2"], True),
    ],
    ids=["copies", "reused_across_classes", "reused_without_augmentation", "uploaded_twice"],
)
def test_roboflow_names_are_groups_unless_reused(tmp_path, names, has_groups):
    write_files(tmp_path, *(f"{name}_jpg.rf.{n:032x}.jpg" for n, name in enumerate(names)))
    assert load(tmp_path).images["group"].ne("").all() == has_groups


def test_unmatched_rows_keep_their_split_and_group(tmp_path):
    write_files(tmp_path, "1.png", "2.png", "extra.png")
    rows = "1.png,a,17,train", "2.png,b,18,test", "gone.png,a,17,test"
    write_csv(tmp_path, "t.csv", "file,label,mrn,split", *rows)
    data = load(tmp_path)
    assert data.unmatched.values.tolist() == [
        ["extra.png", "", "", "file without a row"],
        ["gone.png", "test", data.images["group"][0], "row without a file"],
    ]
    assert data.export_groups(data.unmatched["group"])[1] == data.export_groups()[0]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("PatName pt_nm birth_dt BRTHDTC notes clinical_comment gps_lat lat coordinates", True),
        ("lat_view bbox_coordinates long_axis site_name birth_weight pathology", False),
    ],
)
def test_identifying_column_names(names, expected):
    assert {is_identifying_column(split_words(name)) for name in names.split()} == {expected}


def test_metadata_keeps_every_column_as_typed(tmp_path):
    write_files(tmp_path, "1.png", "2.png")
    rows = "1.png,a,Jo Doe,1.50 mm,48.81,2.31", "2.png,b,Al Roe,2 mm,3.5,9.1"
    write_csv(tmp_path, "t.csv", "file,label,PatName,size,lat,lon", *rows)
    data = load(tmp_path)
    assert data.metadata.values.tolist() == [row.split(",") for row in rows]
    assert data.columns.values.tolist() == [["1.50", "area-1"], ["2", "area-2"]]
    assert data.roles["path"] == ("file",) and data.roles["label"] == ("label",)
