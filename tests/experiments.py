"""Small experiments for the tests of projects: bright discs on noise, with their true labels."""

import numpy as np
import tifffile

import napari_mixtures as nm

SIDE = 64
CENTRES = [(14, 14), (14, 48), (48, 14), (48, 48), (31, 31)]


def discs(count=3, seed=0, gain=1.0):
    """An image, and its labels: 1 for the background and 2 for the discs."""
    y, x = np.mgrid[:SIDE, :SIDE]
    inside = np.zeros((SIDE, SIDE), bool)
    for row, column in CENTRES[:count]:
        inside |= np.hypot(y - row, x - column) < 7
    noise = np.random.default_rng(seed).normal(0, 6, inside.shape)
    return (gain * (50 + 100 * inside + noise)).astype(np.uint16), (1 + inside).astype(np.uint8)


def strokes():
    """Strokes for `discs`: class 1 on the background, and class 2 on the first disc."""
    painted = np.zeros((SIDE, SIDE), np.uint8)
    painted[1:4, 4:60] = 1
    painted[11:18, 12:17] = 2
    return painted


def save(path, image, **keywords):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, image, **keywords)
    return path


def experiment(folder, counts=(2, 3, 4), painted=1):
    """A project whose images, a0, a1 and so on, have so many discs. The first are painted."""
    project = nm.Project(folder / "study.mixtures")
    for number, count in enumerate(counts):
        name = project.add(save(folder / "images" / f"a{number}.tif", discs(count, number)[0]))
        if number < painted:
            project.set_strokes(name, strokes())
    return project
