import dask.array as da
import numpy as np
import pytest
import zarr

from napari_mixtures.engine import tiles
from napari_mixtures.engine.waves import boxes, waves, whole


def pixels(regions):
    return sum(np.prod([side.stop - side.start for side in box]) for box in regions)


@pytest.mark.parametrize("seed", range(20))
def test_waves_cover_every_block_once_and_stay_small(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, (4, 300, 3000, 3000))
    chunk = rng.integers(1, (2, 70, 600, 600))
    regions = boxes(whole(shape), (1, 16, 512, 512))
    groups = waves(regions, chunk, 2**26)
    assert sorted(index for group in groups for index in group) == list(range(len(regions)))
    assert max(pixels(regions[index] for index in group) for group in groups) <= 80 * 2**20


def test_no_two_waves_share_a_chunk_that_holds_whole_blocks():
    regions = boxes(whole((1, 192, 2048, 2048)), (1, 16, 512, 512))
    groups = waves(regions, (1, 64, 256, 256), 2**26)
    chunks = [
        {(z.start // 64, y.start, x.start) for _, z, y, x in np.take(regions, group, 0)}
        for group in groups
    ]
    assert sum(map(len, chunks)) == 3 * 4 * 4
    assert {len(group) for group in groups} == {12}  # of at most 16 blocks


def test_scattered_patches_make_one_wave_unless_parts_are_wanted():
    patches = boxes(whole((1, 512, 1024, 1024)), (1, 4, 32, 32))[::1024]
    assert len(waves(patches, (1, 32, 256, 256), 2**26)) == 1
    assert len(waves(patches, (1, 32, 256, 256), 2**26, parts=8)) == 8
    assert waves([], (1, 1, 1, 1), 2**26) == []


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda lazy: lazy[1:, ::2].T + 1, True),
        (lambda lazy: da.stack([lazy, lazy]), True),
        (lambda lazy: da.concatenate([lazy, lazy], axis=1), True),
        (lambda lazy: da.broadcast_to(lazy, (2, 8, 8))[:, None], True),
        (lambda lazy: lazy.reshape(1, 8, 8).squeeze(0), True),
        (lambda lazy: lazy.rechunk((8, 1)), False),
        (lambda lazy: lazy - lazy.mean(), False),
        (lambda lazy: lazy.cumsum(0), False),
        (lambda lazy: lazy.persist(), False),
        (lambda lazy: da.from_array(lazy.compute(), 4), False),
    ],
)
def test_an_array_is_local_if_each_block_comes_from_one_stored_chunk(make, expected):
    array = make(da.from_array(zarr.ones((8, 8), chunks=(4, 4)), 4, name="any"))
    assert tiles._is_local([tiles.NamedArray(array, "tzyx"[-array.ndim :])]) == expected
