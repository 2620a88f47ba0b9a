"""Find the images that two audits share, although a repair may have renamed or edited them."""

import json
from itertools import product
from pathlib import Path

import pandas as pd

CHANGE_LOG = "changes.log"


def match_images(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Return the index labels `before` and `after` of each shared image, one to one.

    Both tables have the columns `digest`, `original` and `path`. Images are matched by digest,
    then by their path before a repair, and then by path. `is_identical` marks the first kind.
    """
    matches = []
    for keys in [("digest", "digest"), *product(("original", "path"), repeat=2)]:
        left, right = (
            pd.DataFrame({name: table.index, "key": table[key].to_numpy()})
            .query("key != ''")
            .assign(occurrence=lambda rows: rows.groupby("key").cumcount())
            for name, table, key in zip(("before", "after"), (before, after), keys, strict=True)
        )
        pairs = left.merge(right, on=["key", "occurrence"])[["before", "after"]]
        matches.append(pairs.assign(is_identical="digest" in keys))
        before, after = before.drop(pairs["before"]), after.drop(pairs["after"])
    return pd.concat(matches, ignore_index=True)


def read_original_paths(root: Path) -> dict[str, str]:
    """Map each path in a repaired dataset to its original. Any other dataset gives {}."""
    path = root / CHANGE_LOG
    if not path.is_file():
        return {}
    try:
        entries = map(json.loads, path.read_bytes().splitlines())
        return {entry["path"]: entry["original"] for entry in entries if "path" in entry}
    except (ValueError, KeyError, TypeError):  # The user's own file of that name.
        return {}
