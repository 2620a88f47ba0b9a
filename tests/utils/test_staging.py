import pytest

from shortcut.utils.staging import stage_directory


@pytest.mark.parametrize("exists", [False, True])
def test_output_appears_only_after_success(tmp_path, exists):
    output = tmp_path / "output"
    if exists:
        output.mkdir()
    with pytest.raises(KeyError), stage_directory(output) as directory:
        (directory / "first").touch()
        raise KeyError
    assert list(tmp_path.rglob("*")) == [output] * exists
    with stage_directory(output) as directory:
        (directory / "second").touch()
    assert sorted(tmp_path.rglob("*")) == [output, output / "second"]


@pytest.mark.parametrize(("second_key", "expected"), [("a" * 32, ["first"]), ("b" * 32, [])])
def test_files_are_kept_only_for_the_same_resume_key(tmp_path, second_key, expected):
    with pytest.raises(KeyError), stage_directory(tmp_path / "output", "a" * 32) as directory:
        (directory / "first").touch()
        raise KeyError
    with stage_directory(tmp_path / "output", second_key):
        pass
    assert [path.name for path in tmp_path.rglob("*")] == ["output", *expected]
