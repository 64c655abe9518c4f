import numpy as np
import pytest
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.segmentation.painting.stroke_dilation import TUNING, ray_lengths


@pytest.mark.parametrize("seed", range(2))
def test_dabs_in_the_middles_of_nuclei_find_their_rims_too(seed):
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:384, :384] % 96 - 48
    nuclei, rows = np.hypot(y, x) < 30, np.mgrid[:384, :384][0]
    strokes = 2 * (np.hypot(y, x) < 5) + (np.abs(np.hypot(y, x) - 36) < 1) * (y > 20)
    spots = ndimage.gaussian_filter(rng.normal(0, 20, nuclei.shape), 2)
    clean = ndimage.gaussian_filter(nuclei * (30 + spots), 1.5)
    images = [rng.normal(clean + haze, 1) for haze in (20, 45)]
    model = nm.fit(images, scribbles=[strokes * (rows < 200)] * 2)
    found = nm.segment(images[1], model).labels == 2
    assert found.sum() == pytest.approx(nuclei.sum(), rel=0.08)


def test_a_ray_ends_at_an_edge_and_has_no_length_where_classes_overlap(rng):
    ids, valid = np.repeat([1, 2], 50), np.ones((100, TUNING.max_steps + 1), bool)
    x = np.where((ids == 2)[:, None] & (np.arange(TUNING.max_steps + 1) < 5), 10.0, 0.0)[None]
    assert ray_lengths(x, valid, ids, 0 * ids).tolist() == [TUNING.max_steps] * 50 + [5] * 50
    assert not ray_lengths(rng.normal(x, 10), valid, ids, 0 * ids).any()
