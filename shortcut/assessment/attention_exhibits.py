"""The saliency section of an audit: test images grouped by where their map peaks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from shortcut.assessment.attention import (
    AT_BORDER,
    IN_INTERIOR,
    ON_ARTIFACT,
    ON_SUBJECT,
    OUTSIDE_MASK,
    PHRASES,
    REGIONS,
    Attention,
    SaliencyResult,
    compute_attention,
    get_default_map_count,
    select_method,
)
from shortcut.assessment.decisions import decide_classes, format_predictions
from shortcut.assessment.evaluation import Evaluation
from shortcut.assessment.predictors import is_regression
from shortcut.schema import Bar, Chart, Exhibit, Gallery, RowFinding, Tile
from shortcut.stats.metrics import make_weighted_mean
from shortcut.utils.resizing import resize_array
from shortcut.utils.text import capitalize_first, format_count
from shortcut.visualization.charts import MAX_CHART_CLASSES
from shortcut.visualization.galleries import EXAMPLE_COUNT, create_tile, encode_data_uri
from shortcut.visualization.heatmaps import overlay_heatmap

MEAN_IMAGE_SHAPE = (192, 192)


def create_saliency_exhibits(
    evaluation: Evaluation, findings: Sequence[RowFinding]
) -> tuple[SaliencyResult, list[Exhibit]]:
    """Compute maps for a sample of the test set and for the most confident mistakes."""
    context, predictor = evaluation.context, evaluation.predictor
    boxed = [finding for finding in findings if finding.boxes]
    boxes = [f.boxes for f in boxed if f.severity != "note"] or [f.boxes for f in boxed]
    has_boxes = np.isin(np.arange(len(context.data)), [row for by_row in boxes for row in by_row])
    method = select_method(predictor, context.settings.saliency)
    count = get_default_map_count(method, context.settings.mode == "thorough")
    sample = context.sampler.sample_rows(evaluation.split.test, count, has_boxes)
    mistakes = _find_confident_mistakes(evaluation)
    rows = np.concatenate([sample, np.setdiff1d(mistakes, sample)])
    result = compute_attention(predictor, rows, method, boxes)

    sampled, by_row = result.maps[: len(sample)], {m.row: m for m in result.maps}
    nonempty = [attention for attention in sampled if attention.values.any()]
    by_fraction = sorted(nonempty, key=lambda m: -np.nan_to_num(m.compute_fraction(locate_peak(m))))
    groups = {
        f"The map peaks {phrase}": [m for m in by_fraction if locate_peak(m) == location]
        for location, phrase in PHRASES.items()
    }
    groups["Empty maps"] = [attention for attention in sampled if not attention.values.any()]
    galleries = [
        _create_gallery(evaluation, title, maps, f"{len(maps)} of {len(sampled)} test images.")
        for title, maps in groups.items()
    ]
    mistake_maps = [by_row[row] for row in mistakes]
    galleries += [
        _create_gallery(
            evaluation, "Confident mistakes", mistake_maps, "The most confident first."
        ),
        _create_mean_gallery(evaluation, nonempty),
    ]
    chart = _create_fraction_chart(evaluation, nonempty, result.description)
    return result, [chart, *(gallery for gallery in galleries if gallery.tiles)]


def locate_peak(attention: Attention) -> str:
    """Return the key in `PHRASES` for a map's peak. Only a mask can place it on the subject."""
    if attention.has_peak_in(ON_ARTIFACT):
        return ON_ARTIFACT
    if OUTSIDE_MASK in attention.regions:
        return OUTSIDE_MASK if attention.has_peak_in(OUTSIDE_MASK) else ON_SUBJECT
    return AT_BORDER if attention.has_peak_in(AT_BORDER) else IN_INTERIOR


def _find_confident_mistakes(evaluation: Evaluation) -> np.ndarray:
    """Return the wrongly predicted test rows with the largest logit margin, or error."""
    data, rows = evaluation.context.data, evaluation.split.test
    scores, targets = evaluation.predictor.predict_scores(rows), data.targets[rows]
    if is_regression(data):
        margins = np.abs(scores[:, 0] - data.images["value"].to_numpy(float)[rows])
    elif data.multilabel:
        margins = np.where(decide_classes(data, scores) != targets, np.abs(scores), 0).max(axis=1)
    else:
        margins = scores.max(axis=1) - scores[targets]
    order = np.argsort(-margins, kind="stable")[:EXAMPLE_COUNT]
    return rows[order[margins[order] > 0]]


def _create_gallery(
    evaluation: Evaluation, title: str, maps: Sequence[Attention], caption: str
) -> Gallery:
    context, tiles = evaluation.context, []
    for attention in maps[:EXAMPLE_COUNT]:
        scores = evaluation.predictor.predict_scores(np.array([attention.row]))
        text = f"The prediction is {format_predictions(context.data, scores)[0] or 'no label'}."
        if not attention.values.any():
            text += " The map is empty."
        elif (location := locate_peak(attention)) in REGIONS:
            text += (
                f" {attention.compute_fraction(location):.0%} of the map is {PHRASES[location]}."
            )
        image = context.store.load_image(attention.row)
        images = [image, overlay_heatmap(image, attention.values)]
        tiles.append(create_tile(context, attention.row, text, images))
    return Gallery(title, tuple(tiles), caption, section="saliency")


def _create_fraction_chart(
    evaluation: Evaluation, maps: Sequence[Attention], description: str
) -> Chart:
    bars = []
    for region in REGIONS:
        if subset := [attention for attention in maps if region in attention.regions]:
            rows = np.array([attention.row for attention in subset])
            fractions = np.array(
                [[m.compute_fraction(region), m.regions[region].mean()] for m in subset]
            )
            estimates = tuple(
                evaluation.scorer.bootstrap_interval(rows, make_weighted_mean(column))
                for column in fractions.T
            )
            bars.append(Bar(capitalize_first(PHRASES[region]), estimates))
    caption = (
        f"{description} The means are over {format_count(len(maps), 'test image')}. Maps do not "
        "prove reliance; edits and ablations test it."
    )
    series = ("fraction of attention", "fraction of the image")
    return Chart("Where the maps lie", series, tuple(bars), caption=caption, section="saliency")


def _create_mean_gallery(evaluation: Evaluation, maps: Sequence[Attention]) -> Gallery:
    context, tiles = evaluation.context, []
    for class_index, count in Counter(m.class_index for m in maps).most_common(MAX_CHART_CLASSES):
        subset = [attention for attention in maps if attention.class_index == class_index]
        images = [resize_array(context.store.load_image(m.row), MEAN_IMAGE_SHAPE) for m in subset]
        mean_image = np.mean(images, axis=0).astype(np.uint8)
        overlay = overlay_heatmap(mean_image, np.mean([m.values for m in subset], axis=0))
        caption = format_count(count, "image")
        if not is_regression(context.data):
            caption += f" predicted as {context.data.classes[class_index]}"
        tiles.append(Tile((encode_data_uri(mean_image), encode_data_uri(overlay)), caption))
    caption = "A sharp peak means that the model uses one position, whatever the image."
    return Gallery("Mean image and mean map", tuple(tiles), caption, section="saliency")
