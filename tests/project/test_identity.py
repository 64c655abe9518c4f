"""An image is known by its content, and a result by all that made it."""

import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from experiments import discs, experiment, save, strokes

import napari_mixtures as nm
from napari_mixtures.io import fingerprint
from napari_mixtures.project.drawing import Drawing


@pytest.fixture
def project(tmp_path):
    project = experiment(tmp_path)
    project.set_objects({"class_id": 2, "shapes": False})
    return project


def review(project):
    return project.run().set_index("image").sort_index()


def test_annotations_wait_for_a_person_once_their_file_is_replaced(project):
    project.accept("a1")
    accepted = project.labels("a1")
    save(project.file("a1"), discs(5, seed=9)[0])
    assert project.changed() == ["a1"]
    assert project.review().set_index("image")["objects"].isna()["a1"]
    found = review(project)
    assert found["state"].tolist() == ["unreviewed", "changed", "unreviewed"]
    assert "content has changed" in found["note"]["a1"]
    for call in (project.labels, project.scan, project.annotations):
        with pytest.raises(ValueError, match="content has changed"):
            call("a1")
    project.confirm("a1")
    assert np.array_equal(project.labels("a1"), accepted)
    assert review(project)["state"]["a1"] == "accepted"


def test_two_files_that_swap_names_are_found_again(project, tmp_path):
    project.set_strokes("a1", strokes())
    first, second = project.file("a0"), project.file("a1")
    os.utime(first, (5, 5)), os.utime(second, (5, 5))
    assert project.changed() == []
    first.rename(tmp_path / "held"), second.rename(first), (tmp_path / "held").rename(second)
    assert project.changed() == ["a0", "a1"]
    assert not project.fit().experts
    assert np.array_equal(project.strokes("a0"), strokes())
    assert sorted(project.find_missing(first.parent)) == ["a0", "a1"]
    assert review(project)["objects"].tolist() == [2, 3, 4]


def test_a_copy_never_measures_the_originals_file(tmp_path):
    experiment(tmp_path / "first").set_objects({"class_id": 2})
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    replaced = save(tmp_path / "second" / "images" / "a1.tif", discs(5)[0])
    copy = nm.Project(tmp_path / "second" / "study.mixtures")
    assert (copy.changed(), copy.file("a1")) == (["a1"], replaced)
    copy.confirm("a1")
    assert review(copy)["objects"].tolist() == [2, 5, 4]


def test_one_changed_frame_of_a_painted_folder_gives_a_refit(tmp_path):
    for frame in range(20):
        save(tmp_path / "film" / f"t{frame:02}.tif", discs(3, frame)[0])
    project = nm.Project(tmp_path / "study.mixtures")
    project.add(tmp_path / "film")
    painted = project.strokes("film")
    painted[18] = strokes()
    project.set_strokes("film", painted)
    project.set_settings(shared=True)
    project.run()
    before = project.model.means
    save(tmp_path / "film" / "t18.tif", discs(3, 18, gain=2)[0])
    assert project.run()["state"].tolist() == ["changed"]
    project.confirm("film")
    project.run()
    assert np.allclose(project.model.means, 2 * before, rtol=0.1)


def test_a_file_is_hashed_only_when_its_size_or_time_has_changed(project, monkeypatch):
    hashed, real = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: hashed.append(1) or real(*given))
    for touched in (0, 1, 0):
        fingerprint._hashed.cache_clear(), hashed.clear()
        if touched:
            os.utime(project.file("a0"), (1, 1))
        assert nm.Project(project.path).changed() == []
        assert len(hashed) == touched


def test_a_large_file_is_sampled_and_any_change_still_gives_another_result(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "WHOLE_BYTES", 100)
    monkeypatch.setattr(fingerprint, "PIECE_BYTES", 2)
    image = discs(2)[0]
    project = nm.Project(tmp_path / "study.mixtures")
    project.set_strokes(project.add(save(tmp_path / "a.tif", image)), strokes())
    assert project.labels("a")[40, 40] == 1
    image[37:44, 37:44] = 150
    save(tmp_path / "a.tif", image)
    assert (project.changed(), project.labels("a")[40, 40]) == ([], 2)


def test_two_runs_at_once_each_get_their_own_results(project, tmp_path):
    project.fit()

    def run(size):
        line = ["run", project.path, "-o", tmp_path / size, "--min-size", size, "--no-evaluate"]
        subprocess.run([sys.executable, "-m", "napari_mixtures", *line], check=True)
        return pd.read_csv(tmp_path / size / "measurements.csv")["objects"].dropna().tolist()

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, ["1", "9999"])) == [[2, 3, 4], [0, 0, 0]]


def test_two_processes_keep_each_others_columns(project):
    script = (
        "import sys, napari_mixtures as nm; project = nm.Project(sys.argv[1]); print(flush=True)\n"
        "input()\n"
        "for i in range(20): project.set_columns('a0', {f'{sys.argv[2]}{i}': i})"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    jobs = [
        subprocess.Popen([sys.executable, "-c", script, project.path, n], **pipes) for n in "xy"
    ]
    for job in jobs:
        job.stdout.readline()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda job: job.communicate(b"\n"), jobs))
    assert len(project.columns("a0")) == 40


def test_a_mask_counts_on_an_accepted_image(project):
    project.accept("a2")
    project.set_mask("a2", np.indices((64, 64))[0] < 32)
    assert review(project)["objects"]["a2"] == 2


def test_a_scale_in_another_unit_converts_the_origin(project, tmp_path):
    nm.write(nm.Scan(discs(1)[0], "yx", (25, 25), "µm", origin=(2000, 0)), tmp_path / "b.zarr")
    project.set_scale(project.add(tmp_path / "b.zarr"), (0.025, 0.025), "mm")
    objects = pd.read_csv(project.export(tmp_path / "results", evaluate=False).objects)
    assert objects["centre_y_mm"].dropna().tolist() == pytest.approx([2.35], abs=0.01)


def test_a_damaged_entry_stops_no_other(project, tmp_path):
    (project.path / "images" / "a1" / "image.json").write_text("{")
    assert review(project)["state"].tolist() == ["unreviewed", "failed", "unreviewed"]
    assert list(project.export(tmp_path / "results").failed) == ["a1"]
    assert project.add(save(tmp_path / "other" / "a1.tif", discs()[0])) == "other_a1"


def test_strokes_and_erasures_from_two_programs_all_hold(project):
    entry = project.folder.entry("a0")
    drawing, theirs, expected = (
        Drawing.open(project.folder, entry, "strokes", entry.scan()),
        strokes(),
        strokes(),
    )
    theirs[1, 4:20], theirs[60, 60] = 0, 1
    project.set_strokes("a0", theirs)
    drawing.labels.array[3, 40:60], drawing.labels.array[50, 30] = 0, 1
    drawing.save()
    expected[1, 4:20] = expected[3, 40:60] = 0
    expected[60, 60] = expected[50, 30] = 1
    assert np.array_equal(project.strokes("a0"), expected)
    assert np.array_equal(drawing.labels.array, expected)

    kept = project.remove("a0")
    drawing.labels.array[55, 30] = expected[55, 30] = 1
    drawing.save()
    assert project.names == ["a1", "a2"]
    assert np.array_equal(nm.read(next(kept.glob("strokes/*.zarr"))).data.compute(), expected)
