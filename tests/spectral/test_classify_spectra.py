from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage, special, stats

import napari_mixtures as nm
from napari_mixtures.samples.polar import MATERIALS, coast

RULES = ["likelihood", "manhattan"]
SMALL = coast(128)
IMAGE, STROKES = SMALL.scan.data, SMALL.strokes


def right(labels, truth=SMALL.labels):
    """The share that is right, of the pixels whose 5 x 5 window holds one material."""
    inner = ndimage.maximum_filter(truth, 5) == ndimage.minimum_filter(truth, 5)
    return np.mean((labels == truth)[inner])


@pytest.mark.parametrize("rule", RULES)
def test_the_sample_and_another_scene(rule):
    sample, other = coast(), coast(seed=1)
    result = nm.classify_spectra(sample.scan, sample.strokes, rule=rule)
    assert right(result.labels, sample.labels) >= 0.98
    applied = nm.classify_spectra(other.scan, result.signatures, rule=rule)
    assert right(applied.labels, other.labels) >= 0.98
    means, deviations = np.array(list(MATERIALS.values())).swapaxes(0, 1)
    assert (abs(result.signatures.means - means) < 0.3 * deviations).all()
    np.testing.assert_allclose(result.signatures.deviations, deviations, rtol=0.2)
    np.testing.assert_allclose(result.posteriors.sum(axis=0), 1, atol=1e-5)
    assert nm.measure(result)["pixels"].sum() == sample.labels.size


def test_the_rules_agree_with_scipy():
    def window(values):
        return ndimage.uniform_filter(values, 5, axes=(0, 1))[2:-2, 2:-2]

    result, image = nm.classify_spectra(IMAGE, STROKES), IMAGE.astype(float)
    mean = window(image)
    spread = np.sqrt(window(image**2) - mean**2)
    distances, densities = [], []
    for material in result.signatures.materials:
        distances.append(
            (abs(mean - material.means) + abs(spread - material.deviations)).sum(axis=-1)
        )
        covariance = material.correlations * np.outer(material.deviations, material.deviations)
        densities.append(stats.multivariate_normal(material.means, covariance).logpdf(image))
    np.testing.assert_allclose(result.distances[:, 2:-2, 2:-2], distances, rtol=2e-3)
    posteriors = [window(plane) for plane in special.softmax(densities, axis=0)]
    np.testing.assert_allclose(result.posteriors[:, 2:-2, 2:-2], posteriors, atol=1e-3)
    nearest = nm.classify_spectra(IMAGE, STROKES, rule="manhattan").labels
    np.testing.assert_array_equal(nearest, result.distances.argmin(axis=0) + 1)


@pytest.mark.parametrize("rule", RULES)
def test_lazy_equals_eager_across_tiles(rule):
    image, strokes = np.tile(IMAGE, (1, 5, 1)), np.tile(STROKES, (1, 5))
    eager = nm.classify_spectra(image, strokes, rule=rule)
    chunked = da.from_array(image, chunks=(50, 77, 2))
    lazy = nm.classify_spectra(chunked, da.from_array(strokes, chunks=90), rule=rule)
    for name in ("labels", "posteriors", "distances"):
        assert isinstance(getattr(lazy, name), da.Array)
        np.testing.assert_array_equal(getattr(lazy, name), getattr(eager, name))


def test_ids_names_and_colours_are_kept():
    ids = np.array([0, 700, 2, 7, 40], np.int32)
    result = nm.classify_spectra(IMAGE, ids[STROKES], names={7: "Sea"}, colours={7: "#0000ff"})
    assert right(result.labels, ids[SMALL.labels]) > 0.99
    sea = result.model.classes[1]
    assert (sea.id, sea.name, sea.colour) == (7, "Sea", "#0000ff")


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "changed",
    [
        IMAGE * 1e-6,
        IMAGE * 1e6,
        (IMAGE / 8 + 3e4).astype("f4"),
        IMAGE.astype(">u2"),
        np.moveaxis(IMAGE, -1, 0),
        np.dstack([IMAGE, np.full(STROKES.shape, 255)]),
    ],
)
def test_the_same_labels_however_the_image_is_stored(changed, rule):
    labels, plain = (
        nm.classify_spectra(image, STROKES, rule=rule).labels for image in (changed, IMAGE)
    )
    assert np.mean(labels == plain) > 0.999


@pytest.mark.parametrize("bands", [1, 2, 5, 13])
def test_any_number_of_bands(rng, bands):
    means = rng.permuted(np.tile([[10.0], [20], [30], [40]], bands), axis=0)
    image = means[SMALL.labels - 1] + rng.normal(size=(*STROKES.shape, bands))
    result = nm.classify_spectra(image, STROKES)
    np.testing.assert_allclose(result.signatures.means, means, atol=0.5)
    assert right(nm.classify_spectra(image, result.signatures, axes="yxc").labels) > 0.99
    assert result.signatures.table().groupby("id")["weight"].sum().tolist() == pytest.approx(
        [1] * 4
    )


def test_bands_are_matched_by_name():
    result = nm.classify_spectra(SMALL.scan, STROKES)
    turned = replace(SMALL.scan, data=IMAGE[..., ::-1], channel_names=("red", "green", "blue"))
    np.testing.assert_array_equal(
        nm.classify_spectra(turned, result.signatures).labels, result.labels
    )


@pytest.mark.parametrize("axes", ["tyxc", "zyxc"])
def test_strokes_on_one_plane_label_the_stack(axes):
    strokes = np.zeros((3, *STROKES.shape), np.uint8)
    strokes[2] = STROKES
    labels = nm.classify_spectra(np.stack([IMAGE] * 3), strokes, axes=axes).labels
    assert right(labels[0]) > 0.99


def test_one_pixel_strokes():
    strokes = np.zeros_like(STROKES)
    for label in range(1, 5):
        places = np.argwhere(label == STROKES)
        strokes[tuple(places[len(places) // 2])] = label
    assert right(nm.classify_spectra(IMAGE, strokes).labels) > 0.98


def test_hot_pixels_and_slips_of_the_brush_teach_nothing():
    image, strokes = IMAGE.copy(), STROKES.copy()
    image[tuple(np.argwhere(STROKES == 4)[0])] = 65535
    strokes[:4, :4] = 3
    clean, spoilt = (
        nm.classify_spectra(*p).signatures for p in ((IMAGE, STROKES), (image, strokes))
    )
    np.testing.assert_allclose(spoilt.deviations, clean.deviations, rtol=0.05)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("how", ["mask", "padding", "nan"])
def test_what_is_left_out_gets_no_material_and_does_not_bleed(how, rule):
    extra = ((0, 0), (0, 30))
    fill = {"mask": 9000, "padding": 0, "nan": np.nan}[how]
    image = np.pad(IMAGE.astype(float), (*extra, (0, 0)), constant_values=fill)
    strokes = np.pad(STROKES, extra)
    strokes[:6, -6:] = 3
    mask = np.pad(np.ones_like(STROKES), extra) if how == "mask" else None
    labels = nm.classify_spectra(image, strokes, mask=mask, rule=rule).labels
    plain = nm.classify_spectra(IMAGE, STROKES, rule=rule).labels
    np.testing.assert_array_equal(labels, np.pad(plain, extra))


def test_black_water_at_the_edge_is_not_padding():
    image = IMAGE.clip(820) - 820
    assert not nm.segment(image).labels.all()
    result = nm.classify_spectra(image, STROKES)
    assert right(result.labels) > 0.99
    assert right(nm.classify_spectra(image, result.signatures).labels) > 0.99


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"references": STROKES == 1}, "1 painted label"),
        ({"references": 0 * STROKES}, "0 painted labels"),
        ({"references": STROKES / 2}, "hold 0.5"),
        ({"references": -STROKES.astype(int)}, "hold -4"),
        ({"references": STROKES[1:]}, r"\(127, 128\).*\(128, 128\)"),
        ({"mask": SMALL.labels != 2}, "Label 2 is painted only outside"),
        ({"image": np.ones_like(IMAGE)}, "constant"),
        ({"window": 4}, "odd"),
        ({"rule": "nearest"}, "rule='nearest'"),
        ({"names": {9: "Cloud"}}, "no class 9"),
        ({"colours": {1: "red"}}, "#rrggbb"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(ValueError, match=message):
        nm.classify_spectra(**{"image": IMAGE, "references": STROKES} | changes)


def test_signatures_for_other_bands_are_refused():
    signatures = nm.classify_spectra(IMAGE, STROKES).signatures
    with pytest.raises(ValueError, match="3 channels, but the image has 2"):
        nm.classify_spectra(IMAGE[..., :2], signatures, axes="yxc")


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("unpainted", [1, 2, 3, 4])
def test_a_material_that_was_not_painted_is_uncertain(rule, unpainted):
    result = nm.classify_spectra(IMAGE, STROKES * (unpainted != STROKES), rule=rule)
    inner = ndimage.morphological_gradient(SMALL.labels, 5) == 0
    assert np.median(result.uncertainty[inner & (SMALL.labels == unpainted)]) > 0.8
    assert np.median(result.uncertainty[inner & (SMALL.labels != unpainted)]) < 0.2
