import dask.array as da
import numpy as np
import pytest
from phantoms import agreement, noisy, regions
from scipy import ndimage

import napari_mixtures as nm

TRUTH = regions((128, 128), 3, size=9)
ATLAS = ndimage.gaussian_filter(np.equal.outer([1, 2, 3], TRUTH) * 1.0, (0, 4, 4))


def test_classes_have_the_atlass_order_and_may_look_alike():
    image = noisy(TRUTH, (150, 60, 150), 10)
    result = nm.segment(image, priors=ATLAS)
    assert agreement(result.labels, TRUTH) > 0.97
    np.testing.assert_allclose(result.model.means[:, 0], (150, 60, 150), atol=3)


@pytest.mark.parametrize(
    "given",
    [
        list(ATLAS),
        da.from_array(ATLAS, (1, 50, 70)),
        nm.Scan(ATLAS.T, "xyt"),
        [nm.Scan(prior_map.T, "xy") for prior_map in ATLAS],
    ],
)
def test_any_form_of_atlas_gives_the_same_lazy_result(given):
    image = noisy(TRUTH, noise=40)
    lazy = nm.segment(da.from_array(image, 50), axes="yx", priors=given).posteriors
    assert isinstance(lazy, da.Array)
    np.testing.assert_array_equal(lazy, nm.segment(image, priors=ATLAS).posteriors)


def test_a_class_is_never_given_where_its_map_is_0():
    atlas = np.ones(ATLAS.shape)
    atlas[2, :64] = 0
    image = noisy(TRUTH)
    labels = nm.segment(image, nm.fit(image), priors=atlas).labels
    assert not (labels[:64] == 3).any()
    assert agreement(labels[66:], TRUTH[66:]) > 0.97


def test_an_atlas_helps_painted_classes():
    image, strokes = noisy(TRUTH, (150, 60, 150), 10), TRUTH * (np.arange(128) % 40 == 9)
    assert agreement(nm.segment(image, scribbles=strokes, priors=ATLAS).labels, TRUTH) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": ATLAS, "classes": 2}, "3 maps"),
        ({"priors": ATLAS[:, 1:]}, "same grid"),
        ({"priors": ATLAS - 0.5}, "probabilities"),
        ({"priors": ATLAS * np.c_[[1, 0, 1]][..., None]}, "Map 2"),
        ({"priors": ATLAS, "spatial": "contextual"}, "atlas"),
    ],
)
def test_a_wrong_atlas_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        nm.segment(noisy(TRUTH), **options)
