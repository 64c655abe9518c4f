"""Find acoustic shadows in an IVUS frame, and tell what casts each.

Sound that is lost on a ray is lost at every greater depth. So a ray is in shadow if its adventitia
is missing, and its echoes do not return farther out, as they do beyond a vein or a branch.

Arrays named `echoes` are (rays, samples), with black at 0, the adventitia at 1 and NaN where
unknown. `borders` are (2, rays): the positions of the lumen's and the vessel's, in samples.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .arcs import DEGREES_PER_RAY, KINDS
from .borders import POSITIONS
from .echogenicity import adventitia_band, between, local_means, ray_means
from .rays import RAYS, SAMPLES

CALCIUM, ATTENUATED, WIRE = (1 + KINDS.index(kind) for kind in ("calcium", "attenuated", "wire"))


@dataclass(frozen=True)
class ShadowParameters:
    """Tuned values of `find_shadows`. All are empirical. Echoes are shares of the adventitia's."""

    edge_transmission: float = 0.5
    """A shadow ends at the rays that pass this share of the echoes."""
    core_transmission: float = 0.3
    """Some ray of a shadow must pass less than this. Uneven tissue does not."""
    reference_quantile: float = 0.8
    """Of the rays at one depth: the echo that is expected there without a shadow."""
    min_reference: float = 0.3
    """The least echo that is expected, so that noise is no evidence of sound."""
    min_return: float = 5.0
    """The least sum of expected echoes, over samples, in which a return of sound can be seen."""
    calcium_echo: float = 0.9
    """The least echo of calcium's leading edge, and of a wire."""
    calcium_margin: float = 0.1
    """How much brighter that edge is than plaque which casts no shadow, or than the adventitia."""
    min_contrast: float = 0.3
    """How much brighter than blood the plaque or the wire that casts a shadow is."""
    min_thickness: float = 10.0
    """In samples, a fifth of the vessel's radius: the thinnest plaque that can absorb the beam."""
    max_wire_degrees: float = 60.0
    """The widest shadow of a guide wire."""
    wire_dimming: float = 0.08
    """How much darker blood is behind a wire whose own echo is hidden by the catheter."""
    onset_share: float = 0.5
    """A shadow begins where the echo has fallen to this share of the leading edge's."""


PARAMETERS = ShadowParameters()


def find_shadows(echoes: np.ndarray, borders: np.ndarray, catheter: float) -> np.ndarray:
    """The kind of shadow on each ray, (rays,): 0 for none, `CALCIUM`, `ATTENUATED` or `WIRE`.

    `catheter` is the position of the catheter's edge. A dark sector with nothing in front of it to
    cast a shadow, such as the mouth of a branch, is none. One shadow has one cause, and is
    calcium's if any part of its edge is bright, since a plate is dim where it is oblique to the
    beam or near the catheter.
    """
    kinds, passed = np.zeros(RAYS, np.uint8), transmission(echoes, borders[1])
    sectors = [
        sector
        for sector in _runs(passed < PARAMETERS.edge_transmission)
        if passed[sector].min() < PARAMETERS.core_transmission
    ]
    if not sectors:
        return kinds
    smooth = _smoothed(echoes)
    edges = ndimage.median_filter(_leading_edges(smooth, borders)[1], 5, mode="wrap")
    in_blood = between(np.full(RAYS, catheter), borders[0] - 2)
    has_plaque = np.diff(borders, axis=0)[0] >= PARAMETERS.min_thickness
    has_plaque &= edges > np.median(ray_means(smooth, in_blood)) + PARAMETERS.min_contrast
    lit = edges[has_plaque & (passed >= PARAMETERS.edge_transmission)]
    usual = min(np.median(lit), 1) if lit.size else 0
    is_bright = edges >= max(PARAMETERS.calcium_echo, usual + PARAMETERS.calcium_margin)
    spots, dimming = _wire_signs(smooth, catheter, borders[0] - 2)
    for sector in sectors:
        has_wire = len(sector) * DEGREES_PER_RAY <= PARAMETERS.max_wire_degrees and (
            spots[sector].mean() >= 0.5 or np.median(dimming[sector]) > PARAMETERS.wire_dimming
        )
        if has_wire and is_bright[sector].mean() <= 0.5:
            kinds[sector] = WIRE
            continue
        cast = sector[ndimage.median_filter((is_bright | has_plaque)[sector], 11, mode="mirror")]
        # The dim rim of a neighbouring vessel lies behind plaque too, and is no shadow.
        if cast.size in (0, sector.size) or np.median(passed[cast]) < PARAMETERS.core_transmission:
            kinds[cast] = CALCIUM if is_bright[cast].any() else ATTENUATED
    return kinds


def _wire_signs(
    echoes: np.ndarray, catheter: float, lumen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each ray has a bright spot before the position `lumen`, and how dim its blood is.

    Dimming is measured in the outer half of the blood, and against at most the median echo there,
    so that an uneven ring-down of the catheter does not count.
    """
    in_blood = between(np.full(RAYS, catheter), lumen)
    blood = _depth_quantiles(echoes, in_blood, 0.5)
    is_metal = (echoes - blood > PARAMETERS.min_contrast) & (echoes >= PARAMETERS.calcium_echo)
    outer = between((catheter + lumen) / 2, lumen) & np.isfinite(echoes)
    expected = np.minimum(blood, np.median(echoes[outer]) if outer.any() else 0)
    return np.any(is_metal & in_blood, axis=1), ray_means(expected - echoes, outer)


def transmission(echoes: np.ndarray, vessel: np.ndarray) -> np.ndarray:
    """The share (rays,) of the expected echoes that each ray has beyond the `vessel` border.

    It is the greatest of that in the adventitia, and those from each depth to the ray's end. It is
    1 on a ray that has too few known samples there.
    """
    outside = between(vessel + 1, np.full(RAYS, SAMPLES)) & np.isfinite(echoes)
    smooth = local_means(echoes, outside, (0.7, 1.5))
    expected = _depth_quantiles(smooth, outside, PARAMETERS.reference_quantile)
    expected = np.nan_to_num(expected).clip(PARAMETERS.min_reference, 1)
    found, due = np.cumsum(np.where(outside, [smooth, expected + 0 * smooth], 0)[..., ::-1], axis=2)
    returned = np.max(found / due.clip(PARAMETERS.min_return), axis=1)
    passed = np.maximum(returned, ray_means(smooth, adventitia_band(vessel)))
    return np.where(outside.sum(axis=1) >= PARAMETERS.min_return, passed, 1)


def shadow_extent(
    echoes: np.ndarray, borders: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The positions (rays,) at which calcium's leading edge begins, and at which the shadow does.

    Each is the ray's end where there is none. A wire hides the whole wall. Other shadows begin
    behind the plaque's brightest echo.
    """
    if not kinds.any():
        return np.full(RAYS, SAMPLES), np.full(RAYS, SAMPLES)
    smooth = _smoothed(echoes)
    peaks, edges = (values[:, None] for values in _leading_edges(smooth, borders))
    relative = smooth / edges.clip(1e-6, 1)
    before = (peaks > POSITIONS) & (relative < PARAMETERS.calcium_echo)
    behind = (peaks < POSITIONS) & (relative < PARAMETERS.onset_share)
    starts = np.max(before * (POSITIONS + 0.5), axis=1)
    onsets = np.where(behind.any(axis=1), behind.argmax(axis=1), borders[1])
    onsets = ndimage.median_filter(onsets, 5, mode="wrap")
    return (
        np.where(kinds == CALCIUM, starts, SAMPLES),
        np.select([kinds == 0, kinds == WIRE], [SAMPLES, 0], onsets),
    )


def _smoothed(echoes: np.ndarray) -> np.ndarray:
    """The `echoes` with less speckle, in a window that keeps a thin leading edge."""
    return local_means(echoes, np.ones_like(echoes), (0.5, 0.7))


def _leading_edges(echoes: np.ndarray, borders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position and the value, each (rays,), of the plaque's brightest echo on each ray."""
    plaque = np.where(between(borders[0] - 1, borders[1]), np.nan_to_num(echoes), 0)
    return POSITIONS[plaque.argmax(axis=1)], plaque.max(axis=1)


def _depth_quantiles(echoes: np.ndarray, where: np.ndarray, quantile: float) -> np.ndarray:
    """A quantile (samples,) over the rays of the known `echoes` in a mask, or NaN if none."""
    ordered = np.sort(np.where(where, echoes, np.nan), axis=0)
    ranks = np.rint(quantile * (np.isfinite(ordered).sum(axis=0) - 1)).astype(int)
    return ordered[ranks, np.arange(SAMPLES)]


def _runs(flags: np.ndarray) -> list[np.ndarray]:
    """The indices of each run of true `flags` (rays,), which may pass 12 o'clock."""
    order = np.roll(np.arange(RAYS), -flags.argmin())
    return [order[run] for (run,) in ndimage.find_objects(ndimage.label(flags[order])[0])]
