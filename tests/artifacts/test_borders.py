import cv2
import numpy as np
import pytest

from shortcut.artifacts.borders import detect_border
from shortcut.artifacts.edge_signature import EdgeSignature, compute_edge_signature

Y, X = np.mgrid[:120, :160]
ROTATED = cv2.warpAffine(np.ones(X.shape), cv2.getRotationMatrix2D((80, 60), 15, 1), (160, 120))
ANGLE, RADIUS = np.arctan2(Y - 60, X - 80), np.hypot(X - 80, Y - 60)


def create_image(visibility):
    return (np.random.default_rng(0).integers(120, 200, X.shape) * visibility).astype(np.uint8)


@pytest.mark.parametrize(
    ("visibility", "style"),
    [
        (RADIUS < 82, "dark corners"),
        (RADIUS < 56, "dark corners"),
        (((95 - RADIUS) / 25).clip(0, 1), "dark corners"),
        (np.hypot((X - 80) / 80, (Y - 60) / 60) < 1.1, "dark corners"),
        (ROTATED > 0.5, "wedges"),
        (abs(Y - 60) < 45, "bars"),
        (X > 12, "bars"),
    ],
)
def test_boxes_cover_border_and_exclude_center(visibility, style):
    border = detect_border(create_image(visibility))
    box_mask = np.zeros(X.shape, bool)
    for x0, y0, x1, y1 in border.boxes:
        box_mask[y0:y1, x0:x1] = True
    assert border.style == style
    assert border.score >= 0.5
    assert box_mask[visibility == 0].mean() > 0.97
    assert not box_mask[RADIUS < 30].any()


@pytest.mark.parametrize(
    "visibility",
    [
        pytest.param(1, id="no border"),
        pytest.param(0, id="black"),
        pytest.param(50 + 8 * np.sin(9 * ANGLE) > RADIUS, id="flower at night"),
        pytest.param(np.hypot((X - 80) / 38, (Y - 60) / 55) < 1, id="head"),
        pytest.param(abs(X - 80) < 55 + Y / 12 + 3 * np.sin(Y / 15), id="chest"),
    ],
)
def test_subject_on_black_background_has_no_border(visibility):
    border = detect_border(create_image(visibility))
    assert (border.style, border.boxes) == ("", [])
    assert border.score < 0.5


@pytest.mark.parametrize("shape", [(1, 1), (2, 512), (17, 16), (512, 384), (512, 512)])
def test_signature_round_trips_for_any_shape(shape):
    packed = compute_edge_signature(
        np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    )
    signature = EdgeSignature.from_bytes(packed)
    assert packed.nbytes < 6500
    assert signature.unpack_signs().shape == signature.shape
    assert max(signature.shape) == min(max(shape), 160)
