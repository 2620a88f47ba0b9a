"""Cache resized images in a temporary file, so each is decoded once and none stays in memory."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import torch
from PIL import Image
from torch import nn

from shortcut.models.classifier import BATCH_SIZE
from shortcut.models.preprocessing import ResizePreprocessor
from shortcut.utils.files import translate_write_errors


class ImageCache:
    """Images at the input size of `preprocessor`. `read_image(row)` is called on a cache miss."""

    def __init__(
        self,
        preprocessor: ResizePreprocessor,
        file: IO[bytes],
        read_image: Callable[[int], np.ndarray],
    ) -> None:
        self.preprocessor, self._file, self._read_image = preprocessor, file, read_image
        self._offsets: dict[int, int] = {}

    def resize_image(self, image: np.ndarray) -> np.ndarray:
        """Return the pixels to store for an RGB image. Thread-safe, unlike the other methods."""
        return self.preprocessor.resize(Image.fromarray(image))

    def store_pixels(self, row: int, pixels: np.ndarray) -> None:
        self._offsets[row] = self._file.seek(0, os.SEEK_END)
        self._file.write(pixels.tobytes())

    def load_batch(self, rows: np.ndarray, device: torch.device) -> torch.Tensor:
        """Return normalized images of shape (rows, channels, height, width)."""
        shape = (*self.preprocessor.size, len(self.preprocessor.mean))
        batch = np.empty((len(rows), *shape), dtype=np.uint8)
        for row, pixels in zip(rows, batch, strict=True):
            if row not in self._offsets:
                self.store_pixels(row, self.resize_image(self._read_image(row)))
            self._file.seek(self._offsets[row])
            pixels[:] = np.frombuffer(self._file.read(pixels.size), np.uint8).reshape(shape)
        inputs = self.preprocessor.normalize(torch.from_numpy(batch).to(device))
        return inputs.contiguous() if device.type == "mps" else inputs

    @torch.no_grad()
    def compute_logits(
        self, module: nn.Module, rows: np.ndarray, report_progress: Callable[[int, int], None]
    ) -> torch.Tensor:
        """Return float32 logits of shape (rows, classes), on the device of `module`."""
        device, logits = next(module.parameters()).device, []
        batches = np.array_split(rows, max(len(rows) // BATCH_SIZE, 1))
        for batch_rows in batches:
            logits.append(module(self.load_batch(batch_rows, device)).float())
            report_progress(len(logits), len(batches))
        return torch.cat(logits)


@contextmanager
def open_image_cache(
    preprocessor: ResizePreprocessor, directory: Path, read_image: Callable[[int], np.ndarray]
) -> Iterator[ImageCache]:
    """Create an ImageCache in `directory`, whose file is deleted on exit."""
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory) as file:
            yield ImageCache(preprocessor, file, read_image)
