import numpy as np
import pytest
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.segmentation.painting.stroke_dilation import TUNING, ray_lengths, surround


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


@pytest.mark.parametrize(("radius", "least_dice"), [(3, 0.6), (8, 0.9)])
def test_faint_rare_spots_do_not_swell(rng, radius, least_dice):
    y, x = np.indices((256, 256))
    spots = np.hypot(y % 64 - 32, x % 64 - 32) < radius
    strokes = np.where(spots & (y < 170), 2, np.isin(y, [3, 4, 62, 63, 191, 192, 250, 251]))
    image = rng.normal(10 + ndimage.gaussian_filter(1.0 * spots, 0.5), 0.5)
    found = nm.segment(image, scribbles=strokes).labels == 2
    assert 2 * (found & spots).sum() / (found.sum() + spots.sum()) > least_dice


def test_only_a_thin_class_that_stands_out_has_a_surround(rng):
    in_class, steps = np.repeat([True, False], 100), np.arange(TUNING.max_steps + 1)
    valid = np.ones((200, len(steps)), bool)
    thin, thick = (10.0 * (in_class[:, None] & (steps < width))[None] for width in (2, 9))
    rays, outside = surround(thin, valid, in_class)
    assert in_class[rays].all() and set(outside) == {2, 3, 4}
    for x, members in (thin, ~in_class), (thick, in_class), (rng.normal(0 * thin), in_class):
        assert not len(surround(x, valid, members)[0])
