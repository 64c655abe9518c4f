import dask.array as da
import numpy as np
import pytest
from dock_controls import press, unfold
from qtpy.QtWidgets import QApplication
from scanner_files import save_ultrasonix
from scipy import signal

import napari_mixtures as nm

LINEAR = {"sampling_mhz": 40, "band_mhz": (3, 9), "pitch_mm": 0.2}


@pytest.fixture
def dock(open_dock):
    dock = open_dock("Ultrasound maps")
    unfold(dock)
    return dock


def test_one_press_makes_the_samples_picture_and_it_unwraps(viewer, dock, finish):
    (rf,) = viewer.open_sample("napari-mixtures", "rf")
    press(dock, "Make map")
    assert "Press Make image first" in dock.status.value
    press(dock, "Make image")
    finish(dock)
    picture, expected = viewer.layers[-1], nm.bmode(rf.data, "ivus")
    np.testing.assert_array_equal(picture.data, expected.data)
    scan = nm.from_layers(picture)
    assert (scan.spacing, scan.unit, scan.nodata) == (pytest.approx(expected.spacing), "mm", 0)

    # Settings that no longer apply are not passed on, and the layer is updated in place.
    controls = dock.rf_step.options.controls
    controls["gain_db"].value, controls["output"].value = 6, "linear"
    press(dock, "Make image")
    finish(dock)
    assert list(viewer.layers) == [rf, picture]
    np.testing.assert_array_equal(picture.data, nm.bmode(rf.data, "ivus", output="linear").data)

    press(dock, "Unwrap")
    finish(dock)
    np.testing.assert_allclose(viewer.layers[-1].data, nm.to_polar(picture.data), rtol=1e-4)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0)])
def test_samples_may_lie_along_any_axis(viewer, dock, finish, rng, order):
    rf = rng.normal(size=(2, 24, 400))
    viewer.add_image(da.from_array(rf.transpose(order)))
    dock.rf_step.options.set(nm.BmodeSettings(**LINEAR))
    press(dock, "Make image")
    finish(dock)
    assert isinstance(viewer.layers[-1].data, da.Array)
    press(dock, "Copy this step as Python")
    exec(QApplication.clipboard().text(), namespace := {"viewer": viewer})
    for data in (viewer.layers[-1].data, namespace["result"].data):
        np.testing.assert_allclose(data, nm.bmode(rf, **LINEAR).data, atol=1e-3)


def test_labels_and_colour_pictures_unwrap(viewer, dock, finish, rng):
    labels = rng.integers(4, size=(41, 41))
    dock.rf_step.lines.value = 16
    dock.rf_step.picture.value = viewer.add_labels(labels)
    press(dock, "Unwrap")
    finish(dock)
    expected = nm.to_polar(labels, lines=16, interpolation="nearest")
    np.testing.assert_array_equal(viewer.layers[-1].data, expected)
    dock.rf_step.picture.value = viewer.add_image(
        rng.integers(255, size=(41, 41, 3), dtype=np.uint8)
    )
    press(dock, "Unwrap")
    finish(dock)
    assert viewer.layers[-1].rgb
    assert viewer.layers[-1].data.shape == (16, 21, 3)


def test_missing_and_wrong_settings_are_sentences(viewer, dock, finish, rng):
    def complaint(**values):
        for name, value in values.items():
            dock.rf_step.options.controls[name].value = value
        press(dock, "Make image")
        finish(dock)
        return dock.status.value

    assert "Open RF first" in complaint()
    viewer.add_image(rng.normal(size=(24, 400)))
    assert "sampling rate" in complaint()
    assert "line pitch" in complaint(sampling_mhz=40)
    assert "both ends" in complaint(pitch_mm=0.2, low=3)
    assert "Nyquist" in complaint(high=30)
    assert len(viewer.layers) == 1


def test_a_files_header_fills_in_the_sampling_rate(viewer, dock, finish, rng, tmp_path):
    viewer.add_image(rng.normal(size=(40, 40)))
    save_ultrasonix(tmp_path / "a.rf", rng.normal(0, 500, (2, 300, 200)))
    (rf,) = viewer.open(tmp_path / "a.rf", plugin="napari-mixtures")
    assert (dock.rf_step.rf.value, dock.rf_step.depth_axis.value) == (rf, -1)
    dock.rf_step.options.controls["pitch_mm"].value = 0.1
    press(dock, "Make image")
    finish(dock)
    expected = nm.bmode(rf.data, sampling_mhz=40, pitch_mm=0.1)
    np.testing.assert_allclose(viewer.layers[-1].data, expected.data, atol=1e-3)


def test_the_band_is_found_and_the_lines_get_their_scale(viewer, dock, finish, rng):
    band = signal.butter(8, (4, 8), "bandpass", fs=40, output="sos")
    rf = viewer.add_image(signal.sosfilt(band, rng.normal(size=(2, 64, 1000))))
    rf.data += rng.normal(0, 0.01, rf.data.shape)
    controls = dock.rf_step.options.controls
    controls["sampling_mhz"].value = 40
    press(dock, "Find band")
    finish(dock)
    assert (controls["low"].value, controls["high"].value) == pytest.approx((4, 8), abs=0.6)
    for pitch in (0.2, 0.3):
        controls["pitch_mm"].value = pitch
        press(dock, "Make image")
        finish(dock)
        assert tuple(rf.scale) == pytest.approx((1, pitch, 1540 / 80_000))
        assert rf.units == viewer.layers[-1].units
    assert nm.from_layers(viewer.layers[-1]).axes == "tyx"
    assert dock.picker.image.value == viewer.layers[-1]
