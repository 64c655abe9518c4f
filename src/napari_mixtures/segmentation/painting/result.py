"""Segmenting an image from strokes, and the result of that."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Self

import numpy as np

from ...data.progress import Progress, part
from ...data.scan import Array
from ...data.strokes import Strokes
from ...data.tissue_class import TissueClass
from ...engine.cache import LRUCache
from ...mixture.families import FAMILIES, Gaussian
from ...model import posteriors
from ...model.api import Model
from ...prepare.survey import Survey
from ...priors import Prior
from ..options import Options
from ..result import Segmentation, posteriors_of
from .correction import correct_model
from .feature_cache import FeatureCache
from .near import api as near
from .training import (
    Examples,
    check_options,
    complete,
    fit_classifier,
    painted_examples,
    train,
    valid_strokes,
)
from .training_samples import PaintedImages

Training = Callable[[], tuple[Model, Examples]]


@dataclass(frozen=True, eq=False)
class PaintedSegmentation(Segmentation):
    """A segmentation in which painted pixels keep their label.

    The labels need only a part of the `model`, or none of it, so it is finished on first use.

    Attributes
    ----------
    reach : {"everywhere", "near"}
    strokes : Strokes
        The painted pixels.
    named : tuple of TissueClass
        The `classes`.
    classifier : Model or None
        The part of the model that the labels need.
    seeded : SeededPrior or None
        With ``reach="near"``, the prior that replaces the model's.
    training : callable
        Returns the `model` and the `examples`. It does its work only once.
    memory : LRUCache
        The cache of features.
    """

    def _trained_model(self) -> Model:
        return replace(self.training()[0], classes=self.named)

    model: Model = field(default=cached_property(_trained_model), init=False, repr=False)  # type: ignore[assignment]
    reach: str
    strokes: Strokes = field(repr=False)
    named: tuple[TissueClass, ...]
    classifier: Model | None = field(repr=False)
    seeded: near.SeededPrior | None = field(repr=False)
    training: Training = field(repr=False)
    memory: LRUCache = field(repr=False)

    @property
    def classes(self) -> Sequence[TissueClass]:
        return self.named

    @property
    def ids(self) -> np.ndarray:
        ids = [tissue.id for tissue in self.named]
        return np.array(ids, np.min_scalar_type(max(ids)))

    @property
    def examples(self) -> Examples:
        """For each painted ID, the model's features (D, N) at some of its pixels, for plotting."""
        return self.training()[1]

    def with_classes(self, classes: Sequence[TissueClass]) -> Self:
        renamed = copy.copy(self)
        renamed.__dict__.pop("model", None)
        renamed.__dict__["named"] = tuple(classes)
        return renamed

    @property
    def marks(self) -> list[tuple[Sequence[int], Array]]:
        strokes = self.strokes
        # Strokes without a time axis were repeated on several frames. Give only the first copy.
        shape = strokes.shape[1:] if strokes.still else strokes.shape
        return [*super().marks, (shape, strokes.ids[strokes.places < prod(shape)])]

    def _coarser(self) -> list[Survey]:
        return self.memory.get_or_compute("levels", super()._coarser)

    def _level(self, survey: Survey, model: Model) -> Segmentation:
        shape = survey.source.shape
        seeded = self.seeded and self.seeded.downsampled(shape, model)
        strokes, training = self.strokes.shrunk(shape), partial(_with_examples, model, [])
        return PaintedSegmentation(
            survey, self.reach, strokes, self.named, model, seeded, training, LRUCache()
        )

    @property
    def _prior(self) -> Prior:
        return self.seeded or self._prior_of(self.classifier or self.model)

    @property
    def _has_fractions(self) -> bool:
        return False

    def _tile_function(self) -> tuple[Callable[..., np.ndarray], np.ndarray]:
        ratios, model, prior = self.source.ratios, self.classifier, self._prior
        if model is None:
            assert self.seeded is not None
            return self.seeded.tile_posteriors, prior.halo(ratios)
        function = partial(posteriors_of, model, prior, self.strokes, self.memory)
        return function, posteriors.halo(model, ratios, prior)


def paint(
    cache: FeatureCache,
    strokes: Strokes,
    model: Model | None,
    options: Options,
    progress: Progress,
) -> Segmentation:
    """Train a model on strokes, or correct a given one. No labels are computed yet.

    Parameters
    ----------
    cache : FeatureCache
        The image.
    strokes : Strokes
    model : Model or None
        The model to correct. If None, the strokes define the classes.
    options : Options
    progress : callable

    Returns
    -------
    Segmentation
        A `PaintedSegmentation`, unless a model is given and no valid pixel is painted.
    """
    if model is not None:
        if not np.array_equal(options.priors, "equal"):
            raise ValueError(f"priors={options.priors!r} contradicts the model, which has its own.")
        cache, strokes = cache.with_strokes(strokes)
        if not strokes.classes:
            return Segmentation(cache.survey, model)
    if is_near := options.reach == "near":
        _check_near(options.smoothing if model is None else 1, options)
    seeded, classifier, fitting = None, model, part(progress, 0, 0.4)
    if model is not None:
        classifier, overpainted = correct_model(model, cache, strokes, refit=not is_near)
        training = _once(_with_examples, classifier, [(cache, strokes)])
        progress(0.4)
        if is_near:
            remainder = part(progress, 0.4, 1)
            seeded = near.SeededPrior.of(
                cache, strokes, options, remainder, classifier, overpainted
            )
    else:
        ((cache, strokes),) = images = valid_strokes([(cache, strokes)], options.classes)
        check_options(options)
        if is_near:
            training = _once(train, images, options)
            if not FAMILIES.get(options.family, Gaussian).multivariate:
                training()  # It refuses an image or features of several values a pixel.
            seeded = near.SeededPrior.of(cache, strokes, options, progress)
        else:
            classifier, examples = fit_classifier(images, options, fitting)
            training = _once(_completed, classifier, examples, images, options)
            progress(0.4)
    named = classifier.classes if classifier else tuple(map(TissueClass.numbered, strokes.classes))
    return PaintedSegmentation(
        cache.survey, options.reach, strokes, named, classifier, seeded, training, cache.memory
    )


def _once(function: Callable[..., tuple[Model, Examples]], *arguments: object) -> Training:
    """Defer a call, and keep its result. Unlike `functools.cache`, this can be pickled."""
    return partial(LRUCache().get_or_compute, None, partial(function, *arguments))


def _with_examples(model: Model, images: PaintedImages) -> tuple[Model, Examples]:
    return model, painted_examples(model, images) if images else {}


def _completed(
    classifier: Model, examples: Examples, images: PaintedImages, options: Options
) -> tuple[Model, Examples]:
    return complete(classifier, images, options), examples


def _check_near(smoothing: float, options: Options) -> None:
    """Raise ValueError if an option contradicts ``reach="near"``."""
    clashes = {
        "smoothing=0": smoothing == 0,
        f"spatial={options.spatial!r}": options.spatial != "potts",
        f"priors={options.priors!r}": not np.array_equal(options.priors, "equal"),
    }
    for option, clash in clashes.items():
        if clash:
            raise ValueError(
                f"reach='near' takes its prior from the strokes' surroundings, which contradicts "
                f"{option}. Leave one of them out."
            )
