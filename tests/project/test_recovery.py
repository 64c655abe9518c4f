import os

import dask.array as da
import numpy as np
import pytest
import zarr

from napari_mixtures.project import recovery
from napari_mixtures.project.recovery import RecoveryStore, image_key


@pytest.mark.parametrize("shape", [(6, 7), (2, 6, 7), (2, 3, 2, 6, 7)])
@pytest.mark.parametrize("container", [np.asarray, zarr.array])
def test_labels_come_back_and_blank_ones_are_deleted(rng, shape, container):
    labels, store = rng.integers(0, 300, shape, np.uint16), RecoveryStore()
    store.new_drawing("key", "strokes").save({"names": {1: "a"}}, container(labels))
    (drawing,) = store.drawings("key")
    assert np.array_equal(drawing.labels(shape), labels)
    assert (drawing.role, drawing.details()) == ("strokes", {"names": {"1": "a"}})
    assert not store.drawings("other")
    drawing.save({}, np.zeros_like(labels))
    assert not store.drawings()


@pytest.mark.parametrize(("limit", "value", "kept"), [("MAX_DRAWINGS", 2, 2), ("MAX_BYTES", 1, 1)])
def test_the_oldest_drawings_go_first(monkeypatch, limit, value, kept):
    monkeypatch.setattr(recovery, limit, value)
    store = RecoveryStore()
    for number in range(4):
        (drawing := store.new_drawing("key", "contours")).save({"number": number})
        os.utime(drawing.folder / "drawing.json", (number, number))
    assert [drawing.details()["number"] for drawing in store.drawings()] == [3, 2][:kept]


def test_an_array_is_known_by_a_bounded_sample_of_its_pixels(rng):
    pixels = rng.integers(0, 255, (20, 512, 512), np.uint8)
    assert image_key(pixels) == image_key(da.from_array(pixels, 300)) != image_key(pixels[::-1])
    assert image_key(pixels[0]) != image_key(pixels[0].reshape(256, 1024))
    assert image_key(da.zeros((10**5, 10**5), chunks=1000)) != image_key(pixels)
