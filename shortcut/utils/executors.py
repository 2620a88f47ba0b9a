"""Run per-image work on local threads or processes, or on a Dask cluster."""

__lazy_modules__ = ["loky"]

import logging
import os
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any

import cv2
import loky
import numpy as np
from threadpoolctl import threadpool_limits

from shortcut.utils.cluster import connect_to_cluster

MAX_THREADS = 16
MIN_CLUSTER_SLOTS = 8
"""An adaptive cluster reports no threads until it has received work."""
MIN_PROCESS_WORKLOAD = 8000
"""The items times the workers from which processes repay their start, about a second each."""
PROCESS_IDLE_TIMEOUT = 120
"""Seconds. It also ends the processes of a parent that was killed."""


@dataclass(frozen=True)
class WorkerPool:
    """Runs jobs on `count` workers. `local_pool` is set when those are a cluster's."""

    submit: Callable[..., Future[Any]]
    count: int
    wait_for_result: Callable[[Future[Any]], Any] = field(default=Future.result)
    local_pool: "WorkerPool | None" = None
    start_processes: "Callable[[], WorkerPool] | None" = None

    @property
    def local(self) -> "WorkerPool":
        """The pool for jobs that cannot be serialized."""
        return self.local_pool or self

    def select_processes(self, item_count: int) -> "WorkerPool":
        """Return the pool for picklable jobs that hold the GIL: processes, if the work is large."""
        is_large = self.count > 1 and item_count * self.count >= MIN_PROCESS_WORKLOAD
        return self.start_processes() if is_large and self.start_processes else self

    def map[Job, Result](
        self, function: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[Result]:
        """Yield results in order, with at most two jobs per worker queued, to bound memory.

        The first job runs in the calling thread, so that what it imports or downloads is loaded
        once and can be interrupted.
        """
        jobs = iter(jobs)
        yield from map(function, islice(jobs, 1))
        pending: deque[Future[Result]] = deque()
        try:
            for job in jobs:
                pending.append(self.submit(function, job))
                if len(pending) > 2 * self.count:
                    yield self.wait_for_result(pending.popleft())
            while pending:
                yield self.wait_for_result(pending.popleft())
        finally:
            for future in pending:
                future.cancel()


@contextmanager
def start_worker_pool(
    cluster: str | None = None, workers: int | None = None
) -> Iterator[WorkerPool]:
    """Yield a pool of `workers` threads, or that of the Dask scheduler at the address `cluster`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = workers or min(cores or 1, MAX_THREADS)
    _raise_mmap_threshold()
    with _LIBRARY_THREAD_LIMIT, ThreadPoolExecutor(count) as executor, ExitStack() as stack:

        @cache
        def start_processes() -> WorkerPool:
            # Unlike multiprocessing, loky does not import the caller's script again.
            processes = loky.ProcessPoolExecutor(
                count,
                timeout=PROCESS_IDLE_TIMEOUT,
                initializer=_initialize_process,
                env={"OPENBLAS_NUM_THREADS": "1"},
            )
            stack.callback(processes.shutdown, kill_workers=True)
            return WorkerPool(processes.submit, count)

        local_pool = WorkerPool(executor.submit, count, start_processes=start_processes)
        if cluster is None:
            yield local_pool
            return
        with connect_to_cluster(cluster) as remote:
            count = max(remote.thread_count, MIN_CLUSTER_SLOTS)
            yield WorkerPool(remote.submit, count, remote.wait_for_result, local_pool)


def _raise_mmap_threshold() -> None:
    """Free a large block, after which glibc reuses such blocks and avoids most page faults."""
    np.empty(31 * 2**20, np.uint8)


def _initialize_process() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    # Decoders quote malformed headers in warnings and logs, which may show a patient's name.
    warnings.simplefilter("ignore")
    logging.disable()
    _LIBRARY_THREAD_LIMIT.__enter__()
    _raise_mmap_threshold()


class _LibraryThreadLimit:
    """Limits OpenCV and BLAS to one thread per call, because the workers occupy every core.

    Both limits are process-wide. The first user sets them and the last restores them, so that
    overlapping audits leave them as they were.
    """

    def __init__(self) -> None:
        self._lock, self._user_count, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._user_count == 0:
                self._restore.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(0)
                self._restore.enter_context(threadpool_limits(1, "blas"))
            self._user_count += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._user_count -= 1
            if self._user_count == 0:
                self._restore.close()


_LIBRARY_THREAD_LIMIT = _LibraryThreadLimit()
