from numba.core import caching

from napari_mixtures.engine.jit import kernel


def test_a_kernel_runs_where_no_folder_can_hold_a_cache(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert kernel(lambda x: 2 * x)(3) == 6
