"""Axes, spacing and chunks."""

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import agreement, disc, noisy, regions, speckled

import napari_mixtures as nm
from napari_mixtures.mixture.families import FAMILIES
from napari_mixtures.prepare import source, survey
from napari_mixtures.segmentation import result as results

OUTPUTS = ("labels", "posteriors", "uncertainty", "detail")


def assert_same(lazy, eager):
    for name in OUTPUTS:
        assert isinstance(getattr(lazy, name), da.Array)
        assert isinstance(getattr(eager, name), np.ndarray)
        np.testing.assert_array_equal(getattr(lazy, name).compute(), getattr(eager, name))


@st.composite
def cases(draw):
    axes = "".join(
        draw(st.permutations("yx" + draw(st.sampled_from(["", "z", "t", "c", "zc", "tzc"]))))
    )
    sizes = {
        a: draw(st.integers(*{"t": (1, 3), "c": (1, 3), "z": (1, 5)}.get(a, (7, 45)))) for a in axes
    }
    family = draw(
        st.sampled_from(
            ["auto", *(n for n, f in FAMILIES.items() if f.multivariate or "c" not in axes)]
        )
    )
    options = draw(
        st.sampled_from(
            [
                {},
                {"smoothing": 0},
                {"smoothing": 3},
                {"method": "viterbi"},
                {"spatial": "contextual"},
            ]
        )
    )
    truth = regions(
        tuple(sizes.values()),
        seed=draw(st.integers(0, 99)),
        size=[9 if a in "tc" else 3 for a in axes],
    )
    image = (
        speckled(truth).clip(0, 255).astype(draw(st.sampled_from(["u1", ">i2", "f2", "f4", "f8"])))
    )
    chunks = tuple(draw(st.integers(max(size // 4, 1), size)) for size in image.shape)
    return image, chunks, {"axes": axes, "family": family, **options}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(cases())
def test_properties_hold_for_any_layout(tmp_path_factory, case):
    image, chunks, options = case
    before = image.copy()
    eager = nm.segment(image, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "TILE_SIDE", 19)
        assert_same(nm.segment(da.from_array(image, chunks), **options), eager)
    np.testing.assert_array_equal(image, before)
    np.testing.assert_allclose(eager.posteriors.sum(axis=0), eager.labels > 0, atol=1e-5)
    assert np.isfinite([eager.detail, eager.uncertainty]).all()
    eager.model.save(path := tmp_path_factory.mktemp("models") / "model.json")
    again = nm.segment(image, nm.load_model(path), axes=options["axes"])
    np.testing.assert_array_equal(again.posteriors, eager.posteriors)


def test_padding_found_on_an_overview_is_refined_in_each_block(monkeypatch):
    monkeypatch.setattr(survey, "OVERVIEW_CELLS", 2**16)
    monkeypatch.setattr(survey, "OVERVIEW_PLANES", 4)
    field = np.stack([np.roll(disc(200, 90), t // 2, 1) for t in range(9)])
    image = noisy(regions(field.shape)).clip(1) * field * ~disc(200, 25)
    eager = nm.segment(image, axes="tyx")
    assert agreement(eager.labels > 0, field) > 0.9999
    monkeypatch.setattr(source, "TILE_SIDE", 70)
    assert_same(nm.segment(da.from_array(image, (2, 64, 90)), axes="tyx"), eager)


@pytest.mark.parametrize("shape", [(1, 1, 30, 40), (2, 5), (1, 50), (1, 3, 9, 9)])
def test_odd_shapes(shape, rng):
    image = rng.normal(size=shape)
    eager = nm.segment(image)
    assert eager.labels.shape == shape
    assert eager.labels.all()
    assert_same(nm.segment(da.from_array(image, 3)), eager)


def test_zarr_and_lazy_masks():
    image, mask = noisy(regions()), disc(96, 40)
    lazy = nm.segment(zarr.array(image, chunks=(40, 30)), mask=da.from_array(mask, 17))
    assert_same(lazy, nm.segment(image, mask=mask))
    np.testing.assert_array_equal(lazy.in_bulk().labels, lazy.labels)


def test_the_order_of_axes_does_not_matter():
    image = noisy(regions((12, 40, 50), size=5), noise=25)
    turned = nm.segment(image.transpose(2, 0, 1), axes="xzy", spacing=(1, 2, 1)).labels
    np.testing.assert_array_equal(
        turned.transpose(1, 2, 0), nm.segment(image, spacing=(2, 1, 1)).labels
    )


@pytest.mark.parametrize("options", [{"axes": "tyx"}, {"spacing": (30, 1, 1)}])
def test_frames_and_thick_slices_share_a_model_but_no_neighbours(options):
    truth = np.stack([regions(size=10, seed=t) for t in range(4)])
    truth[2] = 3
    image = noisy(truth, noise=30)
    result = nm.segment(image, **options)
    assert agreement(result.labels, truth) > 0.97
    np.testing.assert_allclose(
        result.posteriors[:, 1], nm.segment(image[1], result.model).posteriors, atol=1e-2
    )


@pytest.mark.parametrize("surround", ["mask", "padding", "nan"])
def test_a_small_specimen_in_a_large_image_is_fitted(surround):
    truth = np.zeros((2500, 2500), int)
    truth[1310:1390, 707:787] = regions((80, 80))
    image = np.full(truth.shape, np.nan if surround == "nan" else 0, np.float32)
    image[truth > 0] = noisy(truth[truth > 0])
    model = nm.fit(image, mask=truth > 0 if surround == "mask" else None)
    np.testing.assert_allclose(model.means[:, 0], [60, 120, 180], atol=3)


def test_posteriors_too_large_to_keep_are_computed_when_asked_for(monkeypatch):
    image = noisy(regions())
    kept = nm.segment(image)
    monkeypatch.setattr(results, "KEPT_BYTES", 0)
    later = nm.segment(image)
    for name in OUTPUTS:
        assert isinstance(getattr(later, name), np.ndarray)
        np.testing.assert_array_equal(getattr(later, name), getattr(kept, name))


def counted(shape, chunks, reads):
    """A lazy volume of noisy stripes that notes each chunk that is read."""

    def make(block_info):
        info = block_info[None]
        reads.append(info["chunk-location"])
        columns = np.arange(*info["array-location"][-1])
        rng = np.random.default_rng(info["chunk-location"])
        return rng.normal(60 * (1 + columns // 40 % 3), 20, info["chunk-shape"]).astype(np.float32)

    return da.map_blocks(
        make, chunks=da.core.normalize_chunks(chunks, shape), meta=np.empty((0, 0, 0), np.float32)
    )


def test_a_fit_reads_a_bounded_spread_of_chunks_and_a_plane_only_its_own():
    reads = []
    result = nm.segment(counted((5000, 256, 256), (1, 256, 256), reads))
    slices = np.array(reads)[:, 0]
    assert len(reads) <= 128
    assert np.histogram(slices, 4, (0, 5000))[0].all()
    reads.clear()
    da.compute(result.labels[700], result.uncertainty[700], result.posterior(2)[700])
    assert sorted(reads) == [(699, 0, 0), (700, 0, 0), (701, 0, 0)]


def test_progress_rises_to_1_and_can_cancel():
    image, seen = noisy(regions((600, 600))), []
    nm.segment(image, progress=seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == 1

    def cancel(done):
        if done > 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        nm.segment(image, progress=cancel)
