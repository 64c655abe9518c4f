"""Random catheters and consoles: speckle, artefacts, grey maps and what is drawn on the picture."""

import io
from functools import lru_cache

import numpy as np
from anatomy import ANGLE, DEPTHS, LINES, RADIUS, section
from PIL import Image, ImageDraw
from scipy import ndimage, special
from skimage import data, transform

from napari_mixtures.ultrasound.vessel.rays import look_up

AROUND = ("wrap", "nearest")
"""The boundary modes of a filter along lines and depths."""
SIZES = (112, 128, 192, 256, 320, 384, 384, 448, 512)
PHOTOGRAPHS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "moon")
PHOTOGRAPHS += ("hubble_deep_field", "page", "rocket", "shepp_logan_phantom", "cell", "horse")
"""Those that scikit-image installs."""


def frames(draw):
    """One to three consecutive frames (y, x), their true section, and the ring-down's radius."""
    plain = draw.chance(0.22)
    truth = section(draw, plain)
    echo, ring = _with_catheter(draw, truth, plain)
    size = int(draw.rng.choice(SIZES))
    count = 1 if draw.chance(0.6) else 2 + draw.chance(0.4)
    envelopes = _envelopes(draw, echo, truth, ring, size, count, plain)
    pictures = _grey(draw, envelopes, size, truth.catheter, _wall(draw, echo, truth))
    return _with_overlays(draw, pictures, truth), truth, ring


def other_picture(draw):
    """Something that is no IVUS frame: noise, a photograph, cells, or another kind of scan."""
    size, kind = int(draw.rng.choice(SIZES)), draw(0, 1)
    y, x = np.indices((size, size), np.float32) / size * 2 - 1

    def smooth(width):
        field = ndimage.gaussian_filter(draw.normal(64, 64), width, mode="wrap")
        return ndimage.zoom(field / field.std(), size / 64, order=1)

    def speckle():
        grain = (0, draw.log(0.3, 1.5), draw.log(0.3, 4))
        return np.hypot(*ndimage.gaussian_filter(draw.normal(2, size, size), grain))

    if kind < 0.2:
        picture = [speckle(), draw.normal(size, size), draw.rng.random((size, size))][
            int(kind * 15)
        ]
    elif kind < 0.3:
        # A catheter in a bath: speckle with no wall.
        grain = (0, draw.log(0.4, 3), draw.log(0.4, 2))
        lines = np.hypot(*ndimage.gaussian_filter(draw.normal(2, LINES, DEPTHS), grain))
        picture = scan_converted(lines ** draw(0.3, 1) * np.exp(-draw(0, 2) * RADIUS), size)
    elif kind < 0.55:
        photo = np.asarray(_photograph(str(draw.rng.choice(PHOTOGRAPHS))))
        side = int(min(photo.shape) * draw(0.3, 1))
        top, left = (draw.rng.integers(whole - side + 1) for whole in photo.shape)
        picture = transform.resize(photo[top : top + side, left : left + side], (size, size))
    elif kind < 0.72:
        picture = special.expit((smooth(draw.log(0.7, 6)) - draw(-1, 1.5)) * draw.log(1, 20))
        if draw.chance(0.5):
            head = np.hypot(y * draw(1, 1.6), x * draw(1, 1.6)) + 0.03 * smooth(5)
            skull = draw(0, 2) * (np.abs(head - 0.9) < draw(0.02, 0.08))
            picture = (picture + draw(0, 2)) * (head < draw(0.75, 0.9)) + skull
        picture = picture + draw(0, 0.15) * draw.normal(size, size)
    else:
        # An array of elements looks down on a cyst, a heart's chamber or a skull.
        round_ = np.hypot((y - draw(-0.3, 0.3)) * draw(1, 1.6), x - draw(-0.3, 0.3))
        round_ = round_ / draw(0.15, 0.8) + draw(0, 0.1) * smooth(4)
        echo = draw(1, 6) * smooth((draw(0.7, 2), draw(2, 6))) - draw(0, 25) * (round_ < 1)
        echo += draw(0, 20) * np.exp(-(((round_ - 1) / 0.07) ** 2)) - draw(0, 8) * y
        grain = (0, draw(0.5, 1.2), draw(1.5, 4))
        echo += 20 * np.log10(np.hypot(*ndimage.gaussian_filter(draw.normal(2, size, size), grain)))
        picture = (1 + (echo - np.quantile(echo, 0.995)) / draw(30, 60)).clip(0, 1) ** draw(1, 2)
        if draw.chance(0.6):
            apex = y + draw(1, 1.6)
            picture *= (np.abs(np.arctan2(x, apex)) < draw(0.5, 0.8)) & (np.hypot(apex, x) < 2.2)
    picture = np.nan_to_num(picture - np.nanmin(picture))
    if kind < 0.3 and draw.chance(0.6):
        picture *= (np.hypot(y, x) < 1) & (np.hypot(y, x) > draw(0, 0.15))
    return picture.astype(np.float32)


def _with_catheter(draw, truth, plain):
    """The echo with the catheter's own artefacts and uneven gain, and where ring-down ends."""
    echo, catheter = truth.echo, truth.catheter
    if not plain:
        echo = echo - draw(-4, 22) * RADIUS * draw.chance(0.7)
        if draw.chance(0.2):
            echo = echo - draw(20, 120) * (RADIUS - max(draw(0.4, 0.8), truth.vessel.max())).clip(0)
        echo = echo + (draw(0, 2.5) * draw.wave(8) + draw(0, 1) * draw.wave(40, 8))[:, None]
        echo = echo + draw(-9, 6) * np.exp(-((RADIUS / catheter / draw(1.5, 3)) ** 2))
        if draw.chance(0.1):
            echo = echo + draw(-9, 9) * (np.roll(ANGLE, draw.rng.integers(LINES)) / 6.3)[:, None]
    if draw.chance(0.15 if plain else 0.4):
        # The guide wire is a bright spot that rings, with a shadow behind it.
        line = draw.rng.integers(LINES)
        start = catheter + draw(0, 0.6) * max(min(truth.lumen[line] - catheter, catheter * 1.5), 0)
        half = draw(0.08, 0.3)
        wedge = draw.arc(half * draw(0.6, 1.2), draw(0.02, 0.07), ANGLE[line])[:, None]
        echo = echo - wedge * (start < RADIUS) * draw(0, 28)
        tail = np.where(start < RADIUS, (start - RADIUS) / catheter * draw.log(15, 80), -99)
        spot = draw.arc(half, 0.04, ANGLE[line])[:, None]
        echo = echo + spot * np.maximum(draw(-8, 10) + tail - echo, 0)
    if draw.chance(0.2):
        # The wall drops out along some lines.
        gap = draw.arc(draw.log(0.1, 1.1), draw.log(0.01, 0.15))[:, None]
        start = (truth.lumen * draw(0.7, 1.1) + draw(0, 1) * (truth.vessel - truth.lumen))[:, None]
        echo = echo - gap * special.expit((RADIUS - start) / 0.01) * draw(8, 35)
    ring = catheter
    if draw.chance(0.45):
        ring = catheter * draw(1.1, 1.9)
        ring = max(min(ring, 0.8 * np.quantile(truth.lumen, 0.7)), catheter * 1.08)
        ripple = np.cos((RADIUS - catheter) / (ring - catheter) * draw(3, 20) + draw(0, 7))
        glow = draw(-16, 8) + draw(0, 9) * (ripple - 1) + draw(0, 2) * draw.wave(6)[:, None]
        glow = glow - draw(0, 10) * (RADIUS - catheter) / (ring - catheter)
        inside = special.expit((ring - RADIUS) / draw.log(0.001, 0.006))
        echo = echo + inside * np.maximum(glow - echo, 0)
    return echo.astype(np.float32), ring


def _envelopes(draw, echo, truth, ring, size, count, plain):
    """Each frame's echo amplitudes as a square picture, with NaN beyond the field."""
    on_pixels = draw.chance(0.6 if plain else 0.03)
    axial = draw.log(0.35, 2.2)
    grain = [draw.log(0.3, 1.3)] * 2 if on_pixels else [draw.log(0.6, 3.2), axial]
    amplitude = 10 ** (ndimage.gaussian_filter(echo, (0.4 * grain[0], 0), mode="wrap") / 20)
    if draw.chance(0.5):
        amplitude = ndimage.gaussian_filter(
            amplitude, np.multiply(grain, draw(0, 0.7)), mode=AROUND
        )
    if not plain and draw.chance(0.4):
        # Side lobes spread a bright wall's echo faintly over the blood beside it.
        lobes = ndimage.gaussian_filter(amplitude**2, (draw(5, 25), draw(0, 4)), mode=AROUND)
        amplitude = np.sqrt(amplitude**2 + lobes * 10 ** (-draw(14, 30) / 10))
    blood, steady = truth.blood, (ring > RADIUS) * np.float32(draw.chance(0.7) * draw(0.6, 1))
    steady = np.broadcast_to(steady, echo.shape)
    maps = [amplitude, blood, steady]
    if on_pixels:
        maps = [scan_converted(polar, size) for polar in maps]
    amplitude, blood, steady = maps
    finer = draw(0.4, 0.9) if draw.chance(0.55) else 1
    near = not on_pixels and draw.chance(0.4)

    def field(widths):
        noise = ndimage.gaussian_filter(draw.normal(2, *blood.shape), (0, *widths), mode="wrap")
        return noise / noise.std()

    def scatterers():
        noise = field(grain)
        if near:
            # Close to the catheter a beam is no narrower, so it spans more lines.
            share = np.exp(-RADIUS / 0.25)
            noise = noise * np.sqrt(1 - share) + field((3 * grain[0], axial)) * np.sqrt(share)
        if finer < 1:
            noise = noise * np.sqrt(1 - blood) + field(np.multiply(grain, finer)) * np.sqrt(blood)
        return noise

    wall = [draw(0, 0.5), draw(0.5, 1), draw(0.9, 1), 1][draw.rng.integers(4)]
    persistence = wall * (1 - blood * (draw(0.7, 1) if draw.chance(0.88) else draw(0, 0.5)))
    if not on_pixels and not plain:
        persistence = persistence * (1 - draw(0, 0.6) * special.expit(2 * draw.wave(3))[:, None])
    persistence = np.maximum(persistence, steady).astype(np.float32)
    floor = min(10 ** (-draw(25, 65) / 20), _wall(draw, echo, truth) / 3)
    contrast = 1 if draw.chance(0.6) else draw(0 if plain else 0.5, 1)
    first, envelopes = scatterers(), []
    for frame in range(count):
        noise = persistence * first + np.sqrt(1 - persistence**2) * scatterers() if frame else first
        speckle = (np.hypot(*noise) / 1.25) ** (contrast * (1 - steady))
        envelope = np.hypot(amplitude * speckle, floor * np.hypot(*draw.normal(2, *blood.shape)))
        envelopes.append(envelope if on_pixels else scan_converted(envelope, size))
    return envelopes


def _wall(draw, echo, truth):
    """The amplitude just inside the wall, which an operator nearly always keeps in view."""
    depths = (truth.lumen + 0.3 * (truth.vessel - truth.lumen)) * DEPTHS
    levels = echo[np.arange(LINES), np.minimum(depths.astype(int), DEPTHS - 1)]
    return 10 ** (np.quantile(levels, 0.35) / 20) if draw.chance(0.95) else 1.0


def _grey(draw, envelopes, size, catheter, wall):
    """Grey levels from 0 to 255 for each of the `envelopes`, through one random grey map."""
    seen = envelopes[0][::3, ::3][_pixels(size)[0][::3, ::3] > catheter]
    seen = seen[np.isfinite(seen)]
    white = np.quantile(seen, 1 - draw.log(0.001, 0.08)) * (1 if draw.chance(0.7) else draw(1, 2))
    if draw.chance(0.15):
        power = draw(0.5, 1)
        greys = [np.minimum(frame / white, 1) ** power for frame in envelopes]
    else:
        span, gamma, bend = draw.log(24, 60), draw(0.9, 2.2), draw(0, 1) * draw.chance(0.5)
        span = max(span, 20 * np.log10(white / wall) / (1 - (0.06 + 0.08 * bend) ** (1 / gamma)))
        greys = [(1 + 20 * np.log10(frame / white) / span).clip(0, 1) for frame in envelopes]
        greys = [(frame + bend * (frame**2 * (3 - 2 * frame) - frame)) ** gamma for frame in greys]
    noise = draw.log(1, 20) * draw.chance(0.15)
    return [
        255 * frame + noise * draw.normal(size, size) if noise else 255 * frame for frame in greys
    ]


def _with_overlays(draw, pictures, truth):
    """The pictures with a blanked catheter, graticule, text and JPEG loss. Colour marks are NaN."""
    size = len(pictures[0])
    radius, polar = _pixels(size)

    def paint():
        return [0, 0, draw(0, 50), draw(0, 255), np.nan][draw.rng.integers(5)]

    marks = Image.new("1", (size, size))
    pen, middle = ImageDraw.Draw(marks), size / 2
    if draw.chance(0.45):
        gap, long, wide = middle * draw(0.1, 0.3), draw(0.5, 4), draw(0.4, 1.5)
        for at in np.arange(-9, 10) * gap + middle:
            pen.rectangle([at - wide, middle - long, at + wide, middle + long], 1)
            pen.rectangle([middle - long, at - wide, middle + long, at + wide], 1)
    for _ in range(draw.rng.poisson(0.5)):
        words = "".join(draw.rng.choice(list("0123456789 LADRCmm:/"), draw.rng.integers(3, 16)))
        pen.text(
            (draw(0, size), draw(0, size)), words, 1, font_size=max(size * draw(0.02, 0.05), 6)
        )
    for _ in range(draw.rng.poisson(0.12)):
        through = [0, middle, size, middle] if draw.chance(0.5) else draw.rng.uniform(0, size, 4)
        pen.line(list(through), 1, draw.rng.integers(1, 3))
    drawn, ink = np.asarray(marks), np.nan if draw.chance(0.4) else draw(120, 255)
    disc, corners, rim = paint(), paint() * draw(0, 1), draw(0.9, 0.96) if draw.chance(0.15) else 1
    rim = max(rim, min(truth.vessel.max(), 1))
    blanked = radius < truth.catheter * draw.chance(0.93)
    hidden = np.zeros((size, size), bool)
    if draw.chance(0.05):
        # Flow shown in colour, or a mask.
        patches = draw.patches(*[draw(1, 6)] * 2) > draw(-1, 1)
        lines = (
            patches * truth.blood if draw.chance(0.6) else patches * draw.arc(0.5, 0.01)[:, None]
        )
        hidden = look_up(np.concatenate([lines, lines[:1]]), polar) > 0.5
    quality = int(draw(30, 95)) if draw.chance(0.25) else None
    for picture in pictures:
        picture[blanked], picture[~(radius < rim - 1 / DEPTHS)], picture[drawn] = disc, corners, ink
        unknown = np.isnan(picture) | hidden
        stored = np.rint(np.nan_to_num(picture).clip(0, 255)).astype(np.uint8)
        if quality:
            Image.fromarray(stored).save(file := io.BytesIO(), "JPEG", quality=quality)
            stored = np.asarray(Image.open(file))
        picture[:] = np.where(unknown, np.nan, stored)
    return pictures


def scan_converted(lines, size):
    """Resample (lines, depths) to a square picture of this `size`, with NaN beyond the field."""
    return look_up(np.concatenate([lines, lines[:1]]), _pixels(size)[1])


@lru_cache
def _pixels(size):
    """Each pixel's radius, and its line and depth."""
    y, x = (np.indices((size, size)) - (size - 1) / 2) / (size / 2)
    radius, line = np.hypot(y, x), np.arctan2(x, -y) % (2 * np.pi) * LINES / (2 * np.pi)
    return radius, np.stack([line, np.maximum(radius * DEPTHS - 0.5, 0)], axis=-1)


@lru_cache
def _photograph(name):
    photo = np.asarray(getattr(data, name)(), float)
    return photo[..., :3].mean(axis=-1) if photo.ndim == 3 else photo
