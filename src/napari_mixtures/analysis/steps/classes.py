"""The step that finds a class for every pixel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import dask.array as da
import numpy as np
from dask.base import tokenize

from ...data.decision import Decision
from ...data.grid import align_to_image
from ...data.progress import Progress, part, silent
from ...data.result import AttributeMapping, Layout, Result
from ...data.scale import GIVEN_SPACING
from ...data.scan import READ_FROM, Array, Scan, arrange, with_channels
from ...data.tissue_class import TissueClass
from ...engine.running import compute
from ...measurement.labelled import LabelImage
from ...measurement.sizes import without_scale
from ...model.api import Model
from ...model.json_file import plain, require, validated
from ...model.model_file import MODEL_FILE, to_document
from ...objects.api import find_objects, numbered_regions
from ...prepare.api import prepare
from ...segmentation.api import segment
from ...segmentation.automatic.empty_field import background_index, with_absent_classes
from ...segmentation.options import resolve_options
from ...segmentation.result import Segmentation
from ..annotations import Annotations
from .base import Step

NOT_KEYWORDS = ("model", "refit", "correct", "listed")
"""The fields of `ClassesStep` that are no keywords of `segment`."""
OF_THE_IMAGE = ("mask", "padding", "seed", "reach", "priors")
"""The keywords of `segment` that an image's own model does not hold."""
MAX_OBJECT_SHARE = 0.5
"""Accepted labels that cover less of the analysed pixels have 0 as their background."""


@lru_cache(maxsize=16)
def _remembered_model(key: str) -> list[Model]:
    """A list in which to keep the model that was fitted for `key`. It is empty at first."""
    return []


@dataclass(frozen=True, eq=False)
class ClassesStep(Step):
    """Segment an image. A keyword that is None has the default of `segment`, or the model's value.

    Attributes
    ----------
    classes, channels, padding, reach, priors, family, features, weights, method, spatial, \
    smoothing, partial_volume, illumination, relative, adapt, seed
        As in `segment`, except that `classes` is "auto" by default.
    model : Model, optional
        Without one, each image is fitted by itself.
    refit : bool, default False
        Whether each image is fitted by itself with the model's number of classes, so that exposures
        may differ. Its strokes then correct that fit, and the model labels only an image that shows
        a single class.
    correct : bool, default True
        Whether an image's strokes correct the model. If it was fitted to them already, set this to
        False: painted pixels then only keep their class.
    listed : tuple of TissueClass, or mapping of ID to name
        Classes that get a row in the tables beside the model's, or another name than the model's.
    """

    classes: Any = "auto"
    channels: Any = None
    padding: Any = "auto"
    reach: str | None = None
    priors: Any = None
    family: str | None = None
    features: str | None = None
    weights: str | None = None
    method: str | None = None
    spatial: str | None = None
    smoothing: float | str | None = None
    partial_volume: bool | str | None = None
    illumination: bool | str | None = None
    relative: bool | str | None = None
    adapt: bool = False
    seed: int = 0
    model: Any = field(default=None, repr=False)
    refit: bool = False
    correct: bool = True
    listed: tuple[TissueClass, ...] = ()

    name = "classes"
    required = True
    suffix = "_segmented"

    def __post_init__(self) -> None:
        require(isinstance(self.model, Model | None), "model must come from fit or load_model.")
        if isinstance(self.listed, Mapping):
            named = (replace(TissueClass.numbered(k), name=n) for k, n in self.listed.items())
            object.__setattr__(self, "listed", tuple(named))
        if resolve_options(None, True, **self._fit_options)[1].atlas:
            raise ValueError("An atlas belongs to one image, and so to its annotations.")

    @property
    def keywords(self) -> dict[str, Any]:
        """The settings, as keywords of `segment`."""
        names = (entry.name for entry in fields(self) if entry.name not in NOT_KEYWORDS)
        values = {name: getattr(self, name) for name in names}
        return {n: value for n, value in values.items() if value is not None or n == "padding"}

    def without_refit(self) -> Self:
        """A step whose model, if it has one, labels every image.

        A step that refits loses its model, and keeps that model's number of classes and names.
        """
        if not (self.refit and self.model):
            return self
        classes = self.model.classes
        return replace(self, model=None, refit=False, classes=len(classes), listed=classes)

    @property
    def _fit_options(self) -> dict[str, Any]:
        return {n: value for n, value in self.keywords.items() if n not in ("padding", "adapt")}

    def check_model(self) -> None:
        """Refuse settings that contradict the model. This loads any network that it needs."""
        if not self.refit:
            resolve_options(self.model, True, **{**self._fit_options, "channels": None})

    def run(
        self, scan: Scan, annotations: Annotations, earlier: Mapping[str, Any], progress: Progress
    ) -> "ClassLabels":
        classes = self.model.classes if self.model else ()
        segmentation: Segmentation | None = None
        if annotations.accepted is None:
            segmentation = self.segment(scan, annotations, progress).in_bulk()
            labels = self.with_strokes(segmentation.labels, scan, annotations)
            classes = segmentation.classes
        else:
            source, labels = (
                annotations.accepted_from,
                on_label_axes(annotations.accepted, scan, "labels"),
            )
            if annotations.mask is not None:
                labels = labels * (on_label_axes(annotations.mask, scan, "mask") != 0)
            if source is not None and source.has_channels_of(scan):
                segmentation = source.segment(scan, annotations, progress).in_bulk()
        by_id = {entry.id: entry for entry in (*classes, *self.listed)}
        result = ClassLabels(
            scan,
            labels,
            tuple(by_id.values()),
            segmentation,
            accepted=annotations.accepted is not None,
            edited=segmentation is None or labels is not segmentation.labels,
        )
        return replace(result, numbered=result.accepted and self._are_objects(result, annotations))

    def _are_objects(self, given: "ClassLabels", annotations: Annotations) -> bool:
        """Whether numbered objects were accepted where classes were expected.

        Labels are examined if they cannot be those classes: an ID is too high, or 0 covers most of
        the analysed pixels. Classes that were named without a model are taken at their word.
        """
        if annotations.numbered and given.classes:
            return True
        is_named = any(known.name != TissueClass.numbered(known.id).name for known in given.classes)
        if not given.classes or (is_named and self.model is None):
            return False
        highest, share = compute(given.labels.max(), (given.labels != 0).mean())
        is_too_high = highest > max(known.id for known in given.classes)
        if not (is_too_high or 0 < share < MAX_OBJECT_SHARE):
            return False
        labels = given.scan.with_labels(given.labels)
        if highest == 1:
            pieces = find_objects(labels, 1, split=False, min_size=0, shapes=False).table
            are_objects = len(pieces) <= given.scan.size("t")
        else:
            are_objects = numbered_regions(LabelImage.of(labels), None, silent) is not None
        if is_too_high or not are_objects:
            return are_objects
        analysed = prepare(given.scan, mask=annotations.mask, padding=self.padding).share
        return bool(share < MAX_OBJECT_SHARE * analysed)

    def segment(self, scan: Scan, annotations: Annotations, progress: Progress) -> Segmentation:
        """Call `segment` on an image, with its mask, its atlas and any strokes that correct."""
        model, keywords = self.model, self.keywords | {"mask": annotations.mask}
        if annotations.atlas is not None:
            keywords["priors"] = annotations.atlas
        if annotations.strokes is not None and self.correct:
            keywords["scribbles"] = annotations.strokes
        if model is not None and self.refit:
            if (strokes := keywords.pop("scribbles", None)) is None:
                return self._refitted(scan, keywords, progress)
            model = self._own_model(scan, keywords, part(progress, 0, 0.7))
            keywords = {name: keywords[name] for name in OF_THE_IMAGE if name in keywords}
            return segment(
                scan, model, scribbles=strokes, **keywords, progress=part(progress, 0.7, 1)
            )
        if model and self.channels and len(self.channels) == model.channels.count < scan.size("c"):
            scan = with_channels(scan, keywords.pop("channels"))  # The model has only those.
        return segment(scan, model, **keywords, progress=progress)

    def has_channels_of(self, scan: Scan) -> bool:
        """Whether any model suits a scan's channels, which change with a recipe's stains."""
        try:
            if self.model and not (self.channels or self.refit):
                self.model.matched_to(scan, "alpha" in scan.channel_names)
        except ValueError:
            return False
        return max(self.channels or [0]) < scan.size("c")

    def with_strokes(self, labels: Array, scan: Scan, annotations: Annotations) -> Array:
        """Overlay the strokes on `labels`, unless they have corrected the model already."""
        if annotations.strokes is None or self.correct:
            return labels
        strokes = on_label_axes(annotations.strokes, scan, "strokes")
        return np.where((strokes != 0) & (labels != 0), strokes, labels)

    def to_json(self) -> dict[str, Any]:
        """Its settings and model. The folder of weights belongs to one machine, and is left out."""
        settings = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        del settings["weights"]
        return plain(settings | {"model": self.model and to_document(self.model)})

    @classmethod
    def from_json(cls, document: Any) -> Self:
        require(isinstance(document, dict), "its classes are missing")
        step, model = validated(cls, document | {"model": None}, cls.name), document.get("model")
        return step if model is None else replace(step, model=MODEL_FILE.read(model))

    def uncorrected_model(self, scan: Scan, annotations: Annotations, progress: Progress) -> Model:
        """The model that an image's strokes correct: with `refit` its own, and else the step's."""
        keywords = self.keywords | {"mask": annotations.mask}
        return self._own_model(scan, keywords, progress) if self.refit else self.model

    def _own_model(self, scan: Scan, keywords: dict[str, Any], progress: Progress) -> Model:
        """The model of `_refitted`. It is remembered, since every new stroke asks for it again."""
        if scan.lazy:
            return self._refitted(scan, keywords, progress).model
        key = tokenize(vars(scan), keywords, to_document(self.model))
        if not (remembered := _remembered_model(key)):
            remembered.append(self._refitted(scan, keywords, progress).model)
        return remembered[0]

    def _refitted(self, scan: Scan, keywords: dict[str, Any], progress: Progress) -> Segmentation:
        """Fit the image by itself, with as many classes as the model has, and the model's names.

        If `classes` is "auto" and finds that number, that fit is used as it is. An image that shows
        only one class is an empty field, and takes the model's background class.
        """

        def fitted(classes: int | str, start: float) -> Segmentation:
            options: dict[str, Any] = keywords | {"adapt": False, "classes": classes}
            return segment(scan, **options, progress=part(progress, start, start + 0.5))

        count = len(self.model.classes)
        result = fitted("auto" if self.classes == "auto" else count, 0)
        # Asked for several classes, a fit could find objects in the noise of a negative control.
        if self.classes != "auto" and (result.unsure or "empty" in result.decisions):
            alone = fitted("auto", 0.5)
            result = alone if "empty" in alone.decisions else result
        if "empty" in result.decisions:
            background = background_index(self.model)
            model = with_absent_classes(result.model, self.model.classes, background)
            return Segmentation(result.survey, model).compute_now()
        if len(result.classes) != count:
            result = fitted(count, 0.5)
        return result.with_classes(self.model.classes)


@dataclass(frozen=True, eq=False)
class ClassLabels(Result):
    """An image's final class labels, with the maps of the segmentation that they came from.

    Attributes
    ----------
    scan : Scan
    labels : array
        The scan's shape without its channels.
    segmentation : Segmentation or None
        None for labels that no model made.
    accepted : bool
        Whether a person accepted or drew the labels.
    edited : bool
        Whether they may differ from the segmentation's. A pixel that does has a posterior of 1.
    numbered : bool
        Whether they number objects, although `classes` were expected.
    named_classes : tuple of TissueClass
        The value of `classes`.
    omitted_maps : tuple of str
        Names to leave out of `maps`.
    """

    scan: Scan
    labels: Array = field(repr=False)
    named_classes: tuple[TissueClass, ...]
    segmentation: Segmentation | None = field(repr=False)
    accepted: bool = False
    edited: bool = False
    numbered: bool = False
    omitted_maps: tuple[str, ...] = ()

    MAPS: ClassVar[Mapping[str, Layout]] = Segmentation.MAPS

    @classmethod
    def of(cls, scan: Scan, segmentation: Segmentation) -> Self:
        """The step's result for a segmentation of `scan` that has been made already."""
        segmentation = segmentation.in_bulk()
        return cls(scan, segmentation.labels, tuple(segmentation.classes), segmentation)

    @property
    def maps(self) -> Mapping[str, Array]:
        names = self.MAPS if self.segmentation else ("labels", "image")
        return AttributeMapping(
            self, tuple(name for name in names if name not in self.omitted_maps)
        )

    @property
    def classes(self) -> Sequence[TissueClass]:
        return self.named_classes

    @property
    def decisions(self) -> Mapping[str, Decision]:
        return self.segmentation.decisions if self.segmentation else {}

    @property
    def record(self) -> dict[str, Any]:
        return self.segmentation.record if self.segmentation else super().record

    @property
    def marks(self) -> list[tuple[Sequence[int], Array]]:
        return self.segmentation.marks if self.segmentation else []

    @property
    def fit_quality(self) -> dict[str, Any]:
        """The model's "misfit", "poor_fit" and "unsure". They do not apply to accepted labels."""
        if self.accepted or (result := self.segmentation) is None:
            return {"misfit": np.nan, "poor_fit": False, "unsure": ""}
        misfit = round(result.misfit, 3)
        return {"misfit": misfit, "poor_fit": result.poor_fit, "unsure": result.unsure}

    @cached_property
    def posteriors(self) -> Array:
        """The probability of each of `classes`, class axis first."""
        return self._with_edits("posteriors")

    @cached_property
    def fractions(self) -> Array:
        """Each class's share of each pixel, class axis first."""
        return self._with_edits("fractions")

    def __getattr__(self, name: str) -> Any:
        if name not in self.MAPS or self.segmentation is None:
            raise AttributeError(name)
        return self.segmentation.maps[name]

    def with_posteriors(self, stored: Array) -> Self:
        """A copy whose segmentation derives its maps from these `stored` posteriors."""
        assert self.segmentation is not None
        return replace(self, segmentation=self.segmentation.with_posteriors(stored))

    def for_measuring(self) -> Self:
        """A copy to pass to `measure` and `find_objects`.

        If the image's file gives a spacing but no unit, sizes are in pixels, since such spacings
        cannot be compared between files. "fractions" is omitted unless the model has partial
        volumes.
        """
        scan = self.scan
        if READ_FROM in scan.metadata and not (scan.unit or GIVEN_SPACING in scan.metadata):
            scan = without_scale(scan)
        result = self.segmentation
        unmixed = result and result.model.has_blends and result.survey.atlas is None
        return replace(self, scan=scan, omitted_maps=() if unmixed else ("fractions",))

    def _with_edits(self, name: str) -> Array:
        """The segmentation's "posteriors" or "fractions", made one-hot where labels were edited."""
        assert self.segmentation is not None
        stack, modelled = self.segmentation.maps[name], self.segmentation.model.ids.tolist()
        ids = [entry.id for entry in self.classes]
        if not self.edited and ids == modelled:
            return stack
        changed = self.labels != self.segmentation.labels
        planes = (stack[modelled.index(k)] if k in modelled else np.float32(0) for k in ids)
        pairs = zip(ids, planes, strict=True)
        return np.stack([np.where(changed, self.labels == k, plane) for k, plane in pairs])


def on_label_axes(given: Any, scan: Scan, name: str) -> Array:
    """An annotation along the scan's label axes, on every frame, and lazy if the scan is."""
    array, axes = align_to_image(given, scan, name, mask=name == "mask")
    if scan.lazy and isinstance(array, np.ndarray):
        array = da.asarray(array, name=False)
    return np.broadcast_to(arrange(array, axes, scan.label_axes), scan.label_shape)
