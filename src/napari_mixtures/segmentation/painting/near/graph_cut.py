"""Labelling the cells of a coarse image from seeds, by an iterated graph cut.

A random walker gives each cell a distance from each class's seeds, and the first labels. Then, as
in GrabCut, two steps alternate: a colour mixture is fitted to each class's cells, and a graph cut
relabels the cells by colour, distance and edge contrast. A region without a seed is relabelled.

Array shapes use K for classes, C for channels and N for cells or pixels.

References
----------
.. [1] Rother, Kolmogorov and Blake (2004). GrabCut: interactive foreground extraction using
   iterated graph cuts.
.. [2] Grady (2006). Random walks for image segmentation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ....data.spread import strided_subsample
from ....engine.kernels import softmax
from ....mixture.density import Density
from ....mixture.families import Components
from ..class_mixtures import fit_class_mixture
from .coarse_image import CoarseImage


@dataclass(frozen=True)
class GraphCutTuning:
    """Values chosen empirically, on photographs and ultrasound images with known outlines."""

    max_log_odds: float = 5.0
    """The cap on the log-odds that a cell's colour gives."""
    variance_floor: float = 0.001
    """Added to each component's variances, as a fraction of the image's variance."""
    separation_range: tuple[float, float] = (0.55, 0.8)
    """The separation of the strokes by colour, from 0 (chance) to 1, over which the weight of
    colour rises to 1. It is low in ultrasound, where a shadow looks like a lumen."""
    min_weight: float = 0.25
    """The least weight of colour, and of distance. As one weight rises, the other falls."""
    min_walk_probability: float = 0.01
    """Distance is -log of the random walker's probability, which is first raised to this."""
    rim_conductance: float = 0.1
    """The conductance from each cell on the image's rim to a sink that stands for the surround.
    Without it, first strokes on fetal heads lose 0.10 of Dice overlap."""
    rim_power: float = 4.0
    """The classes share that sink by this power of their mean probability on the rim."""
    border_cost: float = 1.2
    """Cutting an edge costs `border_cost` · (exp(-contrast / 2) + `border_floor`), in log-odds."""
    border_floor: float = 0.12
    """The relative cost of cutting along the strongest edge."""
    iterations: int = 3
    """How many times the mixtures are fitted and the graph is cut."""
    cut_steps: int = 20
    """The number of primal-dual iterations in one cut."""
    discarded_share: float = 0.7
    """The first fit omits this fraction of a class's cells: those the walker is least sure of."""
    cells_per_seed: int = 100
    """The first fit uses at most this many cells for each seed, so that a single dot works."""
    typical_quantile: float = 0.05
    """A colour is typical of a class if it is likelier than this fraction of its painted pixels."""
    painted_samples: int = 100
    """The number of a class's painted pixels that are added to each fit."""


TUNING = GraphCutTuning()


@dataclass(frozen=True, eq=False)
class ColourModel:
    """One colour mixture for each class, and the `weight` from 0 to 1 of their log-odds."""

    classes: Sequence[Density]
    weight: float = 1.0

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """Return each class's log-likelihood (K, N) of the colours `x` (C, N)."""
        return np.stack([density.log_mixture(x) for density in self.classes])

    def log_odds(self, x: np.ndarray) -> np.ndarray:
        """Return weighted, capped log-odds (K, N) against the likeliest class, for `x` (C, N)."""
        out = self.log_likelihoods(x)
        out -= out.max(axis=0)
        return np.maximum(out, -TUNING.max_log_odds, out=out) * np.float32(self.weight)


def fit_colour_model(samples: Sequence[np.ndarray], family: type[Components]) -> ColourModel:
    """Fit a mixture to each class's `samples` (C, N), and weight them by their separation."""
    colour_model = ColourModel([_fit(x, family) for x in samples])
    recalls = [
        softmax(colour_model.log_odds(x), np.ones(x.shape[1], bool))[k].mean()
        for k, x in enumerate(samples)
    ]
    separation = (np.mean(recalls) * len(recalls) - 1) / (len(recalls) - 1)
    weight = np.interp(separation, TUNING.separation_range, (TUNING.min_weight, 1))
    return ColourModel(colour_model.classes, float(weight))


def iterated_graph_cut(
    image: CoarseImage,
    seeds: np.ndarray,
    samples: Sequence[np.ndarray],
    colour_model: ColourModel,
    strength: float,
    prior: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray, ColourModel]:
    """Label the valid cells of a coarse image.

    Parameters
    ----------
    image : CoarseImage
    seeds : ndarray of bool, shape (K, N)
        The cells painted with each class.
    samples : sequence of ndarray
        The colours (C, pixels) painted with each class.
    colour_model : ColourModel
        The mixtures fitted to `samples`.
    strength : float
        The factor on the cost of a border.
    prior : ndarray, shape (K, N), optional
        Further log-odds of each class. Like distance, they count less where colour is reliable.

    Returns
    -------
    labels : ndarray of int, shape (N,)
        Each cell's class index.
    uncertainty : ndarray, shape (N,)
        1 minus the probability of that class, by colour and distance alone.
    colour_model : ColourModel
        The mixtures of the last iteration.
    """
    family, weight = type(colour_model.classes[0].components), colour_model.weight
    walk = _walk(image, seeds)
    distance = -np.log(np.maximum(walk, TUNING.min_walk_probability))
    distance = (1 + TUNING.min_weight - weight) * (distance - prior)
    distance -= 1e3 * seeds  # Seeds keep their class.
    graph = image.cut_graph
    similarity = np.exp(-graph.contrast / 2) + TUNING.border_floor
    edge_costs = TUNING.border_cost * similarity / graph.length
    edge_costs *= strength * 4 / max(graph.axes, 2) ** 2  # A cell has more edges in 3-D.
    relaxed, labels = walk, _best_classes(walk)
    excluded = _typical_of_others(image.colours, samples, colour_model)
    for iteration in range(TUNING.iterations):
        mixtures = []
        for k, painted in enumerate(samples):
            cells = np.flatnonzero(labels == k)
            if iteration == 0 and len(cells):
                kept = TUNING.cells_per_seed * seeds[k].sum() / len(cells)
                discarded = max(TUNING.discarded_share, 1 - kept)
                cells = cells[walk[k, cells] >= np.quantile(walk[k, cells], discarded)]
            cells = cells[~excluded[k, cells]]
            painted = strided_subsample(painted, TUNING.painted_samples)
            mixtures.append(
                _fit(np.c_[image.colours[:, strided_subsample(cells)], painted], family)
            )
        colour_model = ColourModel(mixtures, weight)
        cost = distance - colour_model.log_odds(image.colours)
        relaxed = graph.relaxed_cut(cost, edge_costs, relaxed, TUNING.cut_steps)
        labels = _labels_connected_to_seeds(relaxed + 1e-3 * walk, seeds, image.inside)
    unary = softmax(-cost, np.ones(len(labels), bool))
    return labels, 1 - unary[labels, np.arange(len(labels))], colour_model


def _walk(image: CoarseImage, seeds: np.ndarray) -> np.ndarray:
    """Return the random walker's probability (K, N) of each class, given its `seeds` (K, N).

    A walk may also leave the image at its rim, and then counts for the class that holds most of
    the rim. Without that, a structure leaks through any gap between the background's strokes.
    """
    walk = image.walk_graph.random_walker(seeds, TUNING.rim_conductance * image.rim + 1e-9)
    shares = (walk[:, image.rim].sum(axis=1).clip(1e-9)) ** TUNING.rim_power
    return walk + (1 - walk.sum(axis=0)).clip(0) * (shares / shares.sum())[:, None]


def _fit(x: np.ndarray, family: type[Components]) -> Density:
    return fit_class_mixture(x, family, np.full(len(x), TUNING.variance_floor))


def _typical_of_others(
    colours: np.ndarray, samples: Sequence[np.ndarray], colour_model: ColourModel
) -> np.ndarray:
    """Return where (K, N) a colour is typical of some class and far less likely under class k.

    Those cells are omitted from the fit of class k, so that it does not learn from places into
    which the random walker has leaked.
    """
    likelihoods = colour_model.log_likelihoods(colours)
    thresholds = [
        np.quantile(colour_model.log_likelihoods(x)[k], TUNING.typical_quantile)
        for k, x in enumerate(samples)
    ]
    typical = np.where(np.c_[thresholds] < likelihoods, likelihoods, -np.inf).max(axis=0)
    return likelihoods < typical - TUNING.max_log_odds


def _labels_connected_to_seeds(
    scores: np.ndarray, seeds: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """Return the argmax (N,) of `scores` (K, N), after removing regions that hold no seed.

    A connected region of a class without one of its `seeds` goes to the next best class. `inside`
    (Z, Y, X) marks the N valid cells. `scores` is overwritten.
    """
    members = np.zeros(inside.shape, bool)
    for k, class_seeds in enumerate(seeds):
        # One class at a time, or a region and a hole within it would only swap their classes.
        members[inside] = _best_classes(scores) == k
        grid = members[0] if len(members) == 1 else members  # Labelling is quicker in 2-D.
        regions, count = ndimage.label(grid, np.ones((3,) * grid.ndim))
        regions, is_unseeded = regions.reshape(inside.shape)[inside], np.arange(count + 1) > 0
        is_unseeded[regions[class_seeds]] = False
        scores[k][is_unseeded.take(regions)] = -1 - k
    return _best_classes(scores)


def _best_classes(scores: np.ndarray) -> np.ndarray:
    """Return `scores.argmax(axis=0)` for `scores` (K, N), in a tenth of NumPy's time."""
    is_best, labels = scores == scores.max(axis=0), np.zeros(scores.shape[1], np.uint8)
    for k in reversed(range(len(scores))):
        labels[is_best[k]] = k
    return labels
