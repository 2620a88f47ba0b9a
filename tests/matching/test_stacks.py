import numpy as np
from scipy.ndimage import zoom

from shortcut.io.image_file import sample_frame_indices
from shortcut.matching.fingerprint import compute_fingerprint
from shortcut.matching.stacks import find_resampled_stacks
from tests.io.builders import make_volume

VOLUMES = [make_volume(seed, 30) for seed in range(8)]


def find_matching_files(volumes):
    paths, fingerprints = [], []
    for number, volume in enumerate(volumes):
        for index in sample_frame_indices(len(volume), 8):
            paths.append(f"{number}.nii#{index}")
            fingerprints.append(compute_fingerprint(np.dstack([volume[index]] * 3)))
    edges = find_resampled_stacks(paths, np.array(fingerprints))
    assert (edges["a"] % 8 == edges["b"] % 8).all()
    return set(zip(edges["a"] // 8, edges["b"] // 8, strict=True))


def test_only_the_resampled_volume_matches():
    assert find_matching_files([*VOLUMES, zoom(VOLUMES[2], 0.7, order=1)]) == {(2, 8)}


def test_registered_scans_are_not_copies():
    template = make_volume(99, 30)
    scans = [(0.85 * template + 0.15 * volume).astype(np.uint8) for volume in VOLUMES]
    assert find_matching_files([*scans, scans[0]]) == {(0, 8)}


def test_videos_of_one_static_scene_are_not_copies():
    videos = np.repeat([[VOLUMES[0][0]]] * 3, 30, axis=1)
    videos[0, :, :12, :12], videos[1, :, :12, :12] = (v[:, :12, :12] for v in VOLUMES[1:3])
    assert find_matching_files([*videos, videos[2]]) == set()


def test_still_images_give_no_edges():
    assert find_resampled_stacks(["a.png", "b.png"], np.zeros((2, 32, 32), np.uint8)).empty
