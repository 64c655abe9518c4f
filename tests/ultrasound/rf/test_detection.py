import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import napari_mixtures as nm

ARRAY = {"sampling_mhz": 40, "band_mhz": (3, 9)}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 100, shape)


def tone(mhz, samples=2000):
    return np.cos(2 * np.pi * mhz * np.arange(samples) / 40)


def test_agrees_with_scipy():
    rf = noise(4, 1500)
    sections = signal.butter(4, (3, 9), "bandpass", fs=40, output="sos")
    padded = np.pad(rf - rf.mean(axis=1, keepdims=True), ((0, 0), (500, 500)))
    expected = np.abs(signal.hilbert(signal.sosfiltfilt(sections, padded)))[:, 500:-500]
    result = nm.envelope(rf, **ARRAY)
    assert result.dtype == np.float32
    assert_allclose(result, expected, atol=1e-3)


@pytest.mark.parametrize("band", [(3, 9), None])
def test_recovers_a_pulse_in_place(band):
    time = (np.arange(801) - 400) / 40e6
    rf, expected = signal.gausspulse(time, fc=5.5e6, bw=0.2, retenv=True)
    assert_allclose(nm.envelope(rf, sampling_mhz=40, band_mhz=band), expected, atol=1e-3)


@pytest.mark.parametrize(("mhz", "amplitude"), [(0.5, 0), (3, 0.5), (5.5, 1), (9, 0.5), (16, 0)])
def test_band_corners_are_at_half_amplitude(mhz, amplitude):
    assert_allclose(nm.envelope(tone(mhz), **ARRAY)[200:-200], amplitude, atol=1e-3)


def test_a_loud_start_does_not_wrap_into_the_end():
    rf = tone(5.5)
    rf[:40] *= 1e4
    assert_allclose(nm.envelope(rf, **ARRAY)[-60:-30], 1, atol=0.05)


def test_depth_gain_undoes_attenuation():
    depth_cm = np.arange(2000) / 40e6 * 154000 / 2
    rf = tone(5) * 10 ** (-0.5 * 5 * 2 * depth_cm / 20)
    assert nm.envelope(rf, **ARRAY)[1800] < 0.2
    result = nm.envelope(rf, **ARRAY, attenuation=0.5, centre_mhz=5)
    assert_allclose(result[100:-100], 1, atol=1e-3)
    assert_array_equal(
        nm.envelope(rf, **ARRAY, attenuation=0.5),
        nm.envelope(rf, **ARRAY, attenuation=0.5, centre_mhz=6),
    )


@pytest.mark.parametrize("seed", range(6))
def test_lazy_equals_eager_for_any_chunks(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 6, seed % 4).tolist(), int(rng.integers(40, 200)))
    rf = noise(*shape, seed=seed)
    chunks = tuple(int(rng.integers(1, size + 1)) for size in shape)
    expected = nm.envelope(rf, **ARRAY, attenuation=0.5)
    for lazy in (da.from_array(rf, chunks), zarr.create_array({}, data=rf, chunks=chunks)):
        result = nm.envelope(lazy, **ARRAY, attenuation=0.5)
        assert isinstance(result, da.Array)
        assert (result.shape, result.dtype) == (shape, np.float32)
        assert_array_equal(result.compute(), expected)


def test_lines_are_independent_across_batches():
    rf = noise(300, 1000)
    assert_array_equal(nm.envelope(rf, **ARRAY)[-2:], nm.envelope(rf[-2:], **ARRAY))


def test_storage_and_offset_change_nothing():
    rf = noise(3, 200).round()
    expected = nm.envelope(rf, **ARRAY)
    rf.flags.writeable = False
    stored = [rf, rf.astype(">i2"), rf.astype("f2"), np.asfortranarray(rf), nm.Scan(rf)]
    for same in [*stored, (rf + 32768).astype("u2"), rf.tolist()]:
        assert_allclose(nm.envelope(same, **ARRAY), expected, atol=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -9999])
def test_missing_samples_stay_where_they_are(bad):
    rf = np.tile(tone(5.5) + 50, (3, 1))
    rf[0, 700] = rf[1] = bad
    result = nm.envelope(nm.Scan(rf, nodata=-9999), **ARRAY)
    assert_array_equal(np.isnan(result), ~np.isfinite(rf) | (rf == -9999))
    assert_allclose(result[0, 750:-100], 1, atol=0.01)


@pytest.mark.parametrize(
    ("rf", "options", "message"),
    [
        (noise(2, 99), {"band_mhz": (3, 20)}, "Nyquist.*20 MHz"),
        (noise(2, 99), {"band_mhz": (9, 3)}, "lower one first"),
        (noise(2, 99), {"band_mhz": (0, 9)}, "above 0"),
        (noise(2, 99), {"band_mhz": (3, np.nan)}, "nan"),
        (noise(2, 99), {"band_mhz": 5}, "two frequencies"),
        (noise(2, 99), {"sampling_mhz": 0}, "sampling_mhz=0"),
        (noise(2, 99), {"sampling_mhz": 40e6}, "in MHz"),
        (noise(2, 99), {"attenuation": -1}, "attenuation=-1"),
        (noise(2, 99), {"attenuation": 500}, "amplifies"),
        (noise(2, 99), {"attenuation": 1, "band_mhz": None}, "centre_mhz"),
        (noise(99, 3), {}, "3 samples.*last axis"),
        (noise(2, 99) + 0j, {}, "complex"),
        (noise(0, 99), {}, "empty"),
        ("echo.npy", {}, "is a path"),
        (1.0, {}, "axes"),
    ],
)
def test_bad_input_is_named(rf, options, message):
    with pytest.raises(ValueError, match=message):
        nm.envelope(rf, **ARRAY | options)
