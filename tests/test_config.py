import re
from pathlib import Path

import pytest

from shortcut.config import Settings, resolve_settings
from shortcut.exceptions import InputError


@pytest.fixture
def config(tmp_path):
    def written(text, encoding="utf-8"):
        (tmp_path / "c.yaml").write_text(text, encoding)
        return tmp_path / "c.yaml"

    return written


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_values_stay_as_typed(config, encoding):
    text = "label: No\ngroup: [007, b]\nFail-On: never\nseed: 3\ntime_matters: yes\nmasks:\n"
    assert resolve_settings(config(text, encoding)) == Settings(
        label=("No",), group=("007", "b"), fail_on="never", seed=3, time_matters=True
    )


def test_options_override_the_file(config):
    path = config("seed: 1\nlabel: dx\ngroup: patient")
    settings = resolve_settings(
        path, seed=0, label=None, table=[], group_pattern=re.compile(r"\d+")
    )
    assert settings == Settings(seed=0, label=("dx",), group_pattern=r"\d+")


def test_paths_are_found_beside_the_config(config, tmp_path):
    (tmp_path / "here.csv").touch()
    tables = resolve_settings(config("table: [here.csv, in\\data.csv]")).table
    assert tables == (tmp_path / "here.csv", Path("in/data.csv"))


def test_saved_settings_load_again():
    settings = resolve_settings(
        table="a.csv", split_lists={"test": "t.txt"}, legitimate={"age": "known"}
    )
    assert resolve_settings(**settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lable: dx", "Unknown setting 'lable' in .*c.yaml. Did you mean 'label'?"),
        ("fail_on: leaks", "cannot be 'leaks'.*Did you mean 'leak'?"),
        ("seed: -1", "'seed' .* cannot be '-1'"),
        ("group_pattern: '('", "not a regular expression"),
        ('group_pattern: "\\d"', "line 1.*single quotes"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("group:\n\t- a", "line 2"),
        ("label = dx", "'key: value'"),
        ("legitimate: [age]", "needs a reason"),
    ],
)
def test_faults_give_one_line(config, text, message):
    with pytest.raises(InputError, match=message) as caught:
        resolve_settings(config(text))
    assert "\n" not in str(caught.value)


def test_every_setting_is_documented():
    page = (Path(__file__).parents[1] / "docs/configuration.md").read_text()
    missing = [key for key in Settings.model_fields if not re.search(rf"(?m)^\|[^|]*`{key}`", page)]
    assert missing == []
