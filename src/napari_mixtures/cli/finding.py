"""The scans among the paths that were typed, and why each other file there is passed over."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..io.searching import Search
from .inputs import Request, beside
from .terminal import Terminal


def find(
    terminal: Terminal,
    paths: Sequence[Path],
    request: Request,
    is_output: Callable[[Path], bool] = lambda path: False,
) -> list[Path]:
    """The scans among files and folders, each once. Every other file in a folder gets a line.

    A path that was typed is always tried, so that it gets an error if it is no scan.
    """
    search = Search(request.reading.get("item"), is_output, "stack" in request.reading)
    for path in paths:
        search.add(path)
    if not search.found:  # Outputs alone were named, as for a second pass of a filter.
        search.found = list(search.passed)
    taken = {
        beside(pattern, path).resolve(): name
        for name, pattern in request.companions.items()
        for path in search.found
    }
    scans, passed = dict[Path, Path](), search.passed
    for path in search.found:
        if path.resolve() in taken and path not in search.typed:
            passed[path] = f"it is given as --{taken[path.resolve()]}"
        elif (first := scans.setdefault(path.resolve(), path)) != path:
            terminal.skip(path, f"it is the same file as {first}")
    for path, reason in passed.items():
        if path.resolve() not in scans and path.resolve() not in search.opened:
            terminal.skip(path, reason)
    if not scans:
        raise ValueError("There is no input, apart from what was skipped.")
    return list(scans.values())
