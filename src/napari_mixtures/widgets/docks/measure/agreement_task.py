"""Classes against the user's own labels."""

import pandas as pd
from magicgui.widgets import CheckBox, ComboBox
from napari.layers import Labels

from ....measurement.agreement import agreement
from ...layers.strokes import names_of
from ...panels.picker import ImagePicker, Picked
from ...scripts import call_script
from .task import Job, Report, Task, chosen_labels, class_colours, starting


class AgreementTask(Task):
    title, action, name = "Agreement with my labels", "Compare", "agreement"

    def __init__(self, picker: ImagePicker, labels: ComboBox) -> None:
        self.labels = labels
        self.reference = picker.labels_box(
            "My labels",
            "The Labels layer to compare with.",
            nothing="Choose a layer",
            results=True,
        )
        self.pairs = ComboBox(
            label="Pair by",
            choices=[("Best overlap", "overlap"), ("Same number", "id")],
            tooltip="Which class each of your labels is compared with.",
        )
        self.partly_drawn = CheckBox(
            text="Only where I have painted",
            tooltip="Otherwise, what you have not painted counts as background.",
        )
        self.widgets = [labels, self.reference, self.pairs, self.partly_drawn]

    def job(self, picked: Picked) -> Job:
        layer, labels, code = chosen_labels(self.labels, picked)
        other, reference, other_code = chosen_labels(self.reference, picked)
        if other == layer:
            raise ValueError(f"Both layers are '{layer.name}'. Choose two different ones.")
        scan = picked.scan
        options = {
            "pairs": self.pairs.value,
            "partly_drawn": self.partly_drawn.value,
            "names": names_of(layer),
            "axes": scan.label_axes,
            "spacing": scan.spacing,
            "unit": scan.unit,
        }
        return Job(
            lambda progress: agreement(labels, reference, progress=progress, **options),
            lambda table: _report(layer, table),
            call_script("agreement", code, other_code, **options),
        )


def _report(layer: Labels, table: pd.DataFrame) -> Report:
    line = f"Mean Dice is {table['dice'].mean():.3f}, where 1 is full agreement."
    shown = ["name", *starting(table, "frame"), "reference", "dice", *starting(table, "hausdorff")]
    return Report(line, table, shown, class_colours(layer, table["id"]))
