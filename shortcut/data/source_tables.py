"""Read a dataset's tables: declared, discovered among the images, or JSON sidecars."""

import json
import posixpath
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from shortcut.config import DataOptions
from shortcut.data.columns import FILE, SAMPLE_ROW_COUNT, UNNAMED_COLUMN
from shortcut.data.directories import find_split_in_name
from shortcut.data.listing import Listing
from shortcut.data.load_log import LoadLog
from shortcut.exceptions import InputError
from shortcut.io.formats import remove_image_suffix
from shortcut.io.json_tables import flatten_record
from shortcut.io.tables import convert_to_text, read_table

_MAX_SIDECAR_CELL_LENGTH = 200  # annotation tools embed whole images in their JSON
_MAX_OPTIONAL_TABLES = 20  # bounds the time spent on files that are probably not tables
_RESULTS = re.compile("submission|prediction", re.IGNORECASE)
_CHECKSUMS = re.compile("sha\\d|md5|checksum|licen[sc]e|credits|attribution", re.IGNORECASE)


@dataclass(eq=False)
class SourceTable:
    """One input table, as strings."""

    name: str  # used in messages
    dataframe: pd.DataFrame
    directory: str = ""  # relative to the image root
    is_declared: bool = True  # False if discovered; a discovered table may be skipped
    is_optional: bool = False  # a JSON or text file, which is a table only if it names images
    notes: list[str] = field(default_factory=list)  # from `read_table`

    def log_notes(self, log: LoadLog) -> None:
        """Log what was assumed in reading this table."""
        for note in self.notes:
            log.add_message(f"{self.name}: {note}")


def read_source_table(path: Path, name: str, directory: str = "") -> SourceTable:
    """Read the table at `path`, which messages call `name`."""
    notes: list[str] = []
    return SourceTable(name, read_table(path, notes), directory, notes=notes)


def convert_dataframe(dataframe: pd.DataFrame) -> SourceTable:
    """Convert a user's DataFrame to a table of strings."""
    return SourceTable("the DataFrame", convert_to_text(dataframe))


def read_declared_tables(options: DataOptions, root: Path | None) -> list[SourceTable]:
    """Read the tables in `options.table`."""
    tables = []
    for path in options.table:
        if path != Path("none"):
            relative = path.relative_to(root).as_posix() if root and root in path.parents else ""
            name = relative or path.name
            tables.append(read_source_table(path, name, posixpath.dirname(relative)))
    return tables


def discover_tables(
    root: Path, image_paths: list[str], listing: Listing, log: LoadLog
) -> list[SourceTable]:
    """Read the tables, the JSON sidecars, and the other JSON and text files that are tables."""
    tables = _read_discovered_tables(root, listing.tables, image_paths, log)
    tables += _read_sidecar_tables(root, image_paths, listing.json, log)
    # A text file that is named after a split is a split list.
    other_paths = listing.json + [p for p in listing.text if not find_split_in_name(Path(p).name)]
    image_names = {
        posixpath.basename(remove_image_suffix(path)) for path in image_paths if other_paths
    }
    candidates = [
        path
        for path in other_paths
        if remove_image_suffix(Path(path).stem) not in image_names
        and not _RESULTS.search(Path(path).name)
        and not _CHECKSUMS.search(path)
    ]
    for path in sorted(candidates, key=lambda path: path.count("/"))[:_MAX_OPTIONAL_TABLES]:
        with suppress(InputError):  # a README, a license or a config
            table = read_source_table(root / path, path, posixpath.dirname(path))
            # Without a header, only a file and one value can be interpreted.
            names = list(table.dataframe)
            if len(names) == 2 or (
                len(names) > 2 and not all(map(UNNAMED_COLUMN.fullmatch, names))
            ):
                tables.append(replace(table, is_declared=False, is_optional=True))
            elif _starts_with_image_names(table.dataframe, image_names):
                log.add_message(f"Not used: {path}, which names images. To use it, give `table=`")
    return tables


def _starts_with_image_names(dataframe: pd.DataFrame, image_names: set[str]) -> bool:
    """Return whether most rows start with an image's name and have further text."""
    rows = [" ".join(row).split() for row in dataframe.head(SAMPLE_ROW_COUNT).to_numpy()]
    names = [posixpath.basename(remove_image_suffix(row[0])) for row in rows if len(row) > 1]
    return sum(name in image_names for name in names) > len(rows) / 2


def _read_discovered_tables(
    root: Path, table_paths: list[str], image_paths: list[str], log: LoadLog
) -> list[SourceTable]:
    """Read the tables found under `root`. An unreadable one is an error: it may hold the IDs."""
    tables = []
    image_stems = {remove_image_suffix(path) for path in image_paths} if table_paths else set()
    for path in table_paths:
        if path.rpartition(".")[0] in image_stems:  # one image's landmarks or boxes
            continue
        if _RESULTS.search(posixpath.basename(path)):
            log.add_skipped_table(path, "it holds predictions")
            continue
        try:
            table = read_source_table(root / path, path, posixpath.dirname(path))
        except InputError as error:
            raise InputError(
                f"{error} To skip it, give `table='none'`, or name the other tables."
            ) from error
        tables.append(replace(table, is_declared=False))
    return tables


def _read_sidecar_tables(
    root: Path, image_paths: list[str], json_paths: list[str], log: LoadLog
) -> list[SourceTable]:
    """Read the JSON files that are named after images into at most one table."""
    available, rows, unreadable = set(json_paths), [], []
    for image_path in image_paths if json_paths else ():
        for path in {f"{remove_image_suffix(image_path)}.json", f"{image_path}.json"} & available:
            try:
                record = flatten_record(json.loads((root / path).read_bytes()))
            except (OSError, ValueError, AttributeError, RecursionError):
                unreadable.append(path)
                continue
            row = {key: v for key, v in record.items() if len(v) <= _MAX_SIDECAR_CELL_LENGTH}
            rows.append(row | {FILE: image_path})
    log.add_exclusions("JSON files that cannot be read", unreadable)
    if not rows:
        return []
    dataframe = pd.DataFrame(rows).fillna("")
    leaf_keys = {name: name.rpartition(".")[2] for name in dataframe}
    key_counts = Counter(leaf_keys.values())
    unique_keys = {name: key for name, key in leaf_keys.items() if key_counts[key] == 1}
    dataframe = dataframe.rename(columns=unique_keys)
    return [SourceTable("the JSON files beside the images", dataframe, is_declared=False)]
