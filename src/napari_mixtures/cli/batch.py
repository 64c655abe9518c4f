"""One output for each input: naming it, skipping it if it is finished, and going on if it fails."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ..data.atomic import OutputExistsError
from ..data.progress import Progress, part
from ..data.result import Result
from ..data.scan import Scan
from ..io import ReadError
from ..io.formats import absolute, split_name
from ..io.naming import distinct_names, place_of, possible_names
from ..io.records import read_record
from ..io.writing.api import WRITTEN, check_output, paths_of, write
from ..model.json_file import plain
from .finding import find
from .inputs import Request
from .terminal import Terminal, legible

ENDINGS = {"zarr": ".ome.zarr", "tif": ".ome.tif", "nii": ".nii.gz"}
OBJECTS = "objects"
"""What `segment` writes beside its labels is recorded as this command's."""
SUFFIXES = {
    "segment": "_segmented",
    OBJECTS: "_objects",
    "despeckle": "_despeckled",
    "bmode": "_bmode",
    "maps": "_maps",
    "spectra": "_spectra",
    "vessel": "_vessel",
}


class Planned(NamedTuple):
    """An input's output, and any `others` in that folder that earlier runs made from it."""

    output: Path
    others: Sequence[Path] = ()


@dataclass(frozen=True)
class Batch:
    """`make(scan, companions, progress)` gives what is written, with the keywords of `writing`.

    `names` are the maps that it has. `options` are all else that bears on an output's content.
    `noted(result, progress)` goes into its record. `making` is the share of the time before it.
    """

    command: str
    request: Request
    make: Callable[[Scan, dict[str, Any], Progress], Result | Scan]
    names: Sequence[str]
    writing: Mapping[str, Any]
    options: Mapping[str, Any]
    overwrite: bool
    noted: Callable[[Any, Progress], Mapping[str, Any]] | None = None
    making: float = 0.05

    def plan(
        self, terminal: Terminal, inputs: Sequence[Path], output: Path, kind: str | None
    ) -> dict[Path, Planned]:
        """Each input's output. One that an earlier run gave it is its again."""
        if is_one_file(output):
            if kind and split_name(Path("a" + ENDINGS[kind]))[1] != split_name(output)[1]:
                raise ValueError(f"--format {kind} contradicts {output}. Leave it out.")
            paths = find(terminal, inputs, self.request)
            if len(paths) > 1:
                raise ValueError(f"{output} is one file, for {len(paths)} inputs. Give a folder.")
            return {paths[0]: Planned(output)}
        if output.is_file() or (split_name(output)[1] and not output.is_dir()):
            raise ValueError(f"{output} must be a folder, or end in .zarr, .tif, .nii or .nii.gz.")
        paths = find(terminal, inputs, self.request, partial(self._made_here, output))
        earlier = {path: self._made_from(path, output) for path in paths}
        kept = {path: next(iter(made.values())) for path, made in earlier.items() if made}
        planned = {}
        for path, name in zip(paths, distinct_names(paths, kept), strict=True):
            ending = ENDINGS[kind or ("nii" if split_name(path)[1] == "nifti" else "zarr")]
            own = output / f"{name}{SUFFIXES[self.command]}{ending}"
            planned[path] = Planned(own, [other for other in earlier[path] if other != own])
        return planned

    def run(
        self,
        terminal: Terminal,
        planned: Mapping[Path, Planned],
        afterwards: Callable[[Path, Planned, Any, Progress], str | None] | None = None,
        share: float = 0.95,
    ) -> None:
        """Make what is not finished.

        `afterwards(input, planned, result or None, progress)` follows either way, once that `share`
        of the time has gone. If it makes anything, it gives words for the input's line.
        """
        inputs = [file for path in planned for file in self.request.files(path)]
        by_place = {file.resolve(): file for file in inputs}
        share = share if afterwards else 1
        for done, (path, own) in enumerate(planned.items()):
            with terminal.attempt(path, done, len(planned)) as progress:
                # Only the inputs that could clash, or a large batch would take quadratic time.
                places = (one.resolve() for one in paths_of(own.output, self.names))
                near = list(filter(None, map(by_place.get, places)))
                made = self.finish(path, own.output, part(progress, 0, share), near)
                more = afterwards and afterwards(path, own, made, part(progress, share, 1))
                terminal.done(
                    f"{path} -> {own.output}{more or ''}", earlier=made is None and not more
                )

    def finish(
        self,
        path: Path,
        output: Path,
        progress: Progress,
        near: Sequence[Path] = (),
        again: bool = False,
    ) -> Any:
        """Write an output and return it, or None if it was finished and is not wanted `again`.

        `near` are other inputs, which it must not replace.
        """
        inputs = [*self.request.files(path), *near]
        check_output(output, self.names, inputs, overwrite=True)
        settings: dict[str, Any] = {
            "command": self.command,
            "input": legible(absolute(path).name),
            "fingerprint": self.request.fingerprint(path),
            "options": plain({**self.request.reading, **self.writing, **self.options}),
        }
        record = _record(output)
        same = settings.items() <= record.get("settings", {}).items()
        current = not self.overwrite or record.get("version") == version("napari-mixtures")
        whole = all(one.exists() for one in paths_of(output, self.names))
        if same and current and whole and not again:
            return None
        scan, companions = self.request.open(path)
        overwrite = same or self.overwrite
        if record and not overwrite:
            own = record["settings"].get("fingerprint") == settings["fingerprint"]
            cause = "with other settings" if own else "from another input, or this one has changed"
            raise OutputExistsError(f"{output} was made {cause}. Pass --overwrite to replace it.")
        check_output(output, self.names, inputs, overwrite)
        settings["place"] = place_of(path)
        result = self.make(scan, companions, part(progress, 0, self.making))
        noting = self.making + (1 - self.making) / 10 * bool(self.noted)
        settings |= self.noted(result, part(progress, self.making, noting)) if self.noted else {}
        rest = part(progress, noting, 1)
        write(result, output, **self.writing, settings=settings, overwrite=overwrite, progress=rest)
        return result

    def _made_here(self, folder: Path, path: Path) -> bool:
        """Whether this is an earlier run's output, in a folder that holds the inputs too."""
        commands = [self.command, *[OBJECTS] * (self.command == "segment")]
        own = (
            any(SUFFIXES[one] in path.name for one in commands)
            and absolute(path).parent.resolve() == folder.resolve()
        )
        return own and _record(path).get("settings", {}).get("command") in commands

    def _made_from(self, path: Path, folder: Path) -> dict[Path, str]:
        """The outputs in a folder that were made from an input, with the name that each gave it."""
        made = {}
        for name, ending in product(possible_names(path), ENDINGS.values()):
            output = folder / f"{name}{SUFFIXES[self.command]}{ending}"
            settings = _record(output).get("settings", {})
            if settings.get("options", {}).get("item") != self.request.reading.get("item"):
                continue
            with suppress(OSError):  # An input that cannot be read fails when its turn comes.
                if settings and (
                    settings.get("place") == place_of(path)
                    or settings.get("fingerprint") == self.request.fingerprint(path)
                ):
                    made[output] = name
        return made


def is_one_file(output: Path) -> bool:
    return split_name(output)[1] in WRITTEN


def _record(output: Path) -> dict[str, Any]:
    with suppress(ReadError):
        return read_record(output)
    return {}
