"""Carrying painted planes' claims through the planes between and beyond them, by optical flow.

The flow is iterative Lucas-Kanade (Le Besnerais and Champagnat 2005), on the grid of cells.
Between two painted planes, each class's signed distance comes from both, and the two are blended.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import ndimage

from ....engine.memory import Memory
from ....engine.tiles import Region
from ....prepare.source import region_key

RADIUS = 7
"""In cells: half the side of the window in which motion is taken to be even."""
WARPS = 3


@dataclass(frozen=True, eq=False)
class Motion:
    """Along one `axis` of a `box`: 0 for its frames, or 1 for its slices.

    `picture` gives the grey cells of a box, whose `sizes` along z, y and x are these. Pictures and
    flows do not depend on the strokes, so the `memory` keeps them.
    """

    box: Region
    axis: int
    picture: Callable[[Region], np.ndarray]
    sizes: np.ndarray
    memory: Memory

    def carried(
        self, painted: Mapping[int, np.ndarray], wanted: Sequence[int], count: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each `wanted` index with its cells' labels, from those of the `painted` indices.

        Labels are indices of `count` classes.
        """
        keys, wanted = sorted(painted), sorted(wanted)
        depths = {key: self._depths(labels, count) for key, labels in painted.items()}
        before = [at for at in reversed(wanted) if at < keys[0]]
        after = [at for at in wanted if at > keys[-1]]
        for key, run in ((keys[0], before), (keys[-1], after)):
            for at, moved in zip(run, self.moved(depths[key], key, run), strict=True):
                yield at, moved.argmax(axis=0)
        for low, high in pairwise(keys):
            run = [at for at in wanted if low < at < high]
            backwards = list(self.moved(depths[high], high, run[::-1]))
            for at, forwards in zip(run, self.moved(depths[low], low, run), strict=True):
                yield at, ((high - at) * forwards + (at - low) * backwards.pop()).argmax(axis=0)

    def moved(self, planes: np.ndarray, start: int, run: Sequence[int]) -> Iterator[np.ndarray]:
        """Planes (K, *cells) at each index of a run. Steps are summed, so they blur only once."""
        cells = np.indices(planes.shape[1:], np.float32)
        origins = cells
        for last, at in pairwise([start, *run]):
            key = "flow", region_key(self.at(last)), region_key(self.at(at))
            places = cells + self.memory.recall(key, partial(self._flow, last, at))
            origins = places + _sampled(origins - cells, places)
            yield _sampled(planes, origins)

    def _flow(self, last: int, at: int) -> np.ndarray:
        """(3, *cells): the step from each cell at one index to where it was at the `last`."""
        from skimage.registration import optical_flow_ilk

        before, after = (
            self.memory.recall(("picture", region_key(box)), partial(self.picture, box))
            for box in (self.at(last), self.at(at))
        )
        long = np.array(after.shape) > 2
        flow = np.zeros((3, *after.shape), np.float32)
        if long.sum() > 1:
            thin = tuple(np.flatnonzero(~long))
            pair = (one.mean(axis=thin) for one in (after, before))
            found = optical_flow_ilk(*pair, radius=RADIUS, num_warp=WARPS)
            flow[long] = np.expand_dims(found, [1 + axis for axis in thin])
        return flow

    def _depths(self, labels: np.ndarray, count: int) -> np.ndarray:
        """(K, *cells): how far within each class a cell lies, and less than 0 outside it."""
        far = float(max(labels.shape))

        def within(region: np.ndarray) -> np.ndarray:
            if region.all():
                return np.full(region.shape, far)
            return ndimage.distance_transform_edt(region, self.sizes)

        return np.array([within(labels == k) - within(labels != k) for k in range(count)], "f")

    def at(self, index: int) -> Region:
        """The box at another index."""
        return (*self.box[: self.axis], slice(index, index + 1), *self.box[self.axis + 1 :])


def nearest_unpainted(painted: Sequence[int], among: range, most: int) -> list[int]:
    """Up to so many indices that are not painted: those that are nearest to one that is."""
    around = np.unique(np.add.outer(painted, np.arange(-most, most + 1)))
    around = np.setdiff1d(around[(around >= among.start) & (around < among.stop)], painted)
    away = np.abs(np.subtract.outer(around, painted)).min(axis=1)
    return sorted(around[np.argsort(away, kind="stable")[:most]].tolist())


def _sampled(planes: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.array([ndimage.map_coordinates(p, places, order=1, mode="nearest") for p in planes])
