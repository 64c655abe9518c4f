import numpy as np
import pandas as pd
import pytest
from components import find_components
from scipy import ndimage, special
from scipy.spatial.transform import Rotation
from skimage.measure import regionprops_table

import napari_mixtures as nm
from napari_mixtures.objects import properties

SHARED = ("axis_major_length", "axis_minor_length", "equivalent_diameter_area", "solidity", "bbox")
INTENSITIES = ("intensity_mean", "intensity_min", "intensity_max")


def blobs(rng, shape):
    return ndimage.gaussian_filter(rng.normal(size=shape), 2) > 0.03


@pytest.mark.filterwarnings("ignore:Failed to get convex hull")
@pytest.mark.parametrize(
    ("axes", "spacing", "more"),
    [
        ("yx", (0.5, 0.5), ("perimeter", "eccentricity", "orientation")),
        ("xy", (0.5, 2), ("eccentricity", "orientation")),
        ("xyz", (0.5, 0.7, 3), ()),
    ],
)
def test_columns_are_scikit_images_across_tiles(rng, tiles, axes, spacing, more):
    tiles(9)
    shape = (40, 50) if len(axes) == 2 else (16, 20, 12)
    image = rng.random((*shape, 2))
    scan = nm.Scan(image, axes + "c", spacing, "µm")
    found = find_components(blobs(rng, shape), 1, scan)
    wanted = (*SHARED, *INTENSITIES, *more)
    expected = pd.DataFrame(regionprops_table(found.labels, image, wanted, spacing=spacing))
    ours = found.table.rename(columns=lambda name: name.removesuffix("_µm"))
    solid = np.isfinite(expected["solidity"])  # It has no hull for a flat object in a volume.
    assert solid.sum() > 1
    np.testing.assert_allclose(ours.loc[solid, expected.columns], expected[solid], atol=1e-6)
    assert ours["solidity"].between(0, 1).all()
    sums = ndimage.sum_labels(image[..., 1], found.labels, ours["id"])
    np.testing.assert_allclose(ours["intensity_sum-1"], sums)
    inner = found.labels.copy()
    inner[(slice(1, -1),) * len(shape)] = 0
    assert ours["touches_border"].tolist() == np.isin(ours["id"], inner).tolist()
    assert {"axis_major_length_µm", "solidity", "bbox-0"} <= set(found.table)


def test_outlines_have_the_same_length_whatever_the_pixels():
    y, x = np.mgrid[-30:30, -30:30]
    disc = np.hypot(y, x) < 25
    square, oblong = (
        find_components(disc, spacing=(1, step)).table["perimeter"].item() for step in (1, 1 + 1e-9)
    )
    assert oblong == pytest.approx(square, rel=0.01)
    assert find_components(disc[::2], spacing=(2, 1)).table["perimeter"].item() == pytest.approx(
        square, rel=0.08
    )
    box = np.pad(np.ones((20, 40, 40), bool), 1)
    surface = find_components(box, spacing=(2, 1, 1), unit="mm").table["surface_area_mm2"].item()
    assert surface == pytest.approx(6 * 40**2, rel=0.03)


@pytest.mark.parametrize("tilt", [0, 0.6])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 0.5, 0.5), (3, 1, 1), (0.7, 1, 2.5)])
def test_the_surface_of_an_ellipsoid_is_within_three_percent(spacing, tilt):
    radii = np.array([10.0, 15, 20])
    grid = np.stack(np.meshgrid(*(np.arange(-22.3, 23, s) for s in spacing), indexing="ij"), -1)
    mask = np.linalg.norm(grid @ Rotation.from_rotvec([tilt] * 3).as_matrix() / radii, axis=-1) < 1
    exact = 4 * np.pi * radii.prod() * special.elliprg(*radii**-2)
    surface = find_components(mask, spacing=spacing).table["surface_area"].item()
    assert surface == pytest.approx(exact, rel=0.03)


def test_missing_values_and_the_posterior(rng):
    image = np.array([[1, np.nan, 3, 0, -9]])
    scan = nm.Scan(image, "yx", nodata=-9)
    sure = {2: [[0.5, 0.6, 0, 0, 0.2]], 3: [[0, 0, 1, 0, 0.7]]}
    table = find_components([[2, 2, 3, 1, 3]], [2, 3], scan, posteriors=sure).table
    columns = ["intensity_min", "intensity_max", "intensity_sum", "posterior_mean", "class_id"]
    np.testing.assert_allclose(table[columns], [[1, 3, 4, 0.7, 2], [np.nan, np.nan, 0, 0.9, 3]])


def test_a_huge_object_has_all_but_its_shape(monkeypatch):
    monkeypatch.setattr(properties, "LARGEST_BOX", 8)
    labels = np.zeros((5, 9), int)
    labels[:3, :3] = labels[:2, 5:7] = 1
    table = find_components(labels).table
    assert table["pixels"].tolist() == [9, 4]
    assert table["solidity"].isna().tolist() == [True, False]
    assert "solidity" not in find_components(labels, shapes=False).table
