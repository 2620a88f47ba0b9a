import numpy as np
import pytest

from shortcut.transforms.inpainting import (
    inpaint_mask,
    paste_masked,
    rasterize_boxes,
    sample_sham_mask,
)
from shortcut.utils.boxes import rescale_box

BOXES = [(-5, -5, 12, 10), (20, 20, 50, 40), (25, 25, 30, 30), (45, 35, 55, 45)]


@pytest.mark.parametrize(("dtype", "max_value"), [(np.uint8, 250), (np.uint16, 60_000)])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_fill_interpolates_context_and_ignores_box_content(dtype, max_value, channels):
    ramp = np.broadcast_to(np.linspace(0, max_value, 80), (*channels, 60, 80)).astype(dtype)
    clean = np.moveaxis(ramp, 0, -1) if channels else ramp
    box_mask = rasterize_boxes(BOXES, clean.shape)
    corrupted = clean.copy()
    corrupted[box_mask] = max_value
    inpainted = inpaint_mask(corrupted, box_mask)
    assert inpainted.dtype == dtype and (corrupted[box_mask] == max_value).all()
    assert (inpainted == inpaint_mask(clean, box_mask)).all()
    assert (inpainted[~box_mask] == clean[~box_mask]).all()
    assert np.abs(inpainted.astype(int) - clean)[box_mask].mean() < 0.06 * max_value


def test_empty_and_full_masks_are_handled():
    image = np.full((9, 7), 5, dtype=np.uint8)
    assert (inpaint_mask(image, image == 0) == 5).all()
    assert inpaint_mask(image, image == 5).shape == (9, 7)


def test_rescaled_box_is_rounded_outward():
    assert rescale_box((3, 3, 7, 7), (10, 10), (5, 20)) == (6, 1, 14, 4)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_inpainted_stroke_keeps_the_edge_that_it_crosses(dtype):
    clean = np.full((40, 40), 20, dtype)
    clean[:, 20:] = 120
    mask = rasterize_boxes([(5, 19, 35, 22)], clean.shape)
    inpainted = inpaint_mask(np.where(mask, 127, clean).astype(dtype), mask)
    assert inpainted.dtype == dtype and (inpainted[~mask] == clean[~mask]).all()
    assert np.abs(inpainted[20, [16, 23]] - [20.0, 120.0]).max() < 6


def test_non_finite_values_do_not_spread_into_the_fill():
    image = np.full((20, 20), -500, np.float32)
    image[8] = np.nan
    inpainted = inpaint_mask(image, rasterize_boxes([(5, 9, 15, 12)], image.shape))
    assert np.allclose(inpainted[9:], -500) and np.isnan(inpainted[8]).all()


def test_paste_copies_only_masked_pixels_from_a_source_of_another_size():
    source, mask = np.full((40, 40), 9, np.uint8), rasterize_boxes([(0, 10, 40, 11)], (40, 40))
    pasted = paste_masked(np.zeros((20, 20), np.uint8), source, mask)
    assert (pasted[5] == 9).all() and np.count_nonzero(pasted) == 20


def test_sham_mask_has_equal_area_and_no_overlap():
    mask = rasterize_boxes([(0, 0, 30, 3), (5, 0, 8, 20)], (60, 80))
    sham_mask = sample_sham_mask(mask, np.random.default_rng(0))
    assert sham_mask.sum() == mask.sum() and not (sham_mask & mask).any()
