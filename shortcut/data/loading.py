"""Load a Dataset from an image directory, a table file or a DataFrame."""

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pandas as pd

from shortcut.config import DataOptions, Settings, TaskName, resolve_settings
from shortcut.data.columns import FILE, ColumnTable, list_user_columns
from shortcut.data.dataset import Dataset
from shortcut.data.directories import DirectoryLayout, get_parent_directories
from shortcut.data.frames import expand_frames
from shortcut.data.listing import list_directory, remove_image_suffix
from shortcut.data.load_log import LoadLog
from shortcut.data.roles import assign_roles
from shortcut.data.rows import build_file_rows, build_table_rows
from shortcut.data.source_tables import (
    SourceTable,
    convert_dataframe,
    discover_tables,
    read_declared_tables,
    read_source_table,
)
from shortcut.data.supervision import discover_supervision
from shortcut.exceptions import InputError
from shortcut.utils.text import format_examples

type Source = str | Path | pd.DataFrame


def load(
    source: Source,
    *,
    config: str | Path | None = None,
    table: Source | Sequence[str | Path] | None = None,
    join: str | Sequence[str] | None = None,
    path: str | None = None,
    path_pattern: str | re.Pattern[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    task: TaskName | None = None,
    label: str | Sequence[str] | None = None,
    label_values: Mapping[str, str] | None = None,
    multilabel: bool | None = None,
    uncertain: Literal["negative", "positive", "unlabelled"] | None = None,
    group: str | Sequence[str] | None = None,
    group_pattern: str | re.Pattern[str] | None = None,
    split: str | None = None,
    split_values: Mapping[str, str] | None = None,
    split_lists: Mapping[str, str | Path] | None = None,
    time: str | Sequence[str] | None = None,
    outcome_time: str | Sequence[str] | None = None,
    day_first: bool | None = None,
    masks: str | Path | None = None,
    ignore_columns: str | Sequence[str] | None = None,
    frames_per_file: int | None = None,
    deploy: str | Path | None = None,
) -> Dataset:
    """Load a directory of images, or a table without images.

    Every keyword defaults to None, which means the value in `config` or else an inferred one.
    A column spec is a column name, a directory level such as "folder:2", or a template such as
    "{site}-{number}".

    Parameters
    ----------
    source : str, Path or DataFrame
        An image directory, a table file or a DataFrame.
    config : str or Path, optional
        A YAML file with the same keys. Keywords override it.
    table : str, Path, sequence of them, or DataFrame, optional
        Metadata tables. By default, the tables under `source`; "none" reads no table.
    join : str or sequence of str, optional
        Key columns for joining a table that names no files.
    path : str, optional
        The column or template that names each row's image file.
    path_pattern : str or Pattern, optional
        A regular expression for paths. Each named group becomes a column.
    exclude : str or sequence of str, optional
        Glob patterns of files and directories to skip.
    task : str, optional
        "classification", "multilabel", "regression", "detection", "segmentation" or "unlabelled".
    label : str or sequence of str, optional
        A column spec, one 0/1 column per class, or "folder" for class directories.
    label_values : mapping of str to str, optional
        Replacement class names.
    multilabel : bool, optional
        Whether an image can have several classes, separated by "|".
    uncertain : {"negative", "positive", "unlabelled"}, optional
        How to read -1 in a 0/1 class column. By default, as negative.
    group : str or sequence of str, optional
        Column specs or DICOM keywords with patient IDs. Rows that share any ID form one group.
    group_pattern : str or Pattern, optional
        A regular expression that extracts the patient ID from the file name or else the path.
    split : str, optional
        The column spec with the split or fold, or "folder" for split directories.
    split_values : mapping of str to str, optional
        Maps other split names to "train", "val", "test" or "none".
    split_lists : mapping of str to str or Path, optional
        For each split, a text file with one image name per line.
    time, outcome_time : str or sequence of str, optional
        When the image was captured, and when its outcome became known: one column, or a date
        column and a time-of-day column.
    day_first : bool, optional
        Whether 03/04/2021 is 3 April. By default, inferred from the column's other dates.
    masks : str or Path, optional
        A directory of subject masks that are named after their images.
    ignore_columns : str or sequence of str, optional
        Columns to omit from `Dataset.columns`.
    frames_per_file : int, optional
        How many evenly spaced frames to sample from each video or volume. By default, 8.
    deploy : str or Path, optional
        A directory of deployment images, which is skipped if it is inside `source`.

    Returns
    -------
    Dataset
        Its `inferred` attribute describes how the data was read.

    Raises
    ------
    InputError
        If the input is invalid or ambiguous. The message names the keyword that resolves it.

    Examples
    --------
    >>> rows = pd.DataFrame({"file": ["1.png", "2.png"], "dx": ["nv", "mel"]})
    >>> data = load(rows, label="dx")
    >>> data.classes, data.images["path"].tolist()
    (('mel', 'nv'), ['1.png', '2.png'])
    """
    dataframes = [table] if isinstance(table, pd.DataFrame) else []
    settings = resolve_settings(
        config,
        table=None if dataframes else table,
        join=join,
        path=path,
        path_pattern=path_pattern,
        exclude=exclude,
        task=task,
        label=label,
        label_values=label_values,
        multilabel=multilabel,
        uncertain=uncertain,
        group=group,
        group_pattern=group_pattern,
        split=split,
        split_values=split_values,
        split_lists=split_lists,
        time=time,
        outcome_time=outcome_time,
        day_first=day_first,
        masks=masks,
        ignore_columns=ignore_columns,
        frames_per_file=frames_per_file,
        deploy=deploy,
    )
    is_directory = not isinstance(source, pd.DataFrame) and Path(source).expanduser().is_dir()
    return load_dataset(source, settings, require_labels=is_directory, dataframes=dataframes)


def load_dataset(
    source: Source,
    options: DataOptions,
    *,
    require_labels: bool = True,
    dataframes: Sequence[pd.DataFrame] = (),
) -> Dataset:
    """Load `source` with resolved options. If `require_labels`, unclear labels are an error."""
    tables = [convert_dataframe(dataframe) for dataframe in dataframes]
    if isinstance(source, pd.DataFrame):
        return _load_table(convert_dataframe(source), tables, None, options, require_labels)
    path = Path(source).expanduser()
    if path.is_dir():
        return _load_directory(path.resolve(), tables, options, require_labels)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a directory of images, or a table.")
    if remove_image_suffix(path.name) != path.name or path.suffix in (".zip", ".tar", ".tgz"):
        raise InputError(f"{path} is a single file. Give the extracted directory of images.")
    main_table = read_source_table(path, path.name)
    return _load_table(main_table, tables, path.parent, options, require_labels)


def _load_directory(
    root: Path, tables: list[SourceTable], options: DataOptions, require_labels: bool
) -> Dataset:
    log = LoadLog()
    options = _resolve_option_paths(options, root)
    listing = list_directory(root, log, options.exclude + _list_auxiliary_inputs(root, options))
    if not listing.images:
        hint = f" Its files ({format_examples(listing.unsupported)}) have an unsupported format."
        raise InputError(f"No images were found in {root}.{hint if listing.unsupported else ''}")
    supervision = discover_supervision(root, listing, options, log)
    files, listing = supervision.files, supervision.listing
    tables = tables + read_declared_tables(options, root)
    if not tables and not options.table:
        tables = discover_tables(root, files, listing, log)
    tables += supervision.create_tag_tables()
    rows, path_columns = build_file_rows(root, files, listing, tables, options, log)
    has_tables = bool(list_user_columns(rows))
    directories = get_parent_directories(rows[FILE]).unique()
    layout = DirectoryLayout(directories, options, supervision.is_annotated, has_tables)
    log.messages += layout.messages
    rows = supervision.add_split_column(layout.add_columns(rows))
    options = options.model_copy(update={"task": supervision.infer_task_name(layout)})
    # Annotations are the labels if nothing else is. `masks=` beside a table names the subject.
    if supervision.is_annotated and not (supervision.expects_class_labels or layout.has_classes):
        require_labels &= bool(options.masks and has_tables)
    table = ColumnTable(rows, path_columns, layout.ambiguity)
    data = assign_roles(table, root, options, log, require_labels)
    if layout.group_ambiguity and data.classes and not (options.label or data.roles["label"]):
        raise InputError(layout.group_ambiguity)
    data = expand_frames(data, listing, options.frames_per_file)
    log.messages = list(data.inferred)
    data = supervision.apply_annotations(data, layout)
    return replace(data, inferred=(f"Task: {data.task.name}", *log.messages))


def _list_auxiliary_inputs(root: Path, options: DataOptions) -> tuple[str, ...]:
    """Return a glob for each of an audit's other inputs that is inside `root`."""
    if not isinstance(options, Settings):
        return ()
    paths = (options.deploy, options.boxes, options.predictions, options.review)
    resolved = (path.resolve() for path in paths if path)
    return tuple(glob.escape(p.relative_to(root).as_posix()) for p in resolved if root in p.parents)


def _load_table(
    main_table: SourceTable,
    tables: list[SourceTable],
    directory: Path | None,
    options: DataOptions,
    require_labels: bool,
) -> Dataset:
    log = LoadLog()
    options = _resolve_option_paths(options, directory)
    tables = tables + read_declared_tables(options, None)
    table, source = build_table_rows(main_table, tables, options, log)
    return replace(assign_roles(table, None, options, log, require_labels), source=source)


def _resolve_option_paths(options: DataOptions, directory: Path | None) -> DataOptions:
    """Return `options` with absolute paths."""
    tables = (match for path in options.table for match in _find_paths(path, directory, "table"))
    return options.model_copy(
        update={
            "table": tuple(tables),
            "masks": options.masks and _find_paths(options.masks, directory, "mask directory")[0],
            "split_lists": {
                split: _find_paths(path, directory, "split list")[0]
                for split, path in options.split_lists.items()
            },
        }
    )


def _find_paths(path: Path, directory: Path | None, description: str) -> list[Path]:
    """Resolve `path` as given, or else relative to `directory`, or else as a glob there."""
    if str(path) == "none":
        return [path]
    candidates = [path, *([directory / path] if directory else [])]
    matches = [candidate for candidate in candidates if candidate.exists()][:1]
    if not matches and directory and not path.is_absolute():
        matches = sorted(directory.glob(str(path)))
    if not matches:
        location = "" if path.is_absolute() or not directory else f", here or in {directory}"
        raise InputError(f"The {description} {path} does not exist{location}.")
    # A symlinked table is not dereferenced: its paths are relative to the symlink's directory.
    return [m.parent.resolve() / m.name if m.is_file() else m.resolve() for m in matches]
