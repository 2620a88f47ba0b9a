"""The label can be predicted without the subject."""

from dataclasses import replace

import numpy as np

from shortcut.ablation.probes import ViewProbes
from shortcut.ablation.rendering import ViewRenderer
from shortcut.checks.base import CheckResult, CheckSkipped, CheckSpec
from shortcut.context import AuditContext
from shortcut.data.annotations.subjects import has_annotations
from shortcut.findings.from_associations import create_association_finding
from shortcut.schema import Bar, Chart, Gallery, RowFinding, Severity, format_estimate
from shortcut.stats.association import Association, Cue
from shortcut.transforms.views import (
    BORDER_CONTROL,
    BORDER_ONLY,
    MASK_SHAPE,
    SUBJECT_HIDDEN,
    WHOLE_IMAGE,
    View,
    create_outline_view,
)
from shortcut.visualization.galleries import EXAMPLE_COUNT, create_tile, encode_data_uri

MIN_GAIN_OVER_OUTLINE = 0.05
"""The score by which the background must exceed the mask's outline to be a leak."""
MAX_RINGING = 24
"""The JPEG error, in gray levels, that a uniform background may have beside an edge."""
REMEDY = (
    "Photograph every class against the same backgrounds, or crop or mask each image to its "
    "subject before training. Test on images taken somewhere else."
)
ANNOTATION_REMEDY = (
    "Add images of each class in other scenes, and of the same scenes without it. Test on images "
    "taken somewhere else."
)


def check_background(context: AuditContext) -> CheckResult:
    if context.is_quick:
        raise CheckSkipped("It needs a neural network.", "Audit without `--quick`.")
    probes = ViewProbes(context)
    if not context.scorer.can_score(probes.rows):
        raise CheckSkipped("It needs readable images of two classes.", "Add labelled images.")
    if probes.has_masks and _is_uniform(probes.sample_background_pixels()):
        return CheckResult([], "Everything outside the masks is one flat colour.")
    # Without masks, the border approximates the background.
    view, name = (SUBJECT_HIDDEN, "background") if probes.has_masks else (BORDER_ONLY, "border")
    cue = Cue(name, probes.extract_features(view), "block", probes.rows)
    associations = context.test_cues([cue])

    region = "everything outside the masks" if probes.has_masks else "the outer eighth"
    coverage = f"Tested {region} in {probes.description}."
    findings = [_create_finding(context, probes, view, a) for a in associations if a.is_significant]
    return CheckResult(findings, coverage, associations=associations)


def _is_uniform(pixels: np.ndarray) -> bool:
    if not len(pixels):
        return True
    typical, extreme = np.quantile(np.abs(pixels - np.median(pixels, axis=0)), [0.8, 0.999])
    return bool(typical <= 1 and extreme <= MAX_RINGING)


def _exceeds_outline(context: AuditContext, probes: ViewProbes) -> bool:
    """Return whether the background predicts the label better than the subject's outline does."""
    # A probe's accuracy on an outline depends on its colors, so it is also drawn in the real ones.
    color = tuple(int(level) // 8 * 8 for level in np.median(probes.sample_background_pixels(), 0))
    scores = probes.cross_validate(SUBJECT_HIDDEN)
    gains = [
        context.scorer.estimate_difference(probes.rows, scores, probes.cross_validate(outline))
        for outline in (MASK_SHAPE, create_outline_view(color))
    ]
    return all(gain.low > 0 and gain.value >= MIN_GAIN_OVER_OUTLINE for gain in gains)


def _exceeds_control(context: AuditContext, probes: ViewProbes) -> bool:
    """Return whether the border predicts the label better than an equal area of the interior."""
    border, control = map(probes.cross_validate, (BORDER_ONLY, BORDER_CONTROL))
    return context.scorer.estimate_difference(probes.rows, border, control).low > 0


def _create_finding(
    context: AuditContext, probes: ViewProbes, view: View, association: Association
) -> RowFinding:
    scorer, rows, renderer = context.scorer, probes.rows, ViewRenderer(context)
    views = (WHOLE_IMAGE, view, MASK_SHAPE if probes.has_masks else BORDER_CONTROL)
    scores = {each: scorer(rows, probes.cross_validate(each)) for each in views}

    name = association.cue.name
    title = f"The {name} predicts the class"
    severity: Severity = "suspect"
    if probes.has_masks:
        exceeds_outline = _exceeds_outline(context, probes)
        severity = "leak" if exceeds_outline else "suspect"
        caveat = (
            f"The mask's shape alone gives {format_estimate(scores[MASK_SHAPE])}, so "
            f"{'this is more than' if exceeds_outline else 'this may be only'} the subject's "
            "outline."
        )
        # Objects have a natural context, and their number and size always relate to their class.
        if has_annotations(context.data):
            severity = "suspect" if exceeds_outline else "note"
            title += "" if exceeds_outline else ", but no better than the objects' outlines"
    else:
        caveat = probes.describe_border_overlap() or "The border may hold part of the subject."
        caveat += (
            f" An equal area of the interior gives {format_estimate(scores[BORDER_CONTROL])}. "
            "Give `--masks` to test the background itself."
        )
        if not _exceeds_control(context, probes):
            severity, title = "note", f"{title}, but no better than the interior"

    bars = [
        Bar(each.name, (score,), encode_data_uri(renderer.render_view(each, rows[0], True), 96))
        for each, score in scores.items()
    ]
    examples = [
        create_tile(
            context, row, images=[renderer.load_image(row), renderer.render_view(view, row, True)]
        )
        for row in context.sampler.sample_rows(rows, EXAMPLE_COUNT)
    ]
    chance = scorer.get_chance_level(rows)
    finding = create_association_finding(
        context,
        association,
        severity=severity,
        title=title,
        remedy=ANNOTATION_REMEDY if has_annotations(context.data) else REMEDY,
    )
    return replace(
        finding,
        summary=f"From the {name} alone, {scorer.metric} in cross-validation is "
        f"{format_estimate(scores[view])}, against {chance:.2f} by chance and "
        f"{scores[WHOLE_IMAGE].value:.2f} from the whole image.",
        evidence=(caveat, *finding.evidence, f"Measured on {probes.description}."),
        exhibits=(
            Chart("What can be learned from each view", (scorer.metric,), tuple(bars), chance),
            Gallery(f"Images, and their {name} alone", tuple(examples)),
        ),
    )


SPEC = CheckSpec(
    name="background",
    title="background",
    run=check_background,
    merge_priority=80,
    repair="mask",
    cue_names=("border",),
)
