"""`shortcut.fix`."""

from pathlib import Path

from shortcut.api.audit import audit
from shortcut.repair.output_directory import AUDIT_DIRECTORY, resolve_output_directory
from shortcut.repair.planning import ArtifactStrategy, RepairPlan, create_plan
from shortcut.repair.second_audit import create_audit_settings, restore_remaining_leaks
from shortcut.repair.writing import apply_plan
from shortcut.report.report import Report
from shortcut.utils.progress import ProgressCallback, ignore_progress


def fix(
    audit_dir: str | Path,
    output: str | Path,
    *,
    artifacts: ArtifactStrategy = "inpaint",
    resplit: bool = False,
    val: float = 0.1,
    test: float = 0.2,
    crop: bool = False,
    subject_only: bool | None = None,
    suspects: bool = False,
    review: str | Path | None = None,
    device: str | None = None,
    workers: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Report:
    """Write a repaired copy of an audited dataset, and audit that copy.

    Parameters
    ----------
    audit_dir : str or Path
        The `output` of `shortcut.audit`.
    output : str or Path
        A new or empty directory outside the original dataset, or that of an interrupted call,
        which then resumes.
    artifacts : {"inpaint", "crop", "drop", "keep"}, default "inpaint"
        Inpaint the pixels of rulers, text and markers; crop them away and inpaint nothing; exclude
        the images that have them; or edit no image, and only deduplicate and split.
    resplit : bool, default False
        Replace the test set by a new split.
    val, test : float, default 0.1 and 0.2
        The fractions of a new split.
    crop : bool, default False
        Crop artifacts away where possible, and inpaint only the rest.
    subject_only : bool, optional
        Blank everything outside the masks. By default, only if the background is a leak.
    suspects : bool, default False
        Repair suspects as well as leaks.
    review : str or Path, optional
        A review.json from the gallery. Rejected detections and pairs are not repaired.
    device : str, optional
        "cpu", "cuda", "cuda:N" or "mps". By default, the best available.
    workers : int, optional
        The number of threads. By default, one per core.
    progress : callable, optional
        Called with a task's name, its completed steps and its total steps.

    Returns
    -------
    Report
        The audit of the repaired dataset.

    Examples
    --------
    >>> _ = audit("images/", output="audit/", quick=True)
    >>> after = fix("audit/", "repaired/", resplit=True)
    >>> "group_overlap:patient" in [finding.id for finding in after.findings]
    False
    """
    resolve_output_directory(None, output)
    plan = create_plan(
        audit_dir,
        artifacts=artifacts,
        resplit=resplit,
        val=val,
        test=test,
        crop=crop,
        subject_only=subject_only,
        suspects=suspects,
        review=review,
        device=device,
        workers=workers,
        progress=progress,
    )
    return run_repair(plan, Path(output), progress)


def run_repair(plan: RepairPlan, output: Path, progress: ProgressCallback) -> Report:
    """Apply `plan`, and return the audit of the result."""
    directory = apply_plan(plan, output, progress)
    audit_directory, settings = directory / AUDIT_DIRECTORY, create_audit_settings(plan, directory)
    report = audit(directory, output=audit_directory, progress=progress, **settings)
    completed_report = restore_remaining_leaks(plan, directory, report)
    if completed_report.findings != report.findings:
        completed_report.save(audit_directory)
    return completed_report
