import dask.array as da
import numpy as np
import pandas as pd
import pytest
from skimage.measure import regionprops_table

import napari_mixtures as nm


@pytest.fixture
def numbered():
    """Two that touch with no neck, one with a neck and a hole, and a speck. The IDs have gaps."""
    y, x = np.mgrid[:40, :70]
    labels = np.zeros((40, 70), np.int32)
    labels[:12, 4:12], labels[:12, 12:20], labels[35, 3] = 70000, 3, 8
    labels[(np.hypot(y - 26, x - 36) < 10) | (np.hypot(y - 26, x - 53) < 10)] = 41
    labels[26, 36] = 0
    return labels


@pytest.mark.parametrize("wrap", [np.asarray, np.float32, lambda data: da.from_array(data, 13)])
def test_numbered_objects_keep_their_pixels_and_ids(rng, tiles, numbered, wrap):
    tiles(16)
    image = rng.random(numbered.shape)
    found = nm.find_objects(wrap(numbered), image=image)
    assert type(found.labels) is type(wrap(numbered))
    np.testing.assert_array_equal(found.labels, numbered)
    wanted = ("label", "area", "bbox", "perimeter", "solidity", "intensity_mean", "intensity_max")
    expected = pd.DataFrame(regionprops_table(numbered, image, wanted))
    np.testing.assert_allclose(
        found.table.rename(columns={"id": "label"})[list(expected)], expected
    )
    assert list(found.table) == list(nm.find_objects(numbered > 0, image=image).table)
    assert found.table["touches_border"].tolist() == [True, False, False, True]
    assert found.counts["objects"].tolist() == [4]


def test_filters_keep_the_ids_too(numbered):
    assert nm.find_objects(numbered, min_size=2).table["id"].tolist() == [3, 41, 70000]
    inner = nm.find_objects(numbered, clear_border=True).filtered({"area": (2, None)})
    assert inner.table["id"].tolist() == [41]
    np.testing.assert_array_equal(inner.labels, 41 * (numbered == 41))


def test_an_id_is_another_object_in_each_frame(numbered):
    film = np.stack([numbered, 0 * numbered, np.roll(numbered, 2, axis=0)])
    found = nm.find_objects(film, axes="tyx")
    np.testing.assert_array_equal(found.labels, film)
    assert found.counts["objects"].tolist() == [4, 0, 4]
    inner = found.filtered(clear_border=True)
    assert [len(np.unique(frame)) - 1 for frame in inner.labels] == [2, 0, 4]


def test_a_volume_of_many_objects_in_pieces(rng):
    labels = rng.integers(0, 50, (4, 12, 12))
    found = nm.find_objects(labels, shapes=False)
    np.testing.assert_array_equal(found.labels, labels)
    assert found.table["pixels"].tolist() == np.bincount(labels.ravel())[1:].tolist()


def test_objects_are_measured_again_as_they_are(numbered):
    first = nm.find_objects(numbered == 41)
    again = nm.find_objects(first, image=np.ones(numbered.shape))
    np.testing.assert_array_equal(again.labels, first.labels)
    assert again.table["intensity_sum"].tolist() == first.table["pixels"].tolist()


def test_classes_are_not_taken_for_objects(numbered):
    scattered = np.tile(np.select([numbered == 41, numbered > 0], [1, 2]), (2, 2))
    on_a_class = np.pad(1 + (numbered == 41), 1)
    for labels, options in (
        (scattered, {}),
        (on_a_class, {}),
        (1 * (numbered == 41), {}),
        (numbered, {"names": {3: "a", 8: "background", 41: "b", 70000: "c"}}),
        (numbered, {"class_id": [3, 41]}),
        (numbered, {"numbered": False}),
    ):
        found = nm.find_objects(labels, **options, shapes=False)
        assert "numbered" not in found.decisions
        assert found.table["id"].tolist() == list(range(1, found.labels.max() + 1))


def test_the_keyword_settles_a_doubt(numbered):
    alone = numbered * (numbered == 41)
    assert nm.find_objects(alone).table["id"].tolist() == [1, 2]
    assert nm.find_objects(alone, numbered=True).table["id"].tolist() == [41]
    assert nm.find_objects(0 * alone, numbered=True).table.empty


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"numbered": "yes"}, "True, False or None"),
        ({"numbered": True, "class_id": 3}, "cannot go with"),
        ({"merge_at": [[5, 11]]}, "need numbered=False"),
    ],
)
def test_options_for_classes_are_refused(numbered, options, words):
    with pytest.raises(ValueError, match=words):
        nm.find_objects(numbered, **options)
