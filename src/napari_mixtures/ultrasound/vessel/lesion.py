"""Measure a lesion against its reference frames, as the ACC consensus on IVUS defines.

References
----------
.. [1] Mintz et al. (2001). American College of Cardiology clinical expert consensus document on
       standards for acquisition, measurement and reporting of intravascular ultrasound studies.
       Journal of the American College of Cardiology 37(5).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import ndimage

from ...data import checks
from ...data.decision import Decision
from ...data.units import METRES, Length, symbol
from ...measurement.sizes import heading
from .contours import Pair
from .parts import COMPOSITION_NAMES
from .validity import MAX_REFERENCE_BURDEN, REFERENCE_MM, Caution, check_rules, with_validity

if TYPE_CHECKING:
    from .result import Vessel

RECOVERED_SHARE = 0.8
"""A suggested lesion ends where the lumen has come back this share of the way from its minimum to
the largest within twice `REFERENCE_MM`."""
SIDES = ("distal", "proximal")
"""A catheter is pulled back towards the heart, so the first frames are distal."""
AT_NARROWEST = (
    "vessel_area",
    "plaque_burden",
    "lumen_diameter",
    "lumen_ecc",
    "plaque_thickness_max",
)
"""The prefixes of the columns that the summary takes from the frame with the minimum lumen."""


@dataclass(frozen=True, eq=False)
class Report:
    """A lesion in a traced pullback. `write_report` saves it as CSV or as a page.

    Attributes
    ----------
    summary : dict
        The lesion's figures by name, with the unit in the name. One that cannot be known is NaN.
        A figure that a rule of validity governs is followed by a bool, such as
        "valid_area_stenosis". "cautions" and "calibration" are text.
    lesion : (int, int)
        Its first and last frame.
    references : (int or None, int or None)
        The distal and the proximal reference, or None where no frame lies on that side.
    frames : ndarray of int
        The frames that count.
    decisions : mapping of Decision
        Whether the "lesion" and the "references" were marked or suggested.
    cautions : tuple of Caution
        Each rule of validity that the lesion fails, with its `reason` and the `figures` affected.
    """

    vessel: "Vessel" = field(repr=False)
    summary: Mapping[str, Any]
    lesion: tuple[int, int]
    references: Pair
    frames: np.ndarray = field(repr=False)
    decisions: Mapping[str, Decision] = field(repr=False)
    cautions: tuple[Caution, ...] = field(repr=False)

    @property
    def table(self) -> pd.DataFrame:
        """The vessel's table, for the frames that count."""
        return self.vessel.table.iloc[self.frames].reset_index(drop=True)

    @property
    def marked(self) -> list[str]:
        """Which of "lesion" and "references" were marked in full, with no frame suggested."""
        return [
            name
            for name, decision in self.decisions.items()
            if decision == Decision.given(name, decision.value)
        ]

    @property
    def sites(self) -> dict[str, int]:
        """The frames of the "distal reference", "minimum lumen" and "proximal reference"."""
        distal, proximal = self.references
        narrowest = self.summary["minimum_lumen_frame"]
        sites = {"distal reference": distal, "minimum lumen": narrowest}
        sites["proximal reference"] = proximal
        return {name: frame for name, frame in sites.items() if frame is not None}

    @property
    def warnings(self) -> list[str]:
        """Sentences on what may make the figures wrong."""
        doubtful, count = self.vessel.doubtful, self.summary["doubtful_frames"]
        sentences = [
            f"The {name} is in a doubtful frame."
            for name, frame in self.sites.items()
            if doubtful[frame]
        ]
        if count:
            sentences.append(f"Doubtful frames in the lesion: {count}.")
        if self.references == (None, None):
            sentences.append("No frame lies outside the lesion to be its reference.")
        for reason, figures in self.cautions:
            names = ", ".join(figure.removesuffix("_max").replace("_", " ") for figure in figures)
            sentences.append(f"{reason} Do not rely on: {names}.")
        return sentences


def measure_lesion(
    vessel: "Vessel",
    lesion: Pair | None,
    references: Pair | None,
    frames: Sequence[int] | np.ndarray | None,
) -> Report:
    """Measure a lesion, from the given frames, else those marked in the vessel, else suggestions.

    `lesion` is its first and last frame, `references` the distal and proximal reference frames, and
    `frames` those that count. Any may be None.
    """
    table, unit = vessel.table, vessel.unit
    if frames is None:
        frames = vessel.drawn.beats or range(len(table))
    counted = _checked_frames(frames, len(table))
    counted = counted[~table["excluded"].to_numpy()[counted]]
    areas = table[heading("lumen_area", unit, 2)]
    lumen = areas.iloc[counted].dropna()
    if lumen.empty:
        raise ValueError("None of the frames that count has a lumen.")
    distance, distance_unit = distances(vessel)
    scale = Length(1, distance_unit).to("mm") if symbol(distance_unit) in METRES else np.nan
    mm = distance * scale
    marked = _marks("lesion", lesion, vessel.drawn.lesion, len(table))
    stored = [
        None if frame in vessel.drawn.excluded else frame for frame in vessel.drawn.references
    ]
    given = _marks("references", references, stored, len(table))
    ends = _lesion_ends(lumen, mm, marked, given)
    trusted = ~table["doubtful"]
    healthy = trusted & table["valid_vessel"] & (table["plaque_burden"] <= MAX_REFERENCE_BURDEN)
    candidates = [lumen[healthy[lumen.index]], lumen[trusted[lumen.index]], lumen]
    distal, proximal = (
        _reference_frame(candidates, mm, end, side) if reference is None else reference
        for reference, end, side in zip(given, ends, (-1, 1), strict=True)
    )
    for frame in given:
        if frame is not None and np.isnan(areas[frame]):
            raise ValueError(f"Frame {frame} is blank, so it cannot be a reference.")
        if frame in vessel.drawn.excluded:
            raise ValueError(f"Frame {frame} is excluded, so it cannot be a reference.")
    near = f" within {REFERENCE_MM:.0f} mm" if np.isfinite(mm).all() else ""
    decisions = {
        "lesion": _decision("lesion", ends, marked, "Where the lumen narrows about its minimum."),
        "references": _decision(
            "references", (distal, proximal), given, f"The largest lumen{near} on each side."
        ),
    }
    summary = _summary(vessel, table, lumen.index.to_numpy(), ends, (distal, proximal))
    sides = {
        side: (table.loc[frame], abs(mm[frame] - mm[end]))
        for side, frame, end in zip(SIDES, (distal, proximal), ends, strict=True)
        if frame is not None
    }
    inside = table.loc[lumen.loc[ends[0] : ends[1]].index]
    cautions = tuple(check_rules(inside, table.loc[summary["minimum_lumen_frame"]], sides))
    summary = with_validity(summary, cautions) | {"calibration": _calibration(vessel)}
    return Report(vessel, summary, ends, (distal, proximal), counted, decisions, cautions)


def distances(vessel: "Vessel") -> tuple[np.ndarray, str | None]:
    """Each frame's distance along the pullback, (frames,), and its unit. NaN if it is not known."""
    for name, values in vessel.places.items():
        if name.startswith("distance"):
            return np.asarray(values, float), name.partition("_")[2] or None
    return np.full(len(vessel.measured.radii), np.nan), "mm"


def _calibration(vessel: "Vessel") -> str:
    """Sentences on the pixel size, frame rate, speed and frame spacing that the figures rest on."""
    height, width = vessel.rays.catheter.pixel
    pixel = f"{height:.4g} × {width:.4g} {vessel.unit}" if vessel.unit else "not known"
    (distance, unit), times = distances(vessel), vessel.places.get("time_s", [np.nan])
    steps = vessel.shape[0] - 1 or np.nan
    spacing, interval = abs(distance[-1] - distance[0]) / steps, (times[-1] - times[0]) / steps
    rate = 1 / (interval or np.nan)
    means = {"Frame rate": (rate, "a second")}
    means["Pullback speed"] = (spacing * rate if unit else np.nan, f"{unit}/s")
    means["Frame spacing"] = (spacing if unit else np.nan, f"{unit}")
    return f"Pixel size: {pixel}. " + " ".join(
        f"{name}: {value:.4g} {words}." if np.isfinite(value) else f"{name}: not known."
        for name, (value, words) in means.items()
    )


def _summary(
    vessel: "Vessel",
    table: pd.DataFrame,
    frames: np.ndarray,
    ends: tuple[int, int],
    references: Pair,
) -> dict[str, Any]:
    """`Report.summary` for a lesion with these `ends`, among the counted `frames`."""
    unit, (distance, distance_unit) = vessel.unit, distances(vessel)
    lumen, outer = (heading(f"{name}_area", unit, 2) for name in ("lumen", "vessel"))
    inside = table.iloc[frames[(frames >= ends[0]) & (frames <= ends[1])]]
    narrowest = table.loc[inside[lumen].idxmin()]
    reference = table.loc[
        [frame for frame in references if frame is not None], [lumen, outer]
    ].mean()
    summary = {
        "lesion_first_frame": ends[0],
        "lesion_last_frame": ends[1],
        heading("lesion_length", distance_unit): abs(distance[ends[1]] - distance[ends[0]]),
        "minimum_lumen_frame": narrowest["frame"],
        f"minimum_{lumen}": narrowest[lumen],
        **{name: narrowest[name] for name in table if name.startswith(AT_NARROWEST)},
        **{f"{side}_reference_frame": frame for side, frame in zip(SIDES, references, strict=True)},
        f"reference_{lumen}": reference[lumen],
        f"reference_{outer}": reference[outer],
        "area_stenosis": 1 - narrowest[lumen] / reference[lumen],
        "remodelling_index": narrowest[outer] / reference[outer],
    }
    # A volume needs areas and distances in units that can be converted into one another.
    convertible = unit == distance_unit or {symbol(unit), symbol(distance_unit)} <= METRES.keys()
    along = distance * (Length(1, distance_unit).to(symbol(unit)) if convertible else np.nan)
    span = np.arange(ends[0], ends[1] + 1)
    placed = np.isfinite(along[span]).all()
    amounts = {}
    for name in ("lumen", "vessel", "plaque", *COMPOSITION_NAMES):
        areas = table[heading(f"{name}_area", unit, 2)].iloc[frames].dropna()
        between = np.interp(span, areas.index, areas) if len(areas) else span * np.nan
        volume = abs(np.trapezoid(between, along[span])) if placed else np.nan
        summary[heading(f"{name}_volume", unit, 3)] = volume
        # Without a volume, the shares are those of evenly spaced frames.
        amounts[name] = volume if placed and np.ptp(along[span]) else between.sum()
    plaque, total = inside[[heading("plaque_area", unit, 2), outer]].dropna().sum()
    summary["percent_atheroma_volume"] = 100 * plaque / total if total else np.nan
    parts = pd.Series(amounts)[list(COMPOSITION_NAMES)]
    summary |= (parts / parts.sum()).add_prefix("plaque_").to_dict()
    for name in ("calcium", "attenuated", "shadow"):
        summary[f"{name}_arc_max_deg"] = inside[f"{name}_arc_deg"].max()
    summary |= {"frames": len(inside), "doubtful_frames": inside["doubtful"].sum()}
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in summary.items()
    }


def _lesion_ends(
    lumen: pd.Series, mm: np.ndarray, marked: Pair, references: Pair
) -> tuple[int, int]:
    """The lesion's first and last frame: as `marked`, or else where the lumen has recovered.

    `lumen` is the area by frame, and `mm` is every frame's distance along the pullback.
    """
    first, last = marked
    if first is not None and last is not None and first > last:
        raise ValueError(f"The lesion's first frame, {first}, comes after its last, {last}.")
    within = lumen.loc[first:last]
    if within.empty:
        raise ValueError("The lesion holds no frame that counts and has a lumen. Make it longer.")
    # A lesion that is suggested lies between the references that are marked.
    between = within.loc[references[0] : references[1]]
    narrowest = int((within if between.empty else between).idxmin())
    smooth = pd.Series(ndimage.median_filter(lumen, 5, mode="nearest"), lumen.index)
    ends = []
    for mark, side in zip(
        marked, (smooth.loc[:narrowest][::-1], smooth.loc[narrowest:]), strict=True
    ):
        side = side[~(np.abs(mm[side.index] - mm[narrowest]) > 2 * REFERENCE_MM)]
        wide = side.iloc[1:] >= lumen[narrowest] + RECOVERED_SHARE * (side.max() - lumen[narrowest])
        ends.append(int(side.index[wide.argmax() if len(wide) else 0]) if mark is None else mark)
    return ends[0], ends[1]


def _reference_frame(
    candidates: Sequence[pd.Series], mm: np.ndarray, end: int, side: int
) -> int | None:
    """The frame with the largest lumen near one `end` of the lesion, or None if there is none.

    `side` is -1 for before it and 1 for after. Each of the `candidates` is the lumen's area in
    some frames, and the first that has a frame there is used.
    """
    for areas in candidates:
        beyond = side * (areas.index - end) > 0
        near = areas[beyond & ~(np.abs(mm[areas.index] - mm[end]) > REFERENCE_MM)]
        if not near.empty:
            return int(near.idxmax())
    return None


def _marks(name: str, given: Any, stored: Sequence[int | None], count: int) -> Pair:
    """Two checked frame numbers: each is the `given` one, or else the `stored` one, or None."""
    given = (None, None) if given is None else given
    if np.ndim(given) != 1 or len(given) != 2:
        raise ValueError(f"{name}={given!r} must be two frames, either of which may be None.")
    first, second = (
        saved if frame is None else checks.whole_number(name, frame, 0, count - 1)
        for frame, saved in zip(given, stored, strict=True)
    )
    return first, second


def _checked_frames(frames: Any, count: int) -> np.ndarray:
    numbers = [checks.whole_number("frames", frame, 0, count - 1) for frame in np.ravel(frames)]
    return np.unique(np.array(numbers, int))


def _decision(keyword: str, value: Pair, marked: Pair, evidence: str) -> Decision:
    if None in marked:
        return Decision(list(value), evidence, keyword)
    return Decision.given(keyword, list(value))
