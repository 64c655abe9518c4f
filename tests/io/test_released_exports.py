"""What release 0.1.0 wrote opens whole. Each export is of the image below, in two classes."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import napari_mixtures as nm
from napari_mixtures.data.scan import arrange
from napari_mixtures.io.contents import read_maps
from napari_mixtures.model.model_file import MODEL_FILE

EXPORTS = Path(__file__).parents[1] / "released" / "exports"
IMAGE = np.random.default_rng(0).normal([40] * 6 + [90] * 6, 4, (3, 10, 12)).astype("uint8")
TILTED = np.array([[0, 0, -0.25, 5], [0.7, -0.5, 0, 6], [2, 0, 0, 7], [0, 0, 0, 1]])
NAMES = ["tilted.ome.zarr", "tilted.nii.gz", "cells.ome.tif", "cells.nii.gz"]


@pytest.mark.parametrize("name", NAMES)
def test_labels_classes_and_model(name):
    labels = read_maps(EXPORTS / name)[-1]
    assert_array_equal(arrange(labels.scan.data, labels.scan.axes, "zyx"), 1 + (IMAGE > 65))
    named = [(tissue.id, tissue.name, tissue.colour) for tissue in labels.classes]
    assert named == [(1, "Class 1", "#3b7dd8"), (2, "Wall é", "#35b779")]
    assert [labels.scan.known_step(axis) for axis in "zyx"] == [2, 0.5, 0.25]
    assert labels.scan.unit == ("mm" if "tilted" in name else "µm")
    record = nm.read_record(EXPORTS / name)
    assert (record["version"], record["settings"]["classes"]) == ("0.1.0", 2)
    assert_array_equal(nm.segment(IMAGE, MODEL_FILE.read(record["model"])).labels, 1 + (IMAGE > 65))


def test_images_maps_and_places(tmp_path):
    image, uncertainty, labels = read_maps(EXPORTS / "tilted.ome.zarr")
    assert_array_equal(image.scan.data, IMAGE)
    assert (image.scan.nodata, uncertainty.name) == (255, "uncertainty")
    assert_array_equal(uncertainty.scan.data, nm.read(EXPORTS / "tilted_uncertainty.nii.gz").data)
    for map_ in (image, uncertainty, labels):
        assert_array_equal(map_.scan.affine, TILTED)
    assert_allclose(nibabel.load(nm.write(labels.scan, tmp_path / "a.nii")).affine, TILTED, 1e-6)
    assert nm.read(EXPORTS / "cells.ome.tif").origin == (1, 2, 3)
    assert nm.read(EXPORTS / "cells.nii.gz").affine[:3, 3].tolist() == [3, 2, 1]


def test_a_rerun_removes_their_stale_maps(tmp_path):
    shutil.copytree(EXPORTS, tmp_path, dirs_exist_ok=True)
    for name in NAMES:
        nm.write(nm.segment(IMAGE, classes=2), tmp_path / name, overwrite=True)
    assert not list(tmp_path.rglob("*uncertainty*"))
