"""A persistent cache of results by name and content digest, from which an audit resumes."""

import copy
import json
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np

from shortcut.exceptions import InputError
from shortcut.utils.files import translate_write_errors
from shortcut.utils.hashing import get_code_version

CACHE_FILE_PATTERN = "scan-*.sqlite"
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class CorruptCacheError(InputError):
    """The cache file is damaged. `delete_cache` lets the next attempt rebuild it."""

    def __init__(self, directory: Path) -> None:
        super().__init__(f"The cache in {directory} is damaged. Delete that directory.")
        self.directory = directory


def serialize_array(array: np.ndarray) -> bytes:
    """Return an array as bytes. The header of the .npy format is slow to parse."""
    array = np.asarray(array)
    return json.dumps([array.dtype.str, array.shape]).encode() + b"\n" + array.tobytes()


def deserialize_array(content: bytes) -> np.ndarray:
    header, _, body = content.partition(b"\n")
    dtype, shape = json.loads(header)
    return np.frombuffer(bytearray(body), dtype).reshape(shape)


def delete_cache(directory: Path, keep: Path | None = None) -> None:
    with translate_write_errors(directory):
        for path in set(directory.glob(CACHE_FILE_PATTERN)) - {keep}:
            path.unlink()


class Cache:
    """A thread-safe mapping from (name, key) to bytes. Each `put` is one transaction."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._lock, self._namespace = threading.Lock(), ""
        path = directory / CACHE_FILE_PATTERN.replace("*", get_code_version())
        with translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
        delete_cache(directory, keep=path)
        with self._access_database():
            self._connection = sqlite3.connect(path, check_same_thread=False, timeout=60)
            try:
                self._connection.executescript(
                    "PRAGMA page_size = 16384; PRAGMA synchronous = OFF;"
                    "CREATE TABLE IF NOT EXISTS results"
                    "(name TEXT, key TEXT, checksum INTEGER, value BLOB, PRIMARY KEY (name, key))"
                )
            except sqlite3.Error:
                self._connection.close()
                raise

    def __getitem__(self, name_and_key: tuple[str, str]) -> bytes:
        checksum, value = self._select_row("checksum, value", name_and_key) or (None, None)
        if not isinstance(value, bytes) or zlib.crc32(value) != checksum:
            raise CorruptCacheError(self.directory)
        return value

    def __contains__(self, name_and_key: tuple[str, str]) -> bool:
        return self._select_row("1", name_and_key) is not None

    def select_namespace(self, namespace: str) -> Self:
        """Return a view of the same database in which only the entries of `namespace` exist."""
        view = copy.copy(self)
        view._namespace = namespace
        return view

    def put(self, entries: Iterable[tuple[str, str, bytes]]) -> None:
        """Store (name, key, value) triples."""
        rows = (
            (name + self._namespace, key, zlib.crc32(value), value) for name, key, value in entries
        )
        with self._access_database(), self._connection:
            self._connection.executemany("REPLACE INTO results VALUES (?, ?, ?, ?)", rows)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _select_row(self, columns: str, name_and_key: tuple[str, str]) -> Any:
        query = f"SELECT {columns} FROM results WHERE name = ? AND key = ?"
        name, key = name_and_key
        with self._access_database():
            return self._connection.execute(query, (name + self._namespace, key)).fetchone()

    @contextmanager
    def _access_database(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) in _CORRUPTION_CODES:
                raise CorruptCacheError(self.directory) from error
            raise InputError(
                f"Cannot use the cache in {self.directory}: {error}. "
                "Free some space or delete that directory, then run again."
            ) from error
