"""The Compare models dock."""

from dataclasses import dataclass
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Label, SpinBox
from napari.viewer import ViewerModel
from qtpy.QtCore import Qt

from ....comparison.api import COMPONENTS, MIN_PIXELS, SeveralChannelsError, compare
from ....comparison.result import Comparison, Maps
from ....data.progress import Progress
from ....measurement.tables import write_csv
from ....mixture.families import FAMILIES
from ...launch import segment_dock
from ...panels.fit_options import MOST_OFFERED, FitOptions
from ...panels.picker import Picked
from ...panels.scale_editor import ScaleEditor
from ..base import CSV_FILES, Dock, form, row, text_line
from ..result_holder import ResultHolder
from .comparison_view import FAMILY_COLOURS, ComparisonView, title

FRAMES = 8
MAP_LIMITS = {"kl": (0.0, 2.0), "ks": (0.0, 0.5)}
"""The same for every model, so that maps can be compared by eye."""


@dataclass(frozen=True, eq=False)
class CompareResult:
    """One run of the dock, and the Python that repeats it."""

    picked: Picked
    comparison: Comparison
    script: str


class CompareDock(Dock):
    """Scores mixtures of each family and size against an image's histogram."""

    PAGE = "compare.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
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
        advanced = (self.most, *self.families.values(), self.padding)
        self.result = result = ResultHolder[CompareResult](
            self, "Compare", lambda outcome: outcome.script, [self.by, self.frames, *advanced]
        )
        export_scores = result.export_button(
            "CSV…",
            "Export every model's scores.",
            CSV_FILES,
            "models.csv",
            lambda outcome, path: outcome.comparison.to_csv(path, overwrite=True),
        )
        export_tests = result.export_button(
            "Tests as CSV…",
            "Export the tests for every count.",
            CSV_FILES,
            "welch.csv",
            lambda outcome, path: write_csv(outcome.comparison.welch(view.measure), path),
        )
        self.summary = text_line()
        self.welch = self.folded("Welch's t-test", view.tests, export_tests)
        self.add(
            form(*self.picker.widgets, self.by, self.frames),
            self.scale.widget,
            self.folded("Advanced", form(*advanced)),
            self.run_button,
            self.activity,
            result.notice,
            result.panel(
                self.summary,
                view.view,
                view.plot,
                _legend(),
                view.models,
                row(self.use_button, self.maps_button),
                row(export_scores, result.copy_button),
                self.welch,
            ),
        )
        self.frames.hide()
        self.by.changed.connect(lambda by: setattr(self.frames, "visible", by == "frame"))

    def run(self) -> None:
        picked, options = self.picker.picked(), self._options()
        script, region = picked.python("compare", **options), "mask"
        if self.by.value == "region":
            if picked.mask is None:
                raise ValueError("Pick a Labels or Shapes layer as the Region.")
            script, region = script.replace("\n    mask=", "\n    regions="), "regions"
        options[region] = picked.mask

        def work(progress: Progress) -> CompareResult:
            try:
                comparison = compare(picked.scan, **options, progress=progress)
            except SeveralChannelsError as error:
                raise ValueError(
                    "Models are compared on one channel, and these differ. Click one in the list "
                    "of Channels, and press Compare again."
                ) from error
            return CompareResult(picked, comparison, script)

        self.result.compute(work, self._show)

    def use(self) -> None:
        """Hand the selected model, and the pixels that it was chosen for, to the Segment dock."""
        outcome, (family, count) = self.result.require(), self.view.selected
        dock = segment_dock(self.viewer)
        chosen_here = {widget.name: widget.value for widget in self.picker.widgets}
        for widget in dock.picker.widgets:
            value = chosen_here[widget.name]
            if isinstance(value, list):
                widget.value = [channel for channel in value if channel in widget.choices]
            elif value in widget.choices:
                widget.value = value
        # The components within one region say nothing of how many classes the image has.
        classes = {"classes": count} if count > 1 and outcome.comparison.by != "region" else {}
        dock.use(family=family, method="em", padding=self.padding.value, **classes)
        chosen = title(family, count) if classes else FAMILIES[family].title
        dock.say(f"Set to {chosen} classes. Press Segment.")

    def add_maps(self) -> None:
        outcome, model = self.result.require(), self.view.selected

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
        if not self.padding.value:
            options["padding"] = None
        return options

    def _show(self, outcome: CompareResult) -> None:
        comparison = outcome.comparison
        self.view.show(comparison)
        count = len(comparison.samples)
        self.welch.setVisible(count > 1 and comparison.table["family"].nunique() > 1)
        over = f", over {count} {comparison.by}s" if count > 1 else ""
        line = f"Best for its size: {title(*comparison.winner)}{over}."
        if comparison.skipped:
            line += (
                f" Left out {len(comparison.skipped)} with few values or under {MIN_PIXELS} pixels."
            )
        self.summary.value = line


def _legend() -> Label:
    """The families' colours, as a line of text below the plot."""
    names = (
        f'<span style="color: {FAMILY_COLOURS[name]}">●</span>&nbsp;{family.title}'
        for name, family in FAMILIES.items()
    )
    label = text_line(f"<small>{' '.join(names)}</small>")
    label.native.setTextFormat(Qt.TextFormat.RichText)
    return label
