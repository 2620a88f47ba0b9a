"""Decide what `fix` does, without writing the repaired dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from shortcut.data.annotations.subjects import get_subject_rows, has_annotations
from shortcut.exceptions import InputError
from shortcut.repair.artifact_repair import ArtifactRepair, Methods
from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.repair.balancing import Balancing, plan_balancing
from shortcut.repair.cropping import FULL_WINDOW
from shortcut.repair.encoding import Encoding, select_encoding
from shortcut.repair.method_selection import (
    find_accompanying_artifacts,
    merge_row_masks,
    select_artifact_repair,
)
from shortcut.repair.selection import AFTER_OUTCOME, HAS_ARTIFACT, NO_MASK, Selection, select_images
from shortcut.schema import RowFinding
from shortcut.utils.executors import start_worker_pool
from shortcut.utils.hashing import get_code_version, hash_values
from shortcut.utils.progress import ProgressCallback, ignore_progress
from shortcut.utils.text import format_count

ArtifactStrategy = Literal["inpaint", "crop", "drop", "keep"]
ARTIFACT_STRATEGIES: tuple[ArtifactStrategy, ...] = get_args(ArtifactStrategy)

MIN_MASKED_FRACTION = 0.9
OUTCOME_CUE = "outcome date"


@dataclass(frozen=True, eq=False)
class RepairPlan:
    """What `apply_plan` writes.

    Attributes
    ----------
    remaining : tuple of RowFinding
        The leaks and suspects that stay in the data.
    lines : tuple of str
        The plan as text.
    """

    audited: AuditedDataset
    selection: Selection
    artifact_repair: ArtifactRepair
    subject_only: bool
    encoding: Encoding
    balancing: Balancing
    remaining: tuple[RowFinding, ...]
    lines: tuple[str, ...]

    @property
    def digest(self) -> str:
        """Equal for two plans only if they write the same images."""
        repair = self.artifact_repair
        return hash_values(
            get_code_version(),
            self.lines,
            self.audited.settings.seed,
            self.audited.paths,
            self.audited.digests,
            self.audited.data.images["label"].tolist(),
            self.selection.splits.tolist(),
            repair.window,
            sorted(repair.masks.items()),
        )


def create_plan(
    audit_dir: str | Path,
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
) -> RepairPlan:
    """Plan the repair of each leak in an audit. The parameters are those of `shortcut.fix`."""
    if artifacts not in ARTIFACT_STRATEGIES:
        raise InputError(f"`artifacts=` takes {', '.join(ARTIFACT_STRATEGIES)}, not {artifacts!r}.")
    if crop and artifacts in ("drop", "keep"):
        raise InputError(f"`crop=True` conflicts with `artifacts={artifacts!r}`. Pass one of them.")
    audited = AuditedDataset.open(audit_dir, review=review, device=device, workers=workers)
    alarms = [finding for finding in audited.findings if finding.severity != "note"]
    targeted = [finding for finding in alarms if suspects or finding.severity == "leak"]
    artifact_findings = [finding for finding in targeted if finding.repair == "inpaint"]
    subject_only = _resolve_subject_only(audited, targeted, subject_only, artifacts)

    exclusions = {
        AFTER_OUTCOME: merge_row_masks(audited, [f for f in alarms if f.cue == OUTCOME_CUE])
    }
    if subject_only:
        exclusions[NO_MASK] = ~get_subject_rows(audited.data)
    if artifacts == "drop":
        exclusions[HAS_ARTIFACT] = merge_row_masks(audited, artifact_findings)
    selection = select_images(audited, exclusions, resplit=resplit, val=val, test=test)
    rows = selection.rows

    repair = ArtifactRepair(removed=artifact_findings if artifacts == "drop" else [])
    with start_worker_pool(None, workers) as pool:
        rows_by_file = {audited.files[row]: row for row in rows.tolist()}
        for count, _ in enumerate(pool.map(audited.verify_original, rows_by_file.values()), 1):
            progress("Verifying the originals", count, len(rows_by_file))
        if artifact_findings and artifacts in ("inpaint", "crop"):
            inpaint = artifacts == "inpaint"
            if inpaint:
                artifact_findings += find_accompanying_artifacts(audited, rows)
            methods = Methods(True, inpaint, decoys=inpaint, prefer_crop=crop or not inpaint)
            repair = select_artifact_repair(
                audited, artifact_findings, rows, methods, pool, progress
            )
    encoding_findings = [] if artifacts == "keep" else targeted
    has_edits = repair.has_edits or subject_only
    encoding = select_encoding(audited, encoding_findings, rows, repair.window, has_edits)

    def is_removed(finding: RowFinding) -> bool:
        match finding.repair:
            case "resplit":
                is_separated = finding.category == "overlap" and (
                    finding.severity == "leak" or finding.levels is None
                )
                return is_separated or finding.cue == OUTCOME_CUE or selection.is_resplit
            case "mask":
                return subject_only
            case "inpaint":
                return finding in repair.removed
        return finding.cue in encoding.removed_cues and not encoding.has_compression_cue

    remaining = [finding for finding in alarms if not is_removed(finding)]
    # The rule of a background finding is a classifier of the label, so it defines no subgroup.
    cues = [f for f in remaining if f.label and f.mask.any() and f.repair != "mask"]
    weighted = [finding for finding in cues if finding in targeted]
    balancing = plan_balancing(
        audited,
        [*weighted, *repair.residuals],
        [finding for finding in cues if finding not in weighted],
        selection.splits,
    )
    total = format_count(len(audited.data), "image")
    lines = (
        f"Repair {len(rows):,} of the {total} in {audited.root}.",
        *_describe_omissions(audited),
        *selection.lines,
        *repair.lines,
        *(["Keep only the subject, and fill everything outside its mask."] if subject_only else []),
        *encoding.lines,
        *_describe_stale_columns(audited, repair, encoding),
        *balancing.lines,
        *(_describe_unrepaired(f, f in targeted) for f in remaining if f not in weighted),
    )
    return RepairPlan(
        audited, selection, repair, subject_only, encoding, balancing, tuple(remaining), lines
    )


def _resolve_subject_only(
    audited: AuditedDataset,
    findings: Sequence[RowFinding],
    subject_only: bool | None,
    artifacts: ArtifactStrategy,
) -> bool:
    masked_fraction = get_subject_rows(audited.data).mean()
    if subject_only and not masked_fraction:
        raise InputError("`subject_only=True` needs masks. Audit again with `masks=`.")
    if subject_only and audited.multi_frame_mask.any():
        raise InputError("`subject_only=True` cannot edit videos, volumes or multi-frame files.")
    if subject_only is not None:
        return subject_only
    # A detector or segmenter has nothing to learn from images that show only their annotations.
    if artifacts == "keep" or has_annotations(audited.data) or audited.multi_frame_mask.any():
        return False
    return bool(masked_fraction >= MIN_MASKED_FRACTION) and any(
        finding.repair == "mask" or ("background" in finding.also and finding.repair != "inpaint")
        for finding in findings
    )


def _describe_omissions(audited: AuditedDataset) -> list[str]:
    lines, summary = list(audited.warnings), audited.report.dataset
    if summary.unreadable:
        lines.append(f"Exclude {format_count(len(summary.unreadable), 'unreadable file')}.")
    lines += [
        f"Not copied: {len(names):,} that the audit excluded ({reason})."
        for reason, names in summary.left_out.items()
    ]
    return lines + [
        f"The {check.name} check crashed, so nothing that it would find is repaired."
        for check in audited.report.checks
        if check.status == "error"
    ]


def _describe_stale_columns(
    audited: AuditedDataset, repair: ArtifactRepair, encoding: Encoding
) -> list[str]:
    if (repair.window == FULL_WINDOW and not encoding.size) or audited.data.columns.columns.empty:
        return []
    return ["Pixel coordinates in table columns are not converted. changes.log has each crop."]


def _describe_unrepaired(finding: RowFinding, is_targeted: bool) -> str:
    remedy = finding.remedy
    if finding.repair == "mask":
        remedy = "With masks, `subject_only=True` removes it."
    elif finding.repair == "resplit":
        remedy = "`resplit=True` removes it, with a new test set."
    elif finding.label and not is_targeted:
        remedy = "It may be the subject itself; `suspects=True` treats it as a leak."
    return f"Not repaired: {finding.title}. {remedy}"
