import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
OPTIONAL = {"transformers"}


def list_imported_packages():
    for file in ROOT.glob("shortcut/**/*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_imported_package_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"[\w-]+", line).group() for line in project["dependencies"]}
    provided = {
        package
        for package, names in packages_distributions().items()
        if declared & {name.lower().replace("_", "-") for name in names}
    }
    outside = set(list_imported_packages()) - sys.stdlib_module_names - {"shortcut"}
    assert outside - provided == OPTIONAL
