"""Masks, strokes, labels and channels on their image, by their files or their transforms."""

from itertools import permutations, product

import nibabel
import numpy as np
import PIL.Image
import pytest
from dicom_files import AXIAL, save
from napari.layers import Image, Labels, Shapes
from phantoms import disc

import napari_mixtures as nm

PLUGIN = "napari-mixtures"
AFFINE = np.array([[-2, 0, 0, 30], [0, 2, 0, -40], [0, 0, 2, 5], [0, 0, 0, 1]])
VOLUME = np.random.default_rng(0).normal(100, 5, (20, 16, 12)).astype("float32")
VOLUME[2:9, 3:8, 1:5] += 200
BRIGHT = (VOLUME > 200).astype("uint8")


@pytest.fixture
def nifti(viewer, tmp_path):
    """Opens an array on the volume's grid, stored in any orientation by nibabel."""

    def opened(name, array, order=(0, 1, 2), signs=(1, 1, 1), affine=AFFINE, **keywords):
        turned = nibabel.Nifti1Image(array, affine).as_reoriented(np.c_[order, signs])
        nibabel.save(turned, tmp_path / f"{name}.nii")
        return viewer.open(tmp_path / f"{name}.nii", plugin=PLUGIN, **keywords)[0]

    return opened


def as_shown(layer, image):
    """A layer's values where the viewer shows the image's pixels."""
    places = [layer.world_to_data(image.data_to_world(at)) for at in [(0, 0, 0), *np.eye(3)]]
    corner, *ends = np.array(places)
    at = np.moveaxis(np.indices(image.data.shape), 0, -1) @ (ends - corner) + corner
    return np.asarray(layer.data)[tuple(np.moveaxis(at.round().astype(int), -1, 0))]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_turned_mask_is_used_and_shown_on_its_image(viewer, nifti, order):
    image = nifti("brain", VOLUME)
    signs = (-1, 1, 1) if order[0] else (1, -1, -1)
    mask = nifti("mask", BRIGHT, order, signs)
    np.testing.assert_array_equal(nm.from_region(mask, image), image.data > 200)
    np.testing.assert_array_equal(as_shown(mask, image), image.data > 200)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_mask_that_was_opened_first_is_turned_when_it_is_picked(
    viewer, nifti, open_dock, finish, replay, order
):
    mask = nifti("mask", np.where(BRIGHT, 1, np.nan), order, (-1, 1, -1))
    image, dock = nifti("brain", VOLUME), open_dock("Segment")
    dock.picker.region.value = mask
    np.testing.assert_array_equal(as_shown(mask, image) == 1, image.data > 200)
    dock.run()
    finish(dock)
    labels = np.asarray(viewer.layers["brain labels"].data)
    np.testing.assert_array_equal(labels > 0, image.data > 200)
    np.testing.assert_array_equal(replay(dock).labels, labels)


def test_a_dicom_series_takes_a_mask_as_dcm2niix_writes_it(viewer, open_dock, finish, tmp_path):
    pixels = np.arange(144, dtype=np.uint16).reshape(3, 8, 6) % 50
    pixels[:2, :3, :2] = 500
    (tmp_path / "series").mkdir()
    for z, plane in enumerate(pixels):
        place = {"ImagePositionPatient": [10, 20, 2 * z], "ImageOrientationPatient": AXIAL}
        save(tmp_path / "series" / f"{z}.dcm", plane, PixelSpacing=[0.5, 0.25], **place)
    affine = nibabel.affines.from_matvec(np.diag([-0.25, 0.5, 2]), [-10, -23.5, 0])
    rows_upwards = (pixels > 100).astype("uint8").T[:, ::-1]
    nibabel.save(nibabel.Nifti1Image(rows_upwards, affine), tmp_path / "mask.nii.gz")
    viewer.open(tmp_path / "series", plugin=PLUGIN)
    viewer.open(tmp_path / "mask.nii.gz", plugin=PLUGIN)
    dock = open_dock("Measure")
    dock.run()
    finish(dock)
    assert dock.result.value.table[["mean", "volume_mm3"]].to_numpy().tolist() == [[500, 3]]


def test_a_file_on_another_grid_is_refused_though_napari_shows_it_on_the_image(nifti):
    image, elsewhere = nifti("brain", VOLUME), AFFINE + np.eye(4, k=3) * 8
    mask = nifti("mask", BRIGHT, affine=elsewhere, layer_type="labels")
    for _ in range(2):
        with pytest.raises(ValueError, match=r"'mask'.* 38\.0.* 30\.0"):
            nm.from_region(mask, image)
        image.scale = mask.scale = (3, 3, 3)


def test_results_and_strokes_keep_their_images_place(viewer, nifti, open_dock, finish):
    nifti("brain", VOLUME)
    dock = open_dock("Segment")
    dock.use(classes=2)
    dock.run()
    finish(dock)
    mirrored = nifti("mirrored", VOLUME, signs=(-1, 1, 1))
    labels = nm.from_region(viewer.layers["brain labels"], mirrored)
    np.testing.assert_array_equal(labels == 2, mirrored.data > 200)


def test_a_turned_channel_keeps_its_values(nifti):
    other = np.where(BRIGHT, np.nan, -VOLUME)
    image, second = nifti("t1", VOLUME), nifti("t2", other, (1, 2, 0), (-1, 1, -1))
    scan = nm.from_layers(image, second)
    assert scan.channel_names == ("t1", "t2")
    np.testing.assert_array_equal(scan.data, np.stack([VOLUME.T, other.T], -1))


def test_a_layers_own_flips_and_swaps_are_followed(rng):
    truth = rng.integers(5, size=(4, 5, 6))
    image = Image(truth * 1.0, scale=(3, 2, 1), translate=(7, 8, 9), units="µm", visible=False)
    for order, flips in product([(0, 1, 2), (0, 2, 1), (2, 0, 1)], [(), (0,), (1, 2)]):
        stored = np.flip(truth, flips).transpose(order)
        signs = np.array([-1 if dim in flips else 1 for dim in range(3)])
        matrix = np.eye(4)
        matrix[:3, :3] = np.diag(signs * image.scale)[:, order]
        matrix[:3, 3] = image.data_to_world((signs < 0) * (np.array(truth.shape) - 1))
        matrix[:3] *= 1000
        mask = Labels(stored, affine=matrix, units="nm", visible=False)
        np.testing.assert_array_equal(nm.from_region(mask, image), truth)
    with pytest.raises(ValueError, match=r"scale \[3.0, 2.0, 1.0\].*in mm.*in [µμ]m"):
        nm.from_region(Labels(truth, scale=(3, 2, 1), translate=(7, 8, 9), units="mm"), image)


def test_shapes_in_another_unit_lie_where_they_are_shown():
    image = Image(np.zeros((20, 20)), scale=(0.5, 0.5), units="mm")
    square = np.array([[2, 2], [2, 4], [4, 4], [4, 2]]) * 1000
    mask = nm.from_region(Shapes([square], shape_type="polygon", units="µm"), image)
    assert mask[5:8, 5:8].all()
    assert mask.sum() == mask[4:9, 4:9].sum()


@pytest.mark.parametrize("how", ["grey", "colour", "converted"])
def test_a_jpeg_mask_has_no_ringing(viewer, open_dock, tmp_path, how):
    inside = disc(64, 20).astype(bool)
    picture = PIL.Image.fromarray(inside.astype("uint8") * 255)
    picture.convert("RGB" if how == "colour" else "L").save(tmp_path / "mask.jpg", quality=80)
    viewer.add_image(np.zeros((64, 64)), scale=(0.5, 0.5), units="mm")
    dock = open_dock("Segment")
    (mask,) = viewer.open(tmp_path / "mask.jpg")
    assert (mask.data > 0).sum() > 1.1 * inside.sum()
    if how == "converted":
        mask = viewer.add_labels(mask.data, metadata=mask.metadata)
    dock.picker.region.value = mask
    np.testing.assert_array_equal(dock.picker.picked().mask, inside)
    assert mask.scale.tolist() == [0.5, 0.5]
    with pytest.raises(ValueError, match="JPEG"):
        nm.from_region(mask, viewer.layers[0], mask=False)
