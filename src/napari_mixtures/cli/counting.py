"""`segment --objects`: each input's objects, as a second output and as rows of one CSV."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ..batch.object_sheet import ObjectSheet, digest
from ..data.atomic import OutputExistsError
from ..data.progress import Progress, part
from ..data.scan import Scan
from ..io.formats import split_name
from ..io.records import own_record
from ..model.json_file import plain
from ..objects.api import find_objects
from ..objects.options import ObjectOptions
from ..objects.result import Objects
from ..objects.tally import Tally
from ..objects.usual import SPECK, usual_size
from .arguments import numbers
from .batch import OBJECTS, SUFFIXES, Batch, Planned, is_one_file
from .terminal import Terminal, legible

OPTIONS = ("objects", "split", "size", "fill_holes", "min_size", "limits", "clear_border", "shapes")
PLAIN: Any = {"split": False, "fill_holes": False, "min_size": 0}


def object_keywords(options: dict[str, Any]) -> dict[str, Any] | None:
    """Take the `OPTIONS` out of those typed, as keywords of `find_objects`, or else None."""
    typed = {name: options.pop(name) for name in OPTIONS if name in options}
    if "objects" not in typed:
        if typed:
            raise ValueError(
                f"--{next(iter(typed)).replace('_', '-')} needs --objects, such as all."
            )
        return None
    classes = typed.pop("objects")
    typed["class_id"] = None if classes == "all" else numbers("objects", classes, int)
    if typed.get("min_size", "auto") != "auto":
        typed["min_size"] = _number("min_size", typed["min_size"])
    if "limits" in typed:
        typed["limits"] = dict(map(_limit, typed["limits"].split(",")))
    ObjectOptions(**(PLAIN | typed))
    return typed


@dataclass
class Counting:
    """The objects of a batch that segments. Call `add` after each input."""

    batch: Batch
    keywords: Mapping[str, Any]
    sheet: ObjectSheet
    one_file: bool
    inputs: set[Path]
    made: dict[Path, int] = field(default_factory=dict)
    """How many objects this run has found in each input."""
    specked: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, batch: Batch, keywords: Mapping[str, Any], output: Path, inputs: Iterable[Path]
    ) -> Self:
        one_file = is_one_file(output)
        path = _renamed(output, True, ".csv") if one_file else output / "objects.csv"
        sheet = ObjectSheet(path)
        sheet.open(batch.overwrite)
        files = {file.resolve() for one in inputs for file in batch.request.files(one)}
        return cls(batch, keywords, sheet, one_file, files)

    def add(self, path: Path, planned: Planned, segmented: Any, progress: Progress) -> Tally:
        """Write an input's objects, unless both their file and their rows are there.

        `segmented` is its segmentation, or None if an earlier run made that.
        """
        output = _renamed(planned.output, self.one_file)
        name = legible(output.name)

        def make(scan: Scan, companions: dict[str, Any], progress: Progress) -> Objects:
            result = segmented or self.batch.make(scan, companions, part(progress, 0, 0.1))
            return find_objects(result, **(PLAIN | self.keywords), progress=part(progress, 0.1, 1))

        batch = replace(
            self.batch,
            command=OBJECTS,
            make=make,
            names=["labels"],
            writing={"with_image": False},
            options={**self.batch.options, "objects": plain(self.keywords)},
            noted=_noted,
            making=0.7,
        )
        if output.resolve() in self.inputs:
            raise OutputExistsError(f"{output} is an input. Choose another folder.")
        listed = own_record(output).get("settings", {}).get("rows") == self.sheet.digests[name]
        if objects := batch.finish(path, output, progress, again=not listed):
            self.sheet.add(path, output, objects.table)
            self.made[path] = len(objects.table)
            sizes = objects.table["pixels"].to_numpy()
            if "min_size" not in self.keywords and (sizes < SPECK * usual_size(sizes)).any():
                self.specked.append(str(path))
        self.sheet.successors |= {
            legible(_renamed(one, False).name): name for one in planned.others
        }
        tally = own_record(output)["settings"]["tally"]
        return Tally(**tally | {"counts": {int(k): v for k, v in tally["counts"].items()}})

    def save(self, terminal: Terminal) -> None:
        self.sheet.save(terminal.say)
        if self.specked:
            terminal.say(
                f"Specks count as objects in {len(self.specked)} of the inputs, such as "
                f"{self.specked[0]}. --min-size auto leaves them out."
            )


def _noted(objects: Objects, _: Progress) -> dict[str, Any]:
    return {"rows": digest(objects.table), "tally": asdict(objects.tally)}


def _renamed(segmented: Path, one_file: bool, ending: str | None = None) -> Path:
    """The file of objects beside a segmentation's."""
    stem = split_name(segmented)[0]
    own = stem if one_file else stem.removesuffix(SUFFIXES["segment"])
    return segmented.with_name(own + SUFFIXES[OBJECTS] + (ending or segmented.name[len(stem) :]))


def _number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{name}={text!r} must be a number.") from None


def _limit(text: str) -> tuple[str, list[float | None]]:
    column, _, ends = text.rpartition("=")
    if not column or ends.count(":") != 1:
        raise ValueError(f"limits={text!r} must be like solidity=0.8:1. Either end may be empty.")
    return column, [_number("limits", end) if end else None for end in ends.split(":")]
