"""Something added to the images predicts the label: a ruler, text, a marker, ink or a border."""

from dataclasses import replace

import numpy as np

from shortcut.artifacts.detection_groups import (
    MIN_SIZE_DISTANCE,
    TYPICAL_TRAIT,
    DetectionGroup,
    find_overlapping_boxes,
)
from shortcut.checks.base import CheckResult, CheckSpec
from shortcut.context import AuditContext
from shortcut.data.annotations.subjects import has_annotations, load_subject_mask
from shortcut.findings.from_associations import (
    create_association_finding,
    describe_rates,
    select_tested_rows,
)
from shortcut.schema import Box, Chart, RowFinding
from shortcut.stats.association import Association, Cue
from shortcut.utils.boxes import compute_box_areas, crop_box
from shortcut.visualization.artifact_exhibits import create_close_ups, create_position_map
from shortcut.visualization.charts import create_rates_chart

NAMES_AND_ADVICE = {
    "ruler": ("A ruler", "use a ruler in every image or in none"),
    "text": ("Burned-in text", "export images without text"),
    "marker": ("A marker", "save images before marking them"),
    "ink": ("Pen ink", "take photos before drawing on the subject"),
    "frame": ("A frame", "use the same lens, padding and rotation for every class"),
    "overlay": ("An overlay", "export images without the overlay"),
}
TRAIT_PHRASES = {
    "shape": "of one shape",
    "color": "of one colour",
    "size": "of one size",
    "position": "at one position",
}
PRECEDENCE_BONUSES = {"": 0.07, TYPICAL_TRAIT: 0.1}
"""A variant replaces its whole kind only if its rate difference is larger by this much."""
MIN_LEAK_CONFIDENCE, MIN_RARE_NOTE_CONFIDENCE = 0.94, 0.99
MIN_STABILITY, MIN_LEAK_STABILITY, MAX_LEAK_STABILITY = 0.5, 0.8, 2
"""Bounds on `_compute_stability`, for an association to be a suspect and to be a leak."""
MAX_SHOWN_VARIANTS = 4
OCCLUSION_SAMPLE_SIZE, MIN_OCCLUSION_DIFFERENCE = 100, 0.3
"""On a chessboard, pieces covered a row of squares in 66% of the images where it was not detected
and in 19% of the others."""

type _TestedGroup = tuple[DetectionGroup, Association]


def check_artifacts(context: AuditContext) -> CheckResult:
    kinds = context.artifacts.groups
    groups = [group for kind in kinds for group in _list_distinct_groups(kind)]
    cues = [Cue(group.kind, group.create_row_mask(len(context.data)), "flag") for group in groups]
    associations = context.test_cues(cues)
    tested = [item for item in zip(groups, associations, strict=True) if item[1].is_significant]
    significant = [item for item in tested if _is_reportable(context, *item)]
    significant.sort(key=lambda tested: _get_precedence(context, *tested))

    findings, reported = [], list[DetectionGroup]()
    for group, association in significant:
        if not _is_covered(group, reported):
            variants = _find_alternatives((group, association), significant)
            findings.append(_create_finding(context, variants))
            reported += [variant for variant, _ in variants]
    minor = {item[0].kind: item for item in reversed(tested)}
    reported_kinds = {group.kind for group in reported}
    findings += [
        _create_note(context, kind, minor.get(kind.kind))
        for kind in kinds
        if kind.kind not in reported_kinds
        and (kind.kind in minor or _is_reliably_present(context, kind))
        and not _is_covered(kind, reported)
    ]

    searched, remedy = "rulers, text, markers, ink, frames and overlays.", ""
    if context.is_quick:
        searched = (
            "frames and static overlays. Rulers, text, markers and ink were not searched for."
        )
        remedy = "Audit without `--quick`."
    return CheckResult(
        findings,
        f"Searched every image for {searched}",
        associations=associations,
        remedy=remedy,
        is_conclusive=not context.is_quick,
    )


def _is_reportable(context: AuditContext, group: DetectionGroup, association: Association) -> bool:
    """Return whether a significant association is more than a note."""
    stability = _compute_stability(context, group, association)
    return association.effect_size != "weak" and stability > MIN_STABILITY


def _list_distinct_groups(kind: DetectionGroup) -> list[DetectionGroup]:
    """Return the kind and its variants. Each is one more test, so equal image sets appear once."""
    by_images: dict[bytes, DetectionGroup] = {}
    for group in (kind, *kind.variants):
        by_images.setdefault(np.unique(group.rows).tobytes(), group)
    return list(by_images.values())


def _get_precedence(
    context: AuditContext, group: DetectionGroup, association: Association
) -> tuple[bool, float]:
    """Order leaks before suspects, so that no suspect covers a leak, then by rate difference."""
    difference = abs(association.rate_difference.value) + PRECEDENCE_BONUSES.get(group.trait, 0)
    is_uncertain = bool(_describe_uncertainty(context, group, association))
    return is_uncertain or association.effect_size != "large", -difference


def _compute_stability(
    context: AuditContext, group: DetectionGroup, association: Association
) -> float:
    """Return the rate difference with low-confidence detections, divided by that without them.

    Far below 1, the artifact is in every class and only harder to detect in some. Far above 1,
    the confident detections are the tail of something that resembles an artifact.
    """
    rows = select_tested_rows(context, association)
    class_mask = context.data.targets[rows, association.target]
    lenient_mask = association.rule_mask.copy()
    lenient_mask[group.low_confidence_rows[group.has_similar_size(group.low_confidence_boxes)]] = 1
    lenient, strict = (
        mask[class_mask].mean() - mask[~class_mask].mean()
        for mask in (lenient_mask[rows], association.rule_mask[rows])
    )
    return float(lenient / strict) if strict else 1.0


def _describe_uncertainty(
    context: AuditContext, group: DetectionGroup, association: Association
) -> str:
    """Return the reason that the association may not be a leak, or ""."""
    stability = _compute_stability(context, group, association)
    if stability < MIN_LEAK_STABILITY:
        return "it may only be fainter in the other images, not absent"
    if stability > MAX_LEAK_STABILITY or np.median(group.scores) < MIN_LEAK_CONFIDENCE:
        return "the detector's confidence is low, so this may be part of the subject"
    if group.kind != "frame" and np.median(compute_box_areas(group.boxes)) > 0.5:
        return "it fills most of the image, so it may be the subject itself"
    if has_annotations(context.data) and _is_occluded(context, group, association):
        return "annotated objects often cover its position in the other images"
    return ""


def _is_occluded(context: AuditContext, group: DetectionGroup, association: Association) -> bool:
    """Return whether objects explain where it is absent, as in the scene of a fixed camera."""
    box = np.median(group.boxes, axis=0)
    rows = np.flatnonzero(select_tested_rows(context, association))
    has_artifact = group.create_row_mask(len(context.data))[rows]

    def compute_covered_fraction(candidates: np.ndarray) -> float:
        # Not balanced by class, which would favor the images with many objects.
        sample = candidates[:: len(candidates) // OCCLUSION_SAMPLE_SIZE + 1]
        masks = (load_subject_mask(context.data, row, (64, 64)) for row in sample)
        return float(np.mean([mask is not None and crop_box(mask, box).any() for mask in masks]))

    absent, present = map(compute_covered_fraction, (rows[~has_artifact], rows[has_artifact]))
    return absent - present > MIN_OCCLUSION_DIFFERENCE


def _is_covered(group: DetectionGroup, reported: list[DetectionGroup]) -> bool:
    """Return whether a finding already holds these detections, perhaps as another kind."""
    rows, boxes = group.sample_detections()
    for other in reported:
        overlapping, _ = find_overlapping_boxes(rows, boxes, other.rows, other.boxes)
        fraction = len(np.unique(rows[overlapping])) / len(np.unique(rows))
        if fraction > (0.2 if other.kind == group.kind else 0.6):
            return True
    return False


def _find_alternatives(best: _TestedGroup, significant: list[_TestedGroup]) -> list[_TestedGroup]:
    """Return a variant and those that replace it in other images, as tag B replaces tag A."""
    variants, covered_mask = [best], best[1].rule_mask.copy()
    for group, association in significant:
        is_same_size = np.median(best[0].compute_size_distances(group.boxes)) < MIN_SIZE_DISTANCE
        if group.kind == best[0].kind and is_same_size and covered_mask[group.rows].mean() < 0.1:
            variants.append((group, association))
            covered_mask |= association.rule_mask
    return variants


def _is_reliably_present(context: AuditContext, kind: DetectionGroup) -> bool:
    """Any large dataset has a few false detections, so a rare kind needs higher confidence."""
    image_count, total = len(np.unique(kind.rows)), len(context.data)
    threshold = MIN_LEAK_CONFIDENCE if image_count > 0.1 * total else MIN_RARE_NOTE_CONFIDENCE
    return len(np.unique(kind.rows[kind.scores >= threshold])) >= max(0.01 * total, image_count / 2)


def _convert_boxes(
    context: AuditContext, groups: list[DetectionGroup]
) -> dict[int, tuple[Box, ...]]:
    """Return the groups' boxes by row, in the pixels of the originals."""
    boxes: dict[int, tuple[Box, ...]] = {}
    for group in groups:
        sizes = context.store.sizes[group.rows]
        starts = np.floor(group.boxes[:, :2] * sizes).clip(0, sizes - 1)
        ends = np.ceil(group.boxes[:, 2:] * sizes).clip(starts + 1, sizes)
        pixel_boxes = np.hstack([starts, ends]).astype(int).tolist()
        for row, box in zip(group.rows.tolist(), pixel_boxes, strict=True):
            boxes[row] = (*boxes.get(row, ()), tuple(box))
    return boxes


def _describe_group(group: DetectionGroup) -> str:
    """Return a capitalized noun phrase, such as "A marker of one shape"."""
    name = NAMES_AND_ADVICE[group.kind][0]
    if group.kind != "frame":
        return f"{name} {TRAIT_PHRASES.get(group.trait, '')}".rstrip()
    style = max(group.variants, key=lambda variant: len(variant.rows), default=group)
    return f"{name} of {style.trait}" if len(style.rows) > 0.8 * len(group.rows) else name


def _create_chart(context: AuditContext, group: DetectionGroup) -> Chart:
    title = f"Fraction of images with {_describe_group(group).lower()}"
    return create_rates_chart(context, title, group.create_row_mask(len(context.data)))


def _create_finding(context: AuditContext, variants: list[_TestedGroup]) -> RowFinding:
    group, association = variants[0]
    name, uncertainty = _describe_group(group), _describe_uncertainty(context, group, association)
    levels = np.full(len(context.data), "", object)
    for number, (variant, _) in enumerate(variants, 1):
        levels[variant.rows] = f"variant {number}"
    shown, evidence = {"": group}, []
    if len(variants) > 1:
        shown = {
            f"Variant {number}, in {describe_rates(context, tested)}": variant
            for number, (variant, tested) in enumerate(variants[:MAX_SHOWN_VARIANTS], 1)
        }
        evidence.append(f"It has {len(variants)} variants, and the variant predicts the class.")
    action = f"Look at the close-ups: {uncertainty}. If it was added, run" if uncertainty else "Run"
    finding = create_association_finding(
        context,
        association,
        severity="suspect" if uncertainty else "leak",
        title=f"{name} {'may predict' if uncertainty else 'predicts'} the class",
        statement=f"{name} is",
        remedy=f"{action} `shortcut fix` to remove it. "
        f"From now on, {NAMES_AND_ADVICE[group.kind][1]}.",
        exhibits=[
            *(create_close_ups(context, title, variant) for title, variant in shown.items()),
            create_position_map(context, shown),
        ],
    )
    return replace(
        finding,
        evidence=(*finding.evidence, *evidence),
        exhibits=(_create_chart(context, group), *finding.exhibits[1:]),
        mask=levels != "",
        levels=levels if len(variants) > 1 else None,
        boxes=_convert_boxes(context, [variant for variant, _ in variants]),
    )


def _create_note(
    context: AuditContext, kind: DetectionGroup, minor: _TestedGroup | None
) -> RowFinding:
    """`minor` is a significant association of the kind that is too weak or unstable to report."""
    name, mask = _describe_group(kind), kind.create_row_mask(len(context.data))
    relation = "No association with the label was detected."
    if minor:
        group, association = minor
        caveat = "The difference is small."
        if association.effect_size != "weak":
            caveat = "Most of that difference disappears when uncertain detections count too."
        rates = describe_rates(context, association)
        relation = f"{_describe_group(group)} is in {rates}. {caveat}"
    return RowFinding(
        cue=kind.kind,
        severity="note",
        title=f"{name} is in some images",
        summary=f"{name} is in {mask.sum():,} of {len(mask):,} images. {relation}",
        remedy="Nothing to repair now. Audit again when images are added.",
        exhibits=(
            _create_chart(context, kind),
            create_close_ups(context, "", kind),
            create_position_map(context, {"": kind}),
        ),
        mask=mask,
        boxes=_convert_boxes(context, [kind]),
    )


SPEC = CheckSpec(
    name="artifact",
    title="rulers, text and other marks",
    run=check_artifacts,
    merge_priority=40,
    can_be_merged=False,
    repair="inpaint",
    requires=("artifacts",),
    cue_names=tuple(NAMES_AND_ADVICE),
)
