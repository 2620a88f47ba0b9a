"""Read a split from boolean columns, such as fastai's `is_valid`."""

import pandas as pd

from shortcut.data.columns import normalize_column_name, split_words
from shortcut.data.directories import parse_split_name
from shortcut.utils.identifiers import normalize_id

_FILLER_WORDS = {"is", "in", "for", "use", "set", "split", "image", "data", "flag"}
_BOOLEANS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", ""), False),
}


def find_split_flags(dataframe: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return, as booleans, those of the columns `names` that mark the members of a split."""
    flags = {}
    for name in filter(_parse_flag_name, names):
        values = {cell: _BOOLEANS.get(normalize_id(cell)) for cell in dataframe[name].unique()}
        if None not in values.values():
            flags[name] = dataframe[name].map(values)
    return pd.DataFrame(flags, dataframe.index, dtype=bool)


def is_unambiguous_split(flags: pd.DataFrame) -> bool:
    """Return whether `flags` must be a split: `test` may be a result, and `is_valid` a quality."""
    if flags.shape[1] != 1:
        return bool(flags.sum(axis=1).max() == 1)
    name, fraction = flags.columns[0], flags.iloc[:, 0].mean()
    if _parse_flag_name(name) == "train":
        return bool(0 < fraction < 1)
    return bool(0 < fraction <= 0.5) and normalize_column_name(name) not in ("test", "valid")


def convert_flags(flags: pd.DataFrame, layout_splits: pd.Series) -> pd.Series:
    """Return the marked splits. Unmarked rows keep `layout_splits`, or are the remaining split."""
    marked_splits = {name: _parse_flag_name(name) for name in flags}
    remainder = next((s for s in ("train", "test") if s not in marked_splits.values()), "")
    splits = layout_splits.mask(layout_splits.isin(["", *marked_splits.values()]), remainder)
    for name, split in marked_splits.items():
        splits = splits.mask(flags[name], split)
    return splits


def _parse_flag_name(name: str) -> str:
    words = [word for word in split_words(name).split() if word not in _FILLER_WORDS]
    return parse_split_name("".join(words), {})
