"""Resolve the full or partial paths in a table to image files."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from shortcut.exceptions import InputError
from shortcut.io.formats import format_frame_name, remove_image_suffix, split_frame_name
from shortcut.utils.identifiers import remove_invisible_characters
from shortcut.utils.text import format_examples

_INTEGER = re.compile(r"0*(\d+)(?:\.0)?")
_LOCAL_FILES_URL = re.compile(r".*\?d=")  # Label Studio's form for files that it serves
# Label Studio prefixes an upload with 8 hexadecimal digits. Elsewhere, 8 digits may be a date.
_UPLOAD_NAME = re.compile(r"(?:.*upload/(?:\d+/)?|(?:.*/)?(?!\d{8}))[0-9a-f]{8}-([^/]+)")
_MAX_CANDIDATES = 100  # bounds the work per cell where many files have the same name


def normalize_path(cell: str) -> str:
    """Return the path in `cell` with forward slashes and without `./`."""
    path = remove_invisible_characters(cell).strip().replace("\\", "/")
    return posixpath.normpath(path) if "./" in path or "//" in path else path


class FileIndex:
    """The files under `root`, indexed by every normalized suffix of their paths."""

    def __init__(self, root: Path, paths: Sequence[str]) -> None:
        self.paths = paths
        self._root_name = _fold_case(root.name)
        self._files_by_suffix: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            for suffix in _list_path_suffixes(path):
                self._files_by_suffix[suffix].append(path)

    def count_matching_names(self, cells: Iterable[str]) -> int:
        """Count the distinct file names in `cells` that are in the index."""
        stems = {_normalize_stem(self._decode_path(self._split_frame(cell)[0])) for cell in cells}
        return len(stems & self._files_by_suffix.keys())

    def match_files(
        self, cells: Iterable[str], table_name: str, table_directory: str = ""
    ) -> dict[str, str]:
        """Map each cell that names a file to that file. `table_directory` is relative to the root.

        A cell matches a path if one is a suffix of the other. If no cell does, the directories
        are assumed to be renamed and the longest common suffix is used, provided it is one-to-one.
        A cell `file#index` is mapped to that frame of its file.
        """
        frames = {cell: self._split_frame(cell) for cell in cells}
        files = dict.fromkeys(file for file, _ in frames.values())
        matches = self._match_whole_files(files, table_name, table_directory)
        return {
            cell: format_frame_name(matches[file], index)
            for cell, (file, index) in frames.items()
            if file in matches
        }

    def _split_frame(self, cell: str) -> tuple[str, int | None]:
        """Split off a frame index, unless it is part of a file's name, as in `sample#1.png`."""
        file, index = split_frame_name(cell.strip())
        if (
            index is None
            or _fold_case(posixpath.basename(normalize_path(cell))) in self._files_by_suffix
        ):
            return cell, None
        return file, index

    def _match_whole_files(
        self, cells: Iterable[str], table_name: str, table_directory: str
    ) -> dict[str, str]:
        paths = {cell: self._decode_path(cell) for cell in cells if cell.strip()}
        for allow_renamed in (False, True):
            matches = {
                cell: _select_file(files, path, table_name, table_directory)
                for cell, path in paths.items()
                if (files := self._find_candidates(path, allow_renamed))
            }
            if matches and not allow_renamed:
                return self._filter_by_root(matches, paths)
            if matches and len(set(matches.values())) == len(matches):
                return matches
        return {}

    def _decode_path(self, cell: str) -> str:
        """Return the path in `cell`, decoding a URL or an upload's name if it is not a file's."""
        path = normalize_path(cell)
        if _normalize_stem(path) in self._files_by_suffix:
            return path
        decoded = normalize_path(unquote(_LOCAL_FILES_URL.sub("", path).partition("?")[0]))
        decoded = decoded.removeprefix("'")  # a spreadsheet's text marker
        if _normalize_stem(decoded) in self._files_by_suffix:
            return decoded
        upload = _UPLOAD_NAME.fullmatch(decoded)
        return self._names_by_upload.get(_sanitize_name(upload[1]), path) if upload else path

    @cached_property
    def _names_by_upload(self) -> dict[str, str]:
        return {_sanitize_name(name): name for name in map(posixpath.basename, self.paths)}

    def _find_candidates(self, path: str, allow_renamed: bool) -> list[str]:
        for skipped_count, suffix in enumerate(_list_path_suffixes(path)):
            if files := self._files_by_suffix.get(suffix):
                if allow_renamed or not skipped_count:
                    return files
                depth = suffix.count("/")
                return [file for file in files[:_MAX_CANDIDATES] if file.count("/") == depth]
        return []

    def _filter_by_root(self, matches: dict[str, str], paths: dict[str, str]) -> dict[str, str]:
        """Drop rows of the root's siblings: under `train`, `1.jpg` is not the row `test/1.jpg`."""
        parents = {
            cell: _fold_case(paths[cell]).split("/")[-file.count("/") - 2 :: -1][:1]
            for cell, file in matches.items()
        }
        if [self._root_name] not in parents.values():
            return matches
        return {cell: matches[cell] for cell in matches if parents[cell] in ([], [self._root_name])}


def _select_file(files: list[str], path: str, table_name: str, table_directory: str) -> str:
    """Select one candidate, preferring the table's directory and then the exact spelling."""
    if len(files) == 1:
        return files[0]
    table_relative_path = posixpath.join(table_directory, path)
    for predicate in (
        lambda file: table_relative_path in (file, remove_image_suffix(file)),
        lambda file: file.startswith(f"{table_directory}/"),
        lambda file: f"/{file}".endswith(f"/{path}"),
        lambda file: f"/{remove_image_suffix(file)}".endswith(f"/{path}"),
    ):
        files = [file for file in files if predicate(file)] or files
        if len(files) == 1:
            return files[0]
    raise InputError(
        f"{path!r} in {table_name} matches {len(files)} files ({format_examples(files)}). Add the "
        "directory to the table, build the path from columns with `path='{label}/{file}'`, "
        "or skip the copies with `exclude=`."
    )


def _sanitize_name(name: str) -> str:
    """Return `name` as a web framework stores an upload: `scan (2).png` gives `scan_2.png`."""
    return re.sub(r"[^-\w.]", "", _fold_case(name).replace(" ", "_"))


def _fold_case(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def _normalize_stem(path: str) -> str:
    """Return the case-folded file name without its image suffix or a number's leading zeros."""
    stem = _fold_case(remove_image_suffix(path.rpartition("/")[2]))
    return match[1] if (match := _INTEGER.fullmatch(stem)) else stem


def _list_path_suffixes(path: str) -> list[str]:
    """Return the normalized suffixes of `path`, longest first: `a/b/1`, `b/1`, `1`."""
    parts = [*_fold_case(path).split("/")[:-1], _normalize_stem(path)]
    return ["/".join(parts[start:]) for start in range(len(parts))]
