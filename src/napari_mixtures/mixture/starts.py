"""Initialise EM. It finds only a local optimum, so several starts are tried and the best is kept.

A partition is an array (K, N) that shares each sample's weight among K groups.

References
----------
.. [1] Biernacki, Celeux and Govaert (2003). Choosing starting values for the EM algorithm for
   getting the highest likelihood in multivariate Gaussian mixture models.
.. [2] Arthur and Vassilvitskii (2007). k-means++: the advantages of careful seeding.
.. [3] Boley (1998). Principal direction divisive partitioning.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from .density import Density
from .em import Fit, Problem
from .samples import Samples, count_distinct

COARSE_BINS = 512
"""Bins of the histogram on which one channel's starts are compared."""
FINE_BINS = 4096
"""Up to this many distinct samples an iteration is cheap, so the tolerance can be tight."""


@dataclass(frozen=True)
class MultistartTuning:
    """How much work is spent on starts. The values are tuned to find a class of 1%."""

    starts: int = 8
    trial_iterations: int = 15
    """EM iterations that each start gets before the best is chosen."""
    trial_samples: int = 3000
    """Samples of several channels on which the starts are compared."""


TUNING = MultistartTuning()


def multistart_fit(
    problem: Problem, n_components: int, seed: int, start: Density | None = None
) -> Fit:
    """Run each start briefly on a reduced set of the samples, and continue the best there.

    A given `start` replaces the seeded ones. Pass the result to `converge` to use every sample.
    """
    rng = np.random.default_rng(seed)
    samples = problem.samples
    univariate = len(samples.x) == 1
    if univariate:
        reduced = samples.binned(COARSE_BINS)
    else:
        reduced = samples.subsample(TUNING.trial_samples, rng)
    if count_distinct(reduced.x, n_components) < n_components:
        reduced = samples
    coarse = problem.with_samples(reduced)
    partitions: Iterable[np.ndarray] = seeded_partitions(reduced, n_components, rng)
    if start is not None:
        partitions = [start.posteriors(reduced.x) * reduced.weights]
    return _resume(coarse, _best_trial(coarse, partitions, samples), 1e-6 if univariate else 1e-5)


def converge(problem: Problem, fit: Fit, tolerance: float = 1e-6) -> Fit:
    """Continue a fit on all the samples. The `tolerance` applies only if they are many."""
    samples = problem.samples
    if len(samples.x) == 1 and len(samples) > FINE_BINS:
        # Overlapping classes take hundreds of iterations, which cost little on a histogram.
        fit = _resume(problem.with_samples(samples.binned(FINE_BINS // 2)), fit, 1e-9)
    return _resume(problem, fit, 1e-10 if len(samples) <= FINE_BINS else tolerance)


def incremental_fits(problem: Problem, max_components: int, seed: int) -> Iterator[Density]:
    """Yield mixtures of 1, 2, ..., `max_components` components for one channel.

    Each is started from the previous one with a component split in two, and also from k-means.
    With many components, fresh starts alone often end in a worse optimum.
    """
    coarse = problem.with_samples(problem.samples.binned(COARSE_BINS))
    samples = coarse.samples
    rng = np.random.default_rng(seed)
    partitions = [samples.weights[None]]
    for count in range(1, max_components + 1):
        density = coarse.solve(_best_trial(coarse, partitions, samples).density, 1e-6).density
        yield density
        counts = coarse.expect(density)[0]
        quantiles = (np.cumsum(counts, axis=1) - counts / 2) / counts.sum(axis=1)[:, None]
        partitions = [_split(counts, k, quantile) for k, quantile in enumerate(quantiles)]
        # Also split off a tenth of the darkest component, or of the brightest, from its outer end.
        order = np.argsort(density.components.means[:, 0])
        partitions.append(_split(counts, order[0], (1 - quantiles[order[0]]) ** 9))
        partitions.append(_split(counts, order[-1], quantiles[order[-1]] ** 9))
        partitions.append(next(seeded_partitions(samples, count + 1, rng)))


def seeded_partitions(
    samples: Samples, n_groups: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield different random partitions (K, N) of the samples' weights.

    Half are refined by k-means, which finds the large classes. The others keep their widely spaced
    seeds, which finds a small class that k-means would give up in order to split a large one.
    """
    scaled = samples.x / np.where(samples.deviations > 0, samples.deviations, 1)[:, None]
    seen_sizes = set()
    for start in range(TUNING.starts if n_groups > 1 else 1):
        refine = start % 2 == 0
        seeds = k_means_plus_plus(scaled, samples.weights, n_groups, rng, power=1 if refine else 2)
        partition = assign_nearest(scaled, scaled[:, seeds].T) * samples.weights
        if refine:
            partition = k_means(samples, partition)
        sizes = tuple(np.sort(partition.sum(axis=1)))
        if sizes not in seen_sizes:
            seen_sizes.add(sizes)
            yield partition


def k_means(
    samples: Samples, partition: np.ndarray, max_iterations: int = 10, tolerance: float = 1e-3
) -> np.ndarray:
    """Return the partition (K, N) that Lloyd's algorithm reaches from the given one.

    It stops once the sum of squares changes by less than the fraction `tolerance`, or before a
    group would be left empty.
    """
    weights, groups, previous = samples.weights, np.arange(len(partition))[:, None], np.inf
    x = samples.x - (samples.x @ weights / weights.sum())[:, None]
    total = np.square(x).sum(axis=0) @ weights
    for _ in range(max_iterations + 1):
        centres = partition @ x.T / partition.sum(axis=1, keepdims=True).clip(1e-300)
        gains = 2 * centres @ x - np.square(centres).sum(axis=1, keepdims=True)
        moved, squares = (gains.argmax(axis=0) == groups) * weights, total - gains.max(0) @ weights
        if not moved.any(axis=1).all():
            break
        partition = moved
        if previous - squares <= tolerance * squares:
            break
        previous = squares
    return partition


def k_means_plus_plus(
    x: np.ndarray, weights: np.ndarray, n_seeds: int, rng: np.random.Generator, power: float = 1
) -> list[int]:
    """Draw the indices of seeds among samples `x` (D, N) with `weights` (N,).

    A sample's probability is in proportion to its weight, times its squared distance from the
    nearest seed raised to the `power`.
    """
    odds = weights
    distances = np.full(len(weights), np.inf)
    seeds = []
    for _ in range(n_seeds):
        cumulative = np.cumsum(odds)
        seed = min(int(np.searchsorted(cumulative, rng.random() * cumulative[-1])), len(odds) - 1)
        seeds.append(seed)
        distances = np.minimum(distances, np.square(x - x[:, [seed]]).sum(axis=0))
        odds = weights * distances**power
    return seeds


def assign_nearest(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """A boolean array (K, N) that marks which centre (K, D) is nearest each sample (D, N)."""
    distances = np.stack([np.square(x - centre[:, None]).sum(axis=0) for centre in centres])
    return distances.argmin(axis=0) == np.arange(len(centres))[:, None]


def divisive_partition(x: np.ndarray, max_groups: int) -> np.ndarray:
    """Partition samples (D, N) by cutting the widest group across its principal axis, repeatedly.

    It is deterministic. Returns zeros and ones (K, N), where K is below `max_groups` only if every
    group's sum of squared deviations has fallen below 1.
    """

    def group(members: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        centred = x.take(members, axis=1).astype(float, copy=False)
        centred -= centred.sum(axis=1, keepdims=True) / len(members)
        return np.vdot(centred, centred), members, centred

    groups = [group(np.arange(x.shape[1]))]
    while len(groups) < max_groups:
        widest = max(range(len(groups)), key=lambda index: groups[index][0])
        if groups[widest][0] < 1:
            break
        _, members, centred = groups.pop(widest)
        axis = np.linalg.eigh(centred @ centred.T)[1][:, -1] if len(x) > 1 else np.ones(1)
        side = axis @ centred > 0
        groups += [group(members[side]), group(members[~side])]
    partition = np.zeros((len(groups), x.shape[1]))
    for row, (_, members, _) in zip(partition, groups, strict=True):
        row[members] = 1
    return partition


def _best_trial(problem: Problem, partitions: Iterable[np.ndarray], all_samples: Samples) -> Fit:
    """Run a few iterations from each partition, and return the fit with the best objective.

    A component on a handful of `all_samples` can be arbitrarily narrow, and so arbitrarily likely.
    A fit that has one ranks last.
    """
    n_samples = all_samples.weights.sum() / all_samples.weights.min()
    sign = -1 if problem.method == "kmeans" else 1

    def rank(fit: Fit) -> tuple[bool, float]:
        is_supported = fit.density.weights.min() * n_samples >= 2 * len(all_samples.x) + 3
        return bool(is_supported), sign * fit.trace[-1]

    starts = map(problem.maximise, partitions)
    return max((problem.solve(start, 1e-5, TUNING.trial_iterations) for start in starts), key=rank)


def _split(partition: np.ndarray, k: int, fractions: np.ndarray) -> np.ndarray:
    """Return a partition (K + 1, N) whose last group takes these `fractions` (N,) of group k."""
    others = np.delete(partition, k, axis=0)
    return np.vstack([others, partition[k] * (1 - fractions), partition[k] * fractions])


def _resume(problem: Problem, fit: Fit, tolerance: float) -> Fit:
    """Run more iterations. The trace continues if the samples are the same, and else restarts."""
    resumed = problem.solve(fit.density, tolerance if problem.method == "em" else 1e-13)
    earlier = fit.trace[:-1] if fit.trace[-1:] == resumed.trace[:1] else ()
    return Fit(resumed.density, earlier + resumed.trace, resumed.converged)
