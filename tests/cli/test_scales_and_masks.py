"""Masks lie where their files say, and each size stands under its own unit."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import napari_mixtures as nm

AFFINE = np.array([[2.0, 0, 0, -9], [0, 2, 0, 4], [0, 0, 2, 7], [0, 0, 0, 1]])


def sizes():
    table = pd.read_csv("out/measurements.csv").set_index("file").filter(regex="area|volume")
    sums = table.groupby("file").sum(min_count=1)
    return {file: row.dropna().round(9).to_dict() for file, row in sums.iterrows()}


@pytest.fixture
def volume(run, save):
    image = save("unused.tif", (18, 18, 18), "ZYX")
    nibabel.save(nibabel.Nifti1Image(image, AFFINE), "brain.nii")
    return image


def save_turned(values, name, dtype=np.float32):
    image = nibabel.Nifti1Image(values.astype(dtype), AFFINE)
    nibabel.save(image.as_reoriented(np.array([[1, -1], [0, 1], [2, -1]])), name)


@pytest.mark.parametrize("options", ["", "--spacing 1,2,3", "--unit cm", "--spacing z=5"])
def test_a_flipped_mask_selects_the_same_place(run, volume, options):
    mask = np.indices(volume.shape)[0] > 9
    save_turned(np.where(mask, 1, np.nan), "mask.nii")
    run(f"segment brain.nii -o out.nii --mask mask.nii {options}")
    np.testing.assert_array_equal(nibabel.load("out.nii").get_fdata() > 0, mask)


def test_flipped_strokes_and_regions_keep_their_places(run, volume):
    strokes = np.zeros(volume.shape)
    strokes[..., 1], strokes[..., 16] = 1.00002, 2
    save_turned(strokes, "strokes.nii")
    run("fit brain.nii -o model.json --scribbles strokes.nii")
    np.testing.assert_allclose(nm.load_model("model.json").means.ravel(), [40, 120], atol=5)
    save_turned(strokes.round(), "strokes.nii", np.uint8)
    run("compare brain.nii -o scores.csv --regions strokes.nii --components 1")
    expected = nm.compare(volume, regions=strokes.round().astype(int), components=1).table
    np.testing.assert_allclose(pd.read_csv("scores.csv")["kl"], expected["kl"])


@pytest.mark.parametrize("line", ["segment brain.nii -o out", "fit brain.nii -o out.json"])
def test_a_mask_on_another_grid_fails_its_input(run, volume, line):
    nibabel.save(nibabel.Nifti1Image(volume, np.diag([2, 2, 2, 1])), "mask.nii")
    (error,) = run(f"{line} --mask mask.nii", 1).stderr.splitlines()
    assert "brain.nii" in error
    assert error.count("affine") == 2


def test_axes_rename_a_mask_with_its_image(run, save):
    mask = np.indices(save("a.tif", (3, 30, 48), "CYX").shape)[0] > 0
    tifffile.imwrite("mask.tif", mask.astype("uint8"), imagej=True, metadata={"axes": "CYX"})
    run("segment a.tif -o out.tif --axes tyx --mask mask.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif") > 0, mask)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"area_mm2": 720}),
        ("--spacing z=3", {"volume_mm3": 2160}),
        ("--spacing z=0.3 --unit cm", {"volume_cm3": 2.16}),
        ("--spacing none,1,1 --unit µm", {"area_µm2": 2880}),
        ("--spacing 2,1,1", {"volume_mm3": 5760}),
    ],
)
def test_a_slice_step_can_be_supplied_or_left_unknown(run, save, options, expected):
    save("a.tif", (2, 30, 48), "ZYX")
    run(f"segment a.tif -o out {options}")
    assert sizes() == {"a.tif": expected}
    assert "skipped" in run(f"segment a.tif -o out {options}").stdout


@pytest.mark.parametrize("text", ["z=1,2", "z=1,z=2", "t=1", "0,1", "nan,1", "z="])
def test_a_bad_spacing_is_refused(run, text):
    assert "as in z=2" in run(f"segment a.tif -o out --spacing {text}", 2).stderr


@pytest.mark.parametrize(
    ("options", "microns"),
    [("", {"area_µm2": 360_000_000}), ("--unit mm", {"area_mm2": 360})],
)
def test_other_units_never_share_a_heading(run, save, options, microns):
    image = save("mm.tif")
    nm.write(nm.Scan(image, "yx", (500, 500), "µm"), "microns.zarr")
    Image.fromarray(image).save("plain.png")
    run(f"segment mm.tif microns.zarr plain.png -o out {options}")
    assert sizes() == {
        "mm.tif": {"area_mm2": 360},
        "microns.zarr": microns,
        "plain.png": {"area": 1440},
    }


def test_steps_without_a_unit_do_not_pass_for_pixels(run, save):
    nm.write(nm.Scan(save("a.tif"), "yx", (3, 3)), "a.zarr")
    run("segment a.zarr -o out")
    assert sizes() == {"a.zarr": {"area": 1440}}


@pytest.mark.parametrize("kind", ["zarr", "tif", "nii"])
def test_intensities_are_those_under_the_labels_in_every_format(run, volume, kind):
    tifffile.imwrite("stack.tif", volume)
    run(f"segment brain.nii stack.tif -o out --format {kind} --intensities")
    means = pd.read_csv("out/measurements.csv")["mean"]
    np.testing.assert_allclose(means, [40, 80, 120] * 2, atol=1)


@pytest.mark.parametrize("kind", ["zarr", "tif", "nii"])
def test_a_rerun_without_maps_leaves_none(run, save, kind):
    save("a.tif")
    run(f"segment a.tif -o out --format {kind} --maps posteriors,uncertainty")
    run(f"segment a.tif -o out --format {kind} --classes 2 --overwrite")
    names = [path.name for path in Path("out").rglob("*")]
    assert not [name for name in names if "posteriors" in name or "uncertainty" in name]


def test_labels_lie_on_their_source_whatever_the_tables_unit(run, volume):
    run("segment brain.nii -o out --unit cm")
    assert sizes() == {"brain.nii": {"volume_cm3": 46.656}}
    np.testing.assert_allclose(nibabel.load("out/brain_segmented.nii.gz").affine, AFFINE, atol=1e-5)


def test_a_second_contrast_is_joined_to_each_subject(run, volume):
    Path("scans").mkdir()
    for gain, subject in enumerate(("s1", "s2"), 2):
        nibabel.save(nibabel.Nifti1Image(volume, AFFINE), f"scans/{subject}_T1.nii")
        save_turned(volume * gain, f"scans/{subject}_FLAIR.nii")
    line = "segment scans -o out --with '{folder}/{name/T1/FLAIR}.nii'"
    run(line)
    table = pd.read_csv("out/measurements.csv")
    np.testing.assert_allclose(table["mean_FLAIR"] / table["mean_T1"], np.repeat([2, 3], 3))
    assert "itself" in run(line.replace("scans", "scans/s1_FLAIR.nii"), code=1).output
