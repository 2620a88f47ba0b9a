"""The relations between images that a split keeps together, and what they leave open."""

from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.io.tables import read_table
from shortcut.utils.graphs import create_edges_from_codes
from shortcut.utils.identifiers import encode_ids

type RelatedPairs = np.ndarray | pd.DataFrame | str | Path

LIKELY_RELATION = "likely_same_subject"
"""Unverified. Such pairs are kept together only where that excludes no image."""
INFERRED_ID_RELATION = "inferred_id"
"""An undeclared ID that the images confirm. The pair's `edit` is the option that declares it."""


def create_group_pairs(paths: np.ndarray, codes: np.ndarray, relation: str) -> pd.DataFrame:
    """Return the paths `a` and `b` of pairs that connect the rows of each code except -1."""
    edges = create_edges_from_codes(codes)
    a, b = paths[edges[edges[:, 0] != edges[:, 1]].T]
    return pd.DataFrame({"a": a, "b": b, "relation": relation})


def _read_related_pairs(path: Path) -> pd.DataFrame:
    """Read a table of pairs, or an audit directory's pairs and the groups of its `unit` column."""
    if not path.is_dir():
        return read_table(path)
    pairs = read_table(path / "pairs.csv")
    images = read_table(path / "images.csv") if (path / "images.csv").is_file() else pd.DataFrame()
    if "unit" not in images:
        return pairs
    units = create_group_pairs(
        images["path"].to_numpy(), encode_ids(images["unit"]), LIKELY_RELATION
    )
    return pd.concat([pairs, units], ignore_index=True)


def resolve_relations(
    related: RelatedPairs | None, *, keep_likely: bool
) -> pd.DataFrame | np.ndarray | None:
    """Read `related` if it is a path, and drop its unverified pairs unless `keep_likely`."""
    pairs = _read_related_pairs(Path(related)) if isinstance(related, str | Path) else related
    if isinstance(pairs, pd.DataFrame) and "relation" in pairs and not keep_likely:
        return pairs[pairs["relation"] != LIKELY_RELATION]
    return pairs


def describe_unidentified_split(pairs: pd.DataFrame | np.ndarray | None) -> str:
    """Return the warning for a split of data that has no patient IDs."""
    relations = set(pairs.get("relation", ())) if isinstance(pairs, pd.DataFrame) else set()
    if isinstance(pairs, pd.DataFrame) and INFERRED_ID_RELATION in relations:
        option = pairs.loc[pairs["relation"] == INFERRED_ID_RELATION, "edit"].iat[0]
        return (
            f"There are no patient IDs, but the images confirm the IDs of {option}, so those were "
            "kept together. If they are the patients, declare them."
        )
    cause = "so one patient's images may be in two splits"
    if relations & {"same_subject", LIKELY_RELATION}:
        cause = (
            "and the images include sequences or repeat visits. Similar images were kept together, "
            "but matching misses some, so this split cannot be called patient-disjoint"
        )
    return f"There are no patient IDs, {cause}. If you have IDs, pass `group=` or `group_pattern=`."
