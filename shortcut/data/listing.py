"""Walk a directory and classify its files as images, tables or other formats."""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from shortcut.data.load_log import LoadLog
from shortcut.exceptions import InputError
from shortcut.io.formats import (
    ARRAY_SUFFIXES,
    DICOM_PREFIX_BYTES,
    SINGLE_FRAME_SUFFIXES,
    get_image_suffix,
    is_dicom,
    remove_image_suffix,
)
from shortcut.io.header_summary import FileSummary, summarize_files
from shortcut.io.tables import TABLE_SUFFIXES

MAX_FILES = 10_000_000

_SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "dicomdir"}
    | {"thumbs.db", "desktop.ini"}
)
_OUTPUT_MANIFEST = ".shortcut-outputs.json"
_AUDIT_FILES = frozenset(
    {"report.json", "report.html", "images.csv", "pairs.csv", "cache", "settings.yaml"}
    | {"gallery.html", "gallery_files", "figures", "methods.md", "review.json"}
    | {"predictions.csv", "saliency.csv", "saliency_maps.npz", "ablations.csv"}
)
_LIST_NAMES = {
    **{"json": "json", "xml": "xml", "yaml": "yaml", "yml": "yaml"},
    **dict.fromkeys(("txt", "names", "labels"), "text"),
}
"""The attribute of `Listing` for each suffix of an annotation or a list."""


@dataclass
class Listing:
    """Sorted paths by file type, relative to the root and with forward slashes.

    `images` includes volumes and videos. `summaries` describes each of them whose format can hold
    several frames.
    """

    images: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    json: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    xml: list[str] = field(default_factory=list)
    yaml: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    summaries: dict[str, FileSummary] = field(default_factory=dict)


def list_directory(root: Path, log: LoadLog, exclude: Sequence[str] = ()) -> Listing:
    """List `root`. Hidden files and audit outputs are skipped; a symlink is followed once."""
    listing = Listing()
    # Keyed by (inode, device). The ancestors are included because a symlink to one is a cycle.
    visited = {parent.stat()[1:3] for parent in root.resolve().parents}
    pending = deque([""])
    unreadable, invalid_names, entry_count = [], [], 0
    while pending:
        prefix = pending.pop()
        try:
            file_id = (root / prefix).stat()[1:3]
            if file_id in visited and file_id[0]:  # some network drives report inode 0
                continue
            visited.add(file_id)
            entries = _list_entries(root / prefix)
        except OSError as error:
            if not prefix:
                raise InputError(f"Cannot read {root}: {error.strerror}.") from error
            unreadable.append(prefix)
            continue
        if (entry_count := entry_count + len(entries)) > MAX_FILES:
            raise InputError(f"{root} holds more than the limit of {MAX_FILES:,} files.")
        for entry in entries:
            path = prefix + entry.name
            if any(fnmatch(path, glob) or fnmatch(entry.name, glob) for glob in exclude):
                continue
            if not path.isascii() and path != (printable := path.encode(errors="replace").decode()):
                invalid_names.append(printable)
            elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112
                pending.appendleft(f"{path}/")  # visited last, so that the real path is used
            elif entry.is_dir(follow_symlinks=False):
                pending.append(f"{path}/")
            else:
                _classify_file(entry, path, listing)
    for paths in vars(listing).values():
        if isinstance(paths, list):
            paths.sort()
    _exclude_auxiliary_files(root, listing, log)
    log.add_exclusions("folders that cannot be read", unreadable)
    log.add_exclusions("names that are not valid UTF-8", invalid_names)
    log.add_exclusions("files in a format that is not read", listing.unsupported)
    return listing


def _exclude_auxiliary_files(root: Path, listing: Listing, log: LoadLog) -> None:
    """Read the headers into `listing.summaries`, and exclude the files that are not samples."""
    suffixes = {file: get_image_suffix(file) for file in listing.images}
    files = [file for file, suffix in suffixes.items() if suffix not in SINGLE_FRAME_SUFFIXES]
    listing.summaries = summaries = summarize_files(root, files)
    reasons = {file: summaries[file].auxiliary_kind for file in files}
    # Beside images, a top-level array or one named after an image holds features or a depth map.
    arrays = {file for file in files if suffixes[file] in ARRAY_SUFFIXES}
    stems = {remove_image_suffix(file) for file in suffixes.keys() - arrays} if arrays else set()
    for file in arrays:
        is_top_level = "/" not in file and len(arrays) < len(stems)
        if is_top_level or remove_image_suffix(file) in stems:
            reasons[file] = "NumPy arrays that accompany the images"
    if sum(map(bool, reasons.values())) == len(suffixes):  # a dataset of localizers, for example
        reasons = {file: reasons[file] for file in files if not summaries[file].frame_count}
    for reason in sorted(set(reasons.values()) - {""}):
        log.add_exclusions(reason, (file for file in reasons if reasons[file] == reason))
    listing.images = [file for file in listing.images if not reasons.get(file)]


def _list_entries(directory: Path) -> list[os.DirEntry[str]]:
    with os.scandir(directory) as scanner:
        entries = {entry.name: entry for entry in scanner}
    is_audit = _OUTPUT_MANIFEST in entries or entries.keys() >= {"report.json", "images.csv"}
    return [
        entries[name]
        for name in sorted(entries.keys() - _AUDIT_FILES if is_audit else entries)
        if not name.startswith((".", "~$")) and name.lower() not in _SYSTEM_NAMES
    ]


def _classify_file(entry: os.DirEntry[str], path: str, listing: Listing) -> None:
    if not entry.is_symlink() and not entry.is_file():  # reading a FIFO would block
        return
    _, dot, suffix = entry.name.lower().removesuffix(".gz").rpartition(".")
    if get_image_suffix(entry.name):
        listing.images.append(path)
    elif dot + suffix in TABLE_SUFFIXES:
        listing.tables.append(path)
    elif dot and suffix in _LIST_NAMES:
        getattr(listing, _LIST_NAMES[suffix]).append(path)
    elif dot and suffix == "log":  # such as the changes.log of `fix`
        return
    elif _has_dicom_prefix(Path(entry), needs_preamble=bool(dot) and suffix.isalpha()):
        listing.images.append(path)
    else:
        listing.unsupported.append(path)


def _has_dicom_prefix(path: Path, *, needs_preamble: bool) -> bool:
    """Identify DICOM by content, since names such as `IM0001` and `1.2.840` have no suffix."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            prefix = file.read(DICOM_PREFIX_BYTES)
        return prefix[128:] == b"DICM" if needs_preamble else is_dicom(prefix)
    except OSError:
        return False
