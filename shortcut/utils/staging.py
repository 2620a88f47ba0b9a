"""Write a directory atomically."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from shortcut.exceptions import InputError
from shortcut.utils.files import translate_write_errors


def require_empty_directory(output_directory: Path) -> None:
    """Raise InputError unless `output_directory` is new, or empty but for a killed run's files."""
    with translate_write_errors(output_directory):
        if output_directory.exists() and (
            not output_directory.is_dir()
            or set(output_directory.iterdir()) - _find_stale_directories(output_directory)
        ):
            raise InputError(f"{output_directory} is not empty. Choose a new or empty directory.")


@contextmanager
def stage_directory(output_directory: Path, resume_key: str = "") -> Iterator[Path]:
    """Yield a hidden directory whose content becomes `output_directory` if no error is raised.

    With `resume_key`, a digest of 32 hexadecimal digits, the directory is kept after an error, and
    the next call with the same key yields it again.
    """
    require_empty_directory(output_directory)
    parent = _get_staging_parent(output_directory)
    directory = parent / f".{output_directory.name}.{resume_key or uuid4().hex}.partial"
    with translate_write_errors(output_directory):
        for stale_directory in _find_stale_directories(output_directory) - {directory}:
            shutil.rmtree(stale_directory)
        directory.mkdir(parents=True, exist_ok=True)
        try:
            yield directory
            if parent == output_directory:
                # Tables and configs go last, so that they never list missing files.
                for entry in sorted(directory.iterdir(), key=Path.is_file):
                    entry.rename(output_directory / entry.name)
                directory.rmdir()
            else:
                directory.rename(output_directory)
        finally:
            if not resume_key:
                shutil.rmtree(directory, ignore_errors=True)


def _get_staging_parent(output_directory: Path) -> Path:
    """An existing directory is not replaced: it may be a mount point or the working directory."""
    return output_directory if output_directory.exists() else output_directory.parent


def _find_stale_directories(output_directory: Path) -> set[Path]:
    staged = _get_staging_parent(output_directory).glob(f".*.{'[0-9a-f]' * 32}.partial")
    return {path for path in staged if path.name.rsplit(".", 2)[0] == f".{output_directory.name}"}
