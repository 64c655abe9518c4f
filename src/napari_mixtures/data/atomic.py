"""Writes that are whole or absent after a crash, and that replace nothing unless asked to.

Everything is written under a hidden name in the target's folder, and is then renamed.
"""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

HIDDEN = ".nm-"
"""Starts the name of an unfinished write. It is short, since Windows limits paths to 260."""
PARTIAL = ".partial"
WINDOWS_IN_USE = (5, 32)
"""The Windows error codes for a file that another program has open."""
RETRY_SECONDS = (0.02, 0.05, 0.1, 0.3, 0.5)
"""Pauses between tries at such a file. A virus scanner or a reader holds one only briefly."""
CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "your disk quota is used up",
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], "the folder is read-only"),
}


class OutputExistsError(FileExistsError, ValueError):
    """Something is already where an output would go."""


class SaveError(OSError):
    """A file could not be written, and is as it was before."""


def refuse_existing(path: Path) -> None:
    """Raise `OutputExistsError` if there is a file or folder that is not empty."""
    if path.exists() and (any(path.iterdir()) if path.is_dir() else path.stat().st_size):
        raise OutputExistsError(f"{path} exists. Choose another name, or pass overwrite=True.")


def in_use(path: Path) -> SaveError:
    """The error for a file that another program keeps from being replaced."""
    return SaveError(
        f"Cannot replace {path}: it is read-only, or open in another program such as Excel."
    )


@contextmanager
def saving(place: Path) -> Iterator[None]:
    """Report a failure of the file system as a `SaveError` that names its cause."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        cause = CAUSES.get(error.errno) or str(error.strerror).lower()
        problem = SaveError(f"Cannot save to {place}: {cause}. What was saved before is unharmed.")
        problem.errno = error.errno
        raise problem from error


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """Make a hidden folder inside `folder`, and afterwards delete it with its contents.

    Its path is absolute, so that it means the same to a cluster's workers.
    """
    folder.mkdir(parents=True, exist_ok=True)
    # On Windows, mkdtemp's folder and all that is moved out of it are private to their owner.
    hidden = folder.absolute() / f"{HIDDEN}{secrets.token_hex(4)}{PARTIAL}"
    hidden.mkdir()
    try:
        yield hidden
    finally:
        with suppress(OSError):  # A task that is still running then no longer finds it.
            hidden = hidden.rename(hidden.with_suffix(".removed"))
        shutil.rmtree(hidden, ignore_errors=True)


@contextmanager
def staged(path: Path, overwrite: bool, *, durable: bool = False) -> Iterator[Path]:
    """Give a temporary path to write, which becomes `path` if the block succeeds.

    Files that are written beside the temporary path are moved too, and first.

    Parameters
    ----------
    path : Path
        A file or a folder.
    overwrite : bool
        Whether to replace what is there.
    durable : bool, default False
        Whether to wait until the disk has it, so that it survives a power cut.
    """
    if not overwrite:
        refuse_existing(path)
    with scratch(path.parent) as hidden:
        new = hidden / "new"
        new.mkdir()
        yield new / path.name
        written = sorted(new.iterdir(), key=lambda member: member.name == path.name)
        for member in written:
            target = path.parent / member.name
            if not overwrite:
                refuse_existing(target)
            elif target.is_dir() and not member.is_dir():
                raise OutputExistsError(f"{target} is a folder. Choose another name.")
        if durable:
            flush(*new.rglob("*"))
        for number, member in enumerate(written):
            _move(member, path.parent / member.name, hidden / f"old{number}", overwrite)
        if durable:
            flush(path.parent, path.parent.parent)


def flush(*paths: Path) -> None:
    """Wait until the disk has these files' contents and these folders' names."""
    for path in paths:
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
            continue
        with suppress(OSError):  # Windows and some network drives cannot flush a folder.
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def set_aside(path: Path) -> Path:
    """Rename a file to the first free name such as `table_old1.csv`, and return that."""
    names = (path.with_stem(f"{path.stem}_old{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def sweep_if_abandoned(staged_file: Path) -> None:
    """For a task that writes beside this file: remove what it made after the work was given up."""
    if not staged_file.exists():
        for folder in staged_file.parents:
            if folder.name.startswith(HIDDEN) and folder.suffix == PARTIAL:
                shutil.rmtree(folder, ignore_errors=True)


def _move(new: Path, target: Path, aside: Path, overwrite: bool) -> None:
    """Only a file can replace a file in one step. Anything else is first moved `aside`."""
    if target.is_dir() and not overwrite:
        target.rmdir()  # This fails if another process has filled it meanwhile.
    elif (overwrite or target.is_file()) and new.is_dir() and os.path.lexists(target):
        _replace(target, aside, target)
    try:
        _replace(new, target, target)
    except BaseException:
        if os.path.lexists(aside):
            aside.rename(target)
        raise


def _replace(source: Path, destination: Path, named: Path) -> None:
    """Rename, and try again while Windows says that a file is open. An error gives `named`."""
    for pause in RETRY_SECONDS:
        try:
            source.replace(destination)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in WINDOWS_IN_USE:
                raise
        time.sleep(pause)
    raise in_use(named)
