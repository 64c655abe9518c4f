import dask.array as da
import numpy as np
import pytest
import zarr

import napari_mixtures as nm
from napari_mixtures.data.scan import as_scan


def test_frames_that_are_renamed_as_slices_get_no_step():
    cine = nm.Scan(np.zeros((5, 8, 8)), "tyx", (0.5, 0.5), "mm")
    assert as_scan(cine, "zyx").spacing == (None, 0.5, 0.5)
    assert as_scan(cine, "zyx").pixel_size("zyx") is None


def test_a_voxel_is_its_affines_determinant_under_any_spacing():
    tilted = np.diag([0.5, 0.5, 2, 1])
    tilted[1, 2] = 0.7
    scan = nm.Scan(np.zeros((8, 8, 8)), "xyz", unit="mm", affine=tilted)
    assert scan.pixel_size("xyz") == pytest.approx(0.5)
    doubled = as_scan(scan, spacing=np.multiply(scan.spacing, 2))
    assert doubled.pixel_size("xyz") == pytest.approx(4)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((10**6, 10**6), "limit"), ((2 * 10**8, 8, 8), "limit"), ((10**5, 10**5), "blank")],
)
def test_an_absurd_or_vast_blank_image_is_refused_unread(shape, message):
    with pytest.raises(ValueError, match=message):
        nm.segment(zarr.zeros(shape, chunks=[min(n, 1000) for n in shape], dtype="uint8"))


def test_a_result_names_its_maps_and_computes_none_unasked(rng):
    result = nm.segment(da.from_array(rng.normal(size=(32, 32))))
    assert {"labels", "posteriors", "uncertainty"} <= set(result.maps)
    assert "uncertainty" not in vars(result)
    assert result.maps["uncertainty"] is result.uncertainty
    assert result.as_scan("posteriors").channel_names == ("Class 1", "Class 2", "Class 3")
    with pytest.raises(KeyError, match="There are labels"):
        result.maps["depth"]
