"""Content digests, used as cache keys and as sources of order-independent randomness."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np


def hash_content(content: bytes) -> str:
    """Return the digest of a file's bytes, as stored in the `digest` column of images.csv."""
    return hashlib.sha256(content).hexdigest()[:32]


def hash_values(*values: object) -> str:
    """Return one digest of several values: arrays and bytes by content, others by `repr`."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray) and value.dtype != object:
            content = value.tobytes()
        elif isinstance(value, np.ndarray):  # the repr of a long array is abbreviated
            content = repr(value.tolist()).encode()
        else:
            content = value if isinstance(value, bytes) else repr(value).encode()
        digest.update(len(content).to_bytes(8))
        digest.update(content)
    return digest.hexdigest()[:32]


@cache
def get_code_version() -> str:
    """Return a digest of the package's code and weights."""
    package = Path(__file__).parents[1]
    files = sorted([*package.rglob("*.py"), *package.rglob("*.safetensors")])
    return hash_values(*(file.read_bytes() for file in files))[:16]
