"""What `run` does: the export of `nm.Project`, with a line for each image."""

from pathlib import Path
from typing import Any

from ..io.formats import absolute
from ..project.entry import Entry
from ..project.exporting import Export
from ..project.folder import Folder
from ..project.manifest import checked_objects
from ..project.standing import Standing
from .counting import object_keywords
from .terminal import Terminal


def run(
    terminal: Terminal, project: Path, output: Path, evaluate: bool, overwrite: bool, **options: Any
) -> None:
    objects, doubted = checked_objects(object_keywords(options)), []

    def listener(entry: Entry, worked: bool, error: Exception | None) -> None:
        if error is not None:
            terminal.complain(error, Path(entry.name))
            return
        standing = Standing.of(entry)
        counted = "" if standing.objects is None else f", objects: {standing.objects:,}"
        terminal.done(f"{entry.name}: {standing.state}{counted}", earlier=not worked)
        doubted.extend([entry.name] * bool(standing.note))

    folder = Folder.open(project, create=False)
    with terminal.bar(folder.path.name) as progress:
        Export(folder, absolute(output), overwrite, terminal.say, listener)(
            objects, evaluate, progress
        )
    if doubted:
        terminal.say(f"In doubt: {', '.join(doubted)}. Review them in the Project dock.")
