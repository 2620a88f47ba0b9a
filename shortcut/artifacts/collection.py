"""Combine the network, the static-overlay search and the border detector over a dataset."""

__lazy_modules__ = ["shortcut.artifacts.detector"]

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from shortcut.artifacts.detection_groups import (
    MAX_SAMPLE_IMAGES,
    MIN_SIZE_DISTANCE,
    TYPICAL_TRAIT,
    DetectionGroup,
    compute_log_sizes,
    find_overlapping_boxes,
)
from shortcut.artifacts.detections import (
    DETECTION_DTYPE,
    DETECTION_KINDS,
    HIGH_CONFIDENCE,
    unpack_detections,
)
from shortcut.artifacts.detector import run_detector
from shortcut.artifacts.edge_signature import EdgeSignature, compute_edge_signature
from shortcut.artifacts.static_overlays import OverlayMatches, discover_overlays, match_overlays
from shortcut.artifacts.variants import cluster_by_shape, cluster_by_value
from shortcut.features.extractors import FunctionExtractor
from shortcut.features.store import FeatureStore

LOW_CONFIDENCE = 0.5
MIN_COLOR_DISTANCE = 60
"""Between the mean colors of two variants, in RGB levels."""
MIN_POSITION_DISTANCE = 0.15
"""Between the mean centers of two variants, in fractions of the image size."""
KIND_PRIOR_ITERATIONS = 20


def _detect_artifacts(images: Sequence[np.ndarray], device: str | None) -> list[np.ndarray]:
    return run_detector(images, device)  # imports torch, which a cached audit never needs


def create_detector(device: str | None = None) -> FunctionExtractor:
    """Return the extractor that runs the network on `device`, by default the best available."""
    key = f"detections@{device}" if device else "detections"  # The precision depends on it.
    return FunctionExtractor(key, np.asarray, partial(_detect_artifacts, device=device))


EDGE_SIGNATURE = FunctionExtractor("edge_signature", compute_edge_signature)


@dataclass(frozen=True, eq=False)
class Artifacts:
    """A group per kind that was detected, and each image's score per kind that was searched for."""

    groups: Sequence[DetectionGroup] = ()
    scores: dict[str, np.ndarray] = field(default_factory=dict)


def collect_artifacts(
    store: FeatureStore,
    units: np.ndarray,
    seed: int,
    *,
    use_network: bool,
    device: str | None = None,
) -> Artifacts:
    """Detect artifacts without using labels. Static overlays are sought in one image per unit."""
    rows, records = np.empty(0, int), np.empty(0, DETECTION_DTYPE)
    scores: dict[str, np.ndarray] = {}
    if use_network:
        rows, records, scores = _load_detections(store, create_detector(device))
    detections = _DetectionTable(rows, records)
    _, independent_rows = np.unique(units, return_index=True)
    sample = np.random.default_rng(seed).permutation(independent_rows)[:MAX_SAMPLE_IMAGES]
    overlays = discover_overlays(list(_load_signatures(store, sample)))
    for matches in match_overlays(overlays, _load_signatures(store)):
        detections.merge_overlay(matches)
    borders, scores["frame"] = _collect_borders(store)
    groups = [*map(detections.create_group, (*DETECTION_KINDS, "overlay")), borders]
    return Artifacts([group for group in groups if len(group.rows)], scores)


def _load_signatures(
    store: FeatureStore, rows: np.ndarray | None = None
) -> Iterator[EdgeSignature]:
    return map(EdgeSignature.from_bytes, store.load_features(EDGE_SIGNATURE, rows))


def _load_detections(
    store: FeatureStore, detector: FunctionExtractor
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Return each detection's row and record, and each image's score per kind."""
    store.extract_features([detector], "Detecting artifacts")
    scores, records = zip(*map(unpack_detections, store.load_features(detector)), strict=True)
    rows = np.repeat(np.arange(len(records)), list(map(len, records)))
    kind_scores = dict(zip(DETECTION_KINDS, np.array(scores, float).round(6).T, strict=True))
    return rows, np.frombuffer(b"".join(records), DETECTION_DTYPE), kind_scores


def _collect_borders(store: FeatureStore) -> tuple[DetectionGroup, np.ndarray]:
    scores, rows, boxes, styles = [], [], [], []
    for row, signature in enumerate(_load_signatures(store)):
        border = signature.border
        scores.append(border.score)
        rows += [row] * len(border.boxes)
        styles += [border.style] * len(border.boxes)
        boxes += [np.divide(box, signature.shape[::-1] * 2) for box in border.boxes]
    group = DetectionGroup(
        "frame", np.array(rows, int), np.reshape(boxes, (-1, 4)), np.ones(len(rows))
    )
    variants = [
        group.select_variant(style, np.array(styles) == style) for style in sorted(set(styles))
    ]
    return replace(group, variants=tuple(variants)), np.round(scores, 3)


def _assign_kinds(records: np.ndarray) -> np.ndarray:
    """Return each detection's most probable kind, under a prior fitted to the dataset by EM."""
    likelihoods = records["kind_probabilities"].astype(float) + 1e-6
    confident = likelihoods[records["score"] >= HIGH_CONFIDENCE]
    prior = np.ones(len(DETECTION_KINDS))
    for _ in range(KIND_PRIOR_ITERATIONS):
        posterior = confident * prior
        prior = (posterior / posterior.sum(axis=1, keepdims=True)).sum(axis=0) + 1
    return np.array(DETECTION_KINDS, object)[(likelihoods * prior).argmax(axis=1)]


class _DetectionTable:
    """The network's detections as parallel arrays, to which static overlays are appended."""

    def __init__(self, rows: np.ndarray, records: np.ndarray) -> None:
        self.records, self.rows, self.kinds = records, rows, _assign_kinds(records)
        self.boxes, self.scores = records["box"].astype(float), records["score"].astype(float)
        self.overlays: list[tuple[str, np.ndarray, OverlayMatches]] = []

    def merge_overlay(self, matches: OverlayMatches) -> None:
        """Add an overlay. Where the network found it too, the two become one detection."""
        match_count = len(matches.rows)
        sources, targets = find_overlapping_boxes(
            self.rows, self.boxes, matches.rows, matches.boxes
        )
        merged = np.concatenate([np.empty(0, int), *(indices for _, indices, _ in self.overlays)])
        if np.isin(sources, merged).sum() >= 0.8 * match_count:  # found from another anchor too
            return
        votes = pd.Series(targets).groupby(self.kinds[sources]).nunique()
        kind = str(votes.idxmax()) if len(votes) and votes.max() > match_count / 3 else "overlay"
        is_same_kind = self.kinds[sources] == kind
        sources, targets = sources[is_same_kind], targets[is_same_kind]

        boxes, is_confident = matches.boxes.copy(), self.scores[sources] >= HIGH_CONFIDENCE
        np.minimum.at(boxes[:, :2], targets[is_confident], self.boxes[sources[is_confident], :2])
        np.maximum.at(boxes[:, 2:], targets[is_confident], self.boxes[sources[is_confident], 2:])
        # An image's first overlapping detection is its strongest, and replaces the others.
        indices = np.full(match_count, -1)
        indices[targets[::-1]] = sources[::-1]
        is_new = indices < 0
        indices[is_new] = len(self.rows) + np.arange(is_new.sum())
        self.rows = np.concatenate([self.rows, matches.rows[is_new]])
        self.kinds = np.concatenate([self.kinds, np.full(is_new.sum(), kind, object)])
        self.boxes = np.concatenate([self.boxes, boxes[is_new]])
        self.scores = np.concatenate([self.scores, np.ones(is_new.sum())])
        self.scores[np.setdiff1d(sources, merged)] = 0
        self.boxes[indices], self.scores[indices] = boxes, 1
        self.overlays.append((kind, indices, matches))

    def create_group(self, kind: str) -> DetectionGroup:
        is_kind = self.kinds == kind
        confident = np.flatnonzero(is_kind & (self.scores >= HIGH_CONFIDENCE))
        is_uncertain = is_kind & (self.scores > LOW_CONFIDENCE) & (self.scores < HIGH_CONFIDENCE)
        overlays = [(indices, matches) for name, indices, matches in self.overlays if name == kind]
        uncertain_rows, uncertain_boxes = [self.rows[is_uncertain]], [self.boxes[is_uncertain]]
        for indices, matches in overlays:
            median_box = np.median(self.boxes[indices], axis=0)
            uncertain_rows.append(matches.uncertain_rows)
            uncertain_boxes.append(np.tile(median_box, (len(matches.uncertain_rows), 1)))
        group = DetectionGroup(
            kind,
            self.rows[confident],
            self.boxes[confident],
            self.scores[confident],
            np.concatenate(uncertain_rows),
            np.concatenate(uncertain_boxes),
        )
        if not len(confident):
            return group
        variants = self._find_variants(group, confident, overlays)
        return replace(group, variants=tuple(group.select_variant(*item) for item in variants))

    def _find_variants(
        self,
        group: DetectionGroup,
        indices: np.ndarray,
        overlays: list[tuple[np.ndarray, OverlayMatches]],
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each variant's trait and members. `indices` locates the group in this table."""
        # This excludes the occasional fence or shop sign among many detections of one size.
        yield TYPICAL_TRAIT, group.has_similar_size(group.boxes) | (group.scores > 0.999)
        is_moving = np.ones(len(indices), bool)
        for overlay_indices, matches in overlays:
            members = np.searchsorted(indices, overlay_indices)
            is_moving[members] = False
            yield "position", members
            yield from (("shape", members[found]) for found in cluster_by_shape(matches.patches))

        # How much of a faint overlay the network detects depends on the subject behind it, so
        # only moving detections are clustered by their geometry.
        moving, by_network = np.flatnonzero(is_moving), np.flatnonzero(indices < len(self.records))
        records, boxes = self.records[indices[moving]], group.boxes[moving]
        colored = self.records[indices[by_network]]
        centers = (boxes[:, :2] + boxes[:, 2:]) / 2
        for trait, members, clusters in [
            ("shape", moving, cluster_by_shape(records["patch"], records["surroundings"])),
            (
                "color",
                by_network,
                cluster_by_value(colored["color"], MIN_COLOR_DISTANCE, colored["surroundings"]),
            ),
            ("size", moving, cluster_by_value(compute_log_sizes(boxes), MIN_SIZE_DISTANCE)),
            ("position", moving, cluster_by_value(centers, MIN_POSITION_DISTANCE)),
        ]:
            yield from ((trait, members[cluster]) for cluster in clusters)
