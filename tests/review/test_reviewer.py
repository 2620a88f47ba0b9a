import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from shortcut.artifacts.detection_groups import DetectionGroup
from shortcut.exceptions import InputError
from shortcut.matching.edges import TRANSITIVE_EDIT
from shortcut.review.file import read_decisions
from shortcut.review.reviewer import Reviewer
from shortcut.review.stored import review_stored_findings, review_stored_pairs
from shortcut.schema import Finding, RowFinding
from shortcut.schema.review import Decision
from shortcut.splits.relations import LIKELY_RELATION

DIGESTS = ["d0", "d1", "d2", "d3"]
PATHS = np.array(["0.png", "1.png", "2.png", "3.png"], object)
TEXTS = {"title": "", "summary": "Half have it.", "remedy": "", "severity": "leak"}


def create_pairs(*rows):
    return pd.DataFrame(rows, columns=["a", "b", "relation", "edit"]).assign(score=0.9)


def create_pair_decision(action, *digests, relation="copy"):
    return Decision(type="pair", action=action, digests=digests, relation=relation)


def list_pairs(pairs):
    return pairs[["a", "b", "relation"]].to_numpy().tolist()


CHAIN = create_pairs(
    (0, 1, "copy", "resized"), (0, 2, "copy", TRANSITIVE_EDIT), (1, 2, "copy", "resized")
)


def test_rejecting_a_pair_removes_the_pairs_that_only_it_implied():
    reviewer = Reviewer([create_pair_decision("reject", "d1", "d0")], DIGESTS)
    assert list_pairs(reviewer.filter_pairs(CHAIN)) == [[1, 2, "copy"]]
    summary = reviewer.create_summary()
    assert (summary.rejected, summary.unmatched, summary.still_linked) == ({"pair": 1}, 0, 0)


def test_a_rejected_pair_that_other_pairs_connect_is_counted_as_still_linked():
    reviewer = Reviewer([create_pair_decision("reject", "d0", "d2")], DIGESTS)
    assert list_pairs(reviewer.filter_pairs(CHAIN)) == [[0, 1, "copy"], [1, 2, "copy"]]
    assert reviewer.create_summary().still_linked == 1


def test_an_implied_copy_becomes_same_subject_when_its_copy_link_is_rejected():
    pairs = pd.concat(
        [CHAIN, create_pairs((0, 3, "same_subject", "view"), (2, 3, "same_subject", "view"))]
    )
    reviewer = Reviewer([create_pair_decision("reject", "d0", "d1")], DIGESTS)
    assert [0, 2, "same_subject"] in list_pairs(reviewer.filter_pairs(pairs))


def test_an_accepted_pair_is_kept_even_if_the_search_misses_it():
    decisions = [
        create_pair_decision("accept", "d3", "d0"),
        create_pair_decision("accept", "x", "y"),
    ]
    reviewer = Reviewer(decisions, DIGESTS)
    assert list_pairs(reviewer.filter_pairs(CHAIN[:0])) == [[0, 3, "copy"]]
    assert reviewer.create_summary().unmatched == 1


def test_a_likely_pair_implies_nothing_until_it_is_accepted():
    pairs = pd.concat(
        [CHAIN, create_pairs((0, 3, LIKELY_RELATION, ""), (1, 3, LIKELY_RELATION, ""))]
    )
    decisions = [create_pair_decision("reject", "d0", "d1")]
    decisions.append(create_pair_decision("accept", "d1", "d3", relation=LIKELY_RELATION))
    expected = [[0, 3, LIKELY_RELATION], [1, 2, "copy"], [1, 3, "same_subject"]]
    assert list_pairs(Reviewer(decisions, DIGESTS).filter_pairs(pairs)) == expected


def test_box_decisions_apply_to_a_kind_and_its_variants():
    boxes = np.array([[0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.9, 0.9], [0.1, 0.1, 0.3, 0.3]])
    group = DetectionGroup("ruler", np.array([0, 0, 1]), boxes, np.full(3, 0.9))
    group = DetectionGroup(**vars(group) | {"variants": (group.select_variant("size", [0]),)})
    decisions = [
        Decision(type="box", action="reject", digests=("d0",), cue="ruler", box=(11, 10, 31, 30)),
        Decision(type="box", action="accept", digests=("d1",), cue="ruler", box=(10, 10, 30, 30)),
        Decision(type="box", action="reject", digests=("d0",), cue="text", box=(60, 60, 90, 90)),
    ]
    reviewer = Reviewer(decisions, DIGESTS)
    (kept,) = reviewer.filter_detections([group], np.full((4, 2), 100))
    assert (kept.rows.tolist(), kept.scores.tolist(), kept.variants) == ([0, 1], [0.9, 1], ())
    assert reviewer.create_summary().unmatched == 1


@pytest.mark.parametrize(("digests", "severity"), [(["d0"], "leak"), (["d0", "d1"], "note")])
def test_rejected_images_leave_only_their_own_finding(digests, severity):
    mask = np.array([True, True, False, False])
    findings = [RowFinding(kind="column", cue=cue, mask=mask, **TEXTS) for cue in ("site", "age")]
    decisions = [
        Decision(type="image", action="reject", digests=(digest,), kind="column", cue="site")
        for digest in digests
    ]
    site, age = Reviewer(decisions, DIGESTS).filter_findings(findings, PATHS)
    assert (site.mask.sum(), site.severity) == (2 - len(digests), severity)
    assert "rejected in review" in site.summary
    assert (age.mask.sum(), age.summary) == (2, "Half have it.")


def test_a_review_applies_to_stored_results_under_any_file_names(tmp_path):
    decisions = [
        {"type": "pair", "action": "reject", "digests": ["d0", "d1"], "paths": ["old", "names"]},
        {"type": "box", "action": "reject", "digests": ["d0"], "cue": "ink", "box": [0, 0, 9, 9]},
    ]
    (path := tmp_path / "review.json").write_text(json.dumps({"format": 1, "decisions": decisions}))
    images = pd.DataFrame({"path": PATHS, "digest": DIGESTS})
    pairs = CHAIN.assign(a=PATHS[CHAIN["a"]], b=PATHS[CHAIN["b"]])
    assert list_pairs(review_stored_pairs(path, images, pairs)) == [["1.png", "2.png", "copy"]]
    boxes = dict.fromkeys(PATHS[:2], ((0, 0, 9, 9),))
    finding = Finding(cue="ink", id="artifact:ink", images=tuple(boxes), boxes=boxes, **TEXTS)
    (reviewed,) = review_stored_findings(path, images, [finding], pairs)
    assert (reviewed.id, reviewed.images, list(reviewed.boxes)) == (
        finding.id,
        ("1.png",),
        ["1.png"],
    )


def test_a_rejected_pair_divides_the_group_of_a_stored_finding(tmp_path):
    decision = {"type": "pair", "action": "reject", "digests": ["d1", "d2"]}
    (path := tmp_path / "review.json").write_text(
        json.dumps({"format": 1, "decisions": [decision]})
    )
    images = pd.DataFrame({"path": PATHS, "digest": DIGESTS})
    pairs = create_pairs(*((a, b, "copy", "resized") for a, b in pairwise(PATHS)))
    finding = Finding(
        kind="duplicates", cue="copies", images=tuple(PATHS), levels=("7",) * 4, **TEXTS
    )
    (reviewed,) = review_stored_findings(path, images, [finding], pairs)
    assert pd.factorize(np.array(reviewed.levels))[0].tolist() == [0, 0, 1, 1]
    (reviewed,) = review_stored_findings(path, images, [finding], pairs[:2])
    assert "2.png" not in reviewed.images


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        ("a,b", "is not one"),
        ('{"format": 2, "findings": []}', "decisions"),
        ('{"format": 99, "decisions": []}', "later release"),
        ('{"format":1,"decisions":[{"type":"pair","action":"reject","digests":["a"]}]}', "needs 2"),
    ],
)
def test_an_invalid_review_file_raises_an_input_error(tmp_path, content, message):
    if content:
        (tmp_path / "review.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_decisions(tmp_path / "review.json")
