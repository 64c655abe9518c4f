"""What each command does: it checks its options, starts the work and prints how that went."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd
from rich.table import Table

import napari_mixtures as nm

from ..analysis.api import scan_to_classify
from ..batch import verbs
from ..batch.file_batch import FileBatch, Verb, identify, is_one_file
from ..batch.inputs import InputOptions
from ..batch.runner import Attempt, run_each
from ..data import checks
from ..data.atomic import refuse_existing
from ..data.progress import Progress
from ..despeckling.api import FILTERS, MAX_STRENGTH
from ..io.formats import split_name
from ..io.naming import display_paths
from ..measurement.tables import write_csv
from ..project.export import export
from ..project.folder import ProjectFolder
from ..project.review import ReviewStatus
from ..segmentation.options import FIXED_BY_MODEL, Options, resolve_options
from ..ultrasound.maps.envelopes import checked_options
from ..ultrasound.maps.rf_spectra import check_phantom
from ..ultrasound.rf.api import checked_settings
from ..ultrasound.rf.arrays import require_positive
from .parsing import pop_object_options, pop_stains, split_options
from .terminal import Terminal

FILE_OPTIONS = ("inputs", "output", "file_format", "overwrite")
"""The options that say which files a batch reads and writes."""


def segment(
    terminal: Terminal,
    recipe: Path | None = None,
    model: Path | None = None,
    maps: str = "",
    with_image: bool | None = None,
    **typed: Any,
) -> None:
    """Apply a recipe to each input. Here and below, `typed` holds the other options as given."""
    if recipe and model:
        raise ValueError("--recipe has its own model, so leave out --model.")
    base = nm.load_recipe(recipe) if recipe else nm.Recipe()
    file_options, objects = (
        _pop(typed, FILE_OPTIONS),
        pop_object_options(typed, "objects" in base.steps),
    )
    measurements, stains = _pop(typed, ("per_slice", "intensities")), pop_stains(typed)
    reading, classes = split_options(typed, pick_channels=False)
    if model:
        classes["model"] = nm.load_model(model)
    elif not (recipe or objects or reading.atlas or "scribbles" in reading.patterns):
        classes.setdefault("classes", Options.classes)
    steps = {**stains, "classes": classes, "measurements": measurements}
    chosen = base.updated(**steps, **({"objects": objects} if objects else {}))
    chosen.steps["classes"].check_model()
    verb = verbs.segment(chosen, maps.split(",") if maps else [], with_image)
    remarks = _run_batch(terminal, verb, reading, **file_options)
    is_automatic = chosen.model is None and not reading.patterns.keys() & {"scribbles", "labels"}
    if len(remarks) > 1 and is_automatic:
        terminal.say("Each input got its own model. For one set of classes, use fit and --model.")
    if unsure := [str(path) for path, found in remarks.items() if found["unsure"]]:
        terminal.say(f"Unsure of the classes: {', '.join(unsure)}. The CSV says why.")
    if poor := [f"{path} ({fit['misfit']:g})" for path, fit in remarks.items() if fit["poor_fit"]]:
        remedy = "Try --adapt, or look" if model and not classes.get("adapt") else "Look"
        terminal.say(f"Poor fit: {', '.join(poor)}. {remedy} at them in napari.")


def despeckle(terminal: Terminal, model: Path | None = None, maps: str = "", **typed: Any) -> None:
    file_options, loaded = _pop(typed, FILE_OPTIONS), nm.load_model(model) if model else None
    reading, keywords = split_options(typed)
    checks.number("strength", keywords.get("strength", 1), 0, MAX_STRENGTH)
    checks.choice("filter", keywords.get("filter", "guided"), FILTERS)
    _check_fit_options(keywords, loaded)
    verb = verbs.despeckle(loaded, maps.split(",") if maps else [], keywords)
    _run_batch(terminal, verb, reading, **file_options)


def bmode(
    terminal: Terminal, linear: bool = False, preset: str | None = None, **typed: Any
) -> None:
    file_options = _pop(typed, FILE_OPTIONS)
    reading, keywords = split_options(typed | ({"output": "linear"} if linear else {}))
    settings = _rf_settings(file_options["inputs"], preset, keywords)
    _run_batch(
        terminal, verbs.bmode(preset, keywords, settings or keywords), reading, **file_options
    )


def maps(terminal: Terminal, tissues: bool, **typed: Any) -> None:
    file_options = _pop(typed, FILE_OPTIONS)
    reading, keywords = split_options(typed | ({} if tissues else {"tissues": None}))
    checked_options(**_pop(dict(keywords), list(signature(checked_options).parameters)))
    _run_batch(terminal, verbs.envelope_maps(keywords), reading, **file_options)


def spectra(terminal: Terminal, phantom: Path | None = None, **typed: Any) -> None:
    file_options = _pop(typed, FILE_OPTIONS)
    reading, keywords = split_options(typed)
    signal = _pop(dict(keywords), [entry.name for entry in fields(nm.BmodeSettings)])
    _rf_settings(file_options["inputs"], keywords.get("preset"), signal)
    method = keywords.get("attenuation_from", "slope")
    check_phantom(phantom, keywords.get("phantom_attenuation"), method)
    reference = nm.read(phantom, item=reading.item) if phantom else None
    verb = verbs.spectral_maps(keywords, reference, phantom and identify(phantom)[1])
    _run_batch(terminal, verb, reading, **file_options)


def vessel(terminal: Terminal, gate: bool = False, **typed: Any) -> None:
    file_options = _pop(typed, FILE_OPTIONS)
    if is_one_file(file_options["output"]):
        raise ValueError(
            f"{file_options['output']} must be a folder: each pullback gives several files."
        )
    reading, keywords = split_options(typed)
    require_positive(**keywords)
    _run_batch(terminal, verbs.vessel(gate, keywords), reading, **file_options)
    terminal.say("For research use only.")


def run(
    terminal: Terminal, project: Path, output: Path, evaluate: bool, overwrite: bool, **typed: Any
) -> None:
    folder, doubted = ProjectFolder.open(project, create=False), []
    objects = pop_object_options(typed, folder.manifest.objects is not None)

    def report(attempt: Attempt) -> None:
        if attempt.error is not None:
            terminal.complain(attempt.error, Path(attempt.item.name))
            return
        status, (result, computed) = ReviewStatus.of(attempt.item), attempt.result
        count = _count_suffix(result.summary.objects)
        terminal.done(f"{status.image}: {status.state}{count}", earlier=not computed)
        if status.note:
            doubted.append(status.image)

    with terminal.bar(folder.path.name) as progress:
        export(folder, output, evaluate, overwrite, progress, objects, report, terminal.say)
    if doubted:
        terminal.say(f"In doubt: {', '.join(doubted)}. Review them in the Project dock.")


def fit(
    terminal: Terminal,
    inputs: list[Path],
    output: Path,
    overwrite: bool,
    names: str | None = None,
    **typed: Any,
) -> None:
    recipe = nm.Recipe(**pop_stains(typed))
    reading, keywords = split_options(typed, pick_channels=False)
    _check_output(output, ".json", overwrite)
    _check_fit_options(keywords, None)
    if any("{" in pattern for pattern in reading.atlas):
        raise ValueError("fit takes one atlas for all inputs, so --priors cannot hold {name}.")
    paths = _report_skipped(terminal, *reading.find(inputs))

    def read(path: Path, _: Progress) -> tuple[nm.Scan, nm.Annotations]:
        scan, given = reading.open(path)
        return scan_to_classify(scan, recipe), given

    opened = [found for _, found in _succeeded(terminal, paths, read)]
    if terminal.failures:  # A model of the rest would pass for a model of them all.
        terminal.say("No model is fitted while an input fails.")
        return
    scans, annotations = zip(*opened, strict=True)
    keywords["mask"] = [given.mask for given in annotations]
    if "scribbles" in reading.patterns:
        keywords["scribbles"] = [given.strokes for given in annotations]
    if reading.atlas:  # With several inputs, each lays the atlas on its own grid.
        keywords["priors"] = reading.read_atlas(paths[0]) if paths[1:] else annotations[0].atlas
    with terminal.bar("Fitting") as progress:
        model = nm.fit(list(scans), **keywords, progress=progress)
    if names is not None:
        if len(given := names.split(",")) != len(model.classes):
            raise ValueError(f"names={names!r} must name each of {len(model.classes)} classes.")
        model = model.renamed(dict(zip(model.ids.tolist(), map(str.strip, given), strict=True)))
    model.save(output, overwrite=overwrite)
    for path in paths:
        terminal.done(f"Fitted to {path}")
    table = Table("ID", "Name", "Share", "Mean", box=None)
    for entry, share, means in zip(model.classes, model.weights, model.means, strict=True):
        shown = ", ".join(f"{mean:.4g}" for mean in means)
        table.add_row(str(entry.id), entry.name, f"{share:.1%}", shown)
    terminal.out.print(table)
    terminal.say(f"{model.density.components.title} model -> {output}")


def compare(
    terminal: Terminal,
    inputs: list[Path],
    overwrite: bool,
    output: Path | None = None,
    **typed: Any,
) -> None:
    reading, keywords = split_options(typed)
    if output is not None:
        _check_output(output, ".csv", overwrite)

    def scored(path: Path, progress: Progress) -> Any:
        scan, given = reading.open(path)
        return nm.compare(
            scan, mask=given.mask, regions=given.regions, **keywords, progress=progress
        )

    paths, tables = _report_skipped(terminal, *reading.find(inputs)), []
    cells = display_paths(paths, inputs)
    for path, found in _succeeded(terminal, paths, scored):
        tables.append(found.table.assign(file=cells[path]))
        terminal.done(f"{path}: {found.winner.family}, components: {found.winner.components}")
        if output is None:
            terminal.out.print(found.summary.to_string(index=False, float_format="{:.4g}".format))
    if output is not None and tables:
        table = pd.concat(tables, ignore_index=True)
        first = [name for name in ("file", "frame") if name in table]
        table = table.astype({name: "Int64" for name in ("frame", "region") if name in table})
        write_csv(table[first + list(table.columns.drop(first))], output, overwrite=overwrite)
        terminal.say(f"Scores -> {output}")


def _run_batch(
    terminal: Terminal,
    verb: Verb,
    reading: InputOptions,
    inputs: list[Path],
    output: Path,
    overwrite: bool,
    file_format: str | None = None,
) -> dict[Path, Mapping[str, Any]]:
    """Run a verb with a line for each input. Returns the remarks on those that did not fail."""
    batch, remarks = FileBatch(verb, reading, inputs, output, file_format, overwrite), {}
    paths = _report_skipped(terminal, batch.inputs, batch.skipped)
    for option, pattern in reading.patterns.items():
        if not any(option in reading.annotation_files(path) for path in paths):
            raise ValueError(f"{option}={pattern!r} names no file, for any input.")
    try:
        for path, (computed, found) in _succeeded(terminal, paths, batch.update):
            remarks[path], written = found, next(iter(batch.outputs[path].values())).path
            terminal.done(f"{path} -> {written}{_count_suffix(found.get('objects'))}", not computed)
            for warning in found.get("warnings", ()):
                terminal.say(f"{path}: {warning}")
    finally:
        for line in batch.save():
            terminal.say(line)
    return remarks


def _succeeded(
    terminal: Terminal, paths: Sequence[Path], work: Callable[[Path, Progress], Any]
) -> Iterator[tuple[Path, Any]]:
    """Each path with the result of the work on it. One that fails gets a line of error."""
    with terminal.bar(f"{len(paths)} inputs" if paths[1:] else paths[0].name) as progress:
        for path, result, error in run_each(paths, work, progress):
            if error is None:
                yield path, result
            else:
                terminal.complain(error, path)


def _report_skipped(
    terminal: Terminal, paths: list[Path], skipped: Mapping[Path, str]
) -> list[Path]:
    """Print a line for each skipped file, and return `paths`, which must not be empty."""
    for path, reason in skipped.items():
        terminal.skip(path, reason)
    if not paths:
        raise ValueError("There is no input, apart from what was skipped.")
    return paths


def _count_suffix(objects: int | None) -> str:
    return "" if objects is None else f", objects: {objects:,}"


def _pop(options: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Remove the options with these names from `options`, and return them."""
    return {name: options.pop(name) for name in names if name in options}


def _rf_settings(inputs: Sequence[Path], preset: str | None, keywords: Mapping[str, Any]) -> Any:
    """The checked settings, or None where each input may give its own sampling rate."""
    in_files = any(split_name(path)[1] == "ultrasonix" or path.is_dir() for path in inputs)
    if in_files and preset is None and "sampling_mhz" not in keywords:
        return None
    return checked_settings(preset, dict(keywords))


def _check_fit_options(keywords: Mapping[str, Any], model: Any) -> None:
    """Refuse invalid options of the fit before any input is read."""
    names = (*FIXED_BY_MODEL, "smoothing", "seed", "reach", "weights")
    resolve_options(model, True, **{name: keywords.get(name) for name in names})


def _check_output(output: Path, ending: str, overwrite: bool) -> None:
    if output.suffix.lower() != ending:
        raise ValueError(f"The output {output} must end in {ending}.")
    if not overwrite:
        refuse_existing(output)
