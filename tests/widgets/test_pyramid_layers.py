import dask.array as da
import numpy as np
import pytest
from phantoms import agreement, regions, speckled
from skimage.transform import downscale_local_mean

import napari_mixtures as nm

TRUTH = np.kron(regions((128, 128), size=14), np.ones((4, 4), int))


@pytest.mark.parametrize(("name", "shown"), [("Segment", "labels"), ("Despeckle", "despeckled")])
def test_a_pyramid_gives_pyramids_that_lie_on_it(viewer, open_dock, finish, name, shown):
    image = speckled(TRUTH).astype(np.float32)
    levels = [da.from_array(downscale_local_mean(image, by), 200) for by in (1, 2, 4)]
    source = viewer.add_image(levels, name="slide", scale=(0.5, 0.5))
    dock = open_dock(name)
    dock.run()
    finish(dock)
    layer = viewer.layers[f"slide {shown}"]
    assert all(layer.multiscale for layer in viewer.layers)
    np.testing.assert_array_equal(layer.level_shapes, source.level_shapes)
    np.testing.assert_allclose(layer.extent.world, source.extent.world)
    if name == "Segment":
        np.testing.assert_array_equal(layer.data[0], nm.segment(image).labels)
        assert agreement(layer.data[2], TRUTH[::4, ::4]) > 0.95


def test_sibling_layers_share_the_reading_of_a_plane(viewer, open_dock, finish):
    reads = []

    def note(chunk, block_id):
        reads.append(block_id[0])
        return chunk

    volume = speckled(np.broadcast_to(TRUTH[::2, ::2], (40, 256, 256))).astype(np.float32)
    viewer.add_image(
        da.from_array(volume, (1, -1, -1)).map_blocks(note, meta=volume), visible=False
    )
    dock = open_dock("Segment")
    dock.run()
    finish(dock)
    for layer in viewer.layers[1:]:
        layer.visible = not layer.name.endswith("detail")
    reads.clear()
    viewer.dims.set_current_step(0, 30)
    assert sorted(reads) == [29, 30, 31]
