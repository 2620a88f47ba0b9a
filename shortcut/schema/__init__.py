"""The types of report.json. Changing a stored field changes the format."""

from shortcut.schema.assessment import Assessment
from shortcut.schema.dataset_summary import DatasetSummary
from shortcut.schema.estimates import Effect, Estimate, format_estimate
from shortcut.schema.exhibits import Bar, Chart, Exhibit, Gallery, Histogram, Table, Tile
from shortcut.schema.findings import (
    SEVERITIES,
    Box,
    Category,
    CheckStatus,
    Finding,
    FindingDescription,
    RepairStrategy,
    RowFinding,
    Severity,
    create_finding_ids,
)

__all__ = [
    "SEVERITIES",
    "Assessment",
    "Bar",
    "Box",
    "Category",
    "Chart",
    "CheckStatus",
    "DatasetSummary",
    "Effect",
    "Estimate",
    "Exhibit",
    "Finding",
    "FindingDescription",
    "Gallery",
    "Histogram",
    "RepairStrategy",
    "RowFinding",
    "Severity",
    "Table",
    "Tile",
    "create_finding_ids",
    "format_estimate",
]
