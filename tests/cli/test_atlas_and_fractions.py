import nibabel
import numpy as np
import pandas as pd
import pytest
from phantoms import agreement, noisy, regions
from scipy import ndimage

import napari_mixtures as nm

TRUTH = regions((6, 48, 40), size=5)
ATLAS = ndimage.gaussian_filter(np.equal.outer([1, 2, 3], TRUTH) * 1.0, (0, 0, 1.5, 1.5))
AFFINE = np.diag([2.0, 2, 2, 1])


def save(name, array, flipped=False):
    image = nibabel.Nifti1Image(array.astype("float32").T, AFFINE)
    image.header.set_xyzt_units("mm")
    nibabel.save(image.as_reoriented([[0, -1], [1, 1], [2, 1]]) if flipped else image, name)


def labels(name):
    return np.asarray(nibabel.load(name).dataobj).T


@pytest.fixture
def files(run):
    save("a.nii", noisy(TRUTH, (150, 60, 150), 10))
    save("atlas.nii", ATLAS, flipped=True)
    for k, prior in enumerate(ATLAS):
        save(f"a_{k}.nii", prior)


@pytest.mark.parametrize("atlas", ["atlas.nii", "{name}_0.nii,{name}_1.nii,{name}_2.nii"])
@pytest.mark.parametrize("more", ["", "--spacing 1,1,1"])
def test_an_atlas_is_one_file_or_a_file_a_class(run, files, atlas, more):
    run(f"segment a.nii -o out.nii --priors {atlas} {more}")
    assert agreement(labels("out.nii"), TRUTH) > 0.9


def test_a_changed_atlas_is_not_resumed(run, files):
    line = "segment a.nii -o out.nii --priors atlas.nii"
    run(line)
    run(line)
    save("atlas.nii", ATLAS[::-1])
    assert "--overwrite" in run(line, code=1).output
    run(f"{line} --overwrite")
    assert agreement(labels("out.nii"), 4 - TRUTH) > 0.9


def test_fit_takes_one_atlas_for_all(run, files):
    save("b.nii", noisy(TRUTH, (150, 60, 150), 10, seed=1), flipped=True)
    run("fit a.nii b.nii -o model.json --priors atlas.nii")
    np.testing.assert_allclose(nm.load_model("model.json").means[:, 0], (150, 60, 150), atol=5)
    assert "one atlas" in run("fit a.nii -o m.json --priors {name}.nii", code=2).output


def test_one_map_is_no_atlas(run, files):
    assert "atlas" in run("segment a.nii -o out.nii --priors a_0.nii", code=1).output


def test_the_csv_has_the_volumes_of_the_fractions_even_when_resumed(run):
    save("a.nii", ndimage.gaussian_filter(noisy(TRUTH, noise=0), 1) + noisy(TRUTH, (0, 0, 0), 2))
    result = nm.segment(nm.read("a.nii"))
    assert result.model.has_blends
    for flag, size in [("", "fractional_volume_mm3"), ("--per-slice", "fractional_area_mm2")]:
        run(f"segment a.nii -o out --maps fractions {flag}")
        table = pd.read_csv("out/measurements.csv")
        expected = nm.measure(result, per_slice=bool(flag))
        np.testing.assert_allclose(table[size], expected[size], atol=0.2)
        assert table.columns.str.startswith("fractional").sum() == 1
    written = np.asarray(nibabel.load("out/a_segmented_fractions.nii.gz").dataobj)
    np.testing.assert_array_equal(np.moveaxis(written.squeeze(), -1, 0), result.fractions)


def test_the_csv_says_where_a_fit_is_unsure(run, rng):
    np.save("noise.npy", rng.normal(size=(96, 96)))
    np.save("clear.npy", noisy(regions()))
    assert "Unsure of the classes: noise.npy." in run("segment noise.npy clear.npy -o out").output
    doubts = pd.read_csv("out/measurements.csv").fillna("").groupby("file")["unsure"].first()
    assert doubts["clear.npy"] == ""
    assert "hardly differ" in doubts["noise.npy"]
