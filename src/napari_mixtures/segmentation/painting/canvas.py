"""An image that is being painted on, with all that has been worked out about it so far."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property, partial
from math import prod
from typing import Any, TypeVar

import numpy as np

from ...data.block import Block
from ...data.spread import thinned
from ...engine.sampling import WHOLE
from ...engine.tiles import Region
from ...model import posteriors
from ...model.api import Intake, Model
from ...prepare.channels import choose_intake
from ...prepare.illumination.api import under_light
from ...prepare.patches import pixels_at
from ...prepare.source import Source, region_key
from ...prepare.survey import Survey, survey
from .strokes import Strokes

T = TypeVar("T")
FINEST = 2.0
"""The narrowest window of the features, in pixels."""
BULK = (0.1, 0.9)
"""Quantiles of a painted class, which a few hot pixels under its strokes do not move."""
KEPT_BYTES = 2**29
"""How much of its features a canvas keeps between strokes."""


class Memory:
    """Results by key, up to a `budget` of bytes; the least recently used go first.

    It changes no result, and travels to another process empty.
    """

    def __init__(self, budget: int = 0) -> None:
        self.budget = budget
        self._kept: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return Memory, ()

    def recall(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave for this key before, or gives now. Its `nbytes`, if any, count."""
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
        value = make()
        with self._lock:
            self._kept[key] = value
            while sum(getattr(one, "nbytes", 0) for one in self._kept.values()) > self.budget:
                self._kept.popitem(last=False)
        return value

    def close(self) -> None:
        with self._lock:
            self.budget = 0
            self._kept.clear()

    def described(self, model: Model, block: Block, region: Region) -> Block:
        """What a model's mixture describes in a block. Only texture is worth keeping."""
        intake = model.intake
        if intake.texture is None:
            return posteriors.described(model, block)
        key = ("features", intake, region_key(region))
        return block.with_values(
            self.recall(key, lambda: posteriors.described(model, block).values)
        )


class Canvas:
    """A surveyed image. Segment it again and again, and its features are computed once.

    If its padding was only guessed at, it `yields` to strokes that lie on it.
    """

    def __init__(self, surveyed: Survey, yields: bool, seed: int, budget: int = KEPT_BYTES) -> None:
        self.survey = replace(surveyed, source=replace(surveyed.source, split=False))
        self.yields, self.seed = yields, seed
        self.memory = Memory(budget)
        self.settings: dict[str, Any] = {}
        """What a model that is painted here must remember."""
        self._wider: dict[tuple, Canvas] = {}

    @property
    def source(self) -> Source:
        return self.survey.source

    @cached_property
    def taken(self) -> tuple[Intake, Block]:
        """The channels that say something, and the sample in those."""
        return choose_intake(self.survey.sample, 2)

    @cached_property
    def textured(self) -> Intake:
        return with_texture(*self.taken)

    def under(self, strokes: Strokes) -> tuple["Canvas", Strokes]:
        """The canvas on which strokes lie, and those of their pixels that are not left out."""
        source = self.source
        whole = source.mask is None and source.padding is None and source.scan.nodata is None
        if not len(strokes.places) or (whole and source.scan.data.dtype.kind != "f"):
            return self, strokes
        usable = source.at(strokes.points, _validity, (0, 0, 0))[0]
        if self.yields and source.padding is not None and not usable.all():
            bare = replace(source, padding=None).at(strokes.points, _validity, (0, 0, 0))[0]
            if (bare & ~usable).any():
                return self._unpadded, strokes.only(bare)
        return self, strokes.only(usable)

    def admitting(self, strokes: Strokes) -> "Canvas":
        """This canvas, or one with wider bounds if the strokes lie on what its sample missed."""
        if prod(self.source.shape) <= WHOLE:
            return self
        intake = admitted(self.taken[0], self.source, strokes)
        if intake is self.taken[0]:
            return self
        bounds = (*intake.low, *intake.high)
        if bounds not in self._wider:
            wider = Canvas(self.survey, self.yields, self.seed, self.memory.budget)
            wider.taken, wider.settings = (intake, self.taken[1]), self.settings
            self._wider = {bounds: wider}
        return self._wider[bounds]

    def features_at(self, model: Model, points: np.ndarray) -> np.ndarray:
        """(D + 1, N): a model's features at these points (4, N), and then whether each is valid."""
        halo = posteriors.halo(model, self.source.ratios)
        return self.source.at(points, partial(_features, self.memory, model), halo)

    def close(self) -> None:
        """Give back the memory."""
        self.memory.close()
        for wider in self._wider.values():
            wider.close()
        if "_unpadded" in vars(self):
            self._unpadded.close()

    @cached_property
    def _unpadded(self) -> "Canvas":
        surveyed = survey(replace(self.source, padding=None), None, 2, self.seed)
        if (lighting := self.source.lighting) is not None:
            surveyed = under_light(surveyed, lighting, lighting)
        canvas = Canvas(surveyed, False, self.seed, self.memory.budget)
        canvas.settings = {"padding": None}
        return canvas


def admitted(intake: Intake, source: Source, strokes: Strokes) -> Intake:
    """An intake whose bounds hold the bulk of each painted class: this one, if it does.

    Bounds move in great steps, so that they seldom change from one stroke to the next.
    """
    if not strokes.classes:
        return intake
    some = strokes.sampled()
    values = pixels_at(source, some.points)[list(intake.used)]
    for one in strokes.classes:
        least, most = np.quantile(values[:, some.ids == one], BULK, axis=1)
        least, most = 2 * least - most, 2 * most - least
        while (least < intake.low).any() or (most > intake.high).any():
            low, high, span = intake.low, intake.high, intake.high - intake.low
            low, high = low - span * (least < low), high + span * (most > high)
            intake = replace(intake, low=low, high=high)
    return intake


def unit_of(taken: Block) -> float:
    """The deviation of a sample's channels, taken together."""
    return float(np.sqrt(thinned(taken.pixels).var(axis=1, dtype=float).mean())) or 1.0


def with_texture(intake: Intake, taken: Block) -> Intake:
    return replace(intake, blur=FINEST, texture=unit_of(taken))


def _validity(block: Block, region: Region) -> list[np.ndarray]:
    return [block.valid]


def _features(memory: Memory, model: Model, block: Block, region: Region) -> list[np.ndarray]:
    return [*memory.described(model, block, region).values, block.valid]
