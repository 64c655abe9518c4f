"""A command's terminal output, its dask scheduler and its exit code."""

import io
import re
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import typer
from rich import progress as bars
from rich.console import Console

from ..batch.runner import reason
from ..data.progress import Progress
from ..io.naming import printable_name

FAILED = 1
"""The exit code if some input failed."""
REFUSED = 2
"""The exit code if the command stopped as a whole, as for an invalid option."""


class Terminal:
    """Prints lines and progress bars, and counts the inputs that are done, skipped or failed.

    Bars show only on an interactive terminal. `options` are the command's keywords, which error
    messages then spell as flags: ``min_size=3`` becomes ``--min-size 3``.
    """

    def __init__(self, options: Sequence[str]) -> None:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # Its encoding may lack a name's letters.
                stream.reconfigure(errors="backslashreplace")
        self.out, self.errors = (
            Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
            for stderr in (False, True)
        )
        self.bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(),
            console=self.out,
            transient=True,
            disable=not self.out.is_terminal,
        )
        self.keyword = re.compile(rf"(?<![\w/\\-])({'|'.join(options)})=(True)?")
        self.tally = Counter[str]()

    @property
    def failures(self) -> int:
        return self.tally["Failed"]

    def say(self, line: str) -> None:
        """Print one line to standard output."""
        self.out.print(_one_line(line))

    def done(self, line: str, earlier: bool = False) -> None:
        """Print and count an input that succeeded, in this run or in an `earlier` one."""
        self.tally["Finished earlier" if earlier else "Done"] += 1
        self.say(f"{line} (finished earlier, skipped)" if earlier else line)

    def skip(self, path: Path, reason: str) -> None:
        """Print and count a file that is not an input."""
        self.tally["Skipped"] += 1
        self.say(f"Skipped {path}: {reason}.")

    def complain(self, error: Exception, path: Path | None = None) -> None:
        """Print an error and its file on one line of standard error, and count a failure."""
        self.tally["Failed"] += 1
        line = reason(error)
        line = self.keyword.sub(lambda m: f"--{m[1].replace('_', '-')}{'' if m[2] else ' '}", line)
        if path is not None and str(path) not in line:
            line = f"{path}: {line}"
        self.errors.print(_one_line(f"Error: {line}"), style="red")

    @contextmanager
    def bar(self, title: str) -> Iterator[Progress]:
        """Show a progress bar, and yield the callback that moves it from 0 to 1."""
        task = self.bars.add_task(_one_line(title), total=1)
        try:
            yield lambda done: self.bars.update(task, completed=done)
        finally:
            self.bars.remove_task(task)


@contextmanager
def running(
    options: Sequence[str], scheduler: str | None, threads: int | None
) -> Iterator[Terminal]:
    """Yield a command's `Terminal`, with dask set to use this scheduler or number of threads.

    A `ValueError` or `OSError` is printed, and exits with `REFUSED`. Otherwise the counts of inputs
    are printed, and any failure exits with `FAILED`. `options` is as in `Terminal`.
    """
    terminal = Terminal(options)
    with ExitStack() as stack:
        # A job that is cancelled or out of time then tidies up, as it does after Ctrl+C.
        before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, before)
        try:
            if threads is not None and threads < 1:
                raise ValueError("--threads must be 1 or more.")
            if scheduler and threads:
                raise ValueError(
                    "--threads is for this machine; a cluster's workers have their own."
                )
            if scheduler:
                stack.enter_context(_client(scheduler))
            if threads:
                stack.enter_context(dask.config.set(num_workers=threads))
            with terminal.bars:
                yield terminal
        except (ValueError, OSError) as error:
            terminal.complain(error)
            raise typer.Exit(REFUSED) from None
    if terminal.tally.total() > 1:
        terminal.say(
            " ".join(f"{what}: {count}." for what, count in sorted(terminal.tally.items()))
        )
    if terminal.failures:
        raise typer.Exit(FAILED)


def _client(scheduler: str) -> Any:
    """Connect to a dask scheduler by its address or its scheduler file."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs: pip install 'napari-mixtures[cluster]'") from None
    return Client(scheduler_file=scheduler) if Path(scheduler).is_file() else Client(scheduler)


def _one_line(text: str) -> str:
    """Replace line breaks and control codes, which a file's name may hold, with spaces."""
    return "".join(letter if letter.isprintable() else " " for letter in printable_name(text))
