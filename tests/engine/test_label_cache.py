from collections import Counter
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import napari_mixtures as nm
from napari_mixtures.analysis.api import run_steps
from napari_mixtures.data.progress import silent
from napari_mixtures.engine.label_cache import cache_labels
from napari_mixtures.objects.cells import api as cells
from napari_mixtures.objects.cells import spots
from napari_mixtures.samples.markers import marker_field


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_lazy_recipe_grows_and_outlines_each_tile_once(tmp_path, monkeypatch, rng, on_disk):
    scan = nm.Scan(marker_field(rng, 0.5, 3)[0][:, :120, :120], "cyx")
    classes = {"classes": 2, "channels": [0]}
    recipe = nm.Recipe(classes=classes, objects={}, cells={"cytoplasm": 2}, spots={"channel": 2})
    eager, calls = nm.analyse(scan, recipe), Counter()

    def counted(function, *arguments):
        calls[function.__name__] += 1
        return function(*arguments)

    monkeypatch.setattr("napari_mixtures.analysis.api.IN_MEMORY", 0)
    monkeypatch.setattr("napari_mixtures.objects.api.SMALL_SCAN", 0)
    monkeypatch.setattr(cells, "grow_tile", partial(counted, cells.grow_tile))
    monkeypatch.setattr(spots, "_outline", partial(counted, spots._outline))
    stored = replace(scan, data=da.from_array(scan.data, (1, 70, 50)))
    lazy = run_steps(
        stored,
        recipe,
        nm.Annotations(),
        silent,
        cache=partial(cache_labels, tmp_path if on_disk else None),
    )
    for name in ("objects", "cells", "spots"):
        np.testing.assert_array_equal(lazy.results[name].labels, eager.results[name].labels)
        pd.testing.assert_frame_equal(lazy.tables[name], eager.tables[name], check_exact=True)
    assert calls == {"grow_tile": 1, "_outline": 1}
