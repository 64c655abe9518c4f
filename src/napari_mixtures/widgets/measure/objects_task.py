"""A class as separate objects."""

from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, SpinBox, Widget

from ...measurement.objects import Objects, find_objects
from ..picker import Picked
from ..scripts import call_script
from ..stroke_layers import names_of
from .task import Job, Report, Task, chosen_labels, class_colours, starting


class ObjectsTask(Task):
    title, action, name = "Objects of one class", "Find objects", "objects"

    def __init__(self, labels: ComboBox) -> None:
        self.labels = labels
        tooltip = "Each connected part of this class becomes an object."
        self.named = ComboBox(
            label="Class",
            tooltip=tooltip,
            choices=lambda _: [
                (f"{one}: {name}", one) for one, name in names_of(labels.value).items()
            ],
        )
        self.numbered = SpinBox(label="Label", tooltip=tooltip, value=1, min=1, max=2**31 - 1)
        self.min_size = FloatSpinBox(
            label="Least size",
            tooltip="The least area or volume to keep, in the image's units, or else in pixels.",
            max=1e12,
        )
        self.min_size.native.setDecimals(4)
        self.fill_holes = CheckBox(
            text="Fill holes", tooltip="Make whatever an object encloses a part of it."
        )
        self.widgets = [labels, self.named, self.numbered, self.min_size, self.fill_holes]
        self.min_size.native.setSpecialValueText("Any")
        labels.changed.connect(self._offer_classes)
        self._offer_classes()

    def _offer_classes(self) -> None:
        """The first class is the darkest or the first painted, and so mostly the background."""
        self.named.reset_choices()
        if self.named.choices:
            self.named.value = self.named.choices[-1]

    def idle(self) -> list[Widget]:
        return [self.numbered if self.named.choices else self.named]

    def job(self, picked: Picked) -> Job:
        _, labels, code = chosen_labels(self.labels, picked)
        class_id = self.named.value or self.numbered.value
        options = {"min_size": self.min_size.value, "fill_holes": self.fill_holes.value}
        return Job(
            lambda progress: find_objects(
                labels, class_id, picked.scan, progress=progress, **options
            ),
            lambda objects: _show(picked, objects),
            call_script("find_objects", code, str(class_id), picked.arguments[0], **options),
        )


def _show(picked: Picked, objects: Objects) -> Report:
    table = objects.table
    layer = picked.outputs("objects").show(
        "objects", objects.labels, "labels", features=objects.features
    )
    shown = ["id", *starting(table, "frame", "area", "volume", "mean", "centre")]
    line = f"Found {len(table):,} object{'s' * (len(table) != 1)}."
    return Report(line, table, shown, class_colours(layer, table["id"]))
