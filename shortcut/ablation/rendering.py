"""Render the audited images through ablation views."""

import zlib
from contextlib import suppress

import numpy as np

from shortcut.context import AuditContext
from shortcut.data.annotations.subjects import get_subject_rows, has_annotations, load_subject_mask
from shortcut.features.store import Network
from shortcut.io.images import UnreadableImageError
from shortcut.transforms.views import View
from shortcut.utils.hashing import hash_values
from shortcut.utils.resizing import resize_array, resize_to_square

MASK_SHAPE = (256, 256)


class ViewRenderer:
    """Decodes each image and mask at most once. With `image_size`, images become squares."""

    def __init__(self, context: AuditContext, image_size: int | None = None) -> None:
        self.context, self.image_size = context, image_size
        self._images: dict[int, np.ndarray] = {}
        self._masks: dict[int, np.ndarray] = {}
        data = context.data
        self._object_rows = np.flatnonzero(data.targets.any(axis=1))
        self._empty_mask = np.zeros(len(data), dtype=bool)
        if has_annotations(data):
            self._empty_mask = get_subject_rows(data) & ~data.targets.any(axis=1)

    def load_image(self, row: int) -> np.ndarray:
        if row not in self._images:
            image = self.context.store.load_image(row)
            self._images[row] = (
                resize_to_square(image, self.image_size) if self.image_size else image
            )
        return self._images[row]

    def load_mask(self, row: int) -> np.ndarray:
        """Return the subject's mask at the image's size, for a row that has a readable one."""
        return resize_array(self._read_mask(row), self.load_image(row).shape)

    def select_masked_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` that have a readable mask."""
        return rows[np.array([self._read_mask(row).size > 0 for row in rows], dtype=bool)]

    def get_cache_key(self, row: int, include_mask: bool = False) -> str:
        mask_digest = hash_values(self._read_mask(row)) if include_mask else ""
        return self.context.store.keys[row] + mask_digest

    def render_view(self, view: View, row: int, hatched: bool = False) -> np.ndarray:
        mask = self.load_mask(row) if view.requires_mask else None
        return view(self.load_image(row), mask, self.context.settings.seed, hatched)

    def run_network(self, key: str, network: Network, view: View, rows: np.ndarray) -> np.ndarray:
        """Return the outputs for `view` of `rows`. `key` names `network` in the cache."""
        return self.context.store.run_network(
            f"{key} {view.name} {self.context.settings.seed}",
            network,
            [self.get_cache_key(row, view.requires_mask) for row in rows],
            lambda index: self.render_view(view, rows[index]),
            f"Ablation: {view.name.lower()}",
        )

    def _read_mask(self, row: int) -> np.ndarray:
        """Return an image's subject mask, or an empty array if it has no readable one."""
        if row not in self._masks:
            mask = None
            with suppress(UnreadableImageError):
                mask = load_subject_mask(self.context.data, self._select_mask_row(row), MASK_SHAPE)
            self._masks[row] = np.zeros((0, 0), dtype=bool) if mask is None else mask
        return self._masks[row]

    def _select_mask_row(self, row: int) -> int:
        """Return `row` or, if it is annotated as having no objects, a random row that has some.

        With nothing hidden, such an image could be identified by the lack of a hidden region.
        """
        context = self.context
        if not self._empty_mask[row] or not len(self._object_rows):
            return row
        seed = [context.settings.seed, zlib.crc32(context.store.keys[row].encode())]
        return int(np.random.default_rng(seed).choice(self._object_rows))
