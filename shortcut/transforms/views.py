"""Ablation views: an image with one region or one property removed."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from shortcut.utils.boxes import rescale_box
from shortcut.utils.resizing import resize_array

FILL_VALUE = 124
BORDER_FRACTION = 1 / 8
"""The border's thickness, as a fraction of the image's height and width."""
MASK_DILATION_FRACTION = 0.02
"""Hand-drawn masks omit the edge of the subject, so they are dilated by this much of the image."""

RegionFunction = Callable[[tuple[int, int], np.ndarray | None], np.ndarray]
"""Maps an image's (height, width) and its subject mask to the mask of visible pixels."""


@dataclass(frozen=True)
class View:
    """Applies `transform` to an image, then hides the pixels outside `region`.

    An `inverted` view hides the region instead. A `control` view uses a random region of the same
    area, drawn from outside `region` if it is `disjoint`, and `control_name` names the view to
    compare with. A `silhouette` view shows the region in white. A `requires_mask` view requires
    the subject mask.
    """

    name: str
    region: RegionFunction | None = None
    transform: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None
    requires_mask: bool = False
    silhouette: bool = False
    control: bool = False
    disjoint: bool = False
    inverted: bool = False
    control_name: str = ""

    def __call__(
        self, image: np.ndarray, mask: np.ndarray | None, seed: int, hatched: bool = False
    ) -> np.ndarray:
        """Fill hidden pixels with `FILL_VALUE`. `hatched` adds stripes to them, for display."""
        # Seeding by content makes the result independent of the other images in the dataset.
        rng = np.random.default_rng([seed, zlib.crc32(image[::8, ::8].tobytes())])
        if self.transform:
            image = self.transform(image, rng)
        if self.region is None:
            return image
        visible_mask = self.region((image.shape[0], image.shape[1]), mask)
        if self.control:
            visible_mask = _sample_control_mask(visible_mask, rng, self.disjoint)
        if self.inverted:
            visible_mask = ~visible_mask
        foreground = np.full_like(image, 255) if self.silhouette else image
        background = np.full_like(image, FILL_VALUE)
        if hatched:
            diagonals = np.indices(visible_mask.shape).sum(axis=0) * 48 // max(visible_mask.shape)
            background[diagonals % 4 == 0] = FILL_VALUE // 3
        return composite_images(background, foreground, visible_mask)


def composite_images(
    background: np.ndarray, foreground: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Return `foreground` where `mask` is set, and `background` elsewhere."""
    return cv2.copyTo(foreground, mask.astype(np.uint8), background.copy())


def create_rectangle_mask(
    shape: tuple[int, int], mask: np.ndarray | None = None, *, fraction: float, y: float, x: float
) -> np.ndarray:
    """Mask `fraction` of the height and width. `y` and `x` position it from 0 (top left) to 1."""
    top, left = y * (1 - fraction), x * (1 - fraction)
    rectangle_mask = np.zeros(shape, dtype=bool)
    rectangle_mask[
        round(top * shape[0]) : round((top + fraction) * shape[0]),
        round(left * shape[1]) : round((left + fraction) * shape[1]),
    ] = True
    return rectangle_mask


def create_border_mask(shape: tuple[int, int], mask: np.ndarray | None = None) -> np.ndarray:
    """Mask the outer `BORDER_FRACTION` of an image of `shape`."""
    return ~create_rectangle_mask(shape, fraction=1 - 2 * BORDER_FRACTION, y=0.5, x=0.5)


def create_subject_mask(shape: tuple[int, int], mask: np.ndarray | None) -> np.ndarray:
    """Dilate `mask` by `MASK_DILATION_FRACTION` of the longer image dimension."""
    assert mask is not None
    diameter = 2 * max(1, round(MASK_DILATION_FRACTION * max(shape))) + 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    return cv2.dilate(mask.astype(np.uint8), kernel) > 0


def create_background_mask(shape: tuple[int, int], mask: np.ndarray | None) -> np.ndarray:
    """Mask the pixels outside the dilated subject `mask`."""
    return ~create_subject_mask(shape, mask)


def create_occlusion_view(row: int, column: int, grid_size: int) -> View:
    """Create a view that hides one cell of a `grid_size` x `grid_size` grid."""
    y, x = row / (grid_size - 1), column / (grid_size - 1)
    return View(
        f"Cell {row + 1}, {column + 1} of {grid_size} hidden",
        lambda shape, _: ~create_rectangle_mask(shape, fraction=1 / grid_size, y=y, x=x),
    )


def create_region_views(
    name: str, control_name: str, region: RegionFunction, requires_mask: bool = False
) -> tuple[View, ...]:
    """Return views that hide `region` and that keep only it, each followed by its control."""
    views: list[View] = []
    for action, inverted in (("Without", True), ("Only", False)):
        view = View(f"{action} {name}", region, requires_mask=requires_mask, inverted=inverted)
        control = replace(view, name=f"{action} {control_name}", control=True, disjoint=True)
        views += [replace(view, control_name=control.name), control]
    return tuple(views)


def create_fractional_region(box: Sequence[float]) -> RegionFunction:
    """Return the region of `box`, (x0, y0, x1, y1) in fractions of the image."""

    def create_mask(shape: tuple[int, int], _: np.ndarray | None) -> np.ndarray:
        x0, y0, x1, y1 = rescale_box(box, (1, 1), shape)
        mask = np.zeros(shape, dtype=bool)
        mask[y0:y1, x0:x1] = True
        return mask

    return create_mask


def create_outline_view(color: tuple[int, ...]) -> View:
    """Create a view that hides the subject and replaces the background with a uniform `color`."""
    return View(
        f"Outline on {color}",
        create_background_mask,
        lambda image, _: np.full_like(image, color),
        requires_mask=True,
    )


def compute_border_similarity(image: np.ndarray) -> float:
    """Return the intersection, 0 to 1, of the border's and the center's 6 x 6 x 6 histograms."""
    shape = (64, 64)
    color_bins = (resize_array(image, shape) // 43).astype(int) @ (36, 6, 1)
    center_mask = create_rectangle_mask(shape, fraction=0.5, y=0.5, x=0.5)
    histograms = [
        np.bincount(color_bins[mask], minlength=6**3) / mask.sum()
        for mask in (create_border_mask(shape), center_mask)
    ]
    return float(np.minimum(*histograms).sum())


def _sample_control_mask(mask: np.ndarray, rng: np.random.Generator, disjoint: bool) -> np.ndarray:
    """Sample smooth random blobs with the area of `mask`. If `disjoint`, they overlap it least."""
    noise = rng.random((5, 5), dtype=np.float32)
    field = cv2.resize(noise, mask.shape[::-1], interpolation=cv2.INTER_CUBIC)
    if disjoint:
        field += mask * (np.ptp(field) + 1)
    threshold = np.quantile(field[::2, ::2], mask.mean())
    return (field <= threshold) & mask.any()


def _remove_color(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def _reduce_resolution(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return resize_array(resize_array(image, (8, 8)), image.shape)


def _shuffle_patches(image: np.ndarray, rng: np.random.Generator, grid_size: int = 8) -> np.ndarray:
    height, width = (max(1, length // grid_size) for length in image.shape[:2])
    resized = resize_array(image, (grid_size * height, grid_size * width))
    grid = resized.reshape(grid_size, height, grid_size, width, 3).swapaxes(1, 2)
    shuffled = rng.permutation(grid.reshape(-1, height, width, 3)).reshape(grid.shape)
    return resize_array(shuffled.swapaxes(1, 2).reshape(resized.shape), image.shape)


def _create_center_region(fraction: float) -> RegionFunction:
    return partial(create_rectangle_mask, fraction=fraction, y=0.5, x=0.5)


def _create_corner_region(y: int, x: int) -> RegionFunction:
    return partial(create_rectangle_mask, fraction=1 / 4, y=y, x=x)


def _pair_with_control(
    name: str, area_name: str, region: RegionFunction, requires_mask: bool = False
) -> tuple[View, View]:
    control_name = f"Random area the size of {area_name}"
    view = View(name, region, requires_mask=requires_mask)
    return replace(view, control_name=control_name), replace(view, name=control_name, control=True)


WHOLE_IMAGE = View("Whole image")
BORDER_CONTROL = View(
    "Random interior area the size of the border", create_border_mask, control=True, disjoint=True
)
BORDER_ONLY = View("Border only", create_border_mask, control_name=BORDER_CONTROL.name)
SUBJECT_HIDDEN, _BACKGROUND_CONTROL = _pair_with_control(
    "Subject hidden", "the background", create_background_mask, requires_mask=True
)
MASK_SHAPE = View("Mask's shape alone", create_subject_mask, requires_mask=True, silhouette=True)
_CENTRAL_QUARTER, _QUARTER_CONTROL = _pair_with_control(
    "Central quarter", "a corner or the central quarter", _create_center_region(1 / 4)
)

BORDER_VIEWS = (
    BORDER_ONLY,
    BORDER_CONTROL,
    *_pair_with_control(
        "Centre only", "the centre", _create_center_region(1 - 2 * BORDER_FRACTION)
    ),
)
MASK_VIEWS = (
    SUBJECT_HIDDEN,
    MASK_SHAPE,
    _BACKGROUND_CONTROL,
    *_pair_with_control("Subject only", "the subject", create_subject_mask, requires_mask=True),
)
THOROUGH_VIEWS = (
    *_pair_with_control("Central half", "the central half", _create_center_region(1 / 2)),
    _CENTRAL_QUARTER,
    *(
        replace(_CENTRAL_QUARTER, name=f"{row} {column} corner", region=_create_corner_region(y, x))
        for y, row in enumerate(("Top", "Bottom"))
        for x, column in enumerate(("left", "right"))
    ),
    _QUARTER_CONTROL,
    View("Greyscale", transform=_remove_color),
    View("8 by 8 pixels", transform=_reduce_resolution),
    View("Shuffled patches", transform=_shuffle_patches),
)
