"""The dataset of a stored audit, loaded again with the audit's rows, labels and splits."""

import os
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from shortcut.artifacts.segmentation import SEGMENTATION_SIZE
from shortcut.config import DataOptions, Settings, resolve_settings
from shortcut.data.annotations.subjects import has_annotations, load_subject_mask
from shortcut.data.dataset import Dataset
from shortcut.data.frames import get_declared_groups
from shortcut.data.loading import load_dataset
from shortcut.data.task import MULTILABEL, REGRESSION, TASKS
from shortcut.exceptions import InputError
from shortcut.findings.declarations import apply_declarations
from shortcut.io.formats import get_frame_digest, hash_file, split_frame_name
from shortcut.io.images import UnreadableImageError, read_image
from shortcut.report.report import Report
from shortcut.review.stored import review_stored_findings, review_stored_pairs
from shortcut.schema import RowFinding
from shortcut.splits.relations import resolve_relations
from shortcut.splits.splitting import resolve_pair_rows
from shortcut.utils.graphs import find_connected_components
from shortcut.utils.identifiers import encode_ids, encode_strings
from shortcut.utils.text import format_count

REQUIRED_COLUMNS = {"path", "label", "split", "group", "digest", "width", "height"}


@dataclass(frozen=True, eq=False)
class AuditedDataset:
    """An audit and its dataset. `data` has the rows of `report.images`, in the same order.

    Attributes
    ----------
    directory : Path
        The audit's directory.
    declared_ids : Series of str
        Each image's patient ID as it may be written to a file, or "".
    multi_frame_mask : ndarray of bool, shape (images,)
        The images that are frames of a video, volume or stack. Such files are never edited.
    is_reviewed : bool
        Whether a user's decisions were applied, so that nothing else may be inferred.
    """

    directory: Path
    report: Report
    settings: Settings
    data: Dataset
    declared_ids: pd.Series
    multi_frame_mask: np.ndarray
    is_reviewed: bool
    warnings: tuple[str, ...]

    @classmethod
    def open(cls, directory: str | Path, **overrides: Any) -> Self:
        """Load the audit in `directory`. `overrides` replace its settings, even if None."""
        report = Report.open(directory)
        if not set(report.images) >= REQUIRED_COLUMNS or "relation" not in report.pairs:
            raise InputError(f"images.csv or pairs.csv in {directory} is incomplete. Audit again.")
        if not Path(report.dataset.root).is_dir():
            raise InputError(
                f"The audited images are no longer in {report.dataset.root}. "
                "Audit their new directory, with the same `output=`."
            )
        if review := overrides.pop("review", None):
            report = replace(
                report,
                pairs=review_stored_pairs(review, report.images, report.pairs),
                findings=review_stored_findings(
                    review, report.images, report.findings, report.pairs
                ),
            )
            overrides["review"] = review
        settings = resolve_settings(**report.settings | overrides)
        current, warnings = _reload_dataset(report, settings)
        data, label_warnings = _restore_audited_roles(current, report, settings)
        is_frame = [split_frame_name(path)[1] is not None for path in current.images["path"]]
        return cls(
            directory=Path(directory),
            report=report,
            settings=settings,
            data=data,
            declared_ids=data.export_groups(get_declared_groups(data)),
            multi_frame_mask=np.array(is_frame, bool),
            is_reviewed=bool(settings.review),
            warnings=(*warnings, *label_warnings),
        )

    @property
    def root(self) -> Path:
        return Path(self.report.dataset.root)

    @cached_property
    def work_directory(self) -> Path:
        """Where cached masks and a dry run's preview go: the audit, unless that is read-only."""
        is_writable = os.access(self.directory, os.W_OK)
        return self.directory if is_writable else Path(tempfile.mkdtemp(prefix="shortcut-"))

    @cached_property
    def paths(self) -> list[str]:
        return self.data.images["path"].tolist()

    @cached_property
    def files(self) -> list[str]:
        """`paths` without frame indices."""
        return [split_frame_name(path)[0] for path in self.paths]

    @cached_property
    def digests(self) -> list[str]:
        return self.report.images["digest"].tolist()

    @cached_property
    def sizes(self) -> np.ndarray:
        """The width and height of each upright original."""
        return self.report.images[["width", "height"]].to_numpy().astype(int)

    @cached_property
    def findings(self) -> tuple[RowFinding, ...]:
        """`report.findings`, indexed by row."""
        return tuple(RowFinding.from_finding(item, self.paths) for item in self.report.findings)

    @cached_property
    def legitimate_findings(self) -> list[RowFinding]:
        """The notes whose cue the user declared legitimate."""
        notes = (finding for finding in self.findings if finding.severity == "note")
        return [note for note in notes if apply_declarations(note, self.settings) is not note]

    @cached_property
    def sequences(self) -> np.ndarray:
        """A code per image, shared by the frames of a file and the slices of a series."""
        names = self.data.images.get("sequence", pd.Series("", self.data.images.index))
        return pd.factorize(names.where(names != "", pd.Series(self.files)))[0]

    @cached_property
    def copies(self) -> np.ndarray:
        """A code per image, shared with its copies."""
        pairs = self.report.pairs
        copy_pairs = resolve_pair_rows(self.data, pairs[pairs["relation"] == "copy"])
        return find_connected_components(encode_strings(self.digests), pairs=copy_pairs)

    @cached_property
    def groups(self) -> np.ndarray:
        """A code per image for its patient, merged by related images and confirmed IDs."""
        verified_pairs = resolve_relations(self.report.pairs, keep_likely=False)
        confirmed_ids = [
            np.where(finding.mask, finding.states, -1)
            for finding in self.findings
            if (finding.category, finding.severity) == ("overlap", "leak")
            and finding.levels is not None
        ]
        return find_connected_components(
            encode_ids(self.data.images["group"]),
            self.sequences,
            self.copies,
            *confirmed_ids,
            pairs=resolve_pair_rows(self.data, verified_pairs),
        )

    def get_property(self, name: str) -> pd.Series:
        """Return a column of the audit's images.csv as text, or blanks if it has none."""
        return self.report.images.get(name, pd.Series("", self.report.images.index))

    def verify_original(self, row: int) -> None:
        """Raise InputError unless the file of `row` still has the audited content."""
        file, index = split_frame_name(self.paths[row])
        try:
            digest = get_frame_digest(hash_file(self.root / file), index)
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}. Audit again.") from error
        if digest != self.digests[row]:
            raise InputError(f"{file} has changed since the audit. Audit again, then fix.")

    def load_image(self, row: int, max_size: int | None = SEGMENTATION_SIZE) -> np.ndarray:
        """Return an image as it is displayed, in 8-bit RGB."""
        try:
            return read_image(self.root / self.paths[row], max_size, self.data.intensity_scales)
        except UnreadableImageError as error:
            raise InputError(f"Cannot read {self.paths[row]}: {error}.") from error

    def load_subject(self, row: int, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the boolean mask of an image's subject for `shape`, or None if it has none."""
        try:
            return load_subject_mask(self.data, row, shape)
        except UnreadableImageError as error:
            raise InputError(f"Cannot read the mask of {self.paths[row]}: {error}.") from error


def _reload_dataset(report: Report, settings: Settings) -> tuple[Dataset, list[str]]:
    """Return what the loader reads today for the audited rows, and warnings."""
    root, paths = Path(report.dataset.root), report.images["path"]
    try:
        current = load_dataset(root, settings, require_labels=False)
    except InputError as error:
        images = paths.to_frame().assign(
            label="", group="", fold="", time=pd.NaT, outcome_time=pd.NaT, masks=[()] * len(paths)
        )
        data = Dataset(root, images, images[[]], (), False, DataOptions())
        return data, [f"Table columns and masks are not carried over. {error}"]

    current_paths = current.images["path"].tolist()
    files = [split_frame_name(path)[0] for path in current_paths]
    # The first release named a multi-frame file without a frame index.
    row_by_name = {name: row for row, name in [*enumerate(files), *enumerate(current_paths)]}
    if missing := [path for path in paths if path not in row_by_name]:
        raise InputError(f"{missing[0]} has left the dataset since the audit. Audit again.")
    audited_files = {split_frame_name(path)[0] for path in (*paths, *report.dataset.unreadable)}
    warnings = []
    if new_count := len(set(files) - audited_files):
        warnings.append(f"Exclude {format_count(new_count, 'file')} added since the audit.")
    return current.take(paths.map(row_by_name).to_numpy()), warnings


def _restore_audited_roles(
    current: Dataset, report: Report, settings: Settings
) -> tuple[Dataset, list[str]]:
    """Use the audit's labels, splits and IDs, since they may have been given in Python."""
    audited, images = report.images, current.images
    is_protected = images["group"].isin(current.pseudonyms) | audited["group"].eq("")
    roles = {
        "path": audited["path"],
        "split": audited["split"],
        "group": audited["group"].mask(is_protected, images["group"]),
    }
    if has_annotations(current) or current.task == REGRESSION:
        return replace(current, images=images.assign(**roles)), []

    restored = images.assign(label=audited["label"], **roles)
    classes, task = tuple(sorted(report.dataset.classes)), TASKS[report.dataset.task]
    multilabel = settings.multilabel or not restored["label"].isin([*classes, ""]).all()
    task = MULTILABEL if multilabel else task
    data = replace(current, images=restored, classes=classes, multilabel=multilabel, task=task)
    compared = images[["label", "group"]]
    changed_count = (
        ((compared != restored[["label", "group"]]) & (compared != "")).any(axis=1).sum()
    )
    warning = (
        f"The label or ID of {format_count(changed_count, 'image')} on disk is not the audited "
        "one, which is used. If you corrected them, audit again."
    )
    return data, [warning] if changed_count else []
