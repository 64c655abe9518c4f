"""A second thread reads and labels tiles, and changes no result."""

import dask
import numpy as np
import pytest

import napari_mixtures as nm


@pytest.mark.parametrize("reach", ["everywhere", "near"])
def test_posteriors_do_not_depend_on_the_number_of_threads(rng, reach):
    rough = np.indices((540, 330))[1] >= 160
    strokes = np.zeros(rough.shape, np.uint8)
    strokes[20:380, 60:63], strokes[20:380, 260:263] = 1, 2
    image, results = rng.normal(100, 5 + 15 * rough), []
    for threads in (1, 2):
        with dask.config.set(num_workers=threads):
            results.append(nm.segment(image, scribbles=strokes, reach=reach))
    assert np.array_equal(results[0].posteriors, results[1].posteriors)
