"""Write the repaired dataset: its images, masks or annotations, table and log of changes."""

import json
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from shortcut.data.annotations.geometry import Crop
from shortcut.data.annotations.subjects import has_annotations
from shortcut.data.annotations.writing import create_image_paths, write_annotations
from shortcut.data.dataset import Dataset
from shortcut.data.masks import REPAIRED_MASK_DIRECTORY
from shortcut.data.task import CLASSIFICATION, MULTILABEL
from shortcut.exceptions import InputError
from shortcut.io.formats import format_frame_name, remove_image_suffix, split_frame_name
from shortcut.io.images import UnreadableImageError
from shortcut.io.tables import write_table
from shortcut.repair import image_edits
from shortcut.repair.image_files import (
    EditableImage,
    encode_dicom,
    encode_image,
    read_editable_image,
    select_suffix,
)
from shortcut.repair.output_directory import (
    AUDIT_DIRECTORY,
    TABLE_NAME,
    is_awaiting_audit,
    record_plan,
    resolve_output_directory,
)
from shortcut.repair.output_paths import create_output_stems
from shortcut.repair.output_table import create_output_table
from shortcut.repair.planning import RepairPlan
from shortcut.repair.preview import write_preview
from shortcut.utils.executors import start_worker_pool
from shortcut.utils.progress import ProgressCallback, ignore_progress
from shortcut.utils.staging import stage_directory

LOG_NAME = "changes.log"


def apply_plan(
    plan: RepairPlan, output: str | Path, progress: ProgressCallback = ignore_progress
) -> Path:
    """Write the dataset of `plan`, or finish writing it, and return its absolute directory."""
    output, audited = resolve_output_directory(plan, output), plan.audited
    if is_awaiting_audit(plan, output):
        return output
    with stage_directory(output, resume_key=plan.digest) as directory:
        writer = _ImageWriter(plan, directory)
        # A line is logged after its image is written, so the log tells a later run where to resume.
        log_path = directory / LOG_NAME
        lines = log_path.read_bytes().split(b"\n")[:-1] if log_path.exists() else []
        lines = lines[: len(audited.data)]
        with start_worker_pool(None, audited.settings.workers) as pool, log_path.open("ab") as log:
            log.truncate(sum(len(line) + 1 for line in lines))
            rows = range(len(lines), len(audited.data))
            for row, entry in zip(rows, pool.map(writer.write_row, rows), strict=True):
                log.write(json.dumps(entry).encode() + b"\n")
                log.flush()
                progress("Writing images", row + 1, len(audited.data))
            for path, reason in audited.report.dataset.unreadable_reasons.items():
                log.write(json.dumps({"original": path, "set_aside": reason}).encode() + b"\n")
        paths = list(writer.paths.values())
        if has_annotations(audited.data):
            crops = [writer.create_crop(row) for row in writer.paths]
            write_annotations(writer.kept_data, directory, paths, crops)
        write_table(directory / TABLE_NAME, create_output_table(plan, paths))
        write_preview(plan, directory / AUDIT_DIRECTORY)
        record_plan(plan, directory)
    return output


def read_new_paths(directory: Path) -> dict[str, str]:
    """Return the new path of each image that the repaired dataset in `directory` kept."""
    entries = map(json.loads, (directory / LOG_NAME).read_bytes().splitlines())
    return {entry["original"]: entry["path"] for entry in entries if "path" in entry}


@dataclass(frozen=True, eq=False)
class _ImageWriter:
    plan: RepairPlan
    directory: Path

    @cached_property
    def kept_data(self) -> Dataset:
        """The images that are kept, with their new splits."""
        data, selection = self.plan.audited.data, self.plan.selection
        return replace(data, images=data.images.assign(split=selection.splits)).take(selection.rows)

    @cached_property
    def paths(self) -> dict[int, str]:
        """The new path of each kept row, with its frame index if it has one."""
        audited, data, rows = self.plan.audited, self.kept_data, self.plan.selection.rows.tolist()
        files, new_paths = [audited.files[row] for row in rows], {}
        if has_annotations(data):
            layout_paths = create_image_paths(data, ".png")
            stems = [remove_image_suffix(split_frame_name(path)[0]) for path in layout_paths]
        else:
            layout_paths = [".png"] * len(rows)
            has_classes = data.task in (CLASSIFICATION, MULTILABEL)
            labels = data.images["label"].tolist() if has_classes else None
            stems = create_output_stems(files, data.images["split"].tolist(), labels)
        formats, modes = audited.get_property("format"), audited.get_property("mode")
        for row, file, stem, layout_path in zip(rows, files, stems, layout_paths, strict=True):
            suffix = file.removeprefix(remove_image_suffix(file))
            # The annotation format keeps a suffix other than .png only if its loaders need it.
            if self._is_rewritten(row) and layout_path.endswith(".png"):
                suffix = select_suffix(formats[row], modes[row], self.plan.encoding.common_format)
            new_paths[row] = format_frame_name(
                stem + suffix, split_frame_name(audited.paths[row])[1]
            )
        return new_paths

    def create_crop(self, row: int) -> Crop:
        width, height = self.plan.audited.sizes[row].tolist()
        window = self.plan.artifact_repair.get_window(row)
        return image_edits.create_crop(window, (width, height), self.plan.encoding.size)

    def write_row(self, row: int) -> dict[str, Any]:
        """Write the files of `row` if it is kept, and return its entry of the log."""
        plan, audited = self.plan, self.plan.audited
        entry: dict[str, Any] = {
            "original": audited.paths[row],
            "label": self._labels[row],
            "original_split": audited.data.images["split"].iat[row],
        }
        if row not in self.paths:
            return entry | {"set_aside": plan.selection.reasons.iat[row]}
        entry["path"] = self.paths[row]
        if row in plan.artifact_repair.unrepaired:
            entry["artifact_left"] = plan.artifact_repair.unrepaired[row]
        if self._first_rows[audited.files[row]] != row:
            return entry
        audited.verify_original(row)
        source, file = audited.root / audited.files[row], split_frame_name(self.paths[row])[0]
        if self._is_rewritten(row):
            entry |= self._rewrite_image(row, source, self._prepare_path(file))
        else:
            # A hard link would let a tool that edits the repaired files change the originals.
            shutil.copyfile(source, self._prepare_path(file))
        if not has_annotations(audited.data):
            self._write_mask(row, f"{REPAIRED_MASK_DIRECTORY}/{remove_image_suffix(file)}")
        return entry

    @cached_property
    def _labels(self) -> list[str]:
        return self.plan.audited.data.export_labels().tolist()

    @cached_property
    def _first_rows(self) -> dict[str, int]:
        return {self.plan.audited.files[row]: row for row in reversed(self.paths)}

    def _is_rewritten(self, row: int) -> bool:
        plan, repair = self.plan, self.plan.artifact_repair
        return not plan.audited.multi_frame_mask[row] and (
            plan.encoding.rewrite_mask[row]
            or plan.subject_only
            or row in repair.masks
            or any(row not in source.exempt_rows for source in repair.decoy_sources)
            or not self.create_crop(row).is_identity
        )

    def _prepare_path(self, relative_path: str) -> Path:
        path = self.directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _rewrite_image(self, row: int, source: Path, target: Path) -> dict[str, Any]:
        plan, audited, crop = self.plan, self.plan.audited, self.create_crop(row)
        try:
            image = read_editable_image(
                source, plan.encoding.common_format, audited.data.intensity_scales
            )
        except UnreadableImageError as error:
            raise InputError(f"Cannot read {audited.paths[row]}: {error}.") from error
        pixels, changes = image_edits.inpaint_artifacts(
            audited, plan.artifact_repair, row, image.pixels
        )
        if plan.subject_only and (subject := audited.load_subject(row, pixels.shape)) is not None:
            pixels, changes["subject_only"] = image_edits.fill_background(pixels, subject), True
        pixels = image_edits.apply_crop(pixels, crop)
        if target.suffix == ".dcm":
            target.write_bytes(encode_dicom(pixels, source, crop))
        else:
            target.write_bytes(encode_image(replace(image, pixels=pixels), target.suffix))
        return changes | image_edits.describe_crop(crop)

    def _write_mask(self, row: int, stem: str) -> None:
        """Copy the subject's mask, or write the cropped union of its masks."""
        audited, crop = self.plan.audited, self.create_crop(row)
        files = [split_frame_name(path)[0] for path in audited.data.images["masks"].iat[row]]
        if audited.multi_frame_mask[row] or (len(files) == 1 and crop.is_identity):
            for index, file in enumerate(files):
                suffix = file.removeprefix(remove_image_suffix(file))
                name = f"{stem}_mask_{index}{suffix}" if index else stem + suffix
                shutil.copyfile(file, self._prepare_path(name))
        elif (mask := audited.load_subject(row, crop.source_size[::-1])) is not None:
            levels = image_edits.apply_crop(mask, crop) * np.uint8(255)
            self._prepare_path(f"{stem}.png").write_bytes(
                encode_image(EditableImage(levels), ".png")
            )
