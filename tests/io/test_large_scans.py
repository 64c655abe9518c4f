"""What keeps the cost of a plane, and the memory of a whole pass, from growing with the scan."""

import dask.array as da
import numpy as np
import pytest
import zarr
from dask.highlevelgraph import HighLevelGraph

import napari_mixtures as nm
from napari_mixtures.engine import tiles
from napari_mixtures.prepare import source


def bands(*shape):
    level = 40 * (1 + 3 * np.arange(shape[-1]) // shape[-1])
    return np.random.default_rng(0).normal(level, 9, shape).astype("uint16")


def test_one_plane_never_lists_every_chunk(tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "in.zarr", data=bands(6, 30, 48), chunks=(1, 30, 48))
    result = nm.segment(nm.read(tmp_path / "in.zarr"))
    monkeypatch.delattr(HighLevelGraph, "get_all_external_keys")
    assert set(np.unique(result.labels[3].compute())) == {1, 2, 3}


@pytest.mark.parametrize("chunks", [(7, 50, 2, 33), (3, 11, 1, 70)])
def test_cutting_large_chunks_changes_no_bit(monkeypatch, chunks):
    monkeypatch.setattr(tiles, "LARGE_CHUNK", 0)
    for name, value in {"TILE_SIDE": 32, "TILE_DEPTH": 4, "TILE_PIXELS": 1024}.items():
        monkeypatch.setattr(source, name, value)
    image = bands(9, 50, 2, 70)
    eager = nm.segment(image, axes="zycx")
    lazy = nm.segment(da.from_array(image, chunks), eager.model, axes="zycx").in_bulk()
    assert any(name.startswith("cut-") for name in lazy.posteriors.dask.layers)
    np.testing.assert_array_equal(lazy.posteriors, eager.posteriors)


def test_the_fields_of_a_slide_are_not_objects_on_its_unscanned_part():
    slide = np.zeros((210, 300), "uint16")
    for top, left in np.ndindex(2, 3):
        slide[20 + 90 * top :][:60, 20 + 90 * left :][:, :70] = bands(60, 70)
    np.testing.assert_array_equal(nm.segment(slide).labels != 0, slide != 0)
