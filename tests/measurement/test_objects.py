import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from skimage.measure import label, regionprops_table

import napari_mixtures as nm
from napari_mixtures.measurement import labelled


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(labelled, "TILE_SIDE", 7)
    monkeypatch.setattr(labelled, "TILE_DEPTH", 3)
    monkeypatch.setattr(labelled, "TILE_PIXELS", 98)


@pytest.mark.parametrize("fill_holes", [False, True])
@pytest.mark.parametrize(
    ("shape", "share"), [((22, 29), 0.6), ((7, 15, 16), 0.3), ((7, 15, 16), 0.8)]
)
def test_objects_agree_with_scikit_image_across_tiles(rng, shape, share, fill_holes):
    mask, image = rng.random(shape) < share, rng.random(shape)
    spacing = (3, 0.5, 2)[-len(shape) :]
    found = nm.find_objects(1 + mask, 2, image, fill_holes=fill_holes, spacing=spacing)
    expected = label(ndimage.binary_fill_holes(mask) if fill_holes else mask, connectivity=1)
    np.testing.assert_array_equal(found.labels, expected)
    wanted = ("label", "num_pixels", "area", "centroid", "intensity_mean")
    table = pd.DataFrame(regionprops_table(expected, image, wanted, spacing=spacing))
    np.testing.assert_allclose(found.table.drop(columns="std"), table)


def test_frames_are_never_joined_and_chunks_do_not_matter(rng):
    mask = np.broadcast_to(rng.random((15, 9)) < 0.6, (5, 15, 9))
    eager = nm.find_objects(mask, 1, axes="tyx", fill_holes=True)
    lazy = nm.find_objects(da.from_array(mask, (2, 4, 5)), 1, axes="tyx", fill_holes=True)
    assert isinstance(lazy.labels, da.Array)
    np.testing.assert_array_equal(lazy.labels, eager.labels)
    pd.testing.assert_frame_equal(lazy.table, eager.table)
    count = eager.labels[0].max()
    assert eager.table["frame"].tolist() == np.repeat(range(5), count).tolist()
    np.testing.assert_array_equal(
        eager.labels[4], (eager.labels[0] + 4 * count) * (eager.labels[0] > 0)
    )


def test_the_minimum_size_is_in_real_units_and_counts_filled_holes():
    labels = np.zeros((9, 12), int)
    labels[0, 0], labels[2:5, 5:8], labels[3, 6] = 1, 2, 0
    scan = nm.Scan(labels, "yx", (0.7, 0.7), "mm", origin=(10, 0))
    found = nm.find_objects(scan, [1, 2], min_size=4.41, fill_holes=True)
    assert list(found.features) == ["index", "pixels", "area_mm2", "centre_y_mm", "centre_x_mm"]
    np.testing.assert_allclose(found.table, [[1, 9, 4.41, 12.1, 4.2]])
    assert nm.find_objects(scan, [1, 2], min_size=4.41).table.empty


def test_an_absent_class_has_no_objects():
    found = nm.find_objects(np.ones((9, 9), int), 2, fill_holes=True)
    assert found.table.empty
    assert not found.labels.any()


def test_a_class_that_the_model_lacks_is_refused(rng):
    with pytest.raises(ValueError, match=r"class_id=5 .*\[1, 2\]"):
        nm.find_objects(nm.segment(rng.random((20, 20)), classes=2), 5)
