"""Finding the classes of several channels: clusters in a copy that is averaged just enough."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import pdist, squareform
from scipy.special import entr

from ...data.block import Block
from ...data.decision import Decision
from ...data.noise import Noise, remaining
from ...data.spread import thinned
from ...features.averaged import Averaged
from ...mixture.em import Fit, Problem
from ...mixture.families import Components, Gaussian
from ...mixture.samples import Samples, distinct
from ...mixture.starts import divisive_partition, k_means, nearest, partitions, rough_fit
from ..options import Options
from .debris import without_debris
from .one_channel import APART, MOSTLY_NOISE, Levels, with_spots
from .unsure import unsure

VECTORS = 2**14
"""Pixels that are fitted. They give a class of 1% its mean to a tenth of its deviation."""
ALL_NOISE = 0.9
"""With this share of its variance in noise, an image that has no clusters shows nothing."""
VALLEY = 0.8
"""Between two clusters, the density falls under this share of that at either."""
BEYOND_NOISE = 2.5
"""In deviations of the noise: k-means's classes must be this far apart. Halves of noise are 1.6."""
MERGED = 1.5
"""A class for debris has merged two others if their spread's log-determinant rises by this, as it
does when two classes 4 deviations apart become one."""
TEXTURE = 3.0
"""Classes are textured if, once averaged, their variance is this many times the noise left."""
CONTRASTS = 4
"""Channels. More than an MRI session has are a spectrum, in which none leads."""
LEADING = 2.0
"""In deviations: a channel shows the classes alone if they are this far apart. In T1 they are 3."""
OWN_STRUCTURE = 0.3
"""In nats a pixel: by how much clusters must beat the classes of their clearest channel. Two
contrasts of a brain gain under 0.2."""


@dataclass(frozen=True, eq=False)
class Clusters:
    """Gaussians of one shared spread, which keeps any from settling on the edges.

    They are a `fit` to `x` (D, N): the `chosen` pixels of a `block`, averaged over a `width`. Each
    has its `shares` (K, N) of them. If valleys do not part them all, the values are a continuum,
    whose likeliest classes would be its tails: it is then cut by k-means, and is not `parted`.
    """

    block: Block
    noise: Noise
    width: float
    chosen: np.ndarray
    x: np.ndarray
    fit: Fit
    shares: np.ndarray
    parted: bool

    @classmethod
    def of(cls, block: Block, noise: Noise, width: float, count: int, options: Options) -> Self:
        chosen = thinned(
            np.flatnonzero(block.valid), VECTORS * (4 if len(block.values) == 1 else 1)
        )
        seen = Averaged(width, noise.grain)(block.with_values(noise.levelled(block.values)))
        x = seen.flat[:, chosen].astype(float)
        if distinct(x, count) < count:
            x, chosen = block.pixels.astype(float), np.flatnonzero(block.valid)
        samples = Samples.of(x)
        problem = Problem.of(samples, Gaussian, count, options.method, "tied")
        fit = rough_fit(problem, count, options.seed)
        shares, parted = fit.density.posteriors(x), _parted(fit.density.components, x)
        if not parted and options.method == "em":
            scaled = x / x.std(axis=1, keepdims=True).clip(1e-300)
            if len(groups := divisive_partition(scaled, count)) == count:
                cut = k_means(Samples.of(scaled), groups, 100, 1e-5)
                gap = pdist(cut @ scaled.T / cut.sum(axis=1)[:, None]).min()
                left = noise.share * remaining(width, noise.grain, block.ratios)
                if gap > BEYOND_NOISE * np.sqrt(left):
                    shares, fit = cut, replace(fit, density=problem.maximise(cut))
        return cls(block, noise, width, chosen, x, fit, shares, parted)

    def agreement(self, labels: np.ndarray) -> float:
        """The share of pixels that other class indices (N,) put together as these do."""
        shared = np.zeros((len(self.shares),) * 2)
        np.add.at(shared, (self.shares.argmax(axis=0), labels), 1 / len(labels))
        return float(shared[linear_sum_assignment(shared, maximize=True)].sum())

    def unsure(self) -> Decision:
        """Whether these are in doubt. A continuum is cut once more, from another start."""
        if self.parted:
            return unsure()
        scaled = Samples.of(self.x / self.x.std(axis=1, keepdims=True).clip(1e-300))
        other = k_means(
            scaled, next(partitions(scaled, len(self.shares), np.random.default_rng(0)))
        )
        agreement = self.agreement(other.argmax(axis=0)) if len(self.x) > 1 else 1
        return unsure(self.noise.share < ALL_NOISE, agreement)

    def textured(self) -> bool:
        """Whether noisy classes vary within themselves, as the surfaces in a photograph do.

        Their colours then lie along thin lines that single pixels are too noisy to show, and the
        mixture had better describe averaged pixels.
        """
        spreads = np.diag(self.fit.density.components.covariances[0])
        within = np.mean(spreads / self.x.var(axis=1).clip(1e-300))
        left = self.noise.share * remaining(self.width, self.noise.grain, self.block.ratios)
        varied = within > TEXTURE * left / (1 - self.noise.share + left)
        return bool(varied and self.width and len(self.x) > 1)


def find_clusters(block: Block, noise: Noise, count: int, options: Options) -> Clusters:
    """The clusters of the bulk, unless debris or the pixels as they are make clearer ones."""
    if (noise.share > MOSTLY_NOISE or any(noise.grain)) and count > 1:
        # What passed for noise may be classes that are as fine as a grain of speckle.
        raw = Clusters.of(block, Noise(), 0.0, count, options)
        alone = (block.with_values(one[None]) for one in block.values[:CONTRASTS])
        if raw.parted or any(Levels.of(one, Noise(), count).separation() > APART for one in alone):
            return raw
    width, (bulk, debris) = noise.width(block.ratios), without_debris(block, noise)
    whole = Clusters.of(block, noise, width, count, options)
    if not debris or distinct(bulk.pixels, count) < count:
        return whole
    found = Clusters.of(bulk, noise, width, count, options)
    if (
        not found.parted
        and count == 2
        and not Levels.of(channel_mean(bulk), noise, 2).differ
        and (spots := with_spots(channel_mean(block), 2))
    ):
        shares = spots.labels(whole.chosen) == np.arange(2)[:, None]
        return replace(whole, noise=Noise(), width=0.0, shares=shares.astype(float), parted=True)
    wider, own = (
        np.linalg.slogdet(one.fit.density.components.covariances[0])[1] for one in (whole, found)
    )
    return whole if whole.parted and wider - own < MERGED else found


def leading_channel(clusters: Clusters) -> int | None:
    """A channel that shows all the classes by itself, where the rest would lead a fit astray.

    That is so of a T1 scan with FLAIR: the likeliest clusters follow lesions and blends.
    """
    block, count = clusters.block, len(clusters.fit.density.weights)
    if count == 1 or len(block.values) > CONTRASTS:
        return None
    alone = (without_debris(block.with_values(one[None]), Noise())[0] for one in block.values)
    singles = [
        Levels.of(one, Noise(grain=clusters.noise.grain), count, clusters.width) for one in alone
    ]
    lead = int(np.argmax([single.information() for single in singles]))
    labels = singles[lead].thresholds.labels(clusters.x[lead])
    agreement = clusters.agreement(labels)
    same = agreement > (0.8 if clusters.parted else 0.97)
    clear = singles[lead].differ and singles[lead].separation() > LEADING
    if same or not clear or len(np.unique(labels)) < count:
        return None
    sizes = np.bincount(labels) / len(labels), clusters.shares.mean(axis=1)
    if clusters.parted:  # They are real, but may have merged two large classes for a small one.
        return lead if entr(sizes[0]).sum() > entr(sizes[1]).sum() else None
    problem = Problem.of(Samples.of(clusters.x), Gaussian, count, "em", "tied")
    led = problem.maximise((labels == np.arange(count)[:, None]).astype(float))
    gain = problem.expect(clusters.fit.density)[1] - problem.expect(led)[1]
    return lead if gain < OWN_STRUCTURE else None


def channel_mean(block: Block) -> Block:
    return block.with_values(block.values.mean(axis=0, keepdims=True))


def _parted(components: Components, x: np.ndarray) -> bool:
    """Whether a valley lies between each class and the nearest, among the samples (D, N)."""
    root = np.linalg.cholesky(components.covariances[0])
    means, x = (np.linalg.solve(root, one) for one in (components.means.T, x))
    distances = squareform(pdist(means.T)) + np.diag(np.full(means.shape[1], np.inf))
    labels = nearest(x, means.T)
    for k, other in enumerate(distances.argmin(axis=1) if len(distances) > 1 else ()):
        line = means[:, other] - means[:, k]
        along = line @ (x[:, labels[k] | labels[other]] - means[:, [k]]) / (line @ line + 1e-300)
        counts = np.histogram(along, 5, (-0.125, 1.125))[0]
        if counts[1:-1].min() + 2 * np.sqrt(counts[1:-1].min()) >= VALLEY * counts[[0, -1]].min():
            return False
    return True
