"""Summarize files from their headers, before any pixels are decoded."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from shortcut.io.image_file import NoPixelDataError, UnreadableImageError
from shortcut.io.opening import open_image_file

_THREAD_COUNT = 4  # parsing holds the GIL, so more threads would only overlap disk latency
_CHUNK_SIZE = 1024


@dataclass(frozen=True, slots=True)
class FileSummary:
    """The attributes of an `ImageFile` that loading a dataset needs.

    An unreadable file has the defaults, and is reported when it is decoded.
    """

    frame_count: int = 1
    intensity_source: str = ""
    series: tuple[str, ...] = field(default=(), repr=False)
    instance: str = ""
    auxiliary_kind: str = ""


def summarize_files(root: Path, files: Sequence[str]) -> dict[str, FileSummary]:
    """Return the summary of each of `files`, which are relative to `root`."""
    paths = [root / file for file in files]
    # The first file is read in this thread, where the import of its reader can be interrupted.
    summaries = list(map(summarize_file, paths[:1]))
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        for start in range(1, len(paths), _CHUNK_SIZE):
            summaries += executor.map(summarize_file, paths[start : start + _CHUNK_SIZE])
    return dict(zip(files, summaries, strict=True))


def summarize_file(path: Path) -> FileSummary:
    """Return the summary of the file at `path`."""
    try:
        with open_image_file(path) as file:
            count, source = file.frame_count, file.intensity_source
            return FileSummary(count, source, file.series, file.instance, file.auxiliary_kind)
    except NoPixelDataError as error:
        return FileSummary(frame_count=0, auxiliary_kind=str(error))
    except UnreadableImageError:
        return FileSummary()
