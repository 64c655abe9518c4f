"""Neighbouring cells as a graph: a random walk on it, and a cut through it."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg, splu

from ....engine.jit import kernel
from ....engine.kernels import gaussian_taps, local_mean

LOCAL, LOCAL_CELLS = 0.8, 4.0
"""Contrast is relative to a mean of which this share is taken within this many cells, so that a
faint edge in a calm place counts as much as a strong one in a busy place."""
WALL, LEAK = 4.0, 1e-3
"""A walk crosses an edge with a conductance of exp(-WALL · contrast) + LEAK."""
SEED = 100.0
"""The conductance between a painted cell and its class."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Edges from cells `a` to cells `b`, which are numbered among those inside.

    `length` is in the shortest steps. `contrast` is the squared slope, over what is usual there.
    """

    a: np.ndarray
    b: np.ndarray
    length: np.ndarray
    contrast: np.ndarray
    axes: int

    @classmethod
    def of(cls, values: np.ndarray, inside: np.ndarray, sizes: np.ndarray, diagonals: bool) -> Self:
        """For cells (C, Z, Y, X) that have these `sizes` along z, y and x."""
        count = int(inside.sum())
        index = np.full(inside.shape, -1)
        index[inside] = np.arange(count)
        padded, pairs = np.pad(index, 1, constant_values=-1), []
        for step in product((-1, 0, 1), repeat=3):
            if step > (0, 0, 0) and np.count_nonzero(step) <= 1 + diagonals:
                spans = zip(step, inside.shape, strict=True)
                other = padded[tuple(slice(1 + s, 1 + s + size) for s, size in spans)]
                both = inside & (other >= 0)
                lengths = np.full(both.sum(), np.linalg.norm(sizes * step))
                pairs.append((index[both], other[both], lengths))
        a, b, length = map(np.concatenate, zip(*pairs, strict=True))
        x = values[:, inside]
        square = np.square(x[:, a] - x[:, b]).sum(axis=0) / length**2
        ends, around = np.r_[a, b], np.zeros(inside.shape, np.float32)
        degree = np.maximum(np.bincount(ends, minlength=count), 1)
        around[inside] = np.bincount(ends, np.r_[square, square], count) / degree
        local = local_mean(around, inside, gaussian_taps(LOCAL_CELLS / sizes))[inside]
        usual = LOCAL * (local[a] + local[b]) / 2 + (1 - LOCAL) * square.sum() / max(len(a), 1)
        axes = max(int(np.count_nonzero(np.array(inside.shape) > 1)), 1)
        return cls(a.astype(np.uint32), b.astype(np.uint32), length, square / (usual + 1e-12), axes)

    def walk(self, seeds: np.ndarray, loss: float = 1e-9) -> np.ndarray:
        """(K, cells): the chance that a random walk meets each class's `seeds` before any other's.

        At each cell, a conductance of `loss` ends the walk.
        """
        count = seeds.shape[1]
        conductance = (np.exp(-WALL * self.contrast) + LEAK) / self.length**2
        links = sparse.coo_array((conductance, (self.a, self.b)), (count, count))
        links = links + links.T
        diagonal = links.sum(axis=1) + SEED * seeds.sum(axis=0) + loss
        system, sources = (sparse.diags_array(diagonal) - links).tocsc(), SEED * seeds
        if self.axes < 3:
            # Narrow panels suit a grid's thin factors.
            factors = splu(system, "MMD_AT_PLUS_A", 0, 2, 2, options={"SymmetricMode": True})
            return factors.solve(sources.T).T
        # A volume's factors fill in, and iteration is quicker.
        jacobi = sparse.diags_array(1 / diagonal)
        return np.array([cg(system, one, M=jacobi, rtol=1e-6, maxiter=500)[0] for one in sources])

    def cut(
        self, cost: np.ndarray, borders: np.ndarray, start: np.ndarray, steps: int
    ) -> np.ndarray:
        """Shares p (K, cells) that lower Σ cost · p + Σ borders · |p[a] - p[b]| from a `start`."""
        cost, borders, start = (np.array(x, np.float32, order="C") for x in (cost, borders, start))
        return _cut(cost, self.a, self.b, borders, start, steps)


@kernel
def _cut(
    cost: np.ndarray, a: np.ndarray, b: np.ndarray, w: np.ndarray, p: np.ndarray, steps: int
) -> np.ndarray:
    """Preconditioned primal-dual steps on the convex relaxation of the Potts model."""
    classes, cells = cost.shape
    f = np.float32
    ahead, moved = p.copy(), p.copy()
    flow, degree = np.zeros((classes, len(a)), f), np.full(cells, 1e-3, f)
    for e in range(len(a)):
        degree[a[e]] += w[e]
        degree[b[e]] += w[e]
    for _ in range(steps):
        for k in range(1 if classes == 2 else classes):
            slope = cost[k].copy()
            for e in range(len(a)):
                through = flow[k, e] + f(0.5) * w[e] * (ahead[k, a[e]] - ahead[k, b[e]])
                through = flow[k, e] = min(max(through, -w[e]), w[e])
                slope[a[e]] += through
                slope[b[e]] -= through
            for i in range(cells):
                moved[k, i] = p[k, i] - slope[i] / degree[i]
        if classes == 2:  # One's flow is the other's, reversed.
            for i in range(cells):
                moved[1, i] = p[1, i] - (cost[0, i] + cost[1, i] - slope[i]) / degree[i]
        level = np.full(cells, -np.inf, f)
        for _ in range(classes):  # projects on the simplex, by dropping what falls below zero
            total, count = np.full(cells, -1, f), np.zeros(cells, f)
            for k in range(classes):
                for i in range(cells):
                    above = f(moved[k, i] >= level[i])
                    total[i] += above * moved[k, i]
                    count[i] += above
            level = total / count
        for k in range(classes):
            for i in range(cells):
                new = max(moved[k, i] - level[i], f(0))
                ahead[k, i], p[k, i] = 2 * new - p[k, i], new
    return p
