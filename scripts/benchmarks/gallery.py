"""Measure how quickly gallery.html opens, filters and sorts, in headless Chromium from disk.

    python -m scripts.benchmarks.gallery [--images 20000]

Every image is flagged with two boxes and has a prediction, and half of the images are in a pair.
Each time ends when the thumbnails in the viewport are decoded and the next frame has started.
Needs playwright, and Chromium on PATH.
"""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright

from scripts.command_line import create_parser
from shortcut import Report
from shortcut.features.decoding import encode_cached_image
from shortcut.report.thumbnails import THUMBNAIL_DIRECTORY, get_thumbnail_name
from shortcut.schema import DatasetSummary, Finding
from shortcut.schema.model_outputs import ModelOutputs
from shortcut.utils.hashing import hash_values

IMAGE_SIZE = 512
DISTINCT_THUMBNAIL_COUNT = 100
MAP_COUNT = 200
REPETITIONS = 3
SELECTIONS = {
    "Finding": "artifact:ruler",
    "Class": "class 3",
    "Split": "test",
    "Prediction": "wrong",
    "Review": "none",
    "Sort by": "confidence",
}
WAIT_FOR_SCREEN = """async () => {
  const isInViewport = (image) => image.getBoundingClientRect().top < innerHeight;
  const images = [...document.querySelectorAll(".tile img")].filter(isInViewport);
  if (!images.length) throw new Error("no thumbnail is shown");
  await Promise.all(images.map((image) => image.decode()));
  await new Promise(requestAnimationFrame);
}"""


def create_report(image_count: int) -> Report:
    rng, indices = np.random.default_rng(0), np.arange(image_count)
    images = pd.DataFrame({"path": [f"images/{index:06}.jpg" for index in indices]}).assign(
        label=[f"class {index % 10}" for index in indices],
        split=np.where(rng.random(image_count) < 0.5, "val", "test"),
        digest=[hash_values(index) for index in indices],
        width=IMAGE_SIZE,
        height=IMAGE_SIZE,
        ruler=rng.random(image_count),
    )
    paths = images["path"].to_numpy()
    pairs = pd.DataFrame(paths[: image_count // 4 * 2].reshape(-1, 2), columns=["a", "b"])
    predictions = images[["path", "label", "split"]].assign(
        prediction=images["label"].where(rng.random(image_count) < 0.8, "class 0"),
        score=rng.random(image_count),
    )
    saliency = predictions[:MAP_COUNT].drop(columns="split").rename(columns={"score": "confidence"})
    maps = rng.random((len(saliency), 56, 56)).astype(np.float16)
    finding = Finding(
        id="artifact:ruler",
        kind="artifact",
        cue="ruler",
        severity="leak",
        title="A ruler predicts the class",
        summary="",
        remedy="",
        images=tuple(paths),
        boxes=dict.fromkeys(paths, ((20, 20, 80, 400), (300, 440, 500, 480))),
    )
    return Report(
        dataset=DatasetSummary("benchmark", "absent", image_count, {}, {}, None, (), {}, ()),
        checks=(),
        findings=(finding, replace(finding, id="artifact:text", images=tuple(paths[::10]))),
        assessment=None,
        settings={},
        versions={},
        images=images,
        pairs=pairs.assign(relation="copy", score=1.0, edit="resized"),
        outputs=ModelOutputs(predictions=predictions, saliency=saliency, saliency_maps=maps),
    )


def write_thumbnails(directory: Path, digests: pd.Series) -> None:
    """Write full-size JPEGs. Most are hard links, which the browser loads as separate files."""
    (directory / THUMBNAIL_DIRECTORY).mkdir()
    paths = [directory / THUMBNAIL_DIRECTORY / get_thumbnail_name(digest) for digest in digests]
    rng = np.random.default_rng(0)
    for index, path in enumerate(paths):
        if index >= DISTINCT_THUMBNAIL_COUNT:
            path.hardlink_to(paths[index % DISTINCT_THUMBNAIL_COUNT])
            continue
        noise = rng.integers(256, size=(48, 48, 3), dtype=np.uint8)
        path.write_bytes(encode_cached_image(cv2.resize(noise, (IMAGE_SIZE, IMAGE_SIZE))))


def measure_action(page: Page, action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    page.evaluate(WAIT_FOR_SCREEN)
    return time.perf_counter() - start


def open_view(page: Page, name: str) -> None:
    page.get_by_role("navigation", name="Views").get_by_text(name).click()
    page.locator("[aria-current]").filter(has_text=name).wait_for()


def measure_page(page: Page, url: str) -> dict[str, float]:
    """Return the seconds of each action. Each filter is applied to all of the flags."""
    seconds = {"First screen": measure_action(page, partial(page.goto, url))}
    for label, value in SELECTIONS.items():
        select = page.locator(f'select[aria-label="{label}"]')
        seconds[label] = measure_action(page, partial(select.select_option, value))
        measure_action(page, partial(select.select_option, ""))
    search = page.locator("[name=search]")
    seconds["Search"] = measure_action(page, partial(search.fill, "17"))
    search.fill("")
    for name in ("Pairs", "Saliency"):
        seconds[f"{name} view"] = measure_action(page, partial(open_view, page, name))
    return seconds


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--images", type=int, default=20_000)
    report = create_report(parser.parse_args().images)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        write_thumbnails(directory := Path(name), report.images["digest"])
        start = time.perf_counter()
        report.save(directory)
        size = (gallery := directory / "gallery.html").stat().st_size
        print(f"Saved in {time.perf_counter() - start:.1f} s; gallery.html is {size / 1e6:.1f} MB")
        browser, runs = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
        for _ in range(REPETITIONS):
            with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                # As for a user, the browser has started and shows the report.
                page.goto(gallery.with_name("report.html").as_uri())
                runs.append(measure_page(page, gallery.as_uri()))
    print(f"{'Seconds':<16}median  maximum")
    for action in runs[0]:
        seconds = [run[action] for run in runs]
        print(f"{action:<16}{statistics.median(seconds):6.2f}  {max(seconds):7.2f}")


if __name__ == "__main__":
    main()
