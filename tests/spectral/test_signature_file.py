import json
from pathlib import Path

import numpy as np
import pytest

import napari_mixtures as nm
from napari_mixtures.samples.polar import NAMES, coast

VERSION_1 = Path(__file__).parents[1] / "released" / "signatures-version-1.json"


def test_a_round_trip_changes_nothing(tmp_path):
    sample, path = coast(128), tmp_path / "côte d'été.json"
    result = nm.classify_spectra(sample.scan, sample.strokes, names={1: "<b>Névé</b>"})
    result.signatures.save(path)
    loaded = nm.load_signatures(path)
    assert loaded.table().equals(result.signatures.table())
    assert loaded.model.classes == result.model.classes
    np.testing.assert_array_equal(
        nm.classify_spectra(sample.scan, loaded).posteriors, result.posteriors
    )


def test_version_1_still_classifies():
    signatures, sample = nm.load_signatures(VERSION_1), coast(128, seed=3)
    assert {material.id: material.name for material in signatures.materials} == NAMES
    assert (
        np.mean(nm.classify_spectra(sample.scan, signatures, window=3).labels == sample.labels)
        > 0.98
    )


def test_nothing_is_replaced_unless_asked_or_by_half_a_file(tmp_path, monkeypatch):
    signatures, path = nm.load_signatures(VERSION_1), tmp_path / "kept.json"
    path.write_text("mine")
    with pytest.raises(ValueError, match="overwrite=True"):
        signatures.save(path)

    def full_disk(self, content):
        self.write_text("{")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", full_disk)
        signatures.save(path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "mine"
    signatures.save(path, overwrite=True)
    assert nm.load_signatures(path).band_names == ("blue", "green", "red")


@pytest.mark.parametrize(
    ("whole", "material", "message"),
    [
        ({"version": 2, "novel": 1}, {}, "version is 2.*upgrade"),
        ({"version": "1"}, {}, "no valid format version"),
        ({"format": "napari-mixtures model"}, {}, "not a napari-mixtures signatures file"),
        ({"used": [0, 1, 3]}, {}, "different ones of 3"),
        ({"band_names": ["blue"]}, {}, "needs a name"),
        ({"materials": []}, {}, "at least 2"),
        ({}, {"id": 2}, "same ID"),
        ({}, {"colour": "red"}, "materials.0.colour"),
        ({}, {"means": [1, 2]}, "a mean in each material"),
        ({}, {"means": [1, 2, float("nan")]}, "not JSON"),
        ({}, {"deviations": [1, 0, 1]}, "deviations must be greater"),
        ({}, {"weights": [1, 1, 1]}, "sum to 3"),
        ({}, {"correlations": [[1, 1, 1]] * 3}, "positive definite"),
        ({}, {"correlations": [[1, 0, 0], [0, 1], [0]]}, "materials.0.correlations"),
    ],
)
def test_wrong_contents_are_refused(tmp_path, whole, material, message):
    document, path = json.loads(VERSION_1.read_text()), tmp_path / "wrong.json"
    document["materials"][0].update(material)
    path.write_text(json.dumps(document | whole))
    with pytest.raises(ValueError, match=f"Cannot load the signatures .*wrong.json.*{message}"):
        nm.load_signatures(path)


@pytest.mark.parametrize("content", [b"", b"\x89PNG", b"[]", VERSION_1.read_bytes()[:300], None])
def test_damaged_and_missing_files_are_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(ValueError, match=r"Cannot load the signatures .*bad.json"):
        nm.load_signatures(tmp_path / "bad.json")
