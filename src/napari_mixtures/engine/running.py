"""Computing on dask's schedulers, with progress and a way to cancel."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import Task

from ..data.progress import Progress, silent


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


def run_all(jobs: Sequence[Callable[[], object]], progress: Progress = silent) -> None:
    """Run jobs that write to this process's memory, on dask's threads."""
    graph = {key: Task(key, job) for key, job in enumerate(jobs)}
    dask.threaded.get(graph, list(graph), callbacks=_callbacks(progress))


def _callbacks(progress: Progress) -> list[tuple]:
    """Callbacks in dask's format that report the fraction of tasks done after each one."""

    def after_task(key: object, result: object, graph: object, state: dict, worker: object) -> None:
        done = len(state["finished"])
        progress(done / (done + sum(len(state[part]) for part in ("ready", "waiting", "running"))))

    return [(None, None, None, after_task, None)]
