import dask.array as da
import numpy as np
import pandas as pd
import pytest
from components import find_components
from scipy import ndimage
from skimage.measure import label, regionprops_table

import napari_mixtures as nm


@pytest.fixture(autouse=True)
def small_tiles(tiles):
    tiles(7)


@pytest.mark.parametrize("fill_holes", [False, True])
@pytest.mark.parametrize(
    ("shape", "share"), [((22, 29), 0.6), ((7, 15, 16), 0.3), ((7, 15, 16), 0.8)]
)
def test_objects_agree_with_scikit_image_across_tiles(rng, shape, share, fill_holes):
    mask, image = rng.random(shape) < share, rng.random(shape)
    spacing = (3, 0.5, 2)[-len(shape) :]
    found = find_components(1 + mask, 2, image, fill_holes=fill_holes, spacing=spacing)
    expected = label(ndimage.binary_fill_holes(mask) if fill_holes else mask, connectivity=1)
    np.testing.assert_array_equal(found.labels, expected)
    wanted = ("label", "num_pixels", "area", "centroid", "intensity_mean")
    table = pd.DataFrame(regionprops_table(expected, image, wanted, spacing=spacing))
    np.testing.assert_allclose(found.table.loc[:, :"mean"], table)


def test_frames_are_never_joined_and_chunks_do_not_matter(rng):
    mask = np.broadcast_to(rng.random((15, 9)) < 0.6, (5, 15, 9))
    eager = find_components(mask, 1, axes="tyx", fill_holes=True)
    lazy = find_components(da.from_array(mask, (2, 4, 5)), 1, axes="tyx", fill_holes=True)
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
    found = find_components(scan, [1, 2], min_size=4.41, fill_holes=True)
    assert list(found.features)[:5] == ["index", "pixels", "area_mm2", "centre_y_mm", "centre_x_mm"]
    np.testing.assert_allclose(found.table.iloc[:, :5], [[1, 9, 4.41, 12.1, 4.2]])
    assert find_components(scan, [1, 2], min_size=4.41).table.empty


def test_an_absent_class_has_no_objects():
    found = find_components(np.ones((9, 9), int), 2, fill_holes=True)
    assert found.table.empty
    assert not found.labels.any()


def test_a_class_that_the_model_lacks_is_refused(rng):
    with pytest.raises(ValueError, match=r"class_id=5 .*\[1, 2\]"):
        find_components(nm.segment(rng.random((20, 20)), classes=2), 5)


def cells(rng, light=(10, 60)):
    y, x = np.mgrid[:48, :48] % 16
    return rng.normal(np.where(np.hypot(y - 8, x - 8) < 4.5, *light[::-1]), 2)


@pytest.mark.parametrize(("light", "ids"), [((10, 60), [2]), ((60, 10), [1])])
def test_by_default_objects_are_all_but_the_background(rng, light, ids):
    found = find_components(nm.segment(cells(rng, light), classes=2))
    assert found.decisions["class_id"].value == ids
    assert len(found.table) == 9


def test_crowded_objects_are_not_taken_for_the_background(rng):
    y, x = np.mgrid[:96, :96] % 16
    labels = 1 + (np.hypot(y - 7.5, x - 7.5) < 8.1)
    found = find_components(labels, image=rng.poisson(10**labels), names={1: "dark", 2: "bright"})
    assert found.decisions["class_id"].value == [2]


@pytest.mark.parametrize(("spreads", "ids"), [((9, 5), [1]), ((2, 9), [2])])
def test_in_colour_the_background_is_the_bright_class_if_that_is_even(rng, spreads, ids):
    bright = np.broadcast_to(np.arange(30) % 10 < 4, (30, 30))
    image = rng.normal(60 + 120 * bright, np.take(spreads, 1 * bright), (3, 30, 30))
    image = np.moveaxis(image, 0, -1).astype(np.uint8)
    found = find_components(1 + bright, image=image, names={1: "dark", 2: "bright"})
    assert found.decisions["class_id"].value == ids


@pytest.mark.parametrize("nuclei", [1, 2])
@pytest.mark.parametrize("spreads", [(10, 10), (8, 17)])
def test_stained_nuclei_are_the_objects_whichever_label_they_were_painted_in(rng, nuclei, spreads):
    y, x = np.mgrid[:96, :96] % 16
    stroma = np.hypot(y - 7.5, x - 7.5) > 4
    image = rng.normal(80 + 100 * stroma, np.take(spreads, 1 * stroma), (3, 96, 96))
    image = np.moveaxis(image, 0, -1).clip(0, 255).astype(np.uint8)
    labels = np.where(stroma, 3 - nuclei, nuclei)
    assert len(find_components(labels, image=image, names={1: "a", 2: "b"}).table) == 36


def test_the_background_of_plain_labels():
    labels = np.array([[0, 0, 0, 0, 3], [1, 0, 2, 0, 3]])
    assert find_components(labels).table["class_id"].tolist() == [3, 1, 2]
    assert find_components(labels + 1).table["class_id"].tolist() == [4, 2, 3]
    named = find_components(labels, names={1: "a", 2: "Background", 3: "b"})
    assert named.table["class_id"].tolist() == [3, 1]


def test_specks_are_left_out_however_many_there_are():
    labels = np.zeros((30, 60), int)
    labels[2:14, 2:14] = labels[2:12, 20:30] = labels[20::3, ::3] = 1
    found = find_components(labels, min_size="auto")
    assert found.table["pixels"].tolist() == [144, 100]
    assert "Left out 80" in found.decisions["min_size"].evidence


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": 5}, "needs split=True"),
        ({"size": 0, "split": True}, "above 0"),
        ({"min_size": "big"}, "'auto'"),
        ({"limits": {"area": 3}}, r"\(low, high\)"),
        ({"limits": {"area": (3, 2)}}, "at least 3 and at most 2"),
        ({"limits": {"girth": (3, None)}}, "no column 'girth'.*solidity"),
        ({"split_at": [[1, 1]]}, "need split=True"),
        ({"split_at": [1, 1], "split": True}, "along the axes 'yx'"),
        ({"merge_at": [[1, 9]], "split": True}, "outside the image"),
        ({"posteriors": {2: np.ones((4, 4))}}, "each ID of class_id"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        find_components(np.ones((4, 4), int), 1, **options)


def test_by_default_objects_are_split_and_filled_and_specks_are_left_out():
    y, x = np.mgrid[:40, :70]
    mask = (np.hypot(y - 20, x - 16) < 10) | (np.hypot(y - 20, x - 33) < 10)
    mask[20, 14], mask[5, 60] = False, True
    labels = nm.find_objects(mask).labels
    assert (labels.max(), labels[20, 14], labels[5, 60]) == (2, 1, 0)
