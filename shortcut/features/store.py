"""The readable images of a dataset, and cached computation on them."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.data.dataset import Dataset
from shortcut.data.frames import count_series_slices
from shortcut.exceptions import InputError
from shortcut.features.cache import Cache, deserialize_array, serialize_array
from shortcut.features.decoding import (
    BATCH_SIZE,
    IMAGE_ENTRY,
    PROPERTIES_ENTRY,
    DecodeOptions,
    decode_cached_image,
    decode_files,
    encode_cached_image,
)
from shortcut.features.extractors import Extractor, run_extractors
from shortcut.features.locations import name_locations
from shortcut.io.formats import get_frame_digest, hash_stream, split_frame_name
from shortcut.io.headers import LocationCell
from shortcut.io.image_file import UnreadableImageError
from shortcut.io.images import decode_frame
from shortcut.io.intensity import Scales
from shortcut.io.opening import open_image_stream, translate_decoder_errors
from shortcut.utils.executors import WorkerPool
from shortcut.utils.hashing import hash_values
from shortcut.utils.progress import ProgressCallback

Network = Callable[[Sequence[np.ndarray]], np.ndarray]
"""Maps RGB images to an array with a row per image."""


@dataclass(frozen=True, eq=False)
class FeatureStore:
    """Per-image results, cached by the digest of each image's content.

    Attributes
    ----------
    data : Dataset
        The readable images, ordered by content digest. Every row index in an audit refers to these.
    keys : list of str
        The digest of each image's content: that of its file, combined with any frame index.
    properties : DataFrame
        A row per image: width, height, header fields and pixel statistics. NaN is unknown.
    sizes : ndarray of int, shape (images, 2)
        The width and height of each upright original.
    unreadable : DataFrame
        The rows of `Dataset.images` whose files cannot be decoded, with a `reason` column.
    batch_size : int
        The number of images in each forward pass.
    scales : mapping
        The intensity scales with which the images were decoded.
    location_names : dict
        The pseudonym of each GPS grid cell. The cells must not be written to any file.
    """

    data: Dataset
    keys: list[str]
    properties: pd.DataFrame
    sizes: np.ndarray
    unreadable: pd.DataFrame
    cache: Cache
    workers: WorkerPool
    progress: ProgressCallback
    batch_size: int = BATCH_SIZE
    scales: Scales = field(default_factory=dict)
    location_names: dict[LocationCell, str] = field(default_factory=dict, repr=False)

    def load_image(self, row: int) -> np.ndarray:
        """Return an upright RGB image of shape (height, width, 3), at most 512 pixels long."""
        return decode_cached_image(self.load_encoded_image(row))

    def load_encoded_image(self, row: int) -> bytes:
        """Return the image as a JPEG. A quick audit needs few, and caches them on demand."""
        entry = IMAGE_ENTRY, self.keys[row]
        if entry not in self.cache:
            self._cache_images(row)
        return self.cache[entry]

    def map_images[Result](
        self, function: Callable[[np.ndarray], Result], task: str = "Measuring"
    ) -> list[Result]:
        """Return `function` of every image. Nothing is cached, since the function may change."""
        rows = range(len(self.keys))
        return self._map_batches(
            lambda batch: [function(self.load_image(row)) for row in batch], rows, task
        )

    def extract_features(
        self,
        extractors: Sequence[Extractor],
        task: str,
        rows: Sequence[int] | None = None,
        *,
        holds_gil: bool = False,
    ) -> None:
        """Run `extractors` on the images whose results are not cached, decoding each once.

        With `holds_gil` they may run in other processes. A network should not: each would load it.
        """
        rows = range(len(self.keys)) if rows is None else rows
        keys = self._get_keys(rows)
        missing = {
            extractor.key: self._find_missing(extractor.key, keys) for extractor in extractors
        }
        pending_rows = [rows[index] for index in sorted(set().union(*missing.values()))]
        batches, completed = list(batched(pending_rows, self.batch_size)), 0
        jobs = ([self.load_encoded_image(row) for row in batch] for batch in batches)
        extract = partial(_decode_and_extract, [e for e in extractors if missing[e.key]])
        workers = self.workers.select_processes(len(pending_rows) if holds_gil else 0)
        for batch, results in zip(batches, workers.map(extract, jobs), strict=True):
            for name, arrays in results.items():
                self._store_arrays(name, self._get_keys(batch), arrays)
            completed += len(batch)
            self.progress(task, completed, len(pending_rows))

    def load_features(
        self, extractor: Extractor, rows: Iterable[int] | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the arrays that `extractor` has already computed."""
        return (deserialize_array(self.cache[extractor.key, key]) for key in self._get_keys(rows))

    def get_or_compute(
        self, name: str, keys: Sequence[str], compute: Callable[[list[int]], Iterable[np.ndarray]]
    ) -> list[np.ndarray]:
        """Return an array per key. `compute` receives the indices of the uncached keys."""
        if missing := self._find_missing(name, keys):
            self._store_arrays(name, [keys[index] for index in missing], compute(missing))
        return [deserialize_array(self.cache[name, key]) for key in keys]

    def run_network(
        self,
        name: str,
        network: Network,
        keys: Sequence[str],
        render: Callable[[int], np.ndarray],
        task: str,
    ) -> np.ndarray:
        """Return `network`'s output per key. `render` makes the input from a key's index."""

        def predict_batch(indices: Sequence[int]) -> np.ndarray:
            return network([render(index) for index in indices])

        compute = partial(self._map_batches, predict_batch, task=task)
        return np.stack(self.get_or_compute(name, keys, compute))

    def _cache_images(self, row: int) -> None:
        """Decode the image `row`, and the other frames of its file, so that it is hashed once."""
        paths = self.data.images["path"]
        file, index = split_frame_name(paths.iat[row])
        rows = [row] if index is None else np.flatnonzero(paths.str.startswith(f"{file}#"))
        indices = [split_frame_name(paths.iat[frame_row])[1] for frame_row in rows]
        path = Path(self.data.root or "", file)
        try:
            with translate_decoder_errors(), path.open("rb") as stream:
                digest = hash_stream(stream)
                if get_frame_digest(digest, index) != self.keys[row]:
                    raise UnreadableImageError("its content differs")
                with open_image_stream(stream, file) as image_file:
                    for index in sorted(indices, key=lambda index: index or 0):
                        image = decode_frame(image_file, index or 0, scales=self.scales).image
                        key = get_frame_digest(digest, index)
                        self.cache.put([(IMAGE_ENTRY, key, encode_cached_image(image))])
        except UnreadableImageError as error:
            raise InputError(f"{path} changed during the audit ({error}). Run it again.") from error

    def _map_batches[Result](
        self,
        function: Callable[[Sequence[int]], Iterable[Result]],
        indices: Sequence[int],
        task: str,
    ) -> list[Result]:
        results: list[Result] = []
        for batch_results in self.workers.local.map(function, batched(indices, self.batch_size)):
            results.extend(batch_results)
            self.progress(task, len(results), len(indices))
        return results

    def _get_keys(self, rows: Iterable[int] | None) -> list[str]:
        return self.keys if rows is None else [self.keys[row] for row in rows]

    def _find_missing(self, name: str, keys: Sequence[str]) -> list[int]:
        """Return one index for each distinct key that has no cached result."""
        indices = {key: index for index, key in enumerate(keys)}
        return [index for key, index in indices.items() if (name, key) not in self.cache]

    def _store_arrays(self, name: str, keys: Sequence[str], arrays: Iterable[np.ndarray]) -> None:
        self.cache.put(
            [(name, key, serialize_array(array)) for key, array in zip(keys, arrays, strict=True)]
        )


def build_feature_store(
    data: Dataset,
    extractors: Sequence[Extractor],
    cache: Cache,
    workers: WorkerPool,
    progress: ProgressCallback,
    *,
    keep_images: bool = True,
    batch_size: int | None = None,
    reference: FeatureStore | None = None,
) -> FeatureStore:
    """Decode every file that is not cached, running `extractors` on it in the same pass.

    To be comparable with the images of `reference`, `data` takes its intensity scales and its
    location pseudonyms.
    """
    if data.root is None:
        raise InputError("This needs images: pass their directory, and the table as `table=`.")
    root = data.root.resolve()
    paths = [root / path for path in data.images["path"]]
    scales = {**data.intensity_scales, **(reference.scales if reference else {})}
    # Every cached result depends on the decoded pixels, and so on the scales.
    cache = cache.select_namespace(f" {hash_values(sorted(scales.items()))}" if scales else "")
    outcomes = decode_files(
        paths, DecodeOptions(extractors, scales, keep_images), cache, workers, progress
    )
    is_readable = np.array([isinstance(outcome, str) for outcome in outcomes])
    unreadable = data.images.assign(reason=list(map(str, outcomes)))[~is_readable]
    if not is_readable.any():
        path, reason = unreadable[["path", "reason"]].iloc[0]
        raise InputError(f"None of the {len(paths)} images can be read. {path}: {reason}.")

    # Folds and samples follow row order, so ordering by content makes them independent of names.
    order = data.images[["label", "split"]].assign(digest=outcomes)[is_readable]
    rows = order.sort_values(["digest", "label", "split"], kind="stable").index.to_numpy()
    keys = [str(outcomes[row]) for row in rows]
    properties = pd.DataFrame([json.loads(cache[PROPERTIES_ENTRY, key]) for key in keys])
    sizes = properties[["width", "height"]].to_numpy()
    readable = data.take(rows)
    location_names = dict(reference.location_names) if reference else {}
    if "location" in properties:
        located_rows = properties["location"].dropna().index
        located_paths = [paths[row] for row in rows[located_rows]]
        names = name_locations(located_paths, location_names, workers)
        properties["location"] = pd.Series(names, located_rows, dtype=str)
    if (slice_counts := count_series_slices(readable)).notna().any():
        properties["slice_count"] = slice_counts.fillna(properties.get("slice_count", np.nan))
    return FeatureStore(
        readable,
        keys,
        properties,
        sizes,
        unreadable,
        cache,
        workers,
        progress,
        batch_size or BATCH_SIZE,
        scales,
        location_names,
    )


def _decode_and_extract(
    extractors: Sequence[Extractor], encoded_images: list[bytes]
) -> dict[str, list[np.ndarray]]:
    return run_extractors(extractors, [decode_cached_image(image) for image in encoded_images])
