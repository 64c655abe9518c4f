"""The report's figures, on a pullback of drawn circles."""

from dataclasses import replace

import numpy as np
import pytest

import napari_mixtures as nm
from napari_mixtures.samples.ivus import pullback
from napari_mixtures.ultrasound.vessel.wording import main_figures

LUMEN = np.array([1.9, 2.0, 1.8, 1.8, 1.4, 1.0, 1.3, 1.7, 1.75, 1.8, 1.7])
VESSEL = np.array([2.4, 2.4, 2.4, 2.4, 2.5, 2.6, 2.5, 2.3, 2.2, 2.2, 2.2])
FILM = pullback(frames=11, size=96).scan.data


def circles(radii):
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    return {
        i: 47.5 + 10 * radius * np.c_[np.cos(turn), np.sin(turn)] for i, radius in enumerate(radii)
    }


@pytest.fixture(scope="module")
def vessel():
    scan = nm.Scan(FILM, "tyx", (0.1, 0.1), "mm")
    contours = {"lumen": circles(LUMEN), "vessel": circles(VESSEL)}
    return nm.trace_vessel(scan, frame_rate=2, pullback_speed=1, contours=contours)


def test_the_figures_follow_their_definitions(vessel):
    summary = vessel.report(lesion=(3, 7), references=(2, 8)).summary
    lumen, outer = np.pi * LUMEN**2, np.pi * VESSEL**2
    expected = {
        "lesion_length_mm": 2,
        "minimum_lumen_frame": 5,
        "minimum_lumen_area_mm2": np.pi,
        "plaque_burden": 1 - 1 / 2.6**2,
        "area_stenosis": 1 - np.pi / lumen[[2, 8]].mean(),
        "remodelling_index": outer[5] / outer[[2, 8]].mean(),
        "lumen_volume_mm3": np.trapezoid(lumen[3:8], dx=0.5),
        "plaque_volume_mm3": np.trapezoid((outer - lumen)[3:8], dx=0.5),
        "percent_atheroma_volume": 100 * (1 - lumen[3:8].sum() / outer[3:8].sum()),
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_with_no_scale_a_length_is_in_frames():
    report = nm.trace_vessel(FILM[:5]).report(lesion=(1, 3), references=(0, 4))
    shown = {name: value for name, value, _ in main_figures(report)}
    assert shown["Lesion length"] == "2 frames"
    assert shown["Lumen volume"].endswith("px² × frames")


def test_the_suggestions_are_the_narrowing_and_the_widest_frames_near_it(vessel):
    report = vessel.report()
    assert (report.lesion, report.references, report.marked) == ((4, 6), (1, 9), [])
    far = replace(vessel, places={"distance_mm": np.arange(11) * 8.0})
    assert far.report(lesion=(3, 7)).references == (2, 8)


def test_only_the_given_frames_count(vessel):
    report = vessel.report(lesion=(3, 7), frames=[0, 2, 4, 6, 8, 10])
    assert (report.summary["minimum_lumen_frame"], report.references) == (6, (0, 8))
    assert report.table["frame"].tolist() == [0, 2, 4, 6, 8, 10]


def test_what_cannot_be_known_is_not_given(vessel):
    whole = vessel.report(lesion=(0, 10))
    assert np.isnan(whole.summary["area_stenosis"])
    assert "reference" in whole.warnings[0]
    unplaced = replace(vessel, places={}).report().summary
    assert np.isnan([unplaced["lesion_length_mm"], unplaced["lumen_volume_mm3"]]).all()
    without_scale = nm.trace_vessel(FILM[:3], frame_rate=2, pullback_speed=1).report(lesion=(0, 2))
    assert without_scale.summary["lesion_length_mm"] == 1
    assert np.isnan(without_scale.summary["lumen_volume"])


def test_volumes_are_in_the_scans_unit_and_one_frame_has_none():
    scan = nm.Scan(FILM[:2], "tyx", (0.01, 0.01), "cm", pullback_mm=(0, 5))
    contours = {"lumen": circles([1, 1])}
    summary = nm.trace_vessel(scan, contours=contours).report(lesion=(0, 1)).summary
    assert summary["lumen_volume_cm3"] == pytest.approx(np.pi * 0.1**2 * 0.5, rel=1e-3)
    assert nm.trace_vessel(FILM[0]).report().lesion == (0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lesion": (7, 3)}, "comes after"),
        ({"lesion": 3}, "two frames"),
        ({"references": (0, 11)}, "from 0 to 10"),
        ({"lesion": (3, 4), "frames": [0, 9]}, "no frame that counts"),
        ({"frames": []}, "None of the frames"),
    ],
)
def test_bad_marks_are_named(vessel, options, message):
    with pytest.raises(ValueError, match=message):
        vessel.report(**options)
