"""Segmenting a canvas by its strokes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...data.block import Block
from ...data.progress import Progress, part
from ...engine.tiles import Tile
from ...model import posteriors
from ...model.api import Model
from ...prepare.survey import Survey
from ..options import Options
from ..result import Segmentation
from .canvas import Canvas, Memory
from .correcting import corrected
from .learning import Examples, examples_of, learn, usable
from .near import api as near
from .strokes import Strokes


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
        reached = self.reached and self.reached.shrunk(np.divide(self.source.shape, shape)[1:])
        return Painted(survey, model, self.reach, self.strokes.shrunk(shape), {}, reached, Memory())

    def _local(self) -> tuple[Callable[[Block, Tile], np.ndarray], np.ndarray]:
        ratios, reached = self.source.ratios, self.reached
        halo = posteriors.halo(self.model, ratios)
        if reached is None:
            return partial(_everywhere, self.model, self.strokes, self.memory), halo
        halo = np.maximum(near.halo(ratios), halo * bool(reached.beneath))
        return partial(_near, self.model, self.strokes, self.memory, reached), halo


def paint(
    canvas: Canvas,
    strokes: Strokes,
    model: Model | None,
    options: Options,
    classes: int | str | None,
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
        ((canvas, strokes),) = painting = usable([(canvas, strokes)], classes)
        model, examples = learn(painting, options)
    else:
        model, beneath = corrected(model, canvas, strokes, learning=options.reach == "everywhere")
        examples = examples_of(model, [(canvas, strokes)])
    progress(0.4)
    reached = None
    if options.reach == "near":
        family, strength = type(model.density.components), model.prior.strength or 1.0
        reached = near.Near.of(canvas, strokes, family, strength, beneath, part(progress, 0.4, 1))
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


def _everywhere(
    model: Model, strokes: Strokes | None, memory: Memory, block: Block, tile: Tile
) -> np.ndarray:
    frames, slices, rows, columns = tile.keep
    values = memory.described(model, block, tile.region)
    painted = None if strokes is None else strokes.indices(tile.region, model.ids)
    found = posteriors.posteriors(model, block, slices, values=values, painted=painted)
    return found[:, frames, :, rows, columns]


def _near(
    model: Model, strokes: Strokes, memory: Memory, reached: near.Near, block: Block, tile: Tile
) -> np.ndarray:
    shares = tile.crop(reached.shares(memory, block, tile.region, strokes))
    if not reached.beneath:
        return shares
    before = _everywhere(model, None, memory, block, tile)
    found, targets = before.copy(), model.indices(reached.ids[:-1].tolist())
    for share, target, beneath in zip(shares[:-1], targets, reached.beneath, strict=True):
        taken = before[beneath] * share
        found[beneath] -= taken
        found[target] += sum(taken)
    painted = tile.crop(strokes.indices(tile.region, model.ids))
    pinned = painted == np.arange(len(found))[:, None, None, None, None]
    return np.where(painted >= 0, pinned, np.maximum(found, 0))
