"""Merge the regions of an over-segmented mask, on their region adjacency graph."""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from .parameters import SplitParameters


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """N regions, and the M boundaries between them.

    Brightness is weighted by the distance to the background, so that an object's blurred edge
    counts for little.

    Attributes
    ----------
    region_sums : (N, 4) ndarray
        The sums of 1, distance, distance * brightness and distance * brightness**2.
    region_maxima : (N, 3) ndarray
        The greatest distance, outline distance and concavity.
    edges : (2, M) ndarray
        The pairs of regions that touch.
    edge_sums : (M, 2) ndarray
        The sums of distance and of distance * brightness along the boundary.
    edge_maxima : (M, 2) ndarray
        The greatest distance and outline distance along the boundary.
    """

    region_sums: np.ndarray
    region_maxima: np.ndarray
    edges: np.ndarray
    edge_sums: np.ndarray
    edge_maxima: np.ndarray

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        distance: np.ndarray,
        outline_distance: np.ndarray,
        brightness: np.ndarray,
        concavity: np.ndarray,
    ) -> Self:
        """Build the graph from arrays (Z, Y, X).

        `labels` are from 1, with 0 outside. `outline_distance` is to the background outside the
        objects, and `distance` also counts their holes and dim parts. `concavity` is that of each
        pixel's connected component.
        """
        pixels, images = np.flatnonzero(labels > 0), (distance, outline_distance, brightness)
        region = labels.take(pixels).astype(np.intp) - 1
        count = region.max(initial=-1) + 1
        weight, outline, value = (image.take(pixels) for image in images)
        summed = np.array([np.ones_like(weight), weight, weight * value, weight * value**2]).T
        maximised = np.array([weight, outline, concavity.take(pixels)]).T
        sides = []
        for axis, length in enumerate(labels.shape):
            stride = prod(labels.shape[axis + 1 :])
            if length > 1:
                beside = labels.take(pixels + stride, mode="clip") - 1
                low = pixels[(beside != region) & (beside >= 0)]
                sides.append(low[low // stride % length < length - 1] + np.c_[[0, stride]])
        pairs = np.hstack([np.empty((2, 0), int), *sides])
        weight, outline, value = (image.take(pairs).min(axis=0) for image in images)
        edge_sums = np.stack([weight, weight * value], 1)
        edges = _unique_edges(
            labels.take(pairs) - 1, edge_sums, np.stack([weight, outline], 1), count
        )
        return cls(_group_sum(region, count, summed), _group_max(region, count, maximised), *edges)

    def scores(
        self, typical_size: float, dimensions: int, parameters: SplitParameters
    ) -> np.ndarray:
        """Return each boundary's score (M,). One of 1 or more separates two objects.

        `typical_size` is in pixels. docs/object-methods.md has the formula.
        """
        size, weight, total, squares = np.moveaxis(self.region_sums[self.edges], -1, 0)
        *peaks, concavity = self.region_maxima[self.edges].min(axis=0).T
        saddles = self.edge_maxima.T
        necks = np.log(np.array(peaks) / saddles) - parameters.roughness / saddles
        neck, outline_neck = np.maximum(necks, 0)
        mean = total / weight
        contrast = np.abs(mean[0] - mean[1]) / mean.sum(axis=0)
        relative_variance = np.maximum(squares / weight / mean**2 - 1, 0)
        variation = np.sqrt((relative_variance * size).sum(axis=0) / size.sum(axis=0))
        boundary_mean = self.edge_sums[:, 1] / self.edge_sums[:, 0]
        dip = np.maximum(np.log(mean).mean(axis=0) - np.log(boundary_mean), 0)

        # Texture makes necks and contrasts too. They count less in a convex or mottled object.
        concave = np.minimum(concavity / parameters.full_concavity, 1)
        reliability = concave / (1 + (variation / parameters.texture) ** 2)
        in_brightness = parameters.neck_weight * neck + parameters.contrast_weight * contrast
        separation = concave * (
            parameters.outline_weight * outline_neck + reliability * in_brightness
        )
        line = dip / (variation + parameters.min_variation) / parameters.dark_line
        sizes = np.stack([size.min(axis=0), size.sum(axis=0)])
        smaller_area, pair_area = (sizes / typical_size) ** (2 / dimensions)
        score = separation * np.minimum(pair_area, parameters.max_pair_size) + line**2
        return score * np.minimum(smaller_area, 1)

    def merge(
        self, typical_size: float, dimensions: int, parameters: SplitParameters
    ) -> np.ndarray:
        """Merge until every boundary scores 1 or more. Return each region's object (N,), from 0.

        In each round, two regions merge if their boundary is the weakest of both. Distant
        boundaries need no order, so the outcome is local and overlapping tiles agree.
        """
        graph, objects = self, np.arange(len(self.region_sums))
        while True:
            scores = graph.scores(typical_size, dimensions, parameters)
            weak = np.flatnonzero(scores < 1)
            if not weak.size:
                return objects
            edges = graph.edges[:, weak[np.argsort(scores[weak], kind="stable")]]
            rank, weakest = np.arange(len(weak)), np.full(len(graph.region_sums), len(weak))
            for regions in edges:
                np.minimum.at(weakest, regions, rank)
            kept, absorbed = edges[:, (weakest[edges] == rank).all(axis=0)]
            groups = np.arange(len(graph.region_sums))
            groups[absorbed] = kept
            groups = np.unique(groups, return_inverse=True)[1]
            graph, objects = graph._contract(groups), groups[objects]

    def _contract(self, groups: np.ndarray) -> "RegionGraph":
        """Return the graph in which region i has become part of region `groups[i]`."""
        count = groups.max() + 1
        return RegionGraph(
            _group_sum(groups, count, self.region_sums),
            _group_max(groups, count, self.region_maxima),
            *_unique_edges(groups[self.edges], self.edge_sums, self.edge_maxima, count),
        )


def _group_sum(groups: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """Sum the rows of `values` (N, K) by their `groups` (N,), into (count, K)."""
    return np.stack([np.bincount(groups, column, count) for column in values.T], 1)


def _group_max(groups: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """Take the maximum of 0 and the rows of `values` (N, K) by their `groups`, into (count, K)."""
    maxima = np.zeros((values.shape[1], count), values.dtype)
    for maximum, column in zip(maxima, values.T, strict=True):
        np.maximum.at(maximum, groups, column)
    return maxima.T


def _unique_edges(
    edges: np.ndarray, sums: np.ndarray, maxima: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Drop self-loops among `count` regions, and combine the edges that join the same pair."""
    distinct = edges[0] != edges[1]
    low, high = np.sort(edges[:, distinct], axis=0).astype(np.int64)
    pairs, index = np.unique(low * count + high, return_inverse=True)
    return (
        np.stack(np.divmod(pairs, count)),
        _group_sum(index, len(pairs), sums[distinct]),
        _group_max(index, len(pairs), maxima[distinct]),
    )
