"""Awkward pixels and shapes, and lazy data."""

import dask.array as da
import numpy as np
import pytest
from phantoms import disc, regions, speckled

import napari_mixtures as nm
from napari_mixtures.prepare import source

FILTERS = ["guided", "published"]


@pytest.fixture(scope="module")
def image():
    return speckled(regions(size=10), (40, 70, 120), 0.8).astype(np.float32)


@pytest.fixture(scope="module")
def clean(image):
    return nm.despeckle(image)


@pytest.mark.parametrize("filter", FILTERS)
def test_what_is_left_out_is_unchanged_and_does_not_bleed(image, filter):
    field, model = disc(96, 44), nm.despeckle(image, filter=filter).model
    masked = nm.despeckle(image, model, mask=field, filter=filter)
    assert np.array_equal(masked.filtered[~field], image[~field])
    assert np.array_equal(np.isnan(masked.residual), ~field)
    for value in (0, 30, np.nan, np.inf):
        padded = np.where(field, image, np.float32(value))
        expected = np.where(field, masked.filtered, padded)
        np.testing.assert_array_equal(nm.despeckle(padded, model, filter=filter).filtered, expected)


def test_a_nan_stays_where_it_is(image):
    holed = image.copy()
    holed[::17, ::13] = np.nan
    assert np.array_equal(np.isnan(nm.despeckle(holed).filtered), np.isnan(holed))


@pytest.mark.parametrize(
    ("gain", "offset"), [(1e-6, 0), (1e6, 0), (1, 32768), (0.04, 3e4), (1, -90)]
)
def test_units_do_not_matter(image, clean, gain, offset):
    filtered = nm.despeckle(image * np.float32(gain) + np.float32(offset)).filtered
    difference = (filtered.astype(float) - offset) / gain - clean.filtered
    assert np.abs(difference).mean() < 0.3


def test_hot_pixels_do_not_spread(image, clean):
    hot = image.copy()
    hot[20, 20] = hot[70, 50] = 65535
    filtered = nm.despeckle(hot).filtered
    assert filtered[hot < 65535].max() < 1.01 * image.max()
    assert np.median(np.abs(filtered - clean.filtered)) < 1


def test_storage_does_not_matter_and_the_input_is_left_alone(image):
    whole = np.rint(image / 4).clip(0, 127)
    expected = nm.despeckle(whole).filtered
    frozen = whole.copy()
    frozen.flags.writeable = False
    stored = [whole.astype(kind) for kind in ("i1", "f2", ">u2", "f8")]
    for array in (*stored, frozen, np.asfortranarray(whole), whole.repeat(2, axis=1)[:, ::2]):
        result = nm.despeckle(array)
        assert np.array_equal(array, whole)
        assert result.filtered == pytest.approx(expected, abs=0.01)


def test_an_image_without_speckle_is_unchanged():
    flat = 50.0 * regions(size=14)
    assert nm.despeckle(flat, padding=None).filtered == pytest.approx(flat, abs=0.5)
    assert np.array_equal(nm.despeckle(disc(96, 20), classes=2).filtered, disc(96, 20))


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("shape", [(2, 5), (1, 40), (40, 1), (1, 1, 20, 30), (5, 2, 2)])
def test_tiny_images(rng, shape, filter):
    image = rng.rayleigh(50, shape)
    filtered = nm.despeckle(image, filter=filter).filtered
    assert filtered.shape == shape
    assert image.min() - 1e-3 <= filtered.min() <= filtered.max() <= image.max() + 1e-3
    lazy = nm.despeckle(da.from_array(image, 2), filter=filter).filtered
    assert np.array_equal(lazy.compute(), filtered)


def test_slices_help_each_other_unless_they_are_thick_or_frames():
    stack = speckled(np.stack([regions(size=10)] * 7), (40, 70, 120))
    truth = np.array([40, 70, 120])[regions(size=10) - 1]
    volume = nm.despeckle(stack)
    alone = nm.despeckle(stack[3], volume.model).filtered
    assert np.square(volume.filtered[3] - truth).mean() < 0.8 * np.square(alone - truth).mean()
    for options in ({"axes": "tyx"}, {"spacing": (30, 1, 1)}):
        plane = nm.despeckle(stack, volume.model, **options).filtered[3]
        assert plane == pytest.approx(alone, abs=0.1)


@pytest.mark.parametrize(
    ("shape", "axes", "options"),
    [
        ((330, 90), "yx", {}),
        ((90, 330), "yx", {"strength": 0.3, "dynamic_range_db": 40, "white": 2000}),
        ((90, 110), "yx", {"filter": "published"}),
        ((7, 40, 260), "zyx", {}),
        ((60, 2, 200, 2), "xtyc", {"spatial": "contextual"}),
    ],
)
def test_tiles_and_chunks_change_no_bit(monkeypatch, shape, axes, options):
    grain = [0.8 * (axis in "zyx") for axis in axes]
    image = speckled(regions(shape), grain=grain)
    image[(slice(1, 4),) * len(shape)] = np.nan
    whole = nm.despeckle(image, axes=axes, **options)
    expected = whole.filtered, whole.residual, whole.detail
    monkeypatch.setattr(source, "TILE_SIDE", 67)
    lazy = nm.despeckle(da.from_array(image, (3, 29, 50, 1)[: len(shape)]), axes=axes, **options)
    for result in (lazy, lazy.in_bulk()):
        assert isinstance(result.filtered, da.Array)
        for got, wanted in zip(
            (result.filtered, result.residual, result.detail), expected, strict=True
        ):
            np.testing.assert_array_equal(got.compute(), wanted)
    assert lazy.check_residual().mean == whole.check_residual().mean


def test_a_plane_of_a_lazy_volume_reads_five_slices():
    volume, read = speckled(regions((16, 48, 48)), grain=1), set()

    def noting(block, block_id=None):
        read.add(block_id[0])
        return block

    lazy = da.from_array(volume, (1, 48, 48)).map_blocks(noting, meta=volume[:0, :0, :0])
    result = nm.despeckle(lazy)
    read.clear()
    result.filtered[8].compute()
    assert read == {6, 7, 8, 9, 10}
