"""The choice of a strokes layer and its Paint button, which Segment and Despeckle share."""

from collections.abc import Callable, Sequence
from typing import Any

from napari.layers import Image, Labels
from qtpy.QtCore import QObject

from ...data.tissue_class import TissueClass
from ..docks.base import Dock, row
from ..layers.strokes import add_strokes, can_go_on, made_for_another
from .classes import SMALL_BUTTON_WIDTH


class StrokesChooser(QObject):
    """Put `chooser` in a form. It lets go of strokes that are removed, or are another image's.

    Parameters
    ----------
    dock : Dock
    paint : callable, optional
        Called by the Paint button in place of `begin`.

    Attributes
    ----------
    strokes : ComboBox
        Its value is the chosen layer, or None.
    """

    def __init__(self, dock: Dock, paint: Callable[[], None] | None = None) -> None:
        super().__init__(dock.native)
        self.dock, self.viewer = dock, dock.viewer
        self.strokes = dock.picker.labels_box(
            "Strokes",
            "A Labels layer on which each class is painted here and there.",
            nothing="None",
        )
        self.new_button = dock.button(
            "Paint", "Pick up the brush, on a new layer if need be.", paint or self.begin
        )
        self.new_button.max_width = SMALL_BUTTON_WIDTH
        self.chooser = row(self.strokes, self.new_button)
        self.chooser.label = "Strokes"
        dock.picker.image.changed.connect(self._on_image_changed)
        self.viewer.layers.events.removing.connect(self._on_removing)

    def begin(self, classes: Sequence[TissueClass] = ()) -> None:
        """Pick up the brush, on a new layer for these classes unless the image has one."""
        picked, layer = self.dock.picker.picked(), self.strokes.value
        if not isinstance(layer, Labels) or not can_go_on(layer, picked):
            self.strokes.value = add_strokes(self.viewer, picked.layer, "strokes", classes)
        self.pick_up()

    def pick_up(self) -> None:
        """Make the chosen layer the active one, and turn on its brush."""
        if isinstance(layer := self.strokes.value, Labels):
            self.viewer.layers.selection.active = layer
            layer.visible, layer.mode = True, "paint"

    def _on_removing(self, event: Any) -> None:
        """When the strokes are removed, no other layer may take their place in the box."""
        layer = self.strokes.value
        if isinstance(layer, Labels) and self.viewer.layers[event.index] == layer:
            self.strokes.value = None

    def _on_image_changed(self, image: Image | None) -> None:
        """On another image of the same size, the strokes would lie on the wrong things."""
        if isinstance(layer := self.strokes.value, Labels) and made_for_another(layer, image):
            self.strokes.value = None
            self.dock.say(f"'{layer.name}' is for another image, and is not used here.")
