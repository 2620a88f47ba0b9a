"""Turn the rows' labels into the task, the classes and one label per image."""

import unicodedata
from typing import NamedTuple

import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import (
    ANNOTATION_SPLIT,
    FILE,
    LIST_SPLIT,
    MAX_LISTED_COLUMNS,
    TABLE_SPLIT,
    ColumnTable,
)
from shortcut.data.labels import (
    MAX_CLASSES,
    TASKS_WITHOUT_LABEL_COLUMN,
    read_labels,
)
from shortcut.data.load_log import LoadLog
from shortcut.data.regression import assign_quantile_bins
from shortcut.data.task import CLASSIFICATION, MULTILABEL, REGRESSION, UNLABELED, Task
from shortcut.exceptions import InputError
from shortcut.utils.identifiers import remove_invisible_characters
from shortcut.utils.text import format_examples

# One row per finding gives many images several labels. A smaller fraction suggests entry errors.
_MIN_MULTILABEL_FRACTION = 0.05
_MAX_NUMBERED_CLASSES = 20  # above this, numbers as class names may be measurements


class Targets(NamedTuple):
    """The `label` column (and `value`, for regression), and the fields of `Dataset` for them."""

    columns: pd.DataFrame
    task: Task
    classes: tuple[str, ...]
    specs: list[str]


def read_targets(
    table: ColumnTable,
    key_columns: list[str] | None,
    options: DataOptions,
    log: LoadLog,
    required: bool,
) -> Targets:
    """Read the labels, and reduce `table` in place to a row per sample.

    Rows with equal file and `key_columns` are merged, unless `key_columns` is None. If `required`,
    labels that are ambiguous or go unused are an error.
    """
    options = _resolve_multilabel(options)
    cells, specs, is_continuous = read_labels(table, options, log, required)
    if key_columns is not None:
        may_be_multilabel = False if is_continuous else options.multilabel
        cells = _merge_repeated_rows(table, cells, key_columns, may_be_multilabel, log)
    if is_continuous:
        values = cells.replace("", "nan").astype(float)
        bins, classes = assign_quantile_bins(values)
        columns, task = pd.DataFrame({"label": bins, "value": values}), REGRESSION
    else:
        labels, classes, multilabel = _normalize_labels(cells, options, log)
        columns = pd.DataFrame({"label": labels})
        if required and len(classes) < 2 and options.task not in TASKS_WITHOUT_LABEL_COLUMN:
            _require_no_unused_labels(classes, specs, table, options, log)
            columns["label"], classes = "", ()
        task = UNLABELED if not classes else MULTILABEL if multilabel else CLASSIFICATION
    _describe_numeric_labels(task, classes, options, log)
    if classes:
        log.add_count("Images with no label", table.get_row_names(columns["label"] == ""))
    return Targets(columns, task, classes, specs)


def _resolve_multilabel(options: DataOptions) -> DataOptions:
    """Return `options` with the `multilabel` that `options.task` implies."""
    if options.task not in (CLASSIFICATION.name, MULTILABEL.name, REGRESSION.name):
        return options
    multilabel = options.task == MULTILABEL.name
    if options.multilabel not in (None, multilabel):
        raise InputError(f"`task={options.task!r}` contradicts `multilabel={options.multilabel}`.")
    return options.model_copy(update={"multilabel": multilabel})


def _merge_repeated_rows(
    table: ColumnTable,
    labels: pd.Series,
    key_columns: list[str],
    multilabel: bool | None,
    log: LoadLog,
) -> pd.Series:
    """Merge in place the rows with equal file, split and `key_columns`; return their labels."""
    dataframe = table.dataframe
    if dataframe[FILE].is_unique:
        return labels
    keys = [
        name
        for name in {FILE, ANNOTATION_SPLIT, LIST_SPLIT, TABLE_SPLIT, *key_columns}
        if name in dataframe
    ]
    image_codes = dataframe.groupby(keys, sort=False).ngroup()
    first_mask = ~image_codes.duplicated()
    pairs = pd.DataFrame({"image": image_codes, "label": labels})[labels != ""].drop_duplicates()
    multilabel_files = dataframe[FILE][pairs.index[pairs["image"].duplicated()]].unique()
    if len(multilabel_files) and not multilabel:
        is_rare = len(multilabel_files) < _MIN_MULTILABEL_FRACTION * first_mask.sum()
        if multilabel is False or is_rare:
            raise InputError(
                "Rows give different labels to the same image "
                f"({format_examples(multilabel_files)}). Correct the table, or set "
                "`multilabel=True` if an image may have several."
            )
        log.add_count("Images whose rows give several labels", multilabel_files)
    merged = pairs.groupby("image")["label"].agg("|".join if len(multilabel_files) else "first")
    table.dataframe = dataframe[first_mask]
    log.add_count("Rows that repeat an image, merged", dataframe[FILE][~first_mask])
    files = table.dataframe[FILE]
    log.add_count("Images listed under two splits or patients", files[files.duplicated()].unique())
    return image_codes[first_mask].map(merged).astype(str).fillna("")


def _normalize_labels(
    labels: pd.Series, options: DataOptions, log: LoadLog
) -> tuple[pd.Series, tuple[str, ...], bool]:
    """Return the labels with canonical class names, the sorted classes, and `multilabel`."""
    labels_by_frequency = labels.value_counts().index
    multilabel = options.multilabel
    if multilabel is None:
        multilabel = any("|" in label for label in labels_by_frequency)
    canonical_names: dict[str, str] = {}
    replacements, normalized = set(), {}
    for label in labels_by_frequency:
        names = set()
        for part in label.split("|") if multilabel else [label]:
            name = " ".join(remove_invisible_characters(unicodedata.normalize("NFC", part)).split())
            name = options.label_values.get(name, name)
            # The most frequent spelling is canonical. Single letters `a` and `A` stay distinct.
            canonical = canonical_names.setdefault(name.casefold() if len(name) > 1 else name, name)
            names.add(canonical)
            if canonical != name:
                replacements.add(f"{name} as {canonical}")
        normalized[label] = "|".join(sorted(names - {""}))
    log.add_count("Class names that differ only in case, read as one", sorted(replacements))
    classes = tuple(sorted(set(canonical_names.values()) - {""}))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The label has {len(classes):,} values, above the limit of {MAX_CLASSES:,} classes. "
            "Name the class column with `label=`."
        )
    return labels.map(normalized).astype(str), classes, multilabel


def _require_no_unused_labels(
    classes: tuple[str, ...],
    specs: list[str],
    table: ColumnTable,
    options: DataOptions,
    log: LoadLog,
) -> None:
    """Raise InputError unless a dataset with fewer than two classes is evidently unlabeled."""
    problem = "No labels were found"
    if classes:
        problem = f"Only one class was found ({format_examples(classes)})"
    alternative = "To go on without labels, give `task='unlabelled'`."
    if log.skipped_tables:
        name, reason = next(iter(log.skipped_tables.items()))
        raise InputError(f"{problem}. The table {name} was skipped because {reason}. {alternative}")
    if unassigned := table.match_unassigned(".*"):
        raise InputError(
            f"{problem}. Name the label with `label=`; the columns are "
            f"{format_examples(unassigned, MAX_LISTED_COLUMNS)}. {alternative}"
        )
    if specs or options.label or options.task:
        raise InputError(
            f"{problem}, and two classes are required. Give a directory with one subdirectory per "
            f"class, or a table of labels with `table=`. {alternative}"
        )


def _describe_numeric_labels(
    task: Task, classes: tuple[str, ...], options: DataOptions, log: LoadLog
) -> None:
    if task == REGRESSION:
        hint = "" if options.task else ". If the numbers are classes, give `task='classification'`"
        log.add_message(
            f"The label is continuous: it is tested in {len(classes)} quantile bins{hint}"
        )
    elif (
        len(classes) > _MAX_NUMBERED_CLASSES
        and not options.task
        and all(map(str.isdecimal, classes))
    ):
        log.add_message(
            "The labels are read as classes. If they are quantities, give `task='regression'`"
        )
