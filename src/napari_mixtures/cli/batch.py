"""One output for each input: naming it, skipping it if it is finished, and going on if it fails."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..data.atomic import OutputExistsError
from ..data.progress import Progress, part
from ..data.scan import Scan
from ..io import ReadError
from ..io.formats import absolute, split_name
from ..io.records import read_record
from ..io.writing import WRITTEN, check_output, paths_of, write
from ..model.model_file import plain
from ..segmentation.result import Segmentation
from .inputs import Request, find, name_of
from .terminal import Terminal

ENDINGS = {"zarr": ".ome.zarr", "tif": ".ome.tif", "nii": ".nii.gz"}
SUFFIXES = {"segment": "_segmented", "despeckle": "_despeckled", "bmode": "_bmode"}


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

    def plan(self, inputs: Sequence[Path], output: Path, kind: str | None) -> dict[Path, Path]:
        """Each input's output."""
        paths = find(inputs, self.request.companions.values())
        if is_one_file(output):
            if len(paths) > 1:
                raise ValueError(f"{output} is one file, for {len(paths)} inputs. Give a folder.")
            if kind and split_name(Path("a" + ENDINGS[kind]))[1] != split_name(output)[1]:
                raise ValueError(f"--format {kind} contradicts {output}. Leave it out.")
            return {paths[0]: output}
        if output.is_file() or (split_name(output)[1] and not output.is_dir()):
            raise ValueError(f"{output} must be a folder, or end in .zarr, .tif, .nii or .nii.gz.")
        paths = [path for path in paths if not self._made_here(path, output)] or paths
        planned = {}
        for path, name in zip(paths, distinct_names(paths), strict=True):
            ending = ENDINGS[kind or ("nii" if split_name(path)[1] == "nifti" else "zarr")]
            planned[path] = output / f"{name}{SUFFIXES[self.command]}{ending}"
        return planned

    def run(
        self,
        terminal: Terminal,
        planned: Mapping[Path, Path],
        afterwards: Callable[[Path, Path, Progress], object] | None = None,
    ) -> None:
        """Make what is not finished. `afterwards(input, output, progress)` follows either way."""
        inputs = [file for path in planned for file in self.request.files(path)]
        by_place = {file.resolve(): file for file in inputs}
        share = 0.95 if afterwards else 1
        for done, (path, output) in enumerate(planned.items()):
            with terminal.attempt(path, done, len(planned)) as progress:
                # Only the inputs that could clash, or a large batch would take quadratic time.
                places = (one.resolve() for one in paths_of(output, self.names))
                near = [*self.request.files(path), *filter(None, map(by_place.get, places))]
                made = self._make(path, output, near, part(progress, 0, share))
                if afterwards:
                    afterwards(path, output, part(progress, share, 1))
                terminal.say(
                    f"{path} -> {output}" + ("" if made else " (finished earlier, skipped)")
                )

    def _make(self, path: Path, output: Path, inputs: list[Path], progress: Progress) -> bool:
        check_output(output, self.names, inputs, overwrite=True)
        settings: dict[str, Any] = {
            "command": self.command,
            "input": absolute(path).name,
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
        result = self.make(scan, companions, part(progress, 0, 0.05))
        if isinstance(result, Segmentation) and self.command == "segment":
            settings |= {"misfit": round(result.misfit, 3), "poor_fit": result.poor_fit}
        rest = part(progress, 0.05, 1)
        write(result, output, **self.writing, settings=settings, overwrite=overwrite, progress=rest)
        return True

    def _made_here(self, path: Path, folder: Path) -> bool:
        """Whether this is an earlier run's output, in a folder that holds the inputs too."""
        own = (
            SUFFIXES[self.command] in path.name
            and absolute(path).parent.resolve() == folder.resolve()
        )
        return own and _record(path).get("settings", {}).get("command") == self.command


def is_one_file(output: Path) -> bool:
    return split_name(output)[1] in WRITTEN


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name, with as much of its folders or ending as tells it from the others."""
    choices = [_longer_names(absolute(path)) for path in paths]
    names = [next(one) for one in choices]
    while True:
        # Case does not tell names apart on macOS or Windows.
        counts = Counter(name.casefold() for name in names)
        if len(counts) == len(names):
            return names
        for i, name in enumerate(names):
            if counts[name.casefold()] > 1:
                names[i] = next(choices[i], f"{name_of(paths[i])}_{i + 1}")


def _longer_names(path: Path) -> Iterator[str]:
    stem, folders = name_of(path), path.parent.parts[1:]
    yield stem
    yield "_".join([*folders[-1:], stem])
    for depth in range(1, min(len(folders), 4) + 1):
        yield "_".join([*folders[-depth:], path.name.replace(".", "_")])


def _record(output: Path) -> dict[str, Any]:
    with suppress(ReadError):
        return read_record(output)
    return {}
