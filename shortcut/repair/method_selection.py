"""Select the artifacts to remove, and the strongest edits that do no measurable damage."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np

from shortcut.features.cache import Cache
from shortcut.repair.artifact_masks import MaskExtractor
from shortcut.repair.artifact_repair import ArtifactRepair, Methods, plan_artifact_repair
from shortcut.repair.audited_dataset import AuditedDataset
from shortcut.repair.cropping import BORDER_CUE, FULL_WINDOW
from shortcut.repair.damage import FOLD_COUNT, DamageProbe
from shortcut.schema import RowFinding
from shortcut.utils.executors import WorkerPool
from shortcut.utils.progress import ProgressCallback

MIN_ACCOMPANYING_DIFFERENCE, MIN_CLASS_SIZE = 0.15, 10
MASK_CACHE_DIRECTORY = "cache/repair"


def find_accompanying_artifacts(audited: AuditedDataset, rows: np.ndarray) -> list[RowFinding]:
    """Return the artifact notes that differ between classes, such as text beside calipers.

    Once a leaking artifact is removed, a model or the next audit would turn to these.
    """
    targets = audited.data.targets[rows]
    class_masks = [mask for mask in targets.T if MIN_CLASS_SIZE <= mask.sum() < len(mask)]
    return [
        finding
        for finding in audited.findings
        if (finding.repair, finding.severity) == ("inpaint", "note")
        and finding.cue != BORDER_CUE
        and finding not in audited.legitimate_findings
        and any(
            abs(finding.mask[rows][mask].mean() - finding.mask[rows][~mask].mean())
            >= MIN_ACCOMPANYING_DIFFERENCE
            for mask in class_masks
        )
    ]


def select_artifact_repair(
    audited: AuditedDataset,
    findings: Sequence[RowFinding],
    rows: np.ndarray,
    methods: Methods,
    pool: WorkerPool,
    progress: ProgressCallback,
) -> ArtifactRepair:
    """Return the first repair, from `methods` to gentler ones, that does no measurable damage."""
    still_rows = rows[~audited.multi_frame_mask[rows]]
    unmarked_rows = still_rows[~merge_row_masks(audited, findings)[still_rows]]
    probe, lines = DamageProbe(audited, unmarked_rows, pool, progress), list[str]()
    with closing(Cache(audited.work_directory / MASK_CACHE_DIRECTORY)) as mask_cache:
        extractor = MaskExtractor(audited, mask_cache, pool, progress)
        get_masks = cache(lambda finding: extractor.extract_masks(finding, still_rows))
        while (
            repair := plan_artifact_repair(audited, findings, rows, methods, get_masks)
        ).has_edits:
            if repair.window == FULL_WINDOW and not methods.decoys:
                break
            damage = probe.measure_damage(repair)
            if damage is None:
                repair.lines.append(
                    f"  The damage was not measured: that needs two classes with {FOLD_COUNT} "
                    "unmarked images each. Inspect the preview."
                )
                break
            if not damage.is_significant:
                repair.lines.append(f"  {damage.description}")
                break
            if repair.window != FULL_WINDOW:
                methods, rejected = replace(methods, crop=False), "crop"
            else:  # The unmarked images then have no edit, so this is the last attempt.
                methods, rejected = replace(methods, decoys=False), "inpaint decoys"
            lines.append(f"Do not {rejected}, since that removes information. {damage.description}")
    return replace(repair, lines=[*lines, *repair.lines])


def merge_row_masks(audited: AuditedDataset, findings: Sequence[RowFinding]) -> np.ndarray:
    return np.logical_or.reduce([np.zeros(len(audited.data), bool), *(f.mask for f in findings)])
