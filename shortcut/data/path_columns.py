"""Find the column of a table that names the image files, and resolve its rows to files."""

import posixpath
import re

import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import (
    FILE,
    MISSING_FILE,
    SAMPLE_ROW_COUNT,
    SUPERSEDED_PREFIX,
    TABLE_SPLIT,
    ColumnTable,
    find_column,
    split_words,
)
from shortcut.data.directories import find_split_in_name, parse_split_name
from shortcut.data.file_index import FileIndex, normalize_path
from shortcut.data.load_log import LoadLog
from shortcut.data.number_parsing import is_row_number
from shortcut.data.source_tables import SourceTable
from shortcut.exceptions import InputError
from shortcut.io.formats import remove_image_suffix
from shortcut.utils.identifiers import ID_TERMS, PATIENT_TERMS, SUBJECT_TERMS, normalize_id
from shortcut.utils.text import format_count, format_examples

_POSSIBLE_FILE_COLUMN = re.compile(
    r"(file|path|image|img|photo|picture|dicom|isic|sop)|\b(name|id|uid)$", re.IGNORECASE
)
_EXPLICIT_FILE_COLUMN = re.compile("file|path|im(g|age)|photo|picture")
# Specimen, lesion and slide IDs are omitted because they often are the file name.
_SUBJECT_COLUMN = re.compile(
    rf"({PATIENT_TERMS}|{SUBJECT_TERMS}|case|study|plant|record) ?({ID_TERMS})?"
)
_EVENT_COLUMN = "redcap_event_name"
_PATH_COLUMN_NAMES = ("path", "file_path", "image_path", "file_name", "file", "image", "image_id")


def is_subject_column(name: str) -> bool:
    """Return whether `name` denotes a unit that has several images, such as `patient_id`."""
    return bool(_SUBJECT_COLUMN.fullmatch(split_words(name)))


def infer_path_column(dataframe: pd.DataFrame) -> str | None:
    """Infer the path column from cell suffixes or its name, for a table loaded without images."""
    named = (find_column(name, dataframe) for name in _PATH_COLUMN_NAMES)
    return next(iter(_list_image_columns(dataframe)), None) or next(filter(None, named), None)


def select_path_spec(table: SourceTable, index: FileIndex, options: DataOptions) -> str | None:
    """Return `options.path`, or else the column that matches most files.

    Columns with a likely name or with image suffixes go first. A running row number matches any
    numbered files, so it goes last, and never beside a column of image names.
    """
    dataframe = table.dataframe
    if options.path and ColumnTable(dataframe).has_columns(options.path):
        return options.path
    image_columns = _list_image_columns(dataframe)
    row_numbers = [name for name in dataframe if is_row_number(dataframe[name])]
    others = [name for name in dataframe if name not in row_numbers]
    likely_names = [
        name
        for name in others
        if name in image_columns or _POSSIBLE_FILE_COLUMN.search(split_words(name))
    ]
    fallback = {} if image_columns else _score_columns(table, row_numbers, index)
    min_match_count = max(fallback.values(), default=(0,))[0] / 2
    for names in (likely_names, [name for name in others if name not in likely_names]):
        scores = _score_columns(table, names, index)
        if scores := {name: score for name, score in scores.items() if score[0] >= min_match_count}:
            return _select_best_column(table, scores)
    return _select_best_column(table, fallback) if fallback else None


def attach_files(
    table: SourceTable, spec: str, index: FileIndex, options: DataOptions, log: LoadLog
) -> set[str]:
    """Add `FILE` to `table` in place, mark rows without a file, and return `spec`'s columns."""
    columns = ColumnTable(table.dataframe)
    cells = columns.read_column(spec, "`path=`")
    if cells.str.strip().eq("").any():
        table.dataframe = _fill_from_subject_rows(table, cells.str.strip() != "", options, log)
        cells = cells[table.dataframe.index]
    # The paths in `train.csv` may be relative to `train/`.
    split = find_split_in_name(posixpath.basename(table.name))
    top_level = {path.partition("/")[0] for path in index.paths} if split else set()
    split_directories = [
        name for name in top_level if parse_split_name(name, options.split_values) == split
    ]
    directory = table.directory or (split_directories[0] if len(split_directories) == 1 else "")
    matches = index.match_files(cells.unique().tolist(), table.name, directory)
    if not matches:
        raise InputError(
            f"No row of {table.name} names an image: {spec!r} gives "
            f"{format_examples(cells.head(2), 1)}, and the files are like {index.paths[0]}."
        )
    files = cells.map(matches)
    table.log_notes(log)
    log.add_message(
        f"Table: {table.name}, with the file in {spec!r} ({format_count(files.count(), 'row')})"
    )
    log.add_exclusions("rows without a file", cells[files.isna()].replace("", "(blank)"))
    internal_columns = {
        FILE: files.fillna(cells[files.isna()].map(normalize_path)),
        MISSING_FILE: files.isna().map({True: "yes", False: ""}),
        TABLE_SPLIT: split,
    }
    table.dataframe = table.dataframe.assign(**internal_columns)[cells.str.strip() != ""]
    return columns.assigned


def _fill_from_subject_rows(
    table: SourceTable, file_mask: pd.Series, options: DataOptions, log: LoadLog
) -> pd.DataFrame:
    """Copy a subject's cells to its image rows, if they are on separate rows as in REDCap.

    Only columns that are blank on every image row are filled. The subject's rows are dropped.
    """
    dataframe = table.dataframe
    declared = {find_column(name, dataframe) for name in options.group}
    key = next((name for name in dataframe if name in declared or is_subject_column(name)), None)
    names = [name for name in dataframe if dataframe[name][file_mask].eq("").all()]
    if key is None or key in names or not dataframe[names].ne("").any(axis=None):
        return dataframe
    cells = dataframe[names].replace("", None)
    subjects = dataframe[key].map(normalize_id).replace("", None)
    # A value of the same event takes precedence over one that the subject has at another event.
    for keys in ([subjects, dataframe.get(_EVENT_COLUMN, subjects)], [subjects]):
        by_key = cells.groupby(keys)
        cells = cells.fillna(by_key.transform("first").where(by_key.transform("nunique") == 1))
    log.add_message(f"{table.name}: rows without an image give their cells to the same {key!r}")
    return dataframe.assign(**cells.fillna("").astype(str))[file_mask]


def _list_image_columns(dataframe: pd.DataFrame) -> list[str]:
    """Return the columns in which most values end with an image suffix, except those of masks."""
    names = []
    for name, cells in dataframe.head(SAMPLE_ROW_COUNT).items():
        paths = [cell.strip().partition("?X-")[0] for cell in cells if cell.strip()]
        image_count = sum(remove_image_suffix(path) != path for path in paths if "." in path)
        if image_count > len(paths) / 2 and not re.search("mask|seg", split_words(name)):
            names.append(name)
    return names


def _select_best_column(table: SourceTable, scores: dict[str, tuple[int, ...]]) -> str:
    best_names = [name for name, score in scores.items() if score == max(scores.values())]
    sample = table.dataframe[best_names].head(SAMPLE_ROW_COUNT)
    if sample.map(lambda cell: remove_image_suffix(cell.strip())).nunique(axis=1).gt(1).any():
        raise InputError(
            f"The columns {format_examples(best_names)} of {table.name} each name image files. "
            "Choose one with `path=`."
        )
    return best_names[0]


def _score_columns(
    table: SourceTable, names: list[str], index: FileIndex
) -> dict[str, tuple[int, ...]]:
    return {name: score for name in names if (score := _score_column(table, name, index))}


def _score_column(table: SourceTable, name: str, index: FileIndex) -> tuple[int, ...]:
    """Return a sort key for how well the column names files; empty if it does not."""
    column, words = table.dataframe[name], split_words(name)
    sample, values = column.head(SAMPLE_ROW_COUNT), column.unique().tolist()
    match_count = index.count_matching_names(values)
    is_numeric = sample.str.fullmatch(r"[\d. -]*").all()
    is_explicit = bool(_EXPLICIT_FILE_COLUMN.search(words))
    if is_numeric and not is_explicit:
        # Ages, patient numbers and class indices can coincide with numeric file names.
        if is_subject_column(name):
            min_unique_fraction = min_coverage = 1.0
        else:
            min_unique_fraction = 0.2 if _POSSIBLE_FILE_COLUMN.search(words) else 1.0
            min_coverage = 0.0 if table.is_declared else 0.25
        has_repeats = len(values) < min_unique_fraction * len(column)
        if has_repeats or match_count < min_coverage * len(index.paths):
            return ()
    has_directories = sample.str.contains(r"[/\\]").any()
    min_match_count = max(2, min(len(values), len(index.paths)) / 2) if table.is_optional else 1
    if match_count < min_match_count:
        return ()
    is_likely = bool(_POSSIBLE_FILE_COLUMN.search(words))
    is_current = not name.startswith(SUPERSEDED_PREFIX)
    return match_count, is_current, has_directories, not is_numeric, is_explicit, is_likely
