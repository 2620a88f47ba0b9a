"""The layout of the output directory, and whether it may be written to."""

from pathlib import Path

from shortcut.exceptions import InputError
from shortcut.repair.planning import RepairPlan
from shortcut.report.contents import REPORT_FILE
from shortcut.utils.files import write_atomically
from shortcut.utils.staging import require_empty_directory

TABLE_NAME = "images.csv"
AUDIT_DIRECTORY = ".audit"
"""The repaired dataset's own audit. It is hidden, so that loaders skip it."""
PLAN_PATH = f"{AUDIT_DIRECTORY}/repair_plan.txt"


def resolve_output_directory(plan: RepairPlan | None, output: str | Path) -> Path:
    """Return `output` as an absolute path, if it is outside the originals and holds nothing.

    It may hold an interrupted run. Without `plan`, only its content is checked.
    """
    output = Path(output).expanduser().resolve()
    for directory in (plan.audited.root, plan.audited.settings.masks) if plan else ():
        if directory and output.is_relative_to(directory.resolve()):
            raise InputError(
                f"{output} is inside the originals, {directory}. Choose another `output=`."
            )
    if not is_awaiting_audit(plan, output):
        require_empty_directory(output)
    return output


def is_awaiting_audit(plan: RepairPlan | None, output: Path) -> bool:
    """Return whether `output` holds the dataset of `plan`, or of any plan, but not its audit."""
    plan_path = output / PLAN_PATH
    if not plan_path.is_file() or (output / AUDIT_DIRECTORY / REPORT_FILE).exists():
        return False
    return plan is None or plan_path.read_bytes() == _format_plan(plan)


def record_plan(plan: RepairPlan, directory: Path) -> None:
    write_atomically(directory / PLAN_PATH, _format_plan(plan))


def _format_plan(plan: RepairPlan) -> bytes:
    return "\n".join([*plan.lines, f"Plan {plan.digest}", ""]).encode(errors="backslashreplace")
