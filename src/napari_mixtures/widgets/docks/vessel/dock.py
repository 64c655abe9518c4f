"""The Vessel dock."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels
from napari.viewer import ViewerModel
from qtpy.QtGui import QKeySequence, QShortcut

from ....data.progress import Progress
from ....io.writing.maps import record_of
from ....ultrasound.vessel.contours import Contours, load_contours
from ....ultrasound.vessel.frames import frame_axis
from ....ultrasound.vessel.parts import BORDERS, PARTS
from ...layers.outputs import RECORD
from ...layers.scans import label_colours, label_features
from ..base import Dock, form, row, text_line
from . import exports
from .border_editor import BorderEditor
from .border_layers import BorderLayers
from .buttons import buttons_of
from .history import History
from .long_views import MARKS
from .pullback_scale import PullbackScale
from .results_panel import ResultsPanel
from .study import Study


class VesselDock(Dock):
    PAGE = "vessels.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.outcome: Study | None = None
        self.editor: BorderEditor | None = None
        self._centre: tuple[float, ...] | None = None
        self._shown: tuple[Any, ...] = ()
        self.scale = PullbackScale(self)
        self.run_button = self.button(
            "Trace", "Find the lumen and vessel in every frame.", self.run
        )
        lines = [[self.button(*one) for one in line] for line in buttons_of(self)]
        self.buttons = {button.text: button for line in lines for button in line}
        *rows, self.catheter = (row(*line) for line in lines)
        self.found = text_line()
        self.catheter.insert(0, self.found)
        self.results = ResultsPanel(self.viewer, rows)
        setup = (form(*self.picker.widgets), self.scale.widget, self.scale.timing, self.catheter)
        self.setup = self.folded("Image and scale", *setup, self.run_button)
        # The section would keep the height that it opened with, and squeeze the scale's editor.
        self.setup.toggled.connect(self._free_height)
        self.add(self.setup, self.results)
        # Below the scrolling column, so that it is always in view and never moves a button.
        self.native.layout().addWidget(self.activity.native)
        self.activity.margins = (6, 0, 6, 4)
        self.picker.offer_colours(False)
        self._switch()

        self.picker.image.changed.connect(self._follow_image)
        self.runner.busy_changed.connect(lambda _: self._lock(False))
        for control in (self.scale.frame_rate, self.scale.speed, self.results.gated):
            control.changed.connect(self.guarded(self._update))
        self.results.angle.changed.connect(self._show_cut)
        self.results.views.chosen.connect(self.go_to)
        self.results.views.marked.connect(
            lambda name, at: self.guarded(partial(self.mark, name, at))()
        )
        for event in ("point", "ndisplay", "order"):
            getattr(self.viewer.dims.events, event).connect(self._follow_frame, position="last")
        self.docking.reopened.connect(self._update)
        self.viewer.mouse_drag_callbacks.append(self._drag)
        self._keys = [
            self._key(keys, action)
            for keys, action in (
                ("N", self.next_doubtful),
                ("K", self.keep),
                (QKeySequence.StandardKey.Undo, partial(self.step, History.undo)),
                (QKeySequence.StandardKey.Redo, partial(self.step, History.redo)),
            )
        ]
        self.viewer.layers.selection.events.active.connect(self._offer_keys)

    def run(self) -> None:
        picked, timing, gated = self.picker.picked(), self.scale.typed, self.results.gated.value
        drawn, centre = History.of(picked.layer).now, self._centre

        def work(progress: Progress) -> tuple[Study, str]:
            study = Study.traced(picked, timing, centre, progress)
            return study.updated(drawn, timing, gated, progress)

        self._switch()
        self.start(work, lambda done: self._show(*done))

    def rescaled(self) -> None:
        """The sizes are no longer true, so it is traced again. What was drawn stays."""
        super().rescaled()
        if self.outcome is not None:
            self.run()

    def go_to(self, frame: int) -> None:
        if self.editor is not None:
            self.editor.layers.go_to(frame)

    def next_doubtful(self) -> None:
        """Show the next doubtful frame of those that count. The first follows the last."""
        study, editor = self._done()
        frames = study.frames[study.vessel.doubtful[study.frames]]
        if not len(frames):
            self.say("No frame is doubtful.")
            return
        self.go_to(frames[np.searchsorted(frames, editor.layers.frame, "right") % len(frames)])

    def keep(self) -> None:
        editor = self._done()[1]
        self._change(editor.accepted(editor.layers.frame))

    def reset(self) -> None:
        editor = self._done()[1]
        drawn = editor.drawn
        for name in BORDERS:
            drawn = drawn.with_border(name, editor.layers.frame, None)
        self._change(drawn)

    def mark(self, name: str, frame: int | None = None) -> None:
        """Put one of the `MARKS` on a frame, by default the one that is shown."""
        editor = self._done()[1]
        (distal, proximal), (start, end) = editor.drawn.references, editor.drawn.lesion
        marks = dict(zip(MARKS, (distal, start, end, proximal), strict=True))
        marks[name] = editor.layers.frame if frame is None else frame
        distal, start, end, proximal = marks.values()
        if start is not None and end is not None and start > end:
            start, end = (start, None) if name == "Start" else (None, end)
        self._change(replace(editor.drawn, lesion=(start, end), references=(distal, proximal)))

    def _follow_layers(self) -> None:
        super()._follow_layers()
        if self.outcome is not None and self.outcome.picked.layer not in self.viewer.layers:
            self._follow_image()

    def _follow_image(self) -> None:
        """What was typed or pointed at for one pullback is no other's."""
        self._switch()
        self.scale.forget()
        self._centre = None

    def _switch(self) -> None:
        """Put away the result. What was drawn stays with its image."""
        self.runner.cancel()
        if self.editor is not None:
            self.editor.layers.show({}, {})
        self.outcome = self.editor = None
        self.results.hide()
        self.catheter.hide()
        self.setup.expand(False)
        self.say("")

    def _change(self, drawn: Contours) -> None:
        study = self._done()[0]
        History.of(study.picked.layer).push(drawn.on(study.vessel.shape))
        self._update()

    def step(self, step: Callable[[History], None]) -> None:
        """Undo or redo, and show the frame in which that changes a border."""
        study, editor = self._done()
        step(history := History.of(study.picked.layer))
        before, after = editor.drawn, history.now
        for name in BORDERS:
            both = {*before[name], *after[name]}
            changed = [one for one in both if before[name].get(one) is not after[name].get(one)]
            if len(changed) == 1:
                self.go_to(changed[0])
        self._update()

    def _update(self) -> None:
        """Bring the result up to what is drawn and typed, without tracing again."""
        if self.outcome is not None and self.editor is not None:
            self.editor.drawn = drawn = History.of(self.outcome.picked.layer).now
            self.editor.refresh()
            work = partial(self.outcome.updated, drawn, self.scale.typed, self.results.gated.value)
            self.start(work, lambda done: self._show(*done))

    def _show(self, study: Study, problem: str) -> None:
        picked, vessel, new = study.picked, study.vessel, self.editor is None
        style = {"colormap": label_colours(PARTS), "features": label_features(PARTS)}
        labels = vessel.label_frames(lazy=True)
        layer = picked.outputs("vessel").show("vessel", labels, "labels", visible=False, **style)
        layer.metadata[RECORD] = record_of(vessel, None)
        if self.editor is None or not self.editor.layers.present:
            layers = BorderLayers(picked, frame_axis(vessel.scan))
            self.editor = BorderEditor(layers, vessel, self._dragged)
        self.outcome, self.editor.vessel, self._shown = study, vessel, ()
        if new:
            self.setup.collapse(False)
            # A brush that is in hand would take the drags and keys that are meant for the borders.
            self.viewer.layers.selection.active = picked.layer
        self.found.value = f"Catheter: {vessel.decisions['centre'].evidence}"
        self.catheter.show()
        self.results.show_study(study, new)
        self._show_cut()
        hint = "Drag a border or its points to correct it." * new
        (self.complain if problem else self.say)(problem or hint)

    def _show_cut(self) -> None:
        if self.outcome is not None and self.editor is not None:
            study, degrees = self.outcome, self.outcome.view.degrees
            angle = int(np.abs(degrees - self.results.angle.value).argmin())
            self.results.views.show_cut(study.vessel, study.view, angle, study.frames)
            self.editor.degrees = float(degrees[angle]) if len(study.view.frames) > 1 else None
            self._shown = ()
            self._follow_frame()

    def _follow_frame(self) -> None:
        if self.outcome is None or self.editor is None or not self.editor.layers.present:
            return
        frame = self.editor.layers.frame
        # A closed dock leaves the layers to any that is opened after it.
        if self.docking.is_open and self._shown != (shown := (frame, self.viewer.dims.ndisplay)):
            self._shown = shown
            self.editor.refresh()
            self.results.show_frame(frame)

    def _drag(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        if self.editor is not None and self.docking.is_open and self.results.isEnabled():
            yield from self.editor.drag(event)

    def _dragged(self, name: str, frame: int, points: np.ndarray) -> None:
        def apply() -> None:
            if name == "catheter":
                self._centre = tuple(points.tolist())
                self.run()
            else:
                self._change(self._done()[1].drawn.with_border(name, frame, points))

        self.guarded(apply)()

    def _free_height(self, expanded: bool) -> None:
        self.setup.content().setMaximumHeight(2**24 - 1 if expanded else 0)

    def draw(self, name: str) -> None:
        study, editor = self._done()
        editor.drawing, self.viewer.layers.selection.active = name, study.picked.layer
        how = "Click the middle of" if name == "catheter" else "Drag once round"
        self.say(f"{how} the {name}, on the image.")

    def unmark(self) -> None:
        self._change(replace(self._done()[1].drawn, lesion=(None, None), references=(None, None)))

    def open_contours(self) -> None:
        if path := self.ask_path("Open contours", exports.CONTOUR_FILES):
            self._change(load_contours(path))

    def export(self, ask: Callable[[Dock, str], exports.Export | None]) -> None:
        """Nothing can be changed meanwhile, since a newer job would cancel this one."""
        study, editor = self._done()
        if (export := ask(self, study.picked.layer.name)) is None:
            return
        current = partial(study.updated, editor.drawn, study.timing, study.beats is not None)

        def work(progress: Progress) -> Study:
            export.write(now := current(progress)[0], progress)
            return now

        def deliver(now: Study) -> None:
            self._show(now, "")
            self.say(f"Saved {', '.join(file.name for file in export.files)}.")

        self.start(work, deliver)
        self._lock(True)

    def _lock(self, locked: bool) -> None:
        for part in (self.results, self.setup):
            part.setEnabled(not locked)

    def save_report(self) -> None:
        self.export(partial(exports.report, degrees=self._done()[1].degrees or 0))

    def copy_script(self) -> None:
        self.copy(self._done()[0].script)

    def _key(self, keys: Any, action: Callable[[], object]) -> QShortcut:
        """It works anywhere in napari's window, for as long as the results are in view."""
        shortcut = QShortcut(keys, self.results)
        shortcut.activated.connect(self.guarded(action))
        return shortcut

    def _offer_keys(self) -> None:
        """Labels that are being painted have an undo of their own."""
        for key in self._keys:
            key.setEnabled(not isinstance(self.viewer.layers.selection.active, Labels))

    def _done(self) -> tuple[Study, BorderEditor]:
        if self.outcome is None or self.editor is None:
            raise ValueError("Press Trace first.")
        return self.outcome, self.editor
