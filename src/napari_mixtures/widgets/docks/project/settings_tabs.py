"""The Project dock's tabs for painting and for counting. Each change is saved as it is made."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from magicgui.widgets import CheckBox, Select
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog

from ....analysis.steps.objects import ObjectsStep
from ....segmentation.options import SETTLED, Options
from ...panels.fit_options import FitOptions
from ..base import form, row, text_line
from ..measure.object_options import ObjectOptions
from ..segment.brush import Brush

if TYPE_CHECKING:
    from .dock import ProjectDock


class PaintTab:
    def __init__(self, dock: "ProjectDock") -> None:
        self.dock, self._before = dock, dict[str, Any]()
        self.brush = Brush()
        self.brush.chosen.connect(dock.guarded(self._pick_up))
        self.brush.renamed.connect(lambda one, name: dock.guarded(lambda: self.rename(one, name))())
        self.live = CheckBox(
            text="Live", value=True, tooltip="Fit to all strokes after each, and label this image."
        )
        self.live.min_width = self.live.max_width = 56
        self.live.changed.connect(dock.guarded(dock.relabel))
        brush_row = row(self.live)
        brush_row.native.layout().insertWidget(0, self.brush, 1)
        brush_row.label = "Brush"
        self.paint_button = dock.button(
            "Paint",
            "A stroke on each class, the background too. Each is saved at once.",
            self.paint,
        )
        self.mask_button = dock.button(
            "Mask",
            "Paint where this image is to be analysed. With nothing painted, all of it is.",
            lambda: dock.on_show().pick_up("mask"),
        )
        colour = dock.button("Colour…", "Of the brush's class.", self._colour)
        self.options = options = FitOptions()
        options.classes.tooltip = "How many to find, while nothing is painted."
        self.channels = Select(
            label="Channels",
            choices=self._channel_choices,
            tooltip="Those that tell the classes apart; Ctrl-click for several. All are measured.",
        )
        self.channels.native.setFixedHeight(62)
        self.shared = CheckBox(
            text="One model for all images",
            tooltip="For images whose brightness can be compared, such as CT. Otherwise each image "
            "is fitted by itself unless a painted model does better.",
        )
        advanced = [options.features, options.weights, options.family, options.illumination]
        advanced += [options.padding, self.shared, options.adapt]
        options.adapt.text = "Adapt it to each image's brightness"
        options.adapt.visible = True
        self.parts = [
            form(brush_row),
            row(self.paint_button, self.mask_button, colour),
            form(options.classes, self.channels, options.smoothing),
            dock.folded("Advanced", form(*advanced), options.install),
        ]
        self.channels.visible = False
        for control in (options.classes, options.smoothing, self.channels, *advanced):
            control.changed.connect(dock.guarded(self._save))

    def follow(self) -> None:
        """Show the project's settings, and the classes on the layer that is to be painted."""
        shown, options = self.dock.current, self.options
        settings, self._before = self.dock.project.settings if self.dock.project else {}, {}
        for name in (*SETTLED, "smoothing"):
            with suppress(ValueError):  # Python can set more than the controls offer.
                default = "auto" if name == "classes" else getattr(Options, name)
                getattr(options, name).value = settings.get(name, default)
        lighting = settings.get("illumination")
        options.illumination.value = {True: "always", False: "never"}.get(lighting, "auto")  # type: ignore[arg-type]
        options.padding.value = settings.get("padding", "auto") is not None
        options.weights.line_edit.value = settings.get("weights") or ""
        options.adapt.value = settings.get("adapt", False)
        self.shared.value = settings.get("shared", False)
        self.channels.reset_choices()
        offered = self.channels.choices
        self.channels.value = [
            one for one in offered if one in (settings.get("channels") or offered)
        ]
        self.channels.visible = len(offered) > 1
        self._before = self._settings()
        self.brush.follow(shown.drawn.get("strokes") if shown else None)

    def paint(self) -> None:
        self.brush.follow(self.dock.on_show().pick_up("strokes"))

    def rename(self, class_id: int, name: str | None, colour: str | None = None) -> None:
        project = self.dock.opened()
        project.set_class(class_id, name, colour)
        self.dock.name_classes()
        self.dock.relabel()

    def _pick_up(self) -> None:
        drawn = self.dock.on_show().drawn
        kind = next(kind for kind, layer in drawn.items() if layer == self.brush.layer)
        self.dock.on_show().pick_up(kind)

    def _colour(self) -> None:
        layer = self.brush.layer or self.dock.on_show().layer("strokes")
        (one,) = self.dock.opened().folder.classes([max(int(layer.selected_label), 1)])
        if (colour := QColorDialog.getColor(QColor(one.colour), self.dock.native)).isValid():
            self.rename(one.id, None, colour.name())

    def _channel_choices(self, _: object) -> list[tuple[str, int]]:
        shown = self.dock.current
        if shown is None or shown.scan.is_colour:
            return []
        names = shown.scan.channel_names or [f"channel {i}" for i in range(shown.scan.size("c"))]
        return [(name, index) for index, name in enumerate(names)]

    def _settings(self) -> dict[str, Any]:
        settings = self.options.changed_from_default() | {"classes": self.options.classes.value}
        if 0 < len(self.channels.value) < len(self.channels.choices):
            settings["channels"] = sorted(self.channels.value)
        return settings | ({"shared": True} if self.shared.value else {})

    def _save(self) -> None:
        if self._before and (project := self.dock.project) is not None:
            now = self._settings()
            project.set_settings(**_merged(project.settings, self._before, now))
            self._before = now
            self.dock.relabel()


class CountTab:
    def __init__(self, dock: "ProjectDock") -> None:
        self.dock, self._before = dock, dict[str, Any]()
        self.wanted = CheckBox(
            text="Count objects", tooltip="Find and measure each nucleus, cell or pore."
        )
        self.options = options = ObjectOptions(self._names)
        self._forms = [form(*options.widgets), form(*options.advanced)]
        self.counted = text_line()
        advanced = dock.folded("Advanced", self._forms[1])
        self.parts = [self.wanted, self._forms[0], self.counted, advanced]
        for control in (self.wanted, *options.widgets, *options.advanced):
            control.changed.connect(dock.guarded(self._save))

    def follow(self) -> None:
        """Show the project's classes, and how it counts."""
        objects, self._before = self.dock.project.objects if self.dock.project else None, {}
        self.options.reset_classes()
        self.wanted.value = objects is not None
        if objects is not None:
            self.options.show(ObjectsStep(**objects).to_json())
        for widget in self.options.widgets:
            widget.visible = widget not in self.options.idle()
        self._settle()
        self.name_counted()

    def name_counted(self) -> None:
        """Say which classes the objects are where the background is a guess, which may be wrong."""
        project, recipe = self.dock.project, self.dock.images.rows.recipe
        objects = project.objects if project else None
        step = recipe.steps.get("objects") if recipe else None
        guessed = objects is not None and not objects.get("class_id")
        ids = step.class_id if step and guessed else ()
        names = ", ".join(name for one, name in self._names().items() if one in ids)
        self.counted.value = f"Counted: {names}. If that is wrong, choose above." if names else ""
        self.counted.visible = bool(names)

    def _names(self) -> dict[int, str]:
        return {one.id: one.name for one in self.dock.project.classes} if self.dock.project else {}

    def _save(self) -> None:
        if self._before and (project := self.dock.project) is not None:
            old, now = project.objects, self.options.keywords()
            own = now if old is None else _merged(old, self._before, now)
            project.set_objects(own if self.wanted.value else None)
            self._settle()
            self.dock.relabel()

    def _settle(self) -> None:
        self._before = self.options.keywords()
        for part in self._forms:
            part.enabled = self.wanted.value


def _merged(
    saved: Mapping[str, Any], before: Mapping[str, Any], now: Mapping[str, Any]
) -> dict[str, Any]:
    """The saved keywords with what has changed in the controls, which do not show them all."""
    kept = {name: one for name, one in saved.items() if name in now or name not in before}
    return kept | {name: one for name, one in now.items() if (name, one) not in before.items()}
