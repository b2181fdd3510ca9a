"""Ordered parallel maps on a shared thread pool, with a bounded number of pending items."""

import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

# More threads would contend for the GIL and keep more frames in memory.
MAX_THREAD_COUNT = 8
# In array elements: small enough for the CPU cache, large enough to amortise a thread task.
CHUNK_SIZE = 30_000
# Below this number of array elements, independent jobs are faster in the calling thread.
MIN_CONCURRENT_ELEMENT_COUNT = 4 * CHUNK_SIZE
THREAD_NAME_PREFIX = "flowgraph"


def get_thread_count() -> int:
    """Return the size of the thread pool, which follows CPU affinity and `NUMBA_NUM_THREADS`."""
    return min(numba.config.NUMBA_NUM_THREADS, MAX_THREAD_COUNT)  # type: ignore[attr-defined]


def map_buffered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Apply `function` to `items` on the thread pool, and yield the results in order.

    `items` is consumed lazily, in the calling thread. A call from a worker thread runs serially,
    because waiting for the same pool could deadlock.
    """
    if threading.current_thread().name.startswith(THREAD_NAME_PREFIX):
        return map(function, items)
    return _get_executor().map(function, items, buffersize=get_thread_count() + 1)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Run `map_buffered` with BLAS limited to one thread, to avoid oversubscribing the cores."""
    with _get_threadpool_controller().limit(limits=1, user_api="blas"):
        yield from map_buffered(function, items)


def map_chunks[Result](function: Callable[[slice], Result], count: int, size: int) -> list[Result]:
    """Apply `function` in parallel to each slice of `split_evenly(count, size)`.

    The slices do not depend on the thread count, so results are reproducible across machines.
    """
    chunks = split_evenly(count, size)
    return list(map(function, chunks) if len(chunks) == 1 else map_buffered(function, chunks))


def run_concurrently(element_count: int, *jobs: Callable[[], Any]) -> list[Any]:
    """Return the results of `jobs`, which each process about `element_count` array elements."""
    if element_count < MIN_CONCURRENT_ELEMENT_COUNT:
        return [job() for job in jobs]
    return list(map_buffered(operator.call, jobs))


def split_evenly(count: int, size: int) -> list[slice]:
    """Partition `range(count)` into one or more near-equal slices of at most `size` items."""
    chunk_count = max(-(-count // size), 1)
    return [
        slice(count * index // chunk_count, count * (index + 1) // chunk_count)
        for index in range(chunk_count)
    ]


@cache
def _get_executor() -> ThreadPoolExecutor:
    """Return the shared pool. Starting threads for each call would dominate small tasks."""
    return ThreadPoolExecutor(get_thread_count(), THREAD_NAME_PREFIX)


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    """Return the shared controller. Its scan of the loaded libraries takes milliseconds."""
    return ThreadpoolController()


if hasattr(os, "register_at_fork"):  # a forked process does not inherit the pool's threads
    os.register_at_fork(after_in_child=_get_executor.cache_clear)
