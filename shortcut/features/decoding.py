"""The single pass over the user's files, in which each is opened and hashed once, and cached."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from itertools import batched, chain
from pathlib import Path

import cv2
import numpy as np

from shortcut.features.cache import Cache, serialize_array
from shortcut.features.extractors import Extractor, run_extractors
from shortcut.features.pixel_statistics import compute_pixel_statistics
from shortcut.io.formats import format_frame_name, get_frame_digest, hash_stream, split_frame_name
from shortcut.io.image_file import ImageFile, UnreadableImageError
from shortcut.io.images import DecodedImage, decode_frame
from shortcut.io.intensity import Scales
from shortcut.io.opening import open_image_stream, translate_decoder_errors
from shortcut.utils.executors import WorkerPool
from shortcut.utils.hashing import hash_content
from shortcut.utils.progress import ProgressCallback

BATCH_SIZE = 16
IMAGE_ENTRY, PROPERTIES_ENTRY, _DIGEST_ENTRY = "image", "properties", "digest"
"""Names in the cache: the reduced image, its header fields and statistics, and a path's digest."""

_MAX_BUFFERED_BYTES = 32 * 2**20  # a smaller file is read once, for both hashing and decoding
_JPEG_OPTIONS = [
    *(cv2.IMWRITE_JPEG_QUALITY, 93),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]

type _FileJob = tuple[str, dict[int | None, str]]
"""A file, and the cached digest (or "") of each frame index to read. None is the whole file."""
type _Result[Content] = tuple[str, Content | None] | UnreadableImageError
"""A sample's digest with its content (None if cached), or the reason that it is unreadable."""


@dataclass(frozen=True)
class DecodeOptions:
    """What to compute from each image. `keep_images` also caches a reduced copy of it."""

    extractors: Sequence[Extractor]
    scales: Scales
    keep_images: bool


class _InaccessibleFileError(UnreadableImageError):
    """The operating system cannot open or read a file."""


def encode_cached_image(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), _JPEG_OPTIONS)[1].tobytes()


def decode_cached_image(content: bytes) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)


def decode_files(
    paths: Sequence[Path],
    options: DecodeOptions,
    cache: Cache,
    workers: WorkerPool,
    progress: ProgressCallback,
) -> list[str | UnreadableImageError]:
    """Return each file's or frame's digest or error, and cache the results for new content."""

    def get_cached_digest(file: str, index: int | None) -> str:
        entry = _DIGEST_ENTRY, _hash_name(file, index)
        digest = cache[entry].decode() if entry in cache else ""
        return "" if options.keep_images and (IMAGE_ENTRY, digest) not in cache else digest

    samples = [split_frame_name(str(path)) for path in paths]
    batches = _create_batches(samples)
    jobs = (
        [(file, {i: get_cached_digest(file, i) for i in batch[file]}) for file in batch]
        for batch in batches
    )
    outcomes: dict[tuple[str, int | None], str | UnreadableImageError] = {}
    batch_results = workers.select_processes(len(paths)).map(partial(_process_files, options), jobs)
    for batch, results in zip(batches, batch_results, strict=True):
        new_entries = []
        batch_samples = ((file, index) for file in batch for index in batch[file])
        for (file, index), result in zip(batch_samples, results, strict=True):
            if isinstance(result, UnreadableImageError):
                outcomes[file, index] = _explain_error(result, file, workers)
                continue
            digest, entries = result
            outcomes[file, index] = digest
            if entries:
                new_entries += [(name, digest, value) for name, value in entries.items()]
                new_entries.append((_DIGEST_ENTRY, _hash_name(file, index), digest.encode()))
        cache.put(new_entries)
        progress(
            "Reading images", len(paths) if batch is batches[-1] else len(outcomes), len(paths)
        )
    return [outcomes[sample] for sample in samples]


def _create_batches(samples: Sequence[tuple[str, int | None]]) -> list[dict[str, list[int | None]]]:
    """Group the samples into batches of whole files, each with its frame indices in order."""
    indices_by_file = defaultdict(set)
    for file, index in samples:
        indices_by_file[file].add(index)
    batches: list[dict[str, list[int | None]]] = []
    sample_count = BATCH_SIZE
    for file, indices in indices_by_file.items():
        if sample_count >= BATCH_SIZE:
            batches.append({})
            sample_count = 0
        batches[-1][file] = sorted(indices, key=lambda index: index or 0)
        sample_count += len(indices)
    return batches


def _hash_name(file: str, index: int | None) -> str:
    return hash_content(os.fsencode(format_frame_name(file, index)))  # need not be valid text


def _explain_error(
    error: UnreadableImageError, file: str, workers: WorkerPool
) -> UnreadableImageError:
    is_remote = workers.local is not workers
    if is_remote and isinstance(error, _InaccessibleFileError) and os.access(file, os.R_OK):
        return UnreadableImageError(f"not visible to the cluster worker at this path ({error})")
    return error


def _process_files(
    options: DecodeOptions, jobs: Sequence[_FileJob]
) -> list[_Result[dict[str, bytes]]]:
    decoded_samples = chain.from_iterable(_decode_file(*job, options.scales) for job in jobs)
    # Decoding releases the GIL, so threads contend for it less if each decodes its batch first.
    return [
        result
        if isinstance(result, UnreadableImageError)
        else (result[0], _create_entries(result[1], options) if result[1] else None)
        for batch in batched(decoded_samples, BATCH_SIZE)
        for result in batch
    ]


def _decode_file(
    name: str, cached_digests: dict[int | None, str], scales: Scales
) -> Iterator[_Result[DecodedImage]]:
    """Yield a result for each key of `cached_digests`."""
    try:
        with Path(name).open("rb") as raw_stream:
            if os.fstat(raw_stream.fileno()).st_size <= _MAX_BUFFERED_BYTES:
                content = raw_stream.read()
                stream, file_digest = BytesIO(content), hash_content(content)
            else:
                stream, file_digest = raw_stream, hash_stream(raw_stream)  # type: ignore[assignment]
            digests = {index: get_frame_digest(file_digest, index) for index in cached_digests}
            if digests == cached_digests:
                yield from ((digest, None) for digest in digests.values())
                return
            with open_image_stream(stream, name) as file:
                for index, digest in digests.items():
                    is_cached = digest == cached_digests[index]
                    yield (
                        (digest, None) if is_cached else _decode_sample(file, index, digest, scales)
                    )
    except UnreadableImageError as error:
        yield from [UnreadableImageError(str(error))] * len(cached_digests)
    except OSError as error:
        reason = error.strerror or "cannot be opened"
        yield from [_InaccessibleFileError(reason)] * len(cached_digests)


def _decode_sample(
    file: ImageFile, index: int | None, digest: str, scales: Scales
) -> _Result[DecodedImage]:
    try:
        with translate_decoder_errors():
            decoded = decode_frame(file, index or 0, scales=scales)
    except UnreadableImageError as error:
        return UnreadableImageError(str(error))  # without the traceback, which holds the pixels
    if file.location_cell is not None:  # only its presence is cached; see `name_locations`
        decoded = replace(decoded, header=decoded.header | {"location": True})
    return digest, decoded


def _create_entries(decoded: DecodedImage, options: DecodeOptions) -> dict[str, bytes]:
    image, (width, height) = decoded.image, decoded.size
    properties = {"width": width, "height": height} | decoded.header
    entries = {PROPERTIES_ENTRY: json.dumps(properties | compute_pixel_statistics(image)).encode()}
    for name, (array,) in run_extractors(options.extractors, [image]).items():
        entries[name] = serialize_array(array)
    if options.keep_images:
        entries[IMAGE_ENTRY] = encode_cached_image(image)
    return entries
