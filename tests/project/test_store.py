import json
import os
import shutil

import dask.array as da
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from experiments import discs, experiment, save, strokes
from yaozarrs import validate_zarr_store

import napari_mixtures as nm


@pytest.fixture
def project(tmp_path):
    return experiment(tmp_path)


def test_all_that_is_set_is_there_for_the_next_to_open_it(project):
    mask = discs()[1] == 1
    project.set_mask("a1", mask)
    project.set_scale("a1", (0.5, 0.25), "µm")
    project.set_columns("a1", {"condition": "=SUM(A1)", "dose": np.float32(0.5), "gone": None})
    project.set_class(2, "Nuclei", "#ff0000")
    project.set_settings(smoothing=2, padding=None)
    project.set_objects({"class_id": 2, "limits": {"area": (5, np.inf)}})
    project.set_contours("a1", {"lumen": {"3": [[1.5, 2]]}})

    again = nm.Project(project.path)
    assert again.names == ["a0", "a1", "a2"]
    assert np.array_equal(again.strokes("a0"), strokes())
    assert not again.strokes("a1").any()
    assert np.array_equal(again.mask("a1"), mask)
    assert again.mask("a0") is None
    assert (again.scan("a1").spacing, again.scan("a1").unit) == ((0.5, 0.25), "µm")
    assert again.columns("a1") == {"condition": "=SUM(A1)", "dose": 0.5}
    assert [tissue.name for tissue in again.classes] == ["Class 1", "Nuclei"]
    assert again.settings == {"smoothing": 2, "padding": None}
    assert again.objects == {"class_id": [2], "limits": {"area": [5, None]}}
    assert again.contours("a1") == {"lumen": {"3": [[1.5, 2]]}}
    assert again.contours("a0") is None


def test_the_model_is_that_of_fit_on_the_painted_images(project):
    project.set_strokes("a2", strokes())
    project.set_class(2, "Nuclei")
    project.set_settings(shared=True)
    model = project.fit()
    images = [discs(2, 0)[0], discs(4, 2)[0]]
    assert np.allclose(model.means, nm.fit(images, scribbles=[strokes()] * 2).means)
    project.set_class(1, "Ground")
    saved = nm.load_model(project.path / "model.json")
    assert [tissue.name for tissue in saved.classes] == ["Ground", "Nuclei"]
    assert np.allclose(project.model.means, model.means)


def test_the_folder_holds_json_and_valid_ome_zarr_and_no_image(project):
    project.set_strokes("a0", strokes() * 2)
    (stored,) = (project.path / "images" / "a0" / "strokes").iterdir()
    validate_zarr_store(stored)
    assert np.array_equal(zarr.open_array(stored / "0")[:], strokes() * 2)
    files = [path for path in project.path.rglob("*") if path.is_file()]
    assert all(path.suffix == ".json" or stored in path.parents for path in files)


@pytest.mark.parametrize("kind", ["float", "dask", "zarr", "fortran"])
def test_strokes_of_any_type_come_back_the_same(project, kind):
    painted = strokes().astype(np.int64) * 300
    given = {
        "float": np.where(painted, painted, np.nan),
        "dask": da.from_array(painted, 17),
        "zarr": zarr.array(painted, chunks=(20, 9)),
        "fortran": np.asfortranarray(painted),
    }
    project.set_strokes("a1", given[kind])
    assert np.array_equal(project.strokes("a1"), painted)


@pytest.mark.parametrize("wrong", [strokes()[1:], strokes() - 1.0, strokes() / 3])
def test_strokes_that_are_refused_leave_the_old_ones(project, wrong):
    with pytest.raises(ValueError, match="strokes"):
        project.set_strokes("a0", wrong)
    assert np.array_equal(project.strokes("a0"), strokes())


def test_strokes_keep_a_files_order_of_axes_and_may_serve_every_frame(project, tmp_path, rng):
    nibabel.save(nibabel.Nifti1Image(rng.random((5, 6, 7)), np.eye(4)), tmp_path / "brain.nii")
    name = project.add(tmp_path / "brain.nii")
    painted = rng.integers(0, 3, project.scan(name).label_shape)
    project.set_strokes(name, painted)
    assert np.array_equal(project.strokes(name), painted)

    cine = project.add(save(tmp_path / "cine.tif", np.stack([discs()[0]] * 5)))
    project.set_axes(cine, "tyx")
    project.set_strokes(cine, strokes())
    assert np.array_equal(project.strokes(cine), strokes())
    with pytest.raises(ValueError, match="axes cannot change"):
        project.set_axes(cine, "zyx")


def test_strokes_on_a_huge_scan_cost_what_is_painted(project, tmp_path):
    shape = (100_000, 100_000)
    zarr.create_array(tmp_path / "slide.zarr", shape=shape, chunks=(4096, 4096), dtype="u1")
    name = project.add(tmp_path / "slide.zarr")
    painted = project.strokes(name)
    painted[70_000, 500:600] = 2
    project.set_strokes(name, painted)
    again = project.strokes(name)
    assert again[70_000, 499:601].tolist() == [0, *[2] * 100, 0]
    assert again.nchunks_initialized == 2


def test_a_lost_chunk_is_an_error_and_never_blank_strokes(project):
    next((project.path / "images" / "a0").glob("strokes/*/0/c/0/0")).unlink()
    with pytest.raises(ValueError, match="chunks are missing"):
        project.strokes("a0")


def test_names_are_distinct_and_an_image_is_listed_once(project, tmp_path):
    image = discs()[0]
    assert project.add(tmp_path / "images" / "a0.tif") == "a0"
    assert project.strokes("a0").any()
    assert project.add(save(tmp_path / "tue" / "A0.tif", image)) == "tue_A0"
    odd = [os.fsdecode(b"caf\xe9.tif"), ".<b>:.tif", "a10.tif"]
    names = [project.add(save(tmp_path / "odd" / name, image)) for name in odd]
    assert names == ["caf%E9", "__b__", "a10"]
    assert [project.file(name).name for name in names] == odd
    assert project.names[1:5] == ["a0", "a1", "a2", "a10"]
    for name in ("..", "../images/a0", "b", ""):
        with pytest.raises(ValueError, match="no image called"):
            project.strokes(name)


def test_subfolders_are_conditions_and_bad_files_are_named(tmp_path):
    for group in ("control", "treated"):
        save(tmp_path / "plate" / group / "well.tif", discs()[0])
    (tmp_path / "plate" / "control" / "notes.txt").write_text("x")
    (tmp_path / "plate" / "treated" / "cut.tif").write_bytes(b"II*")
    project = nm.Project(tmp_path / "plate" / "study.mixtures")
    names, skipped = project.add_all(tmp_path / "plate")
    assert [project.columns(name)["condition"] for name in names] == ["control", "treated"]
    assert sorted(path.name for path in skipped) == ["cut.tif", "notes.txt"]
    assert project.add_all(tmp_path / "plate").names == names


def test_a_files_scenes_are_added_and_earlier_results_are_not(project, tmp_path):
    with tifffile.TiffWriter(tmp_path / "images" / "plate.ome.tif") as file:
        for count in (1, 5):
            file.write(discs(count)[0], metadata={"PhysicalSizeX": count, "PhysicalSizeY": count})
    nm.write(discs()[1], tmp_path / "images" / "a0_segmented.tif", settings={"command": "run"})
    assert project.add_all(tmp_path / "images").names[3:] == ["plate_0", "plate_1"]
    assert np.array_equal(project.scan("plate_1").data.compute(), discs(5)[0])


def test_columns_come_from_a_table_whole_or_not_at_all(project, tmp_path):
    table = tmp_path / "plate.csv"
    table.write_text("file;condition;well\nimages/a0.tif;control;007\na1;treated;\nb;x;y\n")
    with pytest.raises(ValueError, match=r"'b' .* names no image"):
        project.read_columns(table)
    assert project.columns("a0") == {}
    table.write_text(table.read_text().removesuffix("b;x;y\n"))
    assert project.read_columns(table) == ["a0", "a1"]
    assert project.columns("a0") == {"condition": "control", "well": "007"}


def test_a_removed_images_strokes_are_kept(project):
    kept = project.remove("a0")
    assert project.names == ["a1", "a2"]
    assert np.array_equal(nm.read(next(kept.glob("strokes/*.zarr"))).data.compute(), strokes())


def test_it_opens_after_a_move_with_its_images_or_without(tmp_path):
    experiment(tmp_path / "old")
    (tmp_path / "old").rename(tmp_path / "new")
    moved = nm.Project(tmp_path / "new" / "study.mixtures")
    assert moved.file("a1") == tmp_path / "new" / "images" / "a1.tif"

    experiment(tmp_path / "stay").path.rename(tmp_path / "alone.mixtures")
    save(tmp_path / "images" / "a0.tif", discs(5)[0])  # another experiment's, of the same name
    alone = nm.Project(tmp_path / "alone.mixtures")
    assert alone.file("a0") == tmp_path / "stay" / "images" / "a0.tif"
    shutil.rmtree(tmp_path / "stay")
    with pytest.raises(FileNotFoundError, match="is not the image that was added"):
        alone.scan("a0")


def test_missing_images_are_found_by_their_content(project, tmp_path):
    (tmp_path / "archive").mkdir()
    new = (tmp_path / "images").rename(tmp_path / "archive" / "2024")
    (new / "a1.tif").rename(new / "renamed.tif")
    save(new / "a2.tif", discs(5)[0])
    assert project.missing() == ["a0", "a1", "a2"]
    assert np.array_equal(project.strokes("a0"), strokes())
    with pytest.raises(FileNotFoundError, match=r"a0\.tif is missing"):
        project.fit()

    assert project.find_missing(tmp_path) == ["a0", "a1"]
    assert project.file("a1").name == "renamed.tif"
    with pytest.raises(ValueError, match="has shape"):
        project.relocate("a2", save(tmp_path / "small.tif", discs()[0][1:]))
    project.relocate("a2", new / "a2.tif")
    assert project.missing() == []


def test_what_is_no_project_of_ours_is_refused_and_untouched(project, tmp_path):
    with pytest.raises(ValueError, match="is no project"):
        nm.Project(tmp_path / "images")
    with pytest.raises(ValueError, match="There is no project"):
        nm.Project(tmp_path / "typo", create=False)
    assert not (tmp_path / "typo").exists()
    file = project.path / "project.json"
    newer = json.dumps(json.loads(file.read_text()) | {"version": 3})
    for text, cause in ((newer, "upgrade"), ("{", "damaged")):
        file.write_text(text)
        with pytest.raises(ValueError, match=cause):
            nm.Project(project.path)
        assert file.read_text() == text


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda project: project.set_settings(family="cauchy"), "family"),
        (lambda project: project.set_settings(reach="near"), "not known"),
        (lambda project: project.set_objects({"size": 3, "split": False}), "needs split"),
        (lambda project: project.set_scale("a0", (1, -1), "mm"), "positive"),
        (lambda project: project.set_mask("a0", 0 * strokes()), "0 everywhere"),
        (lambda project: project.set_class(1, colour="red"), "colour"),
        (lambda project: project.set_columns("a0", {"a": [1]}), "text or a number"),
        (lambda project: project.set_reference("a0", discs()[1] == 2), "class_id="),
    ],
)
def test_bad_values_are_refused(project, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(project)
