"""Learn from this view: paints the corrected objects on show as strokes, and refits the model."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from napari.layers import Labels
from qtpy.QtWidgets import QMessageBox

from ...data.scan import arrange
from ...data.tissue_class import TissueClass
from ...engine.tiles import GRID, NamedArray
from ...objects.edits.edit import Edit
from ...objects.edits.editor import Editor
from ...objects.edits.learning import CorrectedView, StrokeClasses
from ...objects.edits.patch import region_of
from ...objects.tally import frames_of
from ..docks.base import Dock
from ..layers.alignment import axis_mapping
from ..layers.corrections import Corrections
from ..layers.placement import grid_shape
from ..layers.strokes import names_of
from .navigation import box_on_show
from .picker import Picked
from .settings import SettingsPanel
from .step_panel import ShownResults


def confirm_new_model(dock: Dock) -> None:
    """Ask before a given model is replaced, and raise a `ValueError` if the user declines.

    Strokes would only correct that model, which is too coarse for thin borders.
    """
    question = "Learning fits a new model in place of the one in use. Go on?"
    answer = QMessageBox.question(dock.native, "Learn from this view", question)
    if answer != QMessageBox.StandardButton.Yes:
        raise ValueError("The model is kept, and nothing was learnt.")


@dataclass(frozen=True, eq=False)
class Training:
    """How a dock fits a model to the strokes on its image.

    Attributes
    ----------
    strokes : Labels
    painted : collection of int
        The classes that have strokes.
    refit : callable
        Fits the model and finds the objects again. It is given names for classes that have none.
    """

    strokes: Labels
    painted: Collection[int]
    refit: Callable[[Mapping[int, str]], object]


class ViewLearning:
    """Paints strokes from objects, and sets the `panel` of the objects step to use them."""

    def __init__(self, panel: SettingsPanel, training: Callable[[], Training]) -> None:
        self._panel, self._training = panel, training

    def learn(self, shown: ShownResults, editor: Editor) -> None:
        """Learn from the objects in view. `editor` has the edits that are yet to be measured."""
        picked, table, measurements = (
            shown.picked,
            shown.tables["objects"],
            shown.tables["measurements"],
        )
        view = CorrectedView.of(editor, box_on_show(picked))
        training = self._training()
        counted = measurements.dropna(subset="objects")["id"] if "objects" in measurements else ()
        classes = StrokeClasses.choose(
            measurements["id"].tolist(),
            self._panel["class_id"] or [*map(int, counted)] or table["class_id"].tolist(),
            self._panel["borders"],
            training.painted,
        )
        corrections, rows = Corrections.of(picked.layer), table[frames_of(table) == view.box[0, 0]]
        edits = [Edit.from_json(edit, picked.scan) for edit in corrections["edits"]]
        settled = view.settled(edits)
        class_of = dict(zip(rows["id"], rows["class_id"], strict=True))
        strokes = view.strokes(classes, class_of, settled)
        repaint = partial(view.painted_on, strokes=strokes, classes=classes, edits=edits)
        _paint(training.strokes, picked, view.box, repaint)
        corrections.set("edits", [edit.to_json(picked.scan.label_axes) for edit in settled])
        named = names_of(training.strokes).items()
        taken = {k for k, name in named if name != TissueClass.numbered(k).name}
        training.refit({k: name for k, name in classes.names.items() if k not in taken})
        self._panel.set(class_id=list(classes.insides), borders=classes.border, numbered=None)


def _paint(
    layer: Labels, picked: Picked, box: np.ndarray, repaint: Callable[[np.ndarray], np.ndarray]
) -> None:
    """Change the strokes (1, Z, Y, X) in a box by `repaint`, as one step of the layer's history."""
    axes = picked.axes
    is_plain = axis_mapping(layer, picked.layer, axes).plain
    if not (is_plain and layer.editable and grid_shape(layer) == grid_shape(picked.layer)):
        raise ValueError(f"'{layer.name}' does not match the image. Choose other strokes.")
    index = NamedArray(layer.data, axes).index(region_of(box))
    present = np.asarray(layer.data[index])
    flattened = present.max(axis=axes.index("c"), keepdims=True) if "c" in axes else present
    before = arrange(flattened, axes, GRID)
    after = arrange(repaint(before), GRID, axes)
    local = np.nonzero(np.broadcast_to(after != flattened, present.shape))
    indices = tuple(at + (side.start or 0) for at, side in zip(local, index, strict=True))
    layer.data_setitem(indices, np.broadcast_to(after, present.shape)[local].astype(present.dtype))
    layer.mode, layer.visible = "pan_zoom", False  # They would cover the whole view.
