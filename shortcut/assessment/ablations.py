"""Score the model, and a new probe, on views that hide part of each image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut.ablation.probes import (
    PROBE_IMAGE_SIZE,
    MaskLoader,
    ViewProbes,
    cross_validate_probe,
    run_view,
)
from shortcut.ablation.rendering import ViewRenderer
from shortcut.assessment.evaluation import Evaluation
from shortcut.assessment.predictors import get_labels
from shortcut.cues.user_boxes import read_boxes, scale_boxes
from shortcut.schema import Bar, Chart, Estimate, Table, format_estimate
from shortcut.transforms.inpainting import rasterize_boxes
from shortcut.transforms.views import (
    BORDER_ONLY,
    BORDER_VIEWS,
    MASK_VIEWS,
    SUBJECT_HIDDEN,
    THOROUGH_VIEWS,
    WHOLE_IMAGE,
    View,
    create_fractional_region,
    create_region_views,
)
from shortcut.utils.resizing import resize_array
from shortcut.utils.text import capitalize_first
from shortcut.visualization.galleries import encode_data_uri

SAMPLE_SIZE, USER_VIEW_SAMPLE_SIZE, THOROUGH_SAMPLE_SIZE = 72, 120, 400
USER_VIEW_PROBE_SIZE = 240
BOX_MASK_SHAPE = (256, 256)
THUMBNAIL_SIZE = 96


@dataclass(frozen=True, eq=False)
class Ablation:
    """The scores of one view.

    Attributes
    ----------
    view : View
    probe_score : Estimate or None
        The cross-validated score of a probe that is fitted to the view.
    model_score : Estimate or None
        The score of the unchanged model, on `image_count` test images.
    control_difference : Estimate or None
        `model_score` minus that of the view's control, on the same images.
    thumbnail : ndarray of uint8
    """

    view: View
    probe_score: Estimate | None
    model_score: Estimate | None
    image_count: int
    control_difference: Estimate | None
    thumbnail: np.ndarray


@dataclass(frozen=True)
class AblationResult:
    ablations: tuple[Ablation, ...]
    caption: str


def run_ablations(evaluation: Evaluation, is_audit: bool = True) -> AblationResult:
    """Score the whole image, the user's regions and boxes, and the built-in views.

    Outside an audit, the user's views replace the built-in ones, and the probes for the user's
    model are fitted to its own features, so that no backbone runs.
    """
    context, predictor, scorer = evaluation.context, evaluation.predictor, evaluation.scorer
    probes = ViewProbes(context, None if is_audit else USER_VIEW_PROBE_SIZE)
    renderer = ViewRenderer(context)
    views = _select_views(evaluation, probes.has_masks, is_audit)
    sample_size = SAMPLE_SIZE if is_audit else USER_VIEW_SAMPLE_SIZE
    if context.settings.mode == "thorough":
        sample_size = THOROUGH_SAMPLE_SIZE
    test_rows, labels = evaluation.split.test, get_labels(context.data)
    sample = context.sampler.sample_rows(test_rows, max(sample_size, len(context.data.classes)))
    uses_backbone = is_audit or predictor.is_baseline

    def run_model(view: View, load_mask: MaskLoader | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the rows on which the model sees `view`, and its outputs if it can be scored."""
        if view is WHOLE_IMAGE:
            return test_rows, predictor.compute_outputs(test_rows)
        rows = (
            renderer.select_masked_rows(sample) if view.requires_mask and not load_mask else sample
        )
        if predictor.network is None or not scorer.can_score(rows):
            return rows[:0], None
        load_mask = load_mask or renderer.load_mask
        return rows, run_view(
            context, predictor.network, view, rows, predictor.load_image, load_mask
        )

    runs = {view.name: run_model(view, load_mask) for view, load_mask in views}
    ablations = []
    for view, load_mask in views:
        (rows, outputs), model_score, difference = runs[view.name], None, None
        if outputs is not None:
            scores = predictor.predict_scores(rows, outputs)
            model_score = scorer(rows, scores)
            if view.control_name:
                control_scores = predictor.predict_scores(*runs[view.control_name])
                difference = scorer.estimate_difference(rows, scores, control_scores)
        probe_rows, features, probe_score = rows, outputs, None
        if uses_backbone:
            probe_rows, features = probes.rows, probes.extract_features(view, load_mask)
        if features is not None:
            probe_scores = cross_validate_probe(context, probe_rows, features, labels[probe_rows])
            probe_score = scorer(probe_rows, probe_scores)
        thumbnail = _render_thumbnail(renderer, view, probes.rows, load_mask)
        ablations.append(Ablation(view, probe_score, model_score, len(rows), difference, thumbnail))

    probe_input = "your model's features of the test images"
    if uses_backbone:
        probe_input = f"{probes.description}, at {PROBE_IMAGE_SIZE} pixels"
    caption = (
        f"{capitalize_first(scorer.metric)}. A new probe for each view shows what could be learned "
        f"from it ({probe_input}, in cross-validation)."
    )
    if predictor.network is not None:
        sampled = f", and {len(sample):,} of them for each view" * (len(sample) < len(test_rows))
        caption += (
            f" {capitalize_first(predictor.subject)}, unchanged, shows what it relies on "
            f"({len(test_rows):,} test images{sampled})."
        )
    if any(view is BORDER_ONLY for view, _ in views):
        caption += f" {probes.describe_border_overlap()}"
    return AblationResult(tuple(ablations), caption.strip())


def describe_ablations(evaluation: Evaluation, result: AblationResult) -> list[str]:
    """Return a conclusion for each view that hides the subject, or one of the user's regions."""
    lines = []
    for ablation in result.ablations:
        if ablation.view.inverted and ablation.control_difference:
            effect = _describe_loss(evaluation, ablation.control_difference)
            lines.append(f"{ablation.view.name}, the score is {effect}.")
        elif ablation.view in (SUBJECT_HIDDEN, BORDER_ONLY) and ablation.model_score:
            chance = evaluation.scorer.get_chance_level(evaluation.split.test)
            lines.append(
                f"{ablation.view.name}: {evaluation.predictor.subject} scores "
                f"{format_estimate(ablation.model_score)}, against {chance:.2f} by chance."
            )
    return lines


def _describe_loss(evaluation: Evaluation, difference: Estimate) -> str:
    low, high = sorted(-evaluation.sign * bound for bound in (difference.low, difference.high))
    loss, subject = (
        Estimate(-evaluation.sign * difference.value, low, high),
        evaluation.predictor.subject,
    )
    conclusion = f"{subject} does not rely on it more than on other areas"
    if loss.low > 0:
        conclusion = f"{subject} relies on it"
    elif evaluation.is_inconclusive(loss):
        conclusion = "this is inconclusive"
    return f"worse by {format_estimate(loss)} than without a random area of that size: {conclusion}"


def create_ablation_table(result: AblationResult) -> pd.DataFrame:
    """Return the rows of ablations.csv."""

    def expand_estimate(name: str, estimate: Estimate | None) -> dict[str, float]:
        values = (estimate.value, estimate.low, estimate.high) if estimate else (np.nan,) * 3
        return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))

    return pd.DataFrame(
        {"view": ablation.view.name}
        | expand_estimate("model_score", ablation.model_score)
        | expand_estimate("probe_score", ablation.probe_score)
        | {"images": ablation.image_count, "control": ablation.view.control_name}
        | expand_estimate("difference", ablation.control_difference)
        for ablation in result.ablations
    )


def create_ablation_exhibit(evaluation: Evaluation, result: AblationResult) -> Chart | Table:
    """Return a chart, or for an error metric, which has no upper bound, a table."""
    series = ("a probe fitted to this view", f"{evaluation.predictor.subject} on this view")
    bars = tuple(
        Bar(
            a.view.name,
            (a.probe_score, a.model_score),
            encode_data_uri(a.thumbnail, THUMBNAIL_SIZE),
        )
        for a in result.ablations
    )
    if evaluation.scorer.higher_is_better:
        chance = evaluation.scorer.get_chance_level(evaluation.split.test)
        return Chart("Ablations", series, bars, chance, result.caption)
    rows = tuple((b.name, *(format_estimate(v) if v else "" for v in b.values)) for b in bars)
    return Table("Ablations", ("View", *map(capitalize_first, series)), rows, result.caption)


def _select_views(
    evaluation: Evaluation, has_masks: bool, is_audit: bool
) -> list[tuple[View, MaskLoader | None]]:
    """Return each view with the loader of its masks, or None for the subject's."""
    settings = evaluation.context.settings
    views: list[tuple[View, MaskLoader | None]] = []
    for number, box in enumerate(() if is_audit else settings.region, 1):
        name = f"region {number} ({','.join(f'{value:g}' for value in box)})"
        region_views = create_region_views(
            name, f"random area {number}", create_fractional_region(box)
        )
        views += [(view, None) for view in region_views]
    if settings.boxes and not is_audit:
        for name, load_mask in _create_box_loaders(evaluation):
            box_views = create_region_views(
                f"the boxed region ({name})", f"a random area ({name})", _get_mask, True
            )
            views += [(view, load_mask) for view in box_views]

    built_in: Sequence[View] = MASK_VIEWS if has_masks else BORDER_VIEWS
    if settings.mode == "thorough":
        built_in = list(dict.fromkeys([*built_in, *BORDER_VIEWS, *THOROUGH_VIEWS]))
    elif views and not (settings.masks and has_masks):
        built_in = ()
    return [(WHOLE_IMAGE, None), *views, *((view, None) for view in built_in)]


def _get_mask(shape: tuple[int, int], mask: np.ndarray | None) -> np.ndarray:
    assert mask is not None
    return mask


def _create_box_loaders(evaluation: Evaluation) -> list[tuple[str, MaskLoader]]:
    context = evaluation.context
    assert context.settings.boxes is not None
    boxes = read_boxes(context.settings.boxes, context.data)

    def create_loader(table: pd.DataFrame) -> MaskLoader:
        sizes = np.broadcast_to(BOX_MASK_SHAPE, context.store.sizes.shape)
        boxes_by_row = scale_boxes(table, context.paths, context.store.sizes, sizes)
        return lambda row: rasterize_boxes(boxes_by_row.get(row, ()), BOX_MASK_SHAPE)

    return [(str(name), create_loader(table)) for name, table in boxes.groupby("name")]


def _render_thumbnail(
    renderer: ViewRenderer, view: View, rows: np.ndarray, load_mask: MaskLoader | None
) -> np.ndarray:
    if load_mask is None:
        return renderer.render_view(view, rows[0], hatched=True)
    row = next((row for row in rows if load_mask(row).any()), rows[0])
    image, seed = renderer.load_image(row), renderer.context.settings.seed
    return view(image, resize_array(load_mask(row), image.shape), seed, hatched=True)
