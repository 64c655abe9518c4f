"""What `trace_vessel` returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ...data.decision import Decision
from ...data.progress import Progress, part
from ...data.result import Layout, Result
from ...data.scan import Array, Scan
from ...data.tissue_class import TissueClass
from ...engine.tiles import Output
from ...measurement.sizes import heading
from ...model.api import Model
from ...prepare.source import on_grid
from . import borders
from .arcs import Arc, arcs_of
from .border_checks import outlying_areas
from .composition import class_shares, code_posteriors, fit_classes
from .contours import Contours, Pair
from .corrections import affected_frames, corrected_borders, outline_of
from .cross_sections import CrossSection
from .frames import BATCH, plane_of
from .lesion import Report, measure_lesion
from .outlines import inside, spline
from .parts import BORDERS, COMPOSITION, COMPOSITION_NAMES, LUMEN, OUTSIDE, PARTS, WALL
from .plaque_maps import PlaqueMaps, painted_bins
from .plaque_strokes import read_runs
from .rays import RAYS, Rays
from .tracing import MeasuredBorders, TracedBorders, Tracer
from .validity import MAX_SHADOW_DEGREES


@dataclass(frozen=True, eq=False)
class Vessel(Result):
    """An artery's borders in each frame of a pullback.

    Attributes
    ----------
    labels : array
        1 outside, 2 in the wall and plaque, and 3 in the lumen.
    composition : array
        In the plaque, 1 soft, 2 fibrous, 3 calcified and 4 shadow. These are classes of echo, and
        not histology.
    posteriors : array
        The probability of each of those four, along the first axis.
    table : DataFrame
        A row for each frame.
    contours : dict of ndarray of shape (frames, 96, 2)
    drawn : Contours
        The borders, arcs and strokes that were drawn, and the frames that were marked.
    places : mapping
        The frames' times and distances, as far as they are known, by their headings.
    """

    MAPS: ClassVar[Mapping[str, Layout]] = {
        "labels": Layout.LABELS,
        "composition": Layout.LABELS,
        "posteriors": Layout.CLASSES,
        "image": Layout.IMAGE,
    }
    TABLES: ClassVar[Sequence[str]] = ("table", "points")

    tracer: Tracer = field(repr=False)
    traced: TracedBorders = field(repr=False)
    measured: MeasuredBorders = field(repr=False)
    places: Mapping[str, np.ndarray] = field(repr=False)
    choices: Mapping[str, Decision]
    traced_areas: np.ndarray = field(repr=False)
    """`measured.code_areas` before any correction. The classes are fitted to these, so that
    correcting one frame does not change the composition of all."""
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

    @cached_property
    def model(self) -> Model:
        """The Gamma mixture of the plaque's echo amplitude, divided by the adventitia's."""
        painted = painted_bins(self.tracer, self.measured.radii, self.drawn.strokes)
        return fit_classes(self.traced_areas[self._included].sum(axis=0), painted)

    @property
    def unit(self) -> str | None:
        """The unit of lengths in a frame, or None if they are in pixels."""
        return plane_of(self.scan).unit

    @property
    def classes(self) -> Sequence[TissueClass]:
        return PARTS

    def classes_of(self, name: str) -> Sequence[TissueClass]:
        return PARTS if name == "labels" else COMPOSITION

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
        radii = self.rays.polar(*np.ogrid[: self.shape[1], : self.shape[2]])[1]
        draw = partial(_draw_labels, self._outline, radii <= self.rays.catheter.field)
        output = Output(self.scan.label_axes, np.uint8)
        return self.tracer.frames.draw(draw, output, lazy, from_grey=False)

    @cached_property
    def composition(self) -> Array:
        """1 soft, 2 fibrous, 3 calcified and 4 shadow in the plaque, and 0 elsewhere."""
        return self.composition_frames(lazy=self.scan.lazy)

    def composition_frames(self, lazy: bool) -> Array:
        """`composition`, lazy even for a scan in memory if `lazy` is true."""
        output = Output(self.scan.label_axes, np.uint8)
        return self.tracer.frames.draw(self._plaque_maps.labels, output, lazy, from_grey=True)

    @cached_property
    def posteriors(self) -> Array:
        """The probability of each class of `composition`, class axis first, or 0 outside it."""
        return self.posterior_frames(lazy=self.scan.lazy)

    def posterior_frames(self, lazy: bool) -> Array:
        """`posteriors`, lazy even for a scan in memory if `lazy` is true."""
        output = Output("k" + self.scan.label_axes, np.float32, (len(COMPOSITION),))
        return self.tracer.frames.draw(self._plaque_maps.posteriors, output, lazy, from_grey=True)

    @property
    def shadows(self) -> np.ndarray:
        """(frames, 96): 0, or 1 for calcium, 2 for attenuated plaque and 3 for a guide wire.

        The rays run from the catheter, clockwise from 12 o'clock.
        """
        return self.measured.shadows

    def arcs(self, frame: int) -> tuple[Arc, ...]:
        """One frame's `shadows`, as arcs about the catheter."""
        return arcs_of(self.shadows[frame])

    @property
    def plaque_thickness(self) -> np.ndarray:
        """(frames, 96): the distance between the borders, along the rays of `shadows`."""
        return np.diff(self.measured.radii, axis=1)[:, 0].clip(0)

    def outline(self, name: str, frame: int) -> np.ndarray:
        """(points, 2): the rows and columns of one frame's "lumen" or "vessel", as measured."""
        return self._outline(name, frame)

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
        """For each frame that is not excluded, whether a border that was traced may be wrong."""
        sure = self.traced.errors < borders.PARAMETERS.max_expected_error
        sure &= (self.traced.ivus > 0.5)[:, None]
        sure[:, 1] &= np.mean(self.shadows > 0, axis=1) <= 0.5
        sizes, included = self._sizes, self._included
        for column, areas in zip(sure.T, (sizes.lumen_area, sizes.vessel_area), strict=True):
            column &= ~outlying_areas(np.where(included, areas, np.nan))
        crossed = sizes.lumen_area > 1.01 * sizes.vessel_area
        return included & (~(sure | self._is_drawn).all(axis=1) | crossed)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each frame: its time and distance, sizes, composition, arcs and `doubtful`."""
        sizes, unit = self._sizes._asdict(), self.unit
        lumen, vessel = sizes["lumen_area"], sizes["vessel_area"]
        plaque = (vessel - lumen).clip(0)
        columns = {"frame": np.arange(len(lumen)), **self.places}
        areas = {"lumen_area": lumen, "vessel_area": vessel, "plaque_area": plaque}
        columns |= {heading(name, unit, 2): area for name, area in areas.items()}
        columns["plaque_burden"] = plaque / vessel
        columns["valid_vessel"] = sizes["shadow_arc"] <= MAX_SHADOW_DEGREES
        all_shares = class_shares(self.measured.code_areas, self.model).T
        shares = dict(zip(COMPOSITION_NAMES, all_shares, strict=True))
        columns |= {f"plaque_{name}": share for name, share in shares.items()}
        for name, share in shares.items():
            columns[heading(f"{name}_area", unit, 2)] = np.where(plaque == 0, 0, share * plaque)
        columns |= {"border_seen": self.measured.seen, "doubtful": self.doubtful}
        columns["drawn"] = np.logical_or(*self._is_drawn.T)
        columns["excluded"] = ~self._included
        for length in ("lumen_diameter", "vessel_diameter", "plaque_thickness"):
            least, most = sizes[f"{length}_min"], sizes[f"{length}_max"]
            columns |= {heading(f"{length}_min", unit): least, heading(f"{length}_max", unit): most}
            if length != "vessel_diameter":
                eccentricity = (most - least) / np.where(most == 0, np.inf, most)
                columns[f"{length.partition('_')[0]}_eccentricity"] = eccentricity
        arcs = {f"{name}_deg": degrees for name, degrees in sizes.items() if name.endswith("_arc")}
        return pd.DataFrame(columns | arcs)

    @property
    def minimum_lumen_area(self) -> float:
        return float(self._sizes.lumen_area[self.narrowest_frame])

    @property
    def narrowest_frame(self) -> int:
        """The frame with the minimum lumen area. Excluded frames count only if no other has one."""
        areas = self._sizes.lumen_area
        return int(np.lexsort((areas, ~self._included, np.isnan(areas)))[0])

    @property
    def plaque_shares(self) -> dict[str, float]:
        """The "soft", "fibrous", "calcified" and "shadow" shares of all the included plaque."""
        shares = class_shares(self.measured.code_areas[self._included].sum(axis=0), self.model)
        return dict(zip(COMPOSITION_NAMES, shares.tolist(), strict=True))

    def retrained(self, plaque_scribbles: Any) -> Self:
        """The result that `trace_vessel` gives with these `plaque_scribbles`, and no others.

        They are kept in `drawn`. None restores the automatic classes.
        """
        strokes = {}
        if plaque_scribbles is not None:
            labels = on_grid("plaque_scribbles", plaque_scribbles, self.scan)
            strokes = read_runs(self.tracer.frames, labels, range(self.shape[0]))
        return replace(self, drawn=replace(self.drawn, strokes=strokes))

    def redrawn(self, contours: Any, progress: Progress | None = None) -> Self:
        """The result that `trace_vessel` gives with these `contours`, in place of any before.

        Only the frames near a contour that has changed are read again. The calibration stays.
        """
        tracer, traced = self.tracer, self.traced
        drawn = replace(Contours.of(contours).on(self.shape), calibration=self.drawn.calibration)
        changed = affected_frames(self.drawn, drawn, self.shape[0])
        measured = MeasuredBorders(*map(np.copy, self.measured)) if changed else self.measured
        for start in range(0, len(changed), BATCH):
            part(progress, 0, 1)(start / len(changed))
            frames = changed[start : start + BATCH]
            unwrapped, limits = tracer.unwrapped(frames)
            corrected = corrected_borders(frames, traced.radii, drawn, self.rays, limits)
            for frame, polar, radii in zip(frames, unwrapped, corrected, strict=True):
                shadows = tracer.corrected_shadows(frame, polar, radii, traced, drawn)
                row = tracer.measure(frame, polar, radii, shadows, drawn)
                for array, value in zip(measured, row, strict=True):
                    array[frame] = value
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
            The frames that count, such as those from `gate`. By default they are the `beats` in
            `drawn`, or else all. Excluded frames never count.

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
    def _included(self) -> np.ndarray:
        """(frames,): whether each frame is not excluded."""
        return ~np.isin(np.arange(self.shape[0]), self.drawn.excluded)

    @property
    def _outline(self) -> Callable[[str, int], np.ndarray]:
        """`outline` without the frames, which a lazy array would carry to every worker."""
        return partial(outline_of, self.rays, self.measured.radii, self.drawn)

    @property
    def _plaque_maps(self) -> PlaqueMaps:
        radii, posteriors = self.measured.radii, code_posteriors(self.model)
        return PlaqueMaps(self.tracer.reader, self._outline, radii, self.shadows, posteriors)

    @property
    def _is_drawn(self) -> np.ndarray:
        """(frames, 2): whether the lumen's border, and the vessel's, was drawn."""
        frames = np.arange(len(self.measured.radii))
        return np.stack([np.isin(frames, list(self.drawn[name])) for name in BORDERS], axis=1)


def _draw_labels(
    outline: Callable[[str, int], np.ndarray], in_view: np.ndarray, frame: int
) -> np.ndarray:
    """One frame's labels (y, x). `in_view` is the mask of the field of view."""
    lumen, vessel = (inside(outline(name, frame), in_view.shape) for name in BORDERS)
    labels = in_view * np.uint8(OUTSIDE * (lumen.any() or vessel.any()))
    labels[vessel], labels[lumen] = WALL, LUMEN
    return labels
