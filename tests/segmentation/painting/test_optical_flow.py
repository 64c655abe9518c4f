"""`reach="near"` through frames and slices."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.segmentation.painting.near import coarse_labels
from napari_mixtures.segmentation.painting.near.optical_flow import nearest_unpainted

FRAMES = 21
Y, X = np.indices((96, 192))


def moving():
    """A dark, speckled disc that crosses the picture beside a still one just like it."""
    centres = 35 + 5 * np.arange(FRAMES)
    disc = np.array([np.hypot(Y - 32, X - at) < 16 for at in centres])
    still = np.hypot(Y - 76, X - 96) < 14
    speckle = np.random.default_rng(0).gamma(6, 1 / 6, disc.shape)
    return (np.where(disc | still, 50, 120) * speckle).astype(np.float32), disc


def painted(disc, frames):
    strokes = np.zeros(disc.shape, np.uint8)
    for t in frames:
        away = ndimage.distance_transform_edt(~disc[t])
        strokes[t] = 2 * ndimage.binary_erosion(disc[t], iterations=10) + ((away > 8) & (away < 11))
    return strokes


def worst_dice(labels, disc):
    found = labels == 2
    return (2 * (found & disc).sum((1, 2)) / (found.sum((1, 2)) + disc.sum((1, 2)))).min()


@pytest.mark.parametrize(
    ("axes", "frames"), [("tyx", [0]), ("tyx", [12]), ("tyx", [0, 20]), ("zyx", [0, 10, 20])]
)
def test_strokes_follow_what_moves(axes, frames):
    image, disc = moving()
    options = {"axes": axes, "scribbles": painted(disc, frames), "reach": "near"}
    result = nm.segment(image, **options)
    assert worst_dice(result.labels, disc) > 0.85
    lazy = nm.segment(da.from_array(image, (4, 50, 70)), **options)
    assert np.array_equal(lazy.posteriors.compute(), result.posteriors)


def test_frames_beyond_those_followed_borrow_from_the_last(monkeypatch):
    monkeypatch.setattr(coarse_labels, "TUNING", coarse_labels.CoarseLabelTuning(max_propagated=6))
    image, disc = moving()
    image[7:], disc[7:] = image[6], disc[6]
    labels = nm.segment(image, axes="tyx", scribbles=painted(disc, [0]), reach="near").labels
    assert worst_dice(labels, disc) > 0.85


def test_the_frames_to_follow_are_those_nearest_to_strokes():
    assert nearest_unpainted([0, 500], range(10**9), 6) == [1, 2, 498, 499, 501, 502]
