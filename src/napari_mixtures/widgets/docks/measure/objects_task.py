"""Classes as separate objects."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from magicgui.widgets import Widget
from napari.layers import Labels, Layer

from ....data.progress import Progress, part
from ....data.scan import Array
from ....engine.shown import with_plane
from ....io.writing.maps import record_of
from ....objects.api import find_objects
from ....objects.result import Objects
from ...layers.outputs import RECORD, RESULT, Outputs, is_result, owner_of
from ...layers.strokes import names_of
from ...panels.picker import Picked, laid
from ...panels.table import cell_text
from ...scripts import Code, call_script
from ..base import row
from .object_options import ObjectOptions
from .object_points import placed, start_placing
from .object_view import ObjectView, go_to
from .task import MOST_ROWS, Job, Report, Task, chosen_labels, class_colours, in_words, starting

if TYPE_CHECKING:
    from .dock import MeasureDock

HINTS = {
    "split_at": ("Split", "Click once in each object of a clump that should be cut."),
    "merge_at": ("Merge", "Click on each cut that should go."),
}


@dataclass(frozen=True, eq=False)
class Call:
    """A call of `find_objects` that lacks only its limits, and the same as Python."""

    run: Callable[..., Objects]
    arguments: tuple[str, ...]
    options: dict[str, Any]

    def expression(self, **more: Any) -> Code:
        keywords = (f"{name}={value!r}" for name, value in (self.options | more).items())
        return Code(f"nm.find_objects({', '.join([*self.arguments, *keywords])})")


class ObjectsTask(Task):
    title, action, name = "Objects", "Find objects", "objects"

    def __init__(self, dock: "MeasureDock") -> None:
        self.dock, self.labels = dock, dock.source
        self.options = ObjectOptions(lambda: names_of(self.labels.value))
        self.limits: dict[str, tuple[float | None, float | None]] = {}
        self.correct = row(*(dock.button(*HINTS[one], partial(self._place, one)) for one in HINTS))
        self.correct.label = "Correct"
        self.widgets = [self.labels, *self.options.widgets]
        self.advanced = [self.correct, *self.options.advanced]
        self.view = ObjectView(dock, self._keep, self._recolour_rows)
        self.keep_all = dock.button("Keep all", "Take back the ranges.", self._keep_all)
        self.view.layout().addWidget(self.keep_all.native)
        self._latest: tuple[Picked, Call, Objects] | None = None
        self.labels.changed.connect(self.options.reset_classes)

    def idle(self) -> list[Widget]:
        return self.options.idle()

    def call(self, picked: Picked) -> Call:
        """What the controls now describe."""
        layer, labels, code = chosen_labels(self.labels, picked)
        options = self.options.keywords()
        options |= placed(picked) if options["split"] else {}
        options |= {"names": names} if (names := names_of(layer)) else {}
        run = partial(find_objects, labels, image=picked.scan, **options)
        if maps := _probabilities(layer, picked):
            run = partial(run, posteriors={one: values for one, (values, _) in maps.items()})
            options["posteriors"] = {one: Code(text) for one, (_, text) in maps.items()}
        return Call(run, (code, f"image={picked.arguments[0]}"), options)

    def job(self, picked: Picked) -> Job:
        call = self.call(picked)
        return self._job(picked, call, lambda progress: call.run(progress=progress))

    def go_to(self, picked: Picked, index: int) -> None:
        objects, layer = self.view.objects, self.view.layer
        if objects is not None and layer in picked.viewer.layers:
            go_to(picked, layer, objects.table.iloc[index])

    def _job(self, picked: Picked, call: Call, find: Callable[[Progress], Objects]) -> Job:
        limits, plane = dict(self.limits), picked.plane()

        def work(progress: Progress) -> tuple[Objects, Objects, Array]:
            every = find(part(progress, 0, 0.8))
            for name in limits.keys() - set(every.table):  # drawn for an image of another kind
                del limits[name]
            kept, axes = every.filtered(limits), picked.scan.label_axes
            return every, kept, with_plane([kept.labels], axes, plane, part(progress, 0.8, 1))[0]

        def show(found: tuple[Objects, Objects, Array]) -> Report:
            self._latest, self.limits = (picked, call, found[0]), limits
            options = call.options | ({"limits": limits} if limits else {})
            script = call_script("find_objects", *call.arguments, **options)
            return self._show(picked, *found, script)

        return Job(work, show, "")

    def _show(
        self, picked: Picked, every: Objects, objects: Objects, labels: Array, script: str
    ) -> Report:
        table, unit = objects.table, objects.scan.unit
        outputs, classes = picked.outputs("objects"), self.labels.value
        if outputs.find("objects") is None and classes is not None and is_result(classes):
            classes.visible = False  # Its colours would tint the objects'.
        layer = outputs.show("objects", labels, "labels", features=objects.features)
        layer.metadata[RECORD] = record_of(objects, None)
        self.view.present(objects, layer)
        self.keep_all.visible = bool(self.limits)
        said = [f"Found {len(table):,} object{'s' * (len(table) != 1)}."]
        said += [
            one.evidence
            for name, one in objects.decisions.items()
            if name != "size" and one != one.given(name, one.value)
        ]
        if self.limits:
            ranges = (
                f"{in_words(name, unit)} {_range(*ends)}" for name, ends in self.limits.items()
            )
            said.append(f"{len(every.table) - len(table):,} outside: {', '.join(ranges)}.")
        shown = starting(table, "id", "frame", "area", "volume", "mean", "solidity", "eccentricity")
        colours = class_colours(layer, table["id"].head(MOST_ROWS))
        return Report(" ".join(said), table, shown, colours, script=script, counts=objects.counts)

    def _recolour_rows(self) -> None:
        objects, table = self.view.objects, self.dock.table
        if objects is not None and self.view.layer is not None:
            table.recolour(class_colours(self.view.layer, objects.table["id"].head(MOST_ROWS)))

    def _keep(self, column: str, low: float | None, high: float | None) -> None:
        was = self.limits.get(column, (None, None))
        self.limits[column] = was[0] if low is None else low, was[1] if high is None else high
        self._filter_again()

    def _keep_all(self) -> None:
        self.limits = {}
        self._filter_again()

    def _filter_again(self) -> None:
        if self._latest is not None:
            picked, call, every = self._latest
            self.dock.carry_out(picked, self._job(picked, call, lambda progress: every))

    def _place(self, keyword: str) -> None:
        self.options.split.value = True
        start_placing(self.dock.picker.picked(), keyword)
        self.dock.say(f"{HINTS[keyword][1]} Then press {self.action}.")


def _probabilities(labels: Layer, picked: Picked) -> dict[int, tuple[Any, str]]:
    """Each class's posterior on the image, and Python for it, if the Segment dock left all."""
    if not isinstance(labels, Labels) or not is_result(labels):
        return {}
    owner = next(
        (one for one in picked.viewer.layers if str(one.unique_id) == owner_of(labels)), None
    )
    if owner is None or labels.metadata[RESULT][2] != "labels":
        return {}
    outputs = Outputs(picked.viewer, owner, picked.axes, labels.metadata[RESULT][1])
    layers = {one: outputs.find(f"posterior {one}") for one in names_of(labels)}
    # A result that was renamed to keep it has outlived its posteriors.
    if outputs.find("labels") != labels or None in layers.values():
        return {}
    return {one: laid(layer, picked.layer, picked.axes) for one, layer in layers.items()}


def _range(low: float | None, high: float | None) -> str:
    ends = (
        f"{word} {cell_text(end)}" for word, end in (("from", low), ("to", high)) if end is not None
    )
    return " ".join(ends)
