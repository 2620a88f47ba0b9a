"""Two images warped into the same coordinates, and scores of their pixelwise similarity."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import cv2
import numpy as np

from shortcut.utils.resizing import resize_by_scale

COMPARISON_SIZE = 128
"""Images are compared at the area of a square of this size."""
MAX_UPSCALE = 1.2
"""Detail that only one of the two images resolves would lower the score."""
MAX_ANISOTROPY = 2.5
"""The largest ratio of an alignment's singular values."""
MAX_VIEW_AREA_RATIO = 12
MIN_OVERLAP_FRACTION = 0.3
CELL_SIZE = 8
MIN_CELL_COVERAGE = 0.95
AGREEMENT_WINDOW = (15, 15)
GRADIENT_NOISE = 0.1
"""The gradient magnitude, in gray levels per pixel, at which a direction has half its weight."""
TEXTURE_BIAS = 0.06
"""Corrects for the minimum over directions, which is negative by chance in textured regions."""
SMALL_IMAGE_BIAS = 0.06
BLUR_BIAS = 0.2
MAX_SHARP_AUTOCORRELATION = 0.05
MIN_ARTIFACT_LOG_RATIO = 0.9
"""A cell holds an artifact if its log gradient ratio differs from the median by more than this."""
MAX_ARTIFACT_WEIGHT = 0.25


class Gradient(NamedTuple):
    """The gradient of a band-pass filtered image."""

    x: np.ndarray
    y: np.ndarray
    magnitude: np.ndarray

    @classmethod
    def from_image(cls, gray: np.ndarray) -> Self:
        smoothed = cv2.GaussianBlur(gray, (0, 0), 0.8)
        band = smoothed - cv2.blur(smoothed, (9, 9))
        x, y = cv2.Sobel(band, -1, 1, 0, scale=1 / 8), cv2.Sobel(band, -1, 0, 1, scale=1 / 8)
        return cls(x, y, cv2.magnitude(x, y))

    def compute_directions(self, noise: float = GRADIENT_NOISE) -> tuple[np.ndarray, np.ndarray]:
        """Return x and y of unit vectors, attenuated where the magnitude is near `noise`."""
        scale = 1 / (self.magnitude + noise)
        return self.x * scale, self.y * scale


class CellStatistics(NamedTuple):
    """Per grid cell: the mean dot product of the two gradient directions, and their energies."""

    weights: np.ndarray
    dot_product: np.ndarray
    reference_energy: np.ndarray
    warped_energy: np.ndarray
    artifact_mask: np.ndarray


@dataclass(frozen=True, eq=False)
class AlignedPair:
    """`reference` has the narrower field of view, and `warped` is the other image mapped onto it.

    `coverage` is 1 where `warped` has data and 0 where it has none.
    """

    reference: np.ndarray
    warped: np.ndarray
    coverage: np.ndarray

    @classmethod
    def from_affine(
        cls, source: np.ndarray, target: np.ndarray, affine: np.ndarray, size: int = COMPARISON_SIZE
    ) -> Self | None:
        """Align by `affine`, (2, 3), from `source` to `target` pixels. None if implausible."""
        transform = np.vstack([affine, [0, 0, 1]])
        max_stretch, min_stretch = np.linalg.svd(affine[:, :2], compute_uv=False)
        zoom = np.sqrt(max_stretch * min_stretch)
        area_ratio = zoom**2 * source.size / target.size
        if max_stretch > MAX_ANISOTROPY * min_stretch:
            return None
        if not 1 / MAX_VIEW_AREA_RATIO < area_ratio < MAX_VIEW_AREA_RATIO:
            return None
        if area_ratio > 1:
            source, target, transform, zoom = target, source, np.linalg.inv(transform), 1 / zoom
        source_size = np.sqrt(source.shape[0] * source.shape[1])
        scale = min(size / source_size, MAX_UPSCALE, MAX_UPSCALE * zoom)
        reference, source_scaling = _resize_with_transform(source, scale)
        target, target_scaling = _resize_with_transform(target, scale / zoom)
        warp = (target_scaling @ transform @ np.linalg.inv(source_scaling))[:2]
        shape, flags = reference.shape[1::-1], cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        coverage = cv2.warpAffine(np.ones(target.shape[:2], np.float32), warp, shape, flags=flags)
        if min(shape) < 3 * CELL_SIZE or coverage.mean() < MIN_OVERLAP_FRACTION:
            return None
        warped = cv2.warpAffine(target, warp, shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return cls(reference, warped, coverage)

    @property
    def size_bias(self) -> float:
        """The extra chance similarity of images smaller than `COMPARISON_SIZE`."""
        return SMALL_IMAGE_BIAS * max(COMPARISON_SIZE / self.reference.size**0.5 - 1, 0)

    def warp_by_flow(self, window: int = 21) -> Self:
        """Refine `warped` by smoothed optical flow, for non-rigid subjects such as skin."""
        estimator = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        estimator.setFinestScale(1)
        estimator.setGradientDescentIterations(8)
        textures = map(_normalize_local_contrast, (self.reference, self.warped))
        flow = cv2.blur(estimator.calc(*textures, None), (window, window))
        flow[..., 0] += np.arange(flow.shape[1], dtype=np.float32)
        flow[..., 1] += np.arange(flow.shape[0], dtype=np.float32)[:, None]
        warped = cv2.remap(
            self.warped, flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return replace(self, warped=warped)

    def compute_correlation(self) -> float:
        """Correlate the gradient directions outside artifact cells. Near 1 for a copy."""
        cells = self.cells
        dot_product, reference_energy, warped_energy = (
            np.vdot(cells.weights * ~cells.artifact_mask, values)
            for values in (cells.dot_product, cells.reference_energy, cells.warped_energy)
        )
        return float(dot_product / np.sqrt(reference_energy * warped_energy + 1e-6))

    def compute_agreement(self) -> float:
        """Score the shared fine texture: 0 for sharp, unrelated images, and at most 1.

        The local score is the smaller eigenvalue of the cross structure tensor, because ribs,
        outlines and borders align in any two images of one type, but in one direction only.
        Gradients are normalized and the top seventh of local scores is winsorized, so that a
        ruler or a line of text cannot dominate.
        """
        (ax, ay), (bx, by) = (gradient.compute_directions() for gradient in self.gradients)
        ax, ay = ax * self.coverage, ay * self.coverage
        products = (ax * bx, ay * by, ax * by + ay * bx)
        xx, yy, xy = (cv2.blur(term, AGREEMENT_WINDOW)[::4, ::4].ravel() for term in products)
        scores = xx + yy - np.hypot(xx - yy, xy)
        order = np.argsort(scores)
        scores, weights = scores[order], self.center_weights[::4, ::4].ravel()[order]
        max_score = scores[np.searchsorted(np.cumsum(weights), weights.sum() * 6 / 7)]
        mean_score = np.minimum(scores, max_score) @ weights / weights.sum()
        texture = np.vdot(self.center_weights, cv2.magnitude(ax, ay) * cv2.magnitude(bx, by))
        return float(mean_score + TEXTURE_BIAS * texture)

    def estimate_chance_agreement(self) -> float:
        """Estimate the bias of small or blurred images, which have few independent pixels."""
        autocorrelation = min(
            _compute_autocorrelation(*gradient.compute_directions()) for gradient in self.gradients
        )
        return self.size_bias + BLUR_BIAS * max(autocorrelation - MAX_SHARP_AUTOCORRELATION, 0)

    def has_added_artifact(self) -> bool:
        """Return whether only one image has an artifact, ignoring the fill left by a rotation."""
        interior = cv2.erode(self.coverage, None, iterations=CELL_SIZE // 2)
        return bool(self.cells.artifact_mask[_pool_cells(interior) > MIN_CELL_COVERAGE].sum() > 1)

    @property
    def center_weights(self) -> np.ndarray:
        """Gaussian pixel weights. Subjects are usually central, and overlays peripheral."""
        return _create_center_weights(*self.reference.shape)

    @cached_property
    def gradients(self) -> tuple[Gradient, Gradient]:
        return Gradient.from_image(self.reference), Gradient.from_image(self.warped)

    @cached_property
    def cells(self) -> CellStatistics:
        center_weights = self.center_weights
        weights = _pool_cells(center_weights) * (_pool_cells(self.coverage) > MIN_CELL_COVERAGE)
        weights /= weights.sum() + 1e-12
        # Attenuate gradients that are weak relative to their image: compression changes them.
        (ax, ay), (bx, by) = (
            gradient.compute_directions(
                float(np.vdot(center_weights, np.sqrt(gradient.magnitude))) ** 2 + GRADIENT_NOISE
            )
            for gradient in self.gradients
        )
        # An artifact is a few cells in which one image has much stronger edges than the other.
        log_ratio = np.subtract(
            *(np.log(_pool_cells(gradient.magnitude) + 0.5) for gradient in self.gradients)
        )
        log_ratio -= np.median(log_ratio)
        artifact_mask = max(
            log_ratio > MIN_ARTIFACT_LOG_RATIO,
            log_ratio < -MIN_ARTIFACT_LOG_RATIO,
            key=lambda mask: weights[mask].sum(),
        )
        artifact_mask &= weights[artifact_mask].sum() < MAX_ARTIFACT_WEIGHT
        dot_product, reference_energy, warped_energy = map(
            _pool_cells, (ax * bx + ay * by, ax * ax + ay * ay, bx * bx + by * by)
        )
        return CellStatistics(weights, dot_product, reference_energy, warped_energy, artifact_mask)


def _resize_with_transform(image: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the resized float32 image, and the 3 x 3 map from input to output pixels."""
    resized = resize_by_scale(image, scale)
    x, y = np.divide(resized.shape[1::-1], image.shape[1::-1])
    transform = np.array([[x, 0, x / 2 - 0.5], [0, y, y / 2 - 0.5], [0, 0, 1]])
    return resized.astype(np.float32), transform


def _compute_autocorrelation(*components: np.ndarray) -> float:
    """Correlate gradient directions at a lag of 3 pixels. About 0 for a sharp image."""
    covariance = sum(np.vdot(c[3:], c[:-3]) + np.vdot(c[:, 3:], c[:, :-3]) for c in components)
    return float(covariance / (2 * sum(np.vdot(c, c) for c in components) + 1e-6))


def _pool_cells(values: np.ndarray) -> np.ndarray:
    centers = slice(CELL_SIZE // 2, None, CELL_SIZE)
    return cv2.blur(values, (CELL_SIZE, CELL_SIZE))[centers, centers]


def _normalize_local_contrast(gray: np.ndarray) -> np.ndarray:
    """Return the band-pass filtered image at uniform local contrast, as uint8."""
    band = cv2.GaussianBlur(gray, (0, 0), 0.8) - cv2.blur(gray, (7, 7))
    return cv2.convertScaleAbs(band / (cv2.blur(np.abs(band), (9, 9)) + 0.3), None, 35, 128)


@lru_cache(maxsize=32)
def _create_center_weights(height: int, width: int) -> np.ndarray:
    kernels = (cv2.getGaussianKernel(length, 0.22 * length) for length in (height, width))
    return np.outer(*kernels).astype(np.float32)
