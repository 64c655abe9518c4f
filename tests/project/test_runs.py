import shutil
from concurrent.futures import CancelledError

import numpy as np
import pytest
from experiments import discs, experiment, save, strokes

import napari_mixtures as nm
from napari_mixtures.analysis import api
from napari_mixtures.project import results


@pytest.fixture
def project(tmp_path):
    project = experiment(tmp_path)
    project.set_objects({"min_size": "auto", "shapes": False})
    return project


@pytest.fixture
def labelled(monkeypatch):
    """The names of the images that are segmented."""
    names, real = [], results.run_steps
    monkeypatch.setattr(
        results, "run_steps", lambda scan, *a, **k: names.append(scan.name) or real(scan, *a, **k)
    )
    return names


def counts(review):
    return review.dropna(subset="objects").set_index("image")["objects"].sort_index().tolist()


def test_a_run_resumes_and_redoes_only_what_has_changed(project, labelled, tmp_path):
    def cancel(done):
        if project.review()["objects"].count() == 2:
            raise CancelledError

    with pytest.raises(CancelledError):
        project.run(progress=cancel)
    assert sorted(project.review()["state"]) == ["not run", "unreviewed", "unreviewed"]
    assert counts(project.run()) == [2, 3, 4]
    assert labelled == ["a0", "a1", "a2"]

    project.set_class(2, "Nuclei")
    save(tmp_path / "images" / "a1.tif", discs(5)[0])
    assert counts(project.run()) == [2, 5, 4]
    assert labelled[3:] == ["a1"]


def test_labels_are_the_models_but_where_they_are_painted(project, monkeypatch):
    painted = strokes()
    painted[60, 30] = 2
    project.set_strokes("a0", painted)
    project.set_settings(shared=True)
    model = project.fit()
    assert model.is_painted
    assert np.array_equal(project.labels("a1"), nm.segment(discs(3, 1)[0], model).labels)
    eager = project.labels("a0")
    assert np.array_equal(eager[painted > 0], painted[painted > 0])
    monkeypatch.setattr(api, "IN_MEMORY", 0)
    shutil.rmtree(project.path / "cache")
    assert np.array_equal(project.labels("a0"), eager)


def test_accepted_labels_are_measured_and_no_run_changes_them(project):
    edited = project.labels("a2")
    edited[:24, :24] = 1
    project.accept("a2", edited)
    project.set_strokes("a1", strokes())
    project.set_settings(smoothing=3)
    assert counts(project.run()) == [2, 3, 3]
    assert np.array_equal(project.labels("a2"), edited)
    project.withdraw("a2")
    assert counts(project.run()) == [2, 3, 4]


def test_the_worst_come_first_and_a_failure_stops_nothing(project, tmp_path):
    project.set_settings(relative=False)
    project.add(save(tmp_path / "dim.tif", discs(3, gain=0.6)[0]))
    project.file("a1").unlink()
    project.accept("a0")
    review = project.run()
    assert review["image"].tolist() == ["a1", "dim", "a2", "a0"]
    assert review["state"].tolist() == ["failed", "unreviewed", "unreviewed", "accepted"]
    assert "is missing" in review["note"][0]
    project.set_strokes("dim", strokes())
    assert project.run().set_index("image")["doubt"]["dim"] < review["doubt"][1]


def test_an_excluded_images_strokes_teach_nothing(project):
    project.set_settings(shared=True)
    alone = project.fit().means
    project.set_strokes("a1", (3 - strokes()) * (strokes() > 0))
    project.exclude("a1")
    assert np.array_equal(project.fit().means, alone)
    assert project.strokes("a1").any()


def test_without_strokes_any_exposure_is_counted_and_a_blank_field_has_nothing(tmp_path):
    project = experiment(tmp_path, counts=(3, 0), painted=0)
    project.set_settings(features="ridges", priors="counted")  # both wait for strokes
    project.add(save(tmp_path / "bright.tif", discs(4, gain=4)[0]))
    project.set_objects({"min_size": "auto", "shapes": False})
    review = project.run()
    assert counts(review) == [3, 0, 4]
    assert (review["image"][0], bool(review["note"][0])) == ("a1", True)

    project.exclude("bright")
    project.exclude("a0")
    assert counts(project.run()) == [0]
    project.exclude("a0", False)
    project.set_settings(shared=True, classes=2)
    assert np.array_equal(project.labels("a1"), nm.segment(discs(0, 1)[0], project.model).labels)


def test_each_image_is_judged_by_a_model_that_has_not_seen_it(project):
    assert project.evaluate()["dice"].min() > 0.9  # The automatic result has seen no stroke.
    project.set_settings(shared=True)
    assert project.evaluate()["dice"].isna().all()
    project.set_strokes("a1", strokes())
    project.set_reference("a2", 255 * (discs(4)[1] == 2), class_id=2)
    table = project.evaluate()
    assert table["against"].tolist() == [*["strokes"] * 4, "full labels"]
    assert table["dice"].min() > 0.9

    project.set_strokes("a1", (3 - strokes()) * (strokes() > 0))
    assert project.evaluate()["dice"][:4].max() < 0.1


def test_one_background_stroke_corrects_its_own_image_and_no_other(tmp_path, labelled):
    project = experiment(tmp_path, counts=(3, 4), painted=0)
    image = discs(2)[0]
    image[44:53, 8:18] += 65  # debris
    image[44:53, 42:52] += 65
    project.add(save(tmp_path / "dirty.tif", image))
    project.set_settings(classes=2)
    project.set_objects({"min_size": "auto", "shapes": False})
    assert project.run().set_index("image")["objects"]["dirty"] == 4
    stroke = np.zeros(image.shape, np.uint8)
    stroke[47:50, 9:17] = 1
    project.set_strokes("dirty", stroke)
    assert counts(project.run()) == [3, 4, 2]
    assert labelled[3:] == ["dirty"]
    analysis = nm.analyse(project.scan("dirty"), project.recipe, project.annotations("dirty"))
    assert np.array_equal(analysis.results["classes"].labels, project.labels("dirty"))
    project.accept("dirty")
    assert counts(project.run()) == [3, 4, 2]


def test_true_strokes_leave_a_right_result_and_others_replace_it(project, tmp_path):
    project.add(save(tmp_path / "bright.tif", discs(5, gain=40)[0]))
    assert project.fit().decisions["strokes"].value == "correct"
    assert counts(project.run()) == [2, 3, 4, 5]
    project.set_strokes("a0", (3 - strokes()) * (strokes() > 0))
    assert project.fit().decisions["strokes"].value == "replace"
    assert np.mean(project.labels("a1") == 3 - discs(3)[1]) > 0.95
    project.set_strokes("a0", 7 * strokes())
    assert project.fit().ids.tolist() == [7, 14]
