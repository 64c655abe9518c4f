import numpy as np
import pytest

from napari_mixtures.engine.kernels import IDENTITY_TAPS, gaussian_taps, smooth, softmax
from napari_mixtures.engine.sweeps import mean_field_sweeps


@pytest.mark.parametrize("shape", [(2, 4, 70, 90), (1, 3, 300, 2), (1, 1, 1, 3000), (1, 2, 1, 1)])
@pytest.mark.parametrize("widths", [(0.9, 0.9), (0, 2), (4, 0)])
@pytest.mark.parametrize("across", [False, True])
def test_fused_sweeps_have_the_bits_of_separate_ones(rng, shape, widths, across):
    energy = rng.normal(0, 2, (3, *shape)).astype(np.float32)
    valid = rng.random(shape) > 0.1
    _, y, x = gaussian_taps((0, *widths))
    taps, sides, gain = [5 * y, 5 * y, 2 * y], y if across else None, np.float32(0.4)

    def separately(relative):
        posteriors, unary = softmax(energy, valid), energy
        if across:
            padded = np.pad(relative(posteriors), [(0, 0), (0, 0), (1, 1), (0, 0), (0, 0)])
            unary = energy + smooth(padded[:, :, :-2] + padded[:, :, 2:], (IDENTITY_TAPS, y, x))
        for scale, taps_y in zip((1, 1, gain), taps, strict=True):
            coupling = smooth(relative(posteriors), (IDENTITY_TAPS, taps_y, x))
            posteriors = softmax(scale * unary, valid, coupling)
        return posteriors

    expected = separately(lambda posteriors: posteriors - posteriors[0])
    np.testing.assert_allclose(expected, separately(lambda posteriors: posteriors), atol=2e-5)
    for slices in (slice(None), slice(1, 3)):
        found = mean_field_sweeps(energy.copy(), valid, slices, taps, x, sides, gain)
        np.testing.assert_array_equal(found, expected[:, :, slices])
