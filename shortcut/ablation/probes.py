"""Linear probes that measure how much of the label each ablation view contains."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shortcut.ablation.rendering import ViewRenderer
from shortcut.context import AuditContext
from shortcut.data.annotations.subjects import get_subject_rows
from shortcut.features.extractors import Extractor
from shortcut.stats.ridge import RidgeProbe, fit_ridge, fit_ridge_regression
from shortcut.transforms.views import (
    View,
    compute_border_similarity,
    create_background_mask,
    create_border_mask,
)
from shortcut.utils.hashing import hash_values
from shortcut.utils.resizing import resize_array

PROBE_IMAGE_SIZE = 128
FOLD_COUNT = 5
SAMPLE_SIZE, THOROUGH_SAMPLE_SIZE = 400, 1600
IMAGES_PER_CLASS = 12
"""With many classes the sample grows to this many images each, up to three times its size."""
INSPECTED_IMAGE_COUNT = 100
MIN_SUBJECT_IN_BORDER = 1 / 3
"""From this overlap or color similarity, the border cannot be separated from the subject."""

type MaskLoader = Callable[[int], np.ndarray]
"""Maps a row to a boolean mask of any size."""


def fit_probe(features: np.ndarray, labels: np.ndarray) -> RidgeProbe:
    """Fit to a boolean class matrix, or to a vector of numbers for regression."""
    return (fit_ridge_regression if labels.ndim == 1 else fit_ridge)(features, labels)


def cross_validate_probe(
    context: AuditContext, rows: np.ndarray, features: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return out-of-fold scores of shape (rows, outputs), with folds by unit."""
    folds = (context.sampler.assign_quantiles(rows, context.units) * FOLD_COUNT).astype(int)

    def predict_out_of_fold(_: list[int]) -> list[np.ndarray]:
        scores = np.zeros(labels.reshape(len(rows), -1).shape)
        for is_held_out in (folds == fold for fold in np.unique(folds)):
            if not is_held_out.all():
                probe = fit_probe(features[~is_held_out], labels[~is_held_out])
                scores[is_held_out] = probe.predict(features[is_held_out])
        return [scores]

    key = hash_values(features, labels, folds)
    return context.store.get_or_compute("out-of-fold scores", [key], predict_out_of_fold)[0]


def run_view(
    context: AuditContext,
    network: Extractor,
    view: View,
    rows: np.ndarray,
    load_image: Callable[[int], np.ndarray],
    load_mask: MaskLoader,
) -> np.ndarray:
    """Return the cached outputs of `network` for `view` of `rows`."""
    seed = context.settings.seed

    def render_input(index: int) -> np.ndarray:
        image = load_image(rows[index])
        mask = resize_array(load_mask(rows[index]), image.shape) if view.requires_mask else None
        return network.preprocess(view(image, mask, seed))

    # Controls of different regions may share a name, so the key includes the region itself.
    region = view.region((64, 64), None) if view.region and not view.requires_mask else None
    keys = [
        hash_values(context.store.keys[row], load_mask(row) if view.requires_mask else region)
        for row in rows
    ]
    return context.store.run_network(
        f"{network.key} {view.name} {seed}",
        lambda inputs: np.stack(list(network.forward(inputs))),
        keys,
        render_input,
        f"Ablation: {view.name.lower()}",
    )


class ViewProbes:
    """A sample of the labeled images, on which a probe is cross-validated for each view.

    Attributes
    ----------
    rows : ndarray of int
        The sample.
    has_masks : bool
        Whether enough images have subject masks for the sample to be drawn from those.
    """

    def __init__(self, context: AuditContext, sample_size: int | None = None) -> None:
        self._sample_size = sample_size or SAMPLE_SIZE
        self.context, self.renderer = context, ViewRenderer(context, PROBE_IMAGE_SIZE)
        labeled_mask = context.labeled_mask
        has_mask = get_subject_rows(context.data)
        masked_rows = self.renderer.select_masked_rows(self._sample_rows(labeled_mask & has_mask))
        is_enough = len(masked_rows) >= min(self._sample_size, labeled_mask.sum()) / 2
        self.has_masks = bool(is_enough) and context.scorer.can_score(masked_rows)
        self.rows = masked_rows if self.has_masks else self._sample_rows(labeled_mask)

    @property
    def description(self) -> str:
        total = int(self.context.labeled_mask.sum())
        if len(self.rows) == total:
            return f"all {total:,} images"
        return f"{len(self.rows):,} of {total:,} images, balanced by class and patient"

    def extract_features(self, view: View, load_mask: MaskLoader | None = None) -> np.ndarray:
        """Return the backbone's features of `view`, with shape (sample, features).

        `load_mask` replaces the subject's masks.
        """
        backbone = replace(self.context.backbone, image_size=PROBE_IMAGE_SIZE)
        if load_mask is None:
            return self.renderer.run_network(backbone.key, backbone, view, self.rows)
        return run_view(
            self.context, backbone, view, self.rows, self.renderer.load_image, load_mask
        )

    def cross_validate(self, view: View) -> np.ndarray:
        """Return out-of-fold scores of shape (sample, classes), with folds by unit."""
        targets = self.context.data.targets[self.rows]
        return cross_validate_probe(self.context, self.rows, self.extract_features(view), targets)

    def sample_background_pixels(self) -> np.ndarray:
        """Return pixels from outside the subject masks, with shape (pixels, 3)."""
        renderer, shape = self.renderer, (PROBE_IMAGE_SIZE, PROBE_IMAGE_SIZE)
        backgrounds = (
            renderer.load_image(row)[create_background_mask(shape, renderer.load_mask(row))]
            for row in self.rows[:INSPECTED_IMAGE_COUNT]
        )
        return np.concatenate([pixels[::7] for pixels in backgrounds])

    def describe_border_overlap(self) -> str:
        """Return a caveat if the subject extends into the border, and otherwise ""."""
        rows, renderer = self.rows[:INSPECTED_IMAGE_COUNT], self.renderer
        if self.has_masks:
            border_mask = create_border_mask((PROBE_IMAGE_SIZE, PROBE_IMAGE_SIZE))
            overlap = np.mean([renderer.load_mask(row)[border_mask].mean() for row in rows])
            evidence = f"the masks cover {overlap:.0%} of the border"
        else:
            overlap = np.mean([compute_border_similarity(renderer.load_image(row)) for row in rows])
            evidence = f"the border and the centre share {overlap:.0%} of their colours"
        if overlap < MIN_SUBJECT_IN_BORDER:
            return ""
        return (
            f"The subject seems to fill the image ({evidence}), so the border test cannot "
            "separate it from the background."
        )

    def _sample_rows(self, eligible_mask: np.ndarray) -> np.ndarray:
        context = self.context
        size = THOROUGH_SAMPLE_SIZE if context.settings.mode == "thorough" else self._sample_size
        size = int(np.clip(IMAGES_PER_CLASS * len(context.data.classes), size, 3 * size))
        return context.sampler.sample_rows(np.flatnonzero(eligible_mask), size)
