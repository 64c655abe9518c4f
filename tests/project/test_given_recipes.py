"""A project that is given a recipe or a model."""

import numpy as np
import pandas as pd
from experiments import discs, experiment

import napari_mixtures as nm


def test_a_project_gives_the_numbers_of_a_recipe_with_a_model(tmp_path):
    model = nm.fit(discs(seed=9)[0], classes=2).renamed({2: "Discs"})
    recipe = nm.Recipe(classes={"model": model, "smoothing": 2}, objects={"min_size": 9})
    project = experiment(tmp_path, counts=(2, 4), painted=0)
    project.set_recipe(recipe)
    found = nm.analyse(project.scan("a1"), project.recipe).tables
    for name, expected in nm.analyse(project.scan("a1"), recipe).tables.items():
        pd.testing.assert_frame_equal(found[name], expected, rtol=1e-4)
    assert project.classes[1].name == "Discs"

    # One stroke of one class corrects the model, where it could not define one.
    project.set_strokes("a0", np.pad(np.full((6, 6), 3), ((11, 47), (11, 47))))
    assert project.fit().ids.tolist() == [1, 2, 3]
    project.set_strokes("a0", None)
    project.set_model(None)
    assert project.recipe.steps["classes"].refit


def test_a_project_takes_over_the_vote_of_another_projects_recipe(tmp_path):
    recipe = experiment(tmp_path / "first", counts=(2,), painted=0).recipe
    project = experiment(tmp_path / "second", counts=(4,), painted=0)
    project.set_recipe(recipe)
    assert project.recipe.key == recipe.key
    project.set_settings(classes=3)
    assert len(project.fit().classes) == 3


def test_the_density_of_given_labels_is_over_the_mask():
    image, labels = discs(2)
    given = nm.Annotations(accepted=labels - 1, mask=np.indices(labels.shape)[1] < 32)
    counts = nm.analyse(image, nm.Recipe(objects={}), given).results["objects"].counts
    assert counts[["objects", "analysed_area"]].to_numpy().tolist() == [[1, 64 * 32]]
