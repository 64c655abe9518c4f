"""Segmenting a canvas by its strokes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...data.block import Block
from ...data.progress import Progress, part
from ...data.strokes import Strokes
from ...engine.memory import Memory
from ...engine.tiles import Tile
from ...model import posteriors
from ...model.api import Model
from ...prepare.survey import Survey
from ...priors import Prior
from ..options import Options
from ..result import Segmentation
from .canvas import Canvas
from .correcting import corrected
from .learning import Examples, examples_of, learn, usable
from .near import api as near


@dataclass(frozen=True, eq=False)
class Painted(Segmentation):
    """A segmentation in which painted pixels keep their label.

    `examples` are some of those pixels, as the model's mixture sees them.
    """

    reach: str
    strokes: Strokes = field(repr=False)
    examples: Examples = field(repr=False)
    reached: near.Near | None = field(repr=False)
    memory: Memory = field(repr=False)

    def _coarser(self) -> list[Survey]:
        return self.memory.recall("levels", super()._coarser)

    def _level(self, survey: Survey, model: Model) -> Segmentation:
        shape = survey.source.shape
        reached = self.reached and self.reached.shrunk(shape, model)
        return Painted(survey, model, self.reach, self.strokes.shrunk(shape), {}, reached, Memory())

    def _local(self) -> tuple[Callable[[Block, Tile], np.ndarray], np.ndarray]:
        prior = self.reached or self.model.prior
        function = partial(_painted, self.model, prior, self.strokes, self.memory)
        return function, posteriors.halo(self.model, self.source.ratios, prior)


def paint(
    canvas: Canvas,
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
        ((canvas, strokes),) = painting = usable([(canvas, strokes)], options.classes)
        model, examples = learn(painting, options)
    else:
        model, beneath = corrected(model, canvas, strokes, learning=options.reach == "everywhere")
        examples = examples_of(model, [(canvas, strokes)])
    progress(0.4)
    reached = None
    if options.reach == "near":
        reached = near.Near.of(canvas, strokes, model, beneath, part(progress, 0.4, 1))
    return Painted(canvas.survey, model, options.reach, strokes, examples, reached, canvas.memory)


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


def _painted(
    model: Model, prior: Prior, strokes: Strokes, memory: Memory, block: Block, tile: Tile
) -> np.ndarray:
    frames, slices, rows, columns = tile.keep
    evidence = posteriors.evidence(model, block, strokes.indices(tile.region, model.ids), memory)
    return posteriors.acting(prior)(evidence, slices)[:, frames, :, rows, columns]
