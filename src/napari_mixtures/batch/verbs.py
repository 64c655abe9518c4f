"""What each command computes for one input, by the same calls as Python and the docks."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import napari_mixtures as nm

from ..analysis.annotations import Annotations
from ..analysis.api import run_steps
from ..analysis.recipe import Recipe
from ..analysis.steps import STEPS
from ..analysis.steps.base import TableLayout
from ..data.progress import Progress, part
from ..data.scan import Scan
from ..engine.label_cache import cache_labels
from ..io.formats import split_name
from ..io.writing.maps import map_names
from ..model.api import Model
from ..model.json_file import digest_of, plain
from ..reports.vessel import lesion_table, report_files, report_writers
from .file_batch import REGIONS, Verb
from .results_folder import OutputFile, Products

LESIONS = TableLayout("lesions", "use", output_column="report")


def recipe_outputs(recipe: Recipe) -> dict[str, OutputFile]:
    """An output without a path for each step that makes labels, by suffix.

    The table of a step without labels goes with the first output.
    """
    outputs: dict[str, OutputFile] = {}
    for name, step in sorted(recipe.steps.items(), key=lambda item: item[1].suffix is None):
        suffix = step.suffix or next(iter(outputs))
        output = outputs.get(suffix) or OutputFile(Path(), recipe.keys[name])
        outputs[suffix] = replace(output, tables=[*output.tables, *filter(None, [step.layout])])
    return outputs


def segment(recipe: Recipe, maps: Sequence[str], with_image: bool | None) -> Verb:
    """Apply a recipe. The `maps` and the image are written with the classes."""
    recipe.check_complete()
    classifying = recipe.steps.get("object_classes")
    if classifying is not None and classifying.model is None and classifying.cut is None:
        raise ValueError(
            "The recipe's object classes have no cut or model, so each image would get its own. "
            "Give a cut, or save the recipe from the Measure dock or a project."
        )
    outputs = recipe_outputs(recipe)
    main = next(iter(outputs))
    names = map_names(nm.Segmentation, maps)
    outputs[main] = replace(outputs[main], maps=names, with_image=with_image)

    def compute(scan: Scan, given: Annotations, workspace: Path, progress: Progress) -> Products:
        analysis = run_steps(scan, recipe, given, progress, cache=partial(cache_labels, workspace))
        remarks = analysis.results["classes"].fit_quality
        if given.accepted is not None:
            remarks["misfit"] = None  # It is NaN, which JSON lacks.
        if "objects" in analysis.tables:
            remarks["objects"] = len(analysis.tables["objects"])
        steps = recipe.steps.values()
        results = {step.suffix: analysis.results[step.name] for step in steps if step.suffix}
        return Products(results, analysis.tables, remarks=remarks)

    options = recipe.to_json()["steps"]
    options["classes"]["model"] = recipe.model and recipe.keys["classes"]
    unused = (step for name, step in STEPS.items() if name not in recipe.steps)
    optional = {step.suffix: step.layout for step in unused if step.suffix}
    return Verb("segment", outputs, compute, options, optional)


def despeckle(model: Model | None, maps: Sequence[str], keywords: Mapping[str, Any]) -> Verb:
    """Filter speckle, with the `keywords` of `nm.despeckle`."""

    def compute(scan: Scan, given: Annotations, _: Path, progress: Progress) -> Products:
        drawn = {"mask": given.mask, "scribbles": given.strokes}
        return Products(
            {"_despeckled": nm.despeckle(scan, model, **drawn, **keywords, progress=progress)}
        )

    options = {**keywords, "model": model and digest_of(model)}
    return _verb("despeckle", "_despeckled", compute, options, map_names(nm.Despeckled, maps))


def bmode(preset: str | None, keywords: Mapping[str, Any], recorded: Any) -> Verb:
    """Make images of RF, with the `keywords` of `nm.bmode`. `recorded` has all the settings."""

    def compute(scan: Scan, given: Annotations, _: Path, progress: Progress) -> Products:
        return Products({"_bmode": nm.bmode(scan, preset, **keywords, progress=progress)})

    return _verb("bmode", "_bmode", compute, plain(recorded), ["image"])


def envelope_maps(keywords: Mapping[str, Any]) -> Verb:
    """Map envelope statistics, with the `keywords` of `nm.envelope_maps`."""

    def compute(scan: Scan, given: Annotations, _: Path, progress: Progress) -> Products:
        with warnings.catch_warnings():  # The table and the last lines say it.
            warnings.simplefilter("ignore", UserWarning)
            maps = nm.envelope_maps(
                scan, mask=given.mask, **keywords, progress=part(progress, 0, 0.3)
            )
        return _with_regions("_maps", maps, given, part(progress, 0.3, 1))

    return _verb("maps", "_maps", compute, keywords, list(nm.EnvelopeMaps.MAPS), [REGIONS])


def spectral_maps(keywords: Mapping[str, Any], phantom: Scan | None, phantom_key: Any) -> Verb:
    """Map RF spectra, with the `keywords` of `nm.spectral_maps` and any reference phantom."""

    def compute(scan: Scan, given: Annotations, _: Path, progress: Progress) -> Products:
        maps = nm.spectral_maps(scan, phantom=phantom, **keywords, progress=part(progress, 0, 0.3))
        return _with_regions("_spectra", maps, given, part(progress, 0.3, 1))

    options = {**keywords, "phantom": phantom_key}
    return _verb("spectra", "_spectra", compute, options, list(nm.SpectralMaps.MAPS), [REGIONS])


def vessel(gate: bool, keywords: Mapping[str, Any]) -> Verb:
    """Trace pullbacks with the `keywords` of `nm.trace_vessel`, and write their reports."""

    def compute(scan: Scan, given: Annotations, _: Path, progress: Progress) -> Products:
        drawn = {"mask": given.mask, "contours": given.contours}
        traced = nm.trace_vessel(scan, **drawn, **keywords, progress=progress)
        frames = nm.gate(scan, frame_rate=traced.drawn.calibration.frame_rate) if gate else None
        report = traced.report(frames=frames)
        tables: dict[str, pd.DataFrame] = {LESIONS.name: lesion_table(report)}
        return Products(
            {"_vessel": traced}, tables, report_writers(report), {"warnings": report.warnings}
        )

    def sidecars(labels: Path) -> list[Path]:
        return report_files(labels.with_name(f"{split_name(labels)[0]}.html"))

    verb = _verb("vessel", "_vessel", compute, {**keywords, "gate": gate}, ["labels"], [LESIONS])
    return replace(verb, sidecars=sidecars)


def _verb(
    command: str,
    suffix: str,
    compute: Callable[[Scan, Annotations, Path, Progress], Products],
    options: Mapping[str, Any],
    maps: Sequence[str],
    tables: Sequence[TableLayout] = (),
) -> Verb:
    """A verb with one output file, which holds these `maps` and is keyed by the `options`."""
    output = OutputFile(Path(), digest_of(options), maps, tables=tables)
    return Verb(command, {suffix: output}, compute, plain(options))


def _with_regions(suffix: str, maps: Any, given: Annotations, progress: Progress) -> Products:
    """The products of ultrasound maps: the maps, and a table of their values in each region."""
    table = maps.regions(given.regions, progress=progress).assign(unsure=maps.unsure)
    return Products(
        {suffix: maps},
        {REGIONS.name: table},
        remarks={"warnings": [maps.unsure] if maps.unsure else []},
    )
