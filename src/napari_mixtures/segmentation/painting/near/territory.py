"""Which of a scene's cells each class's strokes claim.

A random walk from the strokes gives distances that stop at edges. Mixtures of colours are fitted
to what each class holds, a cut that weighs both redraws the borders, and that is repeated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ....data.spread import evenly
from ....engine.kernels import softmax
from ....mixture.density import Density
from ....mixture.families import Components
from ..class_mixtures import fit_class
from .scene import Scene

EVIDENCE = 5.0
"""The most log-odds that a pixel's colour counts for."""
FLOOR = 0.001
"""Added to each component's variance, as a share of the image's."""
DOUBT, TRUST = 0.55, 0.8
"""How well colours must tell the strokes apart for distance to lead, and for colour to. In
ultrasound they do not, since a shadow looks like a lumen; in a photograph they do."""
MINOR = 0.2
"""The weight of whichever does not lead."""
FAR = 0.01
"""No cell is held to be further from a class than this chance of walking to it."""
BORDER, FLAT = 1.2, 0.12
"""A border between two cells costs BORDER · (exp(-contrast / 2) + FLAT)."""
ROUNDS, CUT_STEPS = 4, 30
UNSURE, GROWTH = 0.7, 100
"""The first fit leaves out this share of what a class's walk wins, which is wrong far from the
strokes. It takes at most this many cells for each painted one, so that a dot works."""
TYPICAL = 0.05
"""A colour is typical of a stroke if it is likelier than this share of the stroke's own."""
OWN = 100
"""How many painted pixels join each fit."""


@dataclass(frozen=True, eq=False)
class Appearance:
    """Each class's mixture of colours, and the `weight` that those deserve."""

    classes: Sequence[Density]
    weight: float = 1.0

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """(K, N), for colours (C, N)."""
        return np.stack([one.log_mixture(x) for one in self.classes])

    def evidence(self, x: np.ndarray) -> np.ndarray:
        """(K, N): weighted log-likelihoods, less the best class's."""
        out = self.log_likelihoods(x)
        out -= out.max(axis=0)
        return np.maximum(out, -EVIDENCE, out=out) * np.float32(self.weight)


def appearance_of(samples: Sequence[np.ndarray], family: type[Components]) -> Appearance:
    """From each class's painted colours (C, N), weighted by how well they tell those apart."""
    appearance = Appearance([_fit(x, family) for x in samples])
    hits = [
        softmax(appearance.evidence(x), np.ones(x.shape[1], bool))[k].mean()
        for k, x in enumerate(samples)
    ]
    separation = (np.mean(hits) * len(hits) - 1) / (len(hits) - 1)
    return Appearance(appearance.classes, float(np.interp(separation, (DOUBT, TRUST), (MINOR, 1))))


def claim(
    scene: Scene,
    seeds: np.ndarray,
    samples: Sequence[np.ndarray],
    appearance: Appearance,
    strength: float,
) -> tuple[np.ndarray, np.ndarray, Appearance]:
    """Each cell's class index, how doubtful that is from 0 to 1, and the looks of the claims.

    `seeds` (K, cells) are the painted cells, `samples` the painted colours and `appearance` theirs.
    `strength` scales the cost of a border.
    """
    family, weight = type(appearance.classes[0].components), appearance.weight
    chance = scene.paths.walk(seeds)
    distance = -(1 + MINOR - weight) * np.log(np.maximum(chance, FAR)) - 1e3 * seeds
    graph = scene.borders
    borders = BORDER * (np.exp(-graph.contrast / 2) + FLAT) / graph.length
    borders *= strength * 4 / max(graph.axes, 2) ** 2
    shares, labels = chance, chance.argmax(axis=0)
    foreign = _foreign(scene.colours, samples, appearance)
    for step in range(ROUNDS):
        fits = []
        for k, own in enumerate(samples):
            won = np.flatnonzero(labels == k)
            if step == 0 and len(won):
                unsure = max(UNSURE, 1 - GROWTH * seeds[k].sum() / len(won))
                won = won[chance[k, won] >= np.quantile(chance[k, won], unsure)]
            won = won[~foreign[k, won]]
            fits.append(_fit(np.c_[scene.colours[:, evenly(won)], evenly(own, OWN)], family))
        appearance = Appearance(fits, weight)
        cost = distance - appearance.evidence(scene.colours)
        shares = graph.cut(cost, borders, shares, CUT_STEPS)
        labels = _attached(shares + 1e-3 * chance, seeds, scene.inside)
    alone = softmax(-cost, np.ones(len(labels), bool))
    return labels, 1 - alone[labels, np.arange(len(labels))], appearance


def _fit(x: np.ndarray, family: type[Components]) -> Density:
    return fit_class(x, family, np.full(len(x), FLOOR))


def _foreign(
    colours: np.ndarray, samples: Sequence[np.ndarray], appearance: Appearance
) -> np.ndarray:
    """(K, cells): colours that are typical of another class's strokes, and unlike a class's own.

    A walk that leaks into them must not teach the class that they are its own.
    """
    likelihoods = appearance.log_likelihoods(colours)
    least = [np.quantile(appearance.log_likelihoods(x)[k], TYPICAL) for k, x in enumerate(samples)]
    typical = np.where(least < likelihoods.T, likelihoods.T, -np.inf).max(axis=1)
    return likelihoods < typical - EVIDENCE


def _attached(scores: np.ndarray, seeds: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The best class of each cell, but a region that holds no stroke goes to its next best."""
    labels = np.full(inside.shape, -1)
    labels[inside] = scores.argmax(axis=0)
    for k, own in enumerate(seeds):
        regions = ndimage.label(labels == k, np.ones((3, 3, 3)))[0][inside]
        scores[k, (regions > 0) & ~np.isin(regions, regions[own])] = -1
    return scores.argmax(axis=0)
