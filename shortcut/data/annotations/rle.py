"""Run-length encoding of boolean masks, and COCO's string form of the run lengths.

pycocotools would add a compiled dependency for these four functions.
"""

import math
from collections.abc import Sequence

import numpy as np

from shortcut.io.image_file import MAX_PIXELS

# A character is its ASCII code minus `_OFFSET`: five value bits and a continuation bit.
_OFFSET, _VALUE_BITS = 48, 5
_VALUE_MASK, _SIGN_BIT, _CONTINUATION_BIT = 0x1F, 0x10, 0x20


def validate_runs(runs: np.ndarray, shape: Sequence[int]) -> None:
    """Raise ValueError unless `runs` cover exactly the pixels of `shape`."""
    pixel_count = math.prod(shape)
    if min(shape) <= 0 or pixel_count > MAX_PIXELS:
        raise ValueError(f"the RLE size {list(shape)} is not within 1 to {MAX_PIXELS:,} pixels")
    if runs.ndim != 1 or (runs < 0).any() or runs.sum(dtype=float) != pixel_count:
        raise ValueError(f"the RLE counts do not add up to its size {list(shape)}")


def decode_runs(runs: np.ndarray, shape: Sequence[int], order: str) -> np.ndarray:
    """Expand alternating runs of False and True. `order` is "C" by rows, or "F" by columns."""
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape, order=order)


def encode_runs(bitmap: np.ndarray, order: str) -> list[int]:
    """Return the lengths of the alternating runs of False and True, starting with False."""
    starts = np.flatnonzero(np.diff(bitmap.ravel(order), prepend=False))
    return np.diff(starts, prepend=0, append=bitmap.size).tolist()


def parse_run_string(text: str) -> np.ndarray:
    """Return the run lengths in a compressed COCO `counts` string."""
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - _OFFSET
    if not len(codes) or codes[-1] & _CONTINUATION_BIT:
        raise ValueError("the RLE counts are truncated")
    ends = np.flatnonzero(codes & _CONTINUATION_BIT == 0)
    lengths = np.diff(ends, prepend=-1)
    starts = ends + 1 - lengths
    shifts = _VALUE_BITS * (np.arange(len(codes)) - np.repeat(starts, lengths))
    runs = np.add.reduceat((codes & _VALUE_MASK) << shifts, starts)
    runs -= np.where(codes[ends] & _SIGN_BIT, 1 << (_VALUE_BITS * lengths), 0)
    # From index 3, a value is the difference from the run two before it.
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def format_run_string(runs: Sequence[int]) -> str:
    """Return the compressed COCO `counts` string of `runs`."""
    characters = []
    for index, run in enumerate(runs):
        value, has_more = run - runs[index - 2] if index > 2 else run, True
        while has_more:
            code, value = value & _VALUE_MASK, value >> _VALUE_BITS
            has_more = value != (-1 if code & _SIGN_BIT else 0)
            characters.append(chr(code + _CONTINUATION_BIT * has_more + _OFFSET))
    return "".join(characters)
