"""The spatial prior of `reach="near"`, which refines coarse labels to full resolution.

The labels of the coarse grid give each pixel its class priors, and the colour mixtures give its
likelihoods. Mean-field iterations on a contrast-sensitive Potts model then place the borders.
Array shapes use K for classes, C for channels and T for frames.

References
----------
.. [1] Boykov and Jolly (2001). Interactive graph cuts for optimal boundary and region segmentation
   of objects in N-D images.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ....data.block import Block
from ....data.progress import Progress
from ....data.strokes import Strokes
from ....engine.cache import LRUCache
from ....engine.kernels import local_mean, softmax, window_radii
from ....engine.tiles import Region
from ....model import posteriors
from ....model.api import Model
from ....model.channels import Channels
from ....prepare.source import region_key
from ....priors import Evidence, Prior
from ....priors.base import clamp_labels
from ..feature_cache import FeatureCache
from .coarse_image import denoising_kernel
from .coarse_labels import CoarseLabels, CoarseSegmenter
from .graph_cut import fit_colour_model


@dataclass(frozen=True)
class SeededPriorTuning:
    """Values chosen empirically, on photographs and ultrasound images with known outlines."""

    beta: float = 4.0
    """The log-odds that each of a pixel's four neighbours gives where there is no edge."""
    sweeps: int = 5
    """The number of mean-field iterations."""


TUNING = SeededPriorTuning()


@dataclass(frozen=True, eq=False)
class ColourTransform:
    """The conversion of a block's values to denoised colours, and to couplings between pixels.

    Attributes
    ----------
    channels : Channels
    unit : float
        The image's standard deviation, by which the channels are divided.
    mean_squared_difference : float
        The mean squared colour difference between adjacent pixels, which scales contrast.
    """

    channels: Channels
    unit: float
    mean_squared_difference: float = 1.0

    @classmethod
    def of(cls, cache: FeatureCache) -> Self:
        """Estimate the scales from the image's sample."""
        channels, sample = cache.channels, cache.survey.sample
        transform = cls(channels, cache.channel_sample.deviation)
        differences = _squared_differences(transform.colours(sample), sample)
        total = sum(float(square.sum(dtype=float, where=both)) for _, square, both in differences)
        count = sum(int(both.sum()) for _, _, both in differences)
        return replace(transform, mean_squared_difference=total / max(count, 1) + 1e-12)

    def colours(self, block: Block) -> np.ndarray:
        """Return the denoised colours, (C, T, Z, Y, X)."""
        values = self.channels(block).values / np.float32(self.unit)
        return local_mean(values, block.valid, denoising_kernel(block.ratios))

    def colours_and_couplings(self, block: Block) -> np.ndarray:
        """Return (C + 3, T, Z, Y, X): colours, then the coupling to the next pixel in z, y, x."""
        colours = self.colours(block)
        couplings = np.zeros((3, *block.valid.shape), np.float32)
        axis_weights = np.square(block.ratios)
        for axis, square, both in _squared_differences(colours, block):
            weight = np.float32(2 * axis_weights[axis] / max(axis_weights.sum(), 2))
            similarity = np.exp(square * np.float32(-0.5 / self.mean_squared_difference))
            couplings[axis][_pair_indices(axis)[0]] = similarity * both * weight
        return np.concatenate([colours, couplings])

    def cached(self, memory: LRUCache, block: Block, region: Region) -> np.ndarray:
        """Return `colours_and_couplings` for the block at `region`, cached in `memory`."""
        return memory.get_or_compute(
            ("colours", region_key(region)), partial(self.colours_and_couplings, block)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class SeededPrior(Prior):
    """Posteriors that keep each class to the structures that it is painted on.

    It belongs to one image, so a model file never holds it.

    Attributes
    ----------
    model : Model
        The model trained on the strokes, or the one that they correct.
    strokes : Strokes
    ids : ndarray of int
        The painted class IDs. For a correction a last ID of 0 stands for "unchanged".
    painted_frames, propagated_frames : mapping of int to CoarseLabels
        The coarse labels of the frames with strokes, and of those reached by optical flow.
    transform : ColourTransform
    overpainted : sequence of ndarray
        For a correction, the indices of the model's classes that each ID is painted over. It can
        take pixels only from those. Empty if the strokes are not a correction.
    memory : LRUCache
        The cache for colours.
    """

    model: Model
    strokes: Strokes
    ids: np.ndarray
    painted_frames: Mapping[int, CoarseLabels]
    propagated_frames: Mapping[int, CoarseLabels]
    transform: ColourTransform
    overpainted: Sequence[np.ndarray]
    memory: LRUCache

    name = "near"

    @classmethod
    def of(
        cls,
        cache: FeatureCache,
        strokes: Strokes,
        model: Model,
        overpainted: Sequence[np.ndarray],
        progress: Progress,
    ) -> Self:
        """Segment the coarse grid from the strokes. No full-resolution block is labelled yet."""
        family, strength = type(model.density.components), model.prior.strength or 1.0
        correcting = bool(overpainted)
        source, memory, ids = cache.source, cache.memory, strokes.classes
        transform = memory.get_or_compute("transform", partial(ColourTransform.of, cache))
        sampled = strokes.sampled()
        colours = source.at(sampled.points, partial(transform.cached, memory), _halo(source.ratios))
        samples = [np.ascontiguousarray(colours[:-3, sampled.ids == class_id]) for class_id in ids]
        colour_model = None if correcting else fit_colour_model(samples, family)
        segmenter = CoarseSegmenter(
            source,
            memory,
            transform.channels,
            transform.unit,
            samples,
            family,
            colour_model,
            strength,
        )
        painted, propagated = segmenter.segment_frames(strokes, progress)
        return cls(
            strength,
            model=model,
            strokes=strokes,
            ids=np.array([*ids, 0] if correcting else ids),
            painted_frames=painted,
            propagated_frames=propagated,
            transform=transform,
            overpainted=overpainted,
            memory=memory,
        )

    def downsampled(self, shape: tuple[int, ...], model: Model) -> Self:
        """Return the prior for a pyramid level of `shape` (t, z, y, x), with its `model`."""
        by = np.divide(self.strokes.shape, shape)[1:]
        painted, propagated = (
            {frame: coarse.downsampled(by) for frame, coarse in frames.items()}
            for frames in (self.painted_frames, self.propagated_frames)
        )
        resized = replace(
            self,
            painted_frames=painted,
            propagated_frames=propagated,
            strokes=self.strokes.shrunk(shape),
        )
        return replace(resized, model=model, memory=LRUCache())

    @property
    def reads_features(self) -> bool:
        return bool(self.overpainted)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        if not self.overpainted:
            return _halo(ratios)
        return np.maximum(_halo(ratios), posteriors.effective_prior(self.model.prior).halo(ratios))

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        seeded = self._seed_posteriors(evidence.block)[:, :, slices]
        if not self.overpainted or evidence.painted is None:
            return seeded
        model_prior = posteriors.effective_prior(self.model.prior)
        original = model_prior(replace(evidence, painted=None), slices)
        corrected, targets = original.copy(), self.model.indices(self.ids[:-1].tolist())
        for probability, target, overpainted in zip(
            seeded[:-1], targets, self.overpainted, strict=True
        ):
            taken = original[overpainted] * probability
            corrected[overpainted] -= taken
            corrected[target] += sum(taken)
        painted = evidence.painted[:, slices]
        one_hot = painted == np.arange(len(corrected))[:, None, None, None, None]
        return np.where(painted >= 0, one_hot, np.maximum(corrected, 0))

    def _seed_posteriors(self, block: Block) -> np.ndarray:
        """Return the probability of each of `ids`, (K, T, Z, Y, X), by mean-field iterations."""
        region = block.region
        planes = self.transform.cached(self.memory, block, region)
        energy = np.empty((len(self.ids), *block.valid.shape), np.float32)
        known = {**self.painted_frames, **self.propagated_frames}
        for t, frame in enumerate(np.r_[region[0]].tolist()):
            nearest = min(known, key=lambda index: abs(index - frame))
            coarse = known[nearest]
            prior = coarse.priors_in(region, soft=nearest != frame)
            colours = planes[:-3, t].reshape(len(planes) - 3, -1)
            log_odds = coarse.colour_model.log_odds(colours).reshape(prior.shape)
            energy[:, t] = np.log(prior + np.float32(1e-6)) + log_odds
        probabilities = softmax(
            clamp_labels(energy, self.strokes.indices(region, self.ids)), block.valid
        )
        couplings = planes[-3:] * np.float32(TUNING.beta * min(self.strength, 1))
        for sweep in range(TUNING.sweeps):
            messages = np.zeros_like(probabilities)
            for axis in np.flatnonzero(block.ratios).tolist():
                if axis or sweep >= TUNING.sweeps - 2:
                    before, after = _pair_indices(axis)
                    messages[before] += couplings[axis][before] * probabilities[after]
                    messages[after] += couplings[axis][before] * probabilities[before]
            probabilities = softmax(energy, block.valid, messages)
        return probabilities


def _halo(ratios: np.ndarray) -> np.ndarray:
    """Return the reach (3,) in pixels along z, y and x. Only two iterations couple slices."""
    iterations = np.array([2, TUNING.sweeps, TUNING.sweeps])
    return window_radii(denoising_kernel(ratios)) + (ratios > 0) * iterations


def _pair_indices(axis: int) -> tuple[tuple, tuple]:
    """Return the indices of all pixels but the last, and all but the first, along z, y or x."""
    before, after = ((..., part, *[slice(None)] * (2 - axis)) for part in np.s_[:-1, 1:])
    return before, after


def _squared_differences(
    colours: np.ndarray, block: Block
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Compare each pixel's `colours` (C, T, Z, Y, X) with the next pixel's.

    For each axis longer than 1, return the axis, the squared distance between the colours, and
    whether both pixels are valid.
    """
    differences = []
    for axis in np.flatnonzero(block.ratios).tolist():
        before, after = _pair_indices(axis)
        square = sum(np.square(plane[after] - plane[before]) for plane in colours)
        differences.append((axis, np.asarray(square), block.valid[before] & block.valid[after]))
    return differences
