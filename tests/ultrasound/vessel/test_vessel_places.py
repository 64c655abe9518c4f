"""Where a pullback's frames, mask and strokes lie."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import napari_mixtures as nm
from napari_mixtures.samples.ivus import pullback

SCAN = pullback(frames=3, size=128).scan
PIXEL = SCAN.step("x")


def test_distances_and_times_are_the_scans_own_or_absent():
    stack = nm.trace_vessel(replace(SCAN, spacing=(None, PIXEL, PIXEL))).table
    assert list(stack)[:2] == ["frame", "lumen_area_mm2"]
    places = {"frame_times": (0, 0.1, 0.5), "pullback_mm": (np.nan, 0, 0.2)}
    film = nm.Scan(SCAN.data, "tyx", (PIXEL, PIXEL), "mm", **places)
    table = nm.trace_vessel(film).table
    np.testing.assert_array_equal(table[["time_s", "distance_mm"]].T, list(places.values()))
    pd.testing.assert_frame_equal(table[list(stack)], stack)
    assert nm.trace_vessel(film, frame_spacing=2).table["distance_mm"].tolist() == [0, 2, 4]


def test_an_unknown_pixel_size_gives_areas_in_pixels():
    table = nm.trace_vessel(SCAN, spacing=(0.5, None, PIXEL)).table
    assert table["distance_mm"].tolist() == [0, 0.5, 1]
    np.testing.assert_array_equal(table["lumen_area"], nm.trace_vessel(SCAN.data).table.lumen_area)


def test_a_flipped_mask_and_scaled_strokes_are_laid_on_the_pullback():
    affine = np.diag([*SCAN.spacing, 1])
    scan, flip = replace(SCAN, affine=affine), np.diag([-1.0, 1, -1, 1])
    flip[:3, 3] = 2, 0, 127
    mask, strokes = np.ones(SCAN.data.shape), np.zeros(SCAN.data.shape)
    mask[0, :, :12], strokes[0, 62:66, 100:104] = 0, 3
    expected = nm.trace_vessel(scan, mask=mask, scribbles=strokes).labels
    assert (expected[strokes > 0] == 3).all()

    def stored(values, affine):
        values = np.where(values, values * 1.00002, np.nan)[::-1, :, ::-1]
        return nm.Scan(values, "zyx", unit="mm", affine=affine)

    given = {"mask": stored(mask, affine @ flip), "scribbles": stored(strokes, affine @ flip)}
    np.testing.assert_array_equal(nm.trace_vessel(scan, **given).labels, expected)
    with pytest.raises(ValueError, match="same grid"):
        nm.trace_vessel(scan, mask=stored(mask, affine @ np.diag([1, 2, 2, 1])))


def test_a_typed_frame_rate_and_speed_overrule_the_files():
    film = nm.Scan(SCAN.data, "tyx", frame_interval=0.1, pullback_mm=(0, 0.05, 0.1))
    places = ["time_s", "distance_mm"]
    faster = nm.trace_vessel(film, frame_rate=20).table[places]
    np.testing.assert_allclose(faster.T, [[0, 0.05, 0.1], [0, 0.025, 0.05]])
    np.testing.assert_allclose(
        nm.trace_vessel(film, pullback_speed=2).table[places[1]], [0, 0.2, 0.4]
    )
    with pytest.raises(ValueError, match="frame rate"):
        nm.trace_vessel(SCAN.data, pullback_speed=1)


def test_one_picture_masks_every_frame_along_z():
    mask = np.ones(SCAN.data.shape[1:], bool)
    mask[:, :12] = False
    expected = nm.trace_vessel(SCAN, mask=np.broadcast_to(mask, SCAN.data.shape)).labels
    for given in (mask, nm.Scan(mask, "yx")):
        np.testing.assert_array_equal(nm.trace_vessel(SCAN, mask=given).labels, expected)
