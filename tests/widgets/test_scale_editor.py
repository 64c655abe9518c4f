"""Typing or drawing a scale in a dock."""

import nibabel
import numpy as np
import pytest
from dicom_files import region, save

import napari_mixtures as nm

PLUGIN = "napari-mixtures"
LABELS = np.ones((3, 40, 60), np.uint8)
LABELS[:, 10:20, 10:30] = 2
IMAGE = np.random.default_rng(0).normal(100 * LABELS, 5)


def set_scale(dock, **typed):
    editor = dock.scale
    editor.open_button.native.click()
    for name, value in typed.items():
        getattr(editor, name).value = value
    editor.apply_button.native.click()
    return editor.summary.value


@pytest.mark.parametrize(
    "name",
    ["Segment", "Despeckle", "Compare models", "Spectral classes", "Measure", "Ultrasound maps"],
)
def test_every_dock_says_why_there_is_no_scale_and_takes_one(
    viewer, open_dock, qtbot, tmp_path, name
):
    regions = {"SequenceOfUltrasoundRegions": [region(0.01, (0, 0, 119, 79))]}
    path = save(tmp_path / "halved.dcm", IMAGE[0].astype("uint8"), **regions)
    (layer,) = viewer.open(path, plugin=PLUGIN)
    dock = open_dock(name)
    qtbot.waitUntil(lambda: "resized" in dock.scale.summary.value)
    assert dock.scale.summary.value.startswith("No scale")
    assert set_scale(dock, width="0.2") == "0.2 mm pixels."
    scan = nm.from_layers(layer)
    assert (scan.spacing, scan.unit, scan.metadata.get("scale_doubt")) == ((0.2, 0.2), "mm", None)


def test_sizes_follow_what_is_typed_and_the_script_repeats_it(viewer, open_dock, finish, replay):
    image = viewer.add_image(IMAGE, name="cells")
    labels = viewer.add_labels(LABELS, name="mine")
    dock = open_dock("Measure")
    dock.run()
    finish(dock)

    def table(**typed):
        said = set_scale(dock, **typed)
        finish(dock)
        assert replay(dock).tables["measurements"].equals(dock.result.value.table)
        return said, dock.result.value.table

    said, sizes = table(width="0.5", unit="µm")
    assert "no slice step" in said
    assert not sizes.columns.str.startswith("volume").any()
    assert sizes["area_µm2"][1] == 150
    assert table(slice_step="0.5", height="2")[1]["volume_µm3"][1] == 300

    image.scale, labels.scale = (1, 1, 1), (1, 1, 1)
    assert dock.result.current is None

    dock.picker.axes.value = "tyx"
    assert table(interval="0.25")[1]["time_s"].max() == 0.5
    assert "volume" not in "".join(table(width="", height="")[1])
    assert nm.from_layers(image).unit is None


def test_all_that_belongs_to_an_image_stays_on_it(viewer, open_dock, finish, qtbot):
    stranger = viewer.add_image(IMAGE[::-1], name="stranger", translate=(0, 3, 4))
    image = viewer.add_image(IMAGE, name="cells", translate=(0, 3, 4))
    dock = open_dock("Segment")
    square = viewer.add_shapes(np.array([[8, 9], [8, 50], [30, 50], [30, 9]]), shape_type="polygon")
    mirrored = viewer.add_labels(LABELS[..., ::-1], scale=(1, 1, -1), translate=(0, 3, 63))
    dock.picker.region.value = square
    dock.painting.new_button.native.click()
    strokes = dock.painting.layer
    strokes.data[1, 15, 12:28], strokes.data[1, 23, 12:28] = 2, 1
    dock.run()
    finish(dock)
    before = {layer: np.array(nm.from_region(layer, image)) for layer in viewer.layers[2:]}
    viewer.dims.set_current_step(0, 2)

    set_scale(dock, width="0.1", height="0.3", slice_step="5")
    qtbot.waitUntil(lambda: not (dock.painting.pending or dock.runner.busy), timeout=120_000)
    assert (stranger.scale.tolist(), image.scale.tolist()) == ([1, 1, 1], [5, 0.3, 0.1])
    assert image.world_to_data(viewer.dims.point)[0] == 2
    for layer in (square, mirrored, strokes, viewer.layers["cells labels"]):
        np.testing.assert_array_equal(nm.from_region(layer, image), before[layer])
        assert str(layer.units[-1]) == "millimeter"
    np.testing.assert_allclose(viewer.layers["cells detail"].extent.world, image.extent.world)
    assert dock.result.value.report.summary["volume_mm3"][1] == pytest.approx(600 * 0.15)


def test_a_line_of_known_length_gives_the_pixel_size(viewer, open_dock):
    image = viewer.add_image(IMAGE, scale=(1, 2, 1), translate=(0, 5, 5))
    dock = open_dock("Segment")
    editor = dock.scale
    editor.open_button.native.click()
    editor.line_button.native.click()
    ruler = viewer.layers.selection.active
    assert ruler.mode == "add_line"
    assert ruler not in dock.picker.region.choices
    ruler.add_lines(np.array([[1, 5, 10], [1, 20, 50]]))
    editor.apply_button.native.click()
    assert "true length" in dock.status.value
    editor.length.value = "1,000"
    editor.apply_button.native.click()
    assert "is no size" in dock.status.value
    editor.length.value = "10"
    assert editor.width.value == "0.2"
    editor.apply_button.native.click()
    assert nm.from_layers(image).spacing == (None, 0.4, 0.2)
    assert list(viewer.layers) == [image]


def test_a_files_channels_and_masks_follow_its_new_scale(viewer, open_dock, tmp_path):
    both = nibabel.Nifti1Image(np.stack([IMAGE.T] * 2, -1)[..., None, :], np.eye(4))
    mask = nibabel.Nifti1Image(LABELS.T - 1, np.eye(4)).as_reoriented([[0, -1], [1, 1], [2, 1]])
    nibabel.save(both, tmp_path / "both.nii")
    nibabel.save(mask, tmp_path / "mask.nii")
    first, second = viewer.open(tmp_path / "both.nii", plugin=PLUGIN)
    dock = open_dock("Segment")
    (early,) = viewer.open(tmp_path / "mask.nii", plugin=PLUGIN)
    dock.picker.region.value = early
    set_scale(dock, width="0.5")
    (late,) = viewer.open(tmp_path / "mask.nii", plugin=PLUGIN)
    assert nm.from_layers(first, second).pixel_size("zyx") == 0.25
    for layer in (early, late):
        np.testing.assert_array_equal(nm.from_region(layer, second), LABELS - 1)
        np.testing.assert_allclose(layer.extent.world, first.extent.world)
