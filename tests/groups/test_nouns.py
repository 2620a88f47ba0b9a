from dataclasses import replace

import pandas as pd
import pytest

import shortcut
from shortcut.groups.nouns import get_group_noun

TABLE = pd.DataFrame({"path": [f"{name}.png" for name in "wxyz"], "label": list("abab")})


@pytest.mark.parametrize(
    ("column", "expected"),
    [("PatientID", "patient"), ("lesion_id", "lesion"), ("street", "group"), ("clip", "clip")],
)
def test_the_noun_follows_the_group_column(column, expected):
    data = shortcut.load(TABLE.assign(**{column: ["k1", "k1", "k2", "k2"]}), group=column)
    assert get_group_noun(data) == expected


@pytest.mark.parametrize(
    ("sequence", "expected"), [("a.mp4", "clip"), ("a.nii.gz", "volume"), ("", "subject")]
)
def test_without_ids_the_noun_follows_the_file_format(sequence, expected):
    data = shortcut.load(TABLE)
    images = data.images.assign(sequence=sequence, group=sequence)
    assert get_group_noun(replace(data, images=images)) == expected
