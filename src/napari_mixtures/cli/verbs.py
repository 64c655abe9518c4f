"""What each command does, through the same calls as Python and the docks."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.table import Table

import napari_mixtures as nm

from ..data import checks
from ..data.atomic import refuse_existing
from ..data.progress import Progress, part, silent
from ..data.scan import Scan
from ..despeckling.api import FILTERS, MOST_STRENGTH
from ..io.writing.maps import map_names
from ..measurement.tables import write_csv
from ..model.api import Model
from ..model.json_file import plain
from ..segmentation.options import SETTLED, checked
from .batch import Batch, Planned, is_one_file
from .counting import Counting, object_keywords
from .finding import find
from .findings import findings
from .inputs import Request, rf_settings
from .measuring import Sheet, joined, sheet_path
from .terminal import Terminal, legible


def segment(
    terminal: Terminal,
    inputs: list[Path],
    output: Path,
    with_image: bool,
    per_slice: bool,
    intensities: bool,
    file_format: str | None = None,
    **options: Any,
) -> None:
    keywords = object_keywords(options)
    batch = _modelled("segment", nm.Segmentation, {"with_image": with_image}, **options)
    batch = replace(batch, noted=findings)
    planned = batch.plan(terminal, inputs, output, file_format)
    sheet = Sheet(sheet_path(output, is_one_file(output)), batch.request, per_slice, intensities)
    if not batch.overwrite:
        sheet.check()
    counting = None if keywords is None else Counting.of(batch, keywords, output, planned)
    if len(planned) > 1 and "model" not in options and "scribbles" not in options:
        terminal.say("Each input gets its own model. For one set of classes, use fit and --model.")

    def afterwards(path: Path, own: Planned, result: Any, progress: Progress) -> str | None:
        try:
            tally = counting.add(path, own, result, part(progress, 0, 0.95)) if counting else None
        except Exception:
            sheet.add(path, *own, silent)  # The labels are written, so their rows must be too.
            raise
        sheet.add(path, *own, part(progress, 0.95 * bool(counting), 1), tally)
        return f", objects: {counting.made[path]:,}" if counting and path in counting.made else None

    try:
        batch.run(terminal, planned, afterwards, 0.3 if counting else 0.95)
    finally:
        sheet.save(terminal.say)
        if counting:
            counting.save(terminal)
        if sheet.unsure:
            terminal.say(f"Unsure of the classes: {', '.join(sheet.unsure)}. The CSV says why.")
        if sheet.poor:
            untried = "model" in options and not options.get("adapt")
            remedy = "Try --adapt, or look" if untried else "Look"
            terminal.say(f"Poor fit: {', '.join(sheet.poor)}. {remedy} at them in napari.")


def despeckle(
    terminal: Terminal,
    inputs: list[Path],
    output: Path,
    file_format: str | None = None,
    **options: Any,
) -> None:
    checks.number("strength", options.get("strength", 1), 0, MOST_STRENGTH)
    checks.choice("filter", options.get("filter", "guided"), FILTERS)
    batch = _modelled("despeckle", nm.Despeckled, {}, **options)
    batch.run(terminal, batch.plan(terminal, inputs, output, file_format))


def bmode(
    terminal: Terminal,
    inputs: list[Path],
    output: Path,
    overwrite: bool,
    linear: bool,
    preset: str | None = None,
    file_format: str | None = None,
    **options: Any,
) -> None:
    request = Request.of(options | ({"output": "linear"} if linear else {}))
    settings = rf_settings(inputs, preset, request.keywords)

    def make(scan: Scan, companions: dict[str, Any], progress: Progress) -> Scan:
        return nm.bmode(scan, preset, **request.keywords, progress=progress)

    batch = Batch(
        "bmode", request, make, ["image"], {}, plain(settings or request.keywords), overwrite
    )
    batch.run(terminal, batch.plan(terminal, inputs, output, file_format))


def fit(
    terminal: Terminal,
    inputs: list[Path],
    output: Path,
    overwrite: bool,
    names: str | None = None,
    **options: Any,
) -> None:
    request = Request.of(options)
    _check_output(output, ".json", overwrite)
    _check_fitting(request, None)
    if any("{name}" in pattern for pattern in request.atlas):
        raise ValueError("fit takes one atlas for all inputs, so --priors cannot hold {name}.")
    paths, opened = find(terminal, inputs, request), []
    for done, path in enumerate(paths):
        with terminal.attempt(path, done, len(paths)):
            opened.append(request.open(path))
    if terminal.failures:  # a model of the rest would pass for a model of them all
        terminal.say("No model is fitted while an input fails.")
        return
    companions: dict[str, Any] = {
        name: [own[name] for _, own in opened] for name in request.companions
    }
    if request.atlas:  # With several inputs, each lays the atlas on its own grid.
        companions["priors"] = request.atlas_for(paths[0]) if paths[1:] else opened[0][1]["priors"]
    with terminal.bar("Fitting") as progress:
        scans = [scan for scan, _ in opened]
        model = nm.fit(scans, **companions, **request.keywords, progress=progress)
    if names is not None:
        if len(given := names.split(",")) != len(model.classes):
            raise ValueError(f"names={names!r} must name each of {len(model.classes)} classes.")
        model = model.renamed(dict(zip(model.ids.tolist(), map(str.strip, given), strict=True)))
    model.save(output, overwrite=overwrite)
    for path in paths:
        terminal.done(f"Fitted to {path}")
    table = Table("ID", "Name", "Share", "Mean", box=None)
    for one, share, means in zip(model.classes, model.weights, model.means, strict=True):
        table.add_row(str(one.id), one.name, f"{share:.1%}", ", ".join(f"{m:.4g}" for m in means))
    terminal.out.print(table)
    terminal.say(f"{model.density.components.title} model -> {output}")


def compare(
    terminal: Terminal,
    inputs: list[Path],
    overwrite: bool,
    output: Path | None = None,
    **options: Any,
) -> None:
    request = Request.of(options)
    if output is not None:
        _check_output(output, ".csv", overwrite)
    paths, tables = find(terminal, inputs, request), []
    for done, path in enumerate(paths):
        with terminal.attempt(path, done, len(paths)) as progress:
            scan, companions = request.open(path)
            found = nm.compare(scan, **companions, **request.keywords, progress=progress)
            tables.append(found.table.assign(file=legible(str(path))))
            terminal.done(f"{path}: {found.winner.family}, components: {found.winner.components}")
            if output is None:
                terminal.out.print(
                    found.summary.to_string(index=False, float_format="{:.4g}".format)
                )
    if output is not None and tables:
        write_csv(joined(tables), output, overwrite=overwrite)
        terminal.say(f"Scores -> {output}")


def _modelled(
    command: str,
    kind: type,
    writing: dict[str, Any],
    overwrite: bool,
    model: Path | None = None,
    maps: str | None = None,
    **options: Any,
) -> Batch:
    """A batch for `segment` or `despeckle`, whose options are checked before any input is."""
    request, loaded = Request.of(options), None if model is None else nm.load_model(model)
    _check_fitting(request, loaded)
    names = map_names(kind, maps.split(",") if maps else [])

    def make(scan: Scan, companions: dict[str, Any], progress: Progress) -> Any:
        verb = getattr(nm, command)
        return verb(scan, loaded, **companions, **request.keywords, progress=progress)

    recorded = {
        **request.keywords,
        "given": [*request.companions, *["priors"] * len(request.atlas)],
    }
    if loaded is not None:
        recorded["model_sha256"] = hashlib.sha256(json.dumps(plain(loaded)).encode()).hexdigest()
    return Batch(command, request, make, names, writing | {"maps": names[1:]}, recorded, overwrite)


def _check_fitting(request: Request, model: Model | None) -> None:
    names = (*SETTLED, "smoothing", "seed", "reach", "weights")
    checked(model, True, **{name: request.keywords.get(name) for name in names})


def _check_output(output: Path, ending: str, overwrite: bool) -> None:
    if output.suffix.lower() != ending:
        raise ValueError(f"The output {output} must end in {ending}.")
    if not overwrite:
        refuse_existing(output)
