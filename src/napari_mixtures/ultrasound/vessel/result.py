"""What `trace_vessel` returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import dask.array as da
import numpy as np
import pandas as pd

from ...data.scan import Array, Scan
from ...data.tissue_class import TissueClass
from ...engine.tiles import GRID, Named, Output, Tile, map_tiles
from ...measurement.sizes import heading
from ...model.api import Model
from .rays import RAYS, Rays

OUTSIDE, WALL, LUMEN = 1, 2, 3
PARTS = (
    TissueClass(OUTSIDE, "Outside", "#3b7dd8"),
    TissueClass(WALL, "Wall and plaque", "#f2b134"),
    TissueClass(LUMEN, "Lumen", "#e4572e"),
)
ECHO_CLASSES = ("dark", "medium", "bright")


@dataclass(frozen=True, eq=False)
class Vessel:
    """An artery's borders in each frame of `scan`, whose frames lie along t.

    `radii` is (frames, 2, rays): how far the lumen's and the vessel's border are from the
    catheter's axis, in the scan's unit, clockwise from 12 o'clock. It is NaN in a blank frame.
    `model` holds the echo classes, and `composition` is each frame's plaque area in each of them.
    `seen` is the share of each frame's vessel border that lies on an echo. `places` has the frames'
    times and distances, as far as they are known, by their headings.
    """

    scan: Scan = field(repr=False)
    mask: Named | None = field(repr=False)
    rays: Rays
    radii: np.ndarray = field(repr=False)
    seen: np.ndarray = field(repr=False)
    model: Model = field(repr=False)
    composition: np.ndarray = field(repr=False)
    places: Mapping[str, np.ndarray] = field(repr=False)

    @cached_property
    def labels(self) -> Array:
        """1 outside, 2 in the wall and plaque, and 3 in the lumen, which includes the catheter.

        0 is beyond the field of view or the mask. The array is lazy if the scan is.
        """
        scan = self.scan
        chunks = da.core.normalize_chunks((1, 1, -1, -1), [scan.size(axis) for axis in GRID])
        mask = self.mask or Named(np.ones((scan.size("y"), scan.size("x")), bool), "yx")
        if scan.lazy and isinstance(mask.array, np.ndarray):
            mask = Named(da.from_array(mask.array, name=False), mask.axes)
        draw = partial(_draw, self.rays, self.radii)
        return map_tiles(draw, [mask], chunks, (0, 0, 0), Output(scan.label_axes, np.uint8))

    @property
    def contours(self) -> dict[str, np.ndarray]:
        """The "lumen", "vessel" and "catheter", each (frames, points, 2) in rows and columns."""
        lumen, vessel = self.radii.transpose(1, 0, 2)
        catheter = np.full_like(lumen, self.rays.catheter.radius)
        radii = {"lumen": lumen, "vessel": vessel, "catheter": catheter}
        return {name: np.moveaxis(self.rays.points(one), 0, -1) for name, one in radii.items()}

    @property
    def table(self) -> pd.DataFrame:
        """Each frame's place, areas, plaque burden, and the plaque's share of each echo class."""
        lumen, vessel = self._areas
        columns = {"frame": np.arange(len(self.radii)), **self.places}
        columns |= {
            self._heading("lumen_area"): lumen,
            self._heading("vessel_area"): vessel,
            self._heading("plaque_area"): vessel - lumen,
            "plaque_burden": 1 - lumen / vessel,
        }
        for name, share in zip(ECHO_CLASSES, _shares(self.composition).T, strict=True):
            columns[f"plaque_{name}"] = share
        return pd.DataFrame(columns | {"border_seen": self.seen})

    @property
    def minimum_lumen_area(self) -> float:
        return float(np.nanmin(self._areas[0]))

    @property
    def narrowest_frame(self) -> int:
        """The frame with the minimum lumen area."""
        return int(np.nanargmin(self._areas[0]))

    @property
    def plaque_shares(self) -> dict[str, float]:
        """The share of each echo class in the plaque of all frames together."""
        shares = _shares(self.composition.sum(axis=0))
        return {name: float(share) for name, share in zip(ECHO_CLASSES, shares, strict=True)}

    @property
    def _areas(self) -> np.ndarray:
        # Radii take rows and columns to be at right angles, which an affine may deny.
        square = math.prod(self.rays.catheter.pixel)
        shear = (self.scan.pixel_size("yx") or square) / square
        return shear * np.pi * np.mean(self.radii**2, axis=2).T

    def _heading(self, quantity: str) -> str:
        return heading(quantity, self.scan.unit, 2)


def _shares(areas: np.ndarray) -> np.ndarray:
    """Along the last axis, and NaN where there is no plaque."""
    total = areas.sum(axis=-1, keepdims=True)
    return areas / np.where(total > 0, total, np.nan)


def _draw(rays: Rays, radii: np.ndarray, tile: Tile, mask: np.ndarray) -> np.ndarray:
    frame, _, rows, columns = tile.region
    angle, radius = rays.polar(*np.ogrid[rows, columns])
    borders = radii[frame.start]
    lumen, vessel = (np.interp(angle, np.arange(RAYS), one, period=RAYS) for one in borders)
    labels = np.select([radius <= lumen, radius <= vessel], [LUMEN, WALL], OUTSIDE)
    return labels * ((mask != 0) & (radius <= rays.catheter.field) & np.isfinite(lumen))
