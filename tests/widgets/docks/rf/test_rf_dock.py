import dask.array as da
import numpy as np
import pytest
from qtpy.QtWidgets import QApplication
from scanner_files import save_ultrasonix
from scipy import signal

import napari_mixtures as nm

LINEAR = {"sampling_mhz": 40, "band_mhz": (3, 9), "pitch_mm": 0.2}


@pytest.fixture
def dock(open_dock):
    return open_dock("RF to image")


def test_one_press_makes_the_samples_picture_and_it_unwraps(viewer, dock, finish):
    (rf,) = viewer.open_sample("napari-mixtures", "rf")
    dock.run_button.clicked()
    finish(dock)
    picture, expected = viewer.layers[-1], nm.bmode(rf.data, "ivus")
    np.testing.assert_array_equal(picture.data, expected.data)
    scan = nm.from_layers(picture)
    assert (scan.spacing, scan.unit, scan.nodata) == (pytest.approx(expected.spacing), "mm", 0)

    # Settings that no longer apply are not passed on, and the layer is updated in place.
    controls = dock.rf_options.controls
    controls["gain_db"].value, controls["output"].value = 6, "linear"
    dock.run_button.clicked()
    finish(dock)
    assert list(viewer.layers) == [rf, picture]
    np.testing.assert_array_equal(picture.data, nm.bmode(rf.data, "ivus", output="linear").data)

    dock.unwrap_button.clicked()
    finish(dock)
    np.testing.assert_allclose(viewer.layers[-1].data, nm.to_polar(picture.data), rtol=1e-4)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0)])
def test_samples_may_lie_along_any_axis(viewer, dock, finish, rng, order):
    rf = rng.normal(size=(2, 24, 400))
    viewer.add_image(da.from_array(rf.transpose(order)))
    dock.rf_options.set(nm.BmodeSettings(**LINEAR))
    dock.run_button.clicked()
    finish(dock)
    assert isinstance(viewer.layers[-1].data, da.Array)
    dock.copy_button.clicked()
    exec(QApplication.clipboard().text(), namespace := {"viewer": viewer})
    for data in (viewer.layers[-1].data, namespace["result"].data):
        np.testing.assert_allclose(data, nm.bmode(rf, **LINEAR).data, atol=1e-3)


def test_labels_and_colour_pictures_unwrap(viewer, dock, finish, rng):
    labels = rng.integers(4, size=(41, 41))
    dock.lines.value = 16
    dock.picture.value = viewer.add_labels(labels)
    dock.unwrap_button.clicked()
    finish(dock)
    expected = nm.to_polar(labels, lines=16, interpolation="nearest")
    np.testing.assert_array_equal(viewer.layers[-1].data, expected)
    dock.picture.value = viewer.add_image(rng.integers(255, size=(41, 41, 3), dtype=np.uint8))
    dock.unwrap_button.clicked()
    finish(dock)
    assert viewer.layers[-1].rgb
    assert viewer.layers[-1].data.shape == (16, 21, 3)


def test_missing_and_wrong_settings_are_sentences(viewer, dock, finish, rng):
    def complaint(**values):
        for name, value in values.items():
            dock.rf_options.controls[name].value = value
        dock.run_button.clicked()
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
    assert (dock.rf.value, dock.samples.value) == (rf, -1)
    dock.rf_options.controls["pitch_mm"].value = 0.1
    dock.run_button.clicked()
    finish(dock)
    expected = nm.bmode(rf.data, sampling_mhz=40, pitch_mm=0.1)
    np.testing.assert_allclose(viewer.layers[-1].data, expected.data, atol=1e-3)


def test_the_band_is_found_and_the_lines_get_their_scale(viewer, dock, finish, rng):
    band = signal.butter(8, (4, 8), "bandpass", fs=40, output="sos")
    rf = viewer.add_image(signal.sosfilt(band, rng.normal(size=(2, 64, 1000))))
    rf.data += rng.normal(0, 0.01, rf.data.shape)
    controls = dock.rf_options.controls
    controls["sampling_mhz"].value = 40
    dock.band_button.clicked()
    finish(dock)
    assert (controls["low"].value, controls["high"].value) == pytest.approx((4, 8), abs=0.6)
    for pitch in (0.2, 0.3):
        controls["pitch_mm"].value = pitch
        dock.run_button.clicked()
        finish(dock)
        assert tuple(rf.scale) == pytest.approx((1, pitch, 1540 / 80_000))
        assert rf.units == viewer.layers[-1].units
    assert nm.from_layers(viewer.layers[-1]).axes == "tyx"
    assert not dock.picker.axes.native.isVisible()
