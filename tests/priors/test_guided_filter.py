import numpy as np
import pytest
from scipy import ndimage

from napari_mixtures.data.block import Block
from napari_mixtures.mixture.class_mixture import ClassMixture
from napari_mixtures.mixture.density import Density
from napari_mixtures.mixture.families import Gaussian
from napari_mixtures.priors import Evidence
from napari_mixtures.priors.guided_filter import PosteriorGuidedFilter

RATIOS = np.array([0.0, 1, 1])
RADIUS = np.hypot(*(np.indices((120, 120)) - 60))
DISC = RADIUS < 30
LEVELS = Gaussian(np.array([[0.0], [1.0]]), np.full((2, 1, 1), 0.01))


def filtered(image, predicted, width, painted=None, corner=0):
    block = Block(
        np.float32(image)[None, None, None],
        np.ones((1, 1, *image.shape), bool),
        RATIOS,
        (0, 0, corner, corner),
    )
    mixture = ClassMixture(Density(LEVELS, np.full(2, 0.5)), (0, 1))
    evidence = Evidence(block, lambda: block, mixture, painted=painted)
    return PosteriorGuidedFilter(width, RATIOS)(
        np.float32([~predicted, predicted])[:, None, None], evidence, np.s_[:]
    )


def test_a_lost_rim_and_a_hole_are_mended_under_uneven_light(rng):
    image = rng.normal(DISC, 0.1) + np.linspace(0, 2, 120)
    predicted = (RADIUS < 27) & (RADIUS > 3)
    posteriors = filtered(image, predicted, 7)
    np.testing.assert_allclose(posteriors.sum(axis=0), 1, atol=1e-5)
    labels = posteriors[1, 0, 0] > 0.5
    assert labels[RADIUS <= 3].all()
    assert np.sum(labels != DISC) < np.sum(predicted != DISC) / 2


def test_a_thin_line_that_the_image_shows_is_kept(rng):
    line = np.abs(np.indices((120, 120))[0] - 60.5) < 1
    labels = filtered(rng.normal(line, 0.05), line, 7)[1, 0, 0] > 0.5
    np.testing.assert_array_equal(labels, line)
    assert ndimage.gaussian_filter(line * 1.0, 7).max() < 0.5


def test_a_painted_pixel_keeps_its_class():
    painted = np.where(RADIUS < 2, 0, -1)[None, None]
    assert filtered(DISC, DISC & (RADIUS >= 2), 7, painted)[0][painted == 0].min() == 1


@pytest.mark.parametrize("width", [0.3, 1, 1.5, 1.6, 2.4, 3, 7.5])
def test_nothing_beyond_the_halo_counts(rng, width):
    image, predicted = rng.normal(DISC, 0.3), rng.random(DISC.shape) < 0.5
    reach = PosteriorGuidedFilter(width, RATIOS).halo[1]
    box = np.s_[60 - reach : 61 + reach, 60 - reach : 61 + reach]
    part = filtered(image[box], predicted[box], width, corner=60 - reach)
    np.testing.assert_array_equal(
        part[..., reach, reach], filtered(image, predicted, width)[..., 60, 60]
    )
