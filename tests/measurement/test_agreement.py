import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import dice, directed_hausdorff

import napari_mixtures as nm
from napari_mixtures.measurement import labelled, pairing


@pytest.mark.parametrize("shape", [(30, 25), (9, 20, 15)])
def test_dice_and_hausdorff_agree_with_scipy_across_tiles(rng, monkeypatch, shape):
    monkeypatch.setattr(labelled, "TILE_SIDE", 7)
    monkeypatch.setattr(labelled, "TILE_DEPTH", 4)
    monkeypatch.setattr(labelled, "TILE_PIXELS", 49)
    ours, theirs = (1 + (ndimage.gaussian_filter(rng.normal(size=shape), 3) > 0) for _ in "ab")
    spacing = (3, 0.5, 2)[-len(shape) :]
    table = nm.agreement(ours, theirs, spacing=spacing, unit="mm")
    assert table["id"].tolist() == [1, 2]
    for row in table.itertuples():
        a, b = ours == row.id, theirs == row.id
        assert row.dice == pytest.approx(1 - dice(a.ravel(), b.ravel()))
        a, b = (np.argwhere(mask & ~ndimage.binary_erosion(mask)) * spacing for mask in (a, b))
        furthest = max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])
        assert row.hausdorff95_mm <= row.hausdorff_mm == pytest.approx(furthest)
    lazy = nm.agreement(
        da.from_array(ours, 6), da.from_array(theirs, 11), spacing=spacing, unit="mm"
    )
    pd.testing.assert_frame_equal(lazy, table)


@pytest.fixture
def squares():
    ours, theirs = np.ones((3, 20, 20), np.uint8), np.zeros((3, 20, 20), np.uint8)
    ours[:2, 5:15, 5:15] = 3
    theirs[1:, 5:15, 7:17] = 1
    return ours, theirs


@pytest.mark.parametrize("pairs", ["overlap", {3: 1}])
def test_classes_pair_with_other_numbers_in_the_frames_that_are_drawn(squares, pairs):
    table = nm.agreement(*squares, axes="tyx", pairs=pairs)
    assert table[["frame", "id", "reference"]].to_numpy().tolist() == [[1, 3, 1], [2, 3, 1]]
    np.testing.assert_allclose(table[["dice", "hausdorff"]], [[0.8, 2], [0, np.nan]])


def test_what_is_not_drawn_can_be_left_out(squares):
    ours, theirs = (stack[1] for stack in squares)
    table = nm.agreement(ours, theirs, pairs={3: 1}, partly_drawn=True)
    assert table["dice"].item() == pytest.approx(160 / 180)


@pytest.mark.parametrize(
    ("reference", "options", "message"),
    [
        (np.zeros((4, 4)), {}, "all 0"),
        (np.ones((4, 5)), {}, "same grid"),
        (np.ones((4, 4)), {"pairs": "best"}, "'overlap'"),
    ],
)
def test_bad_input_is_named(reference, options, message):
    with pytest.raises(ValueError, match=message):
        nm.agreement(np.ones((4, 4), int), reference, **options)


@pytest.mark.parametrize("seed", range(8))
def test_the_best_overlap_has_the_total_dice_of_scipys_dense_assignment(seed):
    rng = np.random.default_rng(seed)
    ours = rng.integers(0, rng.integers(3, 30), (12, 12))
    theirs = np.where(rng.random((12, 12)) < seed / 8, ours // 2, rng.integers(0, 20, (12, 12)))
    a, b = (np.setdiff1d(labels, [0]) for labels in (ours, theirs))
    scores = np.array([[1 - dice(ours.ravel() == i, theirs.ravel() == j) for j in b] for i in a])
    table = nm.agreement(ours, theirs, pairs="overlap")
    assert table["id"].nunique() == table["reference"].nunique() == min(scores.shape) == len(table)
    assert table["dice"].sum() == pytest.approx(scores[linear_sum_assignment(scores, True)].sum())


def test_many_labels_need_no_table_of_each_against_each(rng):
    ours = np.kron(1 + np.arange(128**2).reshape(128, 128), np.ones((1, 3), int))
    renumbered = np.r_[0, 1 + rng.permutation(128**2)]
    theirs = renumbered[ours] * (np.arange(384) % 3 > 0)
    tracemalloc.start()
    table = nm.agreement(ours, theirs, pairs="overlap")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # a byte for each pair would be 268 MB
    np.testing.assert_array_equal(table["reference"], renumbered[1:])
    np.testing.assert_allclose(
        table[["dice", "hausdorff", "hausdorff95"]], [[0.8, 1, 0.9]] * 128**2
    )


def test_too_many_contested_labels_are_refused(monkeypatch):
    monkeypatch.setattr(pairing, "MAX_CONTESTED", 3)
    rows, columns = 1 + np.indices((4, 4))
    with pytest.raises(ValueError, match=r"4 labels have no clear partner.* is 3"):
        nm.agreement(rows, columns, pairs="overlap")


def test_two_classes_may_share_a_reference(squares):
    table = nm.agreement(*(stack[1] for stack in squares), pairs={3: 1, 1: 1, 9: 1})
    np.testing.assert_allclose(table["dice"], [0.8, 0.1, 0])
    assert table["hausdorff"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize("inside", [True, 1, 255])
def test_a_mask_is_compared_with_the_class_that_it_overlaps(squares, inside):
    ours, mask = squares[0][1], (squares[1][1] > 0) * inside
    table = nm.agreement(ours, mask)
    assert table[["id", "dice"]].to_numpy().tolist() == [[3, 0.8]]
    pd.testing.assert_frame_equal(table, nm.agreement(ours, mask, pairs="overlap"))
    assert nm.agreement(ours, mask, pairs="id")["dice"].item() <= 0.1
    assert nm.agreement(0 * ours, mask)["dice"].tolist() == [0]


def test_one_drawn_class_keeps_its_id(squares):
    ours, theirs = squares[0][1], squares[1][1]
    assert nm.agreement(ours, 3 * (theirs == 0))["id"].tolist() == [3]
