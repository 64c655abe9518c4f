from operator import attrgetter

import dask.array as da
import numpy as np
import pytest
from phantoms import agreement, disc, noisy, regions, speckled
from skimage.transform import downscale_local_mean

import napari_mixtures as nm
from napari_mixtures.prepare import pyramid as pyramid_module

TRUTH = np.kron(regions((256, 256), size=22), np.ones((4, 4), int))
FIELD = disc(1024, 500)
LABELS = attrgetter("labels")
IMAGES = {
    "noise": lambda: noisy(TRUTH, (200, 300, 400), 20 * TRUTH),
    "speckle": lambda: speckled(TRUTH, grain=0.8),
    "b-mode": lambda: 100 + 30 * np.log(speckled(TRUTH)).clip(-3),
}


@pytest.mark.parametrize("name", IMAGES)
@pytest.mark.parametrize("stored", ["averaged", "subsampled", "none"])
def test_coarse_levels_agree_with_full_resolution(name, stored, monkeypatch):
    monkeypatch.setattr(pyramid_module, "HUGE_PLANE", 2**19)
    monkeypatch.setattr(pyramid_module, "COARSEST_SIDE", 128)
    image = (IMAGES[name]() * FIELD).astype(np.float32)
    shrink = downscale_local_mean if stored == "averaged" else lambda a, by: a[::by, ::by]
    coarser = (
        () if stored == "none" else tuple(da.from_array(shrink(image, by), 256) for by in (2, 4, 8))
    )
    result = nm.segment(nm.Scan(da.from_array(image, 256), levels=coarser))
    full, *others = da.compute(*result.pyramid(LABELS))
    assert [level.shape[0] for level in others] == [512, 256, 128]
    for by, level in zip((2, 4, 8), others, strict=True):
        centre = 0 if stored == "subsampled" else by // 2
        assert agreement(level, full[centre::by, centre::by]) > (0.95 if centre else 0.97)


def test_a_level_reads_only_its_own_chunks_in_view():
    image, reads = noisy(TRUTH), []

    def noted(level):
        def note(chunk, block_id):
            reads.append((level, *block_id))
            return chunk

        data = downscale_local_mean(image, 2**level)
        return da.from_array(data, 128).map_blocks(note, meta=data[:0, :0])

    result = nm.segment(nm.Scan(noted(0), levels=(noted(1), noted(2))), mask=FIELD)
    pyramid = result.pyramid(LABELS)
    reads.clear()
    assert agreement(pyramid[2].compute() > 0, FIELD[2::4, 2::4]) == 1
    assert sorted(reads) == [(2, 0, 0), (2, 0, 1), (2, 1, 0), (2, 1, 1)]


def test_other_results_have_pyramids_too():
    image = speckled(TRUTH).astype(np.float32)
    coarse = downscale_local_mean(image, 4)
    eager = nm.segment(nm.Scan(image, levels=(coarse,)))
    np.testing.assert_array_equal(eager.pyramid(LABELS)[1], eager.labels[::4, ::4])

    scan = nm.Scan(da.from_array(image, 512), levels=(da.from_array(coarse),))
    echo = np.array([12, 36, 108])[TRUTH[::4, ::4] - 1]
    filtered = nm.despeckle(scan).pyramid(attrgetter("filtered"))[1].compute()
    assert np.median(np.abs(filtered / echo - 1)) < np.median(np.abs(coarse / echo - 1)) / 2

    strokes = TRUTH * (np.indices(TRUTH.shape)[0] % 300 == 150)
    assert agreement(nm.segment(scan, scribbles=strokes).pyramid(LABELS)[1], TRUTH[::4, ::4]) > 0.95
