"""Objects, beside scikit-image's label, watershed and regionprops_table on the same mask.

    python benchmarks/objects.py [speed] [accuracy] [memory] [--objects N]

Times are of the CPU, over all threads. `memory` needs Linux.
"""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.array as da
import numpy as np
from scipy import ndimage
from scipy.stats import special_ortho_group
from skimage import feature, measure, segmentation

import napari_mixtures as nm

COLUMNS = (
    *("label", "area", "centroid", "bbox", "perimeter", "eccentricity", "orientation", "solidity"),
    *("axis_major_length", "axis_minor_length", "equivalent_diameter_area"),
    *("intensity_mean", "intensity_std", "intensity_min", "intensity_max"),
)
SCENES = {
    "Round, some touching": {"shape": (400, 400), "radius": 10},
    "Long, up to 5 to 1": {"shape": (400, 400), "radius": 10, "aspect": 5},
    "Sizes that differ fourfold": {"shape": (400, 400), "radius": 10, "spread": 0.35},
    "Confluent": {"shape": (200, 200), "radius": 10, "cover": 0.75, "aspect": 1.3},
    "3-D, slices 3 pixels apart": {"shape": (16, 110, 110), "radius": 8, "spacing": (3, 1, 1)},
}


def nuclei(rng, shape, radius, spacing=None, aspect=1.8, spread=0.15, cover=0.35, most=4000):
    """An image of textured ellipses that press on each other, and their numbers."""
    steps, n = np.array(spacing or (1,) * len(shape), float), len(shape)
    truth, level = np.zeros(shape, np.int32), np.ones(shape, np.float32)
    sizes, column = np.zeros(most + 1), (slice(None), *[None] * n)
    count, covered = 0, 0
    for _ in range(most):
        long = rng.uniform(1, aspect)
        axes = np.r_[long, np.ones(n - 1)] * radius * rng.lognormal(0, spread) / long ** (1 / n)
        centre = rng.uniform(0, shape * steps)
        ends = np.clip([(centre - axes[0]) / steps, (centre + axes[0]) / steps + 2], 0, shape)
        box = tuple(map(slice, *ends.astype(int)))
        turn = special_ortho_group.rvs(n, random_state=rng) / axes[:, None]
        distance = np.linalg.norm(
            np.tensordot(turn, np.mgrid[box] * steps[column] - centre[column], 1), axis=0
        )
        others, pressed = np.unique(truth[box][distance < 1], return_counts=True)
        size, pressed, others = np.sum(distance < 1), pressed[others > 0], others[others > 0]
        if size < 10 or pressed.sum() > 0.15 * size or (pressed > 0.15 * sizes[others]).any():
            continue
        count, covered = count + 1, covered + size - pressed.sum()
        sizes[count], won = size, distance < level[box]
        truth[box][won], level[box][won] = count, distance[won]
        if covered > cover * truth.size:
            break
    texture = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), radius / 6 / steps)
    light = np.r_[0, rng.lognormal(0, 0.2, count)].astype(np.float32)[truth]
    light *= (1 - 0.3 * level**4) * np.exp(0.12 * texture / texture.std())
    light = ndimage.gaussian_filter(light, 0.08 * radius / steps)
    return rng.poisson(100 * light + 15).astype(np.uint16), truth


def watershed(mask, radius, spacing=None):
    """scikit-image's usual recipe, which is told the objects' radius."""
    steps = np.array(spacing or (1,) * mask.ndim)
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask, steps), 1 / steps)
    near = np.ones(2 * np.round(0.8 * radius / steps).astype(int) + 1)
    peaks = feature.peak_local_max(depth, footprint=near, exclude_border=False)
    seeds = np.zeros(mask.shape, bool)
    seeds[tuple(peaks.T)] = True
    return segmentation.watershed(-depth, measure.label(seeds), mask=mask)


def f1(labels, truth, least):
    """Of the objects with `least` pixels or more. A match shares over half of the pair's union."""
    sizes, true_sizes = np.bincount(labels.ravel()), np.bincount(truth.ravel())
    both = (labels > 0) & (truth > 0) & (sizes >= least)[labels]
    (ours, true), shared = np.unique([labels[both], truth[both]], axis=1, return_counts=True)
    matches = np.sum(3 * shared > sizes[ours] + true_sizes[true])
    return 2 * matches / (np.sum(sizes[1:] >= least) + np.count_nonzero(true_sizes[1:]))


def accuracy(_):
    for name, scene in SCENES.items():
        scores, spacing = [], scene.get("spacing")
        for seed in range(4):
            image, truth = nuclei(np.random.default_rng(seed), **scene)
            result = nm.segment(image, classes=2, spacing=spacing)
            ours = nm.find_objects(result, 2, min_size=0, shapes=False).labels
            least = np.median(np.bincount(truth.ravel())[1:]) / 4
            theirs = watershed(ours > 0, scene["radius"], spacing)
            scores.append([f1(labels, truth, least) for labels in (ours, theirs)])
        print("{:28} F1 {:.2f}, watershed {:.2f}".format(name, *np.mean(scores, axis=0)))


def speed(count):
    side = round(np.sqrt(count * np.pi * 6**2 / 0.3))
    image, truth = nuclei(np.random.default_rng(0), (side, side), 6, cover=0.3, most=5 * count)
    mask = truth > 0
    nm.find_objects(mask[:99, :99], 1, image[:99, :99], split=True)  # Compiles the kernels.
    runs = {
        "scikit-image": lambda: measure.regionprops_table(watershed(mask, 6), image, COLUMNS)[
            "area"
        ],
        "ours": lambda: nm.find_objects(mask, 1, image, fill_holes=False, min_size=0).table,
        "ours, shapes=False": lambda: (
            nm.find_objects(mask, 1, image, fill_holes=False, min_size=0, shapes=False).table
        ),
    }
    seconds = []
    for name, run in runs.items():
        start, found = time.process_time(), run()
        seconds.append(time.process_time() - start)
        ratio = seconds[-1] / seconds[0]
        print(
            f"{name:20} {len(found):,} of {truth.max():,}: {seconds[-1]:.0f} s, ratio {ratio:.2f}"
        )


def peak_memory(repeats):
    image, truth = nuclei(np.random.default_rng(0), (1024, 1024), 25)
    mask, image = (
        da.tile(da.from_array(array), (repeats, repeats)) for array in (truth > 0, image)
    )
    found = nm.find_objects(mask, 1, image, fill_holes=False, min_size=0, shapes=False)
    # `ru_maxrss` would start from the parent's peak.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return len(found.table), int(peak[1]) / 1024


def memory(_):
    for repeats in (4, 10):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            count, megabytes = pool.submit(peak_memory, repeats).result()
        print(f"{repeats**2} lazy megapixels, {count:,} objects: {megabytes:.0f} MB at the peak")


if __name__ == "__main__":
    rows = {function.__name__: function for function in (accuracy, speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(rows))
    parser.add_argument("--objects", type=int, default=100_000)
    arguments = parser.parse_args()
    for row in arguments.rows or rows:
        rows[row](arguments.objects)
