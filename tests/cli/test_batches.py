import os
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import napari_mixtures as nm
from napari_mixtures.io.naming import distinct_names


def labels(path):
    return np.asarray(nm.read(path, item="labels").data)


def times(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("*.zarr/zarr.json")}


def test_a_folder_gives_pythons_labels_and_one_csv(run, save):
    images = {"still": save("in/still.TIF"), "é [b]": save("in/é [b].tif", (2, 30, 48), "TYX")}
    Path("in/notes.txt").write_text("not an image")
    run("fit in -o model.json --names 'Lumen,=SUM(A1),Wall' --family gamma")
    said = run("segment in -o out --model model.json --intensities").stdout
    model = nm.load_model("model.json")
    for name, image in images.items():
        assert f"{name}_segmented.ome.zarr" in said
        expected = nm.segment(image, model, axes="tyx"[-image.ndim :]).labels
        np.testing.assert_array_equal(labels(f"out/{name}_segmented.ome.zarr"), expected)
    table = pd.read_csv("out/measurements.csv", dtype={"frame": str})
    assert table["frame"].fillna("").tolist() == [""] * 3 + ["0"] * 3 + ["1"] * 3
    assert table["name"].tolist() == ["Lumen", "'=SUM(A1)", "Wall"] * 3
    np.testing.assert_allclose(table["area_mm2"], 30 * 16 / 4, rtol=0.01)
    np.testing.assert_allclose(table["mean"], [40, 80, 120] * 3, atol=1.5)


def test_options_mirror_the_keywords(run, save):
    image = save("in/a.tif", (3, 30, 48), "ZYX")
    mask = np.zeros((30, 48), "uint8")
    mask[5:, 10:] = 255
    Image.fromarray(mask).convert("RGBA").save("in/a_mask.png")
    run(
        "segment in -o a.tif --mask in/{name}_mask.png --axes tyx --spacing 2,3 --unit µm --seed 4 "
        "--classes 2 --family student_t --method viterbi --smoothing 0.5 --maps posteriors"
    )
    options = {
        "classes": 2,
        "family": "student_t",
        "method": "viterbi",
        "smoothing": 0.5,
        "seed": 4,
    }
    expected = nm.segment(image, axes="tyx", spacing=(2, 3), mask=mask, **options)
    np.testing.assert_array_equal(tifffile.imread("a.tif"), expected.labels)
    np.testing.assert_array_equal(
        tifffile.imread("a_posteriors.tif").swapaxes(0, 1), expected.posteriors
    )
    assert options.items() <= nm.read_record("a.tif")["settings"].items()
    assert pd.read_csv("a_measurements.csv")["area_µm2"].sum() == 3 * 25 * 38 * 6


def test_strokes_in_a_palette_png_define_the_classes(run, save):
    image, strokes = save("a.tif"), np.zeros((30, 48), "uint8")
    strokes[5:25, 4], strokes[5:25, 44] = 2, 7
    picture = Image.fromarray(strokes)
    picture.putpalette(range(255))
    picture.save("strokes.png")
    run("segment a.tif -o out.zarr --scribbles strokes.png --reach near")
    expected = nm.segment(image, scribbles=strokes, reach="near").labels
    np.testing.assert_array_equal(labels("out.zarr"), expected)
    assert nm.read_record("out.zarr")["settings"]["reach"] == "near"
    run("fit a.tif -o model.json --scribbles strokes.png --priors 1,3 --no-illumination")
    assert nm.load_model("model.json").ids.tolist() == [2, 7]
    run("segment a.tif -o again.zarr --model model.json --adapt --maps illumination")
    expected = nm.segment(image, nm.fit(image, scribbles=strokes, priors=[1, 3]), adapt=True)
    np.testing.assert_array_equal(labels("again.zarr"), expected.labels)


def test_nifti_stays_nifti_and_takes_a_mask_in_another_order(run, save):
    volume = save("unused.tif", (24, 24, 24), "ZYX")
    nibabel.save(nibabel.Nifti1Image(volume, np.diag([2, 2, 2, 1])), "brain.nii.gz")
    mask = np.indices(volume.shape)[0] > 7
    nm.write(nm.Scan(mask, "xyz", (2, 2, 2), "mm"), "mask.zarr")
    run("segment brain.nii.gz -o out --mask mask.zarr --per-slice")
    np.testing.assert_array_equal(nibabel.load("out/brain_segmented.nii.gz").get_fdata() > 0, mask)
    areas = pd.read_csv("out/measurements.csv").groupby("slice")["area_mm2"].sum()
    assert areas.tolist() == [16 * 24 * 4] * 24


def test_a_rerun_skips_only_what_has_the_same_input_and_settings(run, save):
    for name in "ab":
        save(f"in/{name}.tif")
    run("segment in -o out")
    before, table = times("out"), Path("out/measurements.csv").read_bytes()
    assert run("segment in -o out --threads 1").stdout.count("skipped") == 2
    assert run("segment in -o out --classes 2", 1).stderr.count("with other settings") == 2
    save("in/b.tif", seed=1)
    os.utime("in/b.tif", (1, 1))
    assert "has changed. Pass --overwrite" in run("segment in -o out", 1).stderr
    assert (times("out"), Path("out/measurements.csv").read_bytes()) == (before, table)
    run("segment in -o out --overwrite")
    changed = [path.parent.name for path, time in times("out").items() if time != before[path]]
    assert changed == ["b_segmented.ome.zarr"]


def test_a_changed_model_or_mask_is_not_skipped(run, save):
    np.save("mask.npy", save("a.tif") > 0)
    run("fit a.tif -o model.json")
    line = "segment a.tif -o out --model model.json --mask mask.npy"
    run(line)
    run("fit a.tif -o model.json --classes 2 --overwrite")
    assert "other settings" in run(line, 1).stderr
    run(line + " --overwrite")
    os.utime("mask.npy", (1, 1))
    assert "skipped" in run(line).stdout
    np.save("mask.npy", save("a.tif") > 50)
    assert "changed" in run(line, 1).stderr


def test_runs_into_one_folder_add_to_its_csv(run, save):
    for name in ("=a", "b"):
        save(f"{name}.tif")
        run(f"segment {name}.tif -o . --format tif")
    apart = pd.read_csv("measurements.csv")
    assert apart["file"].tolist() == ["'=a.tif"] * 3 + ["b.tif"] * 3
    # The outputs now lie among the inputs, and are not taken for more of them.
    assert run("segment . -o . --format tif").stdout.count("skipped") == 2
    run("segment =a.tif -o . --format tif")
    together = pd.read_csv("measurements.csv").sort_values(["file", "id"], ignore_index=True)
    pd.testing.assert_frame_equal(together, apart)


def test_inputs_that_share_a_name_get_their_own_outputs(run, save):
    images = {folder: save(f"{folder}/scan.tif", (20 + i, 48)) for i, folder in enumerate("ab")}
    run("segment a b a/scan.tif -o out")
    for folder, image in images.items():
        assert labels(f"out/{folder}_scan_segmented.ome.zarr").shape == image.shape
    paths = ["a/x.tif", "a/x.png", "a/X.TIF", "a_x.tif", "b/a/x.tif", "y.nii.gz"]
    names = distinct_names([Path(path) for path in paths])
    assert (len({name.lower() for name in names}), names[-1]) == (6, "y")


def test_bad_files_get_a_line_each_and_the_rest_is_done(run, save):
    save("in/good.tif")
    Path("in/cut.tif").write_bytes(Path("in/good.tif").read_bytes()[:900])
    np.save("in/flat.npy", np.ones((9, 9)))
    Path("empty").mkdir()
    lines = run("segment in missing.tif empty -o out", 1).stderr.splitlines()
    assert len(lines) == 4
    for line, name in zip(lines, ["cut.tif", "flat.npy", "missing.tif", "empty"], strict=True):
        assert name in line
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "good_segmented.ome.zarr",
        "measurements.csv",
    ]
    assert "cut.tif" in run("fit in -o model.json", 1).stderr
    assert not Path("model.json").exists()


def test_no_input_and_no_other_file_is_replaced(run, save):
    for name in ("a.tif", "a_segmented.ome.tif", "b.tif"):
        save(name)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "is an input" in run("segment a.tif -o a.tif --overwrite", 1).stderr
    assert "is an input" in run("segment a.tif -o b.tif --mask b.tif --overwrite", 1).stderr
    assert "pass --overwrite" in run("segment a.tif -o b.tif", 1).stderr
    assert "is an input" in run("segment . -o . --format tif --overwrite", 1).stderr
    assert {path: path.read_bytes() for path in before} == before
    Path("measurements.csv").write_text("my own notes")
    assert "measurements.csv exists" in run("segment b.tif -o .", 2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("segment a.tif b.tif -o out.zarr", "one file, for 2 inputs"),
        ("segment a.tif -o out.png", "must be a folder"),
        ("segment a.tif -o out.zarr --format tif", "contradicts"),
        ("segment a.tif -o out --classes 0", "--classes 0 must be"),
        ("segment a.tif -o out --family cauchy", "--family 'cauchy' is not known"),
        ("segment a.tif -o out --spacing 1x2", "--spacing '1x2' must be numbers"),
        ("segment a.tif -o out --maps all", "--maps 'all' is not known"),
        ("segment a.tif -o out --model b.tif", "Cannot load the model b.tif"),
        ("segment a.tif b.tif -o out --reach far", "--reach 'far' is not known"),
        ("despeckle a.tif b.tif -o out --strength 9", "--strength 9.0 must be"),
        ("despeckle a.tif b.tif -o out --filter lee", "--filter 'lee' is not known"),
        ("fit a.tif -o b.tif --overwrite", "must end in .json"),
        ("fit a.tif -o out.json --names a,b", "each of 3 classes"),
        ("bmode a.tif -o out", "sampling"),
    ],
)
def test_a_bad_option_is_one_line_and_nothing_is_written(run, save, line, message):
    save("a.tif"), save("b.tif")
    (error,) = run(line, 2).stderr.splitlines()
    assert message in error
    assert sorted(path.name for path in Path().iterdir()) == ["a.tif", "b.tif"]


def test_a_batch_flags_the_files_that_its_model_fits_poorly(run, save):
    image = save("in/usual.tif")
    tifffile.imwrite("in/dim.tif", image // 2 + 7)
    run("fit in/usual.tif -o model.json")
    for _ in range(2):  # also when the outputs are finished
        assert "Poor fit: in/dim.tif" in run("segment in -o out --model model.json").stdout
        flags = pd.read_csv("out/measurements.csv").groupby("file")["poor_fit"].all()
        assert flags.to_dict() == {"in/dim.tif": True, "in/usual.tif": False}
    tifffile.imwrite("in/dim.tif", image * 3)
    assert "Poor fit" not in run("segment in -o adapted --model model.json --adapt").stdout
