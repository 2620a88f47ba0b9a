from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import shortcut
from shortcut import pipeline
from shortcut.config import Settings
from shortcut.matching.search import create_empty_pairs
from shortcut.models.backbone import Backbone


@pytest.fixture(scope="session")
def real_data():
    """The directory of public images beside the checkout. Tests that need it skip without it."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("no real images beside the checkout")
    return directory


@pytest.fixture
def make_study(tmp_path):
    """Writes a clean dataset of unrelated images. `add_fault(photo)` may edit each one first.

    `photo.has_cue` is true for 60% of the sick and 10% of the other images, and has no effect
    unless `add_fault` uses it.
    """

    def write_study(
        add_fault=None, *, count=400, per_patient=1, classes=("healthy", "sick"), name="data"
    ):
        root, rng, rows = tmp_path / name, np.random.default_rng(list(name.encode())), []
        for index in range(count):
            patient = index // per_patient
            label = classes[patient % len(classes)]
            blobs = Image.fromarray(rng.integers(60, 200, (8, 8, 3), dtype=np.uint8))
            photo = SimpleNamespace(
                index=index,
                patient=patient,
                label=label,
                is_sick=label == "sick",
                has_cue=rng.random() < (0.6 if label == "sick" else 0.1),
                rng=rng,
                split="test" if patient // len(classes) % 4 == 0 else "train",
                name=f"{rng.bytes(5).hex()}.jpg",
                image=blobs.resize((48, 48), Image.Resampling.BICUBIC),
                exif=Image.Exif(),
                quality=90,
                row={},
            )
            if add_fault:
                add_fault(photo)
            path = Path(photo.split, photo.label, photo.name)
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            photo.image.save(root / path, quality=photo.quality, exif=photo.exif)
            if photo.row:
                rows.append({"path": path.as_posix(), **photo.row})
        if rows:
            pd.DataFrame(rows).to_csv(root / "table.csv", index=False)
        return root

    return write_study


@pytest.fixture
def find_alarms():
    """Returns the leaks and suspects of a quick audit, in which no check may crash."""

    def run_quick_audit(root, **options):
        report = shortcut.audit(root, quick=True, **options)
        assert [check for check in report.checks if check.status == "error"] == []
        return [finding for finding in report.findings if finding.severity != "note"]

    return run_quick_audit


def sort_by_path(store):
    """Undo the order by content, so that a test can index rows as it wrote them."""
    rows = store.data.images["path"].argsort().to_numpy()
    properties, keys = store.properties.iloc[rows].reset_index(drop=True), np.take(store.keys, rows)
    data, sizes = store.data.take(rows), store.sizes[rows]
    return replace(store, data=data, keys=keys.tolist(), properties=properties, sizes=sizes)


@pytest.fixture
def open_context(tmp_path, monkeypatch):
    """Runs the stages before the checks on a Dataset, with the backbone at 64 pixels for speed."""
    monkeypatch.setattr("shortcut.ablation.probes.PROBE_IMAGE_SIZE", 64)
    monkeypatch.setattr(pipeline, "Backbone", partial(Backbone, image_size=64))
    with ExitStack() as stack:

        def create_context(data, settings=None, pairs=None):
            settings = settings or Settings()
            store = stack.enter_context(pipeline.open_feature_store(data, settings, tmp_path))
            return pipeline.create_context(sort_by_path(store), settings, pairs)

        yield create_context


@pytest.fixture
def make_context(tmp_path, open_context, monkeypatch):
    """Builds a context from arrays and table columns, without matching or artifact detection."""
    monkeypatch.setattr(pipeline, "create_detector", lambda _: pipeline.FINGERPRINT)
    monkeypatch.setattr(pipeline, "collect_artifacts", lambda *_, **__: pipeline.Artifacts())

    def write_and_open(images, settings=None, masks=None, **columns):
        paths = [f"{index:04}.png" for index in range(len(images))]
        for name, arrays in (("images", images), ("masks", [] if masks is None else masks)):
            (tmp_path / name).mkdir(exist_ok=True)
            for path, array in zip(paths, arrays, strict=False):
                Image.fromarray(np.asarray(array)).save(tmp_path / name / path)
        table = tmp_path / "table.csv"
        pd.DataFrame({"path": paths, **columns}).to_csv(table, index=False)
        options = {} if masks is None else {"masks": tmp_path / "masks"}
        data = shortcut.load(tmp_path / "images", table=table, **options)
        return open_context(data, settings, create_empty_pairs())

    return write_and_open
