import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import napari_mixtures as nm
from napari_mixtures.io import deflated

pytestmark = pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])


@pytest.mark.parametrize(
    ("shape", "steps", "axes"),
    [
        ((6, 7, 3), (0.8, 0.8, 3), "xyz"),
        ((6, 7, 8, 1), (0.9, 1.5, 0.9), "xzy"),
        ((6, 7, 8, 2), (1, 1, 1), "xyzt"),
        ((6, 7, 8, 1, 2), (3, 2, 1), "xyzc"),
        ((6, 7), (2, 1, 1), "xy"),
    ],
)
def test_the_files_order_and_affine_are_kept(tmp_path, noise, name, shape, steps, axes):
    pixels = noise(*shape, dtype="int16")
    affine = nibabel.affines.from_matvec(np.eye(3)[[1, 2, 0]] * steps * -1, [5, 6, 7])
    nibabel.save(nibabel.Nifti1Image(pixels, affine), tmp_path / name)
    scan = nm.read(tmp_path / name)
    assert (scan.axes, scan.spacing, scan.unit, scan.name) == (axes, steps[: len(shape)], "mm", "a")
    assert_allclose(scan.affine, affine, rtol=1e-6)
    assert_array_equal(scan.data, pixels.squeeze())


def test_scaling_units_and_a_declared_slice_axis(tmp_path, noise, name):
    image = nibabel.Nifti2Image(noise(6, 7, 8, 2) * 0.37 - 9, np.eye(4), dtype="int16")
    image.header.set_xyzt_units("micron", "msec")
    image.header.set_zooms((1, 1, 1, 500))
    image.header.set_dim_info(slice=0)
    nibabel.save(image, tmp_path / name)
    scan = nm.read(tmp_path / name)
    assert (scan.axes, scan.unit, scan.frame_interval) == ("zxyt", "µm", 0.5)
    assert_array_equal(scan.data, nibabel.load(tmp_path / name).get_fdata().astype(np.float32))


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
@pytest.mark.parametrize("lowest", [0, -1])
def test_scaled_labels_have_a_background_of_exactly_0(tmp_path, rng, name, dtype, lowest):
    labels = rng.integers(lowest, 7, (6, 7, 8)).astype(float)
    nibabel.save(nibabel.Nifti1Image(labels, np.eye(4), dtype=dtype), tmp_path / name)
    values = nm.read(tmp_path / name).data.compute()
    assert_array_equal(values == 0, labels == 0)
    assert_array_equal(values.round(), labels)


def test_a_coarse_scale_keeps_its_value_nearest_0(tmp_path, name):
    image = nibabel.Nifti1Image(np.arange(8, dtype="int16").reshape(2, 2, 2), np.eye(4))
    image.header.set_slope_inter(2.5, -3)
    nibabel.save(image, tmp_path / name)
    assert_array_equal(nm.read(tmp_path / name).data.ravel(), 2.5 * np.arange(8) - 3)


@pytest.mark.parametrize("sform", [None, np.diag([0.5, 0.5, 0, 1])])
def test_a_size_of_0_is_not_known(tmp_path, noise, name, sform):
    header = nibabel.Nifti1Header()
    header.set_data_shape((6, 7, 8))
    header["pixdim"][1:4], header["vox_offset"] = (0.5, 0.5, 0), 352
    header.set_sform(sform, int(sform is not None))
    with nibabel.openers.ImageOpener(tmp_path / name, "wb") as file:
        file.write(header.binaryblock + bytes(4) + noise(6, 7, 8, dtype="float32").tobytes())
    scan = nm.read(tmp_path / name)
    for opened in (scan, nm.read(nm.write(scan, tmp_path / f"out_{name}"))):
        assert (opened.axes, opened.spacing, opened.pixel_size("xyz")) == (
            "xyz",
            (0.5, 0.5, None),
            None,
        )


def test_colour_voxels(tmp_path, noise, name):
    pixels = noise(5, 6, 7, 3, dtype="uint8")
    packed = pixels.view([(colour, "u1") for colour in "RGB"])[..., 0]
    nibabel.save(nibabel.Nifti1Image(packed, np.eye(4)), tmp_path / name)
    assert nm.read(tmp_path / name).axes == "xyzc"
    assert_array_equal(nm.read(tmp_path / name).data, pixels)


@pytest.mark.parametrize("shape", [(512, 512, 24), (512, 512, 12, 1, 2)])
def test_slices_do_not_each_start_from_the_beginning(tmp_path, noise, monkeypatch, name, shape):
    sizes, inflate = [], deflated._Stream._piece

    def counted(*arguments):
        for piece in inflate(*arguments):
            sizes.append(len(piece))
            yield piece

    monkeypatch.setattr(deflated._Stream, "_piece", counted)
    pixels = noise(*shape, dtype="uint8")
    nibabel.save(nibabel.Nifti1Image(pixels, np.eye(4)), tmp_path / name)
    data = nm.read(tmp_path / name).data
    for z in reversed(range(shape[2])):
        assert np.array_equal(data[:, :, z].compute(), pixels[:, :, z].squeeze())
    assert sum(sizes) < 4 * pixels.nbytes  # from the beginning would be 9 or more
