"""`reach="near"`: strokes claim cells of a bounded grid, and each block then places the borders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ....data.block import Block
from ....data.progress import Progress
from ....data.strokes import Strokes
from ....engine.kernels import local_mean, reach, softmax
from ....engine.memory import Memory
from ....engine.tiles import Region
from ....model import posteriors
from ....model.api import Model
from ....model.channels import Channels
from ....prepare.source import region_key
from ....priors import Evidence, Prior
from ....priors.base import clamp_labels
from ..feature_cache import FeatureCache
from .claims import Claimant, Claims
from .scene import colour_window
from .territory import appearance_of

BETA, SWEEPS = 4.0, 5
"""The pull of each of a pixel's four neighbours, where there is no edge between them."""


@dataclass(frozen=True, eq=False)
class Palette:
    """How a block's values become colours: in `unit`s, in which a usual squared step is `step`."""

    channels: Channels
    unit: float
    step: float = 1.0

    @classmethod
    def of(cls, canvas: FeatureCache) -> Self:
        channels, sample = canvas.taken[0], canvas.survey.sample
        palette = cls(channels, canvas.taken[1].deviation)
        steps = _steps(palette.colours(sample), sample)
        total = sum(float(square.sum(dtype=float, where=both)) for _, square, both in steps)
        count = sum(int(both.sum()) for _, _, both in steps)
        return replace(palette, step=total / max(count, 1) + 1e-12)

    def colours(self, block: Block) -> np.ndarray:
        values = self.channels(block).values / np.float32(self.unit)
        return local_mean(values, block.valid, colour_window(block.ratios))

    def prepared(self, block: Block) -> np.ndarray:
        """The colours, and then each pixel's pull on the next along z, y and x."""
        colours = self.colours(block)
        bonds = np.zeros((3, *block.valid.shape), np.float32)
        near = np.square(block.ratios)
        for axis, square, both in _steps(colours, block):
            pull = np.float32(2 * near[axis] / max(near.sum(), 2))
            bonds[axis][_ends(axis)[0]] = (
                np.exp(square * np.float32(-0.5 / self.step)) * both * pull
            )
        return np.concatenate([colours, bonds])

    def recalled(self, memory: Memory, block: Block, region: Region) -> np.ndarray:
        return memory.recall(("colours", region_key(region)), partial(self.prepared, block))


@dataclass(frozen=True, eq=False, kw_only=True)
class Near(Prior):
    """The `claims` of the `strokes` with these `ids` by frame, and those `carried` to others.

    Strokes that correct the `model` take only from its classes at the indices `beneath` each. The
    last ID is then 0, for all that stays as it was.
    """

    model: Model
    strokes: Strokes
    ids: np.ndarray
    claims: Mapping[int, Claims]
    carried: Mapping[int, Claims]
    palette: Palette
    beneath: Sequence[np.ndarray]
    memory: Memory

    name = "near"

    @classmethod
    def of(
        cls,
        canvas: FeatureCache,
        strokes: Strokes,
        model: Model,
        beneath: Sequence[np.ndarray],
        progress: Progress,
    ) -> Self:
        family, strength = type(model.density.components), model.prior.strength or 1.0
        correcting = bool(beneath)
        source, memory, ids = canvas.source, canvas.memory, strokes.classes
        palette = memory.recall("palette", partial(Palette.of, canvas))
        some = strokes.sampled()
        colours = source.at(some.points, partial(palette.recalled, memory), _halo(source.ratios))
        samples = [np.ascontiguousarray(colours[:-3, some.ids == one]) for one in ids]
        appearance = None if correcting else appearance_of(samples, family)
        claimant = Claimant(
            source, memory, palette.channels, palette.unit, samples, family, appearance, strength
        )
        painted, carried = claimant.in_frames(strokes, progress)
        return cls(
            strength,
            model=model,
            strokes=strokes,
            ids=np.array(ids + [0] * correcting),
            claims=painted,
            carried=carried,
            palette=palette,
            beneath=beneath,
            memory=memory,
        )

    def shrunk(self, shape: tuple[int, ...], model: Model) -> Self:
        """For a coarser copy of the scan, of this shape along t, z, y and x, and its model."""
        by = np.divide(self.strokes.shape, shape)[1:]
        claims, carried = (
            {frame: one.shrunk(by) for frame, one in some.items()}
            for some in (self.claims, self.carried)
        )
        moved = replace(self, claims=claims, carried=carried, strokes=self.strokes.shrunk(shape))
        return replace(moved, model=model, memory=Memory())

    @property
    def reads_features(self) -> bool:
        return bool(self.beneath)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        own = posteriors.effective_prior(self.model.prior).halo(ratios)
        return np.maximum(_halo(ratios), own * bool(self.beneath))

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        shares = self._shares(evidence.block)[:, :, slices]
        if not self.beneath or evidence.painted is None:
            return shares
        before = posteriors.effective_prior(self.model.prior)(
            replace(evidence, painted=None), slices
        )
        found, targets = before.copy(), self.model.indices(self.ids[:-1].tolist())
        for share, target, beneath in zip(shares[:-1], targets, self.beneath, strict=True):
            taken = before[beneath] * share
            found[beneath] -= taken
            found[target] += sum(taken)
        painted = evidence.painted[:, slices]
        pinned = painted == np.arange(len(found))[:, None, None, None, None]
        return np.where(painted >= 0, pinned, np.maximum(found, 0))

    def _shares(self, block: Block) -> np.ndarray:
        """The probability of each of `ids`, (K, T, Z, Y, X)."""
        region = block.region
        prepared = self.palette.recalled(self.memory, block, region)
        energy = np.empty((len(self.ids), *block.valid.shape), np.float32)
        known = {**self.claims, **self.carried}
        for t, frame in enumerate(np.r_[region[0]].tolist()):
            nearest = min(known, key=lambda one: abs(one - frame))
            claims = known[nearest]
            prior = claims.over(region, borrowed=nearest != frame)
            colours = prepared[:-3, t].reshape(len(prepared) - 3, -1)
            evidence = claims.appearance.evidence(colours).reshape(prior.shape)
            energy[:, t] = np.log(prior + np.float32(1e-6)) + evidence
        shares = softmax(clamp_labels(energy, self.strokes.indices(region, self.ids)), block.valid)
        bonds = prepared[-3:] * np.float32(BETA * min(self.strength, 1))
        for sweep in range(SWEEPS):
            votes = np.zeros_like(shares)
            for axis in np.flatnonzero(block.ratios).tolist():
                if axis or sweep >= SWEEPS - 2:
                    before, after = _ends(axis)
                    votes[before] += bonds[axis][before] * shares[after]
                    votes[after] += bonds[axis][before] * shares[before]
            shares = softmax(energy, block.valid, votes)
        return shares


def _halo(ratios: np.ndarray) -> np.ndarray:
    """Only the last two sweeps cross slices, so that a plane needs few others."""
    return reach(colour_window(ratios)) + (ratios > 0) * np.array([2, SWEEPS, SWEEPS])


def _ends(axis: int) -> tuple[tuple, tuple]:
    """Indices for all pixels but the last along z, y or x, and for all but the first."""
    before, after = ((..., part, *[slice(None)] * (2 - axis)) for part in np.s_[:-1, 1:])
    return before, after


def _steps(colours: np.ndarray, block: Block) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Each long axis, the squared step to the next pixel along it, and whether both are valid."""
    steps = []
    for axis in np.flatnonzero(block.ratios).tolist():
        before, after = _ends(axis)
        square = sum(np.square(plane[after] - plane[before]) for plane in colours)
        steps.append((axis, np.asarray(square), block.valid[before] & block.valid[after]))
    return steps
