"""How often classes="auto" finds the true count. Prints the table in docs/compare.md.

python docs/scripts/class_count.py
"""

import time
from itertools import product

import numpy as np
import pandas as pd
from scipy import ndimage

import napari_mixtures as nm

COUNTS = range(2, 7)
SEEDS = {256: 3}


def field(rng, size, width):
    """A smooth random field, made small and enlarged."""
    step = max(int(width // 4), 1)
    small = ndimage.gaussian_filter(rng.normal(size=(size // step + 1,) * 2), width / step)
    return ndimage.zoom(small, step, order=1)[:size, :size]


def cells(rng, size, count, number):
    """Voronoi cells, which take the classes in turn."""
    seeds = np.ones((size, size), bool)
    at = tuple(rng.integers(size, size=(2, number)))
    seeds[at] = False
    classes = np.zeros((size, size), int)
    classes[at] = np.arange(number) % count
    return classes[tuple(ndimage.distance_transform_edt(seeds, None, False, True))]


def discs(rng, size, count):
    """A background, and a disc of 3% of the image for each other class."""
    y, x = np.ogrid[:size, :size]
    labels = np.zeros((size, size), int)
    for k, place in enumerate(rng.permutation(9)[: count - 1], 1):
        cy, cx = (np.array(divmod(place, 3)) + rng.uniform(0.35, 0.65, 2)) * size / 3
        labels[(y - cy) ** 2 + (x - cx) ** 2 < 0.03 * size**2 / np.pi] = k
    return labels


LAYOUTS = {
    "bands": lambda rng, size, count: np.tile(np.arange(size) * count // size, (size, 1)),
    "few cells": lambda rng, size, count: cells(rng, size, count, 3 * count),
    "cells of 25 px": lambda rng, size, count: cells(rng, size, count, (size // 25) ** 2),
    "blobs": lambda rng, size, count: np.argmax([field(rng, size, 10) for _ in range(count)], 0),
    "3% discs": discs,
}


def gaussian(rng, labels, gap, blur=0.0, unequal=False):
    """Neighbouring means are `gap` deviations apart."""
    spreads = rng.uniform(0.5, 1.5, labels.max() + 1)[labels] if unequal else 1
    clean = ndimage.gaussian_filter(gap * labels.astype(float), blur)
    return 100 + 5 * (clean + spreads * rng.normal(size=labels.shape))


def colour(rng, labels, gap):
    """Colours at random, at least `gap` deviations apart."""
    while True:
        means = rng.uniform(0, 2.5 * gap, (labels.max() + 1, 3))
        if np.sort(np.linalg.norm(means - means[:, None], axis=-1))[:, 1].min() >= gap:
            noisy = means[labels] + rng.normal(size=(*labels.shape, 3))
            return (50 + 12 * noisy).clip(0, 255).astype(np.uint8)


def speckle(rng, labels, grain=(0, 0)):
    """An envelope with classes 6 dB apart. `grain` is the point spread's deviation in pixels."""
    parts = [
        ndimage.gaussian_filter(rng.normal(size=labels.shape) * 2.0**labels, grain) for _ in "iq"
    ]
    return np.hypot(*parts)


def compressed(envelope):
    decibels = 20 * np.log10(envelope / np.quantile(envelope, 0.999))
    return (255 * (1 + decibels / 60)).clip(0, 255).astype(np.uint8)


NOISES = {
    "Gaussian, 6σ apart, blurred edges": lambda rng, labels: gaussian(rng, labels, 6, blur=1),
    "Gaussian, 4σ apart, unequal σ": lambda rng, labels: gaussian(rng, labels, 4, unequal=True),
    "Gaussian, 1.5σ apart": lambda rng, labels: gaussian(rng, labels, 1.5),
    "Colour, 3σ apart": lambda rng, labels: colour(rng, labels, 3),
    "White speckle": speckle,
    "White speckle, log": lambda rng, labels: compressed(speckle(rng, labels)),
    "Correlated speckle": lambda rng, labels: speckle(rng, labels, (1, 1.5)),
    "Correlated speckle, log": lambda rng, labels: compressed(speckle(rng, labels, (1, 1.5))),
}


def images(size, seeds):
    for (number, layout), count, seed in product(enumerate(LAYOUTS), COUNTS, seeds):
        rng = np.random.default_rng([size, number, count, seed])
        labels = rng.permutation(count)[LAYOUTS[layout](rng, size, count)]
        for noise, add in NOISES.items():
            yield {"noise": noise, "layout": layout, "count": count}, add(rng, labels)


def main():
    rows = []
    for size, seeds in SEEDS.items():
        for case, image in images(size, range(seeds)):
            start = time.process_time()
            found = len(nm.fit(image, classes="auto").classes)
            seconds = time.process_time() - start
            rows.append(case | {"size": size, "right": found == case["count"], "seconds": seconds})
    table = pd.DataFrame(rows)
    for by in ("noise", "layout"):
        print(table.pivot_table("right", by, "size", sort=False, margins=True).map("{:.0%}".format))
    print(table.groupby("size")["seconds"].agg(["count", "median", "max"]))


if __name__ == "__main__":
    main()
