"""3D Slicer's segmentations lie where SimpleITK resamples them to."""

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from scanner_files import save_slicer_segmentation
from scipy.spatial.transform import Rotation

import napari_mixtures as nm
from napari_mixtures.data.grid import align_to_image
from napari_mixtures.io.contents import read_maps

SEGMENTS = {"liver": (0, 1), "tumour": (0, 2)}


@pytest.fixture
def image(noise):
    image = sitk.GetImageFromArray(noise(6, 20, 24) % 3)
    image.SetSpacing((0.5, 0.7, 2.0))
    image.SetOrigin((11.0, -7.0, 4.0))
    image.SetDirection(Rotation.from_euler("xyz", (0.3, -0.2, 1.1)).as_matrix().ravel())
    return image


def saved(folder, image, **fields):
    layers = sitk.GetArrayFromImage(image)[None]
    return save_slicer_segmentation(folder / "a.seg.nrrd", layers, SEGMENTS, image, **fields)


def as_read(folder, image, ending=".nrrd"):
    sitk.WriteImage(image, folder / f"image{ending}")
    return nm.read(folder / f"image{ending}")


def resampled(part, image):
    return sitk.GetArrayFromImage(sitk.Resample(part, image, interpolator=sitk.sitkNearestNeighbor))


@pytest.mark.parametrize("ending", [".nrrd", ".nii.gz"])
@pytest.mark.parametrize(
    "crop",
    [
        lambda image: image[3:11, 5:17, 1:4],
        lambda image: image[3:11, 5:17, 4:5],
        lambda image: image[3:4, 5:17, 2:3],
        lambda image: sitk.DICOMOrient(image[3:11, 5:17, 1:4], "SRA"),
        lambda image: sitk.ConstantPad(image[:9, 5:, :], (2, 0, 1), (0, 3, 0), 1),
    ],
    ids=["box", "slice", "line", "turned", "beyond the image"],
)
def test_a_cropped_segmentation_is_laid_on_its_image(tmp_path, image, crop, ending):
    scan, labels = as_read(tmp_path, image, ending), nm.read(saved(tmp_path, crop(image)))
    expected = resampled(crop(image), image)
    assert_array_equal(
        align_to_image(labels, scan).array, expected.T if "nii" in ending else expected
    )


def test_it_serves_as_a_mask_and_as_a_reference(tmp_path, image):
    part = image[3:19, 5:17, 1:4]
    scan, labels = as_read(tmp_path, image), nm.read(saved(tmp_path, part))
    expected = resampled(part, image)
    assert_array_equal(nm.segment(scan, classes=2, mask=labels).labels > 0, expected > 0)
    assert nm.agreement(scan.with_labels(expected), labels)["dice"].tolist() == [1, 1]


def test_one_slice_is_laid_on_a_plane(tmp_path, image):
    plane, part = image[:, :, 2:3], image[3:11, 5:17, 2:3]
    laid = align_to_image(nm.read(saved(tmp_path, part)), as_read(tmp_path, plane))
    assert_array_equal(laid.array, resampled(part, plane)[0])


@pytest.mark.parametrize("shift", [(0.5, 0, 0), (100, 0, 0)])
def test_between_or_beside_the_voxels_is_another_grid(tmp_path, image, shift):
    part = image[3:11, 5:17, 1:4]
    part.SetOrigin(part.TransformContinuousIndexToPhysicalPoint(shift))
    with pytest.raises(ValueError, match="same grid"):
        align_to_image(nm.read(saved(tmp_path, part)), as_read(tmp_path, image))


def test_the_reference_geometry_restores_the_whole_grid(tmp_path, image):
    part, scan = image[3:11, 5:17, 1:4], as_read(tmp_path, image)
    numbers = [*scan.affine[:, [2, 1, 0, 3]].ravel().tolist(), 0, 23, 0, 19, 0, 5]
    text = (
        f"Smoothing factor|0.5|About&Reference image geometry|{';'.join(map(str, numbers))};|About&"
    )
    labels = nm.read(saved(tmp_path, part, Segmentation_ConversionParameters=text))
    assert_array_equal(labels.data, resampled(part, image))
    assert_allclose(labels.affine, scan.affine)
    assert (labels.spacing, labels.unit) == (scan.spacing, "mm")


@pytest.mark.parametrize(
    ("segments", "ids"),
    [
        ({"liver": (0, 1), "tumour": (1, 1)}, [1, 2]),
        ({"liver": (0, 7), "tumour": (1, 3)}, [7, 3]),
        ({"liver": (None, 1), "tumour": (None, 1)}, [1, 2]),
    ],
)
def test_layers_merge_with_the_later_segment_on_top(tmp_path, image, segments, ids):
    masks = np.zeros((2, 6, 20, 24), bool)
    masks[0, :, :12], masks[1, :, 8:15] = True, True
    layers = np.uint8(
        [mask * value for mask, (_, value) in zip(masks, segments.values(), strict=True)]
    )
    path = save_slicer_segmentation(tmp_path / "a.seg.nrrd", layers, segments, image)
    (labels,) = read_maps(path)
    assert_array_equal(labels.scan.data, np.select(masks[::-1], ids[::-1]))
    assert [(c.id, c.name, c.colour) for c in labels.classes] == [
        (ids[0], "liver", "#ff3300"),
        (ids[1], "tumour", "#ff3300"),
    ]
    for item in ("liver", 0):
        assert_array_equal(nm.read(path, item=item).data, ids[0] * masks[0])
    with pytest.raises(nm.ReadError, match=r"0 \(liver\), 1 \(tumour\)"):
        nm.read(path, item="spleen")


def test_an_empty_segmentation_is_refused(tmp_path, image):
    with pytest.raises(nm.ReadError, match="nothing is segmented"):
        nm.read(saved(tmp_path, image[:1, :1, :1]))
