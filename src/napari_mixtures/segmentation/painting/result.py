"""Segmenting a canvas by its strokes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod

import numpy as np

from ...data.progress import Progress, part
from ...data.scan import Array
from ...data.strokes import Strokes
from ...engine.memory import Memory
from ...model.api import Model
from ...prepare.survey import Survey
from ...priors import Prior
from ..options import Options
from ..result import Segmentation, posteriors_of
from .correcting import corrected
from .feature_cache import FeatureCache
from .near import api as near
from .training import Examples, examples_of, train, valid_strokes


@dataclass(frozen=True, eq=False)
class PaintedSegmentation(Segmentation):
    """A segmentation in which painted pixels keep their label.

    `examples` are some of those pixels, as the model's mixture sees them.
    """

    reach: str
    strokes: Strokes = field(repr=False)
    examples: Examples = field(repr=False)
    reached: near.Near | None = field(repr=False)
    memory: Memory = field(repr=False)

    @property
    def marks(self) -> list[tuple[Sequence[int], Array]]:
        strokes = self.strokes
        shape = strokes.shape[strokes.still :]  # those that serve every frame are held for several
        return [*super().marks, (shape, strokes.ids[strokes.places < prod(shape)])]

    def _coarser(self) -> list[Survey]:
        return self.memory.recall("levels", super()._coarser)

    def _level(self, survey: Survey, model: Model) -> Segmentation:
        shape = survey.source.shape
        reached = self.reached and self.reached.shrunk(shape, model)
        return PaintedSegmentation(
            survey, model, self.reach, self.strokes.shrunk(shape), {}, reached, Memory()
        )

    @property
    def _prior(self) -> Prior:
        return self.reached or super()._prior

    @property
    def _unmixes(self) -> bool:
        return False

    def _local(self) -> tuple[Callable[..., np.ndarray], np.ndarray]:
        function = partial(posteriors_of, self.model, self._prior, self.strokes, self.memory)
        return function, super()._local()[1]


def paint(
    canvas: FeatureCache,
    strokes: Strokes,
    model: Model | None,
    options: Options,
    progress: Progress,
) -> Segmentation:
    """What the strokes define, or the given model corrected by them. No block is computed yet."""
    if model is not None:
        if not np.array_equal(options.priors, "equal"):
            raise ValueError(f"priors={options.priors!r} contradicts the model, which has its own.")
        canvas, strokes = canvas.under(strokes)
        if not strokes.classes:
            return Segmentation(canvas.survey, model)
    beneath: list[np.ndarray] = []
    if options.reach == "near":
        _check_near(options.smoothing if model is None else 1, options)
    if model is None:
        ((canvas, strokes),) = painting = valid_strokes([(canvas, strokes)], options.classes)
        model, examples = train(painting, options, part(progress, 0, 0.4))
    else:
        model, beneath = corrected(model, canvas, strokes, learning=options.reach == "everywhere")
        examples = examples_of(model, [(canvas, strokes)])
    progress(0.4)
    reached = None
    if options.reach == "near":
        reached = near.Near.of(canvas, strokes, model, beneath, part(progress, 0.4, 1))
    return PaintedSegmentation(
        canvas.survey, model, options.reach, strokes, examples, reached, canvas.memory
    )


def _check_near(smoothing: float, options: Options) -> None:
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
