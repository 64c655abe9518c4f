"""From the evidence in a frame and its neighbours to two closed borders, and how sure they are."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from .border_network import Evidence
from .paths import closed_path
from .rays import ANGLES, GROWTH, RAYS, SAMPLES

NEIGHBOURS = 2
"""How many frames on either side bear on a frame's borders."""
DRIFT = 2.0
"""In samples: how far a border moves between neighbouring frames, about 5% of its radius."""
UNRELATED = 0.1
"""The chance that the neighbours say nothing of a frame. A clear edge thus always wins."""
STIFFNESS = 0.1
"""What a border pays, in log-probability, for the square of a step between rays, in samples."""
STROKE_COST = 20.0
"""What it pays for each sample by which it ignores a stroke: more than any evidence is worth."""
IMPOSSIBLE = 1e-6
"""The least probability that the network is trusted to give."""
NEAR = 3.0
"""In samples: the probability this near to a path places it between samples."""
OVAL = 2.5
"""In samples: the scale of a vessel's departures from an oval, about 6% of its radius."""
HARMONICS = np.c_[np.ones_like(ANGLES), *(f(k * ANGLES) for k in (1, 2) for f in (np.cos, np.sin))]
"""(rays, 5): an oval's size, its offset from the catheter, and its flattening."""
POSITIONS = np.arange(SAMPLES) + 0.5


def trace_borders(own: Evidence, neighbours: Sequence[Evidence], limits: np.ndarray) -> np.ndarray:
    """(2, rays): the position of the lumen's border, then the vessel's, within their `limits`."""
    chances = own.borders + IMPOSSIBLE
    if neighbours:
        theirs = np.mean([one.borders for one in neighbours], axis=0)
        chances = chances * (ndimage.gaussian_filter1d(theirs, DRIFT) + UNRELATED / SAMPLES)
    chances[1] = _near_an_oval(chances[1] / chances[1].sum(axis=1, keepdims=True))
    borders = np.array([_border(*pair) for pair in zip(chances, limits, strict=True)])
    borders = ndimage.gaussian_filter1d(borders, 0.8, mode="wrap")
    borders = borders.clip(limits[:, 0], limits[:, 1])
    # Where they cross, the vessel gives way, unless a stroke holds it.
    borders[1] = np.minimum(borders.max(axis=0), limits[1, 1])
    borders[0] = borders.min(axis=0)
    return borders


def expected_errors(own: Evidence, borders: np.ndarray) -> np.ndarray:
    """(2,): how far each border's Dice overlap with the true one is likely to fall short of 1."""
    traced, possible = np.exp(2 * GROWTH * borders), np.exp(2 * GROWTH * POSITIONS)
    # An oval can be fitted to a wrong border too, so it takes away only half of the doubt.
    chances = np.array([own.borders[0], (own.borders[1] + _near_an_oval(own.borders[1])) / 2])
    apart = np.sum(chances * np.abs(possible - traced[..., None]), axis=(1, 2))
    return apart / (traced.sum(axis=1) + np.sum(chances * possible, axis=(1, 2)))


def spreads(own: Evidence, borders: np.ndarray) -> np.ndarray:
    """(2, rays): how far the true border is likely to be, as a share of the radius."""
    return GROWTH * np.sum(own.borders * np.abs(POSITIONS - borders[..., None]), axis=-1)


def shadowed(own: Evidence, vessel: np.ndarray) -> np.ndarray:
    """(rays,): whether the tissue just beyond the vessel's border lies behind calcium."""
    beyond = np.minimum(vessel.astype(int) + 4, SAMPLES - 1)
    return own.shadow[np.arange(RAYS), beyond] > 0.5


def medians(chances: np.ndarray) -> np.ndarray:
    """The median position on each ray."""
    sums = np.cumsum(chances, axis=-1)
    return POSITIONS[np.argmax(2 * sums >= sums[..., -1:], axis=-1)]


def _near_an_oval(chances: np.ndarray) -> np.ndarray:
    """Plaque dents the lumen, but pressure keeps the vessel oval. The prior is Student's t with 3
    degrees of freedom, so a clear edge still wins."""
    at = medians(chances)
    radii, spread = np.exp(GROWTH * at), np.sum(chances * np.abs(POSITIONS - at[:, None]), axis=1)
    oval = at
    for _ in range(3):
        weights = 1 / (radii * np.hypot(spread, oval - at).clip(0.1))
        fitted = np.linalg.lstsq(HARMONICS * weights[:, None], radii * weights)[0]
        oval = np.log((HARMONICS @ fitted).clip(1)) / GROWTH
    chances = chances / (1 + ((POSITIONS - oval[:, None]) / OVAL) ** 2 / 3) ** 2
    return chances / chances.sum(axis=1, keepdims=True)


def _border(chances: np.ndarray, limits: np.ndarray) -> np.ndarray:
    least, most = limits[:, :, None]
    scores = np.log(chances) - STROKE_COST * np.abs(POSITIONS - POSITIONS.clip(least, most))
    guide = ndimage.gaussian_filter1d(medians(chances), 2, mode="wrap")
    path = POSITIONS[closed_path(scores, STIFFNESS, guide)]
    weights = chances * np.exp(-0.5 * ((POSITIONS - path[:, None]) / NEAR) ** 2)
    return np.sum(weights * POSITIONS, axis=1) / weights.sum(axis=1)
