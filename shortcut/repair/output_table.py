"""The images.csv of a repaired dataset."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shortcut.data.annotations.subjects import has_annotations
from shortcut.data.columns import SUPERSEDED_PREFIX
from shortcut.data.frames import INFERRED_GROUP_PREFIX
from shortcut.data.roles import SUBGROUP_COLUMN, WEIGHT_COLUMN
from shortcut.io.formats import split_frame_name
from shortcut.repair.planning import RepairPlan
from shortcut.utils.identifiers import encode_ids


def create_output_table(plan: RepairPlan, paths: Sequence[str]) -> pd.DataFrame:
    """Return a row per file, or per row of the user's table, for the kept images at `paths`."""
    audited, rows = plan.audited, plan.selection.rows
    table = _create_role_columns(plan).iloc[rows].assign(path=paths)
    # A file with one label is named whole, so that its frames that were not sampled are kept too.
    files = pd.Series([split_frame_name(path)[0] for path in paths], rows)
    is_uniform = table.get("label", files).groupby(files).transform("nunique") == 1
    table["path"] = files.where(is_uniform, table["path"])
    table = table.drop_duplicates("path")

    user_table = _get_user_columns(plan).loc[table.index]
    table = table.loc[user_table.index].reset_index(drop=True)
    user_table = user_table.reset_index(drop=True)
    superseded = {
        name for role, names in audited.data.roles.items() if role != "group" for name in names
    }
    for name, values in user_table.items():
        new_name = str(name)
        if name in table and table[name].astype(str).equals(values.astype(str)):
            continue
        while new_name.casefold() in {*map(str.casefold, table)} or new_name in superseded:
            new_name = SUPERSEDED_PREFIX + new_name
        table[new_name] = values
    return table


def _create_role_columns(plan: RepairPlan) -> pd.DataFrame:
    audited, balancing = plan.audited, plan.balancing
    data, properties = audited.data, audited.report.images
    table = data.images[["path"]].copy()
    if data.classes and not has_annotations(data):
        table["label"] = data.export_labels()
    table = table.assign(group=_name_groups(plan), split=plan.selection.splits)
    if balancing.weights is not None:
        table[WEIGHT_COLUMN] = balancing.weights.round(6)
    if balancing.subgroups is not None:
        table[SUBGROUP_COLUMN] = balancing.subgroups
    for name in ("time", "outcome_time"):
        if data.images[name].notna().any():
            table[name] = data.images[name]
    # New files and names lose the cues in the old ones, which a later audit must still test.
    for finding in plan.remaining:
        if finding.kind == "capture_time" and audited.get_property("capture_time").ne("").any():
            table["time"] = properties["capture_time"]
        elif finding.kind == "acquisition" and plan.encoding.rewrite_mask.any():
            table = table.assign(**properties.filter([finding.cue]))
    return table


def _name_groups(plan: RepairPlan) -> pd.Series:
    """Name each group after its first patient ID, or else number it."""
    ids, groups = plan.audited.declared_ids, plan.audited.groups
    first_ids = ids.where(encode_ids(ids) >= 0).groupby(groups).transform("first")
    return first_ids.fillna(pd.Series([f"{INFERRED_GROUP_PREFIX}{group}" for group in groups]))


def _get_user_columns(plan: RepairPlan) -> pd.DataFrame:
    """Return the user's columns, indexed by audited row. Repeated rows repeat the index."""
    data = plan.audited.data
    table = data.columns if data.metadata is None else data.metadata
    if data.repeated_rows is None:
        return table
    rows = pd.Series(np.arange(len(data)), plan.audited.files).groupby(level=0).first()
    repeated = data.repeated_rows[data.repeated_rows.index.isin(rows.index)]
    repeated = repeated.set_axis(rows[repeated.index].to_numpy())
    return pd.concat([table.drop(index=repeated.index), repeated]).fillna("")
