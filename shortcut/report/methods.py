"""methods.md: the methods, counts, settings and versions of one audit."""

import json
import re
from collections import Counter

import pandas as pd

from shortcut.report.commands import select_changed_settings
from shortcut.report.contents import ReportContents
from shortcut.report.summary import group_checks, rank_findings, summarize_report
from shortcut.report.templating import render_template
from shortcut.splits.relations import LIKELY_RELATION
from shortcut.stats.association import AUDIT_ALPHA

METHODS_FILE = "methods.md"
_CODE_OR_SYNTAX = re.compile(r"(`[^`|<]+`)|([\\`*<>\[\]|])")


def render_methods(report: ReportContents, pairs: pd.DataFrame) -> str:
    changed = select_changed_settings(report)
    return render_template(
        "methods.md",
        report=report,
        dataset=report.dataset,
        assessment=report.assessment,
        summary=summarize_report(report),
        checks=group_checks(report),
        findings=rank_findings(report),
        alpha=AUDIT_ALPHA,
        likely_relation=LIKELY_RELATION,
        pair_counts=Counter(pairs.get("relation", ())),
        settings={name: json.dumps(value, ensure_ascii=False) for name, value in changed.items()},
        escape=_escape_markdown,
    )


def _escape_markdown(text: object) -> str:
    """Return `text` on one line, with no Markdown or HTML syntax other than `code`."""
    line = " ".join(str(text).split())
    return _CODE_OR_SYNTAX.sub(lambda match: match[1] or f"\\{match[2]}", line)
