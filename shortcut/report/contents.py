"""The fields of report.json, and the verdict that follows from them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from shortcut.exceptions import InputError
from shortcut.report.verdict import Verdict, compute_exit_code, compute_verdict
from shortcut.schema import Assessment, CheckStatus, DatasetSummary, Finding
from shortcut.schema.review import ReviewSummary

FORMAT = 2
REPORT_FILE = "report.json"


@dataclass(frozen=True, kw_only=True)
class ReportContents:
    """Everything that report.json holds. Renderers need nothing else of a Report."""

    format: int = FORMAT
    dataset: DatasetSummary
    checks: tuple[CheckStatus, ...]
    findings: tuple[Finding, ...]
    assessment: Assessment | None
    settings: dict[str, Any]
    versions: dict[str, str]
    review: ReviewSummary | None = None

    @property
    def is_quick(self) -> bool:
        return self.settings.get("mode") == "quick"

    @property
    def verdict(self) -> Verdict:
        """One of "leak", "inconclusive", "suspect", "partial" and "clean"."""
        return compute_verdict(self.findings, self.checks, self.dataset, self.is_quick)

    def exit_code(self, fail_on: str | None = None) -> int:
        """Return 3 if a check crashed, 1 for a finding that fails, 4 if inconclusive, or else 0.

        `fail_on` is "leak", "suspect" or "never". By default it is the audit's setting.
        """
        return compute_exit_code(self.verdict, self.checks, fail_on or self.settings["fail_on"])


def format_contents(report: ReportContents) -> str:
    """Return the text of report.json."""
    contents = {"format": report.format, "verdict": report.verdict}
    return json.dumps(contents | TypeAdapter(ReportContents).dump_python(report), indent=1)


def read_contents(directory: Path) -> ReportContents:
    """Return the report.json in `directory`, in the format in which it was written."""
    path = directory / REPORT_FILE
    try:
        text = path.read_bytes()
        is_later_format = json.loads(text)["format"] > FORMAT
        if not is_later_format:
            return TypeAdapter(ReportContents).validate_json(text)
    except OSError as error:
        raise InputError(f"{directory} holds no {REPORT_FILE}: run `shortcut audit`.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a report written by shortcut.") from error
    raise InputError(f"{path} comes from a later release of shortcut: upgrade to it.")
