"""Keeping a second napari out of a project. The lock of one that has crashed is taken over."""

from pathlib import Path

from qtpy.QtCore import QCoreApplication, QEvent, QLockFile, QObject

from ....data.atomic import saving, scratch

LOCK = "napari.lock"
_HELD: set["ProjectLock"] = set()
"""Qt crashes if it calls a method of an object that is being collected."""


class ProjectLock:
    """Held until `release`, or until its `owner` is destroyed with its viewer."""

    def __init__(self, project: Path, owner: QObject) -> None:
        # A viewer that a script has just closed holds its lock until Qt has deleted it.
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        self._file = QLockFile(str(project / LOCK))
        self._file.setStaleLockTime(0)
        if not self._file.tryLock(0):
            if self._file.error() == QLockFile.LockError.LockFailedError:
                raise ValueError(
                    f"{project.name} is open in another napari. Close it there first. If that was "
                    f"on another computer, and has crashed, delete {project / LOCK}."
                )
            # This error says what Qt's does not: the cause.
            with saving(project), scratch(project) as folder:
                (folder / LOCK).write_text(LOCK)
            raise OSError(f"Cannot write {project / LOCK}, so nothing could be saved there.")
        _HELD.add(self)
        owner.destroyed.connect(self.release)
        QCoreApplication.instance().aboutToQuit.connect(self.release)

    def release(self) -> None:
        self._file.unlock()
        _HELD.discard(self)
