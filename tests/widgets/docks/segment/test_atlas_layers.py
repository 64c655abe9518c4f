import dask.array as da
import numpy as np
import pytest
from phantoms import agreement, noisy, regions
from scipy import ndimage

import napari_mixtures as nm

TRUTH = regions((96, 110), size=9)
IMAGE = noisy(TRUTH, (150, 60, 150), 10)
ATLAS = ndimage.gaussian_filter(np.equal.outer([1, 2, 3], TRUTH) * 1.0, (0, 3, 3))
NAMES = ["fluid", "it's <b>", "white"]


@pytest.fixture
def dock(viewer, open_dock):
    viewer.add_image(da.from_array(IMAGE, 50), name="scan", scale=(2, 2))
    return open_dock("Segment")


@pytest.fixture
def run(viewer, dock, finish):
    def press(*layers):
        if layers:
            dock.atlas.box.value = [str(layer.unique_id) for layer in layers]
        dock.run_button.native.click()
        finish(dock)
        return dock.status.value

    return press


@pytest.mark.parametrize("form", ["layers", "stack", "colour"])
def test_an_atlas_gives_the_classes_lazily_and_in_its_order(viewer, dock, run, replay, form):
    maps = da.from_array(ATLAS, 40)
    if form == "layers":
        layers = viewer.add_image(maps, channel_axis=0, name=NAMES, scale=(2, 2))
    elif form == "stack":
        layers = [viewer.add_image(maps, scale=(1, 2, 2))]
    else:
        layers = [viewer.add_image(maps.transpose(1, 2, 0), rgb=True, scale=(2, 2))]
    run(*layers)
    run()  # the choice outlives the new layers
    labels = viewer.layers["scan labels"].data
    assert isinstance(labels, da.Array)
    np.testing.assert_array_equal(labels, nm.segment(IMAGE, priors=ATLAS).labels)
    again = replay(dock)
    np.testing.assert_array_equal(again.labels, labels)
    assert (form == "layers") == ([tissue.name for tissue in again.classes] == NAMES)
    assert "the atlas" in dock.fit_options.model_line.value
    dock.fit_options.start_over_button.native.click()
    run()
    assert viewer.layers["scan labels"].data.max() == 2


def test_an_atlas_serves_strokes_too(viewer, dock, run, replay):
    layers = viewer.add_image(ATLAS, channel_axis=0, scale=(2, 2))
    dock.painting.live.value = False
    strokes = TRUTH * (np.arange(110) % 30 == 9)
    dock.painting.strokes.value = viewer.add_labels(strokes, scale=(2, 2))
    run(*layers)
    assert agreement(dock.result.value.result.labels, TRUTH) > 0.9
    np.testing.assert_array_equal(replay(dock).labels, dock.result.value.result.labels)


def test_a_wrong_atlas_gets_a_sentence(viewer, run):
    assert "one for each class" in run(viewer.add_image(ATLAS[0], scale=(2, 2)))
    assert "does not lie on" in run(*viewer.add_image(ATLAS, channel_axis=0))
    assert "same grid" in run(viewer.add_image(ATLAS[:, 1:]))
