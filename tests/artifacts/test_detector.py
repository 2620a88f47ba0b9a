import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from scripts.detector_training.rng import DrawingRng
from scripts.detector_training.train import SceneSampler, train_detector
from shortcut.artifacts import detector
from shortcut.artifacts.detections import (
    DETECTION_KINDS,
    DETECTOR_WEIGHTS,
    HIGH_CONFIDENCE,
    unpack_detections,
)
from shortcut.artifacts.detector import ArtifactNet, run_detector
from shortcut.io.images import read_image


def create_skin_image():
    noise = np.random.default_rng(0).normal(0, 3, (200, 300, 1))
    return (noise + np.array([205, 160, 140])).astype(np.uint8)


def detect_with_high_confidence(image):
    """Return the kind and pixel box of each high-confidence detection."""
    _, detections = unpack_detections(run_detector([image])[0])
    size = image.shape[1::-1] * 2
    return [
        (DETECTION_KINDS[detection["kind_probabilities"].argmax()], detection["box"] * size)
        for detection in detections
        if detection["score"] >= HIGH_CONFIDENCE
    ]


@pytest.mark.parametrize(
    ("kind", "draw_artifact"),
    [
        ("text", lambda image: cv2.putText(image, "LEFT 12", (40, 60), 0, 0.6, (255, 255, 255))),
        ("marker", lambda image: cv2.drawMarker(image, (200, 90), (255, 255, 255), markerSize=12)),
        ("marker", lambda image: cv2.circle(image, (70, 140), 16, (30, 90, 230), -1)),
        (
            "ink",
            lambda image: cv2.ellipse(image, (150, 100), (60, 45), 0, 20, 200, (90, 50, 150), 7),
        ),
    ],
)
def test_artifact_is_classified_and_localized(kind, draw_artifact):
    image = draw_artifact(create_skin_image())
    x, y, width, height = cv2.boundingRect(
        (image != create_skin_image()).any(axis=2).view(np.uint8)
    )
    ((detected_kind, box),) = detect_with_high_confidence(image)
    assert detected_kind == kind
    assert np.abs(box - [x, y, x + width, y + height]).max() < 6


@pytest.mark.parametrize("shape", [(1, 1), (3, 300), (200, 300)])
def test_clean_image_of_any_shape_has_no_detections(shape):
    assert detect_with_high_confidence(create_skin_image()[: shape[0], : shape[1]]) == []


def test_loading_preserves_global_rng_state():
    detector._load_network.cache_clear()
    initial_state = torch.get_rng_state()
    run_detector([create_skin_image()])
    assert torch.equal(initial_state, torch.get_rng_state())


def test_weights_file_is_under_two_megabytes():
    assert DETECTOR_WEIGHTS.stat().st_size < 2_000_000


def test_real_rulers_score_above_other_dermoscopy(real_data):
    labels = pd.read_csv(real_data / "answers" / "isic_artifacts.csv", index_col="image")
    held_out_paths = real_data.glob("isic/*/*[13579].jpg")  # Even IDs may be training data.
    paths = [path for path in sorted(held_out_paths) if path.name in labels.index]
    scores = [unpack_detections(run_detector([read_image(path)])[0])[0][0] for path in paths]
    assert roc_auc_score(labels.loc[[path.name for path in paths], "ruler"], scores) > 0.92


def test_training_reduces_loss(monkeypatch):
    sources = {name: [create_skin_image()] for name in ("isic", "kermany", "beans", "flowers")}
    sampler = SceneSampler(DrawingRng(0), sources, [""])
    for _ in range(5):  # Enough samples to cover every artifact family.
        images, targets = sampler.sample_batch()
    monkeypatch.setattr(sampler, "sample_batch", lambda: (images[:2], targets[:2]))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        losses = list(
            train_detector(ArtifactNet().to(memory_format=torch.channels_last), sampler, 8, 0.05)
        )
    assert losses[-1] < 0.9 * losses[0]


def test_accelerator_batches_by_size_and_keeps_the_order(monkeypatch):
    images = [create_skin_image()[:height].copy() for height in (200, 96, 200)]
    cv2.putText(images[2], "LEFT 12", (40, 60), 0, 0.6, (255, 255, 255))
    expected = [unpack_detections(packed)[0] for packed in run_detector(images)]
    compute_logits, batch_sizes = detector._compute_batch_logits, []

    def compute_on_cpu(batch, _):
        batch_sizes.append(len(batch))
        return compute_logits(batch, torch.device("cpu"))

    monkeypatch.setattr(detector, "select_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(detector, "_compute_batch_logits", compute_on_cpu)
    scores = [unpack_detections(packed)[0] for packed in run_detector(images)]
    assert batch_sizes == [2, 1]
    np.testing.assert_allclose(scores, expected, atol=0.02)
