"""`Project`: the images of an experiment, from the first stroke to the report."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.annotations import CORRECTIONS, Annotations
from ..analysis.recipe import Recipe
from ..analysis.steps import STEPS
from ..analysis.steps.classes import ClassesStep
from ..data import checks
from ..data.atomic import saving
from ..data.progress import Progress, part, silent
from ..data.scale import Scale
from ..data.scan import Array, Scan, Spacing, as_scan
from ..data.tissue_class import TissueClass, is_colour
from ..io import read
from ..io.formats import absolute
from ..io.label_chunks import blank, summarise
from ..model.api import Model
from ..model.json_file import plain
from ..objects.points import PointCorrections
from ..reports.options import ReportOptions
from . import adding
from .adding import Added
from .entry import CONTOURS, DRAWN, save_json
from .evaluation import evaluate
from .export import Exported, export
from .folder import ProjectFolder
from .importing import import_objects
from .manifest import SETTINGS, checked_objects, checked_settings
from .results import ProjectRun, accept, fitted_recipe, run_project
from .review import most_doubtful_first
from .sample_sheet import read_sample_sheet
from .training import GIVEN_CLASSES, GIVEN_MODEL, ProjectFit, save_model, stored_model

PathLike = str | os.PathLike[str]


class Project:
    """The images of an experiment, with their strokes, one model, and the results.

    A project is a folder. Each call has written to it when it returns, so there is nothing to save
    or close, and a crash loses no more than the call in hand. Images are referred to, not copied.

    Parameters
    ----------
    path : str or Path
        The folder, by custom with the ending ".mixtures".
    create : bool, default True
        Whether to start a project if there is none.

    Attributes
    ----------
    path : Path

    Examples
    --------
    >>> project = nm.Project("study.mixtures")  # doctest: +SKIP
    >>> name = project.add("a.tif", columns={"condition": "treated"})  # doctest: +SKIP
    >>> project.set_strokes(name, strokes)  # doctest: +SKIP
    >>> project.export("results")  # doctest: +SKIP
    """

    def __init__(self, path: PathLike, *, create: bool = True) -> None:
        self.folder = ProjectFolder.open(path, create)
        self.path = self.folder.path

    def __repr__(self) -> str:
        return f"Project({str(self.path)!r})"

    # The list of images

    @property
    def names(self) -> list[str]:
        """The images' names, in order."""
        return self.folder.names

    def add(
        self,
        path: PathLike,
        *,
        item: int | str | None = None,
        axes: str | None = None,
        columns: Mapping[str, Any] | None = None,
    ) -> str:
        """List an image. One that is listed already keeps its name, and all that is drawn on it.

        Parameters
        ----------
        path, item
            As in `read`.
        axes : str, optional
            In place of the file's own.
        columns : mapping, optional
            As in `set_columns`.

        Returns
        -------
        str
            Its name: the file's without the ending, and with its folder's if that is taken.
        """
        name = self.folder.add(Path(path), item, axes, columns or {})
        if axes:
            self.set_axes(name, axes.lower())
        return name

    def add_all(
        self,
        paths: PathLike | Sequence[PathLike],
        *,
        columns: Mapping[str, Any] | None = None,
        progress: Progress | None = None,
    ) -> Added:
        """List files, and the images in folders.

        If a folder holds only subfolders, each one's name is its images' "condition". Each scene
        or series of a file is an image. Files such as `NAME_mask.png` are not: see `labels_beside`.

        Returns
        -------
        names : list of str
        skipped : dict of Path to str
            Each file that was passed over, with the reason.
        """
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        every = list(map(Path, given))
        return adding.add_all(self.folder, every, columns or {}, part(progress, 0, 1))

    def remove(self, name: str) -> Path:
        """Take an image off the list. Returns where in the project its strokes are now kept."""
        return self.folder.remove(self.folder.entry(name))

    def file(self, name: str) -> Path:
        """Where an image is now."""
        return self.folder.entry(name).locate().path

    def scan(self, name: str) -> Scan:
        """An image, lazy, with any axes and scale that it was given."""
        return self.folder.entry(name).scan()

    def missing(self) -> list[str]:
        """The images whose files cannot be found."""
        return [e.name for e in self.folder.readable() if adding.file_state(e) == "missing"]

    def changed(self) -> list[str]:
        """The images whose files have other content than the one that was annotated.

        They are left out of the fit and the results until you `confirm` or `relocate` them.
        """
        return [e.name for e in self.folder.readable() if adding.file_state(e) == "changed"]

    def confirm(self, name: str) -> None:
        """Confirm that a changed image's annotations still apply to its new pixels."""
        entry = self.folder.entry(name)
        entry.bind(entry.locate().path)

    def labels_beside(self, name: str) -> list[Path]:
        """The files that are named as an image's labels, for `set_reference` or `set_mask`."""
        return adding.labels_beside(self.folder.entry(name))

    def use_labels_beside(
        self, class_id: int | None = None, *, progress: Progress | None = None
    ) -> list[str]:
        """`set_reference` from `labels_beside`, for each image that has no full labels yet.

        With a `class_id`, an image's several masks count together. Returns the images' names.
        """
        entries, names = list(self.folder.readable()), []
        for done, entry in enumerate(entries):
            part(progress, 0, 1)(done / len(entries))
            if entry.drawn("reference").ids or adding.file_state(entry) != "present":
                continue
            if files := adding.labels_beside(entry):
                labels = read(files[0])
                if class_id is not None:
                    masks = (entry.on_grid(read(path), "mask")[0].array for path in files)
                    labels = reduce(or_, masks)
                self.set_reference(entry.name, labels, class_id)
                names.append(entry.name)
        return names

    def relocate(self, name: str, path: PathLike) -> None:
        """Say where an image is now. The file must have the same shape."""
        self.folder.entry(name).bind(absolute(path))

    def find_missing(self, folder: PathLike, *, progress: Progress | None = None) -> list[str]:
        """Search a folder and all below it for the missing and changed images, under any name.

        Returns the names of those that were found.
        """
        return adding.find_missing(self.folder, Path(folder), part(progress, 0, 1))

    # What is known of each

    def columns(self, name: str) -> dict[str, Any]:
        """The cells that an image adds to each of its rows in the tables."""
        return self.folder.entry(name).metadata.columns

    def set_columns(self, name: str, columns: Mapping[str, Any]) -> None:
        """Add or change an image's cells, as in `{"condition": "treated"}`. None removes one."""
        self.folder.set_columns(self.folder.entry(name), columns)

    def read_columns(self, path: PathLike) -> list[str]:
        """Set the images' columns from a CSV whose first column has their names or files.

        Returns the names of the images that it lists.
        """
        return read_sample_sheet(self.folder, absolute(path))

    def set_scale(
        self,
        name: str,
        spacing: Spacing | None = None,
        unit: str | None = None,
        frame_interval: float | None = None,
    ) -> None:
        """Give an image a scale, as in `Scan`. With none, it goes back to its file's."""
        entry = self.folder.entry(name)
        if unit is not None and spacing is None:
            raise ValueError(f"{unit=} needs a spacing in that unit.")
        steps = None if spacing is None else tuple(step and float(step) for step in spacing)
        scale = Scale(steps, unit, frame_interval and float(frame_interval))
        scale.applied_to(entry.unscaled_scan())  # Checks it.
        entry.update(scale=scale)

    def set_axes(self, name: str, axes: str) -> None:
        """Say what an image's axes are, such as "tyx", before anything is drawn on it."""
        entry = self.folder.entry(name)
        metadata = entry.metadata
        if axes == metadata.axes:
            return
        if metadata.is_corrected or any(entry.drawn(kind).ids for kind in DRAWN):
            raise ValueError(f"{name} is painted on as {metadata.axes}, so its axes cannot change.")
        scan = as_scan(read(entry.confirmed().path, item=metadata.item), axes)
        scale = metadata.scale
        if (
            scale.spacing is not None
        ):  # A step stays with its dimension, whatever that is now called.
            scale = replace(scale, spacing=as_scan(entry.scan(), axes).spacing)
        entry.update(axes=scan.axes, axes_given=True, accepted=False, scale=scale)

    def strokes(self, name: str) -> Array:
        """A copy of what is painted on an image: class IDs, and 0 elsewhere.

        It has the image's shape without the channels. Beyond 2²⁶ pixels it is a zarr array in
        memory, or a dask array if the file's axes are not in the order tzyx.
        """
        entry = self.folder.entry(name)
        sizes = dict(zip(entry.metadata.axes, entry.metadata.shape, strict=True))
        sizes.pop("c", None)
        painted = entry.marks("strokes")
        return blank(list(sizes.values()), "".join(sizes)).array if painted is None else painted

    def set_strokes(self, name: str, strokes: Any) -> None:
        """Replace an image's strokes with an array or `Scan`, as `scribbles` is, or with None."""
        self._draw(name, "strokes", strokes)

    def mask(self, name: str) -> Array | None:
        """Non-zero where an image is analysed, or None if all of it is."""
        return self.folder.entry(name).marks("mask")

    def set_mask(self, name: str, mask: Any) -> None:
        """Analyse only where an array or `Scan` is not 0, or with None the whole image."""
        entry = self.folder.entry(name)
        if mask is not None and not summarise(entry.on_grid(mask, "mask")[0]).ids:
            raise ValueError("The mask is 0 everywhere. To leave an image out, exclude it.")
        self._draw(name, "mask", mask)

    def set_regions(self, name: str, regions: Any) -> None:
        """Give an image numbered regions for the regions step, as an array or `Scan`, or None."""
        self._draw(name, "regions", regions)

    def reference(self, name: str) -> Array | None:
        """An image's full labels, if it has any."""
        return self.folder.entry(name).marks("reference")

    def set_reference(self, name: str, labels: Any, class_id: int | None = None) -> None:
        """Give an image full labels, to judge the model by. They never take part in a fit.

        Parameters
        ----------
        name : str
        labels : array, Scan or None
            The project's class IDs, with 0 for none of them.
        class_id : int, optional
            The class of all that is not 0, where `labels` is a mask or numbers its objects.
        """
        entry = self.folder.entry(name)
        if labels is not None and class_id is not None:
            class_id = checks.whole_number("class_id", class_id, 1, checks.MAX_ID)
            marked = entry.on_grid(labels, "mask")[0].array
            labels = marked.astype(np.min_scalar_type(class_id)) * class_id
        elif labels is not None:
            ids = summarise(entry.on_grid(labels, "reference")[0], "reference labels").ids
            known = [listed.id for listed in self.classes]
            if len(ids) < 2 or not set(ids) <= set(known or ids[: checks.MAX_CLASSES]):
                raise ValueError(
                    f"The reference labels are a mask, or hold other IDs than the classes {known}. "
                    "Say which class they mark, with class_id=."
                )
        self._draw(name, "reference", labels)

    def contours(self, name: str) -> dict[str, Any] | None:
        """The JSON document of the vessel contours that are drawn on an image, if any."""
        path = self.folder.entry(name).folder / CONTOURS
        try:
            return json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise ValueError(f"{path} is damaged ({error}).") from None

    def set_contours(self, name: str, document: Mapping[str, Any] | None) -> None:
        """Store an image's vessel contours as a JSON document, or with None remove them."""
        entry = self.folder.entry(name)
        entry.unscaled_scan()  # They are bound to the present pixels.
        save_json(entry.folder / CONTOURS, document)

    def set_points(self, name: str, split_at: Any = (), merge_at: Any = ()) -> None:
        """Correct how an image's objects are split, by points as in `find_objects`."""
        entry = self.folder.entry(name)
        PointCorrections.on(entry.scan(), split_at, merge_at)  # Checks them.
        split, merge = (
            tuple(map(tuple, np.array(at, float).tolist())) for at in (split_at, merge_at)
        )
        entry.update(split_at=split, merge_at=merge)

    def set_corrections(self, name: str, **corrections: Sequence[Any]) -> None:
        """Replace an image's `edits`, `links` or `examples`, which are as in `Annotations`."""
        for kind in corrections:
            checks.choice("correction", kind, list(CORRECTIONS.values()))
        entry = self.folder.entry(name)
        entry.unscaled_scan()  # They are bound to the present pixels.
        entry.update(lambda _: {kind: tuple(plain(given)) for kind, given in corrections.items()})

    def annotations(self, name: str) -> Annotations:
        """All that is drawn on an image, as `analyse` takes it with the image's `scan`."""
        return self.folder.entry(name).annotations()

    # What holds for them all

    @property
    def classes(self) -> tuple[TissueClass, ...]:
        """The classes that were painted, named or fitted, each with `id`, `name` and `colour`."""
        return self.folder.manifest.classes

    def set_class(self, class_id: int, name: str | None = None, colour: str | None = None) -> None:
        """Name a class, or give it a colour as "#rrggbb"."""
        if colour is not None and not is_colour(colour):
            raise ValueError(f"{colour=} must be like '#35b779'.")
        given = {key: text for key, text in (("name", name), ("colour", colour)) if text}
        self.folder.list_classes([checks.whole_number("class_id", class_id, 1)], **given)
        with suppress(ValueError):  # A damaged model is replaced by the next fit.
            save_model(self.folder, None, None)

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that were last given to `set_settings`."""
        return self.folder.manifest.settings

    def set_settings(self, **settings: Any) -> None:
        """Replace all the settings.

        Parameters
        ----------
        **settings
            Keywords of `fit`, such as `features` or `smoothing`, and `adapt` as in `segment`.
            `classes` is "auto" by default, and does not count for a painted model. Without one,
            each image is fitted by itself, unless `shared=True` asks for one model for them all.
        """
        self.folder.update(settings=checked_settings(settings))

    @property
    def objects(self) -> dict[str, Any] | None:
        """The keywords that were last given to `set_objects`, or None if none are counted."""
        return self.folder.manifest.objects

    def set_objects(self, keywords: Mapping[str, Any] | None) -> None:
        """Count objects by keywords of `find_objects`, such as `{}`, or with None stop."""
        self.folder.update(objects=checked_objects(keywords))

    @property
    def steps(self) -> dict[str, dict[str, Any]]:
        """The settings that `set_step` has given each step, by its name."""
        return self.folder.manifest.steps

    def set_step(self, name: str, settings: Mapping[str, Any] | str | None) -> None:
        """Replace the settings of a step of the `Recipe`, or with None remove it.

        `set_step("stains", "H&E")` separates every image's stains before its classes are found.
        The classes and the objects are set by `set_settings` and `set_objects`.
        """
        checks.choice("step", name, [step for step in STEPS if step not in ("classes", "objects")])
        steps = {step: kept for step, kept in self.steps.items() if step != name}
        if settings is not None:
            steps[name] = Recipe(**{name: settings}).steps[name].to_json()
        self.folder.update(steps=steps)

    @property
    def report(self) -> dict[str, Any]:
        """The choices that were last given to `set_report`."""
        return self.folder.manifest.report

    def set_report(
        self,
        measurements: Sequence[str] | None = None,
        *,
        replicate: str | None = None,
        condition: str | None = None,
    ) -> None:
        """Choose what the report shows, and how it groups the images. Nothing is measured again.

        Parameters
        ----------
        measurements : list of str, optional
            Columns of the cells, objects, tracks or spots, such as "spots", or any of
            "object_class", "h_score", "region", "objects" and "classes". By default it shows what
            the recipe's steps make.
        replicate : str, optional
            The column whose images are pooled, or "image" to pool none. By default it is one called
            animal, mouse, patient, donor, subject, replicate or well.
        condition : str, optional
            The column whose values are compared. By default it is "condition".
        """
        chosen = plain(ReportOptions(measurements, replicate, condition))
        self.folder.update(report={name: value for name, value in chosen.items() if value})

    @property
    def model(self) -> Model | None:
        """The last model that was fitted, though there may have been strokes since."""
        return stored_model(self.folder)

    @property
    def recipe(self) -> Recipe:
        """The analysis that a run applies, with a model that is fitted first if need be.

        It gives the project's numbers through `analyse` and `napari-mixtures segment --recipe`.
        Object classes are fitted to all the images, so those are measured first if need be.
        """
        return fitted_recipe(self.folder, silent)

    def set_model(self, model: Model | None) -> None:
        """Label every image with this model, as the project's strokes correct it.

        The project's classes take the model's names and colours. With None, the project goes back
        to fitting a model of its own.
        """
        with saving(self.path):
            (self.path / GIVEN_CLASSES).unlink(missing_ok=True)
            if model is None:
                (self.path / GIVEN_MODEL).unlink(missing_ok=True)
            else:
                ClassesStep(model=model)  # Checks it.
                model.save(self.path / GIVEN_MODEL, overwrite=True)
        for tissue in model.classes if model else ():
            self.set_class(tissue.id, tissue.name, tissue.colour)

    def set_recipe(self, recipe: Recipe) -> None:
        """Replace the settings of every step with a recipe's, and take its model.

        Images without strokes then get the numbers that `analyse` gives with that recipe.
        """
        steps = dict(recipe.steps)
        classes, objects = steps.pop("classes"), steps.pop("objects", None)
        settings = {
            name: value
            for name in SETTINGS
            if (value := getattr(classes, name)) != getattr(ClassesStep, name)
        }
        self.folder.update(
            settings=checked_settings(settings),
            objects=objects and objects.to_json(),
            steps={name: step.to_json() for name, step in steps.items()},
        )
        self.set_model(None if classes.refit else classes.model)
        if classes.refit and classes.model:
            with saving(self.path):
                Recipe(classes=classes).save(self.path / GIVEN_CLASSES, overwrite=True)
        for tissue in (*(classes.model.classes if classes.model else ()), *classes.listed):
            self.set_class(tissue.id, tissue.name, tissue.colour)

    def fit(self, *, progress: Progress | None = None) -> Model:
        """Fit the project's model, and keep it. Excluded images take no part.

        It is one model of all the strokes if that labels held-out strokes better than the
        automatic result does, or if they have two or more classes and `shared=True` is set.
        Otherwise up to five images decide how many classes there are, the model is that of the
        first with so many, and strokes correct only their own image. `decisions["strokes"]` says
        which.
        """
        return ProjectFit.current(self.folder, part(progress, 0, 1), again=True).model

    # Results and their review

    def run(self, *, progress: Progress | None = None) -> pd.DataFrame:
        """Fit if need be, and label and measure every image that is not excluded.

        What is up to date is passed over, so a run that was stopped goes on where it was. An image
        that fails does not stop it. Returns the `review`.
        """
        run_project(self.folder, part(progress, 0, 1))
        return self.review()

    def review(self) -> pd.DataFrame:
        """A row for each image as the last run left it, with the most doubtful first.

        Returns
        -------
        DataFrame
            "image"; "state", which is "failed", "changed", "unreviewed", "not run", "accepted" or
            "excluded"; "doubt", where higher is worse; a "note" on any failure or sign of wrong
            labels; the number of "objects"; and whether it is "painted".
        """
        rows = map(asdict, most_doubtful_first(self.folder.entries()))
        columns = ["image", "state", "doubt", "note", "objects", "painted"]
        return pd.DataFrame(rows, columns=columns).astype({"objects": "Int64"})

    def labels(self, name: str, *, progress: Progress | None = None) -> Array:
        """A copy of an image's accepted labels, or else those of the model as it is now."""
        entry = self.folder.entry(name)
        entry.confirmed()
        if entry.metadata.accepted:
            return entry.on_image_axes(entry.drawn("accepted").load())
        fit = ProjectFit.current(self.folder, part(progress, 0, 0.4))
        run = ProjectRun.of(fit, part(progress, 0.4, 0.5))
        return entry.on_image_axes(run.result(entry, part(progress, 0.5, 1))[0].labels("classes"))

    def accept(self, name: str, labels: Any = None) -> None:
        """Keep an image's `labels`, or those that are given. No later run changes them."""
        entry = self.folder.entry(name)
        placed, scan = entry.on_grid(self.labels(name) if labels is None else labels, "labels")
        if placed.axes != scan.label_axes:
            raise ValueError(f"Accepted labels need every frame: shape {scan.label_shape}.")
        accept(self.folder, entry, placed)

    def import_objects(
        self, folder: PathLike | None = None, *, progress: Progress | None = None
    ) -> Added:
        """`accept` another program's numbered objects for every image that has any, and count them.

        Parameters
        ----------
        folder : str or Path, optional
            Where the files are, at any depth. Each is named as its image, with or without an ending
            such as "_masks". By default they are the `labels_beside` the images.
        progress : callable, optional

        Returns
        -------
        names : list of str
            The images that were given objects. One that was accepted before keeps its labels.
        skipped : dict of Path to str
            Each other image's file, with the reason.
        """
        source = None if folder is None else Path(folder)
        return import_objects(self.folder, source, part(progress, 0, 1))

    def withdraw(self, name: str) -> None:
        """Take back `accept`, so that the model labels the image again."""
        self.folder.entry(name).update(accepted=False)

    def exclude(self, name: str, excluded: bool = True) -> None:
        """Leave an image out of the fit and the tables, or take it in again. It loses nothing."""
        self.folder.entry(name).update(excluded=bool(excluded))

    def evaluate(self, *, progress: Progress | None = None) -> pd.DataFrame:
        """Cross-validate: score each painted image by a model that is fitted to the others.

        Returns
        -------
        DataFrame
            For each "image" and class, the "dice" "against" its "full labels" if it has any, or
            else its "strokes". An image with full labels and no strokes is judged too. A "note"
            says where the other images lack a class.
        """
        fit = ProjectFit.current(self.folder, part(progress, 0, 0.1))
        return evaluate(fit, part(progress, 0.1, 1))

    def export(
        self,
        folder: PathLike,
        *,
        evaluate: bool = True,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> Exported:
        """`run`, and write each step's table, each image's labels, and the report with its tables.

        Parameters
        ----------
        folder : str or Path
            An earlier export there is brought up to date, and keeps what was added to its tables.
        evaluate : bool, default True
            Whether to report what `evaluate` gives, which takes a fit for each painted image.
        overwrite : bool, default False
            Whether to replace files that this project did not write, or that were edited since.
        progress : callable, optional

        Returns
        -------
        Exported
            The paths of `measurements`, `objects`, `report`, `replicates` and `conditions`, and the
            images that `failed`.
        """
        return export(self.folder, Path(folder), evaluate, overwrite, part(progress, 0, 1))

    def _draw(self, name: str, kind: str, given: Any) -> None:
        entry = self.folder.entry(name)
        if given is None:
            scan = entry.scan()
            labels = blank(scan.label_shape, scan.label_axes)
        else:
            labels, scan = entry.on_grid(given, kind)
        self.folder.draw(entry, kind, labels, scan)
