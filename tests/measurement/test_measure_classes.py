import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import napari_mixtures as nm


def random_labels(shape, seed=0):
    rng = np.random.default_rng(seed)
    return rng.choice([0, 1, 2, 7], shape), rng.normal(1e9, 1, shape)


def test_sizes_and_intensities_agree_with_scipy_across_tiles():
    labels, image = random_labels((18, 3, 600))
    table = nm.measure(labels, nm.Scan(image, "zyx", (2, 0.5, 0.25), "mm"), names={2: "wall"})
    assert list(table) == ["id", "name", "pixels", "share", "volume_mm3", "mean", "std"]
    assert table["name"].tolist() == ["Class 1", "wall", "Class 7"]
    counts = np.bincount(labels.ravel())[[1, 2, 7]]
    np.testing.assert_array_equal(table["pixels"], counts)
    np.testing.assert_allclose(table["share"], counts / counts.sum())
    np.testing.assert_allclose(table["volume_mm3"], counts / 4)
    np.testing.assert_allclose(table["mean"], ndimage.mean(image, labels, [1, 2, 7]), rtol=1e-13)
    np.testing.assert_allclose(table["std"], [image[labels == k].std() for k in (1, 2, 7)], 1e-5)


@pytest.mark.parametrize("chunks", [(1, 1, 5, 600), (2, 3, 2, 77)])
def test_any_chunking_gives_the_same_bits(chunks):
    labels, image = random_labels((2, 3, 5, 600))
    lazy = nm.measure(da.from_array(labels, chunks), da.from_array(image, chunks[::-1]))
    pd.testing.assert_frame_equal(lazy, nm.measure(labels, image), check_exact=True)


def test_every_frame_and_slice_has_every_class():
    labels = np.zeros((2, 3, 4, 5), np.uint8)
    labels[1, 2, :2] = 4
    scan = nm.Scan(labels, "tzyx", (3, 1, 2), "µm", origin=(10, 0, 0), frame_interval=0.5)
    table = nm.measure(scan, per_slice=True, names={9: "absent"})
    assert len(table) == 2 * 3 * 2
    assert table[table["pixels"] > 0].to_dict("records") == [
        {"frame": 1, "time_s": 0.5, "slice": 2, "depth_µm": 16, "id": 4, "name": "Class 4"}
        | {"pixels": 10, "share": 1, "area_µm2": 20}
    ]
    assert table["share"].sum() == 1


def test_missing_values_count_in_the_size_but_not_in_the_intensity():
    image = np.array([[[1, 3, np.nan, -9, np.inf]], [[np.nan] * 5]])
    scan = nm.Scan(image, "cyx", nodata=-9, channel_names=("red", "green"))
    (row,) = nm.measure(np.ones((1, 5), bool), scan).to_dict("records")
    assert (row["pixels"], row["mean_red"], row["std_red"]) == (5, 2, 1)
    assert np.isnan([row["mean_green"], row["std_green"]]).all()


@pytest.mark.parametrize("label_type", ["u1", ">u2"])
@pytest.mark.parametrize("image_type", ["?", ">i2", "f2", "f4"])
def test_any_type_and_layout_of_values_agrees_with_numpy(rng, label_type, image_type):
    labels = rng.choice([0, 3, 255], (9, 14)).astype(label_type)[:, ::2]
    image = np.asfortranarray(rng.integers(0, 9, labels.shape) / 2).astype(image_type)
    image.flags.writeable = False
    values = [image[labels == label].astype(float) for label in (3, 255)]
    expected = [[value.mean(), value.std()] for value in values]
    np.testing.assert_allclose(nm.measure(labels, image)[["mean", "std"]], expected)


def test_nodata_is_compared_in_the_precision_of_the_image():
    scan = nm.Scan(np.array([[-0.1, 2, 4]], np.float32), "yx", nodata=-0.1)
    assert nm.measure(np.ones((1, 3), np.uint8), scan)["mean"].item() == 3


@pytest.mark.parametrize("axes", ["yxc", "cyx", "ycx"])
def test_channels_may_lie_along_any_axis(axes):
    labels, image = random_labels((6, 7))
    stack = np.stack([image, -image], axes.index("c"))
    table = nm.measure(labels, stack, axes=axes if axes == "ycx" else None)
    np.testing.assert_array_equal(table["mean_1"], -nm.measure(labels, image)["mean"])


@pytest.mark.parametrize("wrap", [np.asarray, lambda image: da.from_array(image, (1, 20, 40))])
def test_a_segmentation_brings_its_names_image_and_geometry(wrap):
    image = np.random.default_rng(0).normal(10, 1, (2, 40, 40))
    image[..., 10:] += 50
    result = nm.segment(nm.Scan(wrap(image), "tyx", (0.1, 0.1), "mm"), classes=2)
    table = nm.measure(result)
    np.testing.assert_allclose(table["area_mm2"], [4, 12, 4, 12])
    np.testing.assert_allclose(table["mean"], [10, 60, 10, 60], atol=0.2)
    np.testing.assert_allclose(nm.measure(result, -image)["mean"], -table["mean"])


@pytest.mark.parametrize("shape", [(4, 4), (2, 2, 4, 4)])
def test_labels_without_a_class_give_an_empty_table(shape):
    table = nm.measure(np.zeros(shape, int), np.ones(shape))
    assert table.empty
    assert "mean" in table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": np.full((2, 2), 0.5)}, "hold 0.5"),
        ({"labels": np.full((2, 2), -1)}, "hold -1"),
        ({"labels": np.ones((2, 2)), "image": np.ones((2, 3))}, "same grid"),
        ({"labels": np.ones((2, 2)), "per_slice": True}, "along z"),
        ({"labels": nm.Scan(np.ones((5, 5, 3)))}, "3 channels in the labels"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        nm.measure(**arguments)
