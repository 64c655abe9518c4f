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
from ..data.scan import Scan
from ..io import ReadError
from ..io.formats import absolute, split_name
from ..io.records import read_record
from ..io.writing import WRITTEN, check_output, paths_of, write
from ..model.json_file import plain
from ..segmentation.result import Segmentation
from .finding import find
from .inputs import Request
from .naming import distinct_names, place_of, possible_names
from .terminal import Terminal, legible

ENDINGS = {"zarr": ".ome.zarr", "tif": ".ome.tif", "nii": ".nii.gz"}
SUFFIXES = {"segment": "_segmented", "despeckle": "_despeckled", "bmode": "_bmode"}


class Planned(NamedTuple):
    """An input's output, and any `others` in that folder that earlier runs made from it."""

    output: Path
    others: Sequence[Path] = ()


@dataclass(frozen=True)
class Batch:
    """`make(scan, companions, progress)` gives what is written, with the keywords of `writing`.

    `names` are the maps that it has. `options` are all else that bears on an output's content.
    """

    command: str
    request: Request
    make: Callable[[Scan, dict[str, Any], Progress], Segmentation | Scan]
    names: Sequence[str]
    writing: Mapping[str, Any]
    options: Mapping[str, Any]
    overwrite: bool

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
        afterwards: Callable[[Path, Path, Sequence[Path], Progress], object] | None = None,
    ) -> None:
        """Make what is not finished. `afterwards(input, *planned, progress)` follows either way."""
        inputs = [file for path in planned for file in self.request.files(path)]
        by_place = {file.resolve(): file for file in inputs}
        share = 0.95 if afterwards else 1
        for done, (path, (output, others)) in enumerate(planned.items()):
            with terminal.attempt(path, done, len(planned)) as progress:
                # Only the inputs that could clash, or a large batch would take quadratic time.
                places = (one.resolve() for one in paths_of(output, self.names))
                near = [*self.request.files(path), *filter(None, map(by_place.get, places))]
                made = self._make(path, output, near, part(progress, 0, share))
                if afterwards:
                    afterwards(path, output, others, part(progress, share, 1))
                terminal.done(f"{path} -> {output}", earlier=not made)

    def _make(self, path: Path, output: Path, inputs: list[Path], progress: Progress) -> bool:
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
        if same and current and all(one.exists() for one in paths_of(output, self.names)):
            return False
        scan, companions = self.request.open(path)
        overwrite = same or self.overwrite
        if record and not overwrite:
            own = record["settings"].get("fingerprint") == settings["fingerprint"]
            cause = "with other settings" if own else "from another input, or this one has changed"
            raise OutputExistsError(f"{output} was made {cause}. Pass --overwrite to replace it.")
        check_output(output, self.names, inputs, overwrite)
        settings["place"] = place_of(path)
        result = self.make(scan, companions, part(progress, 0, 0.05))
        if isinstance(result, Segmentation) and self.command == "segment":
            settings |= {"misfit": round(result.misfit, 3), "poor_fit": result.poor_fit}
        rest = part(progress, 0.05, 1)
        write(result, output, **self.writing, settings=settings, overwrite=overwrite, progress=rest)
        return True

    def _made_here(self, folder: Path, path: Path) -> bool:
        """Whether this is an earlier run's output, in a folder that holds the inputs too."""
        own = (
            SUFFIXES[self.command] in path.name
            and absolute(path).parent.resolve() == folder.resolve()
        )
        return own and _record(path).get("settings", {}).get("command") == self.command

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
