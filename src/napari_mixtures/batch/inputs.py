"""How a batch finds and reads its inputs, and the annotation files that go with each."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..analysis.annotations import Annotations
from ..data.channels import join_channels
from ..data.grid import align_as_stored, align_to_image
from ..data.scale import Scale
from ..data.scan import Scan, as_scan, with_channels
from ..io import read
from ..io.formats import absolute, is_stack, split_name
from ..io.naming import printable_name
from ..io.outlines import is_outline_file
from ..io.outlines.reader import read_outlines
from ..io.searching import ImageSearch
from ..prepare.atlas_maps import atlas_maps
from ..ultrasound.vessel.contours import load_contours

FIELDS = {
    "mask": "mask",
    "scribbles": "strokes",
    "regions": "regions",
    "contours": "contours",
    "labels": "accepted",
}
"""For each option that names an annotation file, its field in `Annotations`."""
NAME = re.compile(r"\{name(?:/([^/{}]+)/([^/{}]*))?\}")
"""`{name}` or `{name/old/new}` in a pattern."""


@dataclass(frozen=True)
class InputOptions:
    """What holds for every input of a batch.

    Attributes
    ----------
    item, axes
        As in `read` and `Scan`.
    stack : bool
        Whether a folder's numbered images are the slices of one scan.
    scale : Scale
    channels : sequence of int, optional
        The only channels to read.
    patterns : mapping of str to str
        For some of `FIELDS`, a path. In it, `{name}` stands for an input's name without its ending
        and `{folder}` for its folder. `{name/old/new}` is that name with `old` replaced by `new`.
    atlas : sequence of str
        Such patterns for one file with every class's map, or for a file each.
    joined : sequence of str
        Such patterns for images that become further channels of the input.
    """

    item: str | None = None
    axes: str | None = None
    stack: bool = False
    scale: Scale = field(default_factory=Scale)
    channels: Sequence[int] | None = None
    patterns: Mapping[str, str] = field(default_factory=dict)
    atlas: Sequence[str] = ()
    joined: Sequence[str] = ()

    def find(
        self, paths: Sequence[Path], is_output: Callable[[Path], bool] = lambda path: False
    ) -> tuple[list[Path], dict[Path, str]]:
        """The scans among files and folders, each once, and why each other file is skipped.

        A path that was typed is always among the scans, so that it gets an error if it is none.
        """
        search = ImageSearch(self.item, is_output, self.stack)
        for path in paths:
            search.add(path)
        found = search.found or list(
            search.skipped
        )  # Outputs alone, as for a filter's second pass.
        given = {
            file.resolve(): option
            for path in found
            for option, file in self.annotation_files(path).items()
            if file.resolve() != path.resolve()
        }
        scans, skipped = dict[Path, Path](), dict(search.skipped)
        for path in found:
            if path.resolve() in given and path not in search.named:
                skipped[path] = f"it is given as --{given[path.resolve()].split()[0]}"
            elif (first := scans.setdefault(path.resolve(), path)) != path:
                skipped[path] = f"it is the same file as {first}"
        used = set(scans.values())
        self._refuse_shared_annotations(used)
        return list(scans.values()), {
            path: reason
            for path, reason in skipped.items()
            if path not in used
            and path.resolve() not in search.searched_folders
            and (path in found or path.resolve() not in scans)
        }

    def annotation_files(self, path: Path) -> dict[str, Path]:
        """An input's annotation files by option. Of many pullbacks, only some have contours."""
        files = {
            option: _expand_pattern(pattern, path) for option, pattern in self._patterns.items()
        }
        if "{name" in self.patterns.get("contours", "") and not files["contours"].exists():
            del files["contours"]
        return files

    def open(self, path: Path) -> tuple[Scan, Annotations]:
        """Read an input lazily, with its annotations aligned to it."""
        if is_stack(path) and not self.stack:
            raise ValueError("The folder holds no input, apart from what was skipped.")
        stored = read(path, item=self.item)
        if self.joined:
            files = [_expand_pattern(pattern, path) for pattern in self.joined]
            if any(file.resolve() == path.resolve() for file in files):
                raise ValueError("--with names this input itself, and not another image.")
            stored = join_channels(stored, *(read(file, item=self.item) for file in files))
        scan = self.scale.applied_to(
            as_scan(replace(stored, name=printable_name(stored.name)), self.axes)
        )
        scan = scan if self.channels is None else with_channels(scan, self.channels)

        def aligned(given: Any, option: str) -> Any:
            overridden = self.axes or self.scale != Scale()
            return align_as_stored(given, stored, scan, option) if overridden else given

        found: dict[str, Any] = {}
        for option, file in self.annotation_files(path).items():
            if option == "contours":
                found["contours"] = load_contours(file)
            elif option in ("mask", "regions", "labels") and is_outline_file(file):
                # Not strokes, whose classes could get other IDs in each image's file.
                outlines = read_outlines(file, scan)
                found[FIELDS[option]] = outlines.mask if option == "mask" else outlines.labels
            elif option in FIELDS:
                found[FIELDS[option]] = aligned(read(file), option)
        for option in self.patterns.keys() & {"mask", "scribbles"}:
            # The verb checks this too, but `fit` could not say which input it was.
            # Whether one picture may serve all slices is left to the verb.
            if scan.size("z") == 1 or getattr(found[FIELDS[option]], "label_axes", "") != "yx":
                align_to_image(found[FIELDS[option]], scan, option, mask=option == "mask")
        if self.atlas:
            found["atlas"] = [aligned(prior, "priors") for prior in self.read_atlas(path)]
        return scan, Annotations(**found)

    def read_atlas(self, path: Path) -> list[Any]:
        """Each class's lazy probability map for an input, as its file has it."""
        scans = [read(_expand_pattern(pattern, path)) for pattern in self.atlas]
        if len(scans) == 1 and scans[0].data.ndim < 3:
            raise ValueError(f"{self.atlas[0]} is one map, and an atlas has one for each class.")
        return atlas_maps(scans if len(scans) > 1 else scans[0]) or []

    @property
    def _patterns(self) -> dict[str, str]:
        atlas = {f"priors {k}": text for k, text in enumerate(self.atlas)}
        joined = {f"with {k}": text for k, text in enumerate(self.joined)}
        return {**self.patterns, **atlas, **joined}

    def _refuse_shared_annotations(self, paths: set[Path]) -> None:
        """Raise `ValueError` if a `{name}` pattern gives two inputs the same annotation file."""
        owners: dict[Path, Path] = {}
        for path in sorted(paths):
            for option, file in self.annotation_files(path).items():
                by_name = "{name" in self._patterns[option]
                if by_name and (first := owners.setdefault(file.resolve(), path)) != path:
                    raise ValueError(
                        f"{file} would be the --{option.split()[0]} of both {first} and {path}. "
                        "Keep each input's file in its own folder, and give it as "
                        f"'{{folder}}/{Path(self._patterns[option]).name}'."
                    )


def _expand_pattern(pattern: str, path: Path) -> Path:
    """A pattern's path for one input, with `{folder}` and `{name}` replaced."""
    name = split_name(absolute(path))[0]
    pattern = NAME.sub(lambda match: name.replace(match[1] or "", match[2] or ""), pattern)
    return Path(pattern.replace("{folder}", str(absolute(path).parent))).expanduser()
