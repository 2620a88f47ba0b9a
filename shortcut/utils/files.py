"""Write outputs atomically, and compare files by identity."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shortcut.exceptions import InputError


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Raise InputError for an OSError, such as a full disk or a missing permission."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror or error}.") from error


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write `content` (text as UTF-8) to a temporary file, then rename that to `path`."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary_path.write_bytes(
                content.encode(errors="backslashreplace") if isinstance(content, str) else content
            )
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether both paths exist and name one file or directory, through any kind of link."""
    return first.exists() and second.exists() and first.samefile(second)
