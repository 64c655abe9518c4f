"""Coarse labels for every frame and slice of an image, from strokes on a few.

Each painted frame is segmented on a coarse grid by an iterated graph cut, and optical flow
propagates its labels to the other frames. The labels are then smoothed into class priors for the
full-resolution pixels. Array shapes use K for classes, C for channels and N for valid cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from ....data.progress import Progress, part
from ....data.spread import strided_subsample
from ....data.strokes import Strokes
from ....engine.cache import LRUCache
from ....engine.tiles import Region
from ....features.network import to_rgb
from ....features.sam import Sam
from ....mixture.families import Components
from ....model.channels import Channels
from ....prepare.source import Source, region_key
from .coarse_image import CoarseGrid, CoarseImage, box_around, grey_cells, read_overview
from .graph_cut import ColourModel, fit_colour_model, iterated_graph_cut
from .network_prior import network_log_odds
from .optical_flow import FlowPropagator, nearest_unpainted


@dataclass(frozen=True)
class CoarseLabelTuning:
    """Values chosen empirically, and limits that bound time and memory."""

    prior_sigma: float = 1.0
    """Standard deviation of the Gaussian that smooths labels into priors, in cells."""
    propagated_sigma: float = 3.0
    """Added to that for propagated labels, in cells, times the weight of the colour model."""
    max_painted_frames: int = 64
    """At most this many painted frames are segmented. The others are treated as unpainted."""
    max_propagated: int = 128
    """Labels are propagated to at most this many frames or slices. Others reuse the nearest."""
    keyframe_interval: int = 6
    """Beyond the painted frames, one frame in this many is segmented anew from warped seeds.
    Without that, the Dice overlap on a beating ventricle falls by 0.02."""
    absorption: float = 1e-4
    """For a correction, the conductance from every cell to a sink that ends the random walk."""
    most_corrected: float = 0.5
    most_growth: float = 50.0
    """A correction that takes more than that share of the image, and more than this many times its
    strokes' area, has leaked into the background. It is made again with a tenth of the reach."""
    min_reach_probability: float = 0.15
    """A cell whose walk is less likely than this to reach a correcting stroke stays unchanged."""


TUNING = CoarseLabelTuning()


@dataclass(frozen=True, eq=False)
class CoarseLabels:
    """The segmentation of one frame, as smooth class priors on a coarse grid.

    Attributes
    ----------
    grid : CoarseGrid
    priors : ndarray, shape (K, *grid shape)
        The smoothed one-hot labels.
    soft_priors : ndarray, shape (K, *grid shape)
        The same smoothed more, for another frame that reuses these labels.
    uncertainty : ndarray, shape of the grid
        How uncertain each cell's label is, from 0 to 1.
    colour_model : ColourModel
        The classes' colour mixtures in this frame.
    slices : CoarseLabels or None
        In a volume, labels from segmenting each painted slice in 2-D and interpolating between
        them. They cover the range from the first painted slice to the last.
    """

    grid: CoarseGrid
    priors: np.ndarray
    soft_priors: np.ndarray
    uncertainty: np.ndarray
    colour_model: ColourModel
    slices: "CoarseLabels | None" = None

    def downsampled(self, by: np.ndarray) -> Self:
        """Return a copy for an image that is downsampled `by` (3,) factors along z, y and x."""
        slices = self.slices and self.slices.downsampled(by)
        return replace(self, grid=self.grid.downsampled(by), slices=slices)

    def priors_in(self, region: Region, soft: bool) -> np.ndarray:
        """Return the priors (K, Z, Y, X) at the pixels of `region`, or the `soft` ones."""
        priors = self.grid.interpolate(self.soft_priors if soft else self.priors, region)
        if self.slices is not None:
            covered, z = self.slices.grid.centres[0], np.r_[region[1]]
            # With reliable colours, the 2-D and 3-D labels count equally and colour decides.
            # With unreliable ones, the 2-D labels dominate.
            weights = (1 - self.colour_model.weight / 2) * ((z >= covered[0]) & (z <= covered[-1]))
            change = self.slices.priors_in(region, soft) - priors
            priors += weights.astype(np.float32)[:, None, None] * change
        return priors


@dataclass(frozen=True, eq=False)
class CoarseSegmenter:
    """The settings with which strokes are turned into `CoarseLabels`.

    Attributes
    ----------
    source : Source
        The image.
    memory : LRUCache
        The cache for coarse images and flow fields.
    channels : Channels
    unit : float
        Colours are the `channels` divided by this.
    samples : sequence of ndarray
        The colours (C, pixels) painted with each class.
    family : type
        The distribution of the colour mixtures' components.
    colour_model : ColourModel or None
        The mixtures fitted to `samples`. None if the strokes correct a model: the cells far from
        every stroke then seed one more class, which stands for "unchanged".
    strength : float
        The factor on the cost of a border.
    network : Sam or None
        Gives a prior to each plane that is segmented on its own.
    """

    source: Source
    memory: LRUCache
    channels: Channels
    unit: float
    samples: Sequence[np.ndarray]
    family: type[Components]
    colour_model: ColourModel | None
    strength: float
    network: Sam | None

    def segment_frames(
        self, strokes: Strokes, progress: Progress
    ) -> tuple[dict[int, CoarseLabels], dict[int, CoarseLabels]]:
        """Return the painted frames' labels, and the labels propagated to others, by frame."""
        points = strokes.points
        frames = strided_subsample(np.unique(points[0]), TUNING.max_painted_frames).tolist()
        painted, labels, seed_grids = {}, {}, {}
        for done, frame in enumerate(frames):
            progress(done / len(frames) / 2)
            image = self._coarse_image(box := box_around(points, frame, self.source.shape))
            seeds = _seeds(image, points, strokes.ids, frame, self.colour_model is not None)
            coarse, labels[frame] = self._segment_cells(box, seeds)
            seed_grids[frame] = image.to_grid(seeds) * image.inside
            slices = self._segment_slices(box, strokes, TUNING.max_propagated // len(frames))
            painted[frame] = replace(coarse, slices=slices)
        if strokes.still or not all(cells.size for cells in labels.values()):
            return painted, {}
        wanted = nearest_unpainted(frames, range(self.source.shape[0]), TUNING.max_propagated)
        if not wanted:
            return painted, {}
        propagator = self._propagator(box, 0, image)
        keyframes: dict[int, np.ndarray] = {}
        propagated: dict[int, CoarseLabels] = {}
        before = [index for index in reversed(wanted) if index < frames[0]]
        after = [index for index in wanted if index > frames[-1]]
        for start, sequence in ((frames[0], before), (frames[-1], after)):
            keyframes |= self._keyframes(
                propagator, seed_grids[start], start, sequence, part(progress, 0.5, 0.8)
            )
        others = [index for index in wanted if index not in keyframes]
        warped = propagator.propagate(labels | keyframes, others, len(coarse.priors))
        for frame, frame_labels in chain(keyframes.items(), warped):
            part(progress, 0.8, 1)(len(propagated) / len(wanted))
            nearest = painted[min(frames, key=lambda index: abs(index - frame))]
            priors = _soft_priors(image, frame_labels, len(coarse.priors), nearest.colour_model)
            propagated[frame] = replace(nearest, priors=priors, soft_priors=priors, slices=None)
        return painted, propagated

    def _keyframes(
        self,
        propagator: FlowPropagator,
        seeds: np.ndarray,
        start: int,
        sequence: list[int],
        progress: Progress,
    ) -> dict[int, np.ndarray]:
        """Segment every few frames of `sequence` anew, from `seeds` warped from frame `start`.

        This stops the flow's errors from accumulating beyond the first or last painted frame.
        `seeds` is (K, *grid shape). The result maps a frame to its labels on the grid.
        """
        keyframes = {}
        warped_in_turn = propagator.warp(seeds.astype(np.float32), start, sequence)
        for done, warped in enumerate(warped_in_turn, 1):
            progress(done / len(sequence))
            if done % TUNING.keyframe_interval == 0:
                image = self._coarse_image(box := propagator.box_at(sequence[done - 1]))
                if (warped_seeds := warped[:, image.inside] > 0.5).any(axis=1).all():
                    keyframes[sequence[done - 1]] = self._segment_cells(box, warped_seeds)[1]
        return keyframes

    def _segment_slices(self, box: Region, strokes: Strokes, most: int) -> CoarseLabels | None:
        """Segment a volume's painted slices in 2-D, and interpolate up to `most` between them.

        A slice counts if it has every class and its neighbours have no strokes. The result is None
        if fewer than two slices count.
        """
        in_frame = strokes.points[0] == box[0].start
        points, ids = strokes.points[:, in_frame], strokes.ids[in_frame]
        painted_slices = set(np.unique(points[1]).tolist())
        key_slices = [
            z
            for z in sorted(painted_slices)
            if not painted_slices & {z - 1, z + 1}
            and np.isin(strokes.classes, ids[points[1] == z]).all()
        ]
        if not 2 <= len(key_slices) <= most or self.colour_model is None:
            return None
        priors, labels = {}, {}
        for z in key_slices:
            image = self._coarse_image(plane := (box[0], slice(z, z + 1), *box[2:]))
            in_slice = points[1] == z
            seeds = _seeds(image, points[:, in_slice], ids[in_slice], box[0].start, False)
            coarse, labels[z] = self._segment_cells(plane, seeds)
            if not labels[z].size:
                return None
            priors[z] = coarse.priors
        between = strided_subsample(np.arange(key_slices[0], key_slices[-1]), most)
        wanted = np.setdiff1d(between, key_slices).tolist()
        propagator = self._propagator(box, 1, image)
        for z, slice_labels in propagator.propagate(labels, wanted, len(seeds)):
            priors[z] = _soft_priors(image, slice_labels, len(seeds), self.colour_model)
        grid = CoarseGrid((np.array(sorted(priors)), *image.grid.centres[1:]))
        stacked = np.hstack([priors[z] for z in sorted(priors)])
        return replace(coarse, grid=grid, priors=stacked, soft_priors=stacked)

    def _segment_cells(
        self, box: Region, painted: np.ndarray, absorption: float = TUNING.absorption
    ) -> tuple[CoarseLabels, np.ndarray]:
        """Segment the coarse image of a `box` from the cells (K, N) that are `painted`.

        Also return the class index of each cell of the grid. That array is empty if no cell is
        valid, which happens when the mask is finer than the cells. `absorption` limits the reach of
        a correction.
        """
        image, samples, colour_model = self._coarse_image(box), self.samples, self.colour_model
        seeds = painted
        if colour_model is None:
            reached = image.walk_graph.random_walker(seeds.max(axis=0)[None], absorption)[0]
            far = reached < TUNING.min_reach_probability
            samples = [
                *samples,
                strided_subsample(image.colours[:, far] if far.any() else image.colours),
            ]
            seeds, colour_model = np.vstack([seeds, far]), fit_colour_model(samples, self.family)
        if not image.inside.any():  # Colours alone must decide.
            uniform = np.ones((len(seeds), *image.inside.shape), np.float32)
            by_colour = CoarseLabels(
                image.grid, uniform, uniform, uniform[0], ColourModel(colour_model.classes)
            )
            return by_colour, np.zeros(0, int)
        cut = partial(iterated_graph_cut, image, seeds, samples, colour_model, self.strength)
        labels, uncertainty, colour_model = cut()
        if self.colour_model is None and absorption < 1 and _has_leaked(labels, painted):
            return self._segment_cells(box, painted, 100 * absorption)
        if self.network is not None and len(image.inside) == 1:
            block, _ = read_overview(self.source, self.channels, self.unit, box)
            embedding = self.network.encode(to_rgb(block.values[:, 0, 0], block.valid[0, 0]))
            prior = network_log_odds(self.network, embedding, image, seeds, labels)
            labels, uncertainty, colour_model = cut(prior)
        (labels,), uncertainty = image.to_grid(labels[None]), image.to_grid(uncertainty[None])
        priors = image.smooth(np.equal.outer(np.arange(len(seeds)), labels), TUNING.prior_sigma)
        soft_priors = _soft_priors(image, labels, len(seeds), colour_model)
        uncertainty = image.smooth(uncertainty, TUNING.prior_sigma)[0]
        return CoarseLabels(image.grid, priors, soft_priors, uncertainty, colour_model), labels

    def _coarse_image(self, box: Region) -> CoarseImage:
        def make() -> CoarseImage:
            return CoarseImage.of(*read_overview(self.source, self.channels, self.unit, box))

        return self.memory.get_or_compute(("image", region_key(box)), make)

    def _propagator(self, box: Region, axis: int, image: CoarseImage) -> FlowPropagator:
        grey = partial(grey_cells, self.source, self.channels, self.unit)
        return FlowPropagator(box, axis, grey, image.sizes, self.memory)


def _has_leaked(labels: np.ndarray, painted: np.ndarray) -> bool:
    """Whether a correction's `labels` (N,) reach too far from the `painted` cells (K, N)."""
    taken = np.count_nonzero(labels < len(painted))
    limit = max(TUNING.most_corrected * len(labels), TUNING.most_growth * painted.sum())
    return bool(taken > limit)


def _soft_priors(
    image: CoarseImage, labels: np.ndarray, count: int, colour_model: ColourModel
) -> np.ndarray:
    """Smooth `labels` of `count` classes into wide priors (K, *grid shape), for another frame."""
    one_hot = np.equal.outer(np.arange(count), labels)
    return image.smooth(one_hot, TUNING.prior_sigma + TUNING.propagated_sigma * colour_model.weight)


def _seeds(
    image: CoarseImage, points: np.ndarray, ids: np.ndarray, frame: int, borrowing: bool
) -> np.ndarray:
    """Return the cells (K, N) of `frame` that hold the painted `points` (4, pixels) of each ID.

    With `borrowing`, a class that is not painted in this frame takes its seeds from the nearest
    frame in which it is, except where this frame has other seeds.
    """
    classes = np.unique(ids)
    painted, borrowed = np.zeros((2, len(classes), *image.inside.shape), bool)
    for k, class_id in enumerate(classes):
        class_points = points[:, ids == class_id]
        nearest = class_points[0, np.abs(class_points[0] - frame).argmin()]
        cells = image.grid.cells_of(class_points[1:, class_points[0] == nearest])
        (painted if nearest == frame else borrowed)[k][cells] = True
    return (painted | (borrowing & borrowed & ~painted.any(axis=0)))[:, image.inside]
