"""Awkward pixel values and shapes, under strokes."""

import dask.array as da
import numpy as np
import pytest
from phantoms import agreement, disc, noisy, regions

import napari_mixtures as nm
from napari_mixtures.mixture.families import FAMILIES

TRUTH = regions((96, 96), size=9)
IMAGE = noisy(TRUTH).clip(1, 254).round()
STROKES = np.zeros_like(TRUTH)
STROKES[20:80:14, 20:76] = TRUTH[20:80:14, 20:76]
EACH_WAY = pytest.mark.parametrize("way", [{}, {"reach": "near"}, {"smoothing": 0}], ids=str)


@EACH_WAY
def test_storage_and_idle_channels_change_no_label(way):
    expected = nm.segment(IMAGE, scribbles=STROKES, **way).labels
    for image in (
        IMAGE.astype(">u2"),
        IMAGE.astype(np.float16),
        np.asfortranarray(IMAGE),
        np.dstack([IMAGE, IMAGE, IMAGE, np.full_like(IMAGE, 255)]).astype(np.uint8),
    ):
        before = image.copy()
        np.testing.assert_array_equal(nm.segment(image, scribbles=STROKES, **way).labels, expected)
        np.testing.assert_array_equal(image, before)


@EACH_WAY
def test_an_offset_changes_no_label(way):
    expected = nm.segment(IMAGE, scribbles=STROKES, **way).labels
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
