"""Read labels from one column, from indicator columns or from directories."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import (
    DIRECTORY_CLASS,
    FILE,
    HAS_ROW,
    LIST_LABEL,
    UNNAMED_COLUMN,
    ColumnTable,
    split_words,
)
from shortcut.data.label_lists import split_label_lists
from shortcut.data.load_log import LoadLog
from shortcut.data.number_parsing import is_row_number, parse_numbers
from shortcut.data.privacy import is_identifying_column
from shortcut.data.regression import is_continuous
from shortcut.data.task import DETECTION, REGRESSION, SEGMENTATION, UNLABELED
from shortcut.exceptions import InputError
from shortcut.io.cells import format_column
from shortcut.utils.identifiers import normalize_id
from shortcut.utils.text import format_count, format_examples

NO_CLASS = "none"  # the label of a row whose indicator columns are all negative
MAX_CLASSES = 25_000
TASKS_WITHOUT_LABEL_COLUMN = (UNLABELED.name, DETECTION.name, SEGMENTATION.name)

_EXPLICIT_LABEL_COLUMN = r"(class|image|true)?(label|class|target)s?(name)?"
_POSSIBLE_LABEL_COLUMN = (
    r"dx|diagnos(is|tic)|findinglabels?|finding|benignmalignant|malignant|disease|category"
    r"|condition|pathology|species|breed|tumou?r|grade|level|outcome|y|groundtruth|choices?"
    r"|(label|class|category)(id|idx|index)"
)
# Directories such as `p10`, `0042` or `train_images` are classes only if no table has labels.
_UNLIKELY_CLASS = re.compile(r"^[a-z]?\d{2,}$|\d{4}|^p\d|images|train|test", re.IGNORECASE)
# CVAT and FiftyOne export the images that have no label to these directories.
_UNLABELED_DIRECTORY = r"(?i)no_label|_?unlabell?ed"
_INDICATOR_VALUES = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0, "-1": -1, "": 0}
# A run of this many 0/1 columns is read as classes even if other columns exist and it is multi-hot.
_MIN_MULTILABEL_COLUMNS = 5


class Labels(NamedTuple):
    """Each row's label as text, the specs that gave it, and whether it is a number to predict."""

    cells: pd.Series
    specs: list[str]
    is_continuous: bool = False


def read_labels(table: ColumnTable, options: DataOptions, log: LoadLog, required: bool) -> Labels:
    """Read the labels. If they come from a column, drop the files without a row in place."""
    if options.task in TASKS_WITHOUT_LABEL_COLUMN:
        table.reserve_columns(table.match_unassigned(_EXPLICIT_LABEL_COLUMN))
        return Labels(pd.Series("", table.dataframe.index), [])
    cells, specs = _read_label_cells(table, options, log, required)
    _describe_unused_labels(table, cells, log)
    if options.task == REGRESSION.name or _infer_regression(table, cells, specs, options):
        values = parse_numbers(cells)
        invalid_mask = values.isna() & (cells.map(normalize_id) != "")
        if values.nunique() < 2 or invalid_mask.sum() > values.count():
            raise InputError(
                "`task='regression'` needs a label with several numbers. Name it with `label=`."
            )
        log.add_count("Labels that are not numbers", table.get_row_names(invalid_mask))
        return Labels(format_column(values), specs, is_continuous=True)
    if len(specs) == 1 or (not specs and options.multilabel):
        has_repeated_files = (
            not table.dataframe[FILE].is_unique and table.dataframe[FILE].ne("").all()
        )
        cells = split_label_lists(cells, options.multilabel, has_repeated_files, log)
    return Labels(cells, specs)


def _infer_regression(
    table: ColumnTable, cells: pd.Series, specs: list[str], options: DataOptions
) -> bool:
    """Return whether undeclared labels are continuous. Numbered directories never are."""
    if options.task or options.multilabel is not None or options.label_values:
        return False
    if len(specs) == 1 and table.has_columns(specs[0]):
        return is_continuous(cells, specs[0])
    return cells.name == LIST_LABEL and is_continuous(cells, "label")


def _read_label_cells(
    table: ColumnTable, options: DataOptions, log: LoadLog, required: bool
) -> tuple[pd.Series, list[str]]:
    directory_labels = table.get_internal_column(DIRECTORY_CLASS)
    directory_labels = directory_labels.mask(
        directory_labels.str.fullmatch(_UNLABELED_DIRECTORY), ""
    )
    unlisted_mask = table.get_internal_column(HAS_ROW) == "no"
    unlisted_names = table.get_row_names(unlisted_mask)
    specs = _select_label_columns(table, directory_labels, options, required)
    uses_columns = any(map(table.has_columns, specs))
    if not uses_columns:
        log.add_count("Images without a row in the table", unlisted_names)
    if not specs:
        list_labels = table.get_internal_column(LIST_LABEL)
        if not options.label and _count_values(directory_labels) < 2 <= _count_values(list_labels):
            log.add_message("Label: from the split lists")
            return list_labels, specs
        if required and table.directory_ambiguity and not options.label:
            raise InputError(table.directory_ambiguity)
        if directory_labels.ne("").any():
            log.add_message("Label: from the directories")
        return directory_labels, specs
    labels = _read_label_columns(table, specs, options, log)
    if not (unlisted_names and uses_columns):
        return labels, specs
    listed_directories = directory_labels[~unlisted_mask]
    agrees = listed_directories.nunique() > 1 and _is_same_partition(labels, directory_labels)
    if agrees and not options.table:  # a discovered table must not remove labelled images
        label_by_directory = dict(zip(listed_directories, labels[~unlisted_mask], strict=True))
        log.add_count("Images without a row in the table", unlisted_names)
        fallback_labels = directory_labels.map(label_by_directory).fillna(directory_labels)
        return labels.mask(unlisted_mask, fallback_labels), specs
    log.add_exclusions("files without a row", unlisted_names)
    table.dataframe = table.dataframe[~unlisted_mask]
    return labels[~unlisted_mask], specs


def _describe_unused_labels(table: ColumnTable, labels: pd.Series, log: LoadLog) -> None:
    """Log the other columns that look like labels, and reserve unnamed copies of `labels`."""
    for name in filter(UNNAMED_COLUMN.fullmatch, table.list_unassigned()):
        cells = table.dataframe[name]
        if _count_values(labels) > 1 and _is_same_partition(cells, labels):
            table.reserve_columns([name])
    pattern = f"{_EXPLICIT_LABEL_COLUMN}|{_POSSIBLE_LABEL_COLUMN}"
    if names := table.match_unassigned(pattern):
        log.add_message(
            f"Not used as the label: {format_examples(map(repr, names), 6)}. To use one, give "
            f"`label={names[0]!r}`"
        )
    list_labels = table.get_internal_column(LIST_LABEL)
    if _count_values(list_labels) > 1 and not _is_same_partition(list_labels, labels):
        log.add_message("Not used as the label: the text after the names in the split lists")


def _count_values(cells: pd.Series) -> int:
    return cells[cells != ""].nunique()


def _select_label_columns(
    table: ColumnTable, directory_labels: pd.Series, options: DataOptions, required: bool
) -> list[str]:
    """Return the label's column specs; empty if labels come from directories or are absent."""
    if options.label:
        specs = table.expand_specs(options.label)
        return [] if specs == ["folder"] and not table.has_columns("folder") else specs
    dataframe = table.dataframe
    listed_mask = table.get_internal_column(HAS_ROW) != "no"
    directories = directory_labels[(directory_labels != "") & listed_mask].unique()
    has_directories = len(directories) > 1 and not all(map(_UNLIKELY_CLASS.search, directories))
    explicit = table.match_unassigned("label" if table.is_split_file() else _EXPLICIT_LABEL_COLUMN)
    candidates = [
        name
        for name in explicit or table.match_unassigned(_POSSIBLE_LABEL_COLUMN)
        if required
        or dataframe[name].nunique() <= MAX_CLASSES
        or is_continuous(dataframe[name], name)
    ]
    if has_directories and not explicit:
        # Directories take precedence over a column that only subdivides them.
        crossed = [name for name in candidates if not _is_nested(dataframe[name], directory_labels)]
        if crossed and required:
            raise InputError(
                f"The classes could be the directories ({format_examples(directories)}) or the "
                f"column {crossed[0]!r}. Choose with `label='folder'` or `label={crossed[0]!r}`."
            )
        return []
    indicators = [] if explicit else _find_indicator_columns(table)
    if candidates and not set(candidates) < set(indicators):
        first, *others = candidates
        if all(_is_same_partition(dataframe[first], dataframe[name]) for name in others):
            return [first]
        if required:
            raise InputError(
                f"The label could be any of {format_examples(candidates, 6)}. Choose with `label=`."
            )
        return []
    remaining = [
        name
        for name in table.list_unassigned()
        if not is_identifying_column(split_words(name)) and not is_row_number(dataframe[name])
    ]
    needs_column = required and directory_labels[directory_labels != ""].nunique() < 2
    return indicators or (remaining if len(remaining) == 1 and needs_column else [])


def _read_label_columns(
    table: ColumnTable, specs: list[str], options: DataOptions, log: LoadLog
) -> pd.Series:
    """Return the labels in `specs` as strings, with "|" between the classes of one image."""
    cells = {spec: _normalize_integers(table.read_column(spec, "`label=`")) for spec in specs}
    if len(specs) == 1 and options.uncertain is None:
        log.add_message(f"Label: {specs[0]!r}")
        return cells[specs[0]]
    values = {}
    for name, column in cells.items():
        values[name] = column.str.lower().map(_INDICATOR_VALUES)
        if (invalid := column[values[name].isna()]).size:
            raise InputError(
                f"A column per class must hold 1, 0, -1 or a blank, but {name!r} holds "
                f"{invalid.iloc[0]!r}."
            )
    indicators = pd.DataFrame(values).to_numpy()
    positive_mask = (indicators == 1) | ((indicators == -1) & (options.uncertain == "positive"))
    combinations, codes = np.unique(positive_mask, axis=0, return_inverse=True)
    names = np.array(["|".join(np.array(specs)[row]) or NO_CLASS for row in combinations])
    labels = pd.Series(names[codes], index=table.dataframe.index, dtype=str)
    log.add_message(f"Label: a column per class ({format_examples(specs, 5)})")
    if (uncertain_mask := (indicators == -1).any(axis=1)).any():
        row_count = format_count(uncertain_mask.sum(), "row")
        policy = options.uncertain or "negative"
        log.add_message(f"Uncertain labels (-1) in {row_count} are read as {policy}")
    text = pd.DataFrame(cells)
    # If negatives are written as 0, an all-blank row is unlabelled rather than negative.
    blank_mask = text.eq("").all(axis=1) & (len(specs) > 1 and text.eq("0").any(axis=None))
    return labels.mask(blank_mask | (uncertain_mask & (options.uncertain == "unlabelled")), "")


def _is_same_partition(first: pd.Series, second: pd.Series) -> bool:
    """Return whether two columns are equal up to a renaming of values, ignoring blanks."""
    return _is_nested(first, second) and _is_nested(second, first)


def _is_nested(inner: pd.Series, outer: pd.Series) -> bool:
    """Return whether each value of `inner` occurs with one value of `outer`, ignoring blanks."""
    valid_mask = (inner != "") & (outer != "")
    return bool(outer[valid_mask].groupby(inner[valid_mask]).nunique().le(1).all())


def _normalize_integers(column: pd.Series) -> pd.Series:
    """Strip each cell, and rewrite a spreadsheet's `1.0` as `1`."""
    values = {cell: re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell.strip()) for cell in column.unique()}
    return column.map(values).astype(str)


def _find_indicator_columns(table: ColumnTable) -> list[str]:
    """Return the longest run of adjacent 0/1 columns if it is a plausible class encoding."""
    unassigned = table.list_unassigned()
    runs: list[list[str]] = [[]]
    for name in unassigned:
        if table.dataframe[name].str.fullmatch(r"\s*(-?1|0)?([.,]0+)?\s*").all():
            runs[-1].append(name)
        else:
            runs.append([])
    run = max(runs, key=len)
    if len(run) < 2:
        return []
    positive_counts = np.sum([table.dataframe[name].str.match(r"\s*1") for name in run], axis=0)
    is_one_hot = positive_counts.max() == 1
    return run if run == unassigned or len(run) >= _MIN_MULTILABEL_COLUMNS or is_one_hot else []
