"""What `segment` returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Self

import dask.array as da
import numpy as np

from .chunked.running import compute
from .chunked.source import Source
from .chunked.survey import Survey
from .chunked.tiles import Named, Output, Tile, map_tiles
from .model import Model
from .progress import Progress, silent
from .scan import Array, Scan
from .spatial import detail, posteriors
from .spatial.block import Block

KEPT_BYTES = 2**30
"""An image in memory keeps its posteriors if they are no larger. If they are, each output is
computed tile by tile when it is first asked for."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A model's view of a scan. The arrays are NumPy's if the scan's is, and lazy if it is lazy.

    All have the scan's axes without `c`, after a class axis in the case of `posteriors`.
    """

    survey: Survey = field(repr=False)
    model: Model

    @property
    def scan(self) -> Scan:
        return self.source.scan

    @property
    def source(self) -> Source:
        return self.survey.source

    @cached_property
    def labels(self) -> Array:
        """Each pixel's class ID, and 0 where it is left out."""
        ids = self.model.ids
        return self._derived(partial(posteriors.labels, ids=ids), self.source.output(ids.dtype))

    @cached_property
    def posteriors(self) -> Array:
        """The probability of each of `model.classes`, in float32. All are 0 where left out."""
        return self._delivered(self._posteriors)

    @cached_property
    def uncertainty(self) -> Array:
        """0 where one class is certain, and 1 where the two likeliest are level."""
        return self._derived(posteriors.uncertainty, self.source.output())

    @cached_property
    def detail(self) -> Array:
        """0 within a class, and 1 on a sharp edge between two."""
        ratios = self.source.ratios
        function = partial(detail.detail, ratios=ratios)
        return self._derived(function, self.source.output(), detail.halo(ratios).tolist())

    @cached_property
    def log_discriminants(self) -> Array:
        """log f_k(x) + log prior_k for each of `model.classes`, before neighbours have a say.

        float32, class axis first, and NaN where left out.
        """
        halo = posteriors.halo(self.model, self.source.ratios)
        output = self.source.output(planes=len(self.model.classes))
        return self.source.map(partial(_discriminants_of, self.model), halo, output)

    def posterior(self, class_id: int) -> Array:
        """One class's probability."""
        (index,) = self.model.indices([class_id])
        if isinstance(self._posteriors, np.ndarray):
            return self._posteriors[index]
        return self._derived(partial(np.take, indices=index, axis=0), self.source.output())

    def in_bulk(self) -> Self:
        """The same result, with lazy chunks that suit computing all of it and not one plane."""
        if not self.scan.lazy:
            return self
        return replace(self, survey=replace(self.survey, source=replace(self.source, bulk=True)))

    def knowing(self, stored: Array) -> Self:
        """A copy that derives its maps from these `stored` posteriors, and so computes none."""
        copy = replace(self)
        copy.__dict__["_posteriors"] = stored
        return copy

    def started(self, progress: Progress = silent) -> Self:
        """Do now the work that an image in memory needs for any output."""
        self.__dict__["_posteriors"] = self._map_posteriors(progress)
        return self

    @cached_property
    def _posteriors(self) -> Array:
        return self._map_posteriors(silent)

    def _map_posteriors(self, progress: Progress) -> Array:
        source, count = self.source, len(self.model.classes)
        if not self.scan.lazy and 4 * count * prod(source.shape) > KEPT_BYTES:
            wrapped = replace(self.scan, data=da.from_array(self.scan.data, name=False))
            source = replace(source, scan=wrapped, bulk=True)
        return source.map(*self._local(), source.output(planes=count), progress=progress)

    def _local(self) -> tuple[Callable[[Block, Tile], np.ndarray], np.ndarray]:
        """The function that gives a tile's posteriors, and its halo."""
        return partial(_posteriors_of, self.model), posteriors.halo(self.model, self.source.ratios)

    def _derived(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        output: Output,
        halo: Sequence[int] = (0, 0, 0),
    ) -> Array:
        named = Named(self._posteriors, "k" + self.scan.label_axes)
        run = partial(_cropped, function)
        return self._delivered(map_tiles(run, [named], self.source.tiles(), halo, output))

    def _delivered(self, array: Array) -> Array:
        return array if self.scan.lazy or isinstance(array, np.ndarray) else compute(array)[0]


def _posteriors_of(model: Model, block: Block, tile: Tile) -> np.ndarray:
    frames, slices, rows, columns = tile.keep
    return posteriors.posteriors(model, block, slices)[:, frames, :, rows, columns]


def _discriminants_of(model: Model, block: Block, tile: Tile) -> np.ndarray:
    return tile.crop(posteriors.log_discriminants(model, block))


def _cropped(function: Callable, tile: Tile, probabilities: np.ndarray) -> np.ndarray:
    return tile.crop(function(probabilities))
