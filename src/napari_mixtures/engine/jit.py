"""The decorator that compiles inner loops with numba."""

from collections.abc import Callable

from numba import njit


def kernel(function: Callable) -> Callable:
    """A serial numba function that releases the GIL, so that dask's threads can run many.

    It is cached on disk where there is a folder to write to, and else compiled in each process.
    """
    try:
        return njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:
        return njit(function, nogil=True, error_model="numpy")
