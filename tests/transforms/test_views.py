import numpy as np
import pytest

from shortcut.transforms import views

ALL_VIEWS = views.BORDER_VIEWS + views.MASK_VIEWS + views.THOROUGH_VIEWS
IMAGE = np.random.default_rng(0).integers(0, 100, (96, 128, 3), dtype=np.uint8)
MASK = views.create_rectangle_mask((96, 128), fraction=0.4, y=0.3, x=0.6)


def get_visible_mask(view):
    return (view(IMAGE, MASK, 0) != views.FILL_VALUE).all(axis=2)


@pytest.mark.parametrize(
    "control", [view for view in ALL_VIEWS if view.control], ids=lambda view: view.name
)
def test_control_view_has_equal_area_and_different_region(control):
    region = control.region(MASK.shape, MASK)
    assert get_visible_mask(control).mean() == pytest.approx(region.mean(), abs=0.015)
    assert (get_visible_mask(control) != region).mean() > 0.03


@pytest.mark.parametrize("seed", range(5))
def test_border_control_shows_no_border_pixel(seed):
    visible_mask = (views.BORDER_CONTROL(IMAGE, None, seed) != views.FILL_VALUE).all(axis=2)
    assert not visible_mask[views.create_border_mask(MASK.shape)].any()


def test_subject_and_background_masks_are_complementary():
    assert not get_visible_mask(views.SUBJECT_HIDDEN)[MASK].any()
    assert (get_visible_mask(views.MASK_SHAPE) == ~get_visible_mask(views.SUBJECT_HIDDEN)).all()
    assert set(np.unique(views.MASK_SHAPE(IMAGE, MASK, 0))) == {views.FILL_VALUE, 255}


def test_shuffling_permutes_pixels():
    shuffled = views.THOROUGH_VIEWS[-1](IMAGE, None, 0)
    assert (shuffled != IMAGE).mean() > 0.8
    assert (np.sort(shuffled, axis=None) == np.sort(IMAGE, axis=None)).all()


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (97, 51)])
def test_views_preserve_any_shape(shape):
    image, mask = np.zeros((*shape, 3), dtype=np.uint8), np.ones(shape, dtype=bool)
    assert {view(image, mask, 0).shape for view in ALL_VIEWS} == {image.shape}
