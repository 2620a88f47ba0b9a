"""Create findings from pairs of related images."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut.context import AuditContext
from shortcut.groups.resolution import find_mixed_groups
from shortcut.matching.edges import TRANSITIVE_EDIT
from shortcut.schema import Effect, Gallery, RowFinding
from shortcut.stats.metrics import estimate_proportion
from shortcut.utils.graphs import find_connected_components
from shortcut.visualization.galleries import create_tile, select_evenly


def group_pairs(context: AuditContext, pairs: pd.DataFrame) -> np.ndarray:
    """Return each image's connected component in `pairs`, or -1 if it is in no pair."""
    rows = np.arange(len(context.data))
    groups = find_connected_components(rows, pairs=pairs[["a", "b"]].to_numpy())
    return np.where(np.bincount(groups)[groups] > 1, groups, -1)


def select_crossing_pairs(pairs: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
    """Return the pairs whose images have different `values`, neither of them ""."""
    first, second = values[pairs["a"]], values[pairs["b"]]
    return pairs[(first != second) & (first != "") & (second != "")]


def create_pair_gallery(
    context: AuditContext, title: str, pairs: pd.DataFrame, values: np.ndarray
) -> Gallery:
    """Return example pairs of different groups by score, preferring those whose `values` differ."""
    groups, verified = group_pairs(context, pairs), pairs[pairs["edit"] != TRANSITIVE_EDIT]
    choices = (*(select_crossing_pairs(p, values) for p in (verified, pairs)), verified, pairs)
    pairs = next(filter(len, choices)).sort_values("score", ascending=False)
    pairs = pairs[~pd.Index(groups[pairs["a"]]).duplicated()]
    tiles = []
    for a, b, edit in pairs.iloc[select_evenly(len(pairs))][["a", "b", "edit"]].to_numpy():
        caption = edit if values[a] == values[b] else f"{values[a]} and {values[b]}: {edit}"
        tile = create_tile(context, a, caption, [context.store.load_image(row) for row in (a, b)])
        label, split = (
            "|".join(filter(None, dict.fromkeys(column[[a, b]])))
            for column in (context.data.images["label"].to_numpy(), context.splits)
        )
        path = " and ".join(context.paths[[a, b]])
        tiles.append(replace(tile, path=path, label=label, split=split))
    return Gallery(title, tuple(tiles))


def create_crossing_finding(
    context: AuditContext, pairs: pd.DataFrame, *, cue: str, title: str, fault: str, remedy: str
) -> RowFinding | None:
    """Return a leak for the groups of `pairs` that are in two splits. `fault` ends its summary."""
    splits, groups = context.splits, group_pairs(context, pairs)
    mask = find_mixed_groups(groups, splits)
    if not mask.any():
        return None
    names = sorted(set(splits[mask]), key=lambda name: (name == "train", name != "test", name))
    counts = [
        f"{(mask & (splits == name)).sum():,} of the {(splits == name).sum():,} {name} images"
        for name in names
    ]
    is_held_out = splits == names[0]
    affected_count = (mask & is_held_out).sum()
    pairs = pairs[np.isin(groups[pairs["a"]], groups[mask])]
    return RowFinding(
        cue=cue,
        severity="leak",
        title=title,
        summary=f"{counts[0]} {'has' if affected_count == 1 else 'have'} {fault}.",
        remedy=remedy,
        effect=Effect(
            f"the fraction of {names[0]} images that have {fault}",
            estimate_proportion(
                affected_count / is_held_out.sum(), context.count_units(is_held_out)
            ),
        ),
        evidence=(
            f"In all, this concerns {', '.join(counts)}.",
            *_describe_differing_ids(context, pairs),
        ),
        exhibits=(create_pair_gallery(context, "Across the split", pairs, splits),),
        mask=mask,
        levels=groups,
    )


def _describe_differing_ids(context: AuditContext, pairs: pd.DataFrame) -> list[str]:
    ids = context.data.export_groups().to_numpy()
    first, second = (context.groups.patients[pairs[end]] for end in "ab")
    differing = pairs[(first != second) & (first >= 0) & (second >= 0)]
    if differing.empty:
        return []
    a, b = differing["a"].iat[0], differing["b"].iat[0]
    return [
        f"The patient IDs differ in {len(differing):,} of these pairs, as with {ids[a]} and "
        f"{ids[b]}, so splitting by ID alone does not keep them together."
    ]
