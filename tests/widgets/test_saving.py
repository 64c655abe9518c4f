"""Strokes and accepted labels, saved, reopened, painted on and saved again."""

import nibabel
import numpy as np
import PIL.Image
import pytest
import zarr
from napari.layers import Labels

import napari_mixtures as nm
from napari_mixtures.widgets.layers import strokes as stroke_layers

PLUGIN = "napari-mixtures"
BANDS = np.repeat([[2] * 150 + [7] * 150], 32, axis=0)
IMAGE = np.random.default_rng(0).normal(20 * BANDS, 6, (3, 32, 300))
PLACE = {"scale": (2, 0.5, 0.5), "units": "mm"}


def at(*index):
    return tuple(np.array(index)[:, None])


@pytest.fixture
def dock(open_dock):
    return open_dock("Segment")


@pytest.fixture
def settle(qtbot, dock):
    return lambda: qtbot.waitUntil(
        lambda: not (dock.painting.pending or dock.runner.busy), timeout=120_000
    )


@pytest.fixture
def strokes(viewer, dock):
    def paint():
        viewer.add_image(IMAGE, name="bands", **PLACE)
        dock.painting.live.value = False
        dock.painting.new_button.native.click()
        layer = dock.painting.layer
        layer.data[1, 5:25, 20], layer.data[1, 5:25, 200] = 2, 7
        dock.painting.brush.renamed.emit(7, "Wall <b>")
        return layer

    return paint


@pytest.mark.parametrize(
    ("ending", "large"), [(".zarr", False), (".zarr", True), (".ome.tif", True), (".nii.gz", False)]
)
def test_strokes_come_back_as_they_were(
    viewer, dock, strokes, settle, tmp_path, monkeypatch, ending, large
):
    if large:
        monkeypatch.setattr(stroke_layers, "DENSE_PIXELS", 100)
    layer, path = strokes(), str(tmp_path / f"strokes{ending}")
    expected, colours = np.array(layer.data[:]), layer.colormap.map(np.arange(9))
    for row in range(2):
        layer.save(path, PLUGIN)
        viewer.layers.remove(layer)
        (layer,) = viewer.open(path, plugin=PLUGIN)
        assert (type(layer), layer.editable, layer.multiscale) == (Labels, True, False)
        assert isinstance(layer.data, zarr.Array if large else np.ndarray)
        np.testing.assert_array_equal(layer.data[:], expected)
        np.testing.assert_allclose(layer.colormap.map(np.arange(9)), colours)
        dock.painting.strokes.value = layer
        dock.painting.new_button.native.click()
        assert dock.painting.layer == layer
        layer.data_setitem(at(0, row, 9), 2)
        expected[0, row, 9] = 2
    dock.run()
    settle()
    assert [tissue.name for tissue in dock.result.value.result.model.classes] == [
        "Class 2",
        "Wall <b>",
    ]
    assert np.mean(viewer.layers["bands labels"].data == BANDS) > 0.99


def test_labels_are_saved_back_into_the_zarr_that_holds_their_image(
    viewer, dock, strokes, settle, tmp_path
):
    layer, path = strokes(), str(tmp_path / "study.zarr")
    dock.run()
    settle()
    dock.accept_button.native.click()
    settle()
    names = ("bands", "bands strokes", "bands accepted", "bands detail")
    viewer.layers.selection = {viewer.layers[name] for name in names}
    viewer.layers.save(path, selected=True, plugin=PLUGIN)
    viewer.layers.clear()

    *_, accepted, layer = viewer.open(path, plugin=PLUGIN)
    accepted.data_setitem(at(0, 0, 0), 7)
    viewer.layers.save(path, plugin=PLUGIN)
    layer.data_setitem(at(2, 1, 1), 3)
    layer.save(path, PLUGIN)
    viewer.add_labels(layer.data + 1, name="third", **PLACE).save(path, PLUGIN)
    with pytest.raises(OSError, match="is an input"):
        viewer.add_labels(layer.data[:2], **PLACE).save(path, PLUGIN)
    viewer.layers.clear()

    image, _, accepted, layer, third = viewer.open(path, plugin=PLUGIN)
    np.testing.assert_array_equal(image.data[0], IMAGE)
    assert (accepted.data[0, 0, 0], layer.data[2, 1, 1]) == (7, 3)
    assert accepted.features["class"].tolist() == ["Class 2", "Wall <b>"]
    assert all(labels.editable for labels in (accepted, layer, third))


@pytest.mark.parametrize(
    ("name", "writer", "reader"),
    [("a.tif", "napari", PLUGIN), ("a.tif", "napari", "napari"), ("a.ome.tif", PLUGIN, "napari")],
)
@pytest.mark.filterwarnings("ignore:.*tifffile.*:DeprecationWarning", "ignore:Inconsistent units")
def test_strokes_pass_through_naparis_own_writer_and_reader(
    viewer, dock, strokes, settle, tmp_path, name, writer, reader
):
    layer = strokes()
    expected = layer.data.copy()
    for _ in range(2):
        layer.save(str(tmp_path / name), writer)
        viewer.layers.remove(layer)
        dock.painting.strokes.value = viewer.open(tmp_path / name, plugin=reader)[0]
        dock.run()
        settle()
        layer = dock.painting.layer
        np.testing.assert_array_equal(layer.data, expected)
        assert (layer.editable, layer.scale.tolist()) == (True, [2, 0.5, 0.5])
        assert np.mean(viewer.layers["bands labels"].data == BANDS) > 0.99
    if writer == PLUGIN:
        assert dock.result.value.result.model.classes[1].name == "Wall <b>"


def test_a_palette_picture_gives_its_indices_and_colours(viewer, dock, settle, tmp_path):
    indices = np.zeros(BANDS.shape, np.uint8)
    indices[5:25, 20], indices[5:25, 200] = 2, 7
    picture = PIL.Image.fromarray(indices)
    picture.putpalette([0] * 6 + [255, 0, 0] + [0] * 12 + [0, 0, 255])
    picture.save(tmp_path / "strokes.png")
    viewer.add_image(IMAGE[0], name="bands")
    dock.painting.strokes.value = viewer.open(tmp_path / "strokes.png")[0]
    settle()
    classes = dock.result.value.result.model.classes
    assert [(tissue.id, tissue.colour) for tissue in classes] == [(2, "#ff0000"), (7, "#0000ff")]
    np.testing.assert_array_equal(dock.painting.layer.data, indices)


def test_another_programs_turned_labels_are_edited_and_saved_in_place(
    viewer, dock, settle, tmp_path
):
    volume = nibabel.Nifti1Image(IMAGE.T, np.eye(4))
    marks = np.zeros(volume.shape, np.uint8)
    marks[20, 2:12, 0], marks[200, 2:12, 0] = 2, 7
    turned = nibabel.Nifti1Image(marks, np.eye(4)).as_reoriented([[2, -1], [1, -1], [0, 1]])
    nibabel.save(volume, tmp_path / "brain.nii")
    nibabel.save(turned, tmp_path / "marks.nii")
    (image,) = viewer.open(tmp_path / "brain.nii", plugin=PLUGIN)
    dock.painting.strokes.value = viewer.open(tmp_path / "marks.nii", plugin=PLUGIN)[0]
    settle()
    assert np.mean(np.asarray(viewer.layers["brain labels"].data) == BANDS) > 0.99
    layer = dock.painting.layer
    layer.brush_size = 1
    layer.paint(layer.world_to_data(image.data_to_world((2, 3, 4))), 2)
    settle()
    layer.save(str(tmp_path / "marks.nii"), PLUGIN)
    saved, marks[4, 3, 2] = nibabel.load(tmp_path / "marks.nii"), 2
    np.testing.assert_array_equal(saved.affine, turned.affine)
    np.testing.assert_array_equal(nibabel.as_closest_canonical(saved).dataobj, marks)


def test_saving_some_of_a_files_labels_does_not_lose_the_rest(viewer, tmp_path):
    path = str(tmp_path / "both.zarr")
    for name in "ab":
        viewer.add_labels(BANDS, name=name)
    viewer.layers.save(path, plugin=PLUGIN)
    viewer.layers.clear()
    first, second = viewer.open(path, plugin=PLUGIN)
    with pytest.raises(OSError, match="holds more"):
        first.save(path, PLUGIN)
    first.data[0, 0], second.data[0, 0] = 3, 4
    viewer.layers.save(path, plugin=PLUGIN)
    assert [layer.data[0, 0] for layer in viewer.open(path, plugin=PLUGIN)] == [3, 4]


def test_an_image_of_wide_integers_stays_an_image(viewer, tmp_path):
    nm.write(IMAGE.astype("int32"), tmp_path / "ours.tif")
    viewer.add_image(IMAGE[0].astype("int32")).save(str(tmp_path / "plain.tif"), "napari")
    for name in ("ours.tif", "plain.tif"):
        assert not isinstance(viewer.open(tmp_path / name, plugin=PLUGIN)[0], Labels)


@pytest.mark.parametrize("ending", [".zarr", ".ome.tif", ".nii.gz"])
def test_a_rotated_layer_comes_back_in_place(viewer, tmp_path, ending):
    place = {"rotate": 30, "translate": (0, 5, 9), **PLACE}
    layers = [
        viewer.add_image(IMAGE, **place),
        viewer.add_labels(BANDS.astype(np.uint8), scale=(-1, 2), shear=(0.5,)),
    ]
    viewer.layers.clear()
    for number, layer in enumerate(layers):
        corners = np.eye(layer.ndim + 1, layer.ndim) * 10
        expected = list(map(layer.data_to_world, corners))
        for again in range(2):
            path = str(tmp_path / f"turned{number}{again}{ending}")
            layer.save(path, PLUGIN)
            viewer.layers.clear()
            (layer,) = viewer.open(path, plugin=PLUGIN)
            np.testing.assert_allclose(list(map(layer.data_to_world, corners)), expected, atol=1e-6)
