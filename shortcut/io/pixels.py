"""Normalize the intensity, bands, alpha channel and orientation of decoded pixels."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from shortcut.io.image_file import IntensityRange

# The maximum values of normalized floats and of 8, 10, 12, 14 and 16-bit integers.
_WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)
_MIN_DYNAMIC_RANGE_FRACTION = 1 / 8
_OUTLIER_FRACTION, _MIN_OUTLIER_COUNT = 1e-4, 4
"""The values ignored at each end of an image's range: hot pixels, but not small bright objects."""
_FRAME_QUANTILE = 0.95
"""Of the frames' maxima, so that an anomalous file in a large sample does not set the range."""
_MIN_FAINT_LEVEL = 190
"""White that is antialiased against transparent black is at least 255 * 3/4 on white."""


def has_alpha(pixels: np.ndarray) -> bool:
    """Return whether `pixels` is RGBA."""
    return pixels.ndim == 3 and pixels.shape[2] == 4


def select_bands(pixels: np.ndarray, *, last_is_alpha: bool = False) -> np.ndarray:
    """Reduce any number of bands to grayscale, RGB (the first three bands) or RGBA."""
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8) * 255
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return pixels.reshape(pixels.shape[:2])
    if pixels.shape[2] == 2 and last_is_alpha:
        return pixels[..., [0, 0, 0, 1]]
    if pixels.shape[2] == 2:
        return np.dstack([pixels, np.zeros_like(pixels[..., 0])])
    return pixels if has_alpha(pixels) and last_is_alpha else pixels[..., :3]


def measure_range(
    pixels: np.ndarray, outlier_fraction: float = _OUTLIER_FRACTION
) -> IntensityRange | None:
    """Return the minimum and maximum without outliers; None if no value is finite."""
    values = (pixels[..., :3] if has_alpha(pixels) else pixels).ravel()
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    if not values.size:
        return None
    count = min(max(int(values.size * outlier_fraction), _MIN_OUTLIER_COUNT), values.size // 100)
    low, high = np.partition(values, [count, -1 - count])[[count, -1 - count]]
    return (float(low), float(high)) if low < high else (float(values.min()), float(values.max()))


def combine_ranges(ranges: Iterable[IntensityRange | None]) -> IntensityRange:
    """Return one range for the frames whose `measure_range` results are `ranges`."""
    lows, highs = zip(*([bounds for bounds in ranges if bounds] or [(0, 0)]), strict=True)
    return (
        float(np.quantile(lows, 1 - _FRAME_QUANTILE, method="lower")),
        float(np.quantile(highs, _FRAME_QUANTILE, method="higher")),
    )


def expand_to_bit_depth(bounds: IntensityRange) -> IntensityRange:
    """Return the range of the smallest bit depth that contains `bounds`, to preserve brightness.

    Bounds that fit no bit depth, or span less than `_MIN_DYNAMIC_RANGE_FRACTION` of it, are kept.
    """
    low, high = bounds
    white_level = next((level for level in _WHITE_LEVELS if high <= level), None)
    if white_level is None or low < 0:
        return bounds
    fills_bit_depth = high - low >= white_level * _MIN_DYNAMIC_RANGE_FRACTION
    return (0.0, float(white_level)) if fills_bit_depth or low == high else bounds


def scale_intensity(
    pixels: np.ndarray, bounds: IntensityRange, dtype: type = np.uint8, *, invert: bool = False
) -> np.ndarray:
    """Map `bounds` to the range of the unsigned `dtype`, with clipping. NaN becomes 0."""
    max_value = np.iinfo(dtype).max
    if pixels.dtype == dtype and bounds == (0, max_value):
        return max_value - pixels if invert else pixels
    if has_alpha(pixels):
        alpha_bounds = expand_to_bit_depth((0, float(pixels[..., 3].max())))
        color = scale_intensity(pixels[..., :3], bounds, dtype, invert=invert)
        return np.dstack([color, scale_intensity(pixels[..., 3], alpha_bounds, dtype)])
    low, high = bounds
    values = pixels.astype(np.result_type(pixels.dtype, np.float32))
    np.clip(values, low, high, out=values)
    values -= high if invert else low
    values *= (-max_value if invert else max_value) / (high - low or 1)
    return np.rint(np.nan_to_num(values, copy=False), out=values).astype(dtype)


def remove_alpha(pixels: np.ndarray) -> np.ndarray:
    """Composite RGBA uint8 `pixels` on white, unless that hides the content.

    Otherwise the result is the color channels, which is what `Image.convert("RGB")` gives to
    training code, or a composite on black if the content is only in the alpha channel.
    """
    if not has_alpha(pixels):
        return pixels
    color, alpha = np.ascontiguousarray(pixels[..., :3]), pixels[..., 3]
    if alpha.min() == alpha.max():
        return color
    for create_candidate in (lambda: _composite_alpha(pixels, "white"), lambda: color):
        if (candidate := create_candidate()).min() < _MIN_FAINT_LEVEL:
            return candidate
    return _composite_alpha(pixels, "black")


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF `orientation` (1 to 8), and return a writable, contiguous array."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.require(pixels, pixels.dtype.newbyteorder("="), requirements=["C", "W"])


def _composite_alpha(pixels: np.ndarray, background_color: str) -> np.ndarray:
    foreground = Image.fromarray(pixels)
    background = Image.new("RGB", foreground.size, background_color)
    background.paste(foreground, mask=foreground)
    return np.asarray(background)
