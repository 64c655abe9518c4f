"""A grid of cells as a weighted graph, with a random walker and a relaxed graph cut on it.

References
----------
.. [1] Grady (2006). Random walks for image segmentation.
.. [2] Pock and Chambolle (2011). Diagonal preconditioning for first order primal-dual algorithms in
   convex optimization.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from math import ceil
from typing import Self

import numpy as np
from numpy import float32, uint64
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg, splu

from ....engine.jit import kernel
from ....engine.kernels import gaussian_taps, local_mean


@dataclass(frozen=True)
class GraphTuning:
    """Values chosen empirically, on photographs and ultrasound images with known outlines."""

    local_share: float = 0.8
    """Contrast is divided by a mix of its local and global means, with this weight on the local
    one. A faint edge in a flat area then counts as much as a strong edge in a textured one."""
    local_sigma: float = 4.0
    """Standard deviation of the Gaussian that gives the local mean, in cells."""
    beta: float = 4.0
    """An edge's conductance is exp(-`beta` · contrast) + `min_conductance`."""
    min_conductance: float = 1e-3
    """It keeps the graph connected across the strongest edges."""
    seed_conductance: float = 100.0
    """The conductance between a painted cell and its class."""
    blocks: int = 1300
    """The cells are grouped within at most about this many square blocks."""
    border_contrast: float = 0.7
    """An edge of this contrast divides a block into groups."""
    walk_steps: int = 8
    """The iterations of conjugate gradients. They leave a mean error under 0.01."""


TUNING = GraphTuning()


@dataclass(frozen=True, eq=False)
class CellGraph:
    """E edges between neighbouring cells. The N valid cells are numbered in C order.

    Attributes
    ----------
    a, b : ndarray of int, shape (E,)
        The two cells of each edge.
    length : ndarray, shape (E,)
        The distance between them, in units of the shortest side of a cell.
    contrast : ndarray, shape (E,)
        The squared colour gradient along the edge, divided by its typical value nearby.
    inside : ndarray of bool, shape (Z, Y, X)
        Which cells are valid.
    cells : int
        N.
    axes : int
        The number of axes along which the grid has more than one cell.
    """

    a: np.ndarray
    b: np.ndarray
    length: np.ndarray
    contrast: np.ndarray
    inside: np.ndarray
    cells: int
    axes: int

    @classmethod
    def of(cls, values: np.ndarray, inside: np.ndarray, sizes: np.ndarray, diagonals: bool) -> Self:
        """Build the graph of a grid.

        Parameters
        ----------
        values : ndarray, shape (C, Z, Y, X)
            Each cell's colour.
        inside : ndarray of bool, shape (Z, Y, X)
            Which cells are valid.
        sizes : ndarray, shape (3,)
            The sides of a cell along z, y and x, relative to the shortest.
        diagonals : bool
            Whether cells that are diagonal neighbours in a plane are joined too.
        """
        count = int(inside.sum())
        index = np.full(inside.shape, -1)
        index[inside] = np.arange(count)
        padded, pairs = np.pad(index, 1, constant_values=-1), []
        for step in product((-1, 0, 1), repeat=3):
            if step > (0, 0, 0) and np.count_nonzero(step) <= 1 + diagonals:
                spans = zip(step, inside.shape, strict=True)
                other = padded[tuple(slice(1 + shift, 1 + shift + size) for shift, size in spans)]
                both = inside & (other >= 0)
                lengths = np.full(both.sum(), np.linalg.norm(sizes * step))
                pairs.append((index[both], other[both], lengths))
        a, b, length = map(np.concatenate, zip(*pairs, strict=True))
        colours = values.reshape(len(values), -1).compress(inside.ravel(), axis=1)
        differences = colours.take(a, axis=1) - colours.take(b, axis=1)
        squared_gradient = np.square(differences).sum(axis=0) / length**2
        ends, cell_means = np.r_[a, b], np.zeros(inside.shape, np.float32)
        degree = np.maximum(np.bincount(ends, minlength=count), 1)
        cell_means[inside] = (
            np.bincount(ends, np.r_[squared_gradient, squared_gradient], count) / degree
        )
        local = local_mean(cell_means, inside, gaussian_taps(TUNING.local_sigma / sizes))[inside]
        typical = TUNING.local_share * (local[a] + local[b]) / 2 + (
            1 - TUNING.local_share
        ) * squared_gradient.sum() / max(len(a), 1)
        axes = max(int(np.count_nonzero(np.array(inside.shape) > 1)), 1)
        return cls(
            a.astype(np.uint32),
            b.astype(np.uint32),
            length,
            squared_gradient / (typical + 1e-12),
            inside,
            count,
            axes,
        )

    def random_walker(self, seeds: np.ndarray, absorption: np.ndarray | float = 1e-9) -> np.ndarray:
        """Return the probability (K, N) that a walk from each cell reaches class k's seeds first.

        `seeds` is boolean (K, N). The cells also have a conductance of `absorption` (N,) to a sink
        at which the walk ends, so the probabilities may sum to less than 1.

        The linear system is solved by conjugate gradients. As in aggregation multigrid, they are
        preconditioned by its exact solution between groups of similar cells.
        """
        groups, sources = self._groups, TUNING.seed_conductance * seeds
        sinks = sources.sum(axis=0) + absorption
        laplacian, degrees = self._laplacian, self._laplacian.diagonal() + sinks
        coarse = self._group_laplacian + sparse.diags_array(np.bincount(groups, sinks))
        # A small panel size is faster here, because a grid's LU factors are sparse.
        factors = splu(coarse.T, "MMD_AT_PLUS_A", 0, 2, 2, options={"SymmetricMode": True})

        def between_groups(x: np.ndarray) -> np.ndarray:
            return factors.solve(np.bincount(groups, x)).take(groups)

        system, preconditioner = (
            LinearOperator(laplacian.shape, matvec, dtype=float)
            for matvec in (
                lambda x: laplacian @ x + sinks * x,
                lambda x: between_groups(x) + x / degrees,
            )
        )
        solve = partial(cg, system, M=preconditioner, rtol=1e-9, maxiter=TUNING.walk_steps)
        return np.array([solve(x, between_groups(x))[0] for x in sources])

    @cached_property
    def _conductances(self) -> np.ndarray:
        return (np.exp(-TUNING.beta * self.contrast) + TUNING.min_conductance) / self.length**2

    @cached_property
    def _laplacian(self) -> sparse.csr_array:
        return _laplacian(self.a, self.b, self._conductances, self.cells)

    @cached_property
    def _group_laplacian(self) -> sparse.csr_array:
        a, b = self._groups.take(self.a), self._groups.take(self.b)
        between = np.flatnonzero(a != b)
        count = self._groups.max(initial=-1) + 1
        return _laplacian(a[between], b[between], self._conductances[between], count)

    @cached_property
    def _groups(self) -> np.ndarray:
        """Each cell's group (N,). That is a part of a square block that no border divides."""
        side = max(ceil((self.cells / TUNING.blocks) ** (1 / self.axes)), 1)
        corners = [index // side for index in np.nonzero(self.inside)]
        blocks = np.ravel_multi_index(corners, self.inside.shape)
        joined = (blocks[self.a] == blocks[self.b]) & (self.contrast < TUNING.border_contrast)
        links = self.length[joined], (self.a[joined], self.b[joined])
        return connected_components(sparse.coo_array(links, (self.cells,) * 2), directed=False)[1]

    @cached_property
    def _runs(self) -> np.ndarray:
        """The runs of edges along which both cells' numbers rise by 1, which a loop can vectorise.

        Each row of the result (R, 4) has the first edge, its two cells, and the run's length.
        """
        ends = np.array([self.a, self.b], int)
        starts = np.flatnonzero((np.diff(ends, prepend=-2) != 1).any(axis=0))
        return np.column_stack([starts, *ends[:, starts], np.diff(starts, append=len(self.a))])

    def relaxed_cut(
        self, cost: np.ndarray, edge_costs: np.ndarray, start: np.ndarray, steps: int
    ) -> np.ndarray:
        """Minimise Σ cost · p + Σ edge_costs · |p[a] - p[b]| over class probabilities p (K, N).

        This is the convex relaxation of the Potts model. `cost` and the initial `start` are (K, N),
        `edge_costs` is (E,), and `steps` is the number of iterations.
        """
        cost, edge_costs, start = (
            np.array(array, np.float32, order="C") for array in (cost, edge_costs, start)
        )
        degree = np.bincount(np.r_[self.a, self.b], np.tile(edge_costs, 2), self.cells) + 1e-3
        _primal_dual(cost, self._runs, edge_costs, (1 / degree).astype(np.float32), start, steps)
        return start


def _laplacian(a: np.ndarray, b: np.ndarray, weights: np.ndarray, count: int) -> sparse.csr_array:
    """Return the Laplacian of `count` nodes, with edges of these `weights` from `a` to `b` (E,)."""
    weights, nodes = np.tile(weights, 2), np.arange(count)
    entries = np.r_[-weights, np.bincount(np.r_[a, b], weights, count)]
    return sparse.csr_array((entries, (np.r_[a, b, nodes], np.r_[b, a, nodes])), (count, count))


@kernel
def _primal_dual(
    cost: np.ndarray, runs: np.ndarray, w: np.ndarray, rates: np.ndarray, p: np.ndarray, steps: int
) -> None:
    """Run diagonally preconditioned primal-dual iterations on `p` (K, N) in place.

    `w` (E,) are the edges' costs, and `rates` (N,) the cells' step sizes. `flow` is the dual
    variable.
    """
    classes, cells = cost.shape
    extrapolated, unprojected = p.copy(), np.empty((classes, cells), float32)
    flow, gradient = np.zeros((classes, len(w)), float32), np.empty(cells, float32)
    threshold, count = np.empty(cells, float32), np.empty(cells, float32)
    for _ in range(steps):
        for k in range(1 if classes == 2 else classes):
            for i in range(cells):
                gradient[i] = cost[k, i]
            _update_flow(runs, w, extrapolated[k], flow[k], gradient)
            for i in range(cells):
                unprojected[k, i] = p[k, i] - gradient[i] * rates[i]
        if classes == 2:  # The second class's flow is the negative of the first's.
            for i in range(cells):
                unprojected[1, i] = p[1, i] - (cost[0, i] + cost[1, i] - gradient[i]) * rates[i]
        _simplex_threshold(unprojected, threshold, gradient, count)
        for k in range(classes):
            for i in range(cells):
                new = max(unprojected[k, i] - threshold[i], float32(0))
                extrapolated[k, i], p[k, i] = float32(2) * new - p[k, i], new


@kernel
def _simplex_threshold(
    x: np.ndarray, threshold: np.ndarray, total: np.ndarray, count: np.ndarray
) -> None:
    """Fill `threshold` (N,) so that each column of max(`x` - `threshold`, 0), (K, N), sums to 1.

    It starts at a bound that is exact if one class or all remain, and each pass drops one more.
    `total` and `count` (N,) are working memory.
    """
    for i in range(len(threshold)):
        total[i], threshold[i] = x[0, i], x[0, i]
    for k in range(1, len(x)):
        for i in range(len(threshold)):
            total[i] += x[k, i]
            threshold[i] = threshold[i] if threshold[i] > x[k, i] else x[k, i]
    for i in range(len(threshold)):
        threshold[i] = max((total[i] - float32(1)) / float32(len(x)), threshold[i] - float32(1))
    for _ in range(len(x) - 2):
        for i in range(len(threshold)):
            total[i], count[i] = -1, 0
        for k in range(len(x)):
            for i in range(len(threshold)):
                above = float32(x[k, i] >= threshold[i])
                total[i] += above * x[k, i]
                count[i] += above
        for i in range(len(threshold)):
            threshold[i] = total[i] / count[i]


@kernel
def _update_flow(
    runs: np.ndarray, w: np.ndarray, p: np.ndarray, flow: np.ndarray, gradient: np.ndarray
) -> None:
    """Step one class's `flow` (E,) along the differences in `p`, and add its divergence."""
    for r in range(len(runs)):
        # Unsigned indices spare the check for negative ones, which would stop vectorisation.
        e, a, b, length = (
            uint64(runs[r, 0]),
            uint64(runs[r, 1]),
            uint64(runs[r, 2]),
            uint64(runs[r, 3]),
        )
        for n in range(length):
            limit = w[e + n]
            moved = flow[e + n] + float32(0.5) * limit * (p[a + n] - p[b + n])
            flow[e + n] = min(max(moved, -limit), limit)
        for n in range(length):
            gradient[a + n] += flow[e + n]
        for n in range(length):
            gradient[b + n] -= flow[e + n]
