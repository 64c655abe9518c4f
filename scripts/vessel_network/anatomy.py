"""Random vessels, as the strength of the echo at each point of a catheter's lines.

Lengths are shares of the field's radius, and strengths are in dB above the adventitia's. The ranges
are far wider than any one console's, so that a real frame is one more variation.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from napari_mixtures.ultrasound.vessel.rays import look_up

LINES, DEPTHS = 288, 256
ANGLE = (2 * np.pi * np.arange(LINES) / LINES).astype(np.float32)
RADIUS = ((np.arange(DEPTHS) + 0.5) / DEPTHS).astype(np.float32)
UP, RIGHT = RADIUS * np.cos(ANGLE)[:, None], RADIUS * np.sin(ANGLE)[:, None]


@dataclass
class Section:
    """`echo`, `blood` and `shadow` are (lines, depths). `lumen` and `vessel` are radii by line."""

    echo: np.ndarray
    blood: np.ndarray
    shadow: np.ndarray
    lumen: np.ndarray
    vessel: np.ndarray
    catheter: float


class Dice:
    """A random generator, with the draws that the simulation needs."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, low, high):
        return float(self.rng.uniform(low, high))

    def log(self, low, high):
        return float(np.exp(self(np.log(low), np.log(high))))

    def chance(self, share):
        return self.rng.random() < share

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def wave(self, most=4, least=1):
        """A smooth function of the angle, of deviation about 1."""
        orders = np.arange(least, most + 1)[:, None]
        sizes = self.normal(2, len(orders), 1) / orders / np.sqrt(np.sum(1 / orders**2))
        return np.sum(sizes[0] * np.cos(orders * ANGLE) + sizes[1] * np.sin(orders * ANGLE), 0)

    def arc(self, half_width, edge, at=None):
        """1 within an arc of angles, and 0 beyond it."""
        away = np.abs((ANGLE - (self(0, 7) if at is None else at) + np.pi) % (2 * np.pi) - np.pi)
        return special.expit((half_width - away) / edge)

    def patches(self, rows, columns, across=UP, along=RIGHT):
        """A smooth random field of deviation about 1, with `rows` by `columns` blobs a unit."""
        grid = ndimage.gaussian_filter(self.normal(128, 128), 1.0, mode="wrap") * 3.5
        at = np.stack(np.broadcast_arrays(3 * rows * across, 3 * columns * along), axis=-1)
        return look_up(np.pad(grid, (0, 1), "wrap"), at - 128 * np.floor(at / 128))


def outlines(dice):
    """The lumen's and the vessel's radii about the lumen's middle, and the catheter's place."""
    vein = dice.chance(0.22)
    size = dice(0.27, 0.66) if dice.chance(0.75) else dice.log(0.14, 0.8)
    squash = dice(0, 0.4) if vein else abs(dice(-0.1, 0.1)) + dice.chance(0.15) * dice(0, 0.15)
    turned = ANGLE - dice(0, np.pi)
    vessel = size / np.hypot(np.cos(turned) * np.exp(-squash), np.sin(turned) * np.exp(squash))
    vessel *= np.exp(dice.wave(5, 2) * dice(0, 0.05 if vein else 0.02))
    if vein:
        lumen = vessel - size * dice(0.025, 0.09)
    else:
        thin = dice(0.03, 0.16) if dice.chance(0.75) else dice(0.1, 0.42)
        crescent = (0.5 + 0.5 * np.cos(ANGLE - dice(0, 7))) ** dice(0.8, 2.2)
        wall = thin + dice.chance(0.8) * dice(0, 0.95 - 1.7 * thin) * crescent
        wall *= np.exp(dice.wave(6, 2) * dice(0, 0.12))
        # The vessel is moved so that the lumen stays about the origin.
        turn = np.exp(1j * ANGLE)
        inner = vessel * (1 - wall) * turn
        middle = inner.mean()
        if dice.chance(0.35):
            # A tight stenosis leaves a small lumen, near the middle or pushed to one side.
            kept = dice(0.5, 0.9)
            aside = middle / (abs(middle) + 1e-9) * np.abs(inner - middle).min() * (1 - kept)
            inner = middle + kept * (inner - middle) + aside * dice(-0.5, 0.9)
            middle = inner.mean()
        lumen, vessel = (_radii(points - middle) for points in (inner, vessel * turn))
        if dice.chance(0.5):
            lumen = lumen + dice(0, 1) * (np.mean(lumen) - lumen)
        if dice.chance(0.25):
            facing = np.maximum(np.cos(ANGLE - np.angle(-middle) - dice(-0.6, 0.6)), 1e-3)
            lumen = np.minimum(lumen, dice(0.55, 0.95) * np.mean(lumen) / facing)
        lumen = np.minimum(ndimage.gaussian_filter1d(lumen, 3, mode="wrap"), vessel - 0.03 * size)
    catheter = min(dice.log(0.05, 0.17), lumen.min() * dice(0.45, 0.97))
    if catheter < 0.04:
        return outlines(dice)
    # The catheter moves from the middle in some direction, often until it touches the wall.
    rim, way = lumen * np.exp(1j * ANGLE), np.exp(1j * dice(0, 7)) * np.linspace(0, 1, 200)
    free = np.abs(rim - way[:, None]).min(axis=1) > catheter * dice(0.9, 1.1)
    share = 1 if dice.chance(0.6 if vein else 0.3) else dice(0, 1)
    place = way[int(share * max(np.argmin(free) - 1, 0))]
    if np.abs(vessel * np.exp(1j * ANGLE) - place).max() > (1.05 if dice.chance(0.1) else 0.93):
        return outlines(dice)
    return lumen, vessel, place, catheter, vein


def section(dice, plain):
    """A vessel with its surroundings. A `plain` one has even tissues, as a phantom does."""
    lumen, vessel, place, catheter, vein = outlines(dice)
    up, right = UP + np.float32(place.real), RIGHT + np.float32(place.imag)
    away = np.hypot(up, right)
    about = np.rint(np.arctan2(right, up) * (LINES / 2 / np.pi)).astype(int) % LINES
    lumen, vessel, size = lumen.astype(np.float32), vessel.astype(np.float32), float(vessel.mean())
    deep, beyond = away - lumen[about], away - vessel[about]
    borders = [_radii(one * np.exp(1j * ANGLE) - place) for one in (lumen, vessel)]
    rough = 0 if plain else dice(0.5, 1.4)
    soft = 0.002 if plain else dice.log(0.002, 0.008)

    def past(distance, width=soft):
        return special.expit(distance / np.float32(width))

    def mix(under, over, share):
        return under + share * (over - under)

    def varied(spread, most=5):
        return (rough * spread * dice.wave(most)).astype(np.float32)[about]

    blobs = dice.patches(*[dice(1, 3) / size] * 2)
    fine = dice.patches(*[dice(3, 8) / size] * 2)
    layers = dice.patches(dice(0.8, 2.5), dice(4, 14) / size, np.abs(about / LINES - 0.5) * 6, away)

    # The adventitia is a bright band, and what lies beyond it is patchy.
    band = size * dice.log(0.08, 0.6 if dice.chance(0.6) else 1.6) * np.exp(varied(0.4))
    fading = past(beyond - band, size * dice(0.03, 0.25))
    far = -dice(0, 14) * dice.chance(0.6) if plain else -dice(2, 22 if dice.chance(0.75) else 40)
    outside = varied(4.5 if vein else 3, 8) + fading * (
        far + varied(4) + rough * dice(1, 7) * blobs
    )
    outside += rough * (dice(0.5, 3) * fine + dice(0.5, 4) * layers * (0.3 + 0.7 * fading))
    if not plain and dice.chance(0.2):
        outside -= dice(0, 6) * past(size * dice(0.02, 0.12) - beyond, size * 0.03)

    level = -dice(2, 20) if dice.chance(0.8) else dice(-4, 3)
    contrast = dice(6, 24) if dice.chance(0.65) else dice(3, 9)
    if dice.chance(0.05):
        contrast = dice(-1, 2)
    blood = min(level - contrast, -2.0)
    if vein:
        blood = -dice(14, 42)
        level = dice(blood + 6, 0)
    plaque = level + varied(2.5) + rough * (dice(0, 3) * fine + dice(0, 3) * layers)
    plaque += rough * dice(-9, 3) * (deep / (size * 0.4)).clip(0, 1)
    if dice.chance(0.35):
        pool = past(blobs - dice(0, 1), 0.15) * past(deep - size * dice(0.05, 0.15))
        plaque -= dice(4, 16) * pool
    if dice.chance(0.3 if plain else 0.6):
        cap = past(size * dice(0.03, 0.14) - deep)
        plaque += cap * (dice(0, 8) + varied(4)).clip(0)
    media = np.minimum(size * dice(0.035, 0.14), dice(0.4, 0.7) * (vessel - lumen))[about]
    if not vein and (level > -5 or dice.chance(0.75)):
        dark = min(level, 0) - dice(3, 14)
        dark = max(dark, blood - dice(0, 8))
        plaque = mix(plaque, np.minimum(dark + varied(3), plaque), past(beyond + media))
    if not plain and not vein and dice.chance(0.3):
        # Where the wall is thin, it may be no brighter than the blood.
        thin = past(size * dice(0.08, 0.16) - (vessel - lumen), size * 0.02)[about]
        plaque = mix(plaque, np.minimum(plaque, blood + dice(-4, 4)), thin)
    # The adventitia's echo spreads a little, and analysts draw where it has half risen.
    spread = 0 if plain else size * dice(0, 0.035)
    echo = mix(plaque, outside, past(beyond + spread, soft + spread / 2))

    # Walls echo best where the beam meets them squarely.
    slope = np.gradient(np.log(borders[1]), ANGLE)
    oblique = -10 * np.log10(1 + slope**2)[:, None].astype(np.float32)
    echo += rough * dice(0, 2.2) * oblique
    flowing = past(-deep)
    for _ in range(dice.rng.poisson(0.15 if plain else 0.6)):
        # Another vessel runs beside this one.
        width, line = size * dice(0.2, 0.9), dice.rng.integers(LINES)
        at = (vessel[line] + width + size * dice(0.02, 0.5)) * np.exp(1j * ANGLE[line])
        apart = np.hypot(up - at.real, right - at.imag) + rough * width * 0.15 * blobs
        flowing = np.maximum(flowing, dice(0.6, 1) * past(width - apart, 3 * soft) * past(beyond))
    if dice.chance(0.05 if plain else 0.2):
        # A branch leaves, and the borders go on across its mouth.
        at = ANGLE[np.argmin(vessel - lumen)] + dice(-1, 1)
        mouth = dice.arc(dice(0.15, 0.6), 0.04, at).astype(np.float32)[about]
        flowing = np.maximum(
            flowing, mouth * past(size * dice.log(0.3, 2) * np.exp(varied(0.3)) - beyond, 4 * soft)
        )
    stream = blood + rough * (dice(0, 1.5) * blobs + dice(0, 1) * fine)
    stream += rough * dice(-3, 7) * ((RADIUS / borders[0].max()).clip(0, 1) - 0.3)
    if not plain and dice.chance(0.25):
        # Slow blood is bright, in swirls about the catheter.
        swirls = dice.patches(
            dice(0.7, 2), dice(6, 20), np.abs(ANGLE[:, None] / np.pi - 1) * 3, RADIUS
        )
        near = np.exp(-((RADIUS / catheter / dice(1.8, 3.5)) ** 2))
        stream += near * dice(0, 10) * (0.5 + swirls).clip(-0.5, 2)
    if not plain and dice.chance(0.08):
        stream -= dice(5, 20) * past(blobs - dice(0, 1), 0.2)
    echo = mix(echo, stream, flowing)

    shadow = np.zeros(echo.shape, bool)
    echo = _with_deposits(dice, echo, shadow, borders, size, vein, plain)
    return Section(echo.astype(np.float32), flowing, shadow, *borders, catheter)


def _with_deposits(dice, echo, shadow, borders, size, vein, plain):
    """Calcium, plaque that absorbs, and a stent. `shadow` is set where calcium casts one."""
    lumen, vessel = borders
    wall = vessel - lumen

    def plate(start, thickness):
        return special.expit((thickness / 2 - np.abs(RADIUS - start - thickness / 2)) / 0.003)

    for _ in range(0 if vein else dice.rng.poisson(0.55)):
        at = ANGLE[np.argmax(wall)] + dice(-1, 1) * (1 if dice.chance(0.7) else 3)
        arc = dice.arc(dice.log(0.1, 1.7), dice.log(0.01, 0.07), at)[:, None]
        depth = dice(0, 0.08) if dice.chance(0.65) else dice(0, 0.6)
        start = (lumen + depth * wall)[:, None]
        thickness = np.minimum(size * dice(0.06, 0.3), 0.8 * (vessel[:, None] - start))
        behind = special.expit((RADIUS - start - thickness) / dice.log(0.003, 0.02))
        loss = dice(14, 45) if dice.chance(0.8) else dice(0, 5)
        calcium = dice.chance(0.9)
        if calcium:
            bright = dice(-6, 12) + (0 if plain else dice(0, 4)) * dice.wave(24)[:, None]
            echo = echo + arc * plate(start, thickness) * np.maximum(bright - echo, 0)
            shadow |= (arc * behind > 0.5) & (loss > 10)
        echo = echo - arc * behind * loss
        if calcium and dice.chance(0.25):
            again = arc * plate(2 * start, thickness / 2)
            echo = echo + again * np.maximum(-dice(10, 25) - echo, 0)
    if not vein and not plain and dice.chance(0.07):
        start = (lumen + dice(0, 0.4) * dice.chance(0.4) * wall)[:, None]
        for at in np.cumsum(dice.rng.uniform(0.3, 0.9, 10)):
            arc = dice.arc(dice(0.03, 0.1), 0.015, at)[:, None]
            echo = echo + arc * plate(start, size * 0.07) * np.maximum(dice(2, 12) - echo, 0)
            echo = echo - arc * (start + size * 0.07 < RADIUS) * dice(0, 8)
    return echo


def _radii(points):
    """A closed curve of complex points as its radius at each `ANGLE`."""
    return np.interp(ANGLE, np.angle(points), np.abs(points), period=2 * np.pi)
