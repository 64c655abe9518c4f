"""`despeckle`: fit a model as `segment` does, and average within its classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from . import checks
from .chunked.tiles import Output, Tile
from .fitting.automatic import fit_automatic
from .model import Model
from .options import Options, adjusted
from .progress import Progress, part
from .results import Segmentation
from .scan import Array
from .segmentation import check_channels, survey_image
from .spatial import speckle
from .spatial.block import Block

MOST_STRENGTH = 4


@dataclass(frozen=True, eq=False)
class Despeckled(Segmentation):
    """A filtered scan, and the classes that guided the filter."""

    strength: float = 1.0

    @cached_property
    def filtered(self) -> Array:
        """float32, in the scan's shape and units."""
        source = self.source
        halo = speckle.halo(self.model, source.ratios, self.strength)
        function = partial(_filtered, self.model, self.strength)
        lead = (self.scan.size("c"),) if "c" in self.scan.axes else ()
        return source.map(function, halo, Output(self.scan.axes, lead=lead), [source.image])

    @cached_property
    def residual(self) -> Array:
        """The image over its estimated Rayleigh σ."""
        scale = np.float32(np.sqrt(np.pi / 2))
        return scale * self.scan.data.astype(np.float32) / np.maximum(self.filtered, 1e-30)


def despeckle(
    image: Any,
    model: Model | None = None,
    *,
    strength: float = 1.0,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    mask: Any = None,
    padding: Any = "auto",
    classes: int | None = None,
    family: str | None = None,
    method: str | None = None,
    spatial: str | None = None,
    smoothing: float | str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Despeckled:
    """Take the speckle out of an image, and keep its edges and local means."""
    strength = checks.number("strength", strength, 0, MOST_STRENGTH)
    chosen = {"classes": classes, "family": family, "method": method, "spatial": spatial}
    if model is None:
        options = Options.of(**chosen, smoothing=smoothing, seed=seed)
    else:
        model = adjusted(model, smoothing, **chosen)
        options = Options.of(classes=len(model.classes), seed=seed)
    surveyed = survey_image(image, axes, spacing, mask, padding, options)
    if model is None:
        model = fit_automatic(surveyed.sample, options, part(progress, 0.1, 0.4))
    check_channels(model, surveyed)
    part(progress, 0, 1)(1)
    return Despeckled(surveyed, model, strength)


def _filtered(
    model: Model, strength: float, block: Block, tile: Tile, raw: np.ndarray
) -> np.ndarray:
    values = np.where(block.valid, speckle.filtered(model, block, strength), raw)
    return tile.crop(values).reshape(tile.crop(raw).shape)
