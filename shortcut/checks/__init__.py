"""One module per check. `base` defines a check, `registry` lists them, and `runner` runs them."""

from shortcut.checks.base import CheckResult, CheckSkipped, CheckSpec
from shortcut.context import AuditContext
from shortcut.findings.from_associations import create_association_finding
from shortcut.schema import RowFinding
from shortcut.stats.association import Cue

__all__ = [
    "AuditContext",
    "CheckResult",
    "CheckSkipped",
    "CheckSpec",
    "Cue",
    "RowFinding",
    "create_association_finding",
]
