"""Computing on dask's schedulers, with progress and a way to cancel."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.threaded
from dask.task_spec import Task

from ..data.progress import Progress, silent


def compute(*collections: Any, progress: Progress = silent) -> tuple[Any, ...]:
    """`dask.compute` with callbacks of its own.

    Without them it would use the global ones, and race with the cache that napari turns on while
    it draws.
    """
    return dask.compute(*collections, callbacks=_callbacks(progress))


def run_all(jobs: Sequence[Callable[[], object]], progress: Progress = silent) -> None:
    """Run jobs that write to this process's memory, on dask's threads."""
    graph = {key: Task(key, job) for key, job in enumerate(jobs)}
    dask.threaded.get(graph, list(graph), callbacks=_callbacks(progress))


def _callbacks(progress: Progress) -> list[tuple]:
    def after_task(key: object, result: object, graph: object, state: dict, worker: object) -> None:
        done = len(state["finished"])
        progress(done / (done + sum(len(state[part]) for part in ("ready", "waiting", "running"))))

    return [(None, None, None, after_task, None)]
