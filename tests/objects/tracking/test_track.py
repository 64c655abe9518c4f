import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from films import dividing_film, draw
from skimage.measure import regionprops

import napari_mixtures as nm
from napari_mixtures.objects.cells.api import find_cells
from napari_mixtures.objects.tracking.api import track


def objects_of(labels, **geometry):
    scan = nm.Scan(labels, "tyx" if labels.ndim == 3 else "tzyx", **geometry)
    return nm.find_objects(scan, numbered=True, shapes=False)


def lineage(tracks):
    return tracks.summary[["first_frame", "last_frame", "parent_track_id"]].to_numpy().tolist()


@pytest.fixture(scope="module")
def objects():
    return objects_of(dividing_film())


def test_a_gap_is_closed_and_a_division_found_though_ids_repeat(objects):
    tracks = track(objects)
    assert lineage(tracks) == [[0, 5, 0], [0, 2, 0], [3, 5, 2], [3, 5, 2]]
    assert tracks.graph == {3: [2], 4: [2]}
    assert tracks.summary["daughters"].tolist() == [0, 2, 0, 0]
    pd.testing.assert_frame_equal(tracks.table[list(objects.table)], objects.table)
    drawn = [
        (region.label, t, *region.centroid)
        for t, frame in enumerate(tracks.labels)
        for region in regionprops(frame)
    ]
    np.testing.assert_allclose(sorted(map(tuple, tracks.data)), sorted(drawn))


def test_each_option_has_its_effect(objects):
    assert [0, 1, 0] in lineage(track(objects, max_gap=0))
    assert track(objects, divisions=False).graph == {}
    assert (track(objects, max_distance=2).table["track_id"] == 1).sum() == 1


def test_speeds_are_in_real_units_over_uneven_times():
    film = draw([[(8 + 2 * t, 10 + 1.5 * t, 10, 4)] for t in range(3)], (10, 40, 40), (2, 0.5, 0.5))
    geometry = {"unit": "µm", "origin": (5, 7, 9), "frame_times": (0, 10, 50)}
    tracks = track(objects_of(film, spacing=(2, 0.5, 0.5), **geometry))
    np.testing.assert_allclose(tracks.table["speed_µm_per_s"], [np.nan, 0.25, 0.0625])
    columns = ["duration_s", "path_length_µm", "displacement_µm", "speed_µm_per_s", "straightness"]
    np.testing.assert_allclose(tracks.summary[columns], [[50, 5, 5, 0.1, 1]])
    np.testing.assert_allclose(tracks.data[1], [1, 1, 5, 23, 20])
    unknown_depth = track(objects_of(film, spacing=(None, 0.5, 0.5), **geometry))
    assert unknown_depth.summary["displacement_pixels"][0] == pytest.approx(np.hypot(2, 6))


@pytest.mark.parametrize("step", [1e-7, 1e4])
def test_the_unit_does_not_change_the_links(objects, step):
    scaled = objects_of(dividing_film(), spacing=(step, step), unit="m")
    assert lineage(track(scaled)) == lineage(track(objects))


def test_an_object_that_appears_beside_another_is_no_daughter():
    film = draw([[(30, 30, 6)] + [(30, 44, 6)] * (t > 1) for t in range(4)])
    assert lineage(track(objects_of(film))) == [[0, 3, 0], [2, 3, 0]]


def test_spots_that_move_further_than_their_size_are_followed():
    film = draw([[(10, 5 + 9 * t, 1.5), (50, 90 - 9 * t, 1.5)] for t in range(5)])
    assert track(objects_of(film)).summary["speed_per_frame"].tolist() == [9, 9]


def test_lazy_labels_give_the_same_tracks_and_stay_lazy(objects):
    links = [{"action": "cut", "points": [[4, 12, 24]]}]
    lazy = track(objects_of(da.from_array(dividing_film(), (1, 20, 50))), links=links)
    eager = track(objects, links=links)
    assert isinstance(lazy.labels, da.Array)
    np.testing.assert_array_equal(lazy.labels, eager.labels)
    pd.testing.assert_frame_equal(lazy.summary, eager.summary)


def test_no_objects_give_empty_tables_and_one_frame_short_tracks(objects):
    empty = track(objects_of(np.zeros((3, 8, 8), int)))
    assert list(empty.summary) == list(track(objects).summary)
    assert len(empty.table) == len(empty.summary) == len(empty.data) == empty.labels.max() == 0
    assert lineage(track(objects_of(dividing_film()[:1]))) == [[0, 0, 0]] * 2
    blank_frames = draw([[], [(9, 9, 4)], [], [(9, 10, 4)], []])
    assert lineage(track(objects_of(blank_frames))) == [[1, 3, 0]]
    with pytest.raises(ValueError, match="need a time-lapse"):
        track(nm.find_objects(dividing_film()[0], numbered=True))


def test_corrections_outlive_new_outlines_and_ids(objects):
    links = json.loads("""[
        {"action": "cut", "points": [[4, 12, 30]]},
        {"action": "join", "points": [[3, 44, 51], [2, 44, 60]]}
    ]""")
    expected = [[0, 3, 0], [0, 5, 0], [3, 5, 0], [4, 5, 0]]
    assert lineage(track(objects, links=links)) == expected
    assert track(objects, links=links).summary["corrections"].tolist() == [0, 1, 0, 1]
    shifted = objects_of(np.roll(7 * dividing_film(), -2, axis=2))
    assert shifted.labels[4, 12, 30] == 0
    assert lineage(track(shifted, links=links)) == expected
    links.append({"action": "divide", "points": [[2, 44, 60], [3, 44, 69]]})
    assert track(objects, links=links).graph == {3: [2], 4: [2]}
    astray = track(objects, links=[{"action": "cut", "points": [[4, 2, 90]]}])
    assert lineage(astray) == lineage(track(objects))
    assert astray.summary["corrections"].sum() == 0
    assert astray.decisions["links"].value == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_distance": 0}, "above 0"),
        ({"max_gap": -1}, "whole number"),
        ({"links": ["cut"]}, "action and points"),
        ({"links": [{"action": "cut", "points": [[1, 2]]}]}, "along the axes 'tyx'"),
        ({"links": [{"action": "cut", "points": [[9, 2, 2]]}]}, "A link's t=9"),
        ({"links": [{"action": "join", "points": [[1, 2, 2], [1, 9, 9]]}]}, "different frames"),
    ],
)
def test_bad_arguments_are_explained(objects, keywords, message):
    with pytest.raises(ValueError, match=message):
        track(objects, **keywords)


def test_cells_are_tracked_like_their_nuclei(objects):
    tracks = track(find_cells(objects, width=2))
    assert lineage(tracks) == lineage(track(objects))
    assert (tracks.labels > 0).sum() == tracks.table["pixels"].sum() > objects.table["pixels"].sum()


def test_a_stage_that_jumps_further_than_the_objects_lie_apart_changes_no_link():
    rng = np.random.default_rng(0)
    centres = 30 + 20 * np.argwhere(rng.random((6, 6)) < 0.6)
    film = np.zeros((5, 170, 170), np.uint8)
    for frame, shift in enumerate([(0, 0), (22, -17), (-20, 5), (-20, 5), (14, 25)]):
        for label, (y, x) in enumerate(centres + shift + rng.integers(-1, 2, centres.shape), 1):
            film[frame, y - 3 : y + 3, x - 3 : x + 3] = label
    tracks = track(objects_of(film))
    assert (tracks.table["track_id"] == tracks.table["id"]).all()
    assert tracks.decisions["drift"].value == pytest.approx(np.hypot(14, 25), abs=1)
