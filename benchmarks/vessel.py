"""Time `trace_vessel` beside reading the same frames, and watch its memory as a pullback grows.

The pullback is 512 x 512 frames in a compressed Zarr store. Times are the least of several runs,
both on the clock and in CPU time summed over all threads, which other work on the machine
disturbs less. Give a number of frames to make the long pullback another length than 5,000.
"""

import sys
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import zarr

import napari_mixtures as nm
from napari_mixtures.samples.ivus import beating_pullback

SHORT = 500
DISTINCT = 50
ROUNDS = 3


def stored(folder, frames, count):
    store = zarr.create_array(
        Path(folder, f"{count}.zarr"), shape=(count, 512, 512), chunks=(1, 512, 512), dtype="uint8"
    )
    for start in range(0, count, len(frames)):
        store[start : start + len(frames)] = frames[: count - start]
    return da.from_zarr(store)


def seconds(work):
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter(), time.process_time()
        work()
        times.append(np.subtract((time.perf_counter(), time.process_time()), start))
    return np.min(times, axis=0)


def peak_megabytes(pullback):
    process, sizes = psutil.Process(), []
    nm.trace_vessel(pullback, progress=lambda _: sizes.append(process.memory_info().rss))
    return max(sizes) / 2**20


def main(long):
    frames = beating_pullback(DISTINCT, 512).scan.data.compute()
    with tempfile.TemporaryDirectory() as folder:
        short = stored(folder, frames, SHORT)
        nm.trace_vessel(short[:3])
        reading = seconds(lambda: short.max(axis=(1, 2)).compute())
        print(f"{'':8}{'frames/s':>10}{'CPU ms a frame':>16}{'x reading':>11}")
        for name, (clock, cpu) in {
            "read": reading,
            "trace": seconds(lambda: nm.trace_vessel(short).table),
            "gate": seconds(lambda: nm.gate(short)),
        }.items():
            print(
                f"{name:8}{SHORT / clock:10.0f}{1000 * cpu / SHORT:16.1f}{cpu / reading[1]:11.1f}"
            )
        for count in (SHORT, long):
            pullback = short if count == SHORT else stored(folder, frames, count)
            print(f"Peak memory with {count:,} frames: {peak_megabytes(pullback):.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5000)
