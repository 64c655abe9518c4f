import copy
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from released.images import IMAGES
from released.painted_images import PAINTED

import napari_mixtures as nm
from napari_mixtures.mixture.families import FAMILIES
from napari_mixtures.model import model_file
from napari_mixtures.model.json_file import MAX_BYTES

VERSION_1 = Path(__file__).parents[1] / "released" / "model-version-1.json"
TRUTH = np.repeat([[1] * 16 + [2] * 16 + [3] * 16], 40, axis=0)


def stripes(channels=()):
    noise = np.random.default_rng(0).gamma(30, 1 / 30, (*TRUTH.shape, *channels))
    return (noise.T * 20 * 2.0**TRUTH.T).T.astype("float32")


def reloaded(model, folder):
    model.save(folder / "model.json", overwrite=True)
    return nm.load_model(folder / "model.json")


def edited(folder, place, value):
    document = part = json.loads(VERSION_1.read_text())
    *parents, last = (int(key) if key.isdigit() else key for key in place.split("."))
    for key in parents:
        part = part[key]
    part[last] = value
    (folder / "edited.json").write_text(json.dumps(document))
    return folder / "edited.json"


@pytest.mark.parametrize(
    ("image", "options"),
    [
        *((stripes(), {"family": family}) for family in FAMILIES),
        (stripes((3,)), {"family": "student_t"}),
        (stripes((3,)), {"method": "kmeans", "smoothing": 0}),
        (stripes(), {"spatial": "contextual"}),
        (stripes(), {"method": "viterbi", "smoothing": 25}),
        (stripes().clip(0, 150).astype("uint8"), {}),
        (stripes() * 1e-6, {}),
        (stripes((3,)) * 1e6, {}),
        (stripes() / 40 + 30000, {}),
    ],
)
def test_a_loaded_model_gives_the_same_bits(tmp_path, image, options):
    model = nm.fit(image, **options)
    loaded = reloaded(model, tmp_path)
    assert (loaded.settings, loaded.decisions) == (model.settings, model.decisions)
    assert (loaded.classes, loaded.prior, loaded.trace) == (model.classes, model.prior, model.trace)
    before, after = (nm.segment(image, variant).posteriors for variant in (model, loaded))
    assert before.tobytes() == after.tobytes()


def test_names_and_merged_classes_survive(tmp_path):
    model = nm.load_model(VERSION_1).merged([3, 1]).renamed({2: '=SUM(A1) "é"\n<b>'})
    loaded = reloaded(model, tmp_path)
    assert (loaded.classes, loaded.owners) == (model.classes, model.owners)


def test_a_version_1_file_still_segments():
    result = nm.segment(stripes(), nm.load_model(VERSION_1))
    assert [tissue.name for tissue in result.model.classes] == ["Lumen", "Plaque", "Calcium"]
    assert np.mean(result.labels == TRUTH) > 0.98


@pytest.mark.parametrize("kind", IMAGES)
def test_each_kind_of_version_1_model_gives_the_labels_that_it_gave(tmp_path, kind):
    model = nm.load_model(VERSION_1.with_name(f"model-version-1-{kind}.json"))
    before = np.asarray(Image.open(VERSION_1.with_name(f"model-version-1-{kind}.png")))
    for variant in (model, reloaded(model, tmp_path)):
        assert np.mean(nm.segment(IMAGES[kind], variant).labels == before) > 0.999
    assert (model.speckle is not None) == (kind == "speckle")


@pytest.mark.parametrize("kind", PAINTED)
def test_a_painted_version_2_model_gives_the_labels_that_it_gave(tmp_path, kind):
    path = VERSION_1.with_name(f"model-version-2-painted-{kind}.json")
    model, before = nm.load_model(path), np.asarray(Image.open(path.with_suffix(".png")))
    for variant in (model, reloaded(model, tmp_path)):
        assert np.mean(nm.segment(PAINTED[kind][0], variant).labels == before) > 0.999


def test_another_file_is_replaced_only_when_asked(tmp_path):
    model, path = nm.load_model(VERSION_1), tmp_path / "model.json"
    model.save(path)
    model.save(path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        model.renamed({1: "Other"}).save(path)
    assert nm.load_model(path).classes[0].name == "Lumen"
    assert reloaded(model.renamed({1: "Other"}), tmp_path).classes[0].name == "Other"
    assert list(tmp_path.iterdir()) == [path]


def test_a_model_that_would_not_load_is_not_saved(tmp_path):
    model = nm.load_model(VERSION_1)
    with pytest.raises(ValueError, match=r"Cannot save.*prior\.width"):
        replace(model, prior=replace(model.prior, width=1e3)).save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("version", 3, "upgrade napari-mixtures"),
        ("version", True, "no valid format version"),
        ("format", "other", "not a napari-mixtures model"),
        ("model.surprise", 1, "surprise"),
        ("model.classes", [{"id": 1, "name": "", "colour": "#000000"}] * 65, "at most 64"),
        ("model.classes.1.id", 1, "same ID"),
        ("model.classes.1.colour", "red", "colour"),
        ("model.owners", [0, 1, 1], "each class a component"),
        ("model.owners", [0] * 1025, "at most 1024"),
        ("model.intake.channels", 65, "channels.*64"),
        ("model.intake.used", [1], "channels used"),
        ("model.intake.low", [1e9], "above its high"),
        ("model.intake.blur", 17, "width"),
        ("model.prior.width", 1e9, "width"),
        ("model.prior.strength", "1", "strength"),
        ("model.prior.grain", [0, 0, 1e3], "grain"),
        ("model.density.weights", [0.5, 0.5, 0.5], "sum to 1.5"),
        ("model.density.weights", [0.5, 0.5], "2 weights for 3"),
        ("model.density.weights.0", float("nan"), "not JSON"),
        ("model.density.components.family", "cauchy", "'cauchy' is not known"),
        ("model.density.components.family", "gaussian", "has the parameters"),
        ("model.density.components.parameters.shape", [[1], [1], [1]], r"must have \(3,\)"),
        ("model.density.components.parameters.shape", [[1], [1, 2], [1]], "shape"),
        ("model.density.components.parameters.scale.0", -1, "not those of Gamma"),
    ],
)
def test_a_wrong_file_is_refused_in_one_line(tmp_path, place, value, message):
    with pytest.raises(ValueError, match=rf"^Cannot load the model .*edited\.json: .*{message}.*$"):
        nm.load_model(edited(tmp_path, place, value))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not JSON"),
        (VERSION_1.read_bytes()[:300], "damaged"),
        (b"\x80\x04\x95 a pickle", "not JSON"),
        (b"[" * 10**5, "not JSON"),
        (b"[]", "not a napari-mixtures model"),
        (b" " * (MAX_BYTES + 1), "limit of 32 MiB"),
        (None, "No such file"),
    ],
    ids=range(7),
)
def test_what_is_no_model_is_refused(tmp_path, content, message):
    if content is not None:
        (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        nm.load_model(tmp_path / "model.json")


def places(part):
    """Every (container, key) in a document."""
    for key in part if isinstance(part, dict) else range(len(part)):
        yield part, key
        if isinstance(part[key], dict | list):
            yield from places(part[key])


@pytest.mark.parametrize("family", FAMILIES)
def test_any_damage_is_refused_or_leaves_a_working_model(family):
    image = stripes((2,) if FAMILIES[family].multivariate else (1,))
    valid = model_file.to_document(replace(nm.fit(image, axes="yxc", family=family), trace=()))
    junk = [None, True, "", "x", [], {}, [[]], [1], 0, -1, 2, 0.5, 10**30, 1e-30, 1e-300, -1e308]
    rng, refused = np.random.default_rng(0), 0
    for _ in range(200):
        document = copy.deepcopy(valid)
        spots = list(places(document))
        part, key = spots[rng.integers(len(spots))]
        if rng.random() < 0.1:
            del part[key]
        else:
            part[key] = junk[rng.integers(len(junk))]
        try:
            model = model_file.MODEL_FILE.read(document)
        except ValueError:
            refused += 1
            continue
        posteriors = nm.segment(stripes((model.channels.count,)), model, axes="yxc").posteriors
        np.testing.assert_allclose(posteriors.sum(axis=0), 1, atol=1e-5)
    assert 100 < refused < 200
