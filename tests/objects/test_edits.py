"""Deleting, adding, splitting, merging and redrawing objects."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from skimage.measure import regionprops_table

import napari_mixtures as nm
from napari_mixtures.objects import api, tiling

Y, X = np.mgrid[:48, :80]
CENTRES = [(8, 8), (9, 40), (10, 51), (30, 12), (32, 40), (38, 68)]
IMAGE = np.random.default_rng(0).normal(100, 10, Y.shape)


def discs(radius=6.0):
    return np.any([np.hypot(Y - row, X - column) < radius for row, column in CENTRES], axis=0)


def square(top, left, side):
    return [(top, left), (top, left + side), (top + side, left + side), (top + side, left)]


GESTURES = [
    ("delete", [(8, 8)]),
    ("merge", [(9, 40), (10, 51)]),
    ("split", [(20, 13), (40, 13)]),
    ("add", square(14, 64, 9)),
    ("redraw", square(28, 36, 9)),
]


def corrected(objects, gestures=GESTURES, lead=()):
    """Return the edits of some gestures, each made on the result of those before it."""
    edits = []
    for action, points in gestures:
        edits.append(objects.edited(edits).make_edit(action, [(*lead, *p) for p in points]))
    return json.loads(json.dumps(edits))


def test_each_edit_changes_its_objects_and_no_other():
    objects = nm.find_objects(discs(), 1, IMAGE)
    edited = objects.edited(corrected(objects))
    before, after = objects.labels, edited.labels

    expected = np.select([before == 1, before == 3, before == 5], [0, 2, 0], before.astype(int))
    expected[(before == 4) & (after == 7)], expected[14:24, 64:74], expected[28:38, 36:46] = 7, 8, 5
    np.testing.assert_array_equal(after, expected)
    assert set(X[after == 7]) <= set(range(13, 18)) and X[after == 4].max() <= 13
    assert edited.table.set_index("id")["edited"].to_dict() == {
        k: k != 6 for k in (2, 4, 5, 6, 7, 8)
    }
    pd.testing.assert_frame_equal(
        edited.table.query("id == 6").reset_index(drop=True),
        objects.table.query("id == 6").reset_index(drop=True),
    )
    names = ["area", "perimeter", "solidity", "bbox", "intensity_mean", "intensity_max"]
    for name, values in regionprops_table(after, IMAGE, names).items():
        (column,) = edited.table.filter(regex=f"^{name}(_pixels)?$")
        np.testing.assert_allclose(edited.table[column], values)
    assert edited.counts["objects"].item() == 6 and set(edited.table["class_id"]) == {1}


@pytest.mark.parametrize("radius", [4.5, 7.5])
def test_edits_outlive_other_outlines_and_ids(radius):
    objects = nm.find_objects(discs(), 1)
    edits = corrected(objects)
    refitted = nm.find_objects(discs(radius) | (np.hypot(Y - 2, X - 24) < 5), 1).edited(edits)

    def outlines(result):
        ids = result.table.query("edited")["id"]
        return {np.packbits(result.labels == k).tobytes() for k in ids}

    assert outlines(refitted) == outlines(objects.edited(edits))
    assert len(refitted.table) == 7


def test_redrawing_does_not_take_a_grazed_neighbour_for_its_object():
    objects = nm.find_objects(discs(), 1)
    edited = objects.edited([objects.make_edit("redraw", square(4, 13, 8))])
    assert edited.table.query("edited")["id"].tolist() == [1, 7]
    np.testing.assert_array_equal(edited.labels == 1, (objects.labels == 1) & (X < 13))


def test_a_loop_deletes_what_it_encloses():
    objects = nm.find_objects(discs(), 1)
    loop = objects.make_edit("delete", [*square(1, 32, 20), (3, 32)])
    assert objects.edited([loop]).table["id"].tolist() == [1, 4, 5, 6]


def test_a_deleted_object_is_cut_out_of_a_later_clump():
    deleted = nm.find_objects(discs(), 1).make_edit("delete", [(9, 40)])
    clumps = nm.find_objects(discs(7), 1, split=False)
    rest = clumps.edited([deleted]).labels == clumps.labels[10, 51]
    assert rest[np.hypot(Y - 10, X - 51) < 5].all() and X[rest].min() > 40


def test_filters_apply_to_edited_objects_and_change_no_id():
    objects = nm.find_objects(discs() | (Y + X < 2), 1, min_size=0, limits={"area": (80, None)})
    edited = objects.edited(corrected(objects))
    assert edited.table["id"].tolist() == [2, 5, 6, 8]
    assert np.unique(edited.labels).tolist() == [0, 2, 5, 6, 8]
    assert edited.filtered({"area": (None, 150)}).table["id"].tolist() == [5, 6, 8]


def test_lazy_frames_are_edited_alike_and_only_their_own_tiles_are_read(monkeypatch):
    monkeypatch.setattr(api, "SMALL_SCAN", 0)
    monkeypatch.setattr(tiling, "TILE_2D", (1, 32, 40))
    frames, read = np.stack([ndimage.label(discs(5))[0] * 50] * 3).astype(np.uint16), []

    def noted(block, block_id=None):
        read.append(block_id[0])
        return block

    lazy = da.from_array(frames, (1, 20, 30)).map_blocks(noted, meta=frames[:0])
    eager, lazy = (nm.find_objects(given, numbered=True, axes="tyx") for given in (frames, lazy))
    edits = corrected(eager, lead=(1,))
    read.clear()
    eager, lazy = eager.edited(edits), lazy.edited(edits)
    assert set(read) == {1} and isinstance(lazy.labels, da.Array)
    np.testing.assert_array_equal(lazy.labels, eager.labels)
    np.testing.assert_array_equal(eager.labels[::2], frames[::2])
    pd.testing.assert_frame_equal(lazy.table, eager.table)
    assert eager.table.query("frame == 1")["id"].tolist() == [100, 200, 250, 300, 301, 302]


def test_in_a_volume_a_cut_goes_through_and_an_outline_keeps_to_its_plane():
    volume = np.zeros((10, 20, 20), bool)
    volume[1:9, 4:16, 4:16] = True
    objects = nm.find_objects(volume, 1, split=False, axes="zyx")

    def sizes(action, points, plane="yx"):
        return objects.edited([objects.make_edit(action, points, plane)]).table["pixels"].tolist()

    assert sizes("split", [(3, 0, 12), (3, 19, 12)]) == [8 * 12 * 9, 8 * 12 * 3]
    assert sizes("split", [(5, 9, 0), (5, 9, 19)], "zx") == [5 * 12 * 12, 3 * 12 * 12]
    assert sizes("redraw", [(3, *point) for point in square(5, 5, 4)]) == [7 * 144 + 25]
    assert sizes("redraw", [(9, *point) for point in square(5, 5, 4)]) == [8 * 144 + 25]


@pytest.mark.parametrize(
    ("action", "points", "message"),
    [
        ("delete", [(0, 79)], "no object there"),
        ("delete", [(-5, 8)], "outside the image"),
        ("delete", [8, 8], "along the axes 'yx'"),
        ("merge", [(8, 8), (9, 9)], "two or more"),
        ("split", [(0, 8), (8, 8)], "right across"),
        ("add", [(20, 20), (25, 25)], "all round"),
        ("add", square(6, 6, 3), "Other objects fill"),
        ("paint", [(8, 8)], "action"),
    ],
)
def test_a_gesture_that_does_nothing_says_why(action, points, message):
    with pytest.raises(ValueError, match=message):
        nm.find_objects(discs(), 1, split=False, shapes=False).make_edit(action, points)


@pytest.mark.parametrize(
    "patch",
    [
        None,
        {"box": {"y": [0, 2], "x": [79, 81]}, "runs": "0 4"},
        {"box": {"y": [0, 2], "x": [0, 2]}, "runs": "0 999999999999"},
        {"box": {"y": [0, 2], "x": [0, 2]}, "runs": "-1 5"},
    ],
)
def test_a_damaged_edit_is_refused(patch):
    objects = nm.find_objects(discs(), 1, split=False, shapes=False)
    with pytest.raises(ValueError, match="cannot be applied"):
        objects.edited([{"action": "add", "removed": [], "added": [patch]}])


def test_the_step_applies_edits_within_the_mask():
    labels = ndimage.label(discs(5))[0]
    edits = [nm.find_objects(labels).make_edit("add", square(14, 64, 9))]
    annotations = nm.Annotations(accepted=labels, mask=X < 70, edits=edits)
    table = nm.analyse(IMAGE, nm.Recipe(objects={}), annotations).tables["objects"]
    assert table.query("edited")["pixels"].tolist() == [10 * 6]


def test_an_outline_round_an_object_adds_no_ring():
    labels = np.zeros((30, 30), int)
    labels[8:20, 8:20] = 5
    with pytest.raises(ValueError, match="Redraw or delete"):
        nm.find_objects(labels).make_edit("add", [(6, 6), (6, 21), (21, 21), (21, 6)])
