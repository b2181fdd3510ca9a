"""Run tasks on the active Dask cluster, or on the local thread pool if there is none."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from flowgraph._utils.threads import map_in_threads

# Enough to keep every worker busy, while bounding the number of frames in memory.
PENDING_TASKS_PER_THREAD = 2

_active_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def use_client(client: Any) -> Iterator[None]:
    """Make a `dask.distributed.Client` active within the context. None keeps the active client."""
    if client is not None and not all(hasattr(client, name) for name in ("submit", "nthreads")):
        raise TypeError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
    if getattr(client, "status", None) == "closed":
        raise ValueError("client is closed")
    token = _active_client.set(client or _active_client.get())
    try:
        yield
    finally:
        _active_client.reset(token)


def get_cluster_thread_count() -> int:
    """Return the number of worker threads (at least 1), or 0 if no client is active."""
    client = _active_client.get()
    return max(sum(client.nthreads().values()), 1) if client else 0


def run_tasks[Result](function: Callable[..., Result], tasks: Iterable[tuple]) -> Iterator[Result]:
    """Yield `function(*arguments)` for each tuple of arguments in `tasks`, in order.

    On a cluster, an argument that is a Dask collection is first computed by the workers.
    """
    client = _active_client.get()
    if not client:
        return map_in_threads(lambda arguments: function(*arguments), tasks)

    def submit_task(arguments: tuple) -> Any:
        # Data is embedded in the task, not scattered, so that the scheduler can rerun the task
        # after a worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            inputs = [
                client.compute(argument) if is_dask_collection(argument) else argument
                for argument in arguments
            ]
            return client.submit(function, *inputs, pure=False)

    max_pending = PENDING_TASKS_PER_THREAD * get_cluster_thread_count()
    return _collect_in_order(submit_task, tasks, max_pending)


def is_dask_collection(value: Any) -> bool:
    """Test for a Dask collection without importing Dask, which is optional."""
    return hasattr(value, "__dask_graph__")


def _collect_in_order[Item](
    submit: Callable[[Item], Any], items: Iterable[Item], max_pending: int
) -> Iterator[Any]:
    """Yield the result of each future `submit(item)`, submitting `max_pending` items ahead."""
    pending: deque = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > max_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
