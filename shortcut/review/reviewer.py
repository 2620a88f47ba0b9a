"""Apply decisions to pairs, detections and findings, and count those that match."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut.artifacts.detection_groups import DetectionGroup
from shortcut.matching.edges import TRANSITIVE_EDIT
from shortcut.schema import Box, Exhibit, Gallery, RowFinding
from shortcut.schema.review import Decision, DecisionType, ReviewSummary
from shortcut.splits.relations import LIKELY_RELATION
from shortcut.utils.boxes import compute_box_areas
from shortcut.utils.graphs import find_connected_components
from shortcut.utils.text import format_count

ACCEPTED_EDIT = "accepted in review"
MIN_BOX_IOU = 0.5
"""The usual threshold at which two boxes are one detection. A rerun may move a box slightly."""


class Reviewer:
    """Applies `decisions` to the images with `digests`. Rows are indices into `digests`."""

    def __init__(self, decisions: Iterable[Decision], digests: Sequence[str]) -> None:
        self._decisions, self._digests = tuple(dict.fromkeys(decisions)), list(digests)
        self._rows: dict[str, list[int]] = defaultdict(list)
        for row, digest in enumerate(digests):
            self._rows[digest].append(row)
        self._matched: set[Decision] = set()
        self._still_linked_count = 0
        self._image_decisions: dict[tuple[DecisionType, str, str], list[Decision]] = {}
        for decision in self._decisions:
            key = decision.type, decision.cue, decision.digests[0]
            self._image_decisions.setdefault(key, []).append(decision)

    def filter_pairs(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Remove the rejected pairs and the pairs that only they implied. Add the accepted ones."""
        accepted, rejected = (self._find_pair_rows(action) for action in ("accept", "reject"))
        if not accepted and not rejected:
            return pairs
        ends = list(map(tuple, np.sort(pairs[["a", "b"]].to_numpy(dtype=int)).tolist()))
        self._matched.update(accepted.values(), (rejected[end] for end in ends if end in rejected))
        is_accepted = np.array([end in accepted for end in ends], bool)
        edits = pairs["edit"].mask(is_accepted & pairs["edit"].eq(TRANSITIVE_EDIT), ACCEPTED_EDIT)
        relations = pairs["relation"].mask(
            is_accepted & pairs["relation"].ne("copy"), "same_subject"
        )
        is_kept = np.array([end not in rejected for end in ends], bool)
        pairs = pairs.assign(edit=edits, relation=relations)[is_kept]
        if missing := accepted.keys() - set(ends) - rejected.keys():
            added = pd.DataFrame(list(missing), columns=["a", "b"])
            is_copy = [accepted[end].relation == "copy" for end in missing]
            added["relation"] = np.where(is_copy, "copy", "same_subject")
            pairs = pd.concat([pairs, added.assign(score=1.0, edit=ACCEPTED_EDIT)])
        pairs = pairs.astype({"a": int, "b": int}).sort_values(["a", "b"], ignore_index=True)

        is_implied = pairs["edit"] == TRANSITIVE_EDIT
        direct = pairs[~is_implied & (pairs["relation"] != LIKELY_RELATION)]
        subjects, copies = map(self._find_groups, (direct, direct[direct["relation"] == "copy"]))
        self._still_linked_count = len(
            {rejected[a, b] for a, b in rejected if subjects[a] == subjects[b]} & self._matched
        )
        is_broken_copy = pairs["relation"].eq("copy") & (copies[pairs["a"]] != copies[pairs["b"]])
        pairs = pairs.assign(relation=pairs["relation"].mask(is_broken_copy, "same_subject"))
        is_connected = subjects[pairs["a"]] == subjects[pairs["b"]]
        return pairs[~is_implied | is_connected].reset_index(drop=True)

    def filter_detections(
        self, groups: Sequence[DetectionGroup], sizes: np.ndarray
    ) -> list[DetectionGroup]:
        """Remove the rejected detections, and give the accepted ones a confidence of 1.

        `sizes` has the width and height of each image.
        """
        if not any(decision.type == "box" for decision in self._decisions):
            return list(groups)
        filtered = []
        for group in groups:
            boxes = group.boxes * np.tile(sizes[group.rows], 2)
            boxes = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])
            located = zip(group.rows, boxes, strict=True)
            actions = np.array([self._match_box(group.kind, row, box) for row, box in located], str)
            scored = replace(group, scores=np.where(actions == "accept", 1.0, group.scores))
            kept = scored.select_variant(group.trait, actions != "reject")
            variants = tuple(self.filter_detections(group.variants, sizes))
            filtered.append(replace(kept, variants=variants))
        return [group for group in filtered if len(group.rows)]

    def filter_findings(
        self, findings: Iterable[RowFinding], paths: np.ndarray
    ) -> list[RowFinding]:
        """Remove the rejected images and boxes. A finding that loses every image becomes a note."""
        if not self._decisions:
            return list(findings)
        return [self._filter_finding(finding, paths) for finding in findings]

    def create_summary(self) -> ReviewSummary | None:
        """Count the decisions that have matched so far. None if there is no review."""
        if not self._decisions:
            return None
        matched = [decision for decision in self._decisions if decision in self._matched]
        return ReviewSummary(
            decisions=self._decisions,
            accepted=dict(Counter(item.type for item in matched if item.action == "accept")),
            rejected=dict(Counter(item.type for item in matched if item.action == "reject")),
            unmatched=len(self._decisions) - len(matched),
            still_linked=self._still_linked_count,
        )

    def _find_pair_rows(self, action: str) -> dict[tuple[int, int], Decision]:
        """Return the decisions with `action` by ascending rows. Identical files share them."""
        return {
            (min(a, b), max(a, b)): decision
            for decision in self._decisions
            if (decision.type, decision.action) == ("pair", action)
            for a in self._rows[decision.digests[0]]
            for b in self._rows[decision.digests[1]]
            if a != b
        }

    def _find_groups(self, pairs: pd.DataFrame) -> np.ndarray:
        rows = np.arange(len(self._digests))
        return find_connected_components(rows, pairs=pairs[["a", "b"]].to_numpy(dtype=int))

    def _match_box(self, cue: str, row: int, box: Box | np.ndarray) -> str:
        """Return the action of the decision that overlaps `box` most, or ""."""
        decisions = self._image_decisions.get(("box", cue, self._digests[row]), [])
        overlaps = [_compute_iou(np.array([box, decision.box])) for decision in decisions]
        if max(overlaps, default=0) < MIN_BOX_IOU:
            return ""
        self._matched.add(decision := decisions[np.argmax(overlaps)])
        return decision.action

    def _match_image(self, finding: RowFinding, row: int) -> str:
        for decision in self._image_decisions.get(("image", finding.cue, self._digests[row]), []):
            if decision.kind == finding.kind:
                self._matched.add(decision)
                return decision.action
        return ""

    def _filter_finding(self, finding: RowFinding, paths: np.ndarray) -> RowFinding:
        boxes = {
            row: tuple(box for box in found if self._match_box(finding.cue, row, box) != "reject")
            for row, found in finding.boxes.items()
        }
        mask = finding.mask.copy()
        for row in np.flatnonzero(mask):
            mask[row] = self._match_image(finding, row) != "reject" and boxes.get(row) != ()
        finding = replace(finding, boxes={row: boxes[row] for row in boxes if mask[row]})
        if not (rejected_paths := set(paths[finding.mask & ~mask])):
            return finding
        images = format_count(len(rejected_paths), "image")
        return replace(
            finding,
            mask=mask,
            severity=finding.severity if mask.any() else "note",
            summary=f"{finding.summary} These figures include {images} rejected in review.",
            exhibits=tuple(_remove_tiles(exhibit, rejected_paths) for exhibit in finding.exhibits),
        )


def _compute_iou(boxes: np.ndarray) -> float:
    """Return the intersection over union of two boxes, given with shape (2, 4)."""
    intersection = np.hstack([boxes[:, :2].max(axis=0), boxes[:, 2:].min(axis=0)])
    area = compute_box_areas(intersection[None])[0]
    return area / max(compute_box_areas(boxes).sum() - area, 1)


def _remove_tiles(exhibit: Exhibit, paths: set[str]) -> Exhibit:
    if not isinstance(exhibit, Gallery):
        return exhibit
    return replace(exhibit, tiles=tuple(tile for tile in exhibit.tiles if tile.path not in paths))
