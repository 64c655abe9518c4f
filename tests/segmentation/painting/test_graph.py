"""The random walker and the graph cut, against dense algebra and exhaustive search."""

from itertools import product

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve
from skimage import data

import napari_mixtures as nm
from napari_mixtures.segmentation.painting.near.graph import TUNING, CellGraph


@pytest.fixture
def graph(rng):
    return CellGraph.of(rng.random((1, 1, 3, 3)), np.ones((1, 3, 3), bool), np.ones(3), False)


def test_the_walk_solves_the_dirichlet_problem(graph):
    links = np.zeros((9, 9))
    links[graph.a, graph.b] = links[graph.b, graph.a] = (
        np.exp(-TUNING.beta * graph.contrast) + TUNING.min_conductance
    )
    seeds = np.eye(9, dtype=bool)[[0, 8]]
    system = np.diag(links.sum(axis=1) + TUNING.seed_conductance * seeds.sum(axis=0)) - links
    assert np.allclose(
        graph.random_walker(seeds),
        np.linalg.solve(system, TUNING.seed_conductance * seeds.T).T,
        atol=1e-5,
    )


def test_the_walk_on_a_large_grid_is_close_to_a_direct_solution():
    image = ndimage.gaussian_filter(data.coins() / 50, 2)[None, None, ::3, ::3]
    graph = CellGraph.of(image, np.ones(image.shape[1:], bool), np.ones(3), False)
    seeds = np.zeros((2, *image.shape[2:]), bool)
    seeds[0, 29, 10:110] = seeds[1, 62, 111:120] = True
    seeds, shape = seeds.reshape(2, -1), (graph.cells, graph.cells)
    conductances = np.exp(-TUNING.beta * graph.contrast) + TUNING.min_conductance
    links = sparse.csr_array((conductances, (graph.a, graph.b)), shape)
    links, sources = links + links.T, TUNING.seed_conductance * seeds
    system = sparse.diags_array(links.sum(axis=1) + sources.sum(axis=0)) - links
    assert np.abs(graph.random_walker(seeds) - spsolve(system.tocsc(), sources.T).T).mean() < 0.01


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("diagonals", [False, True])
def test_the_cut_finds_the_cheapest_labelling_around_a_hole(rng, classes, diagonals):
    inside = np.ones((1, 2, 5), bool)
    inside[0, 0, 2] = False
    graph = CellGraph.of(rng.random((1, 1, 2, 5)), inside, np.ones(3), diagonals)
    cost, borders = rng.random((classes, 9)), rng.random(len(graph.a)) / 3
    every = np.array(list(product(range(classes), repeat=9)))
    totals = cost[every, range(9)].sum(axis=1) + (every[:, graph.a] != every[:, graph.b]) @ borders
    found = graph.relaxed_cut(cost, borders / 2, np.full((classes, 9), 1 / classes), 300)
    assert np.allclose(found.sum(axis=0), 1, atol=1e-5)
    assert np.array_equal(found.argmax(axis=0), every[totals.argmin()])


@pytest.mark.parametrize(("background", "coin"), [(1, 2), (2, 1)])
def test_no_part_of_an_unpainted_coin_is_taken(background, coin):
    strokes = np.zeros(data.coins().shape, np.uint8)
    strokes[87:90, 30:350] = strokes[159:162, 30:250] = strokes[227:230, 60:350] = background
    strokes[123:126, 196:216] = strokes[185:188, 330:364] = coin
    labels = nm.segment(data.coins(), scribbles=strokes, reach="near").labels
    assert ndimage.label(labels == coin)[1] == 2
