"""Cells grown from nuclei, against drawn cells and scikit-image's measurements."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from skimage.graph import MCP_Geometric
from skimage.segmentation import expand_labels, find_boundaries

import napari_mixtures as nm
from napari_mixtures.objects import tiling
from napari_mixtures.objects.cells.propagation import propagate

Y, X = np.mgrid[:90, :150]
IDS = (3, 7, 40)


def discs(radii, centres=((45, 30), (45, 60), (40, 120))):
    labels = np.zeros(Y.shape, np.uint16)
    for label, radius, (y, x) in zip(IDS, radii, centres, strict=True):
        labels[np.hypot(Y - y, X - x) < radius] = label
    return labels


NUCLEI, CELLS = discs((6, 6, 6)), discs((22, 13, 20))


def photons(values):
    return np.random.default_rng(0).poisson(ndimage.gaussian_filter(values * 1.0, 0.7)) + 100


def stained():
    """A dim and a bright cell that touch, and a third on a brighter background."""
    cytoplasm = np.select([label == CELLS for label in IDS], (150, 400, 200)) + 20 + X / 8
    channels = np.stack([photons(300 * (NUCLEI > 0) + 10), photons(cytoplasm)])
    return nm.Scan(channels, "cyx", (0.5, 0.5), "µm", channel_names=("DAPI", "actin"))


def overlaps(found, truth):
    return [np.sum((found == k) & (truth == k)) / np.sum((found == k) | (truth == k)) for k in IDS]


def test_a_nucleus_that_is_bright_in_the_stain_keeps_its_cytoplasm():
    stain = photons(200 * (CELLS > 0) + 1000 * (IDS[0] == NUCLEI))
    cells = nm.find_cells(nm.find_objects(NUCLEI, numbered=True), stain)
    plain = nm.find_cells(nm.find_objects(NUCLEI, numbered=True), photons(200 * (CELLS > 0)))
    assert min(overlaps(cells.labels, plain.labels)) > 0.85


def test_paths_without_heights_are_the_shortest():
    seeds = np.zeros((1, 30, 40), int)
    seeds[0, 4, 5] = 1
    height = np.zeros(seeds.shape)
    height[0, :22, 15] = np.nan
    lengths, _ = MCP_Geometric(np.where(np.isnan(height[0]), -1, 1.0)).find_costs([(4, 5)])
    grown = propagate(seeds, height, np.full(2, -np.inf), np.ones(3), 1, 30.2)
    assert np.array_equal(grown[0] == 1, lengths <= 30.2)


def test_cells_follow_the_stain_and_every_channel_is_measured():
    scan = stained()
    nuclei = nm.find_objects(NUCLEI, image=scan, numbered=True)
    nuclei = replace(nuclei, table=nuclei.table.assign(note=["a", "b", "c"], edited=True))
    cells = nm.find_cells(nuclei, "actin")
    assert min(overlaps(cells.labels, CELLS)) > 0.85
    assert cells.table[["id", "note"]].values.tolist() == [[3, "a"], [7, "b"], [40, "c"]]
    assert cells.table["edited"].all()
    row, cell, nucleus = cells.table.iloc[2], cells.labels == 40, NUCLEI == 40
    dapi, actin = scan.data
    assert row["cytoplasm_area_µm2"] == np.sum(cell & ~nucleus) / 4
    assert row["intensity_mean-actin"] == pytest.approx(actin[cell].mean())
    assert row["nucleus_intensity_sum-DAPI"] == dapi[nucleus].sum()
    ratio = dapi[nucleus].mean() / dapi[cell & ~nucleus].mean()
    assert row["nucleus_cytoplasm_ratio-DAPI"] == pytest.approx(ratio)
    assert row["background_intensity-actin"] == pytest.approx(135, abs=3)
    assert row["corrected_ratio-actin"] == pytest.approx(1.1, abs=0.1)
    assert row["correlation-DAPI-actin"] == pytest.approx(
        np.corrcoef(dapi[cell], actin[cell])[0, 1]
    )


def test_cells_end_at_a_membrane():
    cells = nm.find_cells(NUCLEI, photons(10 + 200 * find_boundaries(CELLS)))
    assert cells.decisions["stain"].value == "membrane"
    assert min(overlaps(cells.labels, CELLS)) > 0.85


def test_a_channel_of_noise_gives_no_cytoplasm_and_says_so():
    cells = nm.find_cells(NUCLEI, photons(np.full(Y.shape, 30)))
    assert cells.table["cytoplasm_area"].max() < 0.1 * cells.table["nucleus_area"].min()
    assert "Check its channel" in cells.decisions["stain"].evidence


def test_a_black_patch_does_not_lower_the_background():
    stain = stained().data[1] + 300
    stain[75:, :20] = 0
    assert min(overlaps(nm.find_cells(NUCLEI, stain).labels, CELLS)) > 0.85


def test_a_nucleus_that_was_left_out_keeps_its_cytoplasm():
    nuclei = nm.find_objects(NUCLEI, image=stained(), numbered=True)
    kept = nm.find_cells(nuclei.filtered({"centre_x": (20, None)}), 1).labels
    assert overlaps(kept, nm.find_cells(nuclei, 1).labels)[1] > 0.95
    assert set(np.unique(kept)) == {0, 7, 40}


def test_a_ring_has_its_width_in_real_units_and_stays_in_the_mask():
    volume = np.pad(np.stack([NUCLEI] * 2), ((3, 3), (0, 0), (0, 0)))
    mask = np.broadcast_to(Y < 50, volume.shape)
    cells = nm.find_cells(nm.Scan(volume, "zyx", (2, 0.5, 0.5), "µm"), width=3, mask=mask)
    expected = np.where(mask, expand_labels(volume, 3, (2, 0.5, 0.5)), volume)
    assert np.array_equal(cells.labels, expected)
    assert cells.table["cytoplasm_volume_µm3"].sum() == np.sum((expected > 0) & (volume == 0)) / 2


def test_a_volume_grows_over_its_stain():
    distance = np.linalg.norm(np.mgrid[-7:8, -20:21, -20:21].T * (2, 1, 1), axis=-1).T
    nuclei = nm.Scan((distance < 5).astype(int), "zyx", (2, 1, 1), "µm")
    cells = nm.find_cells(nuclei, np.random.default_rng(0).poisson(20 + 100 * (distance < 12)))
    assert cells.table["volume_µm3"].item() == pytest.approx(4 / 3 * np.pi * 12**3, rel=0.15)


def test_lazy_frames_in_tiles_equal_eager_ones(monkeypatch):
    frame = np.tile(stained().data, (1, 1, 3))
    labels = np.hstack([np.where(NUCLEI, NUCLEI + k, 0) for k in range(3)])
    image, labels = np.stack([frame, frame[:, ::-1]]), np.stack([labels, labels[::-1]])
    whole = nm.find_cells(nm.Scan(labels, "tyx"), 1, image=nm.Scan(image, "tcyx"))
    monkeypatch.setattr(tiling, "TILE_2D", (1, 180, 180))
    eager, lazy = (
        nm.find_cells(nm.Scan(wrap(labels), "tyx"), 1, image=nm.Scan(wrap(image), "tcyx"))
        for wrap in (np.asarray, lambda array: da.from_array(array, 64))
    )
    assert isinstance(lazy.labels, da.Array)
    assert np.array_equal(lazy.labels.compute(), eager.labels)
    pd.testing.assert_frame_equal(lazy.table, eager.table)
    assert np.mean(eager.labels != whole.labels) < 0.002
    for column in ("cytoplasm_intensity_mean-1", "background_intensity-1"):
        assert np.allclose(eager.table[column], whole.table[column], rtol=0.02)


@pytest.mark.parametrize("method", [{"cytoplasm": 1}, {"width": 2}])
def test_no_nuclei_give_an_empty_table_with_every_column(method):
    full, empty = (
        nm.find_cells(nm.find_objects(labels, image=stained(), numbered=True), **method).table
        for labels in (NUCLEI, 0 * NUCLEI)
    )
    assert empty.empty
    assert list(empty) == list(full)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cytoplasm": "tubulin"}, r"no channel 'tubulin'.*0 \(DAPI\), 1 \(actin\)"),
        ({"cytoplasm": 2}, "no channel 2"),
        ({}, "either the channel"),
        ({"cytoplasm": 1, "width": 2}, "not both"),
        ({"width": 0.2}, "thinner than a pixel"),
        ({"width": -1}, "width=-1"),
    ],
)
def test_bad_settings_are_explained(keywords, message):
    with pytest.raises(ValueError, match=message):
        nm.find_cells(NUCLEI, image=stained(), **keywords)


def test_cells_are_classified_by_the_other_channel_where_its_marker_lies():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:120, :200]
    index, distance = y // 20 * 10 + x // 20, np.hypot(y % 20 - 10, x % 20 - 10)
    is_positive, nuclei = np.arange(60) % 3 == 0, distance < 4
    marker = np.where(nuclei, (50 + 50 * is_positive)[index], rng.uniform(0, 200, 60)[index])
    scan = nm.Scan(rng.poisson(np.stack([marker, 10 + 200 * nuclei])), "cyx")
    steps = {"objects": {"shapes": False}, "cells": {"width": 4}, "object_classes": {}}
    cells = nm.analyse(scan, nm.Recipe(classes={"channels": [1]}, **steps)).tables["cells"]
    assert (cells["object_class"] == "positive").tolist() == is_positive.tolist()


def test_black_padding_is_not_the_stains_background(rng):
    radii = np.hypot(*np.mgrid[-30:30, -30:30])
    field = rng.normal([100 + 400 * (radii < 8), 200 + 150 * (radii < 18)], 5).astype("uint16")
    scan = nm.Scan(np.pad(field, [(0, 0), (40, 40), (40, 40)]), "cyx")
    nuclei = nm.find_objects(nm.segment(scan, classes=2, channels=[0]))
    (area,) = nm.find_cells(nuclei, 1).table["area"]
    assert area == pytest.approx(np.sum(radii < 18), rel=0.15)
