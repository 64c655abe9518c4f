"""`scribbles=` on every kind of image."""

import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import zarr
from scipy import ndimage

import napari_mixtures as nm

REACHES = pytest.mark.parametrize("reach", ["everywhere", "near"])


def discs(shape=(96, 128), centres=((48, 32), (48, 96)), radius=18):
    y, x = np.indices(shape)
    return [np.hypot(y - cy, x - cx) < radius for cy, cx in centres]


def noisy(truth, rng, sigma=12):
    return (100 + 60 * truth + rng.normal(0, sigma, truth.shape)).astype(np.float32)


def strokes_on_left_disc(inside=2, outside=1):
    strokes = np.zeros((96, 128), np.uint32)
    strokes[47:50, 18:46] = inside
    strokes[8:11, 10:120] = strokes[10:90, 63:65] = outside
    return strokes


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.fixture
def image(rng):
    left, right = discs()
    return noisy(left | right, rng)


def test_reach_decides_whether_a_look_alike_is_found(image):
    left, right = discs()
    strokes = strokes_on_left_disc()
    assert dice(nm.segment(image, scribbles=strokes).labels == 2, left | right) > 0.92
    assert dice(nm.segment(image, scribbles=strokes, reach="near").labels == 2, left) > 0.98


@REACHES
@pytest.mark.parametrize("ids", [(2, 7), (70_000, 3)])
def test_ids_are_kept_and_painted_pixels_keep_their_label(image, reach, ids):
    strokes = strokes_on_left_disc(*ids)
    strokes[90, 5] = ids[0]  # against all the evidence
    result = nm.segment(image, scribbles=strokes, reach=reach)
    assert np.unique(result.labels).tolist() == result.model.ids.tolist() == sorted(ids)
    assert np.array_equal(result.labels[strokes > 0], strokes[strokes > 0])
    assert np.allclose(result.posteriors.sum(axis=0), 1, atol=1e-5)


@REACHES
def test_one_pixel_strokes(rng, reach):
    (disc,) = discs(centres=[(48, 64)], radius=25)
    strokes = np.zeros(disc.shape, np.uint8)
    strokes[48, 64], strokes[10, 12] = 2, 1
    labels = nm.segment(noisy(disc, rng), scribbles=strokes, reach=reach).labels
    assert dice(labels == 2, disc) > 0.88


def test_texture_alone_tells_classes_apart(rng):
    rough = np.indices((96, 128))[1] >= 64
    strokes = np.zeros(rough.shape, np.uint8)
    strokes[10:86, 30:33], strokes[10:86, 95:98] = 1, 2
    labels = nm.segment(rng.normal(100, 5 + 15 * rough), scribbles=strokes).labels
    assert dice(labels == 2, rough) > 0.93


@REACHES
def test_units_do_not_matter(image, reach):
    options = {"scribbles": strokes_on_left_disc(), "reach": reach}
    expected = nm.segment(image, **options).labels
    for gain, offset in [(1e-12, 0), (1e12, 0), (1, 1e6), (1, -500)]:
        changed = nm.segment(image.astype(float) * gain + offset, **options).labels
        assert np.mean(changed == expected) > 0.998, (gain, offset)


@REACHES
@pytest.mark.parametrize("spacing", [(1, 1, 1), (4, 1, 1)])
def test_strokes_on_one_slice_label_a_volume(rng, reach, spacing):
    z, y, x = np.indices((40 // spacing[0], 56, 56))
    ball = np.sqrt((z * spacing[0] - 20) ** 2 + (y - 28) ** 2 + (x - 28) ** 2) < 15
    strokes = np.zeros(ball.shape, np.uint8)
    strokes[len(z) // 2, 28, 16:41] = 2
    strokes[len(z) // 2, 4, 4:52] = strokes[len(z) // 2, 4:52, 48] = 1
    labels = nm.segment(noisy(ball, rng), spacing=spacing, scribbles=strokes, reach=reach).labels
    assert dice(labels == 2, ball) > 0.85


@REACHES
def test_strokes_on_one_frame_follow_a_moving_disc(rng, reach):
    truth = np.array([discs(centres=[(48, 32 + 2 * t)])[0] for t in range(4)])
    strokes = np.zeros(truth.shape, np.uint8)
    strokes[0] = strokes_on_left_disc()
    labels = nm.segment(noisy(truth, rng), axes="tyx", scribbles=strokes, reach=reach).labels
    assert min(dice(frame == 2, disc) for frame, disc in zip(labels, truth, strict=True)) > 0.9


@REACHES
def test_classes_on_different_frames_and_strokes_without_time(image, reach):
    frames, strokes = np.array([image] * 3), strokes_on_left_disc()
    apart = np.zeros(frames.shape, np.uint8)
    apart[0], apart[2] = strokes * (strokes == 1), strokes * (strokes == 2)
    for given in (apart, strokes):
        labels = nm.segment(frames, axes="tyx", scribbles=given, reach=reach).labels
        assert (labels[:, 48, 32] == 2).all()
        assert (labels[:, 85, 10] == 1).all()
    assert (labels[:, strokes > 0] == strokes[strokes > 0]).all()


@REACHES
@pytest.mark.parametrize(
    ("axes", "shape", "chunks"),
    [
        ("yxc", (600, 40, 3), (130, 33, 2)),
        ("zyx", (12, 16, 530), (2, 9, 200)),
        ("xty", (40, 3, 50), (9, 2, 50)),
        ("yx", (1, 90), (1, 17)),
    ],
)
@pytest.mark.parametrize("holes", [False, True])
def test_lazy_equals_eager_bit_for_bit(rng, reach, axes, shape, chunks, holes):
    image = rng.normal(size=shape).cumsum(axis=axes.index("x")).astype(np.float32)
    grid = tuple(size for size, axis in zip(shape, axes, strict=True) if axis != "c")
    strokes = np.zeros(grid, np.uint8)
    strokes.flat[rng.choice(strokes.size, 30)] = rng.integers(1, 4, 30)
    if holes:
        image.flat[:2] = np.nan
    options = {"axes": axes, "scribbles": strokes, "reach": reach}
    eager = nm.segment(image, **options)
    lazy = nm.segment(da.from_array(image, chunks), **options)
    assert np.array_equal(pickle.loads(pickle.dumps(lazy.posteriors)).compute(), eager.posteriors)


@REACHES
def test_left_out_pixels_take_no_class(image, reach):
    strokes, mask = strokes_on_left_disc(), np.ones(image.shape, bool)
    mask[:, 100:104] = False  # beyond it lies an island without a stroke
    image[40:60, 20:24] = np.nan
    result = nm.segment(image, scribbles=strokes, mask=mask, reach=reach)
    kept = mask & np.isfinite(image)
    assert np.array_equal(result.labels > 0, kept)
    assert dice(result.labels[:, :64] == 2, (discs()[0] & kept)[:, :64]) > 0.9


@REACHES
def test_a_stroke_overrides_padding(rng, reach):
    (field,) = discs(centres=[(48, 64)], radius=46)
    (disc,) = discs(centres=[(48, 64)], radius=15)
    image, strokes = noisy(disc, rng) * field, np.zeros(disc.shape, np.uint8)
    strokes[48, 55:75], strokes[16, 50:80] = 2, 1
    assert np.array_equal(nm.segment(image, scribbles=strokes, reach=reach).labels > 0, field)
    strokes[3, 2:20] = 3
    labels = nm.segment(image, scribbles=strokes, reach=reach).labels
    assert labels.all()
    assert labels[10, 5] == 3


def test_strokes_on_several_images_train_one_model_that_saves(rng, image, tmp_path):
    strokes, truth = strokes_on_left_disc(), np.any(discs(), axis=0)
    painted = [strokes * (strokes == 1), None, strokes * (strokes == 2)]
    model = nm.fit([image, noisy(truth, rng), noisy(truth, rng)], scribbles=painted)
    model.save(tmp_path / "painted.json")
    other = noisy(truth.T, rng)
    result = nm.segment(other, nm.load_model(tmp_path / "painted.json"))
    assert dice(result.labels == 2, truth.T) > 0.92
    assert np.array_equal(result.posteriors, nm.segment(other, model).posteriors)
    assert np.allclose(model.means.ravel(), [100, 160], atol=4)


class Counting(zarr.storage.MemoryStore):
    reads = 0

    async def get(self, key, *args, **keywords):
        self.reads += 1
        return await super().get(key, *args, **keywords)


@REACHES
def test_huge_zarr_strokes_are_read_only_where_painted(image, reach):
    shape, store = (30, 4096, 4096), Counting()
    strokes = zarr.zeros(shape, chunks=(1, 512, 512), dtype="u1", store=store)
    strokes[7, :96, :128] = strokes_on_left_disc()
    stack = zarr.full(shape, 100, chunks=(1, 1024, 1024), dtype="f4")
    stack[7, :96, :128] = image
    stack[:, :1024:8, :1024:8] = 90
    mask = np.ones(shape[1:], bool)
    store.reads = 0
    result = nm.segment(stack, axes="tyx", scribbles=strokes, mask=mask, reach=reach)
    assert dice(result.labels[7, :96, :64].compute() == 2, discs()[0][:, :64]) > 0.9
    assert store.reads == 1


def test_changing_the_strokes_afterwards_changes_nothing(image):
    strokes = strokes_on_left_disc()
    result = nm.segment(da.from_array(image), scribbles=strokes)
    before = result.labels.compute()
    strokes[:] = 9
    assert np.array_equal(result.labels.compute(), before)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gaussian"},
        {"family": "gamma"},
        {"family": "nakagami", "reach": "near"},
        {"method": "viterbi"},
        {"spatial": "contextual"},
        {"classes": 2, "smoothing": 3},
    ],
)
def test_options_that_agree_with_the_strokes(image, options):
    strokes = strokes_on_left_disc()
    strokes[90, 5] = 2
    result = nm.segment(image, scribbles=strokes, **options)
    assert result.model.family == options.get("family", "student_t")
    assert dice(result.labels[:, :64] == 2, discs()[0][:, :64]) > 0.9
    assert result.labels[90, 5] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": 3}, "classes=3 contradicts the strokes"),
        ({"method": "kmeans"}, "contradicts the strokes"),
        ({"reach": "far"}, "reach='far'"),
        ({"reach": "near", "smoothing": 0}, "contradicts smoothing=0"),
        ({"priors": [1, 2, 3]}, "2 positive numbers"),
        ({"scribbles": None, "reach": "near"}, "give scribbles too"),
        ({"scribbles": strokes_on_left_disc(4, 4)}, "only label 4"),
        ({"scribbles": strokes_on_left_disc(0, 0)}, "0 labels"),
        ({"scribbles": strokes_on_left_disc() / 2}, "hold 0.5"),
        ({"scribbles": np.ones((5, 6), int)}, r"\(5, 6\).*\(96, 128\)"),
        ({"mask": strokes_on_left_disc() != 2}, "Label 2 is painted only on pixels that are left"),
    ],
)
def test_what_is_refused(image, options, message):
    with pytest.raises(ValueError, match=message):
        nm.segment(image, **{"scribbles": strokes_on_left_disc()} | options)


@REACHES
def test_coarser_levels_of_a_pyramid_agree_with_the_finest(image, reach):
    finest = da.from_array(np.kron(image, np.ones((2, 2), np.float32)))
    strokes = np.kron(strokes_on_left_disc(), np.ones((2, 2), np.uint8))
    result = nm.segment(
        nm.Scan(finest, levels=(da.from_array(image),)), scribbles=strokes, reach=reach
    )
    fine, coarse = da.compute(*result.pyramid(lambda level: level.labels))
    assert dice(coarse == 2, fine[::2, ::2] == 2) > 0.9


def test_near_on_a_plane_too_large_to_read_whole(image, monkeypatch):
    monkeypatch.setattr(
        "napari_mixtures.segmentation.painting.near.coarse_image.MAX_READ_PIXELS", 40_000
    )
    wide = np.pad(image, [(0, 0), (1200, 500)], constant_values=100)
    strokes = np.pad(strokes_on_left_disc(), [(0, 0), (1200, 500)])
    labels = nm.segment(wide, scribbles=strokes, reach="near", padding=None).labels
    assert dice(labels == 2, np.pad(discs()[0], [(0, 0), (1200, 500)])) > 0.95


@REACHES
def test_strokes_under_uneven_light(image, reach):
    lit = image * np.linspace(0.6, 1.4, 128)
    result = nm.segment(lit, scribbles=strokes_on_left_disc(), reach=reach, illumination=True)
    assert dice(result.labels[:, :64] == 2, discs()[0][:, :64]) > 0.9


def test_a_structure_does_not_leak_to_the_rim_on_its_unpainted_side(rng):
    y, x = np.indices((200, 200))
    disc = np.hypot(y - 60, x - 100) < 30
    image = ndimage.gaussian_filter(rng.normal(100 - 12 * disc, 40), 1.5)
    strokes = np.zeros(disc.shape, np.uint8)
    strokes[100:103, 50:150], strokes[40:43, 85:115], strokes[40:80, 99:102] = 1, 2, 2
    assert dice(nm.segment(image, scribbles=strokes, reach="near").labels == 2, disc) > 0.7


@REACHES
def test_the_model_that_is_finished_later_is_that_of_fit(image, reach, tmp_path):
    strokes = np.zeros(image.shape, np.uint8)
    strokes[2:5], strokes[len(image) // 2] = 1, 2
    result = nm.segment(image, scribbles=strokes, reach=reach)
    named = result.with_classes(
        [replace(tissue, name=f"a{tissue.id}") for tissue in result.classes]
    )
    assert "model" not in vars(result) | vars(named)
    found, expected = pickle.loads(pickle.dumps(named)).model, nm.fit(image, scribbles=strokes)
    assert [tissue.name for tissue in found.classes] == ["a1", "a2"]
    assert (found.decisions, found.own_misfit) == (expected.decisions, expected.own_misfit)
    assert np.array_equal(*(nm.segment(2 * image, m).posteriors for m in (found, expected)))
