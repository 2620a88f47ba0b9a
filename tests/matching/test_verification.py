import cv2
import numpy as np
import pytest

from shortcut.matching.fingerprint import compute_fingerprint
from shortcut.matching.keypoints import MIRROR_SIGNS, extract_keypoints, unpack_keypoints
from shortcut.matching.verification import MIN_RELATED_AGREEMENT, MatchInput, verify_pair
from tests.matching import scenes
from tests.matching.scenes import create_scene


def create_input(image, quick):
    image = np.ascontiguousarray(image)
    keypoints = None if quick else extract_keypoints([image])[0]
    return MatchInput(image.copy, image.shape[1::-1], compute_fingerprint(image), keypoints)


def verify_images(source, target, quick=False):
    return verify_pair(create_input(source, quick), create_input(target, quick))


WHOLE_IMAGE_EDITS = [
    ("recompressed", lambda image: scenes.recompress_image(image, 70)),
    ("resized", lambda image: cv2.resize(image, (120, 90), interpolation=cv2.INTER_AREA)),
    ("mirrored", np.fliplr),
    ("mirrored", np.flipud),
    ("turned", np.rot90),
    ("mirrored, turned", lambda image: image.transpose(1, 0, 2)),
    ("recoloured", lambda image: (image * [0.7, 0.9, 1.1]).astype(np.uint8)),
]
KEYPOINT_EDITS = [
    ("tilted 20°", scenes.rotate_image),
    ("cropped", lambda image: image[10:100, 60:180]),
    ("marked", scenes.add_text),
    ("mirrored, cropped", lambda image: scenes.recompress_image(image[20:, :30:-1], 70)),
]


@pytest.mark.parametrize(("expected_edit", "apply_edit"), WHOLE_IMAGE_EDITS + KEYPOINT_EDITS)
def test_copy_is_detected_with_its_edit_in_either_order(expected_edit, apply_edit):
    original, copy = create_scene(1), apply_edit(create_scene(1))
    assert (
        verify_images(original, copy)[1:3]
        == verify_images(copy, original)[1:3]
        == (True, expected_edit)
    )


@pytest.mark.parametrize(("expected_edit", "apply_edit"), WHOLE_IMAGE_EDITS)
def test_whole_image_copy_is_detected_without_keypoints(expected_edit, apply_edit):
    assert verify_images(create_scene(2), apply_edit(create_scene(2)), quick=True)[1:3] == (
        True,
        expected_edit,
    )


@pytest.mark.parametrize("seed", range(4))
def test_second_view_is_related_but_not_a_copy(seed):
    result = verify_images(
        create_scene(seed), scenes.simulate_second_view(create_scene(seed), seed)
    )
    assert result.score > 2 * MIN_RELATED_AGREEMENT
    assert not result.copy


OVERLAYS = [
    scenes.add_text,
    scenes.add_ruler,
    scenes.add_tag,
    scenes.add_border_with_text,
    scenes.add_static_background,
]


@pytest.mark.parametrize("add_overlay", [np.copy, *OVERLAYS])
def test_shared_overlay_alone_does_not_match(add_overlay):
    for seed in range(4):
        assert (
            verify_images(
                add_overlay(create_scene(seed)), add_overlay(create_scene(seed + 10))
            ).score
            < MIN_RELATED_AGREEMENT
        )


def test_translated_tag_alone_does_not_match():
    assert (
        verify_images(
            scenes.add_tag(create_scene(1)), scenes.add_tag(create_scene(2), 60, 70)
        ).score
        < MIN_RELATED_AGREEMENT
    )


@pytest.mark.parametrize("add_overlay", OVERLAYS)
def test_copy_is_detected_despite_overlay(add_overlay):
    assert verify_images(
        add_overlay(create_scene(3)), scenes.recompress_image(add_overlay(create_scene(3)), 70)
    ).copy


def test_adjacent_video_frames_match_despite_static_text():
    panorama = create_scene(4, shape=(150, 240))
    assert (
        verify_images(
            scenes.add_border_with_text(panorama[:, :200]),
            scenes.add_border_with_text(panorama[:, 6:206]),
        ).score
        > MIN_RELATED_AGREEMENT
    )


def test_mirroring_only_changes_descriptor_signs():
    image = create_scene(5, shape=(225, 225))
    original, mirrored = (
        unpack_keypoints(packed)[1] for packed in extract_keypoints([image, image[:, ::-1].copy()])
    )
    similarities = (
        (original.descriptors * MIRROR_SIGNS) @ mirrored.descriptors.T.astype(float) / 127**2
    )
    assert np.median(similarities.max(axis=1)) > 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1), (2, 512), (512, 9), (16, 16), (28, 28)])
def test_degenerate_shapes_do_not_match_unrelated_images(shape):
    first, second = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
    assert verify_images(first, second).score < MIN_RELATED_AGREEMENT
    assert verify_images(first, create_scene(0)).score < MIN_RELATED_AGREEMENT
