"""What `trace_vessel` returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import dask.array as da
import numpy as np
import pandas as pd

from ...data.decision import Decision
from ...data.progress import Progress, part
from ...data.result import Layout, Result
from ...data.scan import Array, Scan
from ...data.tissue_class import TissueClass
from ...engine.tiles import GRID, NamedArray, Output, Tile, map_tiles
from ...measurement.sizes import heading
from ...model.api import Model
from . import borders
from .contours import Contours, Pair
from .corrections import affected_frames, corrected_radii, outline_of
from .cross_sections import CrossSection
from .frames import BATCH, frame_axis, plane_of
from .lesion import Report, measure_lesion
from .outlines import inside, spline
from .parts import BORDERS, ECHO_CLASSES, LUMEN, OUTSIDE, PARTS, WALL
from .rays import RAYS, Rays
from .tracing import MeasuredBorders, TracedBorders, Tracer


@dataclass(frozen=True, eq=False)
class Vessel(Result):
    """An artery's borders in each frame of a pullback.

    Attributes
    ----------
    labels : array
        1 outside, 2 in the wall and plaque, and 3 in the lumen.
    table : DataFrame
        A row for each frame.
    contours : dict of ndarray of shape (frames, 96, 2)
    drawn : Contours
        The borders that were drawn, and not traced.
    places : mapping
        The frames' times and distances, as far as they are known, by their headings.
    """

    MAPS: ClassVar[Mapping[str, Layout]] = {"labels": Layout.LABELS, "image": Layout.IMAGE}
    TABLES: ClassVar[Sequence[str]] = ("table", "points")

    tracer: Tracer = field(repr=False)
    traced: TracedBorders = field(repr=False)
    measured: MeasuredBorders = field(repr=False)
    places: Mapping[str, np.ndarray] = field(repr=False)
    choices: Mapping[str, Decision]
    drawn: Contours = field(default_factory=Contours, repr=False)

    @property
    def scan(self) -> Scan:  # type: ignore[override]
        return self.tracer.frames.scan

    @property
    def shape(self) -> tuple[int, int, int]:
        """How many frames, rows and columns the pullback has."""
        return self.tracer.frames.shape

    @property
    def rays(self) -> Rays:
        return self.tracer.rays

    @property
    def model(self) -> Model:
        """The model of the plaque's dark, medium and bright echo classes."""
        return self.tracer.model

    @property
    def unit(self) -> str | None:
        """The unit of lengths in a frame, or None if they are in pixels."""
        return plane_of(self.scan).unit

    @property
    def classes(self) -> Sequence[TissueClass]:
        return PARTS

    @property
    def decisions(self) -> Mapping[str, Decision]:
        return self.choices

    @property
    def marks(self) -> list[tuple[Sequence[int], Array]]:
        given = (self.tracer.frames.mask, self.tracer.frames.strokes)
        return [(named.array.shape, named.array) for named in given if named is not None]

    @property
    def record(self) -> dict[str, Any]:
        record = super().record
        record["settings"]["drawn"] = {name: sorted(self.drawn[name]) for name in BORDERS}
        return record

    @cached_property
    def labels(self) -> Array:
        """1 outside, 2 in the wall and plaque, and 3 in the lumen, which includes the catheter.

        0 is beyond the field of view or the mask. The array is lazy if the scan is.
        """
        return self.label_frames(lazy=self.scan.lazy)

    def label_frames(self, lazy: bool) -> Array:
        """`labels`, lazy or not as asked. A lazy frame is drawn only when it is wanted."""
        scan, catheter = self.scan, self.rays.catheter
        chunks = da.core.normalize_chunks((1, 1, -1, -1), [scan.size(axis) for axis in GRID])
        shape = self.shape[1:]
        mask = self.tracer.frames.mask or NamedArray(np.ones(shape, bool), "yx")
        if lazy and isinstance(mask.array, np.ndarray):
            mask = NamedArray(da.from_array(mask.array, name=False), mask.axes)
        in_view = self.rays.polar(*np.ogrid[: shape[0], : shape[1]])[1] <= catheter.field
        # Without the frames, which a lazy array would otherwise carry to every worker.
        outline = partial(outline_of, self.rays, self.measured.radii, self.drawn)
        draw = partial(_draw_labels, outline, in_view, GRID.index(frame_axis(scan)))
        return map_tiles(draw, [mask], chunks, (0, 0, 0), Output(scan.label_axes, np.uint8))

    def outline(self, name: str, frame: int) -> np.ndarray:
        """(points, 2): the rows and columns of one frame's "lumen" or "vessel", as measured."""
        return outline_of(self.rays, self.measured.radii, self.drawn, name, frame)

    @property
    def contours(self) -> dict[str, np.ndarray]:
        """The "lumen", "vessel" and "catheter", each (frames, 96, 2) in rows and columns."""
        lumen, vessel = self.measured.radii.transpose(1, 0, 2)
        catheter = np.full_like(lumen, self.rays.catheter.radius)
        radii = {"lumen": lumen, "vessel": vessel, "catheter": catheter}
        contours = {name: self.rays.points(radius) for name, radius in radii.items()}
        for name, by_frame in self.drawn.items():
            for frame, points in by_frame.items():
                contours[name][frame] = spline(points, RAYS)
        return contours

    @property
    def points(self) -> pd.DataFrame:
        """The two borders as a table, with a row for each point of each that there is."""
        contours = self.contours
        both = np.stack([contours[name] for name in BORDERS], axis=1)
        levels = [range(len(both)), BORDERS, range(RAYS)]
        index = pd.MultiIndex.from_product(levels, names=["frame", "border", "point"])
        return pd.DataFrame(both.reshape(-1, 2), index, ["row", "column"]).dropna().reset_index()

    @property
    def doubtful(self) -> np.ndarray:
        """For each frame, whether a border that was not drawn is likely to be wrong."""
        sure = self.traced.errors < borders.PARAMETERS.max_expected_error
        sure &= (self.traced.ivus > 0.5)[:, None]
        sizes = self._sizes
        return ~(sure | self._is_drawn).all(axis=1) | (sizes.lumen_area > 1.01 * sizes.vessel_area)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each frame: its time and distance, sizes, plaque, calcium and `doubtful`."""
        sizes, unit = self._sizes._asdict(), self.unit
        lumen, vessel = sizes["lumen_area"], sizes["vessel_area"]
        plaque = (vessel - lumen).clip(0)
        columns = {"frame": np.arange(len(lumen)), **self.places}
        areas = {"lumen_area": lumen, "vessel_area": vessel, "plaque_area": plaque}
        columns |= {heading(name, unit, 2): area for name, area in areas.items()}
        columns["plaque_burden"] = plaque / vessel
        for name, share in zip(ECHO_CLASSES, _shares(self.measured.composition).T, strict=True):
            columns[f"plaque_{name}"] = share
        columns |= {"border_seen": self.measured.seen, "doubtful": self.doubtful}
        columns["drawn"] = np.logical_or(*self._is_drawn.T)
        for length in ("lumen_diameter", "vessel_diameter", "plaque_thickness"):
            least, most = sizes[f"{length}_min"], sizes[f"{length}_max"]
            columns |= {heading(f"{length}_min", unit): least, heading(f"{length}_max", unit): most}
            if length != "vessel_diameter":
                eccentricity = (most - least) / np.where(most == 0, np.inf, most)
                columns[f"{length.partition('_')[0]}_eccentricity"] = eccentricity
        return pd.DataFrame(columns | {"calcium_arc_deg": sizes["calcium_arc"]})

    @property
    def minimum_lumen_area(self) -> float:
        return float(np.nanmin(self._sizes.lumen_area))

    @property
    def narrowest_frame(self) -> int:
        """The frame with the minimum lumen area."""
        return int(np.nanargmin(self._sizes.lumen_area))

    @property
    def plaque_shares(self) -> dict[str, float]:
        """The share of each echo class in the plaque of all frames together."""
        shares = _shares(self.measured.composition.sum(axis=0))
        return {name: float(share) for name, share in zip(ECHO_CLASSES, shares, strict=True)}

    def redrawn(self, contours: Any, progress: Progress | None = None) -> Self:
        """The result that `trace_vessel` gives with these `contours`, in place of any before.

        Only the frames near a contour that has changed are read again.
        """
        tracer, traced, drawn = self.tracer, self.traced, Contours.of(contours).on(self.shape)
        changed = affected_frames(self.drawn, drawn, self.shape[0])
        measured = MeasuredBorders(*map(np.copy, self.measured)) if changed else self.measured
        for start in range(0, len(changed), BATCH):
            part(progress, 0, 1)(start / len(changed))
            frames = changed[start : start + BATCH]
            unwrapped, limits = tracer.unwrapped(frames)
            radii = [
                corrected_radii(frame, traced.radii, traced.spreads, drawn, self.rays, frame_limits)
                for frame, frame_limits in zip(frames, limits, strict=True)
            ]
            new = tracer.measure(frames, unwrapped, np.array(radii), traced.shadow[frames], drawn)
            for array, rows in zip(measured, new, strict=True):
                array[frames] = rows
        return replace(self, measured=measured, drawn=drawn)

    def report(
        self,
        lesion: Pair | None = None,
        references: Pair | None = None,
        frames: Sequence[int] | np.ndarray | None = None,
    ) -> Report:
        """The standard figures of a lesion, after the ACC consensus (Mintz et al. 2001).

        Parameters
        ----------
        lesion : (int, int), optional
            Its first and last frame.
        references : (int, int), optional
            The distal and the proximal reference frame, which come before and after the lesion.
            Any of these four that is None is taken from the marks in `drawn`, or is suggested.
        frames : sequence of int, optional
            The frames that count, such as those from `gate`. All do by default.

        Returns
        -------
        Report

        Examples
        --------
        >>> vessel.report(lesion=(40, 95)).summary["area_stenosis"]  # doctest: +SKIP
        """
        return measure_lesion(self, lesion, references, frames)

    @property
    def _sizes(self) -> Any:
        """A `CrossSection` whose fields are arrays of shape (frames,)."""
        return CrossSection(*self.measured.sections.T)

    @property
    def _is_drawn(self) -> np.ndarray:
        """(frames, 2): whether the lumen's border, and the vessel's, was drawn."""
        frames = np.arange(len(self.measured.radii))
        return np.stack([np.isin(frames, list(self.drawn[name])) for name in BORDERS], axis=1)


def _shares(areas: np.ndarray) -> np.ndarray:
    """Divide `areas` by their sum along the last axis. It is NaN where there is no plaque."""
    total = areas.sum(axis=-1, keepdims=True)
    return areas / np.where(total > 0, total, np.nan)


def _draw_labels(
    outline: Callable[[str, int], np.ndarray],
    in_view: np.ndarray,
    along: int,
    tile: Tile,
    mask: np.ndarray,
) -> np.ndarray:
    """The labels of the one frame in a `tile`. `along` is the index of the frames' axis in tzyx."""
    lumen, vessel = (
        inside(outline(name, tile.region[along].start), in_view.shape) for name in BORDERS
    )
    labels = in_view * np.uint8(OUTSIDE * (lumen.any() or vessel.any()))
    labels[vessel], labels[lumen] = WALL, LUMEN
    return labels * (mask != 0)
