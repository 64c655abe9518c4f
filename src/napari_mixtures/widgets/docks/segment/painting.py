"""The Segment dock's controls for strokes, and its watch on the layer that holds them."""

from collections.abc import Callable, Sequence
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import QTimer

from ....data.checks import MAX_CLASSES
from ....data.strokes import Strokes
from ....data.tissue_class import TissueClass
from ....engine.tiles import GRID
from ....prepare.source import Source
from ....prepare.stroke_reading import read_strokes
from ....segmentation.painting.live import LiveSegmenter
from ....segmentation.painting.uncertainty import Place
from ...layers.metadata import LAYER_METADATA
from ...layers.outputs import is_result
from ...layers.strokes import add_strokes, can_go_on, made_for_another, paintable, scribbles_of
from ...panels.picker import Picked
from ...runner import Runner
from ..base import Dock, form, row
from .brush import Brush

SETTLE_MS = 15
"""Events that come this close together are one change."""
SHOWN_SIDE = 240
"""About how many pixels across the view is after a move to a place."""


class Painting:
    """Calls `changed` with the painted IDs after each stroke, erasure, undo or redo, if live."""

    def __init__(self, dock: Dock, begin: Callable[[], None], changed: Callable[[list[int]], None]):
        self.dock, self.viewer, self._changed = dock, dock.viewer, changed
        self.layer: Labels | None = None
        self._seen: Strokes | None = None
        self._session: tuple[list, Picked, LiveSegmenter] | None = None

        self.strokes = dock.picker.labels_box(
            "Strokes",
            "A Labels layer on which each class is painted here and there.",
            nothing="None",
        )
        self.new_button = dock.button(
            "Paint", "Pick up the brush, on a new layer if need be.", begin
        )
        self.new_button.max_width = 56
        self.chooser = row(self.strokes, self.new_button)
        self.chooser.label = "Strokes"

        self.brush = Brush()
        self.live = CheckBox(text="Live", value=True, tooltip="Update after every stroke.")
        self.live.min_width = self.live.max_width = 56
        brush_row = row(self.live)
        brush_row.native.layout().insertWidget(0, self.brush, 1)
        brush_row.label = "Brush"
        self.reach = ComboBox(
            label="Strokes find",
            choices=[("All that looks alike", "everywhere"), ("Only what they lie on", "near")],
            tooltip="Find every nucleus or all the water; or outline one vessel, lesion or object.",
        )
        self.priors = ComboBox(
            label="Priors",
            choices=[("Equal", "equal"), ("As much as is painted", "counted"), ("Typed", "typed")],
            tooltip="How likely each painted class is before a pixel is looked at.",
        )
        self.typed = LineEdit(label="Typed", tooltip="A number for each class, such as 3, 1.")
        self.widgets = [self.chooser, brush_row, self.reach]
        self.advanced: Container = form(self.priors, self.typed)
        self._only_painting = [brush_row, self.reach, self.advanced]

        self._reader = Runner(dock.docking)
        self._reader.failed.connect(dock.complain)
        self._timer = QTimer(dock.native)
        self._timer.setSingleShot(True)
        self._timer.setInterval(SETTLE_MS)
        self._timer.timeout.connect(dock.guarded(self._look))
        self._converter = QTimer(dock.native)
        self._converter.setSingleShot(True)
        self._converter.timeout.connect(dock.guarded(self.convert))
        self.brush.chosen.connect(self.pick_up)
        # magicgui does not announce a change to None.
        self.strokes.native.currentIndexChanged.connect(lambda _: self.follow())
        dock.picker.image.changed.connect(self._leave_behind)
        self.priors.changed.connect(self.follow)
        self.viewer.layers.events.removing.connect(self._let_go)
        for control in (self.live, self.reach, self.priors):
            control.changed.connect(self.again)
        self.typed.native.editingFinished.connect(self.again)
        dock.docking.reopened.connect(self.again)

    @property
    def pending(self) -> bool:
        """Whether the strokes may have changed without `changed` having heard yet."""
        return self._timer.isActive() or self._converter.isActive() or self._reader.busy

    def options(self, correcting: bool) -> dict[str, Any]:
        """The keywords for `segment` that need to be given."""
        if self.reach.value == "near":
            return {"reach": "near"}
        if correcting or self.priors.value == "equal":
            return {}
        if self.priors.value == "counted":
            return {"priors": "counted"}
        try:
            return {"priors": [float(one) for one in self.typed.value.replace(",", " ").split()]}
        except ValueError:
            raise ValueError("Type the priors as a number for each class, such as 3, 1.") from None

    def begin(self, classes: Sequence[TissueClass]) -> None:
        """Pick up the brush, on a new layer for these classes unless the image has its own."""
        picked = self.session()[0]
        if self.layer is None or not can_go_on(self.layer, picked):
            self.strokes.value = add_strokes(self.viewer, picked.layer, "strokes", classes)
        self.pick_up()

    def pick_up(self) -> None:
        if self.layer is not None:
            self.viewer.layers.selection.active = self.layer
            self.layer.visible, self.layer.mode = True, "paint"

    def keep_on_top(self) -> None:
        """Strokes must show over the labels."""
        layers = self.viewer.layers
        if self.layer in layers and any(map(is_result, layers[layers.index(self.layer) :])):
            active = layers.selection.active
            layers.move(layers.index(self.layer), len(layers))
            layers.selection.active = active

    def follow(self) -> None:
        """Watch the chosen layer, and show the controls that apply."""
        layer = self.strokes.value
        if isinstance(layer, Image):
            self._converter.start()  # not now, since adding a layer refills the box
            layer = None
        for widget in self._only_painting:
            widget.visible = layer is not None
        self.typed.visible = self.priors.value == "typed"
        if layer == self.layer:
            return
        # Undo and redo announce nothing but the redrawing.
        for name in ("paint", "set_data"):
            if self.layer is not None:
                getattr(self.layer.events, name).disconnect(self._stir)
            if layer is not None:
                getattr(layer.events, name).connect(self._stir)
        self.layer = layer
        self.brush.follow(layer)
        if layer is None:
            self._session = None
        self.again()

    def again(self) -> None:
        """Update as if the strokes had changed."""
        self._seen = None
        self._stir()

    def session(self, fresh: bool = False) -> tuple[Picked, LiveSegmenter]:
        """What is picked, and what has been worked out about it, unless that must be `fresh`."""
        state = self._state()
        if fresh or self._session is None or self._session[0] != state:
            picked = self.dock.picker.picked()
            self._session = (state, picked, LiveSegmenter(picked.scan, picked.mask))
        return self._session[1:]

    def go_to(self, picked: Picked, place: Place) -> None:
        """Bring a place along t, z, y and x to the middle of the view."""
        layer, dims, camera = picked.layer, self.viewer.dims, self.viewer.scene.camera
        here = zip(picked.axes, layer.world_to_data(dims.point), strict=True)
        world = layer.data_to_world([place[GRID.index(a)] if a in GRID else i for a, i in here])
        point = (*dims.point[: dims.ndim - layer.ndim], *world)
        dims.set_point(list(dims.not_displayed), [point[axis] for axis in dims.not_displayed])
        camera.center = tuple(point[axis] for axis in dims.displayed)
        side = min(SHOWN_SIDE, max(picked.scan.size("y"), picked.scan.size("x")) / 2)
        camera.zoom = min(self.viewer.canvas.size) / (side * layer.extent.step[-1])
        self.pick_up()

    def convert(self) -> None:
        """Strokes that were opened as a picture become a layer to paint on."""
        if isinstance(self.strokes.value, Image):
            try:
                paintable(self.strokes, self.session()[0])
            except ValueError:
                self.strokes.value = None
                raise

    def _let_go(self, event: Any) -> None:
        """When the strokes are removed, no other layer may take their place."""
        if self.viewer.layers[event.index] == self.layer:
            self.strokes.value = None

    def _leave_behind(self, image: Image | None) -> None:
        """On another image of the same size, the strokes would lie on the wrong things."""
        if (layer := self.layer) is not None and made_for_another(layer, image):
            self.strokes.value = None
            self.dock.say(
                f"'{layer.name}' is for another image. To use its classes here, press Save model… "
                "and then Load model… under Advanced."
            )

    def _stir(self) -> None:
        if self.layer is not None and self.live.value and self.dock.docking.is_open:
            self._timer.start()

    def _look(self) -> None:
        if self.layer is None:
            return
        picked, _ = self.session()
        scribbles, _ = scribbles_of(self.layer, picked)
        self._reader.start(lambda _: read_strokes(scribbles, Source(picked.scan)), self._compare)

    def _compare(self, strokes: Strokes) -> None:
        seen, self._seen = self._seen, strokes
        if self.layer is not None and (seen is None or not strokes.same_as(seen)):
            self._changed(strokes.classes)
            self.brush.know(map(TissueClass.numbered, strokes.classes[:MAX_CLASSES]))

    def _state(self) -> list:
        """What `picked` depends on, without the cost of picking."""
        picker, region = self.dock.picker, self.dock.picker.region.value
        layers = [
            one for one in self.viewer.layers if isinstance(one, Image) and not is_result(one)
        ]
        state = [picker.axes.value, list(picker.channels.value)]
        for one in filter(None, [picker.image.value, region, *layers]):
            state += [one.unique_id, one.name, *one.scale, *one.translate, *one.units]
            state.append(one.metadata.get(LAYER_METADATA))
            if isinstance(one, Shapes):
                state += [outline.tobytes() for outline in one.data]
            else:
                state.append(id(one.data[0] if one.multiscale else one.data))
        return state
