"""Separate copies from different subjects in front of one backdrop.

One pair cannot decide this: a small subject changes as few pixels as an added tag. The graph can,
because a backdrop has many variants that all differ locally, while an edited image has few, and
consecutive video frames differ by small steps.
"""

__lazy_modules__ = ["scipy.cluster.hierarchy"]

from collections.abc import Callable

import cv2
import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from shortcut.matching.aligned_pair import AlignedPair
from shortcut.matching.keypoints import DETECTION_SIZE
from shortcut.utils.graphs import find_connected_components

MAX_CAMERA_SHIFT = 0.1
"""The largest displacement of a corner between views of a fixed camera, relative to the size."""
MIN_STATIC_CORRELATION, MAX_REPLACED_CORRELATION = 0.85, 0.5
MIN_STATIC_FRACTION = 0.2
MIN_CELL_ENERGY = 0.03
REFERENCE_CONTRAST, MIN_CONTRAST = 55, 20
"""Changes are in gray levels of an image with the standard deviation `REFERENCE_CONTRAST`."""
FLOW_WINDOW, LIGHTING_WINDOW, CHANGE_WINDOW = 11, (41, 41), (5, 5)
MAX_COPY_CHANGE = 6
"""Retakes of one chess position mostly measure under 4, and a pawn replaced by a rook 10."""
MIN_SUBJECT_CHANGE = 15
"""The median change between neighboring variants of a backdrop. One video measured 10."""
MIN_VARIANT_COUNT = 5
MAX_BACKDROP_COUNT, MIN_BACKDROP_SIZE, MIN_BACKDROP_FRACTION = 5, 20, 0.1
LINKING_ROUNDS = 2
SCENE_EDIT = "same scene"


def is_camera_fixed(source: np.ndarray, target: np.ndarray, affine: np.ndarray) -> bool:
    """Return whether `affine` maps the corners of `source` close to those of `target`."""
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    mapped = (corners * source.shape[::-1]) @ affine[:, :2].T + affine[:, 2]
    return bool(np.abs(mapped / target.shape[::-1] - corners).max() <= MAX_CAMERA_SHIFT)


def has_static_texture(pair: AlignedPair) -> bool:
    """Return whether part of the texture is identical, and most of the remainder is replaced."""
    cells = pair.cells
    correlations = cells.dot_product / np.sqrt(cells.reference_energy * cells.warped_energy + 1e-6)
    is_textured = np.minimum(cells.reference_energy, cells.warped_energy) > MIN_CELL_ENERGY
    correlations = correlations[is_textured & (cells.weights > 0)]
    static_count = (correlations > MIN_STATIC_CORRELATION).sum()
    # In adjacent slices and ultrasound frames, most cells are neither identical nor replaced.
    similar_count = (correlations > MAX_REPLACED_CORRELATION).sum() - static_count
    return bool(static_count > max(MIN_STATIC_FRACTION * len(correlations), 1.5 * similar_count))


def measure_local_change(source: np.ndarray, target: np.ndarray, affine: np.ndarray) -> float:
    """Return the largest local difference that lighting and small motions do not explain."""
    if not (pair := AlignedPair.from_affine(source, target, affine, DETECTION_SIZE)):
        return 0.0
    pair, valid_mask = pair.warp_by_flow(FLOW_WINDOW), pair.coverage > 0
    a, b = (
        cv2.GaussianBlur(gray, (0, 0), 0.8) * float(REFERENCE_CONTRAST / contrast)
        for gray in (pair.reference, pair.warped)
        for contrast in [max(gray[valid_mask].std(), MIN_CONTRAST)]
    )
    b += cv2.blur((a - b) * pair.coverage, LIGHTING_WINDOW) / (
        cv2.blur(pair.coverage, LIGHTING_WINDOW) + 1e-6
    )
    # The distance from the other image's 3 x 3 range is insensitive to resampling.
    distances = [
        np.maximum(first - cv2.dilate(second, None), cv2.erode(second, None) - first)
        for first, second in ((a, b), (b, a))
    ]
    interior = cv2.erode(pair.coverage, None, iterations=3, borderValue=0)
    return float(cv2.blur(np.maximum(*distances).clip(0) * interior, CHANGE_WINDOW).max())


def remove_backdrop_edges(
    edges: pd.DataFrame,
    image_count: int,
    compare_neighbors: Callable[[np.ndarray, np.ndarray], pd.DataFrame],
) -> pd.DataFrame:
    """Drop the `edges` (a, b and the fields of MatchResult) that only a backdrop explains.

    If each scene is one of many, it identifies a recording or a location. Its edges are then kept,
    but not as copies.

    `compare_neighbors(queries, database)` returns such edges from each query row to its nearest
    database rows. They connect the parts of a backdrop that the proposals left apart.
    """
    links = edges[edges["fixed_view"]]
    for _ in range(LINKING_ROUNDS):
        scenes = _find_components(links, image_count)
        changed_scenes = np.unique(scenes[links.loc[links["change"] > MAX_COPY_CHANGE, "a"]])
        representatives = np.unique(scenes, return_index=True)[1]
        if len(changed_scenes):
            new_edges = compare_neighbors(representatives[changed_scenes], representatives)
            links = pd.concat([links, new_edges[new_edges["fixed_view"]]])
    scenes = _find_components(links, image_count)
    varied_scenes = _select_varied_scenes(links, scenes)
    in_scene = np.isin(scenes, varied_scenes)
    is_unchanged = edges["copy"] & (edges["change"] <= MAX_COPY_CHANGE)
    is_varied = (in_scene[edges["a"]] | in_scene[edges["b"]]) & ~is_unchanged
    if _are_backdrops(np.bincount(scenes)[varied_scenes], image_count):
        return edges[~is_varied]
    is_varied &= edges["fixed_view"]
    return edges.assign(
        copy=edges["copy"] & ~is_varied, edit=edges["edit"].mask(is_varied, SCENE_EDIT)
    )


def _are_backdrops(scene_sizes: np.ndarray, image_count: int) -> bool:
    """Return whether a few large scenes dominate, rather than many recordings or locations."""
    largest = np.sort(scene_sizes)[-MAX_BACKDROP_COUNT:]
    min_size = min(MIN_BACKDROP_SIZE, MIN_BACKDROP_FRACTION * image_count)
    return bool(largest.max(initial=0) >= min_size and largest.sum() > scene_sizes.sum() / 2)


def _find_components(edges: pd.DataFrame, image_count: int) -> np.ndarray:
    return find_connected_components(np.arange(image_count), pairs=edges[["a", "b"]].to_numpy())


def _select_varied_scenes(links: pd.DataFrame, scenes: np.ndarray) -> np.ndarray:
    """Return the codes in `scenes` whose minimum spanning tree has many large changes."""
    links, forest = links.sort_values("change"), DisjointSet(range(len(scenes)))
    tree = links.loc[[forest.merge(a, b) for a, b in links[["a", "b"]].to_numpy().tolist()]]
    steps = tree[tree["change"] > MAX_COPY_CHANGE]
    changes = steps["change"].groupby(scenes[steps["a"]]).agg(["size", "median"])
    has_many_variants = changes["size"] + 1 >= MIN_VARIANT_COUNT
    return changes.index[has_many_variants & (changes["median"] >= MIN_SUBJECT_CHANGE)].to_numpy()
