import numpy as np
import pytest

from napari_mixtures.despeckling.guided_mean import graded_neighbours, guided_mean, steering
from napari_mixtures.engine.kernels import gaussian_taps

ROUND = np.ones((3, 41, 41), np.float32) * np.float32([1, 0, 1])[:, None, None]


@pytest.mark.parametrize("radii", [(3.0, 3.0), (0.0, 9.0), (14.0, 30.0)])
@pytest.mark.parametrize("room", [1, 1.2])
def test_the_kernel_agrees_with_numpy(rng, radii, room):
    radii, valid = np.array(radii), rng.random((2, 13, 21)) > 0.2
    values, guide = rng.random((2, *valid.shape), np.float32)
    form = rng.random((3, *valid.shape), np.float32) / 4
    total, weight = values.astype(float), np.ones(valid.shape)
    metric = ROUND[:, :13, :21] + rng.random((3, 13, 21), np.float32) / 4
    half, areas = graded_neighbours(radii, 12, room)
    assert len({*map(tuple, half), *map(tuple, -half), (0, 0)}) == 2 * len(half) + 1
    for (dy, dx), area in zip((*half, *-half), (*areas, *areas), strict=True):
        moved = (..., slice(30 + dy, 43 + dy), slice(30 + dx, 51 + dx))
        other, like, there = (
            np.pad(a, ((0,), (30,), (30,)))[moved] for a in (values, guide, valid)
        )
        y, x = (dy, dx) / np.maximum(radii, 1)
        yy, yx, xx = metric[:, None] + 2 * form
        distance = yy * y * y + 2 * yx * y * x + xx * x * x
        share = area * there * np.maximum(1 - distance - (guide - like) ** 2, 0) ** 4
        total, weight = total + share * other, weight + share
    found = guided_mean(values, guide, valid, metric, form, 2.0, radii, half, areas)
    assert found[valid] == pytest.approx((total / weight)[valid], abs=1e-5)


def test_the_steering_form_grows_across_an_edge_and_not_along_it():
    y, x = np.indices((1, 41, 41), np.float32)[1:] - 20
    edge, window = 30 * np.tanh((0.6 * y + 0.8 * x) / 3), gaussian_taps((0, 3, 3))
    form = steering(edge, np.ones(edge.shape, bool), np.ones(2), ROUND, window, 0.1)
    assert form[:, 0, 20, 20] == pytest.approx([0.36, 0.48, 0.64], abs=0.02)
