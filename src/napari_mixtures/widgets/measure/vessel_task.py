"""An artery's borders, their plots along the pullback, and the strokes that correct them."""

from dataclasses import replace
from functools import partial

from magicgui.widgets import FloatSpinBox, Widget

from ...data.progress import Progress
from ...data.scan import Array
from ...data.tissue_class import COLOURS
from ...ultrasound.vessel.api import trace_vessel
from ...ultrasound.vessel.result import ECHO_CLASSES, LUMEN, OUTSIDE, PARTS, WALL, Vessel
from ..dock import Dock, row
from ..layers import label_colours, label_features
from ..picker import Picked
from ..scripts import call_script
from ..stroke_layers import add_strokes, paintable
from ..table import cell_text
from .task import Chart, Job, Report, Task, chosen_labels, starting
from .vessel_rings import show_rings

BRUSHES = {"Lumen": LUMEN, "Wall": WALL, "Outside": OUTSIDE}
COLOUR = {part.id: part.colour for part in PARTS}
BRUSH_SIZE = 4


class VesselTask(Task):
    title, action, name = "Vessel in IVUS", "Trace vessel", "vessel"

    def __init__(self, dock: Dock) -> None:
        self.viewer, self.picker = dock.viewer, dock.picker
        self.frame_spacing = FloatSpinBox(
            label="Frame step",
            tooltip="The distance between frames, in the image's unit: the pullback's speed "
            "divided by its frame rate.",
        )
        self.frame_spacing.native.setDecimals(4)
        self.frame_spacing.native.setSpecialValueText("From the image")
        self.strokes = self.picker.labels_box(
            "Corrections",
            "Strokes that the borders must respect: 1 outside, 2 wall and plaque, 3 lumen.",
            nothing="None",
        )
        tooltip = "Paint a stroke where the tracing is wrong, then trace again."
        self.brushes = row(
            *(
                dock.button(text, tooltip, partial(self._paint, one))
                for text, one in BRUSHES.items()
            )
        )
        self.brushes.label = "Paint"
        self.widgets = [self.picker.region, self.frame_spacing, self.strokes, self.brushes]

    def idle(self) -> list[Widget]:
        return [] if {"t", "z"} & set(self.picker.axes.value or "") else [self.frame_spacing]

    def job(self, picked: Picked) -> Job:
        strokes, code = None, list(picked.arguments)
        if self.strokes.value is not None:
            _, strokes, strokes_code = chosen_labels(self.strokes, picked)
            code.append(f"scribbles={strokes_code}")
        step = self.frame_spacing.value
        options = {"frame_spacing": step} if step and not self.idle() else {}

        def work(progress: Progress) -> tuple[Vessel, Array]:
            vessel = trace_vessel(
                picked.scan, mask=picked.mask, scribbles=strokes, progress=progress, **options
            )
            return vessel, vessel.labels

        script = call_script("trace_vessel", *code, **options)
        return Job(work, lambda traced: _show(picked, *traced), script)

    def _paint(self, part: int) -> None:
        """Take up the brush for a part, on a new layer if none is chosen."""
        picked = self.picker.picked()
        if self.strokes.value is None:
            self.strokes.value = add_strokes(self.viewer, picked.layer, "corrections", PARTS)
            self.strokes.value.brush_size = BRUSH_SIZE
        layer = self.viewer.layers.selection.active = paintable(self.strokes, picked)
        layer.selected_label, layer.mode = part, "paint"


def _show(picked: Picked, vessel: Vessel, labels: Array) -> Report:
    outputs = picked.outputs("vessel")
    new = outputs.find("vessel") is None
    colours = label_colours([replace(PARTS[0], colour="transparent"), *PARTS[1:]])
    style = {"colormap": colours, "features": label_features(PARTS), "opacity": 1}
    layer = outputs.show("vessel", labels, "labels", **style)
    show_rings(picked.viewer, layer, vessel, picked.axes)
    if new:
        layer.contour = 2

    table, unit = vessel.table, vessel.scan.unit
    lumen, outer = starting(table, "lumen_area", "vessel_area")
    narrowest = table.iloc[vessel.narrowest_frame]
    area = f"{cell_text(narrowest[lumen])} {f'{unit}²' if unit else 'pixels'}"
    burden = f"plaque burden {narrowest['plaque_burden']:.0%}"
    shares = ", ".join(f"{share:.0%} {name}" for name, share in vessel.plaque_shares.items())
    shown = [lumen, outer, "plaque_burden", "border_seen"]
    if len(table) == 1:
        return Report(f"Lumen area {area}, {burden}. The plaque is {shares}.", table, shown)

    x = starting(table, "distance", "time", "frame")[0]

    def chart(title: str, *curves: tuple[str, str, str | None]) -> Chart:
        return Chart(x, title, [(table[x], table[y], colour, name) for y, colour, name in curves])

    echoes = zip(ECHO_CLASSES, COLOURS, strict=False)
    charts = {
        "lumen and vessel area": chart(
            lumen.removeprefix("lumen_"),
            (lumen, COLOUR[LUMEN], "lumen"),
            (outer, COLOUR[WALL], "vessel"),
        ),
        "plaque burden": chart("plaque_burden", ("plaque_burden", COLOUR[WALL], None)),
        "echo classes in the plaque": chart(
            "share", *((f"plaque_{name}", colour, name) for name, colour in echoes)
        ),
    }
    line = (
        f"Minimum lumen area {area} in frame {vessel.narrowest_frame}, with {burden}. "
        f"Over all frames the plaque is {shares}."
    )
    return Report(line, table, ["frame", *shown], charts=charts)
