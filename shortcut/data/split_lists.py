"""Read the text files that list the images of each split, and reconcile files of several splits."""

import re
from pathlib import Path

import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import FILE, LIST_LABEL, LIST_SPLIT
from shortcut.data.directories import find_split_in_name
from shortcut.data.file_index import FileIndex
from shortcut.data.load_log import LoadLog
from shortcut.exceptions import InputError
from shortcut.io.formats import IMAGE_SUFFIXES, remove_image_suffix
from shortcut.io.tables import read_text
from shortcut.utils.text import format_examples

_SEPARATOR = r"""["']?[\s,;|]+["']?"""
_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_PATH_AND_REST = re.compile(rf"(.*?\.(?:{_SUFFIX}))(?:{_SEPARATOR}(.*))?", re.IGNORECASE)

type ListEntries = dict[str, str]  # the text beside each name


def read_split_lists(
    root: Path, list_files: list[str], index: FileIndex, options: DataOptions, log: LoadLog
) -> pd.DataFrame:
    """Return the `FILE`, `LIST_SPLIT` and `LIST_LABEL` of each image in a split list.

    The lists are `options.split_lists` or else those of `list_files` that name images.
    """
    lists = [
        (split, path.name, _read_entries(path, index))
        for split, path in options.split_lists.items()
    ] or _discover_lists(root, list_files, index, log)
    parts = []
    missing_files: dict[str, str] = {}
    for split, name, entries in lists:
        files = index.match_files(entries, name)
        if not files:
            raise InputError(f"No line of {name} names an image, such as {index.paths[0]}.")
        # An unmatched first line without a digit or a suffix is a header.
        header = {entry for entry in list(entries)[:1] if not re.search(r"[\d.]", entry)}
        missing_files |= {n: split for n in entries if n not in files and n not in header}
        labels = [entries[entry] for entry in files]
        part = pd.DataFrame({FILE: list(files.values()), LIST_SPLIT: split, LIST_LABEL: labels})
        parts.append((name, part))
    if not parts:
        return pd.DataFrame()
    log.add_count("Lines of the split lists that name no file", missing_files)
    if missing_files and log.rows_without_file.empty:  # a table would list the same files again
        log.rows_without_file = pd.DataFrame(missing_files.items(), columns=[FILE, LIST_SPLIT])
    rows = concatenate_parts(parts, LIST_SPLIT, "" if options.split_lists else "`split_lists=`")
    if rows.groupby(FILE)[LIST_LABEL].nunique().gt(1).any():  # a list per class, as in Pascal VOC
        rows[LIST_LABEL] = ""
    return rows.drop_duplicates([FILE, LIST_SPLIT])


def concatenate_parts(
    parts: list[tuple[str, pd.DataFrame]], split_column: str, option: str
) -> pd.DataFrame:
    """Concatenate named tables or lists, each of which may hold one split.

    A part that combines splits, such as `trainval` or `all`, adds only the files that those
    splits' own parts lack. If `option` is not "", parts that belong to different folds raise an
    InputError that names it.
    """
    if len(parts) == 1:
        return parts[0][1]
    names = [name for name, _ in parts]
    rows = pd.concat([part for _, part in parts], keys=range(len(parts))).fillna("")
    files = pd.Series(pd.factorize(rows[FILE])[0], rows.index)  # `isin` is slow on Arrow strings
    splits = rows.get(split_column, pd.Series("", rows.index))
    part_numbers = rows.index.get_level_values(0)
    trainval_parts = [number for number, name in enumerate(names) if _is_trainval(name)]
    trainval_mask = part_numbers.isin(trainval_parts) & (splits == "train")
    train_or_val_files = files[~trainval_mask & splits.isin(["train", "val"])]
    keep_mask = ~(trainval_mask & files.isin(train_or_val_files))
    keep_mask &= (splits != "") | ~files.isin(files[splits != ""])
    rows, files, splits = rows[keep_mask], files[keep_mask], splits[keep_mask]
    held_out_files = files[splits.isin(["val", "test"])].drop_duplicates()
    parts_per_split = pd.Series(part_numbers[keep_mask], rows.index).groupby(splits).nunique()
    # One pair of parts that overlaps is a leak to report. Several pairs that mostly do are folds.
    has_folds = held_out_files.isin(files[splits == "train"]).mean() > 0.5
    if option and has_folds and parts_per_split.max() > 1:
        raise InputError(
            f"{format_examples(names, 4)} put the same images in different splits, as the folds "
            f"of a cross-validation do. Name the files of one fold with {option}."
        )
    return rows.reset_index(drop=True)


def _is_trainval(name: str) -> bool:
    return bool(re.search(r"train[\W_]*val[^/]*$", name, re.IGNORECASE))


def _discover_lists(
    root: Path, list_files: list[str], index: FileIndex, log: LoadLog
) -> list[tuple[str, str, ListEntries]]:
    """Return the split, name and entries of each list, if the lists cover several splits."""
    lists = []
    for file in list_files:
        # `test_1.txt` beside the image `test_1.jpg` is an annotation.
        if not index.count_matching_names([file.removesuffix(".txt")]):
            entries = _read_entries(root / file, index)
            if index.count_matching_names(entries):
                lists.append((find_split_in_name(file.rpartition("/")[2]), file, entries))
    if len({split for split, _, _ in lists}) > 1:
        return lists
    for _, file, _ in lists[:1]:
        log.add_message(f"Not used: {file}, which lists only one split. Name it in `split_lists=`")
    return []


def _read_entries(path: Path, index: FileIndex) -> ListEntries:
    try:
        lines = read_text(path).splitlines()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the split list {path}: {error}.") from error
    lines = [line.strip().strip("\"'") for line in lines]
    return dict(_parse_line(line, index) for line in lines if line and not line.startswith("# "))


def _parse_line(line: str, index: FileIndex) -> tuple[str, str]:
    """Return the name in `line` and the label before or after it. Names may contain spaces."""
    match = _PATH_AND_REST.fullmatch(line)
    name, label = (match[1], match[2] or "") if match else (line, "")
    if not index.count_matching_names([name]):
        first, *rest = re.split(_SEPARATOR, name, maxsplit=1)
        if rest and match and index.count_matching_names(rest):
            name, label = rest[0], label or first
        elif rest and not match:
            name, label = first, rest[0]
    is_path = remove_image_suffix(label) != label  # of a mask
    return name, "" if is_path else label.strip(" ,;\"'")
