"""Random vessels, as the strength of the echo at each point of a catheter's lines.

Lengths are shares of the field's radius, and strengths are in dB above the adventitia's. The ranges
are far wider than any one console's, so that a real frame is one more variation.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from napari_mixtures.ultrasound.vessel.rays import look_up

LINES = 288
DEPTHS = 256
ANGLE = (2 * np.pi * np.arange(LINES) / LINES).astype(np.float32)
RADIUS = ((np.arange(DEPTHS) + 0.5) / DEPTHS).astype(np.float32)
UP = RADIUS * np.cos(ANGLE)[:, None]
RIGHT = RADIUS * np.sin(ANGLE)[:, None]


@dataclass
class SimulatedSection:
    """One simulated cross-section. Lengths are shares of the field's radius.

    Attributes
    ----------
    echo, blood, shadow : ndarray of shape (lines, depths)
        The echo in dB above the adventitia's, the share of flowing blood, and calcium's shadow.
    lumen, vessel : ndarray of shape (lines,)
        The borders' radii.
    catheter : float
        The catheter's radius.
    """

    echo: np.ndarray
    blood: np.ndarray
    shadow: np.ndarray
    lumen: np.ndarray
    vessel: np.ndarray
    catheter: float


class RandomDraws:
    """A random generator, with the draws that the simulation needs."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, low, high):
        """A uniform number from `low` to `high`."""
        return float(self.rng.uniform(low, high))

    def log(self, low, high):
        """A log-uniform number from `low` to `high`."""
        return float(np.exp(self(np.log(low), np.log(high))))

    def chance(self, share):
        """True with the probability `share`."""
        return self.rng.random() < share

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def wave(self, most=4, least=1):
        """A smooth periodic function (lines,) of deviation about 1, from these Fourier orders."""
        orders = np.arange(least, most + 1)[:, None]
        sizes = self.normal(2, len(orders), 1) / orders / np.sqrt(np.sum(1 / orders**2))
        return np.sum(sizes[0] * np.cos(orders * ANGLE) + sizes[1] * np.sin(orders * ANGLE), 0)

    def arc(self, half_width, edge, at=None):
        """(lines,): 1 within `half_width` radians of the angle `at`, fading to 0 over `edge`."""
        away = np.abs((ANGLE - (self(0, 7) if at is None else at) + np.pi) % (2 * np.pi) - np.pi)
        return special.expit((half_width - away) / edge)

    def patches(self, rows, columns, across=UP, along=RIGHT):
        """A smooth random field of deviation about 1, with `rows` by `columns` blobs a unit."""
        grid = ndimage.gaussian_filter(self.normal(128, 128), 1.0, mode="wrap") * 3.5
        at = np.stack(np.broadcast_arrays(3 * rows * across, 3 * columns * along), axis=-1)
        return look_up(np.pad(grid, (0, 1), "wrap"), at - 128 * np.floor(at / 128))


def outlines(draw):
    """A random vessel: (lumen, vessel, place, catheter, vein).

    The first two are radii (lines,) about the lumen's middle. `place` is the catheter's position as
    a complex number, `catheter` its radius, and `vein` whether the vessel is a vein.
    """
    vein = draw.chance(0.22)
    size = draw(0.27, 0.66) if draw.chance(0.75) else draw.log(0.14, 0.8)
    squash = draw(0, 0.4) if vein else abs(draw(-0.1, 0.1)) + draw.chance(0.15) * draw(0, 0.15)
    turned = ANGLE - draw(0, np.pi)
    vessel = size / np.hypot(np.cos(turned) * np.exp(-squash), np.sin(turned) * np.exp(squash))
    vessel *= np.exp(draw.wave(5, 2) * draw(0, 0.05 if vein else 0.02))
    if vein:
        lumen = vessel - size * draw(0.025, 0.09)
    else:
        thin = draw(0.03, 0.16) if draw.chance(0.75) else draw(0.1, 0.42)
        crescent = (0.5 + 0.5 * np.cos(ANGLE - draw(0, 7))) ** draw(0.8, 2.2)
        wall = thin + draw.chance(0.8) * draw(0, 0.95 - 1.7 * thin) * crescent
        wall *= np.exp(draw.wave(6, 2) * draw(0, 0.12))
        # The vessel is moved so that the lumen stays about the origin.
        turn = np.exp(1j * ANGLE)
        inner = vessel * (1 - wall) * turn
        middle = inner.mean()
        if draw.chance(0.35):
            # A tight stenosis leaves a small lumen, near the middle or pushed to one side.
            kept = draw(0.5, 0.9)
            aside = middle / (abs(middle) + 1e-9) * np.abs(inner - middle).min() * (1 - kept)
            inner = middle + kept * (inner - middle) + aside * draw(-0.5, 0.9)
            middle = inner.mean()
        lumen, vessel = (_radii(points - middle) for points in (inner, vessel * turn))
        if draw.chance(0.5):
            lumen = lumen + draw(0, 1) * (np.mean(lumen) - lumen)
        if draw.chance(0.25):
            facing = np.maximum(np.cos(ANGLE - np.angle(-middle) - draw(-0.6, 0.6)), 1e-3)
            lumen = np.minimum(lumen, draw(0.55, 0.95) * np.mean(lumen) / facing)
        lumen = np.minimum(ndimage.gaussian_filter1d(lumen, 3, mode="wrap"), vessel - 0.03 * size)
    catheter = min(draw.log(0.05, 0.17), lumen.min() * draw(0.45, 0.97))
    if catheter < 0.04:
        return outlines(draw)
    # The catheter moves from the middle in some direction, often until it touches the wall.
    rim, way = lumen * np.exp(1j * ANGLE), np.exp(1j * draw(0, 7)) * np.linspace(0, 1, 200)
    free = np.abs(rim - way[:, None]).min(axis=1) > catheter * draw(0.9, 1.1)
    share = 1 if draw.chance(0.6 if vein else 0.3) else draw(0, 1)
    place = way[int(share * max(np.argmin(free) - 1, 0))]
    if np.abs(vessel * np.exp(1j * ANGLE) - place).max() > (1.05 if draw.chance(0.1) else 0.93):
        return outlines(draw)
    return lumen, vessel, place, catheter, vein


def section(draw, plain):
    """A vessel with its surroundings. A `plain` one has even tissues, as a phantom does."""
    lumen, vessel, place, catheter, vein = outlines(draw)
    up, right = UP + np.float32(place.real), RIGHT + np.float32(place.imag)
    away = np.hypot(up, right)
    about = np.rint(np.arctan2(right, up) * (LINES / 2 / np.pi)).astype(int) % LINES
    lumen, vessel, size = lumen.astype(np.float32), vessel.astype(np.float32), float(vessel.mean())
    deep, beyond = away - lumen[about], away - vessel[about]
    borders = [_radii(radii * np.exp(1j * ANGLE) - place) for radii in (lumen, vessel)]
    rough = 0 if plain else draw(0.5, 1.4)
    soft = 0.002 if plain else draw.log(0.002, 0.008)

    def past(distance, width=soft):
        return special.expit(distance / np.float32(width))

    def mix(under, over, share):
        return under + share * (over - under)

    def varied(spread, most=5):
        return (rough * spread * draw.wave(most)).astype(np.float32)[about]

    blobs = draw.patches(*[draw(1, 3) / size] * 2)
    fine = draw.patches(*[draw(3, 8) / size] * 2)
    layers = draw.patches(draw(0.8, 2.5), draw(4, 14) / size, np.abs(about / LINES - 0.5) * 6, away)

    # The adventitia is a bright band, and what lies beyond it is patchy.
    band = size * draw.log(0.08, 0.6 if draw.chance(0.6) else 1.6) * np.exp(varied(0.4))
    fading = past(beyond - band, size * draw(0.03, 0.25))
    far = -draw(0, 14) * draw.chance(0.6) if plain else -draw(2, 22 if draw.chance(0.75) else 40)
    outside = varied(4.5 if vein else 3, 8) + fading * (
        far + varied(4) + rough * draw(1, 7) * blobs
    )
    outside += rough * (draw(0.5, 3) * fine + draw(0.5, 4) * layers * (0.3 + 0.7 * fading))
    if not plain and draw.chance(0.2):
        outside -= draw(0, 6) * past(size * draw(0.02, 0.12) - beyond, size * 0.03)

    level = -draw(2, 20) if draw.chance(0.8) else draw(-4, 3)
    contrast = draw(6, 24) if draw.chance(0.65) else draw(3, 9)
    if draw.chance(0.05):
        contrast = draw(-1, 2)
    blood = min(level - contrast, -2.0)
    if vein:
        blood = -draw(14, 42)
        level = draw(blood + 6, 0)
    plaque = level + varied(2.5) + rough * (draw(0, 3) * fine + draw(0, 3) * layers)
    plaque += rough * draw(-9, 3) * (deep / (size * 0.4)).clip(0, 1)
    if draw.chance(0.35):
        pool = past(blobs - draw(0, 1), 0.15) * past(deep - size * draw(0.05, 0.15))
        plaque -= draw(4, 16) * pool
    if draw.chance(0.3 if plain else 0.6):
        cap = past(size * draw(0.03, 0.14) - deep)
        plaque += cap * (draw(0, 8) + varied(4)).clip(0)
    media = np.minimum(size * draw(0.035, 0.14), draw(0.4, 0.7) * (vessel - lumen))[about]
    if not vein and (level > -5 or draw.chance(0.75)):
        dark = min(level, 0) - draw(3, 14)
        dark = max(dark, blood - draw(0, 8))
        plaque = mix(plaque, np.minimum(dark + varied(3), plaque), past(beyond + media))
    if not plain and not vein and draw.chance(0.3):
        # Where the wall is thin, it may be no brighter than the blood.
        thin = past(size * draw(0.08, 0.16) - (vessel - lumen), size * 0.02)[about]
        plaque = mix(plaque, np.minimum(plaque, blood + draw(-4, 4)), thin)
    # The adventitia's echo spreads a little, and analysts draw where it has half risen.
    spread = 0 if plain else size * draw(0, 0.035)
    echo = mix(plaque, outside, past(beyond + spread, soft + spread / 2))

    # Walls echo best where the beam meets them squarely.
    slope = np.gradient(np.log(borders[1]), ANGLE)
    oblique = -10 * np.log10(1 + slope**2)[:, None].astype(np.float32)
    echo += rough * draw(0, 2.2) * oblique
    flowing = past(-deep)
    for _ in range(draw.rng.poisson(0.15 if plain else 0.6)):
        # Another vessel runs beside this one.
        width, line = size * draw(0.2, 0.9), draw.rng.integers(LINES)
        at = (vessel[line] + width + size * draw(0.02, 0.5)) * np.exp(1j * ANGLE[line])
        apart = np.hypot(up - at.real, right - at.imag) + rough * width * 0.15 * blobs
        flowing = np.maximum(flowing, draw(0.6, 1) * past(width - apart, 3 * soft) * past(beyond))
    if draw.chance(0.05 if plain else 0.2):
        # A branch leaves, and the borders go on across its mouth.
        at = ANGLE[np.argmin(vessel - lumen)] + draw(-1, 1)
        mouth = draw.arc(draw(0.15, 0.6), 0.04, at).astype(np.float32)[about]
        flowing = np.maximum(
            flowing, mouth * past(size * draw.log(0.3, 2) * np.exp(varied(0.3)) - beyond, 4 * soft)
        )
    stream = blood + rough * (draw(0, 1.5) * blobs + draw(0, 1) * fine)
    stream += rough * draw(-3, 7) * ((RADIUS / borders[0].max()).clip(0, 1) - 0.3)
    if not plain and draw.chance(0.25):
        # Slow blood is bright, in swirls about the catheter.
        swirls = draw.patches(
            draw(0.7, 2), draw(6, 20), np.abs(ANGLE[:, None] / np.pi - 1) * 3, RADIUS
        )
        near = np.exp(-((RADIUS / catheter / draw(1.8, 3.5)) ** 2))
        stream += near * draw(0, 10) * (0.5 + swirls).clip(-0.5, 2)
    if not plain and draw.chance(0.08):
        stream -= draw(5, 20) * past(blobs - draw(0, 1), 0.2)
    echo = mix(echo, stream, flowing)

    shadow = np.zeros(echo.shape, bool)
    echo = _with_deposits(draw, echo, shadow, borders, size, vein, plain)
    return SimulatedSection(echo.astype(np.float32), flowing, shadow, *borders, catheter)


def _with_deposits(draw, echo, shadow, borders, size, vein, plain):
    """The `echo` (lines, depths) with calcium, attenuating plaque and a stent added at random.

    `shadow` is set in place where calcium casts one.
    """
    lumen, vessel = borders
    wall = vessel - lumen

    def plate(start, thickness):
        return special.expit((thickness / 2 - np.abs(RADIUS - start - thickness / 2)) / 0.003)

    for _ in range(0 if vein else draw.rng.poisson(0.55)):
        at = ANGLE[np.argmax(wall)] + draw(-1, 1) * (1 if draw.chance(0.7) else 3)
        arc = draw.arc(draw.log(0.1, 1.7), draw.log(0.01, 0.07), at)[:, None]
        depth = draw(0, 0.08) if draw.chance(0.65) else draw(0, 0.6)
        start = (lumen + depth * wall)[:, None]
        thickness = np.minimum(size * draw(0.06, 0.3), 0.8 * (vessel[:, None] - start))
        behind = special.expit((RADIUS - start - thickness) / draw.log(0.003, 0.02))
        loss = draw(14, 45) if draw.chance(0.8) else draw(0, 5)
        calcium = draw.chance(0.9)
        if calcium:
            bright = draw(-6, 12) + (0 if plain else draw(0, 4)) * draw.wave(24)[:, None]
            echo = echo + arc * plate(start, thickness) * np.maximum(bright - echo, 0)
            shadow |= (arc * behind > 0.5) & (loss > 10)
        echo = echo - arc * behind * loss
        if calcium and draw.chance(0.25):
            again = arc * plate(2 * start, thickness / 2)
            echo = echo + again * np.maximum(-draw(10, 25) - echo, 0)
    if not vein and not plain and draw.chance(0.07):
        start = (lumen + draw(0, 0.4) * draw.chance(0.4) * wall)[:, None]
        for at in np.cumsum(draw.rng.uniform(0.3, 0.9, 10)):
            arc = draw.arc(draw(0.03, 0.1), 0.015, at)[:, None]
            echo = echo + arc * plate(start, size * 0.07) * np.maximum(draw(2, 12) - echo, 0)
            echo = echo - arc * (start + size * 0.07 < RADIUS) * draw(0, 8)
    return echo


def _radii(points):
    """A closed curve of complex points as its radius at each `ANGLE`."""
    return np.interp(ANGLE, np.angle(points), np.abs(points), period=2 * np.pi)
