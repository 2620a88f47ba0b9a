"""Find runs of frames or slices that are numbered consecutively in their file names."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut.groups.name_fields import get_stem
from shortcut.groups.similarity import SimilarityTest
from shortcut.matching.clustering import merge_groups

FRAME_TERMS = "frame|frm|slice"
MIN_PAIR_COUNT, MIN_NEAR_FRACTION, MIN_NEAR_RANK = 20, 0.5, 0.95
"""Unrelated neighbors have a rank this high under 1 time in 10, and 10 of 20 under 1 in 100,000."""
MIN_LINK_RANK = 0.85
"""A sequence is cut between neighbors that are less similar."""
RANK_WEIGHT = 50
MAX_GAP_FACTOR = 5
"""Numbers are consecutive if they differ by at most this multiple of the median difference."""

_LAST_NUMBER = re.compile(r"(.*?)(\d{1,15})(\D*)")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True, eq=False)
class Sequences:
    """A code per image (-1 if it is in no sequence), and whether its name says `frame`."""

    codes: np.ndarray
    named_mask: np.ndarray


def find_sequences(test: SimilarityTest, row_mask: np.ndarray, max_size: int) -> Sequences:
    """Chain the rows in `row_mask`. A run longer than `max_size` is cut at its weakest links."""
    images = _parse_numbers(test.paths)
    named_mask = images["template"].str.contains(FRAME_TERMS, case=False).to_numpy()
    images = images[row_mask & (images["number"] >= 0)].sort_values(["template", "number"])
    templates = images.groupby("template")
    gaps = templates["number"].diff()
    typical_gaps = gaps.where(gaps > 0).groupby(images["template"]).transform("median")
    ends = np.flatnonzero(gaps <= MAX_GAP_FACTOR * typical_gaps)
    pairs = images.index.to_numpy()[np.column_stack([ends - 1, ends])]

    # A large template is its own reference. Small ones are tested together.
    pools = np.full(len(row_mask), -1)
    is_large = templates["number"].transform("size") > 2 * MIN_PAIR_COUNT
    pools[images.index] = (templates.ngroup() + 1) * is_large
    ranks = test.rank_pairs(pairs, pools, np.arange(len(pools)))["layout"]
    is_step = gaps.to_numpy()[ends] > 0
    is_near = (ranks >= MIN_NEAR_RANK).astype(float).where(is_step & ranks.notna())
    by_pool = is_near.groupby(pools[pairs[:, 1]])
    is_confirmed = (by_pool.transform("count") >= MIN_PAIR_COUNT) & (
        by_pool.transform("mean") >= MIN_NEAR_FRACTION
    )
    ranks = ranks.where(is_step, 1.0)
    is_link = is_confirmed & (ranks >= MIN_LINK_RANK)
    weights = np.exp(RANK_WEIGHT * ranks[is_link].to_numpy())
    runs = merge_groups(np.arange(len(pools)), pairs[is_link], weights, 0, max_size)
    has_links = np.bincount(runs) > 1
    return Sequences(np.where(has_links, has_links.cumsum() - 1, -1)[runs], named_mask)


def _parse_numbers(paths: np.ndarray) -> pd.DataFrame:
    """Return each name's last `number` (-1 if none), and the `template` around it."""
    stems = pd.Series([_UUID.sub("", get_stem(path)) for path in paths])
    directories = pd.Series([path.rpartition("/")[0] for path in paths])
    matches = list(map(_LAST_NUMBER.fullmatch, stems))
    templates = pd.Series([f"{match[1]}/{match[3]}" if match else "" for match in matches])
    is_reused = directories.groupby(stems).transform("nunique") > 1
    restarts_per_directory = is_reused.groupby(templates).transform("mean") > 0.5
    return pd.DataFrame(
        {
            "template": templates.mask(restarts_per_directory, directories + "/" + templates),
            "number": [int(match[2]) if match else -1 for match in matches],
        }
    )
