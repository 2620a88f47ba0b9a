"""Paths for the repaired files that are valid on any system, and never equal."""

import re
from collections.abc import Sequence
from itertools import chain, count
from pathlib import PurePosixPath

import pandas as pd

from shortcut.io.formats import remove_image_suffix

MAX_NAME_BYTES = 180
_UNSAFE_CHARACTER = re.compile(r'[<>:"/\\|?*#\x00-\x1f\ud800-\udfff]|^[. ]|[. ]$')
_RESERVED_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d|__macosx)(\..*)?", re.IGNORECASE)


def create_output_stems(
    files: Sequence[str], splits: Sequence[str], labels: Sequence[str] | None
) -> list[str]:
    """Return `split/class/name` for each of `files`, or `split/name` without `labels`.

    A name that repeats is prefixed with its old directories. Equal files get equal paths.
    """
    used_names: set[str] = set()
    directories = {
        label: _reserve_name(_sanitize_name(label or "none"), used_names)
        for label in sorted(set(labels or ()))
    }
    parents = list(splits)
    if labels is not None:
        parents = [
            f"{split}/{directories[label]}" for split, label in zip(splits, labels, strict=True)
        ]
    table = pd.DataFrame({"file": files, "parent": parents}, dtype=object).drop_duplicates("file")
    stems = table["file"].map(lambda file: remove_image_suffix(PurePosixPath(file).name))
    is_repeated = pd.concat([table["parent"], stems.str.casefold()], axis=1).duplicated(keep=False)
    stems = stems.mask(is_repeated, table["file"].map(remove_image_suffix))
    path_by_file = {
        file: _reserve_name(f"{parent}/{_sanitize_name(stem)}", used_names)
        for file, parent, stem in zip(table["file"], table["parent"], stems, strict=True)
    }
    return [path_by_file[file] for file in files]


def _sanitize_name(text: str) -> str:
    """Return one path component that is not hidden, reserved or a reference to a parent."""
    shortened = _UNSAFE_CHARACTER.sub("_", text).encode()[-MAX_NAME_BYTES:].decode(errors="ignore")
    name = _UNSAFE_CHARACTER.sub("_", shortened) or "_"
    return f"_{name}" if _RESERVED_NAME.fullmatch(name) else name


def _reserve_name(name: str, used_names: set[str]) -> str:
    """Return `name`, numbered if it is in `used_names`. Some file systems ignore case."""
    candidates = chain([name], (f"{name}~{number}" for number in count(2)))
    name = next(candidate for candidate in candidates if candidate.casefold() not in used_names)
    used_names.add(name.casefold())
    return name
