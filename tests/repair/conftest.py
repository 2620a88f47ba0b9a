from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

import shortcut
from shortcut.checks.registry import BUILT_IN_CHECKS
from shortcut.repair.planning import create_plan
from shortcut.repair.writing import apply_plan
from shortcut.schema import Finding

SPECS = {spec.name: spec for spec in BUILT_IN_CHECKS}


class Workspace:
    """A directory of small images, and a quick audit whose findings a test can replace."""

    def __init__(self, directory):
        self.root, self.audit_directory = directory / "data", directory / "audit"
        self.output_directory = directory / "repaired"
        self.rng = np.random.default_rng(0)

    def create_image(self, width=64, height=48):
        coarse = self.rng.integers(40, 150, (6, 8, 1), dtype=np.uint8)
        coarse = coarse + self.rng.integers(0, 12, (6, 8, 3), dtype=np.uint8)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    def add_image(self, path, pixels=None, flags=()):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(self.root / path), self.create_image() if pixels is None else pixels, flags)
        return path

    def list_paths(self, count=10, suffix=".png"):
        """Return `count` paths for class a, then for class b. The last two of each are test."""
        return [
            f"{'train' if index < count - 2 else 'test'}/{label}/{label}{index}{suffix}"
            for label in "ab"
            for index in range(count)
        ]

    def add_images(self, draw_image=lambda label, index: None, count=10, suffix=".png"):
        return [
            self.add_image(path, draw_image("ab"[row // count], row % count))
            for row, path in enumerate(self.list_paths(count, suffix))
        ]

    def add_marked_images(self, get_box, cue="marker", count=10, suffix=".png"):
        """Draw a white rectangle on each image of class a, and return the finding for them."""

        def draw_image(label, index):
            pixels = self.create_image(128, 96)
            if label == "a":
                x0, y0, x1, y1 = get_box(index)
                pixels[y0:y1, x0:x1] = 255
            return pixels

        paths = self.add_images(draw_image, count, suffix)[:count]
        boxes = {path: (get_box(index),) for index, path in enumerate(paths)}
        return self.create_finding("artifact", cue, paths, boxes=boxes)

    def add_masks(self, paths, mask):
        directory = self.root.with_name("masks")
        directory.mkdir(exist_ok=True)
        for path in paths:
            cv2.imwrite(str(directory / path.split("/")[-1]), mask.astype(np.uint8) * 255)
        return directory

    def run_audit(self, *findings, **options):
        report = shortcut.audit(self.root, output=self.audit_directory, quick=True, **options)
        if findings:
            replace(report, findings=findings).save(self.audit_directory)
        return self.audit_directory

    def run_repair(self, **options):
        plan = create_plan(self.audit_directory, **options)
        apply_plan(plan, self.output_directory)
        return plan

    @staticmethod
    def create_finding(kind, cue, images=(), severity="leak", **fields):
        return Finding(
            id=f"{kind}:{cue}",
            kind=kind,
            category=SPECS[kind].category,
            repair=SPECS[kind].repair,
            cue=cue,
            severity=severity,
            title=cue,
            summary="",
            remedy="",
            statement=f"The {cue} is X",
            label="a",
            images=tuple(images),
            **fields,
        )

    def read_log(self):
        return pd.read_json(self.output_directory / "changes.log", lines=True).set_index("original")

    def read_table(self):
        return pd.read_csv(self.output_directory / "images.csv", dtype=str, keep_default_na=False)

    def read_outputs(self):
        """Return each kept image's new pixels, by its original path."""
        return {
            original: cv2.imread(str(self.output_directory / path), cv2.IMREAD_UNCHANGED)
            for original, path in self.read_log()["path"].dropna().items()
        }

    def find_changed_pixels(self):
        return {
            path: (pixels != cv2.imread(str(self.root / path))).any(axis=2)
            for path, pixels in self.read_outputs().items()
        }


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
