"""An executor on a Dask cluster that fails with a message instead of waiting forever."""

import importlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from shortcut.exceptions import InputError
from shortcut.utils.hashing import get_code_version

CONNECT_TIMEOUT, NO_WORKER_TIMEOUT, POLL_INTERVAL = 10, 120, 1
"""In seconds. The second leaves time for a lost worker to be restarted."""


@dataclass(frozen=True)
class Cluster:
    client: Any
    executor: Any
    address: str

    @property
    def thread_count(self) -> int:
        return sum(self.client.nthreads().values())

    def submit(self, function: Callable[[Any], Any], job: Any) -> Future[Any]:
        with self._translate_errors():
            return self.executor.submit(_run_on_worker, get_code_version(), function, job)

    def wait_for_result[Result](self, future: Future[Result]) -> Result:
        deadline = time.monotonic() + NO_WORKER_TIMEOUT
        with self._translate_errors():
            while not wait([future], POLL_INTERVAL).done and not future.cancelled():
                if self.client.status != "running":
                    raise ConnectionError
                if self.thread_count:
                    deadline = time.monotonic() + NO_WORKER_TIMEOUT
                elif time.monotonic() > deadline:
                    raise InputError(
                        f"The Dask cluster at {self.address} has had no worker for "
                        f"{NO_WORKER_TIMEOUT} seconds. Start some, then run again."
                    )
            return future.result()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_lost = self.client.status != "running" or isinstance(error, CancelledError | OSError)
            if is_lost:
                raise InputError(
                    f"The Dask scheduler at {self.address} was lost. Run again to resume."
                ) from error
            if isinstance(error, ImportError):
                raise InputError(
                    f"A Dask worker cannot import {error.name}. Install this version of shortcut."
                ) from error
            raise


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Cluster]:
    try:
        distributed = importlib.import_module("distributed")
    except ImportError as error:
        raise InputError("`cluster=` needs Dask: pip install 'dask[distributed]'.") from error
    try:
        client = distributed.Client(address, set_as_default=False, timeout=CONNECT_TIMEOUT)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}.") from error
    with client:
        yield Cluster(client, client.get_executor(pure=False), address)


def _run_on_worker(code_version: str, function: Callable[[Any], Any], job: Any) -> Any:
    if get_code_version() != code_version:
        raise InputError("A Dask worker has another version of shortcut. Install this one there.")
    return function(job)
