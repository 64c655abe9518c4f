import dask.array as da
import numpy as np
import pytest
from skimage import color, data
from slides import PUBLISHED, SHIFTED, densities, photographed, unit

import napari_mixtures as nm

TRUTH = densities()
SLIDE = photographed(TRUTH, SHIFTED["H&E"], 240)
SKIMAGE_UNIT = 6
"""scikit-image divides its logarithms by that of 1e-6, so its unit is 6 decades."""


def degrees(first, second):
    return np.degrees(np.arccos(np.clip((unit(first) * unit(second)).sum(-1), -1, 1)))


def test_three_vectors_give_scikit_images_densities():
    rgb = np.maximum(data.immunohistochemistry(), 1)
    ours = nm.separate_stains(rgb, color.rgb_from_hed, estimate=False).data
    lengths = np.linalg.norm(color.rgb_from_hed, axis=1)
    theirs = color.rgb2hed(rgb) * SKIMAGE_UNIT * lengths
    np.testing.assert_allclose(np.maximum(ours, 0), theirs, atol=1e-5)


@pytest.mark.parametrize("staining", PUBLISHED)
def test_the_published_vectors_give_scikit_images_densities(staining):
    rgb, vectors = np.maximum(data.immunohistochemistry(), 1), PUBLISHED[staining]
    inverse = np.linalg.inv([*vectors, np.cross(*vectors)])
    theirs = color.separate_stains(rgb, inverse)[..., :2] * SKIMAGE_UNIT
    ours = nm.separate_stains(rgb, staining, estimate=False).data
    np.testing.assert_allclose(np.maximum(ours, 0), theirs, atol=1e-5)


@pytest.mark.parametrize("staining", SHIFTED)
@pytest.mark.parametrize(
    ("white", "dtype"),
    [((235, 225, 210), np.uint8), (3900, np.uint16), (52000, ">u2"), (0.9, np.float32)],
)
def test_a_slides_own_vectors_and_white_give_its_densities(staining, white, dtype):
    found = nm.separate_stains(photographed(TRUTH, SHIFTED[staining], white, dtype=dtype), staining)
    matrix = found.metadata["stains"]
    assert found.data.dtype == np.float32
    assert found.channel_names == ("haematoxylin", "eosin" if staining == "H&E" else "DAB")
    assert degrees(matrix.vectors, SHIFTED[staining]).max() < 1
    np.testing.assert_allclose(matrix.white, white, rtol=0.005)
    assert np.abs(found.data - TRUTH).mean() < 0.015


@pytest.mark.parametrize(("white", "dtype"), [(255, np.uint8), (4095, np.uint16), (1, float)])
def test_without_glass_white_is_the_cameras_full_scale(white, dtype):
    truth = densities(glass=0)
    found = nm.separate_stains(photographed(truth, SHIFTED["H&E"], white, dtype=dtype))
    assert found.metadata["stains"].white == (white,) * 3
    assert np.abs(found.data - truth).mean() < 0.015


@pytest.mark.parametrize("staining", SHIFTED)
@pytest.mark.parametrize("absent", [0, 1])
def test_a_stain_that_is_absent_keeps_its_published_vector(staining, absent):
    truth = TRUTH * (np.arange(2) != absent)
    vectors = (SHIFTED if absent else PUBLISHED)[staining]
    found = nm.separate_stains(photographed(truth, vectors, 240), staining)
    np.testing.assert_allclose(
        found.metadata["stains"].vectors[absent], PUBLISHED[staining][absent]
    )
    assert np.abs(found.data - truth).mean() < 0.01


def test_the_vectors_change_smoothly_as_a_stain_fades():
    found = []
    for share in np.linspace(0, 1, 41):
        tissue = TRUTH[..., 1:] * (1 - share, share) + TRUTH * (1, 0)
        slide = photographed(tissue, SHIFTED["H&E"], 240)
        found.append(nm.separate_stains(slide).metadata["stains"].vectors)
    assert degrees(found[0], found[-1]).max() > 20
    assert degrees(found[1:], found[:-1]).max() < 7


def test_bare_glass_has_no_stain():
    for noise in (0, 2):
        found = nm.separate_stains(photographed(0 * TRUTH, SHIFTED["H&E"], 230, noise))
        assert found.metadata["stains"].estimated == (0, 0)
        assert np.abs(found.data.mean(axis=(0, 1))).max() < 0.003


def test_black_and_transparent_pixels_bear_on_no_estimate():
    rgba = np.dstack([SLIDE, np.full(SLIDE.shape[:2], 255, np.uint8)])
    rgba[:18], rgba[-10:] = (0, 255, 0, 0), (0, 0, 0, 255)
    found = nm.separate_stains(rgba)
    assert np.isnan(found.data[:18]).all()
    assert np.isfinite(found.data[18:]).all()
    assert np.abs(found.data - TRUTH)[18:-10].mean() < 0.015


def test_only_a_pixel_that_is_nodata_in_every_colour_is_missing():
    rgb = SLIDE.copy()
    rgb[0], rgb[1, :, 1] = 0, 0
    found = nm.separate_stains(nm.Scan(rgb, nodata=0))
    assert np.isnan(found.data).all(axis=(1, 2)).tolist() == [True] + [False] * 159
    assert np.isfinite(found.data[1:]).all()


def test_geometry_is_kept_and_channels_are_found_by_name():
    planes = np.moveaxis(SLIDE[..., ::-1], -1, 0)
    scan = nm.Scan(planes, "cyx", (0.25, 0.5), "µm", (3, 4), channel_names=("Blue", "Green", "Red"))
    found = nm.separate_stains(scan)
    assert (found.axes, found.spacing, found.unit) == ("cyx", (0.25, 0.5), "µm")
    assert found.origin == (3, 4)
    np.testing.assert_array_equal(np.moveaxis(found.data, 0, -1), nm.separate_stains(SLIDE).data)


def test_given_vectors_are_used_as_they_are():
    found = nm.separate_stains(SLIDE, 3 * SHIFTED["H&E"][::-1], names=["pink", "blue"], white=240)
    assert found.channel_names == ("pink", "blue")
    assert np.abs(found.data - TRUTH[..., ::-1]).mean() < 0.01
    assert not nm.separate_stains(SLIDE, color.rgb_from_hed).is_colour


def test_lazy_equals_eager_at_every_level():
    large = np.tile(SLIDE, (10, 8, 1))  # More than the sample holds.
    levels = (large, large[::4, ::4])
    eager = nm.separate_stains(nm.Scan(large, levels=levels[1:]))
    first, *rest = (da.from_array(level, (301, 257, 1)) for level in levels)
    lazy = nm.separate_stains(nm.Scan(first, levels=tuple(rest)))
    assert lazy.lazy
    np.testing.assert_array_equal(lazy.data, eager.data)
    np.testing.assert_array_equal(lazy.levels[0], eager.data[::4, ::4])


def test_a_whole_slide_is_only_sampled():
    read = []

    def tile(block_id=None):
        read.append(block_id)
        return SLIDE

    chunks = ((160,) * 400, (200,) * 400, (3,))
    found = nm.separate_stains(da.map_blocks(tile, chunks=chunks, meta=SLIDE[:0, :0, :0]))
    assert np.abs(found.data[16000:16160, 20000:20200].compute() - TRUTH).mean() < 0.015
    assert len(read) < 600


@pytest.mark.parametrize(
    ("image", "keywords", "message"),
    [
        (SLIDE[..., 0], {}, "is grey"),
        (SLIDE[..., [0, 0, 0]], {}, "all equal"),
        (SLIDE[..., :2], {"axes": "yxc"}, "has 2 channels"),
        (np.zeros((9, 9, 4), np.uint8), {}, "all are transparent"),
        (SLIDE, {"stains": "HE"}, "Use one of 'H&E', 'H-DAB'"),
        (SLIDE, {"stains": [[1, 2], [3, 4, 5]]}, "up to three vectors"),
        (SLIDE, {"stains": [[1, 2, 3], [2, 4, 6]]}, "cannot be separated"),
        (SLIDE, {"names": ["a", "a"]}, "a different name"),
        (SLIDE, {"white": 0}, "above 0"),
    ],
)
def test_bad_input_is_explained(image, keywords, message):
    with pytest.raises(ValueError, match=message):
        nm.separate_stains(image, **keywords)


def test_glass_does_not_turn_stained_cytoplasm_into_nuclei():
    stains = densities(glass=110)
    nuclei = stains[..., 0] > 0
    stains[..., 0] += 0.6 * stains[..., 1]  # The cytoplasm has a third of the nuclei's density.
    separated = nm.separate_stains(photographed(stains, SHIFTED["H&E"]), SHIFTED["H&E"])
    found = nm.segment(separated, classes="auto").labels == 2
    assert found.sum() == pytest.approx(nuclei.sum(), rel=0.25)


def test_nuclei_on_bare_glass_are_found():
    stains = densities() * [1, 0]
    separated = nm.separate_stains(photographed(stains, SHIFTED["H&E"]), SHIFTED["H&E"])
    assert len(nm.find_objects(nm.segment(separated, classes="auto")).table) == 12
