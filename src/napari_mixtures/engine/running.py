"""Computing on dask's schedulers, with progress and a way to cancel."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import dask
import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import Task

from ..data.progress import Progress, silent

T = TypeVar("T")

SUBMITTED = 1024
"""The tasks in one message to a cluster's scheduler."""


def compute(*collections: Any, progress: Progress = silent) -> tuple[Any, ...]:
    """`dask.compute`, which calls `progress` with the fraction done. That may raise, to cancel.

    Passing callbacks also keeps dask from using the global ones, which would race with the cache
    that napari turns on while it draws.
    """
    if client() is None:
        return dask.compute(*collections, callbacks=_callbacks(progress))
    # Two waves would fuse a task that they share in two ways, and a scheduler may then deadlock.
    with dask.config.set({"optimization.fuse.active": False}):
        collections = dask.optimize(*collections)
    return dask.compute(*collections, optimize_graph=False)


def client() -> Any:
    """The active `Client` of dask.distributed, or None."""
    return getattr(dask.base.get_scheduler(), "__self__", None)


def threads() -> int:
    """How many tasks run at once: on the active `Client`, or else in this process."""
    if (cluster := client()) is not None:
        return max(sum(cluster.nthreads().values()), 1)
    return dask.config.get("num_workers", None) or CPU_COUNT


def in_parallel(
    function: Callable[[Any], T], items: Sequence[Any], progress: Progress = silent
) -> list[T]:
    """`function` of each item, on dask's threads. A single item stays on this thread."""
    if len(items) == 1:
        result = function(items[0])
        progress(1)
        return [result]
    graph = {key: Task(key, partial(function, item)) for key, item in enumerate(items)}
    return list(dask.threaded.get(graph, list(graph), callbacks=_callbacks(progress)))


def map_on_cluster(function: Callable[[Any], Any], batches: Sequence[Any]) -> Iterator[tuple]:
    """Yield each batch's index and ``function(batch)``, as the active `Client` finishes them.

    Each batch is one task. The function, with all that it holds, travels to a worker only once.
    """
    from distributed import as_completed

    # In a `partial`, arguments are hidden from dask, which would search them for collections.
    cluster, calls = client(), [partial(_call_with, batch) for batch in batches]
    shared = cluster.submit(partial(_identity, function), key=f"function-{uuid.uuid4().hex}")
    name = f"regions-{uuid.uuid4().hex}"
    keys = [f"{name}-{index}" for index in range(len(calls))]
    futures = cluster.map(_call_with, [shared] * len(calls), calls, key=keys, batch_size=SUBMITTED)
    pending = {future: index for index, future in enumerate(futures)}
    del futures  # A worker keeps a result for as long as its future exists.
    try:
        # With with_results=True, a result that fails to arrive is waited for without end.
        for future in as_completed(pending):
            yield pending.pop(future), future.result()
    finally:
        cluster.cancel(list(pending))


def _call_with(argument: Any, function: Callable[[Any], Any]) -> Any:
    return function(argument)


def _identity(value: Any) -> Any:
    return value


def _callbacks(progress: Progress) -> list[tuple]:
    """Callbacks in dask's format that report the fraction of tasks done after each one."""

    def after_task(key: object, result: object, graph: object, state: dict, worker: object) -> None:
        done = len(state["finished"])
        progress(done / (done + sum(len(state[part]) for part in ("ready", "waiting", "running"))))

    return [(None, None, None, after_task, None)]
