"""Where EM starts. It only climbs, so several starts are tried and the best is kept."""

from collections.abc import Iterable, Iterator

import numpy as np

from .density import Density
from .em import Fit, Problem
from .families import Gaussian
from .samples import Samples, distinct

STARTS = 8
TRIAL_ROUNDS = 15
COARSE_BINS = 512
COARSE_DRAW = 3000
CHEAP = 4096
"""Up to this many different samples, a round costs so little that the tolerance can be tight."""


def rough_fit(problem: Problem, components: int, seed: int, like: Density | None = None) -> Fit:
    """Try each start briefly on a coarse copy of the samples, and go on with the most promising.

    If these samples already have a fit that this should be `like`, that is the one start.
    """
    rng = np.random.default_rng(seed)
    samples = problem.samples
    grey = len(samples.x) == 1
    coarse = samples.binned(COARSE_BINS) if grey else samples.drawn(COARSE_DRAW, rng)
    rough = problem.with_samples(
        coarse if distinct(coarse.x, components) == components else samples
    )
    starts: Iterable[np.ndarray] = partitions(rough.samples, components, rng)
    if like is not None:
        starts = [like.posteriors(rough.samples.x) * rough.samples.weights]
    trials = [rough.solve(rough.maximise(shares), 1e-5, TRIAL_ROUNDS) for shares in starts]
    sign = -1 if problem.method == "kmeans" else 1
    best = max(trials, key=lambda fit: (_supported(fit.density, samples), sign * fit.trace[-1]))
    return _continued(rough, best, 1e-6 if grey else 1e-5)


def finish(problem: Problem, fit: Fit, tolerance: float = 1e-6) -> Fit:
    """Take a fit to convergence on all the samples; to this `tolerance` if they are many."""
    samples = problem.samples
    if len(samples.x) == 1 and len(samples) > CHEAP:
        # Overlapping classes take hundreds of rounds, which cost little on a histogram.
        fit = _continued(problem.with_samples(samples.binned(CHEAP // 2)), fit, 1e-9)
    return _continued(problem, fit, 1e-10 if len(samples) <= CHEAP else tolerance)


def incremental_fits(problem: Problem, most: int, seed: int) -> Iterator[Density]:
    """Mixtures of 1, 2, ... `most` components for one channel.

    Each starts from the last with one component split, since fresh starts often end in a worse
    optimum once there are many components, and also from k-means.
    """
    rough = problem.with_samples(problem.samples.binned(COARSE_BINS))
    samples, rng = rough.samples, np.random.default_rng(seed)
    starts = [samples.weights[None]]
    for count in range(1, most + 1):
        trials = (rough.solve(rough.maximise(one), 1e-5, TRIAL_ROUNDS) for one in starts)
        best = max(trials, key=lambda fit: (_supported(fit.density, samples), fit.trace[-1]))
        density = rough.solve(best.density, 1e-6).density
        yield density
        shares = rough.expect(density)[0]
        ranks = (np.cumsum(shares, axis=1) - shares / 2) / shares.sum(axis=1)[:, None]
        starts = [_split(shares, k, rank) for k, rank in enumerate(ranks)]
        # Or the darkest or brightest tenth leaves the component that it is in.
        order = np.argsort(density.components.means[:, 0])
        for k, rank in ((order[0], 1 - ranks[order[0]]), (order[-1], ranks[order[-1]])):
            starts.append(_split(shares, k, rank**9))
        starts.append(next(partitions(samples, count + 1, rng)))


def _split(shares: np.ndarray, k: int, moved: np.ndarray) -> np.ndarray:
    """One more row of shares, which takes this part of each of component k's."""
    return np.vstack([np.delete(shares, k, axis=0), shares[k] * (1 - moved), shares[k] * moved])


def _continued(problem: Problem, fit: Fit, tolerance: float) -> Fit:
    """More rounds. The trace goes on if the samples are the same, and starts anew if not."""
    more = problem.solve(fit.density, tolerance if problem.method == "em" else 1e-13)
    before = fit.trace[:-1] if fit.trace[-1:] == more.trace[:1] else ()
    return Fit(more.density, before + more.trace, more.converged)


def partitions(samples: Samples, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Different ways to share the samples' weights among `count` groups, each (K, N).

    k-means finds the large classes. Seeds that are left where they fall, far from one another,
    find the small ones, which k-means would give up in order to split a large one.
    """
    scaled = samples.x / np.where(samples.deviations > 0, samples.deviations, 1)[:, None]
    seen = set()
    for start in range(STARTS if count > 1 else 1):
        settle = start % 2 == 0
        seeds = spread_seeds(scaled, samples.weights, count, rng, power=1 if settle else 2)
        shares = nearest(scaled, scaled[:, seeds].T) * samples.weights
        if settle:
            shares = k_means(samples, shares)
        key = tuple(np.sort(shares.sum(axis=1)))
        if key not in seen:
            seen.add(key)
            yield shares


def k_means(
    samples: Samples, shares: np.ndarray, rounds: int = 10, tolerance: float = 1e-3
) -> np.ndarray:
    """The partition that k-means reaches from another."""
    problem = Problem.of(samples, Gaussian, len(shares), "kmeans")
    return problem.expect(problem.solve(problem.maximise(shares), tolerance, rounds).density)[0]


def spread_seeds(
    x: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator, power: float = 1
) -> list[int]:
    """k-means++: each seed is drawn in proportion to its squared distance, raised to `power`."""
    odds, distances, seeds = weights, np.full(len(weights), np.inf), []
    for _ in range(count):
        cumulative = np.cumsum(odds)
        seed = min(int(np.searchsorted(cumulative, rng.random() * cumulative[-1])), len(odds) - 1)
        seeds.append(seed)
        distances = np.minimum(distances, np.square(x - x[:, [seed]]).sum(axis=0))
        odds = weights * distances**power
    return seeds


def nearest(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(K, N), true where a centre (K, D) is the sample's nearest."""
    distances = np.stack([np.square(x - centre[:, None]).sum(axis=0) for centre in centres])
    return distances.argmin(axis=0) == np.arange(len(centres))[:, None]


def _supported(density: Density, samples: Samples) -> bool:
    """A component on a handful of samples can be as narrow, and so as likely, as it pleases."""
    count = samples.weights.sum() / samples.weights.min()
    return bool(density.weights.min() * count >= 2 * len(samples.x) + 3)


def divisive_partition(x: np.ndarray, most: int) -> np.ndarray:
    """Shares (K, N), from halving the widest group along its main axis until there are enough."""
    groups, scatters = [np.arange(x.shape[1])], [x.var(axis=1).sum() * x.shape[1]]
    while len(groups) < most and max(scatters) >= 1:
        widest = int(np.argmax(scatters))
        group, _ = groups.pop(widest), scatters.pop(widest)
        centred = x[:, group] - x[:, group].mean(axis=1, keepdims=True)
        side = np.linalg.eigh(centred @ centred.T)[1][:, -1] @ centred > 0
        for half in (group[side], group[~side]):
            groups.append(half)
            scatters.append(x[:, half].var(axis=1).sum() * len(half))
    return np.array([np.bincount(group, minlength=x.shape[1]) for group in groups], float)
