"""Running functions over arrays of any size: tiles, samples and kernels. All dask internals."""
