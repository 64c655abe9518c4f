import numpy as np
import pytest
from phantoms import agreement, noisy, regions, textured

import napari_mixtures as nm

TRUTH = regions((64, 64))
STAINS = {"DAPI": noisy(TRUTH, (10, 90, 30), 6), "GFP": noisy(TRUTH, (10, 20, 120), 6, seed=1)}


def stack(*names, called=None):
    planes = [STAINS.get(name, noisy(TRUTH)) for name in names]
    return nm.Scan(np.stack(planes), "cyx", channel_names=called or names)


@pytest.mark.parametrize("verb", [nm.segment, nm.despeckle])
@pytest.mark.parametrize("names", [("GFP", "DAPI"), ("GFP", "RFP", "DAPI")])
def test_channels_are_matched_by_name(tmp_path, verb, names):
    first = verb(stack("DAPI", "GFP"))
    first.model.save(tmp_path / "model.json")
    other = verb(stack(*names), nm.load_model(tmp_path / "model.json"))
    np.testing.assert_array_equal(other.labels, first.labels)
    if verb is nm.despeckle:
        np.testing.assert_array_equal(other.filtered[0], first.filtered[1])


def test_other_names_go_by_order_but_a_missing_stain_is_refused():
    model = nm.fit([stack("DAPI", "GFP"), stack("GFP", "DAPI")])
    assert (
        agreement(nm.segment(stack("DAPI", "GFP", called=("a", "b")), model).labels, TRUTH) > 0.97
    )
    with pytest.raises(ValueError, match=r"DAPI, GFP.*GFP, RFP"):
        nm.segment(stack("GFP", "RFP"), model)


def test_alpha_is_no_channel_and_clear_pixels_are_left_out():
    rgb = np.dstack([noisy(TRUTH, seed=seed) for seed in range(3)]).clip(0, 255).astype(np.uint8)
    rgba = np.dstack([rgb, np.full(TRUTH.shape, 255, np.uint8)])
    labels = nm.segment(rgb).labels
    np.testing.assert_array_equal(nm.segment(rgba, nm.fit(rgb)).labels, labels)
    np.testing.assert_array_equal(nm.segment(rgb, nm.fit(rgba)).labels, labels)
    rgba[20:40, 20:40, 3] = 0
    np.testing.assert_array_equal(nm.segment(rgba).labels == 0, rgba[..., 3] == 0)


@pytest.mark.parametrize(("size", "unit"), [(0.25, "µm"), (250, "nm")])
def test_texture_keeps_its_physical_size(size, unit):
    image, _, strokes = textured(size=160)
    model = nm.fit(nm.Scan(image, spacing=(0.75, 0.75), unit="µm"), scribbles=strokes)
    finer, truth, _ = textured(zoom=3, seed=1, size=160)
    scan = nm.Scan(finer, spacing=(size, size), unit=unit)
    assert agreement(nm.segment(scan, model).labels, truth) > 0.9
    assert agreement(nm.segment(finer, model).labels, truth) < 0.7
    with pytest.raises(ValueError, match=r"pixels of 0\.75 µm"):
        nm.segment(nm.Scan(finer, spacing=(1, 1), unit="mm"), model)
