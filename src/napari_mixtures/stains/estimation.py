"""Estimate a slide's white level and stain vectors from a sample of its pixels.

Each estimate is blended with a default, by a weight that rises smoothly with the evidence for it.
So a slide without bare glass, or without one of its stains, gets the default for that alone.

References
----------
Macenko, M. et al. (2009). A method for normalizing histology slides for quantitative analysis.
IEEE International Symposium on Biomedical Imaging, 1107-1110.
"""

from dataclasses import dataclass

import numpy as np

from .vectors import optical_density, unit_length

FULL_SCALES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
"""The greatest value of floating-point images, and of cameras with 8 to 16 bits."""


@dataclass(frozen=True)
class StainTuning:
    """The tuned values of the estimates. A pair is the range over which a weight changes."""

    binning: int = 3
    """In pixels. Squares of this side are averaged first, so that noise and the coarse colour of
    JPEG do not widen the range of hues."""
    overshoot: float = 1.1
    """A ratio. Noise and resampling take floating-point values up to this far beyond full scale."""
    brightest: float = 0.999
    """The quantile of brightness that stands for the brightest pixel, past any hot ones."""
    glass_depth: float = 0.015
    """In optical density. Glass lies within this of the brightest pixel: 8 levels of 240."""
    glass_share: tuple[float, float] = (0.01, 0.03)
    """The share of pixels within `glass_depth`. Two H&E fields without glass have 0.2 and 1.1%."""
    glass_tint: tuple[float, float] = (0.08, 0.16)
    """In optical density, between channels. A lamp that is not balanced gives the first, and an
    even field of pale eosin the second."""
    min_density: float = 0.15
    """The length in optical density below which a pixel has no reliable hue. Macenko's beta."""
    max_density: float = 2.0
    """In optical density. A channel beyond this has under 3 levels of 255, and so no hue."""
    extreme: float = 0.01
    """The share of stained pixels whose hue lies beyond each vector. Macenko's alpha."""
    stained_pixels: tuple[float, float] = (100, 500)
    """In binned pixels. With these, one and five pixels lie beyond each vector."""
    separation: tuple[float, float] = (8, 16)
    """In degrees between the two vectors. Eight H&E sections span 17 to 29."""
    deviation: tuple[tuple[str, float], ...] = (("haematoxylin", 12), ("eosin", 33), ("DAB", 12))
    """In degrees from the published vector. An estimate loses its weight between this and 12 more,
    as a mixture or another pigment. On those sections, eosin lies 20 to 30 from its vector."""
    deviation_ramp: float = 12
    """In degrees. See `deviation`."""


TUNING = StainTuning()


def full_scale(rgb: np.ndarray, dtype: np.dtype) -> float:
    """The greatest value that the camera could give, from pixels (3, N) of an image of `dtype`.

    Only 8-bit types say it: 16-bit files often hold 12 bits, and floats run to 1 or to 255.
    """
    if dtype == np.uint8:
        return 255.0
    brightest = float(np.quantile(rgb.max(axis=0), TUNING.brightest))
    return next((top for top in FULL_SCALES if brightest <= top * TUNING.overshoot), brightest)


def estimate_white(rgb: np.ndarray, default: float) -> np.ndarray:
    """The red, green and blue of bare glass among pixels (3, N), or `default` where there is none.

    Glass is the brightest thing on a slide, many pixels share its value, and it is nearly grey.
    """
    densities = optical_density(rgb, np.full(3, default))
    darkness = densities.mean(axis=0)
    is_glass = darkness <= np.quantile(darkness, 1 - TUNING.brightest) + TUNING.glass_depth
    glass = np.median(densities[:, is_glass], axis=1).astype(float)
    weight = _ramp(is_glass.mean(), TUNING.glass_share)
    weight *= 1 - _ramp(np.ptp(glass), TUNING.glass_tint)
    weight *= glass.max() < TUNING.max_density  # A black field is no glass.
    return default * 10 ** -(weight * glass)


def stained_densities(rgb: np.ndarray, white: np.ndarray) -> np.ndarray:
    """The optical densities (M, 3) of those pixels (3, N) that have a reliable hue."""
    densities = optical_density(rgb, white).T.astype(float)
    is_stained = np.linalg.norm(densities, axis=1) > TUNING.min_density
    return densities[is_stained & (densities.max(axis=1) < TUNING.max_density)]


def estimate_vectors(
    densities: np.ndarray, stains: tuple[str, ...], published: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Blend the vectors of Macenko's method with the published ones.

    Parameters
    ----------
    densities : ndarray of shape (M, 3)
        From `stained_densities`.
    stains : tuple of str
        The two stains' names.
    published : ndarray of shape (2, 3)
        Their published unit vectors.

    Returns
    -------
    vectors : ndarray of shape (2, 3)
        Of unit length.
    weights : ndarray of shape (2,)
        The weight of the slide's own estimate in each, from 0 to 1.
    """
    support = _ramp(len(densities), TUNING.stained_pixels)
    if not support:
        return published, np.zeros(2)
    extremes = _extreme_hues(densities)
    if (extremes[0] - extremes[1]) @ (published[0] - published[1]) < 0:
        extremes = extremes[::-1]
    deviations = _degrees(extremes, published)
    allowed = np.array([dict(TUNING.deviation)[stain] for stain in stains])
    plausible = 1 - _ramp(deviations - allowed, (0, TUNING.deviation_ramp))
    # Where both extremes are one hue, that is a stain's only if it is much nearer to that stain.
    margins = np.maximum(_degrees(*extremes), deviations[::-1] - deviations)
    weights = support * plausible * _ramp(margins, TUNING.separation)
    return unit_length(published + weights[:, None] * (extremes - published)), weights


def _extreme_hues(densities: np.ndarray) -> np.ndarray:
    """The unit vectors (2, 3) at the extreme angles of `densities` (M, 3) in their main plane.

    A narrow range of angles is noise around one hue, so both are then drawn to its mean.
    """
    _, across, along = np.linalg.eigh(densities.T @ densities)[1].T
    along = along * np.sign(along.sum())
    angles = np.arctan2(densities @ across, densities @ along)
    ends = np.quantile(angles, [TUNING.extreme, 1 - TUNING.extreme])
    ends *= _ramp(np.degrees(np.ptp(ends)), (0, TUNING.separation[0]))
    return np.outer(np.cos(ends), along) + np.outer(np.sin(ends), across)


def _degrees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The angles between unit vectors (..., 3)."""
    return np.degrees(np.arccos(np.clip((first * second).sum(axis=-1), -1, 1)))


def _ramp(value: float | np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """0 up to the first of the `ends`, 1 from the second, and linear between them."""
    return np.asarray(np.interp(value, ends, (0, 1)))
