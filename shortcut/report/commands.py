"""Command lines that continue from an audit, and the settings.yaml that they pass."""

import shlex
from pathlib import Path
from typing import Any

import yaml

from shortcut.config import Settings
from shortcut.report.contents import ReportContents

SETTINGS_FILE = "settings.yaml"
_MODE_OPTIONS = {"quick": ["--quick"], "thorough": ["--thorough"]}


def select_changed_settings(report: ReportContents) -> dict[str, Any]:
    """Return the settings that differ from their defaults, with absolute paths."""
    settings = Settings.model_validate(report.settings)
    return _convert_paths(settings.model_dump(exclude_defaults=True))


def format_settings_file(report: ReportContents) -> str:
    """Return a config that repeats the audit in any `mode`, or "" if the defaults do that."""
    settings = select_changed_settings(report)
    settings.pop("mode", None)
    return yaml.safe_dump(settings, allow_unicode=True, sort_keys=False) if settings else ""


def create_commands(report: ReportContents, directory: Path) -> dict[str, str]:
    """Return command lines by purpose, for an audit that is saved in `directory`."""
    config, content = directory / SETTINGS_FILE, format_settings_file(report)
    has_config = content and config.is_file() and config.read_bytes() == content.encode()
    data = [report.dataset.root, *(["--config", config] if has_config else [])]
    audit = ["audit", *data, "-o", directory]
    commands = {
        "audit": [*audit, *_MODE_OPTIONS.get(report.settings.get("mode", ""), [])],
        "full audit": audit,
        "fix": ["fix", directory, "-o", "repaired"],
        "split": ["split", *data, "--related", directory, "-o", "splits.csv"],
    }
    # A model that was passed as a Python object cannot be named on the command line.
    if report.assessment and (report.assessment.is_baseline or report.settings.get("model")):
        commands["saliency"] = ["saliency", *data, "-o", directory]
    return {name: shlex.join(["shortcut", *map(str, words)]) for name, words in commands.items()}


def _convert_paths(value: Any) -> Any:
    """Return `value` as plain data. A path that does not exist may be a keyword, such as "none"."""
    if isinstance(value, dict):
        return {key: _convert_paths(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return list(map(_convert_paths, value))
    if isinstance(value, Path):
        file = value.parent / value.name.partition(":")[0]  # a model may be "file.py:function"
        return str(value.absolute() if value.exists() or file.is_file() else value)
    return value
