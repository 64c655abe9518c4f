"""Counts that must be right with the defaults, and nothing typed in."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import napari_mixtures as nm


def count(mask, image=None, **options):
    return len(nm.find_objects(mask, image=image, shapes=False, **options).table)


def texture(rng, shape, grain):
    noise = ndimage.gaussian_filter(rng.normal(size=shape), grain)
    return noise / noise.std()


def nuclei(rng):
    """16 textured discs: four alone, three pairs and two chains of three."""
    y, x = np.mgrid[:180, :240]
    centres = [(25, 30), (25, 90), (25, 150), (25, 210)]
    centres += [(85 + 5 * i, left + 26 * i) for left in (25, 105, 185) for i in range(2)]
    centres += [(145 + 7 * (i % 2), left + 26 * i) for left in (30, 150) for i in range(3)]
    mask = np.any([np.hypot(y - row, x - column) < 16 for row, column in centres], axis=0)
    image = ndimage.gaussian_filter(mask * np.exp(0.15 * texture(rng, mask.shape, 2)), 1)
    return mask, rng.normal(image, 0.04)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("zoom", [1 / 3, 1, 3])
def test_the_count_does_not_depend_on_the_magnification(rng, zoom, order):
    mask, image = (ndimage.zoom(1.0 * array, zoom, order=order) for array in nuclei(rng))
    found = nm.find_objects(mask > 0.5, image=image, shapes=False)
    assert len(found.table) == count(mask > 0.5) == 16
    assert found.decisions["size"].value == pytest.approx(np.pi * (16 * zoom) ** 2, rel=0.15)


def test_dimming_and_inverting_change_no_object(rng):
    mask, image = nuclei(rng)
    expected = nm.find_objects(mask, image=image, shapes=False).labels
    for changed in (0.01 * image + 3, 100 - 50 * image):
        labels = nm.find_objects(mask, image=changed, shapes=False).labels
        assert np.mean(labels == expected) > 0.999


@pytest.mark.parametrize("among_small_ones", [False, True])
@pytest.mark.parametrize(("grain", "amplitude"), [(3, 0.5), (6, 0.4), (12, 0.3)])
def test_a_large_mottled_ellipse_stays_whole(rng, grain, amplitude, among_small_ones):
    y, x = np.mgrid[:120, :480]
    large = np.hypot((y - 60) / 40, (x % 120 - 60) / 52) < 1
    small = np.hypot(y % 30 - 15, x % 30 - 15) < 10
    mask = np.vstack([large, small, small]) if among_small_ones else large
    image = rng.normal(mask * np.exp(amplitude * texture(rng, mask.shape, grain)), 0.04)
    found = nm.find_objects(mask, image=image, shapes=False)
    assert len(found.table) == ndimage.label(mask)[1]
    if not among_small_ones:
        assert found.decisions["size"].value == pytest.approx(large.sum() / 4)


def test_a_count_does_not_depend_on_the_number_of_classes(rng):
    image = nuclei(rng)[1]
    assert [count(nm.segment(image, classes=classes)) for classes in (2, 3, 4)] == [16] * 3


def test_a_class_of_background_noise_adds_no_objects(rng):
    mask, image = nuclei(rng)
    noise = (texture(rng, mask.shape, 1) > 0.9) & ~ndimage.binary_dilation(mask, iterations=2)
    assert ndimage.label(noise)[1] > 300
    names = {1: "dark", 2: "dim", 3: "bright"}
    assert count(1 + noise + 2 * mask, image + 0.08 * noise, names=names) == 16


def test_a_few_giants_do_not_make_specks_of_the_rest(rng):
    y, x = np.mgrid[:90, :270]
    giants, small = np.hypot(y - 45, x % 90 - 45) < 40, np.hypot(y % 30 - 15, x % 30 - 15) < 10
    mask = np.vstack([giants, small])
    assert count(mask, rng.normal(mask, 0.05)) == 3 + 27


@pytest.mark.parametrize("with_image", [False, True])
@pytest.mark.parametrize("number", [4, 6, 12])
def test_a_ring_of_nuclei_keeps_its_middle_and_a_nucleolus_is_filled(rng, number, with_image):
    y, x = np.mgrid[-60:60, -60:60]
    radius, angles = 10.5 / np.sin(np.pi / number), 2 * np.pi * np.arange(number) / number
    distances = [np.hypot(y - radius * np.sin(a), x - radius * np.cos(a)) for a in angles]
    ring = np.min(distances, axis=0) < 12
    mask = ring & (distances[0] > 3)
    image = rng.normal(ndimage.gaussian_filter(1.0 * mask, 1), 0.05) if with_image else None
    found = nm.find_objects(mask, image=image, shapes=False)
    assert len(found.table) == number
    np.testing.assert_array_equal(found.labels > 0, ring)


def test_a_ragged_hole_and_its_island_belong_to_their_nucleus():
    y, x = np.mgrid[-25:25, -25:25]
    disc, cross = np.hypot(y, x) < 20, (abs(y * x) < 8) & (np.hypot(y, x) < 8)
    found = nm.find_objects(disc & ~(cross & (np.hypot(y, x) > 1)), shapes=False)
    np.testing.assert_array_equal(found.labels, disc)


def test_holes_and_gaps_are_told_apart_across_tiles(tiles):
    y, x = np.mgrid[-30:30, -30:70]
    ring = np.hypot(abs(y) - 9, abs(x) - 9) < 10
    hollow = np.hypot(y, x - 48)
    mask = ring | ((hollow < 12) & (hollow > 8))
    tiles(16)
    found = nm.find_objects(da.from_array(mask, 23), shapes=False)
    assert len(found.table) == 5
    np.testing.assert_array_equal(found.labels > 0, ring | (hollow < 12))


def test_the_lumen_within_a_ring_of_joined_nuclei_is_no_object():
    y, x = np.mgrid[:120, :300]
    nuclei = (np.hypot(y % 30 - 15, x % 30 - 15) < 9) & (x >= 120)
    distance = np.hypot(y - 60, x - 60)
    found = nm.find_objects(nuclei | (abs(distance - 35) < 5), shapes=False)
    assert not found.labels[distance < 30].any() and found.labels[nuclei].all()
