"""Hash and decode a dataset's files in threads. A multi-frame file is opened once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from shortcut.data.dataset import Dataset
from shortcut.io.formats import get_frame_digest, hash_file, split_frame_name
from shortcut.io.images import UnreadableImageError, decode_frame, read_image
from shortcut.io.opening import open_image_file
from shortcut.training.image_cache import ImageCache
from shortcut.utils.executors import start_worker_pool
from shortcut.utils.progress import ProgressCallback


class SampleReader:
    """Reads the rows of `data`, which must have a `root`."""

    def __init__(self, data: Dataset, workers: int | None, progress: ProgressCallback) -> None:
        assert data.root is not None
        self.paths = [data.root / path for path in data.images["path"]]
        self._scales, self._workers, self._progress = data.intensity_scales, workers, progress
        self._frames_by_file: dict[Path, list[tuple[int, int | None]]] = defaultdict(list)
        for row, path in enumerate(data.images["path"]):
            file, index = split_frame_name(path)
            self._frames_by_file[data.root / file].append((row, index))

    def read_image(self, row: int) -> np.ndarray:
        return read_image(self.paths[row], scales=self._scales)

    def compute_digests(self) -> list[str]:
        """Return each row's digest, or "" for an empty or missing file, which matches no other."""

        def hash_frames(file: Path) -> Iterator[tuple[int, str]]:
            with suppress(OSError):
                if file.stat().st_size:
                    digest = hash_file(file)
                    for row, index in self._frames_by_file[file]:
                        yield row, get_frame_digest(digest, index)

        digests = dict(self._map_files(hash_frames, "Checking files"))
        return [digests.get(row, "") for row in range(len(self.paths))]

    def fill_cache(self, cache: ImageCache) -> np.ndarray:
        """Decode every row into `cache`, and return the mask of the readable ones."""
        scales = dict(self._scales)  # They are computed lazily, which threads would repeat.

        def decode_frames(file: Path) -> Iterator[tuple[int, np.ndarray]]:
            frames = sorted(self._frames_by_file[file], key=lambda frame: frame[1] or 0)
            with suppress(UnreadableImageError), open_image_file(file) as image_file:
                for row, index in frames:
                    image = decode_frame(image_file, index or 0, scales=scales).image
                    yield row, cache.resize_image(image)

        readable_mask = np.zeros(len(self.paths), dtype=bool)
        for row, pixels in self._map_files(decode_frames, "Reading images"):
            cache.store_pixels(row, pixels)
            readable_mask[row] = True
        return readable_mask

    def _map_files[Result](
        self, function: Callable[[Path], Iterator[Result]], task: str
    ) -> Iterator[Result]:
        """The pool limits BLAS to one thread, so it must end before training starts."""
        files: Sequence[Path] = list(self._frames_by_file)
        with start_worker_pool(workers=self._workers) as workers:
            for count, results in enumerate(workers.map(lambda f: list(function(f)), files), 1):
                yield from results
                self._progress(task, count, len(files))
