"""Turn multi-frame files into a sample per frame, and keep each file or series in one group."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut.data.dataset import Dataset
from shortcut.data.listing import Listing
from shortcut.io.formats import format_frame_name, split_frame_name
from shortcut.io.header_summary import FileSummary
from shortcut.io.image_file import sample_frame_indices
from shortcut.io.intensity import DatasetScales
from shortcut.utils.graphs import find_connected_components
from shortcut.utils.identifiers import encode_ids, encode_strings
from shortcut.utils.text import format_count

INFERRED_GROUP_PREFIX = "inferred-"
"""With a number, the group that `fix` writes for related images that have no patient ID."""


def expand_frames(data: Dataset, listing: Listing, frames_per_file: int) -> Dataset:
    """Return `data` with a row per sampled frame, its `sequence` column and its intensity scales.

    The row of a multi-frame file is repeated for up to `frames_per_file` evenly spaced frames.
    A row that already names a frame is kept as it is.
    """
    assert data.root is not None
    summaries = listing.summaries
    # Masks do not count toward the scales. Files without a row do, so that no table changes them.
    known = {split_frame_name(p)[0] for p in (*data.images["path"], *data.unmatched["path"])}
    image_files = [file for file in listing.images if file in known]
    data = replace(data, intensity_scales=DatasetScales(data.root, image_files, summaries))
    if not summaries:
        return replace(data, images=data.images.assign(sequence=""))
    names = [_list_samples(path, summaries, frames_per_file) for path in data.images["path"]]
    data = data.take(np.repeat(np.arange(len(data)), [len(samples) for samples in names]))
    paths = [path for samples in names for path in samples]
    files = [split_frame_name(path)[0] for path in paths]
    frame_files = {file for file, path in zip(files, paths, strict=True) if file != path}
    series, messages = _find_series(sorted(set(files)), summaries)
    sequences = [series.get(file, file if file in frame_files else "") for file in files]
    images = data.images.assign(path=paths, sequence=sequences)
    images["group"] = _merge_groups(images["group"], images["sequence"])
    if frame_files:
        total = sum(summaries[file].frame_count for file in frame_files if file in summaries)
        messages.append(
            f"Frames: {sum(file in frame_files for file in files):,} of the {total:,} in "
            f"{format_count(len(frame_files), 'file')}, up to {frames_per_file:,} per file "
            "(`frames_per_file=`). Each file is kept in one group"
        )
    return replace(data, images=images, inferred=(*data.inferred, *messages))


def include_named_frames(files: Sequence[str], names: Iterable[str]) -> list[str]:
    """Replace each of `files` by its frames among `names`, the paths in a table, if it has any."""
    frames = defaultdict(set)
    for file, index in map(split_frame_name, names):
        if index is not None:
            frames[file].add(index)
    return [
        name
        for file in files
        for name in [format_frame_name(file, i) for i in sorted(frames.get(file, ()))] or [file]
    ]


def get_declared_groups(data: Dataset) -> pd.Series:
    """Return each image's patient ID, or "" if its group is only a file, a series or inferred."""
    groups = data.images["group"]
    is_inferred = groups.str.fullmatch(rf"{INFERRED_GROUP_PREFIX}\d+")
    return groups.mask(is_inferred | (groups == data.images.get("sequence", "")), "")


def count_series_slices(data: Dataset) -> pd.Series:
    """Return the number of files in each image's series of single-frame files, or NaN."""
    paths = data.images["path"]
    sequences = data.images.get("sequence", pd.Series("", paths.index))
    is_slice = (sequences != "") & ~paths.str.contains(r"#[0-9]+$")
    return paths[is_slice].groupby(sequences[is_slice]).transform("nunique").reindex(paths.index)


def _list_samples(path: str, summaries: Mapping[str, FileSummary], sample_count: int) -> list[str]:
    if path not in summaries:
        return [path]
    frame_count = summaries[path].frame_count
    # A file whose own name ends like a frame index needs an explicit one.
    if frame_count == 1 and split_frame_name(path)[1] is None:
        return [path]
    indices = sample_frame_indices(frame_count, sample_count)
    return [format_frame_name(path, index) for index in indices]


def _find_series(
    all_files: Sequence[str], summaries: Mapping[str, FileSummary]
) -> tuple[dict[str, str], list[str]]:
    """Return the first file of each file's DICOM series, which names it, and messages."""
    files_by_series = defaultdict(list)
    for file in all_files:
        if file in summaries and summaries[file].series:
            files_by_series[summaries[file].series].append(file)
    first_files: dict[str, str] = {}
    messages = []
    for files in files_by_series.values():
        if len(files) == 1:
            continue
        instance_count = len({summaries[file].instance for file in files})
        if len(files) > len(all_files) / 2 and instance_count <= len(files) / 2:
            messages.append(
                f"DICOM series: {len(files):,} files share one SeriesInstanceUID without distinct "
                "instance numbers or positions, so it is ignored as a placeholder"
            )
        else:
            first_files |= dict.fromkeys(files, files[0])
    if first_files:
        messages.append(
            f"DICOM series: {len(set(first_files.values())):,}, with {len(first_files):,} files. "
            "Each series is kept in one group"
        )
    return first_files, messages


def _merge_groups(groups: pd.Series, sequences: pd.Series) -> pd.Series:
    """Give the rows of a sequence its first patient ID, or else the name of the sequence."""
    in_sequence = (sequences != "").to_numpy()
    if not in_sequence.any():
        return groups
    patients = encode_ids(groups)
    components = find_connected_components(patients, encode_strings(sequences.tolist()))
    by_component = pd.Series(patients).groupby(components)
    is_mixed = by_component.transform("nunique") > 1
    first_ids = groups.where(patients >= 0).groupby(components).transform("first")
    # The spelling of an ID is kept unless the sequence joins it to another.
    return groups.mask(is_mixed | (patients < 0), first_ids).fillna(sequences).astype(str)
