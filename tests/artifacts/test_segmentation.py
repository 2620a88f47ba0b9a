import cv2
import numpy as np
import pytest

from shortcut.artifacts.segmentation import SOLID, find_segments, segment_artifacts
from shortcut.transforms.inpainting import inpaint_mask

IMAGE_SIZE = 256


def create_tissue(lesion_radius):
    """Return a speckled RGB image with a dark lesion at its center, and the lesion's mask."""
    lesion = cv2.circle(np.zeros((IMAGE_SIZE, IMAGE_SIZE)), (128, 128), lesion_radius, 1, -1)
    speckle = cv2.GaussianBlur(np.random.default_rng(0).normal(size=lesion.shape), (0, 0), 1.2)
    gray = (130 + 45 * speckle) * (1 - 0.85 * cv2.GaussianBlur(lesion, (0, 0), 1.5))
    return cv2.cvtColor(gray.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB), lesion > 0


def draw_calipers(image, radius, color):
    marked = image.copy()
    for offset in (-radius, radius):
        cv2.drawMarker(marked, (128 + offset, 128), color, cv2.MARKER_CROSS, 10)
        cv2.drawMarker(marked, (128, 128 + offset), color, cv2.MARKER_CROSS, 10)
    marked[128, 128 - radius : 128 + radius : 3] = color
    marked[128 - radius : 128 + radius : 3, 128] = color
    return marked, (122 - radius, 122 - radius, 134 + radius, 134 + radius)


@pytest.mark.parametrize("color", [(255, 255, 255), (255, 255, 0), (0, 220, 255)])
@pytest.mark.parametrize("radius", [9, 14, 40])
def test_calipers_are_masked_and_the_lesion_between_them_is_preserved(color, radius):
    clean, lesion_mask = create_tissue(radius)
    marked, box = draw_calipers(clean, radius, color)
    mask = segment_artifacts(marked, [box])
    assert mask[(marked != clean).any(axis=2)].mean() > 0.97
    assert mask.mean() < 0.03
    error = np.abs(inpaint_mask(marked, mask).astype(int) - clean)
    assert error[lesion_mask].mean() < 15


def test_tag_is_one_solid_segment_in_an_image_of_any_size():
    image = create_tissue(30)[0]
    cv2.rectangle(image, (20, 24), (69, 55), (250, 250, 245), -1)
    cv2.putText(image, "B7", (28, 48), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 2)
    assert [segment.style for segment in find_segments(image, [(20, 24, 70, 56)])] == [SOLID]
    enlarged = cv2.resize(image, None, fx=6, fy=6, interpolation=cv2.INTER_NEAREST)
    mask = segment_artifacts(enlarged, [(120, 144, 420, 336)])
    assert mask[144:336, 120:420].all() and mask.sum() < 1.6 * 192 * 300


def test_box_around_an_unmarked_lesion_does_not_erase_it():
    image, lesion_mask = create_tissue(30)
    inpainted = inpaint_mask(image, segment_artifacts(image, [(95, 95, 162, 162)]))
    assert np.abs(inpainted.astype(int) - image)[lesion_mask].mean() < 4


def test_image_without_boxes_has_an_empty_mask():
    assert not segment_artifacts(create_tissue(30)[0], []).any()
