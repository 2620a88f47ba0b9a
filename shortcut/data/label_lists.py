"""Split cells that hold several labels."""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from shortcut.data.load_log import LoadLog

# A Python or JSON list, a PostgreSQL array, a tuple, R's c(...), or Label Studio's choices.
_LIST = re.compile(r"""\{"choices":\s*\[(.*)\]\}|\[(.*)\]|\{(.*)\}|c?\((.*)\)""", re.DOTALL)
_ITEM = re.compile(r""""([^"]*)"|'([^']*)'|([^\s,;][^,;]*)""")


def split_label_lists(
    labels: pd.Series, multilabel: bool | None, has_repeated_files: bool, log: LoadLog
) -> pd.Series:
    """Return `labels` with "|" between the labels of one cell.

    Unless `multilabel` is True, only lists of quoted names are split, since a class name may
    contain any separator.
    """
    cells = [cell for cell in labels.unique() if cell]
    if multilabel is False:
        return labels
    lists = {
        cell: match[match.lastindex or 0] for cell in cells if (match := _LIST.fullmatch(cell))
    }
    is_quoted = any(items.startswith(("'", '"')) for items in lists.values())
    is_index_list = (
        all(cell.startswith("[") and cell.endswith("]") for cell in cells)
        and all(re.fullmatch(r"[\d, ]*", items) for items in lists.values())
        and len({items.count(",") for items in lists.values()}) > 1
    )
    if lists and (is_quoted or is_index_list or (multilabel and len(lists) == len(cells))):
        return labels.replace(
            {cell: "|".join(_parse_items(items)) for cell, items in lists.items()}
        )
    if any("|" in cell for cell in cells):
        return labels
    if not multilabel:
        for separator in ";,":
            if _combines_other_cells(cells, separator):
                log.add_message(
                    f"Labels that contain {separator!r} are read as one class each. If they are "
                    "several labels, give `multilabel=True`"
                )
        return labels
    separator = next((s for s in ";," if any(s in cell for cell in cells)), "")
    if not separator and _shares_words(cells):
        separator = " "
    # With a row per finding, a cell is one class unless it combines other cells.
    if not separator or (has_repeated_files and not _combines_other_cells(cells, separator)):
        return labels
    log.add_message(f"Several labels in a cell are separated by {separator!r}")
    return labels.str.replace(separator, "|", regex=False)


def _parse_items(items: str) -> list[str]:
    if re.fullmatch(r"[\d ]*", items):  # NumPy prints an array without commas
        return items.split()
    return ["".join(groups).strip() for groups in _ITEM.findall(items)]


def _combines_other_cells(cells: Sequence[str], separator: str) -> bool:
    """Return whether the parts of some cell all occur as cells of their own."""
    known = set(cells)
    return any(
        separator in cell and {part.strip() for part in cell.split(separator)} <= known
        for cell in cells
    )


def _shares_words(cells: Sequence[str]) -> bool:
    word_counts = Counter(word for cell in cells for word in set(cell.split()))
    return max(word_counts.values(), default=0) > 1
