"""An image that is being painted on, with all that has been worked out about it so far."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.noise import Noise
from ...data.strokes import Strokes
from ...engine.memory import Memory
from ...engine.tiles import Region
from ...model import posteriors
from ...model.api import Model
from ...model.channels import Channels
from ...prepare.channel_choice import choose_channels
from ...prepare.illumination.api import with_illumination
from ...prepare.patches import pixels_at
from ...prepare.source import Source
from ...prepare.survey import Survey, survey
from ...prepare.variogram import measure_noise
from ..options import Options

BULK = (0.1, 0.9)
"""Quantiles of a painted class, which a few hot pixels under its strokes do not move."""
CACHE_BYTES = 2**29
"""How much of its features a canvas keeps between strokes."""


class FeatureCache:
    """A surveyed image. Segment it again and again, and its features are computed once.

    `budget` is how many bytes of them are kept.
    """

    def __init__(self, surveyed: Survey, options: Options, budget: int = CACHE_BYTES) -> None:
        self.survey = replace(surveyed, source=replace(surveyed.source, split=False))
        self.options, self.memory = options, Memory(budget)
        self.settings: dict[str, Any] = {}
        """What a model that is painted here must remember."""

    @property
    def source(self) -> Source:
        return self.survey.source

    @cached_property
    def taken(self) -> tuple[Channels, Block]:
        """The channels that say something, and the sample in those."""
        return choose_channels(self.survey.sample, 2, self.options.channels)

    @cached_property
    def noise(self) -> Noise:
        return measure_noise(self.taken[1])

    def under(self, strokes: Strokes) -> tuple["FeatureCache", Strokes]:
        """The canvas on which strokes lie, and those of their pixels that are not left out.

        Automatic padding is turned off when a stroke lies on it.
        """
        source = self.source
        whole = source.mask is None and source.padding is None and source.scan.nodata is None
        whole &= not source.alpha
        if not len(strokes.places) or (whole and source.scan.data.dtype.kind != "f"):
            return self, strokes
        usable = source.at(strokes.points, _validity, (0, 0, 0))[0]
        if source.padding is not None and not source.padding.named and not usable.all():
            bare = replace(source, padding=None).at(strokes.points, _validity, (0, 0, 0))[0]
            if (bare & ~usable).any():
                return self._unpadded, strokes.only(bare)
        return self, strokes.only(usable)

    def features_at(self, model: Model, points: np.ndarray) -> np.ndarray:
        """(D + 1, N): a model's features at these points (4, N), and then whether each is valid."""
        model = model.matched_to(self.source.scan, self.source.alpha)
        halo = model.features.halo(self.source.ratios)
        return self.source.at(points, partial(_features, self.memory, model), halo)

    def close(self) -> None:
        """Give back the memory."""
        self.memory.close()
        if "_unpadded" in vars(self):
            self._unpadded.close()

    @cached_property
    def _unpadded(self) -> "FeatureCache":
        surveyed = survey(replace(self.source, padding=None), None, 2, self.options.seed)
        if (lighting := self.source.illumination) is not None:
            surveyed = with_illumination(surveyed, lighting, lighting)
        kept = Decision(None, "A stroke lies on what looked like padding.", "padding")
        decisions = {**self.survey.decisions, "padding": kept}
        surveyed = replace(surveyed, decisions=decisions, atlas=self.survey.atlas)
        canvas = FeatureCache(surveyed, self.options, self.memory.budget)
        canvas.settings = {"padding": None}
        return canvas


def widened_to_strokes(channels: Channels, source: Source, strokes: Strokes) -> Channels:
    """The channels, with bounds that hold the bulk of each painted class.

    Bounds move in great steps, so that they seldom change from one stroke to the next.
    """
    if not strokes.classes:
        return channels
    some = strokes.sampled()
    values = pixels_at(source, some.points)[list(channels.used)]
    for one in strokes.classes:
        least, most = np.quantile(values[:, some.ids == one], BULK, axis=1)
        least, most = 2 * least - most, 2 * most - least
        while (least < channels.low).any() or (most > channels.high).any():
            low, high, span = channels.low, channels.high, channels.high - channels.low
            low, high = low - span * (least < low), high + span * (most > high)
            channels = replace(channels, low=low, high=high)
    return channels


def _validity(block: Block, region: Region) -> list[np.ndarray]:
    return [block.valid]


def _features(memory: Memory, model: Model, block: Block, region: Region) -> list[np.ndarray]:
    return [*posteriors.compute_features(model, block, memory).values, block.valid]
