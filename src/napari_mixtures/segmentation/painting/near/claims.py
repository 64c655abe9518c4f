"""What strokes claim in the frames and slices that they lie on, and in the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from ....data.progress import Progress, part
from ....data.spread import evenly
from ....data.strokes import Strokes
from ....engine.memory import Memory
from ....engine.tiles import Region
from ....mixture.families import Components
from ....model.channels import Channels
from ....prepare.source import Source, region_key
from .motion import Motion, nearest_unpainted
from .scene import Grid, Scene, box_around, picture
from .territory import Appearance, appearance_of, claim

SPREAD = 1.0
"""The width in cells over which a block may move a border."""
BORROWED_SPREAD = 3.0
"""What is added to that in a plane without strokes, for colours that are wholly trusted."""
MOST_FRAMES = 64
"""If more frames than this are painted, the others are treated as unpainted."""
MOST_CARRIED = 128
"""Claims are carried to so many frames, and so many slices. Others borrow from the nearest."""
ANCHORED = 8
"""In frames: how often claims are made afresh beyond the painted ones."""
LOSS, REACHED = 1e-4, 0.15
"""A correction stays where a walk that ends at this rate has this chance to meet it."""


@dataclass(frozen=True, eq=False)
class Claims:
    """One frame's, on a `grid`.

    Each class has its `own` share of each cell, and a softer one for the frames that have
    `borrowed` it. Each cell has its `doubt`. In a volume, `slices` are what painted slices claim
    by themselves, from the first of them to the last.
    """

    grid: Grid
    own: np.ndarray
    borrowed: np.ndarray
    doubt: np.ndarray
    appearance: Appearance
    slices: "Claims | None" = None

    def shrunk(self, by: np.ndarray) -> Self:
        """For a copy of the scan that is so many times coarser along z, y and x."""
        slices = self.slices and self.slices.shrunk(by)
        return replace(self, grid=self.grid.shrunk(by), slices=slices)

    def over(self, region: Region, borrowed: bool) -> np.ndarray:
        """Each class's share of the pixels in a region's z, y and x."""
        shares = self.grid.enlarged(self.borrowed if borrowed else self.own, region)
        if self.slices is not None:
            ends, z = self.slices.grid.centres[0], np.r_[region[1]]
            # Where the two disagree, colours decide if they can, and otherwise the painted slices.
            weights = (1 - self.appearance.weight / 2) * ((z >= ends[0]) & (z <= ends[-1]))
            change = self.slices.over(region, borrowed) - shares
            shares += weights.astype(np.float32)[:, None, None] * change
        return shares


@dataclass(frozen=True, eq=False)
class Claimant:
    """Strokes with these colour `samples`, in a `source`'s `channels` and `unit`s.

    They have no `appearance` if they correct a model: all that is far from them is then one more
    class. `strength` scales the cost of a border.
    """

    source: Source
    memory: Memory
    channels: Channels
    unit: float
    samples: Sequence[np.ndarray]
    family: type[Components]
    appearance: Appearance | None
    strength: float

    def in_frames(
        self, strokes: Strokes, progress: Progress
    ) -> tuple[dict[int, Claims], dict[int, Claims]]:
        """The claims in painted frames, and those that are carried to others."""
        points, frames = strokes.points, evenly(np.unique(strokes.points[0]), MOST_FRAMES).tolist()
        painted, labels, marks = {}, {}, {}
        for done, frame in enumerate(frames):
            progress(done / len(frames) / 2)
            scene = self._scene(box := box_around(points, frame, self.source.shape))
            seeds = _seeds(scene, points, strokes.ids, frame, self.appearance is not None)
            claims, labels[frame] = self._claimed(scene, seeds)
            marks[frame] = scene.on_grid(seeds) * scene.inside
            slices = self._in_slices(box, strokes, MOST_CARRIED // len(frames))
            painted[frame] = replace(claims, slices=slices)
        if strokes.still or not all(one.size for one in labels.values()):
            return painted, {}
        wanted = nearest_unpainted(frames, range(self.source.shape[0]), MOST_CARRIED)
        if not wanted:
            return painted, {}
        motion = self._motion(box, 0, scene)
        anchors: dict[int, np.ndarray] = {}
        carried: dict[int, Claims] = {}
        before = [one for one in reversed(wanted) if one < frames[0]]
        after = [one for one in wanted if one > frames[-1]]
        for start, run in ((frames[0], before), (frames[-1], after)):
            anchors |= self._anchors(motion, marks[start], start, run, part(progress, 0.5, 0.8))
        others = [one for one in wanted if one not in anchors]
        moved = motion.carried(labels | anchors, others, len(claims.own))
        for frame, found in chain(anchors.items(), moved):
            part(progress, 0.8, 1)(len(carried) / len(wanted))
            nearest = painted[min(frames, key=lambda one: abs(one - frame))]
            shares = _softened(scene, found, len(claims.own), nearest.appearance)
            carried[frame] = replace(nearest, own=shares, borrowed=shares, slices=None)
        return painted, carried

    def _anchors(
        self, motion: Motion, seeds: np.ndarray, start: int, run: list[int], progress: Progress
    ) -> dict[int, np.ndarray]:
        """The labels in every so many frames of a run, claimed afresh by the moved strokes.

        With a painted frame on one side only, the errors of the flow would otherwise add up.
        """
        anchors = {}
        for done, moved in enumerate(motion.moved(seeds.astype(np.float32), start, run), 1):
            progress(done / len(run))
            if done % ANCHORED == 0:
                scene = self._scene(motion.at(run[done - 1]))
                if (own := moved[:, scene.inside] > 0.5).any(axis=1).all():
                    anchors[run[done - 1]] = self._claimed(scene, own)[1]
        return anchors

    def _in_slices(self, box: Region, strokes: Strokes, most: int) -> Claims | None:
        """What the slices of a frame claim that were each painted by itself, with every class."""
        own = strokes.points[0] == box[0].start
        points, ids = strokes.points[:, own], strokes.ids[own]
        touched = set(np.unique(points[1]).tolist())
        keys = [
            z
            for z in sorted(touched)
            if not touched & {z - 1, z + 1} and np.isin(strokes.classes, ids[points[1] == z]).all()
        ]
        if not 2 <= len(keys) <= most or self.appearance is None:
            return None
        shares, labels = {}, {}
        for z in keys:
            scene, on = self._scene((box[0], slice(z, z + 1), *box[2:])), points[1] == z
            seeds = _seeds(scene, points[:, on], ids[on], box[0].start, False)
            claims, labels[z] = self._claimed(scene, seeds)
            if not labels[z].size:
                return None
            shares[z] = claims.own
        wanted = np.setdiff1d(evenly(np.arange(keys[0], keys[-1]), most), keys).tolist()
        for z, found in self._motion(box, 1, scene).carried(labels, wanted, len(seeds)):
            shares[z] = _softened(scene, found, len(seeds), self.appearance)
        grid = Grid((np.array(sorted(shares)), *scene.grid.centres[1:]))
        stacked = np.hstack([shares[z] for z in sorted(shares)])
        return replace(claims, grid=grid, own=stacked, borrowed=stacked)

    def _claimed(self, scene: Scene, seeds: np.ndarray) -> tuple[Claims, np.ndarray]:
        """The claims, and each cell's class index: none if the mask is finer than the cells."""
        samples, appearance = self.samples, self.appearance
        if appearance is None:
            far = scene.paths.walk(seeds.max(axis=0)[None], LOSS)[0] < REACHED
            samples = [*samples, evenly(scene.colours[:, far] if far.any() else scene.colours)]
            seeds, appearance = np.vstack([seeds, far]), appearance_of(samples, self.family)
        if not scene.inside.any():  # Colours alone must decide.
            even = np.ones((len(seeds), *scene.inside.shape), np.float32)
            by_colour = Claims(scene.grid, even, even, even[0], Appearance(appearance.classes))
            return by_colour, np.zeros(0, int)
        labels, doubt, appearance = claim(scene, seeds, samples, appearance, self.strength)
        (labels,), doubt = scene.on_grid(labels[None]), scene.on_grid(doubt[None])
        own = scene.spread(np.equal.outer(np.arange(len(seeds)), labels), SPREAD)
        borrowed = _softened(scene, labels, len(seeds), appearance)
        return Claims(scene.grid, own, borrowed, scene.spread(doubt, SPREAD)[0], appearance), labels

    def _scene(self, box: Region) -> Scene:
        make = partial(Scene.of, self.source, box, self.channels, self.unit)
        return self.memory.recall(("scene", region_key(box)), make)

    def _motion(self, box: Region, axis: int, scene: Scene) -> Motion:
        grey = partial(picture, self.source, self.channels, self.unit)
        return Motion(box, axis, grey, scene.sizes, self.memory)


def _softened(scene: Scene, labels: np.ndarray, count: int, appearance: Appearance) -> np.ndarray:
    """Each class's share of each cell, for a plane in which these labels are only a guess."""
    held = np.equal.outer(np.arange(count), labels)
    return scene.spread(held, SPREAD + BORROWED_SPREAD * appearance.weight)


def _seeds(
    scene: Scene, points: np.ndarray, ids: np.ndarray, frame: int, borrowing: bool
) -> np.ndarray:
    """(K, cells): the painted cells. A class not painted in this frame may borrow the nearest's."""
    classes = np.unique(ids)
    own, borrowed = np.zeros((2, len(classes), *scene.inside.shape), bool)
    for k, one in enumerate(classes):
        at = points[:, ids == one]
        nearest = at[0, np.abs(at[0] - frame).argmin()]
        cells = scene.grid.cells_of(at[1:, at[0] == nearest])
        (own if nearest == frame else borrowed)[k][cells] = True
    return (own | (borrowing & borrowed & ~own.any(axis=0)))[:, scene.inside]
