"""What we write lies on its source for nibabel and SimpleITK, and for ourselves."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import yaozarrs
import zarr
from dicom_files import save
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial.transform import Rotation

import napari_mixtures as nm
from napari_mixtures.data.grid import align_to_image
from napari_mixtures.data.scan import as_scan

ENDINGS = [".zarr", ".ome.tif", ".nii.gz"]
TURN = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()
OBLIQUE = nibabel.affines.from_matvec(TURN * [0.8, 0.8, -3], [40, -30, 12])
SHIFTED = nibabel.affines.from_matvec(np.diag([-0.8, 0.8, 3]), [5, 6, 7])


def written(source, path):
    """A source's own values as labels, so that each voxel can be followed."""
    scan = nm.read(source)
    return nm.write(scan.with_labels(scan.data), path)


def assert_on_source_in_itk(source, path):
    found = sitk.Resample(sitk.ReadImage(path), source, sitk.Transform(), sitk.sitkNearestNeighbor)
    assert_array_equal(sitk.GetArrayFromImage(found), sitk.GetArrayFromImage(source))


def save_nifti(path, pixels, qform=None, sform=None, codes=(1, 4)):
    image = nibabel.Nifti1Image(pixels, None)
    image.header.set_zooms((0.8, 0.8, 3, 2)[: pixels.ndim])
    image.header.set_qform(qform, 0 if qform is None else codes[0])
    image.header.set_sform(sform, 0 if sform is None else codes[1])
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("by_way_of", [None, ".zarr", ".tif"])
@pytest.mark.parametrize("shape", [(9, 8, 5), (9, 8), (9, 8, 1), (9, 8, 5, 2)])
@pytest.mark.parametrize(
    "forms", [(SHIFTED, OBLIQUE), (OBLIQUE, None), (None, OBLIQUE), (None, None)]
)
def test_a_nifti_sources_forms_are_kept(tmp_path, noise, forms, shape, by_way_of):
    path = source = save_nifti(tmp_path / "in.nii", noise(*shape), *forms)
    if by_way_of:
        path = written(source, tmp_path / f"between{by_way_of}")
    out = written(path, tmp_path / "out.nii.gz")
    old, new = nibabel.load(source), nibabel.load(out)
    assert_array_equal(new.dataobj, old.dataobj)
    assert_array_equal(new.affine, old.affine)
    for form in ("get_qform", "get_sform"):
        np.testing.assert_equal(getattr(new, form)(coded=True), getattr(old, form)(coded=True))
    old, new = sitk.ReadImage(source), sitk.ReadImage(out)
    for field in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(new, field)() == getattr(old, field)()


def test_a_corrected_spacing_replaces_both_forms(tmp_path, noise):
    scan = nm.read(save_nifti(tmp_path / "in.nii", noise(9, 8, 5), SHIFTED, OBLIQUE))
    for changed in (as_scan(scan, spacing=(1.6, 0.8, 3)), replace(scan, spacing=(1.6, 0.8, 3))):
        out = nibabel.load(nm.write(changed, tmp_path / "out.nii", overwrite=True))
        for form in (out.get_qform(), out.get_sform()):
            assert_allclose(form, OBLIQUE * [2, 1, 1, 1], atol=1e-5)


@pytest.mark.parametrize(("count", "tilt"), [(1, 0), (6, 0), (6, 20)])
def test_dicom_slices(tmp_path, noise, count, tilt):
    row, column, normal = TURN.T
    stride = 2.5 * (normal + np.tan(np.radians(tilt)) * column)
    pixels, files = noise(count, 8, 9), [str(tmp_path / f"IM{i}") for i in range(count)]
    for i, file in enumerate(files):
        place = {"ImagePositionPatient": ([10, 20, 30] + i * stride).round(6).tolist()}
        place["ImageOrientationPatient"] = np.r_[row, column].round(8).tolist()
        save(file, pixels[i], PixelSpacing=[0.5, 0.25], InstanceNumber=i, **place)
    out = written(tmp_path, tmp_path / "out" / "labels.nii.gz")
    assert_on_source_in_itk(sitk.ReadImage(files if count > 1 else files[0]), out)
    image, indices = nibabel.load(out), np.indices(pixels.shape).reshape(3, -1).T
    places = [10, 20, 30] + indices @ [stride, 0.5 * column, 0.25 * row]
    found = nibabel.affines.apply_affine(np.linalg.inv(image.affine), places * [-1, -1, 1])
    assert_allclose(found, found.round(), atol=1e-3)
    assert_array_equal(image.get_fdata()[*found.round().astype(int).T], pixels.ravel())
    back = nm.read(out)
    assert_array_equal(align_to_image(back, nm.read(tmp_path)).array, pixels.squeeze())
    assert back.pixel_size("zyx") == (pytest.approx(2.5 * 0.125, 1e-5) if count > 1 else None)


@pytest.mark.parametrize("ending", [".nii", ".ome.tif"])
@pytest.mark.parametrize("kind", ["stack", "calibrated", "png"])
def test_tiff_stacks_and_pictures(tmp_path, noise, kind, ending):
    source = tmp_path / ("in.png" if kind == "png" else "in.tif")
    scale = {"resolution": (400, 250), "resolutionunit": "centimeter"}
    if kind == "png":
        Image.fromarray(noise(8, 9)).save(source)
    else:
        tifffile.imwrite(source, noise(5, 8, 9), **scale if kind == "calibrated" else {})
    assert_on_source_in_itk(sitk.ReadImage(source), written(source, tmp_path / f"out{ending}"))


def test_itk_reads_labels_as_labels_and_posteriors_as_vectors(tmp_path, rng):
    result = nm.segment(rng.normal([40] * 16 + [90] * 16, 8, (5, 20, 32)), classes=2)
    labels = sitk.ReadImage(nm.write(result, tmp_path / "out.ome.tif"))
    assert labels.GetPixelID() == sitk.sitkUInt8
    assert_array_equal(sitk.GetArrayFromImage(labels), result.labels)
    nm.write(result, tmp_path / "out.nii", maps=["posteriors"])
    vectors = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out_posteriors.nii"))
    assert_array_equal(np.moveaxis(vectors, -1, 0), result.posteriors)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("seed", range(12))
def test_any_geometry_comes_back(tmp_path, ending, seed):
    rng = np.random.default_rng(seed)
    axes = "".join(rng.permutation(list(["yx", "zyx", "tyx", "tzyx"][seed % 4])))
    count, frames = len(axes.replace("t", "")), 3 * ("t" in axes)
    steps = rng.uniform(0.2, 3, 3)
    affine = nibabel.affines.from_matvec((TURN + 0.2 * np.eye(3, k=1)), rng.normal(0, 50, 3))
    affine[:3, :3] *= steps / nibabel.affines.voxel_sizes(affine)
    scan = nm.Scan(
        rng.integers(1, 99, [3 if axis == "t" else rng.integers(4, 8) for axis in axes], "u1"),
        axes,
        tuple(None if rng.random() < 0.3 else step for step in steps[:count]),
        [None, "mm", "µm"][seed % 3],
        **{"affine": affine} if seed > 5 else {"origin": tuple(rng.normal(0, 50, count))},
        frame_interval=0.25 if frames else None,
        frame_times=(0, 0.1, 0.5)[:frames],
        pullback_mm=(np.nan, 0, 0.2)[:frames],
    )
    back = nm.read(nm.write(scan, tmp_path / f"out{ending}"))
    assert (sorted(back.axes), back.metadata["source_axes"]) == (sorted(axes), axes)
    assert_array_equal(back.data.transpose(*map(back.axes.index, axes)), scan.data)
    order = [back.spatial_axes.index(axis) for axis in scan.spatial_axes]
    assert tuple(back.spacing[i] for i in order) == scan.spacing
    assert tuple(back.origin[i] for i in order) == scan.origin
    assert (back.affine is None) == (scan.affine is None)
    if scan.affine is not None:
        assert_allclose(back.affine[:, [*order, *range(count, 4)]], affine, atol=1e-5)
    for field in ("unit", "frame_interval", "frame_times", "pullback_mm"):
        np.testing.assert_equal(getattr(back, field), getattr(scan, field))


def test_other_programs_are_told_no_slice_step(tmp_path, noise):
    scan = nm.Scan(noise(5, 8, 9), "zyx", (None, 0.25, 0.25), "mm")
    with tifffile.TiffFile(nm.write(scan, tmp_path / "a.tif")) as tiff:
        assert "PhysicalSizeX" in tiff.ome_metadata and "PhysicalSizeZ" not in tiff.ome_metadata
    path = nm.write(scan, tmp_path / "a.zarr")
    yaozarrs.validate_zarr_store(path)
    axes = zarr.open(path).attrs["ome"]["multiscales"][0]["axes"]
    assert [axis.get("unit") for axis in axes] == [None, "millimeter", "millimeter"]
    header = nibabel.load(nm.write(scan, tmp_path / "a.nii")).header
    assert header.get_zooms() == (0.25, 0.25, 1)
    assert header["descrip"] == b"Voxel size not known along z"


def test_an_affine_in_nanometres_is_converted_whole(tmp_path, noise):
    scan = nm.Scan(noise(5, 8, 9), "xyz", unit="nm", affine=OBLIQUE)
    out = nibabel.load(nm.write(scan, tmp_path / "a.nii"))
    assert out.header.get_xyzt_units()[0] == "micron"
    assert_allclose(out.affine[:3], OBLIQUE[:3] / 1000, rtol=1e-6)


def test_a_record_gives_way_to_another_programs_changes(tmp_path, noise):
    scan = nm.Scan(noise(5, 8, 9), "zyx", (None, 0.25, 0.25), "mm")
    ours = nibabel.load(nm.write(scan, tmp_path / "a.nii"))
    nibabel.save(nibabel.Nifti1Image(ours.dataobj, OBLIQUE, ours.header), tmp_path / "placed.nii")
    assert nm.read(tmp_path / "placed.nii").spacing == pytest.approx((0.8, 0.8, 3))
    nibabel.save(turned := nibabel.as_closest_canonical(ours), tmp_path / "turned.nii")
    assert_allclose(nm.read(tmp_path / "turned.nii").affine, turned.affine)
    assert nm.read(tmp_path / "turned.nii").spacing == (0.25, 0.25, None)

    group = zarr.open(nm.write(replace(scan, affine=OBLIQUE, spacing=()), tmp_path / "a.zarr"))
    ome = group.attrs["ome"]
    ome["multiscales"][0]["datasets"][0]["coordinateTransformations"][0]["scale"] = [7, 6, 5]
    group.attrs["ome"] = ome
    back = nm.read(tmp_path / "a.zarr")
    assert (back.affine, back.pixel_size("zyx")) == (None, 210)
