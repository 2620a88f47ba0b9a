"""The image files that gallery.html shows. They are named by content, so a rerun skips them."""

import re
from collections.abc import Callable, Mapping
from itertools import accumulate, batched
from pathlib import Path

import cv2
import numpy as np

from shortcut.exceptions import InputError
from shortcut.features.decoding import encode_cached_image
from shortcut.io.formats import hash_sample
from shortcut.io.images import UnreadableImageError, read_image
from shortcut.utils.executors import WorkerPool
from shortcut.utils.files import translate_write_errors, write_atomically
from shortcut.utils.hashing import hash_values
from shortcut.utils.progress import ProgressCallback, ignore_progress
from shortcut.visualization.heatmaps import colorize_heatmap

THUMBNAIL_DIRECTORY = "gallery_files"
BATCH_SIZE = 32
_FILE_NAME = re.compile(r"[0-9a-f]{32}\.(jpg|png)")

type FileSources = Mapping[str, Callable[[], bytes | None]]
"""For each file name, a function that returns the content, or None if that is unavailable."""


def get_thumbnail_name(digest: str) -> str:
    return f"{digest}.jpg"


def get_map_name(saliency_map: np.ndarray) -> str:
    return f"{hash_values(saliency_map)}.png"


def encode_map(saliency_map: np.ndarray) -> bytes:
    """Return a colored PNG at the map's own resolution. The browser stretches it."""
    colors = cv2.cvtColor(colorize_heatmap(saliency_map), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", colors)[1].tobytes()


def read_thumbnail(path: Path, digest: str) -> bytes | None:
    """Return a JPEG of the original at `path`, or None if it is missing or has changed."""
    try:
        is_unchanged = hash_sample(path) == digest
        return encode_cached_image(read_image(path)) if is_unchanged else None
    except (OSError, InputError, UnreadableImageError):
        return None


def update_thumbnails(
    output: Path,
    sources: FileSources,
    workers: WorkerPool,
    progress: ProgressCallback = ignore_progress,
) -> set[str]:
    """Write the missing files of `sources`, delete all others, and return the names that exist."""
    directory = output / THUMBNAIL_DIRECTORY

    def write_batch(names: tuple[str, ...]) -> int:
        for name in names:
            if content := sources[name]():
                write_atomically(directory / name, content)
        return len(names)

    with translate_write_errors(directory):
        existing = _list_thumbnails(directory)
        for name in existing - sources.keys():
            (directory / name).unlink(missing_ok=True)
    # The names come from images.csv, which may have been edited.
    missing = [name for name in sources if name not in existing and _FILE_NAME.fullmatch(name)]
    for completed in accumulate(workers.local.map(write_batch, batched(missing, BATCH_SIZE))):
        progress("Writing the gallery", completed, len(missing))
    return _list_thumbnails(directory)


def _list_thumbnails(directory: Path) -> set[str]:
    return {path.name for path in directory.glob("*") if _FILE_NAME.fullmatch(path.name)}
