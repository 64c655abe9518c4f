"""Another program's objects in a project."""

import numpy as np
import pandas as pd
from experiments import discs, save
from scipy import ndimage

import napari_mixtures as nm


def test_each_image_gets_the_objects_of_its_own_file(tmp_path):
    counts = {"control/a": 4, "treated/a": 2, "treated/b": 3, "treated/c": 0, "treated/d": 1}
    for name, count in counts.items():
        image, classes = discs(count)
        save(tmp_path / "images" / f"{name}.tif", image)
        numbered = ndimage.label(classes == 2)[0].astype(np.uint16) * 7
        masks = (numbered > 0).astype(np.uint8) * 255 if name == "treated/b" else numbered
        masks = np.pad(np.ones((60, 60), np.uint8), 2) if name == "treated/d" else masks
        save(tmp_path / "masks" / f"{name}_cp_masks.tif", masks)
    project = nm.Project(tmp_path / "study.mixtures")
    project.add_all(tmp_path / "images")
    assert len(project.import_objects().skipped) == 5
    assert not project.import_objects(tmp_path).skipped
    assert not project.import_objects(tmp_path).names, "accepted labels are never replaced"

    exported = project.export(tmp_path / "results")
    ids = pd.read_csv(exported.objects).groupby("file")["id"].apply(list).to_dict()
    assert list(ids.values()) == [[7, 14, 21, 28], [7, 14], [1, 2, 3], [1]]
    means = pd.read_csv(exported.conditions).set_index(["measurement", "condition"])["mean"]
    assert means["Objects"].tolist() == [4, 1.5]
    page = exported.report.read_text("utf-8")
    assert "objects of 5 images were outlined by another program" in page
    assert "mixture model" not in page
