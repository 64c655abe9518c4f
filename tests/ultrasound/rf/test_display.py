import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.filters import unsharp_mask

import napari_mixtures as nm
from napari_mixtures.ultrasound.rf.display import EDGE_SIGMA, enhance_edges


def test_grey_is_linear_in_decibels():
    result = nm.log_compress([0, 0.5, 1, 10, 100, 1000, np.nan, np.inf])
    assert result.dtype == np.float32
    assert_allclose(result, [0, 0, 0, 85, 170, 255, np.nan, np.nan], atol=1e-4)
    assert_allclose(
        nm.log_compress([1, 10, 999], dynamic_range_db=40, reference=10), [127.5, 255, 255]
    )


@pytest.mark.parametrize("range_db", [30, 60, 120])
def test_every_grey_level_survives_the_way_back(range_db):
    grey = np.arange(256, dtype=np.uint8)
    linear = nm.decompress(grey, dynamic_range_db=range_db, reference=7)
    assert_allclose(linear[[0, -1]], [7 * 10 ** (-range_db / 20), 7], rtol=1e-6)
    assert_allclose(nm.log_compress(linear, dynamic_range_db=range_db), grey, atol=1e-3)
    deep = nm.decompress(grey * np.uint16(257), dynamic_range_db=range_db, reference=7, white=65535)
    assert_allclose(deep, linear, rtol=1e-6)


def test_frames_share_a_reference_and_lazy_equals_eager():
    cine = np.random.default_rng(0).rayleigh(size=(20, 30)) * np.logspace(0, -1, 12)[:, None, None]
    grey = nm.log_compress(cine, dynamic_range_db=120)
    assert_allclose(grey[0] - grey[-1], 255 / 6, atol=1e-3)
    lazy = nm.log_compress(da.from_array(cine, (5, 7, 11)), dynamic_range_db=120)
    assert_array_equal(lazy.compute(), grey)
    back = nm.decompress(lazy, dynamic_range_db=120, reference=cine.max())
    assert_allclose(back.compute(), cine, rtol=1e-5)


def test_a_huge_lazy_frame_is_not_read_whole():
    read = []

    def record(block):
        read.append(block.size)
        return block

    image = da.ones((2, 100_000), chunks=(2, 1000)).map_blocks(record, meta=np.empty((0, 0)))
    nm.log_compress(image)
    assert 0 < sum(read) < image.size / 5


def test_edge_enhancement_is_an_unsharp_mask_without_a_halo():
    grey = np.random.default_rng(0).uniform(100, 150, (30, 30))
    expected = unsharp_mask(grey, EDGE_SIGMA, 0.7, preserve_range=True)
    assert_allclose(enhance_edges(grey, 0.7, np.ones(grey.shape, bool)), expected, rtol=1e-5)
    flat = np.pad(np.full((10, 10), 100.0), 20)
    flat[25, 25] = np.nan
    assert_allclose(enhance_edges(flat, 2, flat != 0), flat, rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "values", "range_db", "message"),
    [
        (nm.log_compress, [-3, 4], 60, "envelope\\(\\) first"),
        (nm.log_compress, [0, np.nan], 60, "no echo"),
        (nm.log_compress, [1, 2], 0, "dynamic_range_db=0"),
        (nm.decompress, [1, 2], 1000, "dynamic_range_db=1000"),
        (nm.decompress, [0, 4095], 60, "4095.*white"),
        (nm.decompress, [-60, 0], 60, "-60"),
    ],
)
def test_bad_input_is_named(function, values, range_db, message):
    with pytest.raises(ValueError, match=message):
        function(values, dynamic_range_db=range_db)
