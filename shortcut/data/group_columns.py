"""Read patient IDs from columns, a path pattern or DICOM headers."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import (
    DIRECTORY_GROUP,
    FILE,
    ColumnTable,
    get_template_columns,
    list_user_columns,
    normalize_column_name,
    split_words,
)
from shortcut.data.load_log import LoadLog
from shortcut.data.placeholders import (
    clear_default_values,
    clear_placeholders,
    find_default_cells,
)
from shortcut.data.privacy import is_identifying_column
from shortcut.data.protected_ids import (
    create_pseudonyms,
    hash_ids,
    infer_header_ids,
    read_declared_header_ids,
)
from shortcut.exceptions import InputError
from shortcut.utils.graphs import find_connected_components
from shortcut.utils.identifiers import (
    GROUP_COLUMN_PATTERNS,
    encode_ids,
    is_rounded_id,
)
from shortcut.utils.text import format_count, format_examples

_ROBOFLOW_COPY = re.compile(r"^(.+)\.rf\.[0-9a-zA-Z]{16,}\.\w+$")
# The names that cameras, browsers and frame extractors give, followed by the original suffix.
_GENERIC_NAME = (
    r"(?i)(images?|img|dsc[nf]?|photo|pic(ture)?|frame|download|screenshot|untitled|file)?"
    r"[\W_]*\d{0,6}[\W_]*(jpe?g|png|bmp|webp|tiff?)"
)
_FULL_NAME = r"\s*[^\d\s,^_]{2,}(?:[ ,^]+[^\d\s,^_]+)+\s*"
# A `group` column with at most this many values, and more rows per value, is read as a study arm.
_MAX_STUDY_ARMS = 4


class PatientIds(NamedTuple):
    """The ID of each image and each unmatched row ("" if none), and `Dataset.pseudonyms`."""

    ids: pd.Series
    unmatched_ids: pd.Series
    pseudonyms: dict[str, str]
    columns: tuple[str, ...]


class _IdSource(NamedTuple):
    name: str
    description: str
    ids: pd.Series
    is_protected: bool = False
    is_column: bool = True


def select_group_columns(table: ColumnTable, options: DataOptions, log: LoadLog) -> list[str]:
    """Return the declared patient ID columns, or else the one inferred from its name."""
    if options.group or options.group_pattern:
        return table.expand_specs(options.group)
    patterns = list(GROUP_COLUMN_PATTERNS)
    if table.match_unassigned("redcap.+"):
        patterns.append("(record|study)id")
    if _has_written_groups(table):
        return ["group"]
    for pattern in patterns:
        for name in table.match_unassigned(pattern):
            if not _is_study_arm(table, name):
                return [name]
    for name in table.assigned:
        if re.fullmatch(GROUP_COLUMN_PATTERNS[0], normalize_column_name(name)):
            log.add_message(f"{name!r} names the image files, so it proves nothing about patients")
    return []


def read_groups(
    table: ColumnTable,
    unmatched_rows: pd.DataFrame,
    specs: list[str],
    labels: pd.Series,
    root: Path | None,
    options: DataOptions,
    log: LoadLog,
) -> PatientIds:
    """Return the patient IDs of `table` and of `unmatched_rows`, which are resolved together."""
    rows = pd.concat([table.dataframe, unmatched_rows], ignore_index=True).fillna("")
    paths, image_count = rows[FILE], len(table.dataframe)
    sources = [_read_id_column(ColumnTable(rows), spec, root, options, log) for spec in specs]
    if pattern := options.group_pattern:
        ids = clear_placeholders(_read_pattern_ids(paths, pattern), log)
        sources.append(_IdSource("pattern", f"the pattern {pattern}", ids, is_column=False))
    if not (options.group or pattern):
        sources = [source for source in sources if source.ids.ne("").any()]
        sources = sources or _infer_id_sources(ColumnTable(rows), labels, root, log)
    if not sources:
        log.add_message("Patients: no IDs. Give them with `group=` or `group_pattern=`")
    all_ids = _merge_ids(sources) if sources else pd.Series("", paths.index)
    ids = all_ids[:image_count].set_axis(table.dataframe.index)
    if options.group and ids.eq("").all():
        raise InputError(
            f"`group=` {format_examples(options.group)} is blank or a placeholder for every image."
        )
    if sources:
        _describe_ids(ids, sources, table, log)
    is_protected = any(source.is_protected for source in sources)
    pseudonyms = create_pseudonyms(all_ids, paths, root) if is_protected else {}
    unmatched_ids = all_ids[image_count:].set_axis(unmatched_rows.index)
    columns = tuple(source.name for source in sources if source.is_column)
    return PatientIds(ids, unmatched_ids, pseudonyms, columns)


def extract_pattern_id(pattern: re.Pattern[str], path: str) -> str:
    """Return the capture groups, or else the whole match, in the file name or else in `path`."""
    match = pattern.search(path.rpartition("/")[2]) or pattern.search(path)
    return "_".join(filter(None, match.groups() or [match[0]])) if match else ""


def _has_written_groups(table: ColumnTable) -> bool:
    """Return whether `fix` wrote `table`, in which `group` supersedes the user's ID columns."""
    if tuple(list_user_columns(table.dataframe)[:4]) != ("path", "label", "group", "split"):
        return False
    return (
        "group" in table.list_unassigned() and table.dataframe["group"].nunique() > _MAX_STUDY_ARMS
    )


def _is_study_arm(table: ColumnTable, name: str) -> bool:
    """Return whether a generically named column holds values such as `control` and `treated`."""
    if normalize_column_name(name) not in ("group", "subject") or table.is_split_file():
        return False
    cells = table.dataframe[name]
    value_count = cells[cells != ""].nunique()
    return value_count <= _MAX_STUDY_ARMS and len(cells) > _MAX_STUDY_ARMS * value_count


def _read_id_column(
    table: ColumnTable, spec: str, root: Path | None, options: DataOptions, log: LoadLog
) -> _IdSource:
    """Read a column, or else the DICOM element of that name."""
    if root and not table.has_columns(spec):
        header_ids = read_declared_header_ids(table.dataframe[FILE], root, spec, log)
        if header_ids is not None:
            return _IdSource(spec, repr(spec), header_ids, is_protected=True)
    ids = table.read_column(spec, "`group=`")
    if rounded_ids := list(filter(is_rounded_id, ids[ids.str.contains("+", regex=False)])):
        raise InputError(
            f"A spreadsheet rounded the IDs in {spec!r} to scientific notation in "
            f"{format_count(len(rounded_ids), 'row')}, so patients cannot be told apart. Export "
            "the original table with that column as text, or name another one with `group=`."
        )
    ids = clear_placeholders(ids, log)
    if not options.group:
        ids = clear_default_values(ids, find_default_cells(ids), spec, log)
    names = get_template_columns(spec)
    is_identifying = any(is_identifying_column(split_words(name)) for name in names)
    if is_identifying or ids[ids != ""].head(1000).str.fullmatch(_FULL_NAME).mean() > 0.5:
        return _IdSource(spec, repr(spec), hash_ids(ids), is_protected=True)
    return _IdSource(spec, repr(spec), ids)


def _infer_id_sources(
    table: ColumnTable, labels: pd.Series, root: Path | None, log: LoadLog
) -> list[_IdSource]:
    """Return the IDs in DICOM headers, or else in directory names, or else in Roboflow's names."""
    paths = table.dataframe[FILE]
    if root and (ids := infer_header_ids(paths, root, log)).ne("").any():
        return [_IdSource("PatientID", "the DICOM PatientID", ids, is_protected=True)]
    if (ids := table.get_internal_column(DIRECTORY_GROUP)).ne("").any():
        return [_IdSource("directory", "the directories", ids, is_column=False)]
    if paths[: len(labels)].str.contains(".rf.", regex=False).all():
        ids = _extract_pattern_ids(_ROBOFLOW_COPY, paths)
        if _has_reused_names(ids[: len(labels)], labels):
            log.add_message("The names before '.rf.' are not IDs: several source images share one")
            return []
        description = "the name before '.rf.', which Roboflow gives to copies of one image"
        return [_IdSource("copy", description, ids, is_column=False)]
    return []


def _has_reused_names(names: pd.Series, labels: pd.Series) -> bool:
    """Return whether Roboflow gave one name to the copies of different source images.

    Copies have one class, and Roboflow makes the same number of them from every training image.
    More copies of a distinctive name are the same image uploaded twice.
    """
    copy_counts = names.map(names.value_counts())
    if names[copy_counts >= 2 * copy_counts.mode().max()].str.fullmatch(_GENERIC_NAME).any():
        return True
    if labels.str.contains("|", regex=False).any():  # a crop can remove one of several classes
        return False
    valid_labels = labels.set_axis(names.index)[lambda values: values != ""]
    return bool(valid_labels.groupby(names).nunique().gt(1).any())


def _describe_ids(
    ids: pd.Series, sources: list[_IdSource], table: ColumnTable, log: LoadLog
) -> None:
    valid_ids = ids[ids != ""]
    origin = " joined with ".join(source.description for source in sources)
    log.add_message(f"Patients: {valid_ids.nunique():,}, from {origin}")
    log.add_count(
        "Images with no patient ID, which cannot be checked for overlap",
        table.get_row_names(ids == ""),
    )
    if len(valid_ids) > 1 and valid_ids.is_unique:
        log.add_message(
            "Every ID has one image. If it names the image, it proves nothing about patients"
        )


def _extract_pattern_ids(pattern: re.Pattern[str], paths: pd.Series) -> pd.Series:
    return paths.map(lambda path: extract_pattern_id(pattern, path)).astype(str)


def _read_pattern_ids(paths: pd.Series, pattern: str) -> pd.Series:
    ids = _extract_pattern_ids(re.compile(pattern), paths)
    if ids.eq("").all():
        example = f", such as {paths.iloc[0]}" if paths.iloc[0] else ": the table has no paths"
        raise InputError(f"`group_pattern=` {pattern} matches no file{example}.")
    return ids


def _merge_ids(sources: list[_IdSource]) -> pd.Series:
    """Group the rows that share any ID, and name each connected component by its first ID."""
    primary, *secondary = sources
    if not secondary:
        return primary.ids
    components = find_connected_components(*(encode_ids(source.ids) for source in sources))
    groups = primary.ids.replace("", np.nan).groupby(components).transform("first")
    for source in secondary:
        prefixed_ids = (f"{source.name} " + source.ids).where(source.ids != "")
        groups = groups.fillna(prefixed_ids.groupby(components).transform("first"))
    return groups.astype(str).fillna("")
