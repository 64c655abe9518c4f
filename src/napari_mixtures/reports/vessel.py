"""`write_report`: a lesion's figures as a page with pictures, and as CSV."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ImageColor

from ..data.atomic import refuse_existing, staged
from ..engine.running import compute
from ..io.formats import absolute
from ..measurement.sizes import heading
from ..measurement.tables import write_csv
from ..ultrasound.vessel import long_view as cuts
from ..ultrasound.vessel import wording
from ..ultrasound.vessel.frames import frame_axis
from ..ultrasound.vessel.lesion import Report, distances
from ..ultrasound.vessel.parts import BORDER_COLOURS, BORDERS, COMPOSITION, COMPOSITION_NAMES
from ..ultrasound.vessel.result import Vessel
from ..ultrasound.vessel.validity import MAX_REFERENCE_BURDEN, MAX_SHADOW_DEGREES
from .pages import Chart, Curve, Mark, render
from .pictures import report_picture

LONG_VIEW_WIDTH = 820
"""The width in pixels of the long view's picture."""
DOUBT_COLOUR = "#e0201c"
CALCIUM_COLOUR = "#20242b"
"""For calcium's curves, since its own white would not show on the page."""
OVERLAY_OPACITY = 0.55
"""Of the composition's colours over a cross-section."""
ADVENTITIA_RADIUS = 1.25
"""How far a picture reaches for a border to be judged, in multiples of that border's radius."""
CLEAR_FIELD = 0.85
"""The share of the field's radius beyond which a console may have written text."""
SITE_COLUMNS = ("lumen_", "vessel_", "plaque_", "calcium_", "attenuated_", "shadow_arc", "border_")
"""Prefixes of the columns that are shown for the reference frames and the narrowest frame."""
FROM_VESSEL_BORDER = ("vessel_", "plaque_")
"""Prefixes of the columns that depend on the vessel's border."""


def write_report(
    report: Report | Vessel,
    path: str | os.PathLike[str],
    *,
    degrees: float = 0.0,
    overwrite: bool = False,
) -> Path:
    """Write the standard report on a pullback: a page, and two tables beside it.

    Parameters
    ----------
    report : Report or Vessel
        From `Vessel.report`. A vessel gets its default report.
    path : path
        The page, such as "lad.html", which needs no other file. "lad_frames.csv" then has a row
        for each frame that counts, and "lad_lesion.csv" one row for the lesion.
    degrees : float, default 0
        The angle of the long view, clockwise from 12 o'clock.
    overwrite : bool, default False
        Whether to replace those files.

    Returns
    -------
    Path
        The absolute `path`.

    Examples
    --------
    >>> nm.write_report(vessel.report(frames=nm.gate(scan)), "lad.html")  # doctest: +SKIP
    """
    path, report = absolute(path), report.report() if isinstance(report, Vessel) else report
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report {path} must end in .html.")
    for file in () if overwrite else report_files(path):
        refuse_existing(file)
    with staged(path, overwrite) as stand_in:
        for file, write in zip(
            report_files(stand_in), report_writers(report, degrees), strict=True
        ):
            write(file)
    return path


def report_files(page: Path) -> list[Path]:
    """The paths of a report's three files: the page, the table of frames and that of the lesion."""
    return [page, *(page.with_name(f"{page.stem}_{name}.csv") for name in ("frames", "lesion"))]


def lesion_table(report: Report) -> pd.DataFrame:
    """The lesion's figures as one row."""
    return pd.DataFrame([{**report.summary, "use": "research only"}])


def report_writers(report: Report, degrees: float = 0.0) -> list[Callable[[Path], object]]:
    """For each of `report_files`, a function that writes it to the path that it is given."""
    return [
        lambda file: file.write_bytes(_page(report, degrees).encode(errors="replace")),
        partial(write_csv, report.table),
        partial(write_csv, lesion_table(report)),
    ]


def _page(report: Report, degrees: float) -> str:
    """The report as HTML. `degrees` is the angle of the long view, clockwise from 12 o'clock."""
    vessel, sites = report.vessel, report.sites
    table, units = vessel.table, (vessel.scan.unit,)
    greys = [
        _cross_section(vessel, frame, pixels)
        for frame, pixels in zip(
            sites.values(), cuts.pictures(vessel, list(sites.values())), strict=True
        )
    ]
    sections = [
        (grey, _caption(name, frame, table), _outlines(vessel, frame))
        for (name, frame), grey in zip(sites.items(), greys, strict=True)
    ]
    narrowest = sites["minimum lumen"]
    rows = [
        [wording.title_and_unit(name, units)[0]]
        + [
            _site_figure(table.loc[frame], name, frame in report.references, units)
            for frame in sites.values()
        ]
        for name in table
        if name.startswith(SITE_COLUMNS)
    ]
    return render(
        "vessel.html",
        title=f"IVUS report: {vessel.scan.name}" if vessel.scan.name else "IVUS report",
        about=_summary_text(report),
        warnings=report.warnings,
        lesion=wording.main_figures(report),
        painted_frames=len(vessel.drawn.strokes),
        calibration=report.summary["calibration"],
        composition=list(zip(COMPOSITION, wording.composition_figures(report), strict=True)),
        overlay=_with_composition(vessel, narrowest, greys[list(sites).index("minimum lumen")]),
        mark=wording.NOT_VALID.strip(),
        sections=sections,
        aspect=np.divide(*vessel.rays.catheter.pixel),
        site_headings=["", *(name.capitalize() for name in sites)],
        site_rows=rows,
        charts=_charts(report, degrees) if len(report.frames) > 1 else [],
        degrees=f"{degrees:g}",
    )


def _cross_section(vessel: Vessel, frame: int, pixels: np.ndarray) -> np.ndarray:
    """A frame's 8-bit picture (y, x). The vessel and its adventitia are never blanked."""
    radii = vessel.rays.polar(*np.ogrid[: pixels.shape[0], : pixels.shape[1]])[1]
    widest = np.nan_to_num(vessel.measured.radii[frame]).max()
    kept = max(widest, min(ADVENTITIA_RADIUS * widest, CLEAR_FIELD * vessel.rays.catheter.field))
    return report_picture(pixels[..., None], scanned=radii <= kept)[..., 0]


def _with_composition(vessel: Vessel, frame: int, grey: np.ndarray) -> np.ndarray:
    """A frame's 8-bit picture `grey` (y, x) as RGB, with the plaque's classes laid over it."""
    axes = vessel.scan.label_axes
    index = tuple(
        slice(frame, frame + 1) if axis == frame_axis(vessel.scan) else slice(None) for axis in axes
    )
    (labels,) = compute(vessel.composition_frames(lazy=True)[index])
    labels = np.moveaxis(labels, [axes.index("y"), axes.index("x")], [0, 1]).reshape(grey.shape)
    colours = np.array([(0, 0, 0), *(ImageColor.getrgb(tissue.colour) for tissue in COMPOSITION)])
    opacity = OVERLAY_OPACITY * (labels > 0)[..., None]
    return np.rint(grey[..., None] * (1 - opacity) + colours[labels] * opacity).astype(np.uint8)


def _site_figure(
    row: pd.Series, name: str, is_reference: bool, units: tuple[str | None, ...]
) -> str:
    """One column of a frame's `row` as text, marked if it fails a rule of validity."""
    hidden = name.startswith(FROM_VESSEL_BORDER) and row["shadow_arc_deg"] > MAX_SHADOW_DEGREES
    diseased = is_reference and name == "plaque_burden" and row[name] > MAX_REFERENCE_BURDEN
    text = wording.with_unit(name, row[name], units)
    return text + wording.NOT_VALID if hidden or diseased else text


def _summary_text(report: Report) -> str:
    """Sentences on how many frames were used, and how the lesion and references were chosen."""
    table, (first, last) = report.table, report.lesion
    how = dict.fromkeys(report.decisions, "wholly or partly suggested")
    how |= dict.fromkeys(report.marked, "marked")
    return (
        f"Frames that count: {len(table)} of {len(report.vessel.doubtful)}. "
        f"Excluded: {len(report.vessel.drawn.excluded)}. "
        f"With a drawn border: {table['drawn'].sum()}. Doubtful: {table['doubtful'].sum()}. "
        f"The lesion, from frame {first} to {last}, was {how['lesion']}, and the references were "
        f"{how['references']}. Frames are counted from 0."
    )


def _caption(name: str, frame: int, table: pd.DataFrame) -> str:
    notes = [word for word in ("drawn", "doubtful") if table[word][frame]]
    return ", ".join([f"{name.capitalize()}: frame {frame}", *notes])


def _outlines(vessel: Vessel, frame: int) -> list[Curve]:
    """A frame's borders as curves, with x in columns and y in rows."""
    outlines = {name: vessel.outline(name, frame) for name in BORDERS}
    return [
        Curve(points[:, 1], points[:, 0], BORDER_COLOURS[name]) for name, points in outlines.items()
    ]


def _charts(report: Report, degrees: float) -> list[Chart]:
    """Charts of the long view, areas, composition and arcs, over distance or else frames."""
    vessel, frames, table = report.vessel, report.frames, report.table
    (positions, unit), title = distances(vessel), "Frame"
    if unit and np.all(np.diff(positions) > 0):
        title = f"Distance ({unit})"
    else:
        positions = np.arange(len(positions), dtype=float)
    x = positions[frames]
    edges = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
    marks = [Mark(*positions[list(report.lesion)].tolist())]
    marks += [
        Mark(positions[frame], positions[frame], name.split()[0])
        for name, frame in report.sites.items()
    ]
    runs = np.flatnonzero(np.diff(table["doubtful"], prepend=False, append=False)).reshape(-1, 2)
    doubts = [Mark(edges[start], edges[stop], "", DOUBT_COLOUR) for start, stop in runs]
    x_range = float(positions.min()), float(positions.max())

    nearest = np.searchsorted(edges[1:-1], np.linspace(*x_range, LONG_VIEW_WIDTH))
    shown, columns = np.unique(nearest, return_inverse=True)
    picture = cuts.long_view(vessel, [degrees], frames[shown]).grey[columns, 0].T
    crossings = zip(BORDERS, cuts.borders_in_cut(vessel, degrees, frames), strict=True)
    borders = [Curve(x, side, BORDER_COLOURS[name]) for name, sides in crossings for side in sides]
    field, length = vessel.rays.catheter.field, vessel.unit or "px"
    areas = [
        Curve(x, table.filter(like=f"{name}_area").squeeze(axis=1), BORDER_COLOURS[name], name)
        for name in BORDERS
    ]
    classes = [
        Curve(
            x,
            table[heading(f"{name}_area", vessel.unit, 2)],
            CALCIUM_COLOUR if name == "calcified" else tissue.colour,
            name,
        )
        for name, tissue in zip(COMPOSITION_NAMES, COMPOSITION, strict=True)
    ]
    arcs = [
        Curve(x, table[f"{name}_arc_deg"], colour, name)
        for name, colour in (("shadow", COMPOSITION[-1].colour), ("calcium", CALCIUM_COLOUR))
    ]
    arcs.append(Curve(x_range, [MAX_SHADOW_DEGREES] * 2, DOUBT_COLOUR, "limit of validity"))
    return [
        Chart(
            title,
            f"From the catheter ({length})",
            borders,
            marks,
            x_range,
            (-field, field),
            picture,
        ),
        Chart(title, f"Area ({length}²)", areas, marks + doubts, x_range),
        Chart(title, f"Plaque ({length}²)", classes, marks, x_range),
        Chart(title, "Arc (°)", arcs, marks, x_range),
    ]
