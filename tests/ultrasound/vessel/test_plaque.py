"""Shadows, composition and the rules of validity, on phantoms whose truth is known."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import napari_mixtures as nm
from napari_mixtures.samples.ivus import pullback
from napari_mixtures.samples.rf import ivus_rf
from napari_mixtures.ultrasound.vessel.arcs import Arc
from napari_mixtures.ultrasound.vessel.border_checks import outlying_areas
from napari_mixtures.ultrasound.vessel.plaque_strokes import decode

SIZE = 160
Y, X = np.indices((SIZE, SIZE)) - (SIZE - 1) / 2
RADIUS, DEGREES = np.hypot(Y, X), np.degrees(np.arctan2(X, -Y)) % 360
SHARES = ["plaque_soft", "plaque_fibrous", "plaque_calcified", "plaque_shadow"]


def sector(span, inner, outer=SIZE):
    """About 3 o'clock."""
    return (abs((DEGREES + 90) % 360 - 180) <= span / 2) & (inner < RADIUS) & (outer >= RADIUS)


def phantom(*patches, plaque=-7, lumen=24):
    """A round artery on a 42 dB display. Each patch is a mask and its echo in dB."""
    echo = np.select([lumen > RADIUS, RADIUS < 44], [-22.0, plaque], 0)
    for where, decibels in patches:
        echo[where] = decibels
    echo += 10 * np.log10(np.random.default_rng(0).gamma(2, 0.5, echo.shape))
    return (190 + 6 * echo).clip(1, 255) * ((RADIUS > 8) & (RADIUS < 79))


def calcium(span):
    return (sector(span, 26, 30), 5), (sector(span, 30), -35)


def circles(frame=0, lumen=24):
    turn = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    unit = np.c_[np.cos(turn), np.sin(turn)]
    return {"lumen": {frame: 79.5 + lumen * unit}, "vessel": {frame: 79.5 + 44 * unit}}


@pytest.fixture(scope="module")
def sample():
    return pullback(frames=5, size=128, shadow=True)


@pytest.fixture(scope="module")
def traced(sample):
    return nm.trace_vessel(sample.scan)


@pytest.mark.parametrize(
    ("frame", "kind", "span"),
    [
        (phantom(*calcium(120)), "calcium", 120),
        (phantom(*calcium(300)), "calcium", 300),
        (phantom(*calcium(360)), "calcium", 360),
        (phantom(*calcium(120), (sector(70, 26, 30), -7)), "calcium", 120),
        (phantom((sector(80, 33), -35)), "attenuated", 80),
        (phantom((sector(80, 33), -35), plaque=-3), "attenuated", 80),
        (phantom((sector(25, 11, 14), 5), (sector(25, 14), -35)), "wire", 25),
        (phantom((np.hypot(Y, X - 57) < 13, -22)), None, 0),
        (phantom((sector(40, 20), -22)), None, 0),
        (phantom((sector(100, 44), -16), (sector(40, 20), -24)), None, 0),
    ],
    ids=[
        "calcium",
        "horseshoe",
        "ring",
        "dim",
        "attenuated",
        "isoechoic",
        "wire",
        "vein",
        "branch",
        "rim",
    ],
)
def test_what_casts_a_shadow_is_told(frame, kind, span):
    vessel = nm.trace_vessel(frame, contours=circles())
    assert [arc.kind for arc in vessel.arcs(0)] == ([kind] if kind else [])
    row = vessel.table.iloc[0]
    assert row["shadow_arc_deg"] == pytest.approx(span, abs=8)
    assert row["calcium_arc_deg"] == pytest.approx(span * (kind == "calcium"), abs=8)
    assert row["valid_vessel"] == (span <= 90)
    assert (vessel.composition[sector(span - 10, 37, 43)] == 4).all()


def test_a_gap_in_the_ring_down_is_no_wire():
    frame = phantom((~sector(40, 0) & (RADIUS < 12), 0), (sector(40, 20), -22))
    assert not nm.trace_vessel(frame, contours=circles(), catheter_radius=8).arcs(0)


def test_the_composition_is_the_true_one_in_maps_and_table(sample, traced):
    for label in range(1, 5):
        found, true = traced.maps["composition"] == label, sample.composition == label
        assert 2 * np.sum(found & true) / (found.sum() + true.sum()) > 0.8
    np.testing.assert_array_equal(traced.composition > 0, traced.labels == 2)
    np.testing.assert_allclose(traced.posteriors.sum(axis=0), traced.labels == 2, atol=1e-5)
    counts = np.array([np.bincount(frame.ravel(), minlength=5)[1:] for frame in traced.composition])
    np.testing.assert_allclose(traced.table[SHARES], counts / counts.sum(1)[:, None], atol=0.03)
    summary = traced.report(lesion=(1, 3)).summary
    volumes = [summary[f"{name}_volume_mm3"] for name in traced.plaque_shares]
    assert sum(volumes) == pytest.approx(summary["plaque_volume_mm3"])
    assert [summary[name] for name in SHARES] == pytest.approx(np.divide(volumes, sum(volumes)))


def test_lazy_and_written_maps_are_the_same(sample, traced, tmp_path):
    lazy = nm.trace_vessel(replace(sample.scan, data=da.from_array(sample.scan.data, (2, 50, 90))))
    np.testing.assert_array_equal(lazy.composition, traced.composition)
    np.testing.assert_array_equal(traced.posterior_frames(lazy=True), traced.posteriors)
    nm.write(traced, tmp_path / "a.tif", maps=["composition"])
    names = [row["name"] for row in nm.read_record(tmp_path / "a_composition.tif")["classes"]]
    assert names == ["Soft", "Fibrous", "Calcified", "Shadow"]


@pytest.mark.parametrize("gain", [lambda a: 0.5 * a, lambda a: a + 25.0, lambda a: a - 25.0])
def test_the_gain_does_not_matter(sample, gain):
    frame = sample.scan.data[2]
    changed = gain(frame).clip(0, 255) * (frame > 0)
    before, after = (nm.trace_vessel(image).table[SHARES] for image in (frame, changed))
    np.testing.assert_allclose(after, before, atol=0.03)


@pytest.mark.parametrize(("decibels", "name"), [(-18, "soft"), (-8, "fibrous"), (-1, "fibrous")])
def test_an_absent_class_stays_empty(decibels, name):
    vessel = nm.trace_vessel(phantom(plaque=decibels), contours=circles())
    assert vessel.plaque_shares[name] > 0.99


def test_strokes_retrain_the_classes():
    patch = sector(120, 24, 44)
    frame, strokes = phantom((patch, -7), plaque=-1), np.zeros((SIZE, SIZE), np.uint8)
    strokes[sector(30, 32, 36)] = 1
    vessel = nm.trace_vessel(frame, contours=circles())
    assert vessel.plaque_shares["soft"] < 0.01
    painted = nm.trace_vessel(frame, contours=circles(), plaque_scribbles=strokes)
    assert painted.plaque_shares["soft"] == pytest.approx(1 / 3, abs=0.04)
    assert vessel.retrained(strokes).plaque_shares == painted.plaque_shares
    assert painted.retrained(None).plaque_shares == vessel.plaque_shares
    reopened = nm.trace_vessel(frame, contours=nm.Contours.from_json(painted.drawn.to_json()))
    assert reopened.plaque_shares == painted.plaque_shares
    speckled = np.random.default_rng(0).integers(0, 4, strokes.shape)
    runs = vessel.retrained(speckled).drawn.strokes[0]
    np.testing.assert_array_equal(decode(runs, speckled.shape), speckled)
    with pytest.raises(ValueError, match="hold 4"):
        vessel.retrained(4 * strokes)


def test_rf_is_classified_by_its_envelope_however_it_is_shown(tmp_path):
    simulated = ivus_rf()
    for output in ("linear", "log"):
        path = nm.write(nm.bmode(simulated.rf, "ivus", output=output), tmp_path / f"{output}.tif")
        composition = np.asarray(nm.trace_vessel(nm.read(path)).composition)
        for label, tissue in enumerate(("lipid", "fibrous", "calcified"), 1):
            true = simulated.labels == 1 + simulated.names.index(tissue)
            assert np.mean(composition[true] == label) > 0.8


def test_drawn_arcs_and_exclusions_replace_what_was_found(traced):
    drawn = traced.drawn.with_arcs(2, ()).with_arcs(0, [Arc("attenuated", 0, 120)])
    table = traced.redrawn(drawn).table
    assert table.loc[2, ["shadow_arc_deg", "plaque_shadow"]].tolist() == [0, 0]
    assert table["attenuated_arc_deg"][0] == pytest.approx(120, abs=10)
    assert table["plaque_shadow"][0] > 0
    pd.testing.assert_series_equal(table.loc[3], traced.table.loc[3])
    without = traced.redrawn(replace(traced.drawn, references=(0, 4)).with_excluded([0, 2]))
    report = without.report(lesion=(2, 3))
    assert (report.frames.tolist(), report.references) == ([1, 3, 4], (1, 4))
    assert without.narrowest_frame != 2
    assert without.plaque_shares["shadow"] < traced.plaque_shares["shadow"] / 2


def test_a_border_that_is_mostly_hidden_or_stands_out_is_doubtful(traced):
    hidden = traced.redrawn(traced.drawn.with_arcs(1, [Arc("calcium", 0, 200)]))
    assert hidden.doubtful.tolist() == [False, True, False, False, False]
    film = np.array([phantom(lumen=lumen) for lumen in (24, 24, 24, 30, 24, 24, 24)])
    assert np.flatnonzero(nm.trace_vessel(film).doubtful).tolist() == [3]
    assert not outlying_areas(np.array([9, 7, 5, 3, np.nan, 5, 7, 9])).any()


def invalid(report):
    return {name[6:] for name, ok in report.summary.items() if name.startswith("valid_") and not ok}


def test_a_figure_that_fails_a_rule_is_marked(traced, tmp_path):
    marks = {"lesion": (1, 3), "references": (0, 4)}
    healthy = traced.redrawn({"lumen": {i: traced.contours["vessel"][i] for i in (0, 4)}})
    assert (invalid(healthy.report(**marks)), healthy.report(**marks).cautions) == (set(), ())
    compared = {
        "reference_lumen_area",
        "reference_vessel_area",
        "area_stenosis",
        "remodelling_index",
    }
    assert invalid(traced.report(lesion=(2, 2), references=(1, 3))) == compared
    for places in ({}, {"distance_mm": np.arange(5) * 11.0}):
        assert invalid(replace(healthy, places=places).report(**marks)) >= compared
    unplaced = replace(healthy, places={}).report()
    assert "10 mm" not in unplaced.decisions["references"].evidence

    report = healthy.redrawn(healthy.drawn.with_arcs(2, [Arc("calcium", 0, 120)])).report(**marks)
    assert invalid(report) >= {"vessel_area", "plaque_burden", "percent_atheroma_volume"}
    assert "area_stenosis" not in invalid(report)
    page = nm.write_report(report, tmp_path / "a.html").read_text("utf-8")
    assert f"{report.summary['plaque_burden']:.1%} †" in page
    assert f"{report.summary['area_stenosis']:.1%} †" not in page
    assert "Pixel size: 0.0625 × 0.0625 mm" in page
    lesion, frames = (pd.read_csv(tmp_path / f"a_{name}.csv") for name in ("lesion", "frames"))
    assert not lesion["valid_plaque_burden"].item()
    assert frames["valid_vessel"].tolist() == [True, True, False, True, True]
