"""Drawn contours: their geometry against ellipses, their pull, and their file."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from skimage.draw import polygon2mask

import napari_mixtures as nm
from napari_mixtures.samples.ivus import pullback
from napari_mixtures.ultrasound.vessel.arcs import Arc, arcs_of, ray_kinds
from napari_mixtures.ultrasound.vessel.calibration import Calibration
from napari_mixtures.ultrasound.vessel.corrections import affected_frames, corrected_borders
from napari_mixtures.ultrasound.vessel.outlines import inside
from napari_mixtures.ultrasound.vessel.rays import ANGLES

FILM = np.repeat(pullback(frames=1, size=128).scan.data, 16, axis=0)


def ellipse(centre, long, short, turn=0.0, count=60):
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    points = (long * np.cos(angle) + 1j * short * np.sin(angle)) * np.exp(1j * turn)
    return np.stack([points.real, points.imag], axis=1) + centre


@pytest.fixture(scope="module")
def traced():
    return nm.trace_vessel(FILM, spacing=(0.5, 0.06, 0.06), unit="mm")


@pytest.mark.parametrize("seed", range(6))
def test_ellipses_have_their_known_sizes_wherever_the_catheter_is(traced, seed):
    rng = np.random.default_rng(seed)
    centre, turn = rng.uniform(45, 85, 2), rng.uniform(0, 3)
    long, short, count = rng.uniform(15, 22), rng.uniform(8, 15), [12, 60, 1000][seed % 3]
    lumen = ellipse(centre, long, short, turn, count)[:: rng.choice([-1, 1])]
    vessel = ellipse(centre, long + 9, short + 4, turn, count)
    drawn = traced.redrawn({"lumen": {3: lumen}, "vessel": {3: vessel}})
    areas = np.pi * 0.06**2 * np.array([long * short, (long + 9) * (short + 4)])
    expected = {
        "lumen_area_mm2": areas[0],
        "vessel_area_mm2": areas[1],
        "plaque_burden": 1 - areas[0] / areas[1],
        "lumen_diameter_min_mm": 0.12 * short,
        "lumen_diameter_max_mm": 0.12 * long,
        "lumen_eccentricity": 1 - short / long,
        "vessel_diameter_min_mm": 0.12 * (short + 4),
        "vessel_diameter_max_mm": 0.12 * (long + 9),
        "plaque_thickness_max_mm": 0.06 * 9,
    }
    row = drawn.table.iloc[3]
    assert row[list(expected)].to_dict() == pytest.approx(
        expected, rel=0.01 if count == 12 else 1e-3
    )
    assert (row["drawn"], row["doubtful"]) == (True, False)
    true = polygon2mask((128, 128), ellipse(centre, long, short, turn, 500))
    assert np.sum(true != (drawn.labels[3] == 3)) < 12


def test_thickness_and_diameters_run_through_the_lumens_centre_in_oblong_pixels():
    lumen, vessel = ellipse((60, 60), 20, 20) / [2, 1], ellipse((66, 68), 36, 36) / [2, 1]
    contours = {"lumen": {0: lumen}, "vessel": {0: vessel}}
    row = nm.trace_vessel(FILM[0, ::2], spacing=(2, 1), contours=contours).table.iloc[0]
    expected = {
        "lumen_diameter_min": 40,
        "lumen_diameter_max": 40,
        "vessel_diameter_min": 2 * np.sqrt(36**2 - 10**2),
        "vessel_diameter_max": 72,
        "plaque_thickness_min": 6,
        "plaque_thickness_max": 26,
        "plaque_eccentricity": 20 / 26,
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-3)


def test_a_drawn_contour_is_final_and_pulls_its_neighbours(traced):
    points = (traced.contours["lumen"][8] - 63.5) * 1.25 + 63.5
    drawn = nm.trace_vessel(traced.scan, contours={"lumen": {8: points}})
    np.testing.assert_allclose(drawn.contours["lumen"][8], points)
    growth = (drawn.table["lumen_area_mm2"] / traced.table["lumen_area_mm2"]).to_numpy()
    assert growth[8] == pytest.approx(1.25**2, rel=0.01)
    assert growth[7] == pytest.approx((1 + 0.25 * 0.5**0.4) ** 2, rel=0.01)
    assert (np.diff(growth[:9]) > 0).all()
    assert (np.diff(growth[8:]) < 0).all()
    stepwise = traced.redrawn({"vessel": {2: points}}).redrawn(drawn.drawn)
    pd.testing.assert_frame_equal(stepwise.table, drawn.table)


def corrected(radii, drawn, rays):
    """The corrected lumen radii (frames, rays), for traced ones inside a far wider vessel."""
    both = np.stack([radii, radii + 9], axis=1)
    limits = np.broadcast_to([[-999], [999]], (len(radii), 2, 2, 96))
    return corrected_borders(range(len(radii)), both, drawn, rays, limits)[:, 0]


def test_every_edit_moves_the_others_by_a_share_in_its_direction(traced, rng):
    rays, drawn = traced.rays, nm.Contours()
    radii = before = 1.5 + rng.normal(0, 0.03, (90, 1)) + 0.1 * np.sin(ANGLES)
    for frame, change in [(30, 0.4), (34, 0), (32, -0.1), (38, -0.5), (36, 0), (64, 0.2), (50, 0)]:
        edit = change * np.maximum(np.cos(ANGLES), 0)
        earlier, drawn = drawn, drawn.with_border("lumen", frame, rays.points(before[frame] + edit))
        after = corrected(radii, drawn, rays)
        moves = (after - before) * (np.sign(change) or 1)
        assert ((moves > -1e-3) & (moves < abs(edit) + 1e-3)).all()
        assert moves[frame + 1].max() >= 0.3 * abs(change)
        unaffected = np.setdiff1d(range(90), affected_frames(earlier, drawn, 90))
        np.testing.assert_array_equal(after[unaffected], before[unaffected])
        before = after


def test_mending_a_stray_frame_leaves_its_neighbours_alone(traced):
    radii = np.where(np.arange(9)[:, None] == 4, 0.7, np.full(96, 1.5))
    drawn = nm.Contours().with_border("lumen", 4, traced.rays.points(radii[0]))
    np.testing.assert_allclose(corrected(radii, drawn, traced.rays), 1.5)


def test_keeping_a_frame_changes_no_size():
    vessel = nm.trace_vessel(pullback(frames=5, size=128).scan)
    kept = vessel.redrawn({name: {2: vessel.outline(name, 2)} for name in ("lumen", "vessel")})
    sizes = [result.table.filter(like="_mm") for result in (kept, vessel)]
    pd.testing.assert_frame_equal(*sizes, rtol=1e-6)


def test_a_traced_border_gives_way_to_a_drawn_one(traced):
    wide, narrow = ellipse((64, 64), 50, 50), ellipse((64, 64), 12, 12)
    table = traced.redrawn({"lumen": {0: wide}, "vessel": {15: narrow}}).table
    assert (table["lumen_area_mm2"] <= 1.002 * table["vessel_area_mm2"]).all()
    assert traced.redrawn({"lumen": {0: wide}, "vessel": {0: narrow}}).doubtful[0]


def test_a_blank_frame_can_be_drawn_on():
    film = FILM[:3] * np.array([1, 0, 1])[:, None, None]
    vessel = nm.trace_vessel(film, contours={"lumen": {1: ellipse((64, 64), 20, 20)}})
    assert vessel.table["lumen_area"][1] == pytest.approx(400 * np.pi, rel=1e-3)
    assert vessel.table["doubtful"].tolist() == [False, True, False]
    assert set(np.unique(vessel.labels[1])) == {0, 1, 3}
    assert vessel.points.groupby("frame").size().tolist() == [192, 96, 192]


def test_a_long_straight_side_stays_straight(traced):
    half = ellipse((64, 64), 30, 30, count=200)[:101]
    area = traced.redrawn({"lumen": {0: half}}).table["lumen_area_mm2"][0]
    assert area == pytest.approx(np.pi * 1.8**2 / 2, rel=0.02)


def test_pixels_inside_an_outline_are_scikit_images(rng):
    for _ in range(10):
        outline = rng.uniform(-10, 50, (7, 2))
        np.testing.assert_array_equal(inside(outline, (30, 40)), polygon2mask((30, 40), outline))


@pytest.mark.parametrize(
    ("contours", "message"),
    [
        ([1, 2], "must be as in"),
        ({"plaque": {}}, "'plaque' is not known"),
        ({"lumen": {16: ellipse((64, 64), 9, 9)}}, "from 0 to 15"),
        ({"lumen": {0: ellipse((64, 64), 9, 9).T}}, "pairs"),
        ({"lumen": {0: ellipse((64, np.nan), 9, 9)}}, "finite"),
        ({"lumen": {0: [(1, 1), (5, 5), (9, 9)]}}, "encloses nothing"),
        ({"lumen": {0: [(9, 9), (50, 50), (9, 50), (40, 9)]}}, "crosses itself"),
        ({"vessel": {0: ellipse((640, 64), 9, 9)}}, "outside the picture"),
        (nm.Contours(shape=(16, 64, 64)), "drawn on"),
    ],
)
def test_bad_contours_are_named(contours, message):
    with pytest.raises(ValueError, match=message):
        nm.trace_vessel(FILM, contours=contours)


def test_contours_and_marks_reopen_exactly(traced, tmp_path):
    drawn = traced.redrawn({"vessel": {np.int64(4): ellipse((64, 64), 41, 37)}}).drawn
    drawn = replace(drawn, lesion=(3, None), references=(None, 14))
    drawn = drawn.with_arcs(2, [Arc("wire", 350, 20)]).with_arcs(5, []).with_excluded([9, 7])
    assert nm.Contours.from_json(json.loads(json.dumps(drawn.to_json()))) == drawn
    drawn.save(path := tmp_path / "a.json")
    again = traced.redrawn(nm.load_contours(path))
    pd.testing.assert_frame_equal(again.table, traced.redrawn(drawn).table)
    assert (again.report().lesion[0], again.report().references[1]) == (3, 14)
    with pytest.raises(FileExistsError):
        nm.Contours().save(path)


def test_saved_contours_bring_their_calibration(tmp_path):
    given = {"spacing": (None, 0.06, 0.05), "unit": "mm", "frame_rate": 30, "pullback_speed": 0.5}
    first = nm.trace_vessel(FILM[:2], centre=(63, 64), **given)
    first.drawn.save(path := tmp_path / "a.json")
    saved = nm.load_contours(path)
    pd.testing.assert_frame_equal(nm.trace_vessel(FILM[:2], contours=saved).table, first.table)
    other = nm.trace_vessel(FILM[:2], contours=saved, unit="µm", frame_spacing=200)
    assert other.drawn.calibration == Calibration((60, 50), "µm", 30, None, 200, (63, 64))
    assert other.table["distance_µm"].tolist() == [0, 200]


FIRST_VERSION = {
    "format": "napari-mixtures contours",
    "version": 1,
    "shape": [9, 64, 64],
    "lesion": [2, 5],
    "references": [None, 8],
    "lumen": {"3": [[10.5, 20], [20, 30], [30, 20]]},
    "vessel": {},
}


def test_a_file_of_the_first_version_opens_whole():
    path = Path(__file__).parents[2] / "released" / "contours-version-1-pullback.json"
    released, contours = json.loads(path.read_text()), nm.load_contours(path)
    assert released["version"] == 1
    assert {name: contours.to_json()[name] for name in released} == released | {"version": 2}
    areas = nm.trace_vessel(FILM, contours=contours).table
    # As the release measured them.
    assert [areas["lumen_area"][3], areas["vessel_area"][9]] == pytest.approx(
        [1243.8446, 4648.2373]
    )


def test_arcs_and_the_kinds_on_rays_convert_both_ways(rng):
    for kinds in (np.zeros(96, int), np.ones(96, int), *rng.integers(0, 4, (5, 96))):
        np.testing.assert_array_equal(ray_kinds(arcs_of(kinds)), kinds)
    assert np.flatnonzero(ray_kinds([Arc("wire", 355, 10)])).tolist() == [0, 1, 95]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "upgrade"),
        ({"strokes": {"0": [[5, 5, 9999, 1]]}}, "outside"),
        ({"strokes": {"0": [[5, 5, 2, 4]]}}, "strokes"),
        ({"beats": [9999]}, "frame"),
        ({"format": "other"}, "not a napari-mixtures contours"),
        ({"lumen": {"x": []}}, "lumen"),
        ({"lumen": {"3": [[1, "2"]]}}, "lumen"),
        ({"excluded": [9]}, "from 0 to 8"),
        ({"arcs": {"3": [{"kind": "stent", "start": 0, "span": 9}]}}, "stent"),
        ({"calibration": {"frame_rate": -1}}, "frame_rate"),
        ({"lesion": [2, 9]}, "from 0 to 8"),
    ],
)
def test_a_damaged_file_is_refused(change, message, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(FIRST_VERSION | change))
    with pytest.raises(ValueError, match=f"a.json.*{message}"):
        nm.load_contours(tmp_path / "a.json")
