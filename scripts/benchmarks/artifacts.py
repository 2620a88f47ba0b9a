"""Score the audit's artifact findings on planted overlays, and on real rulers and dark corners.

    python -m scripts.benchmarks.artifacts DATA --fonts FONT... [--quick]

DATA contains apple, beans, flowers, kermany, isic and answers. Only images that the detector was
not trained on are used. Pass fonts that it was not trained on either.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import roc_auc_score

import shortcut
from scripts.benchmarks.image_files import encode_jpeg
from scripts.benchmarks.planted_overlays import (
    BORDER_FAMILIES,
    OVERLAY_FAMILIES,
    DrawOverlay,
    GroundTruth,
    LayerStack,
    draw_sticker,
    draw_tag,
)
from scripts.command_line import create_parser
from scripts.detector_training.backgrounds import is_training_image
from shortcut.schema import Box
from shortcut.utils.files import write_atomically

DATASETS = ("apple", "beans", "flowers", "kermany")
DEFAULT_IMAGE_COUNT = 400
JPEG_QUALITY = 90
MIN_IOU = 0.4
MIN_BOX_PRECISION = 0.5


@dataclass(frozen=True)
class Case:
    """The overlay and its rate in one target class, and in all other classes."""

    draw_target: DrawOverlay
    draw_other: DrawOverlay
    target_rate: float = 0.6
    other_rate: float = 0.1


class BoxScores(NamedTuple):
    """`recall` is over the images with an overlay, and `precision` over the reported boxes."""

    recall: float
    precision: float


POSITIVE_CASES = {name: Case(draw, draw) for name, draw in OVERLAY_FAMILIES.items()} | {
    "rare_tag": Case(draw_tag, draw_tag, 0.2, 0),
    "tags_a_b": Case(partial(draw_tag, text="A"), partial(draw_tag, text="B"), 1, 1),
    "red_blue_stickers": Case(partial(draw_sticker, color="#e02020"), draw_sticker, 1, 1),
}
# An overlay with the same rate in every class must not be reported as a leak or a suspect.
CONTROL_CASES = {
    f"even_{name}": Case(OVERLAY_FAMILIES[name], OVERLAY_FAMILIES[name], 0.7, 0.7)
    for name in ("tag", "calipers", "corner_text", "watermark", "dark_corners")
}
CASES = POSITIVE_CASES | {"clean": Case(draw_tag, draw_tag, 0, 0)} | CONTROL_CASES


def list_held_out_images(directory: Path) -> list[Path]:
    return [path for path in sorted(directory.rglob("*.*")) if not is_training_image(path)]


@lru_cache(DEFAULT_IMAGE_COUNT)
def encode_clean_image(path: Path) -> bytes:
    return encode_jpeg(Image.open(path), JPEG_QUALITY)


def write_case(
    output_directory: Path, paths: list[Path], case: Case, font_path: Path, rng: Random
) -> dict[str, GroundTruth]:
    """Write the dataset. Return the ground truth of each image with an overlay, by its path."""
    target_class = rng.choice(sorted({path.parent.name for path in paths}))
    ground_truth = {}
    for index, path in enumerate(paths):
        relative_path = f"{path.parent.name}/{index}.jpg"
        is_target = path.parent.name == target_class
        if rng.random() < (case.target_rate if is_target else case.other_rate):
            image = Image.open(path)
            stack = LayerStack(image.size, rng, font_path)
            draw_overlay = case.draw_target if is_target else case.draw_other
            draw_overlay(stack)
            image, ground_truth[relative_path] = stack.composite_over(image)
            content = encode_jpeg(image, JPEG_QUALITY)
        else:
            content = encode_clean_image(path)
        write_atomically(output_directory / relative_path, content)
    return ground_truth


def compute_iou(first: Box, second: Box) -> float:
    overlap_size = np.minimum(first, second)[2:] - np.maximum(first, second)[:2]
    intersection = overlap_size.clip(0).prod()
    total_area = sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (first, second))
    return intersection / (total_area - intersection)


def score_boxes(
    finding: shortcut.Finding, ground_truth: dict[str, GroundTruth], is_border: bool
) -> BoxScores:
    """An image is recalled at `MIN_IOU`. A box is correct if it contains an overlay pixel."""
    recalled_count, box_is_correct = 0, []
    for path, boxes in finding.boxes.items():
        if path not in ground_truth:
            box_is_correct += [False] * len(boxes)
            continue
        true_mask, true_boxes = ground_truth[path]
        predicted_mask = np.zeros_like(true_mask)
        for x0, y0, x1, y1 in boxes:
            predicted_mask[y0:y1, x0:x1] = True
            box_is_correct.append(true_mask[y0:y1, x0:x1].any())
        if is_border:  # a border's bounding box is the whole image, so compare masks
            iou = (predicted_mask & true_mask).sum() / (predicted_mask | true_mask).sum()
        else:
            iou = max(compute_iou(box, true_box) for box in boxes for true_box in true_boxes)
        recalled_count += iou >= MIN_IOU
    return BoxScores(recalled_count / len(ground_truth), float(np.mean(box_is_correct)))


def run_cases(dataset: str, work_directory: Path, args: argparse.Namespace) -> Iterator[dict]:
    """Audit each case on `dataset`, and print and yield its result. The audits share a cache."""
    paths = Random(0).sample(list_held_out_images(args.data_directory / dataset), args.image_count)
    image_directory, audit_directory = work_directory / "images", work_directory / "audit"
    for name in args.cases:
        rng = Random(f"{dataset} {name} {args.seed}")
        ground_truth = write_case(image_directory, paths, CASES[name], rng.choice(args.fonts), rng)
        report = shortcut.audit(image_directory, output=audit_directory, quick=args.quick)
        findings = [
            finding for finding in report.findings if finding.boxes and finding.severity != "note"
        ]
        cues = " ".join(f"{finding.cue}:{finding.severity}" for finding in findings)
        # A dataset can have real artifacts, so only findings with boxes on the overlay count.
        scores = [
            score_boxes(finding, ground_truth, name in BORDER_FAMILIES)
            for finding in findings
            if ground_truth
        ]
        scores = [score for score in scores if score.precision > MIN_BOX_PRECISION]
        best = max(scores, default=BoxScores(np.nan, np.nan))
        metrics = f"{len(scores):8} {best.recall:6.0%} {best.precision:9.0%}"
        print(f"{dataset:8} {name:18} {metrics} {cues}", flush=True)
        row = {"dataset": dataset, "case": name, "cues": cues, "finding_count": len(scores)}
        yield row | best._asdict()


def score_real_artifacts(data_directory: Path, quick: bool) -> None:
    """Print the AUC of the ruler and border scores on the held-out dermoscopy images."""
    annotations = pd.read_csv(data_directory / "answers" / "isic_artifacts.csv", index_col="image")
    images = shortcut.audit(data_directory / "isic", quick=quick).images
    scores = images.set_index(images["path"].map(lambda path: Path(path).name))
    held_out_names = annotations.index.intersection(
        [path.name for path in list_held_out_images(data_directory / "isic")]
    )
    for cue, annotation in ("ruler", "ruler"), ("frame", "dark_corner"):
        if cue in scores:  # a quick audit has no ruler scores
            labels = annotations.loc[held_out_names, annotation]
            auc = roc_auc_score(labels, scores.loc[held_out_names, cue])
            print(f"{annotation}: AUC {auc:.3f} ({labels.sum()} of {len(labels)} held-out images)")


def print_summary(results: pd.DataFrame) -> None:
    positives = results[results["case"].isin(POSITIVE_CASES)]
    controls = results[results["case"].isin(CONTROL_CASES)]
    clean_cues = results[results["case"] == "clean"].set_index("dataset")["cues"]
    precision = positives["precision"]
    print(f"detected: {(positives['finding_count'] > 0).sum()} of {len(positives)} cases")
    print(f"with box recall above 50%: {(positives['recall'] > 0.5).sum()}")
    print(f"with more than one finding: {(positives['finding_count'] > 1).sum()}")
    print(f"box recall, mean of detected cases: {positives['recall'].mean():.1%}")
    print(f"box precision: mean {precision.mean():.1%}, minimum {precision.min():.1%}")
    print(f"findings without a planted overlay: {clean_cues.to_dict()}")
    print(f"false alarms: {(controls['finding_count'] > 0).sum()} of {len(controls)} controls")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--fonts", type=Path, nargs="+", required=True)
    parser.add_argument("--datasets", nargs="+", default=DATASETS, choices=DATASETS)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--image-count", type=int, default=DEFAULT_IMAGE_COUNT, help="per case")
    parser.add_argument("--quick", action="store_true", help="audit with quick=True")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    print(f"{'dataset':8} {'case':18} findings recall precision cues")
    rows = []
    for dataset in args.datasets:
        with tempfile.TemporaryDirectory() as work_directory:
            rows += run_cases(dataset, Path(work_directory), args)
    score_real_artifacts(args.data_directory, args.quick)
    print_summary(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
