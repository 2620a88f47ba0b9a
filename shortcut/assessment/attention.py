"""Compute saliency maps, their control, and the fraction of each that lies in suspect regions."""

__lazy_modules__ = ["shortcut.models.saliency_maps"]

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd

from shortcut.ablation.rendering import ViewRenderer
from shortcut.assessment.decisions import compute_probabilities, create_prediction_table
from shortcut.assessment.predictors import Predictor, is_regression
from shortcut.models.defaults import MAP_SIZE, OCCLUSION, SALIENCY_METHODS
from shortcut.models.occlusion import compute_occlusion_map
from shortcut.models.saliency_maps import compute_saliency_maps, has_saliency_layer
from shortcut.schema import Box
from shortcut.schema.model_outputs import ATTENTION_PREFIX
from shortcut.transforms.inpainting import rasterize_boxes
from shortcut.transforms.views import create_border_mask
from shortcut.utils.boxes import expand_box, rescale_box
from shortcut.utils.resizing import resize_array

MAP_COUNT, THOROUGH_MAP_COUNT, OCCLUSION_MAP_COUNT = 200, 600, 24
"""The default numbers of maps. An occlusion map takes 37 forward passes."""
CHUNK_SIZE = 64
MAP_SHAPE = (MAP_SIZE, MAP_SIZE)
BOX_MARGIN = 3
"""How far a map spreads beyond its cause, in map pixels."""
CONTROL_MAP_COUNT = 12
MAX_CONTROL_CORRELATION = 0.5

ON_ARTIFACT, OUTSIDE_MASK, AT_BORDER = REGIONS = ("on_artifact", "outside_mask", "at_border")
ON_SUBJECT, IN_INTERIOR = "on_subject", "in_interior"
PHRASES = {
    ON_ARTIFACT: "on an artifact",
    OUTSIDE_MASK: "outside the subject's mask",
    AT_BORDER: "at the border",
    ON_SUBJECT: "on the subject",
    IN_INTERIOR: "in the interior",
}
AREA_PREFIX = "area_"


@dataclass(frozen=True, eq=False)
class Attention:
    """One image's saliency `values` for `class_index`, and its masks of those `REGIONS` it has."""

    row: int
    class_index: int
    values: np.ndarray
    regions: dict[str, np.ndarray]

    def compute_fraction(self, region: str) -> float:
        """Return the fraction of the map's total in `region`, or NaN if that is undefined."""
        if region not in self.regions or not self.values.any():
            return np.nan
        return float(self.values[self.regions[region]].sum() / self.values.sum())

    def has_peak_in(self, region: str) -> bool:
        return region in self.regions and bool(self.regions[region].flat[self.values.argmax()])


@dataclass(frozen=True, eq=False)
class SaliencyResult:
    """The maps, and sentences that name the method and give the result of its control."""

    maps: tuple[Attention, ...]
    description: str

    def stack_values(self) -> np.ndarray:
        return np.array([attention.values for attention in self.maps], np.float16)


def select_method(predictor: Predictor, method: str) -> str:
    """Return `method`, or occlusion for a model that has no gradients or no spatial layer."""
    if method == OCCLUSION or predictor.is_baseline:
        return method
    has_layer = predictor.create_runner and has_saliency_layer(predictor.create_runner())
    return method if has_layer else OCCLUSION


def get_default_map_count(method: str, is_thorough: bool = False) -> int:
    if method == OCCLUSION:
        return OCCLUSION_MAP_COUNT
    return THOROUGH_MAP_COUNT if is_thorough else MAP_COUNT


def compute_attention(
    predictor: Predictor,
    rows: np.ndarray,
    method: str,
    boxes: Sequence[Mapping[int, Sequence[Box]]] = (),
    class_index: int | None = None,
) -> SaliencyResult:
    """Explain `class_index`, by default the predicted class. `boxes` mark artifacts, by row."""
    classes = predictor.predict_scores(rows).argmax(axis=1)
    if class_index is not None:
        classes[:] = class_index
    renderer = ViewRenderer(predictor.context)
    maps = tuple(
        Attention(row, index, values.astype(np.float32), _create_regions(renderer, boxes, row))
        for row, index, values in zip(
            rows, classes, _compute_maps(predictor, rows, classes, method), strict=True
        )
    )
    name = SALIENCY_METHODS.get(method, method).replace("GradCAM", "Grad-CAM")
    target = "the predicted class"
    if is_regression(predictor.context.data):
        target = "an increase in the predicted value"
    elif class_index is not None:
        target = f"the class {predictor.context.data.classes[class_index]}"
    control = _describe_control(predictor, [m for m in maps if m.values.any()], method)
    return SaliencyResult(maps, f"Maps of {predictor.subject} by {name}, for {target}. {control}")


def create_saliency_table(predictor: Predictor, maps: Sequence[Attention]) -> pd.DataFrame:
    """Return the rows of saliency.csv, with each region's area beside its attention."""
    data, rows = predictor.context.data, np.array([attention.row for attention in maps])
    table = create_prediction_table(predictor, rows)[["path", "label", "prediction"]]
    table["confidence"] = np.nan
    if not is_regression(data):
        probabilities = compute_probabilities(data, predictor.predict_logits(rows))
        predicted = predictor.predict_scores(rows).argmax(axis=1)
        table["confidence"] = probabilities[np.arange(len(rows)), predicted]
        table["target"] = [data.classes[attention.class_index] for attention in maps]
    for region in (region for region in REGIONS if any(region in m.regions for m in maps)):
        table[ATTENTION_PREFIX + region] = [m.compute_fraction(region) for m in maps]
        table[AREA_PREFIX + region] = [
            m.regions[region].mean() if region in m.regions else np.nan for m in maps
        ]
    return table.round(4)


def _compute_maps(
    predictor: Predictor,
    rows: np.ndarray,
    classes: np.ndarray,
    method: str,
    randomized: bool = False,
) -> list[np.ndarray]:
    store, network, maps = predictor.context.store, predictor.network, []
    assert network is not None

    def compute_occlusion(index: int) -> np.ndarray:
        def predict_logits(images: Sequence[np.ndarray]) -> np.ndarray:
            outputs = np.stack(list(network.forward(list(map(network.preprocess, images)))))
            return predictor.head(np.full(len(images), rows[index]), outputs)

        return compute_occlusion_map(
            predict_logits, predictor.load_image(rows[index]), classes[index]
        )

    def compute_missing(chunk: Sequence[int], missing: list[int]) -> list[np.ndarray]:
        indices = np.take(chunk, missing)
        if method == OCCLUSION:
            results = list(store.workers.local.map(compute_occlusion, indices))
        else:
            assert predictor.create_runner is not None
            runner, images = (
                predictor.create_runner(),
                list(map(predictor.load_image, rows[indices])),
            )
            results = compute_saliency_maps(
                runner, images, classes[indices].tolist(), method, randomized=randomized
            )
        return [values.astype(np.float16) for values in results]

    for chunk in batched(range(len(rows)), CHUNK_SIZE):
        keys = [f"{store.keys[rows[index]]} {classes[index]}" for index in chunk]
        name = f"{method} {predictor.key} {randomized}"
        maps += store.get_or_compute(name, keys, partial(compute_missing, chunk))
        store.progress("Computing saliency maps", len(maps), len(rows))
    return maps


def _create_regions(
    renderer: ViewRenderer, boxes: Sequence[Mapping[int, Sequence[Box]]], row: int
) -> dict[str, np.ndarray]:
    regions, shape = {}, renderer.context.store.sizes[row][::-1]
    scaled = [rescale_box(box, shape, MAP_SHAPE) for by_row in boxes for box in by_row.get(row, ())]
    if scaled:
        expanded = [expand_box(box, BOX_MARGIN, MAP_SHAPE) for box in scaled]
        regions[ON_ARTIFACT] = rasterize_boxes(expanded, MAP_SHAPE)
    if len(renderer.select_masked_rows(np.array([row]))):
        regions[OUTSIDE_MASK] = ~resize_array(renderer.load_mask(row), MAP_SHAPE)
    return regions | {AT_BORDER: create_border_mask(MAP_SHAPE)}


def _describe_control(predictor: Predictor, maps: Sequence[Attention], method: str) -> str:
    """A map that is the same with random weights shows the image, and not the model."""
    if not maps:
        return "Every map is empty, so they say nothing about this model."
    if method == OCCLUSION:
        return "They are measured changes in the output, and need no weight-randomization check."
    maps = maps[:CONTROL_MAP_COUNT]
    rows, classes = np.array([(attention.row, attention.class_index) for attention in maps]).T
    controls = _compute_maps(predictor, rows, classes, method, randomized=True)
    correlations = [
        np.corrcoef(attention.values.ravel(), control.ravel())[0, 1] if control.any() else 0
        for attention, control in zip(maps, controls, strict=True)
    ]
    if (correlation := np.mean(correlations)) > MAX_CONTROL_CORRELATION:
        return (
            "They fail the weight-randomization check: random weights give similar maps "
            f"(correlation {correlation:.2f}), so they do not show what the model learned."
        )
    return f"They pass the weight-randomization check (correlation {correlation:z.2f})."
