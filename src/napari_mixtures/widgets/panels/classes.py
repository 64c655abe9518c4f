"""The panel of a recipe's classes step, which the Segment and Project docks share."""

from collections.abc import Callable, Sequence
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, LineEdit, Select, Widget

from ...analysis.steps.classes import ClassesStep
from ...model.api import Model
from ..docks.base import Dock, form, row, text_line
from .brush import Brush
from .fit_options import FitOptions
from .settings import refill, set_visible

TYPED = "typed"
SMALL_BUTTON_WIDTH = 56


class ClassesPanel(FitOptions):
    """The settings of `ClassesStep`, the brush, and the line that names a given model.

    Parameters
    ----------
    dock : Dock
    start_over : callable
        Called when the user stops using the given model.
    in_project : bool
        A project has no `reach`. It has the `channels` here, where Segment's are in its picker.

    Attributes
    ----------
    basic, advanced : list of Widget
        The controls for the dock's form, and for its folded section.
    in_use : Container
        Names any given model or atlas, beside the button Start over.
    """

    def __init__(self, dock: Dock, start_over: Callable[[], object], in_project: bool) -> None:
        self._built = False
        super().__init__(ClassesStep.classes, speckle=False)
        self._in_project, self._painted, self._has_atlas = in_project, False, False
        self._channel_names: Sequence[str] = ()

        self.brush = Brush()
        self.live = CheckBox(text="Live", value=True, tooltip="Update after every stroke.")
        self.live.min_width = self.live.max_width = SMALL_BUTTON_WIDTH
        self.brush_row = row(self.live)
        self.brush_row.native.layout().insertWidget(0, self.brush, 1)
        self.brush_row.label = "Brush"
        self.reach = self.choice(
            "reach",
            "Strokes find",
            [("All that looks alike", "everywhere"), ("Only what they lie on", "near")],
            "Find every nucleus or all the water; or outline one vessel, lesion or object.",
        )
        self.priors = ComboBox(
            label="Priors",
            choices=[("Equal", "equal"), ("As much as is painted", "counted"), ("Typed", TYPED)],
            tooltip="How likely each painted class is before a pixel is looked at.",
        )
        self.typed = LineEdit(label="Typed", tooltip="A number for each class, such as 3, 1.")
        for control in (self.priors, self.typed):
            self.bind("priors", control, self._read_priors, self._write_priors)
        self.priors.changed.connect(self.update_controls)
        self.channels = Select(
            label="Channels",
            choices=self._channel_choices,
            tooltip="Those that tell the classes apart; Ctrl-click for several. All are measured.",
        )
        self.channels.native.setFixedHeight(44)
        self.bind("channels", self.channels, self._read_channels, self._write_channels)
        shared = CheckBox(
            text="One model for all images",
            tooltip="For images whose brightness can be compared, such as CT. Otherwise each image "
            "is fitted by itself unless a painted model does better.",
        )
        self.defaults["shared"] = False
        self.shared = self.bind("shared", shared)

        self.model_line = text_line()
        self.start_over_button = dock.button("Start over", "Find the classes anew.", start_over)
        self.start_over_button.max_width = 80
        self.in_use = row(self.model_line, self.start_over_button)
        self.in_use.hide()
        only_here = self.channels if in_project else self.reach
        self.basic: list[Widget] = [self.brush_row, only_here, self.classes, self.smoothing]
        fit = [self.family, self.features, self.weights, self.install, self.partial_volume]
        fit += [self.method, self.spatial, self.illumination, self.priors, self.typed, self.seed]
        self.advanced = form(*fit, self.padding, self.adapt, *([shared] if in_project else []))
        self._built = True
        self.show({})

    def step(self, **given: Any) -> ClassesStep:
        """The step with the settings that have an effect now, the model, and these `given` too."""
        settings = self.changed_from_default()
        if self._painted or self._has_atlas:
            settings.pop("classes", None)
        if not self._painted:
            settings.pop("reach", None)
        if not self._uses_priors:
            settings.pop("priors", None)
        if settings.get("priors") == TYPED:
            raise ValueError("Type the priors as a number for each class, such as 3, 1.")
        return ClassesStep(**settings, model=self.model, **given)

    def show_step(self, step: ClassesStep) -> None:
        """Show a step's settings. Its model and its channels are left to the dock."""
        self.show({name: value for name, value in step.keywords.items() if name != "channels"})

    def set_state(
        self, model: Model | None, painted: bool, uses: str = "", has_atlas: bool = False
    ) -> None:
        """Offer the controls that suit a given `model`, strokes or an atlas, which `uses` names."""
        self._painted, self._has_atlas = painted, has_atlas
        self.model_line.value, self.in_use.visible = f"Using {uses}.", bool(uses)
        if model is self.model:
            self.update_controls()
        else:
            self.follow(model)

    def set_channels(self, names: Sequence[str]) -> None:
        """List the channels of the image on show."""
        self._channel_names = names
        with self.showing():
            refill(self.channels)
            self._write_channels(self["channels"])
        self.update_controls()

    def update_controls(self) -> None:
        if not self._built:
            return
        super().update_controls()
        fits_alone = not (self._painted or self.model)
        set_visible(self.classes, fits_alone and not self._has_atlas)
        set_visible(self.priors, self._uses_priors)
        set_visible(self.typed, self._uses_priors and self.priors.value == TYPED)
        if self._in_project:
            set_visible(self.channels, len(self._channel_names) > 1 and self.model is None)
            set_visible(self.shared, fits_alone)
            set_visible(self.adapt, not fits_alone or self["shared"])
        else:
            set_visible(self.brush_row, self._painted)
            set_visible(self.reach, self._painted)

    @property
    def _uses_priors(self) -> bool:
        plain_strokes = self._painted and self["reach"] != "near" and not self._has_atlas
        return plain_strokes and self.model is None

    def _read_priors(self) -> Any:
        """`TYPED` stands for text that is not yet a list of numbers."""
        if self.priors.value != TYPED:
            return self.priors.value
        try:
            return [float(word) for word in self.typed.value.replace(",", " ").split()] or TYPED
        except ValueError:
            return TYPED

    def _write_priors(self, priors: Any) -> None:
        self.priors.value = priors if isinstance(priors, str) else TYPED
        if not isinstance(priors, str):
            self.typed.value = ", ".join(f"{prior:g}" for prior in priors)

    def _channel_choices(self, _: Widget) -> list[tuple[str, int]]:
        return [(name, index) for index, name in enumerate(self._channel_names)]

    def _read_channels(self) -> list[int] | None:
        chosen = sorted(self.channels.value)
        return chosen if 0 < len(chosen) < len(self._channel_names) else None

    def _write_channels(self, chosen: Sequence[int] | None) -> None:
        offered = self.channels.choices
        self.channels.value = [index for index in offered if index in (chosen or offered)]
