import dask.array as da
import numpy as np
import pytest
from components import find_components

import napari_mixtures as nm
from napari_mixtures.objects import api


@pytest.fixture
def film(rng):
    """Three frames of 10 x 10 mm, with 3, 0 and 1 squares."""
    labels = np.ones((3, 20, 20), np.uint8)
    labels[0, :4, :4] = labels[0, 8:10, 8:10] = labels[2, 5:11, 5:11] = 2
    labels[0, 14:18, 14:18] = 3
    return labels, nm.Scan(rng.normal(50.0 * labels, 1), "tyx", (0.5, 0.5), "mm")


def test_counts_and_densities_by_frame_and_by_class(film):
    labels, scan = film
    found = find_components(labels, [2, 3], scan)
    assert found.counts.fillna(-1).to_dict("list") == {
        "frame": [0, 1, 2],
        "objects": [3, 0, 1],
        "density_per_mm2": [0.03, 0, 0.01],
        "analysed_area_mm2": [100, 100, 100],
        "median_area_mm2": [4, -1, 9],
    }
    classes = nm.measure(labels, scan, objects=found)
    assert classes["objects"].fillna(-1).tolist() == [-1, 2, 1, -1, 0, 0, -1, 1, 0]
    assert classes["density_per_mm2"][1] == 0.02
    with pytest.raises(ValueError, match="of these labels"):
        nm.measure(labels[0], objects=found)


def test_density_is_over_what_was_analysed(film):
    mask = np.broadcast_to(np.arange(20) < 12, (20, 20))
    result = nm.segment(film[1], classes=2, mask=mask)
    assert find_components(result, 2).counts["density_per_mm2"].tolist() == [2 / 60, 0, 1 / 60]


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_filters_renumber_labels_and_rows_alike(film, wrap):
    every = find_components(wrap(film[0]), [2, 3], film[1])
    for kept, sizes in (
        (every.filtered({"area": (4, None)}), [16, 16, 36]),
        (every.filtered({"area_mm2": (None, 4), "intensity_mean": (0, 120)}), [16, 4]),
        (find_components(wrap(film[0]), [2, 3], film[1], clear_border=True), [4, 16, 36]),
        (every.filtered({"solidity": (2, None)}), []),
    ):
        assert type(kept.labels) is type(wrap(film[0]))
        assert np.bincount(np.ravel(np.asarray(kept.labels)))[1:].tolist() == sizes
        assert kept.table[["id", "pixels"]].to_numpy().tolist() == [
            [i, size] for i, size in enumerate(sizes, 1)
        ]
        assert kept.counts["objects"].sum() == len(sizes)


def test_another_stain_is_measured_under_the_objects(film):
    found = find_components(film[0], [2, 3], film[1])
    table = nm.measure(found, nm.Scan(2 * film[1].data, "tyx", (0.5, 0.5), "mm"))
    assert table["name"].tolist() == [f"Object {number}" for number in (1, 2, 3, 4)]
    assert table["frame"].tolist() == [0, 0, 0, 2]
    np.testing.assert_allclose(table["mean"], 2 * found.table["mean"])


@pytest.mark.parametrize("name", ["a.zarr", "a.tif", "a.nii.gz"])
def test_objects_are_written_with_their_geometry_and_settings(film, tmp_path, name):
    found = find_components(film[0], [2, 3], film[1], split=True, limits={"area": (2, None)})
    path = nm.write(found, tmp_path / name)
    back = nm.read(path, item="labels" if name == "a.zarr" else None)
    assert nm.measure(back).query("pixels > 0")["area_mm2"].tolist() == [4, 4, 9]
    settings = nm.read_record(path)["settings"]
    assert settings["split"]
    assert settings["filters"][0]["limits"] == {"area": [2, None]}


def test_objects_never_replace_the_labels_that_they_came_from(film, tmp_path):
    path = nm.write(nm.segment(film[1], classes=2), tmp_path / "classes.tif")
    with pytest.raises(FileExistsError, match="is an input"):
        nm.write(find_components(nm.read(path), 2, film[1]), path, overwrite=True)


def test_the_table_is_measured_when_first_read_from_the_pixels_as_they_were(monkeypatch):
    calls, measure = [], api.object_table
    monkeypatch.setattr(api, "object_table", lambda *given: calls.append(1) or measure(*given))
    mask, image = np.array([[1, 1, 0, 1]]), np.array([[2.0, 4, 0, 9]])
    found = nm.find_objects(mask, 1, image, split=False, fill_holes=False)
    assert found.labels.tolist() == [[1, 1, 0, 2]] and not calls
    mask[:] = image[:] = found.labels[:] = 0
    assert found.table["intensity_mean"].tolist() == [3, 9]
    assert found.counts["objects"].tolist() == [2] and len(calls) == 1
