import cv2
import numpy as np

from shortcut.artifacts.edge_signature import EdgeSignature, compute_edge_signature
from shortcut.artifacts.static_overlays import discover_overlays, match_overlays


def create_signatures(draw_content, image_count=120):
    rng, signatures = np.random.default_rng(0), []
    for index in range(image_count):
        image = rng.normal(120, 8, (128, 128, 1)).repeat(3, 2).astype(np.uint8)
        draw_content(image, index, rng)
        signatures.append(EdgeSignature.from_bytes(compute_edge_signature(image)))
    return signatures


def test_two_overlays_match_exactly_their_own_images():
    def draw_content(image, index, rng):
        if index % 3 == 0:
            cv2.putText(image, "lab 4", (8, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (160,) * 3)
        if index % 4 == 0:
            cv2.drawMarker(image, (100, 100), (80,) * 3, cv2.MARKER_STAR, 24)

    signatures = create_signatures(draw_content, 600)
    matches = match_overlays(discover_overlays(signatures[:120]), signatures)
    expected = [list(range(0, 600, step)) for step in (3, 4)]
    assert sorted(match.rows.tolist() for match in matches) == expected


def test_approximately_aligned_anatomy_is_not_an_overlay():
    def draw_content(image, index, rng):
        x, y = rng.normal(64, 3, 2).astype(int)
        cv2.ellipse(image, (x, y), rng.integers(36, 44, 2), 0, 0, 360, (200,) * 3, 3)
        cv2.line(image, (64, 0), (64, 127), (180,) * 3, 2)

    assert discover_overlays(create_signatures(draw_content)) == []


def test_vignette_edge_is_not_an_overlay():
    assert (
        discover_overlays(
            create_signatures(lambda image, *_: cv2.circle(image, (64, 64), 90, 0, 50))
        )
        == []
    )
