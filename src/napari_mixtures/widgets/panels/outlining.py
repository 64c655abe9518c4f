"""The Outline tool, which the Segment and Project docks share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Container, FileEdit
from napari.layers import Labels
from qtpy.QtCore import QObject, QTimer

from ...data.progress import Progress
from ...data.tissue_class import TissueClass
from ...segmentation.outlining.api import Outliner
from ...segmentation.outlining.picture import MAX_PIXELS
from ...segmentation.outlining.result import Outline
from ..docks.base import Dock, form, row, text_line
from ..layers.outline_pen import OutlinePen
from ..layers.placement import Pose, grid_shape
from ..layers.state import layer_state
from ..layers.strokes import names_of
from ..runner import Runner
from .brush import Brush
from .navigation import axes_on_show, box_on_show
from .object_edits import TOOL_STYLE, keep_object
from .picker import Picked
from .settings import refill, set_visible

AS_OBJECT = 0
"""The value under Keep as that is no class's ID."""
SETTLE_MS = 600
"""The part on show is prepared for clicks once the view has been still for this long."""
MAX_STROKE_PIXELS = 2**24
"""The most pixels that are painted at once. napari keeps the index of each, for its undo."""
BEGIN = "Click on a structure, or drag a box around it. Hold Space to pan."
GO_ON = "Click to add, and right-click or Shift-click to cut. Enter keeps it, and Escape drops it."


@dataclass(frozen=True, eq=False)
class Sketch:
    """The prompts of one outline, and the `view` at the first of them, as in `nm.outline`."""

    view: Any
    clicks: tuple[tuple[np.ndarray, bool], ...] = ()
    box: np.ndarray | None = None


class OutlineTool(QObject):
    """Outlines a structure from clicks, and keeps it. Put `button` in a row, and `widget` below.

    Parameters
    ----------
    dock : Dock
    image : callable
        Gives the image that is worked on, or raises a `ValueError` that says what to do.
    strokes : callable
        Gives that image's layer of strokes, which it adds if need be.
    brush : Brush
        Its classes are offered under Keep as.
    mask : callable, optional
        Gives the mask that outlines stay inside, or None. By default that is the image's own.

    Attributes
    ----------
    pen : OutlinePen or None
        It is None unless the tool is in hand.
    outline : Outline or None
        The outline on show.
    runner : Runner
        The tool's own, so that a click and the dock's labelling do not cancel each other.
    """

    def __init__(
        self,
        dock: Dock,
        image: Callable[[], Picked],
        strokes: Callable[[], Labels],
        brush: Brush,
        mask: Callable[[], Any] | None = None,
    ) -> None:
        super().__init__(dock.native)
        self.pen: OutlinePen | None = None
        self.outline: Outline | None = None
        self._dock, self._image, self._strokes, self._brush = dock, image, strokes, brush
        self._mask = mask or (lambda: image().mask)
        self._history: list[Sketch] = []
        """The prompts after each click or box. The last are the present ones."""
        self._answered = 0
        """How many of those there were for the outline on show."""
        self._keeping = False
        self._outliner: tuple[object, Outliner] | None = None

        self.runner = Runner(dock.docking)
        self.runner.failed.connect(self._on_failed)
        self.runner.progressed.connect(self._on_progress)
        self._settled = QTimer(self)
        self._settled.setSingleShot(True)
        self._settled.setInterval(SETTLE_MS)
        self._settled.timeout.connect(dock.guarded(self._prepare))

        self.button = dock.button("Outline", "Outline one structure with a click.", self._toggle)
        self.button.native.setCheckable(True)
        self.button.native.setStyleSheet(TOOL_STYLE)
        self.keep_as = ComboBox(
            label="Keep as",
            choices=lambda _: self._targets(),
            value=1,
            tooltip="An object is counted and measured as it is. Strokes also teach its class.",
        )
        self.through = ComboBox(
            label="Outline in",
            choices=lambda _: self._directions(),
            tooltip="Carry the outline on for as long as the structure lasts. Click where it errs.",
        )
        self.deep = CheckBox(
            text="Use Segment Anything",
            tooltip="Better for irregular and patterned structures. It needs the deep extra, "
            "downloads a network of 156 MB once, and takes a few seconds for each new picture.",
        )
        self.weights = FileEdit(
            label="Network",
            mode="d",
            tooltip="A folder that holds the network. Leave it empty to download that once.",
        )
        self.hint = text_line()
        buttons = row(
            dock.button("Keep", "Keep the outline, and begin the next (Enter).", self.keep),
            dock.button("Back", "Take back the last click (Backspace).", self.back),
            dock.button("Drop", "Forget the outline (Escape).", self.drop),
        )
        controls = form(self.keep_as, self.through, self.deep, self.weights)
        self.widget = Container(widgets=[controls, buttons, self.hint], labels=False)
        self.widget.margins = (0, 0, 0, 0)
        self.widget.hide()

        for control in (self.through, self.deep):
            control.changed.connect(dock.guarded(self._update))
        self.weights.line_edit.native.textChanged.connect(self._schedule)
        dock.picker.image.changed.connect(self.put_down)
        self.runner.dropped.connect(self.put_down)

    def pick_up(self) -> None:
        """Make the mouse outline structures in the image."""
        self.put_down()
        picked, guarded = self._image(), self._dock.guarded
        self._view(picked)
        keys = {"Enter": self.keep, "Backspace": self.back, "Escape": self._escape}
        self.pen = OutlinePen(
            self,
            picked,
            lambda point, inside: guarded(partial(self._click, point, inside))(),
            lambda corners: guarded(partial(self._box, corners))(),
            self.put_down,
            {key: guarded(action) for key, action in keys.items()},
        )
        for event in self._view_events():
            event.connect(self._schedule)
        kept_objects = self.keep_as.value == AS_OBJECT
        refill(self.through)
        refill(self.keep_as)
        selected = 1 if self._brush.layer is None else int(self._brush.layer.selected_label)
        if not kept_objects:
            self.keep_as.value = selected if selected and selected in self.keep_as.choices else 1
        self.button.native.setChecked(True)
        self.widget.show()
        self._update()

    def put_down(self) -> None:
        """Drop any outline, and give the mouse back to napari."""
        if (pen := self.pen) is not None:
            self.pen = None
            for event in self._view_events():
                event.disconnect(self._schedule)
            pen.remove()
        self._settled.stop()
        self.runner.cancel()
        self._history, self._answered, self._keeping, self.outline = [], 0, False, None
        self.button.native.setChecked(False)
        self.widget.hide()

    def keep(self) -> None:
        """Keep the outline as an object or as strokes, as soon as it has every click."""
        if self.pen is None or not self._history:
            raise ValueError("There is no outline to keep. Click on a structure first.")
        self._keeping = self.runner.busy
        if self._keeping or self.outline is None:
            return
        picked, outline, target = self.pen.picked, self.outline, self.keep_as.value
        if not outline.sections:
            raise ValueError("The outline is empty. Take back the last click.")
        if target == AS_OBJECT:
            keep_object(picked, outline.corner, outline.mask)
            self._dock.say("It is kept as an object, which is shown when the objects are measured.")
        else:
            indices = _indices_of(outline, picked)
            layer = self._strokes()
            self.pen.raise_to_top()
            _paint(layer, picked, indices, target)
            self._brush.know([TissueClass.numbered(target)])
            refill(self.keep_as)
            self.keep_as.value = target
        self.drop()

    def back(self) -> None:
        """Take back the last click or box."""
        self._history = self._history[:-1]
        self._update()

    def drop(self) -> None:
        """Forget the outline, and keep the tool in hand."""
        self._history = []
        self._update()

    def _toggle(self) -> None:
        if self.pen is None:
            self.pick_up()
        else:
            self.put_down()

    def _escape(self) -> None:
        if self._history:
            self.drop()
        else:
            self.put_down()

    def _click(self, point: np.ndarray, inside: bool) -> None:
        sketch, shape = self._sketch(), self._image().scan.label_shape
        if ((point >= 0) & (point < shape)).all():
            self._history.append(replace(sketch, clicks=(*sketch.clicks, (point, inside))))
            self._update()

    def _box(self, corners: np.ndarray) -> None:
        """A box begins the outline anew."""
        self._history.append(Sketch(self._view(self._image()), box=corners))
        self._update()

    def _sketch(self) -> Sketch:
        view = self._view(self._image())
        return self._history[-1] if self._history else Sketch(view)

    def _update(self) -> None:
        """Outline the present prompts in the background, or with none prepare for the first."""
        if (pen := self.pen) is None:
            return
        set_visible(self.weights, self.deep.value)
        set_visible(self.through, len(self.through.choices) > 1)
        self._keeping = False
        if not self._history:
            self.outline, self._answered = None, 0
            pen.show((), (), None)
            self._prepare()
            return
        sketch, outliner, count = self._history[-1], self._current_outliner(), len(self._history)
        through = self.through.value or None
        pen.show(self.outline.contours if self.outline else (), sketch.clicks, sketch.box)

        def work(progress: Progress) -> tuple[Outline, list[np.ndarray]]:
            points, inside = ([click[i] for click in sketch.clicks] for i in range(2))
            outline = outliner.outline(points, inside, sketch.box, through, sketch.view, progress)
            return outline, outline.contours

        def show(answer: tuple[Outline, list[np.ndarray]]) -> None:
            self.outline, self._answered, self.hint.value = answer[0], count, GO_ON
            pen.show(answer[1], sketch.clicks, sketch.box)
            if self._keeping:
                self._dock.guarded(self.keep)()

        self._dock.say("")
        self.runner.start(work, show)

    def _prepare(self) -> None:
        if self.pen is not None and not self._history:
            picked, outliner = self._image(), self._current_outliner()
            plane = picked.plane().get("t", 0), picked.plane().get("z", 0)
            self.hint.value = BEGIN
            work = partial(outliner.prepare, plane, self._view(picked))
            self.runner.start(work, lambda _: setattr(self.hint, "value", BEGIN))

    def _schedule(self) -> None:
        self._settled.start()

    def _on_progress(self, done: float) -> None:
        if self.deep.value or self.through.value:
            self.hint.value = f"Working… {done:.0%}"

    def _on_failed(self, message: str) -> None:
        """The prompts go back to those of the outline on show."""
        self._history, self._keeping = self._history[: self._answered], False
        self.hint.value = GO_ON if self._history else BEGIN
        if self.pen is not None and self.outline is not None and self._history:
            self.pen.show(self.outline.contours, self._history[-1].clicks, self._history[-1].box)
        elif self.pen is not None:
            self.pen.show((), (), None)
        self._dock.complain(message)

    def _current_outliner(self) -> Outliner:
        picked, features = self._image(), "deep" if self.deep.value else "auto"
        weights = self.weights.line_edit.value.strip() if self.deep.value else ""
        key = self.pen, picked.arguments, list(map(layer_state, picked.layers)), features, weights
        if self._outliner is None or self._outliner[0] != key:
            self._outliner = key, Outliner.of(picked.scan, self._mask(), features, weights or None)
        return self._outliner[1]

    def _view(self, picked: Picked) -> np.ndarray:
        """Two corners (2, 2) of the part on show, or of the whole plane if that is small."""
        if set(axes_on_show(picked)) != {"y", "x"}:
            raise ValueError("Outline works on rows and columns. Show the image's y and x axes.")
        shape = picked.scan.size("y"), picked.scan.size("x")
        if np.prod(shape) <= MAX_PIXELS:
            return np.array([(0, 0), shape])
        return box_on_show(picked)[:, 2:]

    def _view_events(self) -> list[Any]:
        viewer = self._dock.viewer
        camera = viewer.scene.camera.events
        return [camera.center, camera.zoom, viewer.dims.events.point]

    def _targets(self) -> list[tuple[str, int]]:
        names = {1: "Class 1", 2: "Class 2"} | names_of(self._brush.layer)
        strokes = [(f"Strokes of {name}", class_id) for class_id, name in sorted(names.items())]
        return [("An object", AS_OBJECT), *strokes, ("Strokes of a new class", max(names) + 1)]

    def _directions(self) -> list[tuple[str, str]]:
        choices = [("This plane", ""), ("All its slices", "z"), ("All its frames", "t")]
        long = [axis for axis in "zt" if self.pen and self.pen.picked.scan.size(axis) > 1]
        return [(text, axis) for text, axis in choices if not axis or axis in long]


def _indices_of(outline: Outline, picked: Picked) -> np.ndarray:
    """The outline's pixels (N, D), along the dimensions of the image's layer."""
    if np.count_nonzero(mask := outline.mask) > MAX_STROKE_PIXELS:
        raise ValueError("That is too large to keep as strokes. Zoom in, and outline a part of it.")
    shown = np.rint(picked.layer.world_to_data(picked.viewer.dims.point)).astype(np.int32)
    pixels = np.argwhere(mask) + outline.corner
    indices = np.tile(shown, (len(pixels), 1))
    indices[:, [picked.axes.index(axis) for axis in picked.scan.label_axes]] = pixels
    return indices


def _paint(layer: Labels, picked: Picked, indices: np.ndarray, label: int) -> None:
    """Paint the pixels of a `layer` that lie on the image's `indices` (N, D), as one stroke."""
    if not layer.editable:
        raise ValueError(f"'{layer.name}' cannot be painted on.")
    count, target = layer.ndim, Pose.of(layer)
    image = Pose.of(picked.layer).converted(target.units).matrix[-count - 1 :]
    transform = np.linalg.solve(target.matrix, image)[:-1]
    pixels = np.rint(indices @ transform[:, :-1].T + transform[:, -1]).astype(int)
    layer.data_setitem(
        tuple(pixels[((pixels >= 0) & (pixels < grid_shape(layer))).all(1)].T), label
    )
