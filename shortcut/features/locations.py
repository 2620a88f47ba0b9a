"""Pseudonyms for GPS positions. They are assigned on each run, so that no position is cached."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from shortcut.io.formats import split_frame_name
from shortcut.io.headers import LocationCell
from shortcut.io.image_file import UnreadableImageError
from shortcut.io.opening import open_image_file
from shortcut.utils.executors import WorkerPool


def name_locations(
    paths: Sequence[Path], names: dict[LocationCell, str], workers: WorkerPool
) -> list[str | None]:
    """Return the pseudonym of each file's grid cell, adding new cells to `names` in order."""
    return [
        None if cell is None else names.setdefault(cell, f"area-{len(names) + 1}")
        for cell in workers.local.map(_read_location_cell, paths)
    ]


def _read_location_cell(path: Path) -> LocationCell | None:
    with suppress(UnreadableImageError), open_image_file(split_frame_name(str(path))[0]) as file:
        return file.location_cell
    return None
