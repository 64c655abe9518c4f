"""Awkward pixel values and shapes, under strokes."""

import dask.array as da
import numpy as np
import pytest
from phantoms import agreement, disc, noisy, regions

import napari_mixtures as nm
from napari_mixtures.engine.sampling import spread_regions
from napari_mixtures.mixture.families import FAMILIES

TRUTH = regions((96, 96), size=9)
IMAGE = noisy(TRUTH).clip(1, 254).round()
STROKES = np.zeros_like(TRUTH)
STROKES[20:80:14, 20:76] = TRUTH[20:80:14, 20:76]
WAYS = [{}, {"family": "student_t"}, {"reach": "near"}, {"smoothing": 0}]
EACH_WAY = pytest.mark.parametrize("way", WAYS, ids=str)


@pytest.fixture(scope="module", params=WAYS, ids=str)
def reference(request):
    """Some options, and the labels that they give on the plain image."""
    return request.param, nm.segment(IMAGE, scribbles=STROKES, **request.param).labels


def test_storage_and_idle_channels_change_no_label(reference):
    way, expected = reference
    for image in (
        IMAGE.astype(">u2"),
        IMAGE.astype(np.float16),
        np.asfortranarray(IMAGE),
        np.dstack([IMAGE, IMAGE, IMAGE, np.full_like(IMAGE, 255)]).astype(np.uint8),
    ):
        before = image.copy()
        np.testing.assert_array_equal(nm.segment(image, scribbles=STROKES, **way).labels, expected)
        np.testing.assert_array_equal(image, before)


def test_an_offset_changes_no_label(reference):
    way, expected = reference
    for image in (
        (IMAGE - 128).astype(np.int8),
        (IMAGE * 16 + 32768).astype(np.uint16),
        (29998 + IMAGE / 64).astype(np.float32),
    ):
        assert agreement(nm.segment(image, scribbles=STROKES, **way).labels, expected) > 0.995


@pytest.mark.parametrize("family", ["auto", *FAMILIES])
def test_a_black_lumen_is_tissue_and_padding_is_not(family):
    field = disc(96, 46)
    labels = nm.segment(IMAGE * field * ~disc(96, 10), scribbles=STROKES, family=family).labels
    np.testing.assert_array_equal(labels > 0, field)


@EACH_WAY
@pytest.mark.parametrize("shape", [(2, 5), (1, 1, 9, 12)])
def test_odd_shapes(way, shape, rng):
    image, strokes = rng.random(shape), np.zeros(shape, int)
    strokes.flat[[0, -1]] = 2, 7
    eager = nm.segment(image, scribbles=strokes, **way)
    lazy = nm.segment(da.from_array(image, chunks=4), scribbles=strokes, **way)
    assert np.unique(eager.labels).tolist() == [2, 7]
    np.testing.assert_array_equal(lazy.posteriors, eager.posteriors)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (IMAGE - 100, {"family": "gamma"}, "envelope"),
        (IMAGE * 0 + 7, {}, "constant"),
        (IMAGE * 1j, {}, "complex"),
        (IMAGE, {"mask": TRUTH * 0}, "outside the mask"),
        (IMAGE[1:], {}, r"\(96, 96\).*\(95, 96\)"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        nm.segment(image, scribbles=STROKES, **options)


@EACH_WAY
def test_bright_objects_that_the_sample_misses_are_told_apart(rng, way):
    stack, strokes = rng.normal(100, 5, (40, 256, 256)), np.zeros((40, 256, 256), np.uint8)
    seen = {region[0].start for region in spread_regions((40, 1, 256, 256), seed=0)}
    frame = min(set(range(40)) - seen)
    truth = np.ones((256, 256), int)
    truth[40:100, 40:100], truth[150:210, 150:210] = 2, 3
    stack[frame] += np.take([0, 0, 400, 900], truth)
    strokes[frame, [70, 180]] = truth[[70, 180]]
    labels = nm.segment(stack, axes="tyx", scribbles=strokes, **way).labels[frame]
    assert np.mean(labels[truth > 1] == truth[truth > 1]) > 0.95
    model = nm.fit(
        [stack, stack[:2]], axes="tyx", scribbles=[strokes, strokes[:2]], family="student_t"
    )
    assert np.allclose(model.means.ravel(), [100, 500, 1000], rtol=0.1)
