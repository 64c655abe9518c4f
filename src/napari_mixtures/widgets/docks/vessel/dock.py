"""The Vessel dock."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from napari.viewer import ViewerModel
from qtpy.QtGui import QKeySequence, QShortcut

from ....data.progress import Progress
from ....io.writing.maps import record_of
from ....model.json_file import plain
from ....project.recovery import StoredDrawing
from ....ultrasound.vessel.arcs import KINDS
from ....ultrasound.vessel.contours import Contours, load_contours
from ....ultrasound.vessel.frames import frame_axis
from ....ultrasound.vessel.gating import gate
from ....ultrasound.vessel.parts import BORDERS, PARTS
from ...layers.outputs import RECORD
from ...layers.recovery import recorder
from ...layers.scans import label_colours, label_features
from ...panels.picker import Picked
from ..base import Dock, form, row, text_line
from ..recovery_offer import RecoveryOffer
from ..result_holder import ResultHolder
from . import exports
from .border_editor import DELETE, BorderEditor
from .border_layers import BorderLayers
from .buttons import buttons_of
from .history import ContourHistory
from .long_views import MARKS
from .plaque_panel import PlaquePanel
from .pullback_scale import PullbackScale
from .results_panel import ResultsPanel
from .stroke_layer import SHOWN_STROKES
from .study import Study


class VesselDock(Dock):
    """Traces a pullback, and lets the user correct its borders and mark its lesion.

    A change to the contours or the timing updates the result without tracing again.
    """

    PAGE = "vessels.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.editor: BorderEditor | None = None
        self._update_due = False
        """Whether a change to the contours or the timing has yet to reach the result."""
        self._shown: tuple[Any, ...] = ()
        self.scale = PullbackScale(self)
        self.run_button = self.button(
            "Trace", "Find the lumen and vessel in every frame.", self.run
        )
        self.result = ResultHolder[Study](
            self,
            "Trace",
            lambda study: study.script,
            inputs=lambda: self._update_due and not self.runner.busy,
        )
        self.recovery = RecoveryOffer(self)
        self.recovery.offer("contours", self._restore)
        lines = [[self.button(*action) for action in line] for line in buttons_of(self)]
        *rows, self.catheter = (row(*line) for line in lines)
        rows[-1].append(self.result.copy_button)
        self.found = text_line("Is the grey ring on the catheter?")
        self.catheter.insert(0, self.found)
        self.plaque = PlaquePanel(self)
        self.results = ResultsPanel(self.viewer, rows, self.plaque)
        inputs = form(*self.picker.widgets)
        setup = (inputs, self.scale.widget, self.scale.timing, self.catheter)
        advanced = self.folded("Advanced", self.recovery.clear_button)
        self.setup = self.folded("Image and scale", *setup, advanced, self.run_button)
        panel = self.result.panel(self.results)
        self.add(self.recovery.widget, self.setup, self.result.notice, panel)
        self.pin_activity()
        self.picker.offer_colours(False)
        self.result.changed.connect(self._on_result_changed)
        self._follow_image()

        self.picker.image.changed.connect(self._follow_image)
        self.runner.busy_changed.connect(lambda _: self._lock(False))
        for control in (self.scale.frame_rate, self.scale.speed):
            control.changed.connect(self.guarded(self._update))
        self.results.gated.changed.connect(self.guarded(self._gate))
        self.results.angle.changed.connect(self._show_cut)
        self.results.views.chosen.connect(self.go_to)
        self.results.views.marked.connect(self._guarded_slot(self.mark))
        self.results.views.excluded.connect(self._guarded_slot(self.exclude))
        self.results.views.dragged.connect(self._guarded_slot(self._dragged_in_cut))
        self.plaque.painted.connect(self.guarded(self._update))
        for event in ("point", "ndisplay", "order"):
            getattr(self.viewer.dims.events, event).connect(self._follow_frame, position="last")
        self.docking.reopened.connect(self._update)
        self.viewer.mouse_drag_callbacks.append(self._drag)
        letters = {"N": self.next_doubtful, "K": self.keep, "X": self.exclude}
        self._letter_keys = [self._shortcut(key, action) for key, action in letters.items()]
        self._undo_keys = [
            self._shortcut(QKeySequence.StandardKey.Undo, partial(self.step, ContourHistory.undo)),
            self._shortcut(QKeySequence.StandardKey.Redo, partial(self.step, ContourHistory.redo)),
        ]
        self.viewer.layers.selection.events.active.connect(self._offer_keys)

    def run(self) -> None:
        history = ContourHistory.of(self.picker.picked().layer)
        if history.calibration is None:  # A project may have saved one.
            self.scale.adopt(history.now.calibration, overrule=False)
            history.centre = history.centre or history.now.calibration.centre
        picked = self.picker.picked()
        (drawn, timing), centre = self._edits(picked), history.centre

        def work(progress: Progress) -> Study:
            return Study.traced(picked, timing, centre, progress).updated(drawn, timing, progress)

        self._clear()
        self.start(work, partial(self._show, snapshot=self.result.snapshot()))

    def rescaled(self) -> None:
        """Trace again at the new scale. What was drawn stays."""
        if self.result.value is not None:
            self.run()

    def go_to(self, frame: int) -> None:
        """Show a frame, or under gating the nearest beat."""
        if self.editor is not None and (study := self.result.value) is not None:
            self.editor.layers.go_to(study.nearest(frame))

    def next_doubtful(self) -> None:
        """Show the next doubtful frame of those that count. The first follows the last."""
        study, editor = self._current()
        frames = study.frames[study.vessel.doubtful[study.frames]]
        if not len(frames):
            self.say("No frame is doubtful.")
            return
        self.go_to(frames[np.searchsorted(frames, editor.layers.frame, "right") % len(frames)])

    def keep(self) -> None:
        editor = self._current()[1]
        self._change(editor.accepted(editor.layers.frame))

    def reset(self) -> None:
        editor = self._current()[1]
        drawn = editor.drawn.with_arcs(editor.layers.frame, None)
        for name in BORDERS:
            drawn = drawn.with_border(name, editor.layers.frame, None)
        strokes = {at: runs for at, runs in drawn.strokes.items() if at != editor.layers.frame}
        self._change(replace(drawn, strokes=strokes))

    def exclude(self, frames: Sequence[int] | None = None) -> None:
        """Exclude some frames, by default the one that is shown. If all are, include them."""
        editor = self._current()[1]
        chosen = {editor.layers.frame} if frames is None else set(frames)
        before = set(editor.drawn.excluded)
        after = before - chosen if chosen <= before else before | chosen
        self._change(editor.drawn.with_excluded(after))

    def mark(self, name: str, frame: int | None = None) -> None:
        """Put one of the `MARKS` on a frame, by default the one that is shown."""
        editor = self._current()[1]
        (distal, proximal), (start, end) = editor.drawn.references, editor.drawn.lesion
        marks = dict(zip(MARKS, (distal, start, end, proximal), strict=True))
        marks[name] = editor.layers.frame if frame is None else frame
        distal, start, end, proximal = marks.values()
        if start is not None and end is not None and start > end:
            start, end = (start, None) if name == "Start" else (None, end)
        self._change(replace(editor.drawn, lesion=(start, end), references=(distal, proximal)))

    def _follow_layers(self) -> None:
        super()._follow_layers()
        if self.editor is not None and self.editor.layers.image not in self.viewer.layers:
            self._follow_image()

    def _follow_image(self) -> None:
        """Drop the result, and show the timing that was typed for the chosen image."""
        self._clear()
        image = self.picker.image.value
        history = None if image is None else ContourHistory.existing(image)
        self.scale.typed = history.timing if history else {}

    def _record(
        self, image: Image, axes: str, stored: StoredDrawing | None = None
    ) -> ContourHistory:
        """Note the typed timing in an image's history, and save that in the recovery store."""
        history = ContourHistory.of(image)
        history.axes, history.timing = axes, self.scale.typed
        recorder().keep_details(self.viewer, image, "contours", history.for_recovery, stored)
        image.events.metadata()
        return history

    def _restore(self, image: Image, stored: StoredDrawing) -> None:
        recorder().finish()
        history = ContourHistory.of(image)
        history.timing = self.scale.typed
        history.restore(stored.details())
        self._clear()
        self.scale.typed = history.timing
        self._record(image, self.picker.axes.value, stored)
        self.run()

    def _on_result_changed(self) -> None:
        """Bring the Trace button into view when it is needed again."""
        if self.result.current is None:
            self.setup.expand(False)

    def _clear(self) -> None:
        """Drop the result. What was drawn stays with its image."""
        self.runner.cancel()
        if self.editor is not None:
            self.editor.layers.show({}, {})
        self.editor, self._update_due = None, False
        self.result.hold(None)
        self.catheter.hide()
        self.say("")

    def _change(self, drawn: Contours) -> None:
        study = self._current()[0]
        ContourHistory.of(study.picked.layer).push(drawn.on(study.vessel.shape))
        self._update()

    def step(self, step: Callable[[ContourHistory], None]) -> None:
        """Undo or redo, and show the frame in which that changes a border, an arc or a stroke."""
        study, editor = self._current()
        step(history := ContourHistory.of(study.picked.layer))
        before, after = editor.drawn, history.now
        for name in (*BORDERS, "arcs", "strokes"):
            old, new = getattr(before, name), getattr(after, name)
            changed = [
                frame for frame in {*old, *new} if plain(old.get(frame)) != plain(new.get(frame))
            ]
            if len(changed) == 1:
                self.go_to(changed[0])
        self._update()

    def _update(self) -> None:
        """Bring the result up to what is drawn and typed, without tracing again."""
        self._update_due = False
        if (study := self.result.current) is not None and self.editor is not None:
            drawn, timing = self._edits(study.picked)
            self.editor.drawn, self._update_due = drawn, True
            self.editor.refresh()
            self.plaque.show_strokes()
            self.start(partial(study.updated, drawn, timing), self._show)

    def _gate(self) -> None:
        """Count only one frame of each heartbeat, or all again, as the box now says."""
        study, editor = self._current()
        if not self.results.gated.value:
            self._change(replace(editor.drawn, beats=()))
            return
        with self.results.gated.changed.blocked():  # It is ticked once the beats are found.
            self.results.gated.value = False
        drawn, timing = self._edits(study.picked)

        def work(progress: Progress) -> tuple[Study, np.ndarray]:
            beats = gate(study.picked.scan, frame_rate=timing.get("frame_rate"), progress=progress)
            return study.updated(drawn, timing, progress), beats

        def deliver(done: tuple[Study, np.ndarray]) -> None:
            self._show(done[0])
            self._change(replace(drawn, beats=tuple(done[1].tolist())))

        self.start(work, deliver)
        self._lock(True)

    def _edits(self, picked: Picked) -> tuple[Contours, dict[str, Any]]:
        """What is drawn, and the timing that is typed. Both are saved for recovery."""
        return self._record(picked.layer, picked.axes).now, self.scale.typed

    def _show(self, study: Study, snapshot: tuple[Any, ...] | None = None) -> None:
        picked, vessel, new = study.picked, study.vessel, self.editor is None
        style = {"colormap": label_colours(PARTS), "features": label_features(PARTS)}
        labels = vessel.label_frames(lazy=True)
        layer = picked.outputs("vessel").show("vessel", labels, "labels", visible=False, **style)
        layer.metadata[RECORD] = record_of(vessel, None)
        self.plaque.show_study(study)
        if self.editor is None or not self.editor.layers.present:
            layers = BorderLayers(picked, frame_axis(vessel.scan))
            self.editor = BorderEditor(layers, vessel, self._guarded_slot(self._dragged))
        self.editor.vessel, self._shown, self._update_due = vessel, (), False
        self.result.hold(study, snapshot)
        if new:
            self.setup.collapse(False)
            # A brush that is in hand would take the drags and keys that are meant for the borders.
            self.viewer.layers.selection.active = picked.layer
        self.found.tooltip = vessel.decisions["centre"].evidence
        self.catheter.show()
        self.results.show_study(study, new)
        self._show_cut()
        self.say("Drag a border or an arc to correct it." if new else "")
        ContourHistory.of(picked.layer).measured_with(vessel.drawn.calibration)

    def _show_cut(self) -> None:
        if (study := self.result.value) is not None and self.editor is not None:
            degrees = study.view.degrees
            angle = int(np.abs(degrees - self.results.angle.value).argmin())
            self.results.views.show_cut(study.vessel, study.view, angle, study.frames)
            self.editor.degrees = float(degrees[angle]) if len(study.view.frames) > 1 else None
            self._shown = ()
            self._follow_frame()

    def _follow_frame(self) -> None:
        # A closed dock leaves the layers to any that is opened after it.
        if self.editor is None or not (self.editor.layers.present and self.docking.is_open):
            return
        frame, study = self.editor.layers.frame, self.result.value
        # An edit between beats would count for nothing, so the viewer does not stop there.
        if study is not None and frame not in study.frames:
            self.editor.layers.go_to(study.stepped(self._shown[0] if self._shown else None, frame))
        elif self._shown != (shown := (frame, self.viewer.dims.ndisplay)):
            self._shown = shown
            self.editor.refresh()
            self.results.show_frame(frame)

    def _drag(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        if self.editor is not None and self.docking.is_open and self.results.isEnabled():
            yield from self.editor.drag(event)

    def _dragged(self, name: str, frame: int, value: Any) -> None:
        study, editor = self._current()
        if name == "catheter":
            ContourHistory.of(study.picked.layer).centre = tuple(value.tolist())
            self.run()
        elif name == "arcs":
            self._change(editor.drawn.with_arcs(frame, value))
        else:
            self._change(editor.drawn.with_border(name, frame, value))

    def _dragged_in_cut(self, name: str, radii: Mapping[int, float]) -> None:
        try:
            self._change(self._current()[1].moved_in_cut(name, radii))
        except ValueError:
            self._show_cut()
            raise

    def draw(self, tool: str) -> None:
        """Give the next drag on the image to a tool, as in `BorderEditor.drawing`."""
        study, editor = self._current()
        editor.drawing, self.viewer.layers.selection.active = tool, study.picked.layer
        hints = {
            "catheter": "Click the middle of the catheter",
            DELETE: "Click the arc",
            **dict.fromkeys(KINDS, "Drag from one edge of the shadow round to the other"),
        }
        self.say(f"{hints.get(tool, f'Drag once round the {tool}')}, on the image.")

    def add_arc(self) -> None:
        self.draw(self.results.arc_kind.value)

    def unmark(self) -> None:
        self._change(
            replace(self._current()[1].drawn, lesion=(None, None), references=(None, None))
        )

    def open_contours(self) -> None:
        if path := self.ask_path("Open contours", exports.CONTOUR_FILES):
            study, drawn = self._current()[0], load_contours(path)
            history = ContourHistory.of(study.picked.layer)
            history.push(drawn.on(study.vessel.shape))
            history.centre = drawn.calibration.centre or history.centre
            rescaled = self.scale.adopt(drawn.calibration, overrule=True)
            (self.run if rescaled or history.centre != study.centre else self._update)()

    def export(self, ask: Callable[[Dock, str], exports.Export | None]) -> None:
        """Ask for a file and write it. Lock the dock, since a newer job would cancel this one."""
        study = self._current()[0]
        if (export := ask(self, study.picked.layer.name)) is None:
            return
        current = partial(study.updated, *self._edits(study.picked))

        def work(progress: Progress) -> Study:
            export.write(now := current(progress), progress)
            return now

        def deliver(now: Study) -> None:
            self._show(now)
            self.say(f"Saved {', '.join(file.name for file in export.files)}.")

        self.start(work, deliver)
        self._lock(True)

    def _lock(self, locked: bool) -> None:
        for part in (self.results, self.setup):
            part.setEnabled(not locked)

    def export_maps(self) -> None:
        self.export(partial(exports.maps, posteriors=self.plaque.shows_probability))

    def save_report(self) -> None:
        self.export(partial(exports.report, degrees=self._current()[1].degrees or 0))

    def _guarded_slot(self, action: Callable[..., object]) -> Callable[..., None]:
        """As `guarded`, for an action that takes a signal's arguments."""
        return lambda *arguments: self.guarded(partial(action, *arguments))()

    def _shortcut(self, keys: Any, action: Callable[[], object]) -> QShortcut:
        """A key that works anywhere in napari's window, while the results are in view."""
        shortcut = QShortcut(keys, self.results)
        shortcut.activated.connect(self.guarded(action))
        return shortcut

    def _offer_keys(self) -> None:
        """Leave the keys to an active Labels layer, except for undoing the dock's own strokes."""
        layer = self.viewer.layers.selection.active
        for key in self._letter_keys:
            key.setEnabled(not isinstance(layer, Labels))
        for key in self._undo_keys:
            key.setEnabled(not isinstance(layer, Labels) or SHOWN_STROKES in layer.metadata)

    def _current(self) -> tuple[Study, BorderEditor]:
        study = self.result.require()
        assert self.editor is not None
        return study, self.editor
