import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import napari_mixtures as nm
from napari_mixtures.mixture.goodness import quantile_edges

BANDS = np.repeat([1, 2, 3], 40)[:, None] * np.ones(120, int)
QUICK = {"families": ["gamma", "rayleigh"], "components": [1, 2]}


def tissues(seed=0):
    return np.random.default_rng(seed).gamma(8, np.array([0, 1, 4, 14.0])[BANDS])


def test_the_winner_is_the_model_that_made_the_image():
    result = nm.compare(tissues(), components=range(1, 6))
    assert result.winner == ("gamma", 3)
    assert len(result.table) == 30
    speckle = np.random.default_rng(0).rayleigh(3, (150, 150))
    assert nm.compare(speckle, components=[1, 2, 3]).winner == ("rayleigh", 1)


def test_repeated_pixels_fool_bic_but_not_the_winner():
    image = np.random.default_rng(0).normal(size=(64, 64)).repeat(4, axis=0).repeat(4, axis=1)
    result = nm.compare(image, families="gaussian", components=range(1, 6))
    assert result.table.set_index("components")["bic"].idxmin() > 1
    assert result.winner.components == 1


def test_each_region_is_scored_as_it_would_be_under_a_mask():
    image, labels = tissues(), BANDS.copy()
    labels[:3, :3], labels[-10:] = 9, 0
    result = nm.compare(image, regions=labels, **QUICK)
    assert (result.by, result.skipped, result.winner) == ("region", (9,), ("gamma", 1))
    for label, rows in result.table.groupby("region"):
        alone = nm.compare(image, mask=labels == label, **QUICK).table
        pd.testing.assert_frame_equal(rows.drop(columns="region").reset_index(drop=True), alone)


def test_a_mask_narrows_the_regions_of_every_frame():
    loop = np.stack([tissues(0), tissues(1)])
    mask = np.zeros(loop.shape, bool)
    mask[1, :60] = True
    table = nm.compare(loop, axes="tyx", regions=BANDS, mask=mask, **QUICK).table
    assert dict(zip(table["region"], table["pixels"], strict=True)) == {1: 4800, 2: 2400}


@pytest.mark.parametrize("axes", ["tyx", "zyx"])
def test_welch_across_frames_agrees_with_scipy(axes):
    loop = np.stack([tissues(seed)[:40] for seed in range(8)])
    result = nm.compare(loop, axes=axes, frames=4, **QUICK)
    table = result.table.query("components == 1")
    assert table["frame"].unique().tolist() == [1, 3, 5, 7]
    first, second = (table["ks"][table["family"] == name] for name in QUICK["families"])
    theirs, ours = stats.ttest_ind(first, second, equal_var=False), result.welch("ks").iloc[0]
    assert (ours["t"], ours["p"]) == pytest.approx((theirs.statistic, theirs.pvalue))
    assert ours["t"] < 0
    tests = result.welch("ks").sort_values("p")
    assert tests["p_holm"].iloc[0] == pytest.approx(len(tests) * tests["p"].min())  # Bonferroni's
    assert len(tests) > 1 and tests["p_holm"].is_monotonic_increasing
    assert nm.compare(loop, axes=axes, frames="all", **QUICK).table["frame"].nunique() == 8


def test_padding_and_copied_channels_are_left_out():
    framed = np.pad(tissues(), 30)
    table = nm.compare(np.dstack([framed] * 3), **QUICK).table
    pd.testing.assert_frame_equal(table, nm.compare(tissues(), **QUICK).table)


def test_negative_values_leave_only_the_families_that_suit_them():
    table = nm.compare(tissues() - 20, components=1).table
    assert table["family"].tolist() == ["gaussian", "student_t"]


def test_a_huge_lazy_image_is_only_sampled():
    huge = da.random.default_rng(0).rayleigh(2, (2000, 512, 512), chunks=(1, 512, 512))
    result = nm.compare(huge, axes="tyx", padding=None, **QUICK)
    assert result.winner == ("rayleigh", 1)
    assert 0.05 < result.maps().kl[1000].mean().compute() < 0.2


@pytest.mark.parametrize("count", [1, 3])
def test_lazy_maps_have_the_same_bits_as_eager_ones(count):
    image = np.pad(np.tile(tissues()[::3], (1, 5)), 10)
    eager, lazy = (
        nm.compare(array, families="gamma", components=count).maps()
        for array in (image, da.from_array(image, (17, 200)))
    )
    assert isinstance(lazy.kl, da.Array)
    np.testing.assert_array_equal(eager, da.compute(*lazy))
    assert not eager.kl[:10].any()


@pytest.mark.parametrize("family", ["rayleigh", "gamma"])
def test_maps_agree_with_a_fit_by_scipy_in_each_window(family):
    image = tissues()
    result = nm.compare(image, families=family, components=1)
    edges, maps = np.r_[0, quantile_edges(result.samples[0], 30), np.inf], result.maps()
    kind = getattr(stats, family)
    for y, x in [(20, 50), (60, 30), (100, 90)]:
        window = image[y - 5 : y + 6, x - 5 : x + 6].ravel()
        seen = np.histogram(window, edges)[0] / window.size
        cdf = kind(*kind.fit(window, floc=0)).cdf(edges)
        assert maps.kl[y, x] == pytest.approx(stats.entropy(seen, np.diff(cdf)), abs=0.02)
        assert maps.ks[y, x] == pytest.approx(np.abs(seen.cumsum() - cdf[1:]).max(), abs=0.04)


def test_maps_show_a_patch_that_no_component_describes_and_not_the_edges():
    image = tissues()
    image[50:70, 50:70] = np.random.default_rng(1).normal(32, 1, (20, 20))
    kl = nm.compare(image, families="gamma", components=3).maps().kl
    assert kl[55:65, 55:65].min() > 3 * kl[38:42].mean()
    assert kl[38:42].mean() < 0.2


def test_csv_reads_back(tmp_path):
    result = nm.compare(tissues(), **QUICK)
    result.to_csv(tmp_path / "models.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "models.csv"), result.table)


def test_progress_rises_to_one():
    seen = []
    nm.compare(tissues(), regions=BANDS, progress=seen.append, **QUICK)
    assert seen == sorted(seen)
    assert seen[-1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (tissues(), {"families": "weibull"}, "weibull"),
        (tissues(), {"families": []}, "empty"),
        (tissues(), {"components": [0, 1]}, "components=0"),
        (tissues(), {"frames": 3}, "several frames"),
        (tissues(), {"frames": 3, "regions": BANDS}, "not both"),
        (tissues(), {"regions": BANDS / 2}, "integer labels"),
        (tissues(), {"regions": BANDS[1:]}, "shape"),
        (tissues(), {"regions": BANDS * 0}, "no pixel"),
        (tissues(), {"channel": 1}, "channel=1"),
        (tissues() - 20, {"families": "gamma"}, "positive"),
        (tissues()[:5, :5], {}, "100 pixels"),
        (np.ones((20, 20)), {}, "constant"),
        (np.dstack([tissues(seed) for seed in range(3)]), {}, "channel=0"),
    ],
)
def test_bad_input_is_explained(image, options, message):
    with pytest.raises(ValueError, match=message):
        nm.compare(image, **options)


def test_welch_needs_groups():
    with pytest.raises(ValueError, match="regions= or frames="):
        nm.compare(tissues(), **QUICK).welch()
