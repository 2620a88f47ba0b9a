"""The search on files, and the checks that report it: duplicates and hidden_groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from shortcut import pipeline
from shortcut.checks import CheckSkipped, duplicates, hidden_groups
from shortcut.config import Settings
from shortcut.data.loading import load
from shortcut.matching import search
from shortcut.utils.hashing import hash_values
from tests.matching import scenes
from tests.matching.scenes import create_scene

SPLIT = ("train/a", "train/b", "test/a", "test/b")


def create_unrelated_images(count=16, directories=SPLIT):
    return {f"{directories[n % len(directories)]}/{n}.png": create_scene(n) for n in range(count)}


@pytest.fixture
def make_context(tmp_path, open_context, monkeypatch):
    """Opens a directory, or adds images to one. Fingerprints replace the backbone's features."""

    def embed_fingerprints(store, backbone):
        fingerprints = store.load_features(search.FINGERPRINT)
        return search.Embeddings("test", np.stack([small.ravel() for small in fingerprints]))

    monkeypatch.setattr(pipeline, "compute_embeddings", embed_fingerprints)
    monkeypatch.setattr(pipeline, "Backbone", lambda *_, **__: search.FINGERPRINT)
    monkeypatch.setattr(pipeline, "create_detector", lambda _: search.FINGERPRINT)
    monkeypatch.setattr(pipeline, "collect_artifacts", lambda *_, **__: pipeline.Artifacts())

    def write_and_open(images, mode="default", **options):
        directory = tmp_path / "data" if isinstance(images, dict) else images
        for name, image in images.items() if isinstance(images, dict) else ():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(directory / name, compress_level=0)
        return open_context(load(directory, **options), Settings(mode=mode))

    return write_and_open


def run_check(check, context):
    return [finding.to_finding(context.paths) for finding in check.SPEC.run(context).findings]


def test_unrelated_pictures_with_one_ruler_raise_nothing(make_context):
    context = make_context(
        {name: scenes.add_ruler(image) for name, image in create_unrelated_images().items()}
    )
    assert context.pairs.empty
    assert not run_check(duplicates, context)
    assert not run_check(hidden_groups, context)


def test_copies_across_the_split_are_a_leak_counted_by_test_image(make_context):
    copies = {
        "test/a/tilted.png": scenes.rotate_image(create_scene(0)),
        "train/a/cropped.png": create_scene(0)[20:130, 20:150],
        "test/b/same.png": create_scene(1),
    }
    context = make_context(create_unrelated_images() | copies)
    (finding,) = run_check(duplicates, context)
    assert (finding.severity, finding.label) == ("leak", None)
    assert finding.summary == "2 of the 10 test images have a copy in another split."
    assert set(finding.images) == {*copies, "train/a/0.png", "train/b/1.png"}
    assert "identical file" in finding.exhibits[0].tiles[0].caption
    assert len(context.pairs) == 4
    assert not run_check(hidden_groups, context)


def test_copies_within_a_split_matter_only_under_two_labels(make_context):
    copies = {
        "train/b/relabelled.png": create_scene(0)[::-1],
        "train/b/again.png": create_scene(1)[:, ::-1],
    }
    findings = run_check(duplicates, make_context(create_unrelated_images() | copies, "quick"))
    assert {finding.severity: set(finding.images) for finding in findings} == {
        "leak": {"train/a/0.png", "train/b/relabelled.png"},
        "note": {"train/b/1.png", "train/b/again.png"},
    }


@pytest.mark.parametrize("patient", ["0", "99"])
def test_a_retake_across_the_split_is_a_leak_unless_its_id_explains_it(make_context, patient):
    retake = {f"test/a/{patient}_again.png": scenes.simulate_second_view(create_scene(0))}
    context = make_context(create_unrelated_images() | retake, group_pattern=r"(\d+)")
    assert context.pairs["relation"].tolist() == ["same_subject"]
    assert not run_check(duplicates, context)
    findings = run_check(hidden_groups, context)
    if patient == "0":
        assert not findings
    else:
        assert [(f.severity, set(f.images)) for f in findings] == [
            ("leak", {*retake, "train/a/0.png"})
        ]
        assert "IDs differ" in findings[0].evidence[-1]


@pytest.mark.parametrize(
    ("score", "severities"), [(0.14, []), (0.18, ["suspect"]), (0.3, ["leak"])]
)
def test_a_lone_link_across_the_split_counts_by_its_strength(make_context, score, severities):
    context = make_context(create_unrelated_images())
    pairs = pd.DataFrame(
        {"a": [0], "b": [15], "relation": "same_subject", "score": score, "edit": "another view"}
    )
    context = replace(context, pairs=pairs)
    assert [finding.severity for finding in run_check(hidden_groups, context)] == severities


def test_without_a_split_repeated_subjects_are_a_note(make_context):
    context = make_context(
        create_unrelated_images(directories="ab")
        | {"a/again.png": scenes.simulate_second_view(create_scene(0))}
    )
    (finding,) = run_check(hidden_groups, context)
    assert finding.severity == "note"
    assert "shortcut split" in finding.remedy


def test_quick_mode_says_that_it_did_not_look_for_subjects(make_context):
    with pytest.raises(CheckSkipped, match="quick"):
        run_check(hidden_groups, make_context(create_unrelated_images(4), "quick"))


@pytest.mark.parametrize("mode", ["quick", "default"])
@pytest.mark.parametrize("others", [0, 1, 4])
def test_blank_images_match_nothing(make_context, mode, others):
    blanks = {f"{directory}/blank.png": np.zeros((40, 40, 3), np.uint8) for directory in SPLIT}
    context = make_context(create_unrelated_images(others) | blanks, mode)
    assert context.pairs.empty
    assert not run_check(duplicates, context)


def test_a_picture_repeated_many_times_gives_a_pair_per_repeat(make_context):
    small = create_scene(0, shape=(32, 32))
    context = make_context({f"{SPLIT[n % 4]}/{n}.png": small for n in range(300)}, "quick")
    assert len(context.pairs) == 299
    assert len(run_check(duplicates, context)[0].images) == 300


def test_pairs_are_verified_once(make_context, monkeypatch):
    verify, calls = search.verify_pair, []
    monkeypatch.setattr(search, "verify_pair", lambda a, b: calls.append(1) or verify(a, b))
    first = make_context(
        create_unrelated_images(40) | {"test/a/copy.png": scenes.rotate_image(create_scene(0))}
    ).pairs
    cold = len(calls)
    pd.testing.assert_frame_equal(make_context({}).pairs, first)
    assert len(calls) == cold
    assert len(make_context({"test/a/new.png": create_scene(100)}).pairs) == 1
    assert len(calls) - cold < cold / 5


def place_subject(backdrop, seed, size, position=None):
    rng = np.random.default_rng(seed)
    top, left = position or rng.integers(0, np.subtract(backdrop.shape[:2], size))
    image = backdrop.copy()
    image[top : top + size, left : left + size] = create_scene(seed, 30, (64, 64))[:size, :size]
    return image


@pytest.mark.parametrize("mode", ["quick", "default"])
@pytest.mark.parametrize(("size", "position"), [(14, None), (30, (60, 85)), (64, (0, 0))])
def test_only_a_real_copy_matches_on_a_shared_backdrop(make_context, mode, size, position):
    backdrop = create_scene(999, contrast=20)
    images = {
        f"{SPLIT[n % 4]}/{n}.png": place_subject(backdrop, n, size, position) for n in range(12)
    }
    images["test/a/copy.png"] = scenes.recompress_image(images["train/a/0.png"], 80)
    context = make_context(images, mode)
    ((a, b),) = context.pairs[["a", "b"]].to_numpy()
    assert set(context.paths[[a, b]]) == {"train/a/0.png", "test/a/copy.png"}


def test_differently_marked_copies_are_not_a_backdrop(make_context):
    copies = {
        "test/a/text.png": scenes.add_text(create_scene(0)),
        "test/a/tag.png": scenes.add_tag(create_scene(0), 5, 5),
    }
    (finding,) = run_check(duplicates, make_context(create_unrelated_images() | copies))
    assert set(finding.images) == {*copies, "train/a/0.png"}


def test_frames_of_a_fixed_camera_stay_related(make_context):
    backdrop = create_scene(999, contrast=20)
    frames = {
        f"{SPLIT[n % 4]}/{n}.png": place_subject(backdrop, 0, 30, (60, 50 + n)) for n in range(16)
    }
    assert len(np.unique(make_context(frames).units)) == 1


def create_volumes(get_split):
    """Create 15 stacks of 6 slices that are too small to be verified, named at random."""
    images, volume_by_name = {}, {}
    for volume, index in np.ndindex(15, 6):
        keyframes = [create_scene(10 * volume + index + step, 12, (16, 16)) for step in range(3)]
        name = (
            f"{get_split(volume, index)}/{'ab'[volume % 2]}/{hash_values(volume, index)[:12]}x.png"
        )
        images[name], volume_by_name[name] = np.mean(keyframes, axis=0).astype(np.uint8), volume
    return images, volume_by_name


def test_likely_matches_are_suspects_and_split_groups_but_not_units(make_context):
    images, volume_by_name = create_volumes(lambda _, index: "test" if index == 2 else "train")
    context = make_context(images)
    (finding,) = run_check(hidden_groups, context)
    assert (finding.severity, finding.cue) == ("suspect", "likely same subject")
    assert "patient-disjoint" in finding.evidence[-1]
    volumes = pd.Series(context.paths).map(volume_by_name)
    assert (pd.Series(context.groups.split_groups).groupby(volumes).nunique() == 1).mean() > 0.7
    assert np.bincount(context.groups.split_groups).max() <= len(images) / 10
    assert len(np.unique(context.units)) == len(images)


def test_likely_matches_raise_nothing_in_a_split_by_subject(make_context):
    context = make_context(create_volumes(lambda volume, _: ("train", "test")[volume > 9])[0])
    assert (context.pairs["relation"] == "likely_same_subject").any()
    assert not run_check(hidden_groups, context)


def test_without_a_split_likely_matches_are_a_note_that_states_the_limit(make_context):
    images, _ = create_volumes(lambda *_: "all")
    context = make_context({name.removeprefix("all/"): image for name, image in images.items()})
    (finding,) = run_check(hidden_groups, context)
    assert finding.severity == "note"
    assert "patient-disjoint" in finding.evidence[0]


def test_distinct_subjects_have_no_likely_matches(make_context):
    context = make_context(
        {f"{SPLIT[n % 4]}/{n}.png": create_scene(n, 12, (20, 20)) for n in range(90)}
    )
    assert context.pairs.empty
    assert len(np.unique(context.groups.split_groups)) == 90


def test_a_reduced_keypoint_index_is_reported(make_context, monkeypatch):
    context = make_context(create_unrelated_images())
    assert "keypoints" not in hidden_groups.SPEC.run(context).coverage
    monkeypatch.setattr("shortcut.matching.candidates.MAX_INDEXED_KEYPOINTS", 16 * 60)
    assert "strongest 60 of 256 keypoints" in hidden_groups.SPEC.run(context).coverage
