import base64
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from shortcut.report.report import Report
from shortcut.schema import (
    Assessment,
    Bar,
    Chart,
    CheckStatus,
    DatasetSummary,
    Effect,
    Estimate,
    Finding,
    Gallery,
    Histogram,
    Table,
    Tile,
)
from shortcut.schema.model_outputs import ModelOutputs
from shortcut.utils.hashing import hash_content

SCORE = Estimate(0.71, 0.64, 0.78)


def encode_noise(size, seed=0):
    noise = np.random.default_rng(seed).integers(256, size=(size, size, 3), dtype=np.uint8)
    return cv2.imencode(".jpg", noise)[1].tobytes()


def create_exhibits(text, classes, image_size):
    data_uri = "data:image/jpeg;base64," + base64.b64encode(encode_noise(image_size)).decode()
    tiles = tuple(
        Tile((data_uri,), text, f"{split}/{name}/{text}.jpg", name, split)
        for name in classes
        for split in ("train", "test")
    )
    bars = tuple(Bar(name, (SCORE, None), data_uri) for name in classes)
    return (
        Chart(text, (text, "control"), bars, chance=0.5, caption=text),
        Histogram(text, (text, "late"), dict.fromkeys(classes, (0.3, 0.7))),
        Gallery(text, tiles, text),
        Table(text, ("class", text), tuple((name, text) for name in classes)),
    )


@pytest.fixture(scope="session")
def make_report():
    """Builds a report with every type of exhibit. `text` fills each field that users control."""

    def create_report(
        severities=("leak",), *, classes=("benign", "malignant"), text="x", image_size=16, **fields
    ):
        exhibits = create_exhibits(text, classes, image_size)
        findings = tuple(
            Finding(
                id=f"artifact:{number}",
                kind="artifact",
                cue=f"{text} {number}",
                severity=severity,
                title=f"Cause {number} {text}",
                summary=f"A ruler is in 64% of malignant and 9% of benign images of {text}.",
                remedy=f"Crop `{text}`.",
                label=classes[-1],
                effect=Effect(text, SCORE, 0.001),
                evidence=(f"Evidence {text}",),
                exhibits=exhibits,
                images=tuple(tile.path for tile in exhibits[2].tiles),
            )
            for number, severity in enumerate(severities)
        )
        dataset = {
            "name": text,
            "root": text,
            "images": 400,
            "classes": dict.fromkeys(classes, 200),
            "splits": {"train": 300, "test": 100},
            "groups": 132,
            "unreadable": (),
            "unreadable_reasons": {},
            "inferred": (text,),
        } | fields.pop("dataset", {})
        reported = Estimate(0.96, 0.92, 0.99)
        defaults = {
            "checks": (
                CheckStatus("artifact", "ran", text),
                CheckStatus("duplicates", "ran", text),
                CheckStatus("capture_time", "skipped", text),
            ),
            "findings": findings,
            "assessment": Assessment(text, "accuracy", 0.5, reported, SCORE, text, exhibits),
            "settings": {"mode": "default", "label": [text]},
            "versions": {"shortcut-detector": "0.1.0"},
        }
        return Report(dataset=DatasetSummary(**dataset), **defaults | fields)

    return create_report


@pytest.fixture
def make_gallery_report(make_report, tmp_path):
    """Builds a report on 200 files, of which the first 100 are the test set.

    Images 0 to 149 have two boxes. Images 2n and 2n + 1 are a pair for n from 45 to 79, and so are
    images 0 and 151. Even images are `classes[0]`. Test images have a prediction, which is wrong
    for every fifth, and the first 20 have a map.
    """

    def create_report(text="x", classes=("benign", "malignant")):
        root, indices = tmp_path / "data", np.arange(200)
        root.mkdir(exist_ok=True)
        paths = np.array([f"{index:03} {text.replace('/', '')}.jpg" for index in indices], object)
        for index, path in enumerate(paths):
            (root / path).write_bytes(encode_noise(16, index))
        images = pd.DataFrame({"path": paths, "label": np.array(classes)[indices % 2]}).assign(
            split=np.where(indices < 100, "test", "train"),
            digest=[hash_content((root / path).read_bytes()) for path in paths],
            width=16,
            height=16,
            ruler=indices / 200,
        )
        ends = [(0, 151), *((index, index + 1) for index in range(90, 160, 2))]
        pairs = pd.DataFrame(paths[np.array(ends)], columns=["a", "b"])
        pairs = pairs.assign(relation="copy", score=0.9, edit=text)
        predictions = images[:100][["path", "label", "split"]].assign(
            prediction=np.array(classes)[(indices[:100] + (indices[:100] % 5 == 0)) % 2],
            score=0.5 + indices[:100] / 200,
        )
        saliency = predictions[:20][["path", "label", "prediction"]].assign(
            confidence=0.5, attention_on_artifact=indices[:20] / 20
        )
        maps = np.random.default_rng(0).random((20, 7, 7)).astype(np.float16)
        report = make_report(text=text, classes=classes, dataset={"root": str(root)})
        boxes = dict.fromkeys(paths[:150], ((1, 1, 4, 4), (8, 8, 15, 12)))
        ruler = replace(report.findings[0], cue="ruler", images=tuple(boxes), boxes=boxes)
        copied_paths = tuple(sorted({*pairs["a"], *pairs["b"]}))
        copies = replace(report.findings[0], id="copies", kind="duplicates", images=copied_paths)
        site = replace(report.findings[0], id="site", kind="column", images=tuple(paths[190:]))
        outputs = ModelOutputs(predictions=predictions, saliency=saliency, saliency_maps=maps)
        findings = ruler, copies, site
        return replace(report, findings=findings, images=images, pairs=pairs, outputs=outputs)

    return create_report


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a file. A console message, or a request outside `tmp_path`, fails the test."""
    errors = []

    def record_request(request):
        if not request.url.startswith(tmp_path.as_uri()):
            errors.append(request.url)

    def open_file(path, fragment="", width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", record_request)
        page.goto(path.as_uri() + fragment)
        return page

    yield open_file
    for context in browser.contexts:
        context.close()
    assert errors == []
