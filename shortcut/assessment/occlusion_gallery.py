"""The mean effect on each class of hiding each cell of a grid."""

import numpy as np

from shortcut.ablation.probes import run_view
from shortcut.ablation.rendering import ViewRenderer
from shortcut.assessment.evaluation import Evaluation
from shortcut.assessment.predictors import is_regression
from shortcut.schema import Gallery, Tile
from shortcut.transforms.views import create_occlusion_view
from shortcut.utils.resizing import resize_array
from shortcut.visualization.charts import MAX_CHART_CLASSES
from shortcut.visualization.galleries import encode_data_uri
from shortcut.visualization.heatmaps import overlay_heatmap

GRID_SIZE = 6
SAMPLE_SIZE = 96
TILE_SIZE = 192
MIN_COLOR_SCALE = 0.1
"""A map whose largest relative loss is below this stays dark."""


def create_occlusion_galleries(evaluation: Evaluation) -> list[Gallery]:
    """Show how much of the true class's logit margin is lost with each cell."""
    context, predictor = evaluation.context, evaluation.predictor
    if predictor.network is None or is_regression(context.data):
        return []
    rows = context.sampler.sample_rows(evaluation.split.test, SAMPLE_SIZE)
    renderer, targets = ViewRenderer(context), context.data.targets[rows]

    def compute_margins(outputs: np.ndarray) -> np.ndarray:
        logits = predictor.head(rows, outputs)
        return (logits * (targets - targets.mean(axis=1, keepdims=True))).sum(axis=1)

    margins, losses = compute_margins(predictor.compute_outputs(rows)), []
    for y, x in np.ndindex(GRID_SIZE, GRID_SIZE):
        view = create_occlusion_view(y, x, GRID_SIZE)
        outputs = run_view(
            context, predictor.network, view, rows, predictor.load_image, renderer.load_mask
        )
        losses.append((margins - compute_margins(outputs)) / (np.abs(margins).mean() + 1e-9))

    masks = {"All classes": np.ones(len(rows), bool)}
    masks |= dict(zip(context.data.classes[:MAX_CHART_CLASSES], targets.T, strict=False))
    maps = {
        name: np.array(losses)[:, mask].mean(axis=1).reshape(GRID_SIZE, GRID_SIZE)
        for name, mask in masks.items()
        if mask.any()
    }
    scale, tiles = max(MIN_COLOR_SCALE, *(loss_map.max() for loss_map in maps.values())), []
    for name, loss_map in maps.items():
        images = [
            resize_array(renderer.load_image(row), (TILE_SIZE,) * 2) for row in rows[masks[name]]
        ]
        blocks = np.kron(loss_map / scale, np.ones((TILE_SIZE // GRID_SIZE,) * 2))
        overlay = overlay_heatmap(np.mean(images, axis=0).astype(np.uint8), blocks)
        y, x = np.unravel_index(loss_map.argmax(), loss_map.shape)
        caption = (
            f"{name}: hiding row {y + 1}, column {x + 1} costs most, "
            f"{loss_map.max():.0%} of the margin"
        )
        tiles.append(Tile((encode_data_uri(overlay),), caption))
    caption = (
        f"Each cell of a {GRID_SIZE} by {GRID_SIZE} grid was hidden in {len(rows)} test images. "
        "The brighter a cell, the more the true class's logit margin falls without it."
    )
    return [Gallery("Occlusion map", tuple(tiles), caption)]
