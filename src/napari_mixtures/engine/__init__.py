"""Run functions over arrays of any size: tiling, sampling, compiled kernels and dask graphs."""
