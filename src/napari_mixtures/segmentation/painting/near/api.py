"""The spatial prior of `reach="near"`, which refines coarse labels to full resolution.

The labels of the coarse grid give each pixel its class priors, and the colour mixtures give its
likelihoods. Mean-field iterations on a contrast-sensitive Potts model then place the borders.
Array shapes use K for classes, C for channels and T for frames.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ....data.block import Block
from ....data.progress import Progress, part
from ....data.strokes import Strokes
from ....engine.cache import LRUCache
from ....engine.kernels import local_mean, window_radii
from ....engine.tiles import Region, Tile
from ....features.sam import Sam
from ....mixture.families import FAMILIES, StudentT
from ....model import posteriors
from ....model.api import Model
from ....model.channels import Channels
from ....prepare.source import region_key
from ....priors import Evidence, Prior
from ...options import Options
from ..feature_cache import FeatureCache
from . import mean_field
from .coarse_image import denoising_kernel
from .coarse_labels import CoarseLabels, CoarseSegmenter
from .graph_cut import fit_colour_model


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
        typical = mean_field.mean_squared_difference(transform.colours(sample), sample)
        return replace(transform, mean_squared_difference=typical)

    def colours(self, block: Block) -> np.ndarray:
        """Return the denoised colours, (C, T, Z, Y, X)."""
        values = self.channels(block).values / np.float32(self.unit)
        return local_mean(values, block.valid, denoising_kernel(block.ratios))

    def colours_and_couplings(self, block: Block) -> np.ndarray:
        """Return (C + 3, T, Z, Y, X): colours, then the coupling to the next pixel in z, y, x."""
        colours = self.colours(block)
        couplings = mean_field.couplings(colours, block, self.mean_squared_difference)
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
    model : Model or None
        The model that the strokes correct, if they do.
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

    model: Model | None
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
        options: Options,
        progress: Progress,
        model: Model | None = None,
        overpainted: Sequence[np.ndarray] = (),
    ) -> Self:
        """Segment the coarse grid from the strokes. No full-resolution block is labelled yet.

        SAM is a prior if the `options` ask for deep features, unless the strokes correct a `model`.
        """
        family, strength = FAMILIES.get(options.family, StudentT), options.smoothing
        if model is not None:
            family, strength = type(model.density.components), model.prior.strength or 1.0
        correcting = model is not None
        is_deep = options.features == "deep" and not correcting
        network = Sam.load(options.weights, part(progress, 0, 0.1)) if is_deep else None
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
            network,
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
        return replace(resized, model=self.model and model, memory=LRUCache())

    def tile_posteriors(self, block: Block, tile: Tile) -> np.ndarray:
        """Return the `posteriors` of a `tile`, without the halo that its `block` has."""
        return tile.crop(self.posteriors(block))

    @property
    def reads_features(self) -> bool:
        return self.model is not None

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        if self.model is None:
            return _halo(ratios)
        return np.maximum(_halo(ratios), posteriors.effective_prior(self.model.prior).halo(ratios))

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        seeded = self.posteriors(evidence.block)[:, :, slices]
        if self.model is None or evidence.painted is None:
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

    def posteriors(self, block: Block) -> np.ndarray:
        """Return the probability of each of `ids`, (K, T, Z, Y, X), by mean-field iterations."""
        region = block.region
        planes = self.transform.cached(self.memory, block, region)
        energy = np.empty((len(self.ids), *block.valid.shape), np.float32)
        known = {**self.painted_frames, **self.propagated_frames}
        # Neither colour nor neighbours can outweigh a prior of 0, so they count only near borders.
        is_contested = np.empty(block.valid.shape, bool)
        for t, frame in enumerate(np.r_[region[0]].tolist()):
            nearest = min(known, key=lambda index: abs(index - frame))
            coarse = known[nearest]
            prior = coarse.priors_in(region, soft=nearest != frame)
            is_contested[t] = (prior > 0).sum(axis=0, dtype=np.uint8) > 1
            np.log(np.add(prior, np.float32(1e-6), out=prior), out=energy[:, t])
            contested = np.flatnonzero(is_contested[t])
            colours = np.array([plane.take(contested) for plane in planes[:-3, t]])
            for plane, log_odds in zip(
                energy[:, t], coarse.colour_model.log_odds(colours), strict=True
            ):
                plane.reshape(-1)[contested] += log_odds
        painted, strength = self.strokes.indices(region, self.ids), min(self.strength, 1)
        contested = np.flatnonzero(is_contested)
        return mean_field.posteriors(energy, painted, planes[-3:], block, strength, contested)


def _halo(ratios: np.ndarray) -> np.ndarray:
    """Return the reach (3,) in pixels along z, y and x. Only two iterations couple slices."""
    iterations = np.array([2, mean_field.SWEEPS, mean_field.SWEEPS])
    return window_radii(denoising_kernel(ratios)) + (ratios > 0) * iterations
