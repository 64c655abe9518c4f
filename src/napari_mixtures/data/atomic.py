"""Outputs that appear whole or not at all, and replace nothing unless asked to."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

HIDDEN, PARTIAL = ".mixtures-", ".partial"


class OutputExistsError(FileExistsError, ValueError):
    """Something is already where an output would go."""


def refuse_existing(path: Path) -> None:
    """An empty file or folder may be replaced, since nothing is lost with it."""
    if path.exists() and (any(path.iterdir()) if path.is_dir() else path.stat().st_size):
        raise OutputExistsError(f"{path} exists. Choose another name, or pass overwrite=True.")


@contextmanager
def staged(path: Path, overwrite: bool) -> Iterator[Path]:
    """A hidden stand-in for a file or folder, which takes its place if the block succeeds.

    Whatever else is written beside the stand-in moves too, and first.
    """
    if not overwrite:
        refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = Path(tempfile.mkdtemp(PARTIAL, HIDDEN, path.parent))
    try:
        new, old = hidden / "new", hidden / "old"
        new.mkdir()
        old.mkdir()
        yield new / path.name
        made = sorted(new.iterdir(), key=lambda one: one.name == path.name)
        for one in made:
            target = path.parent / one.name
            if not overwrite:
                refuse_existing(target)
            elif target.is_dir() and not one.is_dir():
                raise OutputExistsError(f"{target} is a folder. Choose another name.")
        for one in made:
            _move(one, path.parent / one.name, old / one.name)
    finally:
        with suppress(OSError):
            hidden = hidden.rename(hidden.with_suffix(".removed"))
        shutil.rmtree(hidden, ignore_errors=True)


def sweep_if_abandoned(staged_file: Path) -> None:
    """For a task that writes beside this file: remove what it made after the work was given up."""
    if not staged_file.exists():
        for folder in staged_file.parents:
            if folder.name.startswith(HIDDEN) and folder.suffix == PARTIAL:
                shutil.rmtree(folder, ignore_errors=True)


def _move(new: Path, target: Path, aside: Path) -> None:
    """Only a file can replace a file in one step. Anything else is first set aside."""
    if os.path.lexists(target) and (new.is_dir() or target.is_dir()):
        target.rename(aside)
    try:
        new.replace(target)
    except BaseException:
        if os.path.lexists(aside):
            aside.rename(target)
        raise
