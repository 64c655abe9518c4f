"""Time a refit and relabel of a 512 x 512 image, beside ilastik's recipe in the same run.

That recipe is a forest of 100 trees, on all cores, on scikit-image's multiscale features. Times are
the least of several runs, on the clock.
"""

import time
from functools import partial

import numpy as np
from skimage import data, draw, feature, morphology
from sklearn.ensemble import RandomForestClassifier

import napari_mixtures as nm
from napari_mixtures.data.progress import silent
from napari_mixtures.samples.ivus import pullback
from napari_mixtures.segmentation.painting.live import LiveSegmenter

ROUNDS = 9
REACHES = ("everywhere", "near")


def painted(*classes):
    """Strokes of 512 x 512 pixels, from a list of lines (y, x, y, x) for each class."""
    strokes = np.zeros((512, 512), np.uint8)
    for label, lines in enumerate(classes, 1):
        for line in lines:
            strokes[draw.line(*line)] = label
    return morphology.dilation(strokes, np.ones((3, 3)))


def cases():
    """Yield each case's name, image, strokes and mask."""
    sky, coat = [(40, 300, 60, 480), (350, 340, 480, 480)], [(180, 120, 420, 40)]
    yield "Grey", data.camera(), painted(sky, coat), None
    pale = [(270, 160, 470, 205), (60, 485, 330, 470)]
    stained = [(40, 60, 235, 150), (300, 75, 480, 135)]
    yield "RGB", data.immunohistochemistry(), painted(pale, stained), None
    frame = pullback(frames=1, size=512)
    truth = frame.anatomy[0]
    cross = painted([(255, 0, 255, 511), (0, 255, 511, 255)])
    inner = sum(k * morphology.erosion(truth == k, morphology.disk(5)) for k in (1, 2, 3))
    yield "IVUS", np.asarray(frame.scan.data[0]), (cross * inner).astype(np.uint8), truth > 0


def features_of(image):
    colour = -1 if image.ndim == 3 else None
    return feature.multiscale_basic_features(image, sigma_min=1, sigma_max=16, channel_axis=colour)


def forest(image, strokes, mask, features=None):
    features = features_of(image) if features is None else features
    trees = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    trees.fit(features[strokes > 0], strokes[strokes > 0])
    return trees.predict(features.reshape(strokes.size, -1) if mask is None else features[mask])


def from_scratch(image, strokes, mask, reach):
    return nm.segment(image, scribbles=strokes, mask=mask, reach=reach).labels


def with_cached_features(live, strokes, reach):
    return live.segment(strokes, None, silent, reach=reach).labels


def seconds(calls):
    """Each call's shortest time. The calls alternate, so changes in load affect all alike."""
    times = np.empty((ROUNDS, len(calls)))
    for row in times:
        for i, call in enumerate(calls):
            start = time.perf_counter()
            call()
            row[i] = time.perf_counter() - start
    return times.min(axis=0)


print("| Image | Method | From scratch | Times faster | Features kept | Times faster |")
print("| --- " * 6 + "|")
for name, image, strokes, mask in cases():
    given = image, strokes, mask
    calls = [partial(forest, *given), partial(forest, *given, features_of(image))]
    for reach in REACHES:
        live = LiveSegmenter(nm.Scan(image), mask)
        calls += [
            partial(from_scratch, *given, reach),
            partial(with_cached_features, live, strokes, reach),
        ]
    peer, *ours = 1e3 * seconds(calls).reshape(-1, 2)
    print(f"| {name} | Random forest | {peer[0]:.0f} ms | | {peer[1]:.0f} ms | |")
    for reach, times in zip(REACHES, ours, strict=True):
        cells = (
            f"{ms:.0f} ms | {ratio:.1f}" for ms, ratio in zip(times, peer / times, strict=True)
        )
        print(f'| {name} | `"{reach}"` |', " | ".join(cells), "|")
