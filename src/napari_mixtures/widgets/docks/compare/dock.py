"""The Compare models dock."""

from dataclasses import dataclass
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Label, SpinBox
from napari.viewer import ViewerModel
from qtpy.QtCore import Qt

from ....comparison.api import COMPONENTS, FEWEST_PIXELS, SeveralChannelsError, compare
from ....comparison.result import Comparison, Maps
from ....data.progress import Progress
from ....measurement.tables import write_csv
from ....mixture.families import FAMILIES
from ...launch import segment_dock
from ...panels.fit_options import MOST_OFFERED, FitOptions
from ...panels.picker import Picked
from ...panels.scale_editor import ScaleEditor
from ..base import Dock, form, row, text_line
from .comparison_view import FAMILY_COLOURS, ComparisonView, title

FRAMES = 8
MAP_LIMITS = {"kl": (0.0, 2.0), "ks": (0.0, 0.5)}
"""The same for every model, so that maps can be compared by eye."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """`controls` are the picker's values, by name, when Compare was pressed."""

    picked: Picked
    comparison: Comparison
    script: str
    controls: dict[str, Any]


class CompareDock(Dock):
    PAGE = "compare.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.outcome: Outcome | None = None
        self.by = ComboBox(
            name="by",
            label="Fit",
            choices=[
                ("All pixels together", "image"),
                ("Each label or shape", "region"),
                ("Each frame or slice", "frame"),
            ],
            tooltip="Fitting several regions or frames, each alone, also tests whether the "
            "families differ by more than chance.",
        )
        self.frames = SpinBox(
            name="frames",
            label="Frames",
            value=FRAMES,
            min=2,
            max=10**5,
            tooltip="How many to fit, evenly spread.",
        )
        self.most = SpinBox(
            name="most",
            label="Components",
            value=COMPONENTS[-1],
            min=1,
            max=MOST_OFFERED,
            tooltip="Every count from 1 to this is tried.",
        )
        self.families = {
            name: CheckBox(text=family.title, value=True, tooltip=f"Try {family.title} mixtures.")
            for name, family in FAMILIES.items()
        }
        self.scale = ScaleEditor(self)
        self.padding = FitOptions().padding
        self.view = view = ComparisonView(self.viewer)
        self.run_button = self.button(
            "Compare", "Score each distribution against the histogram.", self.run
        )
        self.use_button = self.button(
            "Use in Segment", "Set the Segment dock to the selected model.", self.use
        )
        self.maps_button = self.button(
            "Local maps", "Add layers that show where the selected model misfits.", self.add_maps
        )
        self.welch = self.folded(
            "Welch's t-test",
            view.tests,
            self.button("Tests as CSV…", "Export the tests for every count.", self._export_tests),
        )
        self.results = [
            view.view,
            view.plot,
            _legend(),
            view.models,
            row(self.use_button, self.maps_button),
            row(
                self.button("CSV…", "Export every model's scores.", self._export),
                self.button("Copy as Python", "Copy the call that gives this result.", self._copy),
            ),
        ]
        self.add(
            form(*self.picker.widgets, self.by, self.frames),
            self.scale.widget,
            self.folded("Advanced", form(self.most, *self.families.values(), self.padding)),
            self.run_button,
            self.activity,
            *self.results,
            self.welch,
        )
        for hidden in (*self.results, self.welch, self.frames):
            hidden.hide()
        self.by.changed.connect(lambda by: setattr(self.frames, "visible", by == "frame"))

    def run(self) -> None:
        picked, options = self.picker.picked(), self._options()
        script, region = picked.python("compare", **options), "mask"
        if self.by.value == "region":
            if picked.mask is None:
                raise ValueError("Pick a Labels or Shapes layer as the Region.")
            script, region = script.replace("\n    mask=", "\n    regions="), "regions"
        options[region] = picked.mask
        controls = {widget.name: widget.value for widget in self.picker.widgets}

        def work(progress: Progress) -> Outcome:
            try:
                comparison = compare(picked.scan, **options, progress=progress)
            except SeveralChannelsError as error:
                raise ValueError(
                    "Models are compared on one channel, and these differ. Click one in the list "
                    "of Channels, and press Compare again."
                ) from error
            return Outcome(picked, comparison, script, controls)

        self.say("")
        self.start(work, self._show)

    def use(self) -> None:
        """Hand the selected model, and the pixels that it was chosen for, to the Segment dock."""
        outcome, (family, count) = self._done(), self.view.selected
        dock = segment_dock(self.viewer)
        for widget in dock.picker.widgets:
            value = outcome.controls[widget.name]
            if isinstance(value, list):
                widget.value = [one for one in value if one in widget.choices]
            elif value in widget.choices:
                widget.value = value
        # The components within one region say nothing of how many classes the image has.
        classes = {"classes": count} if count > 1 and outcome.comparison.by != "region" else {}
        dock.use(family=family, method="em", padding=self.padding.value, **classes)
        chosen = title(family, count) if classes else FAMILIES[family].title
        dock.say(f"Set to {chosen} classes. Press Segment.")

    def add_maps(self) -> None:
        outcome, model = self._done(), self.view.selected

        def show(maps: Maps) -> None:
            outputs = outcome.picked.outputs("compare")
            for role, limits in reversed(MAP_LIMITS.items()):
                outputs.show(
                    role,
                    getattr(maps, role),
                    name=f"local {role.upper()}, {title(*model)}",
                    visible=role == "kl",
                    colormap="inferno",
                    contrast_limits=limits,
                    opacity=0.7,
                )
            self.say(f"Bright means that {title(*model)} fits badly.")

        self.start(lambda progress: outcome.comparison.maps(*model, progress=progress), show)

    def _options(self) -> dict[str, Any]:
        """The keywords for `compare` that need to be given."""
        options: dict[str, Any] = {}
        families = [name for name, box in self.families.items() if box.value]
        if not families:
            raise ValueError("Tick at least one distribution under Advanced.")
        if len(families) < len(FAMILIES):
            options["families"] = families
        if self.most.value != COMPONENTS[-1]:
            options["components"] = range(1, self.most.value + 1)
        if self.by.value == "frame":
            options["frames"] = self.frames.value
        return options if self.padding.value else options | {"padding": None}

    def _show(self, outcome: Outcome) -> None:
        self.outcome, comparison = outcome, outcome.comparison
        self.view.show(comparison)
        for shown in self.results:
            shown.show()
        count, by = len(comparison.samples), comparison.by
        self.welch.setVisible(count > 1 and comparison.table["family"].nunique() > 1)
        line = (
            f"Best for its size: {title(*comparison.winner)}"
            + f", over {count} {by}s" * (count > 1)
            + "."
        )
        if comparison.skipped:
            line += (
                f" Left out {len(comparison.skipped)} with few values or under "
                f"{FEWEST_PIXELS} pixels."
            )
        self.say(line)

    def _export(self) -> None:
        if path := self.ask_path("Export the scores", "Table (*.csv)", "models.csv"):
            self._done().comparison.to_csv(path, overwrite=True)
            self.say(f"Saved {path.name}.")

    def _export_tests(self) -> None:
        if path := self.ask_path("Export the tests", "Table (*.csv)", "welch.csv"):
            write_csv(self._done().comparison.welch(self.view.measure), path)
            self.say(f"Saved {path.name}.")

    def _copy(self) -> None:
        self.copy(self._done().script)

    def _done(self) -> Outcome:
        if self.outcome is None:
            raise ValueError("Press Compare first.")
        return self.outcome


def _legend() -> Label:
    """Below the plot, where it hides no curve."""
    names = (
        f'<span style="color: {FAMILY_COLOURS[name]}">●</span>&nbsp;{family.title}'
        for name, family in FAMILIES.items()
    )
    label = text_line(f"<small>{' '.join(names)}</small>")
    label.native.setTextFormat(Qt.TextFormat.RichText)
    return label
