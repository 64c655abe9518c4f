"""Small changes to an image, and artefacts in it, must not change its classes."""

import dask.array as da
import numpy as np
import pytest
from phantoms import agreement, dice, disc, noisy, nuclei, regions, speckled
from scipy import ndimage
from skimage import data

import napari_mixtures as nm
from napari_mixtures.prepare import survey

TRUTH = regions((160, 160), size=8)
IMAGE = noisy(TRUTH)
PICTURES = {
    "coins": data.coins,
    "camera": data.camera,
    "stain": lambda: data.immunohistochemistry()[::2, ::2],
    "nuclei": lambda: nuclei(haze=30)[0],
    "speckle": lambda: speckled(TRUTH, grain=1),
}


def class_fractions(labels):
    return np.bincount(labels.ravel(), minlength=4) / labels.size


@pytest.mark.parametrize("name", PICTURES)
def test_a_seed_a_flip_or_a_crop_changes_neither_class_sizes_nor_count(name):
    image = PICTURES[name]()
    variants = [(image, 0), (image, 1), (image[::-1, ::-1], 0), (image[3:, 2:], 0)]
    counts, fractions = set(), []
    for variant, seed in variants:
        result = nm.segment(variant, classes="auto", seed=seed)
        counts.add(len(result.classes))
        if len(result.classes) != 3:  # With three, it is already the default fit.
            result = nm.segment(variant, seed=seed)
        fractions.append(class_fractions(result.labels))
    assert np.ptp(fractions, axis=0).max() < 0.02
    assert len(counts) == 1


@pytest.mark.parametrize("name", PICTURES)
def test_enlarging_by_repetition_gives_nearly_the_same_labels(name):
    image = PICTURES[name]()
    labels = nm.segment(image).labels
    enlarged, expected = (array.repeat(2, 0).repeat(2, 1) for array in (image, labels))
    assert agreement(nm.segment(enlarged).labels, expected) > 0.93


@pytest.mark.parametrize("options", [{}, {"family": "student_t"}, {"smoothing": 0}])
def test_no_tail_takes_values_beyond_the_next_class(rng, options):
    truth = 1 + (regions((160, 160), 5) == 5)
    image = np.where(
        truth == 1, 20 + 3 * rng.standard_t(1.5, truth.shape), noisy(truth, (0, 60), 3)
    )
    model = nm.fit(image.clip(0, 400), classes=2, **options)
    ramp = np.tile(np.linspace(0, 400, 200), (8, 1))
    labels = nm.segment(ramp, model, smoothing=0, illumination=False).labels
    assert (np.diff(labels.astype(int)) >= 0).all()
    assert (labels[0, 0], labels[0, -1]) == (1, 2)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("classes", [2, 3])
def test_specks_of_debris_join_the_brightest_class(rng, classes, channels):
    truth = regions((160, 160), classes, size=8)
    specks = ndimage.binary_dilation(rng.random(truth.shape) < 4e-4, iterations=2)
    planes = [noisy(truth, seed=seed) + 2000 * specks for seed in range(channels)]
    result = nm.segment(np.dstack(planes), axes="yxc", classes=classes)
    assert agreement(result.labels, np.where(specks, classes, truth)) > 0.97
    assert (result.labels[specks] == classes).mean() > 0.95


def test_zeros_in_a_mask_join_the_darkest_class(rng):
    blurred = ndimage.gaussian_filter(noisy(TRUTH, (150, 190, 230), 0), 1.5)
    image = rng.normal(blurred, 6) * (rng.random(TRUTH.shape) > 0.01)
    labels = nm.segment(image, mask=np.ones(TRUTH.shape)).labels
    assert agreement(labels[image > 0], TRUTH[image > 0]) > 0.93


@pytest.mark.parametrize("seed", range(3))
def test_a_disc_in_a_few_of_many_lazy_frames_is_found(rng, seed):
    frames = rng.standard_normal((200, 128, 128), np.float32)
    inside = np.zeros(frames.shape, bool)
    inside[rng.choice(200, 2, replace=False)] = disc(128, 9)
    lazy = da.from_array(frames + 20 * inside, (10, -1, -1))
    result = nm.segment(lazy, axes="tyx", classes=2, seed=seed)
    frame = int(inside.any(axis=(1, 2)).argmax())
    assert dice(result.labels[frame].compute() == 2, inside[frame]) > 0.95
    assert "sampled" not in result.decisions


def test_a_scan_that_is_only_sampled_says_so_and_flags_a_frame_that_fits_badly(rng, monkeypatch):
    monkeypatch.setattr(survey, "TUNING", survey.SurveyTuning(quick_search_pixels=0))
    frames = rng.normal(np.arange(128) // 64 * 5, 1, (160, 128, 128)).astype(np.float32)
    seen = {region[0].start for region in nm.segment(da.asarray(frames), axes="tyx").survey.regions}
    missed = min(set(range(160)) - seen)
    frames[missed] += 60 * disc(128, 9)
    result = nm.segment(da.asarray(frames), axes="tyx", classes=2)
    assert result.decisions["sampled"].value
    assert nm.measure(result).query("poor_fit")["frame"].unique().tolist() == [missed]


@pytest.mark.parametrize("share", [0.001, 0.003, 0.01])
def test_a_few_bright_spots_make_two_classes(rng, share):
    spots = ndimage.binary_dilation(rng.random((256, 256)) < share / 13, iterations=2)
    result = nm.segment(rng.normal(100, 1, spots.shape) + 20 * spots, classes="auto")
    assert len(result.classes) == 2
    assert dice(result.labels == 2, spots) > 0.97


@pytest.mark.parametrize("slope", [0, 3])
def test_single_pixel_points_are_a_class_if_nothing_else_is(rng, slope):
    points = rng.random((256, 256)) < 0.002
    image = rng.normal(100 + np.linspace(0, slope, 256), 1, points.shape) + 20 * points
    assert dice(nm.segment(image, classes=2).labels == 2, points) > 0.97


@pytest.mark.parametrize("axes", ["tyx", "zyx"])
@pytest.mark.parametrize("value", [0, 255])
def test_a_blank_frame_changes_no_other(axes, value):
    cine = np.stack([noisy(TRUTH, (150, 180, 210), 8, seed) for seed in range(6)])
    cine[2] = value
    assert agreement(np.delete(nm.segment(cine, axes=axes).labels, 2, 0), TRUTH) > 0.97


@pytest.mark.parametrize("image", [IMAGE, nuclei()[0]], ids=["regions", "nuclei"])
def test_a_channel_of_noise_changes_nothing(image):
    both = np.stack([np.random.default_rng(9).normal(0, 500, image.shape), image])
    np.testing.assert_array_equal(nm.segment(both, axes="cyx").labels, nm.segment(image).labels)


def test_a_quarter_of_impulses_changes_next_to_nothing(rng):
    hit = np.where(rng.random(TRUTH.shape) < 0.25, rng.choice([0, 255], TRUTH.shape), IMAGE)
    assert agreement(nm.segment(hit.clip(0, 255)).labels, nm.segment(IMAGE).labels) > 0.97


@pytest.mark.parametrize("background", [0, 255])
def test_a_flat_background_of_many_objects_is_a_class(background):
    image, inside = nuclei(spread=0.1)
    labels = nm.segment(np.where(inside, image, background), classes=2).labels
    np.testing.assert_array_equal(labels, np.where(inside == (background == 0), 2, 1))


def test_faint_ramps_leave_the_labels_right():
    ramps = [IMAGE * np.linspace(1 - slope, 1 + slope, 160) for slope in np.arange(0, 0.31, 0.05)]
    assert min(agreement(nm.segment(image).labels, TRUTH) for image in ramps) > 0.96
