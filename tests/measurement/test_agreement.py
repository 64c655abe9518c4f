import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial.distance import dice, directed_hausdorff

import napari_mixtures as nm
from napari_mixtures.measurement import labelled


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
        a, b = (np.argwhere(one & ~ndimage.binary_erosion(one)) * spacing for one in (a, b))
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
    ours, theirs = (one[1] for one in squares)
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
