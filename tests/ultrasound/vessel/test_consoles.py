"""Tracing on other consoles, and knowing when it cannot be trusted."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import napari_mixtures as nm
from napari_mixtures.samples import shipped
from napari_mixtures.samples.ivus import pullback

SIZE = 192
Y, X = np.indices((SIZE, SIZE)) - (SIZE - 1) / 2
RADIUS, ANGLE = np.hypot(Y, X), np.arctan2(Y, X)
SAMPLE = pullback(frames=3, size=SIZE, seed=4)
FRAME, TRUTH = SAMPLE.scan.data[0], SAMPLE.anatomy[0]


def dice(labels, truth, least=3):
    ours, true = labels >= least, truth >= least
    return 2 * (ours & true).sum() / (ours.sum() + true.sum())


def ring_down(frame):
    return np.where(RADIUS < 19, 200 + 50 * np.cos(2 * RADIUS), frame) * (RADIUS > 9)


def bright_blood(frame):
    return frame + 40.0 * ((TRUTH == 3) & (RADIUS > 10))


def white_marks(frame):
    ticks = (np.minimum(abs(X), abs(Y)) < 1) & (RADIUS % 16 < 3)
    frame = np.where(ticks, 255, frame)
    frame[4:18, 120:190] = 255 * (data.text()[100:114, :70] < 90)
    return frame


def colour_marks(frame):
    colours = np.repeat(frame[..., None], 3, axis=-1)
    colours[(RADIUS > 88) & (RADIUS < 95)], colours[RADIUS < 11] = (150, 20, 10), (250, 240, 90)
    colours[abs(RADIUS - 24) < 0.7] = (0, 255, 255)
    return colours


def sepia(frame):
    return (frame[..., None] * [1, 0.8, 0.5]).astype(np.uint8)


def dark_grey_map(frame):
    return (frame / 255) ** 3


def grey_corners(frame):
    return np.where(frame == 0, 30, frame)


@pytest.mark.parametrize(
    "console",
    [ring_down, bright_blood, white_marks, colour_marks, sepia, dark_grey_map, grey_corners],
)
def test_other_consoles(console):
    vessel = nm.trace_vessel(console(FRAME))
    assert min(dice(vessel.labels, TRUTH, least) for least in (2, 3)) > 0.95
    assert not vessel.table["doubtful"].item()


def test_the_catheter_is_found_on_a_whole_screen_even_with_no_disc():
    frame = np.where(RADIUS < 11, np.roll(FRAME, -22, axis=1), FRAME)
    screen = np.pad(frame, ((10, 90), (150, 30)))
    screen[230:280, 20:350] = data.grass()[:50, :330]
    vessel = nm.trace_vessel(screen)
    assert vessel.rays.catheter.centre == pytest.approx((105.5, 245.5), abs=8)
    assert dice(vessel.labels, np.pad(TRUTH, ((10, 90), (150, 30)))) > 0.95


def test_a_vein_whose_wall_touches_the_catheter(rng):
    within = np.hypot((X + 27) / 38, (Y + 5) / 62)
    echo = np.select([within < 1, within < 1.3], [0.03, 1], 0.3)
    frame = ring_down(np.minimum(150 * echo * rng.rayleigh(size=echo.shape), 255) * (RADIUS < 95))
    assert dice(nm.trace_vessel(frame).labels, 3 * (within < 1)) > 0.93


def test_blood_as_bright_as_the_plaque_is_told_by_its_motion(rng):
    echo = np.where(SAMPLE.labels[1] == 3, 10, 3.4)
    lumen = SAMPLE.anatomy[1] == 3

    def speckle():
        return np.hypot(*ndimage.gaussian_filter(rng.normal(size=(2, SIZE, SIZE)), (0, 0.6, 0.6)))

    wall = speckle()
    film = np.array([np.log(echo * np.where(lumen, speckle(), wall) + 0.2) for _ in range(5)])
    film = (film - film.min()) * (RADIUS > 10) * (RADIUS < 94)
    together, alone = nm.trace_vessel(film).labels[2], nm.trace_vessel(film[2]).labels
    assert dice(together, 3 * lumen) > max(0.93, dice(alone, 3 * lumen))


@pytest.mark.parametrize("half_width", [0, 0.4, 1.0])
def test_the_arc_of_calcium_is_taken_about_the_lumen(half_width):
    frame, arc = FRAME.astype(float), np.abs(ANGLE - 0.5) < half_width
    depth = ndimage.distance_transform_edt(TRUTH != 3)
    frame[arc & (depth > 0) & (depth <= 5)] = 250
    frame[arc & (depth > 5)] /= 8
    rows, columns = np.nonzero(arc & (depth > 0) & (depth <= 1))
    row, column = ndimage.center_of_mass(TRUTH == 3)
    true = np.degrees(np.ptp(np.arctan2(rows - row, columns - column))) if half_width else 0
    assert nm.trace_vessel(frame).table["calcium_arc_deg"].item() == pytest.approx(true, abs=10)


OTHERS = {
    "noise": lambda rng: rng.random((128, 128)),
    "speckle": lambda rng: rng.rayleigh(size=RADIUS.shape) * (RADIUS > 10) * (RADIUS < 94),
    "coins": lambda rng: data.coins(),
    "retina": lambda rng: data.retina()[::4, ::4],
    "tissue": lambda rng: data.immunohistochemistry(),
    "heart": lambda rng: np.asarray(shipped.heart().data[0]),
    "ramp": lambda rng: X + Y,
}


@pytest.mark.parametrize("name", OTHERS)
def test_what_is_not_ivus_is_doubtful(name, rng):
    assert nm.trace_vessel(OTHERS[name](rng)).table["doubtful"].all()


def test_only_the_spoilt_frames_of_a_pullback_are_doubtful(rng):
    film = pullback(frames=8, size=128).scan.data.copy()
    film[2], film[5] = rng.integers(0, 255, film[2].shape), 0
    assert np.flatnonzero(nm.trace_vessel(film).table["doubtful"]).tolist() == [2, 5]
