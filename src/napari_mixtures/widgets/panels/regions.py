"""The panel of a recipe's regions step."""

from collections.abc import Callable

from magicgui.widgets import LineEdit
from napari.layers import Labels

from ...analysis.steps.regions import RegionsStep
from ...measurement.wording import for_display
from ..docks.base import Dock, form, text_line
from ..layers.outputs import Outputs
from .picker import Picked
from .step_panel import ShownResults, StepPanel
from .table import Table, starting_with

TABLE_COLUMNS = ("region", "frame", "objects_density", "area", "volume")
BRUSH_WIDTH = 40
"""In pixels of the screen."""
MAX_BRUSH = 500
"""In pixels of the image. napari paints too slowly with a wider one."""


class RegionsPanel(StepPanel):
    """Counts the cells or objects in regions that the user paints and names."""

    step = RegionsStep
    title = "Regions"
    action = "Count by region"
    tooltip = "Count the cells or objects in each region that you paint, such as tumour and stroma."

    def __init__(self, dock: Dock, image: Callable[[], Picked]) -> None:
        super().__init__(dock, image)
        self.names = LineEdit(
            label="Names", tooltip="Of the labels 1, 2 and so on, with commas between them."
        )
        self.names.native.setPlaceholderText("tumour, stroma")
        self.names.native.editingFinished.connect(self._on_names)
        self.paint_button = dock.button(
            "Paint regions", "Paint each region with its own label.", self._paint
        )
        self.hint, self.table = text_line("No region is painted on this image."), Table(most_rows=4)
        self.settings_form = form(self.names)
        self.lay_out([self.settings_form, self.paint_button], [self.hint, self.table])

    def update_controls(self) -> None:
        self.names.value = ", ".join(self["names"])

    def show_results(self, results: ShownResults, outputs: Outputs) -> None:
        regions = results.tables["regions"]
        columns = starting_with(regions, *TABLE_COLUMNS)
        self.table.fill(for_display(regions[[columns[0], "objects", *columns[1:]]]))
        self.hint.visible = regions.empty
        self.table.setVisible(not regions.empty)

    def _paint(self) -> None:
        """Pick up a brush that is wide enough to cover tissue at the present zoom."""
        self.dock.paint_regions()
        viewer = self.dock.viewer
        if isinstance(layer := viewer.layers.selection.active, Labels):
            screen_pixel = 1 / (viewer.scene.camera.zoom * layer.extent.step[-1])
            layer.brush_size = min(max(round(BRUSH_WIDTH * screen_pixel), 1), MAX_BRUSH)
            self.dock.say("Paint over a region, or go round it and use napari's fill bucket.")

    def _on_names(self) -> None:
        if (text := self.names.value.strip()) != ", ".join(self["names"]):
            self.set(names=[name.strip() for name in text.split(",")] if text else [])
