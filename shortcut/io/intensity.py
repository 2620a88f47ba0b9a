"""Estimate one intensity scale for each source of 16-bit or float images in a dataset."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from shortcut.io.formats import JPEG_SUFFIXES, get_image_suffix
from shortcut.io.header_summary import FileSummary, summarize_files
from shortcut.io.image_file import (
    IntensityRange,
    UnreadableImageError,
    sample_frame_indices,
)
from shortcut.io.opening import open_image_file
from shortcut.io.pixels import combine_ranges, expand_to_bit_depth, measure_range
from shortcut.io.raster import is_8_bit_png

Scales = Mapping[str, IntensityRange]
"""The intensity range of each `ImageFile.intensity_source`."""

MAX_SAMPLED_FILES = 64
_FRAMES_PER_SAMPLED_FILE = 3
_8_BIT_SUFFIXES = JPEG_SUFFIXES | {"bmp", "webp", "avif", "heic", "heif"}


class DatasetScales(Mapping[str, IntensityRange]):
    """The scales of `files` under `root`, estimated on first use.

    `summaries` holds the files whose headers have already been read.
    """

    def __init__(
        self, root: Path, files: Sequence[str], summaries: Mapping[str, FileSummary]
    ) -> None:
        self._root = root
        self._files = [file for file in files if get_image_suffix(file) not in _8_BIT_SUFFIXES]
        self._sources = {file: summary.intensity_source for file, summary in summaries.items()}

    def __getitem__(self, source: str) -> IntensityRange:
        return self._ranges[source]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ranges)

    def __len__(self) -> int:
        return len(self._ranges)

    @cached_property
    def _ranges(self) -> dict[str, IntensityRange]:
        files = [f for f in self._files if f in self._sources or not is_8_bit_png(self._root / f)]
        unread = summarize_files(self._root, [file for file in files if file not in self._sources])
        sources = self._sources | {file: unread[file].intensity_source for file in unread}
        paths_by_source = defaultdict(list)
        for file in files:
            if sources[file]:
                paths_by_source[sources[file]].append(self._root / file)
        return {source: _estimate_range(paths) for source, paths in paths_by_source.items()}


def select_range(format_name: str, ranges: Iterable[IntensityRange | None]) -> IntensityRange:
    """Return the scale for frames with these measured `ranges`, of files in `format_name`."""
    bounds = combine_ranges(ranges)
    # Rescaled DICOM values are physical units, which are unrelated to the bit depth.
    return bounds if format_name == "DICOM" else expand_to_bit_depth(bounds)


def _estimate_range(paths: Sequence[Path]) -> IntensityRange:
    """Measure evenly spaced files. `paths` is sorted, so each class directory is represented."""
    ranges, format_name = [], ""
    for position in sample_frame_indices(len(paths), MAX_SAMPLED_FILES):
        with suppress(UnreadableImageError), open_image_file(paths[position]) as file:
            format_name = str(file.header["format"])
            for index in sample_frame_indices(file.frame_count, _FRAMES_PER_SAMPLED_FILE):
                ranges.append(measure_range(file.read_frame(index).pixels))
    return select_range(format_name, ranges)
