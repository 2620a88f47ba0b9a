"""The examples in the manual and in docstrings run, and links resolve."""

import doctest
import importlib
import re
import shutil
from pathlib import Path

import pytest

from scripts.api_reference import render_reference
from shortcut.demo.skin import generate_dataset

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("shortcut/**/*.py"))
    if ">>> " in path.read_text()
]


def extract_samples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def demo_images(tmp_path_factory):
    directory = tmp_path_factory.mktemp("docs") / "images"
    generate_dataset(directory, patients=24, side=96)
    return directory


@pytest.fixture
def working_directory(demo_images, tmp_path, monkeypatch):
    shutil.copytree(demo_images, tmp_path / "images")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", list(filter(extract_samples, PAGES)), ids=lambda page: page.name)
def test_samples_run(page, working_directory):
    exec("import shortcut\n" + "\n".join(extract_samples(page)), {})


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_run(name, working_directory):
    module = importlib.import_module(name)
    # getattr resolves lazy imports, which a copy of the module's dict would leave as proxies.
    names = {key: getattr(module, key) for key in list(vars(module))}
    results = doctest.testmod(module, globs=names)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_api_reference_is_current():
    assert (ROOT / "docs/api.md").read_text() == render_reference()
