"""Spots in simulated cells, and their parents."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import napari_mixtures as nm
from napari_mixtures.objects import tiling
from napari_mixtures.samples.markers import marker_field

Y, X = np.mgrid[:120, :220]
BRIGHT, DIM = np.hypot(Y - 60, X - 60) < 50, np.hypot(Y - 60, X - 165) < 45
CELLS = 20 + (600 * BRIGHT + 60 * DIM) * (1 + 0.3 * np.sin(X / 15) * np.cos(Y / 19))
PLACES = np.array([(y, x) for y in (40, 60, 80) for x in (35, 60, 85, 145, 180)])
TO_NUCLEUS = np.hypot(Y % 40 - 20, X % 44 - 22)


def grain(sigma):
    smooth = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=Y.shape), sigma)
    return smooth / smooth.std()


def with_spots(height, sigma=1.3):
    """`height` is in standard deviations of the photon noise at each spot."""
    spots = (
        np.sqrt(CELLS[y, x]) * np.exp(-((Y - y) ** 2 + (X - x) ** 2) / (2 * sigma**2))
        for y, x in PLACES
    )
    return np.random.default_rng(0).poisson(CELLS + height * sum(spots))


@pytest.mark.parametrize(
    ("height", "sigma", "diameter"), [(6, 1.3, None), (200, 2.5, None), (16, 4, 11)]
)
def test_each_spot_is_found_once_in_a_bright_and_in_a_dim_cell(height, sigma, diameter):
    table = nm.find_spots(with_spots(height, sigma), diameter=diameter).table
    assert len(table) == len(PLACES)
    assert KDTree(table[["centre_y", "centre_x"]]).query(PLACES)[0].max() < max(1.5, sigma / 2)


def test_the_grain_of_a_dim_cytoplasm_does_not_hide_the_foci_of_bright_nuclei():
    nuclei = (TO_NUCLEUS < 13) * np.random.default_rng(0).normal(150, 5, Y.shape)
    table = nm.find_spots(50 + 3 * grain(1.5) + nuclei + 80 * np.exp(-(TO_NUCLEUS**2) / 3.4)).table
    found = table[["centre_y", "centre_x"]].round().values.tolist()
    assert sorted(found) == np.argwhere(TO_NUCLEUS == 0).tolist()


def test_a_mask_only_selects_among_the_spots():
    image = with_spots(10)
    every, masked = (nm.find_spots(image, mask=mask).table for mask in (None, X < 70))
    assert masked["contrast"].tolist() == every["contrast"][every["centre_x"] < 70].tolist()


def without_spots():
    rng = np.random.default_rng(0)
    hot = rng.poisson(CELLS)
    hot[tuple(PLACES.T)] = 4000
    ball = np.linalg.norm(np.mgrid[-16:17, -20:21, -20:21], axis=0) < 12
    domes = (1 - (TO_NUCLEUS / 15) ** 2).clip(0)
    return {
        "mottled nuclei": 100 + 1000 * domes * (1 + 0.08 * grain(1)),
        "sharp cells": with_spots(0),
        "no noise": CELLS,
        "constant": np.zeros((20, 20), np.uint8),
        "missing": np.full((20, 20), np.nan),
        "mostly missing": np.where((abs(X - 60) < 20) & BRIGHT, with_spots(0), np.nan),
        "hot pixels": hot,
        "few photons": 100 + 50 * rng.poisson(0.2, Y.shape),
        "smoothed noise": ndimage.gaussian_filter(rng.normal(size=Y.shape), 1.5),
        "ball": rng.poisson(20 + 500 * ball),
    }


@pytest.mark.parametrize("kind", without_spots())
def test_a_channel_without_spots_has_none(kind):
    table = nm.find_spots(without_spots()[kind]).table
    assert table.empty
    assert "signal_to_noise" in table


def test_lazy_volumes_in_tiles_equal_eager_ones(monkeypatch):
    points = np.zeros((2, 9, 40, 150))
    places = [(0, 4, 20, 50), (0, 2, 10, 99), (0, 7, 10, 99), (1, 5, 30, 100)]
    points[tuple(np.transpose(places))] = 5000
    image = np.random.default_rng(0).poisson(
        30 + ndimage.gaussian_filter(points, (0, 0.8, 1.3, 1.3))
    )
    monkeypatch.setattr(tiling, "TILE_3D", (9, 50, 50))
    eager, lazy = (
        nm.find_spots(data, axes="tzyx", spacing=(0.4, 0.1, 0.1), unit="µm")
        for data in (image, da.from_array(image, 32))
    )
    assert isinstance(lazy.labels, da.Array)
    assert np.array_equal(lazy.labels.compute(), eager.labels)
    pd.testing.assert_frame_equal(lazy.table, eager.table)
    found = eager.table[["frame", "centre_z_µm", "centre_y_µm", "centre_x_µm"]] / (1, 0.4, 0.1, 0.1)
    assert sorted(map(tuple, found.round().values.tolist())) == sorted(places)


def test_a_child_belongs_to_the_parent_that_holds_most_of_it():
    parents = nm.Scan(np.array([[5, 5, 5, 9, 9, 0, 0, 0, 2, 0, 5]]), "yx", (2, 2), "µm")
    children = np.array([[1, 0, 3, 3, 3, 0, 4, 4, 4, 0, 8]])
    image = np.arange(11.0)[None]
    related = nm.relate(nm.find_objects(parents, image=image, numbered=True), children)
    assert related.children.table["parent_id"].tolist() == [5, 9, 0, 5]
    table = related.table.set_index("id")
    assert table["children"].to_dict() == {2: 0, 5: 2, 9: 1}
    assert table["children_density_per_µm2"].tolist() == [0, 2 / 16, 1 / 8]
    assert table["children_sum_area_µm2"].tolist() == [0, 8, 12]
    assert table["children_mean_intensity_mean"].fillna(-1).tolist() == [-1, 5, 3]
    large = related.filtered({"area": (10, None)})
    assert large.tables["children"]["parent_id"].tolist() == [5, 0, 0, 5]


def test_the_regions_of_one_frame_serve_every_frame():
    nuclei = nm.Scan(np.array([[[1, 0, 2, 0]], [[0, 0, 1, 2]]]), "tyx")
    table = nm.relate(np.array([[1, 1, 2, 2]]), nm.find_objects(nuclei, numbered=True)).table
    assert table[["frame", "id", "children"]].values.tolist() == [
        [0, 1, 1],
        [0, 2, 1],
        [1, 1, 0],
        [1, 2, 2],
    ]


RECIPE = {
    "classes": {"classes": 2, "channels": [0]},
    "objects": {"shapes": False},
    "cells": {"cytoplasm": "Spots"},
    "spots": {"channel": 2},
    "regions": {"names": ["tumour"]},
}


def test_a_saved_recipe_recovers_the_spots_of_each_cell_and_region(tmp_path):
    image, answer = marker_field(np.random.default_rng(0), 0.5, 4)
    scan = nm.Scan(image, "cyx", (0.5, 0.5), "µm", channel_names=("DAPI", "Marker", "Spots"))
    regions = np.zeros(scan.label_shape, np.uint8)
    regions[:100], regions[200:] = 1, 2
    nm.Recipe(**RECIPE).save(tmp_path / "recipe.json")
    recipe = nm.load_recipe(tmp_path / "recipe.json")
    tables = nm.analyse(scan, recipe, nm.Annotations(regions=regions)).tables
    cells, spots, regions = tables["cells"], tables["spots"], tables["regions"]
    assert len(cells) == answer["cells"]
    assert cells["spots"].sum() == pytest.approx(answer["spots"], rel=0.03)
    assert cells["spots"].tolist() == [np.sum(spots["parent_id"] == k) for k in cells["id"]]
    assert regions["region"].tolist() == ["tumour", "Region 2"]
    assert regions["objects"].tolist() == [np.sum(cells["region"] == k) for k in regions["region"]]
    assert regions["objects"][0] == pytest.approx(np.sum(cells["centre_y_µm"] < 50), abs=1)
    assert regions["objects_density_per_µm2"][0] == regions["objects"][0] / (50 * 160)

    nothing = nm.Annotations(accepted=np.ones(scan.label_shape, np.uint8) * 0)
    empty = nm.analyse(scan, recipe, nothing).tables
    assert empty["cells"].empty
    assert empty["regions"].empty
    for name in ("cells", "spots", "regions"):
        assert list(empty[name]) == list(tables[name])
