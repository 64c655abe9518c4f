import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import signal, stats

import napari_mixtures as nm
from napari_mixtures.samples.rf import BACKSCATTER_DB, ivus_rf

CATHETER = {"sampling_mhz": 200, "band_mhz": (20, 60)}
OUTER = slice(800, 1000)  # Nothing but adventitia lies this deep.


@pytest.fixture(scope="module")
def sample():
    return ivus_rf()


def test_shape_and_seed(sample):
    assert (sample.rf.shape, sample.rf.dtype) == ((256, 1024), np.int16)
    assert_array_equal(ivus_rf(0).rf, sample.rf)
    assert abs(np.corrcoef(ivus_rf(1).rf.ravel(), sample.rf.ravel())[0, 1]) < 0.1


def test_raw_speckle_is_rayleigh(sample):
    assert set(np.unique(sample.polar_labels[:, OUTER])) == {sample.names.index("adventitia") + 1}
    # Every fourth line and twentieth sample are far enough apart to be independent.
    values = nm.envelope(sample.rf, **CATHETER, attenuation=0.8)[::4, OUTER][:, ::20].ravel()
    values = values.astype(float)
    assert stats.kstest(values, "rayleigh", stats.rayleigh.fit(values, floc=0)).pvalue > 0.05
    assert stats.kstest(values, "expon", stats.expon.fit(values, floc=0)).pvalue < 1e-6
    assert values.mean() / values.std() == pytest.approx(1.91, rel=0.07)


def test_echoes_fade_and_fall_in_frequency_as_theory_says(sample):
    raw = nm.envelope(sample.rf, **CATHETER)
    fade_db = 20 * np.log10(raw[:, 750:800].mean() / raw[:, 950:1000].mean())
    frequency, power = signal.welch(sample.rf[:, OUTER].astype(float), fs=200, nperseg=100)
    centre = np.average(frequency, weights=power.mean(axis=0))
    nepers_per_mhz = 0.8 * 2 * 900 * 0.000385 * np.log(10) / 20
    assert centre == pytest.approx(40 - (20 / 2.355) ** 2 * nepers_per_mhz, abs=0.5)
    assert fade_db == pytest.approx(0.8 * centre * 2 * 200 * 0.000385, abs=0.7)


def test_the_tissue_map_lies_on_the_image(sample):
    image = nm.bmode(sample.rf, "ivus", output="linear").data
    assert_array_equal(sample.labels > 0, image > 0)
    level = {
        name: 20 * np.log10(np.median(image[sample.labels == label]))
        for label, name in enumerate(sample.names, start=1)
    }
    for name, expected in BACKSCATTER_DB.items():
        assert level[name] - level["adventitia"] == pytest.approx(expected, abs=2)
