"""A comparison as rich renderables."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.table import Table

from shortcut.comparison.finding_changes import FindingChange
from shortcut.report.terminal import escape_text

STATE_STYLES = {"leak": "bold red", "suspect": "bold yellow", "note": "dim", "not found": "cyan"}


def render_finding_changes(changes: Sequence[FindingChange]) -> RenderableType:
    """Return a table with the state of each finding before and after."""
    if not changes:
        return escape_text("Neither audit has a finding.")
    table = Table("Finding", "Before", "After", "Change", box=None, pad_edge=False)
    for item in changes:
        states = (escape_text(s, STATE_STYLES.get(s, "")) for s in (item.before, item.after))
        table.add_row(escape_text(item.title), *states, item.change)
    return table
