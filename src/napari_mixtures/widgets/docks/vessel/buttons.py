"""The Vessel dock's buttons: what each says, and what it does."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ....ultrasound.vessel.parts import BORDERS
from . import exports
from .history import ContourHistory
from .long_views import MARKS

if TYPE_CHECKING:
    from .dock import VesselDock


def buttons_of(dock: "VesselDock") -> list[list[tuple[str, str, Callable[[], object]]]]:
    """Row by row: each one's text, tooltip and action. The last row is beside the scale."""
    undo, redo = (partial(dock.step, step) for step in (ContourHistory.undo, ContourHistory.redo))
    labels, points, save = (
        partial(dock.export, ask) for ask in (exports.labels, exports.points, exports.contours)
    )
    draw, point = "Then drag once round it, on the image.", "Click its middle, to trace again."
    return [
        [
            ("Next doubtful", "Go to the next doubtful frame. Key: N.", dock.next_doubtful),
            ("Keep", "This frame's borders are right: make them final. Key: K.", dock.keep),
            ("Undo", "Take back the last change. Key: Ctrl+Z.", undo),
            ("Redo", "Make it again. Key: Ctrl+Shift+Z.", redo),
        ],
        [
            *((f"Draw {name}", draw, partial(dock.draw, name)) for name in BORDERS),
            ("Reset frame", "Go back to this frame's traced borders.", dock.reset),
        ],
        [
            *(
                (name, f"Make this frame {meaning}.", partial(dock.mark, name))
                for name, (meaning, _) in MARKS.items()
            ),
            ("Auto", "Go back to the suggested lesion and references.", dock.unmark),
        ],
        [
            ("Report…", "Save the page with pictures, and two CSV tables.", dock.save_report),
            ("Save…", "Save what is drawn and marked, to go on later.", save),
            ("Open…", "Open saved contours, in place of the present ones.", dock.open_contours),
        ],
        [
            ("Labels…", "Export the borders as labels.", labels),
            ("Points…", "Export the borders' points as CSV.", points),
        ],
        [("Move…", f"If the catheter is elsewhere. {point}", partial(dock.draw, "catheter"))],
    ]
