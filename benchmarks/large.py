"""Scans larger than memory: does the cost of a voxel, or of a first look, grow with the scan?

    python benchmarks/large.py whole [--gib 4] [--chunks 64,256,256] [--side 1024]
    python benchmarks/large.py first-plane [--gib 100]
    python benchmarks/large.py stepping

Each compares two cases in one run, in a temporary folder that is removed afterwards. `whole` needs
about 2.5 times its size free there. It runs on Linux and macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

GIB = 2**30
MEANS, NOISE = np.array([1000, 2000, 3000], np.int16), 400
STORED_PLANES = 16


def classes(z, side):
    """One plane of a volume of winding blobs, as class indices."""
    y, x = np.ogrid[:side, :side]
    field = np.sin(y / 23 + z / 31).astype("f4") * np.cos(x / 29 - z / 37).astype("f4")
    return (field > -0.25).astype(np.uint8) + (field > 0.25)


def make_volume(path, depth, side, chunks):
    """Noise is cut from a pool at random places, which is far quicker than drawing it all."""
    rng = np.random.default_rng(0)
    pool = rng.normal(0, NOISE, 8 * side**2).astype(np.int16)
    array = zarr.create_array(path, shape=(depth, side, side), chunks=chunks, dtype="uint16")
    for start in range(0, depth, chunks[0]):
        slab = np.empty((min(chunks[0], depth - start), side, side), np.uint16)
        for z, plane in enumerate(slab, start):
            noise = pool[rng.integers(7 * side**2) :][: side**2].reshape(side, side)
            plane[:] = (MEANS[classes(z, side)] + noise).clip(0)
        array[start : start + len(slab)] = slab


def run(*command):
    """Wall and CPU seconds, and peak memory in GiB, of a process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / GIB
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def whole(folder, options):
    """Segment a volume and a tenth of it to OME-Zarr, from the command line."""
    side, rows = options.side, []
    depth = round((options.gib or 4) * GIB / (2 * side**2))
    print("GiB     wall s   CPU s   ns a voxel (wall, CPU)   peak GiB   right")
    for planes in (2, round(depth / 10), depth):  # the first only fills numba's cache
        with tempfile.TemporaryDirectory(dir=folder) as own:
            source, output = Path(own, "in.zarr"), Path(own, "out.zarr")
            # A child's peak starts from its parent's, so the parent must stay small.
            chunks = ",".join(map(str, options.chunks))
            run(
                __file__,
                "make",
                "--planes",
                planes,
                "--side",
                side,
                "--chunks",
                chunks,
                "--in",
                own,
            )
            wall, cpu, peak = run("-m", "napari_mixtures", "segment", source, "-o", output)
            labels = zarr.open_array(output / "labels/classes/0", mode="r")
            right = np.mean(labels[planes - 1] == classes(planes - 1, side) + 1)
        voxels = planes * side**2
        if planes > 2:
            rows.append(np.array([1e9 * wall / voxels, 1e9 * cpu / voxels, peak]))
            each = f"{rows[-1][0]:12.1f} {rows[-1][1]:8.1f}"
            print(
                f"{2 * voxels / GIB:<5.2f} {wall:8.1f} {cpu:7.1f} {each} {peak:14.2f} {right:8.1%}"
            )
    print(
        "A tenth over the whole: wall {:.2f}, CPU {:.2f}, memory {:.2f}".format(*rows[0] / rows[1])
    )


def first_plane(folder, options):
    """Open, fit and show one plane of a 1 GiB scan, and of a huge one with the same planes."""
    import napari_mixtures as nm

    side, paths = options.side, {}
    make_volume(folder / "planes.zarr", STORED_PLANES, side, (1, side, side))
    for gib in (1, options.gib or 100):
        # Every chunk is a real file, and a link to one of a few, so that it takes no space.
        path = paths[gib] = folder / f"{gib}.zarr"
        depth = round(gib * GIB / (2 * side**2))
        zarr.create_array(path, shape=(depth, side, side), chunks=(1, side, side), dtype="uint16")
        for z in range(depth):
            chunk = path / f"c/{z}/0/0"
            chunk.parent.mkdir(parents=True)
            chunk.hardlink_to(folder / f"planes.zarr/c/{z % STORED_PLANES}/0/0")
    seconds = {gib: [] for gib in paths}
    for _ in range(6):
        for gib, path in paths.items():
            start = np.array([time.perf_counter(), time.process_time()])
            nm.segment(nm.read(path)).labels[0].compute()
            seconds[gib].append((time.perf_counter(), time.process_time()) - start)
    print("GiB     wall s   CPU s   (median of 5, after one to warm up)")
    small, large = (np.median(times[1:], axis=0) for times in seconds.values())
    for gib, (wall, cpu) in zip(paths, (small, large), strict=True):
        print(f"{gib:<5g} {wall:8.2f} {cpu:7.2f}")
    print("Large over small: wall {:.2f}, CPU {:.2f}".format(*large / small))


def stepping(folder, options):
    """A plane of a lazy volume, on average, beside the same plane as a lazy 2-D image."""
    import napari_mixtures as nm

    side = options.side
    make_volume(folder / "volume.zarr", STORED_PLANES, side, (1, side, side))
    scan = nm.read(folder / "volume.zarr")
    volume = nm.segment(scan)
    flats = [nm.segment(scan.data[z], volume.model).labels for z in range(STORED_PLANES)]
    planes = [volume.labels[z] for z in range(STORED_PLANES)]
    seconds = []
    for _ in range(3):
        for arrays in (flats, planes):
            start = time.process_time()
            for array in arrays:
                array.compute()
            seconds.append((time.process_time() - start) / STORED_PLANES)
    flat, deep = np.reshape(seconds, (-1, 2)).min(axis=0)
    print(f"CPU s a plane: {flat:.3f} alone, {deep:.3f} in a volume, ratio {deep / flat:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", choices=["whole", "first-plane", "stepping", "make"])
    parser.add_argument("--gib", type=float, help="the larger size")
    parser.add_argument("--side", type=int, default=1024, help="of a plane")
    parser.add_argument(
        "--chunks", type=lambda s: tuple(map(int, s.split(","))), default="64,256,256"
    )
    parser.add_argument("--planes", type=int, help="for make, which only writes a volume")
    parser.add_argument("--in", dest="folder", type=Path, help="where to work")
    options = parser.parse_args()
    if options.benchmark == "make":
        make_volume(options.folder / "in.zarr", options.planes, options.side, options.chunks)
        return
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        benchmarks = {"whole": whole, "first-plane": first_plane, "stepping": stepping}
        benchmarks[options.benchmark](Path(folder), options)


if __name__ == "__main__":
    main()
