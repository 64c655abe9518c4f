"""Objects, beside scikit-image's label, watershed and regionprops_table on the same mask.

    python benchmarks/objects.py [ROW ...] [--objects N] [--image FILE]

Times are of the CPU over all threads, but `cores` uses the clock and `button` both. `--image`
replaces the simulated nuclei of those two with a grey image. `memory` needs Linux.
"""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from scipy import ndimage
from scipy.stats import special_ortho_group
from skimage import feature, filters, io, measure, segmentation

import napari_mixtures as nm
from napari_mixtures.samples.markers import marker_field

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


def speed(arguments):
    count = arguments.objects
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


def least_times(runs, turns=7):
    """The runs' least times on the clock, and of the CPU. A first turn compiles the kernels."""
    seconds = np.empty((1 + turns, len(runs), 2))
    for turn, index in np.ndindex(seconds.shape[:2]):
        start = time.perf_counter(), time.process_time()
        runs[index]()
        seconds[turn, index] = np.subtract((time.perf_counter(), time.process_time()), start)
    return seconds[1:].min(axis=0)


def field_of_nuclei(path):
    if path:
        return io.imread(path)
    return nuclei(np.random.default_rng(0), (700, 1100), 13, cover=0.1)[0]


def threshold_and_watershed(image, size):
    """Li's threshold and a watershed on the distance, given the objects' typical `size`."""
    blurred = ndimage.gaussian_filter(image.astype(float), 1)
    mask = ndimage.binary_fill_holes(blurred > filters.threshold_li(blurred))
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), 1)
    apart = round(0.45 * size**0.5)
    peaks = feature.peak_local_max(depth, apart, exclude_border=False, labels=mask.astype(int))
    seeds = np.zeros(mask.shape, int)
    seeds[tuple(peaks.T)] = 1 + np.arange(len(peaks))
    objects = segmentation.watershed(-depth, seeds, mask=mask)
    return objects * (np.bincount(objects.ravel()) >= size / 4)[objects]


def button(arguments):
    """From an image to numbered nuclei with nothing typed in. Neither makes a table."""
    image = field_of_nuclei(arguments.image)
    result = nm.segment(image, classes="auto")
    size = nm.find_objects(result).decisions["size"].value
    runs = {
        "Li and a watershed": lambda: threshold_and_watershed(image, size),
        "ours": lambda: nm.find_objects(nm.segment(image, classes="auto")).labels,
        "ours, segment": lambda: nm.segment(image, classes="auto").labels,
        "ours, find_objects": lambda: nm.find_objects(result).labels,
        "and its table": lambda: nm.find_objects(result).table,
    }
    seconds = least_times(list(runs.values()))
    for name, taken in zip(runs, seconds, strict=True):
        line = "{:20} {:.3f} s, CPU {:.3f} s; ratios {:.2f} and {:.2f}"
        print(line.format(name, *taken, *taken / seconds[0]))


def cores(arguments):
    """What all cores gain over one thread, on 4 megapixels."""
    field = field_of_nuclei(arguments.image)
    image = np.pad(field, [(0, 2048)] * 2, "symmetric")[:2048, :2048].copy()
    result = nm.segment(image, classes="auto")
    runs = {
        "segment": lambda: nm.segment(image).labels,
        "find_objects": lambda: nm.find_objects(result).table,
    }
    for name, run in runs.items():
        alone, together = least_times([partial(on_one_thread, run), run], turns=5)[:, 0]
        print(
            f"{name:20} {alone:.3f} s, on all cores {together:.3f} s, gain {alone / together:.2f}"
        )


def on_one_thread(run):
    with dask.config.set(num_workers=1):
        run()


def later_steps(_):
    """The steps that follow `find_objects`, on a megapixel of cells and ten frames of it."""
    image = np.tile(marker_field(np.random.default_rng(0), 0.5, 4)[0], (1, 3, 3))
    found = nm.find_objects(nm.segment(image[0], classes=2))
    frames = np.stack([np.roll(found.labels, 2 * frame, 1) for frame in range(10)])
    film = nm.find_objects(frames, axes="tyx", numbered=True)
    runs = {
        "find_cells": lambda: nm.find_cells(found, image[2]),
        "find_spots": lambda: nm.find_spots(image[2]),
        "classify_objects": lambda: nm.classify_objects(found, "intensity_mean"),
        "track": lambda: nm.track(film),
    }
    for name, taken in zip(runs, least_times([*runs.values()], 3)[:, 1], strict=True):
        print(f"{name:20} {taken:.2f} s for {len(found.table)} cells")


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
    functions = accuracy, speed, button, cores, later_steps, memory
    rows = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(rows))
    parser.add_argument("--objects", type=int, default=100_000)
    parser.add_argument("--image")
    arguments = parser.parse_args()
    for row in arguments.rows or rows:
        rows[row](arguments)
