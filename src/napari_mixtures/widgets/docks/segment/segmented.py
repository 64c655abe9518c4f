"""The result of the Segment dock, which the Measure dock takes from its layer of labels."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd
from napari.layers import Layer

from ....analysis.annotations import Annotations
from ....analysis.api import run_steps, scan_to_classify
from ....analysis.background import background_class
from ....analysis.recipe import Recipe
from ....analysis.steps.classes import ClassesStep, ClassLabels
from ....analysis.steps.stains import StainsStep
from ....data.progress import Progress, part, silent
from ....data.scan import Scan
from ....data.tissue_class import TissueClass
from ....measurement.labelled import LabelImage
from ....objects.masks import ForegroundClasses
from ....segmentation.result import Segmentation
from ...layers.results import gather_maps
from ...layers.state import revision
from ...panels.fit_view import FitReport
from ...panels.given import Given
from ...panels.picker import Picked
from ...scripts import Code

SEGMENTED = "napari_mixtures.segmented"
"""The key in a Labels layer's metadata for the `Segmented` that it came from."""
SEGMENT_KEYWORDS = {"strokes": "scribbles", "atlas": "priors"}
"""The keyword of `segment` for each field of `Annotations`, but for the mask."""
APPLYING = ("channels", "padding", "weights", "illumination", "adapt", "seed")
POOR_FIT = "The model fits this image poorly: adapt it under Advanced, or start over."
OMITTED = {"padding": "auto", "adapt": False, "seed": 0}
"""The defaults that `ClassesStep.keywords` lists, and that a script need not."""


@dataclass(frozen=True, eq=False)
class Request:
    """What the Segment dock's controls described when a run began.

    Attributes
    ----------
    picked : Picked
    step : ClassesStep
    given : Given or None
        The step's model.
    annotations : Annotations
        The strokes, region and atlas.
    code : mapping of str to Code
        Python for the strokes and the atlas, by their field of `Annotations`.
    stains : StainsStep or None
    """

    picked: Picked
    step: ClassesStep
    given: Given | None
    annotations: Annotations
    code: Mapping[str, Code]
    stains: StainsStep | None = None

    @cached_property
    def scan(self) -> Scan:
        """The image, or its stains' densities. Use it off the main thread."""
        return scan_to_classify(self.picked.scan, Recipe(stains=self.stains))

    @property
    def stain_settings(self) -> dict[str, Any]:
        """The keywords of `separate_stains` that a script must give."""
        settings = vars(self.stains).items() if self.stains else ()
        return {k: v for k, v in settings if k == "stains" or v != getattr(StainsStep, k)}

    @property
    def painted(self) -> bool:
        return self.annotations.strokes is not None

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords of `segment` that a script must give, besides the annotations."""
        omitted = OMITTED | ({"classes": "auto"} if self.given or self.code else {})
        pairs = self.step.keywords.items()
        return {name: value for name, value in pairs if (name, value) not in omitted.items()}

    @property
    def for_model(self) -> tuple[Picked, dict[str, Any]]:
        """The image and `settings`, without the channels that a given model has never seen."""
        settings, model = self.settings, self.step.model
        if self.stains is not None:
            image, *mask = self.picked.arguments
            keywords = "".join(f", {k}={v!r}" for k, v in self.stain_settings.items())
            arguments = (f"nm.separate_stains({image}{keywords})", *mask)
            return replace(self.picked, arguments=arguments), settings
        if model and len(settings.get("channels", ())) == model.channels.count:
            return self.picked.with_channels(settings.pop("channels")), settings
        return self.picked, settings

    def expression(self) -> str:
        """The call of `segment`."""
        picked, settings = self.for_model
        annotations = {SEGMENT_KEYWORDS[name]: code for name, code in self.code.items()}
        model = {"model": Code(self.given.code)} if self.given else {}
        return picked.expression("segment", **model, **annotations, **settings)


@dataclass(frozen=True, eq=False)
class Segmented:
    """A finished run of the Segment dock.

    Attributes
    ----------
    request : Request
    result : Segmentation
    warning : str
        Any sign that the labels are wrong.
    report : FitReport
    maps : dict of str to list of array
        The pyramid for each layer, by its role.
    background : int or None
        The class that is not tinted.
    names : mapping of int to str
        The names that the user has given to the classes that `segment` returned.
    """

    request: Request
    result: Segmentation
    warning: str
    report: FitReport
    maps: dict[str, Any]
    background: int | None
    names: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, request: Request, result: Segmentation, optional: Collection[str], progress: Progress
    ) -> Self:
        """Measure a segmentation, and gather its usual maps and these `optional` ones."""
        report = FitReport.of(result, part(progress, 0, 0.8))
        warning = result.unsure and f"Unsure. {result.unsure}"
        if request.given and not request.painted and result.poor_fit:
            warning = POOR_FIT
        maps = gather_maps(result, optional)
        return cls(request, result, warning, report, maps, background_class(result))

    def __deepcopy__(self, memo: dict) -> Self:
        """napari copies a layer's metadata with the layer."""
        return self

    @property
    def picked(self) -> Picked:
        return self.request.picked

    def measurements(self, progress: Progress = silent) -> pd.DataFrame:
        """The table that `analyse` gives. Every pixel is counted."""
        scan = self.request.scan
        finished = {"classes": ClassLabels.of(scan, self.result)}
        analysis = run_steps(scan, Recipe(), Annotations(), progress, finished=finished)
        return analysis.tables["measurements"]

    @property
    def script(self) -> str:
        script = f"import napari_mixtures as nm\n\nresult = {self.request.expression()}\n"
        naming = f"result = result.with_classes(result.model.renamed({self.names!r}).classes)\n"
        return script + naming if self.names else script

    @property
    def model(self) -> Given:
        """The result's model, to go on from."""
        request = self.request
        if request.given and not request.painted:
            code, title = request.given.code, request.given.title
        else:
            code = f"{request.expression()}.model"
            title = f"the classes found in '{self.picked.layer.name}'"
        renaming = f".renamed({self.names!r})" if self.names else ""
        return Given(self.result.model, code + renaming, title)

    @property
    def applying(self) -> dict[str, Any]:
        """The settings that a model does not hold, and with which this one was applied."""
        return {name: value for name, value in self.request.settings.items() if name in APPLYING}

    def recipe_for_other_images(self, later: Mapping[str, Any]) -> Recipe:
        """A recipe under which a class means the same in every image. Call it off the main thread.

        Strokes go into it as the model that they gave. Without a model, each image is fitted by
        itself with this one's number of classes. The `later` steps count the same classes in all.
        """
        request, result = self.request, self.result
        if request.painted or request.step.model:
            step = ClassesStep(**self.applying, model=result.model, correct=not request.painted)
        elif "empty" in result.decisions:  # It says nothing of the other images' classes.
            return Recipe(stains=request.stains, classes=request.step, **later)
        elif request.annotations.atlas is None:
            step = replace(request.step, model=result.model, refit=True)
        else:
            step = replace(request.step, listed=tuple(result.classes))
        recipe = Recipe(stains=request.stains, classes=step, **later)
        if (objects := recipe.steps.get("objects")) is None or objects.class_id:
            return recipe
        counted = ForegroundClasses.of(LabelImage.of(result), None, objects.borders).ids
        return recipe.updated(objects={"class_id": counted})

    def step_for_project(self) -> ClassesStep:
        """The step of a project that also gets the strokes, as `start_project` takes it."""
        given, step = self.request.given, self.request.step
        if given is None:
            step = replace(step, correct=not self.request.painted)
        elif given.fitted_by is not None:
            step = replace(given.fitted_by, smoothing=step.smoothing)
        return replace(step, listed=tuple(self.result.classes))

    def with_classes(self, classes: Collection[TissueClass]) -> Self:
        """With the names and colours of those of these classes that it has."""
        by_id, old = {tissue.id: tissue for tissue in classes}, self.result.classes
        result = self.result.with_classes([by_id.get(tissue.id, tissue) for tissue in old])
        names = {tissue.id: tissue.name for tissue in result.classes}
        changed = {tissue.id: names[tissue.id] for tissue in old if names[tissue.id] != tissue.name}
        named = [k for k, name in names.items() if name.strip().casefold() == "background"]
        summary = self.report.summary.assign(name=self.report.summary["id"].map(names))
        return replace(
            self,
            result=result,
            report=replace(self.report, model=result.model, summary=summary),
            background=named[0] if named else self.background,
            names={**self.names, **changed},
        )

    def with_names(self, names: Mapping[int, str]) -> Self:
        """With other names for the classes that have these IDs."""
        named = (tissue for tissue in self.result.classes if tissue.id in names)
        return self.with_classes([replace(tissue, name=names[tissue.id]) for tissue in named])

    def attach_to(self, layer: Layer, exact: bool) -> None:
        """Let `segmented_of` find this from a layer, which is `exact` until it is changed."""
        layer.metadata[SEGMENTED] = (self, exact and (layer.unique_id, revision(layer)))


def segmented_of(layer: Layer | None) -> tuple[Segmented | None, bool]:
    """The run that a layer's labels came from, and whether they are still exactly its own."""
    if layer is None or SEGMENTED not in layer.metadata:
        return None, False
    segmented, state = layer.metadata[SEGMENTED]
    return segmented, state == (layer.unique_id, revision(layer))
